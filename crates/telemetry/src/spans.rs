//! Spans that are exported, and the context that joins them into one trace across processes.
//!
//! A span lasts over many events of a state machine, so its parent is always named and never ambient.

use crate::sdk;
use tracing::Span;
use worldmesh_proto::types::v1::TraceContext;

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
pub struct TraceSpan {
    span: Span,
    context: Option<TraceContext>,
}

impl Default for TraceSpan {
    fn default() -> Self {
        Self { span: Span::none(), context: None }
    }
}

impl TraceSpan {
    #[doc(hidden)]
    pub fn new(span: Span, parent: Option<&TraceContext>) -> Self {
        if span.is_disabled() {
            return Self::default();
        }
        let own = sdk::link_span(&span, parent.map(|parent| parent.traceparent.as_str()));
        Self { span, context: own.map(|traceparent| TraceContext { traceparent }) }
    }

    /// The parent that a caller names in a gRPC call's metadata.
    pub fn caller<T>(request: &tonic::Request<T>) -> Option<TraceContext> {
        Some(TraceContext { traceparent: request.metadata().get("traceparent")?.to_str().ok()?.to_owned() })
    }

    /// What makes other spans its children.
    pub fn context(&self) -> Option<&TraceContext> {
        self.context.as_ref()
    }

    /// Sets an attribute that was not known at its start. Set each only once.
    pub fn set(&self, name: &'static str, count: usize) {
        sdk::set_attribute(&self.span, name, count as i64);
    }

    /// Marks it as having failed.
    pub fn fail(&self, cause: impl std::fmt::Display) {
        if self.context.is_some() {
            sdk::mark_failed(&self.span, cause.to_string());
        }
    }

    /// Does some of its work. What that logs is linked to the trace.
    pub fn active<T>(&self, work: impl FnOnce() -> T) -> T {
        self.span.in_scope(work)
    }
}
