//! A real database that runs beside the store in memory, and must agree with it.
//!
//! It is given every request, with the simulator's clock and identity in place of its own. The checkers read the store
//! in memory, so they check the real one too for as long as the two give the same replies and hold the same world. To
//! go back in time, as a lagging replica does, the real one is erased and given the requests up to that time again.

use std::ops::ControlFlow;
use std::rc::Rc;
use worldmesh_model::ZoneId;
use worldmesh_store::{DumpItem, Host, MemoryStore, Reply, Request, Store, StoreError, WriteStamp, backup};

/// One thing that was done to a store.
pub(crate) enum Step {
    Request(Host, Option<WriteStamp>, Box<Request>),
    Forget(ZoneId),
    Import(Host, Vec<u8>),
}

/// All that was done to a store since it was empty.
pub(crate) type History = Vec<Rc<Step>>;

pub(crate) struct RealStore {
    store: Box<dyn Store>,
    history: History,
    /// The first way in which it has differed from the store in memory.
    difference: Option<String>,
}

impl RealStore {
    /// Erases `store`.
    pub(crate) fn new(store: Box<dyn Store>) -> Self {
        let mut real = Self { store, history: History::new(), difference: None };
        real.replace(History::new());
        real
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// Gives it a request that the store in memory has had at `host`, with this outcome.
    pub(crate) fn execute(
        &mut self,
        host: Host,
        stamp: Option<WriteStamp>,
        request: &Request,
        expected: &Result<Reply, StoreError>,
    ) {
        self.store.simulate(host);
        let outcome = self.store.execute_stamped(stamp, request);
        if outcome != *expected {
            self.differs(format!("it answered {outcome:?} in place of {expected:?} to {request:?}"));
        }
        if request.writes() {
            self.history.push(Rc::new(Step::Request(host, stamp, request.clone().into())));
        }
    }

    pub(crate) fn forget(&mut self, zone: ZoneId) {
        self.store.forget(zone);
        self.history.push(Rc::new(Step::Forget(zone)));
    }

    /// Makes it the store that has had this history.
    pub(crate) fn replace(&mut self, history: History) {
        if let Err(error) = self.store.erase() {
            self.differs(format!("it cannot be erased: {error}"));
        }
        for step in &history {
            match &**step {
                Step::Request(host, stamp, request) => {
                    self.store.simulate(*host);
                    // A wrong outcome shows in what it then holds.
                    _ = self.store.execute_stamped(*stamp, request);
                }
                Step::Forget(zone) => self.store.forget(*zone),
                Step::Import(host, file) => {
                    self.store.simulate(*host);
                    if let Err(error) = backup::import(&mut *self.store, &file[..], |_| {}) {
                        self.differs(format!("it cannot import a backup: {error}"));
                    }
                }
            }
        }
        self.history = history;
    }

    /// Compares all that it holds with the store in memory.
    pub(crate) fn compare(&mut self, memory: &mut MemoryStore) {
        match (dump(&mut *self.store), dump(memory)) {
            (Ok(found), Ok(expected)) => {
                let differing =
                    (0..found.len().max(expected.len())).find(|at| found.get(*at) != expected.get(*at));
                if let Some(at) = differing {
                    self.differs(format!("it holds {:?} in place of {:?}", found.get(at), expected.get(at)));
                }
            }
            (Err(error), _) | (_, Err(error)) => self.differs(format!("it cannot be read: {error}")),
        }
    }

    fn differs(&mut self, how: String) {
        self.difference.get_or_insert(how);
    }

    pub(crate) fn difference(&self) -> Option<&str> {
        self.difference.as_deref()
    }
}

impl Drop for RealStore {
    fn drop(&mut self) {
        // If the world stays, the next storm is refused, and says why.
        _ = self.store.erase();
    }
}

fn dump(store: &mut dyn Store) -> Result<Vec<DumpItem>, StoreError> {
    let mut items = Vec::new();
    store.dump(&mut |item| {
        items.push(item);
        ControlFlow::Continue(())
    })?;
    Ok(items)
}
