//! Logging, gRPC set-up and shutdown for worldmesh servers.
