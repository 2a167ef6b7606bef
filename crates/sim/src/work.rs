//! Work that takes virtual time. A server is busy for as long as its tick says, and hears nothing meanwhile.

use crate::network::Happening;
use crate::process::Machine;
use crate::{Cluster, Node};
use std::cell::Cell;
use std::time::Duration;
use worldmesh_telemetry::TickCost;

thread_local! {
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// What each call is to seem to take, and the sum of that so far.
    static PER_CALL: Cell<(Duration, Duration)> = const { Cell::new((Duration::ZERO, Duration::ZERO)) };
}

/// Makes the calling game code take this much virtual time, as if it had worked for that long. Otherwise it takes
/// none. That is how a test gives the balancer something to measure, overloads a zone, or has a handler hang.
pub fn spend(time: Duration) {
    SPENT.set(SPENT.get() + time);
    crate::sabotage::watch(time);
}

/// All that was spent so far.
pub(crate) fn spent() -> Duration {
    SPENT.get()
}

/// Has the stopwatch show the cost of entities in their calls, where a real zone's would find it.
pub(crate) fn show_in_each_call(cost: Duration) {
    PER_CALL.set((cost, PER_CALL.get().1));
}

/// A zone reads it before and after each call that it times.
pub(crate) fn stopwatch() -> Duration {
    let (each, sum) = PER_CALL.get();
    PER_CALL.set((each, sum + each));
    SPENT.get() + sum
}

impl Cluster {
    /// Makes each snapshot take a gateway this much virtual time.
    #[doc(hidden)]
    pub fn set_snapshot_cost(&mut self, gateway: Node, cost: Duration) {
        self.processes[gateway.0].snapshot_cost = cost;
    }

    /// A server has begun a tick that takes this long.
    pub(crate) fn work(&mut self, node: Node, took: Duration) {
        if took.is_zero() {
            return self.end_work(node, took);
        }
        self.processes[node.0].busy = Some(Vec::new());
        self.watch_tick(node, took);
        self.network.schedule(self.now() + took, node, Happening::Worked(took));
    }

    pub(crate) fn end_work(&mut self, node: Node, took: Duration) {
        let process = &mut self.processes[node.0];
        let (now, spent) = (process.clock.read(self.network.now), TickCost { took, cpu: took });
        match &mut process.machine {
            Machine::Zone(zone) => {
                self.probe.time(node, || zone.handle(now, worldmesh_zone_server::Event::Spent(spent)))
            }
            Machine::Gateway(gateway) => gateway.handle(now, worldmesh_gateway::Event::Spent(spent)),
            _ => {}
        }
        if let Some(backlog) = process.busy.take() {
            self.drain(node);
            backlog.into_iter().for_each(|happening| self.happen(node, happening));
        }
    }
}
