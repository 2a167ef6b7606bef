//! A process's logs, metrics and traces, and their way out.
//!
//! Telemetry only ever takes: nothing that a server decides depends on it, and no server waits for a collector.
//! Until [`Telemetry::start`] is called, as in the simulator, every handle here does nothing and reads no clock.

mod clocks;
mod logs;
mod metrics;
mod otlp;
mod outages;
mod shedding;
mod spans;
mod tick_metrics;
mod tick_stats;
mod variables;

pub use clocks::{CpuClock, stopwatch};
pub use logs::{FATAL_TARGET, LogFormat, Logs};
pub use metrics::{Counter, Gauge, Histogram, Metric, Metrics, PhaseTimer, QueueGauge, metrics_route};
pub use shedding::{LoadShedder, shedding_label};
pub use spans::{SPAN_TARGET, TraceSpan};
pub use tick_metrics::TickMetrics;
pub use tick_stats::{TickCost, TickStats};

use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use otlp::Otlp;
use std::sync::mpsc;
use std::time::Duration;
use variables::{Variables, Warnings};

/// How often servers bring their gauges up to date.
pub const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// The longest that the last export may hold up an exit.
const LAST_EXPORT_WITHIN: Duration = Duration::from_secs(1);

/// A process that runs servers.
#[derive(Clone, Copy, Debug)]
pub struct ServiceInfo {
    /// Its `service.name`, unless the environment gives another.
    pub name: &'static str,
    /// Whether it serves `/metrics`.
    pub is_scraped: bool,
}

/// The process's telemetry. Dropping it exports what is left, so keep it until the world is saved.
#[derive(Default)]
pub struct Telemetry {
    meters: Option<SdkMeterProvider>,
    tracers: Option<SdkTracerProvider>,
    loggers: Option<SdkLoggerProvider>,
    otlp: Option<Otlp>,
}

impl Telemetry {
    /// Starts the logs, and for a `service` whatever the `OTEL_*` variables ask for. A variable that is wrong
    /// is named in a warning, and stops nothing.
    pub fn start(logs: Logs, service: Option<ServiceInfo>) -> anyhow::Result<Self> {
        let mut telemetry = Self::default();
        let mut warnings = Warnings::default();
        if let Some(service) = service
            && let Some(variables) = Variables::read(service.name, &mut warnings)?
        {
            telemetry.provide(variables, service.is_scraped, &mut warnings)?;
        }
        logs.install(telemetry.loggers.as_ref(), telemetry.tracers.as_ref());
        warnings.log();
        Ok(telemetry)
    }

    fn provide(
        &mut self,
        variables: Variables,
        is_scraped: bool,
        warnings: &mut Warnings,
    ) -> anyhow::Result<()> {
        let Variables { resource, metrics, traces, logs, metrics_every } = variables;
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone());
        if metrics.is_some() || traces.is_some() || logs.is_some() {
            let otlp = self.otlp.insert(Otlp::start()?);
            if let Some(collector) = &metrics
                && let Some(exporter) = warnings.unless_unusable(otlp.metrics(collector))
            {
                let reader = PeriodicReader::builder(exporter).with_interval(metrics_every);
                meters = meters.with_reader(reader.build());
            }
            if let Some(collector) = &traces
                && let Some(exporter) = warnings.unless_unusable(otlp.traces(collector))
            {
                let tracers = SdkTracerProvider::builder().with_resource(resource.clone());
                self.tracers = Some(tracers.with_batch_exporter(exporter).build());
            }
            if let Some(collector) = &logs
                && let Some(exporter) = warnings.unless_unusable(otlp.logs(collector))
            {
                let loggers = SdkLoggerProvider::builder().with_resource(resource);
                self.loggers = Some(loggers.with_batch_exporter(exporter).build());
            }
        }
        if is_scraped || metrics.is_some() {
            self.meters = Some(metrics::install(meters)?);
        }
        Ok(())
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let Some(otlp) = self.otlp.take() else { return };
        otlp.outages.hush();
        let (meters, tracers, loggers) = (self.meters.take(), self.tracers.take(), self.loggers.take());
        let endings: [Box<dyn FnOnce() + Send>; 3] = [
            Box::new(move || _ = meters.map(|meters| meters.shutdown())),
            Box::new(move || _ = tracers.map(|tracers| tracers.shutdown())),
            Box::new(move || _ = loggers.map(|loggers| loggers.shutdown())),
        ];
        // The SDK's own time limits are long, or ignored. So each ends on a thread that can be left behind.
        let (busy, all_ended) = mpsc::channel::<()>();
        for end in endings {
            let busy = busy.clone();
            _ = std::thread::Builder::new().spawn(move || {
                end();
                drop(busy);
            });
        }
        drop(busy);
        if !otlp.outages.is_total() {
            _ = all_ended.recv_timeout(LAST_EXPORT_WITHIN);
        }
    }
}
