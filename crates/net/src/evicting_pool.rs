//! Room for strangers' unfinished business, such as handshakes.
//!
//! If a full pool refused newcomers, a few peers could fill it and wait. So the one that has been there longest goes,
//! and an honest peer, which is done in a round trip or two, is rarely that one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Debug, Default)]
struct Seats {
    taken: BTreeMap<u64, DropGuard>,
    next: u64,
}

/// A pool of a fixed size, which makes room by ending its oldest.
#[derive(Clone, Debug)]
pub struct EvictingPool {
    most: usize,
    seats: Arc<Mutex<Seats>>,
}

/// One place in a [`EvictingPool`], until it is dropped.
#[derive(Debug)]
pub struct PoolSlot {
    lobby: EvictingPool,
    number: u64,
    ended: CancellationToken,
}

impl EvictingPool {
    /// One with this many seats.
    pub fn new(most: usize) -> Self {
        Self { most, seats: Arc::default() }
    }

    fn seats(&self) -> MutexGuard<'_, Seats> {
        self.seats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many are taken.
    pub fn taken(&self) -> usize {
        self.seats().taken.len()
    }

    /// Takes a seat, which is the oldest one's if there is no other.
    pub fn enter(&self) -> PoolSlot {
        let (Seats { taken, next }, ended) = (&mut *self.seats(), CancellationToken::new());
        *next += 1;
        taken.insert(*next, ended.clone().drop_guard());
        if taken.len() > self.most {
            taken.pop_first();
        }
        PoolSlot { lobby: self.clone(), number: *next, ended }
    }
}

impl PoolSlot {
    /// Runs `work`, unless the seat is lost first.
    pub async fn hold<T>(self, work: impl Future<Output = T>) -> Option<T> {
        self.ended.run_until_cancelled(work).await
    }
}

impl Drop for PoolSlot {
    fn drop(&mut self) {
        self.lobby.seats().taken.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_only_wait_make_room_for_a_newcomer() {
        let lobby = EvictingPool::new(2);
        let [first, second, third] = [(); 3].map(|()| lobby.enter());
        assert_eq!((first.hold(std::future::pending::<()>()).await, lobby.taken()), (None, 2));
        assert_eq!(third.hold(async { 3 }).await, Some(3));
        let _fourth = lobby.enter();
        assert_eq!((second.hold(async { 2 }).await, lobby.taken()), (Some(2), 1));
    }
}
