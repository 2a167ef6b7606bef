//! Catches panics in game code, and keeps them from flooding standard error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

/// How many of a process's game panics are printed as usual, with a backtrace if one was asked for. A bug in
/// a system can panic for every entity, so after these only the zone's summary shows them.
const PRINTED: u32 = 3;
/// A panic's message is cut to this many characters, since it is stored.
const MAX_CAUSE: usize = 500;

thread_local! {
    static IN_GAME: Cell<bool> = const { Cell::new(false) };
}

/// Wraps the process's panic hook. Panics outside game code reach it as before.
pub(crate) fn install_hook() {
    static INSTALLED: Once = Once::new();
    static SEEN: AtomicU32 = AtomicU32::new(0);
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let count = |seen: u32| (seen < PRINTED).then_some(seen + 1);
            if !IN_GAME.get() || SEEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_ok() {
                previous(info);
            }
        }));
    });
}

/// Runs game code. A panic becomes its message.
#[inline]
pub(crate) fn catch<R>(call: impl FnOnce() -> R) -> Result<R, String> {
    IN_GAME.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    IN_GAME.set(false);
    outcome.map_err(|panic| {
        let text =
            panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        format!(
            "it panicked: {}",
            text.unwrap_or("with no message").escape_debug().take(MAX_CAUSE).collect::<String>()
        )
    })
}
