//! The API for faults. P5 is promised only without them, so it is not checked from a fault until a while after
//! [`Cluster::heal`].

use super::{Cluster, Who};
use crate::bug::Bug;
use crate::checkers::Checkpoint;
use crate::network::Direction;
use crate::node::{BotId, Node};
use crate::options::Bottleneck;
use crate::store::StoreCopy;
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::EntityId;

/// The store as it was at one moment.
pub struct Replica {
    copy: StoreCopy,
    checkpoint: Checkpoint,
}

impl Cluster {
    /// Tells the checkers of a fault that is over at once.
    pub(crate) fn brief_fault(&mut self) {
        self.checkers.brief_fault(self.now());
    }

    /// Tells the checkers of a fault that lasts until [`Self::heal`].
    pub(crate) fn lasting_fault(&mut self) {
        self.checkers.lasting_fault();
    }

    /// Kills a server, as SIGKILL does. Other servers see its links close.
    pub fn crash(&mut self, server: impl Who) {
        self.lasting_fault();
        self.end_process(server.node(self));
    }

    /// Loses a server's host. What it was sending is lost, and nobody is told.
    pub fn power_off(&mut self, server: impl Who) {
        self.lasting_fault();
        let node = server.node(self);
        self.network.host_lost(node, &mut self.scheduler);
        self.store.disconnect(node);
        self.processes[node].end();
    }

    /// Freezes a process, as SIGSTOP does. Its clock runs on.
    pub fn pause(&mut self, node: impl Who) {
        self.lasting_fault();
        let node = node.node(self);
        self.processes[node].pause();
    }

    /// Lets a paused process go on.
    pub fn unpause(&mut self, node: impl Who) {
        let node = node.node(self);
        if self.processes[node].bot().is_some() && !self.network.is_dialling(node) {
            return;
        }
        let Some(backlog) = self.processes[node].unpause() else { return };
        // Its tick may come before it has read anything.
        if self.scheduler.rng().chance(0.5) {
            self.handle_timeout(node);
        }
        self.replay(node, backlog);
    }

    /// Moves a process's monotonic clock forward.
    pub fn jump_clock(&mut self, node: impl Who, by: Duration) {
        self.lasting_fault();
        let node = node.node(self);
        self.processes[node].jump_clock(by);
        if self.responds(node) {
            self.flush(node);
        }
    }

    /// Makes each of a server's ticks take this much more virtual time.
    pub(crate) fn set_tick_cost(&mut self, server: Node, cost: Duration) {
        self.processes[server].set_tick_cost(cost);
    }

    /// Makes each snapshot take a gateway this much virtual time.
    #[doc(hidden)]
    pub fn set_snapshot_cost(&mut self, gateway: Node, cost: Duration) {
        self.processes[gateway].set_snapshot_cost(cost);
    }

    /// Stops everything from getting from one node to another, in that direction only.
    pub fn cut(&mut self, from: impl Who, to: impl Who) {
        self.lasting_fault();
        self.network.cut(from.node(self), to.node(self));
    }

    /// Undoes [`Self::cut`]. What was held up arrives, unless its link has timed out.
    pub fn mend(&mut self, from: impl Who, to: impl Who) {
        self.network.heal_cut(from.node(self), to.node(self), &mut self.scheduler);
    }

    /// Cuts a node off from all present nodes and the store, in both directions.
    pub fn isolate(&mut self, node: impl Who) {
        self.lasting_fault();
        self.network.isolate(node.node(self));
    }

    /// Breaks each link between servers with this probability. What is in flight on it is lost, and it is
    /// dialled again.
    pub fn break_links(&mut self, probability: f64) {
        if self.network.break_server_links(probability, &self.processes, &mut self.scheduler) {
            self.brief_fault();
        }
    }

    /// Changes the one-way delay between servers.
    pub fn set_server_delay(&mut self, delay: Range<Duration>) {
        self.lasting_fault();
        self.network.set_server_delay(delay);
    }

    /// Slows what goes to a bot, or with `None` stops doing so. What is already queued arrives when it would have.
    ///
    /// # Panics
    /// If the rate is 0. For that, use [`Self::set_link_down`].
    pub fn set_downlink(&mut self, bot: BotId, bottleneck: Option<Bottleneck>) {
        self.network.set_bottleneck(bot.0, Direction::ToClient, bottleneck);
    }

    /// The same for what a bot sends.
    pub fn set_uplink(&mut self, bot: BotId, bottleneck: Option<Bottleneck>) {
        self.network.set_bottleneck(bot.0, Direction::FromClient, bottleneck);
    }

    /// Begins or ends an outage of a bot's link, in both directions and to every gateway. Datagrams are lost, and
    /// frames wait.
    pub fn set_link_down(&mut self, bot: BotId, down: bool) {
        self.lasting_fault();
        self.network.set_outage(bot.0, down, &mut self.scheduler);
    }

    /// The same for every bot that there is now.
    pub fn set_client_links_down(&mut self, down: bool) {
        for node in self.processes.nodes(|process| process.bot().is_some()) {
            self.set_link_down(BotId(node), down);
        }
    }

    /// Takes the store away from everyone, or brings it back.
    pub fn set_store_down(&mut self, down: bool) {
        self.lasting_fault();
        self.store.set_down(down);
    }

    /// Loses this share of requests to the store, and of its replies. The caller cannot tell which, and some
    /// lost requests turn up seconds later.
    pub fn set_store_loss(&mut self, share: f64) {
        self.lasting_fault();
        self.store.set_loss(share);
    }

    /// Gives one server its own one-way delay to the store, or else the cluster's again.
    pub fn set_store_delay(&mut self, server: impl Who, delay: Option<Range<Duration>>) {
        self.lasting_fault();
        self.store.set_delay(server.node(self), delay);
    }

    /// Holds the lock on an entity's row, as an operator's open transaction would, or lets it go.
    pub fn set_row_locked(&mut self, entity: EntityId, locked: bool) {
        self.lasting_fault();
        self.store.contents_mut().set_locked(entity, locked);
    }

    /// A replica of the store that gets nothing more from now on.
    pub fn replica(&self) -> Replica {
        Replica { copy: self.store.copy(), checkpoint: self.checkers.checkpoint() }
    }

    /// Promotes `replica` under the running servers. If it lacks anything that was acknowledged, the world rolls back.
    pub fn fail_over(&mut self, mut replica: Replica) {
        replica.copy.contents.take_over_from(self.store.contents());
        self.replace_store(replica);
    }

    /// The same with a dump of that moment, which is restored into a new database.
    #[doc(hidden)]
    pub fn restore_dump(&mut self, mut replica: Replica) {
        replica.copy.contents.replace_as_dump(self.store.contents());
        self.replace_store(replica);
    }

    /// The same with a copy of the store's disk, which nothing but the servers' stamps tells from the original.
    #[doc(hidden)]
    pub fn restore_disk(&mut self, mut replica: Replica) {
        replica.copy.contents.unlock_all();
        self.replace_store(replica);
    }

    fn replace_store(&mut self, replica: Replica) {
        self.checkers.store_goes_back(replica.checkpoint, self.store.contents(), self.processes.zone_ids());
        self.store.replace(replica.copy);
    }

    /// Lets [`Self::inject_bug`] reach the zones that start from now on.
    pub(crate) fn allow_bugs(&mut self) {
        self.launcher.allow_bugs();
    }

    pub(crate) fn inject_bug(&mut self, bug: Bug) {
        self.lasting_fault();
        self.injected_bug = Some(bug);
    }

    pub(crate) fn has_bug(&self) -> bool {
        self.injected_bug.is_some()
    }

    pub(crate) fn remove_bug(&mut self) -> Option<Bug> {
        self.injected_bug.take()
    }

    /// Ends every pause, cut, outage and trouble of the store. It starts no process.
    pub fn heal(&mut self) {
        self.network.heal_all(&mut self.scheduler);
        self.store.heal();
        self.checkers.end_lasting_faults();
        for node in self.processes.nodes(|_| true) {
            self.unpause(node);
        }
        self.brief_fault();
    }
}
