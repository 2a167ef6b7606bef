//! A registered zone: its state, and which part of it each event goes to.

use super::claims::Claims;
use super::commits::Schedule;
use super::drain::Drain;
use super::figures::Figures;
use super::handoff::Handoffs;
use super::instances::Instances;
use super::mail::Mailbox;
use super::messages::Post;
use super::moves::Moves;
use super::peers::Peers;
use super::startup::Registration;
use super::topics::Broadcasts;
use super::traces::Traces;
use super::{Config, Event, GatewayKey, Output, StoreCall, load};
use crate::game::Rules;
use crate::world::{self, World};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use worldmesh_model::bytes::Malformed;
use worldmesh_model::clock::Ticker;
use worldmesh_model::{CellMap, Role, Tick, Time, ZoneId};
use worldmesh_proto::zone::v1::GatewayFrame;
use worldmesh_proto::{Heartbeat, LinkEvent};
use worldmesh_replication::feed::{Coverage, Request, Subscriber};
use worldmesh_store::Membership;
use worldmesh_telemetry::{LoadShedder, TickStats};

/// How many ticks a stopping zone runs. The least lets through what other stopping zones are sending, and
/// the most ends a game whose handlers answer each other for ever.
const LAST_TICKS: RangeInclusive<u32> = 3..=15;

/// How an incarnation ends.
pub(super) enum End {
    Clean,
    Failed(String),
    /// The store has gone back in time.
    RolledBack,
}

pub(super) type Flow = Result<(), End>;

pub(super) struct Running {
    pub(super) id: ZoneId,
    pub(super) world_id: u64,
    pub(super) epoch: u64,
    pub(super) address: String,
    pub(super) rules: Arc<Rules>,
    pub(super) world: World,
    /// The previous tick: this zone's entities, and mirrors of its neighbours'.
    pub(super) view: Subscriber,
    pub(super) coverage: Coverage,
    pub(super) ticker: Ticker,
    pub(super) map: CellMap,
    pub(super) membership: Membership,
    pub(super) peers: Peers,
    pub(super) handoffs: Handoffs,
    pub(super) moves: Moves,
    pub(super) post: Post,
    pub(super) broadcasts: Broadcasts,
    pub(super) mailbox: Mailbox,
    pub(super) claims: Claims,
    pub(super) instances: Instances,
    pub(super) store: StoreCall,
    pub(super) commits: Schedule,
    pub(super) pulse: Heartbeat,
    /// The tick at which the once-a-second chores are next due.
    pub(super) chores_at: Tick,
    pub(super) first_mistake: Option<String>,
    pub(super) meter: TickStats,
    /// `None` if it sheds nothing.
    pub(super) overload: Option<LoadShedder>,
    pub(super) drain: Option<Drain>,
    /// Once it is stopping: how many ticks it has run since, which only deliver messages.
    pub(super) stopping: Option<u32>,
    /// Why the orchestrator will not have it. The zone still exits through a last commit.
    pub(super) refusal: Option<String>,
    pub(super) figures: Rc<Figures>,
    pub(super) traces: Traces,
    pub(super) outputs: VecDeque<Output>,
}

impl Running {
    pub(super) fn new(
        rules: Arc<Rules>,
        config: Config,
        figures: Rc<Figures>,
        stored: &worldmesh_store::WorldRecord,
        Registration { id, membership, first_serial }: Registration,
        store: StoreCall,
    ) -> Self {
        let catalog = rules.catalog();
        let mut view = Subscriber::new(catalog.clone(), Role::Server);
        view.connect(id, true);
        let mut running = Self {
            id,
            world_id: stored.identity(),
            epoch: stored.epoch,
            world: World::new(id, rules.clone(), &config),
            address: config.address,
            view,
            coverage: Coverage::new(catalog.settings(), catalog.range_m()),
            ticker: Ticker::new(catalog.settings().tick_rate, config.pacing),
            map: CellMap::default(),
            membership,
            peers: Peers::default(),
            handoffs: Handoffs::default(),
            moves: Moves::default(),
            post: Post::default(),
            broadcasts: Broadcasts::default(),
            mailbox: Mailbox::default(),
            claims: Claims::default(),
            instances: Instances::default(),
            store,
            commits: Schedule::default(),
            pulse: Heartbeat::default(),
            chores_at: Tick(0),
            first_mistake: None,
            meter: TickStats::default(),
            overload: config.pacing.sheds.then(|| LoadShedder::new(&load::LADDER)),
            drain: None,
            stopping: None,
            refusal: None,
            figures,
            traces: Traces::default(),
            outputs: VecDeque::new(),
            rules,
        };
        running.world.effects.serial = first_serial;
        running.expect_peers();
        running.flush();
        running
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ticker.last().is_some()
            && self.map.zones.contains(&self.id)
            && self.drain.is_none()
            && self.stopping.is_none()
    }

    /// Whether it is stopping, and its reliable messages and events have arrived or have had their time.
    pub(super) fn is_leaving(&self) -> bool {
        self.stopping.is_some_and(|ticks| {
            let quiet = ticks >= *LAST_TICKS.start() && self.post.is_empty() && self.peers.all_acknowledged();
            quiet && self.world.is_heard() || ticks >= *LAST_TICKS.end() || self.ticker.last().is_none()
        })
    }

    pub(super) fn mirrors(&self) -> usize {
        self.view.table().entities().saturating_sub(self.world.len())
    }

    /// The last tick that ran.
    pub(super) fn tick(&self) -> Tick {
        self.ticker.last().unwrap_or_default()
    }

    pub(super) fn handle(&mut self, now: Time, event: Event) -> Flow {
        match event {
            Event::Store(outcome) => self.store_answered(now, outcome)?,
            Event::Orchestrator(link) => self.orchestrator(now, link)?,
            Event::Peer(zone, link) => self.peer(now, zone, link),
            Event::Gateway(key, link) => self.gateway(key, link),
            Event::Spent(spent) => self.spent(now, spent),
            Event::Stop(within) => self.begin_drain(now, within, true),
        }
        self.flush();
        Ok(())
    }

    pub(super) fn handle_timeout(&mut self, now: Time) -> Option<Tick> {
        let due = self.next_tick(now).filter(|(_, at)| *at <= now).map(|(tick, _)| tick);
        if let Some(tick) = due {
            self.run_tick(now, tick);
            self.tend_drain(now);
        }
        self.store.retry_if_due(now, &mut self.outputs);
        self.commit_if_due(now);
        self.report_if_due(now);
        self.flush();
        due
    }

    pub(super) fn poll_timeout(&self, now: Time) -> Option<Time> {
        let at_once = || self.is_leaving() || self.is_pressed(now);
        let commit_at = self.store.request.is_none().then(|| if at_once() { now } else { self.commits.due });
        [self.next_tick(now).map(|(_, at)| at), self.store.retry_at, commit_at, self.pulse.due()]
            .into_iter()
            .flatten()
            .min()
    }

    /// The next tick, and when to run it: at its start if the peers have delivered the one before.
    fn next_tick(&self, now: Time) -> Option<(Tick, Time)> {
        self.ticker.schedule(now, |tick| self.view.is_ready(tick - 1)).filter(|_| !self.is_leaving())
    }

    fn gateway(&mut self, key: GatewayKey, link: LinkEvent<GatewayFrame>) {
        let subscriber = world::Subscriber::Gateway(key);
        let LinkEvent::Frame(frame) = link else { return self.world.publisher.close(subscriber) };
        frame.logins.iter().for_each(|login| Traces::host(self.id, login));
        frame.inputs.into_iter().for_each(|inputs| self.take_inputs(inputs));
        if let Err(error) = self.feed_request(subscriber, Role::Client, &frame.feed_request) {
            tracing::error!(%error, "a gateway's link is reset");
            self.world.publisher.close(subscriber);
            self.outputs.push_back(Output::ResetGateway(key));
        }
    }

    pub(super) fn feed_request(
        &mut self,
        from: world::Subscriber,
        role: Role,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        if bytes.is_empty() {
            Ok(())
        } else {
            self.world.publisher.request(from, role, &Request::decode(bytes)?)
        }
    }

    /// Sends what the last event or tick left for peers.
    fn flush(&mut self) {
        self.view.poll_requests(|zone, request| match self.peers.frame(zone) {
            Some(frame) => frame.feed_request = request.encode(),
            None if zone == self.id => {
                let own = self.world.publisher.request(world::Subscriber::Zone(zone), Role::Server, &request);
                own.expect("a zone's request to itself names no cells");
            }
            None => {}
        });
        self.peers.flush(&mut self.outputs);
    }
}
