//! The zones' memory, which shares a process with the store's.

use std::hint::black_box;
use worldmesh_store::MemoryStore;

/// The bytes that the process has resident, other than its code, on Linux.
pub(super) fn resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = |line: &str| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok();
    Some(status.lines().find_map(kib)? * 1024)
}

/// What the process has grown by since it had `start` bytes, less the size of `store`. Whatever the allocator holds
/// unused counts, so it errs on the high side.
pub(super) fn without(store: &MemoryStore, start: u64) -> Option<u64> {
    let grown = resident()?.saturating_sub(start);
    // The first copy fills the allocator's holes, so that the second shows its whole size.
    let _first = black_box(store.clone());
    let (before, _second) = (resident()?, black_box(store.clone()));
    Some(grown.saturating_sub(resident()?.saturating_sub(before)))
}
