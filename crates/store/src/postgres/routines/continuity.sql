-- How every write begins: with the settings that the routines rely on, and the check of its stamp.
--
-- `contract/continuity.rs` has the rules, and `ids.rs` the ceilings. A name in braces is a constant of theirs.

-- How long a write waits for a lock. It then fails, which frees the locks that it holds, and its sender tries again.
CREATE FUNCTION lock_wait() RETURNS text IMMUTABLE RETURN '1s';
-- The same for marking a zone dead, which shares its connection with the lease.
CREATE FUNCTION mark_dead_wait() RETURNS text IMMUTABLE RETURN '100ms';

-- These override what the server, the database or the user has by default. They end with the transaction, since
-- behind a pooler the next one may be another program's. A statement that reads names this in its FROM.
CREATE FUNCTION configure() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('search_path', 'worldmesh', true),
            set_config('lock_timeout', worldmesh.lock_wait(), true),
            set_config('client_min_messages', 'warning', true),
            -- Plans are made once and use indexes, however small the tables were then. Unlike a bitmap scan, an
            -- index scan also marks dead entries, so that the next one need not visit them.
            set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true),
            set_config('jit', 'off', true);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

CREATE FUNCTION now_us() RETURNS bigint RETURN (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;

-- A dump that is restored gets new tables, even in the same database.
CREATE FUNCTION present_lineage() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN concat_ws('/', (pg_control_system()).system_identifier,
                     (SELECT oid FROM pg_database WHERE datname = current_database()), 'world'::regclass::oid);
END $$;

CREATE FUNCTION present_timeline() RETURNS text RETURN left(pg_walfile_name(pg_current_wal_lsn()), 8);

CREATE FUNCTION record_identity() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE continuity SET lineage = present_lineage(), timeline = present_timeline(), doubted_unix_us = NULL;
END $$;

CREATE FUNCTION age_us() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    latest bigint := now_us() + {CLOCK_LEAD_S}::bigint * 1000000;
BEGIN
    RETURN (SELECT CASE WHEN created_unix_us BETWEEN 0 AND latest
                        THEN least(latest - created_unix_us, {LIFETIME_S}::bigint * 1000000) ELSE 0 END FROM world);
END $$;

CREATE FUNCTION key_ceiling() RETURNS bigint RETURN {FIRST_KEY_CEILING} + age_us() * {KEYS_PER_S} / 1000000;

CREATE FUNCTION jump_ids() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE counters SET world_serial = greatest(world_serial, key_ceiling()),
                        newest_zone = greatest(newest_zone, (age_us() / 1000000 - {CLOCK_LEAD_S}) / {SECONDS_PER_ZONE});
END $$;

-- The ids jump at the new epoch's first write, since it has had no writer.
CREATE FUNCTION roll_back(s stamp) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dying zone;
BEGIN
    PERFORM FROM zone WHERE death IS NULL ORDER BY id FOR UPDATE;
    -- A registration takes this lock too. So either its zone is visible below, or it sees the new epoch.
    PERFORM FROM counters FOR UPDATE;
    UPDATE world SET epoch = greatest(now_us(), epoch + 1, s.epoch + 1);
    FOR dying IN SELECT * FROM zone WHERE death IS NULL ORDER BY id LOOP
        PERFORM mark_dead(dying, false);
    END LOOP;
    PERFORM record_identity();
END $$;

CREATE FUNCTION require_epoch(s stamp) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF s.epoch < (SELECT epoch FROM world) THEN
        RAISE EXCEPTION 'rolled back' USING ERRCODE = 'WM004';
    END IF;
END $$;

CREATE FUNCTION lacks_commits(zones bigint[], commits bigint[]) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN cardinality(zones) > 0 AND EXISTS (
        SELECT FROM unnest(zones, commits) AS needed (id, number)
        WHERE coalesce((SELECT commit_number FROM zone WHERE zone.id = needed.id), -1) < needed.number
    );
END $$;

-- The store has a new identity, and has all that this stamp's writer wrote. Returns how many witnesses it still waits
-- for, which is 0 once it has either confirmed its past or rolled back.
CREATE FUNCTION hear_witness(s stamp, was continuity) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    present text := present_lineage() || '/' || present_timeline();
    last_write bigint := (SELECT coalesce(max(seen_unix_us), 0) FROM witness WHERE epoch = s.epoch);
    missing bigint;
    has_witness boolean;
BEGIN
    UPDATE witness SET vouched = present WHERE id = s.writer;
    SELECT count(*) FILTER (
               WHERE vouched IS DISTINCT FROM present AND last_write - seen_unix_us <= {WITNESS_WINDOW_US}
                 AND (SELECT death FROM zone WHERE zone.id = witness.zone) IS NULL),
           bool_or(vouched = present) IS TRUE
    INTO missing, has_witness FROM witness WHERE epoch = s.epoch;

    IF has_witness AND missing = 0 THEN
        PERFORM record_identity(), jump_ids();
    ELSIF now_us() - was.doubted_unix_us > {WITNESS_WAIT_US} OR NOT has_witness AND (
        missing = 0 OR was.lineage <> present_lineage() OR now_us() - last_write > {WITNESSES_GONE_AFTER_US}
    ) THEN
        PERFORM roll_back(s);
        RETURN 0;
    ELSIF was.doubted_unix_us IS NULL THEN
        UPDATE continuity SET doubted_unix_us = now_us();
    END IF;
    RETURN missing;
END $$;

-- Deals with a stamp that is not simply the next of a known writer. Returns how many witnesses are waited for.
CREATE FUNCTION review_stamp(s stamp, is_lacking boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    known witness;
    was continuity;
    present record;
    missing bigint := 0;
BEGIN
    SELECT * INTO known FROM witness WHERE id = s.writer FOR UPDATE;
    SELECT * INTO was FROM continuity FOR UPDATE;
    SELECT id, epoch, created_unix_us INTO present FROM world;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'it has no world any more; import a backup' USING ERRCODE = 'WM003';
    ELSIF present.id <> s.world THEN
        PERFORM refuse('it now holds another world than this server''s; start the server again');
    END IF;
    PERFORM require_epoch(s);

    IF present.epoch < s.epoch OR coalesce(known.number, 0) < s.acknowledged OR is_lacking THEN
        PERFORM roll_back(s);
    ELSIF was.lineage IS NULL THEN
        PERFORM record_identity();
    ELSIF (was.lineage, was.timeline) <> (present_lineage(), present_timeline()) THEN
        missing := hear_witness(s, was);
    END IF;
    IF missing > 0 OR s.epoch <> (SELECT epoch FROM world) THEN
        RETURN missing;
    END IF;

    -- A world that was just generated has had no time to be copied.
    IF now_us() - coalesce((SELECT max(seen_unix_us) FROM witness WHERE epoch = s.epoch),
                           CASE WHEN s.epoch = 1 THEN present.created_unix_us END, 0) > {SILENCE_US} THEN
        PERFORM jump_ids();
    END IF;
    INSERT INTO witness VALUES (s.writer, s.epoch, 0, now_us())
    ON CONFLICT (id) DO UPDATE SET seen_unix_us = excluded.seen_unix_us;
    RETURN 0;
END $$;

-- Records a stamp that needs no review. This write is also what makes a repeat wait for a synchronous standby.
CREATE FUNCTION advance_witness(s stamp) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE witness SET number = greatest(number, s.number), seen_unix_us = now_us()
    WHERE id = s.writer AND number >= s.acknowledged AND now_us() - seen_unix_us <= {SILENCE_US}
      AND EXISTS (SELECT FROM world WHERE world.id = s.world AND world.epoch = s.epoch)
      AND EXISTS (SELECT FROM continuity WHERE lineage = present_lineage() AND timeline = present_timeline());
    RETURN FOUND;
END $$;

-- Leaves a transaction open in which the write may go ahead, or raises why it may not. A review has a transaction of
-- its own, so that its outcome is kept and its locks are not.
CREATE PROCEDURE begin_write(s stamp, after_zones bigint[] = '{}', after_commits bigint[] = '{}')
LANGUAGE plpgsql AS $$
DECLARE
    is_lacking boolean;
    missing bigint := 0;
BEGIN
    -- A writer's first write in an epoch takes two rounds. More are for a store so slow that a round outlasts a
    -- silence.
    FOR round IN 1..4 LOOP
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            COMMIT;
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        END IF;
        PERFORM worldmesh.configure();
        IF s.writer IS NULL THEN
            RETURN;
        ELSIF missing > 0 THEN
            RAISE EXCEPTION USING ERRCODE = 'WM003', MESSAGE = format(
                'it has failed over or was restored, and waits for %s more of the servers'' connections to show that '
                'nothing was lost', missing);
        END IF;
        is_lacking := lacks_commits(after_zones, after_commits);
        IF NOT is_lacking THEN
            IF advance_witness(s) THEN
                RETURN;
            END IF;
        END IF;
        missing := review_stamp(s, is_lacking);
        COMMIT;
    END LOOP;
    RAISE EXCEPTION 'it takes seconds to commit' USING ERRCODE = 'WM003';
END $$;
