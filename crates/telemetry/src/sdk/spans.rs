//! What `tracing`'s spans have only through OpenTelemetry: remote parents, late attributes and a status.

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use std::collections::HashMap;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";

/// Makes `span` a child of the W3C `traceparent` given, and returns its own.
pub(crate) fn link_span(span: &Span, parent: Option<&str>) -> Option<String> {
    let propagator = TraceContextPropagator::new();
    let mut given = HashMap::new();
    if let Some(parent) = parent {
        given.insert(TRACEPARENT.to_owned(), parent.to_owned());
    }
    _ = span.set_parent(propagator.extract_with_context(&opentelemetry::Context::new(), &given));
    // One that is not sampled has a context too, so that other servers leave their parts out as well.
    let context = span.context();
    let mut own = HashMap::new();
    if context.has_active_span() {
        propagator.inject_context(&context, &mut own);
    }
    own.remove(TRACEPARENT)
}

pub(crate) fn set_attribute(span: &Span, name: &'static str, value: i64) {
    span.set_attribute(name, value);
}

pub(crate) fn mark_failed(span: &Span, cause: String) {
    span.set_status(Status::error(cause));
}
