//! A call's view of other entities: as of the previous tick, or rewound to what a client saw.

use super::other::Other;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, Cell, EntityId, Moment, Point, distance_squared, point_of, trailer_of};
use worldmesh_replication::{Replica, Table};

/// What one entity can see: the rows of the view that are within its kind's range.
pub(super) struct Viewpoint<'tick> {
    pub(super) catalog: &'tick Catalog,
    pub(super) view: &'tick Table,
    pub(super) id: EntityId,
    pub(super) cell: Cell,
    pub(super) point: Point,
    pub(super) range_m: f64,
}

impl<'tick> Viewpoint<'tick> {
    /// The other rows within `radius_m` and the range, nearest first.
    fn rows_near(&self, radius_m: f64) -> impl Iterator<Item = &'tick Replica> {
        let mut found = Vec::new();
        if radius_m > 0.0 && self.range_m > 0.0 {
            let radius = self.catalog.grid().steps(radius_m.min(self.range_m));
            self.view.near(self.cell.space, self.point, radius, |replica, distance| {
                found.push((distance, replica))
            });
        }
        found.retain(|(_, replica)| replica.id != self.id);
        // Seeds break ties, because ids and the table's order depend on the zones.
        found.sort_unstable_by_key(|(distance, replica)| (*distance, trailer_of(&replica.lanes)));
        found.into_iter().map(|(_, replica)| replica)
    }

    pub(super) fn near(&self, radius_m: f64) -> Vec<Other<'tick>> {
        self.rows_near(radius_m).map(|replica| Other::present(self.catalog, replica)).collect()
    }

    pub(super) fn get(&self, id: EntityId) -> Option<Other<'tick>> {
        let range = self.catalog.grid().steps(self.range_m);
        let replica =
            self.view.get(id).filter(|replica| range > 0 && replica.cell.space == self.cell.space)?;
        let is_in_range = distance_squared(self.point, point_of(&replica.lanes)) <= (range as u64).pow(2);
        is_in_range.then(|| Other::present(self.catalog, replica))
    }

    pub(super) fn rewind(&self, moment: Moment) -> Rewind<'tick> {
        let past = |replica| Other::rewound(self.catalog, self.view, replica, moment);
        Rewind { moment, entities: self.rows_near(f64::INFINITY).filter_map(past).collect() }
    }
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
            let offset = entity.position() - origin;
            let radius_m = radius_m(entity)?;
            let along = offset.dot(direction);
            let half_chord = (radius_m * radius_m - (offset.length_squared() - along * along)).sqrt();
            // It is NaN if the ray passes by.
            (along + half_chord >= 0.0).then(|| RayHit { entity, distance_m: (along - half_chord).max(0.0) })
        });
        hits.min_by(|a, b| a.distance_m.total_cmp(&b.distance_m))
    }
}
