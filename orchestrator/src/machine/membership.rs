//! Members' links: who is admitted, and what they are told.

use super::{Known, Orchestrator, Output};
use crate::balancer::Standing;
use crate::members::{Member, MemberKey, Members, Peer};
use std::time::Duration;
use worldmesh_model::{Tick, Time, ZoneId};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::PROTOCOL;
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_proto::control::v1::{self as control, MemberFrame, member_frame};

/// A member's time that is further ahead than this is no error of its estimate, but an earlier leader's clock.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

impl Orchestrator {
    pub(super) fn member(&mut self, now: Time, key: MemberKey, link: LinkEvent<MemberFrame>) {
        match link {
            LinkEvent::Frame(MemberFrame { body: Some(body) }) => match body {
                member_frame::Body::Hello(hello) => self.admit(now, key, hello),
                member_frame::Body::Report(report) => self.reported(now, key, report),
                member_frame::Body::Login(login) => self.log_in(key, login),
                member_frame::Body::HungZone(zone) if self.leads() => self.liveness.wait_for(ZoneId(zone)),
                member_frame::Body::HungZone(_) => self.outputs.push_back(Output::Dismiss(key)),
            },
            LinkEvent::Down => {
                self.note_link_down(now, key);
                if let Some(zone) = self.members.unlink(key) {
                    self.liveness.set_vanished(zone, true);
                }
            }
            LinkEvent::Up | LinkEvent::Frame(_) => {}
        }
    }

    fn reported(&mut self, now: Time, key: MemberKey, report: control::Report) {
        self.note_report(now, key, &report);
        match self.members.links.get(&key) {
            Some(&Peer::Zone(zone)) => {
                self.liveness.reported(zone, &report);
                // A zone that is out of touch is either back or buried before long.
                let goes = |(other, standing)| other == zone || standing == Standing::Draining;
                if report.draining && self.standings(now).into_iter().all(goes) {
                    self.send(key, Body::Alone(true));
                }
            }
            Some(Peer::Gateway(_)) => self.send(
                key,
                Body::Gateways(control::Gateways {
                    open: self.members.open_gateways(now, key, report.draining),
                }),
            ),
            _ => {}
        }
        let (asked_us, tick, time) =
            (report.asked_us, Tick(report.tick), Duration::from_micros(report.cluster_us));
        if let (true, Some(Known { clock, .. })) = (self.members.report(now, key, report), &mut self.known) {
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
        self.figures.terms.add(1);
        self.note_leading(now);
        let waiting = std::mem::take(&mut self.members.links);
        if std::mem::replace(&mut self.term, self.office.term()) != self.term {
            (self.members, self.mapping) = (Members::default(), Default::default());
        }
        self.mapping.doubt();
        self.liveness.excuse_all();
        for (key, peer) in waiting {
            let Peer::Waiting(hello) = peer else { continue };
            self.admit(now, key, hello);
        }
    }

    pub(super) fn dismiss_all(&mut self) {
        self.drop_edits();
        self.outputs.extend(std::mem::take(&mut self.members.links).into_keys().map(Output::Dismiss));
    }

    fn admit(&mut self, now: Time, key: MemberKey, hello: control::Hello) {
        let (Some(Known { world, schema, .. }), Some(membership)) = (&self.known, &self.membership) else {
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
        if hello.world != world.identity_at(hello.epoch) && (hello.world != 0 || hello.zone.is_some()) {
            let reason = "it serves another world; give every server the same --store, and start it again";
            return self.send(key, Body::Refusal(reason.into()));
        }
        // A zone of an earlier epoch learns of the rollback from the store, and a gateway from what it is sent below.
        if hello.zone.is_some() && hello.epoch < world.epoch {
            return self.outputs.push_back(Output::Dismiss(key));
        }
        // Only the store has the new schema. The member comes back by itself.
        let is_upgraded = hello.version == schema.settings.version
            && ![0, schema.layout_hash()].contains(&hello.layout_hash);
        if hello.version > schema.settings.version || is_upgraded || hello.epoch > world.epoch {
            self.is_outdated = true;
            self.poll_soon(now);
            return self.outputs.push_back(Output::Dismiss(key));
        }
        match hello.zone.map(|zone| (ZoneId(zone.id), zone.address)) {
            Some((zone, _)) if membership.is_dead(zone) => {
                return self.send(key, Body::Dead(true));
            }
            Some(_) if hello.version < schema.settings.version => {
                let (theirs, ours) = (hello.version, schema.settings.version);
                let reason =
                    format!("it runs version {theirs} of the game, and the world is at version {ours}");
                return self.send(key, Body::Refusal(reason));
            }
            Some((zone, address)) => {
                self.members.links.insert(key, Peer::Zone(zone));
                self.liveness.set_vanished(zone, false);
                if self.members.add_zone(zone, address, hello.page) {
                    (self.mapping.last_join, self.directory_changed) = (now, true);
                    self.note_zone_joined(now, zone);
                }
                self.send_map(key);
            }
            None => {
                let world =
                    control::World { id: world.identity(), schema: world.schema.clone(), epoch: world.epoch };
                let number = self.note_gateway_joined(now, hello.world == 0);
                let gateway = Member::gateway(number, hello.gateway_address, hello.wants_map);
                self.members.links.insert(key, Peer::Gateway(gateway));
                self.send(key, Body::World(world));
                if let Some(page) = self.members.page.clone() {
                    self.send(key, Body::Page(page));
                }
                if hello.wants_map {
                    self.send_map(key);
                }
            }
        }
        self.send(key, self.directory());
    }

    pub(super) fn announce_directory(&mut self) {
        let directory = self.directory();
        for key in self.members.links.keys().copied().collect::<Vec<_>>() {
            self.send(key, directory.clone());
        }
        if let Some(page) = self.members.turn_page() {
            for key in self.members.gateways().map(|(key, _)| key).collect::<Vec<_>>() {
                self.send(key, Body::Page(page.clone()));
            }
        }
    }

    fn directory(&self) -> Body {
        Body::Directory(control::Directory { zones: self.members.addresses(), absent: self.absent() })
    }

    /// The zones that are alive but have not joined.
    pub(super) fn absent(&self) -> Vec<u32> {
        self.membership
            .iter()
            .flat_map(|membership| self.members.absent(membership))
            .map(|zone| zone.0)
            .collect()
    }
}
