//! The read-only view of another entity.

use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Catalog, Component, EntityId, Grid, Kind, Layout, ReadOnly, Role, SpaceId, point_of, to_words,
};
use worldmesh_replication::Replica;

/// Another entity, in the Server role: as it was at the end of the previous tick or at a rewound moment, quantised,
/// and with only its Client and Server fields. It makes no difference whether this zone owns it or mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Other<'a> {
    pub(super) grid: &'a Grid,
    pub(super) layout: &'a Layout,
    pub(super) id: EntityId,
    pub(super) space: SpaceId,
    pub(super) lanes: &'a [u32],
    /// Between two ticks: the later state, and how much of the way to it.
    pub(super) towards: Option<(&'a [u32], f32)>,
    /// In a rewind, how far ahead of its position clients drew it because its inputs were late.
    pub(super) extrapolation: DVec3,
}

impl<'a> Other<'a> {
    pub(crate) fn present(catalog: &'a Catalog, replica: &'a Replica) -> Self {
        Self {
            grid: catalog.grid(),
            layout: &catalog[replica.kind],
            id: replica.id,
            space: replica.cell.space,
            lanes: &replica.lanes,
            towards: None,
            extrapolation: DVec3::ZERO,
        }
    }

    /// Its id.
    pub fn id(&self) -> EntityId {
        self.id
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.layout.def().id == K::ID
    }

    /// Its space.
    pub fn space(&self) -> SpaceId {
        self.space
    }

    /// Its position.
    pub fn position(&self) -> DVec3 {
        let position = |lanes| self.grid.position(point_of(lanes));
        let from = position(self.lanes);
        self.towards.map_or(from, |(to, share)| from.lerp(position(to), share.into())) + self.extrapolation
    }

    /// One of its components, with hidden fields at their defaults. `None` if it lacks the component, or all of its
    /// fields are hidden.
    pub fn get<C: Component>(&self) -> Option<ReadOnly<C>> {
        let from = self.layout.get::<C>(Role::Server, self.lanes)?;
        if self.towards.is_none() && self.extrapolation == DVec3::ZERO {
            return Some(from.into());
        }
        let part = self.layout.part(C::ID)?;
        let mut words = to_words(&from);
        if let Some((to, share)) = self.towards
            && let Some(to) = self.layout.get::<C>(Role::Server, to)
        {
            self.layout.parts()[part].record.blend(&mut words, &to_words(&to), share);
        }
        if let Some(pose) = self.layout.pose_in(part) {
            pose.shift(&mut words, self.extrapolation);
        }
        Some(C::read(&words).into())
    }

    /// Its kind's constant of this type.
    pub fn constant<C: Component>(&self) -> Option<ReadOnly<C>> {
        self.layout.constant::<C>().map(ReadOnly::from)
    }
}
