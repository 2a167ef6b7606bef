//! The exported functions, and the structs that they take. The documentation here is written for C.
//!
//! Each `unsafe` block passes on the promise at the top of the header: a pointer is null, or is valid for the size that
//! goes with it until the call returns.

pub(crate) mod entities;
pub(crate) mod lifetime;
pub(crate) mod notices;

// The header has the functions in the order of these modules.
pub(crate) mod actions;
pub(crate) mod schema;

use std::ffi::c_char;

/// The version of this header. It rises whenever something is added, and nothing is ever changed or taken away.
pub const VERSION: u32 = 3;

/// The version of the library. A program needs one that is at least the WORLDMESH_VERSION that it was compiled with.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_version() -> u32 {
    VERSION
}

/// Why the last call on this thread that gave an error did so. It is never null, and lasts until the next such call.
#[unsafe(no_mangle)]
pub extern "C" fn worldmesh_last_error() -> *const c_char {
    crate::status::last_error()
}
