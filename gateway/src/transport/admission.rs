//! Who gets a connection: the limits that all workers share, and the check of each client's hello.

use super::metrics::TransportMetrics;
use crate::authenticator::Authenticator;
use crate::machine::MAX_CLIENTS;
use bytes::Bytes;
use std::net::IpAddr;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use worldmesh_net::{AddressLimiter, AddressPermit, RareWarning};
use worldmesh_replication::wire::{Close, Frame, Hello};
use worldmesh_telemetry::Metrics;

/// A little above the state machine's limit, so that most who are refused learn why.
const MAX_CONNECTIONS: usize = MAX_CLIENTS + MAX_CLIENTS / 10;
/// QUIC handshakes at once, in all workers together. A further one ends the oldest.
pub(super) const MAX_HANDSHAKES: usize = 2048;
/// Connections that are not authenticated yet, in all workers together. A further one ends the oldest, so that they
/// cannot fill the gateway.
pub(super) const MAX_STRANGERS: usize = 2048;

/// The right to one connection, until it is dropped.
pub(super) struct Seat {
    _gateway: OwnedSemaphorePermit,
    _address: Arc<AddressPermit>,
}

pub(super) struct Gate {
    authenticator: Authenticator,
    quota: AddressLimiter,
    free_seats: Arc<Semaphore>,
    full_warning: RareWarning,
    pub(super) metrics: TransportMetrics,
}

impl Gate {
    pub(super) fn new(authenticator: Authenticator, quota: AddressLimiter, metrics: &Metrics) -> Self {
        Self {
            authenticator,
            quota,
            free_seats: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            full_warning: RareWarning::default(),
            metrics: TransportMetrics::new(metrics),
        }
    }

    /// Whether `address` holds fewer than `threshold` connections, and has lately opened fewer than that.
    pub(super) fn is_quiet(&self, address: IpAddr, threshold: u32) -> bool {
        self.quota.is_quiet(address, threshold)
    }

    /// `None` if `address` is over its quota.
    pub(super) fn permit(&self, address: IpAddr) -> Option<Arc<AddressPermit>> {
        let permit = self.quota.take(address);
        if permit.is_none() {
            self.metrics.refused_over_quota.add(1);
        }
        permit.map(Arc::new)
    }

    /// `None` if there are too many connections.
    pub(super) fn reserve(&self, address_permit: Arc<AddressPermit>) -> Option<Seat> {
        let Ok(permit) = self.free_seats.clone().try_acquire_owned() else {
            self.metrics.refused_as_full.add(1);
            if self.full_warning.is_due() {
                tracing::warn!(
                    "a connection is refused: a gateway holds {MAX_CLIENTS} clients, so run another"
                );
            }
            return None;
        };
        Some(Seat { _gateway: permit, _address: address_permit })
    }

    /// Returns the hello that the state machine is to see.
    pub(super) fn authenticate(&self, hello: Hello) -> Result<Bytes, Close> {
        let had_token = hello.token.is_some();
        let checked = self.authenticator.authenticate(hello);
        let hello = checked.inspect_err(|reason| self.metrics.record_refused_hello(*reason, had_token))?;
        Ok(Frame::Hello(hello).encode())
    }
}
