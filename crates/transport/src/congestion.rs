//! Keeps QUIC's congestion control out of the way of snapshots.
//!
//! A controller that shrinks its window at each loss would queue snapshots until they are stale, and would take seconds
//! to recover from an outage. So other things fit the traffic to the network. Snapshots have a byte budget, which
//! follows the delay and the delivery rate that their acknowledgements show, and the stream has a small, fixed window.

use crate::IDLE_TIMEOUT;
use quinn_proto::RttEstimator;
use quinn_proto::congestion::{Controller, ControllerFactory};
use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

/// The most bytes in flight. It is more than a byte budget fills.
const MAX_IN_FLIGHT: u64 = 4 << 20;
/// QUIC remembers each packet until a later one is acknowledged. This window stops a peer that keeps its connection
/// alive, and acknowledges nothing, from making that list grow.
const STALLED_WINDOW: u64 = 16 << 10;

/// Makes each path's controller.
pub(crate) struct FixedWindowFactory;

impl ControllerFactory for FixedWindowFactory {
    fn build(self: Arc<Self>, _now: Instant, _mtu: u16) -> Box<dyn Controller> {
        Box::new(FixedWindow::default())
    }
}

#[derive(Clone, Default)]
struct FixedWindow {
    /// When the newest acknowledged packet was sent, or else the first packet.
    acknowledged_until: Option<Instant>,
    is_stalled: bool,
}

impl Controller for FixedWindow {
    fn on_sent(&mut self, now: Instant, _bytes: u64, _last_packet: u64) {
        self.is_stalled = now > *self.acknowledged_until.get_or_insert(now) + IDLE_TIMEOUT;
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, _bytes: u64, _app_limited: bool, _rtt: &RttEstimator) {
        self.acknowledged_until = self.acknowledged_until.max(Some(sent));
        self.is_stalled = self.is_stalled && now > sent + IDLE_TIMEOUT;
    }

    fn on_congestion_event(&mut self, _now: Instant, _sent: Instant, _is_persistent: bool, _lost_bytes: u64) {
    }

    fn on_mtu_update(&mut self, _mtu: u16) {}

    fn window(&self) -> u64 {
        if self.is_stalled { STALLED_WINDOW } else { MAX_IN_FLIGHT }
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        MAX_IN_FLIGHT
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn loss_leaves_the_window_open_and_a_peer_that_acknowledges_nothing_shuts_it() {
        let start = Instant::now();
        let mut controller = FixedWindow::default();
        controller.on_sent(start, 100, 0);
        controller.on_congestion_event(start + Duration::from_secs(5), start, true, 100);
        controller.on_sent(start + IDLE_TIMEOUT, 100, 1);
        assert_eq!(controller.window(), MAX_IN_FLIGHT);
        controller.on_sent(start + IDLE_TIMEOUT + Duration::from_secs(1), 100, 2);
        assert_eq!(controller.window(), STALLED_WINDOW);
    }
}
