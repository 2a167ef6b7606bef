//! All that needs the OpenTelemetry SDK. `no_sdk.rs` has the same items, for a build without it.

mod otlp;
mod outages;
mod registry;
mod spans;
mod variables;

pub(crate) use opentelemetry::metrics::{BoundCounter, BoundHistogram};
pub(crate) use registry::{Registry, WHY_NO_METRICS};
pub(crate) use spans::{link_span, mark_failed, set_attribute};

use crate::logs::{BoxedLayer, Logs, SPAN_TARGET};
use opentelemetry::trace::TracerProvider;
use opentelemetry_appender_tracing::layer::{OpenTelemetryTracingBridge, TracingSpanAttributes};
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::{PeriodicReader, SdkMeterProvider};
use opentelemetry_sdk::trace::SdkTracerProvider;
use otlp::Otlp;
use std::sync::mpsc;
use std::time::Duration;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use variables::{Variables, Warnings};

/// The longest that the last export may hold up an exit.
const LAST_EXPORT_WITHIN: Duration = Duration::from_secs(1);

/// The SDK's provider for each signal that is on. Dropping them exports what is left.
#[derive(Default)]
pub(crate) struct Providers {
    meters: Option<SdkMeterProvider>,
    tracers: Option<SdkTracerProvider>,
    loggers: Option<SdkLoggerProvider>,
    otlp: Option<Otlp>,
}

impl Providers {
    /// Starts what the `OTEL_*` variables ask for. Also gives what is wrong with them, to log once there is a log.
    pub(crate) fn start(service: &'static str, is_scraped: bool) -> anyhow::Result<(Self, Vec<String>)> {
        let mut providers = Self::default();
        let mut warnings = Warnings::default();
        if let Some(variables) = Variables::read(service, &mut warnings)? {
            providers.provide(variables, is_scraped, &mut warnings)?;
        }
        Ok((providers, warnings.into_lines()))
    }

    /// The layers that send `tracing`'s events and spans to the collector.
    pub(crate) fn layers(&self, logs: &Logs) -> Vec<BoxedLayer> {
        let mut layers = Vec::new();
        if let Some(loggers) = &self.loggers {
            let bridge = OpenTelemetryTracingBridge::builder(loggers)
                .with_tracing_span_attributes(TracingSpanAttributes::all())
                .build();
            let filter = logs.filter(|line| !line.target().starts_with("opentelemetry"));
            layers.push(bridge.with_filter(filter).boxed());
        }
        if let Some(tracers) = &self.tracers {
            let spans = tracing_opentelemetry::layer().with_tracer(tracers.tracer("worldmesh"));
            let spans = spans.with_location(false).with_threads(false).with_tracked_inactivity(false);
            let filter =
                filter_fn(|span| span.target() == SPAN_TARGET).with_max_level_hint(LevelFilter::ERROR);
            layers.push(spans.with_target(false).with_filter(filter).boxed());
        }
        layers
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
            self.meters = Some(registry::install(meters)?);
        }
        Ok(())
    }
}

impl Drop for Providers {
    fn drop(&mut self) {
        let Some(otlp) = self.otlp.take() else { return };
        otlp.outages.stop_logging();
        let meters = self.meters.take();
        let tracers = self.tracers.take();
        let loggers = self.loggers.take();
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
