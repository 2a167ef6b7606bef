//! Logged-in clients: their inputs go to their avatars' zones, and each tick they get a snapshot.

use super::overlay::Overlay;
use super::sent_orders::SentOrders;
use super::timing::{Arrival, InputTimer};
use super::{ClientKey, Gateway, Output};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::{CLAIM_LANE, Cell, EntityId, Progress, Rng, SessionNumber, Tick, Time};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_proto::zone::v1::{Events, Inputs};
use worldmesh_replication::snapshot::{Link, Route, Viewer};
use worldmesh_replication::wire::{Close, EventNumber, Frame, Upstream};
use worldmesh_telemetry::PhaseTimer;

const READY_WITHIN: Duration = Duration::from_secs(30);
/// A client whose avatar no zone has vouched for in this long is closed. Its resume unparks the avatar.
const AVATAR_WITHIN: Duration = Duration::from_secs(15);
/// How often a zone hears of a session that sends no inputs.
const KEEPALIVE: Duration = Duration::from_secs(1);
/// Inputs wait this long for others to the same zone.
pub(crate) const GATHER: Duration = Duration::from_millis(2);

/// A client whose login has succeeded.
pub(super) struct Admission {
    pub(super) avatar: EntityId,
    pub(super) session: SessionNumber,
    /// The client's first session, from which its orders count.
    pub(super) since: SessionNumber,
    /// The last order that it sent in an earlier session.
    pub(super) last_sent: u32,
    pub(super) wants_zones: bool,
    pub(super) arrival: Option<Arrival>,
}

pub(super) struct Player {
    pub(super) avatar: EntityId,
    session: SessionNumber,
    since: SessionNumber,
    heard: EventNumber,
    sent: SentOrders,
    /// How many unreliable RPCs its client has sent, as far as is known.
    unreliable: u32,
    /// `None` until the client has had its welcome.
    pub(super) viewer: Option<Viewer>,
    /// The avatar's cell in the last tick.
    home: Option<Cell>,
    seated: Time,
    /// Spreads the players over the ticks, when each gets only every other snapshot.
    phase: u64,
    avatar_seen: Time,
    /// Whether the avatar has obeyed this session. Before that, it may be parked by an older one's logout.
    obeyed: bool,
    /// When its avatar's zone was last sent anything.
    forwarded: Option<Time>,
    /// Whether it was told to go to another gateway.
    pub(super) redirected: bool,
    /// `None` unless its client asked to be told of zones.
    pub(super) overlay: Option<Overlay>,
    /// `None` once the avatar has obeyed.
    pub(super) arrival: Option<Arrival>,
    input_timer: InputTimer,
}

impl Player {
    pub(super) fn ready(&mut self) -> Result<(), Close> {
        self.viewer.is_none().then(|| self.viewer = Some(Viewer::new(self.avatar))).ok_or(Close::Protocol)
    }

    /// The avatar is told with the next inputs, or else in the next tick.
    pub(super) fn heard(&mut self, number: EventNumber) {
        (self.heard, self.forwarded) = (number, None);
    }

    fn no_inputs(&self) -> Inputs {
        Inputs {
            avatar: self.avatar.to_bits(),
            session: self.session.0,
            since: self.since.0,
            heard_generation: self.heard.generation,
            heard_ordinal: self.heard.ordinal,
            ..Inputs::default()
        }
    }
}

impl Gateway {
    pub(super) fn seat(&mut self, now: Time, key: ClientKey, admission: Admission) {
        let Admission { avatar, session, since, last_sent, wants_zones, arrival } = admission;
        if self.controllers.get(&avatar).is_some_and(|rival| self.players[rival].session > session) {
            arrival.into_iter().for_each(|arrival| arrival.login.fail(Close::Replaced));
            return self.close(now, key, Close::Replaced);
        }
        if let Some(older) = self.controllers.insert(avatar, key) {
            self.close(now, older, Close::Replaced);
        }
        let (heard, unreliable, viewer, obeyed, forwarded) = Default::default();
        let player = Player {
            avatar,
            session,
            since,
            heard,
            sent: SentOrders::new(last_sent),
            unreliable,
            viewer,
            home: None,
            seated: now,
            phase: Rng::new(key.0).below(2),
            avatar_seen: now,
            obeyed,
            forwarded,
            redirected: false,
            overlay: wants_zones.then(Overlay::default),
            arrival,
            input_timer: InputTimer::default(),
        };
        self.players.insert(key, player);
        self.cluster.as_mut().expect("logins need a world").feeds.want_avatar(avatar, true);
    }

    /// Without `logout`, the avatar stays in the world for a while, in case its client resumes.
    pub(super) fn unseat(&mut self, now: Time, key: ClientKey, logout: bool) {
        let Some(player) = self.players.get(&key) else { return };
        // A newer session of the same account is spared.
        let last = self.controllers.get(&player.avatar) == Some(&key);
        if last {
            self.controllers.remove(&player.avatar);
        }
        if last && logout {
            self.forward(now, key, Inputs { logout: true, ..player.no_inputs() });
        }
        let player = self.players.remove(&key).expect("it was just found");
        let cluster = self.cluster.as_mut().expect("logins need a world");
        cluster.feeds.want_avatar(player.avatar, !last);
        player.viewer.into_iter().for_each(|viewer| cluster.encoder.close(viewer));
    }

    pub(super) fn pass_on(
        &mut self,
        now: Time,
        Events { avatar, session, events, unreliable, kick }: Events,
    ) {
        let Some(&key) = EntityId::from_bits(avatar).and_then(|avatar| self.controllers.get(&avatar)) else {
            return;
        };
        let Some(player) = self.players.get_mut(&key).filter(|player| player.session.0 == session) else {
            return;
        };
        if let Some(viewer) = &mut player.viewer {
            unreliable.into_iter().for_each(|event| viewer.notify(event));
        }
        if !events.is_empty() {
            self.outputs.push_back(Output::Frame(key, Frame::Events(events).encode()));
        }
        kick.into_iter().for_each(|reason| self.kick(now, key, reason));
    }

    /// Sends a player's inputs to the zone that last published its avatar. Clients repeat what is dropped.
    fn forward(&mut self, now: Time, key: ClientKey, mut inputs: Inputs) {
        let (Some(player), Some(cluster)) = (self.players.get_mut(&key), &self.cluster) else { return };
        let Some(replica) = cluster.feeds.table().get_autonomous(player.avatar) else { return };
        // They are dropped here and not by the driver, so that they are known not to have reached the avatar.
        if !cluster.is_linked_to(replica.source) {
            return;
        }
        player.sent.record(replica.lanes[CLAIM_LANE], &mut inputs);
        self.to_zones.entry(replica.source).or_default().inputs.push(inputs);
        self.flush_at.get_or_insert(now + GATHER);
    }

    pub(super) fn datagram(&mut self, now: Time, key: ClientKey, datagram: &Bytes) {
        let (Some(player), Some(cluster)) = (self.players.get_mut(&key), &mut self.cluster) else { return };
        // A datagram can overtake the frame that says the client is ready.
        let Some(viewer) = player.viewer.as_mut() else {
            return;
        };
        let Ok(Upstream { ack, first_input, inputs, unreliable_before, mut unreliable }) =
            Upstream::decode(datagram)
        else {
            return self.close(now, key, Close::Protocol);
        };
        cluster.encoder.acknowledge(viewer, &ack);
        match unreliable_before >= player.unreliable {
            true => player.unreliable = unreliable_before.saturating_add(unreliable.len() as u32),
            false => unreliable.clear(),
        }
        if let Some(more) = inputs.len().checked_sub(1) {
            player.input_timer.came(now, first_input.saturating_add(more as u32));
        }
        if !inputs.is_empty() || !unreliable.is_empty() {
            player.forwarded = Some(now);
            let inputs = Inputs { first: first_input, inputs, unreliable, ..player.no_inputs() };
            self.forward(now, key, inputs);
        }
    }

    pub(super) fn tend_players(&mut self, now: Time) {
        let Some(cluster) = &mut self.cluster else { return };
        if let (Some(coverage), Some(tick)) = (&mut cluster.coverage, cluster.ticker.last()) {
            coverage.sweep(tick, &mut cluster.feeds);
        }
        let overdue = self.players.iter().filter_map(|(key, player)| {
            let reason = if player.obeyed { Close::AvatarGone } else { Close::Unavailable };
            let gone = (now > player.avatar_seen + AVATAR_WITHIN).then_some(reason);
            let slow =
                (player.viewer.is_none() && now > player.seated + READY_WITHIN).then_some(Close::TooSlow);
            Some((*key, gone.or(slow)?))
        });
        overdue.collect::<Vec<_>>().into_iter().for_each(|(key, reason)| self.close(now, key, reason));
    }

    pub(super) fn run_tick(
        &mut self,
        now: Time,
        tick: Tick,
        mut link: impl FnMut(ClientKey, Duration) -> Link,
    ) {
        let halved = self.shedding() >= Shedding::ByteBudgets;
        let Some(cluster) = &mut self.cluster else { return };
        let figures = &self.figures;
        figures.vitals.advanced(cluster.ticker.last().map_or(1, |last| tick.since(last)));
        let mut laps = PhaseTimer::start(&figures.feeds_phase);
        cluster.ticker.ran(tick);
        self.ticks += 1;
        let broken = cluster.feeds.advance(tick);
        laps.lap(&figures.feeds_phase);
        let length = Duration::from_secs(1) / cluster.catalog.settings().tick_rate;
        let (mut closed, mut keepalives) = (Vec::new(), Vec::new());
        let mut turns = Vec::with_capacity(self.players.len());
        for (key, player) in &mut self.players {
            let avatar = cluster.feeds.table().get_autonomous(player.avatar);
            player.home = avatar.map(|avatar| avatar.cell);
            if let Some(avatar) = avatar {
                let Progress { session, applied, .. } = Progress::of(&avatar.lanes);
                if session > player.session {
                    closed.push((*key, Close::Replaced));
                    continue;
                }
                if session == player.session {
                    player.obeyed = true;
                    player.input_timer.applied(now, applied, &figures.input_latency);
                    if let Some(arrival) = player.arrival.take() {
                        if let Some(trace) = arrival.login.context() {
                            self.to_zones.entry(avatar.source).or_default().logins.push(trace.clone());
                        }
                        arrival.end(now, &figures.login);
                    }
                }
                player.avatar_seen = if avatar.is_current() { now } else { player.avatar_seen };
                if player.forwarded.is_none_or(|forwarded| now >= forwarded + KEEPALIVE) {
                    player.forwarded = Some(now);
                    keepalives.push((*key, player.no_inputs()));
                }
            } else if player.obeyed {
                // It was parked or quarantined. A resume brings it back, or is told why not.
                closed.push((*key, Close::AvatarGone));
                continue;
            }
            // A smaller snapshot costs nearly as much to make and send, so the budget is halved by sending fewer.
            let skipped = halved && (self.ticks + player.phase).is_multiple_of(2);
            let viewer = player.viewer.as_mut().filter(|_| !skipped);
            turns.extend(viewer.map(|viewer| (*key, viewer, link(*key, length))));
        }
        cluster.encoder.build(tick, &mut cluster.feeds, turns, |key, route, packet| {
            self.outputs.push_back(match route {
                Route::Datagram => Output::Datagram(key, packet),
                Route::Stream => Output::Frame(key, Frame::Oversize(packet).encode()),
            });
        });
        // The focus is as of that build, so the cells around it are asked for with whatever it let go.
        if let Some(coverage) = &mut cluster.coverage {
            for player in self.players.values() {
                let Some(home) = player.home else { continue };
                let focus = player.viewer.as_ref().and_then(Viewer::focus);
                let cell = focus.map_or(home, |(space, point)| cluster.catalog.grid().cell(space, point));
                coverage.touch(cell, tick, &mut cluster.feeds);
            }
        }
        laps.lap(&figures.snapshots_phase);
        for (key, inputs) in keepalives {
            self.forward(now, key, inputs);
        }
        closed.into_iter().for_each(|(key, reason)| self.close(now, key, reason));
        broken.into_iter().for_each(|(zone, error)| self.reset_zone(zone, error));
    }
}
