//! A process's logs, metrics and traces, and the measure of a server's load.
//!
//! Nothing that a server decides depends on its metrics or traces, and no server waits for a collector. Until
//! [`Telemetry::start`] is called, as in the simulator, their handles do nothing and read no clock. [`TickStats`] and
//! [`LoadShedder`] are different: they are plain state, which a driver feeds and a state machine acts on.
//!
//! The feature `sdk` holds the OpenTelemetry SDK, which records and exports. Without it there are only the logs.

mod clocks;
mod logs;
mod metrics;
#[cfg(not(feature = "sdk"))]
mod no_sdk;
#[cfg(feature = "sdk")]
mod sdk;
mod series;
mod shedding;
mod spans;
mod tick_metrics;
mod tick_stats;

pub use clocks::{CpuClock, stopwatch};
pub use logs::{FATAL_TARGET, LogFormat, Logs, SPAN_TARGET};
pub use metrics::{Counter, Gauge, Histogram, Metric, Metrics, PhaseTimer, QueueGauge, metrics_route};
pub use shedding::{LoadShedder, shedding_label};
pub use spans::TraceSpan;
pub use tick_metrics::TickMetrics;
pub use tick_stats::{TickCost, TickStats};

#[cfg(not(feature = "sdk"))]
use no_sdk as sdk;
use std::time::Duration;

/// How often servers bring their gauges up to date.
pub const SAMPLE_EVERY: Duration = Duration::from_secs(1);

/// Describes a process that runs servers.
#[derive(Clone, Copy, Debug)]
pub struct ServiceInfo {
    /// Its `service.name`, unless the environment gives another.
    pub name: &'static str,
    /// Whether it serves `/metrics`.
    pub is_scraped: bool,
}

/// The process's telemetry. Dropping it exports what is left, so keep it until the world is saved.
pub struct Telemetry {
    _providers: sdk::Providers,
}

impl Telemetry {
    /// Starts the logs, and for a `service` whatever the `OTEL_*` variables ask for. A variable that is wrong
    /// is named in a warning, and stops nothing.
    pub fn start(logs: Logs, service: Option<ServiceInfo>) -> anyhow::Result<Self> {
        let (providers, warnings) = match service {
            Some(service) => sdk::Providers::start(service.name, service.is_scraped)?,
            None => (sdk::Providers::default(), Vec::new()),
        };
        let exports = providers.layers(&logs);
        logs.install(exports);
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self { _providers: providers })
    }
}
