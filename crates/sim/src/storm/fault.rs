//! The faults that a storm chooses from.

/// A seed picks these by position, and a storm's log shows their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub(super) enum Fault {
    CrashZone,
    CrashAny,
    PowerOff,
    CrashEverything,
    Restore,
    StopZone,
    Terminate,
    DrainZone,
    Overload,
    PauseBalancing,
    Resize,
    Pause,
    CutOneWay,
    CutBothWays,
    CutFromStore,
    Isolate,
    Split,
    BreakLinks,
    Delay,
    StoreOutage,
    StoreLoss,
    SlowStore,
    SlowStoreForAll,
    /// Every server loses the store, and each gets it back at its own time.
    UnevenReturn,
    LockRow,
    FailOver,
    RestoreDump,
    RestoreDisk,
    /// A new zone's links come up one at a time.
    SlowJoin,
    HandlerPanics,
    HandlerHangs,
    JumpClock,
    MoveCell,
    /// A cell moves to another zone and back.
    BounceCell,
    ClientLoss,
    /// One client's link gets a bottleneck in each direction.
    SlowClient,
    /// One client's link goes down, or all of them.
    ClientOutage,
    Reconnect,
    LogOut,
    DoubleLogin,
    /// The next four wait for a handoff, and come while it is on its way.
    CrashSender,
    CrashReceiver,
    BreakUnderHandoff,
    StallReceiver,
}
