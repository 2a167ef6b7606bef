//! `bench balance`: the orchestrator's balancer in virtual time, beside a fixed grid and beside hashing.

mod cluster;
mod command;
mod model;
mod placements;
mod planning;
mod scenarios;
mod tally;

pub(crate) use command::{BalanceArguments, run};
