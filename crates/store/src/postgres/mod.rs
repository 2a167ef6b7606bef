//! A store in a PostgreSQL database, shared by any number of hosts.
//!
//! The rules run in the server, as the SQL in `routines/`, so a request is one round trip and a client
//! never holds a lock. They are a second copy of `rules`, and the tests keep the two in agreement.

mod columns;
mod connection;
mod dump;
mod failure;
mod files;
mod migrate;
mod request_types;
mod requests;
mod restore;
mod routines;
mod row_types;
mod session;
mod tls;
mod url;

pub(crate) use url::Url;

use crate::if_missing::IfMissing;
use crate::{DumpItem, DumpItems, Reply, Request, Store, StoreError, WorldRecord, WriteStamp};
use connection::PostgresStore;
use std::ops::ControlFlow;

impl Url {
    /// Opens the store at this URL.
    pub fn open(&self, if_missing: IfMissing) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(PostgresStore::open(self, if_missing)?))
    }
}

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
