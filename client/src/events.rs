//! The events that an avatar has sent, each taken once and in order.

use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Catalog, Event};
use worldmesh_replication::wire::{EventNumber, Events};

/// The most events that may wait for the game. Later ones are left with the avatar, which sends them again.
const MAX_WAITING: usize = 1024;

/// One event from the avatar.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heard {
    id: u16,
    words: Vec<u64>,
}

impl Heard {
    /// The event, if it is an `E`.
    pub fn get<E: Event>(&self) -> Option<E> {
        (self.id == E::ID && self.words.len() == E::WORDS).then(|| E::read(&self.words))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    last: EventNumber,
    pub(crate) waiting: VecDeque<Heard>,
}

impl Inbox {
    /// Takes the body of a frame. Returns the number to acknowledge.
    pub(crate) fn receive(&mut self, catalog: &Catalog, frame: &Bytes) -> Result<EventNumber, Malformed> {
        let Events { after, events } = Events::decode(frame)?;
        for (number, event) in events {
            if after > self.last || self.waiting.len() >= MAX_WAITING {
                break;
            }
            if number > self.last {
                let (id, words) =
                    catalog.read_event(&event).map_err(|_| Malformed("an event cannot be read"))?;
                self.waiting.push_back(Heard { id, words });
                self.last = number;
            }
        }
        Ok(self.last)
    }
}
