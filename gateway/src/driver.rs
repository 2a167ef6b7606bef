//! Drives a [`Gateway`] on a thread of its own, with QUIC, gRPC links and the real clock.

use crate::quic::Clients;
use crate::{Event, Gateway, Output};
use anyhow::anyhow;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use worldmesh_model::clock::Pacing;
use worldmesh_replication::wire::Close;
use worldmesh_service::{self as service, Alarm, Clock, Links, OrchestratorLink, Readiness};

/// How long a stopping gateway waits for its goodbyes to be sent.
const GOODBYE: Duration = Duration::from_millis(200);

/// What [`serve`] needs.
pub struct GatewayServer {
    /// The orchestrator, and any standbys.
    pub orchestrators: Vec<tonic::transport::Endpoint>,
    /// Where clients connect, from [`bind`](crate::bind).
    pub endpoint: quinn::Endpoint,
    /// Where to serve gRPC health and reflection.
    pub listener: TcpListener,
    /// How to wait for zones' feeds.
    pub pacing: Pacing,
    /// Whether a client's budget follows its congestion window. Without that, a slow link queues.
    pub follow_links: bool,
    /// Set while the gateway is ticking and fed.
    pub readiness: Readiness,
}

/// Runs a gateway until `stop`, when it tells its clients and closes.
pub async fn serve(server: GatewayServer, stop: CancellationToken) -> anyhow::Result<()> {
    let endpoint = server.endpoint.clone();
    let outcome = service::on_own_thread("gateway", move || drive(server, stop)).await;
    endpoint.close((Close::ShuttingDown as u32).into(), Close::ShuttingDown.to_string().as_bytes());
    _ = tokio::time::timeout(GOODBYE, endpoint.wait_idle()).await;
    outcome
}

async fn drive(server: GatewayServer, stop: CancellationToken) -> anyhow::Result<()> {
    let GatewayServer { orchestrators, endpoint, listener, pacing, follow_links, readiness } = server;
    let _grpc = service::serve_grpc(listener, Routes::default(), &[], &readiness)?;
    let (mut orchestrator, mut zones) = (OrchestratorLink::join(orchestrators), Links::default());
    let (clients, mut events) = Clients::new();
    let _accepting = AbortOnDropHandle::new(tokio::spawn(clients.clone().accept(endpoint)));

    let (clock, mut alarm, mut gateway) = (Clock::start(), Alarm::default(), Gateway::new(pacing));
    let _span = tracing::error_span!("gateway").entered();
    loop {
        while let Some(output) = gateway.poll_output() {
            match output {
                Output::Orchestrator(frame) => orchestrator.send((), frame),
                Output::ResetOrchestrator => orchestrator.reset(()),
                Output::Dial { world, zone, address } => {
                    let names = (0, service::zone_call_key(world, zone.0));
                    service::dial_zone(&mut zones, zone, &address, names, |mut client, call| async move {
                        client.feed(call).await
                    });
                }
                Output::Zone(zone, frame) => zones.send(zone, frame),
                Output::ResetZone(zone) => zones.reset(zone),
                Output::ForgetZone(zone) => zones.forget(zone),
                Output::Frame(key, frame) => clients.send_frame(key, frame),
                Output::Datagram(key, datagram) => clients.send_datagram(key, datagram),
                Output::Close(key, reason) => clients.close(key, reason),
                Output::Exit(cause) => return Err(anyhow!(cause)),
            }
        }
        readiness.set(gateway.is_ready());
        let wake_at = gateway.poll_timeout(clock.now());
        let event = async {
            tokio::select! {
                ((), link) = orchestrator.next() => Some(Event::Orchestrator(link)),
                (zone, link) = zones.next() => Some(Event::Zone(zone, link)),
                Some((key, event)) = events.recv() => Some(Event::Client(key, event)),
                () = stop.cancelled() => None,
            }
        };
        match alarm.race(&clock, Some(wake_at), event).await {
            Some(Some(event)) => gateway.handle(clock.now(), event),
            Some(None) => return Ok(()),
            None => {
                _ = gateway
                    .handle_timeout(clock.now(), |key, tick| clients.link(key, follow_links.then_some(tick)))
            }
        }
    }
}
