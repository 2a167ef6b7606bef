//! A bot: a real client, played by a game's [`Behaviour`], that measures and checks what it receives.
//!
//! It knows only what a client knows. The checks that need the truth are in [`crate::checkers`].

use crate::Violations;
use crate::latency::InputLatency;
use crate::observer::Observer;
use std::collections::VecDeque;

use worldmesh_client::{Behaviour, Change, Client, Close, Error, Heard, InputError, Skipped};
use worldmesh_model::{Component, Controller, KindId, Schema, Tick, Time};

/// How many of its last events a bot can keep, and of its last skipped RPCs.
const MAX_KEPT: usize = 1024;

/// The moment at which a bot first had its avatar, with what it had received by then.
#[derive(Clone, Copy)]
pub(crate) struct Joined {
    pub(crate) at: Time,
    pub(crate) ticks: u64,
    pub(crate) bytes: u64,
}

/// What a bot has counted.
#[derive(Default)]
pub(crate) struct BotCounts {
    pub(crate) joined: Option<Joined>,
    pub(crate) updated_at: Time,
    pub(crate) disconnects: usize,
    pub(crate) resumes: usize,
    /// How often its own avatar left its view on a live connection. Only a fault excuses that.
    pub(crate) blackouts: u64,
    pub(crate) refused_inputs: u64,
    /// How often it has been its turn to act.
    pub(crate) turns: u64,
}

/// One bot. Its driver feeds [`Self::io`] and calls [`Self::update`] after each packet and at
/// [`Self::wake_at`].
pub struct Bot {
    client: Client,
    /// The kinds that have a `Controller`.
    controllable_kinds: Vec<KindId>,
    observer: Observer,
    counts: BotCounts,
    latency: InputLatency,
    /// Whether its avatar was in view at the last update.
    present: bool,
    /// The tick that it last acted on, if it acts once for each snapshot and not by its own clock.
    lockstep: Option<Tick>,
    /// Whether it has lost a session, and its avatar has yet to obey the next.
    resuming: bool,
    prepared: bool,
    resting: bool,
    failure: Option<Error>,
    kept_events: Option<VecDeque<Heard>>,
    skipped: VecDeque<Skipped>,
    /// The inputs that it has seen applied in earlier epochs, and in this one as of the last update.
    applied_earlier: u64,
    applied: u32,
}

impl Bot {
    /// A bot that logs in as `account`.
    pub fn new(schema: Schema, account: &str, behaviour: Box<dyn Behaviour>) -> Result<Self, Error> {
        let controllable_kinds = schema.kinds.iter().filter(|kind| kind.components.contains(&Controller::ID));
        Ok(Self {
            controllable_kinds: controllable_kinds.map(|kind| kind.id).collect(),
            client: if behaviour.is_loading() {
                Client::loading(schema, account)
            } else {
                Client::new(schema, account)
            }?,
            observer: Observer::new(behaviour),
            counts: BotCounts::default(),
            latency: InputLatency::new(),
            present: false,
            lockstep: None,
            resuming: false,
            prepared: false,
            resting: false,
            failure: None,
            kept_events: None,
            skipped: VecDeque::new(),
            applied_earlier: 0,
            applied: 0,
        })
    }

    /// Makes it act once for each snapshot, so that what it does depends on no clock.
    pub fn in_lockstep(self) -> Self {
        Self { lockstep: Some(Tick(0)), ..self }
    }

    /// Makes it keep its last events.
    pub fn keeping_events(self) -> Self {
        Self { kept_events: Some(VecDeque::new()), ..self }
    }

    /// The events that it has kept, oldest first.
    pub fn events(&self) -> impl Iterator<Item = &Heard> {
        self.kept_events.iter().flatten()
    }

    /// The last of its RPCs that zones did not run, oldest first.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.skipped.iter()
    }

    pub(crate) fn counts(&self) -> &BotCounts {
        &self.counts
    }

    pub(crate) fn latency(&self) -> &InputLatency {
        &self.latency
    }

    /// How many inputs it has seen applied, in all epochs.
    pub(crate) fn applied_inputs(&self) -> u64 {
        self.applied_earlier + u64::from(self.client.applied_inputs())
    }

    /// How many trades were confirmed to it.
    pub fn trades(&self) -> u64 {
        self.observer.behaviour.trades()
    }

    /// Its client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its client, and what to report that client's changes to.
    pub fn io(&mut self) -> (&mut Client, impl FnMut(Change<'_>)) {
        (&mut self.client, |change: Change<'_>| self.observer.observe(change))
    }

    /// What it found wrong.
    pub fn violations(&self) -> &Violations {
        &self.observer.violations
    }

    /// Why it has no session, unless it logged out or has never had one.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Its connection has failed. If the error is passing, its driver may have its client resume.
    pub fn fail(&mut self, error: Error) {
        if self.counts.joined.is_some() && !self.resuming {
            self.resuming = true;
            if !matches!(error, Error::Closed(Close::ShuttingDown) | Error::Redirected(_)) {
                self.counts.disconnects += 1;
            }
        }
        self.present = false;
        // Until the next welcome its client must not look as if it were playing.
        self.client.resume();
        if let Error::Protocol(malformed) = &error {
            self.observer.violations.add(malformed.to_string());
        }
        self.failure = Some(error);
    }

    /// Sends it to a spot, if its behaviour heeds that, or lets it go.
    pub fn gather(&mut self, spot: Option<[f64; 2]>) {
        self.observer.behaviour.gather(spot);
    }

    /// Stops it from acting, so that its last inputs can be seen applied.
    pub fn rest(&mut self) {
        self.resting = true;
    }

    /// When it next acts.
    pub fn wake_at(&self) -> Option<Time> {
        self.client.next_input_at().filter(|_| self.present && !self.resting && self.lockstep.is_none())
    }

    /// Takes its measurements, and acts if it is time.
    pub fn update(&mut self, now: Time) {
        self.counts.updated_at = now;
        self.client.update(now);
        if self.client.poll_rollback().is_some() {
            self.rolled_back();
        }
        self.applied = self.client.applied_inputs();
        if self.client.knows_world() && !self.prepared {
            self.prepared = true;
            if let Err(error) = self.observer.behaviour.prepare(&mut self.client) {
                self.observer.violations.add(error.to_string());
            }
        }
        if let Some(seen) =
            self.client.controlled().find(|seen| !self.controllable_kinds.contains(&seen.kind()))
        {
            self.observer.violations.add(format!("the private state of {:?} was sent", seen.id()));
        }
        self.take_events();
        self.update_presence(now);
        self.latency.update(now, &self.client);
        while self.wake_at().is_some() && self.client.input_is_due() {
            self.act(now);
        }
        if !self.resting && self.lockstep.is_some_and(|acted| acted < self.client.tick()) {
            self.lockstep = Some(self.client.tick());
            self.act(now);
        }
    }

    fn take_events(&mut self) {
        while let Some(event) = self.client.poll_event() {
            if let Err(problem) = self.observer.behaviour.hear(&event) {
                self.observer.violations.add(problem);
            }
            if let Some(kept) = &mut self.kept_events {
                keep(kept, event);
            }
        }
        while let Some(skipped) = self.client.poll_skipped() {
            keep(&mut self.skipped, skipped);
        }
    }

    fn update_presence(&mut self, now: Time) {
        let present = self.client.is_welcomed() && self.client.avatar().is_some();
        if present && self.counts.joined.is_none() {
            let traffic = self.client.traffic();
            self.counts.joined = Some(Joined { at: now, ticks: traffic.ticks, bytes: traffic.bytes });
        }
        if present && self.failure.is_some() {
            self.failure = None;
            if self.resuming {
                self.resuming = false;
                self.counts.resumes += 1;
            }
        }
        if self.present && !present {
            self.counts.blackouts += 1;
        }
        self.present = present;
    }

    /// The world was rolled back, and its client has dropped the inputs that were unapplied.
    fn rolled_back(&mut self) {
        self.applied_earlier += u64::from(self.applied);
        self.latency.forget_unapplied();
        if let Some(acted) = &mut self.lockstep {
            *acted = Tick(0);
        }
        self.observer.behaviour.rolled_back();
    }

    fn act(&mut self, now: Time) {
        self.counts.turns += 1;
        if self.present {
            match self.observer.behaviour.act(&mut self.client) {
                Ok(()) | Err(InputError::Behind) => {}
                Err(InputError::Backlog) => self.counts.refused_inputs += 1,
                Err(error) => self.observer.violations.add(format!("a bot's input was refused: {error}")),
            }
        }
        self.latency.note_sent(now, &self.client);
    }
}

/// Adds to a queue that holds only the newest.
fn keep<T>(queue: &mut VecDeque<T>, item: T) {
    if queue.len() == MAX_KEPT {
        queue.pop_front();
    }
    queue.push_back(item);
}
