//! A zone's watchdog in virtual time. The real one has a thread of its own. This one looks whenever game code spends time.

use std::cell::RefCell;
use std::time::Duration;
use worldmesh_store::Strike;
use worldmesh_zone_server::Watchdog;

/// How often a watchdog tries the store again, or asks the orchestrator to go on waiting.
pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The watchdog of the zone that is running, and the first hang that it has found.
#[derive(Default)]
struct Watch {
    watchdog: Option<Watchdog>,
    hang: Option<Strike>,
}

thread_local! {
    static CURRENT: RefCell<Watch> = RefCell::default();
}

/// Game code has taken this much more time.
pub(crate) fn advance(time: Duration) {
    CURRENT.with_borrow_mut(|watch| {
        if watch.hang.is_none()
            && let Some(watchdog) = &mut watch.watchdog
        {
            watch.hang = watchdog.look(time);
        }
    });
}

/// Runs a zone under its watchdog. Fails with the strike if game code hung.
pub(crate) fn watch<R>(watchdog: &mut Option<Watchdog>, run: impl FnOnce() -> R) -> Result<R, Box<Strike>> {
    CURRENT.set(Watch { watchdog: watchdog.take(), hang: None });
    let outcome = run();
    let watch = CURRENT.take();
    *watchdog = watch.watchdog;
    match watch.hang {
        Some(strike) => Err(Box::new(strike)),
        None => Ok(outcome),
    }
}

/// How a hang is reported, as a mistake and as the cause of its zone's exit.
pub(crate) fn describe_hang(strike: &Strike) -> String {
    format!("game code hung: {}", strike.cause)
}
