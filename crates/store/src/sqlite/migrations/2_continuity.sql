-- What a store needs to notice that it has gone back in time, strikes, and mail that waits.

CREATE TABLE continuity (
    singleton       INTEGER PRIMARY KEY CHECK (singleton = 1),
    lineage         INTEGER NOT NULL,
    doubted_unix_us INTEGER NOT NULL
) STRICT;
INSERT INTO continuity VALUES (1, 0, 0);

CREATE TABLE witness (
    id           INTEGER PRIMARY KEY,
    epoch        INTEGER NOT NULL,
    number       INTEGER NOT NULL,
    seen_unix_us INTEGER NOT NULL,
    zone         INTEGER,
    vouched      INTEGER NOT NULL -- a lineage
) STRICT;

CREATE TABLE strike (
    place     INTEGER PRIMARY KEY,
    build     INTEGER NOT NULL,
    handler   TEXT    NOT NULL,
    entity    INTEGER,
    hung      INTEGER NOT NULL,
    by_client INTEGER NOT NULL,
    second    INTEGER NOT NULL,
    cause     TEXT    NOT NULL
) STRICT;

ALTER TABLE counters ADD COLUMN strikes_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE counters ADD COLUMN build INTEGER NOT NULL DEFAULT 0;

ALTER TABLE entity ADD COLUMN client BLOB NOT NULL DEFAULT x'';

-- The route of mail that waits is -2.
ALTER TABLE mail ADD COLUMN order_key TEXT;
ALTER TABLE mail ADD COLUMN reason TEXT;
ALTER TABLE mail ADD COLUMN caller INTEGER;
ALTER TABLE mail ADD COLUMN caller_proven_at INTEGER;
CREATE INDEX mail_waiting ON mail (receiver) WHERE route = -2;

ALTER TABLE dead_letter ADD COLUMN order_key TEXT;
ALTER TABLE dead_letter ADD COLUMN reason TEXT;
ALTER TABLE dead_letter ADD COLUMN caller INTEGER;
ALTER TABLE dead_letter ADD COLUMN caller_proven_at INTEGER;

ALTER TABLE receipt ADD COLUMN dead TEXT;
