//! The worldmesh gateway.
