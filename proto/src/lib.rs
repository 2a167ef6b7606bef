//! The gRPC services of a worldmesh cluster.
