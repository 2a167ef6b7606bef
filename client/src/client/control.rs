//! How a game controls its entities: inputs and RPCs, the prediction of their steps, and the clock that paces them.

use super::Client;
use crate::error::InputError;
use crate::prediction::{Correction, InputProgress, Predictor, StepRule};
use std::time::Duration;
use worldmesh_model::{
    ActionId, Component, EntityId, Input, Kind, Moment, OpenRpc, ReadOnly, Rpc, SchemaError, to_words,
};
use worldmesh_replication::snapshot::Controlled;
use worldmesh_replication::wire::Action;

impl Client {
    /// Tells it the time, by any clock. Call it once a frame, after giving it what has arrived.
    pub fn update(&mut self, now: Duration) {
        let newest = self.has_snapshot.then(|| self.tick());
        let ticks = self.clock.update(now, self.catalog.settings().tick_rate, newest);
        self.predictor.advance_time(&self.catalog, ticks);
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
        Duration::from_secs_f64(self.clock.delay() / f64::from(self.settings().tick_rate))
    }

    /// The moment that a scene should show, in ticks.
    pub(crate) fn shown_ticks(&self) -> f64 {
        self.clock.moment()
    }

    pub(crate) fn predictor(&self) -> &Predictor {
        &self.predictor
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
        self.add_rule(StepRule { kind: K::ID, part, input: I::ID, step });
        Ok(())
    }

    pub(crate) fn add_rule(&mut self, rule: StepRule) {
        self.predictor.add_rule(rule);
        self.reconcile();
    }

    /// A predicted component, as the last input that was sent will leave it.
    pub fn predicted<C: Component>(&self, entity: Controlled) -> Option<ReadOnly<C>> {
        let part = self.catalog[self.entity(entity.id())?.kind()].part_of::<C>()?;
        self.predictor.latest(entity.id(), part).map(|words| C::read(words).into())
    }

    /// How often a prediction was wrong. Teleports, rides and recoveries are not counted.
    pub fn corrections(&self) -> u64 {
        self.predictor.corrections()
    }

    /// The last correction that was counted.
    pub fn last_correction(&self) -> Option<Correction> {
        self.predictor.last_correction()
    }

    pub(super) fn reconcile(&mut self) {
        let Some(session) = self.session.as_ref().filter(|_| self.avatar().is_some()) else { return };
        let progress = InputProgress {
            first_session: session.first_number,
            applied: self.actions.applied(),
            last_queued: self.actions.last_queued(),
            tick: session.view.tick(),
        };
        self.predictor.retain(|id| self.controlled.contains(&id));
        for seen in self.controlled.iter().filter_map(|id| session.view.get(*id)) {
            self.predictor.reconcile(&self.catalog, seen, progress);
        }
    }

    /// Queues an input, which the avatar will apply once, in order, and predicts its step. Returns it as the server
    /// will see it, quantised.
    pub fn send_input<I: Input>(&mut self, input: &I) -> Result<I, InputError> {
        self.queue_input(None, I::ID, &to_words(input)).map(|words| I::read(&words))
    }

    /// The same for any entity that this client controls. It takes the place of this tick's input to the avatar.
    pub fn send_input_to<I: Input>(&mut self, entity: Controlled, input: &I) -> Result<I, InputError> {
        self.queue_input(Some(entity.id()), I::ID, &to_words(input)).map(|words| I::read(&words))
    }

    pub(crate) fn queue_input(
        &mut self,
        target: Option<EntityId>,
        id: u16,
        words: &[u64],
    ) -> Result<Vec<u64>, InputError> {
        if self.actions.is_stalled() {
            // The stalled inputs are sent again, so they arrive as soon as the network is back, even at a new address.
            self.datagram_due = true;
            self.acted_since_snapshot = true;
            return Err(InputError::Behind);
        }
        let words = self.queue_action(target, ActionId::Input(id), words)?;
        if let Some(entity) = target.or(self.session.as_ref().map(|session| session.avatar)) {
            self.predictor.step(&self.catalog, entity, id, self.actions.last_queued(), &words);
        }
        Ok(words)
    }

    /// Calls an RPC on the avatar. A reliable one is handled once, in order with the inputs, and is counted as one.
    pub fn call<R: Rpc>(&mut self, rpc: &R) -> Result<(), InputError> {
        self.queue_action(None, ActionId::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// The same on any entity that this client controls.
    pub fn call_on<R: Rpc>(&mut self, entity: Controlled, rpc: &R) -> Result<(), InputError> {
        self.queue_action(Some(entity.id()), ActionId::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// The same on any entity at all, for an RPC that is `open`.
    pub fn call_open<R: OpenRpc>(&mut self, entity: EntityId, rpc: &R) -> Result<(), InputError> {
        self.queue_action(Some(entity), ActionId::Rpc(R::ID), &to_words(rpc)).map(drop)
    }

    /// Gives the words that the server will read.
    pub(crate) fn queue_action(
        &mut self,
        target: Option<EntityId>,
        id: ActionId,
        words: &[u64],
    ) -> Result<Vec<u64>, InputError> {
        let packed = self.catalog.write_action(id, words)?;
        let (_, words) = self.catalog.read_action(&packed).expect("a checked input is valid once quantised");
        let target = target.filter(|id| self.session.as_ref().is_none_or(|session| session.avatar != *id));
        let seen = self.seen.unwrap_or(self.tick().into()).to_short();
        let action = Action { seen, target, command: &packed }.encode();
        if let ActionId::Rpc(id) = id
            && self.catalog.rpc(id).is_some_and(|rpc| rpc.unreliable)
        {
            self.actions.push_unreliable(action);
        } else {
            self.actions.push_reliable(action)?;
        }
        self.datagram_due = true;
        self.acted_since_snapshot = true;
        Ok(words)
    }

    /// How many of its inputs it has seen its avatar take in this epoch. A crash can undo the last of them.
    pub fn applied_inputs(&self) -> u32 {
        self.actions.applied()
    }

    /// How many inputs were sent and are not yet seen applied.
    pub fn unapplied_inputs(&self) -> usize {
        self.actions.unapplied_count()
    }
}
