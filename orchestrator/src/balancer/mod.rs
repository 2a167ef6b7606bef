//! The balancer: decides which zone should own which cell. It does no I/O, and moves nothing itself.
//!
//! [`plan`] is a pure function from each cell's [`Demand`] to a list of moves. [`Balancer`] says when to act on one,
//! from what it has seen in earlier rounds.
//!
//! # Where a rule goes
//!
//! | A rule about | Goes in |
//! |---|---|
//! | Which cells move, and where | A new *pass*, as below |
//! | Cells that must not move | `is_fixed`, in `Partition::new` (`partition.rs`). Such cells stay, unless their zone is dead or draining |
//! | How uneven is too uneven, and whether a plan is worth its moves | `planner.rs` |
//! | How long to wait before acting | [`Balancer::round`] (`pacing.rs`) |
//! | What a cell is taken to cost | `../demand.rs` for what zones report, and `damping.rs` for load that comes and goes |
//!
//! A pass is a function that moves cells in the `Partition`, the planner's working copy of the map, by calling `give`.
//! The planner runs `reassign`, `split`, `tidy` and `levelling`, in that order, and `tidy.rs` is the easiest to copy.
//!
//! Passes run only when zones have come or gone, or one is over the tolerance or has no cell. Unless zones came or went,
//! a plan that does not improve the balance enough is discarded. So a rule with another aim than even load must also
//! change `plan_if` in `planner.rs`. To add a pass:
//!
//! 1. Write it in a module of its own. It must give only cells that are not fixed, and only to *open* zones, which are
//!    neither silent nor draining. Its choices must depend on the partition alone, so that the same input always gives
//!    the same plan, and repeated plans must come to rest.
//! 2. Call it from `run_passes` in `planner.rs`, inside `if !is_paused` and before `levelling`, which makes up for the
//!    load that it moves. Levelling may give those same cells back. To prevent that, `set_fixed` them until it has run.
//! 3. Give its moves a [`Reason`] (`plan.rs`), which operators see. The compiler then asks for its wording, and for its
//!    label in `../machine/metrics.rs`.
//! 4. Add a case to `tests.rs`, whose `every_plan_keeps_the_rules` checks all passes on random worlds. Compare
//!    `worldmesh bench balance` before and after.
//! 5. Describe the rule in `docs/operations/scaling.md`, and list its label in `docs/operations/telemetry.md`.

mod bisect;
mod damping;
mod levelling;
mod pacing;
mod partition;
mod plan;
mod planner;
mod reassign;
mod split;
#[cfg(test)]
mod tests;
mod tidy;

pub use crate::availability::Availability;
pub use crate::demand::Demand;
pub use pacing::{Balancer, ROUND};
pub use plan::{Move, Plan, Reason};
pub use planner::plan;

pub(crate) use planner::next_zones;
