//! The game API: a game is written as if for one server.
//!
//! Game code runs in *calls*: a system or handler, for one entity. A call writes only that entity. It reads
//! any other through [`Context`], as of the previous tick, and affects it only by messages. That is the
//! same on one zone or fifty, so a game that works on a laptop has no border bugs waiting.
//!
//! A call is all or nothing. If it refuses, panics, or leaves a value that its field does not allow, then
//! everything that it did is undone. After a panic its entity is also quarantined: saved as it was before the
//! call, and taken out of the world until an operator or a new build releases it. If a handler fails for many
//! entities, the fault is taken to be its own: it is switched off, and they stay in play.

mod audit;
mod context;
mod effects;
mod handlers;
mod instances;
mod looking;
mod other;
pub(crate) mod panics;
mod patches;
mod query;
mod recipient;
mod resource;
mod rules;
mod settings;
mod telling;

pub use audit::{Audit, Sums};
pub use context::Context;
pub use instances::{Instancing, NewInstance};
pub use looking::{RayHit, Rewind};
pub use other::Other;
pub use query::{Mut, Query};
pub use recipient::Recipient;
pub use resource::{Area, Resident, Resource};
pub use rules::Rules;
#[doc(hidden)]
pub use settings::Choices;
pub use worldmesh_model::SchemaError;

pub(crate) use context::MAX_MESSAGES;
pub(crate) use effects::{Cause, Deed, Effects, Ending, Outcome, Scene, Spawn, Undo};
pub(crate) use handlers::{Blame, HandlerId, Handlers};
pub(crate) use instances::MAX_TEMPLATE;
pub(crate) use recipient::Name;
pub(crate) use resource::Recipe;
pub(crate) use rules::{Callback, Filled};

use crate::ecs::{Columns, ComponentType};
use audit::Books;
use instances::MakeInstance;
use query::Term;
use std::collections::BTreeMap;
use std::ops::Range;
use worldmesh_model::patch::Provisions;
use worldmesh_model::{
    Command, Component, ComponentVisitor, Declare, EntityId, Input, Kind, KindId, Message, Rng, Rpc, Schema,
    ZoneId, to_words,
};

/// When in a tick a system runs. Before them all come inputs, messages and timers. Within a phase, systems
/// run in the order in which they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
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
    Command(Command),
    /// An input for an entity of this kind.
    Step(KindId, u16),
    Message(u16),
    Bounce(u16),
    /// The timer in this component.
    Timer(u16),
    Join,
    Leave,
    Close,
}

impl Trigger {
    pub(crate) fn takes_input(self, input: u16) -> bool {
        matches!(self, Self::Command(Command::Input(id)) | Self::Step(_, id) if id == input)
    }
}

type Call = dyn Fn(Columns<'_>, &mut Scene<'_>, &[u64]) + Send + Sync;
type Generate = dyn Fn(&mut Generator) + Send + Sync;
type MakeAvatar = dyn Fn(&mut FirstLogin<'_>) -> Vec<u64> + Send + Sync;
type MakeKeyed = dyn Fn(&mut NewKey<'_>) -> Vec<u64> + Send + Sync;

/// A game being put together: its declarations, through [`Declare`], and its code.
///
/// Callbacks are `Fn` because all state belongs in components: anything else would not follow an entity
/// to another zone.
#[derive(Default)]
pub struct Game {
    schema: Schema,
    /// Each component's type and default words.
    types: BTreeMap<u16, (ComponentType, Vec<u64>)>,
    callbacks: Vec<(HandlerId, Trigger, Vec<Term>, Box<Call>)>,
    handlers: Handlers,
    generate: Vec<Box<Generate>>,
    avatar: Option<(KindId, Box<MakeAvatar>)>,
    keyed: BTreeMap<KindId, Box<MakeKeyed>>,
    instances: BTreeMap<KindId, (Instancing, Box<MakeInstance>)>,
    /// After how many seconds each of these kinds is parked.
    idle_s: BTreeMap<KindId, f64>,
    resources: Vec<Recipe>,
    provisions: Provisions,
    /// The code of each of its migrations.
    hooks: Vec<patches::Hook>,
    books: Books,
    choices: Choices,
    own_settings: Choices,
    /// What is wrong with those, or with anything else that was added.
    refusals: Vec<String>,
}

impl Game {
    /// Adds a system, which is called each tick for every entity that has the components in `Q`.
    #[track_caller]
    pub fn system<Q: Query>(
        &mut self,
        phase: Phase,
        system: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::System(phase), move |cx, _, item| system(cx, item));
    }

    /// Adds a handler for the message `M`, which is called if the receiver has the components in `Q`.
    ///
    /// A durable message goes only to the first handler that fits. It comes back to its sender if there is
    /// none, or if that call is undone, as by [`Context::refuse`]. [`Context::defer`] has it wait instead.
    #[track_caller]
    pub fn on<M: Message, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, M, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.message::<M>();
        self.add::<Q>(Trigger::Message(M::ID), move |cx, words, item| handler(cx, M::read(words), item));
    }

    /// Adds a handler for a durable `M` that has come back, which is called on its sender. If none fits, or
    /// that call is undone, the message becomes a dead letter. A handler that has no room for it yet should
    /// [defer](Context::defer) it.
    #[track_caller]
    pub fn on_bounce<M: Message, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, M, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.message::<M>();
        self.add::<Q>(Trigger::Bounce(M::ID), move |cx, words, item| handler(cx, M::read(words), item));
    }

    /// Adds a handler for the RPC `R`, which is called on the entity that a client names: its avatar, another that it
    /// controls, or any if the RPC is `open`. A client gets at most four RPCs in a tick, and the reliable ones once
    /// each, in order with its inputs. One that a crashed zone may have run is skipped, and its client is told.
    #[track_caller]
    pub fn on_rpc<R: Rpc, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, R, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.rpc::<R>();
        let trigger = Trigger::Command(Command::Rpc(R::ID));
        self.add::<Q>(trigger, move |cx, words, item| handler(cx, R::read(words), item));
    }

    /// Adds a handler for the input `I`, which is called on the avatar or other controlled entity that it is for: once
    /// for each input, in order, after its step. A client gets one input a tick, or up to four while it makes up for
    /// ticks that had none.
    #[track_caller]
    pub fn on_input<I: Input, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, I, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.input::<I>();
        self.add::<Q>(Trigger::Command(Command::Input(I::ID)), move |cx, words, item| {
            handler(cx, I::read(words), item)
        });
    }

    /// Has each input `I` move the predicted component `C` of a `K`, by the pure function with which its client
    /// predicts it.
    ///
    /// While an input is late, nothing changes. Others draw the entity going on by its last step for up to three ticks,
    /// so that they see no stutter.
    #[track_caller]
    pub fn predict<K: Kind, C: Component, I: Input>(
        &mut self,
        step: impl Fn(&mut C, I) + Send + Sync + 'static,
    ) {
        self.kind::<K>();
        self.input::<I>();
        self.add::<&mut C>(Trigger::Step(K::ID, I::ID), move |_, words, mut state| {
            step(&mut state, I::read(words))
        });
    }

    /// Adds a handler for the `Timer` in `C`, which is called when that is due. The timer then stops, unless the
    /// handler has set it again. If the call is undone, it is due again in the next tick.
    #[track_caller]
    pub fn on_timer<C: Component, Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::Timer(C::ID), move |cx, _, item| handler(cx, item));
    }

    /// Adds a handler that is called on an avatar, before any input, when a login has brought it into the world or
    /// has given it to another client. A crash just after a resume can call it once more.
    #[track_caller]
    pub fn on_join<Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::Join, move |cx, _, item| handler(cx, item));
    }

    /// Adds a handler that is called on an avatar just before it is parked: after a logout, a kick or a long silence.
    #[track_caller]
    pub fn on_leave<Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::Leave, move |cx, _, item| handler(cx, item));
    }

    #[track_caller]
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
        let id = self.handlers.add(matches!(trigger, Trigger::Command(_) | Trigger::Step(..)));
        self.callbacks.push((id, trigger, terms, Box::new(call)));
    }

    /// Adds to what a new world starts with. It takes effect once in the world's life.
    pub fn generate(&mut self, generate: impl Fn(&mut Generator) + Send + Sync + 'static) {
        self.generate.push(Box::new(generate));
    }

    /// Says what an account's avatar is when it first logs in.
    #[track_caller]
    pub fn avatar<K: Kind>(&mut self, make: impl Fn(&mut FirstLogin<'_>) -> K + Send + Sync + 'static) {
        self.kind::<K>();
        self.handlers.add_maker(K::ID);
        self.avatar = Some((K::ID, Box::new(move |login| make(login).words())));
    }

    /// Says what a `K` is when a durable message is first sent to its name, with [`Recipient::keyed`]. There is
    /// never more than one for a name, however many zones write to it at once.
    #[track_caller]
    pub fn keyed<K: Kind>(&mut self, make: impl Fn(&mut NewKey<'_>) -> K + Send + Sync + 'static) {
        self.kind::<K>();
        self.handlers.add_maker(K::ID);
        self.keyed.insert(K::ID, Box::new(move |key| make(key).words()));
    }

    /// [Parks](Context::park) each `K` for which no handler has been called in this many seconds, unless one of its timers
    /// is due as soon.
    pub fn park_when_idle<K: Kind>(&mut self, seconds: f64) {
        self.kind::<K>();
        self.idle_s.insert(K::ID, seconds);
    }
}

impl ComponentVisitor for Game {
    fn component<C: Component>(&mut self) {
        self.types.entry(C::ID).or_insert_with(|| (ComponentType::of::<C>(), to_words(&C::default())));
    }
}

impl Declare for Game {
    fn declared(&mut self) -> &mut Schema {
        &mut self.schema
    }

    fn meet<K: Kind>(&mut self) {
        K::visit(self);
    }
}

/// A new world being filled.
pub struct Generator {
    /// Differs from world to world.
    pub rng: Rng,
    /// Each entity's kind, and where its words are. One block is given back to the system when it is freed, which
    /// the pieces of a large world would not be.
    spawned: Vec<(KindId, Range<usize>)>,
    words: Vec<u64>,
}

impl Generator {
    /// Adds an entity, which must have a component that is not transient.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        let start = self.words.len();
        self.words.extend(entity.words());
        self.spawned.push((K::ID, start..self.words.len()));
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

/// A name that has no entity yet.
#[non_exhaustive]
pub struct NewKey<'a> {
    /// The name, as the message's sender gave it.
    pub name: &'a str,
    /// The id that the entity will have.
    pub id: EntityId,
    /// Differs from name to name.
    pub rng: Rng,
}
