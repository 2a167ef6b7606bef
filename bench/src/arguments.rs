//! The flags of `bench` and `replay`.

use crate::balance::Scenario;
use crate::workload::Workload;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, value_parser};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use worldmesh::extension::{MAX_LOCAL_ZONES, number, seconds};

#[derive(Subcommand)]
pub enum Bench {
    /// From a tick's new values to clients' datagrams
    Replication(BenchReplication),
    /// A gateway with real QUIC clients and zones, beside a bare QUIC server
    Gateway(BenchGateway),
    /// The balancer on 16 zones in virtual time, beside a fixed grid and hashing
    Balance(BenchBalance),
    /// What a world of walkers costs its zones, with feeds and commits
    Zone(BenchZone),
    /// Two zones that hand entities to each other at a steady rate
    Handoffs(BenchHandoffs),
}

#[derive(Args)]
pub struct BenchReplication {
    /// The world to replicate
    #[arg(long, value_name = "W", value_parser = workload())]
    pub(crate) workload: Workload,
    /// How many of its movers have a client
    #[arg(long, value_name = "N", default_value = "500")]
    pub(crate) clients: NonZeroUsize,
    /// Lose 5% of datagrams, take 30 to 200 ms for a round trip, and allow each client 128 kbit/s
    #[arg(long)]
    pub(crate) lossy: bool,
    /// The most threads that build snapshots
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=256))]
    pub(crate) threads: u16,
}

#[derive(Args)]
pub struct BenchGateway {
    /// The world to play in
    #[arg(long, value_name = "W", default_value = "field", value_parser = workload())]
    pub(crate) workload: Workload,
    /// How many of its movers are bots' avatars
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = value_parser!(u32).range(1..=10_000))]
    pub(crate) clients: u32,
    /// How many zones share the world
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES as i64))]
    pub(crate) zones: u32,
    /// How long to measure, once all have joined
    #[arg(long, value_name = "S", default_value = "20", value_parser = seconds)]
    pub(crate) seconds: Duration,
}

#[derive(Args)]
pub struct BenchBalance {
    /// Run only these, with commas [default: all, and time the planner]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = scenario())]
    pub(crate) scenario: Vec<Scenario>,
    /// Also play this movement recording, tiled 100 times on 4 m cells
    #[arg(long, value_name = "FILE")]
    pub(crate) recording: Option<PathBuf>,
    /// Also run each scenario on the whole simulator, which takes minutes
    #[arg(long)]
    pub(crate) cluster: bool,
    /// Decides where the entities go
    #[arg(long, value_name = "S", default_value_t = 1)]
    pub(crate) seed: u64,
}

#[derive(Args)]
pub struct BenchZone {
    /// How many entities the world has
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(100..=1_000_000))]
    pub(crate) entities: u32,
    /// How many of them move [default: half]
    #[arg(long, value_name = "N")]
    pub(crate) movers: Option<u32>,
    /// How many zones share them
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=64))]
    pub(crate) zones: u32,
    /// The side of the world, in metres [default: 100 square metres for each entity]
    #[arg(long, value_name = "M", value_parser = number(100.0..=20_000.0))]
    pub(crate) side: Option<f64>,
    /// How many seconds of the past the zones keep
    #[arg(long, value_name = "S", default_value_t = 0.0, value_parser = number(0.0..=2.0))]
    pub(crate) rewind: f64,
    /// Load the world on one zone, which then gives the others their shares
    #[arg(long)]
    pub(crate) grow: bool,
}

#[derive(Args)]
pub struct BenchHandoffs {
    /// Handoffs a second, half in each direction
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(100..=100_000))]
    pub(crate) rate: u32,
}

#[derive(Args)]
pub struct Replay {
    /// CSV with the columns t, id, x, y and z; it may be gzipped
    pub(crate) file: PathBuf,
    /// How many zone servers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=MAX_LOCAL_ZONES as i64))]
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
}

fn workload() -> impl TypedValueParser<Value = Workload> {
    let named = |name: String| Workload::ALL.into_iter().find(|workload| workload.name == name);
    PossibleValuesParser::new(Workload::ALL.map(|workload| workload.name))
        .map(move |name| named(name).expect("it is listed"))
}

fn scenario() -> impl TypedValueParser<Value = Scenario> {
    let named = |name: String| Scenario::MADE_UP.into_iter().find(|scenario| scenario.name() == name);
    PossibleValuesParser::new(Scenario::MADE_UP.map(|scenario| scenario.name()))
        .map(move |name| named(name).expect("it is listed"))
}
