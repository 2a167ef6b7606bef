-- A commit, at READ COMMITTED, beside those of other zones.
--
-- Every routine waits for locks in one order, and so cannot deadlock with another: its witness, `continuity`, its
-- zone's row or an order's receipt or a dead letter, entities in id order, `counters`, `strikes`, and `journal_ends`.
-- A row is checked only once it is locked, which reads its newest version.
--
-- The zone's row is the fence. A repeat waits there for an original that is still running, and so does marking
-- the zone dead, so no commit lands after its zone's death.

-- The caller has locked the zone's row.
CREATE FUNCTION mark_dead(dying zone, by_exit boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    nth bigint;
BEGIN
    UPDATE counters SET deaths = deaths + 1, dead_tick = unsigned_max(dead_tick, dying.tick)
    RETURNING deaths INTO nth;
    UPDATE zone SET death = nth, exited = by_exit WHERE id = dying.id;
END $$;

-- Inserts the writes that are spawns, and returns their ids.
CREATE FUNCTION insert_rows(me bigint, writes row_write[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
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
            (id, owner, generation, kind, space, cell_x, cell_z, seed, session, last_input, state, client)
        SELECT id, me, generation, kind, space, cell_x, cell_z, seed, session, last_input, state, client
        FROM unnest(writes) WHERE action = 'insert' ON CONFLICT (id) DO NOTHING RETURNING id
    )
    SELECT ARRAY(SELECT id FROM new) INTO inserted;
    IF cardinality(inserted) <> cardinality(wanted) THEN
        PERFORM refuse(format('zone %s spawned entity %s, which exists', me, name_of(min(id))))
        FROM (SELECT unnest(wanted) EXCEPT ALL SELECT unnest(inserted)) taken (id);
    END IF;
    RETURN inserted;
END $$;

-- Locks the rows that are written, and refuses unless the zone holds them.
CREATE FUNCTION hold_rows(
    me bigint, writes row_write[],
    OUT moved bigint[], -- the rows whose owner will change
    OUT lapsed bigint[], -- the `UpdateIfOwned` writes that do nothing
    OUT skipped bigint[] -- the rows that somebody has locked, and that need not be waited for
) LANGUAGE plpgsql AS $$
DECLARE
    problem text;
BEGIN
    SELECT coalesce(array_agg(id) FILTER (
               WHERE action IN ('park', 'quarantine', 'delete') OR action <> 'update_if_owned' AND owner <> me), '{}'),
           coalesce(array_agg(id)
                    FILTER (WHERE action = 'update_if_owned' AND (owner = me AND held) IS NOT TRUE), '{}'),
           coalesce(array_agg(id ORDER BY id) FILTER (WHERE busy), '{}'),
           min(format('zone %s wrote entity %s at generation %s, but %s', me, name_of(id), generation, CASE
               WHEN owner IS NULL THEN 'it has no row'
               WHEN parked THEN 'it is parked'
               WHEN owner = 0 THEN 'it has not been claimed'
               ELSE format('zone %s has it at generation %s', owner, stored)
           END)) FILTER (WHERE action <> 'update_if_owned' AND held IS NOT TRUE AND NOT busy)
    INTO moved, lapsed, skipped, problem
    FROM unnest(writes) w LEFT JOIN LATERAL (
        SELECT * FROM (SELECT e.owner, e.parked, e.generation AS stored FROM entity e
                       WHERE e.id = w.id AND w.action <> 'try_update' FOR UPDATE) awaited
        UNION ALL
        SELECT * FROM (SELECT e.owner, e.parked, e.generation FROM entity e
                       WHERE e.id = w.id AND w.action = 'try_update' FOR UPDATE SKIP LOCKED) tried
    ) locked ON true,
    LATERAL (
        SELECT owner <> 0 AND generation = unsigned_add(stored, (owner <> me)::integer) AS held,
               action = 'try_update' AND owner IS NULL
                   AND EXISTS (SELECT FROM entity e WHERE e.id = w.id OFFSET 0) AS busy
    ) verdict
    WHERE action <> 'insert';
    IF problem IS NOT NULL THEN
        PERFORM refuse(problem);
    END IF;
END $$;

-- Writes rows that `hold_rows` has locked, so the INSERT always finds its conflict.
CREATE FUNCTION replace_rows(me bigint, writes row_write[], lapsed bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO entity AS e
        (id, generation, kind, space, cell_x, cell_z, seed, session, last_input, state, client,
         quarantine, wakes, parked, owner)
    SELECT id, generation, kind, space, cell_x, cell_z, seed, session, last_input, state, client, cause, wakes,
           action IN ('park', 'quarantine'), CASE WHEN action IN ('park', 'quarantine') THEN 0 ELSE me END
    FROM unnest(writes) WHERE action NOT IN ('insert', 'delete') AND id NOT IN (SELECT unnest(lapsed))
    ON CONFLICT (id) DO UPDATE SET
        generation = excluded.generation, kind = excluded.kind, space = excluded.space,
        cell_x = excluded.cell_x, cell_z = excluded.cell_z, seed = excluded.seed, session = excluded.session,
        last_input = excluded.last_input, state = excluded.state, client = excluded.client,
        quarantine = excluded.quarantine,
        owner = excluded.owner, wakes = CASE WHEN e.login = 0 THEN excluded.wakes END,
        -- If mail should keep it from parking, sorting that mail unparks it.
        parked = excluded.parked AND (excluded.quarantine IS NOT NULL OR e.login <= excluded.session);
    DELETE FROM entity WHERE id = ANY (ARRAY(SELECT id FROM unnest(writes) WHERE action = 'delete'));
END $$;

-- Returns the ids that were won, in the claims' order. The caller has locked those that are the zone's own.
--
-- A live zone records a death in the commit that holds its last adoptions from the dead zone. So if the
-- barrier is seen open, those adoptions are visible too, and the comparison fails.
CREATE FUNCTION claim_rows(me bigint, claims orphan[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    claimable bigint[] := ARRAY(SELECT absent FROM absent_owners() WHERE released) || me;
    won bigint[];
BEGIN
    won := ARRAY(
        SELECT claim.id FROM unnest(claims) WITH ORDINALITY claim,
        LATERAL (SELECT parked, owner, generation FROM entity WHERE id = claim.id
                 OFFSET 0 FOR UPDATE SKIP LOCKED) stored
        WHERE claim.owner = ANY (claimable) AND NOT stored.parked
          AND stored.owner = claim.owner AND stored.generation = claim.generation
        GROUP BY claim.id ORDER BY min(claim.ordinality)
    );
    UPDATE entity SET owner = me, generation = unsigned_add(generation, 2) WHERE id = ANY (won);
    UPDATE zone SET claimed = won WHERE id = me;
    PERFORM unsort(won);
    RETURN won;
END $$;

-- A row that is locked is skipped, and so left to a later commit if it is still due.
CREATE FUNCTION wake_rows(now bigint, most bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    due bigint[] := ARRAY(
        SELECT id FROM entity WHERE wakes <= flip(now) ORDER BY wakes, id LIMIT most FOR UPDATE SKIP LOCKED
    );
BEGIN
    IF cardinality(due) > 0 THEN
        UPDATE entity SET parked = false, wakes = NULL WHERE id = ANY (due);
    END IF;
END $$;

-- All that follows the fence, but for the journal.
CREATE FUNCTION apply_commit(
    c commit_request, me zone,
    OUT addressed bigint[], -- the other zones that have mail from it
    OUT notices emission[]
) LANGUAGE plpgsql AS $$
DECLARE
    known bigint := (SELECT deaths FROM counters);
    hold record;
    bounced record;
    due mail[];
    touched bigint[] := '{}'; -- rows that may have unsorted mail
    receivers bigint[] := '{}';
    unsortable bigint[] := '{}';
    unsorted bigint[];
BEGIN
    IF c.deaths_seen NOT BETWEEN 0 AND known THEN
        PERFORM refuse(format('zone %s has seen %s deaths, but there were only %s',
                              me.id, c.deaths_seen, known));
    END IF;
    IF cardinality(c.released) > 0 THEN
        PERFORM leave_quarantine(c.released);
    END IF;
    IF EXISTS (SELECT FROM unnest(c.claims) WHERE owner = me.id) THEN
        -- Nobody else would take back a handoff, so it is waited for. Writes alone are in id order already.
        PERFORM FROM (SELECT id FROM unnest(c.writes) WHERE action <> 'try_update' UNION
                      SELECT id FROM unnest(c.claims) WHERE owner = me.id ORDER BY id) wanted,
        LATERAL (SELECT FROM entity WHERE entity.id = wanted.id FOR UPDATE) locked;
    END IF;
    IF cardinality(c.writes) > 0 THEN
        PERFORM refuse(format('zone %s wrote entity %s twice or out of id order', me.id, name_of(id)))
        FROM (SELECT id, lag(id) OVER () AS previous FROM unnest(c.writes)) pairs WHERE id <= previous;
        hold := hold_rows(me.id, c.writes);
    END IF;

    due := consume(c);
    IF cardinality(c.writes) > 0 THEN
        PERFORM replace_rows(me.id, c.writes, hold.lapsed || hold.skipped);
        IF cardinality(hold.skipped) > 0 THEN
            UPDATE zone SET skipped = hold.skipped WHERE id = me.id;
        END IF;
        PERFORM unsort(hold.moved);
        c.retried := c.retried || ARRAY(SELECT id FROM unnest(c.writes) WHERE action = 'delete');
        touched := hold.moved || insert_rows(me.id, c.writes);
    END IF;
    IF cardinality(c.retried) > 0 THEN
        PERFORM retry_mail(c.retried);
        touched := touched || c.retried;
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

    IF cardinality(c.strikes) > 0 THEN
        PERFORM record_strikes(c.strikes);
    END IF;

    unsorted := unsorted_receivers(touched);
    IF cardinality(unsorted) > 0 THEN
        unsortable := sort_mail(unsorted);
    END IF;
    due := due || take_overdue(me, c.tick);
    notices := '{}';
    IF cardinality(unsortable) + cardinality(due) > 0 THEN
        bounced := bounce(due, unsortable, c.tick);
        PERFORM sort_mail(bounced.senders);
        receivers := receivers || bounced.senders;
        notices := bounced.notices;
    END IF;
    PERFORM wake_rows(c.tick, c.max_wakes);
    addressed := ARRAY(SELECT DISTINCT owner FROM entity
                       WHERE id = ANY (receivers) AND owner NOT IN (0, me.id) ORDER BY 1);
END $$;

CREATE FUNCTION read_reply(c commit_request, addressed bigint[])
RETURNS commit_reply STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        ARRAY(
            SELECT stored FROM unnest((SELECT claimed FROM zone WHERE id = c.zone)) WITH ORDINALITY won,
            LATERAL (SELECT entity AS stored FROM entity WHERE id = won.won OFFSET 0) found
            ORDER BY ordinality
        ),
        (SELECT skipped FROM zone WHERE id = c.zone),
        (SELECT version FROM strikes),
        (SELECT list FROM strikes WHERE version <> c.strikes_seen),
        read_orphans(coalesce(c.orphans_after, nobody()), c.max_orphans),
        read_inbox(c.zone, c.max_mail),
        addressed,
        read_membership(),
        CASE WHEN cardinality(c.spaces) > 0 THEN read_instance_status(c.spaces, c.keepers) ELSE '{}' END
    )::commit_reply;
END $$;

CREATE FUNCTION fence_and_commit(s stamp, c commit_request) RETURNS commit_reply LANGUAGE plpgsql AS $$
DECLARE
    me zone;
    addressed bigint[] := '{}';
    notices emission[];
    repeated boolean := false;
    reply commit_reply;
BEGIN
    UPDATE zone SET
        commit_number = c.number, tick = unsigned_max(tick, c.tick), claimed = '{}', skipped = '{}',
        deaths_seen = greatest(deaths_seen, c.deaths_seen), spawned = greatest(spawned, c.spawned)
    WHERE id = c.zone AND death IS NULL AND commit_number + 1 = c.number RETURNING * INTO me;
    IF FOUND THEN
        SELECT * INTO addressed, notices FROM apply_commit(c, me);
    ELSE
        SELECT * INTO me FROM zone WHERE id = c.zone;
        repeated := c.number > 0 AND c.number = me.commit_number;
        IF NOT FOUND OR (me.death IS NOT NULL AND NOT (repeated AND me.exited AND c.exits)) THEN
            -- A rollback may have marked it dead since its stamp was checked.
            PERFORM require_epoch(s);
            RAISE EXCEPTION 'zone % is fenced', c.zone USING ERRCODE = 'WM002';
        ELSIF NOT repeated THEN
            PERFORM refuse(format('zone %s sent commit %s after commit %s',
                                  me.id, c.number, me.commit_number));
        END IF;
    END IF;
    reply := read_reply(c, addressed);
    IF NOT repeated AND cardinality(c.emitted || notices) > 0 THEN
        PERFORM append_journal(c.emitted || notices, c.journal_kept, c.max_trimmed);
    END IF;
    RETURN reply;
END $$;
