//! How a game says what it is: its declarations, systems, handlers and hooks.

use super::audit_rules::Sums;
use super::context::Context;
use super::definition::{Definition, Phase, Trigger};
use super::makers::{FirstLogin, Generator, Instancing, NewInstance, NewKey};
use super::patches::Hook;
use super::query::{self, Query};
use super::resource::{Resource, ResourceType};
use super::scope::CallScope;
use super::settings::{Choices, SettingChoices};
use crate::ecs::{Columns, ComponentType};
use std::any::{TypeId, type_name};
use std::ops::RangeBounds;
use worldmesh_model::patch::{Migration, StoredState, read_old_letter, write_old_letter};
use worldmesh_model::{
    ActionId, Component, ComponentVisitor, Declare, Input, Kind, Message, Rpc, Schema, Setting, to_words,
};

/// A game being put together: its declarations, through [`Declare`], and its code.
///
/// Callbacks are `Fn` because all state belongs in components: anything else would not follow an entity
/// to another zone.
#[derive(Default)]
pub struct Game {
    definition: Definition,
    settings: SettingChoices,
    /// What is wrong with the settings, or with anything else that was added.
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
        let trigger = Trigger::Action(ActionId::Rpc(R::ID));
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
        self.add::<Q>(Trigger::Action(ActionId::Input(I::ID)), move |cx, words, item| {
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
        let call = move |columns: Columns<'_>, scope: &mut CallScope<'_>, words: &[u64]| {
            query::call_each::<Q>(columns, scope, |cx, item| callback(cx, words, item));
        };
        let handlers = &mut self.definition.handlers;
        let id = match trigger {
            Trigger::Action(_) | Trigger::Step(..) => handlers.add_for_actions(),
            _ => handlers.add(),
        };
        self.definition.callbacks.push((id, trigger, terms, Box::new(call)));
    }

    /// Adds to what a new world starts with. It takes effect once in the world's life.
    pub fn generate(&mut self, generate: impl Fn(&mut Generator) + Send + Sync + 'static) {
        self.definition.generate.push(Box::new(generate));
    }

    /// Says what an account's avatar is when it first logs in.
    #[track_caller]
    pub fn avatar<K: Kind>(&mut self, make: impl Fn(&mut FirstLogin<'_>) -> K + Send + Sync + 'static) {
        self.kind::<K>();
        self.definition.handlers.add_maker(K::ID);
        self.definition.avatar = Some((K::ID, Box::new(move |login| make(login).words())));
    }

    /// Says what a `K` is when a durable message is first sent to its name, with
    /// [`Recipient::keyed`](super::Recipient::keyed). There is
    /// never more than one for a name, however many zones write to it at once.
    #[track_caller]
    pub fn keyed<K: Kind>(&mut self, make: impl Fn(&mut NewKey<'_>) -> K + Send + Sync + 'static) {
        self.kind::<K>();
        self.definition.handlers.add_maker(K::ID);
        self.definition.keyed.insert(K::ID, Box::new(move |key| make(key).words()));
    }

    /// [Parks](Context::park) each `K` for which no handler has been called in this many seconds, unless one of its timers
    /// is due as soon.
    pub fn park_when_idle<K: Kind>(&mut self, seconds: f64) {
        self.kind::<K>();
        self.definition.idle_s.insert(K::ID, seconds);
    }

    /// Adds a template for instances. The first durable message to a name, with
    /// [`Recipient::keyed::<K>`](super::Recipient::keyed), opens a new space. `make` fills it, and gives its keeper: the
    /// `K` in that space which gets the message. Once it has closed, the next message opens another.
    #[track_caller]
    pub fn instance<K: Kind>(
        &mut self,
        instancing: Instancing,
        make: impl Fn(&mut NewInstance<'_>) -> K + Send + Sync + 'static,
    ) {
        self.kind::<K>();
        self.definition.handlers.add_maker(K::ID);
        self.definition.instances.insert(K::ID, (instancing, Box::new(move |new| make(new).words())));
    }

    /// Adds a handler for the closing of an instance. It is called on the keeper of one that has been empty, and then on
    /// every entity that is in the closed space or comes to it.
    ///
    /// Unless the handler has it [travel](Context::travel), an avatar goes to the same position in the open world, and
    /// anything else is despawned. If all its handlers are undone, the entity stays, and is called again in a second.
    #[track_caller]
    pub fn on_close<Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::Close, move |cx, _, item| handler(cx, item));
    }

    /// Gives each zone an `R`, which calls reach with [`Context::resource`].
    #[track_caller]
    pub fn resource<R: Resource>(&mut self, make: impl Fn() -> R + Send + Sync + 'static) {
        let type_id = TypeId::of::<R>();
        self.definition.resources.retain(|resource| resource.type_id != type_id);
        let handler = self.definition.handlers.add();
        self.definition.resources.push(ResourceType {
            handler,
            type_id,
            name: type_name::<R>(),
            make: Box::new(move || Box::new(make())),
            tracked: Vec::new(),
        });
    }

    /// Has the resource `R` shown each `K` that its zone runs or mirrors. The zone then looks over all that it sees once
    /// a tick.
    pub fn track<R: Resource, K: Kind>(&mut self) {
        self.kind::<K>();
        match self.definition.resources.iter_mut().find(|resource| resource.type_id == TypeId::of::<R>()) {
            Some(resource) => resource.tracked.push(K::ID),
            None => self
                .refusals
                .push(format!("add {} with Game::resource before it tracks a kind", type_name::<R>())),
        }
    }

    /// Names the next system, handler, hook or resource that is added: `game.named("wolves").system(…)`. Logs and
    /// quarantine causes show the name. The default is the file and line that add it.
    pub fn named(&mut self, name: &str) -> &mut Self {
        self.definition.handlers.name_next(name);
        self
    }

    /// Declares a setting, and gives its value: what `--set` or `--settings` says, or else `default`. A value outside
    /// `allowed` is refused at start-up. It is stored with the world, and clients can read it.
    pub fn setting<T: Setting>(&mut self, name: &str, default: T, allowed: impl RangeBounds<T>) -> T {
        self.settings.declare(name, default, allowed, &mut self.refusals)
    }

    /// Gives up, from `version` of the game on, what earlier versions stored as `name`: a field such as
    /// `"Purse.asking"`, a kind's component such as `"Player.Voice"`, a kind, or a durable message. Without this or a
    /// migration, a version that lacks it is refused.
    pub fn retire(&mut self, version: u32, name: &str) {
        self.definition.patches.retire(version, name);
    }

    /// Adds a hook for each entity that was stored with an `Old` before `version` of the game. It is called whenever such
    /// a row is read, with the `New` that the entity has or else a default one, so it must be a pure function.
    ///
    /// `Old` needs only the id of the old component, and the fields that the hook reads. Hooks run in order of version.
    pub fn migrate<Old: Component, New: Component>(
        &mut self,
        version: u32,
        hook: impl Fn(&Old, &mut New) + Send + Sync + 'static,
    ) {
        let hook = move |before: &StoredState, state: &mut StoredState| {
            before.get::<Old>()?.map_or(Ok(()), |old| state.edit(|new| hook(&old, new)))
        };
        let migration = Migration { version, is_mail: false, from: Old::def().record, to: New::ID };
        self.add_migration(migration, Hook::State(Box::new(hook)));
    }

    /// Adds a hook that replaces each durable `Old` which was sent before `version` of the game, and is still waiting.
    pub fn migrate_mail<Old: Message, New: Message>(
        &mut self,
        version: u32,
        hook: impl Fn(Old) -> New + Send + Sync + 'static,
    ) {
        let hook = move |written, body: &[u8]| Ok(write_old_letter(written, &hook(read_old_letter(body)?)));
        let migration = Migration { version, is_mail: true, from: Old::def().record, to: New::ID };
        self.add_migration(migration, Hook::Letter(Box::new(hook)));
    }

    /// Has an [`Audit`](super::Audit) count every stored `C`, which must be durable.
    pub fn count<C: Component>(&mut self, count: impl Fn(&C, &mut Sums) + Send + Sync + 'static) {
        self.definition.audit.count_component(
            C::ID,
            type_name::<C>(),
            Box::new(move |words, sums| count(&C::read(words), sums)),
        );
    }

    /// Has an [`Audit`](super::Audit) count every `M` that is on its way, on its way back, or a dead letter.
    pub fn count_mail<M: Message>(&mut self, count: impl Fn(&M, &mut Sums) + Send + Sync + 'static) {
        self.message::<M>();
        self.definition.audit.count_message(M::ID, Box::new(move |words, sums| count(&M::read(words), sums)));
    }

    /// Has an [`Audit`](super::Audit) require that two totals are equal, such as all gold and all that was ever minted.
    pub fn balance(&mut self, total: &'static str, other: &'static str) {
        self.definition.audit.require_equal(total, other);
    }

    fn add_migration(&mut self, migration: Migration, hook: Hook) {
        self.definition.patches.add(migration, hook);
        self.definition.handlers.add_migration();
    }

    /// Runs `build`, and applies the operator's choices to what it made.
    pub(super) fn define(build: impl FnOnce(&mut Self), choices: Choices) -> Result<Definition, String> {
        let mut game = Self { settings: SettingChoices::new(choices), ..Self::default() };
        build(&mut game);
        game.settings.apply(&mut game.definition.schema.settings)?;
        game.refusals.into_iter().next().map_or(Ok(game.definition), Err)
    }
}

impl ComponentVisitor for Game {
    fn component<C: Component>(&mut self) {
        self.definition
            .types
            .entry(C::ID)
            .or_insert_with(|| (ComponentType::of::<C>(), to_words(&C::default())));
    }
}

impl Declare for Game {
    fn declared(&mut self) -> &mut Schema {
        &mut self.definition.schema
    }

    fn register_kind<K: Kind>(&mut self) {
        K::visit(self);
    }
}
