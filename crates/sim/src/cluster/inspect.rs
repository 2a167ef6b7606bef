//! The API for looking at a cluster: its processes, its entities, its store, and what the checkers have found.

use super::Cluster;
use crate::checkers::{Counts, SentHandoff};
use crate::entity::{Entity, entities_of};
use crate::node::{BotId, Node};
use crate::outside::{self, Emitted};
use std::sync::Arc;
use worldmesh_game::api::{Audit, Rules};
use worldmesh_model::{EntityId, ZoneId};
use worldmesh_proto::control::v1::StatusResponse;
use worldmesh_store::MemoryStore;
use worldmesh_testkit::Violations;

impl Cluster {
    /// The build of the game that is deployed.
    pub(crate) fn rules(&self) -> &Arc<Rules> {
        self.launcher.rules()
    }

    /// The orchestrators that have not ended.
    pub fn orchestrators(&self) -> Vec<Node> {
        self.processes.orchestrators()
    }

    /// The newest orchestrator that believes that it leads.
    pub fn leader(&self) -> Option<Node> {
        self.processes.leader()
    }

    /// The gateways that have not ended.
    pub fn gateways(&self) -> Vec<Node> {
        self.processes.gateways()
    }

    /// The zone processes that have not ended, whether or not they are registered.
    pub fn zones(&self) -> Vec<Node> {
        self.processes.zones()
    }

    pub(crate) fn servers(&self) -> Vec<Node> {
        [self.orchestrators(), self.gateways(), self.zones()].concat()
    }

    /// The process of this zone, unless it has ended.
    pub fn zone(&self, id: ZoneId) -> Option<Node> {
        self.processes.running_zone(id)
    }

    pub(crate) fn zone_id(&self, node: Node) -> Option<ZoneId> {
        self.processes[node].zone_id()
    }

    /// Whether the process runs and is not paused.
    pub(crate) fn responds(&self, node: Node) -> bool {
        self.processes[node].responds()
    }

    /// Whether `node` is a zone whose commits the store would take.
    pub(crate) fn can_commit(&self, node: Node) -> bool {
        self.zone_id(node).is_some_and(|zone| self.store.contents().is_alive(zone))
            && !self.checkers.is_outdated(node)
    }

    /// The zones that are running, have a place in the cell map, and are not on their way out.
    pub fn ready_zones(&self) -> Vec<ZoneId> {
        self.processes.registered_zones().filter(|(.., zone)| zone.is_ready()).map(|(_, id, _)| id).collect()
    }

    /// How each zone that has exited did so.
    #[doc(hidden)]
    pub fn exits(&self) -> Vec<Result<(), String>> {
        self.processes.exits()
    }

    /// What the leading orchestrator would tell `status`. It is empty if none leads.
    #[doc(hidden)]
    pub fn status(&self) -> StatusResponse {
        let Some(leader) = self.leader() else { return StatusResponse::default() };
        let process = &self.processes[leader];
        process.orchestrator().expect("only orchestrators lead").status(process.local_time(self.now()))
    }

    /// How many messages and topic events the running zones have dropped, for want of room or of a link.
    pub fn dropped_messages(&self) -> u64 {
        self.processes.registered_zones().map(|(.., zone)| zone.dropped_messages()).sum()
    }

    /// Every entity that a live zone ran in its last tick, in id order.
    pub fn entities(&self) -> Vec<Entity> {
        let live = self.processes.registered_zones().filter(|(node, ..)| self.can_commit(*node));
        entities_of(live.map(|(_, id, zone)| (id, zone)))
    }

    /// The entity with this id, unless it is parked, gone or without a live owner.
    pub fn entity(&self, id: EntityId) -> Option<Entity> {
        self.entities().into_iter().find(|entity| entity.id == id)
    }

    /// A bot's avatar as its zone has it, once the bot has seen it.
    pub fn avatar(&self, bot: BotId) -> Option<Entity> {
        self.entity(self.client(bot).avatar()?.id())
    }

    /// The store, to read or to damage.
    #[doc(hidden)]
    pub fn store(&mut self) -> &mut MemoryStore {
        self.store.contents_mut()
    }

    /// How many batches of logins have reached the store.
    #[doc(hidden)]
    pub fn login_requests(&self) -> u64 {
        self.store.login_requests()
    }

    /// The world's epoch, which changes with each rollback.
    pub fn epoch(&self) -> u64 {
        self.store.contents().epoch()
    }

    /// The version of the cell map in the store.
    #[doc(hidden)]
    pub fn stored_map_version(&mut self) -> u64 {
        self.store.map_version()
    }

    /// Every event that the game has emitted, in the order in which followers get them.
    pub fn emitted(&mut self) -> Vec<Emitted> {
        outside::emitted_events(self.store.contents())
    }

    /// Audits the store as it is now, and counts what is wrong among the violations. It holds at any moment.
    pub fn audit(&mut self) -> Audit {
        if let Some(difference) = self.store.compare_with_real() {
            let violation = format!("the real store differs from the one in memory: {difference}");
            self.add_violation(violation);
        }
        self.checkers.audit(self.launcher.rules(), self.store.contents_mut())
    }

    /// What the checkers and the bots have found so far.
    pub fn violations(&self) -> Violations {
        let mut violations = self.checkers.violations().clone();
        for (_, driver) in self.processes.bots() {
            violations.merge(driver.bot().violations());
        }
        violations
    }

    pub(crate) fn add_violation(&mut self, violation: String) {
        self.checkers.add_violation(violation);
    }

    pub(crate) fn merge_violations(&mut self, found: &Violations) {
        self.checkers.merge_violations(found);
    }

    /// Adds to `found` each way in which a playing bot's view differs from a world at rest.
    pub(crate) fn find_stale_views(&self, found: &mut Violations) {
        for (_, client) in self.playing_clients() {
            self.checkers.check_view(client, found);
        }
    }

    /// The first thing that game code did wrong in each zone: a panic, or a call that was undone because it wrote a
    /// value out of range, used an undeclared type or the like. `cx.refuse()` is no mistake.
    pub fn mistakes(&self) -> Vec<String> {
        self.checkers.mistakes()
    }

    pub(crate) fn counts(&self) -> Counts {
        self.checkers.counts()
    }

    /// The handoffs that the checkers have seen, and after how many of them the entity missed a tick.
    #[doc(hidden)]
    pub fn handoffs(&self) -> (u64, u64) {
        let counts = self.counts();
        (counts.handoffs, counts.late_handoffs)
    }

    /// The last handoff that was sent since this was last called.
    pub(crate) fn take_last_handoff(&mut self) -> Option<SentHandoff> {
        self.checkers.take_last_handoff()
    }

    /// A hash of everything that has happened, and when. Equal runs have equal hashes, on any machine.
    pub fn trace_hash(&self) -> u64 {
        self.checkers.trace_hash()
    }
}
