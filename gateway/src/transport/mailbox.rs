//! What the workers have for the state machine.

use crate::machine::{ClientEvent, ClientKey, Event};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use tokio::sync::Notify;

/// Events waiting for the state machine. While there are this many, no frame is read and no handshake begun.
pub(super) const EVENT_QUEUE: usize = 16_384;

#[derive(Default)]
pub(super) struct Mailbox {
    events: Mutex<VecDeque<(ClientKey, ClientEvent)>>,
    has_inputs: AtomicBool,
    arrival: Notify,
}

impl Mailbox {
    fn events(&self) -> MutexGuard<'_, VecDeque<(ClientKey, ClientEvent)>> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn len(&self) -> usize {
        self.events().len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= EVENT_QUEUE
    }

    /// A worker never waits for the state machine, which may be waiting for it. So this always takes the event, and
    /// the worker heeds [`Self::is_full`].
    pub(super) fn send(&self, key: ClientKey, event: ClientEvent) {
        self.events().push_back((key, event));
        self.arrival.notify_one();
    }

    /// Says that a shard has something to be collected.
    pub(super) fn announce_inputs(&self) {
        self.has_inputs.store(true, Ordering::Release);
        self.arrival.notify_one();
    }

    /// It is cancel-safe.
    pub(super) async fn next(&self) -> Event {
        loop {
            if self.has_inputs.swap(false, Ordering::Acquire) {
                return Event::InputsRead;
            }
            if let Some((key, event)) = self.events().pop_front() {
                return Event::Client(key, event);
            }
            self.arrival.notified().await;
        }
    }
}
