//! When a zone commits, and what goes in. State changes only within a tick, so a commit always covers whole ticks.

use super::claims::Claims;
use super::handoff::Handoffs;
use super::instances::Instances;
use super::mail::Mailbox;
use super::strikes::StrikeCounter;
use crate::convert::store::{store_event, store_letter, store_write};
use std::time::Duration;
use worldmesh_game::{Urgency, World};
use worldmesh_model::{Tick, Time, ZoneId};
use worldmesh_store::{Commit, Write};

/// The longest between commits. They show the orchestrator that the zone can save, and the zone who is dead.
const COMMIT_EVERY: Duration = Duration::from_millis(100);
/// For this long after a death it commits after every tick, so as to claim as soon as the barrier opens.
const EAGER_AFTER_DEATH: Duration = Duration::from_millis(500);

/// How many emitted events the store keeps for followers that are behind.
const JOURNAL_KEPT: u64 = 10_000_000;

/// The parts that have something to say in a commit.
pub(super) struct CommitSources<'a> {
    pub(super) world: &'a mut World,
    pub(super) claims: &'a mut Claims,
    pub(super) handoffs: &'a mut Handoffs,
    pub(super) mailbox: &'a mut Mailbox,
    pub(super) instances: &'a mut Instances,
    pub(super) strikes: &'a mut StrikeCounter,
    /// How many deaths of zones this one has acted on.
    pub(super) deaths: u64,
}

#[derive(Debug, Default)]
pub(super) struct Commits {
    zone: ZoneId,
    /// When the next is due, even with nothing to save.
    due: Time,
    /// Until then, one follows every tick.
    eager_until: Time,
    /// When the last one began.
    began: Time,
    /// The tick that it covered.
    covered: Tick,
    /// The deaths that it recorded.
    deaths_seen: u64,
    /// The tick of the last one that was answered.
    saved: Option<Tick>,
}

impl Commits {
    pub(super) fn new(zone: ZoneId) -> Self {
        Self { zone, ..Self::default() }
    }

    /// When the next should begin, after `tick`. `is_urgent` says if anything cannot wait for a routine one.
    pub(super) fn due(&self, now: Time, tick: Tick, is_urgent: bool) -> Time {
        if tick > self.covered && (is_urgent || now < self.eager_until) { now } else { self.due }
    }

    pub(super) fn make_due(&mut self, now: Time) {
        self.due = now;
    }

    /// Nobody can claim a dead zone's rows until this zone has recorded its death.
    pub(super) fn zone_died(&mut self, now: Time) {
        self.due = now;
        self.eager_until = now + EAGER_AFTER_DEATH;
    }

    /// Makes the commit that covers `tick`. With `exit` it is the zone's last.
    pub(super) fn begin(&mut self, now: Time, tick: Tick, exit: bool, sources: CommitSources<'_>) -> Commit {
        let CommitSources { world, claims, handoffs, mailbox, instances, strikes, deaths } = sources;
        self.due = now + COMMIT_EVERY;
        self.began = now;
        self.covered = tick;
        let records_death = std::mem::replace(&mut self.deaths_seen, deaths) < deaths;
        let urgency = if exit {
            Urgency::Exit
        } else if records_death {
            Urgency::Death
        } else {
            Urgency::Routine
        };
        let writes = world.begin_commit(tick, urgency);
        let mut commit = Commit {
            zone: self.zone,
            number: world.ledger().number(),
            tick,
            deaths_seen: deaths,
            spawned: world.last_serial(),
            after: world.ledger().dependencies(),
            retried: world.ledger_mut().take_retried(),
            writes: writes.into_iter().map(store_write).collect(),
            sent: world.take_posted().into_iter().map(store_letter).collect(),
            emitted: world.take_emitted().into_iter().map(store_event).collect(),
            journal_kept: JOURNAL_KEPT,
            spaces: instances.begin_commit(),
            exit,
            ..Commit::default()
        };
        claims.fill_commit(&mut commit);
        mailbox.fill_commit(&mut commit);
        strikes.fill_commit(&mut commit);
        if exit {
            commit.writes.extend(handoffs.take_in_transit().map(Write::UpdateIfOwned));
        }
        commit.writes.sort_by_key(Write::id);
        commit
    }

    /// The commit in flight is answered. Gives how long it took.
    pub(super) fn answered(&mut self, now: Time) -> Duration {
        self.saved = Some(self.covered);
        now - self.began
    }

    /// How many ticks up to `tick` are in no answered commit.
    pub(super) fn unsaved_ticks(&self, tick: Tick) -> u64 {
        self.saved.map_or(0, |saved| tick.since(saved))
    }
}
