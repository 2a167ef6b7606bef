//! A call's view of other entities: as of the previous tick, or rewound to what a client saw.

use super::{Context, Other};
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Attachment, Catalog, EntityId, Moment, Role, Tick, distance_squared, point_of, trailer_of,
};
use worldmesh_replication::{Replica, Table};

/// As deep as attachments go.
const ATTACHMENT_DEPTH: usize = 8;

impl<'tick> Context<'_, 'tick> {
    /// The rows within `radius_m` and this kind's range, nearest first.
    fn rows_near(&self, radius_m: f64) -> Vec<&'tick Replica> {
        let (mut found, range_m) = (Vec::new(), self.layout().def().range_m);
        if radius_m > 0.0 && range_m > 0.0 {
            let (cell, point) = self.scene.publisher.place_of(self.me().handle);
            let radius = self.scene.catalog.grid().steps(radius_m.min(range_m));
            self.scene
                .view
                .near(cell.space, point, radius, |replica, distance| found.push((distance, replica)));
        }
        found.retain(|(_, replica)| replica.id != self.id());
        // Seeds break ties, because ids and the table's order depend on the zones.
        found.sort_unstable_by_key(|(distance, replica)| (*distance, trailer_of(&replica.lanes)));
        found.into_iter().map(|(_, replica)| replica).collect()
    }

    /// The other entities within `radius_m`, nearest first. The radius is cut to this kind's `range`, and
    /// is measured from where this entity was at the end of the previous tick.
    pub fn near(&self, radius_m: f64) -> Vec<Other<'tick>> {
        self.rows_near(radius_m)
            .into_iter()
            .map(|replica| Other::present(self.scene.catalog, replica))
            .collect()
    }

    /// The entity with this id, if it is within this kind's `range`.
    pub fn get(&self, id: impl Into<Option<EntityId>>) -> Option<Other<'tick>> {
        let (cell, point) = self.scene.publisher.place_of(self.me().handle);
        let range = self.scene.catalog.grid().steps(self.layout().def().range_m);
        let replica = self
            .scene
            .view
            .get(id.into()?)
            .filter(|replica| range > 0 && replica.cell.space == cell.space)?;
        (distance_squared(point, point_of(&replica.lanes)) <= (range as u64).pow(2))
            .then(|| Other::present(self.scene.catalog, replica))
    }

    /// In an input's or an RPC's handler, the moment that its client says it was showing. In any other call, the
    /// previous tick.
    pub fn seen(&self) -> Moment {
        let previous = Moment::from(self.scene.tick - 1);
        self.scene.cause.seen.map_or(previous, |short| previous.expand(short))
    }

    /// The entities that are now within this kind's `range`, as clients drew them at `moment`. That is clamped to
    /// between the previous tick and `rewind_s` before it. The call is undone if that setting is 0.
    ///
    /// A player whose inputs were late then is up to three steps beyond its true position, as it was on every screen.
    pub fn rewind(&mut self, moment: Moment) -> Rewind<'tick> {
        let (catalog, view, previous) = (self.scene.catalog, self.scene.view, self.scene.tick - 1);
        let window = catalog.settings().ticks(catalog.settings().rewind_s);
        if window == 0 {
            self.fail("the setting rewind_s is 0, so no past is kept to rewind to".to_owned());
        }
        let moment = moment.clamp((previous - window).into(), previous.into());
        let past = |replica| Other::present(catalog, replica).rewound(catalog, view, replica, moment);
        Rewind { moment, entities: self.rows_near(f64::INFINITY).into_iter().filter_map(past).collect() }
    }
}

impl<'a> Other<'a> {
    fn rewound(
        self,
        catalog: &Catalog,
        view: &'a Table,
        replica: &'a Replica,
        moment: Moment,
    ) -> Option<Self> {
        let (lanes, next) =
            (view.lanes_at(replica, moment.tick())?, view.lanes_at(replica, moment.tick() + 1)?);
        let glides = moment.fraction() > 0.0 && !self.layout.view(Role::Server).jumped(lanes, next);
        let mut extrapolation = extrapolation_at(catalog, view, replica, moment.tick());
        if glides {
            let later = extrapolation_at(catalog, view, replica, moment.tick() + 1);
            extrapolation = extrapolation.lerp(later, moment.fraction().into());
        }
        Some(Self { lanes, towards: glides.then_some((next, moment.fraction())), extrapolation, ..self })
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

/// The surroundings of an entity at an earlier moment, whichever zones owned them. An entity whose state then is
/// unknown, as when it had yet to be spawned, is left out.
#[derive(Clone, Debug)]
pub struct Rewind<'tick> {
    moment: Moment,
    entities: Vec<Other<'tick>>,
}

/// Where a ray met an entity.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RayHit<'tick> {
    /// The entity, as it was.
    pub entity: Other<'tick>,
    /// How far along the ray.
    pub distance_m: f64,
}

impl<'tick> Rewind<'tick> {
    /// The moment, after clamping.
    pub fn moment(&self) -> Moment {
        self.moment
    }

    /// All of them, in order of their present distance.
    pub fn entities(&self) -> &[Other<'tick>] {
        &self.entities
    }

    /// The one with this id.
    pub fn get(&self, id: EntityId) -> Option<Other<'tick>> {
        self.entities.iter().find(|other| other.id() == id).copied()
    }

    /// The first entity on the way from `origin` along `direction`. Each is a ball of the radius that `radius_m`
    /// gives, and the ray passes through those for which it gives none.
    pub fn raycast(
        &self,
        origin: DVec3,
        direction: DVec3,
        radius_m: impl Fn(Other<'tick>) -> Option<f64>,
    ) -> Option<RayHit<'tick>> {
        let direction = direction.try_normalize()?;
        let hits = self.entities.iter().filter_map(|&entity| {
            let (way, radius_m) = (entity.position() - origin, radius_m(entity)?);
            let along = way.dot(direction);
            let half_chord = (radius_m * radius_m - (way.length_squared() - along * along)).sqrt();
            // It is NaN if the ray passes by.
            (along + half_chord >= 0.0).then(|| RayHit { entity, distance_m: (along - half_chord).max(0.0) })
        });
        hits.min_by(|a, b| a.distance_m.total_cmp(&b.distance_m))
    }
}
