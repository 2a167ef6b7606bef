//! How much one client's network carries, going by its acknowledgements. Snapshots have no other congestion control.
//!
//! | What the acknowledgements show | What is sent |
//! |---|---|
//! | Nothing yet | A first window, which grows by what arrives without delay |
//! | No queue and little loss | The rate. While that is used it grows, slowly after a cut and then ever faster |
//! | A queue that lasts | The rate is cut to under what is delivered, and less than that is sent until the queue is gone |
//! | A delay that passes by itself, or that sending less does not shorten | It was noise, or the route is longer. The cut is undone |
//! | Heavy loss that lasts | The rate is cut to under what is delivered |
//! | An answer is overdue | The floor. The rate is kept for when the link is back |
//!
//! Bytes are counted with each packet's overhead, and times are in seconds. A client that lies can get what its
//! transport and `client_kbit_per_s` allow, or the floor, and nothing outside those.

use super::ack::Ack;
use super::round_trip::{Queue, RoundTrip};
use std::collections::VecDeque;
use worldmesh_model::Time;

/// About what QUIC, UDP and IP add to a packet. WebSocket, TLS and TCP add a little more.
const OVERHEAD_BYTES: f32 = 60.0;
/// The most unanswered datagrams that are remembered for one client. Later ones are not measured.
const MAX_TIMED_DATAGRAMS: usize = 4096;
/// What is sent whatever the network does, without overhead. It is enough for an avatar.
const FLOOR_BYTES_PER_S: f32 = 1500.0;
/// A link of 128 kbit/s takes under 400 ms to carry this.
const FIRST_WINDOW_BYTES: f32 = 6000.0;
const FIRST_BYTES_PER_S: f32 = 192_000.0;

/// The rate grows only in ticks that use this share of it.
const USED_SHARE: f32 = 0.6;
/// After growing for `t` seconds since a cut, it grows by `GROWTH + GROWTH_ACCELERATION * t³` of itself a second.
const GROWTH: f32 = 0.05;
const GROWTH_ACCELERATION: f32 = 0.015;
/// And by no more than this share in the time that it takes to see the effect.
const GROWTH_PER_FEEDBACK: f32 = 0.7;
/// The rate and the window grow this much as fast while there may be a short queue, or loss is mounting.
const CAUTION: f32 = 0.25;

/// A cut leaves this share of the delivery rate.
const CUT_SHARE: f32 = 0.9;
/// This share of the rate is sent while a queue drains.
const DRAIN_SHARE: f32 = 0.7;
/// A long queue counts once it has lasted this long, and this many ticks.
const LASTING_S: f32 = 0.095;
const LASTING_TICKS: f32 = 1.9;

/// Loss is heavy once this many bytes more have been lost than [`RANDOM_LOSS`] explains.
const HEAVY_LOSS_BYTES: f32 = 9000.0;
const RANDOM_LOSS: f32 = 0.3;
/// It takes at least this many acknowledgements, so one outage is never heavy loss.
const HEAVY_LOSS_ACKS: f32 = 4.0;
/// A delivery rate is measured over no more than about this long.
const METER_S: f32 = 0.8;

/// A datagram that is not yet acknowledged or lost.
#[derive(Clone, Copy, Debug)]
struct Sent {
    at: Time,
    /// With those of the stream's packets that went just before it.
    bytes: f32,
    /// The low bits of its sequence number.
    sequence: u32,
}

/// What one acknowledgement settles.
#[derive(Clone, Copy, Debug, Default)]
struct Settled {
    delivered_bytes: f32,
    lost_bytes: f32,
    /// The time since the one before.
    elapsed_s: f32,
}

/// Measures a delivery rate.
#[derive(Clone, Copy, Debug, Default)]
struct Meter {
    bytes: f32,
    seconds: f32,
}

impl Meter {
    fn add(&mut self, settled: Settled) {
        if self.seconds > METER_S {
            self.bytes /= 2.0;
            self.seconds /= 2.0;
        }
        self.bytes += settled.delivered_bytes;
        self.seconds += settled.elapsed_s;
    }

    fn bytes_per_s(self) -> f32 {
        self.bytes / self.seconds.max(f32::EPSILON)
    }
}

/// The time for which every round trip has shown a long queue. The link is busy, so what it delivers is all it can.
#[derive(Clone, Copy, Debug)]
struct Congestion {
    delivery: Meter,
    rate_before: f32,
    growing_s_before: f32,
    has_lasted: bool,
    /// Whether it has been too long for noise, or has outlasted the cut.
    is_certain: bool,
}

#[derive(Debug)]
pub(super) struct Budget {
    /// In bytes a second.
    rate: f32,
    /// For how long the rate has grown since it was cut.
    growing_s: f32,
    cut_at: Time,
    /// The most bytes in flight. It soon outgrows what the rate can fill.
    window_bytes: f32,
    in_flight_bytes: u32,
    in_flight: VecDeque<Sent>,
    /// Sent on the stream since the last datagram.
    stream_bytes: f32,
    /// Sent in this tick.
    tick_bytes: f32,
    acknowledged_at: Time,
    round_trip: RoundTrip,
    congestion: Option<Congestion>,
    /// The bytes lost beyond [`RANDOM_LOSS`], and what was delivered since that was last 0.
    excess_loss_bytes: f32,
    lossy_delivery: Meter,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            rate: FIRST_BYTES_PER_S,
            growing_s: f32::INFINITY,
            cut_at: Time::ZERO,
            window_bytes: FIRST_WINDOW_BYTES,
            in_flight_bytes: 0,
            in_flight: VecDeque::new(),
            stream_bytes: 0.0,
            tick_bytes: 0.0,
            acknowledged_at: Time::ZERO,
            round_trip: RoundTrip::default(),
            congestion: None,
            excess_loss_bytes: 0.0,
            lossy_delivery: Meter::default(),
        }
    }
}

impl Budget {
    /// The bytes of snapshots, without overhead, that the network has room for in the tick that starts `now`.
    pub(super) fn allowance(&self, now: Time, tick_s: f32, max_datagram: usize) -> f32 {
        let floor = FLOOR_BYTES_PER_S * tick_s;
        if self.is_overdue(now, tick_s) {
            return floor;
        }
        let share = if self.is_draining() { DRAIN_SHARE } else { 1.0 };
        let bytes = (self.rate * share * tick_s).min(self.window_bytes - self.in_flight_bytes as f32);
        let datagrams = (bytes / (max_datagram as f32 + OVERHEAD_BYTES)).ceil();
        (bytes - datagrams * OVERHEAD_BYTES).max(floor)
    }

    /// Whether more is being lost than chance explains.
    pub(super) fn is_losing(&self) -> bool {
        self.excess_loss_bytes > 0.0
    }

    fn is_draining(&self) -> bool {
        self.congestion.is_some_and(|congestion| congestion.has_lasted)
    }

    fn is_overdue(&self, now: Time, tick_s: f32) -> bool {
        self.in_flight.front().is_some_and(|oldest| seconds(oldest.at, now) > self.round_trip.timeout(tick_s))
    }

    pub(super) fn record_stream_packet(&mut self, len: usize) {
        self.stream_bytes += len as f32 + OVERHEAD_BYTES;
    }

    pub(super) fn record_datagram(&mut self, now: Time, sequence: u64, len: usize) {
        let bytes = len as f32 + OVERHEAD_BYTES + std::mem::take(&mut self.stream_bytes);
        self.tick_bytes += bytes;
        if self.in_flight.len() < MAX_TIMED_DATAGRAMS {
            self.in_flight_bytes += bytes as u32;
            self.in_flight.push_back(Sent { at: now, bytes, sequence: sequence as u32 });
        }
    }

    /// Lets the rate grow, if this tick's packets have used it.
    pub(super) fn end_tick(&mut self, now: Time, tick_s: f32) {
        let bytes = std::mem::take(&mut self.tick_bytes);
        if bytes < USED_SHARE * self.rate * tick_s || self.is_overdue(now, tick_s) {
            return;
        }
        let step_s = tick_s * self.pace(tick_s);
        let fastest = GROWTH_PER_FEEDBACK / self.round_trip.feedback_delay(tick_s);
        self.rate *= 1.0 + step_s * (GROWTH + GROWTH_ACCELERATION * self.growing_s.powi(3)).min(fastest);
        self.growing_s += step_s;
    }

    /// How fast the rate and the window may grow, from 0 to 1.
    fn pace(&self, tick_s: f32) -> f32 {
        match self.round_trip.queue(tick_s) {
            Queue::Empty if self.excess_loss_bytes <= HEAVY_LOSS_BYTES / HEAVY_LOSS_ACKS => 1.0,
            Queue::Empty | Queue::Short => CAUTION,
            Queue::Long => 0.0,
        }
    }

    /// Takes in an acknowledgement whose newest datagram, number `newest`, no earlier one had.
    pub(super) fn acknowledge(&mut self, now: Time, tick_s: f32, newest: u64, ack: &Ack) {
        let elapsed_s = seconds(std::mem::replace(&mut self.acknowledged_at, now), now);
        let mut settled = Settled { elapsed_s, ..Settled::default() };
        let back = |sent: &Sent| (newest as u32).wrapping_sub(sent.sequence).cast_signed();
        let mut last = None;
        while let Some(sent) = self.in_flight.pop_front_if(|sent| back(sent) >= 0) {
            self.in_flight_bytes -= sent.bytes as u32;
            if ack.covers(back(&sent) as u64) {
                settled.delivered_bytes += sent.bytes;
            } else {
                settled.lost_bytes += sent.bytes;
            }
            last = Some(sent);
        }
        let Some(sent) = last.filter(|sent| back(sent) == 0) else { return };
        self.round_trip.record(seconds(sent.at, now), tick_s, self.is_draining());
        self.window_bytes += settled.delivered_bytes * self.pace(tick_s);
        // What was sent before the last cut says nothing of the rate since.
        let is_since_cut = sent.at > self.cut_at;
        self.follow_delay(now, tick_s, settled, is_since_cut);
        if is_since_cut {
            self.follow_loss(now, tick_s, settled);
        }
    }

    fn follow_delay(&mut self, now: Time, tick_s: f32, settled: Settled, is_since_cut: bool) {
        if self.round_trip.queue(tick_s) != Queue::Long {
            // A delay that ended before the cut could have ended it was no queue of ours.
            if let Some(ended) = self.congestion.take().filter(|ended| ended.has_lasted && !ended.is_certain)
            {
                self.rate = ended.rate_before;
                self.growing_s = ended.growing_s_before;
                self.round_trip.widen_margin();
            }
            return;
        }
        let Some(congestion) = &mut self.congestion else {
            self.congestion = Some(Congestion {
                delivery: Meter::default(),
                rate_before: self.rate,
                growing_s_before: self.growing_s,
                has_lasted: false,
                is_certain: false,
            });
            return;
        };
        congestion.is_certain |=
            congestion.has_lasted && is_since_cut || self.round_trip.is_far_above_noise(tick_s);
        congestion.delivery.add(settled);
        if congestion.delivery.seconds < LASTING_S.max(LASTING_TICKS * tick_s) {
            return;
        }
        self.rate = congestion.rate_before.min(cut_rate(congestion.delivery, tick_s));
        if !congestion.has_lasted {
            congestion.has_lasted = true;
            self.cut_at = now;
            self.growing_s = 0.0;
        } else if is_since_cut && self.round_trip.detect_longer_route(settled.elapsed_s, tick_s) {
            self.rate = congestion.rate_before;
            self.growing_s = congestion.growing_s_before;
            self.congestion = None;
        }
    }

    fn follow_loss(&mut self, now: Time, tick_s: f32, settled: Settled) {
        let excess = settled.lost_bytes - RANDOM_LOSS * (settled.lost_bytes + settled.delivered_bytes);
        self.excess_loss_bytes += excess.min(HEAVY_LOSS_BYTES / HEAVY_LOSS_ACKS);
        self.lossy_delivery.add(settled);
        let was_outage = settled.elapsed_s > 2.0 * self.round_trip.timeout(tick_s);
        if self.excess_loss_bytes > 0.0 && !was_outage {
            if self.excess_loss_bytes < HEAVY_LOSS_BYTES {
                return;
            }
            self.rate = self.rate.min(cut_rate(self.lossy_delivery, tick_s));
            // Or its end could undo this cut.
            self.congestion = None;
            self.cut_at = now;
            self.growing_s = 0.0;
        }
        self.excess_loss_bytes = 0.0;
        self.lossy_delivery = Meter::default();
    }
}

/// The rate for a link that has shown how much it delivers.
fn cut_rate(delivery: Meter, tick_s: f32) -> f32 {
    (CUT_SHARE * delivery.bytes_per_s()).max(FLOOR_BYTES_PER_S + OVERHEAD_BYTES / tick_s)
}

fn seconds(from: Time, to: Time) -> f32 {
    to.saturating_sub(from).as_secs_f32()
}
