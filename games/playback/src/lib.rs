//! A worldmesh game that plays a movement recording.
