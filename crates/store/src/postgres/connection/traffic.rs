//! A request's idle timeout: its deadline is renewed whenever bytes move.
//!
//! A proxy can take a large request at once and pass it on slowly, and then nothing is seen to move. So once a
//! large request has timed out, the link counts as slow for a while, and requests get time for their size too.

use crate::postgres::failure::Failure;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// The slowest link on which a request of any size gets through.
const SLOW_BYTES_PER_S: u64 = 2000;
/// A smaller request that goes unanswered says nothing about the link's speed.
const LARGE_BYTES: u64 = 8192;
const SLOW_FOR: Duration = Duration::from_secs(600);

/// What a store's sockets have lately carried. Clones share it.
#[derive(Clone, Default)]
pub struct Traffic(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    moved_at: Option<Instant>,
    /// Sent since the server last sent anything.
    unanswered_bytes: u64,
    slow_until: Option<Instant>,
}

impl Traffic {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_sent(&self, bytes: usize) {
        let mut state = self.state();
        state.moved_at = Some(Instant::now());
        state.unanswered_bytes += bytes as u64;
    }

    pub fn record_received(&self) {
        let mut state = self.state();
        state.moved_at = Some(Instant::now());
        state.unanswered_bytes = 0;
    }

    pub fn is_slow(&self) -> bool {
        self.state().slow_until.is_some_and(|until| Instant::now() < until)
    }

    /// Runs `work`, and abandons it when nothing has moved for `limit`.
    pub async fn with_idle_timeout<V>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Failure> {
        let is_slow = self.is_slow();
        let mut work = std::pin::pin!(work);
        let mut deadline = Instant::now() + limit;
        let outcome = loop {
            if let Ok(outcome) = timeout_at(deadline, &mut work).await {
                break outcome;
            }
            let state = self.state();
            if let Some(moved_at) = state.moved_at {
                let transit_s = if is_slow { state.unanswered_bytes / SLOW_BYTES_PER_S } else { 0 };
                deadline = moved_at + limit + Duration::from_secs(transit_s);
            }
            if deadline <= Instant::now() {
                break Err(Failure::TimedOut(limit));
            }
        };
        let mut state = self.state();
        if state.unanswered_bytes >= LARGE_BYTES && outcome.as_ref().is_err_and(Failure::is_timeout) {
            state.slow_until = Some(Instant::now() + SLOW_FOR);
        }
        outcome
    }
}
