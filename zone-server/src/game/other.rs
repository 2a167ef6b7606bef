//! The read-only view of another entity.

use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, Component, EntityId, Kind, Role, point_of};
use worldmesh_replication::Replica;

/// Another entity, as it was at the end of the previous tick: quantised, and with only its Client and
/// Server fields. It makes no difference whether this zone owns it or mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Other<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) replica: &'a Replica,
}

impl Other<'_> {
    /// Its id.
    pub fn id(&self) -> EntityId {
        self.replica.id
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.replica.kind == K::ID
    }

    /// Its position.
    pub fn position(&self) -> DVec3 {
        self.catalog.grid().position(point_of(&self.replica.lanes))
    }

    /// A copy of one of its components, with hidden fields at their defaults. `None` if it lacks the
    /// component, or all of its fields are hidden.
    pub fn get<C: Component>(&self) -> Option<C> {
        self.catalog[self.replica.kind].get(Role::Server, &self.replica.lanes)
    }
}
