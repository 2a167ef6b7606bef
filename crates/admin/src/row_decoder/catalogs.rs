//! The catalog of each version that a world's game has had.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::patch::History;
use worldmesh_model::{Catalog, Schema, SchemaError};
use worldmesh_store::WorldRecord;

#[derive(Debug)]
pub(super) struct Catalogs {
    current: Catalog,
    history: History,
    /// By version, each compiled when it is first needed.
    earlier: BTreeMap<u32, Catalog>,
}

impl Catalogs {
    pub(super) fn of(world: &WorldRecord) -> Result<Self, SchemaError> {
        let current = Catalog::new(Schema::from_json(&world.schema)?)?;
        Ok(Self { current, history: History::from_json(&world.history)?, earlier: BTreeMap::new() })
    }

    pub(super) fn current(&self) -> &Catalog {
        &self.current
    }

    /// `version` is as it was read from a row or a letter. An error is why that is unreadable.
    pub(super) fn at(&mut self, version: Result<u32, Malformed>) -> Result<&Catalog, String> {
        let version = version.map_err(|error| error.to_string())?;
        if version == self.current.settings().version {
            return Ok(&self.current);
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
