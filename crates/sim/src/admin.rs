//! What an operator does. None of it is a fault, so none of it excuses a seam.

use crate::process::Machine;
use crate::{Cluster, Node, Who};
use std::time::Duration;
use worldmesh_model::{Cell, Time, ZoneId};
use worldmesh_orchestrator::{Edit, Observation, Orchestrator, Refusal};
use worldmesh_proto::control::v1::DryRunResponse;

/// As long as the real servers and the real `drain` allow by default.
const SIGNAL_WITHIN: Duration = Duration::from_secs(5);
const DRAIN_WITHIN: Duration = Duration::from_secs(60);
const NO_ZONE: &str = "that process is not a zone, or has yet to register";

impl Cluster {
    /// Sends a zone or a gateway SIGTERM: it gives away its entities or clients, and exits.
    pub fn terminate(&mut self, server: impl Who) {
        self.signal(server.node(self), SIGNAL_WITHIN);
    }

    /// Has a zone commit everything and exit at once, as when its time for draining is up.
    #[doc(hidden)]
    pub fn stop_zone(&mut self, zone: ZoneId) {
        self.zone(zone).into_iter().for_each(|node| self.signal(node, Duration::ZERO));
    }

    fn signal(&mut self, server: Node, within: Duration) {
        let process = &mut self.processes[server.0];
        let (now, answers) = (process.clock.read(self.network.now), process.answers());
        match &mut process.machine {
            Machine::Zone(zone) if answers => zone.handle(now, worldmesh_zone_server::Event::Stop(within)),
            Machine::Gateway(gateway) if answers => {
                gateway.handle(now, worldmesh_gateway::Event::Stop(within))
            }
            _ => return,
        }
        self.drain(server);
    }

    fn ask_leader<T>(
        &mut self,
        call: impl FnOnce(&mut Orchestrator, Time) -> Result<T, Refusal>,
    ) -> Result<T, String> {
        let leader =
            self.leader().filter(|node| self.processes[node.0].answers()).ok_or("no orchestrator leads")?;
        let process = &mut self.processes[leader.0];
        let Machine::Orchestrator(orchestrator) = &mut process.machine else {
            unreachable!("only orchestrators lead")
        };
        let outcome = call(orchestrator, process.clock.read(self.network.now));
        self.drain(leader);
        outcome.map_err(|refusal| refusal.to_string())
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

    /// What an orchestrator's console would show, if that process answers. A real one is asked twice a second.
    #[doc(hidden)]
    pub fn observe(&mut self, orchestrator: Node) -> Option<Observation> {
        let process = Some(&mut self.processes[orchestrator.0]).filter(|process| process.answers())?;
        let Machine::Orchestrator(machine) = &mut process.machine else { return None };
        let observation = machine.observe(process.clock.read(self.network.now));
        self.drain(orchestrator);
        Some(observation)
    }

    /// What the balancer would do now.
    #[doc(hidden)]
    pub fn dry_run(&mut self) -> Result<DryRunResponse, String> {
        self.ask_leader(|leader, now| Ok(leader.dry_run(now)))
    }
}
