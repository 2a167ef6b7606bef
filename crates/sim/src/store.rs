//! The simulated store: a store in memory, and the unreliable way to it. A request or its reply can be lost, and a
//! request can arrive long after its caller gave up.

use crate::clock::unix_time;
use crate::network::Network;
use crate::node::Node;
use crate::payload::{Caller, StoreCall, StoreConnection};
use crate::real_store::{History, RealStore, Step};
use crate::scheduler::{Event, Scheduler};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{MemoryStore, Reply, Request, Store, StoreError, StoredRow, WriteStamp, backup};

/// How long a caller takes to give up on a store that it cannot reach.
const GIVE_UP_AFTER: Range<Duration> = Duration::from_millis(1)..Duration::from_millis(1200);
/// The share of lost requests that are only late.
const LATE_SHARE: f64 = 0.15;
/// How long such a request takes to arrive.
const LATE_BY: Range<Duration> = Duration::ZERO..Duration::from_secs(3);

/// The store as it was at one moment.
pub(crate) struct StoreCopy {
    pub(crate) contents: MemoryStore,
    history: History,
}

/// A request that the store has answered.
#[derive(Debug)]
pub struct StoreExchange {
    /// When, in virtual time.
    pub at: Duration,
    /// The request.
    pub request: Request,
    /// Its answer.
    pub reply: Reply,
}

pub(crate) struct SimulatedStore {
    contents: MemoryStore,
    real: Option<RealStore>,
    /// One way.
    delay: Range<Duration>,
    /// For the servers whose delay differs from that.
    own_delays: BTreeMap<Node, Range<Duration>>,
    is_down: bool,
    /// The share of requests that are lost, and of replies.
    loss: f64,
    /// The unanswered calls on each connection. Only the first of each has been sent.
    queues: BTreeMap<(Node, StoreConnection), VecDeque<StoreCall>>,
    login_requests: u64,
    /// `None` unless they are being recorded.
    pub(crate) exchanges: Option<Vec<StoreExchange>>,
}

impl SimulatedStore {
    pub(crate) fn new(contents: MemoryStore, delay: Range<Duration>) -> Self {
        Self {
            contents,
            real: None,
            delay,
            own_delays: BTreeMap::new(),
            is_down: false,
            loss: 0.0,
            queues: BTreeMap::new(),
            login_requests: 0,
            exchanges: None,
        }
    }

    /// The same contents, with no connections and no faults on the way.
    pub(crate) fn restarted(self) -> Self {
        Self { real: self.real, ..Self::new(self.contents, self.delay) }
    }

    /// Erases `store`, and from now on gives it every request too. Nothing may have been written yet.
    pub(crate) fn run_beside(&mut self, store: Box<dyn Store>) {
        self.real = Some(RealStore::new(store));
    }

    pub(crate) fn has_real_store(&self) -> bool {
        self.real.is_some()
    }

    /// How the real store has differed from the one in memory, if there is one and it has.
    pub(crate) fn compare_with_real(&mut self) -> Option<&str> {
        let real = self.real.as_mut()?;
        real.compare(&mut self.contents);
        real.difference()
    }

    pub(crate) fn copy(&self) -> StoreCopy {
        let history = self.real.as_ref().map(|real| real.history().clone()).unwrap_or_default();
        StoreCopy { contents: self.contents.clone(), history }
    }

    pub(crate) fn replace(&mut self, StoreCopy { contents, history }: StoreCopy) {
        self.contents = contents;
        if let Some(real) = &mut self.real {
            real.replace(history);
        }
    }

    /// The sender of a request will not see its reply. If it was a commit, the sender's connection has missed it.
    pub(crate) fn reply_is_lost(&mut self, request: &Request) {
        if let Request::Commit(commit) = request {
            self.contents.forget(commit.zone);
            if let Some(real) = &mut self.real {
                real.forget(commit.zone);
            }
        }
    }

    pub(crate) fn contents(&self) -> &MemoryStore {
        &self.contents
    }

    pub(crate) fn contents_mut(&mut self) -> &mut MemoryStore {
        &mut self.contents
    }

    pub(crate) fn set_down(&mut self, is_down: bool) {
        self.is_down = is_down;
    }

    pub(crate) fn set_loss(&mut self, share: f64) {
        self.loss = share;
    }

    pub(crate) fn set_delay(&mut self, node: Node, delay: Option<Range<Duration>>) {
        match delay {
            Some(delay) => self.own_delays.insert(node, delay),
            None => self.own_delays.remove(&node),
        };
    }

    /// Ends every fault.
    pub(crate) fn heal(&mut self) {
        self.contents.unlock_all();
        self.own_delays.clear();
        self.is_down = false;
        self.loss = 0.0;
    }

    /// The store's clock keeps true time.
    pub(crate) fn set_clock(&mut self, now: Time) {
        self.contents.set_clock(unix_time(now).as_micros() as u64);
    }

    pub(crate) fn execute(
        &mut self,
        now: Time,
        stamp: Option<WriteStamp>,
        request: &Request,
    ) -> Result<Reply, StoreError> {
        self.set_clock(now);
        if let Request::Login(_) = request {
            self.login_requests += 1;
        }
        let outcome = self.contents.execute_stamped(stamp, request);
        if let Some(real) = &mut self.real {
            real.execute(self.contents.host(), stamp, request, &outcome);
        }
        if let (Some(exchanges), Ok(reply)) = (&mut self.exchanges, &outcome) {
            exchanges.push(StoreExchange { at: now, request: request.clone(), reply: reply.clone() });
        }
        outcome
    }

    pub(crate) fn login_requests(&self) -> u64 {
        self.login_requests
    }

    /// Sends a call, once the earlier ones on its connection are answered.
    pub(crate) fn submit(
        &mut self,
        node: Node,
        call: StoreCall,
        network: &Network,
        scheduler: &mut Scheduler,
    ) {
        let queue = self.queues.entry((node, call.connection())).or_default();
        queue.push_back(call.clone());
        if queue.len() == 1 {
            self.send_request(node, call, network, scheduler);
        }
    }

    fn send_request(&self, node: Node, call: StoreCall, network: &Network, scheduler: &mut Scheduler) {
        if self.gets_through(node, Node::STORE, network, scheduler) {
            return scheduler.schedule_within(
                self.delay_of(node),
                node,
                Event::StoreRequest { call, awaited: true },
            );
        }
        let connection = call.connection();
        if !self.is_down && scheduler.rng().chance(LATE_SHARE) {
            scheduler.schedule_within(&LATE_BY, node, Event::StoreRequest { call, awaited: false });
        }
        give_up(node, connection, scheduler);
    }

    pub(crate) fn send_reply(
        &mut self,
        node: Node,
        call: &StoreCall,
        outcome: Result<Reply, StoreError>,
        network: &Network,
        scheduler: &mut Scheduler,
    ) {
        let connection = call.connection();
        if self.gets_through(Node::STORE, node, network, scheduler) {
            scheduler.schedule_within(
                self.delay_of(node),
                node,
                Event::StoreReply(connection, outcome.into()),
            );
        } else {
            self.reply_is_lost(&call.request);
            give_up(node, connection, scheduler);
        }
    }

    /// A reply has reached a node, so its next call is sent. Returns whom the reply is for, unless the process has ended.
    pub(crate) fn complete(
        &mut self,
        node: Node,
        connection: StoreConnection,
        network: &Network,
        scheduler: &mut Scheduler,
    ) -> Option<Caller> {
        let queue = self.queues.get_mut(&(node, connection))?;
        // The request is dropped here, so that it is its sender who frees it, as in a real process.
        let caller = queue.pop_front()?.caller;
        if let Some(next) = queue.front().cloned() {
            self.send_request(node, next, network, scheduler);
        }
        Some(caller)
    }

    /// Forgets the calls of a process that has ended. One that is on its way still takes effect.
    pub(crate) fn disconnect(&mut self, node: Node) {
        self.queues.retain(|(caller, _), _| *caller != node);
    }

    /// Draws whether one request to the store, or one reply from it, arrives.
    pub(crate) fn gets_through(
        &self,
        from: Node,
        to: Node,
        network: &Network,
        scheduler: &mut Scheduler,
    ) -> bool {
        !(network.is_cut(from, to) || self.is_down || self.loss > 0.0 && scheduler.rng().chance(self.loss))
    }

    fn delay_of(&self, node: Node) -> &Range<Duration> {
        self.own_delays.get(&node).unwrap_or(&self.delay)
    }

    /// How many parked entities a restore wakes, since it sorts all mail: what was deferred, and what a zone had
    /// posted and not yet sorted.
    pub(crate) fn woken_by_restore(&self) -> u64 {
        let receivers: BTreeSet<_> = self.contents.mail().map(|mail| mail.to).collect();
        let can_wake =
            |stored: &StoredRow| stored.parked && stored.login.0 == 0 && stored.quarantine.is_none();
        receivers.iter().filter_map(|id| self.contents.row(*id)).filter(can_wake).count() as u64
    }

    /// Exports the world, and imports it into a new database that replaces this one.
    pub(crate) fn replace_with_backup(&mut self) {
        let mut restored = MemoryStore::default();
        restored.replace_as_dump(&self.contents);
        let mut file = Vec::new();
        backup::export(&mut self.contents, &mut file, |_| {}).expect("nothing in memory fails");
        backup::import(&mut restored, &file[..], |_| {}).expect("nothing in memory fails");
        let history = vec![Step::Import(restored.host(), file).into()];
        self.replace(StoreCopy { contents: restored, history });
    }

    pub(crate) fn map_version(&mut self) -> u64 {
        match self.contents.execute(&Request::ReadMap) {
            Ok(Reply::Map(map)) => map.version,
            other => unreachable!("a store in memory always has a map: {other:?}"),
        }
    }
}

fn give_up(node: Node, connection: StoreConnection, scheduler: &mut Scheduler) {
    let failure = Err(StoreError::Unavailable("the simulator lost the request or its reply".to_owned()));
    scheduler.schedule_within(&GIVE_UP_AFTER, node, Event::StoreReply(connection, Box::new(failure)));
}
