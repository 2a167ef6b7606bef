//! Noticing that somebody is part of the way through restoring a dump.
//!
//! A restore makes the tables, fills them, and only then builds their indexes. So a schema that has its unique
//! indexes also has its rows.

use crate::postgres::failure::Failure;
use crate::postgres::session::Session;
use std::collections::BTreeSet;

/// The copies that `REINDEX CONCURRENTLY` makes for a while are not valid.
const READ: &str = "
    SELECT coalesce(array_agg(relname::text) FILTER (WHERE indisunique AND indisvalid), '{}'),
           count(*) FILTER (WHERE relname = 'worldmesh_migration') > 0
    FROM pg_class LEFT JOIN pg_index ON indexrelid = pg_class.oid
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'worldmesh')";

/// The migrations' own table has this from the moment that it is created, unless a restore creates it.
const MIGRATIONS_KEY: &str = "worldmesh_migration_pkey";

/// The names of the schema's unique indexes.
pub struct UniqueIndexes {
    names: BTreeSet<String>,
    has_migrations_table: bool,
}

impl UniqueIndexes {
    pub async fn read(session: &mut Session) -> Result<Self, Failure> {
        let row = session.catalog_row(READ).await?;
        let names: Vec<String> = row.try_get(0)?;
        Ok(Self { names: names.into_iter().collect(), has_migrations_table: row.try_get(1)? })
    }

    /// For a first connection, which has nothing to compare with.
    pub fn check_alone(&self) -> Result<(), Failure> {
        if self.has_migrations_table && !self.names.contains(MIGRATIONS_KEY) {
            return Err(Failure::Incomplete(MIGRATIONS_KEY.into()));
        }
        Ok(())
    }

    pub fn check_against(&self, earlier: &Self) -> Result<(), Failure> {
        match earlier.names.difference(&self.names).next() {
            Some(missing) => Err(Failure::Incomplete(missing.clone())),
            None => Ok(()),
        }
    }
}
