//! Measures how long a bot's inputs take to be applied.

use hdrhistogram::Histogram;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_client::Client;
use worldmesh_model::Time;

/// Longer stalls are logged, to show when they happen.
const NOTABLE_STALL: Duration = Duration::from_millis(80);

pub(crate) fn empty_histogram() -> Histogram<u64> {
    Histogram::new(2).expect("two digits is a valid precision")
}

pub(crate) struct InputLatency {
    /// When each unapplied input was sent.
    sent_at: VecDeque<Time>,
    /// When an input was last seen applied.
    applied_at: Time,
    longest_stall: Duration,
    histogram_us: Histogram<u64>,
}

impl InputLatency {
    pub(crate) fn new() -> Self {
        Self {
            sent_at: VecDeque::new(),
            applied_at: Time::ZERO,
            longest_stall: Duration::ZERO,
            histogram_us: empty_histogram(),
        }
    }

    /// The longest time for which inputs waited and none was applied.
    pub(crate) fn longest_stall(&self) -> Duration {
        self.longest_stall
    }

    pub(crate) fn histogram_us(&self) -> &Histogram<u64> {
        &self.histogram_us
    }

    /// Notes the inputs that the bot has just sent.
    pub(crate) fn note_sent(&mut self, now: Time, client: &Client) {
        self.sent_at.resize(client.unapplied_inputs(), now);
    }

    pub(crate) fn forget_unapplied(&mut self) {
        self.sent_at.clear();
    }

    /// Measures the inputs that have been applied since the last call.
    pub(crate) fn update(&mut self, now: Time, client: &Client) {
        if let Some(oldest) = self.sent_at.front() {
            self.longest_stall = self.longest_stall.max(now - self.applied_at.max(*oldest));
        }
        // A test can also give actions to the client directly.
        self.sent_at.resize(self.sent_at.len().max(client.unapplied_inputs()), now);
        for sent_at in self.sent_at.drain(..self.sent_at.len() - client.unapplied_inputs()) {
            self.histogram_us += (now - sent_at).as_micros() as u64;
            let stall = now - self.applied_at.max(sent_at);
            if stall > NOTABLE_STALL {
                let tick = client.tick();
                tracing::debug!(?stall, %tick, applied = client.applied_inputs(), "a bot's inputs stalled");
            }
            self.applied_at = now;
        }
    }
}
