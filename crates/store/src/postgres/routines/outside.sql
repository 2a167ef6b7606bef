-- The procedures for what comes from outside the world: orders, and an operator's repairs.
--
-- They post mail as a commit does, without waiting for its receiver's row. If that row is deleted meanwhile, a
-- later commit bounces the mail.

-- `posted_to` is NULL for a conflict, where the key is `known`, and for a receiver that has no row.
CREATE PROCEDURE post_order(
    s stamp, new_key bytea, new_fingerprint bigint, now_s bigint, sent posting, expiry_s bigint, max_key bigint,
    max_expired bigint, OUT posted_to bigint, OUT known boolean, OUT why_dead bytea
) LANGUAGE plpgsql AS $$
DECLARE
    dated worldmesh.letter := sent.letter;
    expired bytea[];
BEGIN
    CALL worldmesh.begin_write(s);
    PERFORM require_world();
    IF length(new_key) > max_key THEN
        PERFORM refuse(format('an idempotency key may have at most %s bytes', max_key));
    END IF;
    -- The second of two orders with one key waits here until the first has ended.
    INSERT INTO receipt VALUES (new_key, new_fingerprint, now_s, nobody()) ON CONFLICT DO NOTHING;
    known := NOT FOUND;
    IF known THEN
        SELECT CASE WHEN fingerprint = new_fingerprint THEN receiver END, dead INTO posted_to, why_dead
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
            DELETE FROM receipt WHERE key = new_key;
            COMMIT;
            RETURN;
        END IF;
    END IF;
    dated.tick := (read_cluster_state()).tick;
    sent.letter := dated;
    posted_to := (post(ARRAY[sent]))[1];
    PERFORM sort_mail(ARRAY[posted_to]);
    UPDATE receipt SET receiver = posted_to WHERE key = new_key;
    expired := ARRAY(
        SELECT key FROM receipt WHERE unix_s < expiry_s ORDER BY unix_s, key LIMIT max_expired
        FOR UPDATE SKIP LOCKED
    );
    IF cardinality(expired) > 0 THEN
        -- One whose letter still waits is renewed. Each range of routes has its own index.
        UPDATE receipt SET unix_s = now_s WHERE key = ANY (expired) AND EXISTS (
            SELECT FROM mail WHERE mail.receiver = receipt.receiver AND (route >= 0 OR route = -1 OR route = -2)
                AND (letter).order_key = receipt.key
        );
        DELETE FROM receipt WHERE key = ANY (expired) AND unix_s < expiry_s;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE delete_quarantined(s stamp, wanted bigint, OUT deleted boolean) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    DELETE FROM entity WHERE id = wanted AND quarantine IS NOT NULL;
    deleted := FOUND;
    IF deleted THEN
        PERFORM unsort(ARRAY[wanted]), retry_mail(ARRAY[wanted]);
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE delete_dead_letter(s stamp, wanted bigint, OUT deleted boolean) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    DELETE FROM dead_letter WHERE id = wanted;
    deleted := FOUND;
    COMMIT;
END $$;

CREATE PROCEDURE redeliver(s stamp, wanted bigint, chosen bigint, OUT existed boolean, OUT delivered_to bigint)
LANGUAGE plpgsql AS $$
DECLARE
    dead_one worldmesh.dead_letter;
    goes_back boolean;
BEGIN
    CALL worldmesh.begin_write(s);
    -- The second of two operators waits here, and then finds no letter.
    SELECT * INTO dead_one FROM dead_letter WHERE id = wanted FOR UPDATE;
    existed := FOUND;
    IF existed THEN
        goes_back := chosen IS NULL AND EXISTS (SELECT FROM entity WHERE id = (dead_one.letter).sender);
        SELECT id INTO delivered_to FROM entity
        WHERE id = CASE WHEN goes_back THEN (dead_one.letter).sender ELSE coalesce(chosen, dead_one.returned_by) END;
    END IF;
    IF delivered_to IS NOT NULL THEN
        DELETE FROM dead_letter WHERE id = wanted;
        INSERT INTO mail VALUES (nextval('mail_id'), -1, delivered_to, goes_back,
                                 CASE WHEN goes_back THEN dead_one.returned_by END,
                                 (read_cluster_state()).tick, dead_one.letter,
                                 CASE WHEN goes_back THEN dead_one.reason END);
        UPDATE receipt SET dead = NULL WHERE key = (dead_one.letter).order_key;
        PERFORM sort_mail(ARRAY[delivered_to]);
    END IF;
    COMMIT;
END $$;
