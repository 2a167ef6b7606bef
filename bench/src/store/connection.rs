//! A connection that stamps its writes and tries again, as a server's does.

use crate::scratch_store::ScratchStore;
use std::time::{Duration, Instant};
use worldmesh::extension::Failure;
use worldmesh_store::{Denial, Reply, Request, Stamper, Store, StoreError};

const RETRY_AFTER: Duration = Duration::from_millis(100);
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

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
        loop {
            let outcome = self.store.execute_stamped(self.stamper.stamp(request), request);
            self.stamper.answered(&outcome);
            self.took = began.elapsed();
            let must_retry = match &outcome {
                // New accounts get their ids only so fast.
                Ok(Reply::LoggedIn(logins)) => logins.contains(&Err(Denial::Locked)),
                other => matches!(other, Err(StoreError::Unavailable(_))),
            };
            if !must_retry || self.took > GIVE_UP_AFTER {
                return outcome;
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }
}
