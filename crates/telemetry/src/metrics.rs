//! Handles on metrics, and `/metrics`.
//!
//! A series exists from the moment that its handle is made, so a server makes them all as it starts, and nothing is
//! absent before its first event. Labels are fixed then too, so no entity, client or cell can become one.

use crate::sdk::{BoundCounter, BoundHistogram, Registry, WHY_NO_METRICS};
use crate::series::Series;
use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4";

/// The `server` labels of the servers that are running in this process.
static SERVERS: Mutex<Vec<Weak<str>>> = Mutex::new(Vec::new());

/// Serves the metrics of every server in the process at `/metrics`.
pub fn metrics_route() -> Router {
    async fn scrape() -> Response {
        let Some(registry) = Registry::get() else {
            return (StatusCode::NOT_FOUND, WHY_NO_METRICS).into_response();
        };
        match tokio::task::spawn_blocking(|| registry.scrape()).await {
            Ok(Some(text)) => ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text).into_response(),
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
    Router::new().route("/metrics", axum::routing::get(scrape))
}

/// One server's metrics. The default measures nothing.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Option<Arc<str>>);

impl Metrics {
    /// Their `server` label is `role`, such as "zone". If one in this process has that, it is "zone-2", and so on.
    pub fn for_server(role: &str) -> Self {
        if Registry::get().is_none() {
            return Self(None);
        }
        let mut servers = SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
        servers.retain(|server| server.strong_count() > 0);
        let is_free = |name: &String| !servers.iter().filter_map(Weak::upgrade).any(|taken| *taken == **name);
        let mut names =
            std::iter::once(role.to_owned()).chain((2..).map(|number| format!("{role}-{number}")));
        let name: Arc<str> = names.find(is_free).expect("the names have no end").into();
        servers.push(Arc::downgrade(&name));
        Self(Some(name))
    }

    /// Whether anything is measured.
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Describes a metric. Prometheus appends its unit to its name, unless that is in braces.
    pub fn named(&self, name: &'static str, unit: &'static str, help: &'static str) -> Metric {
        let labels = self.0.iter().map(|server| ("server", server.to_string())).collect();
        Metric {
            registry: Registry::get().filter(|_| self.is_on()),
            series: Series { name, unit, help, labels },
        }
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
    registry: Option<&'static Registry>,
    series: Series,
}

impl Metric {
    /// The same, with one more label.
    pub fn with(&self, label: &'static str, value: &str) -> Self {
        let mut metric = self.clone();
        if self.registry.is_some() {
            metric.series.labels.push((label, value.to_owned()));
        }
        metric
    }

    /// Makes it a total that only rises.
    pub fn counter(&self) -> Counter {
        Counter(self.registry.map(|registry| registry.counter(&self.series)))
    }

    /// Makes it a distribution of times.
    pub fn histogram(&self) -> Histogram {
        Histogram(self.registry.map(|registry| registry.histogram(&self.series)))
    }

    /// Makes it a present value, which is exported until the handle is dropped.
    pub fn gauge(&self) -> Gauge {
        Gauge(self.registry.map(|registry| registry.gauge(&self.series)))
    }
}

/// A total.
#[derive(Clone, Debug, Default)]
pub struct Counter(Option<BoundCounter<u64>>);

impl Counter {
    /// Adds to it.
    pub fn add(&self, count: u64) {
        if let Some(counter) = &self.0 {
            counter.add(count);
        }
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
        if let Some(histogram) = &self.0 {
            histogram.record(time.as_secs_f64());
        }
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
