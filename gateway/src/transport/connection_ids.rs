//! How a QUIC packet finds the worker that has its connection.
//!
//! Linux gives all packets from one address to one socket, and a connection stays with the worker that got its
//! first. If the client's address changes, its packets may come to another socket. So the first byte of each connection
//! id that a worker hands out leaves that worker's number as its remainder.

use quinn_proto::{ConnectionId, ConnectionIdGenerator, HashedConnectionIdGenerator, InvalidCid};
use std::time::Duration;
use worldmesh_transport::UdpPacket;

const LONG_HEADER: u8 = 0x80;

/// One worker's place among them all.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub(super) index: usize,
    pub(super) workers: usize,
}

impl Place {
    fn owner_of_id(self, first_byte: u8) -> usize {
        usize::from(first_byte) % self.workers
    }

    /// The worker that `packet` is for. Only a handshake has long headers, and no address changes during one.
    pub(super) fn owner_of(self, packet: &UdpPacket) -> usize {
        match packet.bytes[..] {
            [flags, id, ..] if flags & LONG_HEADER == 0 => self.owner_of_id(id),
            _ if cfg!(target_os = "linux") => self.index,
            // The workers share one socket, so any of them may read a sender's next packet.
            _ => usize::from(packet.from.port()) % self.workers,
        }
    }

    /// This worker's part of a bound that they share.
    pub(super) fn share_of(self, bound: usize) -> usize {
        bound / self.workers
    }
}

/// Makes quinn's usual ids, and keeps those that name its worker.
pub(super) struct WorkerIds {
    place: Place,
    ids: HashedConnectionIdGenerator,
}

impl WorkerIds {
    pub(super) fn new(place: Place) -> Self {
        Self { place, ids: HashedConnectionIdGenerator::new() }
    }
}

impl ConnectionIdGenerator for WorkerIds {
    fn generate_cid(&mut self) -> ConnectionId {
        loop {
            let id = self.ids.generate_cid();
            if self.place.owner_of_id(id[0]) == self.place.index {
                return id;
            }
        }
    }

    fn validate(&self, id: &ConnectionId) -> Result<(), InvalidCid> {
        self.ids.validate(id)
    }

    fn cid_len(&self) -> usize {
        self.ids.cid_len()
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}
