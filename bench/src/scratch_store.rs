//! The store that a benchmark fills with a world of its own, and leaves empty.

use worldmesh::extension::{Failure, temporary_folder};
use worldmesh_model::Schema;
use worldmesh_store::{Location, Reply, Request, Row, Store, WorldRecord};

pub(crate) struct ScratchStore {
    location: Location,
    world: WorldRecord,
    _folder: Option<tempfile::TempDir>,
}

impl ScratchStore {
    /// Stores a world with no types, and these rows. It writes nothing to a store that has a world. Without a
    /// location, it makes a temporary SQLite file.
    pub(crate) fn create(location: Option<Location>, rows: Vec<Row>) -> Result<Self, Failure> {
        let mut folder = None;
        let location = match location {
            Some(location) => location,
            None => Location::sqlite(folder.insert(temporary_folder()?).path().join("world.db")),
        };
        let mut store = location.open().map_err(Failure::input)?;
        let world = WorldRecord {
            id: worldmesh_net::entropy()?,
            epoch: 1,
            created_unix_us: store.unix_us(),
            schema: Schema::default().to_json(),
            history: String::new(),
        };
        match store.execute(&Request::CreateWorld(world.clone(), rows))? {
            Reply::World(Some(stored)) if stored.id == world.id => {
                Ok(Self { location, world, _folder: folder })
            }
            _ => Err(holds_a_world(&location)),
        }
    }

    /// Refuses what [`Self::create`] would, before any long preparation.
    pub(crate) fn check(location: &Location) -> Result<(), Failure> {
        match location.open().map_err(Failure::input)?.execute(&Request::ReadWorld)? {
            Reply::World(None) => Ok(()),
            _ => Err(holds_a_world(location)),
        }
    }

    pub(crate) fn world(&self) -> &WorldRecord {
        &self.world
    }

    pub(crate) fn connect(&self) -> Result<Box<dyn Store>, Failure> {
        Ok(self.location.open()?)
    }

    pub(crate) fn erase(self) -> Result<(), Failure> {
        Ok(self.connect()?.erase()?)
    }
}

fn holds_a_world(location: &Location) -> Failure {
    Failure::input(format!(
        "{location} already holds a world, which this would ruin; give --store an empty one"
    ))
}
