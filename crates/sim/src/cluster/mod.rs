//! The cluster, which owns the simulator's parts and passes events between them.
//!
//! `event_loop.rs` has all of that routing. The other files here are the API, grouped as a test uses it.

mod bots;
mod event_loop;
mod faults;
mod inspect;
mod measure;
mod operate;
mod who;

pub use faults::Replica;
pub use measure::Measure;
pub use who::Who;

use crate::bug::Bug;
use crate::checkers::Checkers;
use crate::launcher::Launcher;
use crate::network::Network;
use crate::node::Node;
use crate::options::Options;
use crate::payload::Link;
use crate::process::Processes;
use crate::profiler::Profiler;
use crate::scheduler::Scheduler;
use crate::store::SimulatedStore;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_game::api::Rules;
use worldmesh_model::Time;
use worldmesh_store::{MemoryStore, Store};

/// A store, and any number of orchestrators, gateways, zones and bots.
pub struct Cluster {
    scheduler: Scheduler,
    launcher: Launcher,
    processes: Processes,
    network: Network,
    store: SimulatedStore,
    checkers: Checkers,
    profiler: Profiler,
    injected_bug: Option<Bug>,
}

impl Cluster {
    /// A cluster with an empty store, one orchestrator, one gateway, and no zones yet.
    pub fn new(rules: Arc<Rules>, options: Options) -> Self {
        let network = Network::new(options.server_delay.clone(), options.clients.clone());
        let store = SimulatedStore::new(MemoryStore::default(), options.store_delay.clone());
        let checkers = Checkers::new(rules.catalog().clone());
        Self::boot(Time::ZERO, Launcher::new(rules, options), network, store, checkers)
    }

    /// Ends every process where it stands, bots too, and starts a cluster of `rules`, with no zones yet, on the
    /// store that they leave.
    pub fn restart(self, rules: Arc<Rules>) -> Self {
        let now = self.now();
        let violations = self.violations();
        let checkers = self.checkers.restarted(rules.catalog().clone(), violations);
        Self::boot(
            now,
            self.launcher.restarted(rules),
            self.network.restarted(),
            self.store.restarted(),
            checkers,
        )
    }

    fn boot(
        now: Time,
        launcher: Launcher,
        network: Network,
        store: SimulatedStore,
        checkers: Checkers,
    ) -> Self {
        let mut cluster = Self {
            scheduler: Scheduler::new(launcher.options().seed, now),
            launcher,
            processes: Processes::default(),
            network,
            store,
            checkers,
            profiler: Profiler::default(),
            injected_bug: None,
        };
        let store_process = cluster.launcher.store(&mut cluster.scheduler);
        cluster.start_process(store_process);
        cluster.network.check_keep_alives(&cluster.processes, &mut cluster.scheduler);
        cluster.add_orchestrator();
        cluster.add_gateway();
        cluster
    }

    /// Erases a real store, and has it run beside the one in memory. No time may have passed yet.
    pub(crate) fn run_beside(&mut self, store: Box<dyn Store>) {
        self.store.run_beside(store);
    }

    pub(crate) fn has_real_store(&self) -> bool {
        self.store.has_real_store()
    }

    /// Starts another orchestrator, which stands by if one leads.
    pub fn add_orchestrator(&mut self) -> Node {
        let process = self.launcher.orchestrator(self.processes.next_node(), &mut self.scheduler);
        self.start_process(process)
    }

    /// Starts another gateway.
    pub fn add_gateway(&mut self) -> Node {
        let process = self.launcher.gateway(self.processes.next_node(), &mut self.scheduler);
        let node = self.start_process(process);
        self.network.keep_dialling(node, Link::Orchestrator, None, &mut self.scheduler);
        node
    }

    /// Starts `count` more zones.
    pub fn add_zones(&mut self, count: usize) {
        for _ in 0..count {
            let process = self.launcher.zone(self.processes.next_node(), &mut self.scheduler);
            self.start_process(process);
        }
    }

    /// The virtual time since the first cluster on this store started.
    pub fn now(&self) -> Duration {
        self.scheduler.now()
    }

    /// Lets virtual time pass.
    pub fn run_for(&mut self, duration: Duration) {
        let until = self.now() + duration;
        while let Some((node, event)) = self.scheduler.advance(until) {
            if let Some(event) = self.network.carry(node, event) {
                self.handle(node, event);
            }
        }
    }

    /// Runs until `done`, which is asked every 10 ms, or until `limit` has passed. Returns whether it is done.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let until = self.now() + limit;
        while !done(self) {
            if self.now() >= until {
                return false;
            }
            self.run_for(Duration::from_millis(10));
        }
        true
    }
}
