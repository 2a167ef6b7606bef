//! The events that a client is sent. The reliable ones are each taken once and in order.

use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Catalog, Event};
use worldmesh_replication::wire::{EventNumber, Events, Skipped};

/// The most events that may wait for the game. Later ones are left with the avatar, which sends them again.
const MAX_WAITING: usize = 1024;
/// The most skipped RPCs that may wait. The oldest is then dropped, so a game that never asks still gets its events.
const MAX_SKIPPED: usize = 256;

/// An event that the server has sent to this client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heard {
    pub(crate) id: u16,
    pub(crate) words: Vec<u64>,
}

impl Heard {
    /// The event, if it is an `E`.
    pub fn get<E: Event>(&self) -> Option<E> {
        (self.id == E::ID && self.words.len() == E::WORDS).then(|| E::read(&self.words))
    }
}

#[derive(Debug, Default)]
pub(crate) struct EventQueue {
    last_received: EventNumber,
    waiting: VecDeque<Heard>,
    skipped: VecDeque<Skipped>,
}

fn read(catalog: &Catalog, event: &[u8]) -> Result<Heard, Malformed> {
    let (id, words) = catalog.read_event(event).map_err(|_| Malformed("an event cannot be read"))?;
    Ok(Heard { id, words })
}

impl EventQueue {
    pub(crate) fn pop_event(&mut self) -> Option<Heard> {
        self.waiting.pop_front()
    }

    pub(crate) fn pop_skipped(&mut self) -> Option<Skipped> {
        self.skipped.pop_front()
    }
    /// Takes an unreliable event. It never takes the room that the reliable ones need.
    pub(crate) fn receive_unreliable(&mut self, catalog: &Catalog, event: &[u8]) -> Result<(), Malformed> {
        let heard = read(catalog, event)?;
        if self.waiting.len() < MAX_WAITING / 2 {
            self.waiting.push_back(heard);
        }
        Ok(())
    }

    /// Takes the body of a frame. Returns the number to acknowledge.
    pub(crate) fn receive_reliable(
        &mut self,
        catalog: &Catalog,
        frame: &Bytes,
    ) -> Result<EventNumber, Malformed> {
        let Events { after, events } = Events::decode(frame)?;
        for (number, event) in events {
            if after > self.last_received || self.waiting.len() >= MAX_WAITING {
                break;
            }
            if number > self.last_received {
                self.push_reliable(catalog, &event)?;
                self.last_received = number;
            }
        }
        Ok(self.last_received)
    }

    fn push_reliable(&mut self, catalog: &Catalog, event: &[u8]) -> Result<(), Malformed> {
        let Some(skipped) = Skipped::decode(event)? else {
            self.waiting.push_back(read(catalog, event)?);
            return Ok(());
        };
        if catalog.rpc(skipped.rpc).is_none() {
            return Err(Malformed("an RPC was skipped that the schema lacks"));
        }
        if self.skipped.len() == MAX_SKIPPED {
            self.skipped.pop_front();
        }
        self.skipped.push_back(skipped);
        Ok(())
    }
}
