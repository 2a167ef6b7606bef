//! `inspect`, `quarantine` and `dead-letters`: a stored world, read with its own schemas and put right by hand.
//!
//! Each step is one transaction, so they are safe on a world that is running.

mod dead_letters;
mod inspect;
mod quarantine;
mod show;

pub(crate) use dead_letters::dead_letters;
pub(crate) use inspect::inspect;
pub(crate) use quarantine::quarantine;

use super::stored::{failure, no_world};
use crate::arguments::Stored;
use crate::failure::Failure;
use worldmesh_admin::RowDecoder;
use worldmesh_store::{Mail, Reply, Request, Store, StoredRow};

/// A store that has a world.
struct StoredWorld {
    store: Box<dyn Store>,
    decoder: RowDecoder,
}

impl Stored {
    fn open(&self) -> Result<StoredWorld, Failure> {
        let mut store = self.store.location.open_existing().map_err(failure)?;
        let Reply::World(Some(world)) = store.execute(&Request::ReadWorld).map_err(failure)? else {
            return Err(no_world(&self.store.location, "--store"));
        };
        Ok(StoredWorld { store, decoder: RowDecoder::of(&world).map_err(Failure::input)? })
    }
}

impl StoredWorld {
    fn ask(&mut self, request: &Request) -> Result<Reply, Failure> {
        self.store.execute(request).map_err(failure)
    }

    fn letters(&mut self, request: &Request) -> Result<Vec<Mail>, Failure> {
        match self.ask(request)? {
            Reply::Letters(letters) => Ok(letters),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    fn find(&mut self, query: &str) -> Result<StoredRow, Failure> {
        for request in self.decoder.reads(query) {
            if let Reply::Row(Some(stored)) = self.ask(&request)? {
                return Ok(stored);
            }
        }
        Err(Failure::input(format!(
            "the store has no entity {query:?}; give an id, an account or KIND:KEY. Transient entities are never stored"
        )))
    }
}

/// Cuts what was read with a limit one higher down to `limit`. Gives the last that is kept, if there are more.
fn page<T>(read: &mut Vec<T>, limit: u32) -> Option<&T> {
    let has_more = read.len() > limit as usize;
    read.truncate(limit as usize);
    read.last().filter(|_| has_more)
}
