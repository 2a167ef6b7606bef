//! The zones' memory, which shares a process with the store's.

use crate::process::resident;
use std::hint::black_box;
use worldmesh_store::MemoryStore;

/// What the process has grown by since it had `start` bytes, less the size of `store`. Whatever the allocator holds
/// unused counts, so it errs on the high side.
pub(super) fn without(store: &MemoryStore, start: u64) -> Option<u64> {
    let grown = resident()?.saturating_sub(start);
    // The first copy fills the allocator's holes, so that the second shows its whole size.
    let _first = black_box(store.clone());
    let before = resident()?;
    let _second = black_box(store.clone());
    Some(grown.saturating_sub(resident()?.saturating_sub(before)))
}
