//! The way to the store, on which a request or its reply can be lost, or turn up long after it was given up.

use crate::network::Happening;
use crate::{Cluster, Node};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_orchestrator::StoreTag;
use worldmesh_store::{Reply, Request, Store, StoreError};

/// How long a caller takes to give up on a store that it cannot reach.
const GIVE_UP: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(1200);
/// The share of lost requests that are only late.
const LATE_SHARE: f64 = 0.15;
/// How much later a request that was given up can still arrive.
const LATE: Range<Duration> = Duration::ZERO..Duration::from_secs(3);

impl Cluster {
    pub(crate) fn ask_store(&mut self, node: Node, tag: Option<StoreTag>, request: Arc<Request>) {
        self.processes[node.0].requests.push_back((tag, request));
        if self.processes[node.0].requests.len() == 1 {
            self.start_request(node);
        }
    }

    fn start_request(&mut self, node: Node) {
        let Some((_, request)) = self.processes[node.0].requests.front().cloned() else { return };
        if self.network.is_cut(node, Node::STORE) || self.store_is_down || self.store_loses() {
            if !self.store_is_down && self.network.rng.chance(LATE_SHARE) {
                self.network.schedule_within(
                    &LATE,
                    node,
                    Happening::StoreRequest { request, awaited: false },
                );
            }
            return self.give_up(node);
        }
        let delay = self.store_delay(node);
        self.network.schedule_within(&delay, node, Happening::StoreRequest { request, awaited: true });
    }

    fn store_delay(&self, node: Node) -> Range<Duration> {
        self.processes[node.0].store_delay.as_ref().unwrap_or(&self.options.store_delay).clone()
    }

    fn store_loses(&mut self) -> bool {
        self.store_loss > 0.0 && self.network.rng.chance(self.store_loss)
    }

    fn give_up(&mut self, node: Node) {
        let failure = Err(StoreError::Unavailable("the simulator lost the request or its reply".to_owned()));
        self.network.schedule_within(&GIVE_UP, node, Happening::StoreReply(Box::new(failure)));
    }

    /// It takes effect whatever has become of its sender.
    pub(crate) fn store_receives(&mut self, node: Node, request: &Request, awaited: bool) {
        let before = self.judge.before_request(request, &self.store);
        let outcome = self.store.execute(request);
        self.judge.store_answered(request, before, &outcome, awaited);
        if !awaited {
            return;
        }
        if self.network.is_cut(Node::STORE, node) || self.store_is_down || self.store_loses() {
            return self.give_up(node);
        }
        let delay = self.store_delay(node);
        self.network.schedule_within(&delay, node, Happening::StoreReply(outcome.into()));
    }

    pub(crate) fn store_replies(&mut self, node: Node, outcome: Result<Reply, StoreError>) {
        // The request is let go of first, so that it is its sender who frees it, as in a real process.
        if let Some(tag) = self.processes[node.0].requests.pop_front().map(|(tag, _)| tag) {
            self.start_request(node);
            self.show_reply(node, tag, outcome);
        }
    }
}
