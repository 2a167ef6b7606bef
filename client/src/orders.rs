//! What a client does: inputs and RPCs, the prediction of their steps, and the clock that paces them.

use crate::prediction::{Numbering, Rule};
use crate::{Client, Controlled, Correction, InputError};
use std::time::Duration;
use worldmesh_model::{
    Command, Component, EntityId, Input, Kind, Moment, OpenRpc, ReadOnly, Rpc, SchemaError, to_words,
};
use worldmesh_replication::wire::{Action, MAX_UNRELIABLE};

/// The most inputs that may be waiting to be applied.
const MAX_UNAPPLIED: usize = 256;

impl Client {
    /// Tells it the time, by any clock. Call it once a frame, after giving it what has arrived.
    pub fn update(&mut self, now: Duration) {
        let newest = Some(self.tick()).filter(|_| self.has_snapshot);
        let ticks = self.clock.update(now, self.catalog.settings().tick_rate, newest);
        self.predictor.advance(&self.catalog, ticks);
        if self.avatar().is_none() {
            self.clock.start_inputs();
        }
    }

    /// Whether it is time for another input, which it then counts as made. It is true once for each of the
    /// server's ticks, however fast the local clock runs: `while client.input_is_due() { … }`.
    pub fn input_is_due(&mut self) -> bool {
        self.avatar().is_some() && self.clock.take_input()
    }

    /// When the next input is due, by the clock that [`Self::update`] is told.
    pub fn next_input_at(&self) -> Option<Duration> {
        self.avatar().and(self.clock.next_input_at())
    }

    /// The world's time as it reaches this client, which runs on between snapshots.
    pub fn present(&self) -> Option<Moment> {
        self.clock.present().map(Moment::from_ticks)
    }

    /// How far behind the present a [`Scene`](crate::Scene) shows other entities. It grows with jitter and loss.
    pub fn delay(&self) -> Duration {
        Duration::from_secs_f64(self.clock.delay / f64::from(self.settings().tick_rate))
    }

    /// Says what moment the player is looking at, which later inputs and RPCs carry for the server to rewind to. A
    /// [`Scene`](crate::Scene) calls it. Until anything has, they carry the newest snapshot's tick.
    pub fn set_seen(&mut self, moment: Moment) {
        self.seen = Some(moment);
    }

    /// Predicts the component `C` of each `K` that this client controls, with the step that the server was given.
    pub fn predict<K: Kind, C: Component, I: Input>(
        &mut self,
        step: impl Fn(&mut C, I) + Send + 'static,
    ) -> Result<(), SchemaError> {
        let predicted = self
            .catalog
            .kind(K::ID)
            .and_then(|layout| layout.part_of::<C>().filter(|part| layout.parts()[*part].predicted));
        let part = predicted.ok_or_else(|| {
            SchemaError(format!("{} is not a predicted component of {}", C::def().record.name, K::def().name))
        })?;
        let step = Box::new(move |words: &mut [u64], input: &[u64]| {
            let mut state = C::read(words);
            step(&mut state, I::read(input));
            state.write(words);
        });
        self.add_rule(Rule { kind: K::ID, part, input: I::ID, step });
        Ok(())
    }

    pub(crate) fn add_rule(&mut self, rule: Rule) {
        self.predictor.rules.push(rule);
        self.reconcile();
    }

    /// A predicted component, as the last input that was sent will leave it.
    pub fn predicted<C: Component>(&self, entity: Controlled) -> Option<ReadOnly<C>> {
        let part = self.catalog[self.entity(entity.id())?.kind()].part_of::<C>()?;
        self.predictor.latest(entity.id(), part).map(|words| C::read(words).into())
    }

    /// How often a prediction was wrong. Teleports, rides and recoveries are not counted.
    pub fn corrections(&self) -> u64 {
        self.predictor.corrections.0
    }

    /// The last of those.
    pub fn last_correction(&self) -> Option<Correction> {
        self.predictor.corrections.1
    }

    pub(crate) fn reconcile(&mut self) {
        let Some(session) = self.session.as_ref().filter(|_| self.avatar().is_some()) else { return };
        let sent = self.applied + self.unapplied.len() as u32;
        let numbering =
            Numbering { since: session.since, applied: self.applied, sent, tick: session.view.tick() };
        self.predictor.retain(|id| self.controlled.contains(&id));
        for seen in self.controlled.iter().filter_map(|id| session.view.get(*id)) {
            self.predictor.reconcile(&self.catalog, seen, numbering);
        }
    }

    /// Queues an input, which the avatar will apply once, in order, and predicts its step. Returns it as the server
    /// will see it, quantised.
    pub fn send_input<I: Input>(&mut self, input: &I) -> Result<I, InputError> {
        self.input(None, I::ID, &to_words(input)).map(|words| I::read(&words))
    }

    /// The same for any entity that this client controls. It takes the place of this tick's input to the avatar.
    pub fn send_input_to<I: Input>(&mut self, entity: Controlled, input: &I) -> Result<I, InputError> {
        self.input(Some(entity.id()), I::ID, &to_words(input)).map(|words| I::read(&words))
    }

    pub(crate) fn input(
        &mut self,
        target: Option<EntityId>,
        id: u16,
        words: &[u64],
    ) -> Result<Vec<u64>, InputError> {
        if self.pace.is_behind(self.unapplied.len()) {
            return Err(InputError::Behind);
        }
        let words = self.send(target, Command::Input(id), words)?;
        if let Some(entity) = target.or(self.session.as_ref().map(|session| session.avatar)) {
            self.predictor.step(
                &self.catalog,
                entity,
                (id, self.applied + self.unapplied.len() as u32),
                &words,
            );
        }
        Ok(words)
    }

    /// Calls an RPC on the avatar. A reliable one is handled once, in order with the inputs, and is counted as one.
    pub fn call<R: Rpc>(&mut self, rpc: &R) -> Result<(), InputError> {
        self.send(None, Command::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// The same on any entity that this client controls.
    pub fn call_on<R: Rpc>(&mut self, entity: Controlled, rpc: &R) -> Result<(), InputError> {
        self.send(Some(entity.id()), Command::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// The same on any entity at all, for an RPC that is `open`.
    pub fn call_open<R: OpenRpc>(&mut self, entity: EntityId, rpc: &R) -> Result<(), InputError> {
        self.send(Some(entity), Command::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// Gives the words that the server will read.
    pub(crate) fn send(
        &mut self,
        target: Option<EntityId>,
        command: Command,
        words: &[u64],
    ) -> Result<Vec<u64>, InputError> {
        let packed = self.catalog.write_command(command, words)?;
        let (_, words) = self.catalog.read_command(&packed).expect("a checked input is valid once quantised");
        let target = target.filter(|id| self.session.as_ref().is_none_or(|session| session.avatar != *id));
        let order =
            Action { seen: self.seen.unwrap_or(self.tick().into()).to_short(), target, command: &packed }
                .encode();
        match command {
            Command::Rpc(id) if self.catalog.rpc(id).is_some_and(|rpc| rpc.unreliable) => {
                self.unreliable.extend((self.unreliable.len() < MAX_UNRELIABLE).then_some(order));
            }
            _ if self.unapplied.len() >= MAX_UNAPPLIED => return Err(InputError::Backlog),
            _ => self.unapplied.push_back(order),
        }
        (self.datagram_due, self.input_since_snapshot) = (true, true);
        Ok(words)
    }

    /// How many of its inputs it has seen its avatar take in this epoch. A crash can undo the last of them.
    pub fn applied_inputs(&self) -> u32 {
        self.applied
    }

    /// How many inputs were sent and are not yet seen applied.
    pub fn unapplied_inputs(&self) -> usize {
        self.unapplied.len()
    }
}
