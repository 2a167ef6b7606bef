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
mod store_call;
mod tick;
mod topics;
mod traces;

use crate::CallTracker;
use crate::game::Rules;
use figures::Figures;
use running::{End, Running};
use startup::Startup;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use store_call::StoreCall;
use worldmesh_model::clock::Pacing;
use worldmesh_model::{Catalog, EntityId, Tick, Time, ZoneId};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::control::v1::{MemberFrame, OrchestratorFrame};
use worldmesh_proto::zone::v1::{Batch, GatewayFrame, PeerFrame};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{Reply, Request, StoreError, WriteStamp};
use worldmesh_telemetry::{Metrics, TickCost};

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
    /// Names this build of the game. Handlers that are switched off stay so until there is another.
    pub build: u64,
    /// Where it notes its calls of game code, for a [`Watchdog`](crate::Watchdog).
    pub calls: Arc<CallTracker>,
    /// Runs as a part of each call, with its handler's name. The simulator makes game code fail by it.
    pub before_call: Option<fn(&str, EntityId)>,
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
    Orchestrator(LinkEvent<OrchestratorFrame>),
    /// On the link to another zone.
    Peer(ZoneId, LinkEvent<PeerFrame>),
    /// On a link from a gateway.
    Gateway(GatewayKey, LinkEvent<GatewayFrame>),
    /// What the last tick cost. One follows each tick.
    Spent(TickCost),
    /// Give everything to other zones, for at most this long. Then commit what is left, and exit.
    Stop(Duration),
}

/// What a zone asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Run this. There is at most one at a time.
    Store(Option<WriteStamp>, Arc<Request>),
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
    /// The store has gone back in time, and the zone has dropped all that it held. End every link, and accept none
    /// until it has registered again.
    Restart,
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

enum State {
    Starting(Box<Startup>),
    Running(Box<Running>),
    Finished,
}

/// A zone server. It must stay on the thread that made it.
pub struct Zone {
    rules: Arc<Rules>,
    config: Config,
    /// They are made at once, so that they are exported while the zone waits for the store.
    figures: Rc<Figures>,
    was_told_to_stop: bool,
    state: State,
    outputs: VecDeque<Output>,
}

impl Zone {
    /// A zone that starts by looking for the world in the store.
    pub fn new(rules: Arc<Rules>, config: Config) -> Self {
        let figures = Figures::new(&config.metrics).into();
        let mut zone = Self {
            rules,
            config,
            figures,
            was_told_to_stop: false,
            state: State::Finished,
            outputs: VecDeque::new(),
        };
        zone.start();
        zone
    }

    fn start(&mut self) {
        let startup =
            Startup::new(self.rules.clone(), self.config.clone(), self.figures.clone(), &mut self.outputs);
        self.state = State::Starting(Box::new(startup));
    }

    /// Takes in one event.
    pub fn handle(&mut self, now: Time, event: Event) {
        self.was_told_to_stop |= matches!(event, Event::Stop(_));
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

    fn finish(&mut self, end: End) {
        self.state = State::Finished;
        let outcome = match end {
            End::Clean => Ok(()),
            End::Failed(cause) => Err(cause),
            End::RolledBack if self.was_told_to_stop => Err(StoreError::RolledBack.to_string()),
            End::RolledBack => {
                tracing::error!(
                    "{}; this zone drops all that it holds, and starts again",
                    StoreError::RolledBack
                );
                self.outputs.push_back(Output::Restart);
                return self.start();
            }
        };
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

    /// Whether it has yet to register. It may then be generating the world, which can take any time.
    pub fn is_starting(&self) -> bool {
        matches!(self.state, State::Starting(_))
    }

    /// What it would lose if it ended now, in words.
    pub fn unsaved(&self) -> String {
        self.running().map_or("nothing".to_owned(), Running::unsaved)
    }

    /// The schema of the game that it runs, once it is registered.
    pub fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.running().map(|running| running.rules.catalog())
    }

    /// The epoch of the world that it runs, or 0 until it is registered.
    pub fn epoch(&self) -> u64 {
        self.running().map_or(0, |running| running.epoch)
    }

    /// How many messages and topic events it has dropped.
    pub fn dropped_messages(&self) -> u64 {
        self.running().map_or(0, |running| running.post.overflowed)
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
