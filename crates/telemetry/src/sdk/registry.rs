//! The process's metrics in the SDK, from which they are scraped and exported.

use crate::series::Series;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, BoundHistogram, Meter, MeterProvider};
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, InstrumentKind, MeterProviderBuilder, SdkMeterProvider, Stream,
};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

pub(crate) const WHY_NO_METRICS: &str = "metrics are off; unset OTEL_SDK_DISABLED\n";

/// Every histogram is of seconds. The bounds are closest around the length of a tick.
const BOUNDS_S: [f64; 20] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.025, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25,
    0.5, 1.0, 2.5, 10.0, 30.0,
];

/// A gauge's series. One whose handles are gone is no longer exported.
type Readings = Arc<Mutex<Vec<(Vec<KeyValue>, Weak<AtomicU64>)>>>;

pub(crate) struct Registry {
    meter: Meter,
    scraped: prometheus::Registry,
    gauges: Mutex<BTreeMap<&'static str, Readings>>,
}

static REGISTRY: OnceLock<Registry> = OnceLock::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn attributes(series: &Series) -> Vec<KeyValue> {
    series.labels.iter().map(|(label, value)| KeyValue::new(*label, value.clone())).collect()
}

pub(super) fn install(meters: MeterProviderBuilder) -> anyhow::Result<SdkMeterProvider> {
    let registry = prometheus::Registry::new();
    let scrapes =
        opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false);
    let bounded = |instrument: &Instrument| {
        // An empty histogram's least and greatest would be exported as nonsense.
        let buckets =
            Aggregation::ExplicitBucketHistogram { boundaries: BOUNDS_S.into(), record_min_max: false };
        let stream = Stream::builder().with_aggregation(buckets).build().ok();
        stream.filter(|_| instrument.kind() == InstrumentKind::Histogram)
    };
    let meters = meters.with_reader(scrapes.build()?).with_view(bounded).build();
    _ = REGISTRY.set(Registry {
        meter: meters.meter("worldmesh"),
        scraped: registry,
        gauges: Mutex::default(),
    });
    Ok(meters)
}

impl Registry {
    /// `None` unless this process records metrics.
    pub(crate) fn get() -> Option<&'static Self> {
        REGISTRY.get()
    }

    /// Every series, in Prometheus' text format.
    pub(crate) fn scrape(&self) -> Option<String> {
        prometheus::TextEncoder::new().encode_to_string(&self.scraped.gather()).ok()
    }

    pub(crate) fn counter(&self, series: &Series) -> BoundCounter<u64> {
        let counter = self.meter.u64_counter(series.name).with_unit(series.unit);
        counter.with_description(series.help).build().bind(&attributes(series))
    }

    pub(crate) fn histogram(&self, series: &Series) -> BoundHistogram<f64> {
        let histogram = self.meter.f64_histogram(series.name).with_unit(series.unit);
        histogram.with_description(series.help).build().bind(&attributes(series))
    }

    /// Holds the bits of an `f64`, which is exported for as long as the caller keeps it.
    pub(crate) fn gauge(&self, series: &Series) -> Arc<AtomicU64> {
        let readings = lock(&self.gauges).entry(series.name).or_insert_with(|| self.observe(series)).clone();
        let mut readings = lock(&readings);
        let own_labels = attributes(series);
        readings.retain(|(labels, bits)| *labels != own_labels && bits.strong_count() > 0);
        let bits = Arc::default();
        readings.push((own_labels, Arc::downgrade(&bits)));
        bits
    }

    fn observe(&self, series: &Series) -> Readings {
        let readings = Readings::default();
        let observed = readings.clone();
        let gauge = self.meter.f64_observable_gauge(series.name).with_unit(series.unit);
        gauge
            .with_description(series.help)
            .with_callback(move |observer| {
                for (labels, bits) in lock(&observed).iter() {
                    if let Some(bits) = bits.upgrade() {
                        observer.observe(f64::from_bits(bits.load(Ordering::Relaxed)), labels);
                    }
                }
            })
            .build();
        readings
    }
}
