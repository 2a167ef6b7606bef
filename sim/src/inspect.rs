//! What a test can learn about a cluster.

use crate::Cluster;
use std::sync::Arc;
use worldmesh_harness::Violations;
use worldmesh_harness::checkers::Ownership;
use worldmesh_model::{Catalog, Component, EntityId, Kind, KindId, ZoneId};
use worldmesh_proto::control::v1::StatusResponse;

/// An entity as its owner has it: every field, at full precision.
#[derive(Clone, Debug)]
pub struct Entity {
    /// Its id.
    pub id: EntityId,
    /// Its owner.
    pub zone: ZoneId,
    kind: KindId,
    words: Vec<u64>,
    catalog: Arc<Catalog>,
}

impl Entity {
    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.kind == K::ID
    }

    /// One of its components.
    pub fn get<C: Component>(&self) -> Option<C> {
        let layout = &self.catalog[self.kind];
        let words = &self.words[layout.parts()[layout.part(C::ID)?].words.clone()];
        (words.len() == C::WORDS).then(|| C::read(words))
    }
}

impl Cluster {
    /// Every entity that a live zone ran in its last tick, in id order.
    pub fn entities(&self) -> Vec<Entity> {
        let mut found = Vec::new();
        for (node, zone) in self.zones.iter().filter_map(|node| Some((node, node.id?))) {
            found.extend(node.zone.owned().map(|owned| {
                let (id, kind, catalog) =
                    (owned.identity.id, owned.identity.kind, self.rules.catalog().clone());
                (owned.identity.generation, Entity { id, zone, kind, words: owned.words, catalog })
            }));
        }
        // One that was just handed off is in its sender's last tick, and perhaps already in its receiver's.
        found.sort_by_key(|(generation, entity)| (entity.id, std::cmp::Reverse(*generation)));
        found.dedup_by(|older, newer| older.1.id == newer.1.id && older.0.handed_off() == newer.0);
        found.into_iter().map(|(_, entity)| entity).collect()
    }

    /// The zones that are running with a cell map.
    pub fn ready_zones(&self) -> Vec<ZoneId> {
        self.zones.iter().filter(|node| node.zone.is_ready()).filter_map(|node| node.id).collect()
    }

    /// How each zone that has exited did so.
    pub fn exits(&self) -> Vec<Result<(), String>> {
        self.zones.iter().filter_map(|node| node.exit.clone()).collect()
    }

    /// What the orchestrator would tell `status`.
    pub fn status(&self) -> StatusResponse {
        self.orchestrator.status(self.network.now)
    }

    /// The handoffs that the checkers have seen, and after how many of them the entity missed a tick.
    pub fn handoffs(&self) -> (u64, u64) {
        (self.judge.ownership.handoffs, self.judge.ownership.late_handoffs)
    }

    /// What the checkers and the bots have found so far.
    pub fn violations(&self) -> Violations {
        let mut violations = self.judge.violations.clone();
        self.players.iter().for_each(|player| violations.merge(player.bot.violations()));
        violations
    }

    /// Checks that every unparked row has exactly one live owner. Call it when no entity has been spawned,
    /// despawned or left without an owner for a second or two.
    pub fn check_owners(&mut self) {
        let stored = self.store.rows().filter(|stored| !stored.parked).map(|stored| stored.row.id);
        let running: Vec<_> = self.entities().iter().map(|entity| entity.id).collect();
        Ownership::check_settled(stored, running, &mut self.judge.violations);
    }

    /// Checks that every connected bot holds exactly what it should. Call it when the world has been at
    /// rest for long enough.
    pub fn check_views(&mut self) {
        for player in self.players.iter().filter(|player| player.connected) {
            self.judge.history.check_view(player.bot.client(), &mut self.judge.violations);
        }
    }
}
