//! What the benchmarks check before they start.

use crate::workload::Workload;
use worldmesh::extension::{Failure, Terminal};

pub(crate) fn warn_of_debug_build(terminal: &Terminal) {
    if cfg!(debug_assertions) {
        terminal.note("This is a debug build, so its times mean little; build with --release.");
    }
}

/// Each client follows a mover of its own.
pub(crate) fn require_movers(workload: Workload, clients: usize) -> Result<(), Failure> {
    let Workload { name, movers, .. } = workload;
    if clients > movers {
        return Err(Failure::input(format!("--clients is {clients}, but {name} has only {movers} movers")));
    }
    Ok(())
}
