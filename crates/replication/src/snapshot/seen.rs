//! An entity in a client's view. None of it can be written: a client acts only by inputs and RPCs.

use super::delta::{DecodedSample, EntityHeader};
use std::fmt;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, Component, EntityId, Kind, KindId, ReadOnly, Role, SpaceId, Tick, point_of};

/// Proof that a client had an entity in the Autonomous role. Only with it can the client send the entity inputs, call
/// its RPCs that are not open, or predict it. The server checks again, since control can pass at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controlled(EntityId);

impl Controlled {
    /// The entity.
    pub fn id(self) -> EntityId {
        self.0
    }
}

/// An entity as a client holds it: exactly its quantised state at some tick.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) alias: u32,
    pub(super) header: EntityHeader,
    pub(super) sample: &'a DecodedSample,
}

// By hand, because a derived one would print the whole schema.
impl fmt::Debug for Seen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(&self.catalog[self.header.kind].def().name)
            .field("id", &self.id())
            .field("tick", &self.tick().0)
            .field("position", &self.position().to_array())
            .finish_non_exhaustive()
    }
}

impl<'a> Seen<'a> {
    /// Its id.
    pub fn id(&self) -> EntityId {
        self.header.id
    }

    /// Its small number in this view. A change of role gives it another.
    #[doc(hidden)]
    pub fn alias(&self) -> usize {
        self.alias as usize
    }

    /// Its kind.
    #[doc(hidden)]
    pub fn kind(&self) -> KindId {
        self.header.kind
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.header.kind == K::ID
    }

    /// The proof that this client controls it, if it does.
    pub fn controlled(&self) -> Option<Controlled> {
        (self.header.role == Role::Autonomous).then_some(Controlled(self.header.id))
    }

    /// Autonomous for what this client controls, and Client for the rest.
    #[doc(hidden)]
    pub fn role(&self) -> Role {
        self.header.role
    }

    /// The space that it is in.
    pub fn space(&self) -> SpaceId {
        self.header.space
    }

    /// The tick whose state this is. An entity at rest is not sent again, so this can be long ago.
    pub fn tick(&self) -> Tick {
        self.sample.as_of
    }

    /// Its position, to the world's resolution.
    pub fn position(&self) -> DVec3 {
        self.catalog.grid().position(point_of(&self.sample.lanes))
    }

    /// Where a scene draws it at this tick, and where a rewind finds it. That is up to three steps beyond its
    /// [position](Self::position) while its player's inputs are late.
    pub fn extrapolated_position(&self) -> DVec3 {
        let way = self.catalog[self.header.kind].view(self.header.role).extrapolation(&self.sample.lanes);
        self.position() + self.catalog.grid().position(way)
    }

    /// One of its components, with hidden fields at their defaults. `None` if it lacks the component
    /// or this client sees none of its fields.
    pub fn get<C: Component>(&self) -> Option<ReadOnly<C>> {
        self.catalog[self.header.kind].get::<C>(self.header.role, &self.sample.lanes).map(ReadOnly::from)
    }

    /// Its kind's constant of this type.
    pub fn constant<C: Component>(&self) -> Option<ReadOnly<C>> {
        self.catalog[self.header.kind].constant::<C>().map(ReadOnly::from)
    }

    /// Whether this sample came whole, not as a delta.
    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        self.sample.whole
    }

    /// Whether the entity was loaded from the store since the sample before this one, as after a zone's crash.
    /// Its state may then have jumped back, and should not be interpolated from that sample.
    pub fn is_discontinuous(&self) -> bool {
        self.sample.discontinuous
    }

    /// Whether nothing lies between an earlier sample and this one: there was a teleport, a recovery or a change of role.
    #[doc(hidden)]
    pub fn has_jumped_from(&self, role: Role, lanes: &[u32]) -> bool {
        role != self.header.role
            || self.catalog[self.header.kind].view(role).jumped(lanes, &self.sample.lanes)
    }

    /// Its packed state.
    #[doc(hidden)]
    pub fn lanes(&self) -> &'a [u32] {
        &self.sample.lanes
    }
}
