//! The `worldmesh` program as a user meets it: real processes, on loopback, in temporary folders.
//!
//! Nothing here asserts a rate or a latency. Tests wait for conditions, so a slow machine only slows them.

#![cfg(unix)]

mod cluster;
mod network;
mod process;
mod visitor;

mod closed_pipes;
mod dev;
mod refusals;
mod replay;
mod schema;
mod separate_processes;
mod variables;
