-- What a store needs to notice that it has gone back in time, strikes, and mail that waits.

-- The routines of `routines/` take the place of any that are here.
DO $drop$
DECLARE
    routines text := (SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
                      WHERE pronamespace = 'worldmesh'::regnamespace);
BEGIN
    IF routines IS NOT NULL THEN
        EXECUTE 'DROP ROUTINE ' || routines;
    END IF;
END $drop$;
DROP TYPE commit_request, commit_reply, survey, roster, attendance, row_write, action;

CREATE TABLE continuity (
    singleton       boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    lineage         text,            -- these two are the last identity under which nothing was lost
    timeline        text,
    doubted_unix_us bigint           -- since when witnesses have been waited for
);
INSERT INTO continuity DEFAULT VALUES;

CREATE TABLE witness (
    id           bigint PRIMARY KEY,
    epoch        bigint NOT NULL,
    number       bigint NOT NULL,
    seen_unix_us bigint NOT NULL,
    zone         bigint,
    vouched      text   -- the last new lineage and timeline under which its stamp was confirmed
) WITH (fillfactor = 10);

CREATE TYPE strike AS (
    build bigint, handler bytea, entity bigint, hung boolean, by_client boolean, second bigint, cause bytea
);

CREATE TABLE strikes (
    singleton boolean  PRIMARY KEY DEFAULT true CHECK (singleton),
    version   bigint   NOT NULL,
    build     bigint   NOT NULL, -- the last that was announced
    list      strike[] NOT NULL
);
INSERT INTO strikes VALUES (true, 0, 0, '{}');

ALTER TABLE zone ADD COLUMN skipped bigint[] NOT NULL DEFAULT '{}'; -- what its last commit skipped
ALTER TABLE entity ADD COLUMN client bytea NOT NULL DEFAULT '';
ALTER TYPE letter ADD ATTRIBUTE order_key bytea, ADD ATTRIBUTE caller bigint, ADD ATTRIBUTE caller_proven_at bigint;
ALTER TABLE mail ADD COLUMN reason bytea;
ALTER TABLE dead_letter ADD COLUMN reason bytea;
ALTER TABLE receipt ADD COLUMN dead bytea;

-- The route of mail that waits is -2.
DROP INDEX mail_unsorted;
CREATE INDEX mail_unsorted ON mail (receiver) WHERE route = -1;
CREATE INDEX mail_waiting ON mail (receiver) WHERE route = -2;
