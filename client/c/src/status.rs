//! How a call ends: a status, the text of the last error, and no panic.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How a call ended. Errors are below 0.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok = 0,
    /// There is no such thing now: the entity is not in view or lacks the component, or the queue is empty.
    Absent = 1,
    /// It was not sent, since too many before it have yet to be applied. Skip an input, or send an RPC again later.
    Behind = 2,
    /// A null pointer, a wrong size, or an index, item or number that does not fit the call.
    Argument = -1,
    /// The client was never made, or has been freed.
    Handle = -2,
    /// Another call is using the client: on another thread, or further up this one.
    Busy = -3,
    /// It is too early or too late for this call.
    State = -4,
    /// The schema has nothing of that name.
    Unknown = -5,
    /// A field does not allow the value.
    Invalid = -6,
    /// This client does not control the entity.
    Forbidden = -7,
    /// The array is too short.
    TooSmall = -8,
    /// The operating system refused a thread.
    System = -9,
    /// A bug in the library. The client can only be freed, and other clients are unharmed.
    Panic = -10,
}

/// A status below 0, with its cause.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    cause: String,
}

impl Failure {
    pub(crate) fn new(status: Status, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }
}

pub(crate) type CallResult<T = Status> = Result<T, Failure>;

impl Status {
    pub(crate) fn error<T>(self, cause: impl Into<String>) -> CallResult<T> {
        Err(Failure::new(self, cause))
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// A server's text may hold NULs, which would cut it short in C.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\u{fffd}")).unwrap_or_default()
}

pub(crate) fn last_error() -> *const c_char {
    LAST_ERROR.try_with(|text| text.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of an exported function. A panic poisons the client that it had locked, so none is used half-changed.
pub(crate) fn guard(body: impl FnOnce() -> CallResult) -> Status {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Status::Panic.error(format!("a bug in worldmesh: {}", text.unwrap_or("it panicked")))
    });
    result.unwrap_or_else(|Failure { status, cause }| {
        // A thread that is exiting has no text any more, but still gets the status.
        _ = LAST_ERROR.try_with(|text| text.replace(c_string(&cause)));
        status
    })
}
