//! Members' links: who is admitted, and what they are told.

use super::{Known, Orchestrator, Output};
use crate::members::{MemberKey, Members, Peer};
use crate::planner::Planner;
use std::time::Duration;
use worldmesh_model::{Axis, Region, Tick, Time, ZoneId};
use worldmesh_proto::PROTOCOL;
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{self as control, MemberFrame, member_frame, region};
use worldmesh_service::Link;

/// A member's time that is further ahead than this is no error of its estimate, but an earlier leader's clock.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

impl Orchestrator {
    pub(super) fn member(&mut self, now: Time, key: MemberKey, link: Link<MemberFrame>) {
        match link {
            Link::Frame(MemberFrame { body: Some(body) }) => match body {
                member_frame::Body::Hello(hello) => self.admit(now, key, hello),
                member_frame::Body::Report(report) => self.reported(now, key, report),
                member_frame::Body::Login(login) => self.log_in(key, login),
            },
            Link::Down => {
                if let Some(Peer::Zone(zone)) = self.members.links.remove(&key) {
                    self.watchdog.set_vanished(zone, self.members.links_of(zone).next().is_none());
                }
            }
            Link::Up | Link::Frame(_) => {}
        }
    }

    fn reported(&mut self, now: Time, key: MemberKey, report: control::Report) {
        if let Some(Peer::Zone(zone)) = self.members.links.get(&key) {
            self.watchdog.set_committing(*zone, report.committing);
        }
        let (asked_us, tick, time) =
            (report.asked_us, Tick(report.tick), Duration::from_micros(report.cluster_us));
        if let (true, Some(Known { clock, .. })) = (self.members.report(key, report), &mut self.known) {
            clock.catch_up_with_tick(now, tick - 1);
            if time > clock.time(now) + CLOCK_SLACK {
                clock.catch_up_with(now, time);
            }
            let cluster_us = clock.time(now).as_micros() as u64;
            self.send(key, Body::Clock(control::ClockReading { asked_us, cluster_us }));
        }
    }

    /// What it knew of the cluster still holds if nobody else has led since.
    pub(super) fn take_office(&mut self, now: Time) {
        tracing::info!(term = self.office.term(), "this orchestrator leads");
        let waiting = std::mem::take(&mut self.members.links);
        if std::mem::replace(&mut self.term, self.office.term()) != self.term {
            (self.members, self.planner) = (Members::default(), Planner::default());
        }
        self.watchdog.excuse_all();
        for (key, peer) in waiting {
            let Peer::Waiting(hello) = peer else { continue };
            self.admit(now, key, hello);
        }
    }

    pub(super) fn dismiss_all(&mut self) {
        self.outputs.extend(std::mem::take(&mut self.members.links).into_keys().map(Output::Dismiss));
    }

    fn admit(&mut self, now: Time, key: MemberKey, hello: control::Hello) {
        let (Some(Known { world, .. }), Some(roster)) = (&self.known, &self.roster) else {
            self.members.links.insert(key, Peer::Waiting(hello));
            return;
        };
        if !self.leads() {
            return self.outputs.push_back(Output::Dismiss(key));
        }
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
                return self.send(key, Body::Dead(true));
            }
            Some((zone, address)) => {
                self.members.links.insert(key, Peer::Zone(zone));
                self.watchdog.set_vanished(zone, false);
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

    pub(super) fn announce(&mut self) {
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
        let map = self.planner.map.as_ref().filter(|_| is_zone);
        let moved = map.iter().flat_map(|map| &map.moved);
        let directory = control::Directory {
            zones: self.members.addresses(),
            map: map.map(|map| write_region(&map.plane)),
            moved: moved
                .map(|(cell, zone)| control::MovedCell { cell: Some((*cell).into()), zone: zone.0 })
                .collect(),
            absent: self.roster.iter().flat_map(|roster| self.members.absent(roster)).collect(),
        };
        self.send(key, Body::Directory(directory));
    }
}

fn write_region(map: &Region) -> control::Region {
    let owner = match map {
        Region::Zone(zone) => region::Owner::Zone(zone.0),
        Region::Cut { axis, at: (major, minor), low, high } => region::Owner::Cut(Box::new(control::Cut {
            by_z: *axis == Axis::Z,
            major: *major,
            minor: *minor,
            low: Some(write_region(low).into()),
            high: Some(write_region(high).into()),
        })),
    };
    control::Region { owner: Some(owner) }
}
