-- The helpers that the routines share, and the queries that only read.
--
-- A STABLE function sees the snapshot of the statement that calls it, so its reads agree with each other.
--
-- A plan is made once, perhaps while the tables are empty, and must still be right when they are huge. So no
-- statement leaves the planner a join to order: a table is reached by `= ANY`, by ON CONFLICT, or by a
-- subquery that cannot be flattened, under a condition that only one index serves.

-- Turns unsigned order into signed order, and back.
CREATE FUNCTION flip(bits bigint) RETURNS bigint IMMUTABLE RETURN bits # (1::bigint << 63);
CREATE FUNCTION unsigned_max(a bigint, b bigint) RETURNS bigint IMMUTABLE
    RETURN flip(greatest(flip(a), flip(b)));
CREATE FUNCTION unsigned_add(a bigint, b integer) RETURNS bigint IMMUTABLE RETURN flip(flip(a) + b);

CREATE FUNCTION max_serial() RETURNS bigint IMMUTABLE RETURN (1::bigint << 40) - 1;
CREATE FUNCTION entity_id(issuer bigint, serial bigint) RETURNS bigint IMMUTABLE
    RETURN flip((issuer << 40) | serial);
CREATE FUNCTION issuer_of(id bigint) RETURNS bigint IMMUTABLE RETURN (flip(id) >> 40) & ((1 << 24) - 1);
CREATE FUNCTION serial_of(id bigint) RETURNS bigint IMMUTABLE RETURN id & max_serial();
CREATE FUNCTION name_of(id bigint) RETURNS text STABLE RETURN format('e%s.%s', issuer_of(id), serial_of(id));
-- Below every id, and no entity's.
CREATE FUNCTION nobody() RETURNS bigint IMMUTABLE RETURN entity_id(0, 0);
-- The sender of orders, and no entity's id either.
CREATE FUNCTION outside() RETURNS bigint IMMUTABLE RETURN entity_id(0, max_serial());

CREATE FUNCTION as_mail(dead dead_letter) RETURNS mail IMMUTABLE
    RETURN ((dead).id, 0, (dead).receiver, true, (dead).returned_by, (dead).posted, (dead).letter,
            (dead).reason)::mail;

CREATE FUNCTION refuse(reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'WM001', MESSAGE = reason;
END $$;

CREATE FUNCTION require_world() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM world) THEN
        PERFORM refuse('no world has been generated yet');
    END IF;
END $$;

CREATE FUNCTION keyed(wanted bytea) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT id FROM entity WHERE key IS NOT NULL AND sha256(key) = sha256(wanted));
END $$;

-- Whether an entity has no row and never will. A spawn and its zone's `spawned` become visible together.
CREATE FUNCTION is_gone(wanted bigint) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM entity WHERE id = wanted)
       AND NOT EXISTS (SELECT FROM zone
                       WHERE id = issuer_of(wanted) AND death IS NULL AND spawned < serial_of(wanted));
END $$;

-- The membership: which zones are alive.
CREATE FUNCTION read_membership() RETURNS membership STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT (ARRAY(SELECT id FROM zone WHERE death IS NULL ORDER BY id), newest_zone, deaths)::membership
            FROM counters);
END $$;

-- The cluster state, which the orchestrator polls.
CREATE FUNCTION read_cluster_state() RETURNS cluster_state STABLE LANGUAGE plpgsql AS $$
DECLARE
    reply cluster_state;
BEGIN
    reply.membership := read_membership();
    SELECT coalesce(array_agg(commit_number ORDER BY id), '{}'), flip(max(flip(tick)))
    INTO reply.commits, reply.tick FROM zone WHERE death IS NULL;
    SELECT unsigned_max(reply.tick, dead_tick) INTO reply.tick FROM counters;
    SELECT holder, term, beat INTO reply.holder, reply.term, reply.beat FROM lease;
    reply.epoch := coalesce((SELECT epoch FROM world), 0);
    reply.blocking := '{}';
    IF EXISTS (SELECT FROM zone WHERE death IS NULL AND deaths_seen < (reply.membership).deaths) THEN
        reply.blocking := ARRAY(SELECT id FROM zone WHERE death IS NULL AND deaths_seen < (
            SELECT max((SELECT death FROM zone dead WHERE dead.id = absent)) FROM absent_owners()
        ) ORDER BY id);
    END IF;
    RETURN reply;
END $$;

-- The owners of unparked rows that are nobody (0) or dead, found by stepping from one owner to the next.
--
-- The barrier releases a dead zone's rows once every live zone has recorded its death. It never closes again,
-- since a registration locks `counters`: the new zone either has seen that death, or was visible before it.
CREATE FUNCTION absent_owners() RETURNS TABLE (absent bigint, released boolean) STABLE LANGUAGE plpgsql AS $$
DECLARE
    its_death bigint;
BEGIN
    absent := -1;
    LOOP
        SELECT owner INTO absent FROM entity WHERE NOT parked AND owner > absent ORDER BY owner LIMIT 1;
        EXIT WHEN NOT FOUND;
        its_death := 0;
        IF absent <> 0 THEN
            SELECT death INTO its_death FROM zone WHERE id = absent;
            CONTINUE WHEN its_death IS NULL;
        END IF;
        released := NOT EXISTS (SELECT FROM zone WHERE death IS NULL AND deaths_seen < its_death);
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION read_orphans(after bigint, most bigint) RETURNS orphan[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    -- With `owner = absent`, the primary key would give the order too, and walk over every parked row.
    RETURN ARRAY(
        SELECT page::orphan FROM absent_owners(), LATERAL (
            SELECT id, owner, generation, space, cell_x, cell_z, login <> 0 FROM entity
            WHERE NOT parked AND (owner, id) > (absent, after) AND owner BETWEEN absent AND absent
            ORDER BY owner, id LIMIT most
        ) page
        WHERE released ORDER BY page.id LIMIT most
    );
END $$;

-- The instance status of each space.
CREATE FUNCTION read_instance_status(spaces bigint[], keepers bigint[])
RETURNS instance_status[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT CASE
            WHEN NOT EXISTS (SELECT FROM entity WHERE id = keeper OFFSET 0) THEN 'closed'
            WHEN EXISTS (SELECT FROM entity WHERE space <> 0 AND NOT parked AND login <> 0 AND space = wanted
                         OFFSET 0) THEN 'occupied'
            ELSE 'empty'
        END::instance_status
        FROM unnest(spaces, keepers) WITH ORDINALITY AS each (wanted, keeper) ORDER BY ordinality
    );
END $$;

CREATE FUNCTION read_quarantined(after bigint, most bigint) RETURNS entity[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT entity FROM entity WHERE quarantine IS NOT NULL AND id > after ORDER BY id LIMIT most);
END $$;

-- Counts the unparked rows without a live owner in each cell.
CREATE FUNCTION count_unowned()
RETURNS TABLE (space bigint, cell_x integer, cell_z integer, count bigint) STABLE
BEGIN ATOMIC
    SELECT space, cell_x, cell_z, least(count(*), 4294967295) FROM entity
    WHERE NOT parked AND owner = ANY (ARRAY(SELECT absent FROM absent_owners()))
    GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;
END;

-- The health report.
CREATE FUNCTION inspect(
    most bigint, OUT quarantined bigint[], OUT unclaimed bigint[], OUT dead_letters bigint, OUT struck strike[]
) STABLE LANGUAGE plpgsql AS $$
BEGIN
    quarantined := ARRAY(SELECT id FROM entity WHERE quarantine IS NOT NULL ORDER BY id LIMIT most);
    unclaimed := ARRAY(SELECT absent FROM absent_owners() WHERE absent <> 0 ORDER BY absent);
    dead_letters := (SELECT count(*) FROM (SELECT FROM dead_letter ORDER BY id LIMIT most) counted);
    struck := ARRAY(SELECT each FROM strikes, unnest(list) each WHERE each.build = strikes.build);
END $$;
