//! Puts what happens to the cluster into words, for the timeline.

use super::edit::{Edit, Edited};
use super::lease::LeaderLease;
use crate::balancer::Move;
use crate::observation::ServerId;
use crate::timeline::{Timeline, TimelineTopic};
use crate::wording::{cell_name, counted};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;
use worldmesh_model::{Time, ZoneId};
use worldmesh_store::StoreError;

/// A plan's smaller moves share one entry, so that a few plans in a large cluster do not push all else out.
const MOVES_PER_PLAN: usize = 8;

#[derive(Debug)]
pub(super) struct EventLog {
    unix_at_start: Duration,
    timeline: Timeline,
    /// Zones up to this one were running before this orchestrator led.
    newest_earlier_zone: ZoneId,
}

impl EventLog {
    pub(super) fn new(unix_at_start: Duration) -> Self {
        Self { unix_at_start, timeline: Timeline::default(), newest_earlier_zone: ZoneId::default() }
    }

    pub(super) fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    fn add(&mut self, now: Time, topic: TimelineTopic, zone: Option<ZoneId>, text: &str, reason: &str) {
        self.timeline.add(self.unix_at_start + now, topic, zone, text.to_owned(), reason.to_owned());
    }

    fn add_for_server(
        &mut self,
        now: Time,
        topic: TimelineTopic,
        server: ServerId,
        verb: &str,
        reason: &str,
    ) {
        self.add(now, topic, server.zone(), &format!("{server} {verb}"), reason);
    }

    pub(super) fn store_down(&mut self, now: Time, error: &StoreError) {
        self.add(now, TimelineTopic::StoreDown, None, "The store is down", &error.to_string());
    }

    pub(super) fn store_back(&mut self, now: Time) {
        self.add(now, TimelineTopic::StoreBack, None, "The store is back", "it answers again");
    }

    pub(super) fn rolled_back(&mut self, now: Time, epoch: u64) {
        let reason = "the store has gone back in time, or could not show that it has not";
        tracing::error!(epoch, "the world has a new epoch, because {reason}");
        let text = format!("The world is rolled back, to epoch {epoch}");
        self.add(now, TimelineTopic::StoreDown, None, &text, reason);
    }

    /// Call it before [`LeaderLease::begin_term`].
    pub(super) fn became_leader(&mut self, now: Time, lease: &LeaderLease, newest_zone: ZoneId) {
        let reason = if lease.was_last_to_lead() {
            "it could renew its lease again"
        } else if lease.term() == 1 {
            "it is the world's first"
        } else {
            self.newest_earlier_zone = newest_zone;
            "the last leader had stopped renewing the lease"
        };
        self.add(now, TimelineTopic::Lease, None, "This orchestrator leads", reason);
    }

    pub(super) fn became_standby(&mut self, now: Time, reason: &str) {
        self.add(now, TimelineTopic::Lease, None, "This orchestrator stands by", reason);
    }

    pub(super) fn zone_joined(&mut self, now: Time, zone: ZoneId, address: &str) {
        let how = if zone <= self.newest_earlier_zone { "was already running" } else { "has started" };
        let reason = format!("it {how}, at {address}");
        self.add_for_server(now, TimelineTopic::Join, ServerId::Zone(zone), "joined", &reason);
    }

    /// A gateway `is_new` if it has had no world yet.
    pub(super) fn gateway_joined(&mut self, now: Time, number: u64, is_new: bool) {
        let reason = if is_new { "it has started" } else { "it had lost its link to an orchestrator" };
        self.add_for_server(now, TimelineTopic::Join, ServerId::Gateway(number), "joined", reason);
    }

    pub(super) fn gateway_left(&mut self, now: Time, number: u64, was_draining: bool) {
        let reason = if was_draining { "its drain is over" } else { "its link ended without a drain" };
        self.add_for_server(now, TimelineTopic::Leave, ServerId::Gateway(number), "left", reason);
    }

    pub(super) fn drain_began(&mut self, now: Time, server: ServerId, reason: &str) {
        self.add_for_server(now, TimelineTopic::Drain, server, "is draining", reason);
    }

    pub(super) fn drain_given_up(&mut self, now: Time, server: ServerId) {
        let reason = "its cells could not all be given to other zones";
        self.add_for_server(now, TimelineTopic::Drain, server, "gave up its drain", reason);
    }

    /// For a zone that this orchestrator did not declare dead. Only if it `was_leader` does it know why.
    pub(super) fn zone_left(&mut self, now: Time, zone: ZoneId, was_leader: bool) {
        let reason = if was_leader {
            "it saved everything and exited"
        } else {
            "it ended while this orchestrator stood by"
        };
        self.add_for_server(now, TimelineTopic::Leave, ServerId::Zone(zone), "left", reason);
    }

    pub(super) fn zone_declared_dead(&mut self, now: Time, zone: ZoneId, cause: &str) {
        tracing::warn!(%zone, "a zone is declared dead, because {cause}");
        self.add_for_server(now, TimelineTopic::Death, ServerId::Zone(zone), "was declared dead", cause);
    }

    pub(super) fn zone_recovered(&mut self, now: Time, zone: ZoneId, took: Duration) {
        let seconds = (took.as_secs_f64() * 10.0).ceil() / 10.0;
        let text = format!("Zone {zone}'s entities are recovered");
        let reason = format!("other zones claimed them from the store, within {seconds:.1} s of its death");
        self.add(now, TimelineTopic::Recovery, Some(zone), &text, &reason);
    }

    /// The largest move is the newest entry.
    pub(super) fn cells_moved(&mut self, now: Time, moves: &[Move]) {
        let mut moves: Vec<_> = moves.iter().collect();
        moves.sort_by_key(|moved| Reverse(moved.entities));
        let (largest, others) = moves.split_at(moves.len().min(MOVES_PER_PLAN));
        let reasons: BTreeSet<_> = others.iter().map(|moved| moved.reason).collect();
        if let Some(first_reason) = reasons.first() {
            let count = counted(others.len() as u64, "smaller move", "smaller moves");
            let text = format!("{} went in {count}", describe_size(others));
            let more = if reasons.len() > 1 { ", among other reasons" } else { "" };
            self.add(now, TimelineTopic::Move, None, &text, &format!("{first_reason}{more}"));
        }
        for &moved in largest.iter().rev() {
            let from = if moved.from == ZoneId::WORLD {
                String::new()
            } else {
                format!(" from zone {}", moved.from)
            };
            let text = format!("{} went{from} to zone {}", describe_size(&[moved]), moved.to);
            self.add(now, TimelineTopic::Move, Some(moved.to), &text, &moved.reason.to_string());
        }
    }

    pub(super) fn map_edited(&mut self, now: Time, edit: Edit, Edited { to, .. }: Edited) {
        let text = match edit {
            Edit::Pin(cell, _) => {
                format!("Cell {} is pinned to zone {}", cell_name(cell), to.unwrap_or_default())
            }
            Edit::Unpin(cell) => format!("Cell {} is no longer pinned", cell_name(cell)),
            Edit::Pause(true) => "Balancing is paused".to_owned(),
            Edit::Pause(false) => "Balancing is resumed".to_owned(),
        };
        self.add(now, TimelineTopic::Edit, to, &text, "an operator asked for it");
    }
}

/// Such as "16 cells with 32 entities".
fn describe_size(moves: &[&Move]) -> String {
    let cells = moves.iter().map(|moved| moved.cells.len() as u64).sum();
    let entities = moves.iter().map(|moved| moved.entities).sum();
    format!("{} with {}", counted(cells, "cell", "cells"), counted(entities, "entity", "entities"))
}
