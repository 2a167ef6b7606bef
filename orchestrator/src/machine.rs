//! The orchestrator as a state machine: events and the time go in, and outputs come out.

use crate::members::{MemberKey, Members, Peer};
use crate::planner::Planner;
use crate::watchdog::Watchdog;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_model::clock::{start_of, tick_at};
use worldmesh_model::{Axis, CellMap, Rng, Schema, Tick, Time, ZoneId};
use worldmesh_proto::PROTOCOL;
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{self as control, MemberFrame, OrchestratorFrame, member_frame, region};
use worldmesh_service::Link;
use worldmesh_store::{ACCOUNT_KEY_PREFIX, Reply, Request, Roster, StoreError, World};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// The most logins with the store at once. Gateways ask again for any that are turned away.
const MAX_LOGINS: usize = 512;

/// Says which request a reply from the store is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreTag {
    /// The orchestrator's own, of which there is one at a time.
    Poll,
    /// A login, for this gateway's client.
    Login(MemberKey, u64),
}

/// What can happen to the orchestrator.
#[derive(Debug)]
pub enum Event {
    /// The outcome of an [`Output::Store`].
    Store(StoreTag, Result<Reply, StoreError>),
    /// On a member's link.
    Member(MemberKey, Link<MemberFrame>),
}

/// What the orchestrator asks of its driver.
#[derive(Debug)]
pub enum Output {
    /// Run this.
    Store(StoreTag, Request),
    /// Send this to a member.
    Member(MemberKey, OrchestratorFrame),
    /// It cannot go on, for this reason.
    Exit(String),
}

#[derive(Debug)]
struct Known {
    world: World,
    tick_rate: u32,
    /// A moment on the local clock, and the cluster's time then.
    anchor: (Time, Duration),
}

impl Known {
    fn time(&self, now: Time) -> Duration {
        self.anchor.1 + now.saturating_sub(self.anchor.0)
    }

    /// The wall clock may have been set back since `tick` ran, and the cluster's time must not follow it.
    fn catch_up_with(&mut self, now: Time, tick: Tick) {
        self.anchor = (now, self.time(now).max(start_of(tick - 1, self.tick_rate)));
    }
}

/// The orchestrator.
#[derive(Debug)]
pub struct Orchestrator {
    unix_at_start: Duration,
    known: Option<Known>,
    /// `None` until the first survey, before which nobody is admitted.
    roster: Option<Roster>,
    members: Members,
    planner: Planner,
    watchdog: Watchdog,
    /// `None` while a poll is with the store.
    poll_at: Option<Time>,
    store_failing: bool,
    logins: usize,
    outputs: VecDeque<Output>,
}

impl Orchestrator {
    /// `unix_at_start` is the wall-clock time at which its own clock read zero, since 1970.
    pub fn new(unix_at_start: Duration) -> Self {
        let (known, roster, members, planner, watchdog, store_failing, logins, outputs) = Default::default();
        Self {
            unix_at_start,
            known,
            roster,
            members,
            planner,
            watchdog,
            poll_at: Some(Time::ZERO),
            store_failing,
            logins,
            outputs,
        }
    }

    /// Takes in one event.
    pub fn handle(&mut self, now: Time, event: Event) {
        match event {
            Event::Store(StoreTag::Poll, outcome) => self.polled(now, outcome),
            Event::Store(StoreTag::Login(key, client), outcome) => {
                self.logins -= 1;
                let (avatar, session) = match outcome {
                    Ok(Reply::LoggedIn(avatar, session)) => (avatar.to_bits(), session.0),
                    Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
                    Err(error) => {
                        tracing::warn!("a login failed: {error}");
                        (0, 0)
                    }
                };
                self.send(key, Body::Login(control::LoginResult { client, avatar, session }));
            }
            Event::Member(key, Link::Frame(MemberFrame { body: Some(body) })) => self.member(now, key, body),
            Event::Member(key, Link::Down) => _ = self.members.links.remove(&key),
            Event::Member(..) => {}
        }
    }

    /// Does what is due by `now`.
    pub fn handle_timeout(&mut self, now: Time) {
        if self.poll_at.is_some_and(|at| at <= now) {
            self.poll(if self.known.is_some() { Request::Survey } else { Request::ReadWorld });
        }
    }

    /// When [`Self::handle_timeout`] next has something to do.
    pub fn poll_timeout(&self) -> Option<Time> {
        self.poll_at
    }

    /// The next thing for the driver to do.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Whether it has a world, and admits members.
    pub fn is_ready(&self) -> bool {
        self.roster.is_some()
    }

    /// The cluster now.
    pub fn status(&self, now: Time) -> control::StatusResponse {
        control::StatusResponse {
            tick: self.known.as_ref().map_or(0, |known| tick_at(known.time(now), known.tick_rate).0),
            cell_moves: self.planner.cell_moves,
            ..self.members.status(self.planner.map.as_ref())
        }
    }

    fn send(&mut self, key: MemberKey, body: Body) {
        self.outputs.push_back(Output::Member(key, OrchestratorFrame { body: Some(body) }));
    }

    fn poll(&mut self, request: Request) {
        self.poll_at = None;
        self.outputs.push_back(Output::Store(StoreTag::Poll, request));
    }

    fn polled(&mut self, now: Time, outcome: Result<Reply, StoreError>) {
        self.poll_at = Some(now + POLL_EVERY);
        let was_failing = std::mem::replace(&mut self.store_failing, outcome.is_err());
        if self.store_failing {
            self.watchdog.excuse_all();
        }
        match outcome {
            Err(StoreError::Unavailable(_)) if was_failing => {}
            Err(error @ StoreError::Unavailable(_)) => tracing::warn!("{error}; retrying"),
            Err(error) => self.outputs.push_back(Output::Exit(error.to_string())),
            Ok(Reply::World(None)) => {}
            Ok(Reply::World(Some(world))) => match Schema::from_json(&world.schema) {
                Ok(schema) => {
                    let age = (self.unix_at_start + now)
                        .saturating_sub(Duration::from_micros(world.created_unix_us));
                    self.known = Some(Known {
                        world,
                        tick_rate: schema.settings.tick_rate.max(1),
                        anchor: (now, age),
                    });
                    self.poll(Request::Survey);
                }
                Err(error) => {
                    self.outputs.push_back(Output::Exit(format!("the stored world has an {error}")))
                }
            },
            Ok(Reply::Survey(survey)) => self.surveyed(now, survey),
            Ok(Reply::Census(orphans)) => {
                let mut occupancy = self.members.occupancy();
                orphans
                    .into_iter()
                    .for_each(|(cell, rows)| *occupancy.entry(cell).or_default() += u64::from(rows));
                self.planner.redraw(now, &occupancy, &self.members.zone_ids());
                self.announce();
            }
            Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    fn surveyed(&mut self, now: Time, survey: worldmesh_store::Survey) {
        let silent = self.watchdog.observe(&survey);
        if self.members.remove_dead(&survey.roster) {
            self.planner.zones_changed(now);
        }
        let all_joined = self.members.all_joined(&survey.roster);
        if let (None, Some(known)) = (self.roster.replace(survey.roster), &mut self.known) {
            known.catch_up_with(now, survey.tick + 2);
            for (key, peer) in std::mem::take(&mut self.members.links) {
                let Peer::Waiting(hello) = peer else { continue };
                self.admit(now, key, hello);
            }
        }
        if let Some(request) = silent {
            self.poll(request);
        } else if self.planner.is_due(now, all_joined) {
            self.poll(Request::Census);
        } else if self.planner.rebalance(now, || self.members.occupancy(), &self.members.zone_ids()) {
            self.announce();
        }
    }

    fn member(&mut self, now: Time, key: MemberKey, body: member_frame::Body) {
        match body {
            member_frame::Body::Hello(hello) => self.admit(now, key, hello),
            member_frame::Body::Report(report) => {
                let (asked_us, tick) = (report.asked_us, Tick(report.tick));
                if let (true, Some(known)) = (self.members.report(key, report), &mut self.known) {
                    known.catch_up_with(now, tick);
                    let cluster_us = known.time(now).as_micros() as u64;
                    self.send(key, Body::Clock(control::ClockReading { asked_us, cluster_us }));
                }
            }
            member_frame::Body::Login(login) => match (self.members.links.get(&key), &self.known) {
                (Some(Peer::Gateway { .. }), Some(known)) if self.logins < MAX_LOGINS => {
                    self.logins += 1;
                    let parts: Vec<u64> =
                        login.account.bytes().map(u64::from).chain([known.world.id]).collect();
                    let request = Request::Login {
                        key: format!("{ACCOUNT_KEY_PREFIX}{}", login.account),
                        seed: Rng::from_parts(&parts).bits(),
                    };
                    self.outputs.push_back(Output::Store(StoreTag::Login(key, login.client), request));
                }
                _ => self.send(
                    key,
                    Body::Login(control::LoginResult { client: login.client, avatar: 0, session: 0 }),
                ),
            },
        }
    }

    fn admit(&mut self, now: Time, key: MemberKey, hello: control::Hello) {
        let (Some(Known { world, .. }), Some(roster)) = (&self.known, &self.roster) else {
            self.members.links.insert(key, Peer::Waiting(hello));
            return;
        };
        if hello.protocol != PROTOCOL {
            let reason = format!(
                "it speaks protocol {}, not {PROTOCOL}; run one version on every server",
                hello.protocol
            );
            return self.send(key, Body::Refusal(reason));
        }
        if hello.world != world.id && (hello.world != 0 || hello.zone.is_some()) {
            return self.send(
                key,
                Body::Refusal("it serves another world; give every server the same --store".into()),
            );
        }
        match hello.zone.map(|zone| (ZoneId(zone.id), zone.address)) {
            Some((zone, _)) if roster.is_dead(zone) => {
                return self.send(key, Body::Refusal("it was declared dead".into()));
            }
            Some((zone, address)) => {
                self.members.links.insert(key, Peer::Zone(zone));
                if self.members.add_zone(zone, address) {
                    self.planner.zones_changed(now);
                }
            }
            None => {
                let world = control::World { id: world.id, epoch: world.epoch, schema: world.schema.clone() };
                self.members.links.insert(key, Peer::Gateway { clients: 0 });
                self.send(key, Body::World(world));
            }
        }
        // Otherwise everyone is about to be told.
        if self.planner.is_settled() && self.planner.map.is_some() {
            self.send_directory(key);
        }
    }

    fn announce(&mut self) {
        self.members
            .links
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.send_directory(key));
    }

    fn send_directory(&mut self, key: MemberKey) {
        let is_zone = matches!(self.members.links.get(&key), Some(Peer::Zone(_)));
        let map = self.planner.map.as_ref().filter(|_| is_zone).map(write_map);
        self.send(key, Body::Directory(control::Directory { zones: self.members.addresses(), map }));
    }
}

fn write_map(map: &CellMap) -> control::Region {
    let owner = match map {
        CellMap::Zone(zone) => region::Owner::Zone(zone.0),
        CellMap::Cut { axis, at: (major, minor), low, high } => region::Owner::Cut(Box::new(control::Cut {
            by_z: *axis == Axis::Z,
            major: *major,
            minor: *minor,
            low: Some(write_map(low).into()),
            high: Some(write_map(high).into()),
        })),
    };
    control::Region { owner: Some(owner) }
}
