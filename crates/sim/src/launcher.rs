//! Makes new processes, from the build of the game that is deployed and the cluster's options.

use crate::bot::BotDriver;
use crate::clock::{Clock, unix_time};
use crate::machine::Machine;
use crate::node::Node;
use crate::options::Options;
use crate::process::Process;
use crate::scheduler::Scheduler;
use crate::subscriber::{FeedSubscriber, SubscriberMode};
use crate::{bug, work};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::Behaviour;
use worldmesh_game::api::Rules;
use worldmesh_gateway::Gateway;
use worldmesh_model::{Cell, Rng, Time};
use worldmesh_orchestrator::Orchestrator;
use worldmesh_testkit::Bot;
use worldmesh_zone_server::{CallTracker, Config, Watchdog, Zone};

/// More than one, so that storms meet what passes between them.
const GATEWAY_SHARDS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

pub(crate) struct Launcher {
    rules: Arc<Rules>,
    options: Options,
    /// Counts the builds of the game that have been deployed.
    build: u64,
    /// What new zones time their calls with.
    stopwatch: fn() -> Duration,
    /// Whether new zones have the hook that an injected bug needs.
    allows_bugs: bool,
}

impl Launcher {
    pub(crate) fn new(rules: Arc<Rules>, options: Options) -> Self {
        Self { rules, options, build: 1, stopwatch: work::stopwatch, allows_bugs: false }
    }

    /// The launcher of a cluster of `rules` that follows this one's.
    pub(crate) fn restarted(mut self, rules: Arc<Rules>) -> Self {
        self.deploy(rules);
        Self { build: self.build, ..Self::new(self.rules, self.options) }
    }

    pub(crate) fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    /// As the cluster was started. The network has the present delays.
    pub(crate) fn options(&self) -> &Options {
        &self.options
    }

    pub(crate) fn deploy(&mut self, rules: Arc<Rules>) {
        if !Arc::ptr_eq(&rules, &self.rules) {
            self.build += 1;
        }
        self.rules = rules;
    }

    pub(crate) fn allow_bugs(&mut self) {
        self.allows_bugs = true;
    }

    pub(crate) fn use_real_stopwatch(&mut self) {
        self.stopwatch = worldmesh_telemetry::stopwatch;
    }

    /// The clock of a server that starts now, and what its wall clock reads.
    fn server_clock(&self, scheduler: &mut Scheduler) -> (Clock, Duration) {
        let now = scheduler.now();
        let drift = self.options.clock_drift * scheduler.rng().range(-1.0..1.0);
        let skew = self.options.clock_skew;
        let wall = unix_time(now) + skew.mul_f64(2.0 * scheduler.rng().unit()) - skew;
        (Clock::new(now, drift), wall)
    }

    /// The store's node, which runs no state machine.
    pub(crate) fn store(&self, scheduler: &mut Scheduler) -> Process {
        let (clock, _) = self.server_clock(scheduler);
        Process::new(Node::STORE, Machine::None, clock)
    }

    pub(crate) fn orchestrator(&self, node: Node, scheduler: &mut Scheduler) -> Process {
        let (clock, wall) = self.server_clock(scheduler);
        let orchestrator = Orchestrator::new(wall, scheduler.rng().bits());
        Process::new(node, Machine::Orchestrator(orchestrator.into()), clock)
    }

    pub(crate) fn gateway(&self, node: Node, scheduler: &mut Scheduler) -> Process {
        let (clock, _) = self.server_clock(scheduler);
        let gateway = Gateway::new(node.address(), self.options.pacing, GATEWAY_SHARDS);
        Process::new(node, Machine::Gateway(gateway.into()), clock)
    }

    pub(crate) fn zone(&self, node: Node, scheduler: &mut Scheduler) -> Process {
        let (clock, unix_at_start) = self.server_clock(scheduler);
        let calls = Arc::new(CallTracker::default());
        let config = Config {
            address: node.address(),
            unix_at_start,
            // The world must not depend on how many processes have drawn numbers before.
            entropy: Rng::from_parts(&[self.options.seed]).bits(),
            pacing: self.options.pacing,
            stopwatch: self.stopwatch,
            metrics: Default::default(),
            build: self.build,
            calls: calls.clone(),
            before_call: self.allows_bugs.then_some(bug::before_call),
        };
        let zone = Zone::new(self.rules.clone(), config);
        let watchdog = Watchdog::new(calls, self.rules.clone(), self.build);
        Process::new(node, Machine::Zone(zone.into()), clock).with_watchdog(watchdog)
    }

    pub(crate) fn bot(&self, node: Node, account: &str, behaviour: Box<dyn Behaviour>) -> Process {
        let schema = self.rules.catalog().schema().clone();
        let mut bot =
            Bot::new(schema, account, behaviour).expect("the schema was compiled before").keeping_events();
        if self.options.lockstep {
            bot = bot.in_lockstep();
        }
        let clock = Clock::new(Time::ZERO, self.options.client_clock_drift);
        Process::new(node, Machine::Bot(BotDriver::new(bot).into()), clock)
    }

    pub(crate) fn subscriber(&self, node: Node, now: Time, cells: &[Cell], mode: SubscriberMode) -> Process {
        let subscriber = FeedSubscriber::new(self.rules.catalog().clone(), cells, mode);
        Process::new(node, Machine::Subscriber(subscriber.into()), Clock::new(now, 0.0))
    }
}
