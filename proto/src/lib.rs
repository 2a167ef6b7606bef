//! The gRPC services of a worldmesh cluster, generated from the `.proto` files beside this crate.

#![allow(missing_docs, reason = "generated clients and servers have none")]

mod heartbeat;
mod link;
mod map;

pub use heartbeat::{Heartbeat, HeartbeatAction};
pub use link::LinkEvent;

/// The version of the protocol between servers, which every link checks.
pub const PROTOCOL: u32 = 2;

/// The largest message that a server accepts from another.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Every file's descriptor, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Types that more than one service uses.
pub mod types {
    pub mod v1 {
        tonic::include_proto!("worldmesh.types.v1");
    }
}

/// What the orchestrator serves.
pub mod control {
    pub mod v1 {
        tonic::include_proto!("worldmesh.control.v1");
    }
}

/// What the orchestrator serves to programs outside the world.
pub mod outside {
    pub mod v1 {
        tonic::include_proto!("worldmesh.outside.v1");
    }
}

/// What a zone serves.
pub mod zone {
    pub mod v1 {
        tonic::include_proto!("worldmesh.zone.v1");
    }
}

impl From<worldmesh_model::Cell> for types::v1::Cell {
    fn from(cell: worldmesh_model::Cell) -> Self {
        Self { space: cell.space.0, x: cell.x, z: cell.z }
    }
}

impl From<types::v1::Cell> for worldmesh_model::Cell {
    fn from(cell: types::v1::Cell) -> Self {
        Self { space: worldmesh_model::SpaceId(cell.space), x: cell.x, z: cell.z }
    }
}
