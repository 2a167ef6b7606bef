//! Tells a queue on a client's network from the noise in its round trips.
//!
//! A round trip runs from the start of a tick until its snapshot's acknowledgement is read. The *base* is the shortest
//! one, and what a later one has on top of that is queueing or noise. Times are in seconds.

/// A snapshot leaves up to a tick after the tick's start, and the client answers with its next input. So this many
/// ticks and [`NOISE_S`] are no sign of a queue.
const NOISE_TICKS: f32 = 2.0;
const NOISE_S: f32 = 0.025;
/// Nor is this many times the jitter.
const NOISE_JITTERS: f32 = 4.0;
const JITTER_SMOOTHING: f32 = 1.0 / 16.0;
/// A longer fall is the end of a stall, and counts for no more.
const LONGEST_FALL_S: f32 = 0.05;
/// Each delay that passes by itself adds this to the noise, up to a limit, and what was added fades over some time.
const MARGIN_STEP_S: f32 = 0.015;
const WIDEST_MARGIN_S: f32 = 0.12;
const MARGIN_FADES_IN_S: f32 = 30.0;
/// An answer is overdue this long after the noise, and a tick more. Either side may pause for about as long.
const PAUSE_S: f32 = 0.1;
/// A queue shortens while less is sent than it delivers. A delay that stays level for this long, and for this many
/// ticks, is the route's own.
const LEVEL_S: f32 = 0.4;
const LEVEL_TICKS: f32 = 8.0;

/// What one round trip shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    Empty,
    /// It may be noise.
    Short,
    Long,
}

#[derive(Debug)]
pub(super) struct RoundTrip {
    /// Infinite until the first is measured.
    base: f32,
    latest: f32,
    /// The mean fall from one to the next. Rises are left out, since a growing queue makes those too.
    jitter: f32,
    margin: f32,
    /// While the queue is being drained: the round trip that later ones have stayed near, and for how long.
    level: f32,
    level_for: f32,
}

impl Default for RoundTrip {
    fn default() -> Self {
        Self { base: f32::INFINITY, latest: 0.0, jitter: 0.0, margin: 0.0, level: 0.0, level_for: 0.0 }
    }
}

impl RoundTrip {
    pub(super) fn record(&mut self, round_trip: f32, tick_s: f32, is_draining: bool) {
        if !is_draining {
            let fall = (self.latest - round_trip).clamp(0.0, LONGEST_FALL_S);
            self.jitter += (fall - self.jitter) * JITTER_SMOOTHING;
            self.level = 0.0;
        }
        self.margin *= 1.0 - tick_s / MARGIN_FADES_IN_S;
        self.latest = round_trip;
        self.base = self.base.min(round_trip);
    }

    /// Call it after each round trip of a datagram that was sent while draining, with the time since the last. If the
    /// delay turns out to be the route's, it becomes the base, and this returns true.
    pub(super) fn detect_longer_route(&mut self, elapsed: f32, tick_s: f32) -> bool {
        if (self.latest - self.level).abs() > self.noise(tick_s) / 2.0 {
            self.level = self.latest;
            self.level_for = 0.0;
            return false;
        }
        // A silence shows nothing about the delay.
        self.level_for += elapsed.min(NOISE_TICKS * tick_s);
        let is_longer = self.level_for >= LEVEL_S.max(LEVEL_TICKS * tick_s);
        if is_longer {
            self.base = self.level.min(self.latest);
        }
        is_longer
    }

    /// What looked like a long queue was noise.
    pub(super) fn widen_margin(&mut self) {
        self.margin = (self.margin + MARGIN_STEP_S).min(WIDEST_MARGIN_S);
    }

    /// Whether the latest is too long for even unusual noise.
    pub(super) fn is_far_above_noise(&self, tick_s: f32) -> bool {
        self.latest - self.base > 1.5 * self.noise(tick_s)
    }

    pub(super) fn queue(&self, tick_s: f32) -> Queue {
        let excess = self.latest - self.base;
        let noise = self.noise(tick_s);
        if excess > noise {
            Queue::Long
        } else if excess > noise / 2.0 {
            Queue::Short
        } else {
            Queue::Empty
        }
    }

    /// The time in which a change to what is sent shows in acknowledgements.
    pub(super) fn feedback_delay(&self, tick_s: f32) -> f32 {
        self.base + NOISE_TICKS * tick_s
    }

    /// How long a datagram may go unanswered before the link counts as down or full.
    pub(super) fn timeout(&self, tick_s: f32) -> f32 {
        self.base + self.noise(tick_s) + PAUSE_S + tick_s
    }

    fn noise(&self, tick_s: f32) -> f32 {
        NOISE_TICKS * tick_s + NOISE_S + NOISE_JITTERS * self.jitter + self.margin
    }
}
