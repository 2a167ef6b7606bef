-- The types in which requests and replies travel, besides those that tables hold.

CREATE TYPE stamp AS (world bigint, epoch bigint, writer bigint, acknowledged bigint, number bigint);

CREATE TYPE action AS ENUM ('insert', 'update', 'try_update', 'park', 'quarantine', 'delete', 'update_if_owned');

CREATE TYPE row_write AS (
    action action, id bigint, generation bigint, kind bigint, space bigint, cell_x integer, cell_z integer,
    seed bigint, session bigint, last_input bigint, state bytea, client bytea, cause bytea, wakes bigint
);

CREATE TYPE commit_request AS (
    zone bigint, number bigint, tick bigint, deaths_seen bigint, spawned bigint,
    after_zones bigint[], after_commits bigint[],
    accepted bigint[], refused bigint[], reasons bytea[], deferred bigint[], retried bigint[],
    writes row_write[], sent posting[], claims orphan[],
    orphans_after bigint, exits boolean, spaces bigint[], keepers bigint[], emitted emission[],
    strikes strike[], strikes_seen bigint, released bigint[],
    journal_kept bigint, max_orphans bigint, max_mail bigint, max_wakes bigint, max_trimmed bigint
);

CREATE TYPE membership AS (live bigint[], newest bigint, deaths bigint);
CREATE TYPE instance_status AS ENUM ('closed', 'empty', 'occupied');
CREATE TYPE cluster_state AS (
    membership membership, commits bigint[], tick bigint, holder bigint, term bigint, beat bigint, epoch bigint,
    blocking bigint[]
);

-- `strikes` is NULL if the zone has seen them.
CREATE TYPE commit_reply AS (
    claimed entity[], skipped bigint[], strikes_version bigint, strikes strike[], orphans orphan[],
    mail delivery[], addressed bigint[], membership membership, spaces instance_status[]
);
