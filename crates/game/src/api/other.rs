//! The read-only view of another entity.

use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Attachment, Catalog, Component, EntityId, Grid, Kind, KindId, Layout, Moment, ReadOnly, Role, SpaceId,
    Tick, point_of, to_words,
};
use worldmesh_replication::{Replica, Table};

/// As deep as attachments go.
const ATTACHMENT_DEPTH: usize = 8;

/// Another entity, in the Server role: as it was at the end of the previous tick or at a rewound moment, quantised,
/// and with only its Client and Server fields. It makes no difference whether this zone owns it or mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Other<'a> {
    grid: &'a Grid,
    layout: &'a Layout,
    id: EntityId,
    space: SpaceId,
    lanes: &'a [u32],
    /// Between two ticks: the later state, and how much of the way to it.
    towards: Option<(&'a [u32], f32)>,
    /// In a rewind, how far ahead of its position clients drew it because its inputs were late.
    extrapolation: DVec3,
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

    /// As clients drew it at `moment`, if the view has its state then.
    pub(super) fn rewound(
        catalog: &'a Catalog,
        view: &'a Table,
        replica: &'a Replica,
        moment: Moment,
    ) -> Option<Self> {
        let present = Self::present(catalog, replica);
        let lanes = view.lanes_at(replica, moment.tick())?;
        let next = view.lanes_at(replica, moment.tick() + 1)?;
        let interpolates = moment.fraction() > 0.0 && !present.layout.view(Role::Server).jumped(lanes, next);
        let mut extrapolation = extrapolation_at(catalog, view, replica, moment.tick());
        if interpolates {
            let later = extrapolation_at(catalog, view, replica, moment.tick() + 1);
            extrapolation = extrapolation.lerp(later, moment.fraction().into());
        }
        Some(Self {
            lanes,
            towards: interpolates.then_some((next, moment.fraction())),
            extrapolation,
            ..present
        })
    }

    pub(super) fn kind(&self) -> KindId {
        self.layout.def().id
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

/// How far ahead of its position an entity was drawn at `tick`. One that is attached is drawn on its parent.
fn extrapolation_at<'a>(catalog: &Catalog, view: &'a Table, mut replica: &'a Replica, tick: Tick) -> DVec3 {
    for _ in 0..=ATTACHMENT_DEPTH {
        let Some(lanes) = view.lanes_at(replica, tick) else { break };
        let layout = &catalog[replica.kind];
        let parent = layout.get::<Attachment>(Role::Server, lanes).and_then(|attachment| attachment.parent);
        match parent.and_then(|parent| view.get(parent)) {
            Some(parent) => replica = parent,
            None => return catalog.grid().position(layout.view(Role::Server).extrapolation(lanes)),
        }
    }
    DVec3::ZERO
}
