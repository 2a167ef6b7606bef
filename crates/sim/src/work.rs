//! Work that takes virtual time. Game code says how much it spends, and its tick then lasts that long.

use crate::watchdog;
use std::cell::Cell;
use std::time::Duration;

thread_local! {
    static SPENT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// What the stopwatch gains at each reading, and the sum of that so far.
    static CALL_COST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static CALL_COST_SUM: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Makes the calling game code take this much virtual time, as if it had worked for that long. Otherwise it takes
/// none. That is how a test gives the balancer something to measure, overloads a zone, or has a handler hang.
pub fn spend(time: Duration) {
    SPENT.set(SPENT.get() + time);
    watchdog::advance(time);
}

/// All that was spent on this thread so far.
pub(crate) fn spent() -> Duration {
    SPENT.get()
}

/// Makes each timed call seem to take this long. That is where a real zone's stopwatch would find an entity's cost.
pub(crate) fn set_call_cost(cost: Duration) {
    CALL_COST.set(cost);
}

/// A zone reads it before and after each call that it times.
pub(crate) fn stopwatch() -> Duration {
    let sum = CALL_COST_SUM.get();
    CALL_COST_SUM.set(sum + CALL_COST.get());
    SPENT.get() + sum
}
