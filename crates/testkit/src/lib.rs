//! What worldmesh is tested with: bots, and checkers of its promises. None of it knows how a server works inside.

mod bot;
pub mod checkers;
mod impairment;
mod latency;
mod observer;
mod report;
mod swarm;
mod violations;

pub use bot::Bot;
pub use impairment::Impairment;
pub use report::BotReport;
pub use swarm::{GatherPoint, Meter, Swarm, Totals, play};
pub use violations::Violations;
pub use worldmesh_transport::Transport;
