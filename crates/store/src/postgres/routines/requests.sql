-- One procedure for each of the servers' requests that writes.
--
-- Each ends with COMMIT, before its reply is sent. A statement on its own would commit only after the client
-- had taken the reply and sent Sync, and until then a paused client would keep its locks.
--
-- There is no search path until `begin_write` has returned, so declarations name the schema.

-- A keep-alive, which writes nothing but its stamp.
CREATE PROCEDURE keep_alive(s stamp) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    COMMIT;
END $$;

CREATE PROCEDURE run_commit(s stamp, request commit_request, OUT reply commit_reply) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s, request.after_zones, request.after_commits);
    reply := fence_and_commit(s, request);
    COMMIT;
END $$;

CREATE PROCEDURE create_world(s stamp, wanted world, generated row_write[], OUT winner world) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    -- A loser waits here until the winner has committed.
    PERFORM set_config('lock_timeout', '5min', true);
    INSERT INTO world SELECT wanted.* ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM refuse(format('generated entity %s has an id that belongs to a zone', name_of(id)))
        FROM unnest(generated) WHERE issuer_of(id) <> 0;
        PERFORM refuse(format('entity %s was generated twice', name_of(id)))
        FROM unnest(generated) GROUP BY id HAVING count(*) > 1;
        PERFORM insert_rows(0, generated), record_identity();
    END IF;
    SELECT * INTO winner FROM world;
    COMMIT;
END $$;

CREATE PROCEDURE patch(s stamp, old_schema bytea, new_schema bytea, new_history bytea, OUT stored world)
LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    -- A registration takes this lock too. So either its zone is visible below, or it waits for the patch.
    PERFORM FROM counters FOR UPDATE;
    UPDATE world SET schema = new_schema, history = new_history
    WHERE schema = old_schema AND NOT EXISTS (SELECT FROM zone WHERE death IS NULL);
    stored := (SELECT world FROM world);
    COMMIT;
END $$;

-- The new zone's id is the `newest` of the membership that is returned.
CREATE PROCEDURE register(s stamp, OUT reply membership, OUT first_serial bigint) LANGUAGE plpgsql AS $$
DECLARE
    raised worldmesh.counters;
BEGIN
    CALL worldmesh.begin_write(s);
    PERFORM require_world();
    UPDATE counters SET newest_zone = newest_zone + 1 RETURNING * INTO raised;
    IF raised.newest_zone >= 1 << 24 THEN
        PERFORM refuse(format('all %s zone ids of this world are used up', raised.newest_zone - 1));
    END IF;
    PERFORM require_epoch(s);
    first_serial := 0;
    IF raised.world_serial >= {FIRST_KEY_CEILING} AND s.writer IS NOT NULL THEN
        first_serial := age_us() * {SPAWNS_PER_US} % {FIRST_SERIALS};
    END IF;
    INSERT INTO zone (id, deaths_seen, spawned) VALUES (raised.newest_zone, raised.deaths, first_serial);
    UPDATE witness SET zone = raised.newest_zone WHERE id = s.writer;
    reply := read_membership();
    COMMIT;
END $$;

CREATE PROCEDURE take_lease(
    s stamp, candidate bigint, seen_holder bigint, seen_term bigint, seen_beat bigint, OUT reply cluster_state
) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    IF candidate = 0 THEN
        PERFORM refuse('0 cannot hold the lease, because it stands for nobody');
    END IF;
    -- The second of two standbys waits for the first, and is then checked against what that one wrote.
    UPDATE lease SET holder = candidate, term = term + (holder <> candidate)::integer, beat = beat + 1
    WHERE holder = candidate OR (holder, term, beat) = (seen_holder, seen_term, seen_beat);
    reply := read_cluster_state();
    COMMIT;
END $$;

CREATE PROCEDURE save_map(s stamp, leader bigint, next bigint, contents bytea, OUT saved boolean) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    -- The lock makes a standby that is taking the lease wait, so the map that it then reads is the last.
    PERFORM FROM lease WHERE holder = leader AND leader <> 0 FOR SHARE;
    IF FOUND THEN
        UPDATE cell_map SET version = next, bytes = contents WHERE version + 1 = next;
    END IF;
    saved := FOUND;
    COMMIT;
END $$;

-- Marks a zone dead, unless it has committed since commit `number`.
CREATE PROCEDURE mark_dead(s stamp, silent bigint, number bigint, OUT reply cluster_state) LANGUAGE plpgsql AS $$
DECLARE
    dying worldmesh.zone;
BEGIN
    CALL worldmesh.begin_write(s);
    PERFORM set_config('lock_timeout', mark_dead_wait(), true);
    BEGIN
        SELECT * INTO dying FROM zone WHERE id = silent AND death IS NULL AND commit_number = number FOR UPDATE;
        IF FOUND THEN
            PERFORM mark_dead(dying, false);
        END IF;
    EXCEPTION WHEN lock_not_available THEN
        -- The orchestrator asks again at its next poll.
        NULL;
    END;
    reply := read_cluster_state();
    COMMIT;
END $$;

-- A denial has no avatar.
CREATE PROCEDURE log_in(
    s stamp, wanted bytea, preferred bytea[], new_seed bigint, new_token bigint, new_attempt bigint, resume boolean,
    OUT avatar bigint, OUT number bigint, OUT first_number bigint, OUT quarantined boolean, OUT locked boolean
) LANGUAGE plpgsql AS $$
DECLARE
    stored worldmesh.entity;
    serial bigint;
    same_client boolean;
BEGIN
    CALL worldmesh.begin_write(s);
    IF cardinality(preferred) > 0 THEN
        wanted := coalesce((SELECT spelling FROM unnest(preferred) WITH ORDINALITY AS listed (spelling, place)
                            WHERE keyed(spelling) IS NOT NULL ORDER BY place LIMIT 1), wanted);
    END IF;
    SELECT * INTO stored FROM entity WHERE key IS NOT NULL AND sha256(key) = sha256(wanted) FOR UPDATE SKIP LOCKED;
    locked := NOT FOUND AND keyed(wanted) IS NOT NULL;
    IF locked THEN
        COMMIT;
        RETURN;
    ELSIF NOT FOUND THEN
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
