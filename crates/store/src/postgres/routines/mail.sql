-- Mail, routed without ever waiting for its receiver's row.
--
-- Mail is posted *unsorted*. Sorting gives it the route that its receiver's row calls for, and only a
-- transaction that has locked that row may do it. Whoever changes a row's owner holds the same lock, and
-- unsorts the row's mail. So a route is never stale, whatever raced with the posting.
--
-- A row that is locked by another transaction is skipped, and its mail stays unsorted. Nothing is stranded,
-- because every commit ends by sorting or bouncing all the unsorted mail that it can see. Nothing is
-- overtaken, because a sorter takes all of a receiver's mail, and a sender's letter is visible before its
-- next is posted.
--
-- Mail that is deferred has a route of its own, which no change of owner touches. A retry unsorts it.

-- Mail that is about to bounce, or to become a dead letter, with why.
CREATE FUNCTION with_reason(m mail, why bytea) RETURNS mail IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    m.reason := CASE WHEN m.returned THEN coalesce(m.reason, 'it bounced') || '; on its return, ' || why ELSE why END;
    RETURN m;
END $$;

CREATE FUNCTION undeliverable(m mail) RETURNS mail IMMUTABLE RETURN with_reason(m, CASE
    WHEN (m).receiver = nobody() THEN 'nobody has its receiver''s name'::bytea ELSE 'the entity that it was for is gone'
END);

-- Deletes or defers the mail that was delivered to a zone, and returns what the zone refused.
CREATE FUNCTION consume(c commit_request) RETURNS mail[] LANGUAGE plpgsql AS $$
DECLARE
    consumed bigint := cardinality(c.accepted) + cardinality(c.refused) + cardinality(c.deferred);
    due mail[] := '{}';
    deleted bigint;
    deferred bigint := 0;
BEGIN
    IF consumed = 0 THEN
        RETURN due;
    END IF;
    DELETE FROM mail WHERE id = ANY (c.accepted) AND route = c.zone;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    WITH taken AS (
        DELETE FROM mail WHERE id = ANY (c.refused) AND route = c.zone
        RETURNING with_reason(mail, c.reasons[array_position(c.refused, id)]) AS mail
    )
    SELECT ARRAY(SELECT taken.mail FROM taken) INTO due;
    IF cardinality(c.deferred) > 0 THEN
        UPDATE mail SET route = -2 WHERE id = ANY (c.deferred) AND route = c.zone;
        GET DIAGNOSTICS deferred = ROW_COUNT;
    END IF;
    IF deleted + cardinality(due) + deferred <> consumed THEN
        PERFORM refuse(format('zone %s consumed %s pieces of mail, of which only %s were waiting for it',
                              c.zone, consumed, deleted + cardinality(due) + deferred));
    END IF;
    RETURN due;
END $$;

CREATE FUNCTION retry_mail(receivers bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE mail SET route = -1 WHERE route = -2 AND receiver = ANY (receivers);
END $$;

CREATE FUNCTION retry_all_mail() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    receivers bigint[] := ARRAY(SELECT DISTINCT receiver FROM mail WHERE route = -2);
BEGIN
    PERFORM retry_mail(receivers);
    PERFORM sort_mail(receivers);
END $$;

-- The caller has locked `counters`, and stores `serial` there.
CREATE FUNCTION insert_empty(serial bigint, new_key bytea, new_seed bigint, new_session bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    IF serial >= serial_of(outside()) THEN
        PERFORM refuse('the ids for keyed entities of this world are used up');
    ELSIF serial - key_ceiling() BETWEEN {KEYS_PER_S} + 1 AND {KEYS_PER_S} * {MAX_WAIT_S} THEN
        RAISE EXCEPTION 'new accounts and keys are using ids faster than the clock allows' USING ERRCODE = 'WM003';
    END IF;
    INSERT INTO entity
        (id, owner, generation, kind, space, cell_x, cell_z, seed, session, last_input, key, state)
    VALUES (entity_id(0, serial), 0, 0, 0, 0, 0, 0, new_seed, new_session, 0, new_key, '');
    RETURN entity_id(0, serial);
END $$;

-- Posts mail, and returns its receivers. A key that nobody has becomes `nobody()`, from whom mail bounces.
CREATE FUNCTION post(sent posting[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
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

-- The caller has locked these rows, and changed their owners or deleted them.
CREATE FUNCTION unsort(receivers bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE mail SET route = -1 WHERE route >= 0 AND receiver = ANY (receivers);
END $$;

-- The receivers of unsorted mail: those among `touched`, and any other that no live zone has yet to spawn.
-- Skipping each live zone's future ids keeps mail that waits for a spawn from costing every commit.
CREATE FUNCTION unsorted_receivers(touched bigint[]) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT receiver FROM mail WHERE route = -1 AND receiver = ANY (touched)
        UNION
        SELECT receiver FROM (
            SELECT lag(entity_id(id, max_serial()), 1, nobody()) OVER (ORDER BY id) AS low,
                   coalesce(entity_id(id, spawned), flip(-1)) AS high
            FROM (SELECT id, spawned FROM zone WHERE death IS NULL UNION ALL SELECT NULL, NULL) live
        ) issued,
        LATERAL (SELECT receiver FROM mail WHERE route = -1 AND receiver BETWEEN low AND high OFFSET 0) found
    );
END $$;

-- Routes the unsorted mail of those receivers whose rows can be locked at once, and unparks what it wakes.
-- Returns the other receivers.
CREATE FUNCTION sort_mail(receivers bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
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
                UPDATE mail SET route = 0 WHERE route = -1 AND receiver = ANY (batch.ids) RETURNING receiver
            )
            UPDATE entity SET parked = false, wakes = NULL
            WHERE id = ANY (ARRAY(SELECT receiver FROM sorted));
        ELSE
            UPDATE mail SET route = batch.owner WHERE route = -1 AND receiver = ANY (batch.ids);
        END IF;
    END LOOP;
    RETURN skipped;
END $$;

-- Deletes and returns the mail for ids that a zone has still not issued, 64 ticks after it was posted.
CREATE FUNCTION take_overdue(me zone, now bigint) RETURNS mail[] LANGUAGE plpgsql AS $$
DECLARE
    overdue mail[];
BEGIN
    WITH taken AS (
        DELETE FROM mail WHERE id = ANY (ARRAY(
            SELECT id FROM mail
            WHERE route = -1 AND receiver > entity_id(me.id, me.spawned)
              AND receiver <= entity_id(me.id, max_serial()) AND flip(posted)::numeric + 64 < flip(now)
              AND NOT EXISTS (SELECT FROM entity WHERE entity.id = mail.receiver OFFSET 0)
            FOR UPDATE SKIP LOCKED
        ))
        RETURNING mail
    )
    SELECT ARRAY(SELECT undeliverable(taken.mail) FROM taken) INTO overdue;
    RETURN overdue;
END $$;

-- Text as a JSON string, whatever the database's encoding.
CREATE FUNCTION json_string(raw bytea) RETURNS bytea STABLE RETURN '"' || coalesce((
    SELECT string_agg(CASE
        WHEN byte = 0 THEN convert_to('\u0000', 'UTF8')
        WHEN byte < 128 THEN convert_to(left(right(to_json(chr(byte))::text, -1), -1), 'UTF8')
        ELSE set_byte('?', 0, byte)
    END, '' ORDER BY place)
    FROM generate_series(0, length(raw) - 1) place, get_byte(raw, place) byte
), '') || '"';

-- Bounces `due`, and the mail of those `receivers` that are gone.
CREATE FUNCTION bounce(
    due mail[], receivers bigint[], now bigint,
    OUT senders bigint[],  -- whom it was returned to
    OUT notices emission[] -- journal events for the orders that have become dead letters
) LANGUAGE plpgsql AS $$
DECLARE
    gone bigint[] := ARRAY(SELECT wanted FROM unnest(receivers) wanted WHERE is_gone(wanted));
    dead_order record;
BEGIN
    -- Mail that is locked is being bounced by another commit.
    WITH taken AS (
        DELETE FROM mail WHERE id = ANY (ARRAY(
            SELECT id FROM mail WHERE route = -1 AND receiver = ANY (gone) FOR UPDATE SKIP LOCKED
        ))
        RETURNING mail
    )
    SELECT due || ARRAY(SELECT undeliverable(taken.mail) FROM taken) INTO due;

    WITH back AS MATERIALIZED (
        SELECT nextval('mail_id') AS new_id, (letter).sender, nullif(receiver, nobody()) AS returned_by,
               letter, reason, is_gone((letter).sender) AS lost
        FROM unnest(due) WHERE NOT returned ORDER BY id
    ), dead AS (
        INSERT INTO dead_letter
        SELECT id, receiver, returned_by, posted, letter, reason FROM unnest(due) WHERE returned
        UNION ALL
        SELECT new_id, sender, returned_by, now, letter,
               CASE WHEN sender = outside() THEN reason ELSE reason || '; its sender is gone' END
        FROM back WHERE lost
    ), posted AS (
        INSERT INTO mail SELECT new_id, -1, sender, true, returned_by, now, letter, reason FROM back WHERE NOT lost
        RETURNING receiver
    )
    SELECT ARRAY(SELECT DISTINCT receiver FROM posted) INTO senders;

    notices := '{}';
    FOR dead_order IN
        SELECT receiver, (letter).order_key, reason FROM unnest(due)
        WHERE NOT returned AND (letter).sender = outside() AND (letter).order_key IS NOT NULL ORDER BY id
    LOOP
        UPDATE receipt SET dead = dead_order.reason WHERE key = dead_order.order_key;
        notices := notices || (dead_order.receiver, now, '{DEAD_LETTER_EVENT}', '{"idempotency_key":'
            || json_string(dead_order.order_key) || ',"reason":' || json_string(dead_order.reason) || '}')::emission;
    END LOOP;
END $$;

-- Whether an earlier letter with its ordering key is waiting, or has been retried and has yet to be sorted.
CREATE FUNCTION is_behind(m mail) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT m.returned AND ((m.letter).sender, (m.letter).seed) <> (outside(), 0) AND EXISTS (
        SELECT FROM (
            SELECT id, returned, letter FROM mail WHERE route = -2 AND receiver = m.receiver
            UNION ALL
            SELECT id, returned, letter FROM mail WHERE route = -1 AND receiver = m.receiver OFFSET 0
        ) earlier
        WHERE id < m.id AND NOT returned AND ((letter).sender, (letter).seed) = ((m.letter).sender, (m.letter).seed)
    );
END $$;

CREATE FUNCTION read_inbox(me bigint, most bigint) RETURNS delivery[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    -- With `route = me`, the primary key would give the order too, and walk over everybody's mail.
    RETURN ARRAY(
        SELECT ((SELECT generation FROM entity WHERE entity.id = mail.receiver),
                (id, CASE WHEN is_behind(mail) THEN -2 ELSE route END, receiver, returned, returned_by, posted, letter,
                 reason)::mail)::delivery
        FROM mail WHERE route > 0 AND route BETWEEN me AND me ORDER BY route, id LIMIT most
    );
END $$;

CREATE FUNCTION read_mailbox(wanted bigint, most bigint) RETURNS mail[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT mail FROM (
            SELECT id, mail FROM mail WHERE route >= 0 AND receiver = wanted
            UNION ALL
            SELECT id, mail FROM mail WHERE route = -2 AND receiver = wanted
            UNION ALL
            SELECT id, mail FROM mail WHERE route = -1 AND receiver = wanted OFFSET 0
        ) mailbox ORDER BY id LIMIT most
    );
END $$;
