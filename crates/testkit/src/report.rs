//! What a group of bots measured.

use crate::latency::empty_histogram;
use crate::{Bot, Violations};
use serde::Serialize;

/// The totals of some bots. `docs/reference/commands.md` defines each field.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the fields are the documented JSON keys")]
pub struct BotReport {
    pub bots: usize,
    pub connected: usize,
    pub disconnects: usize,
    pub resumes: usize,
    pub stranded: usize,
    pub blackouts: u64,
    pub trades: u64,
    pub corrections: u64,
    pub snapshots_per_s: f64,
    pub kbit_per_client: f64,
    pub input_latency_ms_p99: f64,
    pub longest_stall_ms: f64,
    pub inputs_applied: u64,
    pub inputs_lost: u64,
    pub violations: u64,
    /// The first few violations, and then the first reason why a bot's session failed.
    #[serde(skip)]
    pub problems: Vec<String>,
}

impl BotReport {
    /// Sums up `bots`, whose unapplied inputs now count as lost.
    pub fn of<'a>(bots: impl IntoIterator<Item = &'a Bot>) -> Self {
        let mut report = Self::default();
        let mut violations = Violations::default();
        let mut failure = None;
        let mut latency_us = empty_histogram();
        let mut seconds = 0.0;
        let mut ticks = 0;
        let mut bytes = 0;
        for bot in bots {
            report.bots += 1;
            violations.merge(bot.violations());
            failure = failure.or(bot.failure());
            let counts = bot.counts();
            let Some(joined) = counts.joined else { continue };
            report.connected += 1;
            report.disconnects += counts.disconnects;
            report.resumes += counts.resumes;
            report.stranded += usize::from(bot.failure().is_some());
            report.blackouts += counts.blackouts;
            report.corrections += bot.client().corrections();
            report.trades += bot.trades();
            report.longest_stall_ms =
                report.longest_stall_ms.max(bot.latency().longest_stall().as_secs_f64() * 1e3);
            report.inputs_applied += bot.applied_inputs();
            report.inputs_lost += counts.refused_inputs + bot.client().unapplied_inputs() as u64;
            latency_us += bot.latency().histogram_us();
            seconds += (counts.updated_at - joined.at).as_secs_f64();
            ticks += bot.client().traffic().ticks - joined.ticks;
            bytes += bot.client().traffic().bytes - joined.bytes;
        }
        if seconds > 0.0 {
            report.snapshots_per_s = ticks as f64 / seconds;
            report.kbit_per_client = bytes as f64 / 125.0 / seconds;
        }
        report.input_latency_ms_p99 = latency_us.value_at_quantile(0.99) as f64 / 1e3;
        report.violations = violations.count;
        report.problems = violations.examples.into_iter().chain(failure.map(ToString::to_string)).collect();
        report
    }
}
