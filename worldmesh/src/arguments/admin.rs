//! The commands that call the orchestrator.

use super::values::seconds;
use super::{Orchestrators, Security};
use clap::{Args, Subcommand, value_parser};
use std::time::Duration;

#[derive(Args)]
pub(crate) struct Admin {
    #[command(flatten)]
    pub(crate) orchestrators: Orchestrators,
    #[command(flatten)]
    pub(crate) security: Security,
}

#[derive(Args)]
pub(crate) struct Drain {
    /// The zone's id, as `status` shows it
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) zone: u32,
    /// After this long the zone commits what it still has, and exits
    #[arg(long, value_name = "S", default_value = "60", value_parser = seconds)]
    pub(crate) within: Duration,
    #[command(flatten)]
    pub(crate) admin: Admin,
}

#[derive(Args)]
pub(crate) struct OneCell {
    /// The floor of x over the cell size
    #[arg(allow_negative_numbers = true)]
    pub(crate) x: i32,
    /// The floor of z over the cell size
    #[arg(allow_negative_numbers = true)]
    pub(crate) z: i32,
    /// An instance's space, as the console shows it. Any cell of a pinned instance stands for all of it
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) space: u64,
    #[command(flatten)]
    pub(crate) admin: Admin,
}

#[derive(Args)]
pub(crate) struct Pin {
    #[command(flatten)]
    pub(crate) cell: OneCell,
    /// The zone's id, as `status` shows it [default: the one that has the cell]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub(crate) zone: Option<u32>,
}

#[derive(Subcommand)]
pub(crate) enum Balance {
    /// Show the moves that the balancer would make now, and make none
    Plan(Admin),
    /// Stop cells from moving for the sake of load
    Pause(Admin),
    /// Let them move again
    Resume(Admin),
}
