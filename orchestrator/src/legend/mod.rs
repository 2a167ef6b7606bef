//! What a store's rows and letters mean, from the world's schemas alone.
//!
//! Only game code can migrate what an earlier version of the game wrote, so that is read with that version's schema.

mod entity;
mod letter;
mod names;
#[cfg(test)]
mod tests;

pub(crate) use entity::Description;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::patch::History;
use worldmesh_model::{Catalog, Schema, SchemaError};
use worldmesh_store::WorldRecord;

/// Describes a world's rows and letters, for the console, the outside API and the commands alike.
#[derive(Debug)]
pub struct RowDecoder {
    present: Catalog,
    history: History,
    /// By version, each compiled when it is first needed.
    earlier: BTreeMap<u32, Catalog>,
}

impl RowDecoder {
    /// The legend of `world`, until that is patched.
    pub fn of(world: &WorldRecord) -> Result<Self, SchemaError> {
        let present = Catalog::new(Schema::from_json(&world.schema)?)?;
        Ok(Self { present, history: History::from_json(&world.history)?, earlier: BTreeMap::new() })
    }

    pub(crate) fn present(&self) -> &Catalog {
        &self.present
    }

    fn catalog_at(&mut self, version: Result<u32, Malformed>) -> Result<&Catalog, String> {
        let version = version.map_err(|error| error.to_string())?;
        if version == self.present.settings().version {
            return Ok(&self.present);
        }
        Ok(match self.earlier.entry(version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let schema = self.history.schema_at(version).cloned();
                let schema =
                    schema.ok_or(format!("the world has never had version {version} of the game"))?;
                place.insert(Catalog::new(schema).map_err(|error| error.to_string())?)
            }
        })
    }
}
