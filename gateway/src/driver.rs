//! Drives a [`Gateway`] on a thread of its own, with clients' connections, gRPC links and the real clock.

use crate::authenticator::Authenticator;
use crate::machine::{ClientEvent, Event, Gateway, INPUT_BATCH_DELAY, Output};
use crate::transport::{ClientEvents, Connections, DatagramBatcher, Port};
use anyhow::anyhow;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use worldmesh_model::ZoneId;
use worldmesh_model::clock::Pacing;
use worldmesh_net::{Clock, ClusterTls, EventSelector, Links, OrchestratorLink, Readiness, ThreadMonitor};
use worldmesh_proto::control::v1::{Page, member_frame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame};
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{CpuClock, Metrics, SAMPLE_EVERY, TickCost, TickMetrics};

/// How long a stopping gateway waits for its clients to be told.
const CLOSE_WITHIN: Duration = Duration::from_millis(200);

/// What a gateway calls itself when it dials a zone, where a zone would give its id.
const GATEWAY_ORIGIN: u32 = 0;

/// What [`serve`] needs.
pub struct GatewayServer {
    /// The orchestrator, and any standbys.
    pub orchestrators: Vec<tonic::transport::Endpoint>,
    /// The TLS of its links to other servers.
    pub trust: ClusterTls,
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
    authenticator: Authenticator,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let metrics = Metrics::for_server("gateway");
    let endpoint = server.port.quic_endpoint();
    let (connections, client_events) = Connections::new(authenticator, &metrics);
    let for_thread = connections.clone();
    let outcome = worldmesh_net::on_own_thread("gateway", move |monitor| {
        drive(server, for_thread, client_events, metrics, monitor, stop)
    })
    .await;
    _ = tokio::time::timeout(CLOSE_WITHIN, connections.close_all(Close::ShuttingDown)).await;
    endpoint.close((Close::ShuttingDown as u32).into(), Close::ShuttingDown.to_string().as_bytes());
    _ = tokio::time::timeout(CLOSE_WITHIN, endpoint.wait_idle()).await;
    outcome
}

/// Everything that the state machine's outputs go to.
struct Network {
    trust: ClusterTls,
    orchestrator: OrchestratorLink,
    zones: Links<ZoneId, Batch, GatewayFrame>,
    connections: Arc<Connections>,
    datagrams: DatagramBatcher,
    page: watch::Sender<Option<Page>>,
}

impl Network {
    /// Breaks when the gateway is finished.
    fn carry_out(&mut self, output: Output) -> ControlFlow<anyhow::Result<()>> {
        match output {
            Output::Orchestrator(mut frame) => {
                if let Some(member_frame::Body::Report(report)) = &mut frame.body {
                    self.connections.add_to_report(report);
                }
                self.orchestrator.send((), frame);
            }
            Output::ResetOrchestrator => self.orchestrator.reset(()),
            Output::Dial { world, zone, address } => worldmesh_net::dial_zone(
                &mut self.zones,
                zone,
                &address,
                &self.trust,
                GATEWAY_ORIGIN,
                worldmesh_net::zone_call_key(world, zone.0),
                |mut client, call| async move { client.feed(call).await },
            ),
            Output::Zone(zone, frame) => self.zones.send(zone, frame),
            Output::ResetZone(zone) => self.zones.reset(zone),
            Output::ForgetZone(zone) => self.zones.forget(zone),
            Output::Frame(key, frame) => self.connections.send_frame(key, frame),
            Output::Datagram(key, datagram) => self.datagrams.push(key, datagram),
            Output::Close(key, reason) => self.connections.close(key, reason),
            Output::Page(page) => _ = self.page.send_replace(Some(page)),
            Output::Exit(outcome) => return ControlFlow::Break(outcome.map_err(|cause| anyhow!(cause))),
        }
        ControlFlow::Continue(())
    }

    fn sample_metrics(&self) {
        self.connections.sample();
        self.orchestrator.sample();
        self.zones.sample();
    }
}

/// A tick whose snapshots are built, and have yet to be handed to the runtime.
struct BuiltTick {
    began_at: Duration,
    built_at: Duration,
}

async fn drive(
    server: GatewayServer,
    connections: Arc<Connections>,
    mut client_events: ClientEvents,
    metrics: Metrics,
    monitor: ThreadMonitor,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let readiness = server.readiness.measured(&metrics);
    let send_phase = TickMetrics::phase(&metrics, "send");
    let page = watch::Sender::new(None);
    let _listeners = server.port.listen(&connections, page.subscribe(), &readiness, &metrics)?;
    let orchestrator = OrchestratorLink::join(server.orchestrators, server.trust.clone());
    let mut network = Network {
        trust: server.trust,
        orchestrator: orchestrator.measured(&metrics, "orchestrator"),
        zones: Links::default().measured(&metrics, "zone"),
        connections,
        datagrams: DatagramBatcher::default(),
        page,
    };
    let mut gateway = Gateway::new(server.address, server.pacing)
        .on_threads(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))
        .showing_zones(server.show_zones)
        .measured(&metrics);

    let clock = Clock::start();
    let mut cpu = CpuClock::start();
    let mut selector = EventSelector::default();
    let mut sample_at = Duration::ZERO;
    let mut built_tick = None;
    let mut is_stopping = false;
    // While this is set, clients' events pile up, and are taken together at that time.
    let mut batching_until = None;
    let _span = tracing::error_span!("gateway").entered();
    loop {
        monitor.beat();
        while let Some(output) = gateway.poll_output() {
            if let ControlFlow::Break(outcome) = network.carry_out(output) {
                return outcome;
            }
        }
        network.datagrams.flush(&network.connections).await;
        // A tick ends when its snapshots are handed to the runtime.
        if let Some(BuiltTick { began_at, built_at }) = built_tick.take() {
            let now = clock.now();
            send_phase.record(now - built_at);
            gateway.handle(now, Event::Spent(TickCost { took: now - began_at, cpu: cpu.lap() }));
        }
        readiness.set(gateway.is_ready());

        let wake_at = gateway.poll_timeout(clock.now()).min(batching_until.unwrap_or(Duration::MAX));
        let next_event = async {
            tokio::select! {
                ((), event) = network.orchestrator.next() => Event::Orchestrator(event),
                (zone, event) = network.zones.next() => Event::Zone(zone, event),
                Some((key, event)) = client_events.recv(), if batching_until.is_none() => Event::Client(key, event),
                () = stop.cancelled(), if !is_stopping => Event::Stop(server.drain_within),
            }
        };
        let event = selector.race(&clock, Some(wake_at), next_event).await;
        let now = clock.now();
        if let Some(event) = event {
            is_stopping |= matches!(event, Event::Stop(_));
            // Its inputs wait for others anyway, so the datagrams that follow it need not each wake this thread.
            if matches!(event, Event::Client(_, ClientEvent::Datagram(_))) {
                batching_until = Some(now + INPUT_BATCH_DELAY);
            }
            gateway.handle(now, event);
            continue;
        }

        batching_until = None;
        for (key, event) in (0..client_events.len()).map_while(|_| client_events.try_recv().ok()) {
            gateway.handle(now, Event::Client(key, event));
        }
        let link =
            |key, tick_length| network.connections.link(key, server.follow_links.then_some(tick_length));
        if gateway.handle_timeout(now, link).is_some() {
            built_tick = Some(BuiltTick { began_at: now, built_at: clock.now() });
        }
        if metrics.is_on() && now >= sample_at {
            sample_at = now + SAMPLE_EVERY;
            network.sample_metrics();
        }
    }
}
