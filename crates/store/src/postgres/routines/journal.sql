-- The journal, appended to by one commit at a time.
--
-- A commit takes its positions by locking `journal_ends`, and PostgreSQL frees a lock only once its holder's
-- writes are visible or undone. So there are no gaps, and no position is visible before a lower one. It is a
-- commit's last lock, and its holder waits for nothing but the disk.

CREATE FUNCTION append_journal(emitted emission[], kept bigint, max_trimmed bigint)
RETURNS void LANGUAGE plpgsql AS $$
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
