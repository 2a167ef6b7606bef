//! A zone server as a state machine: events and the time go in, and outputs come out.

mod claims;
mod commits;
mod drain;
mod figures;
mod handoff;
mod instances;
mod load;
mod mail;
mod membership;
mod messages;
mod mistakes;
mod moves;
mod peers;
mod running;
mod startup;
mod tick;
mod topics;
mod traces;

use crate::game::Rules;
use running::Running;
use startup::Startup;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::clock::Pacing;
use worldmesh_model::{Catalog, Tick, Time, ZoneId};
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame, PeerFrame};
use worldmesh_replication::feed::Identity;
use worldmesh_service::{Link, Metrics, Spent};
use worldmesh_store::{Reply, Request, StoreError};

const STORE_RETRY: Duration = Duration::from_millis(100);

/// What a zone is told at its start.
#[derive(Clone, Debug)]
pub struct Config {
    /// The host:port at which others reach it.
    pub address: String,
    /// The wall-clock time at which its own clock read zero, since 1970.
    pub unix_at_start: Duration,
    /// Random. It seeds the world, if this zone is the one to generate it.
    pub entropy: u64,
    /// How it waits for its peers' feeds.
    pub pacing: Pacing,
    /// Times a sample of game calls, to tell which cells are costly. It affects nothing but the cell map.
    pub stopwatch: fn() -> Duration,
    /// Where it is measured.
    pub metrics: Metrics,
}

/// The driver's name for one gateway's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GatewayKey(pub u64);

/// What can happen to a zone.
#[derive(Debug)]
pub enum Event {
    /// The outcome of the last [`Output::Store`].
    Store(Result<Reply, StoreError>),
    /// On the link to the orchestrator.
    Orchestrator(Link<OrchestratorFrame>),
    /// On the link to another zone.
    Peer(ZoneId, Link<PeerFrame>),
    /// On a link from a gateway.
    Gateway(GatewayKey, Link<GatewayFrame>),
    /// What the last tick cost. One follows each tick.
    Spent(Spent),
    /// Give everything to other zones, for at most this long. Then commit what is left, and exit.
    Stop(Duration),
}

/// What a zone asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Run this. There is at most one at a time.
    Store(Arc<Request>),
    /// The zone has a world and an id. Join the orchestrator, and accept links meant for these.
    Registered {
        /// The world's identity.
        world: u64,
        /// This incarnation.
        zone: ZoneId,
    },
    /// Send this to the orchestrator.
    Orchestrator(MemberFrame),
    /// End the present link to the orchestrator, which does not answer.
    ResetOrchestrator,
    /// Keep a link to the zone at this address.
    Dial(ZoneId, String),
    /// Send this to another zone.
    Peer(ZoneId, Box<PeerFrame>),
    /// End the present link to this zone.
    ResetPeer(ZoneId),
    /// This zone is dead: end its link, and stop dialling it.
    ForgetPeer(ZoneId),
    /// Send this to a gateway.
    Gateway(GatewayKey, Batch),
    /// End this gateway's link.
    ResetGateway(GatewayKey),
    /// The zone is finished: cleanly, or for this reason.
    Exit(Result<(), String>),
}

/// An entity that a zone owns, for checkers.
#[derive(Clone, Debug)]
pub struct Owned {
    /// Who it is.
    pub identity: Identity,
    /// Its components at full precision, read from flecs.
    pub words: Vec<u64>,
    /// The trailer of its Autonomous view, if it has one.
    pub progress: Option<[u32; 2]>,
}

/// The one request that a zone has with the store. It is repeated, unchanged, until it is answered.
#[derive(Debug, Default)]
struct StoreCall {
    request: Option<Arc<Request>>,
    retry_at: Option<Time>,
    failing: bool,
}

impl StoreCall {
    fn start(&mut self, request: Request, outputs: &mut VecDeque<Output>) {
        outputs.push_back(Output::Store(self.request.insert(Arc::new(request)).clone()));
    }

    fn start_at(&mut self, request: Request, at: Time) {
        (self.request, self.retry_at) = (Some(Arc::new(request)), Some(at));
    }

    fn retry_if_due(&mut self, now: Time, outputs: &mut VecDeque<Output>) {
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            outputs.extend(self.request.clone().map(Output::Store));
        }
    }

    /// The reply, or `None` if the request will be repeated.
    fn answer(&mut self, now: Time, outcome: Result<Reply, StoreError>) -> Result<Option<Reply>, String> {
        match outcome {
            Ok(reply) => {
                if std::mem::take(&mut self.failing) {
                    tracing::info!("the store answers again");
                }
                self.request = None;
                Ok(Some(reply))
            }
            Err(error @ StoreError::Unavailable(_)) => {
                if !std::mem::replace(&mut self.failing, true) {
                    tracing::warn!("{error}; retrying");
                }
                self.retry_at = Some(now + STORE_RETRY);
                Ok(None)
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

enum State {
    Starting(Box<Startup>),
    Running(Box<Running>),
    Finished,
}

/// A zone server. It must stay on the thread that made it.
pub struct Zone {
    state: State,
    outputs: VecDeque<Output>,
}

impl Zone {
    /// A zone that starts by looking for the world in the store.
    pub fn new(rules: Arc<Rules>, config: Config) -> Self {
        let mut outputs = VecDeque::new();
        Self { state: State::Starting(Box::new(Startup::new(rules, config, &mut outputs))), outputs }
    }

    /// Takes in one event.
    pub fn handle(&mut self, now: Time, event: Event) {
        match &mut self.state {
            State::Starting(startup) => match startup.handle(now, event, &mut self.outputs) {
                Ok(Some(running)) => self.state = State::Running(running),
                Ok(None) => {}
                Err(outcome) => self.finish(outcome),
            },
            State::Running(running) => {
                let outcome = running.handle(now, event);
                self.outputs.append(&mut running.outputs);
                outcome.unwrap_or_else(|outcome| self.finish(outcome));
            }
            State::Finished => {}
        }
    }

    fn finish(&mut self, outcome: Result<(), String>) {
        self.state = State::Finished;
        self.outputs.push_back(Output::Exit(outcome));
    }

    /// Does what is due by `now`, which is at most one tick. Returns that tick.
    pub fn handle_timeout(&mut self, now: Time) -> Option<Tick> {
        match &mut self.state {
            State::Starting(startup) => startup.store.retry_if_due(now, &mut self.outputs),
            State::Running(running) => {
                let tick = running.handle_timeout(now);
                self.outputs.append(&mut running.outputs);
                return tick;
            }
            State::Finished => {}
        }
        None
    }

    /// When [`Self::handle_timeout`] next has something to do. Any event can change it.
    pub fn poll_timeout(&self, now: Time) -> Option<Time> {
        match &self.state {
            State::Starting(startup) => startup.store.retry_at,
            State::Running(running) => running.poll_timeout(now),
            State::Finished => None,
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    fn running(&self) -> Option<&Running> {
        match &self.state {
            State::Running(running) => Some(running),
            _ => None,
        }
    }

    /// Whether it is ticking, has a place in the cell map, and is not on its way out.
    pub fn is_ready(&self) -> bool {
        self.running().is_some_and(Running::is_ready)
    }

    /// The schema of the game that it runs, once it is registered.
    pub fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.running().map(|running| running.rules.catalog())
    }

    /// How many entities it owns.
    pub fn entities(&self) -> usize {
        self.running().map_or(0, |running| running.world.len())
    }

    /// The entities that it owns, and those that it handed off at the end of its last tick: together, all
    /// that it published in that tick.
    pub fn owned(&self) -> impl Iterator<Item = Owned> {
        self.running().into_iter().flat_map(|running| {
            running
                .world
                .iter()
                .map(|entity| Owned {
                    identity: entity.identity,
                    words: running.world.words(entity),
                    progress: entity.progress(),
                })
                .chain(running.handoffs.released.iter().cloned())
        })
    }
}
