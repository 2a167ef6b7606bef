//! Decodes a store's rows and letters, from the world's schemas alone.
//!
//! Only game code can migrate what an earlier version of the game wrote, so that is read with that version's schema.

mod catalogs;
mod entity;
mod letter;
mod query;
#[cfg(test)]
mod tests;

pub(crate) use entity::Description;
pub(crate) use query::{accounts, keyed_kind, read_request};

use catalogs::Catalogs;
use serde_json::{Value, json};
use worldmesh_model::{Catalog, SchemaError};
use worldmesh_store::{Mail, Request, StoredRow, WorldRecord};

/// Describes a world's rows and letters, for the console, the outside API and the commands alike.
#[derive(Debug)]
pub struct RowDecoder {
    catalogs: Catalogs,
}

impl RowDecoder {
    /// A decoder for `world`, which is right until that is patched.
    pub fn of(world: &WorldRecord) -> Result<Self, SchemaError> {
        Ok(Self { catalogs: Catalogs::of(world)? })
    }

    /// A row, as a JSON object.
    pub fn entity(&mut self, stored: &StoredRow) -> Value {
        json!(self.describe(stored))
    }

    /// A piece of mail or a dead letter, as a JSON object. Its `receiver` is whom it was written to, even if it has
    /// bounced since.
    pub fn letter(&mut self, mail: &Mail) -> Value {
        letter::describe(&mut self.catalogs, mail)
    }

    /// The reads that could find what `query` names, to be tried in order: as an id, as `KIND:KEY`, and as an account.
    /// An account's name may look like either, so `account:` before it rules them out.
    pub fn reads(&self, query: &str) -> Vec<Request> {
        query::addresses(self.catalog().schema(), query).into_iter().map(read_request).collect()
    }

    pub(crate) fn describe(&mut self, stored: &StoredRow) -> Description {
        entity::describe(&mut self.catalogs, stored)
    }

    /// The catalog of the version that the world is at.
    pub(crate) fn catalog(&self) -> &Catalog {
        self.catalogs.current()
    }
}
