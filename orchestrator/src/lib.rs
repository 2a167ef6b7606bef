//! The worldmesh orchestrator.
