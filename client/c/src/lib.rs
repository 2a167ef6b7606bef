//! The worldmesh client as a C library. `docs/reference/c-client.md` is its manual, and `include/worldmesh.h` its reference.
//!
//! The header is generated from `api/`, `types.rs` and `status.rs`. `api/` is the only code that is given a caller's
//! pointers, and nothing else imports it. It finds a `Session` by its handle, which has the Rust client, the schema's
//! `Items`, the `NoticeQueue` and the `NetworkThread`.
//!
//! What must hold:
//!
//! - No panic crosses the boundary: every function runs inside `status::guard`.
//! - Only the network's thread runs between calls, and it touches only bytes. So nothing that a caller can see
//!   changes between its calls, and its step functions run only inside them.
//! - The ABI only grows: by new functions, by new numbers in enums, and by fields at the ends of structs.

#![allow(unsafe_code, reason = "this crate is the C boundary")]

#[cfg(panic = "abort")]
compile_error!("a panic must unwind, or it would take the engine down");
#[cfg(target_endian = "big")]
compile_error!("text lies in a value's words lowest byte first");

mod api;
mod handles;
mod items;
mod memory;
mod network;
mod normalise;
mod notice_queue;
mod session;
mod status;
#[cfg(test)]
mod tests;
mod types;
