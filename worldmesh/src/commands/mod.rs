//! The commands. Each wires parts together, and holds no logic of its own.

mod admin;
mod audit;
mod bench;
mod bots;
mod dev;
mod replay;
mod schema;
mod servers;
mod sim;
mod status;

pub(crate) use admin::{balance, drain, fetch_status, pin, unpin};
pub(crate) use audit::{audit, release};
pub(crate) use bench::bench;
pub(crate) use bots::bots;
pub(crate) use dev::dev;
pub(crate) use replay::replay;
pub(crate) use schema::schema;
pub(crate) use servers::{gateway, open_store, orchestrator, zone};
pub(crate) use sim::sim;
pub(crate) use status::status;

use crate::arguments::Security;
use crate::failure::Failure;

impl Security {
    /// There is no secure mode to fall back on, so running without one is the user's explicit choice.
    fn require(&self) -> Result<(), Failure> {
        self.insecure_dev.then_some(()).ok_or_else(|| {
            Failure::input("this version has no TLS between servers and no tokens; pass --insecure-dev to run without them")
        })
    }
}

fn warn_insecure() {
    tracing::warn!(
        "INSECURE: anyone who reaches these ports can play as any account, and join or read the cluster"
    );
}

/// Fails with the first of `problems` if there were violations.
fn no_violations(count: u64, problems: &[String]) -> Result<(), Failure> {
    match (count, problems.first()) {
        (0, _) => Ok(()),
        (_, first) => {
            Err(Failure::run(format!("{count} violations; the first: {}", first.map_or("", String::as_str))))
        }
    }
}
