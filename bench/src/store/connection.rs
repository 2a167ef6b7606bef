//! A connection that stamps its writes, as a server's does.

use crate::scratch_store::ScratchStore;
use std::time::{Duration, Instant};
use worldmesh::extension::Failure;
use worldmesh_store::{Reply, Request, Stamper, Store, StoreError};

pub(super) struct Connection {
    store: Box<dyn Store>,
    stamper: Stamper,
    /// How long its last request took.
    pub took: Duration,
}

impl Connection {
    pub fn open(scratch: &ScratchStore) -> Result<Self, Failure> {
        let stamper = Stamper::new(scratch.world(), worldmesh_net::entropy()?);
        Ok(Self { store: scratch.connect()?, stamper, took: Duration::ZERO })
    }

    pub fn execute(&mut self, request: &Request) -> Result<Reply, StoreError> {
        let began = Instant::now();
        let outcome = self.store.execute_stamped(self.stamper.stamp(request), request);
        self.stamper.answered(&outcome);
        self.took = began.elapsed();
        outcome
    }
}
