//! A bot: a real client, played by a game's [`Behaviour`], that measures and checks what it receives.
//!
//! It knows only what a client knows. The checks that need the truth are in [`crate::checkers`].

use crate::Violations;
use hdrhistogram::Histogram;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_client::{Behaviour, Change, Client, Close, Error, Heard, InputError, Skipped};
use worldmesh_model::{Component, Controller, EntityId, KindId, Schema, Tick, Time};

/// Longer stalls are logged, to show when they happen.
const NOTABLE_STALL: Duration = Duration::from_millis(80);
/// How many of its last events a bot can keep, and of its last skipped RPCs.
const MAX_KEPT: usize = 1024;

/// Checks each change to the view, and shows it to the behaviour.
struct Watcher {
    behaviour: Box<dyn Behaviour>,
    /// The tick of each entity's newest sample.
    held: FxHashMap<EntityId, Tick>,
    violations: Violations,
}

impl Watcher {
    fn see(&mut self, change: Change<'_>) {
        let problem = match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let (id, entered) = (seen.id(), matches!(change, Change::Entered(_)));
                match self.held.insert(id, seen.tick()) {
                    before if before.is_some() == entered => {
                        Some(format!("{id:?} entered twice, or changed while absent"))
                    }
                    Some(before) if seen.tick() < before && !seen.is_discontinuous() => {
                        Some(format!("{id:?} went back from tick {before} to {}", seen.tick()))
                    }
                    _ => None,
                }
            }
            Change::Left(id, _) => {
                self.held.remove(&id).is_none().then(|| format!("{id:?} left while absent"))
            }
        };
        problem
            .into_iter()
            .chain(self.behaviour.observe(change).err())
            .for_each(|problem| self.violations.add(problem));
    }
}

/// One bot. Its driver feeds [`Self::io`] and calls [`Self::update`] after each packet and at
/// [`Self::wake_at`].
pub struct Bot {
    pub(crate) client: Client,
    /// The kinds that have a `Controller`.
    can_be_given: Vec<KindId>,
    watcher: Watcher,
    /// When its avatar first obeyed it, and the ticks and bytes that it had received by then.
    pub(crate) joined: Option<(Time, u64, u64)>,
    /// Whether its avatar was in view at the last update.
    present: bool,
    /// The tick that it last acted on, if it acts once for each snapshot and not by its own clock.
    lockstep: Option<Tick>,
    /// Whether it has lost a session, and its avatar has yet to obey the next.
    resuming: bool,
    pub(crate) disconnects: usize,
    pub(crate) resumes: usize,
    /// How often its own avatar left its view on a live connection. Only a fault excuses that.
    pub(crate) blackouts: u64,
    /// The last time that it was updated.
    pub(crate) now: Time,
    prepared: bool,
    resting: bool,
    /// When each unapplied input was sent.
    sent: VecDeque<Time>,
    /// When an input was last seen applied.
    progressed: Time,
    pub(crate) longest_stall: Duration,
    pub(crate) latency_us: Histogram<u64>,
    pub(crate) refused_inputs: u64,
    pub(crate) failure: Option<Error>,
    kept: Option<VecDeque<Heard>>,
    skipped: VecDeque<Skipped>,
    /// The inputs that it has seen applied in earlier epochs, and in this one as of the last update.
    applied_earlier: u64,
    applied: u32,
}

impl Bot {
    /// A bot that logs in as `account`.
    pub fn new(schema: Schema, account: &str, behaviour: Box<dyn Behaviour>) -> Result<Self, Error> {
        let can_be_given = schema.kinds.iter().filter(|kind| kind.components.contains(&Controller::ID));
        Ok(Self {
            can_be_given: can_be_given.map(|kind| kind.id).collect(),
            client: if behaviour.is_loading() {
                Client::loading(schema, account)
            } else {
                Client::new(schema, account)
            }?,
            watcher: Watcher { behaviour, held: FxHashMap::default(), violations: Violations::default() },
            joined: None,
            present: false,
            lockstep: None,
            resuming: false,
            disconnects: 0,
            resumes: 0,
            blackouts: 0,
            now: Time::ZERO,
            prepared: false,
            resting: false,
            sent: VecDeque::new(),
            progressed: Time::ZERO,
            longest_stall: Duration::ZERO,
            latency_us: Histogram::new(2).expect("two digits is a valid precision"),
            refused_inputs: 0,
            failure: None,
            kept: None,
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
        Self { kept: Some(VecDeque::new()), ..self }
    }

    /// The events that it has kept, oldest first.
    pub fn events(&self) -> impl Iterator<Item = &Heard> {
        self.kept.iter().flatten()
    }

    /// The last of its RPCs that zones did not run, oldest first.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.skipped.iter()
    }

    /// How many inputs it has seen applied, in all epochs.
    pub(crate) fn applied_inputs(&self) -> u64 {
        self.applied_earlier + u64::from(self.client.applied_inputs())
    }

    /// How many trades were confirmed to it.
    pub fn trades(&self) -> u64 {
        self.watcher.behaviour.trades()
    }

    /// Its client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its client, and what to report that client's changes to.
    pub fn io(&mut self) -> (&mut Client, impl FnMut(Change<'_>)) {
        (&mut self.client, |change: Change<'_>| self.watcher.see(change))
    }

    /// What it found wrong.
    pub fn violations(&self) -> &Violations {
        &self.watcher.violations
    }

    /// Why it has no session, unless it logged out or has never had one.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Its connection has failed. If the error is passing, its driver may have its client resume.
    pub fn fail(&mut self, error: Error) {
        if self.joined.is_some() && !std::mem::replace(&mut self.resuming, true) {
            self.disconnects +=
                usize::from(!matches!(error, Error::Closed(Close::ShuttingDown) | Error::Redirected(_)));
        }
        self.present = false;
        // Until the next welcome its client must not look as if it were playing.
        self.client.resume();
        if let Error::Protocol(malformed) = &error {
            self.watcher.violations.add(malformed.to_string());
        }
        self.failure = Some(error);
    }

    /// Sends it to a spot, if its behaviour heeds that, or lets it go.
    pub fn gather(&mut self, spot: Option<[f64; 2]>) {
        self.watcher.behaviour.gather(spot);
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
        self.now = now;
        self.client.update(now);
        if self.client.poll_rollback().is_some() {
            self.start_afresh();
        }
        self.applied = self.client.applied_inputs();
        if self.client.knows_world() && !std::mem::replace(&mut self.prepared, true) {
            let prepared = self.watcher.behaviour.prepare(&mut self.client);
            prepared.unwrap_or_else(|error| self.watcher.violations.add(error.to_string()));
        }
        if let Some(seen) = self.client.controlled().find(|seen| !self.can_be_given.contains(&seen.kind())) {
            self.watcher.violations.add(format!("the private state of {:?} was sent", seen.id()));
        }
        while let Some(event) = self.client.poll_event() {
            self.watcher
                .behaviour
                .hear(&event)
                .unwrap_or_else(|problem| self.watcher.violations.add(problem));
            if let Some(kept) = &mut self.kept {
                kept.drain(..usize::from(kept.len() == MAX_KEPT));
                kept.push_back(event);
            }
        }
        while let Some(skipped) = self.client.poll_skipped() {
            if self.skipped.len() == MAX_KEPT {
                self.skipped.pop_front();
            }
            self.skipped.push_back(skipped);
        }
        let present = self.client.is_welcomed() && self.client.avatar().is_some();
        if present && self.joined.is_none() {
            self.joined = Some((now, self.client.traffic().ticks, self.client.traffic().bytes));
        }
        if present && self.failure.take().is_some() {
            self.resumes += usize::from(std::mem::take(&mut self.resuming));
        }
        self.blackouts += u64::from(std::mem::replace(&mut self.present, present) && !present);
        if let Some(oldest) = self.sent.front() {
            self.longest_stall = self.longest_stall.max(now - self.progressed.max(*oldest));
        }
        // Orders can also be given to its client directly.
        self.sent.resize(self.sent.len().max(self.client.unapplied_inputs()), now);
        for sent in self.sent.drain(..self.sent.len() - self.client.unapplied_inputs()) {
            self.latency_us += (now - sent).as_micros() as u64;
            if now - self.progressed.max(sent) > NOTABLE_STALL {
                let (stall, tick) = (now - self.progressed.max(sent), self.client.tick());
                tracing::debug!(?stall, %tick, applied = self.client.applied_inputs(), "a bot's inputs stalled");
            }
            self.progressed = now;
        }
        while self.wake_at().is_some() && self.client.input_is_due() {
            self.act(now);
        }
        if !self.resting && self.lockstep.is_some_and(|acted| acted < self.client.tick()) {
            self.lockstep = Some(self.client.tick());
            self.act(now);
        }
    }

    /// The world was rolled back, and its client has dropped the inputs that were unapplied.
    fn start_afresh(&mut self) {
        self.applied_earlier += u64::from(self.applied);
        self.sent.clear();
        if let Some(acted) = &mut self.lockstep {
            *acted = Tick(0);
        }
        self.watcher.behaviour.rolled_back();
    }

    fn act(&mut self, now: Time) {
        match self.present.then(|| self.watcher.behaviour.act(&mut self.client)) {
            Some(Ok(()) | Err(InputError::Behind)) | None => {}
            Some(Err(InputError::Backlog)) => self.refused_inputs += 1,
            Some(Err(error)) => self.watcher.violations.add(format!("a bot's input was refused: {error}")),
        }
        self.sent.resize(self.client.unapplied_inputs(), now);
    }
}
