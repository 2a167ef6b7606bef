//! Bots, recordings, workloads and promise checkers for worldmesh.
