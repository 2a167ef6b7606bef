-- Strikes, and the ways out of quarantine.

CREATE FUNCTION record_strikes(new strike[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE strikes SET version = version + 1,
        list = (list || new)[greatest(1, cardinality(list) + cardinality(new) - {MAX_STRIKES} + 1):];
END $$;

-- Takes these rows, or with NULL every row, out of quarantine, and returns how many were in it.
CREATE FUNCTION leave_quarantine(wanted bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    released bigint;
BEGIN
    wanted := coalesce(wanted, ARRAY(SELECT id FROM entity WHERE quarantine IS NOT NULL));
    UPDATE entity SET quarantine = NULL, parked = login <> 0 WHERE id = ANY (ARRAY(
        SELECT id FROM entity WHERE quarantine IS NOT NULL AND id = ANY (wanted) ORDER BY id FOR UPDATE
    ));
    GET DIAGNOSTICS released = ROW_COUNT;
    RETURN released;
END $$;

CREATE PROCEDURE add_strike(s stamp, new strike) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    PERFORM record_strikes(ARRAY[new]);
    COMMIT;
END $$;

CREATE PROCEDURE release_rows(s stamp, wanted bigint, OUT released bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    released := leave_quarantine(CASE WHEN wanted IS NOT NULL THEN ARRAY[wanted] END);
    UPDATE strikes SET version = version + 1,
        list = ARRAY(SELECT each FROM unnest(list) each WHERE wanted IS NOT NULL AND entity IS DISTINCT FROM wanted)
    WHERE EXISTS (SELECT FROM unnest(list) WHERE wanted IS NULL OR entity = wanted);
    IF FOUND THEN
        PERFORM retry_all_mail();
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE announce_build(s stamp, announced bigint, OUT released bigint) LANGUAGE plpgsql AS $$
BEGIN
    CALL worldmesh.begin_write(s);
    released := 0;
    IF (SELECT build NOT IN (0, announced) FROM strikes) THEN
        released := leave_quarantine(NULL);
        PERFORM retry_all_mail();
    END IF;
    UPDATE strikes SET build = announced WHERE build <> announced;
    COMMIT;
END $$;
