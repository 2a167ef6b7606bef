//! The command line. Every flag can also be given as a `WORLDMESH_*` variable, which the flag overrides.

mod parse;

pub(crate) use parse::parse;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand, value_parser};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use tonic::transport::Endpoint;
use worldmesh_harness::bench::Workload;
use worldmesh_store::Location;

const MAX_LOCAL_ZONES: i64 = 64;
const MAX_BOTS: i64 = 10_000;

/// One seamless game world on many servers. With no command, runs `dev`.
#[derive(Parser)]
#[command(name = "worldmesh", version)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a whole cluster and some bots in one process
    Dev(Dev),
    /// Run the orchestrator
    Orchestrator(Orchestrator),
    /// Run a zone server
    Zone(Zone),
    /// Run a gateway
    Gateway(Gateway),
    /// Run clients that play, and check what they receive
    Bots(Bots),
    /// Show the cluster now
    Status(Status),
    /// Play a movement recording through a cluster, and score what a client sees
    Replay(Replay),
    /// Run a benchmark
    #[command(subcommand, arg_required_else_help = false)]
    Bench(Bench),
    /// Print a game's schema
    Schema(GameChoice),
}

#[derive(Args)]
pub(crate) struct GameChoice {
    /// The game [default: the first in this program]
    #[arg(long, value_name = "NAME")]
    pub(crate) game: Option<String>,
}

#[derive(Args)]
pub(crate) struct Security {
    /// Use guest logins, a self-signed certificate and an open control plane
    #[arg(long)]
    pub(crate) insecure_dev: bool,
}

#[derive(Args)]
pub(crate) struct Server {
    #[command(flatten)]
    pub(crate) security: Security,
    /// Also serve /healthz and /readyz here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) http: Option<String>,
}

#[derive(Args)]
pub(crate) struct Dev {
    #[command(flatten)]
    pub(crate) game: GameChoice,
    /// How many zone servers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES))]
    pub(crate) zones: u32,
    /// How many bots
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(..=MAX_BOTS))]
    pub(crate) bots: u32,
    /// Keep the world in DIR/world.db [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,
    /// Stop this long after the cluster is ready [default: at Ctrl-C]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub(crate) seconds: Option<Duration>,
    /// Implied
    #[arg(long, hide = true)]
    insecure_dev: bool,
}

#[derive(Args)]
pub(crate) struct Orchestrator {
    /// Where to serve gRPC
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) listen: String,
    /// Where the world is kept: sqlite:PATH
    #[arg(long, value_parser = StoreParser)]
    pub(crate) store: Location,
    #[command(flatten)]
    pub(crate) server: Server,
}

#[derive(Args)]
pub(crate) struct Zone {
    /// The orchestrator: http://host:port
    #[arg(long, value_name = "URL", value_parser = worldmesh_service::endpoint)]
    pub(crate) orchestrator: Endpoint,
    /// Where the world is kept: sqlite:PATH
    #[arg(long, value_parser = StoreParser)]
    pub(crate) store: Location,
    #[command(flatten)]
    pub(crate) game: GameChoice,
    /// Where to serve gRPC; port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = address)]
    pub(crate) listen: String,
    /// Where other servers reach this one [default: where it listens]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) advertise: Option<String>,
    #[command(flatten)]
    pub(crate) server: Server,
}

#[derive(Args)]
pub(crate) struct Gateway {
    /// The orchestrator: http://host:port
    #[arg(long, value_name = "URL", value_parser = worldmesh_service::endpoint)]
    pub(crate) orchestrator: Endpoint,
    /// Where clients connect over UDP; gRPC health is on the same TCP port
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) listen: String,
    #[command(flatten)]
    pub(crate) server: Server,
}

#[derive(Args)]
pub(crate) struct Bots {
    /// The gateway
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) gateway: String,
    /// How many bots
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_BOTS))]
    pub(crate) count: u32,
    /// How long they run, logins included
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub(crate) seconds: Duration,
    #[command(flatten)]
    pub(crate) game: GameChoice,
    /// The share of packets to drop, in each direction
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = number(0.0..=1.0))]
    pub(crate) loss: f64,
    /// The delay to add, in each direction
    #[arg(long, value_name = "D", default_value_t = 0.0, value_parser = number(0.0..=5000.0))]
    pub(crate) delay_ms: f64,
    /// Play the accounts TEXT0, TEXT1 and so on [default: new accounts]
    #[arg(long, value_name = "TEXT")]
    pub(crate) accounts: Option<String>,
    #[command(flatten)]
    pub(crate) security: Security,
}

#[derive(Args)]
pub(crate) struct Status {
    /// The orchestrator: http://host:port
    #[arg(long, value_name = "URL", value_parser = worldmesh_service::endpoint)]
    pub(crate) orchestrator: Endpoint,
    #[command(flatten)]
    pub(crate) security: Security,
}

#[derive(Args)]
pub(crate) struct Replay {
    /// CSV with the columns t, id, x, y and z; it may be gzipped
    pub(crate) file: PathBuf,
    /// How many zone servers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES))]
    pub(crate) zones: u32,
    /// The side of a cell, in metres
    #[arg(long, value_name = "M", default_value_t = 64.0, value_parser = number(1.0..=100_000.0))]
    pub(crate) cell_size: f64,
    /// Play K copies side by side
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub(crate) tile: u32,
    /// The share of packets to drop, in each direction
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = number(0.0..=1.0))]
    pub(crate) loss: f64,
    /// Run in virtual time
    #[arg(long)]
    pub(crate) fast: bool,
    /// Implied
    #[arg(long, hide = true)]
    insecure_dev: bool,
}

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// From a tick's new values to 500 clients' datagrams
    Replication {
        /// The world to replicate
        #[arg(long, value_name = "W", value_parser = workload())]
        workload: Workload,
    },
}

fn workload() -> impl TypedValueParser<Value = Workload> {
    let named = |name: String| Workload::ALL.into_iter().find(|workload| workload.name == name);
    PossibleValuesParser::new(Workload::ALL.map(|workload| workload.name))
        .map(move |name| named(name).expect("it is listed"))
}

fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    number(0.1..=31_536_000.0)(text).map(Duration::from_secs_f64)
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic() && c != '/');
    match text.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err("expected host:port, such as 127.0.0.1:7000"),
    }
}

/// Unlike clap's own parsers, it does not repeat the value in its error, since that may hold a password.
#[derive(Clone)]
struct StoreParser;

impl TypedValueParser for StoreParser {
    type Value = Location;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<Location, clap::Error> {
        let invalid = |error| {
            clap::Error::raw(ErrorKind::ValueValidation, format!("invalid value for '--store': {error}"))
        };
        value.to_string_lossy().parse().map_err(invalid)
    }
}
