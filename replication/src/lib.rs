//! Feeds, the replica table and snapshots for worldmesh.
