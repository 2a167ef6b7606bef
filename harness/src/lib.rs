//! What worldmesh is tested and measured with: bots, recordings, workloads and promise checkers. None of it
//! knows how a server works inside.

pub mod bench;
mod bot;
pub mod checkers;
mod impairment;
mod recording;
mod report;
mod swarm;
mod violations;

pub use bot::Bot;
pub use impairment::Impairment;
pub use recording::{Recording, RecordingError};
pub use report::BotReport;
pub use swarm::{Rally, Swarm, play};
pub use violations::Violations;
