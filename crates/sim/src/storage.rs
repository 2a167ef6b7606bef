//! The way to the store, on which a request or its reply can be lost, or turn up long after it was given up.

use crate::network::Happening;
use crate::{Cluster, Node};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_orchestrator::{StoreLane, StoreTag};
use worldmesh_store::{Reply, Request, Store, StoreError, WriteStamp};

/// How long a caller takes to give up on a store that it cannot reach.
const GIVE_UP: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(1200);
/// The share of lost requests that are only late.
const LATE_SHARE: f64 = 0.15;
/// How much later a request that was given up can still arrive.
const LATE: Range<Duration> = Duration::ZERO..Duration::from_secs(3);

/// One request of a server.
#[derive(Clone)]
pub(crate) struct StoreCall {
    /// An orchestrator's.
    pub(crate) tag: Option<StoreTag>,
    pub(crate) stamp: Option<WriteStamp>,
    pub(crate) request: Arc<Request>,
}

impl StoreCall {
    fn lane(&self) -> usize {
        usize::from(self.tag.is_some_and(|tag| tag.lane() == StoreLane::Logins))
    }
}

impl Cluster {
    pub(crate) fn ask_store(&mut self, node: Node, call: StoreCall) {
        let lane = call.lane();
        self.processes[node.0].requests[lane].push_back(call);
        if self.processes[node.0].requests[lane].len() == 1 {
            self.start_request(node, lane);
        }
    }

    fn start_request(&mut self, node: Node, lane: usize) {
        let Some(call) = self.processes[node.0].requests[lane].front().cloned() else { return };
        if !self.reaches_store(node) {
            if !self.store_is_down && self.network.rng.chance(LATE_SHARE) {
                self.network.schedule_within(&LATE, node, Happening::StoreRequest { call, awaited: false });
            }
            return self.give_up(node, lane);
        }
        let delay = self.store_delay(node);
        self.network.schedule_within(&delay, node, Happening::StoreRequest { call, awaited: true });
    }

    pub(crate) fn reaches_store(&mut self, node: Node) -> bool {
        !(self.network.is_cut(node, Node::STORE) || self.store_is_down || self.store_loses())
    }

    fn store_delay(&self, node: Node) -> Range<Duration> {
        self.processes[node.0].store_delay.as_ref().unwrap_or(&self.options.store_delay).clone()
    }

    fn store_loses(&mut self) -> bool {
        self.store_loss > 0.0 && self.network.rng.chance(self.store_loss)
    }

    fn give_up(&mut self, node: Node, lane: usize) {
        let failure = Err(StoreError::Unavailable("the simulator lost the request or its reply".to_owned()));
        self.network.schedule_within(&GIVE_UP, node, Happening::StoreReply(lane, Box::new(failure)));
    }

    /// Runs a request now, under the checkers' eyes.
    pub(crate) fn execute(
        &mut self,
        stamp: Option<WriteStamp>,
        request: &Request,
        awaited: bool,
    ) -> Result<Reply, StoreError> {
        self.store.set_clock(self.unix_us());
        let (before, epoch) = (self.judge.before_request(request, &self.store), self.store.epoch());
        let outcome = self.store.execute_stamped(stamp, request);
        self.judge.store_answered(request, before, &outcome, awaited, &self.store);
        if self.store.epoch() != epoch && epoch != 0 {
            self.note_new_epoch();
        }
        outcome
    }

    /// It takes effect whatever has become of its sender.
    pub(crate) fn store_receives(&mut self, node: Node, call: &StoreCall, awaited: bool) {
        let outcome = self.execute(call.stamp, &call.request, awaited);
        if awaited && matches!(outcome, Ok(Reply::Committed(_) | Reply::Registered(..))) {
            self.judge.outdated.remove(&node);
        }
        if !awaited {
            return;
        }
        if self.network.is_cut(Node::STORE, node) || self.store_is_down || self.store_loses() {
            return self.give_up(node, call.lane());
        }
        let delay = self.store_delay(node);
        self.network.schedule_within(&delay, node, Happening::StoreReply(call.lane(), outcome.into()));
    }

    pub(crate) fn store_replies(&mut self, node: Node, lane: usize, outcome: Result<Reply, StoreError>) {
        // The request is let go of first, so that it is its sender who frees it, as in a real process.
        if let Some(tag) = self.processes[node.0].requests[lane].pop_front().map(|call| call.tag) {
            self.start_request(node, lane);
            self.judge.operations.replied(self.network.now, node, &outcome);
            self.show_reply(node, tag, outcome);
        }
    }
}
