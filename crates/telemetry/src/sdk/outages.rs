//! Says that a collector is failing, once in a long while, in place of the SDK's lines for every export.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogBatch, LogExporter};
use opentelemetry_sdk::metrics::Temporality;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const WARN_EVERY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
struct State {
    /// For each signal that has been exported, whether the last try failed.
    failing: BTreeMap<&'static str, bool>,
    warned_at: Option<Instant>,
    /// Whether the last line said that it fails.
    last_logged_failure: bool,
    is_silent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outages(Mutex<State>);

impl Outages {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watch<E>(self: &Arc<Self>, signal: &'static str, exporter: E) -> Monitored<E> {
        Monitored { exporter, signal, outages: self.clone() }
    }

    /// Whether all that has been tried is failing.
    pub(super) fn is_total(&self) -> bool {
        let failing = &self.state().failing;
        !failing.is_empty() && failing.values().all(|fails| *fails)
    }

    /// Says nothing more, so that a command's last line is its own.
    pub(super) fn stop_logging(&self) {
        self.state().is_silent = true;
    }

    fn record(&self, signal: &'static str, outcome: &OTelSdkResult) {
        let mut state = self.state();
        state.failing.insert(signal, outcome.is_err());
        match outcome {
            _ if state.is_silent => {}
            Err(error) if state.warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) => {
                state.warned_at = Some(Instant::now());
                state.last_logged_failure = true;
                let cause = match error {
                    OTelSdkError::InternalFailure(cause) => cause.clone(),
                    error => error.to_string(),
                };
                tracing::warn!(
                    cause,
                    "the collector does not take {signal}, so they are dropped until it does"
                );
            }
            Ok(()) if state.last_logged_failure && !state.failing.values().any(|fails| *fails) => {
                state.last_logged_failure = false;
                tracing::info!("the collector takes telemetry again");
            }
            _ => {}
        }
    }
}

/// An exporter whose outcomes are noted.
#[derive(Debug)]
pub(super) struct Monitored<E> {
    exporter: E,
    signal: &'static str,
    outages: Arc<Outages>,
}

impl<E> Monitored<E> {
    /// The SDK would do nothing with a failure but log it.
    fn recorded(&self, outcome: OTelSdkResult) -> OTelSdkResult {
        self.outages.record(self.signal, &outcome);
        Ok(())
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Monitored<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.recorded(self.exporter.export(metrics).await)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.exporter.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.exporter.temporality()
    }
}

impl<E: SpanExporter> SpanExporter for Monitored<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.recorded(self.exporter.export(batch).await)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl<E: LogExporter> LogExporter for Monitored<E> {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.recorded(self.exporter.export(batch).await)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
