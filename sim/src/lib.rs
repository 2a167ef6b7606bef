//! A worldmesh cluster in one thread, in virtual time.
