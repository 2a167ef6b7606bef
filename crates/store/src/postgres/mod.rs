//! A store in a PostgreSQL database, shared by any number of hosts.
//!
//! The rules run in the server, as the SQL in `routines/`, so a request is one round trip and a client
//! never holds a lock. They are a second copy of `rules`, and the tests keep the two in agreement.

mod columns;
mod connection;
mod dump;
mod exchange;
mod failure;
mod files;
mod migrate;
mod requests;
mod restore;
mod routines;
mod session;
mod tls;
mod types;
mod url;

pub(crate) use connection::PostgresStore;
pub(crate) use url::Url;

use crate::{DumpItem, DumpItems, Reply, Request, Store, StoreError, WorldRecord, WriteStamp};
use connection::Database;
use failure::Failure;
use session::Session;
use std::ops::ControlFlow;

impl Store for PostgresStore {
    fn execute_stamped(&mut self, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, StoreError> {
        self.run_request(stamp, request)
    }

    fn dump(&mut self, visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), StoreError> {
        self.with_session(|database, session| dump::dump(database, session, visit))
    }

    fn restore(&mut self, world: &WorldRecord, items: &mut DumpItems<'_>) -> Result<bool, StoreError> {
        self.with_session(|database, session| restore::restore(database, session, world, items))
    }
}
