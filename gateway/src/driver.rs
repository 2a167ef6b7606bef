//! Drives a [`Gateway`] on a thread of its own, with clients' connections, gRPC links and the real clock.

use crate::clients::Clients;
use crate::machine::GATHER;
use crate::outbox::Outbox;
use crate::site::Site;
use crate::{Authenticator, ClientEvent, ClientKey, Event, Gateway, Output, Port, quic};
use anyhow::anyhow;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use worldmesh_model::clock::Pacing;
use worldmesh_net::{Clock, EventSelector, Links, OrchestratorLink, Readiness};
use worldmesh_proto::control::v1::member_frame;
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{CpuClock, Metrics, SAMPLE_EVERY, TickCost, TickMetrics};

/// How long a stopping gateway waits for its goodbyes to be sent.
const GOODBYE: Duration = Duration::from_millis(200);

/// What [`serve`] needs.
pub struct GatewayServer {
    /// The orchestrator, and any standbys.
    pub orchestrators: Vec<tonic::transport::Endpoint>,
    /// Which other servers it speaks to.
    pub trust: worldmesh_net::ClusterTls,
    /// Where clients connect. gRPC health is there too.
    pub port: Port,
    /// The host:port at which clients reach `port`, for other gateways to send them to. It may be empty.
    pub address: String,
    /// How long it may take to send its clients elsewhere, once it is told to stop.
    pub drain_within: Duration,
    /// How to wait for zones' feeds.
    pub pacing: Pacing,
    /// Whether a client's budget follows its congestion window. Without that, a slow link queues.
    pub follow_links: bool,
    /// Whether clients that ask are told which zones are around them.
    pub show_zones: bool,
    /// Set while the gateway is ticking and fed.
    pub readiness: Readiness,
}

/// Runs a gateway until `stop`, when it sends its clients to other gateways, and closes those that are left.
pub async fn serve(
    server: GatewayServer,
    door: Authenticator,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let metrics = Metrics::for_server("gateway");
    let (endpoint, (clients, events)) = (server.port.endpoint.clone(), Clients::new(door, &metrics));
    let driven = clients.clone();
    let outcome = worldmesh_net::on_own_thread("gateway", move |heartbeat| {
        drive(server, driven, events, metrics, heartbeat, stop)
    })
    .await;
    _ = tokio::time::timeout(GOODBYE, clients.close_all(Close::ShuttingDown)).await;
    endpoint.close((Close::ShuttingDown as u32).into(), Close::ShuttingDown.to_string().as_bytes());
    _ = tokio::time::timeout(GOODBYE, endpoint.wait_idle()).await;
    outcome
}

async fn drive(
    server: GatewayServer,
    clients: Arc<Clients>,
    mut events: mpsc::Receiver<(ClientKey, ClientEvent)>,
    metrics: Metrics,
    heartbeat: worldmesh_net::ThreadMonitor,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let GatewayServer {
        orchestrators,
        trust,
        port,
        address,
        drain_within,
        pacing,
        follow_links,
        show_zones,
        readiness,
    } = server;
    let (readiness, sending) = (readiness.measured(&metrics), TickMetrics::phase(&metrics, "send"));
    let page = watch::Sender::new(None);
    let (identity, quota) = (port.face.front.public.clone(), port.face.front.quota.clone());
    let public = worldmesh_net::PublicPort {
        listener: port.listener,
        identity,
        quota: quota.clone(),
        metrics: metrics.clone(),
    };
    let site = Site { clients: clients.clone(), face: port.face, page: page.subscribe() };
    let _http = worldmesh_net::serve_public(public, site.router(), &readiness)?;
    let _quic = AbortOnDropHandle::new(tokio::spawn(quic::accept(port.endpoint, quota, clients.clone())));
    let mut orchestrator =
        OrchestratorLink::join(orchestrators, trust.clone()).measured(&metrics, "orchestrator");
    let mut zones = Links::default().measured(&metrics, "zone");

    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let mut gateway =
        Gateway::new(address, pacing).on_threads(cores).showing_zones(show_zones).measured(&metrics);
    let (clock, mut alarm, mut sample_at) = (Clock::start(), EventSelector::default(), Duration::ZERO);
    let (mut cpu, mut tick_began, mut stopping) = (CpuClock::start(), None, false);
    let (mut outbox, mut gathering_until) = (Outbox::default(), None);
    let _span = tracing::error_span!("gateway").entered();
    loop {
        heartbeat.beat();
        while let Some(output) = gateway.poll_output() {
            match output {
                Output::Orchestrator(mut frame) => {
                    if let Some(member_frame::Body::Report(report)) = &mut frame.body {
                        clients.complete(report);
                    }
                    orchestrator.send((), frame);
                }
                Output::ResetOrchestrator => orchestrator.reset(()),
                Output::Dial { world, zone, address } => {
                    let names = (0, worldmesh_net::zone_call_key(world, zone.0));
                    worldmesh_net::dial_zone(
                        &mut zones,
                        zone,
                        (&address, &trust),
                        names,
                        |mut client, call| async move { client.feed(call).await },
                    );
                }
                Output::Zone(zone, frame) => zones.send(zone, frame),
                Output::ResetZone(zone) => zones.reset(zone),
                Output::ForgetZone(zone) => zones.forget(zone),
                Output::Frame(key, frame) => clients.send_frame(key, frame),
                Output::Datagram(key, datagram) => outbox.push(key, datagram),
                Output::Close(key, reason) => clients.close(key, reason),
                Output::Page(next) => _ = page.send_replace(Some(next)),
                Output::Exit(outcome) => return outcome.map_err(|cause| anyhow!(cause)),
            }
        }
        outbox.flush(&clients).await;
        // A tick ends when its snapshots are handed to the runtime.
        if let Some((began, built)) = tick_began.take() {
            let now = clock.now();
            sending.record(now - built);
            gateway.handle(now, Event::Spent(TickCost { took: now - began, cpu: cpu.lap() }));
        }
        readiness.set(gateway.is_ready());
        let wake_at = gateway.poll_timeout(clock.now()).min(gathering_until.unwrap_or(Duration::MAX));
        let event = async {
            tokio::select! {
                ((), link) = orchestrator.next() => Event::Orchestrator(link),
                (zone, link) = zones.next() => Event::Zone(zone, link),
                Some((key, event)) = events.recv(), if gathering_until.is_none() => Event::Client(key, event),
                () = stop.cancelled(), if !stopping => Event::Stop(drain_within),
            }
        };
        if let Some(event) = alarm.race(&clock, Some(wake_at), event).await {
            stopping |= matches!(event, Event::Stop(_));
            let now = clock.now();
            // Its inputs wait for others anyway, so the datagrams that follow it need not each wake this thread.
            if matches!(event, Event::Client(_, ClientEvent::Datagram(_))) {
                gathering_until = Some(now + GATHER);
            }
            gateway.handle(now, event);
            continue;
        }
        let now = clock.now();
        gathering_until = None;
        for (key, event) in (0..events.len()).map_while(|_| events.try_recv().ok()) {
            gateway.handle(now, Event::Client(key, event));
        }
        let tick = gateway.handle_timeout(now, |key, tick| clients.link(key, follow_links.then_some(tick)));
        tick_began = tick.map(|_| (now, clock.now()));
        if metrics.is_on() && now >= sample_at {
            sample_at = now + SAMPLE_EVERY;
            clients.sample();
            orchestrator.sample();
            zones.sample();
        }
    }
}
