//! Keeps the timeline. Nothing here changes what the orchestrator decides.

use super::{Edit, Edited, Orchestrator};
use crate::balancer::{Move, Standing};
use crate::liveness::Accusation;
use crate::members::{MemberKey, Peer};
use crate::observation::ServerId;
use crate::timeline::{Timeline, Topic, counted};
use crate::warnings::cell_name;
use std::collections::BTreeMap;
use worldmesh_model::{Time, ZoneId};
use worldmesh_proto::control::v1::Report;
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::{ClusterState, HealthReport, Membership, Reply, StoreError};
use worldmesh_telemetry::{TraceSpan, start_span};

/// A plan's smaller moves share one entry, so that a few plans in a large cluster do not push all else out.
const MOVES_PER_PLAN: usize = 8;
/// The most deaths whose recovery is awaited. Beyond it, the oldest get no entry for theirs.
const MAX_RECOVERIES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Chronicle {
    pub(super) timeline: Timeline,
    gateways_seen: u64,
    /// Zones up to this one were running before this orchestrator led.
    inherited: ZoneId,
    /// Zones whose burial was asked for, each with the commit number at which it fell silent, and the cause.
    accused: BTreeMap<ZoneId, (u64, &'static str)>,
    /// Dead zones whose entities may not all be claimed, each with when it was found dead.
    recovering: BTreeMap<ZoneId, (Time, TraceSpan)>,
    pub(super) inspection: HealthReport,
    pub(super) inspecting: bool,
    pub(super) store_answered_at: Time,
    pub(super) store_error: Option<String>,
}

impl Chronicle {
    pub(super) fn forget_zones(&mut self) {
        self.accused.clear();
        self.recovering.clear();
    }
    /// The trace of the first of `zones` that is being recovered.
    pub(super) fn recovery_of<'a>(
        &self,
        mut zones: impl Iterator<Item = &'a ZoneId>,
    ) -> Option<&TraceContext> {
        zones.find_map(|zone| self.recovering.get(zone)?.1.context())
    }
}

impl Orchestrator {
    /// Requests are answered in order, so this one ran after every death that is known.
    pub(super) fn inspected(&mut self, now: Time, outcome: Result<Reply, StoreError>) {
        self.chronicle.inspecting = false;
        // The surveys tell of the store's failures.
        let Ok(Reply::Health(inspection)) = outcome else { return };
        let is_over = |zone: &ZoneId, _: &mut _| !inspection.unclaimed.contains(zone);
        for (zone, (since, _step)) in self.chronicle.recovering.extract_if(.., is_over).collect::<Vec<_>>() {
            self.figures.recovery.record(now - since);
            let took = ((now - since).as_secs_f64() * 10.0).ceil() / 10.0;
            let reason = format!("other zones claimed them from the store, within {took:.1} s of its death");
            self.note(
                now,
                Topic::Recovery,
                Some(zone),
                format!("Zone {zone}'s entities are recovered"),
                reason,
            );
        }
        if inspection.dead_letters > self.chronicle.inspection.dead_letters {
            tracing::error!(
                count = inspection.dead_letters,
                "there are dead letters; `dead-letters list` says why"
            );
        }
        self.chronicle.inspection = inspection;
    }

    fn note(
        &mut self,
        now: Time,
        topic: Topic,
        zone: Option<ZoneId>,
        text: impl Into<String>,
        reason: impl Into<String>,
    ) {
        self.chronicle.timeline.add(self.unix_at_start + now, topic, zone, text.into(), reason.into());
    }

    fn note_server(
        &mut self,
        now: Time,
        topic: Topic,
        server: ServerId,
        deed: &str,
        reason: impl Into<String>,
    ) {
        self.note(now, topic, server.zone(), format!("{server} {deed}"), reason);
    }

    /// The outcome of each of the orchestrator's own requests.
    pub(super) fn note_store(&mut self, now: Time, error: Option<&StoreError>) {
        let was = std::mem::replace(&mut self.chronicle.store_error, error.map(ToString::to_string));
        self.chronicle.store_answered_at = now;
        match (was, error) {
            (None, Some(error)) => {
                self.note(now, Topic::StoreDown, None, "The store is down", error.to_string())
            }
            (Some(_), None) => {
                self.note(now, Topic::StoreBack, None, "The store is back", "it answers again")
            }
            _ => {}
        }
    }

    /// It comes before the orchestrator takes up the new term.
    pub(super) fn note_leading(&mut self, now: Time) {
        let reason = match self.office.term() {
            term if term == self.term => "it could renew its lease again",
            1 => "it is the world's first",
            _ => {
                self.chronicle.inherited =
                    self.membership.as_ref().map(|membership| membership.newest).unwrap_or_default();
                "the last leader had stopped renewing the lease"
            }
        };
        self.chronicle.inspection = HealthReport::default();
        self.note(now, Topic::Lease, None, "This orchestrator leads", reason);
    }

    pub(super) fn note_standing_by(&mut self, now: Time, reason: &str) {
        self.note(now, Topic::Lease, None, "This orchestrator stands by", reason);
    }

    pub(super) fn note_zone_joined(&mut self, now: Time, zone: ZoneId) {
        let how = if zone <= self.chronicle.inherited { "was already running" } else { "has started" };
        let reason = format!("it {how}, at {}", self.members.zones[&zone].address);
        self.note_server(now, Topic::Join, ServerId::Zone(zone), "joined", reason);
    }

    /// Gives the gateway its number. `is_new` if it had no world yet.
    pub(super) fn note_gateway_joined(&mut self, now: Time, is_new: bool) -> u64 {
        self.chronicle.gateways_seen += 1;
        let reason = if is_new { "it has started" } else { "it had lost its link to an orchestrator" };
        self.note_server(now, Topic::Join, ServerId::Gateway(self.chronicle.gateways_seen), "joined", reason);
        self.chronicle.gateways_seen
    }

    /// It comes before the link is forgotten.
    pub(super) fn note_link_down(&mut self, now: Time, key: MemberKey) {
        let Some(Peer::Gateway(gateway)) = self.members.links.get(&key) else { return };
        let reason =
            if gateway.report.draining { "its drain is over" } else { "its link ended without a drain" };
        self.note_server(now, Topic::Leave, ServerId::Gateway(gateway.number), "left", reason);
    }

    /// It comes before the report is kept.
    pub(super) fn note_report(&mut self, now: Time, key: MemberKey, report: &Report) {
        let (server, member) = match self.members.links.get(&key) {
            Some(Peer::Gateway(member)) => (ServerId::Gateway(member.number), member),
            Some(Peer::Zone(zone)) if let Some(member) = self.members.zones.get(zone) => {
                (ServerId::Zone(*zone), member)
            }
            _ => return,
        };
        if report.draining && member.standing(now) != Standing::Draining {
            self.note_server(now, Topic::Drain, server, "is draining", "it was told to stop");
        } else if member.report.draining && !report.draining {
            let reason = "its cells could not all be given to other zones";
            self.note_server(now, Topic::Drain, server, "gave up its drain", reason);
        }
    }

    pub(super) fn note_drain(&mut self, now: Time, zone: ZoneId) {
        self.note_server(now, Topic::Drain, ServerId::Zone(zone), "is draining", "an operator asked for it");
    }

    /// A burial fails if the zone commits first, so it is told of only once a survey shows the death.
    pub(super) fn note_accusation(&mut self, Accusation { zone, commit, cause }: Accusation) {
        self.chronicle.accused.insert(zone, (commit, cause.describe()));
    }

    pub(super) fn note_rollback(&mut self, now: Time, epoch: u64) {
        let reason = "the store has gone back in time, or could not show that it has not";
        tracing::error!(epoch, "the world has a new epoch, because {reason}");
        self.figures.rollbacks.add(1);
        self.note(now, Topic::StoreDown, None, format!("The world is rolled back, to epoch {epoch}"), reason);
    }

    /// It comes before the dead are removed. `led` if this orchestrator also led at the survey `before`.
    pub(super) fn note_deaths(
        &mut self,
        now: Time,
        before: Option<&Membership>,
        survey: &ClusterState,
        led: bool,
    ) {
        let known = before.iter().flat_map(|membership| &membership.live).chain(self.members.zones.keys());
        let mut dead: Vec<_> = known.copied().filter(|zone| survey.membership.is_dead(*zone)).collect();
        dead.sort_unstable();
        dead.dedup();
        for zone in dead {
            let Some((_, cause)) = self.chronicle.accused.remove(&zone) else {
                let reason = if led {
                    "it saved everything and exited"
                } else {
                    "it ended while this orchestrator stood by"
                };
                self.figures.exits.add(1);
                self.note_server(now, Topic::Leave, ServerId::Zone(zone), "left", reason);
                continue;
            };
            self.note_server(now, Topic::Death, ServerId::Zone(zone), "was declared dead", cause);
            if self.chronicle.recovering.len() == MAX_RECOVERIES {
                self.chronicle.recovering.pop_first();
            }
            let step = start_span!("recover zone", None, zone = i64::from(zone.0), cause);
            self.chronicle.recovering.insert(zone, (now, step));
            self.figures.deaths.add(1);
            tracing::warn!(%zone, "a zone is declared dead, because {cause}");
        }
        let commit_of =
            |zone: &ZoneId| survey.membership.live.binary_search(zone).map(|at| survey.commits[at]);
        self.chronicle.accused.retain(|zone, (commit, _)| commit_of(zone) == Ok(*commit));
    }

    pub(super) fn note_moves(&mut self, now: Time, moves: &[Move]) {
        let load = |moves: &[&Move]| {
            let cells = counted(moves.iter().map(|step| step.cells.len() as u64).sum(), "cell", "cells");
            format!(
                "{cells} with {}",
                counted(moves.iter().map(|step| step.entities).sum(), "entity", "entities")
            )
        };
        let mut moves: Vec<_> = moves.iter().collect();
        moves.sort_by_key(|step| std::cmp::Reverse(step.entities));
        let (largest, others) = moves.split_at(moves.len().min(MOVES_PER_PLAN));
        if !others.is_empty() {
            let text = format!(
                "{} went in {}",
                load(others),
                counted(others.len() as u64, "smaller move", "smaller moves")
            );
            let mut reasons: Vec<_> = others.iter().map(|step| step.reason).collect();
            reasons.sort_unstable();
            reasons.dedup();
            let more = if reasons.len() > 1 { ", among other reasons" } else { "" };
            self.note(now, Topic::Move, None, text, format!("{}{more}", reasons[0]));
        }
        for &step in largest.iter().rev() {
            let from =
                if step.from == ZoneId::WORLD { String::new() } else { format!(" from zone {}", step.from) };
            let text = format!("{} went{from} to zone {}", load(&[step]), step.to);
            self.note(now, Topic::Move, Some(step.to), text, step.reason.to_string());
        }
    }

    pub(super) fn note_edit(&mut self, now: Time, edit: Edit, Edited { to, .. }: Edited) {
        let text = match edit {
            Edit::Pin(cell, _) => {
                format!("Cell {} is pinned to zone {}", cell_name(cell), to.unwrap_or_default())
            }
            Edit::Unpin(cell) => format!("Cell {} is no longer pinned", cell_name(cell)),
            Edit::Pause(true) => "Balancing is paused".to_owned(),
            Edit::Pause(false) => "Balancing is resumed".to_owned(),
        };
        self.note(now, Topic::Edit, to, text, "an operator asked for it");
    }
}
