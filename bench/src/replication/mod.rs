//! The replication benchmark: from a tick's new values to the clients' datagrams, through the code that
//! zones and gateways run.
//!
//! Measured: checking and packing what was written, the feed, the merge, interest, priority, encoding and
//! acknowledgements. Not measured: the workload's own movement, sockets, and the clients.

mod clients;

use crate::process;

use crate::workload::Workload;
use crate::workload::{Population, RADIUS_M, Walker};
use clients::Clients;
use cpu_time::ProcessTime;
use serde::Serialize;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use worldmesh_model::{Catalog, EntityId, Generation, Kind, Role, SpaceId, Tick, ZoneId, with_words};
use worldmesh_replication::feed::{Coverage, Handle, Identity, Publisher, Request, Subscriber};
use worldmesh_replication::snapshot::{Encoder, Link, Viewer};
use worldmesh_replication::wire::Upstream;
use worldmesh_testkit::Violations;

const WARM_UP_TICKS: u64 = 60;
const MEASURED_TICKS: u64 = 300;
const ZONE: ZoneId = ZoneId(1);
/// The datagram limit of a new QUIC connection, on a link that is never the bottleneck.
const LINK: Link = Link { max_datagram: 1162, bytes: usize::MAX };
const LOSSY_KBIT_PER_S: u32 = 128;

/// What to measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    /// The world.
    pub workload: Workload,
    /// At least 1, and no more than it has movers.
    pub clients: usize,
    /// Whether 5% of datagrams are lost each way, round trips take 30 to 200 ms, and each client has 128 kbit/s.
    pub lossy: bool,
    /// The most threads that build snapshots.
    pub threads: NonZeroUsize,
}

/// What the benchmark measured. `docs/reference/commands.md` defines each figure.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are the documented JSON keys")]
pub struct Report {
    pub workload: &'static str,
    pub cpu_ms_per_tick: f64,
    pub elapsed_ms_per_tick: f64,
    pub ns_per_update: f64,
    pub bytes_per_update: f64,
    pub kbit_per_client: f64,
    pub updates_per_tick: f64,
    pub visible_per_client: f64,
    pub shared_encodings: f64,
    pub peak_mib: Option<f64>,
    pub violations: u64,
    /// The first few violations.
    #[serde(skip)]
    pub problems: Vec<String>,
}

fn id_of(index: usize) -> EntityId {
    EntityId::new(ZoneId::WORLD, index as u64 + 1)
}

/// One zone and one gateway, without their sockets.
struct Servers {
    catalog: Arc<Catalog>,
    publisher: Publisher<()>,
    handles: Vec<Handle>,
    feeds: Subscriber,
    coverage: Coverage,
    encoder: Encoder,
    viewers: Vec<Viewer>,
}

impl Servers {
    fn new(catalog: &Arc<Catalog>, population: &Population, Setup { clients, threads, .. }: Setup) -> Self {
        let (mut publisher, mut feeds) =
            (Publisher::new(catalog.clone()), Subscriber::new(catalog.clone(), Role::Client));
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
        (0..clients).for_each(|client| feeds.want_avatar(id_of(client), true));
        let (coverage, encoder) =
            (Coverage::new(catalog.settings(), RADIUS_M), Encoder::new(catalog.clone(), threads));
        let viewers = (0..clients).map(|client| Viewer::new(id_of(client))).collect();
        Self { catalog: catalog.clone(), publisher, handles, feeds, coverage, encoder, viewers }
    }

    fn tick(&mut self, tick: Tick, population: &Population, clients: &mut Clients) {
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

/// Runs the workload for 60 ticks of warm-up and 300 that are measured. `progress` is told the share done.
pub fn replication(setup: Setup, mut progress: impl FnMut(f64)) -> Report {
    let (workload, mut schema) = (setup.workload, Workload::schema());
    schema.settings.client_kbit_per_s = if setup.lossy { LOSSY_KBIT_PER_S } else { 0 };
    let catalog = Arc::new(Catalog::new(schema).expect("the workload's schema is sound"));
    let mut population = Population::new(workload);
    let (mut servers, mut clients) =
        (Servers::new(&catalog, &population, setup), Clients::new(&catalog, setup));
    let (mut cpu, mut before, mut violations) = (Duration::ZERO, Default::default(), Violations::default());
    let (mut visible, mut elapsed) = (0.0, Duration::ZERO);
    for tick in (1..=WARM_UP_TICKS + MEASURED_TICKS).map(Tick) {
        population.step();
        let began = (ProcessTime::now(), Instant::now());
        servers.tick(tick, &population, &mut clients);
        let took = (began.0.elapsed(), began.1.elapsed());
        clients.receive(tick, &mut violations);
        if tick.0 > WARM_UP_TICKS {
            (cpu, elapsed) = (cpu + took.0, elapsed + took.1);
            visible += clients.check(tick, &population, &mut violations);
        } else {
            before = servers.encoder.stats();
        }
        progress(tick.0 as f64 / (WARM_UP_TICKS + MEASURED_TICKS) as f64);
    }
    let (after, ticks) = (servers.encoder.stats(), MEASURED_TICKS as f64);
    let (updates, bytes) = ((after.updates - before.updates) as f64, (after.bytes - before.bytes) as f64);
    Report {
        workload: workload.name,
        cpu_ms_per_tick: cpu.as_secs_f64() * 1e3 / ticks,
        elapsed_ms_per_tick: elapsed.as_secs_f64() * 1e3 / ticks,
        ns_per_update: cpu.as_secs_f64() * 1e9 / updates,
        bytes_per_update: bytes / updates,
        kbit_per_client: bytes
            / 125.0
            / setup.clients as f64
            / (ticks / f64::from(catalog.settings().tick_rate)),
        updates_per_tick: updates / ticks,
        visible_per_client: visible / ticks,
        shared_encodings: 1.0 - (after.encodings - before.encodings) as f64 / updates,
        peak_mib: process::peak().map(|bytes| bytes as f64 / f64::from(1 << 20)),
        violations: violations.count,
        problems: violations.examples,
    }
}
