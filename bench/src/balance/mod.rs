//! The balance benchmark: the orchestrator's balancer in virtual time, beside a fixed grid and beside hashing.

mod cluster;
mod model;
mod placements;
mod planning;
mod scenarios;
mod tally;

pub use planning::{PlanTime, plan_times};
pub use scenarios::Scenario;
pub use tally::Score;

/// Runs a scenario with every placement. With `whole_cluster`, one that is not recorded also runs on the whole
/// simulator, which tells `progress` its seconds.
pub fn balance(scenario: &Scenario, seed: u64, whole_cluster: bool, progress: impl FnMut(f64)) -> Vec<Score> {
    let whole = whole_cluster && !matches!(scenario, Scenario::Recorded(_));
    whole
        .then(|| cluster::play(scenario, seed, progress))
        .into_iter()
        .chain(model::play(scenario, seed))
        .collect()
}
