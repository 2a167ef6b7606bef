//! Drives a [`Zone`] on a thread of its own, with gRPC links, a store worker and the real clock.

mod grpc;
mod hangs;

pub use hangs::RECORD_WITHIN;

use crate::game::Rules;
use crate::store_figures::StoreFigures;
use crate::{CallTracker, Config, Event, Output, Watchdog, Zone};
use anyhow::{Context, anyhow, bail};
use grpc::{Entrances, Service};
use hangs::HangReporter;
use prost::Message;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use worldmesh_model::ZoneId;
use worldmesh_model::clock::Pacing;
use worldmesh_net::{Clock, EventSelector, Links, OrchestratorLink, Readiness, ThreadMonitor};
use worldmesh_proto::MAX_MESSAGE_BYTES;
use worldmesh_proto::control::v1::{Page, member_frame};
use worldmesh_proto::zone::v1::zone_service_server::{self, ZoneServiceServer};
use worldmesh_store::{Store, Worker};
use worldmesh_telemetry::{CpuClock, Metrics, SAMPLE_EVERY, TickCost};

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
    pub trust: worldmesh_net::ClusterTls,
    /// The host:port at which others reach `listener`.
    pub address: String,
    /// How to wait for peers' feeds.
    pub pacing: Pacing,
    /// How long it may take to give everything to other zones, once it is told to stop.
    pub drain_within: Duration,
    /// Set while the zone is ticking.
    pub readiness: Readiness,
}

/// Runs a zone until `stop`, or an operator's drain. It then gives away what it can, commits the rest, and marks
/// itself dead. Dropping the future ends it at once, as a crash would. If game code hangs it fails, and the
/// process must then end, since nothing else stops that code.
pub async fn serve(server: ZoneServer, stop: CancellationToken) -> anyhow::Result<()> {
    let (hand_over, reporter) = oneshot::channel();
    let driven =
        worldmesh_net::on_own_thread("zone", move |heartbeat| drive(server, heartbeat, hand_over, stop));
    let hang = async { Some(HangReporter::run(reporter.await.ok()?).await) };
    tokio::select! {
        outcome = driven => outcome,
        Some(error) = hang => Err(error),
    }
}

async fn drive(
    server: ZoneServer,
    heartbeat: ThreadMonitor,
    hand_over: oneshot::Sender<HangReporter>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    heartbeat.excuse(true);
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
    let grpc = Arc::new(Service::default());
    let routes =
        Routes::new(ZoneServiceServer::from_arc(grpc.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES));
    let _grpc = worldmesh_net::serve_grpc(
        (listener, &trust),
        routes,
        &[zone_service_server::SERVICE_NAME],
        (&readiness, &metrics),
    )?;
    let mut store = Worker::spawn(store).context("cannot start the store's thread")?;

    let (clock, mut alarm, mut cpu) = (Clock::start(), EventSelector::default(), CpuClock::start());
    let (entropy, build) = (worldmesh_net::entropy()?, worldmesh_net::build_id()?);
    let (calls, own_id) = (Arc::new(CallTracker::default()), Arc::new(AtomicU32::new(0)));
    _ = hand_over.send(HangReporter {
        watchdog: Watchdog::new(calls.clone(), rules.clone(), build),
        store: store.share(),
        orchestrators: orchestrators.clone(),
        trust: trust.clone(),
        zone: own_id.clone(),
    });
    let config = Config {
        address: address.clone(),
        unix_at_start: clock.unix_at_start(),
        entropy,
        pacing,
        stopwatch: worldmesh_telemetry::stopwatch,
        metrics: metrics.clone(),
        build,
        calls,
        before_call: None,
    };
    let mut zone = Zone::new(rules, config);
    let (mut identity, mut give_up_at, mut sent_bytes) = ((0, ZoneId::default()), None, 0);
    let mut sample_at = Duration::ZERO;
    let mut _span = tracing::error_span!("zone").entered();
    let mut store_error = None;
    loop {
        heartbeat.beat();
        heartbeat.excuse(zone.is_starting());
        while let Some(output) = zone.poll_output() {
            match output {
                Output::Store(stamp, request) => {
                    figures.asked(clock.now(), &request);
                    store.submit((), stamp, request).expect("there is one request at a time");
                }
                Output::Registered { world, zone } => {
                    identity = (world, zone);
                    own_id.store(zone.0, Ordering::Relaxed);
                    let key = worldmesh_net::zone_call_key(world, zone.0);
                    grpc.set(Some(Entrances { key, peers: peers.acceptor(), gateways: gateways.acceptor() }));
                    orchestrator = OrchestratorLink::join(orchestrators.clone(), trust.clone())
                        .measured(&metrics, "orchestrator");
                    drop(_span);
                    _span = tracing::error_span!("zone", id = zone.0).entered();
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
                    let names = (identity.1.0, worldmesh_net::zone_call_key(identity.0, peer.0));
                    worldmesh_net::dial_zone(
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
                Output::Restart => {
                    grpc.set(None);
                    peers = Links::default().measured(&metrics, "zone");
                    gateways = Links::default().measured(&metrics, "gateway");
                    orchestrator = OrchestratorLink::default().measured(&metrics, "orchestrator");
                }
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
                    store_error = outcome.as_ref().err().cloned();
                    Event::Store(outcome)
                }
                ((), link) = orchestrator.next() => Event::Orchestrator(link),
                (peer, link) = peers.next() => Event::Peer(peer, link),
                (gateway, link) = gateways.next() => Event::Gateway(gateway, link),
                () = stop.cancelled(), if give_up_at.is_none() => {
                    give_up_at = Some(clock.now() + STOP_WITHIN.max(drain_within + COMMIT_WITHIN));
                    Event::Stop(drain_within)
                }
                () = clock.sleep_until(give_up_at) => {
                    let cause = store_error.as_ref().map_or("it does not answer".to_owned(), ToString::to_string);
                    let lost = zone.unsaved();
                    bail!("the store did not take this zone's last commit in time ({cause}), so {lost} is lost")
                }
            })
        };
        if let Some(event) = alarm.race(&clock, wake_at, event).await {
            zone.handle(clock.now(), event?);
            continue;
        }
        let began = clock.now();
        if zone.handle_timeout(began).is_some() {
            let now = clock.now();
            zone.handle(now, Event::Spent(TickCost { took: now - began, cpu: cpu.lap() }));
        }
    }
}
