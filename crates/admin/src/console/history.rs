//! Each server's tick time, bandwidth and queues over the last minutes, so that a page opens with its charts drawn.

use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use worldmesh_orchestrator::{Availability, Observation, ServerId};

const MAX_FRAMES: usize = 180;
/// Every other observation makes a frame, though they never come exactly on time.
const FRAME_AFTER_MS: u64 = 900;

/// A server, its 99th percentile of tick time in milliseconds, its bytes sent each second, and all that it has queued.
/// It is a tuple so that its JSON is short.
#[derive(Serialize)]
struct Sample(ServerId, f32, u64, u64);

#[derive(Serialize)]
pub(super) struct Frame {
    unix_ms: u64,
    samples: Vec<Sample>,
}

/// How much a server had sent at a moment of its own clock.
#[derive(Clone, Copy)]
struct Total {
    at_us: u64,
    bytes: u64,
    /// Since the total before, if there was one.
    per_s: Option<u64>,
}

#[derive(Default)]
pub(super) struct History {
    frames: VecDeque<Arc<Frame>>,
    totals: BTreeMap<ServerId, Total>,
}

impl History {
    pub(super) fn record(&mut self, observation: &Observation) {
        let unix_ms = observation.unix.as_millis() as u64;
        if self.frames.back().is_some_and(|last| unix_ms < last.unix_ms + FRAME_AFTER_MS) {
            return;
        }
        let before = std::mem::take(&mut self.totals);
        let mut samples = Vec::new();
        // A silent server leaves a gap, and not a flat line.
        for server in observation.servers.iter().filter(|server| server.availability != Availability::Silent)
        {
            let report = &server.report;
            let per_s = before.get(&server.id).and_then(|last| {
                let bytes = report.sent_bytes.saturating_sub(last.bytes).saturating_mul(1_000_000);
                bytes.checked_div(report.asked_us.saturating_sub(last.at_us)).or(last.per_s)
            });
            self.totals.insert(server.id, Total { at_us: report.asked_us, bytes: report.sent_bytes, per_s });
            let queued = report.queues.iter().map(|queue| u64::from(queue.depth)).sum();
            let tick_ms = (report.tick_ms_p99 * 100.0).round() as f32 / 100.0;
            if let Some(per_s) = per_s {
                samples.push(Sample(server.id, tick_ms, per_s, queued));
            }
        }
        if self.frames.len() == MAX_FRAMES {
            self.frames.pop_front();
        }
        self.frames.push_back(Arc::new(Frame { unix_ms, samples }));
    }

    pub(super) fn after(&self, unix_ms: u64) -> Vec<Arc<Frame>> {
        self.frames.iter().filter(|frame| frame.unix_ms > unix_ms).cloned().collect()
    }

    pub(super) fn bytes_per_s(&self, server: ServerId) -> u64 {
        self.totals.get(&server).and_then(|total| total.per_s).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use std::time::Duration;
    use worldmesh_orchestrator::ServerInfo;
    use worldmesh_proto::control::v1::{Queue, Report};

    /// A gateway that sends 3,000 bytes a second.
    fn observation(ms: u64, availability: Availability) -> Observation {
        let queues = [2, 5].map(|depth| Queue { depth, ..Queue::default() }).into();
        let report =
            Report { asked_us: ms * 1000, sent_bytes: ms * 3, tick_ms_p99: 1.5, queues, ..Report::default() };
        let server = ServerInfo {
            id: ServerId::Gateway(1),
            address: String::new(),
            availability,
            report: report.into(),
        };
        Observation { unix: Duration::from_millis(ms), servers: vec![server], ..Observation::default() }
    }

    #[test]
    fn it_keeps_a_frame_a_second_for_three_minutes_with_totals_turned_into_rates() {
        let mut history = History::default();
        for half_seconds in 0..=1000 {
            history.record(&observation(500 * half_seconds, Availability::Open));
        }
        history.record(&observation(501_000, Availability::Silent));
        assert_eq!(history.after(0).len(), 180);
        let last = history.after(499_000);
        assert_eq!(
            json!([*last[0], *last[1]]),
            json!([
                { "unix_ms": 500_000, "samples": [[{ "gateway": 1 }, 1.5, 3000, 7]] },
                { "unix_ms": 501_000, "samples": [] },
            ])
        );
    }
}
