//! Measures what a zone's thread costs, over a sliding window.

use crate::Cost;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_model::Time;

const WINDOW: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Meter {
    /// When each tick ended, how long it took, and the thread's CPU time by then.
    ticks: VecDeque<(Time, Duration, Duration)>,
}

impl Meter {
    /// Call this on the zone's thread.
    pub(crate) fn tick(&mut self, began: Time, ended: Time) {
        while self.ticks.pop_front_if(|(at, ..)| *at + WINDOW < ended).is_some() {}
        let cpu = cpu_time::ThreadTime::try_now().map_or(Duration::ZERO, |time| time.as_duration());
        self.ticks.push_back((ended, ended - began, cpu));
    }

    pub(crate) fn cost(&self) -> Cost {
        let (Some(first), Some(last)) = (self.ticks.front(), self.ticks.back()) else {
            return Cost::default();
        };
        let mut times: Vec<_> = self.ticks.iter().map(|(_, took, _)| *took).collect();
        let rank = (times.len() * 99).div_ceil(100) - 1;
        Cost {
            load: if last.0 > first.0 {
                last.2.saturating_sub(first.2).div_duration_f64(last.0 - first.0)
            } else {
                0.0
            },
            tick_ms_p99: times.select_nth_unstable(rank).1.as_secs_f64() * 1e3,
        }
    }
}
