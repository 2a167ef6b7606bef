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

const MENTION_EVERY: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
struct State {
    /// For each signal that has been exported, whether the last try failed.
    failing: BTreeMap<&'static str, bool>,
    mentioned: Option<Instant>,
    /// Whether the last line said that it fails.
    owes_good_news: bool,
    hushed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Outages(Mutex<State>);

impl Outages {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watch<E>(self: &Arc<Self>, signal: &'static str, exporter: E) -> Watched<E> {
        Watched { exporter, signal, outages: self.clone() }
    }

    /// Whether all that has been tried is failing.
    pub(super) fn is_total(&self) -> bool {
        let failing = &self.state().failing;
        !failing.is_empty() && failing.values().all(|fails| *fails)
    }

    /// Says nothing more, so that a command's last line is its own.
    pub(super) fn hush(&self) {
        self.state().hushed = true;
    }

    fn note(&self, signal: &'static str, outcome: &OTelSdkResult) {
        let mut state = self.state();
        state.failing.insert(signal, outcome.is_err());
        match outcome {
            _ if state.hushed => {}
            Err(error) if state.mentioned.is_none_or(|at| at.elapsed() >= MENTION_EVERY) => {
                (state.mentioned, state.owes_good_news) = (Some(Instant::now()), true);
                let cause = match error {
                    OTelSdkError::InternalFailure(cause) => cause.clone(),
                    error => error.to_string(),
                };
                tracing::warn!(
                    cause,
                    "the collector does not take {signal}, so they are dropped until it does"
                );
            }
            Ok(()) if state.owes_good_news && !state.failing.values().any(|fails| *fails) => {
                state.owes_good_news = false;
                tracing::info!("the collector takes telemetry again");
            }
            _ => {}
        }
    }
}

/// An exporter whose outcomes are noted.
#[derive(Debug)]
pub(super) struct Watched<E> {
    exporter: E,
    signal: &'static str,
    outages: Arc<Outages>,
}

impl<E> Watched<E> {
    /// The SDK would do nothing with a failure but log it.
    fn noted(&self, outcome: OTelSdkResult) -> OTelSdkResult {
        self.outages.note(self.signal, &outcome);
        Ok(())
    }
}

impl<E: PushMetricExporter> PushMetricExporter for Watched<E> {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.noted(self.exporter.export(metrics).await)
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

impl<E: SpanExporter> SpanExporter for Watched<E> {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.noted(self.exporter.export(batch).await)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl<E: LogExporter> LogExporter for Watched<E> {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.noted(self.exporter.export(batch).await)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
