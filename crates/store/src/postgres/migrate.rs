//! Recognising the `worldmesh` schema, migrating it, and installing the routines.
//!
//! Nothing is written until the schema is known to be missing, empty or ours. Any number of processes may be
//! doing the same at once, so an upgrade takes a lock and looks again. It is one message and one transaction, so a
//! process that is paused cannot keep that lock, and one that is killed leaves the old format or the new.

use super::failure::Failure;
use super::routines;
use super::session::Session;
use crate::if_missing::IfMissing;

/// `worldmesh_migration` has a row for each of these that was applied. Add to the end, and never change one.
const MIGRATIONS: &[&str] = &[include_str!("migrations/1_world.sql"), include_str!("migrations/2_logs.sql")];

/// The first major version of PostgreSQL whose procedures can have `OUT` parameters.
const OLDEST_SERVER: i32 = 14;

/// An advisory lock, which belongs to one database.
const LOCK: i64 = i64::from_be_bytes(*b"wmsh ddl");

/// What the schema has had.
struct Installed {
    migrations: usize,
    has_our_routines: bool,
}

/// Whether the schema has to be [upgraded](upgrade). Refuses one that cannot be, or must not.
pub(super) async fn needs_upgrade(session: &mut Session, if_missing: IfMissing) -> Result<bool, Failure> {
    let installed = installed(session).await?;
    let problem = match installed.migrations {
        0 => "holds no worldmesh store; check the database's name, or start a zone server to create one",
        applied if applied < MIGRATIONS.len() => {
            "was written by an older worldmesh; start a zone server to upgrade it"
        }
        _ if !installed.has_our_routines => {
            "was last served by another version of worldmesh; use that one, or start a zone server of this one"
        }
        _ => return Ok(false),
    };
    if if_missing == IfMissing::Refuse { Err(Failure::Unusable(problem.into())) } else { Ok(true) }
}

pub(super) async fn upgrade(session: &mut Session) -> Result<(), Failure> {
    tracing::debug!("upgrading the store");
    session.script(&script()).await?;
    // A newer build may have had the lock first.
    needs_upgrade(session, IfMissing::Refuse).await.map(drop)
}

/// One transaction, which applies the migrations that are missing and then installs the routines.
///
/// `CREATE SCHEMA IF NOT EXISTS` would need the right to create one, even where an administrator has made it.
fn script() -> String {
    let drop_routines = routines::DROP;
    let migrations = MIGRATIONS.iter().zip(1..).map(|(migration, version)| {
        format!(
            "INSERT INTO worldmesh_migration VALUES ({version}) ON CONFLICT DO NOTHING;
             IF FOUND THEN
                 EXECUTE $migration${drop_routines}{migration}$migration$;
             END IF;"
        )
    });
    let migrations = migrations.collect::<String>();
    let known = MIGRATIONS.len();
    let installed = routines::INSTALLED;
    let hash = routines::hash();
    let routines = routines::script();
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET LOCAL search_path = worldmesh;
         SET LOCAL client_min_messages = warning;
         SET LOCAL statement_timeout = 0;
         SELECT pg_advisory_xact_lock({LOCK});
         DO $once$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'worldmesh') THEN
                 CREATE SCHEMA worldmesh;
             END IF;
             CREATE TABLE IF NOT EXISTS worldmesh_migration (version integer PRIMARY KEY);
             {migrations}
             IF (SELECT max(version) FROM worldmesh_migration) = {known} AND {installed} IS DISTINCT FROM '{hash}' THEN
                 EXECUTE $routines${drop_routines}{routines}$routines$;
             END IF;
         END $once$"
    )
}

async fn installed(session: &mut Session) -> Result<Installed, Failure> {
    const VERSION: &str = "SELECT coalesce(max(version), 0) FROM worldmesh.worldmesh_migration";
    let schema = format!(
        "SELECT current_setting('server_version_num')::integer / 10000, bool_or(relname = 'worldmesh_migration'), {}
         FROM pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'worldmesh')",
        routines::INSTALLED
    );

    let row = session.catalog_row(&schema).await?;
    let has_our_routines = row.try_get::<_, Option<String>>(2)? == Some(routines::hash());
    let known = MIGRATIONS.len();
    let problem = match (row.try_get::<_, i32>(0)?, row.try_get(1)?) {
        (server @ ..OLDEST_SERVER, _) => {
            format!("is PostgreSQL {server}; upgrade it to {OLDEST_SERVER} or later")
        }
        (_, None) => return Ok(Installed { migrations: 0, has_our_routines }),
        (_, Some(false)) => {
            "has another program's tables in its schema worldmesh; choose another database".into()
        }
        (_, Some(true)) => {
            let version: i32 = session.catalog_row(VERSION).await?.try_get(0)?;
            match usize::try_from(version) {
                Ok(migrations) if migrations <= known => {
                    return Ok(Installed { migrations, has_our_routines });
                }
                _ => format!(
                    "was written by a newer worldmesh (store version {version}; \
                     this build reads up to {known}); upgrade worldmesh, or choose another database"
                ),
            }
        }
    };
    Err(Failure::Unusable(problem))
}
