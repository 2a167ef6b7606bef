//! Notices that a server cannot keep its tick, and says what to shed: one level more for each second of that,
//! and one less after a calm.

use crate::TickCost;
use std::time::Duration;
use worldmesh_proto::control::v1::Shedding;

/// Ticks are judged in windows of at least this long, and this many.
const WINDOW: Duration = Duration::from_millis(500);
const WINDOW_TICKS: u32 = 3;
/// A single long pause strains one window, and shedding would not have helped with it.
const STRAINED_WINDOWS: u32 = 2;
/// A window is strained if the thread was busy for this much of it, or ran under this much of its ticks.
const STRAINED: f64 = 0.9;
const KEPT: f64 = 0.75;
/// It is calm below this. Any other window that is not strained counts for an eighth, or a server that is always
/// busy would never recover.
const CALM: f64 = 0.7;
/// How long a calm must last. It doubles each time that shedding less proves too early, so that a server which
/// copes only while it sheds does not keep trying without.
const FIRST_CALM: Duration = Duration::from_secs(2);
const LONGEST_CALM: Duration = Duration::from_secs(32);
const RELAPSE: Duration = Duration::from_secs(10);

/// What `shedding` is called in logs and in `status`.
pub fn shedding_label(shedding: Shedding) -> &'static str {
    match shedding {
        Shedding::Unspecified => "nothing",
        Shedding::LooseSaves => "loose saves",
        Shedding::DistantUpdates => "distant updates",
        Shedding::ByteBudgets => "byte budgets",
        Shedding::NewLogins => "new logins",
    }
}

/// The ticks that are judged together.
#[derive(Debug)]
struct Window {
    began: Duration,
    ticks: u32,
    /// The time for which they kept the thread busy.
    busy: Duration,
}

impl Window {
    fn new(began: Duration) -> Self {
        Self { began, ticks: 0, busy: Duration::ZERO }
    }
}

/// Decides how much one server sheds.
#[derive(Debug, Default)]
pub struct LoadShedder {
    levels: &'static [Shedding],
    /// How many of `levels` are being shed.
    level: usize,
    window: Option<Window>,
    strained_windows: u32,
    calm: Duration,
    calm_needed: Duration,
    lowered_at: Option<Duration>,
}

impl LoadShedder {
    /// For a server that sheds these, in this order.
    pub fn new(levels: &'static [Shedding]) -> Self {
        Self { levels, calm_needed: FIRST_CALM, ..Self::default() }
    }

    /// The last thing that is being shed.
    pub fn shedding(&self) -> Shedding {
        self.levels[..self.level].last().copied().unwrap_or_default()
    }

    /// Takes in a tick that ended at `now`, and logs any change. Returns whether more is now shed.
    pub fn record(&mut self, now: Duration, cost: TickCost, tick_rate: u32) -> bool {
        let Some(window) = &mut self.window else {
            self.window = Some(Window::new(now));
            return false;
        };
        window.ticks += 1;
        window.busy += cost.busy();
        let elapsed = now - window.began;
        if elapsed < WINDOW || window.ticks < WINDOW_TICKS {
            return false;
        }
        let Window { ticks, busy, .. } = std::mem::replace(window, Window::new(now));
        let share = busy.div_duration_f64(elapsed);
        if share > STRAINED || f64::from(ticks) < KEPT * elapsed.as_secs_f64() * f64::from(tick_rate) {
            self.strained_windows = self.strained_windows.saturating_add(1);
            self.calm = Duration::ZERO;
        } else {
            self.strained_windows = 0;
            self.calm += if share < CALM { elapsed } else { elapsed / 8 };
        }

        if self.strained_windows >= STRAINED_WINDOWS && self.level < self.levels.len() {
            self.raise(now);
            let tick_ms = format_args!("{:.1}", busy.as_secs_f64() * 1e3 / f64::from(ticks));
            tracing::warn!(%tick_ms, "it cannot keep its tick, so it sheds {}", shedding_label(self.shedding()));
            return true;
        }
        if self.level > 0 && self.calm >= self.calm_needed {
            tracing::info!("it keeps its tick, so it no longer sheds {}", shedding_label(self.shedding()));
            self.level -= 1;
            self.calm = Duration::ZERO;
            self.lowered_at = Some(now);
        }
        false
    }

    fn raise(&mut self, now: Duration) {
        if self.lowered_at.take().is_some_and(|at| now < at + RELAPSE) {
            self.calm_needed = (2 * self.calm_needed).min(LONGEST_CALM);
        } else if self.level == 0 {
            self.calm_needed = FIRST_CALM;
        }
        self.level += 1;
        self.strained_windows = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEVELS: [Shedding; 2] = [Shedding::LooseSaves, Shedding::NewLogins];

    /// Runs at 10 Hz for `seconds`, with ticks that take `cost_ms`. Returns each change, with its second.
    fn run(seconds: u64, cost_ms: impl Fn(Duration, Shedding) -> u64) -> Vec<(u64, Shedding)> {
        let mut shedder = LoadShedder::new(&LEVELS);
        let mut now = Duration::ZERO;
        let mut changes = Vec::new();
        while now.as_secs() < seconds {
            let before = shedder.shedding();
            let took = Duration::from_millis(cost_ms(now, before));
            now += took.max(Duration::from_millis(100));
            shedder.record(now, TickCost { took, cpu: took }, 10);
            if shedder.shedding() != before {
                changes.push((now.as_secs(), shedder.shedding()));
            }
        }
        changes
    }

    #[test]
    fn it_sheds_step_by_step_and_recovers_in_reverse() {
        let changes = run(30, |now, _| if (5..10).contains(&now.as_secs()) { 125 } else { 10 });
        let [first, second] = LEVELS;
        assert_eq!(changes, [(6, first), (7, second), (11, first), (13, Shedding::Unspecified)]);
    }

    #[test]
    fn a_server_that_stays_busy_recovers_too() {
        let changes = run(60, |now, _| if (5..10).contains(&now.as_secs()) { 125 } else { 85 });
        assert_eq!(changes[2..], [(26, Shedding::LooseSaves), (42, Shedding::Unspecified)]);
    }

    #[test]
    fn a_busy_server_or_a_single_pause_sheds_nothing() {
        assert_eq!(run(30, |now, _| if now == Duration::from_secs(5) { 4000 } else { 85 }), []);
    }

    #[test]
    fn a_server_that_copes_only_while_it_sheds_tries_without_ever_less_often() {
        let changes = run(140, |_, shedding| if shedding == Shedding::Unspecified { 125 } else { 50 });
        let calms: Vec<_> = changes.chunks_exact(2).map(|pair| pair[1].0 - pair[0].0).collect();
        assert_eq!(calms, [2, 4, 8, 16, 32, 32, 32]);
    }
}
