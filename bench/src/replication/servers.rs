//! The measured part of the benchmark: what a zone and a gateway do in one tick.

use super::clients::Clients;
use crate::workload::{Population, RADIUS_M, Walker, id_of};
use std::num::NonZeroUsize;
use std::sync::Arc;
use worldmesh_model::{Catalog, Generation, Kind, Role, SpaceId, Tick, ZoneId, with_words};
use worldmesh_replication::feed::{Coverage, Handle, Identity, Publisher, Request, Subscriber};
use worldmesh_replication::snapshot::{Encoder, Link, Viewer};
use worldmesh_replication::wire::Upstream;

const ZONE: ZoneId = ZoneId(1);
/// The datagram limit of a new QUIC connection, on a link that is never the bottleneck.
const LINK: Link = Link { max_datagram: 1162, bytes: usize::MAX };

/// One zone and one gateway, without their sockets.
pub(super) struct Servers {
    catalog: Arc<Catalog>,
    publisher: Publisher<()>,
    handles: Vec<Handle>,
    feeds: Subscriber,
    coverage: Coverage,
    pub(super) encoder: Encoder,
    viewers: Vec<Viewer>,
}

impl Servers {
    pub(super) fn new(
        catalog: &Arc<Catalog>,
        population: &Population,
        clients: usize,
        threads: NonZeroUsize,
    ) -> Self {
        let mut publisher = Publisher::new(catalog.clone());
        let mut feeds = Subscriber::new(catalog.clone(), Role::Client);
        let handles = population.walkers.iter().enumerate().map(|(index, walker)| {
            let identity = Identity {
                claim: 0,
                id: id_of(index),
                kind: Walker::ID,
                generation: Generation(0),
                space: SpaceId::OPEN,
                seed: 0,
            };
            publisher.insert(identity, &walker.words(), (index < clients).then_some([1, 0]))
        });
        let handles = handles.collect();
        feeds.connect(ZONE, false);
        for client in 0..clients {
            feeds.want_avatar(id_of(client), true);
        }
        let coverage = Coverage::new(catalog.settings(), RADIUS_M);
        let encoder = Encoder::new(catalog.clone(), threads);
        let viewers = (0..clients).map(|client| Viewer::new(id_of(client))).collect();
        Self { catalog: catalog.clone(), publisher, handles, feeds, coverage, encoder, viewers }
    }

    pub(super) fn tick(&mut self, tick: Tick, population: &Population, clients: &mut Clients) {
        let Self { catalog, publisher, handles, feeds, coverage, encoder, viewers } = self;
        feeds.poll_requests(|_, request| {
            let request = Request::decode(&request.encode()).expect("it was just encoded");
            publisher.request((), Role::Client, &request).expect("the subscription is within its bounds");
        });
        let parts = catalog[Walker::ID].parts();
        for (at, (walker, written)) in population.walkers.iter().zip(&population.written).enumerate() {
            publisher.prefetch(|later| handles.get(at + later).copied());
            // A zone checks each write as its call ends, and packs it when the tick does.
            for (index, part) in parts.iter().enumerate().filter(|(index, _)| written >> index & 1 == 1) {
                with_words(part.words.len(), |words| {
                    walker.read(index, words);
                    part.record.check(words).expect("the workload stays in range");
                });
            }
            publisher
                .update(handles[at], *written, [1, tick.0 as u32], |part, words| walker.read(part, words));
        }
        publisher.publish(tick, |(), batch| feeds.receive(ZONE, batch, true).expect("batches come in order"));

        for (client, datagram) in clients.upstream(tick) {
            encoder.acknowledge(
                &mut viewers[client],
                &Upstream::decode(&datagram).expect("a client made it").ack,
            );
        }
        assert_eq!(feeds.advance(tick), []);
        let all = viewers.iter_mut().enumerate().map(|(client, viewer)| (client, viewer, LINK));
        encoder.build(tick, feeds, all, |client, _, packet| clients.downstream.push((client, packet)));
        for (space, point) in viewers.iter().filter_map(Viewer::focus) {
            coverage.touch(catalog.grid().cell(space, point), tick, feeds);
        }
        coverage.sweep(tick, feeds);
    }
}
