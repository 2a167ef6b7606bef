//! The flags of the zones' benchmarks.

use super::values::number;
use clap::{Args, value_parser};

#[derive(Args)]
pub(crate) struct BenchZone {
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
pub(crate) struct BenchHandoffs {
    /// Handoffs a second, half in each direction
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(100..=100_000))]
    pub(crate) rate: u32,
}
