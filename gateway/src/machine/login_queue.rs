//! The queue in which clients wait to be logged in.
//!
//! They wait here and not at the orchestrator, because only the gateway knows who has given up. So the store's time
//! goes to clients that are still there, however many more arrive than it can take.
//!
//! A client has one place from when it joins until it leaves, however often its login is asked for. At most one request
//! for it is unanswered at a time.

use super::io::ClientKey;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroU32;
use std::time::Duration;
use worldmesh_model::Time;

/// The most logins that one gateway has with the orchestrator. It is as many as the store takes in one batch.
const MAX_ASKED: usize = 1024;
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// Most logins are over sooner, and cost no frame.
const FIRST_POSITION_AFTER: Duration = Duration::from_millis(250);
/// The least time between two positions for one client.
const POSITION_EVERY: Duration = Duration::from_secs(1);
/// A position that has not changed is repeated, so that the client knows that it is still being served.
const SAME_POSITION_EVERY: Duration = Duration::from_secs(10);

/// Clients that resume go first, since they are players already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Resume,
    New,
}

/// The queue is in the order of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Priority,
    /// Counts the clients that have joined.
    ticket: u64,
}

#[derive(Debug)]
struct QueuedClient {
    key: ClientKey,
    told_position: Option<NonZeroU32>,
    /// When it was last told its position, or else when it joined.
    since: Time,
}

#[derive(Debug, Default)]
pub(super) struct LoginQueue {
    clients: BTreeMap<Place, QueuedClient>,
    places: BTreeMap<ClientKey, Place>,
    next_ticket: u64,
    /// Each client is in one of this and the next two.
    to_request: BTreeSet<Place>,
    /// With the orchestrator. A client that has gone stays here until its login is answered.
    requested: BTreeSet<ClientKey>,
    /// Those whose rows were locked, and when to ask again.
    locked: VecDeque<(ClientKey, Time)>,
    paused_until: Time,
}

impl LoginQueue {
    /// A client that is in the queue already keeps its place.
    pub(super) fn join(&mut self, now: Time, key: ClientKey, priority: Priority) {
        if self.places.contains_key(&key) {
            return;
        }
        let place = Place { priority, ticket: self.next_ticket };
        self.next_ticket += 1;
        self.places.insert(key, place);
        self.clients.insert(place, QueuedClient { key, told_position: None, since: now });
        self.to_request.insert(place);
    }

    pub(super) fn leave(&mut self, key: ClientKey) {
        if let Some(place) = self.places.remove(&key) {
            self.clients.remove(&place);
            self.to_request.remove(&place);
        }
    }

    /// The clients whose logins to request now, in order. Those with a priority after `lowest` wait.
    pub(super) fn take_requests(&mut self, now: Time, lowest: Priority) -> Vec<ClientKey> {
        while let Some((key, _)) = self.locked.pop_front_if(|(_, retry_at)| *retry_at <= now) {
            self.request_again(key);
        }
        let mut keys = Vec::new();
        while now >= self.paused_until
            && self.requested.len() < MAX_ASKED
            && let Some(place) = self.to_request.first().copied().filter(|place| place.priority <= lowest)
        {
            self.to_request.remove(&place);
            let key = self.clients[&place].key;
            self.requested.insert(key);
            keys.push(key);
        }
        keys
    }

    pub(super) fn is_requested(&self, key: ClientKey) -> bool {
        self.requested.contains(&key)
    }

    /// The login was granted or denied for good, so the client leaves.
    pub(super) fn finished(&mut self, key: ClientKey) {
        self.requested.remove(&key);
        self.leave(key);
    }

    /// The orchestrator can take no logins now. The whole queue pauses, so that nobody overtakes this client.
    pub(super) fn deferred(&mut self, now: Time, key: ClientKey) {
        if self.requested.remove(&key) {
            self.request_again(key);
            self.paused_until = now + RETRY_AFTER;
        }
    }

    /// The client's row is locked. Only this client waits.
    pub(super) fn found_locked(&mut self, now: Time, key: ClientKey) {
        if self.requested.remove(&key) {
            self.locked.push_back((key, now + RETRY_AFTER));
        }
    }

    /// No answer will come to any request.
    pub(super) fn forget_requests(&mut self) {
        for key in std::mem::take(&mut self.requested) {
            self.request_again(key);
        }
    }

    fn request_again(&mut self, key: ClientKey) {
        if let Some(place) = self.places.get(&key) {
            self.to_request.insert(*place);
        }
    }

    /// The clients that are due to be told their positions, with those. It counts them as told.
    pub(super) fn take_positions(&mut self, now: Time) -> Vec<(ClientKey, NonZeroU32)> {
        let mut due = Vec::new();
        for (ahead, client) in (0..).zip(self.clients.values_mut()) {
            let position = NonZeroU32::MIN.saturating_add(ahead);
            let interval = match client.told_position {
                None => FIRST_POSITION_AFTER,
                Some(told) if told == position => SAME_POSITION_EVERY,
                Some(_) => POSITION_EVERY,
            };
            if now >= client.since + interval {
                client.told_position = Some(position);
                client.since = now;
                due.push((client.key, position));
            }
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its keys fall, so that their order cannot stand in for the order of joining.
    fn queue_of(count: u64) -> (LoginQueue, Vec<ClientKey>) {
        let mut queue = LoginQueue::default();
        let keys: Vec<_> = (1..=count).rev().map(ClientKey).collect();
        for key in &keys {
            queue.join(Time::ZERO, *key, Priority::New);
        }
        (queue, keys)
    }

    #[test]
    fn deferred_clients_are_asked_for_again_once_and_before_those_behind_them() {
        let (mut queue, keys) = queue_of(1500);
        let first = queue.take_requests(Time::ZERO, Priority::New);
        assert_eq!(first, keys[..MAX_ASKED]);
        for key in &first {
            queue.deferred(Time::ZERO, *key);
            queue.join(Time::ZERO, *key, Priority::New);
        }
        assert_eq!(queue.take_requests(RETRY_AFTER / 2, Priority::New), []);
        assert_eq!(queue.take_requests(RETRY_AFTER, Priority::New), first);

        queue.forget_requests();
        assert_eq!(queue.take_requests(RETRY_AFTER, Priority::New), first);
        for key in first {
            queue.finished(key);
        }
        assert_eq!(queue.take_requests(RETRY_AFTER, Priority::New), keys[MAX_ASKED..]);
    }

    #[test]
    fn a_locked_row_delays_only_its_own_client() {
        let (mut queue, keys) = queue_of(1);
        assert_eq!(queue.take_requests(Time::ZERO, Priority::New), keys);
        queue.found_locked(Time::ZERO, keys[0]);
        queue.join(Time::ZERO, ClientKey(7), Priority::New);
        assert_eq!(queue.take_requests(Time::ZERO, Priority::New), [ClientKey(7)]);
        assert_eq!(queue.take_requests(RETRY_AFTER, Priority::New), keys);
    }

    #[test]
    fn a_resume_goes_first_and_a_client_that_has_gone_is_not_asked_for_again() {
        let (mut queue, keys) = queue_of(2);
        queue.join(Time::ZERO, ClientKey(7), Priority::Resume);
        assert_eq!(queue.take_positions(FIRST_POSITION_AFTER)[0], (ClientKey(7), NonZeroU32::MIN));
        assert_eq!(queue.take_requests(Time::ZERO, Priority::Resume), [ClientKey(7)]);
        queue.leave(ClientKey(7));
        queue.deferred(Time::ZERO, ClientKey(7));
        assert_eq!(queue.take_requests(RETRY_AFTER, Priority::New), keys);
    }

    #[test]
    fn a_position_is_told_once_a_second_while_it_changes_and_seldom_otherwise() {
        let (mut queue, keys) = queue_of(31);
        let mut told = Vec::new();
        for tenth in 1..=150 {
            if tenth <= 30 {
                queue.leave(keys[tenth - 1]);
            }
            for (key, position) in queue.take_positions(Duration::from_millis(100 * tenth as u64)) {
                if key == keys[30] {
                    told.push((tenth, position.get()));
                }
            }
        }
        assert_eq!(told, [(3, 28), (13, 18), (23, 8), (33, 1), (133, 1)]);
    }
}
