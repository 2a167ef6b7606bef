//! The benchmark's clients, and the network to them. Some decode everything and are checked against brute force; the
//! rest only acknowledge.

use crate::workload::{Population, RADIUS_M, Walker, id_of};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::{Catalog, Kind, Rng, Role, Tick, distance_squared};
use worldmesh_replication::snapshot::{Decoder, HEADER_BYTES, Route};
use worldmesh_replication::wire::Upstream;
use worldmesh_testkit::Violations;

const ACK_DELAY_TICKS: u64 = 3;
const CHECKED_CLIENTS: usize = 10;
/// On the lossy network.
const LOSS: f64 = 0.05;
const ROUND_TRIP_S: std::ops::Range<f64> = 0.03..0.2;

pub(super) struct Clients {
    catalog: Arc<Catalog>,
    lossy: bool,
    rng: Rng,
    /// Each with its round trip in ticks.
    decoders: Vec<(Decoder, u64)>,
    /// Every client whose number is a multiple of this is checked.
    check_every: usize,
    /// This tick's datagrams.
    pub(super) downstream: Vec<(usize, Bytes)>,
    /// Acknowledgements, by the tick at which they arrive.
    upstream: BTreeMap<Tick, Vec<(usize, Bytes)>>,
}

impl Clients {
    pub(super) fn new(catalog: &Arc<Catalog>, clients: usize, lossy: bool) -> Self {
        let mut rng = Rng::new(2);
        let rate = f64::from(catalog.settings().tick_rate);
        let mut delay =
            || if lossy { (rng.range(ROUND_TRIP_S) * rate).ceil() as u64 } else { ACK_DELAY_TICKS };
        let decoders = (0..clients).map(|_| (Decoder::new(catalog.clone(), Tick(0)), delay())).collect();
        Self {
            catalog: catalog.clone(),
            lossy,
            rng,
            decoders,
            check_every: (clients / CHECKED_CLIENTS).max(1),
            downstream: Vec::new(),
            upstream: BTreeMap::new(),
        }
    }

    /// Takes the acknowledgements that arrive in this tick.
    pub(super) fn upstream(&mut self, tick: Tick) -> Vec<(usize, Bytes)> {
        self.upstream.remove(&tick).unwrap_or_default()
    }

    pub(super) fn receive(&mut self, tick: Tick, violations: &mut Violations) {
        let mut arrives = || !self.lossy || !self.rng.chance(LOSS);
        for (client, datagram) in self.downstream.drain(..).filter(|_| arrives()) {
            let read = if client % self.check_every == 0 { &datagram[..] } else { &datagram[..HEADER_BYTES] };
            if let Err(error) = self.decoders[client].0.receive(Route::Datagram, read, |_| {}) {
                violations.add(format!("client {client} at tick {tick}: {error}"));
            }
        }
        for (client, (decoder, delay)) in self.decoders.iter().enumerate().filter(|_| arrives()) {
            self.upstream
                .entry(tick + *delay)
                .or_default()
                .push((client, Upstream::of(decoder.ack()).encode()));
        }
    }

    /// Compares the decoding clients' views with brute force, and returns their mean size. On the lossy network a view
    /// may be behind, so only what it holds of this very tick is compared.
    pub(super) fn check(&self, tick: Tick, population: &Population, violations: &mut Violations) -> f64 {
        let grid = self.catalog.grid();
        let layout = &self.catalog[Walker::ID];
        let points: Vec<_> =
            population.walkers.iter().map(|walker| grid.point(*walker.pose.position)).collect();
        let limit = (grid.steps(RADIUS_M) as u64).pow(2);
        let mut visible = 0;
        for (client, (decoder, _)) in self.decoders.iter().enumerate().step_by(self.check_every) {
            let near: Vec<_> = (0..points.len())
                .filter(|at| distance_squared(points[*at], points[client]) <= limit)
                .collect();
            let is_exact = |at: &usize| {
                let truth = layout.pack(Role::Client, &population.walkers[*at].words());
                decoder.get(id_of(*at)).is_some_and(|seen| seen.lanes().starts_with(&truth))
            };
            let is_fresh = |at: &&usize| decoder.get(id_of(**at)).is_some_and(|seen| seen.tick() == tick);
            let agrees = if self.lossy {
                near.iter().filter(is_fresh).all(is_exact)
            } else {
                decoder.entities().count() == near.len() && near.iter().all(is_exact)
            };
            if !agrees {
                violations.add(format!("client {client} differs from brute force at tick {tick}"));
            }
            visible += decoder.entities().count();
        }
        visible as f64 / self.decoders.len().div_ceil(self.check_every) as f64
    }
}
