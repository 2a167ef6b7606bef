//! The game API: a game is written as if for one server.
//!
//! Game code runs in *calls*: a system or handler, for one entity. A call writes only that entity. It reads
//! any other through [`Context`], as of the previous tick, and affects it only by messages. That is the
//! same on one zone or fifty, so a game that works on a laptop has no border bugs waiting.
//!
//! A call is all or nothing. If it panics, or leaves a value that its field does not allow, then its writes,
//! messages, spawns and despawn are undone and the cause is logged.

mod context;
mod panics;
mod query;
mod rules;

pub use context::{Context, Other};
pub use query::{Mut, Query};
pub use rules::Rules;

pub(crate) use context::{Effects, Scene, Spawn};
pub(crate) use rules::Callback;

use crate::ecs::{Columns, ComponentType};
use query::Term;
use std::collections::BTreeMap;
use worldmesh_model::{
    Component, ComponentVisitor, Declare, EntityId, Input, Kind, KindId, Message, Rng, Schema, Settings,
    ZoneId, to_words,
};

/// When in a tick a system runs. Before them all come inputs, and then messages. Within a phase, systems
/// run in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Decide what to do.
    Think,
    /// Move and act.
    Act,
    /// Deal with the outcome.
    Settle,
}

/// What starts a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    System(Phase),
    Input(u16),
    Message(u16),
}

type Call = dyn Fn(Columns<'_>, &mut Scene<'_>, &[u64]) + Send + Sync;
type Generate = dyn Fn(&mut Generator) + Send + Sync;
type MakeAvatar = dyn Fn(&mut FirstLogin<'_>) -> (KindId, Vec<u64>) + Send + Sync;

/// A game being put together: its declarations, through [`Declare`], and its code.
///
/// Callbacks are `Fn` because all state belongs in components: anything else would not follow an entity
/// to another zone.
#[derive(Default)]
pub struct Game {
    schema: Schema,
    /// Each component's type and default words.
    types: BTreeMap<u16, (ComponentType, Vec<u64>)>,
    callbacks: Vec<(Trigger, Vec<Term>, Box<Call>)>,
    generate: Vec<Box<Generate>>,
    avatar: Option<Box<MakeAvatar>>,
}

impl Game {
    /// Adds a system, which is called each tick for every entity that has the components in `Q`.
    pub fn system<Q: Query>(
        &mut self,
        phase: Phase,
        system: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::System(phase), move |cx, _, item| system(cx, item));
    }

    /// Adds a handler for the message `M`, which is called if the receiver has the components in `Q`.
    pub fn on<M: Message, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, M, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.message::<M>();
        self.add::<Q>(Trigger::Message(M::ID), move |cx, words, item| handler(cx, M::read(words), item));
    }

    /// Adds a handler for the input `I`, which is called on the sender's avatar: once for each input, in
    /// order. An avatar takes one input a tick, or up to four while it makes up for ticks that had none.
    pub fn on_input<I: Input, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, I, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.input::<I>();
        self.add::<Q>(Trigger::Input(I::ID), move |cx, words, item| handler(cx, I::read(words), item));
    }

    fn add<Q: Query>(
        &mut self,
        trigger: Trigger,
        callback: impl Fn(&mut Context<'_, '_>, &[u64], Q::Item<'_>) + Send + Sync + 'static,
    ) {
        let mut terms = Vec::new();
        Q::terms(&mut terms);
        let call = move |columns: Columns<'_>, scene: &mut Scene<'_>, words: &[u64]| {
            query::call_each::<Q>(columns, scene, |cx, item| callback(cx, words, item));
        };
        self.callbacks.push((trigger, terms, Box::new(call)));
    }

    /// Adds to what a new world starts with. It takes effect once in the world's life.
    pub fn generate(&mut self, generate: impl Fn(&mut Generator) + Send + Sync + 'static) {
        self.generate.push(Box::new(generate));
    }

    /// Says what an account's avatar is when it first logs in.
    pub fn avatar<K: Kind>(&mut self, make: impl Fn(&mut FirstLogin<'_>) -> K + Send + Sync + 'static) {
        self.kind::<K>();
        self.avatar = Some(Box::new(move |login| (K::ID, make(login).words())));
    }
}

impl ComponentVisitor for Game {
    fn component<C: Component>(&mut self) {
        self.types.entry(C::ID).or_insert_with(|| (ComponentType::of::<C>(), to_words(&C::default())));
    }
}

impl Declare for Game {
    fn settings(&mut self) -> &mut Settings {
        self.schema.settings()
    }

    fn kind<K: Kind>(&mut self) {
        K::visit(self);
        self.schema.kind::<K>();
    }

    fn input<I: Input>(&mut self) {
        self.schema.input::<I>();
    }

    fn message<M: Message>(&mut self) {
        self.schema.message::<M>();
    }
}

/// A new world being filled.
pub struct Generator {
    /// Differs from world to world.
    pub rng: Rng,
    spawned: Vec<(KindId, Vec<u64>)>,
}

impl Generator {
    /// Adds an entity, which must have a component that is not transient.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        self.spawned.push((K::ID, entity.words()));
        EntityId::new(ZoneId::WORLD, self.spawned.len() as u64)
    }
}

/// An account that has no avatar yet.
#[non_exhaustive]
pub struct FirstLogin<'a> {
    /// The account's name, as the player gave it.
    pub account: &'a str,
    /// The id that the avatar will have.
    pub id: EntityId,
    /// Differs from avatar to avatar.
    pub rng: Rng,
}
