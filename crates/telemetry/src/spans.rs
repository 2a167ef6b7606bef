//! Spans that are exported, and the context that joins them into one trace across processes.
//!
//! A step lasts over many events of a state machine, so its parent is always named and never ambient.

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Status, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use std::collections::HashMap;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use worldmesh_proto::types::v1::TraceContext;

/// The target of the spans that are exported.
pub const SPAN_TARGET: &str = "worldmesh::span";
const TRACEPARENT: &str = "traceparent";

/// Begins a [`TraceSpan`] with this name, under an `Option<&TraceContext>`, with any fields as in `tracing`.
#[macro_export]
macro_rules! start_span {
    ($name:literal, $parent:expr $(, $($fields:tt)*)?) => {
        // The level only keeps `RUST_LOG` out of it.
        $crate::TraceSpan::new(tracing::error_span!(target: $crate::SPAN_TARGET, parent: None, $name $(, $($fields)*)?), $parent)
    };
}

/// A span of a trace. It ends when it is dropped, or if it was ever [`active`](Self::active), when it last was.
/// Unless traces are exported it is nothing, as is the default.
#[derive(Debug)]
pub struct TraceSpan(Span, Option<TraceContext>);

impl Default for TraceSpan {
    fn default() -> Self {
        Self(Span::none(), None)
    }
}

impl TraceSpan {
    #[doc(hidden)]
    pub fn new(span: Span, parent: Option<&TraceContext>) -> Self {
        if span.is_disabled() {
            return Self::default();
        }
        let propagator = TraceContextPropagator::new();
        let given = parent.map(|parent| (TRACEPARENT.to_owned(), parent.traceparent.clone()));
        let given: HashMap<_, _> = given.into_iter().collect();
        _ = span.set_parent(propagator.extract_with_context(&opentelemetry::Context::new(), &given));
        // One that is not sampled has a context too, so that other servers leave their parts out as well.
        let (context, mut own) = (span.context(), HashMap::new());
        if context.has_active_span() {
            propagator.inject_context(&context, &mut own);
        }
        Self(span, own.remove(TRACEPARENT).map(|traceparent| TraceContext { traceparent }))
    }

    /// The parent that a caller names in a gRPC call's metadata.
    pub fn caller<T>(request: &tonic::Request<T>) -> Option<TraceContext> {
        Some(TraceContext { traceparent: request.metadata().get(TRACEPARENT)?.to_str().ok()?.to_owned() })
    }

    /// What makes other steps its children.
    pub fn context(&self) -> Option<&TraceContext> {
        self.1.as_ref()
    }

    /// Sets an attribute that was not known at its start. Set each only once.
    pub fn set(&self, name: &'static str, count: usize) {
        self.0.set_attribute(name, count as i64);
    }

    /// Marks it as having failed.
    pub fn fail(&self, cause: impl std::fmt::Display) {
        if self.1.is_some() {
            self.0.set_status(Status::error(cause.to_string()));
        }
    }

    /// Does some of its work. What that logs is linked to the trace.
    pub fn active<T>(&self, work: impl FnOnce() -> T) -> T {
        self.0.in_scope(work)
    }
}
