//! The gateway as a state machine: events and the time go in, and outputs come out.

mod admission;
mod cluster;
mod figures;
mod login_queue;
mod overlay;
mod play;
mod relief;
mod sent_orders;
mod timing;

pub(crate) use admission::MAX_CLIENTS;
pub(crate) use play::GATHER;

use bytes::Bytes;
use cluster::Cluster;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;
use worldmesh_model::clock::Pacing;
use worldmesh_model::{CellMap, EntityId, Tick, Time, ZoneId};
use worldmesh_proto::control::v1::{GatewayAddress, MemberFrame, OrchestratorFrame, Page};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame};
use worldmesh_proto::{Heartbeat, LinkEvent};
use worldmesh_replication::snapshot;
use worldmesh_replication::wire::Close;
use worldmesh_telemetry::{LoadShedder, TickCost, TickStats};

const CHORES_EVERY: Duration = Duration::from_millis(100);

/// The driver's name for one client's connection. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientKey(pub u64);

/// What can happen on a client's connection.
#[derive(Debug)]
pub enum ClientEvent {
    /// Its transport handshake is done.
    Connected,
    /// It sent a frame on its stream.
    Frame(Bytes),
    /// It sent a datagram.
    Datagram(Bytes),
    /// It logged out.
    Left,
    /// Its connection ended in any other way, so it may yet resume.
    Gone,
}

/// What can happen to a gateway.
#[derive(Debug)]
pub enum Event {
    /// On the link to the orchestrator.
    Orchestrator(LinkEvent<OrchestratorFrame>),
    /// On the link to a zone.
    Zone(ZoneId, LinkEvent<Batch>),
    /// On a client's connection.
    Client(ClientKey, ClientEvent),
    /// What the last tick cost. One follows each tick.
    Spent(TickCost),
    /// Send the clients to other gateways, for at most this long, and exit.
    Stop(Duration),
}

/// What a gateway asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Send this to the orchestrator.
    Orchestrator(MemberFrame),
    /// End the present link to the orchestrator, which does not answer.
    ResetOrchestrator,
    /// Keep a link to a zone.
    Dial {
        /// The world's id.
        world: u64,
        /// The zone.
        zone: ZoneId,
        /// Its host:port.
        address: String,
    },
    /// Send this to a zone.
    Zone(ZoneId, GatewayFrame),
    /// End the present link to this zone.
    ResetZone(ZoneId),
    /// End the link to this zone, and stop dialling it.
    ForgetZone(ZoneId),
    /// Send this on a client's stream.
    Frame(ClientKey, Bytes),
    /// Send this to a client as a datagram.
    Datagram(ClientKey, Bytes),
    /// Close a client's connection.
    Close(ClientKey, Close),
    /// Serve this page from now on.
    Page(Page),
    /// The gateway is finished: cleanly, or for this reason. Close every client that is left.
    Exit(Result<(), String>),
}

/// A gateway.
pub struct Gateway {
    pacing: Pacing,
    threads: NonZeroUsize,
    address: String,
    /// `None` until the orchestrator has said what the world is.
    cluster: Option<Cluster>,
    /// Whether the orchestrator has admitted it on the present link.
    admitted: bool,
    pulse: Heartbeat,
    /// Clients that are not logged in yet.
    lobby: BTreeMap<ClientKey, admission::Guest>,
    logins: login_queue::LoginQueue,
    /// When one last succeeded.
    last_login: Time,
    players: BTreeMap<ClientKey, play::Player>,
    controllers: FxHashMap<EntityId, ClientKey>,
    /// What is to be sent to each zone, and when.
    to_zones: BTreeMap<ZoneId, GatewayFrame>,
    flush_at: Option<Time>,
    chores_at: Time,
    /// The ticks that it has run, which unlike their numbers skip none.
    ticks: u64,
    meter: TickStats,
    /// `None` if it sheds nothing.
    overload: Option<LoadShedder>,
    drain: Option<relief::Drain>,
    /// The other gateways that take clients, as of its last report.
    others: Vec<GatewayAddress>,
    /// `None` unless it shows zones to clients.
    map: Option<CellMap>,
    figures: figures::Figures,
    outputs: VecDeque<Output>,
}

impl Gateway {
    /// A gateway that waits for the orchestrator. Clients reach it at `address`, which is empty if it is not known.
    pub fn new(address: String, pacing: Pacing) -> Self {
        let (cluster, admitted, pulse, lobby, players, controllers) = Default::default();
        let (to_zones, flush_at, chores_at, ticks, meter, drain, others, outputs) = Default::default();
        Self {
            pacing,
            threads: NonZeroUsize::MIN,
            address,
            cluster,
            admitted,
            pulse,
            lobby,
            logins: login_queue::LoginQueue::default(),
            last_login: Time::ZERO,
            players,
            controllers,
            to_zones,
            flush_at,
            chores_at,
            ticks,
            meter,
            overload: pacing.sheds.then(|| LoadShedder::new(&relief::LADDER)),
            drain,
            others,
            map: None,
            figures: figures::Figures::default(),
            outputs,
        }
    }

    /// Lets it build snapshots on up to this many threads, and not only on its caller's.
    pub(crate) fn on_threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Takes in one event.
    pub fn handle(&mut self, now: Time, event: Event) {
        match event {
            Event::Orchestrator(link) => self.orchestrator(now, link),
            Event::Zone(zone, link) => self.zone(now, zone, link),
            Event::Client(key, ClientEvent::Connected) => self.greet(now, key),
            Event::Client(key, ClientEvent::Frame(frame)) => self.frame(now, key, &frame),
            Event::Client(key, ClientEvent::Datagram(datagram)) => self.datagram(now, key, &datagram),
            Event::Client(key, ClientEvent::Left) => self.remove(now, key, Close::Left),
            Event::Client(key, ClientEvent::Gone) => self.remove(now, key, Close::Dropped),
            Event::Spent(spent) => self.spent(now, spent),
            Event::Stop(within) => self.begin_drain(now, within),
        }
    }

    /// Does what is due by `now`, which is at most one tick, and returns that tick. `link` says what a
    /// client's connection can take in a tick of the given length.
    pub fn handle_timeout(
        &mut self,
        now: Time,
        link: impl FnMut(ClientKey, Duration) -> snapshot::Link,
    ) -> Option<Tick> {
        let due =
            self.cluster.as_ref().and_then(|cluster| cluster.next_tick(now)).filter(|(_, at)| *at <= now);
        if let Some((tick, _)) = due {
            self.run_tick(now, tick, link);
        }
        if now >= self.chores_at {
            self.chores_at = now + CHORES_EVERY;
            self.tend_lobby(now);
            self.tend_players(now);
            self.tend_overlays();
            self.report_if_due(now);
            self.tend_drain(now);
            self.sample_if_due(now);
        }
        if due.is_some() || self.flush_at.is_some_and(|at| at <= now) {
            self.flush();
        }
        due.map(|(tick, _)| tick)
    }

    /// When [`Self::handle_timeout`] next has something to do. Any event can change it.
    pub fn poll_timeout(&self, now: Time) -> Time {
        let tick_at = self.cluster.as_ref().and_then(|cluster| cluster.next_tick(now)).map(|(_, at)| at);
        [tick_at, self.flush_at].into_iter().flatten().fold(self.chores_at, Time::min)
    }

    /// The next thing for the driver to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Whether it is ticking, fed by a zone, and not draining.
    pub fn is_ready(&self) -> bool {
        self.cluster.as_ref().is_some_and(Cluster::is_ready) && self.drain.is_none()
    }

    fn close(&mut self, now: Time, key: ClientKey, reason: Close) {
        self.remove(now, key, reason);
        self.outputs.push_back(Output::Close(key, reason));
    }

    fn remove(&mut self, now: Time, key: ClientKey, reason: Close) {
        self.logins.leave(key);
        let waiting = self.lobby.remove(&key).and_then(|guest| guest.arrival);
        let seated = self.players.get_mut(&key).and_then(|player| player.arrival.take());
        waiting.or(seated).into_iter().for_each(|arrival| arrival.login.fail(reason));
        self.unseat(now, key, !reason.is_passing());
    }
}
