SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA worldmesh;
CREATE TYPE worldmesh.action AS ENUM (
    'insert',
    'update',
    'park',
    'quarantine',
    'delete',
    'bequeath'
);
CREATE TYPE worldmesh.attendance AS ENUM (
    'closed',
    'empty',
    'attended'
);
CREATE TYPE worldmesh.letter AS (
	sender bigint,
	seed bigint,
	tick bigint,
	ordinal bigint,
	message bigint,
	body bytea
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE worldmesh.mail (
    id bigint NOT NULL,
    route bigint NOT NULL,
    receiver bigint NOT NULL,
    returned boolean NOT NULL,
    returned_by bigint,
    posted bigint NOT NULL,
    letter worldmesh.letter NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_index_cleanup='on');
CREATE TYPE worldmesh.delivery AS (
	generation bigint,
	mail worldmesh.mail
);
CREATE TYPE worldmesh.orphan AS (
	id bigint,
	owner bigint,
	generation bigint,
	space bigint,
	cell_x integer,
	cell_z integer,
	avatar boolean
);
CREATE TYPE worldmesh.roster AS (
	live bigint[],
	newest bigint,
	deaths bigint
);
CREATE TABLE worldmesh.entity (
    id bigint NOT NULL,
    owner bigint NOT NULL,
    generation bigint NOT NULL,
    login bigint DEFAULT 0 NOT NULL,
    since bigint DEFAULT 0 NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    attempt bigint DEFAULT 0 NOT NULL,
    kind bigint NOT NULL,
    space bigint NOT NULL,
    cell_x integer NOT NULL,
    cell_z integer NOT NULL,
    seed bigint NOT NULL,
    session bigint NOT NULL,
    last_input bigint NOT NULL,
    wakes bigint,
    parked boolean DEFAULT false NOT NULL,
    key bytea,
    quarantine bytea,
    state bytea NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='20000');
CREATE TYPE worldmesh.commit_reply AS (
	claimed worldmesh.entity[],
	orphans worldmesh.orphan[],
	mail worldmesh.delivery[],
	addressed bigint[],
	roster worldmesh.roster,
	spaces worldmesh.attendance[]
);
CREATE TYPE worldmesh.emission AS (
	source bigint,
	tick bigint,
	name bytea,
	json bytea
);
CREATE TYPE worldmesh.posting AS (
	receiver bigint,
	key bytea,
	new_seed bigint,
	letter worldmesh.letter
);
CREATE TYPE worldmesh.row_write AS (
	action worldmesh.action,
	id bigint,
	generation bigint,
	kind bigint,
	space bigint,
	cell_x integer,
	cell_z integer,
	seed bigint,
	session bigint,
	last_input bigint,
	state bytea,
	cause bytea,
	wakes bigint
);
CREATE TYPE worldmesh.commit_request AS (
	zone bigint,
	number bigint,
	tick bigint,
	deaths_seen bigint,
	spawned bigint,
	accepted bigint[],
	refused bigint[],
	writes worldmesh.row_write[],
	sent worldmesh.posting[],
	claims worldmesh.orphan[],
	orphans_after bigint,
	exits boolean,
	spaces bigint[],
	keepers bigint[],
	emitted worldmesh.emission[],
	journal_kept bigint,
	max_orphans bigint,
	max_mail bigint,
	max_wakes bigint,
	max_trimmed bigint
);
CREATE TYPE worldmesh.survey AS (
	roster worldmesh.roster,
	commits bigint[],
	tick bigint,
	holder bigint,
	term bigint,
	beat bigint
);
CREATE FUNCTION worldmesh.absent_owners() RETURNS TABLE(absent bigint, released boolean)
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE FUNCTION worldmesh.append_journal(emitted worldmesh.emission[], kept bigint, max_trimmed bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    was journal_ends;
    last_id bigint;
    first_id bigint;
BEGIN
    SELECT * INTO was FROM journal_ends FOR UPDATE;
    last_id := was.newest + cardinality(emitted);
    first_id := was.oldest;
    INSERT INTO journal
    SELECT was.newest + ordinality, (SELECT epoch FROM world), (source, tick, name, each.json)::emission
    FROM unnest(emitted) WITH ORDINALITY AS each;
    IF kept > 0 AND last_id - kept > was.oldest THEN
        first_id := least(last_id - kept, was.oldest + max_trimmed);
        DELETE FROM journal WHERE id >= was.oldest AND id < first_id;
    END IF;
    UPDATE journal_ends SET oldest = first_id, newest = last_id;
END $$;
CREATE TABLE worldmesh.zone (
    id bigint NOT NULL,
    commit_number bigint DEFAULT 0 NOT NULL,
    deaths_seen bigint NOT NULL,
    spawned bigint DEFAULT 0 NOT NULL,
    tick bigint DEFAULT 0 NOT NULL,
    death bigint,
    exited boolean DEFAULT false NOT NULL,
    claimed bigint[] DEFAULT '{}'::bigint[] NOT NULL
)
WITH (fillfactor='10');
CREATE FUNCTION worldmesh.apply_commit(c worldmesh.commit_request, me worldmesh.zone) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    known bigint := (SELECT deaths FROM counters);
    hold record;
    due mail[];
    touched bigint[] := '{}'; -- rows that may have unsorted mail
    receivers bigint[] := '{}';
    skipped bigint[] := '{}';
    unsorted bigint[];
BEGIN
    IF c.deaths_seen NOT BETWEEN 0 AND known THEN
        PERFORM refuse(format('zone %s has seen %s deaths, but there were only %s',
                              me.id, c.deaths_seen, known));
    END IF;
    IF cardinality(c.claims) > 0 THEN
        -- Writes alone are in id order already.
        PERFORM FROM (SELECT id FROM unnest(c.writes) UNION
                      SELECT id FROM unnest(c.claims) ORDER BY id) wanted,
        LATERAL (SELECT FROM entity WHERE entity.id = wanted.id FOR UPDATE) locked;
    END IF;
    IF cardinality(c.writes) > 0 THEN
        PERFORM refuse(format('zone %s wrote entity %s twice or out of id order', me.id, name_of(id)))
        FROM (SELECT id, lag(id) OVER () AS previous FROM unnest(c.writes)) pairs WHERE id <= previous;
        hold := hold_rows(me.id, c.writes);
    END IF;
    due := consume(me.id, c.accepted, c.refused);
    IF cardinality(c.writes) > 0 THEN
        PERFORM replace_rows(me.id, c.writes, hold.lapsed);
        PERFORM unsort(hold.moved);
        touched := hold.moved || insert_rows(me.id, c.writes);
    END IF;
    IF cardinality(c.sent) > 0 THEN
        receivers := post(c.sent);
        touched := touched || receivers;
    END IF;
    IF cardinality(c.claims) > 0 THEN
        -- The mail may unpark a row that is claimed.
        PERFORM sort_mail(unsorted_receivers(touched));
        touched := touched || claim_rows(me.id, c.claims);
    END IF;
    IF c.exits THEN
        PERFORM mark_dead(me, true);
    END IF;
    unsorted := unsorted_receivers(touched);
    IF cardinality(unsorted) > 0 THEN
        skipped := sort_mail(unsorted);
    END IF;
    due := due || take_overdue(me, c.tick);
    IF cardinality(skipped) + cardinality(due) > 0 THEN
        unsorted := bounce(due, skipped, c.tick);
        PERFORM sort_mail(unsorted);
        receivers := receivers || unsorted;
    END IF;
    PERFORM wake_rows(c.tick, c.max_wakes);
    RETURN ARRAY(SELECT DISTINCT owner FROM entity
                 WHERE id = ANY (receivers) AND owner NOT IN (0, me.id) ORDER BY 1);
END $$;
CREATE TABLE worldmesh.dead_letter (
    id bigint NOT NULL,
    receiver bigint NOT NULL,
    returned_by bigint,
    posted bigint NOT NULL,
    letter worldmesh.letter NOT NULL
);
CREATE FUNCTION worldmesh.as_mail(dead worldmesh.dead_letter) RETURNS worldmesh.mail
    LANGUAGE sql IMMUTABLE
    RETURN ROW((dead).id, (0)::bigint, (dead).receiver, true, (dead).returned_by, (dead).posted, (dead).letter)::worldmesh.mail;
CREATE FUNCTION worldmesh.bounce(due worldmesh.mail[], receivers bigint[], now bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    gone bigint[] := ARRAY(SELECT wanted FROM unnest(receivers) wanted WHERE is_gone(wanted));
    senders bigint[];
BEGIN
    -- Mail that is locked is being bounced by another commit.
    WITH taken AS (
        DELETE FROM mail WHERE id = ANY (ARRAY(
            SELECT id FROM mail WHERE route < 0 AND receiver = ANY (gone) FOR UPDATE SKIP LOCKED
        ))
        RETURNING mail
    )
    SELECT due || ARRAY(SELECT taken.mail FROM taken) INTO due;
    WITH back AS MATERIALIZED (
        SELECT nextval('mail_id') AS new_id, (letter).sender, nullif(receiver, nobody()) AS returned_by,
               letter, is_gone((letter).sender) AS lost
        FROM unnest(due) WHERE NOT returned ORDER BY id
    ), dead AS (
        INSERT INTO dead_letter
        SELECT id, receiver, returned_by, posted, letter FROM unnest(due) WHERE returned
        UNION ALL
        SELECT new_id, sender, returned_by, now, letter FROM back WHERE lost
    ), posted AS (
        INSERT INTO mail SELECT new_id, -1, sender, true, returned_by, now, letter FROM back WHERE NOT lost
        RETURNING receiver
    )
    SELECT ARRAY(SELECT DISTINCT receiver FROM posted) INTO senders;
    RETURN senders;
END $$;
CREATE PROCEDURE worldmesh.bury(IN silent bigint, IN number bigint, OUT reply worldmesh.survey)
    LANGUAGE plpgsql
    AS $$
DECLARE
    dying zone;
BEGIN
    SELECT * INTO dying FROM zone WHERE id = silent AND death IS NULL AND commit_number = number FOR UPDATE;
    IF FOUND THEN
        PERFORM mark_dead(dying, false);
    END IF;
    reply := read_survey();
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.claim_rows(me bigint, claims worldmesh.orphan[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    claimable bigint[] := ARRAY(SELECT absent FROM absent_owners() WHERE released) || me;
    won bigint[];
BEGIN
    won := ARRAY(
        SELECT claim.id FROM unnest(claims) WITH ORDINALITY claim,
        LATERAL (SELECT parked, owner, generation FROM entity WHERE id = claim.id OFFSET 0 FOR UPDATE) stored
        WHERE claim.owner = ANY (claimable) AND NOT stored.parked
          AND stored.owner = claim.owner AND stored.generation = claim.generation
        GROUP BY claim.id ORDER BY min(claim.ordinality)
    );
    UPDATE entity SET owner = me, generation = unsigned_add(generation, 2) WHERE id = ANY (won);
    UPDATE zone SET claimed = won WHERE id = me;
    PERFORM unsort(won);
    RETURN won;
END $$;
CREATE FUNCTION worldmesh.consume(me bigint, accepted bigint[], refused bigint[]) RETURNS worldmesh.mail[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    consumed bigint[] := accepted || refused;
    due mail[] := '{}';
    deleted bigint;
BEGIN
    IF consumed = '{}' THEN
        RETURN due;
    END IF;
    DELETE FROM mail WHERE id = ANY (accepted) AND route = me;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    WITH taken AS (DELETE FROM mail WHERE id = ANY (refused) AND route = me RETURNING mail)
    SELECT ARRAY(SELECT taken.mail FROM taken) INTO due;
    IF deleted + cardinality(due) <> cardinality(consumed) THEN
        PERFORM refuse(format('zone %s consumed %s pieces of mail, of which only %s were waiting for it',
                              me, cardinality(consumed), deleted + cardinality(due)));
    END IF;
    RETURN due;
END $$;
CREATE TABLE worldmesh.world (
    singleton boolean DEFAULT true NOT NULL,
    id bigint NOT NULL,
    epoch bigint NOT NULL,
    created_unix_us bigint NOT NULL,
    schema bytea NOT NULL,
    history bytea NOT NULL,
    CONSTRAINT world_singleton_check CHECK (singleton)
);
CREATE PROCEDURE worldmesh.create_world(IN wanted worldmesh.world, IN generated worldmesh.row_write[], OUT winner worldmesh.world)
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- A loser waits here until the winner has committed.
    INSERT INTO world SELECT wanted.* ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM refuse(format('generated entity %s has an id that belongs to a zone', name_of(id)))
        FROM unnest(generated) WHERE issuer_of(id) <> 0;
        PERFORM refuse(format('entity %s was generated twice', name_of(id)))
        FROM unnest(generated) GROUP BY id HAVING count(*) > 1;
        PERFORM insert_rows(0, generated);
    END IF;
    SELECT * INTO winner FROM world;
    COMMIT;
END $$;
CREATE PROCEDURE worldmesh.delete_dead_letter(IN wanted bigint, OUT deleted boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM dead_letter WHERE id = wanted;
    deleted := FOUND;
    COMMIT;
END $$;
CREATE PROCEDURE worldmesh.delete_quarantined(IN wanted bigint, OUT deleted boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM entity WHERE id = wanted AND quarantine IS NOT NULL;
    deleted := FOUND;
    IF deleted THEN
        PERFORM unsort(ARRAY[wanted]);
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.flip(bits bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (bits # ((1)::bigint << 63));
CREATE FUNCTION worldmesh.entity_id(issuer bigint, serial bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN worldmesh.flip(((issuer << 40) | serial));
CREATE FUNCTION worldmesh.fence_and_commit(c worldmesh.commit_request) RETURNS worldmesh.commit_reply
    LANGUAGE plpgsql
    AS $$
DECLARE
    me zone;
    addressed bigint[] := '{}';
    repeated boolean := false;
    reply commit_reply;
BEGIN
    UPDATE zone SET
        commit_number = c.number, tick = unsigned_max(tick, c.tick), claimed = '{}',
        deaths_seen = greatest(deaths_seen, c.deaths_seen), spawned = greatest(spawned, c.spawned)
    WHERE id = c.zone AND death IS NULL AND commit_number + 1 = c.number RETURNING * INTO me;
    IF FOUND THEN
        addressed := apply_commit(c, me);
    ELSE
        SELECT * INTO me FROM zone WHERE id = c.zone;
        repeated := c.number > 0 AND c.number = me.commit_number;
        IF NOT FOUND OR (me.death IS NOT NULL AND NOT (repeated AND me.exited AND c.exits)) THEN
            RAISE EXCEPTION 'zone % is fenced', c.zone USING ERRCODE = 'WM002';
        ELSIF NOT repeated THEN
            PERFORM refuse(format('zone %s sent commit %s after commit %s',
                                  me.id, c.number, me.commit_number));
        END IF;
    END IF;
    reply := read_reply(c, addressed);
    IF NOT repeated AND cardinality(c.emitted) > 0 THEN
        PERFORM append_journal(c.emitted, c.journal_kept, c.max_trimmed);
    END IF;
    RETURN reply;
END $$;
CREATE FUNCTION worldmesh.hold_rows(me bigint, writes worldmesh.row_write[], OUT moved bigint[], OUT lapsed bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    problem text;
BEGIN
    SELECT coalesce(array_agg(id)
                    FILTER (WHERE action <> 'bequeath' AND (action <> 'update' OR owner <> me)), '{}'),
           coalesce(array_agg(id)
                    FILTER (WHERE action = 'bequeath' AND (owner = me AND held) IS NOT TRUE), '{}'),
           min(format('zone %s wrote entity %s at generation %s, but %s', me, name_of(id), generation, CASE
               WHEN owner IS NULL THEN 'it has no row'
               WHEN parked THEN 'it is parked'
               WHEN owner = 0 THEN 'it has not been claimed'
               ELSE format('zone %s has it at generation %s', owner, stored)
           END)) FILTER (WHERE action <> 'bequeath' AND held IS NOT TRUE)
    INTO moved, lapsed, problem
    FROM unnest(writes) w LEFT JOIN LATERAL (
        SELECT e.owner, e.parked, e.generation AS stored FROM entity e WHERE e.id = w.id FOR UPDATE
    ) locked ON true,
    LATERAL (SELECT owner <> 0 AND generation = unsigned_add(stored, (owner <> me)::integer) AS held) verdict
    WHERE action <> 'insert';
    IF problem IS NOT NULL THEN
        PERFORM refuse(problem);
    END IF;
END $$;
CREATE FUNCTION worldmesh.insert_empty(serial bigint, new_key bytea, new_seed bigint, new_session bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF serial >= serial_of(outside()) THEN
        PERFORM refuse('the ids for keyed entities of this world are used up');
    END IF;
    INSERT INTO entity
        (id, owner, generation, kind, space, cell_x, cell_z, seed, session, last_input, key, state)
    VALUES (entity_id(0, serial), 0, 0, 0, 0, 0, 0, new_seed, new_session, 0, new_key, '');
    RETURN entity_id(0, serial);
END $$;
CREATE FUNCTION worldmesh.insert_rows(me bigint, writes worldmesh.row_write[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    wanted bigint[];
    inserted bigint[];
    serial bigint;
BEGIN
    SELECT array_agg(id), max(serial_of(id)) FILTER (WHERE issuer_of(id) = 0) INTO wanted, serial
    FROM unnest(writes) WHERE action = 'insert';
    IF wanted IS NULL THEN
        RETURN '{}';
    END IF;
    IF outside() = ANY (wanted) THEN
        PERFORM refuse(format('no entity may have the id %s, which stands for the outside', name_of(outside())));
    END IF;
    IF serial IS NOT NULL THEN
        -- Otherwise a login would come to hand out the same id.
        UPDATE counters SET world_serial = greatest(world_serial, serial);
    END IF;
    WITH new AS (
        INSERT INTO entity
            (id, owner, generation, kind, space, cell_x, cell_z, seed, session, last_input, state)
        SELECT id, me, generation, kind, space, cell_x, cell_z, seed, session, last_input, state
        FROM unnest(writes) WHERE action = 'insert' ON CONFLICT (id) DO NOTHING RETURNING id
    )
    SELECT ARRAY(SELECT id FROM new) INTO inserted;
    IF cardinality(inserted) <> cardinality(wanted) THEN
        PERFORM refuse(format('zone %s spawned entity %s, which exists', me, name_of(min(id))))
        FROM (SELECT unnest(wanted) EXCEPT ALL SELECT unnest(inserted)) taken (id);
    END IF;
    RETURN inserted;
END $$;
CREATE FUNCTION worldmesh.is_gone(wanted bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM entity WHERE id = wanted)
       AND NOT EXISTS (SELECT FROM zone
                       WHERE id = issuer_of(wanted) AND death IS NULL AND spawned < serial_of(wanted));
END $$;
CREATE FUNCTION worldmesh.issuer_of(id bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN ((worldmesh.flip(id) >> 40) & (((1 << 24) - 1))::bigint);
CREATE FUNCTION worldmesh.keyed(wanted bytea) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT id FROM entity WHERE key IS NOT NULL AND sha256(key) = sha256(wanted));
END $$;
CREATE PROCEDURE worldmesh.log_in(IN wanted bytea, IN new_seed bigint, IN new_token bigint, IN new_attempt bigint, IN resume boolean, OUT avatar bigint, OUT number bigint, OUT first_number bigint, OUT quarantined boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    stored entity;
    serial bigint;
    same_client boolean;
BEGIN
    SELECT * INTO stored FROM entity WHERE key IS NOT NULL AND sha256(key) = sha256(wanted) FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM require_world();
        IF NOT resume THEN
            UPDATE counters SET world_serial = world_serial + 1 RETURNING world_serial INTO serial;
            IF keyed(wanted) IS NOT NULL THEN
                -- Locking that row now, after `counters`, could deadlock. The client starts again.
                RAISE serialization_failure USING MESSAGE = 'another login or letter made this avatar first';
            END IF;
            stored.id := insert_empty(serial, wanted, new_seed, 1);
            stored.login := 0;
        END IF;
    END IF;
    quarantined := stored.quarantine IS NOT NULL;
    same_client := (stored.login <> 0 AND stored.token = new_token) IS TRUE;
    IF NOT quarantined AND (CASE WHEN same_client THEN stored.attempt <= new_attempt ELSE NOT resume END) THEN
        avatar := stored.id;
        number := stored.login + (NOT same_client OR stored.attempt < new_attempt)::integer;
        first_number := CASE WHEN same_client THEN stored.since ELSE number END;
        IF number > 4294967295 THEN
            PERFORM refuse(format('the session numbers of avatar %s are used up', name_of(avatar)));
        END IF;
        UPDATE entity
        SET login = number, since = first_number, token = new_token, attempt = new_attempt, parked = false,
            wakes = NULL
        WHERE id = avatar;
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.mark_dead(dying worldmesh.zone, by_exit boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    nth bigint;
BEGIN
    UPDATE counters SET deaths = deaths + 1, dead_tick = unsigned_max(dead_tick, dying.tick)
    RETURNING deaths INTO nth;
    UPDATE zone SET death = nth, exited = by_exit WHERE id = dying.id;
END $$;
CREATE FUNCTION worldmesh.max_serial() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (((1)::bigint << 40) - 1);
CREATE FUNCTION worldmesh.serial_of(id bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN (id & worldmesh.max_serial());
CREATE FUNCTION worldmesh.name_of(id bigint) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('e%s.%s'::text, worldmesh.issuer_of(id), worldmesh.serial_of(id));
CREATE FUNCTION worldmesh.nobody() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN worldmesh.entity_id((0)::bigint, (0)::bigint);
CREATE FUNCTION worldmesh.outside() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN worldmesh.entity_id((0)::bigint, worldmesh.max_serial());
CREATE PROCEDURE worldmesh.patch(IN old_schema bytea, IN new_schema bytea, IN new_history bytea, OUT stored worldmesh.world)
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- A registration takes this lock too. So either its zone is visible below, or it waits for the patch.
    PERFORM FROM counters FOR UPDATE;
    UPDATE world SET schema = new_schema, history = new_history
    WHERE schema = old_schema AND NOT EXISTS (SELECT FROM zone WHERE death IS NULL);
    stored := (SELECT world FROM world);
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.post(sent worldmesh.posting[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    receivers bigint[] := ARRAY(SELECT receiver FROM unnest(sent));
    address record;
    holder bigint;
    serial bigint;
BEGIN
    -- One at a time, since a letter may be for a row that an earlier one made.
    FOR address IN
        SELECT key, new_seed, ordinality FROM unnest(sent) WITH ORDINALITY WHERE key IS NOT NULL
    LOOP
        holder := keyed(address.key);
        IF holder IS NULL AND address.new_seed IS NOT NULL THEN
            IF serial IS NULL THEN
                SELECT world_serial INTO serial FROM counters FOR UPDATE;
                -- Whoever had the lock may have made this very key.
                holder := keyed(address.key);
            END IF;
            IF holder IS NULL THEN
                serial := serial + 1;
                holder := insert_empty(serial, address.key, address.new_seed, 0);
            END IF;
        END IF;
        receivers[address.ordinality] := coalesce(holder, nobody());
    END LOOP;
    IF serial IS NOT NULL THEN
        UPDATE counters SET world_serial = serial;
    END IF;
    INSERT INTO mail
    SELECT nextval('mail_id'), -1, resolved, false, NULL, (letter).tick, letter
    FROM ROWS FROM (unnest(receivers), unnest(sent)) WITH ORDINALITY AS each (resolved) ORDER BY ordinality;
    RETURN receivers;
END $$;
CREATE PROCEDURE worldmesh.post_order(IN new_key bytea, IN new_fingerprint bigint, IN now_s bigint, IN sent worldmesh.posting, IN expiry_s bigint, IN max_key bigint, IN max_expired bigint, OUT posted_to bigint, OUT known boolean)
    LANGUAGE plpgsql
    AS $$
DECLARE
    dated letter := sent.letter;
BEGIN
    PERFORM require_world();
    IF length(new_key) > max_key THEN
        PERFORM refuse(format('an idempotency key may have at most %s bytes', max_key));
    END IF;
    -- The second of two orders with one key waits here until the first has ended.
    INSERT INTO receipt VALUES (new_key, new_fingerprint, now_s, nobody()) ON CONFLICT DO NOTHING;
    known := NOT FOUND;
    IF known THEN
        SELECT CASE WHEN fingerprint = new_fingerprint THEN receiver END INTO posted_to
        FROM receipt WHERE key = new_key;
        IF NOT FOUND THEN
            RAISE serialization_failure USING MESSAGE = 'the receipt for this key has just expired';
        END IF;
        COMMIT;
        RETURN;
    END IF;
    IF sent.new_seed IS NULL THEN
        sent.receiver := coalesce(sent.receiver, keyed(sent.key));
        sent.key := NULL;
        IF NOT EXISTS (SELECT FROM entity WHERE id = sent.receiver) THEN
            ROLLBACK;
            RETURN;
        END IF;
    END IF;
    dated.tick := (read_survey()).tick;
    sent.letter := dated;
    posted_to := (post(ARRAY[sent]))[1];
    PERFORM sort_mail(ARRAY[posted_to]);
    UPDATE receipt SET receiver = posted_to WHERE key = new_key;
    DELETE FROM receipt WHERE key = ANY (ARRAY(
        SELECT key FROM receipt WHERE unix_s < expiry_s ORDER BY unix_s, key LIMIT max_expired
        FOR UPDATE SKIP LOCKED
    ));
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.read_attendance(spaces bigint[], keepers bigint[]) RETURNS worldmesh.attendance[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT CASE
            WHEN NOT EXISTS (SELECT FROM entity WHERE id = keeper OFFSET 0) THEN 'closed'
            WHEN EXISTS (SELECT FROM entity WHERE space <> 0 AND NOT parked AND login <> 0 AND space = wanted
                         OFFSET 0) THEN 'attended'
            ELSE 'empty'
        END::attendance
        FROM unnest(spaces, keepers) WITH ORDINALITY AS each (wanted, keeper) ORDER BY ordinality
    );
END $$;
CREATE FUNCTION worldmesh.read_census() RETURNS TABLE(space bigint, cell_x integer, cell_z integer, count bigint)
    LANGUAGE sql STABLE
    BEGIN ATOMIC
 SELECT entity.space,
     entity.cell_x,
     entity.cell_z,
     LEAST(count(*), '4294967295'::bigint) AS "least"
    FROM worldmesh.entity
   WHERE ((NOT entity.parked) AND (entity.owner = ANY (ARRAY( SELECT absent_owners.absent
            FROM worldmesh.absent_owners() absent_owners(absent, released)))))
   GROUP BY entity.space, entity.cell_x, entity.cell_z
   ORDER BY entity.space, entity.cell_x, entity.cell_z;
END;
CREATE FUNCTION worldmesh.read_inbox(me bigint, most bigint) RETURNS worldmesh.delivery[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    -- With `route = me`, the primary key would give the order too, and walk over everybody's mail.
    RETURN ARRAY(
        SELECT ((SELECT generation FROM entity WHERE entity.id = mail.receiver), mail)::delivery FROM mail
        WHERE route > 0 AND route BETWEEN me AND me ORDER BY route, id LIMIT most
    );
END $$;
CREATE FUNCTION worldmesh.read_mailbox(wanted bigint, most bigint) RETURNS worldmesh.mail[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT mail FROM (
            SELECT id, mail FROM mail WHERE route >= 0 AND receiver = wanted
            UNION ALL
            SELECT id, mail FROM mail WHERE route < 0 AND receiver = wanted OFFSET 0
        ) mailbox ORDER BY id LIMIT most
    );
END $$;
CREATE FUNCTION worldmesh.read_orphans(after bigint, most bigint) RETURNS worldmesh.orphan[]
    LANGUAGE plpgsql STABLE
    AS $$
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
CREATE FUNCTION worldmesh.read_quarantined(after bigint, most bigint) RETURNS worldmesh.entity[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT entity FROM entity WHERE quarantine IS NOT NULL AND id > after ORDER BY id LIMIT most);
END $$;
CREATE FUNCTION worldmesh.read_reply(c worldmesh.commit_request, addressed bigint[]) RETURNS worldmesh.commit_reply
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        ARRAY(
            SELECT stored FROM unnest((SELECT claimed FROM zone WHERE id = c.zone)) WITH ORDINALITY won,
            LATERAL (SELECT entity AS stored FROM entity WHERE id = won.won OFFSET 0) found
            ORDER BY ordinality
        ),
        read_orphans(coalesce(c.orphans_after, nobody()), c.max_orphans),
        read_inbox(c.zone, c.max_mail),
        addressed,
        read_roster(),
        CASE WHEN cardinality(c.spaces) > 0 THEN read_attendance(c.spaces, c.keepers) ELSE '{}' END
    )::commit_reply;
END $$;
CREATE FUNCTION worldmesh.read_roster() RETURNS worldmesh.roster
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT (ARRAY(SELECT id FROM zone WHERE death IS NULL ORDER BY id), newest_zone, deaths)::roster
            FROM counters);
END $$;
CREATE FUNCTION worldmesh.read_survey() RETURNS worldmesh.survey
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    reply survey;
BEGIN
    reply.roster := read_roster();
    SELECT coalesce(array_agg(commit_number ORDER BY id), '{}'), flip(max(flip(tick)))
    INTO reply.commits, reply.tick FROM zone WHERE death IS NULL;
    SELECT unsigned_max(reply.tick, dead_tick) INTO reply.tick FROM counters;
    SELECT holder, term, beat INTO reply.holder, reply.term, reply.beat FROM lease;
    RETURN reply;
END $$;
CREATE PROCEDURE worldmesh.redeliver(IN wanted bigint, IN chosen bigint, OUT existed boolean, OUT delivered_to bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    dead dead_letter;
    goes_back boolean;
BEGIN
    -- The second of two operators waits here, and then finds no letter.
    SELECT * INTO dead FROM dead_letter WHERE id = wanted FOR UPDATE;
    existed := FOUND;
    IF existed THEN
        goes_back := chosen IS NULL AND EXISTS (SELECT FROM entity WHERE id = (dead.letter).sender);
        SELECT id INTO delivered_to FROM entity
        WHERE id = CASE WHEN goes_back THEN (dead.letter).sender ELSE coalesce(chosen, dead.returned_by) END;
    END IF;
    IF delivered_to IS NOT NULL THEN
        DELETE FROM dead_letter WHERE id = wanted;
        INSERT INTO mail VALUES (nextval('mail_id'), -1, delivered_to, goes_back,
                                 CASE WHEN goes_back THEN dead.returned_by END, (read_survey()).tick, dead.letter);
        PERFORM sort_mail(ARRAY[delivered_to]);
    END IF;
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.refuse(reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'WM001', MESSAGE = reason;
END $$;
CREATE PROCEDURE worldmesh.register(OUT reply worldmesh.roster)
    LANGUAGE plpgsql
    AS $$
DECLARE
    raised counters;
BEGIN
    PERFORM require_world();
    UPDATE counters SET newest_zone = newest_zone + 1 RETURNING * INTO raised;
    IF raised.newest_zone >= 1 << 24 THEN
        PERFORM refuse(format('all %s zone ids of this world are used up', raised.newest_zone - 1));
    END IF;
    INSERT INTO zone (id, deaths_seen) VALUES (raised.newest_zone, raised.deaths);
    reply := read_roster();
    COMMIT;
END $$;
CREATE PROCEDURE worldmesh.release_rows(IN wanted bigint, OUT released bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE entity SET quarantine = NULL, parked = login <> 0 WHERE id = ANY (ARRAY(
        SELECT id FROM entity
        WHERE quarantine IS NOT NULL AND id BETWEEN coalesce(wanted, nobody()) AND coalesce(wanted, flip(-1))
        ORDER BY id FOR UPDATE
    ));
    GET DIAGNOSTICS released = ROW_COUNT;
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.replace_rows(me bigint, writes worldmesh.row_write[], lapsed bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO entity AS e
        (id, generation, kind, space, cell_x, cell_z, seed, session, last_input, state,
         quarantine, wakes, parked, owner)
    SELECT id, generation, kind, space, cell_x, cell_z, seed, session, last_input, state, cause, wakes,
           action IN ('park', 'quarantine'), CASE WHEN action IN ('park', 'quarantine') THEN 0 ELSE me END
    FROM unnest(writes) WHERE action NOT IN ('insert', 'delete') AND id NOT IN (SELECT unnest(lapsed))
    ON CONFLICT (id) DO UPDATE SET
        generation = excluded.generation, kind = excluded.kind, space = excluded.space,
        cell_x = excluded.cell_x, cell_z = excluded.cell_z, seed = excluded.seed, session = excluded.session,
        last_input = excluded.last_input, state = excluded.state, quarantine = excluded.quarantine,
        owner = excluded.owner, wakes = CASE WHEN e.login = 0 THEN excluded.wakes END,
        -- If mail should keep it from parking, sorting that mail unparks it.
        parked = excluded.parked AND (excluded.quarantine IS NOT NULL OR e.login <= excluded.session);
    DELETE FROM entity WHERE id = ANY (ARRAY(SELECT id FROM unnest(writes) WHERE action = 'delete'));
END $$;
CREATE FUNCTION worldmesh.require_world() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM world) THEN
        PERFORM refuse('no world has been generated yet');
    END IF;
END $$;
CREATE PROCEDURE worldmesh.run_commit(IN request worldmesh.commit_request, OUT reply worldmesh.commit_reply)
    LANGUAGE plpgsql
    AS $$
BEGIN
    reply := fence_and_commit(request);
    COMMIT;
END $$;
CREATE PROCEDURE worldmesh.save_map(IN leader bigint, IN next bigint, IN contents bytea, OUT saved boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- The lock makes a standby that is taking the lease wait, so the map that it then reads is the last.
    PERFORM FROM lease WHERE holder = leader AND leader <> 0 FOR SHARE;
    IF FOUND THEN
        UPDATE cell_map SET version = next, bytes = contents WHERE version + 1 = next;
    END IF;
    saved := FOUND;
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.sort_mail(receivers bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    batch record;
    skipped bigint[] := '{}';
BEGIN
    FOR batch IN
        SELECT owner, woken, array_agg(wanted) AS ids FROM unnest(receivers) wanted LEFT JOIN LATERAL (
            SELECT owner, parked AND login = 0 AND quarantine IS NULL AS woken
            FROM entity WHERE id = wanted FOR UPDATE SKIP LOCKED
        ) locked ON true
        GROUP BY owner, woken
    LOOP
        IF batch.owner IS NULL THEN
            skipped := batch.ids;
        ELSIF batch.woken THEN
            -- Before the lock was ours, a row may have been woken, have had its mail, and been parked again.
            WITH sorted AS (
                UPDATE mail SET route = 0 WHERE route < 0 AND receiver = ANY (batch.ids) RETURNING receiver
            )
            UPDATE entity SET parked = false, wakes = NULL
            WHERE id = ANY (ARRAY(SELECT receiver FROM sorted));
        ELSE
            UPDATE mail SET route = batch.owner WHERE route < 0 AND receiver = ANY (batch.ids);
        END IF;
    END LOOP;
    RETURN skipped;
END $$;
CREATE PROCEDURE worldmesh.take_lease(IN candidate bigint, IN seen_holder bigint, IN seen_term bigint, IN seen_beat bigint, OUT reply worldmesh.survey)
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF candidate = 0 THEN
        PERFORM refuse('0 cannot hold the lease, because it stands for nobody');
    END IF;
    -- The second of two standbys waits for the first, and is then judged against what that one wrote.
    UPDATE lease SET holder = candidate, term = term + (holder <> candidate)::integer, beat = beat + 1
    WHERE holder = candidate OR (holder, term, beat) = (seen_holder, seen_term, seen_beat);
    reply := read_survey();
    COMMIT;
END $$;
CREATE FUNCTION worldmesh.take_overdue(me worldmesh.zone, now bigint) RETURNS worldmesh.mail[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    overdue mail[];
BEGIN
    WITH taken AS (
        DELETE FROM mail WHERE id = ANY (ARRAY(
            SELECT id FROM mail
            WHERE route < 0 AND receiver > entity_id(me.id, me.spawned)
              AND receiver <= entity_id(me.id, max_serial()) AND flip(posted)::numeric + 64 < flip(now)
              AND NOT EXISTS (SELECT FROM entity WHERE entity.id = mail.receiver OFFSET 0)
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING mail
    )
    SELECT ARRAY(SELECT taken.mail FROM taken) INTO overdue;
    RETURN overdue;
END $$;
CREATE FUNCTION worldmesh.unsigned_add(a bigint, b integer) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN worldmesh.flip((worldmesh.flip(a) + b));
CREATE FUNCTION worldmesh.unsigned_max(a bigint, b bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN worldmesh.flip(GREATEST(worldmesh.flip(a), worldmesh.flip(b)));
CREATE FUNCTION worldmesh.unsort(receivers bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE mail SET route = -1 WHERE route >= 0 AND receiver = ANY (receivers);
END $$;
CREATE FUNCTION worldmesh.unsorted_receivers(touched bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT receiver FROM mail WHERE route < 0 AND receiver = ANY (touched)
        UNION
        SELECT receiver FROM (
            SELECT lag(entity_id(id, max_serial()), 1, nobody()) OVER (ORDER BY id) AS low,
                   coalesce(entity_id(id, spawned), flip(-1)) AS high
            FROM (SELECT id, spawned FROM zone WHERE death IS NULL UNION ALL SELECT NULL, NULL) live
        ) issued,
        LATERAL (SELECT receiver FROM mail WHERE route < 0 AND receiver BETWEEN low AND high OFFSET 0) found
    );
END $$;
CREATE FUNCTION worldmesh.wake_rows(now bigint, most bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    due bigint[] := ARRAY(
        SELECT id FROM entity WHERE wakes <= flip(now) ORDER BY wakes, id LIMIT most FOR UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(due) > 0 THEN
        UPDATE entity SET parked = false, wakes = NULL WHERE id = ANY (due);
    END IF;
END $$;
CREATE TABLE worldmesh.cell_map (
    singleton boolean DEFAULT true NOT NULL,
    version bigint NOT NULL,
    bytes bytea NOT NULL,
    CONSTRAINT cell_map_singleton_check CHECK (singleton)
);
CREATE TABLE worldmesh.counters (
    singleton boolean DEFAULT true NOT NULL,
    newest_zone bigint NOT NULL,
    deaths bigint NOT NULL,
    dead_tick bigint NOT NULL,
    world_serial bigint NOT NULL,
    CONSTRAINT counters_singleton_check CHECK (singleton)
);
CREATE TABLE worldmesh.journal (
    id bigint NOT NULL,
    epoch bigint NOT NULL,
    emission worldmesh.emission NOT NULL
);
CREATE TABLE worldmesh.journal_ends (
    singleton boolean DEFAULT true NOT NULL,
    oldest bigint NOT NULL,
    newest bigint NOT NULL,
    CONSTRAINT journal_ends_singleton_check CHECK (singleton)
)
WITH (fillfactor='10');
CREATE TABLE worldmesh.lease (
    singleton boolean DEFAULT true NOT NULL,
    holder bigint NOT NULL,
    term bigint NOT NULL,
    beat bigint NOT NULL,
    CONSTRAINT lease_singleton_check CHECK (singleton)
);
CREATE SEQUENCE worldmesh.mail_id
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE worldmesh.receipt (
    key bytea NOT NULL,
    fingerprint bigint NOT NULL,
    unix_s bigint NOT NULL,
    receiver bigint NOT NULL
);
CREATE TABLE worldmesh.worldmesh_migration (
    version integer NOT NULL
);
INSERT INTO worldmesh.cell_map VALUES (true, 3, '\x10031a0102220c0a0810a3951118a29511180222060a02180118023001');
INSERT INTO worldmesh.counters VALUES (true, 2, 1, 19, 9);
INSERT INTO worldmesh.dead_letter VALUES (10, -9223370937343148033, -9223372036854775807, 32, '(-9223370937343148033,0,29,0,2,"\\x0201022c01")');
INSERT INTO worldmesh.entity VALUES (-9223372036854775805, 0, 2, 1, 1, 223724087324543, 0, 1, 0, 0, 0, -4522175531820684182, 1, 0, NULL, true, '\x6163636f756e743a616461', NULL, '\x0101011d011b080000000000000840080000000000000000080000000000001040020e01016402010703064f6e77617264');
INSERT INTO worldmesh.entity VALUES (-9223372036854775806, 2, 4, 0, 0, 0, 0, 2, 0, -140626, 140625, -288077477104126383, 0, 0, NULL, false, NULL, NULL, '\x0101011d011b0800000010882a61c10800000000000028400800000008882a6141');
INSERT INTO worldmesh.entity VALUES (-9223372036854775807, 2, 4, 0, 0, 0, 0, 2, 0, 0, -1, -5971866955564611875, 0, 0, NULL, false, NULL, NULL, '\x0102011d011b08000000000000c03f0800000000000000000800000000000050c0');
INSERT INTO worldmesh.entity VALUES (-9223372036854775804, 2, 2, 0, 0, 0, 0, 5, 4294967295, 110, 0, 6157750102243412629, 0, 0, NULL, false, '\x353a736d69746873', NULL, '\x0102020301011404020100');
INSERT INTO worldmesh.entity VALUES (-9223372036854775803, 2, 2, 0, 0, 0, 0, 6, 11, 0, 0, 2235878182898369329, 0, 0, NULL, false, '\x363a6372797074', NULL, '\x0102011d011b08000000000000f03f08000000000000004008000000000000084002040102f401');
INSERT INTO worldmesh.entity VALUES (-9223369837831520255, 2, 0, 0, 0, 0, 0, 2, 11, 7, 0, -3525379912086640759, 0, 0, NULL, false, NULL, NULL, '\x0102011d011b080000000000407f40080000000000000000080000000000000000');
INSERT INTO worldmesh.entity VALUES (-9223369837831520254, 2, 0, 0, 0, 0, 0, 3, 0, -4, 0, -4344263797858125827, 0, 0, NULL, false, NULL, NULL, '\x0102011d011b0800000000000069c008000000000000f03f080000000000003e400203010128058e010101010208ffffffffffffffff030900000000000000800104040000104005089a9999999999b9bf060f040000803f040000003f040000403f07040000c03f0814040000003f04000000bf040000003f040000003f0901020a0c5a6fc3ab27732022e5ae9d220b0300ff000c0500018001ff0d1610010370110102090900000000000000010401000200ac020101ddff03040102014de0ff030201000303010104');
INSERT INTO worldmesh.entity VALUES (-9223369837831520253, 2, 0, 0, 0, 0, 0, 4, 0, -4, 0, -7336806799541938542, 0, 0, NULL, false, NULL, NULL, '\x0102011d011b0800000000000069c0080000000000000040080000000000003e4002020100e1ff03190106020000000002020f0400000000040000803f0400000000');
INSERT INTO worldmesh.entity VALUES (-9223372036854775802, 0, 2, 0, 0, 0, 0, 5, 4294967295, 189, 0, 7847232577792984923, 0, 0, NULL, true, '\x353a6a696e786564', '\x69742070616e69636b65643a20746869727465656e20697320756e6c75636b79', '\x01020202010004020100');
INSERT INTO worldmesh.entity VALUES (-9223372036854775801, 0, 2, 0, 0, 0, 0, 5, 4294967295, 99, 0, -6598105294898380804, 0, 0, -9223371950955429875, true, '\x353a646f726d616e74', NULL, '\x010202020100040701050d00000014');
INSERT INTO worldmesh.entity VALUES (-9223372036854775800, 0, 2, 0, 0, 0, 0, 5, 4294967295, 158, 0, 8256310268071528006, 0, 0, -9223372036854775709, true, '\x353a6e617070696e67', NULL, '\x0102020201000403010163');
INSERT INTO worldmesh.entity VALUES (-9223372036854775799, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3868067625178084680, 0, 0, NULL, false, '\x353a77656176657273', NULL, '\x');
INSERT INTO worldmesh.journal VALUES (1, 1, '(-9223372036854775804,32,"\\x4275696c74","\\x7b226368657374223a2232313939303233323535353534222c226c6964223a2232313939303233323535353535227d")');
INSERT INTO worldmesh.journal_ends VALUES (true, 1, 1);
INSERT INTO worldmesh.lease VALUES (true, 7544295911580040608, 1, 8);
INSERT INTO worldmesh.mail VALUES (1, 0, -9223372036854775805, false, NULL, 15, '(-9223370937343148033,0,15,0,1,"\\x01010103")');
INSERT INTO worldmesh.mail VALUES (9, 0, -9223372036854775805, false, NULL, 32, '(-9223372036854775804,6157750102243412629,32,0,2,"\\x02010105")');
INSERT INTO worldmesh.mail VALUES (7, 0, -9223372036854775802, false, NULL, 30, '(-9223370937343148033,0,30,0,2,"\\x0201010d")');
INSERT INTO worldmesh.mail VALUES (12, 0, -9223372036854775799, false, NULL, 39, '(-9223370937343148033,0,39,0,2,"\\x02010107")');
INSERT INTO worldmesh.receipt VALUES ('\x73696c766572', -7405990926444121882, -9223372035056070523, -9223372036854775805);
INSERT INTO worldmesh.receipt VALUES ('\x746970', 7625244969540194821, -9223372035056070522, -9223372036854775804);
INSERT INTO worldmesh.receipt VALUES ('\x6275696c64', 1269425494928570089, -9223372035056070522, -9223372036854775804);
INSERT INTO worldmesh.receipt VALUES ('\x64756573', -391572583461732768, -9223372035056070522, -9223372036854775804);
INSERT INTO worldmesh.receipt VALUES ('\x6465706f736974', 6858133708527524342, -9223372035056070522, -9223372036854775803);
INSERT INTO worldmesh.receipt VALUES ('\x616c6d73', 7943600104439752859, -9223372035056070522, -9223372036854775807);
INSERT INTO worldmesh.receipt VALUES ('\x6a696e78', -3870697033316870123, -9223372035056070522, -9223372036854775802);
INSERT INTO worldmesh.receipt VALUES ('\x61676573', -2423305329729065284, -9223372035056070522, -9223372036854775801);
INSERT INTO worldmesh.receipt VALUES ('\x6e6170', 2434637465935042064, -9223372035056070522, -9223372036854775800);
INSERT INTO worldmesh.receipt VALUES ('\x6c617465', 3765273055508787080, -9223372035056070521, -9223372036854775799);
INSERT INTO worldmesh.world VALUES (true, 2873024699447739489, 1, 1798705285079036, '\x7b2273657474696e6773223a7b226e616d65223a226b65657073616b65222c2276657273696f6e223a322c227469636b5f72617465223a32302c2263656c6c5f73697a655f6d223a36342e302c227265736f6c7574696f6e5f6d223a302e30312c22696e7465726573745f7261646975735f6d223a3130302e302c22696e7465726573745f6d617267696e5f6d223a352e302c22696e7465726573745f6c696e6765725f7469636b73223a31302c22636c69656e745f6b6269745f7065725f73223a3531322c2266756c6c5f736e617073686f7473223a66616c73652c22726577696e645f73223a302e302c2267616d65223a7b226772656574696e67223a224772c3bcc39f2064696368227d7d2c226b696e6473223a5b7b226964223a312c226e616d65223a224865726f222c22636f6d706f6e656e7473223a5b312c322c332c36353530322c36353530335d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d2c7b226964223a322c226e616d65223a2253746f6e65222c22636f6d706f6e656e7473223a5b315d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b7b226964223a332c226e616d65223a2247656d73222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2276616c7565223a5b312c312c395d7d5d2c22737461746963223a747275652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d2c7b226964223a332c226e616d65223a224368657374222c22636f6d706f6e656e7473223a5b312c322c352c362c36353530312c36353530342c332c345d2c226f7074696f6e616c223a5b332c345d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a31302e307d2c7b226964223a342c226e616d65223a224c6964222c22636f6d706f6e656e7473223a5b312c322c36353530355d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a31302e307d2c7b226964223a352c226e616d65223a224775696c64222c22636f6d706f6e656e7473223a5b322c345d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22706c6163656c657373223a747275652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d2c7b226964223a362c226e616d65223a225661756c74222c22636f6d706f6e656e7473223a5b312c325d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d5d2c22636f6d706f6e656e7473223a5b7b226964223a312c226e616d65223a22506c616365222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22706f736974696f6e227d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a322c226e616d65223a225075727365222c226669656c6473223a5b7b226964223a312c226e616d65223a22636f696e73222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2270657273697374656e6365223a2264757261626c65222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a332c226e616d65223a2247656d73222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2270657273697374656e6365223a2264757261626c65222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a342c226e616d65223a22416c61726d222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a2274696d6572227d5d2c2270657273697374656e6365223a2264757261626c65222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a352c226e616d65223a22486f617264222c226669656c6473223a5b7b226964223a312c226e616d65223a226c6f636b6564222c2261756469656e6365223a22636c69656e74222c2274797065223a22626f6f6c227d2c7b226964223a322c226e616d65223a2268696768657374222c2261756469656e6365223a22617574686f72697479222c2274797065223a22696e74222c227769647468223a36342c227369676e6564223a66616c73657d2c7b226964223a332c226e616d65223a226c6f77657374222c2261756469656e6365223a22736572766572222c2274797065223a22696e74222c227769647468223a36342c227369676e6564223a747275657d2c7b226964223a342c226e616d65223a22776569676874222c2261756469656e6365223a22636c69656e74222c2274797065223a22666c6f6174222c227769647468223a33322c226d696e223a302e302c226d6178223a31302e302c2273746570223a312e307d2c7b226964223a352c226e616d65223a22776f727468222c2261756469656e6365223a22636c69656e74222c2274797065223a22666c6f6174222c227769647468223a36347d2c7b226964223a362c226e616d65223a2273697a65222c2261756469656e6365223a22636c69656e74222c2274797065223a22766563746f72222c226c656e223a332c227769647468223a33327d2c7b226964223a372c226e616d65223a22666163696e67222c2261756469656e6365223a22636c69656e74222c2274797065223a22616e676c65227d2c7b226964223a382c226e616d65223a2274696c74222c2261756469656e6365223a22636c69656e74222c2274797065223a2271756174227d2c7b226964223a392c226e616d65223a2273746f6e65222c2261756469656e6365223a22636c69656e74222c2274797065223a22656e74697479227d2c7b226964223a31302c226e616d65223a226c6162656c222c2261756469656e6365223a22636c69656e74222c2274797065223a2274657874222c226361706163697479223a31367d2c7b226964223a31312c226e616d65223a227365616c222c2261756469656e6365223a22636c69656e74222c2274797065223a226279746573222c226361706163697479223a347d2c7b226964223a31322c226e616d65223a226469616c73222c2261756469656e6365223a22636c69656e74222c2274797065223a226172726179222c226c656e223a332c226974656d223a7b2274797065223a22696e74222c227769647468223a382c227369676e6564223a66616c73657d7d2c7b226964223a31332c226e616d65223a22737461636b73222c2261756469656e6365223a22636c69656e74222c2274797065223a226c697374222c226361706163697479223a342c226974656d223a7b2274797065223a22737472756374222c226669656c6473223a5b7b226964223a312c226e616d65223a226d6574616c222c2261756469656e6365223a22636c69656e74222c2274797065223a22656e756d222c2276617269616e7473223a5b5b2254696e222c305d2c5b22476f6c64222c37303030305d5d7d2c7b226964223a322c226e616d65223a22636f756e74222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a382c227369676e6564223a747275652c226d696e223a2d392e302c226d6178223a392e307d5d7d7d2c7b226964223a3330302c226e616d65223a226a756d7073222c2261756469656e6365223a22636c69656e74222c2274797065223a2274656c65706f727473227d5d2c2270657273697374656e6365223a2264757261626c65222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a362c226e616d65223a22476c696e74222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a382c227369676e6564223a66616c73657d5d2c2270657273697374656e6365223a227472616e7369656e74222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a36353530312c226e616d65223a2247726f757073222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22736572766572222c2274797065223a226c697374222c226361706163697479223a342c226974656d223a7b2274797065223a22696e74222c227769647468223a36342c227369676e6564223a66616c73657d7d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a36353530322c226e616d65223a225369676874222c226669656c6473223a5b7b226964223a312c226e616d65223a2263616d657261222c2261756469656e6365223a22617574686f72697479222c2274797065223a226c697374222c226361706163697479223a312c226974656d223a7b2274797065223a22766563746f72222c226c656e223a332c227769647468223a36347d7d2c7b226964223a322c226e616d65223a2267726f757073222c2261756469656e6365223a22617574686f72697479222c2274797065223a226c697374222c226361706163697479223a33322c226974656d223a7b2274797065223a22696e74222c227769647468223a36342c227369676e6564223a66616c73657d7d2c7b226964223a332c226e616d65223a2272656c6576616e74222c2261756469656e6365223a22617574686f72697479222c2274797065223a226c697374222c226361706163697479223a36342c226974656d223a7b2274797065223a22656e74697479227d7d2c7b226964223a342c226e616d65223a22697272656c6576616e74222c2261756469656e6365223a22617574686f72697479222c2274797065223a226c697374222c226361706163697479223a36342c226974656d223a7b2274797065223a22656e74697479227d7d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a36353530332c226e616d65223a22546f70696373222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22617574686f72697479222c2274797065223a226c697374222c226361706163697479223a33322c226974656d223a7b2274797065223a22696e74222c227769647468223a36342c227369676e6564223a66616c73657d7d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a36353530342c226e616d65223a22436f6e74726f6c6c6572222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22736572766572222c2274797065223a22656e74697479227d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a36353530352c226e616d65223a224174746163686d656e74222c226669656c6473223a5b7b226964223a312c226e616d65223a22706172656e74222c2261756469656e6365223a22636c69656e74222c2274797065223a22656e74697479227d2c7b226964223a322c226e616d65223a226f6666736574222c2261756469656e6365223a22636c69656e74222c2274797065223a22766563746f72222c226c656e223a332c227769647468223a33327d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d5d2c22696e70757473223a5b5d2c226d65737361676573223a5b7b226964223a322c226e616d65223a22506179222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65222c226f757473696465223a747275657d2c7b226964223a332c226e616d65223a2250617263656c222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65227d2c7b226964223a342c226e616d65223a22546970222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65222c226f757473696465223a747275657d2c7b226964223a352c226e616d65223a224275696c64222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65222c226f757473696465223a747275657d2c7b226964223a362c226e616d65223a22536c656570222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a33322c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65222c226f757473696465223a747275657d5d2c2272706373223a5b5d2c226576656e7473223a5b7b226964223a312c226e616d65223a224275696c74222c226669656c6473223a5b7b226964223a312c226e616d65223a226368657374222c2261756469656e6365223a22636c69656e74222c2274797065223a22656e74697479227d2c7b226964223a322c226e616d65223a226c6964222c2261756469656e6365223a22636c69656e74222c2274797065223a22656e74697479227d5d2c2264656c6976657279223a226f757473696465227d2c7b226964223a322c226e616d65223a22576f6b65222c226669656c6473223a5b5d2c2264656c6976657279223a226f757473696465227d5d2c226b65796564223a5b352c365d2c226b656570657273223a5b365d7d', '\x5b7b22736368656d61223a7b2273657474696e6773223a7b226e616d65223a226b65657073616b65222c2276657273696f6e223a312c227469636b5f72617465223a32302c2263656c6c5f73697a655f6d223a36342e302c227265736f6c7574696f6e5f6d223a302e30312c22696e7465726573745f7261646975735f6d223a3130302e302c22696e7465726573745f6d617267696e5f6d223a352e302c22696e7465726573745f6c696e6765725f7469636b73223a31302c22636c69656e745f6b6269745f7065725f73223a3531322c2266756c6c5f736e617073686f7473223a66616c73652c22726577696e645f73223a302e302c2267616d65223a7b226772656574696e67223a224772c3bcc39f2064696368227d7d2c226b696e6473223a5b7b226964223a312c226e616d65223a224865726f222c22636f6d706f6e656e7473223a5b312c325d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a66616c73652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d2c7b226964223a322c226e616d65223a2253746f6e65222c22636f6d706f6e656e7473223a5b315d2c226f7074696f6e616c223a5b5d2c22636f6e7374616e7473223a5b5d2c22737461746963223a747275652c22616c776179735f72656c6576616e74223a66616c73652c22696d706f7274616e6365223a312e302c2272616e67655f6d223a302e307d5d2c22636f6d706f6e656e7473223a5b7b226964223a312c226e616d65223a22506c616365222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22706f736974696f6e227d5d2c2270657273697374656e6365223a226c6f6f7365222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d2c7b226964223a322c226e616d65223a225075727365222c226669656c6473223a5b7b226964223a312c226e616d65223a22636f696e73222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a31362c227369676e6564223a66616c73657d2c7b226964223a322c226e616d65223a2273696c766572222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a31362c227369676e6564223a66616c73657d2c7b226964223a332c226e616d65223a226d6f74746f222c2261756469656e6365223a22636c69656e74222c2274797065223a2274657874222c226361706163697479223a387d5d2c2270657273697374656e6365223a2264757261626c65222c22707265646963746564223a66616c73652c227265717569726573223a5b5d7d5d2c22696e70757473223a5b5d2c226d65737361676573223a5b7b226964223a312c226e616d65223a2253696c766572222c226669656c6473223a5b7b226964223a312c226e616d65223a2230222c2261756469656e6365223a22636c69656e74222c2274797065223a22696e74222c227769647468223a31362c227369676e6564223a66616c73657d5d2c2264656c6976657279223a2264757261626c65222c226f757473696465223a747275657d5d2c2272706373223a5b5d2c226576656e7473223a5b5d7d2c226d6967726174696f6e73223a5b22636f6d706f6e656e74203220746f20636f6d706f6e656e7420332061742076657273696f6e2032222c226d657373616765203120746f206d65737361676520332061742076657273696f6e2032225d7d5d');
INSERT INTO worldmesh.worldmesh_migration VALUES (1);
INSERT INTO worldmesh.zone VALUES (1, 13, 0, 0, 19, 1, true, '{}');
INSERT INTO worldmesh.zone VALUES (2, 16, 1, 3, 39, NULL, false, '{}');
SELECT pg_catalog.setval('worldmesh.mail_id', 12, true);
ALTER TABLE ONLY worldmesh.cell_map
    ADD CONSTRAINT cell_map_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY worldmesh.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY worldmesh.dead_letter
    ADD CONSTRAINT dead_letter_pkey PRIMARY KEY (id);
ALTER TABLE ONLY worldmesh.entity
    ADD CONSTRAINT entity_pkey PRIMARY KEY (id);
ALTER TABLE ONLY worldmesh.journal_ends
    ADD CONSTRAINT journal_ends_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY worldmesh.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id);
ALTER TABLE ONLY worldmesh.lease
    ADD CONSTRAINT lease_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY worldmesh.mail
    ADD CONSTRAINT mail_pkey PRIMARY KEY (id);
ALTER TABLE ONLY worldmesh.receipt
    ADD CONSTRAINT receipt_pkey PRIMARY KEY (key);
ALTER TABLE ONLY worldmesh.world
    ADD CONSTRAINT world_pkey PRIMARY KEY (singleton);
ALTER TABLE ONLY worldmesh.worldmesh_migration
    ADD CONSTRAINT worldmesh_migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY worldmesh.zone
    ADD CONSTRAINT zone_pkey PRIMARY KEY (id);
CREATE INDEX entity_attending ON worldmesh.entity USING btree (space) WHERE ((space <> 0) AND (NOT parked) AND (login <> 0));
CREATE UNIQUE INDEX entity_key ON worldmesh.entity USING btree (sha256(key)) WHERE (key IS NOT NULL);
CREATE INDEX entity_owner ON worldmesh.entity USING btree (owner, id) WHERE (NOT parked);
CREATE INDEX entity_quarantine ON worldmesh.entity USING btree (id) WHERE (quarantine IS NOT NULL);
CREATE INDEX entity_wakes ON worldmesh.entity USING btree (wakes, id) WHERE (wakes IS NOT NULL);
CREATE INDEX mail_sorted ON worldmesh.mail USING btree (receiver) WHERE (route >= 0);
CREATE INDEX mail_unsorted ON worldmesh.mail USING btree (receiver) WHERE (route < 0);
CREATE INDEX mail_zone ON worldmesh.mail USING btree (route, id) WHERE (route > 0);
CREATE INDEX receipt_time ON worldmesh.receipt USING btree (unix_s, key);
CREATE INDEX zone_live ON worldmesh.zone USING btree (id) WHERE (death IS NULL);
