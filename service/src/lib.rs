//! What every worldmesh server needs around its state machine: links, gRPC, TLS, tokens, telemetry, clocks, the
//! measure of its load, and shutdown.

mod alarm;
mod api;
mod dial;
pub mod keys;
mod links;
mod listen;
mod lobby;
mod meter;
mod overload;
mod process;
mod pulse;
mod quota;
mod telemetry;
mod text;
mod thread;
mod tls;
mod tokens;
mod watched;
mod web;

pub use alarm::Alarm;
pub use api::{Admission, serve_api};
pub use dial::{
    OrchestratorLink, connect, dial_zone, endpoint, own_address_towards, zone_call_key, zone_call_origin,
};
pub use links::{Acceptor, Link, Links, Outgoing};
pub use listen::{Readiness, bind, describe_bind_error, serve_grpc, serve_probes};
pub use lobby::{Lobby, Seat};
pub use meter::{Meter, Spent};
pub use overload::{Overload, name_of};
pub use process::{Clock, CpuClock, allow_many_files, build_id, entropy, stop_on_signal, stopwatch};
pub use pulse::{Beat, Pulse};
pub use quota::{Quota, Share};
pub use telemetry::{
    Counter, Gauge, Histogram, LAST_WORDS, Laps, LogFormat, Logs, Metric, Metrics, QueueGauge, SAMPLE_EVERY,
    STEPS, Service, Step, Telemetry, Vitals, metrics_route,
};
pub use text::read_text;
pub use thread::{HUNG_AFTER, Heartbeat, on_own_thread};
pub use tls::{Identity, Trust, server_tls};
pub use tokens::{BadToken, TokenChecker, TokenSigner};
pub use watched::read_secret;
pub use web::{Public, file_response, serve_public};
