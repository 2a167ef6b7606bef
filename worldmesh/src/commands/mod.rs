//! The commands. Each wires parts together, and holds no logic of its own.

mod admin;
mod audit;
mod backup;
mod bots;
mod dev;
mod keys;
mod new;
mod outside;
mod repairs;
mod schema;
mod servers;
mod sim;
mod status;
mod stored;

pub use admin::fetch_status;
pub(crate) use admin::{balance, drain, pin, unpin};
pub(crate) use audit::audit;
pub(crate) use backup::{export, import};
pub(crate) use bots::bots;
pub use bots::{all_joined, all_played_well, require_packets_for_loss, while_playing};
pub(crate) use dev::dev;
pub(crate) use keys::{keys, token};
pub(crate) use new::new;
pub(crate) use outside::BoundApi;
pub(crate) use repairs::{dead_letters, inspect, quarantine};
pub(crate) use schema::schema;
pub(crate) use servers::{gateway, open_store, orchestrator, zone};
pub(crate) use sim::sim;
pub(crate) use status::status;

use crate::failure::Failure;

/// Fails with the first of `problems` if there were violations.
pub fn no_violations(count: u64, problems: &[String]) -> Result<(), Failure> {
    match (count, problems.first()) {
        (0, _) => Ok(()),
        (_, first) => {
            Err(Failure::run(format!("{count} violations; the first: {}", first.map_or("", String::as_str))))
        }
    }
}
