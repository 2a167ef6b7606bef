//! The zones' benchmarks: real zones on the simulator's network and store, timed in real CPU time.
//!
//! Measured: every event and timeout that a zone handles, which is the work of its own thread. Not measured: what
//! runs on other threads or in other processes, which is protobuf, sockets, the store and the subscriber.

mod checks;
mod memory;
mod report;

pub use crate::games::Wandering;
pub use report::Report;

use crate::games::{self, World};
use crate::process;
use std::time::Duration;
use worldmesh_model::Tick;
use worldmesh_model::clock::Pacing;
use worldmesh_sim::measure::{Measure, SubscriberMode};
use worldmesh_sim::{Cluster, Options, Violations};

/// Time enough for a subscriber to be sent a world of 100,000 entities. A larger one gets as much for each such part.
const WARM_UP: Duration = Duration::from_secs(2);
/// Two rounds of loose saves.
const MEASURED_TICKS: u64 = 300;
/// For the largest world to be claimed, or shared out.
const WAIT_LIMIT: Duration = Duration::from_secs(180);
/// A world counts as shared out once no zone has more than this many times the mean, and a second has passed with no
/// zone's entities changing by more than a hundredth.
const EVEN: f64 = 1.3;
const SECOND: Duration = Duration::from_secs(1);

/// Runs `world` on this many zones, which with `grow` start as one. Ticks take no virtual time, so every one is run and
/// nothing is shed, however slow the machine. `progress` is told what is going on.
pub fn wandering(world: Wandering, zones: u32, grow: bool, mut progress: impl FnMut(String)) -> Report {
    let mut run = Run::start(world.world(), if grow { 1 } else { zones }, &mut progress);
    if grow {
        run.grow_to(zones as usize);
    }
    run.pause_balancing();
    run.measure(TickTime::Zero)
}

/// Has two zones hand `rate` entities a second to each other. A tick takes as much virtual time as it took CPU time, so
/// the zones pace their handoffs, and miss ticks, as they would on a core each.
pub fn handoffs(rate: u32, mut progress: impl FnMut(String)) -> Report {
    let mut run = Run::start(games::shuttling(rate), 2, &mut progress);
    run.pause_balancing();
    let zones = run.cluster.ready_zones();
    for cell in &run.world.cells {
        let zone = if cell.x < 0 { zones.first() } else { zones.last() };
        run.cluster.pin(*cell, *zone.expect("the zones have loaded the world")).expect("the zone is open");
    }
    run.cluster.run_for(3 * SECOND);
    run.measure(TickTime::CpuTime)
}

/// How much virtual time a tick takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TickTime {
    Zero,
    CpuTime,
}

struct Run<'a> {
    world: World,
    cluster: Cluster,
    /// Those that the benchmark finds itself. The cluster has its own.
    violations: Violations,
    /// The process's memory before there was a world.
    resident_at_start: Option<u64>,
    progress: &'a mut dyn FnMut(String),
}

impl<'a> Run<'a> {
    fn start(world: World, zones: u32, progress: &'a mut dyn FnMut(String)) -> Self {
        // A zone that shed its saves would look cheaper than it is.
        let pacing = Pacing { sheds: false, ..Pacing::default() };
        let mut cluster =
            Cluster::new(world.rules.clone(), Options { pacing, check: false, ..Options::default() });
        cluster.start_profiling();
        let mut run = Self {
            world,
            cluster,
            violations: Violations::default(),
            resident_at_start: process::resident(),
            progress,
        };
        run.cluster.add_zones(zones as usize);
        let rows = run.world.entities;
        run.wait_for("loading the world", |cluster| {
            cluster.stored().rows().filter(|row| row.owner.is_some()).count() == rows
                && cluster.ready_zones().len() == zones as usize
        });
        run
    }

    /// `done` is asked once a second.
    fn wait_for(&mut self, what: &str, mut done: impl FnMut(&Cluster) -> bool) {
        let began = self.cluster.now();
        while !done(&self.cluster) {
            let waited = self.cluster.now() - began;
            if waited >= WAIT_LIMIT {
                return self.violations.add(format!("{what} did not end"));
            }
            (self.progress)(format!("{what}: {} s", waited.as_secs()));
            self.cluster.run_for(SECOND);
        }
    }

    fn grow_to(&mut self, zones: usize) {
        self.cluster.run_for(WARM_UP);
        self.cluster.add_zones(zones - 1);
        let mean = self.world.entities as f64 / zones as f64;
        let mut before = Vec::new();
        self.wait_for("sharing out the world", |cluster| {
            let now: Vec<_> = cluster.zone_machines().map(|zone| zone.entities()).collect();
            let steady =
                now.len() == before.len() && now.iter().zip(&before).all(|(a, b)| a.abs_diff(*b) <= a / 100);
            before = now;
            steady && before.iter().all(|entities| *entities as f64 <= EVEN * mean)
        });
    }

    fn pause_balancing(&mut self) {
        self.cluster.pause_balancing(true).expect("the orchestrator leads");
    }

    /// The last tick that any zone has run.
    fn tick(&self) -> Tick {
        self.cluster
            .profile()
            .timings
            .iter()
            .rev()
            .take(256)
            .map(|timing| timing.tick)
            .max()
            .unwrap_or_default()
    }

    fn warm_up(&mut self) {
        self.cluster.run_for(WARM_UP * self.world.entities.div_ceil(100_000) as u32);
    }

    fn measure(mut self, tick_time: TickTime) -> Report {
        (self.progress)("warming up".to_owned());
        self.cluster.set_ticks_take_time(tick_time == TickTime::CpuTime);
        self.cluster.add_subscriber(&self.world.cells, SubscriberMode::AcknowledgeOnly);
        self.warm_up();
        let saved = checks::fingerprints(self.cluster.stored());
        // Reading the store has cooled the caches, which the first tick after it would pay for.
        let ticks = self.tick() + 3..self.tick() + 3 + MEASURED_TICKS;
        // A zone that lags has until then to run the last of them.
        let until = self.cluster.now() + SECOND * (MEASURED_TICKS / self.tick_rate() + 1) as u32;
        self.wait_for("measuring", |cluster| cluster.now() >= until);
        self.cluster.set_ticks_take_time(false);

        (self.progress)("checking".to_owned());
        let memory = self.resident_at_start.and_then(|start| memory::without(self.cluster.stored(), start));
        let mirrors = self.cluster.status().zones.iter().map(|zone| zone.mirrors as usize).sum();
        let mut report = Report::of(self.cluster.profile(), ticks.clone(), &self.world, mirrors, memory);
        self.check_saves(&saved);
        if tick_time == TickTime::Zero {
            self.check_ticks(ticks);
        }
        self.check_feeds();
        self.cluster.check_owners();
        self.violations.merge(&self.cluster.violations());
        report.violations = self.violations.count;
        report.problems = self.violations.examples;
        report
    }

    fn tick_rate(&self) -> u64 {
        self.world.rules.catalog().settings().tick_rate.into()
    }
}
