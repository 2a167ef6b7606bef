//! What a test can learn about a cluster.

use crate::process::{Machine, Process};
use crate::{BotId, Cluster, Node};
use std::sync::Arc;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, Component, EntityId, Kind, KindId, Pose, SpaceId, ZoneId};
use worldmesh_proto::control::v1::StatusResponse;
use worldmesh_replication::feed::Identity;
use worldmesh_store::{Reply, Request, Store};
use worldmesh_testkit::Violations;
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

impl Cluster {
    /// The zones that are registered and have not ended.
    #[doc(hidden)]
    pub fn machines(&self) -> impl Iterator<Item = (ZoneId, &Zone)> {
        self.processes.iter().filter_map(|process| match &process.machine {
            Machine::Zone(zone) => Some((process.zone?, &**zone)),
            _ => None,
        })
    }

    fn running(&self, wanted: impl Fn(&Machine) -> bool) -> Vec<Node> {
        self.nodes().filter(|(_, process)| wanted(&process.machine)).map(|(node, _)| node).collect()
    }

    /// The orchestrators that have not ended.
    pub fn orchestrators(&self) -> Vec<Node> {
        self.running(|machine| matches!(machine, Machine::Orchestrator(_)))
    }

    /// The newest orchestrator that believes that it leads.
    pub fn leader(&self) -> Option<Node> {
        self.running(|machine| matches!(machine, Machine::Orchestrator(machine) if machine.leads())).pop()
    }

    /// The gateways that have not ended.
    pub fn gateways(&self) -> Vec<Node> {
        self.running(|machine| matches!(machine, Machine::Gateway(_)))
    }

    /// The zone processes that have not ended, whether or not they are registered.
    pub fn zones(&self) -> Vec<Node> {
        self.running(|machine| matches!(machine, Machine::Zone(_)))
    }

    /// The process of this zone, unless it has ended.
    pub fn zone(&self, id: ZoneId) -> Option<Node> {
        self.zones().into_iter().find(|node| self.processes[node.0].zone == Some(id))
    }

    /// Every entity that a live zone ran in its last tick, in id order.
    pub fn entities(&self) -> Vec<Entity> {
        let mut found = Vec::new();
        let live = self.nodes().filter_map(|(node, process)| match &process.machine {
            Machine::Zone(machine) => Some((self.live_id(node)?, machine)),
            _ => None,
        });
        for (zone, machine) in live {
            found.extend(machine.owned().map(|owned| {
                let (Identity { id, kind, space, generation, .. }, catalog) =
                    (owned.identity, machine.catalog().expect("it is running").clone());
                (generation, Entity { id, zone, space, kind, words: owned.words, catalog })
            }));
        }
        // One that was just handed off is in its sender's last tick, and perhaps already in its receiver's.
        found.sort_by_key(|(generation, entity)| (entity.id, std::cmp::Reverse(*generation)));
        found.dedup_by(|older, newer| older.1.id == newer.1.id && older.0.handed_off() == newer.0);
        found.into_iter().map(|(_, entity)| entity).collect()
    }

    /// The entity with this id, unless it is parked, gone or without a live owner.
    pub fn entity(&self, id: EntityId) -> Option<Entity> {
        self.entities().into_iter().find(|entity| entity.id == id)
    }

    /// A bot's avatar as its zone has it, once the bot has seen it.
    pub fn avatar(&self, bot: BotId) -> Option<Entity> {
        self.entity(self.client(bot).avatar()?.id())
    }

    /// The zones that are running, have a place in the cell map, and are not on their way out.
    pub fn ready_zones(&self) -> Vec<ZoneId> {
        self.machines().filter(|(_, machine)| machine.is_ready()).map(|(zone, _)| zone).collect()
    }

    /// How each zone that has exited did so.
    #[doc(hidden)]
    pub fn exits(&self) -> Vec<Result<(), String>> {
        self.processes.iter().filter_map(|process| process.exit.clone()).collect()
    }

    /// What the leading orchestrator would tell `status`. It is empty if none leads.
    #[doc(hidden)]
    pub fn status(&self) -> StatusResponse {
        match self.leader().map(|leader| &self.processes[leader.0]) {
            Some(Process { machine: Machine::Orchestrator(leader), clock, .. }) => {
                leader.status(clock.read(self.now()))
            }
            _ => StatusResponse::default(),
        }
    }

    /// The version of the cell map in the store.
    #[doc(hidden)]
    pub fn stored_map_version(&mut self) -> u64 {
        match self.store.execute(&Request::ReadMap) {
            Ok(Reply::Map(map)) => map.version,
            other => unreachable!("a store in memory always has a map: {other:?}"),
        }
    }

    /// The handoffs that the checkers have seen, and after how many of them the entity missed a tick.
    #[doc(hidden)]
    pub fn handoffs(&self) -> (u64, u64) {
        (self.judge.ownership.handoffs, self.judge.ownership.late_handoffs)
    }

    /// What the checkers and the bots have found so far.
    pub fn violations(&self) -> Violations {
        let mut violations = self.judge.violations.clone();
        self.players().for_each(|(_, player)| violations.merge(player.bot.violations()));
        violations
    }

    /// The first thing that game code did wrong in each zone: a panic, or a call that was undone because it wrote a
    /// value out of range, used an undeclared type or the like. `cx.refuse()` is no mistake.
    pub fn mistakes(&self) -> Vec<String> {
        self.judge.mistakes.iter().map(|(zone, mistake)| format!("in zone {zone}, {mistake}")).collect()
    }

    /// How many messages and topic events the running zones have dropped, for want of room or of a link.
    pub fn dropped_messages(&self) -> u64 {
        self.machines().map(|(_, zone)| zone.dropped_messages()).sum()
    }

    /// A hash of everything that has happened, and when. Equal runs have equal hashes, on any machine.
    pub fn trace_hash(&self) -> u64 {
        self.judge.hash
    }
}
