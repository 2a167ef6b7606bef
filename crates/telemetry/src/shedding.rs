//! Notices that a server cannot keep its tick, and says what to shed: one step more for each second of that,
//! and one less after a calm.

use crate::TickCost;
use std::time::Duration;
use worldmesh_proto::control::v1::Shedding;

/// Ticks are judged in spans of at least this long, and this many.
const SPAN: Duration = Duration::from_millis(500);
const SPAN_TICKS: u32 = 3;
/// A single long pause strains one span, and shedding would not have helped with it.
const STRAINED_SPANS: u32 = 2;
/// A span is strained if the thread was busy for this much of it, or ran under this much of its ticks.
const STRAINED: f64 = 0.9;
const KEPT: f64 = 0.75;
/// It is calm below this. Any other span that is not strained counts for an eighth, or a server that is always
/// busy would never recover.
const CALM: f64 = 0.7;
/// How long a calm must last. It doubles each time that a step back proves too early, so that a server which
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

/// One server's place on its ladder of things to shed.
#[derive(Debug)]
pub struct LoadShedder {
    ladder: &'static [Shedding],
    steps: usize,
    /// When the present span began, its ticks, and the time for which they kept the thread busy.
    span: Option<(Duration, u32, Duration)>,
    strained_spans: u32,
    calm: Duration,
    calm_needed: Duration,
    stepped_back: Option<Duration>,
}

impl LoadShedder {
    /// A server that sheds these, in this order.
    pub fn new(ladder: &'static [Shedding]) -> Self {
        let (steps, span, strained_spans, calm, stepped_back) = Default::default();
        Self { ladder, steps, span, strained_spans, calm, calm_needed: FIRST_CALM, stepped_back }
    }

    /// The last thing that is being shed.
    pub fn shedding(&self) -> Shedding {
        self.ladder[..self.steps].last().copied().unwrap_or_default()
    }

    /// Takes in a tick that ended at `now`, and logs any step. Returns whether more is now shed.
    pub fn record(&mut self, now: Duration, spent: TickCost, tick_rate: u32) -> bool {
        let Some((began, ticks, busy)) = &mut self.span else {
            self.span = Some((now, 0, Duration::ZERO));
            return false;
        };
        (*ticks, *busy) = (*ticks + 1, *busy + spent.busy());
        let (elapsed, ticks, busy) = (now - *began, *ticks, *busy);
        if elapsed < SPAN || ticks < SPAN_TICKS {
            return false;
        }
        self.span = Some((now, 0, Duration::ZERO));
        let share = busy.div_duration_f64(elapsed);
        let strained =
            share > STRAINED || f64::from(ticks) < KEPT * elapsed.as_secs_f64() * f64::from(tick_rate);
        self.strained_spans = if strained { self.strained_spans.saturating_add(1) } else { 0 };
        self.calm =
            if strained { Duration::ZERO } else { self.calm + elapsed / if share < CALM { 1 } else { 8 } };

        let steps_up = self.strained_spans >= STRAINED_SPANS && self.steps < self.ladder.len();
        if steps_up {
            self.calm_needed = match self.stepped_back.take() {
                Some(at) if now < at + RELAPSE => (2 * self.calm_needed).min(LONGEST_CALM),
                _ if self.steps == 0 => FIRST_CALM,
                _ => self.calm_needed,
            };
            (self.steps, self.strained_spans) = (self.steps + 1, 0);
            let tick_ms = format_args!("{:.1}", busy.as_secs_f64() * 1e3 / f64::from(ticks));
            tracing::warn!(%tick_ms, "it cannot keep its tick, so it sheds {}", shedding_label(self.shedding()));
        } else if self.steps > 0 && self.calm >= self.calm_needed {
            tracing::info!("it keeps its tick, so it no longer sheds {}", shedding_label(self.shedding()));
            (self.steps, self.calm, self.stepped_back) = (self.steps - 1, Duration::ZERO, Some(now));
        }
        steps_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LADDER: [Shedding; 2] = [Shedding::LooseSaves, Shedding::NewLogins];

    /// Runs at 10 Hz for `seconds`, with ticks that take `cost_ms`. Returns each change, with its second.
    fn run(seconds: u64, cost_ms: impl Fn(Duration, Shedding) -> u64) -> Vec<(u64, Shedding)> {
        let (mut overload, mut now, mut changes) = (LoadShedder::new(&LADDER), Duration::ZERO, Vec::new());
        while now.as_secs() < seconds {
            let before = overload.shedding();
            let took = Duration::from_millis(cost_ms(now, before));
            now += took.max(Duration::from_millis(100));
            overload.record(now, TickCost { took, cpu: took }, 10);
            changes.extend((overload.shedding() != before).then(|| (now.as_secs(), overload.shedding())));
        }
        changes
    }

    #[test]
    fn it_sheds_step_by_step_and_recovers_in_reverse() {
        let changes = run(30, |now, _| if (5..10).contains(&now.as_secs()) { 125 } else { 10 });
        let [first, second] = LADDER;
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
