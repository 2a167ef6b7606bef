-- SQLite's integers are signed. An entity id, `wakes` and `unix_s` are stored with their top bit flipped, which
-- keeps them in order. Every other unsigned 64-bit value is stored with its bits unchanged. Of those SQL orders
-- only by mail ids and positions, which count up from 1.

CREATE TABLE world (
    singleton       INTEGER PRIMARY KEY CHECK (singleton = 1),
    id              INTEGER NOT NULL,
    epoch           INTEGER NOT NULL,
    created_unix_us INTEGER NOT NULL,
    schema          TEXT    NOT NULL,
    history         TEXT    NOT NULL
) STRICT;

-- Apart from `world`, so that a commit does not rewrite the schema.
CREATE TABLE counters (
    singleton    INTEGER PRIMARY KEY CHECK (singleton = 1),
    newest_zone  INTEGER NOT NULL,
    deaths       INTEGER NOT NULL,
    tick         INTEGER NOT NULL,
    world_serial INTEGER NOT NULL,
    newest_mail  INTEGER NOT NULL,
    newest_entry INTEGER NOT NULL
) STRICT;
INSERT INTO counters VALUES (1, 0, 0, 0, 0, 0, 0);

CREATE TABLE lease (
    singleton INTEGER PRIMARY KEY CHECK (singleton = 1),
    holder    INTEGER NOT NULL,
    term      INTEGER NOT NULL,
    beat      INTEGER NOT NULL
) STRICT;
INSERT INTO lease VALUES (1, 0, 0, 0);

CREATE TABLE cell_map (
    singleton INTEGER PRIMARY KEY CHECK (singleton = 1),
    version   INTEGER NOT NULL,
    bytes     BLOB    NOT NULL
) STRICT;
INSERT INTO cell_map VALUES (1, 0, x'');

CREATE TABLE zone (
    id            INTEGER PRIMARY KEY,
    commit_number INTEGER NOT NULL,
    deaths_seen   INTEGER NOT NULL,
    spawned       INTEGER NOT NULL,
    death         INTEGER,                     -- which death this was, or NULL while it lives
    exited        INTEGER NOT NULL,
    claimed       BLOB    NOT NULL DEFAULT x'' -- ids that its last commit claimed: 8 bytes each, big-endian
) STRICT;
CREATE INDEX zone_live ON zone (id) WHERE death IS NULL;

-- The cell changes with most writes, so it has no index. The state is last, so that reading the other columns
-- never follows a large one onto its overflow pages.
CREATE TABLE entity (
    id         INTEGER PRIMARY KEY,
    owner      INTEGER NOT NULL, -- 0 for none
    generation INTEGER NOT NULL,
    parked     INTEGER NOT NULL,
    login      INTEGER NOT NULL,
    key        TEXT,
    kind       INTEGER NOT NULL,
    space      INTEGER NOT NULL,
    cell_x     INTEGER NOT NULL,
    cell_z     INTEGER NOT NULL,
    seed       INTEGER NOT NULL,
    session    INTEGER NOT NULL,
    last_input INTEGER NOT NULL,
    since      INTEGER NOT NULL DEFAULT 0, -- these three describe the latest login
    token      INTEGER NOT NULL DEFAULT 0,
    attempt    INTEGER NOT NULL DEFAULT 0,
    quarantine TEXT,
    wakes      INTEGER,
    state      BLOB    NOT NULL
) STRICT;
CREATE INDEX entity_owner ON entity (owner) WHERE parked = 0;
CREATE UNIQUE INDEX entity_key ON entity (key) WHERE key IS NOT NULL;
CREATE INDEX entity_quarantine ON entity (id) WHERE quarantine IS NOT NULL;
CREATE INDEX entity_wakes ON entity (wakes) WHERE wakes IS NOT NULL;
CREATE INDEX entity_attending ON entity (space) WHERE space <> 0 AND parked = 0 AND login <> 0;

CREATE TABLE mail (
    id          INTEGER PRIMARY KEY,
    route       INTEGER NOT NULL, -- the receiver's owner, 0 if it has none, or -1 if it has no row
    receiver    INTEGER NOT NULL,
    returned    INTEGER NOT NULL,
    returned_by INTEGER,
    posted      INTEGER NOT NULL,
    sender      INTEGER NOT NULL,
    seed        INTEGER NOT NULL,
    tick        INTEGER NOT NULL,
    ordinal     INTEGER NOT NULL,
    message     INTEGER NOT NULL,
    body        BLOB    NOT NULL
) STRICT;
CREATE INDEX mail_receiver ON mail (receiver);
CREATE INDEX mail_zone ON mail (route) WHERE route > 0;
CREATE INDEX mail_rowless ON mail (receiver) WHERE route = -1;

CREATE TABLE dead_letter (
    id          INTEGER PRIMARY KEY,
    receiver    INTEGER NOT NULL,
    returned    INTEGER NOT NULL,
    returned_by INTEGER,
    posted      INTEGER NOT NULL,
    sender      INTEGER NOT NULL,
    seed        INTEGER NOT NULL,
    tick        INTEGER NOT NULL,
    ordinal     INTEGER NOT NULL,
    message     INTEGER NOT NULL,
    body        BLOB    NOT NULL
) STRICT;

CREATE TABLE receipt (
    key         TEXT    PRIMARY KEY,
    fingerprint INTEGER NOT NULL,
    unix_s      INTEGER NOT NULL,
    receiver    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX receipt_time ON receipt (unix_s, key);

CREATE TABLE journal (
    position INTEGER PRIMARY KEY,
    epoch    INTEGER NOT NULL,
    source   INTEGER NOT NULL,
    tick     INTEGER NOT NULL,
    name     TEXT    NOT NULL,
    json     TEXT    NOT NULL
) STRICT;
