//! Measures the zones for a benchmark: the real CPU time of each call that a zone's own thread would make, and what
//! comes out. It is off in every other run, where no real clock may be read.

use crate::Node;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{Tick, Time};
use worldmesh_proto::zone::v1::transfer::Body;
use worldmesh_store::Request;
use worldmesh_telemetry::CpuClock;
use worldmesh_zone_server::Output;

/// One tick of one zone.
#[derive(Clone, Copy, Debug)]
pub struct Lap {
    pub zone: Node,
    pub tick: Tick,
    /// In virtual time.
    pub began: Time,
    /// Since the zone's previous tick ended, so with the events and the commit in between.
    pub cpu: Duration,
    /// Those that it still owned afterwards.
    pub entities: usize,
}

/// What all zones sent about one tick.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub handoffs: usize,
    pub commits: usize,
    pub rows: usize,
    /// To gateways.
    pub feed_bytes: usize,
}

#[derive(Debug, Default)]
pub struct Probe {
    clock: Option<CpuClock>,
    /// Whether a tick takes as much virtual time as it took CPU time, as if each zone had a core of its own.
    pub takes_time: bool,
    since_tick: BTreeMap<Node, Duration>,
    pub laps: Vec<Lap>,
    pub sent: BTreeMap<Tick, Sent>,
}

impl Probe {
    pub fn on() -> Self {
        Self { clock: Some(CpuClock::start()), ..Self::default() }
    }

    pub fn is_on(&self) -> bool {
        self.clock.is_some()
    }

    /// Charges `call` to a zone's next tick.
    pub fn time<R>(&mut self, zone: Node, call: impl FnOnce() -> R) -> R {
        let Some(clock) = &mut self.clock else { return call() };
        clock.lap();
        let outcome = call();
        let took = clock.lap();
        *self.since_tick.entry(zone).or_default() += took;
        outcome
    }

    /// A zone has run a tick. Gives the virtual time that this takes.
    pub fn ticked(&mut self, zone: Node, tick: Tick, began: Time, entities: usize) -> Duration {
        let Some(cpu) = self.since_tick.remove(&zone) else { return Duration::ZERO };
        self.laps.push(Lap { zone, tick, began, cpu, entities });
        if self.takes_time { cpu } else { Duration::ZERO }
    }

    pub fn count(&mut self, output: &Output) {
        match output {
            _ if !self.is_on() => {}
            Output::Store(_, request) if let Request::Commit(commit) = &**request => {
                let sent = self.sent.entry(commit.tick).or_default();
                (sent.commits, sent.rows) = (sent.commits + 1, sent.rows + commit.writes.len());
            }
            Output::Peer(_, frame) => {
                for transfer in &frame.transfers {
                    if let Some(Body::Handoff(handoff)) = &transfer.body {
                        self.sent.entry(Tick(handoff.tick)).or_default().handoffs += 1;
                    }
                }
            }
            Output::Gateway(_, batch) => {
                self.sent.entry(Tick(batch.tick)).or_default().feed_bytes += batch.records.len()
            }
            _ => {}
        }
    }
}
