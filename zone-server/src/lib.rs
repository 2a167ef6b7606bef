//! The worldmesh zone server and game API.
