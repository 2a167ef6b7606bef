//! A store that goes back in time.

use crate::judge::StoreBooks;
use crate::{Cluster, Node};
use worldmesh_model::ZoneId;
use worldmesh_store::MemoryStore;

/// The store as it was at one moment.
pub struct Replica {
    store: MemoryStore,
    books: StoreBooks,
}

impl Cluster {
    /// A replica of the store that gets nothing more from now on.
    pub fn replica(&self) -> Replica {
        Replica { store: self.store.clone(), books: self.judge.books() }
    }

    /// Promotes `replica` under the running servers. If it lacks anything that was acknowledged, the world rolls back.
    pub fn fail_over(&mut self, mut replica: Replica) {
        replica.store.take_over_from(&self.store);
        self.swap_store(replica);
    }

    /// The same with a dump of that moment, which is restored into a new database.
    #[doc(hidden)]
    pub fn restore_dump(&mut self, mut replica: Replica) {
        replica.store.replace_as_dump(&self.store);
        self.swap_store(replica);
    }

    /// The same with a copy of the store's disk, which nothing but the servers' stamps tells from the original.
    #[doc(hidden)]
    pub fn restore_disk(&mut self, mut replica: Replica) {
        replica.store.unlock_all();
        self.swap_store(replica);
    }

    /// The world's epoch, which changes with each rollback.
    pub fn epoch(&self) -> u64 {
        self.store.epoch()
    }

    fn swap_store(&mut self, Replica { store, books }: Replica) {
        self.lasting_fault();
        let is_ahead = |zone: ZoneId| {
            !self.store.is_alive(zone) || self.judge.commits.get(&zone) != books.commits.get(&zone)
        };
        let ahead = self.nodes().filter(|(_, process)| process.zone.is_some_and(is_ahead));
        let ahead: Vec<Node> = ahead.map(|(node, _)| node).collect();
        self.judge.outdated.extend(ahead);
        self.judge.go_back_to(books);
        self.judge.failovers += 1;
        self.store = store;
    }

    pub(crate) fn note_new_epoch(&mut self) {
        self.fault();
        let zones = self.zones();
        self.judge.outdated.extend(zones);
        self.judge.ownership.forget_reigns();
    }

    /// The id of the zone at `node`, if the store would take its commits.
    pub(crate) fn live_id(&self, node: Node) -> Option<ZoneId> {
        self.processes[node.0]
            .zone
            .filter(|zone| self.store.is_alive(*zone) && !self.judge.outdated.contains(&node))
    }
}
