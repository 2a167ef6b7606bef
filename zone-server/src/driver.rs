//! Drives a [`Zone`] on a thread of its own, with gRPC links, a store worker and the real clock.

use crate::game::Rules;
use crate::store_figures::StoreFigures;
use crate::{Config, Event, GatewayKey, Output, Zone};
use anyhow::{Context, anyhow, bail};
use prost::Message;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic::{Request, Response, Status, Streaming};
use worldmesh_model::ZoneId;
use worldmesh_model::clock::Pacing;
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::{Page, member_frame};
use worldmesh_proto::zone::v1::zone_service_server::{self, ZoneService, ZoneServiceServer};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame, PeerFrame};
use worldmesh_service::{
    self as service, Acceptor, Alarm, Clock, CpuClock, Links, Metrics, OrchestratorLink, Outgoing, Readiness,
    SAMPLE_EVERY, Spent,
};
use worldmesh_store::{Store, Worker};

/// How long a stopping zone waits for its last commit: at least so long after the signal, and after the time for
/// draining. Container runtimes usually allow 10 s.
const STOP_WITHIN: Duration = Duration::from_secs(8);
const COMMIT_WITHIN: Duration = Duration::from_secs(4);

/// What [`serve`] needs.
pub struct ZoneServer {
    /// The game.
    pub rules: Arc<Rules>,
    /// Its page, which gateways serve.
    pub page: Page,
    /// Where the world is kept.
    pub store: Box<dyn Store>,
    /// The orchestrator, and any standbys.
    pub orchestrators: Vec<Endpoint>,
    /// Where to serve gRPC.
    pub listener: TcpListener,
    /// Which other servers it speaks to.
    pub trust: service::Trust,
    /// The host:port at which others reach `listener`.
    pub address: String,
    /// How to wait for peers' feeds.
    pub pacing: Pacing,
    /// How long it may take to give everything to other zones, once it is told to stop.
    pub drain_within: Duration,
    /// Set while the zone is ticking.
    pub readiness: Readiness,
}

struct Service {
    /// Set once the zone has an id.
    key: Arc<OnceLock<String>>,
    peers: Acceptor<ZoneId, PeerFrame, PeerFrame>,
    gateways: Acceptor<GatewayKey, GatewayFrame, Batch>,
    gateways_seen: AtomicU64,
}

#[tonic::async_trait]
impl ZoneService for Service {
    type PeerStream = Outgoing<PeerFrame>;
    type FeedStream = Outgoing<Batch>;

    async fn peer(
        &self,
        request: Request<Streaming<PeerFrame>>,
    ) -> Result<Response<Self::PeerStream>, Status> {
        let from = service::zone_call_origin(request.metadata(), self.key.get())?;
        Ok(self.peers.accept(ZoneId(from), request.into_inner()))
    }

    async fn feed(
        &self,
        request: Request<Streaming<GatewayFrame>>,
    ) -> Result<Response<Self::FeedStream>, Status> {
        service::zone_call_origin(request.metadata(), self.key.get())?;
        let key = GatewayKey(self.gateways_seen.fetch_add(1, Ordering::Relaxed));
        Ok(self.gateways.accept(key, request.into_inner()))
    }
}

/// Runs a zone until `stop`, or an operator's drain. It then gives away what it can, commits the rest, and marks
/// itself dead. Dropping the future ends it at once, as a crash would.
pub async fn serve(server: ZoneServer, stop: CancellationToken) -> anyhow::Result<()> {
    service::on_own_thread("zone", move || drive(server, stop)).await
}

async fn drive(server: ZoneServer, stop: CancellationToken) -> anyhow::Result<()> {
    let ZoneServer {
        rules,
        page,
        store,
        orchestrators,
        listener,
        trust,
        address,
        pacing,
        drain_within,
        readiness,
    } = server;
    let metrics = Metrics::for_server("zone");
    let (readiness, mut figures) = (readiness.measured(&metrics), StoreFigures::new(&metrics));
    let sent = metrics.named("worldmesh.link.traffic", "By", "What a zone has sent to other servers");
    let [to_zones, to_gateways] = ["zone", "gateway"].map(|sort| sent.with("to", sort).counter());
    let mut peers = Links::default().measured(&metrics, "zone");
    let mut gateways = Links::default().measured(&metrics, "gateway");
    let mut orchestrator = OrchestratorLink::default().measured(&metrics, "orchestrator");
    let key = Arc::new(OnceLock::new());
    let grpc = Service {
        key: key.clone(),
        peers: peers.acceptor(),
        gateways: gateways.acceptor(),
        gateways_seen: 0.into(),
    };
    let routes = Routes::new(ZoneServiceServer::new(grpc).max_decoding_message_size(MAX_MESSAGE_BYTES));
    let _grpc = service::serve_grpc(
        (listener, &trust),
        routes,
        &[zone_service_server::SERVICE_NAME],
        (&readiness, &metrics),
    )?;
    let mut store = Worker::spawn(store).context("cannot start the store's thread")?;

    let (clock, mut alarm, mut cpu) = (Clock::start(), Alarm::default(), CpuClock::start());
    let entropy = service::entropy()?;
    let config = Config {
        address: address.clone(),
        unix_at_start: clock.unix_at_start(),
        entropy,
        pacing,
        stopwatch: service::stopwatch,
        metrics: metrics.clone(),
    };
    let mut zone = Zone::new(rules, config);
    let (mut identity, mut give_up_at, mut sent_bytes) = ((0, ZoneId::default()), None, 0);
    let mut sample_at = Duration::ZERO;
    let span = tracing::error_span!("zone", id = tracing::field::Empty).entered();
    loop {
        while let Some(output) = zone.poll_output() {
            match output {
                Output::Store(request) => {
                    figures.asked(clock.now(), &request);
                    store.submit((), None, request).expect("there is one request at a time");
                }
                Output::Registered { world, zone } => {
                    identity = (world, zone);
                    key.get_or_init(|| service::zone_call_key(world, zone.0));
                    orchestrator = OrchestratorLink::join(orchestrators.clone(), trust.clone())
                        .measured(&metrics, "orchestrator");
                    span.record("id", zone.0);
                    tracing::info!("registered, at {address}");
                }
                Output::Orchestrator(mut frame) => {
                    match &mut frame.body {
                        Some(member_frame::Body::Hello(hello)) => hello.page = Some(page.clone()),
                        Some(member_frame::Body::Report(report)) => {
                            report.sent_bytes = sent_bytes;
                            report
                                .queues
                                .extend(peers.queues("zone").into_iter().chain(gateways.queues("gateway")));
                        }
                        _ => {}
                    }
                    orchestrator.send((), frame);
                }
                Output::ResetOrchestrator => orchestrator.reset(()),
                Output::Dial(peer, address) => {
                    let names = (identity.1.0, service::zone_call_key(identity.0, peer.0));
                    service::dial_zone(
                        &mut peers,
                        peer,
                        (&address, &trust),
                        names,
                        |mut client, call| async move { client.peer(call).await },
                    );
                }
                Output::Peer(peer, frame) => {
                    let bytes = frame.encoded_len() as u64;
                    sent_bytes += bytes;
                    to_zones.add(bytes);
                    peers.send(peer, *frame);
                }
                Output::ResetPeer(peer) => peers.reset(peer),
                Output::ForgetPeer(peer) => peers.forget(peer),
                Output::Gateway(gateway, batch) => {
                    let bytes = batch.encoded_len() as u64;
                    sent_bytes += bytes;
                    to_gateways.add(bytes);
                    gateways.send(gateway, batch);
                }
                Output::ResetGateway(gateway) => gateways.reset(gateway),
                Output::Exit(outcome) => {
                    return outcome
                        .inspect(|()| tracing::info!("stopped, with everything saved"))
                        .map_err(|cause| anyhow!(cause));
                }
            }
        }
        readiness.set(zone.is_ready());
        let now = clock.now();
        if now >= sample_at {
            sample_at = now + SAMPLE_EVERY;
            figures.sample(now);
            peers.sample();
            gateways.sample();
            orchestrator.sample();
        }
        let wake_at = zone.poll_timeout(now);
        let event = async {
            Ok(tokio::select! {
                ((), outcome) = store.next() => {
                    figures.answered(clock.now(), &outcome);
                    Event::Store(outcome)
                }
                ((), link) = orchestrator.next() => Event::Orchestrator(link),
                (peer, link) = peers.next() => Event::Peer(peer, link),
                (gateway, link) = gateways.next() => Event::Gateway(gateway, link),
                () = stop.cancelled(), if give_up_at.is_none() => {
                    give_up_at = Some(clock.now() + STOP_WITHIN.max(drain_within + COMMIT_WITHIN));
                    Event::Stop(drain_within)
                }
                () = clock.sleep_until(give_up_at) => bail!("the store did not take the last commit in time; recent changes are lost"),
            })
        };
        if let Some(event) = alarm.race(&clock, wake_at, event).await {
            zone.handle(clock.now(), event?);
            continue;
        }
        let began = clock.now();
        if zone.handle_timeout(began).is_some() {
            let now = clock.now();
            zone.handle(now, Event::Spent(Spent { took: now - began, cpu: cpu.lap() }));
        }
    }
}
