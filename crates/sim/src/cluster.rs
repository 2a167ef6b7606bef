//! The cluster: its processes, and the loop that runs them.

use crate::judge::Judge;
use crate::network::{Happening, Name, Network, Payload};
use crate::probe::Probe;
use crate::process::{Clock, Machine, Process};
use crate::sabotage::{self, Sabotage};
use crate::{Node, Options};
use std::sync::Arc;
use std::time::Duration;
use worldmesh_gateway::Gateway;
use worldmesh_model::{Rng, Time, ZoneId};
use worldmesh_orchestrator::Orchestrator;
use worldmesh_store::MemoryStore;
use worldmesh_zone_server::game::Rules;
use worldmesh_zone_server::{CallTracker, Config, Watchdog, Zone};

/// What a true wall clock reads at virtual time zero.
const UNIX_AT_START: Duration = Duration::from_secs(1_800_000_000);

/// A store, and any number of orchestrators, gateways, zones and bots.
pub struct Cluster {
    pub(crate) rules: Arc<Rules>,
    pub(crate) options: Options,
    pub(crate) network: Network,
    #[doc(hidden)]
    pub store: MemoryStore,
    pub(crate) store_is_down: bool,
    pub(crate) store_loss: f64,
    /// By node.
    pub(crate) processes: Vec<Process>,
    pub(crate) judge: Judge,
    /// The sender and receiver of the last handoff to be sent, until it is taken.
    pub(crate) last_handoff: Option<(Node, ZoneId)>,
    #[doc(hidden)]
    pub probe: Probe,
    /// Counts the builds of the game that have been deployed.
    pub(crate) build: u64,
    pub(crate) sabotage: Option<Sabotage>,
    /// Whether the zones that start can be sabotaged.
    pub(crate) allows_sabotage: bool,
}

impl Cluster {
    /// Records a violation that a benchmark has found.
    #[doc(hidden)]
    pub fn add_violation(&mut self, violation: String) {
        self.judge.violations.add(violation);
    }

    /// A cluster with an empty store, one orchestrator, one gateway, and no zones yet.
    pub fn new(rules: Arc<Rules>, options: Options) -> Self {
        let judge = Judge::new(rules.catalog().clone());
        Self::with_store(rules, options, MemoryStore::default(), Time::ZERO, judge)
    }

    fn with_store(rules: Arc<Rules>, options: Options, store: MemoryStore, now: Time, judge: Judge) -> Self {
        let network = Network::new(now, Rng::from_parts(&[options.seed, now.as_micros() as u64]));
        let (store_is_down, store_loss, processes, last_handoff) = Default::default();
        let mut cluster = Self {
            rules,
            options,
            network,
            store,
            store_is_down,
            store_loss,
            processes,
            judge,
            last_handoff,
            probe: Probe::default(),
            build: 1,
            sabotage: None,
            allows_sabotage: false,
        };
        let (clock, _) = cluster.new_clock();
        cluster.start(Machine::None, clock);
        cluster.check_keepalives();
        cluster.add_orchestrator();
        cluster.add_gateway();
        cluster
    }

    /// Ends every process where it stands, bots too, and starts a cluster of `rules`, with no zones yet, on the
    /// store that they leave.
    pub fn restart(self, rules: Arc<Rules>) -> Self {
        let (violations, build) =
            (self.violations(), self.build + u64::from(!Arc::ptr_eq(&rules, &self.rules)));
        let judge = Judge::new(rules.catalog().clone()).after(self.judge, violations);
        Self { build, ..Self::with_store(rules, self.options, self.store, self.network.now, judge) }
    }

    /// What the store's clock reads, which is true.
    pub(crate) fn unix_us(&self) -> u64 {
        (UNIX_AT_START + self.network.now).as_micros() as u64
    }

    /// The clock of a process that starts now, and what its wall clock reads.
    fn new_clock(&mut self) -> (Clock, Duration) {
        let (Options { clock_skew, clock_drift, .. }, rng) = (&self.options, &mut self.network.rng);
        let rate = (1e6 * (1.0 + clock_drift * rng.range(-1.0..1.0))).round() as u32;
        let wall = UNIX_AT_START + self.network.now + clock_skew.mul_f64(2.0 * rng.unit()) - *clock_skew;
        (Clock { started: self.network.now, rate, ahead: Duration::ZERO }, wall)
    }

    pub(crate) fn start(&mut self, machine: Machine, clock: Clock) -> Node {
        let node = Node(self.processes.len());
        self.processes.push(Process::new(machine, clock));
        self.drain(node);
        node
    }

    /// Starts another orchestrator, which stands by if one leads.
    pub fn add_orchestrator(&mut self) -> Node {
        let (clock, wall) = self.new_clock();
        let orchestrator = Orchestrator::new(wall, self.network.rng.bits());
        self.start(Machine::Orchestrator(orchestrator.into()), clock)
    }

    /// Starts another gateway.
    pub fn add_gateway(&mut self) -> Node {
        let (clock, _) = self.new_clock();
        let gateway = Gateway::new(self.processes.len().to_string(), self.options.pacing);
        let node = self.start(Machine::Gateway(gateway.into()), clock);
        self.keep_dialling(node, Name::Orchestrator, None);
        node
    }

    /// Starts `count` more zones.
    pub fn add_zones(&mut self, count: usize) {
        for _ in 0..count {
            let ((clock, unix_at_start), address) = (self.new_clock(), self.processes.len().to_string());
            // The world must not depend on how many processes have drawn numbers before.
            let entropy = Rng::from_parts(&[self.options.seed]).bits();
            let calls = Arc::new(CallTracker::default());
            let config = Config {
                address,
                unix_at_start,
                entropy,
                pacing: self.options.pacing,
                stopwatch: if self.probe.is_on() {
                    worldmesh_telemetry::stopwatch
                } else {
                    crate::work::stopwatch
                },
                metrics: Default::default(),
                build: self.build,
                calls: calls.clone(),
                before_call: self.allows_sabotage.then_some(sabotage::before_call),
            };
            let node = self.start(Machine::Zone(Zone::new(self.rules.clone(), config).into()), clock);
            self.processes[node.0].watchdog = Some(Watchdog::new(calls, self.rules.clone(), self.build));
        }
    }

    /// Has the zones and bots that start from now on run another build of the game. Those that are running carry on.
    pub fn deploy(&mut self, rules: Arc<Rules>) {
        self.build += u64::from(!Arc::ptr_eq(&rules, &self.rules));
        self.rules = rules;
    }

    /// Ends a process, whose host then closes its streams. Clients get no such word.
    pub(crate) fn end_process(&mut self, node: Node) {
        let is_gateway = matches!(self.processes[node.0].machine, Machine::Gateway(_));
        let ends = self
            .network
            .streams
            .iter()
            .flat_map(|(number, stream)| stream.ends.iter().map(move |end| (*number, end)));
        let closed = ends
            .filter(|(_, end)| end.node == node && !(is_gateway && matches!(end.name, Name::Accepted(_))));
        for number in closed.map(|(number, _)| number).collect::<Vec<_>>() {
            self.network.send(number, node, &self.options.server_delay, Payload::Down);
        }
        self.erase(node);
    }

    pub(crate) fn erase(&mut self, node: Node) {
        let process = &mut self.processes[node.0];
        process.machine = Machine::None;
        (process.paused, process.busy, process.links, process.dials, process.requests) = Default::default();
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = (Node, &Process)> {
        self.processes.iter().enumerate().map(|(index, process)| (Node(index), process))
    }

    /// The virtual time since the first cluster on this store started.
    pub fn now(&self) -> Duration {
        self.network.now
    }

    /// The store, to read or to damage.
    #[doc(hidden)]
    pub fn store(&mut self) -> &mut MemoryStore {
        &mut self.store
    }

    /// Lets virtual time pass.
    pub fn run_for(&mut self, duration: Duration) {
        let until = self.network.now + duration;
        while let Some((node, happening)) = self.network.next(until) {
            self.happen(node, happening);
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

    pub(crate) fn happen(&mut self, node: Node, happening: Happening) {
        let (now, process) = (self.network.now, &mut self.processes[node.0]);
        self.judge.trace(now, node, &happening);
        match (happening, &mut process.paused) {
            (Happening::Keepalives, _) => return self.check_keepalives(),
            (Happening::StoreRequest { call, awaited }, _) => {
                return self.store_receives(node, &call, awaited);
            }
            // An alarm that was brought forward leaves its earlier setting in the queue.
            (Happening::Wake, _) if process.alarm.take_if(|at| *at == now).is_none() => return,
            (Happening::Wake | Happening::Arrive(.., Payload::Datagram(_)), Some(_)) => return,
            (happening, Some(backlog)) => return backlog.push(happening),
            (Happening::Hung(strike, give_up_at), None) => self.record_hang(node, strike, give_up_at),
            (Happening::Slow(until), None) => self.wait_for_slow_tick(node, until),
            (Happening::Worked(took), None) => self.end_work(node, took),
            (happening, None) if let Some(backlog) = &mut process.busy => {
                return backlog.extend((!matches!(happening, Happening::Wake)).then_some(happening));
            }
            (Happening::Wake, None) => self.wake(node),
            (Happening::Dial(name), None) => self.dial(node, name),
            (Happening::Arrive(number, name, payload), None) => self.arrive(node, number, name, payload),
            (Happening::StoreReply(lane, outcome), None) => self.store_replies(node, lane, *outcome),
        }
        self.drain(node);
    }

    /// Carries out what a node asks for, and sets its alarm.
    pub(crate) fn drain(&mut self, node: Node) {
        if self.processes[node.0].busy.is_some() {
            return;
        }
        while self.obey(node) {}
        let (now, process) = (self.network.now, &mut self.processes[node.0]);
        let wake_at = match &process.machine {
            Machine::Orchestrator(orchestrator) => orchestrator.poll_timeout(),
            Machine::Gateway(gateway) => Some(gateway.poll_timeout(process.clock.read(now))),
            Machine::Zone(zone) => zone.poll_timeout(process.clock.read(now)),
            Machine::Bot(player) => player.wake_at(),
            Machine::Watcher(_) | Machine::None => None,
        };
        if let Some(at) = wake_at.map(|at| process.clock.when(at).max(now))
            && process.alarm.is_none_or(|set| at < set)
        {
            process.alarm = Some(at);
            self.network.schedule(at, node, Happening::Wake);
        }
    }
}
