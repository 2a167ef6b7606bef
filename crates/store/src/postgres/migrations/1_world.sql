-- The tables, and the types in which requests and replies travel.
--
-- bigint is signed. An entity id, `wakes` and `unix_s` are stored with their top bit flipped, which keeps them
-- in order. Every other unsigned 64-bit value is stored with its bits unchanged. Strings are bytea, because text
-- cannot hold a NUL.

CREATE TABLE world (
    singleton       boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    id              bigint  NOT NULL,
    epoch           bigint  NOT NULL,
    created_unix_us bigint  NOT NULL,
    schema          bytea   NOT NULL,
    history         bytea   NOT NULL
);

-- Locked by registrations, patches, deaths and new keys, and never by an ordinary commit.
CREATE TABLE counters (
    singleton    boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    newest_zone  bigint  NOT NULL,
    deaths       bigint  NOT NULL,
    dead_tick    bigint  NOT NULL, -- the highest tick that a dead zone committed
    world_serial bigint  NOT NULL
);
INSERT INTO counters VALUES (true, 0, 0, 0, 0);

CREATE TABLE lease (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    holder    bigint  NOT NULL,
    term      bigint  NOT NULL,
    beat      bigint  NOT NULL
);
INSERT INTO lease VALUES (true, 0, 0, 0);

CREATE TABLE cell_map (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    version   bigint  NOT NULL,
    bytes     bytea   NOT NULL
);
INSERT INTO cell_map VALUES (true, 0, '');

CREATE TABLE zone (
    id            bigint   PRIMARY KEY,
    commit_number bigint   NOT NULL DEFAULT 0,
    deaths_seen   bigint   NOT NULL,
    spawned       bigint   NOT NULL DEFAULT 0,
    tick          bigint   NOT NULL DEFAULT 0,
    death         bigint,                        -- which death this was, or NULL while it lives
    exited        boolean  NOT NULL DEFAULT false,
    claimed       bigint[] NOT NULL DEFAULT '{}' -- what its last commit claimed
) WITH (fillfactor = 10);
CREATE INDEX zone_live ON zone (id) WHERE death IS NULL;

-- Most writes change no indexed column, and find room on their own page, so they touch no index.
CREATE TABLE entity (
    id         bigint  PRIMARY KEY,
    owner      bigint  NOT NULL, -- 0 for none
    generation bigint  NOT NULL,
    login      bigint  NOT NULL DEFAULT 0,
    since      bigint  NOT NULL DEFAULT 0, -- these three describe the latest login
    token      bigint  NOT NULL DEFAULT 0,
    attempt    bigint  NOT NULL DEFAULT 0,
    kind       bigint  NOT NULL,
    space      bigint  NOT NULL,
    cell_x     integer NOT NULL,
    cell_z     integer NOT NULL,
    seed       bigint  NOT NULL,
    session    bigint  NOT NULL,
    last_input bigint  NOT NULL,
    wakes      bigint,
    parked     boolean NOT NULL DEFAULT false,
    key        bytea,
    quarantine bytea,
    state      bytea   NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
CREATE INDEX entity_owner ON entity (owner, id) WHERE NOT parked;
-- An index entry has a size limit, and a key has none.
CREATE UNIQUE INDEX entity_key ON entity (sha256(key)) WHERE key IS NOT NULL;
CREATE INDEX entity_quarantine ON entity (id) WHERE quarantine IS NOT NULL;
CREATE INDEX entity_wakes ON entity (wakes, id) WHERE wakes IS NOT NULL;
CREATE INDEX entity_attending ON entity (space) WHERE space <> 0 AND NOT parked AND login <> 0;

CREATE TYPE letter AS (sender bigint, seed bigint, tick bigint, ordinal bigint, message bigint, body bytea);

-- With a cache, a later commit on another connection could draw a lower id.
CREATE SEQUENCE mail_id CACHE 1;

-- Commits step over dead index entries until a vacuum, which must not wait for a share of a large table to
-- die.
CREATE TABLE mail (
    id          bigint  PRIMARY KEY,
    route       bigint  NOT NULL, -- the receiver's owner, 0 if it has none, or -1 while unsorted
    receiver    bigint  NOT NULL,
    returned    boolean NOT NULL,
    returned_by bigint,
    posted      bigint  NOT NULL,
    letter      letter  NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
CREATE INDEX mail_zone ON mail (route, id) WHERE route > 0;
CREATE INDEX mail_sorted ON mail (receiver) WHERE route >= 0;
CREATE INDEX mail_unsorted ON mail (receiver) WHERE route < 0;

CREATE TABLE dead_letter (
    id          bigint  PRIMARY KEY,
    receiver    bigint  NOT NULL,
    returned_by bigint,
    posted      bigint  NOT NULL,
    letter      letter  NOT NULL
);

CREATE TABLE receipt (
    key         bytea  PRIMARY KEY,
    fingerprint bigint NOT NULL,
    unix_s      bigint NOT NULL,
    receiver    bigint NOT NULL
);
CREATE INDEX receipt_time ON receipt (unix_s, key);

CREATE TYPE emission AS (source bigint, tick bigint, name bytea, json bytea);

CREATE TABLE journal (
    id       bigint   PRIMARY KEY, -- the position
    epoch    bigint   NOT NULL,
    emission emission NOT NULL
);

-- Locked only by commits that emit.
CREATE TABLE journal_ends (
    singleton boolean PRIMARY KEY DEFAULT true CHECK (singleton),
    oldest    bigint  NOT NULL, -- trimming starts here, and so never steps over what it has deleted
    newest    bigint  NOT NULL
) WITH (fillfactor = 10);
INSERT INTO journal_ends VALUES (true, 1, 0);

CREATE TYPE action AS ENUM ('insert', 'update', 'park', 'quarantine', 'delete', 'bequeath');
CREATE TYPE row_write AS (
    action action, id bigint, generation bigint, kind bigint, space bigint, cell_x integer, cell_z integer,
    seed bigint, session bigint, last_input bigint, state bytea, cause bytea, wakes bigint
);
CREATE TYPE orphan AS (
    id bigint, owner bigint, generation bigint, space bigint, cell_x integer, cell_z integer, avatar boolean
);
-- It has a receiver or a key. A key with a seed gets a row if it has none.
CREATE TYPE posting AS (receiver bigint, key bytea, new_seed bigint, letter letter);
CREATE TYPE commit_request AS (
    zone bigint, number bigint, tick bigint, deaths_seen bigint, spawned bigint,
    accepted bigint[], refused bigint[], writes row_write[], sent posting[], claims orphan[],
    orphans_after bigint, exits boolean, spaces bigint[], keepers bigint[], emitted emission[],
    journal_kept bigint, max_orphans bigint, max_mail bigint, max_wakes bigint, max_trimmed bigint
);

CREATE TYPE roster AS (live bigint[], newest bigint, deaths bigint);
CREATE TYPE survey AS (roster roster, commits bigint[], tick bigint, holder bigint, term bigint, beat bigint);
CREATE TYPE delivery AS (generation bigint, mail mail);
CREATE TYPE attendance AS ENUM ('closed', 'empty', 'attended');
CREATE TYPE commit_reply AS (
    claimed entity[], orphans orphan[], mail delivery[], addressed bigint[], roster roster, spaces attendance[]
);
