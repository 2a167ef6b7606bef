//! Where `tracing`'s events and spans go: to standard error, and to the collector.

use std::io::{IsTerminal, Write};
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::{Filter, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry};

/// What `RUST_LOG` is parsed as. Matching the fields of spans takes a regex engine, which a light build does without.
#[cfg(feature = "sdk")]
type Directives = tracing_subscriber::EnvFilter;
#[cfg(not(feature = "sdk"))]
type Directives = tracing_subscriber::filter::Targets;

/// The target of the spans that are exported.
pub const SPAN_TARGET: &str = "worldmesh::span";
/// The target of the event that says why a process exits. Plain logs leave it out, for the `error:` line.
pub const FATAL_TARGET: &str = "worldmesh::exit";

/// Crates whose debug lines can quote what is on the wire, and so tokens and passwords. Most are also those that
/// an export runs on, so their lines would each cause more.
const ON_THE_WIRE: [&str; 11] = [
    "h2",
    "hyper",
    "opentelemetry",
    "postgres",
    "rustls",
    "tokio_postgres",
    "tokio_tungstenite",
    "tonic",
    "tower",
    "tungstenite",
    "web_transport",
];

pub(crate) type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// How a line on standard error is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// For people.
    #[default]
    Plain,
    /// One object on each line.
    Json,
}

/// A process's own logs.
pub struct Logs {
    format: LogFormat,
    default_filter: &'static str,
    writer: BoxMakeWriter,
}

fn may_be_logged(line: &Metadata) -> bool {
    let is_from = |name: &&str| line.target().starts_with(name);
    // The SDK has a line for each export that is retried, and `Outages` speaks for all of them.
    let is_retry = is_from(&"opentelemetry") && line.name().starts_with("Export.");
    line.target() != SPAN_TARGET
        && !is_retry
        && (*line.level() <= Level::WARN || !ON_THE_WIRE.iter().any(is_from))
}

impl Logs {
    /// Logs that go to `writer`, filtered by `RUST_LOG` or else by `default_filter`.
    pub fn new<W: Write + 'static>(
        format: LogFormat,
        default_filter: &'static str,
        writer: impl Fn() -> W + Send + Sync + 'static,
    ) -> Self {
        Self { format, default_filter, writer: BoxMakeWriter::new(writer) }
    }

    /// Passes what `RUST_LOG` asks for, if it is safe to log and `also` agrees.
    pub(crate) fn filter(&self, also: fn(&Metadata) -> bool) -> impl Filter<Registry> + Send + Sync + use<> {
        let asked = std::env::var("RUST_LOG").ok().and_then(|text| text.parse::<Directives>().ok());
        let asked =
            asked.unwrap_or_else(|| self.default_filter.parse().expect("the default filter is valid"));
        let allowed = filter_fn(move |line| may_be_logged(line) && also(line));
        asked.and(allowed.with_max_level_hint(LevelFilter::TRACE))
    }

    /// Sends the process's events to standard error, and to the layers in `exports`.
    pub(crate) fn install(self, exports: Vec<BoxedLayer>) {
        let filter = match self.format {
            LogFormat::Plain => self.filter(|line| line.target() != FATAL_TARGET),
            LogFormat::Json => self.filter(|_| true),
        };
        let lines = tracing_subscriber::fmt::layer().with_writer(self.writer);
        let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let mut layers = vec![match self.format {
            LogFormat::Plain => lines.with_ansi(colour).with_target(false).with_filter(filter).boxed(),
            LogFormat::Json => {
                lines.json().flatten_event(true).with_span_list(false).with_filter(filter).boxed()
            }
        }];
        layers.extend(exports);
        // A game that set up its own logging keeps it.
        _ = Registry::default().with(layers).try_init();
    }
}
