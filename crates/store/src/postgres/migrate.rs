//! Recognising the `worldmesh` schema, and migrating it.
//!
//! Nothing is written until the schema is known to be missing, empty or ours. Any number of processes may be
//! doing the same at once, so a migration takes a lock and looks again. It is one message, so that a process
//! that is paused cannot keep that lock.

use super::failure::Failure;
use super::routines;
use super::session::Session;
use crate::if_missing::IfMissing;

/// `worldmesh_migration` has a row for each of these that was applied. Add to the end, and never change one.
const MIGRATIONS: &[&str] =
    &[include_str!("migrations/1_world.sql"), include_str!("migrations/2_continuity.sql")];

/// The first major version of PostgreSQL whose procedures can have `OUT` parameters.
const OLDEST_SERVER: i32 = 14;

/// An advisory lock, which belongs to one database.
const LOCK: i64 = i64::from_be_bytes(*b"wmsh ddl");

pub(super) async fn prepare(session: &mut Session, if_missing: IfMissing) -> Result<(), Failure> {
    let applied = applied_migrations(session).await?;
    if applied == MIGRATIONS.len() {
        return Ok(());
    }
    if if_missing == IfMissing::Refuse {
        return Err(Failure::Unusable(match applied {
            0 => "holds no worldmesh store; check the database's name, or start a zone server to create one"
                .into(),
            _ => "was written by an older worldmesh; start a zone server to upgrade it".into(),
        }));
    }
    tracing::debug!(from = applied, "migrating the store");
    session.script(&script()).await?;
    // A newer build may have had the lock first.
    applied_migrations(session).await.map(drop)
}

/// One transaction, which applies the migrations that are missing and then installs the routines.
///
/// `CREATE SCHEMA IF NOT EXISTS` would need the right to create one, even where an administrator has made it.
fn script() -> String {
    let migrations = MIGRATIONS.iter().zip(1..).map(|(migration, version)| {
        format!(
            "INSERT INTO worldmesh_migration VALUES ({version}) ON CONFLICT DO NOTHING;
             IF FOUND THEN
                 EXECUTE $migration${migration}$migration$;
             END IF;"
        )
    });
    let migrations = migrations.collect::<String>();
    let routines = routines::script();
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET LOCAL search_path = worldmesh;
         SET LOCAL client_min_messages = warning;
         SELECT pg_advisory_xact_lock({LOCK});
         DO $once$ BEGIN
             IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'worldmesh') THEN
                 CREATE SCHEMA worldmesh;
             END IF;
             CREATE TABLE IF NOT EXISTS worldmesh_migration (version integer PRIMARY KEY);
             {migrations}
             IF FOUND THEN
                 EXECUTE $routines${routines}$routines$;
             END IF;
         END $once$"
    )
}

/// How many migrations the schema has had.
async fn applied_migrations(session: &mut Session) -> Result<usize, Failure> {
    const SCHEMA: &str = "
        SELECT current_setting('server_version_num')::integer / 10000,
               bool_or(relname = 'worldmesh_migration')
        FROM pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'worldmesh')";
    const VERSION: &str = "SELECT coalesce(max(version), 0) FROM worldmesh.worldmesh_migration";

    let row = session.row(SCHEMA, &[]).await?;
    let known = MIGRATIONS.len();
    let problem = match (row.try_get::<_, i32>(0)?, row.try_get(1)?) {
        (server @ ..OLDEST_SERVER, _) => {
            format!("is PostgreSQL {server}; upgrade it to {OLDEST_SERVER} or later")
        }
        (_, None) => return Ok(0),
        (_, Some(false)) => {
            "has another program's tables in its schema worldmesh; choose another database".into()
        }
        (_, Some(true)) => {
            let version: i32 = session.row(VERSION, &[]).await?.try_get(0)?;
            match usize::try_from(version) {
                Ok(version) if version <= known => return Ok(version),
                _ => format!(
                    "was written by a newer worldmesh (store version {version}; \
                     this build reads up to {known}); upgrade worldmesh, or choose another database"
                ),
            }
        }
    };
    Err(Failure::Unusable(problem))
}
