//! Logged-in clients: their actions go to their avatars' zones, their events come back, and each tick they get a
//! snapshot.
//!
//! An avatar has at most one player here, which is the one with the highest session.

use super::io::{ClientKey, Outputs};
use super::latency::{InputTimer, LoginTrace};
use super::lobby::CompletedLogin;
use super::metrics::GatewayMetrics;
use super::sent_actions::SentActions;
use super::world::{ReplicatedWorld, Viewpoint};
use super::zone_links::ZoneLinks;
use bytes::Bytes;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::{CLAIM_LANE, Cell, EntityId, Progress, Rng, SessionNumber, Time};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_proto::zone::v1::{Events, Inputs};
use worldmesh_replication::Table;
use worldmesh_replication::snapshot::Viewer;
use worldmesh_replication::wire::{Close, EventNumber, Frame, Upstream};

const READY_WITHIN: Duration = Duration::from_secs(30);
/// A client whose avatar has been in no zone's feed for this long is closed. Its resume unparks the avatar.
const AVATAR_WITHIN: Duration = Duration::from_secs(15);
/// How often a zone hears of a session that sends no inputs.
const KEEPALIVE: Duration = Duration::from_secs(1);

/// What becomes of the avatar of a player that goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    /// It is parked at once.
    LogOut,
    /// It stays in the world for a while.
    MayResume,
}

/// The game has ended a player's session.
pub(super) struct Kick {
    pub(super) key: ClientKey,
    pub(super) reason: String,
}

/// What a tick must do for the players.
pub(super) struct TickPlan<'a> {
    /// Those that get a snapshot.
    pub(super) viewers: Vec<(ClientKey, &'a mut Viewer)>,
    pub(super) to_close: Vec<(ClientKey, Close)>,
}

#[derive(Default)]
pub(super) struct Players {
    by_key: BTreeMap<ClientKey, Player>,
    key_by_avatar: FxHashMap<EntityId, ClientKey>,
    /// The ticks that were run, which unlike their numbers skip none.
    ticks: u64,
}

impl Players {
    pub(super) fn count(&self) -> usize {
        self.by_key.len()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = ClientKey> {
        self.by_key.keys().copied()
    }

    pub(super) fn viewers(&self) -> impl Iterator<Item = &Viewer> {
        self.by_key.values().filter_map(|player| player.viewer.as_ref())
    }

    /// Of the players whose avatars were in the table at the last tick.
    pub(super) fn viewpoints(&self) -> impl Iterator<Item = Viewpoint> {
        self.by_key.values().filter_map(|player| {
            let avatar_cell = player.avatar_cell?;
            Some(Viewpoint { avatar_cell, focus: player.viewer.as_ref().and_then(Viewer::focus) })
        })
    }

    /// If the avatar has a player already, returns the one with the older session, which may be `key`.
    /// It must be closed.
    pub(super) fn add(
        &mut self,
        now: Time,
        key: ClientKey,
        login: CompletedLogin,
        world: &mut ReplicatedWorld,
    ) -> Option<ClientKey> {
        let avatar = login.avatar;
        if self.key_by_avatar.get(&avatar).is_some_and(|other| self.by_key[other].session > login.session) {
            if let Some(trace) = login.trace {
                trace.fail(Close::Replaced);
            }
            return Some(key);
        }
        self.by_key.insert(key, Player::new(now, key, login));
        world.follow_avatar(avatar, true);
        self.key_by_avatar.insert(avatar, key)
    }

    pub(super) fn remove(
        &mut self,
        now: Time,
        key: ClientKey,
        departure: Departure,
        world: &mut ReplicatedWorld,
        zones: &mut ZoneLinks,
    ) {
        let Some(mut player) = self.by_key.remove(&key) else { return };
        // A newer session of the same account keeps the avatar.
        let is_replaced = self.key_by_avatar.get(&player.avatar) != Some(&key);
        if !is_replaced {
            self.key_by_avatar.remove(&player.avatar);
            if departure == Departure::LogOut {
                player.forward(now, Inputs { logout: true, ..player.empty_inputs() }, world.table(), zones);
            }
        }
        world.follow_avatar(player.avatar, is_replaced);
        if let Some(viewer) = player.viewer {
            world.close_viewer(viewer);
        }
    }

    /// Records why a player goes, if its avatar has yet to accept its session.
    pub(super) fn fail_login_trace(&mut self, key: ClientKey, reason: Close) {
        if let Some(trace) = self.by_key.get_mut(&key).and_then(|player| player.login_trace.take()) {
            trace.fail(reason);
        }
    }

    pub(super) fn on_ready(&mut self, key: ClientKey) -> Result<(), Close> {
        let player =
            self.by_key.get_mut(&key).filter(|player| player.viewer.is_none()).ok_or(Close::Protocol)?;
        player.viewer = Some(Viewer::new(player.avatar));
        Ok(())
    }

    /// The avatar is told with the next inputs, or else in the next tick.
    pub(super) fn on_heard(&mut self, key: ClientKey, number: EventNumber) -> Result<(), Close> {
        let player = self.by_key.get_mut(&key).ok_or(Close::Protocol)?;
        player.last_heard_event = number;
        player.forwarded_at = None;
        Ok(())
    }

    pub(super) fn on_datagram(
        &mut self,
        now: Time,
        key: ClientKey,
        datagram: &Bytes,
        world: &mut ReplicatedWorld,
        zones: &mut ZoneLinks,
    ) -> Result<(), Close> {
        let Some(player) = self.by_key.get_mut(&key) else { return Ok(()) };
        // A datagram can overtake the frame that says the client is ready.
        let Some(viewer) = &mut player.viewer else { return Ok(()) };
        let Upstream { ack, first_input, inputs, unreliable_before, mut unreliable } =
            Upstream::decode(datagram).map_err(|_| Close::Protocol)?;
        world.acknowledge(viewer, &ack);
        if unreliable_before >= player.unreliable_rpcs {
            player.unreliable_rpcs = unreliable_before.saturating_add(unreliable.len() as u32);
        } else {
            // The datagram is repeated, or was overtaken.
            unreliable.clear();
        }
        if let Some(after_first) = inputs.len().checked_sub(1) {
            player.input_timer.received(now, first_input.saturating_add(after_first as u32));
        }
        if !inputs.is_empty() || !unreliable.is_empty() {
            let inputs = Inputs { first: first_input, inputs, unreliable, ..player.empty_inputs() };
            player.forward(now, inputs, world.table(), zones);
        }
        Ok(())
    }

    /// Passes an avatar's events on to its client, if they are for the session that is here.
    pub(super) fn deliver_events(&mut self, events: Events, outputs: &mut Outputs) -> Option<Kick> {
        let Events { avatar, session, events: reliable, unreliable, kick } = events;
        let key = *self.key_by_avatar.get(&EntityId::from_bits(avatar)?)?;
        let player = self.by_key.get_mut(&key).filter(|player| player.session.0 == session)?;
        if let Some(viewer) = &mut player.viewer {
            for event in unreliable {
                viewer.queue_unreliable_event(event);
            }
        }
        if !reliable.is_empty() {
            outputs.send_frame(key, &Frame::Events(reliable));
        }
        kick.map(|reason| Kick { key, reason })
    }

    /// Checks each player against its avatar in this tick's table, and sends the keep-alives that are due.
    pub(super) fn plan_tick(
        &mut self,
        now: Time,
        shedding: Shedding,
        table: &Table,
        zones: &mut ZoneLinks,
        metrics: &GatewayMetrics,
    ) -> TickPlan<'_> {
        self.ticks += 1;
        // A smaller snapshot costs nearly as much to make and send, so the budget is halved by sending fewer.
        let is_halved = shedding >= Shedding::ByteBudgets;
        let mut plan = TickPlan { viewers: Vec::with_capacity(self.by_key.len()), to_close: Vec::new() };
        for (&key, player) in &mut self.by_key {
            if let Err(reason) = player.check_avatar(now, table, zones, metrics) {
                plan.to_close.push((key, reason));
                continue;
            }
            let is_skipped = is_halved && (self.ticks + player.snapshot_phase).is_multiple_of(2);
            if let Some(viewer) = &mut player.viewer
                && !is_skipped
            {
                plan.viewers.push((key, viewer));
            }
        }
        plan
    }

    /// The players that have missed a deadline, each with the reason to close it.
    pub(super) fn overdue(&self, now: Time) -> Vec<(ClientKey, Close)> {
        self.by_key.iter().filter_map(|(key, player)| Some((*key, player.overdue(now)?))).collect()
    }

    /// Up to `count` players that were not chosen before.
    pub(super) fn choose_for_redirect(&mut self, count: usize) -> Vec<ClientKey> {
        let mut chosen = Vec::new();
        for (key, player) in self.by_key.iter_mut().filter(|(_, player)| !player.is_redirected).take(count) {
            player.is_redirected = true;
            chosen.push(*key);
        }
        chosen
    }
}

struct Player {
    avatar: EntityId,
    session: SessionNumber,
    first_session: SessionNumber,
    logged_in_at: Time,
    /// Whether the avatar has accepted this session. Before that, it may be parked by an older one's logout.
    is_session_accepted: bool,
    /// `None` once it has.
    login_trace: Option<LoginTrace>,
    /// `None` until the client says that it is ready.
    viewer: Option<Viewer>,
    /// Spreads the players over the ticks, when each gets only every other snapshot.
    snapshot_phase: u64,
    /// As of the last tick.
    avatar_cell: Option<Cell>,
    /// When the avatar was last in a zone's feed.
    avatar_seen_at: Time,
    last_heard_event: EventNumber,
    sent_actions: SentActions,
    /// How many its client has sent, as far as is known.
    unreliable_rpcs: u32,
    /// When its avatar's zone was last sent anything. `None` has a keep-alive sent in the next tick.
    forwarded_at: Option<Time>,
    input_timer: InputTimer,
    /// Whether it was told to go to another gateway.
    is_redirected: bool,
}

impl Player {
    fn new(now: Time, key: ClientKey, login: CompletedLogin) -> Self {
        Self {
            avatar: login.avatar,
            session: login.session,
            first_session: login.first_session,
            logged_in_at: now,
            is_session_accepted: false,
            login_trace: login.trace,
            viewer: None,
            snapshot_phase: Rng::new(key.0).below(2),
            avatar_cell: None,
            avatar_seen_at: now,
            last_heard_event: EventNumber::default(),
            sent_actions: SentActions::new(login.last_sent),
            unreliable_rpcs: 0,
            forwarded_at: None,
            input_timer: InputTimer::default(),
            is_redirected: false,
        }
    }

    fn empty_inputs(&self) -> Inputs {
        Inputs {
            avatar: self.avatar.to_bits(),
            session: self.session.0,
            since: self.first_session.0,
            heard_generation: self.last_heard_event.generation,
            heard_ordinal: self.last_heard_event.ordinal,
            ..Inputs::default()
        }
    }

    /// Sends inputs to the zone that last published the avatar. Clients repeat what is dropped.
    fn forward(&mut self, now: Time, mut inputs: Inputs, table: &Table, zones: &mut ZoneLinks) {
        self.forwarded_at = Some(now);
        let Some(avatar) = table.get_autonomous(self.avatar) else { return };
        // They are dropped here and not by the driver, so that they are known not to have reached the avatar.
        if !zones.is_up(avatar.source) {
            return;
        }
        self.sent_actions.record(avatar.lanes[CLAIM_LANE], &mut inputs);
        zones.queue_inputs(now, avatar.source, inputs);
    }

    /// An `Err` is the reason to close the client.
    fn check_avatar(
        &mut self,
        now: Time,
        table: &Table,
        zones: &mut ZoneLinks,
        metrics: &GatewayMetrics,
    ) -> Result<(), Close> {
        let avatar = table.get_autonomous(self.avatar);
        self.avatar_cell = avatar.map(|avatar| avatar.cell);
        let Some(avatar) = avatar else {
            // One that was there has been parked or quarantined. A resume brings it back, or is told why not.
            return if self.is_session_accepted { Err(Close::AvatarGone) } else { Ok(()) };
        };
        let Progress { session, applied, .. } = Progress::of(&avatar.lanes);
        if session > self.session {
            return Err(Close::Replaced);
        }
        if session == self.session {
            self.is_session_accepted = true;
            if let Some(latency) = self.input_timer.applied(now, applied) {
                metrics.record_input_latency(latency);
            }
            if let Some(trace) = self.login_trace.take() {
                if let Some(context) = trace.context() {
                    zones.queue_login_trace(avatar.source, context.clone());
                }
                metrics.record_login(trace.finish(now));
            }
        }
        if avatar.is_current() {
            self.avatar_seen_at = now;
        }
        if self.forwarded_at.is_none_or(|at| now >= at + KEEPALIVE) {
            self.forward(now, self.empty_inputs(), table, zones);
        }
        Ok(())
    }

    fn overdue(&self, now: Time) -> Option<Close> {
        if now > self.avatar_seen_at + AVATAR_WITHIN {
            Some(if self.is_session_accepted { Close::AvatarGone } else { Close::Unavailable })
        } else if self.viewer.is_none() && now > self.logged_in_at + READY_WITHIN {
            Some(Close::TooSlow)
        } else {
            None
        }
    }
}
