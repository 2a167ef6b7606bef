//! The cluster, its event loop, and what a test can do to it.

use crate::Options;
use crate::clients::Player;
use crate::judge::Judge;
use crate::network::{Happening, Network, Node};
use crate::servers::ZoneNode;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_gateway::Gateway;
use worldmesh_model::{Rng, Time, ZoneId};
use worldmesh_orchestrator::Orchestrator;
use worldmesh_store::{MemoryStore, Store};
use worldmesh_zone_server::game::Rules;
use worldmesh_zone_server::{Config, Event, Zone};

/// What every wall clock reads at virtual time zero.
const UNIX_AT_START: Duration = Duration::from_secs(1_800_000_000);

/// How long after a fault seams are excused: a little longer than a gateway holds an entity still.
const AFTERMATH: Duration = Duration::from_secs(6);

/// An orchestrator, a gateway, a store, and any number of zones and bots.
pub struct Cluster {
    pub(crate) rules: Arc<Rules>,
    pub(crate) options: Options,
    pub(crate) network: Network,
    pub(crate) store: MemoryStore,
    pub(crate) orchestrator: Orchestrator,
    pub(crate) gateway: Gateway,
    pub(crate) zones: Vec<ZoneNode>,
    pub(crate) players: Vec<Player>,
    pub(crate) judge: Judge,
    /// When each node is next woken.
    alarms: BTreeMap<Node, Time>,
}

impl Cluster {
    /// A cluster with an empty store, and no zones yet.
    pub fn new(rules: Arc<Rules>, options: Options) -> Self {
        Self::with_store(rules, options, MemoryStore::default(), Time::ZERO)
    }

    fn with_store(rules: Arc<Rules>, options: Options, store: MemoryStore, now: Time) -> Self {
        let mut cluster = Self {
            network: Network::new(Rng::from_parts(&[options.seed, now.as_micros() as u64])),
            store,
            orchestrator: Orchestrator::new(UNIX_AT_START),
            gateway: Gateway::new(options.pacing),
            zones: Vec::new(),
            players: Vec::new(),
            judge: Judge::new(rules.catalog().clone()),
            alarms: BTreeMap::new(),
            rules,
            options,
        };
        cluster.network.now = now;
        cluster.network.dial(Node::Gateway, Node::Orchestrator);
        [Node::Orchestrator, Node::Gateway].into_iter().for_each(|node| cluster.drain(node));
        cluster
    }

    /// Ends every process where it stands, and starts a cluster of `rules`, with no zones yet, on the store
    /// that they leave.
    pub fn restart(self, rules: Arc<Rules>) -> Self {
        let mut cluster = Self::with_store(rules, self.options, self.store, self.network.now);
        cluster.judge.violations = self.judge.violations;
        cluster
    }

    /// Starts `count` more zones.
    pub fn add_zones(&mut self, count: usize) {
        for index in self.zones.len()..self.zones.len() + count {
            let (address, entropy) = (index.to_string(), self.network.rng.bits());
            let config =
                Config { address, unix_at_start: UNIX_AT_START, entropy, pacing: self.options.pacing };
            self.zones.push(ZoneNode { zone: Zone::new(self.rules.clone(), config), id: None, exit: None });
            self.drain(Node::Zone(index));
        }
    }

    /// Asks a zone to commit everything and exit, as SIGTERM does.
    pub fn stop_zone(&mut self, zone: ZoneId) {
        if let Some(index) = self.zone_index(zone) {
            self.zones[index].zone.handle(self.network.now, Event::Stop);
            self.drain(Node::Zone(index));
        }
    }

    /// Breaks each link between servers with this probability. What is in flight on it is lost, and it is
    /// dialled again.
    pub fn break_links(&mut self, probability: f64) {
        for (a, b) in self.network.streams() {
            if !matches!(b, Node::Bot(_)) && self.network.rng.chance(probability) {
                self.network.cut(a, b);
                self.judge.faulty_until = self.network.now + AFTERMATH;
            }
        }
    }

    /// The virtual time since the first cluster on this store started.
    pub fn now(&self) -> Time {
        self.network.now
    }

    /// The store, to read or to damage.
    pub fn store(&mut self) -> &mut MemoryStore {
        &mut self.store
    }

    /// Lets virtual time pass.
    pub fn run_for(&mut self, duration: Duration) {
        let until = self.network.now + duration;
        while let Some(happening) = self.network.next(until) {
            if let Some(node) = self.happen(happening) {
                self.drain(node);
            }
        }
        self.network.now = until;
    }

    /// Runs until `done`, which is asked every 10 ms, or until `limit` has passed. Returns whether it is done.
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let until = self.network.now + limit;
        while !done(self) {
            if self.network.now >= until {
                return false;
            }
            self.run_for(Duration::from_millis(10));
        }
        true
    }

    /// Returns the node that may now have outputs.
    fn happen(&mut self, happening: Happening) -> Option<Node> {
        match happening {
            Happening::Wake(node) => {
                // An alarm that was brought forward leaves its earlier setting in the queue.
                self.alarms.get(&node).filter(|at| **at == self.network.now)?;
                self.alarms.remove(&node);
                self.wake(node);
                Some(node)
            }
            Happening::Dial(from, to) => {
                match to {
                    Node::Zone(index) if self.zones[index].exit.is_some() => {}
                    _ => self.network.open(from, to, &self.options.server_delay),
                }
                None
            }
            Happening::Arrive { from, to, payload, .. } => {
                self.arrive(from, to, payload);
                Some(to)
            }
            Happening::StoreRequest(node, tag, request) => {
                let outcome = self.store.execute(&request);
                self.judge.store_answered(&request, &outcome);
                self.network.schedule_within(
                    &self.options.store_delay,
                    Happening::StoreReply(node, tag, outcome.into()),
                );
                None
            }
            Happening::StoreReply(node, tag, outcome) => {
                self.store_reply(node, tag, *outcome);
                Some(node)
            }
        }
    }

    /// Carries out what a node asks for, and sets its alarm.
    pub(crate) fn drain(&mut self, node: Node) {
        let wake_at = match node {
            Node::Orchestrator => self.drain_orchestrator(),
            Node::Gateway => self.drain_gateway(),
            Node::Zone(index) => self.drain_zone(index),
            Node::Bot(index) => self.drain_bot(index),
        };
        if let Some(at) = wake_at.map(|at| at.max(self.network.now))
            && self.alarms.get(&node).is_none_or(|set| at < *set)
        {
            self.alarms.insert(node, at);
            self.network.schedule(at, Happening::Wake(node));
        }
    }
}
