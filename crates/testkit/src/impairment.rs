//! A bad network between one bot and its gateway.
//!
//! It works on packets, below QUIC, so handshakes and retransmission suffer as they would for real.

use std::collections::VecDeque;
use std::time::{Duration, Instant};
use worldmesh_model::Rng;

/// What is being delayed in one direction. Further packets are dropped, and TCP waits.
const MAX_DELAYED: usize = 4096;

/// Loss and delay, each in both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Impairment {
    /// The share of UDP packets that are dropped, from 0 to 1. It does nothing to WebSocket.
    pub loss: f64,
    /// One way.
    pub delay: Duration,
}

/// One direction of such a network.
pub(crate) struct DelayLine<Packet> {
    impairment: Impairment,
    rng: Rng,
    /// Each with the time at which it arrives.
    delayed: VecDeque<(Instant, Packet)>,
}

impl<Packet> DelayLine<Packet> {
    pub(crate) fn new(impairment: Impairment, seed: u64) -> Self {
        Self { impairment, rng: Rng::new(seed), delayed: VecDeque::new() }
    }

    /// Whether packets can go straight past it.
    pub(crate) fn is_perfect(&self) -> bool {
        self.impairment == Impairment::default()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.delayed.len() == MAX_DELAYED
    }

    pub(crate) fn push(&mut self, now: Instant, packet: Packet) {
        if !self.rng.chance(self.impairment.loss) && !self.is_full() {
            self.delayed.push_back((now + self.impairment.delay, packet));
        }
    }

    /// The next packet that has arrived by `now`.
    pub(crate) fn pop(&mut self, now: Instant) -> Option<Packet> {
        self.delayed.pop_front_if(|(at, _)| *at <= now).map(|(_, packet)| packet)
    }

    pub(crate) fn next_arrival(&self) -> Option<Instant> {
        self.delayed.front().map(|(at, _)| *at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_lost_and_the_rest_arrive_late_and_in_order() {
        let delay = Duration::from_millis(40);
        let mut line = DelayLine::new(Impairment { loss: 0.25, delay }, 1);
        let start = Instant::now();
        for packet in 0..1000 {
            line.push(start, packet);
        }
        assert_eq!(line.next_arrival(), Some(start + delay));
        assert_eq!(line.pop(start + delay / 2), None);
        let arrived = Vec::from_iter(std::iter::from_fn(|| line.pop(start + delay)));
        assert!(arrived.is_sorted() && (700..800).contains(&arrived.len()), "{}", arrived.len());
    }
}
