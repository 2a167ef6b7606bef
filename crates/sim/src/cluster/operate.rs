//! The API for what operators and outside programs do. Apart from a restore, none of it counts as a fault.

use super::{Cluster, Who};
use crate::node::Node;
use crate::outside;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_game::api::{Recipient, Rules};
use worldmesh_model::{Cell, EntityId, Message, Time, ZoneId, to_words};
use worldmesh_orchestrator::{Edit, Observation, Orchestrator, Refusal};
use worldmesh_proto::control::v1::DryRunResponse;
use worldmesh_store::{Address, Receipt, Reply, Request};

/// As long as the real servers and the real `drain` allow by default.
const SIGNAL_WITHIN: Duration = Duration::from_secs(5);
const DRAIN_WITHIN: Duration = Duration::from_secs(60);
const NO_ZONE: &str = "that process is not a zone, or has yet to register";

impl Cluster {
    /// Has the zones and bots that start from now on run another build of the game. Those that are running carry on.
    pub fn deploy(&mut self, rules: Arc<Rules>) {
        self.launcher.deploy(rules);
    }

    /// Sends a zone or a gateway SIGTERM: it gives away its entities or clients, and exits.
    pub fn terminate(&mut self, server: impl Who) {
        self.signal_stop(server.node(self), SIGNAL_WITHIN);
    }

    /// Has a zone commit everything and exit at once, as when its time for draining is up.
    #[doc(hidden)]
    pub fn stop_zone(&mut self, zone: ZoneId) {
        if let Some(node) = self.zone(zone) {
            self.signal_stop(node, Duration::ZERO);
        }
    }

    fn signal_stop(&mut self, server: Node, within: Duration) {
        if self.processes[server].signal_stop(self.scheduler.now(), within) {
            self.flush(server);
        }
    }

    /// Calls the orchestrator at `node` with the time by its clock, if it responds.
    fn ask_orchestrator<T>(
        &mut self,
        node: Node,
        call: impl FnOnce(&mut Orchestrator, Time) -> T,
    ) -> Option<T> {
        if !self.responds(node) {
            return None;
        }
        let local = self.processes[node].local_time(self.now());
        let answer = call(self.processes[node].orchestrator_mut()?, local);
        self.flush(node);
        Some(answer)
    }

    fn ask_leader<T>(
        &mut self,
        call: impl FnOnce(&mut Orchestrator, Time) -> Result<T, Refusal>,
    ) -> Result<T, String> {
        match self.leader().and_then(|leader| self.ask_orchestrator(leader, call)) {
            Some(answer) => answer.map_err(|refusal| refusal.to_string()),
            None => Err("no orchestrator leads".to_owned()),
        }
    }

    /// Does what the `drain` command does, without waiting.
    pub fn drain_zone(&mut self, zone: impl Who) -> Result<(), String> {
        let zone = zone.zone_id(self).ok_or(NO_ZONE)?;
        self.ask_leader(|leader, now| leader.drain(now, zone, DRAIN_WITHIN))
    }

    /// Keeps a cell with a zone. Like the next two, it takes effect once the store has it.
    pub fn pin(&mut self, cell: Cell, zone: impl Who) -> Result<(), String> {
        let zone = zone.zone_id(self).ok_or(NO_ZONE)?;
        self.ask_leader(|leader, now| leader.edit(now, 0, Edit::Pin(cell, Some(zone))))
    }

    /// Gives a pinned cell back to the balancer.
    pub fn unpin(&mut self, cell: Cell) -> Result<(), String> {
        self.ask_leader(|leader, now| leader.edit(now, 0, Edit::Unpin(cell)))
    }

    /// Stops cells from moving for the sake of load, or lets them again.
    pub fn pause_balancing(&mut self, paused: bool) -> Result<(), String> {
        self.ask_leader(|leader, now| leader.edit(now, 0, Edit::Pause(paused)))
    }

    /// What the balancer would do now.
    #[doc(hidden)]
    pub fn dry_run(&mut self) -> Result<DryRunResponse, String> {
        self.ask_leader(|leader, now| Ok(leader.dry_run(now)))
    }

    /// What an orchestrator's console would show, if that process responds. A real one is asked twice a second.
    #[doc(hidden)]
    pub fn observe(&mut self, orchestrator: Node) -> Option<Observation> {
        self.ask_orchestrator(orchestrator, |orchestrator, now| orchestrator.observe(now))
    }

    /// Does what `quarantine release` does: lets every entity back, and switches every handler on. It unlocks
    /// every row first, since a release waits for locks.
    pub fn release_all(&mut self) {
        self.store.contents_mut().unlock_all();
        self.execute(None, &Request::Release(None), true).expect("a release is never refused");
    }

    /// Kills every server, and replaces the store with a backup of it, as when a world moves to another database. It is a
    /// violation if an audit can tell the two apart.
    pub fn restore(&mut self) {
        for server in self.servers() {
            self.crash(server);
        }
        let mut before = self.audit();
        self.store.set_clock(self.now());
        if !before.has_world {
            return;
        }
        before.parked -= self.store.woken_by_restore();
        self.store.replace_with_backup();
        self.checkers.epoch_changed(self.now(), self.zones());
        let after = self.audit();
        if after != before {
            self.add_violation(format!("P2: a backup of {before:?} was restored as {after:?}"));
        }
    }

    /// Sends an `outside` message, as the outside API does. A repeat with the same `key` sends nothing. Gives the receiver.
    pub fn send_from_outside<'a, M: Message>(
        &mut self,
        key: &str,
        to: impl Into<Recipient<'a>>,
        message: M,
    ) -> Result<EntityId, String> {
        let to = to.into().address(self.rules().catalog().schema())?;
        match self.post_order(key, worldmesh_zone_server::store_address(to), M::ID, &to_words(&message))? {
            Receipt::New(receiver) | Receipt::Repeat(receiver) | Receipt::Dead(receiver, _) => Ok(receiver),
            Receipt::Conflict => Err(format!("the key {key:?} was used for another message")),
            Receipt::NoReceiver => Err("there is no such entity".to_owned()),
        }
    }

    pub(crate) fn post_order(
        &mut self,
        key: &str,
        to: Address,
        message: u16,
        words: &[u64],
    ) -> Result<Receipt, String> {
        let request = outside::order_request(self.rules().catalog(), self.now(), key, to, message, words)?;
        match self.execute(None, &request, false).map_err(|error| error.to_string())? {
            Reply::Posted(receipt) => Ok(receipt),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }
}
