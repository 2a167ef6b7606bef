//! Calls systems and handlers, and applies what cannot wait for the end of the tick: commands, panics and endings.

use super::breakers::{Breakers, StrikeLog};
use super::entities::Borrowed;
use super::events;
use super::population::Population;
use crate::api::{CallScope, Callback, Resource, Rules, Trigger};
use crate::calls::{Blame, CallTracker, Failure, HandlerId};
use crate::ecs::SystemId;
use crate::effects::{Cause, Command, Ending, MAX_MESSAGES, Outcome, Undo};
use crate::envelope::Envelope;
use crate::stored::Caller;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{EntityId, Tick, ZoneId};
use worldmesh_replication::Table;

/// What the zone lends its world while game code runs.
pub struct TickContext<'a> {
    /// The tick that is running.
    pub tick: Tick,
    /// The previous tick: the zone's own entities, and mirrors of its neighbours'.
    pub view: &'a Table,
    /// Where panics are counted.
    pub strikes: &'a mut dyn StrikeLog,
}

/// What is the same for every call in a world's life.
pub(super) struct CallSetup {
    pub(super) zone: ZoneId,
    pub(super) rules: Arc<Rules>,
    pub(super) calls: Arc<CallTracker>,
    pub(super) before_call: Option<fn(&str, EntityId)>,
    pub(super) stopwatch: fn() -> Duration,
}

/// The entities that a callback is called for.
enum Target {
    Matching(SystemId),
    One(u32),
}

/// How many of the handlers that fit are called.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    All,
    First,
}

fn blame(caller: Option<Caller>, target: EntityId) -> Blame {
    caller.map_or(Blame::Entity(target), |caller| Blame::Client(caller.avatar))
}

/// Runs game code during one phase of a tick.
pub(super) struct Dispatcher<'a> {
    pub(super) population: &'a mut Population,
    setup: &'a CallSetup,
    breakers: &'a mut Breakers,
    resources: &'a mut [Box<dyn Resource>],
    context: TickContext<'a>,
    timed_remainder: u32,
    /// Set during an action, or a message that one has led to.
    caller: Option<Caller>,
}

impl<'a> Dispatcher<'a> {
    pub(super) fn new(
        population: &'a mut Population,
        setup: &'a CallSetup,
        breakers: &'a mut Breakers,
        resources: &'a mut [Box<dyn Resource>],
        context: TickContext<'a>,
        timed_remainder: u32,
    ) -> Self {
        Self { population, setup, breakers, resources, context, timed_remainder, caller: None }
    }

    pub(super) fn rules(&self) -> &'a Rules {
        &self.setup.rules
    }

    pub(super) fn tracker(&self) -> &'a CallTracker {
        &self.setup.calls
    }

    pub(super) fn tick(&self) -> Tick {
        self.context.tick
    }

    /// Whether the breakers let this handler be called for this client.
    #[inline]
    pub(super) fn allows(&self, handler: HandlerId, caller: Option<Caller>) -> bool {
        self.breakers.allows(self.rules().handlers(), handler, caller)
    }

    pub(super) fn is_tripped(&self, handler: HandlerId) -> bool {
        self.breakers.get(handler).is_some()
    }

    /// Blames this client for whatever fails in `run`.
    pub(super) fn on_behalf_of<R>(&mut self, caller: Option<Caller>, run: impl FnOnce(&mut Self) -> R) -> R {
        self.caller = caller;
        let outcome = run(self);
        self.caller = None;
        outcome
    }

    pub(super) fn run_system(&mut self, system: SystemId, callback: &Callback) {
        self.call(callback, Target::Matching(system), Cause::default(), &[]);
    }

    /// Calls each handler of `trigger` that fits, for as long as the entity lives. Gives `Kept` if any was kept, and
    /// else the outcome of the last.
    pub(super) fn handle(
        &mut self,
        id: EntityId,
        trigger: Trigger,
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        self.call_handlers(id, trigger, Reach::All, cause, words)
    }

    /// The same for a trigger that has no sender and no message.
    pub(super) fn notify(&mut self, id: EntityId, trigger: Trigger) -> Option<Outcome> {
        self.handle(id, trigger, Cause::default(), &[])
    }

    /// Calls only the first handler that fits.
    pub(super) fn handle_first(
        &mut self,
        id: EntityId,
        trigger: Trigger,
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        self.call_handlers(id, trigger, Reach::First, cause, words)
    }

    pub(super) fn ring_timers(&mut self) {
        for timer in self.population.entities.timers().due_by(self.tick()) {
            let entities = &mut self.population.entities;
            if !entities.timers_mut().begin_ringing(timer) {
                continue;
            }
            let component = entities.layout(&entities[entities.slot(timer.id)]).def().components[timer.part];
            if self.notify(timer.id, Trigger::Timer(component)) != Some(Outcome::Undone) {
                self.population.entities.stop_ringing_timer();
            }
            self.population.entities.timers_mut().end_ringing();
        }
    }

    fn call_handlers(
        &mut self,
        id: EntityId,
        trigger: Trigger,
        reach: Reach,
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        let idle_s = self.rules().idle_s();
        if !idle_s.is_empty()
            && self
                .population
                .entities
                .get(id)
                .is_some_and(|entity| idle_s.contains_key(&entity.identity.kind))
        {
            self.population.idle.reset(id);
        }
        let mut last = None;
        for callback in self.rules().callbacks().iter().filter(|callback| callback.trigger == trigger) {
            if reach == Reach::First && last.is_some() {
                break;
            }
            let Some(slot) = self.population.entities.find(id) else { break };
            let outcome = self.call(callback, Target::One(slot), cause, words);
            if last != Some(Outcome::Kept) {
                last = outcome.or(last);
            }
        }
        last
    }

    /// Gives `None` if the one target lacks a component that the callback asks for.
    fn call(&mut self, callback: &Callback, target: Target, cause: Cause, words: &[u64]) -> Option<Outcome> {
        if !self.allows(callback.id, self.caller) {
            if let Target::One(slot) = target {
                let Borrowed { ecs, slab, .. } = self.population.entities.borrow_for_call();
                ecs.columns(&slab[slot].key, &callback.components)?;
            }
            self.population.effects.undo = Undo::Deferred;
            return Some(Outcome::Undone);
        }
        let mut outcome = self.run_calls(callback, target, cause, words)?;
        if !self.population.effects.panics.is_empty() && !self.judge_panics(callback.id) {
            self.population.effects.undo = Undo::Deferred;
            outcome = Outcome::Undone;
        }
        if !self.population.effects.commands.is_empty() {
            for (slot, command) in std::mem::take(&mut self.population.effects.commands) {
                apply(self.population, slot, command);
            }
        }
        while let Some((slot, ending)) = self.population.effects.endings.pop() {
            self.population.end(slot, ending);
        }
        Some(outcome)
    }

    fn run_calls(
        &mut self,
        callback: &Callback,
        target: Target,
        cause: Cause,
        words: &[u64],
    ) -> Option<Outcome> {
        let CallSetup { zone, rules, calls, before_call, stopwatch } = self.setup;
        let room = self.population.room();
        let Borrowed { ecs, slab, publisher, indexed_parts } = self.population.entities.borrow_for_call();
        let mut scope = CallScope {
            catalog: rules.catalog(),
            kinds: rules.kinds(),
            handlers: rules.handlers(),
            handler: callback.id,
            calls,
            before_call: *before_call,
            zone: *zone,
            tick: self.context.tick,
            cause,
            caller: self.caller,
            room,
            view: self.context.view,
            publisher,
            indexed_parts,
            entities: slab,
            effects: &mut self.population.effects,
            resources: self.resources,
            outcome: Outcome::Kept,
            timed_remainder: self.timed_remainder,
            stopwatch: *stopwatch,
            visits: 0,
        };
        match target {
            Target::Matching(system) => calls.watch(callback.id, Blame::Nobody, || {
                ecs.run(system, |columns| (callback.call)(columns, &mut scope, words))
            }),
            Target::One(slot) => {
                let columns = ecs.columns(&scope.entities[slot].key, &callback.components)?;
                let blame = blame(self.caller, scope.entities[slot].identity.id);
                calls.watch(callback.id, blame, || (callback.call)(columns, &mut scope, words));
            }
        }
        Some(scope.outcome)
    }

    /// Counts the panics of a handler against it, and quarantines their entities unless it is to blame. Returns whether
    /// any was.
    #[cold]
    fn judge_panics(&mut self, handler: HandlerId) -> bool {
        let tick = self.tick();
        let Population { entities, effects, .. } = &mut *self.population;
        let panics = std::mem::take(&mut effects.panics);
        for (slot, problem) in &panics {
            let blame = blame(self.caller, entities[*slot].identity.id);
            self.context.strikes.record(Failure { handler, blame, tick, problem }, self.breakers);
        }
        let mut has_quarantined = false;
        for (slot, problem) in panics {
            let id = entities[slot].identity.id;
            let cause = self.setup.rules.handlers().locate(handler, tick, &problem);
            // No player may put another entity out of play by what they ask of it.
            let is_for_another = self.caller.is_some_and(|caller| caller.avatar != id);
            if self.breakers.excuses(handler, self.caller.is_some()) || is_for_another {
                effects.errors.excused.add(|| (id, cause));
            } else {
                effects.endings.push((slot, Ending::Quarantine(cause)));
                has_quarantined = true;
            }
        }
        has_quarantined
    }
}

fn apply(population: &mut Population, slot: u32, command: Command) {
    let Population { entities, effects, ledger, travels, .. } = population;
    let entity = &mut entities[slot];
    match command {
        Command::Tell(event, delivery) => events::tell(entity, event, delivery, ledger, effects),
        Command::TellController(envelope) => {
            if let Some(avatar) = entity.input_state.as_ref().and_then(|state| state.controller) {
                effects.send_or_drop(Envelope { target: Some(avatar), ..envelope });
            }
        }
        Command::Announce(envelope, receivers) => {
            events::announce(entities, slot, envelope, receivers, effects)
        }
        Command::Publish(envelope, topic) if effects.published.len() < MAX_MESSAGES => {
            effects.published.push((topic, envelope));
        }
        Command::Publish(..) => effects.errors.dropped_events += 1,
        Command::Kick(reason) => entity.avatar.as_mut().expect("only avatars kick").kick(reason),
        Command::Travel(space, position) => travels.request(entity.identity.id, space, position),
        Command::SetOptional(part, words) => entities.write(slot, part, words.as_deref()),
        Command::Reindex => entities.reindex(slot),
    }
}
