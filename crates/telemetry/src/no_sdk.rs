//! Stands in for `sdk/` in a build without that feature. Nothing is recorded, and whoever asks for it is told why.

use crate::logs::{BoxedLayer, Logs};
use crate::series::Series;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use tracing::Span;

pub(crate) const WHY_NO_METRICS: &str = "this program was built without worldmesh's `telemetry` feature\n";

#[derive(Default)]
pub(crate) struct Providers {}

impl Providers {
    pub(crate) fn start(_service: &str, _is_scraped: bool) -> anyhow::Result<(Self, Vec<String>)> {
        let mut warnings = Vec::new();
        if std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("OTEL_EXPORTER_OTLP_")) {
            warnings.push(format!("nothing is exported, because {}", WHY_NO_METRICS.trim_end()));
        }
        Ok((Self {}, warnings))
    }

    pub(crate) fn layers(&self, _: &Logs) -> Vec<BoxedLayer> {
        Vec::new()
    }
}

/// There never is one.
pub(crate) enum Registry {}

impl Registry {
    pub(crate) fn get() -> Option<&'static Self> {
        None
    }

    pub(crate) fn scrape(&self) -> Option<String> {
        match *self {}
    }

    pub(crate) fn counter(&self, _: &Series) -> BoundCounter<u64> {
        match *self {}
    }

    pub(crate) fn histogram(&self, _: &Series) -> BoundHistogram<f64> {
        match *self {}
    }

    pub(crate) fn gauge(&self, _: &Series) -> Arc<AtomicU64> {
        match *self {}
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BoundCounter<T>(Infallible, PhantomData<T>);

impl<T> BoundCounter<T> {
    pub(crate) fn add(&self, _: T) {
        match self.0 {}
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BoundHistogram<T>(Infallible, PhantomData<T>);

impl<T> BoundHistogram<T> {
    pub(crate) fn record(&self, _: T) {
        match self.0 {}
    }
}

pub(crate) fn link_span(_: &Span, _parent: Option<&str>) -> Option<String> {
    None
}

pub(crate) fn set_attribute(_: &Span, _name: &'static str, _value: i64) {}

pub(crate) fn mark_failed(_: &Span, _cause: String) {}
