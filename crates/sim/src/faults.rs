//! What a test can do to a cluster. A fault excuses seams until a while after [`Cluster::heal`], since
//! P5 is promised only without faults.

use crate::process::Machine;
use crate::{Cluster, Node, Who};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::EntityId;

impl Cluster {
    pub(crate) fn fault(&mut self) {
        self.judge.excuse_seams(self.network.now);
    }

    /// One that lasts until [`Self::heal`].
    pub(crate) fn lasting_fault(&mut self) {
        self.judge.faulty = true;
    }

    /// Kills a server, as SIGKILL does. Other servers see its links close.
    pub fn crash(&mut self, server: impl Who) {
        self.lasting_fault();
        self.end_process(server.node(self));
    }

    /// Loses a server's host. What it was sending is lost, and nobody is told.
    pub fn power_off(&mut self, server: impl Who) {
        self.lasting_fault();
        let server = server.node(self);
        self.network.bury(server);
        self.erase(server);
    }

    /// Freezes a process, as SIGSTOP does. Its clock runs on.
    pub fn pause(&mut self, node: impl Who) {
        self.lasting_fault();
        let node = node.node(self);
        self.processes[node.0].paused.get_or_insert_default();
    }

    /// Lets a paused process go on.
    pub fn unpause(&mut self, node: impl Who) {
        let node = node.node(self);
        if matches!(self.processes[node.0].machine, Machine::Bot(_)) && !self.wants_to_play(node) {
            return;
        }
        let Some(backlog) = self.processes[node.0].paused.take() else { return };
        // Its tick may come before it has read anything.
        if self.network.rng.chance(0.5) {
            self.wake(node);
        }
        self.drain(node);
        backlog.into_iter().for_each(|happening| self.happen(node, happening));
    }

    /// Stops everything from getting from one node to another, in that direction only.
    pub fn cut(&mut self, from: impl Who, to: impl Who) {
        self.lasting_fault();
        self.network.cut(from.node(self), to.node(self));
    }

    /// Undoes [`Self::cut`]. What was held up arrives, unless its link has timed out.
    pub fn mend(&mut self, from: impl Who, to: impl Who) {
        let cut = (from.node(self), to.node(self));
        self.network.mend(|from, to| (from, to) == cut);
    }

    /// Cuts a node off from all present nodes and the store, in both directions.
    pub fn isolate(&mut self, node: impl Who) {
        let node = node.node(self);
        for other in (0..self.processes.len()).map(Node) {
            self.cut(node, other);
            self.cut(other, node);
        }
    }

    /// Breaks each link between servers with this probability. What is in flight on it is lost, and it is
    /// dialled again.
    pub fn break_links(&mut self, probability: f64) {
        for number in self.network.streams.keys().copied().collect::<Vec<_>>() {
            let dialler = &self.processes[self.network.streams[&number].ends[0].node.0];
            if !matches!(dialler.machine, Machine::Bot(_)) && self.network.rng.chance(probability) {
                self.network.sever(number);
                self.fault();
            }
        }
    }

    /// Changes the one-way delay between servers.
    pub fn set_server_delay(&mut self, delay: Range<Duration>) {
        self.lasting_fault();
        self.options.server_delay = delay;
    }

    /// Takes the store away from everyone, or brings it back.
    pub fn set_store_down(&mut self, down: bool) {
        self.lasting_fault();
        self.store_is_down = down;
    }

    /// Loses this share of requests to the store, and of its replies. The caller cannot tell which, and some
    /// lost requests turn up seconds later.
    pub fn set_store_loss(&mut self, share: f64) {
        self.lasting_fault();
        self.store_loss = share;
    }

    /// Gives one server its own one-way delay to the store, or else the cluster's again.
    pub fn set_store_delay(&mut self, server: impl Who, delay: Option<Range<Duration>>) {
        self.lasting_fault();
        let server = server.node(self);
        self.processes[server.0].store_delay = delay;
    }

    /// Holds the lock on an entity's row, as an operator's open transaction would, or lets it go.
    pub fn set_row_locked(&mut self, entity: EntityId, locked: bool) {
        self.lasting_fault();
        self.store.set_locked(entity, locked);
    }

    /// Moves a process's monotonic clock forward.
    pub fn jump_clock(&mut self, node: impl Who, by: Duration) {
        let server = node.node(self);
        self.lasting_fault();
        self.processes[server.0].clock.ahead += by;
        if self.processes[server.0].answers() {
            self.drain(server);
        }
    }

    /// Ends every pause, cut and trouble of the store. It starts no process.
    pub fn heal(&mut self) {
        self.network.mend(|_, _| true);
        self.store.unlock_all();
        (self.store_is_down, self.store_loss, self.judge.faulty) = (false, 0.0, false);
        for node in (0..self.processes.len()).map(Node) {
            self.processes[node.0].store_delay = None;
            self.unpause(node);
        }
        self.fault();
    }
}
