//! The routines' SQL, with the constants that it shares with Rust filled in.
//!
//! Routines are code, and no part of the stored format. A server that starts replaces them if they are not its own.

use crate::database::{DrawnIds, MAX_COMPARED};
use crate::encoding::delta::MAX_CHAIN;
use crate::{MAX_BACKLOG_ROWS, MAX_MAIL, MAX_ORPHANS, MAX_WAKES};
use ring::digest::{SHA256, digest};
use worldmesh_model::ZoneId;

const ROUTINES: &str = concat!(
    include_str!("routines/types.sql"),
    include_str!("routines/reads.sql"),
    include_str!("routines/others.sql"),
    include_str!("routines/write.sql"),
);

/// These override what the server, the database or the user has by default, and end with the call, since behind a
/// pooler the next one may be another program's.
///
/// A write that has waited for a lock for a second fails, which frees the locks that it holds. Plans are made once and
/// use indexes, however small the tables were then. Unlike a bitmap scan, an index scan also marks dead entries, so
/// that the next one need not visit them.
const SETTINGS: &str = "
    SET search_path = worldmesh SET lock_timeout = '1s'
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
    SET max_parallel_workers_per_gather = 0 SET jit = off";

/// Drops the routines and views of any build, and the types that no table holds.
pub(super) const DROP: &str = "
    DO $drop$
    DECLARE
        statement text;
    BEGIN
        FOREACH statement IN ARRAY ARRAY(
            SELECT format('DROP ROUTINE IF EXISTS %s CASCADE', oid::regprocedure) FROM pg_proc
            WHERE pronamespace = 'worldmesh'::regnamespace
            UNION ALL
            SELECT format('DROP %s IF EXISTS %s CASCADE', CASE WHEN relkind = 'v' THEN 'VIEW' ELSE 'TYPE' END,
                          pg_type.oid::regtype)
            FROM pg_type LEFT JOIN pg_class ON pg_class.oid = typrelid
            WHERE typnamespace = 'worldmesh'::regnamespace AND (typtype = 'e' OR relkind IN ('c', 'v'))
              AND NOT EXISTS (SELECT FROM pg_attribute JOIN pg_class held ON held.oid = attrelid
                              WHERE atttypid = pg_type.oid AND held.relkind = 'r')
        ) LOOP
            EXECUTE statement;
        END LOOP;
    END $drop$;";

/// Gives the [`hash`] of the routines that are installed, or NULL.
pub(super) const INSTALLED: &str = "(
    SELECT obj_description(pg_proc.oid, 'pg_proc') FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    WHERE nspname = 'worldmesh' AND proname = 'write'
)";

fn filled() -> String {
    let constants: [(&str, &dyn ToString); _] = [
        ("BLOCK", &DrawnIds::BLOCK),
        ("MAX_BACKLOG_ROWS", &MAX_BACKLOG_ROWS),
        ("MAX_CHAIN", &MAX_CHAIN),
        ("MAX_COMPARED", &MAX_COMPARED),
        ("MAX_MAIL", &MAX_MAIL),
        ("MAX_ORPHANS", &MAX_ORPHANS),
        ("MAX_WAKES", &MAX_WAKES),
        ("MAX_ZONE", &ZoneId::MAX),
        ("SETTINGS", &SETTINGS),
    ];
    let mut script = ROUTINES.to_owned();
    for (name, value) in constants {
        script = script.replace(&format!("{{{name}}}"), &value.to_string());
    }
    script
}

pub(super) fn hash() -> String {
    digest(&SHA256, filled().as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn script() -> String {
    format!("{} COMMENT ON PROCEDURE write IS '{}';", filled(), hash())
}
