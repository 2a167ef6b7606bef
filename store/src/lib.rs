//! The store that arbitrates ownership in a worldmesh world.
