//! Handles on metrics, and `/metrics`.
//!
//! A series exists from the moment that its handle is made, so a server makes them all as it starts, and nothing is
//! absent before its first event. Labels are fixed then too, so no entity, client or cell can become one.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{BoundCounter, BoundHistogram, Meter, MeterProvider};
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, InstrumentKind, MeterProviderBuilder, SdkMeterProvider, Stream,
};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

/// Every histogram is of seconds. The bounds are closest around the length of a tick.
const BOUNDS_S: [f64; 20] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.025, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25,
    0.5, 1.0, 2.5, 10.0, 30.0,
];

/// A gauge's series. One whose handles are gone is no longer exported.
type Readings = Arc<Mutex<Vec<(Vec<KeyValue>, Weak<AtomicU64>)>>>;

struct Process {
    meter: Meter,
    registry: prometheus::Registry,
    gauges: Mutex<BTreeMap<&'static str, Readings>>,
    /// The labels of the servers that are running.
    servers: Mutex<Vec<Weak<str>>>,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
    let (gauges, servers) = Default::default();
    _ = PROCESS.set(Process { meter: meters.meter("worldmesh"), registry, gauges, servers });
    Ok(meters)
}

/// Serves the metrics of every server in the process at `/metrics`.
pub fn metrics_route() -> Router {
    async fn scrape() -> Response {
        let Some(process) = PROCESS.get() else {
            return (StatusCode::NOT_FOUND, "metrics are off; unset OTEL_SDK_DISABLED\n").into_response();
        };
        let encode = || prometheus::TextEncoder::new().encode_to_string(&process.registry.gather());
        match tokio::task::spawn_blocking(encode).await {
            Ok(Ok(text)) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
    Router::new().route("/metrics", axum::routing::get(scrape))
}

/// One server's metrics. The default measures nothing.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Option<Arc<str>>);

impl Metrics {
    /// Their `server` label is `sort`, such as "zone". If one in this process has that, it is "zone-2", and so on.
    pub fn for_server(sort: &str) -> Self {
        Self(PROCESS.get().map(|process| {
            let mut servers = lock(&process.servers);
            servers.retain(|server| server.strong_count() > 0);
            let is_free =
                |name: &String| !servers.iter().filter_map(Weak::upgrade).any(|taken| *taken == **name);
            let mut names = std::iter::once(sort.to_owned()).chain((2..).map(|at| format!("{sort}-{at}")));
            let name: Arc<str> = names.find(is_free).expect("the names have no end").into();
            servers.push(Arc::downgrade(&name));
            name
        }))
    }

    /// Whether anything is measured.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Describes a metric. Prometheus appends its unit to its name, unless that is in braces.
    pub fn named(&self, name: &'static str, unit: &'static str, help: &'static str) -> Metric {
        let labels = self.0.iter().map(|server| KeyValue::new("server", server.to_string())).collect();
        Metric { process: PROCESS.get().filter(|_| self.is_on()), name, unit, help, labels }
    }

    /// The depth and the bound of a queue. Where there is one for each peer or client, it is the fullest.
    pub fn queue(&self, name: &str, bound: usize) -> QueueGauge {
        let depth = self.named("worldmesh.queue.depth", "{item}", "What is waiting in a queue");
        let most = self.named("worldmesh.queue.bound", "{item}", "The most that can wait in a queue");
        let [depth, most] = [depth, most].map(|metric| metric.with("queue", name).gauge());
        most.count(bound);
        QueueGauge { depth, _bound: most }
    }

    /// Counts `what` is given up for want of room.
    pub fn drops(&self, what: &str) -> Counter {
        self.named("worldmesh.drops", "{drop}", "What was given up because a queue was full")
            .with("what", what)
            .counter()
    }

    /// Counts the peers or clients that are turned away for `reason`.
    pub fn refusals(&self, reason: &str) -> Counter {
        self.named("worldmesh.refusals", "{refusal}", "Peers and clients that were turned away")
            .with("reason", reason)
            .counter()
    }
}

/// A series that has yet to be given a type.
#[derive(Clone)]
pub struct Metric {
    process: Option<&'static Process>,
    name: &'static str,
    unit: &'static str,
    help: &'static str,
    labels: Vec<KeyValue>,
}

impl Metric {
    /// The same, with one more label.
    pub fn with(&self, label: &'static str, value: &str) -> Self {
        let mut metric = self.clone();
        metric.labels.extend(self.process.map(|_| KeyValue::new(label, value.to_owned())));
        metric
    }

    /// Makes it a total that only rises.
    pub fn counter(&self) -> Counter {
        Counter(self.process.map(|process| {
            let counter = process.meter.u64_counter(self.name).with_unit(self.unit);
            counter.with_description(self.help).build().bind(&self.labels)
        }))
    }

    /// Makes it a distribution of times.
    pub fn histogram(&self) -> Histogram {
        Histogram(self.process.map(|process| {
            let histogram = process.meter.f64_histogram(self.name).with_unit(self.unit);
            histogram.with_description(self.help).build().bind(&self.labels)
        }))
    }

    /// Makes it a present value, which is exported until the handle is dropped.
    pub fn gauge(&self) -> Gauge {
        Gauge(self.process.map(|process| {
            let readings =
                lock(&process.gauges).entry(self.name).or_insert_with(|| self.observe(process)).clone();
            let (bits, mut readings) = (Arc::default(), lock(&readings));
            readings.retain(|(labels, bits)| *labels != self.labels && bits.strong_count() > 0);
            readings.push((self.labels.clone(), Arc::downgrade(&bits)));
            bits
        }))
    }

    fn observe(&self, process: &Process) -> Readings {
        let readings = Readings::default();
        let observed = readings.clone();
        let gauge = process.meter.f64_observable_gauge(self.name).with_unit(self.unit);
        gauge
            .with_description(self.help)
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

/// A total.
#[derive(Clone, Debug, Default)]
pub struct Counter(Option<BoundCounter<u64>>);

impl Counter {
    /// Adds to it.
    pub fn add(&self, count: u64) {
        self.0.iter().for_each(|counter| counter.add(count));
    }
}

/// A present value.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Option<Arc<AtomicU64>>);

impl Gauge {
    /// Sets it.
    pub fn set(&self, value: impl Into<f64>) {
        if let Some(bits) = &self.0 {
            bits.store(value.into().to_bits(), Ordering::Relaxed);
        }
    }

    /// Sets it to a number of things.
    pub fn count(&self, count: usize) {
        self.set(count as f64);
    }
}

/// How full a queue is.
#[derive(Clone, Debug, Default)]
pub struct QueueGauge {
    depth: Gauge,
    _bound: Gauge,
}

impl QueueGauge {
    /// Sets its depth.
    pub fn set(&self, depth: usize) {
        self.depth.count(depth);
    }
}

/// A distribution of times.
#[derive(Clone, Debug, Default)]
pub struct Histogram(Option<BoundHistogram<f64>>);

impl Histogram {
    /// Adds one.
    pub fn record(&self, time: Duration) {
        self.0.iter().for_each(|histogram| histogram.record(time.as_secs_f64()));
    }
}

/// Times the phases of some work. It keeps its readings to itself, so a state machine that holds one learns nothing
/// of the real clock.
#[derive(Debug, Default)]
pub struct PhaseTimer(Option<Instant>);

impl PhaseTimer {
    /// Begins the first phase, which is for `phase`.
    pub fn start(phase: &Histogram) -> Self {
        Self(phase.0.as_ref().map(|_| Instant::now()))
    }

    /// Ends a phase, and begins the next.
    pub fn lap(&mut self, phase: &Histogram) {
        if let Some(began) = &mut self.0 {
            let now = Instant::now();
            phase.record(now - std::mem::replace(began, now));
        }
    }
}
