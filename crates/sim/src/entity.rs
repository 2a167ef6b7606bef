//! The true state of entities, as tests see it.

use std::cmp::Reverse;
use std::sync::Arc;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, Component, EntityId, Kind, KindId, Pose, SpaceId, ZoneId};
use worldmesh_replication::feed::Identity;
use worldmesh_zone_server::Zone;

/// An entity as its owner has it: every field, at full precision.
#[derive(Clone, Debug)]
pub struct Entity {
    /// Its id.
    pub id: EntityId,
    /// Its owner.
    pub zone: ZoneId,
    /// Its space.
    pub space: SpaceId,
    kind: KindId,
    words: Vec<u64>,
    catalog: Arc<Catalog>,
}

impl Entity {
    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.kind == K::ID
    }

    /// Its kind, and all its numbers at full precision, to compare with another's.
    #[doc(hidden)]
    pub fn state(&self) -> (KindId, &[u64]) {
        (self.kind, &self.words)
    }

    /// Where it is. A placeless one is at the origin.
    pub fn position(&self) -> DVec3 {
        let layout = &self.catalog[self.kind];
        let place = |pose: &Pose| Some(pose.position(layout.parts()[pose.part].of(&self.words)?));
        layout.pose().and_then(place).unwrap_or_default()
    }

    /// One of its components.
    pub fn get<C: Component>(&self) -> Option<C> {
        self.catalog[self.kind].read(&self.words)
    }
}

/// Every entity that these zones ran in their last ticks, in id order.
pub(crate) fn entities_of<'a>(zones: impl Iterator<Item = (ZoneId, &'a Zone)>) -> Vec<Entity> {
    let mut found = Vec::new();
    for (zone, machine) in zones {
        for owned in machine.owned() {
            let Identity { id, kind, space, generation, .. } = owned.identity;
            let catalog = machine.catalog().expect("it is running").clone();
            found.push((generation, Entity { id, zone, space, kind, words: owned.words, catalog }));
        }
    }
    // One that was just handed off is in its sender's last tick, and perhaps already in its receiver's.
    found.sort_by_key(|(generation, entity)| (entity.id, Reverse(*generation)));
    found.dedup_by(|(older, sent), (newer, adopted)| sent.id == adopted.id && older.handed_off() == *newer);
    found.into_iter().map(|(_, entity)| entity).collect()
}
