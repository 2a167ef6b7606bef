//! The benchmark's clients. Some decode everything and are checked against brute force; the rest only
//! acknowledge.

use super::id_of;
use super::workload::{CLIENTS, Population, RADIUS_M, Walker};
use crate::Violations;
use bytes::Bytes;
use std::collections::VecDeque;
use std::sync::Arc;
use worldmesh_model::{Catalog, Kind, Role, Tick, distance_squared};
use worldmesh_replication::snapshot::{Decoder, HEADER_BYTES, Route};
use worldmesh_replication::wire::Upstream;

const ACK_DELAY_TICKS: u64 = 3;
const CHECK_EVERY: usize = 50;

pub(super) struct Clients {
    catalog: Arc<Catalog>,
    decoders: Vec<Decoder>,
    /// This tick's datagrams.
    downstream: Vec<(usize, Bytes)>,
    /// Acknowledgements, by the tick at which they arrive.
    upstream: VecDeque<(Tick, usize, Bytes)>,
}

impl Clients {
    pub(super) fn new(catalog: &Arc<Catalog>) -> Self {
        let decoders = (0..CLIENTS).map(|_| Decoder::new(catalog.clone(), Tick(0))).collect();
        Self { catalog: catalog.clone(), decoders, downstream: Vec::new(), upstream: VecDeque::new() }
    }

    /// Copies a datagram, as a gateway does for its transport.
    pub(super) fn post(&mut self, client: usize, datagram: &[u8]) {
        self.downstream.push((client, Bytes::copy_from_slice(datagram)));
    }

    pub(super) fn upstream(&mut self, tick: Tick) -> impl Iterator<Item = (usize, Bytes)> {
        std::iter::from_fn(move || self.upstream.pop_front_if(|(due, ..)| *due <= tick))
            .map(|(_, client, ack)| (client, ack))
    }

    pub(super) fn receive(&mut self, tick: Tick, violations: &mut Violations) {
        for (client, datagram) in self.downstream.drain(..) {
            let read = if client % CHECK_EVERY == 0 { &datagram[..] } else { &datagram[..HEADER_BYTES] };
            if let Err(error) = self.decoders[client].receive(Route::Datagram, read, |_| {}) {
                violations.add(format!("client {client} at tick {tick}: {error}"));
            }
        }
        for (client, decoder) in self.decoders.iter().enumerate() {
            let upstream = Upstream::of(decoder.ack());
            self.upstream.push_back((tick + ACK_DELAY_TICKS, client, upstream.encode()));
        }
    }

    /// Compares the decoding clients' views with brute force. Returns their mean size.
    pub(super) fn check(&self, population: &Population, violations: &mut Violations) -> f64 {
        let (grid, layout) = (self.catalog.grid(), &self.catalog[Walker::ID]);
        let points: Vec<_> =
            population.walkers.iter().map(|walker| grid.point(*walker.pose.position)).collect();
        let (limit, mut visible) = ((grid.steps(RADIUS_M) as u64).pow(2), 0);
        for (client, decoder) in self.decoders.iter().enumerate().step_by(CHECK_EVERY) {
            let near: Vec<_> = (0..points.len())
                .filter(|at| distance_squared(points[*at], points[client]) <= limit)
                .collect();
            let is_exact = |at: &usize| {
                let truth = layout.pack(Role::Client, &population.walkers[*at].words());
                decoder.get(id_of(*at)).is_some_and(|seen| seen.lanes().starts_with(&truth))
            };
            if decoder.entities().count() != near.len() || !near.iter().all(is_exact) {
                violations
                    .add(format!("client {client} differs from brute force at tick {}", decoder.tick()));
            }
            visible += near.len();
        }
        visible as f64 / CLIENTS.div_ceil(CHECK_EVERY) as f64
    }
}
