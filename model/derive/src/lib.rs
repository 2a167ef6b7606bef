//! Derive macros for worldmesh schemas.
