//! The Rust client for worldmesh.
