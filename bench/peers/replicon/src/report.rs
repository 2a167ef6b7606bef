//! The results of a run, under the keys that `worldmesh bench replication --json` gives them.

use crate::protocol::CLIENTS;
use peer_world::{TICK_RATE, Workload};
use serde_json::{Value, json};
use std::time::Duration;

/// Sums over the measured ticks.
#[derive(Default)]
pub struct Totals {
    pub ticks: u32,
    pub cpu: Duration,
    pub updates: usize,
    /// Of the server's messages on both channels, without a transport's headers.
    pub bytes: usize,
}

impl Totals {
    pub fn report(&self, workload: Workload, violations: usize) -> Value {
        let ticks = f64::from(self.ticks);
        let cpu_s = self.cpu.as_secs_f64();
        let updates = self.updates as f64;
        let bytes = self.bytes as f64;
        json!({
            "workload": workload,
            "cpu_ms_per_tick": cpu_s * 1e3 / ticks,
            "ns_per_update": cpu_s * 1e9 / updates,
            "bytes_per_update": bytes / updates,
            "kbit_per_client": bytes / 125.0 / CLIENTS as f64 / (ticks / TICK_RATE),
            "updates_per_tick": updates / ticks,
            "peak_mib": peak_mib(),
            "violations": violations,
        })
    }
}

/// The process's peak resident memory, clients included, on Linux.
fn peak_mib() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}
