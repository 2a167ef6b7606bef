//! One client behind a router, in virtual time, in a world that always has more to send than the link carries.

use super::{Cargo, HERE, Rig};
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_model::{EntityId, Rng, Time};
use worldmesh_replication::snapshot::{Ack, Decoder, HEADER_BYTES, Link, Route, Viewer};

type InFlight = (Vec<u8>, usize, f64);

const OVERHEAD_BYTES: usize = 60;
const LINK: Link = Link { max_datagram: 1162, bytes: usize::MAX };
/// The gateway reads its socket this often.
const READ_EVERY_S: f64 = 0.008;
/// The client's ticks are this much longer than the gateway's, so their phase drifts.
const CLIENT_CLOCK: f64 = 1.003;
const STEP_S: f64 = 0.002;

/// The network to a client. A test may change it between runs.
#[derive(Clone, Copy, Debug)]
pub struct Network {
    /// Towards the client, with each packet's overhead.
    pub kbit: f64,
    pub queue_bytes: f64,
    pub round_trip_s: f64,
    /// The most that is added to each packet's delay. Packets stay in order.
    pub jitter_s: f64,
    /// In each direction.
    pub loss: f64,
    /// The router has no queue: it drops what exceeds the rate, after a burst of `queue_bytes`.
    pub is_policer: bool,
    /// As on TCP, what would be lost comes late, and holds up what follows.
    pub is_stream: bool,
    pub is_down: bool,
    pub is_client_paused: bool,
    pub is_gateway_paused: bool,
}

impl Network {
    pub fn new(kbit: f64, round_trip_s: f64, queue_bytes: f64) -> Self {
        Self {
            kbit,
            queue_bytes,
            round_trip_s,
            jitter_s: 0.0,
            loss: 0.0,
            is_policer: false,
            is_stream: false,
            is_down: false,
            is_client_paused: false,
            is_gateway_paused: false,
        }
    }
}

/// What happened during one run.
#[derive(Debug, Default)]
pub struct Measured {
    /// Without overhead, as `client_kbit_per_s` counts.
    pub sent_kbit: f64,
    /// With overhead, as the link's rate counts.
    pub delivered_kbit: f64,
    /// The share of what was sent that the router dropped.
    pub dropped: f64,
    /// At each step, the age of the client's avatar less the one-way delay. Sorted.
    lags_s: Vec<f64>,
}

impl Measured {
    pub fn lag_s(&self, quantile: f64) -> f64 {
        self.lags_s[((self.lags_s.len() - 1) as f64 * quantile) as usize]
    }
}

/// Packets on their way in one direction, each with when it arrives.
struct Pipe<T>(VecDeque<(f64, T)>);

impl<T> Pipe<T> {
    fn send(&mut self, network: &Network, rng: &mut Rng, at: f64, packet: T) {
        let mut arrival = at + network.round_trip_s / 2.0 + rng.unit() * network.jitter_s;
        if rng.chance(network.loss) {
            if !network.is_stream {
                return;
            }
            arrival += network.round_trip_s + 0.1;
        }
        self.0.push_back((arrival, packet));
    }

    fn receive(&mut self, network: &Network, now: f64) -> Option<T> {
        if network.is_down {
            if !network.is_stream {
                self.0.retain(|(arrival, _)| *arrival > now);
            }
            return None;
        }
        self.0.pop_front_if(|(arrival, _)| *arrival <= now).map(|(_, packet)| packet)
    }
}

pub struct NetworkModel {
    pub network: Network,
    rig: Rig,
    avatar: EntityId,
    viewer: Viewer,
    decoder: Decoder,
    rng: Rng,
    tick_s: f64,
    now: f64,
    next_tick_at: f64,
    next_read_at: f64,
    next_input_at: f64,
    /// When the router will have sent all that it holds.
    router_free_at: f64,
    /// Each datagram with its length, and the start of its tick. All but a tick's first are cut down to their headers.
    down: Pipe<InFlight>,
    up: Pipe<Ack>,
    /// The start of the tick that the client's avatar is from.
    avatar_from: f64,
}

impl NetworkModel {
    /// The world has enough in it to fill `most_kbit`.
    pub fn new(network: Network, tick_rate: u32, client_kbit_per_s: u32, most_kbit: f64) -> Self {
        let mut rig = Rig::with(|settings| {
            settings.tick_rate = tick_rate;
            settings.client_kbit_per_s = client_kbit_per_s;
            settings.full_snapshots = true;
        });
        let mut rng = Rng::new((network.kbit + network.queue_bytes + network.round_trip_s * 1e3) as u64);
        let tick_s = 1.0 / f64::from(tick_rate);
        let avatar = rig.join(HERE);
        let items = if most_kbit > 2000.0 { 40 } else { 4 };
        for _ in 0..(most_kbit * 125.0 * tick_s) as u64 / (4 * items) + 50 {
            let id = rig.spawn(HERE);
            rig.set(id, Cargo::random(&mut rng, items));
        }
        rig.run(2);
        Self {
            network,
            avatar,
            viewer: Viewer::new(avatar),
            decoder: Decoder::new(rig.catalog.clone(), rig.tick),
            tick_s,
            now: 0.0,
            next_tick_at: 0.0,
            next_read_at: 0.0,
            next_input_at: rng.unit() * tick_s,
            router_free_at: 0.0,
            down: Pipe(VecDeque::new()),
            up: Pipe(VecDeque::new()),
            avatar_from: 0.0,
            rig,
            rng,
        }
    }

    pub fn run(&mut self, seconds: f64) -> Measured {
        let mut measured = Measured::default();
        let mut offered_bytes = 0;
        let mut dropped_bytes = 0;
        for _ in 0..(seconds / STEP_S).round() as usize {
            if !self.network.is_gateway_paused {
                self.read_acks();
                for (leaves_at, packet) in self.build() {
                    let bytes = packet.1 + OVERHEAD_BYTES;
                    measured.sent_kbit += packet.1 as f64 / 125.0 / seconds;
                    offered_bytes += bytes;
                    match self.pass_router(leaves_at, bytes) {
                        Some(at) => self.down.send(&self.network, &mut self.rng, at, packet),
                        None => dropped_bytes += bytes,
                    }
                }
            }
            if !self.network.is_client_paused {
                measured.delivered_kbit += self.run_client() as f64 / 125.0 / seconds;
            }
            measured.lags_s.push(self.now - self.avatar_from - self.network.round_trip_s / 2.0);
            self.now += STEP_S;
        }
        measured.dropped = dropped_bytes as f64 / offered_bytes.max(1) as f64;
        measured.lags_s.sort_unstable_by(f64::total_cmp);
        measured
    }

    fn read_acks(&mut self) {
        if self.now >= self.next_read_at.min(self.next_tick_at) {
            self.next_read_at = self.now + READ_EVERY_S - STEP_S / 2.0;
            while let Some(ack) = self.up.receive(&self.network, self.now) {
                self.rig.encoder.acknowledge(time(self.now), &mut self.viewer, &ack);
            }
        }
    }

    /// The packets of the tick that is due, if one is, each with when it leaves.
    fn build(&mut self) -> Vec<(f64, InFlight)> {
        let mut packets = Vec::new();
        if self.now < self.next_tick_at {
            return packets;
        }
        while self.next_tick_at <= self.now {
            self.next_tick_at += self.tick_s;
        }
        self.rig.tick = self.rig.tick + 1;
        self.rig.publish();
        assert_eq!(self.rig.feeds.advance(self.rig.tick), []);
        // The client's turn in the tick wanders, as it does when the gateway's load changes.
        let leaves_at = self.now + self.tick_s * 0.45 * (1.0 - (self.now / 3.0).cos());
        let clients = [((), &mut self.viewer, LINK)];
        self.rig.encoder.build(time(self.now), self.rig.tick, &self.rig.feeds, clients, |(), _, packet| {
            let kept = if packets.is_empty() { packet } else { &packet[..HEADER_BYTES] };
            packets.push((leaves_at, (kept.to_vec(), packet.len(), self.now)));
        });
        packets
    }

    /// When a packet leaves the router, unless it is dropped.
    fn pass_router(&mut self, at: f64, bytes: usize) -> Option<f64> {
        let Network { kbit, queue_bytes, is_policer, is_stream, .. } = self.network;
        self.router_free_at = self.router_free_at.max(at);
        if !is_stream && (self.router_free_at - at) * kbit * 125.0 > queue_bytes {
            return None;
        }
        self.router_free_at += bytes as f64 / (kbit * 125.0);
        Some(if is_policer { at } else { self.router_free_at })
    }

    /// Returns the bytes that the client got.
    fn run_client(&mut self) -> usize {
        let mut bytes = 0;
        while let Some((packet, len, built_at)) = self.down.receive(&self.network, self.now) {
            bytes += len + OVERHEAD_BYTES;
            self.decoder.receive(Route::Datagram, &packet, |_| {}).unwrap();
            if self.decoder.get(self.avatar).is_some_and(|seen| seen.tick() == self.decoder.tick()) {
                self.avatar_from = built_at;
            }
        }
        if self.now >= self.next_input_at {
            while self.next_input_at <= self.now {
                self.next_input_at += self.tick_s * CLIENT_CLOCK;
            }
            self.up.send(&self.network, &mut self.rng, self.now, self.decoder.ack().clone());
        }
        bytes
    }
}

fn time(seconds: f64) -> Time {
    Time::ZERO + Duration::from_secs_f64(1000.0 + seconds)
}
