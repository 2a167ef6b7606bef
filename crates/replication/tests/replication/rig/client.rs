//! One client and the network between it and the gateway.

use super::history::{Exactness, History};
use bytes::Bytes;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use worldmesh_model::{Catalog, EntityId, Rng, Role, Tick};
use worldmesh_replication::snapshot::{Change, Decoder, Encoder, HEADER_BYTES, Link, Route, Viewer};
use worldmesh_replication::wire::Upstream;

/// What happens to datagrams in one direction. Times are in ticks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Path {
    pub loss: f64,
    pub duplication: f64,
    pub delay: u64,
    pub jitter: u64,
}

impl Path {
    pub const CLEAR: Self = Self { loss: 0.0, duplication: 0.0, delay: 0, jitter: 0 };
    pub const BLACKOUT: Self = Self { loss: 1.0, ..Self::CLEAR };

    fn transmit(&self, rng: &mut Rng, now: Tick, datagram: Bytes, in_flight: &mut Vec<(Tick, Bytes)>) {
        for _ in 0..=u8::from(rng.chance(self.duplication)) {
            if !rng.chance(self.loss) {
                in_flight.push((now + self.delay + rng.below(self.jitter + 1), datagram.clone()));
            }
        }
    }
}

/// What a client was sent and saw.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub bytes: usize,
    /// Packets with more than a header.
    pub loaded: usize,
    pub streamed: usize,
    /// Stream packets that arrived after a datagram of a later tick.
    pub trailing: usize,
    /// Stream packets that arrived before any datagram of their tick.
    pub overtaking: usize,
    pub discarded: usize,
    pub entered: usize,
    pub changed: usize,
    pub left: usize,
    /// Samples that came with no baseline.
    pub whole: usize,
}

pub struct Client {
    pub avatar: EntityId,
    pub viewer: Viewer,
    pub decoder: Decoder,
    /// It gets the same packets, and must agree on all that it keeps.
    own_only: Decoder,
    pub link: Link,
    pub down: Path,
    pub up: Path,
    pub stream_delay: u64,
    pub tally: Tally,
    /// The last tick's packets, as they were sent.
    pub sent: Vec<(Route, Bytes)>,
    /// The view, going by the changes that were reported.
    pub view: BTreeSet<EntityId>,
    datagrams: Vec<(Tick, Bytes)>,
    acks: Vec<(Tick, Bytes)>,
    /// When each was sent, and when it is due.
    stream: VecDeque<(Tick, Tick, Bytes)>,
    exactness: Exactness,
    rng: Rng,
}

impl Client {
    pub(super) fn new(catalog: Arc<Catalog>, avatar: EntityId, now: Tick, rng: Rng) -> Self {
        let viewer = Viewer::new(avatar);
        let own_only = Decoder::new(catalog.clone(), now).keeping_only_controlled();
        let decoder = Decoder::new(catalog, now);
        let link = Link { max_datagram: 1200, bytes: usize::MAX };
        Self {
            avatar,
            viewer,
            decoder,
            own_only,
            link,
            down: Path::default(),
            up: Path::default(),
            stream_delay: 0,
            tally: Tally::default(),
            sent: Vec::new(),
            view: BTreeSet::new(),
            datagrams: Vec::new(),
            acks: Vec::new(),
            stream: VecDeque::new(),
            exactness: Exactness::default(),
            rng,
        }
    }

    pub fn heal(&mut self) {
        self.down = Path::CLEAR;
        self.up = Path::CLEAR;
        self.stream_delay = 0;
    }

    /// The tally since the last call.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    pub(super) fn acknowledge(&mut self, now: Tick, encoder: &mut Encoder) {
        for (_, datagram) in self.acks.extract_if(.., |(due, _)| *due <= now) {
            encoder.acknowledge(
                super::time_of(now),
                &mut self.viewer,
                &Upstream::decode(&datagram).unwrap().ack,
            );
        }
    }

    pub(super) fn step(&mut self, now: Tick, sent: Vec<(Route, Bytes)>, history: &History) {
        self.sent = sent;
        assert!(self.sent.iter().any(|(route, _)| *route == Route::Datagram), "every tick has a datagram");
        for (route, packet) in self.sent.clone() {
            self.transmit(now, route, packet);
        }
        while let Some((sent, _, packet)) = self.stream.pop_front_if(|(_, due, _)| *due <= now) {
            self.tally.trailing += usize::from(sent < self.decoder.tick());
            self.tally.overtaking += usize::from(sent > self.decoder.tick());
            self.receive(Route::Stream, &packet, history);
        }
        for (_, packet) in self.datagrams.extract_if(.., |(due, _)| *due <= now).collect::<Vec<_>>() {
            self.receive(Route::Datagram, &packet, history);
        }
        assert_eq!(self.view, self.decoder.entities().map(|seen| seen.id()).collect());
        assert!(self.own_only.entities().all(|seen| seen.id() == self.avatar));
        if let Some(seen) = self.own_only.get(self.avatar).filter(|seen| seen.tick() == now) {
            assert_eq!(Some(seen.lanes()), self.decoder.get(self.avatar).map(|seen| seen.lanes()));
        }
        assert!(self.own_only.get(self.avatar).is_some() || self.decoder.get(self.avatar).is_none());
        self.up.transmit(&mut self.rng, now, Upstream::of(self.decoder.ack()).encode(), &mut self.acks);
    }

    fn transmit(&mut self, now: Tick, route: Route, packet: Bytes) {
        self.tally.bytes += packet.len();
        self.tally.loaded += usize::from(packet.len() > HEADER_BYTES);
        match route {
            Route::Datagram => {
                assert!(packet.len() <= self.link.max_datagram, "a datagram has {} bytes", packet.len());
                self.down.transmit(&mut self.rng, now, packet, &mut self.datagrams);
            }
            Route::Stream => {
                self.tally.streamed += 1;
                self.stream.push_back((now, now + self.stream_delay, packet));
            }
        }
    }

    fn receive(&mut self, route: Route, packet: &[u8], history: &History) {
        self.own_only.receive(route, packet, |_| {}).unwrap();
        let accepted = self.decoder.receive(route, packet, |change| {
            let seen = match change {
                Change::Left(id, _) => {
                    self.tally.left += 1;
                    return assert!(self.view.remove(&id), "{id:?} left without entering");
                }
                Change::Entered(seen) => {
                    self.tally.entered += 1;
                    assert!(self.view.insert(seen.id()), "{:?} entered twice", seen.id());
                    seen
                }
                Change::Changed(seen) => {
                    self.tally.changed += 1;
                    assert!(self.view.contains(&seen.id()), "{:?} changed without entering", seen.id());
                    seen
                }
            };
            self.tally.whole += usize::from(seen.is_whole());
            assert_eq!(seen.role(), if seen.id() == self.avatar { Role::Autonomous } else { Role::Client });
            self.exactness.check(history, seen.id(), seen.role(), seen.tick(), seen.lanes());
        });
        self.tally.discarded += usize::from(!accepted.expect("what the encoder wrote decodes"));
    }
}
