//! Actions: the inputs and RPCs that clients send.
//!
//! All of a client's actions go to its avatar, which holds them to the client's rate and takes each once. One that is for
//! another entity goes on from there as a message, and that entity decides whether the client may give it.
//!
//! A client repeats what it has not seen applied, so after a crash it can repeat an action whose messages other entities
//! have already acted on. Such an RPC is skipped. Such an input runs, since it moves the player, but sends nothing.

use super::dispatcher::Dispatcher;
use super::events;
use super::population::Population;
use crate::api::Trigger;
use crate::effects::{Cause, Outcome};
use crate::entity::action_key;
use crate::envelope::{Envelope, EnvelopeKind};
use crate::stored::Caller;
use bytes::Bytes;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{ActionId, EntityId, EventDelivery, Unreadable};
use worldmesh_replication::wire::{Action, SkipCause, Skipped};

/// An action that is ready to run.
#[derive(Clone, Copy)]
struct DecodedAction<'a> {
    id: ActionId,
    words: &'a [u64],
    caller: Caller,
    /// The short form of the moment that its client was showing.
    seen: u16,
    /// Whether a crashed zone may have run it.
    is_repeat: bool,
}

enum ActionOutcome {
    /// It is the first of its kind to succeed for its client.
    NewlyProven,
    /// It showed nothing new about whether its handlers work for its client.
    Ran,
    /// The RPC with this id was not run.
    SwitchedOff(u16),
}

/// Applies each avatar's share of its actions. `elapsed` is the ticks since the last one that ran.
pub(super) fn apply_queued(dispatcher: &mut Dispatcher<'_>, elapsed: u64) {
    let tick = dispatcher.tick();
    for id in Vec::from_iter(dispatcher.population.entities.avatar_ids()) {
        let entities = &mut dispatcher.population.entities;
        let slot = entities.slot(id);
        let avatar = entities[slot].avatar.as_mut().expect("it is listed as one");
        let mut budget = avatar.begin_tick(tick, elapsed);
        if avatar.take_joining() {
            if let Some(input_state) = &mut entities.touch(slot).input_state {
                input_state.reset();
            }
            dispatcher.notify(id, Trigger::Join);
        }
        while let Some(entity) = dispatcher.population.entities.in_slot(slot)
            && let Some(avatar) = &mut entity.avatar
            && let Some((action, reliable)) = avatar.next_action(&mut budget)
        {
            dispatcher.population.entities.touch(slot);
            // It counts as applied, so that a bad one cannot block the good ones behind it.
            if let Err(error) = apply(dispatcher, slot, &action, reliable) {
                tracing::debug!(%id, %error, "an input was refused");
            }
        }
    }
}

/// Runs one action of the avatar in `slot`, or sends it on to the entity that it is for.
fn apply(
    dispatcher: &mut Dispatcher<'_>,
    slot: u32,
    bytes: &Bytes,
    reliable: bool,
) -> Result<(), Unreadable> {
    let tick = dispatcher.tick();
    let action = Action::decode(bytes)?;
    let (action_id, words) = dispatcher.rules().catalog().read_action(action.command)?;
    let sent_before = dispatcher.population.effects.sent.len();
    let entity = &mut dispatcher.population.entities[slot];
    let id = entity.identity.id;
    let avatar = entity.avatar().expect("only avatars take actions");
    let session = avatar.session().0;
    let number = avatar.applied();
    let key = action_key(action_id);
    let is_repeat = reliable && avatar.history().may_be_repeat(number);
    let caller = Caller { avatar: id, proven_at: avatar.history().proven_at(key) };
    if is_repeat && let ActionId::Rpc(rpc) = action_id {
        tell_skipped(
            dispatcher.population,
            slot,
            Skipped { order: number, rpc, cause: SkipCause::MayHaveRun },
        );
        return Ok(());
    }
    if let Some(target) = action.target.filter(|target| *target != id) {
        let envelope = Envelope {
            target: Some(target),
            unreliable: !reliable,
            session,
            number,
            caller: Some(id),
            proven_at: caller.proven_at,
            repeated: is_repeat,
            ..entity.envelope(tick, EnvelopeKind::Action, bytes.clone())
        };
        dispatcher.population.effects.send_or_drop(envelope);
    } else {
        let decoded = DecodedAction { id: action_id, words: &words, caller, seen: action.seen, is_repeat };
        match run(dispatcher, id, decoded) {
            ActionOutcome::NewlyProven => record_proof(dispatcher, id, key),
            ActionOutcome::SwitchedOff(rpc) if reliable && dispatcher.population.entities.contains(id) => {
                let skipped = Skipped { order: number, rpc, cause: SkipCause::SwitchedOff };
                tell_skipped(dispatcher.population, slot, skipped);
            }
            _ => {}
        }
    }
    let Population { entities, effects, .. } = &mut *dispatcher.population;
    if let ActionId::Rpc(_) = action_id
        && let Some(entity) = entities.in_slot(slot)
    {
        // Until the row records this RPC, a crash would undo what it cost its avatar, though not what it did to others.
        entity.must_commit |= reliable && effects.sent.len() > sent_before;
        if let Some(avatar) = &mut entity.avatar {
            avatar.note_rpc(tick);
        }
    }
    Ok(())
}

fn tell_skipped(population: &mut Population, slot: u32, skipped: Skipped) {
    let Population { entities, ledger, effects, .. } = population;
    events::tell(&mut entities[slot], skipped.encode(), EventDelivery::Reliable, ledger, effects);
}

/// Runs an action that an avatar has sent on to `id`, if its client may give it.
pub(super) fn deliver(
    dispatcher: &mut Dispatcher<'_>,
    id: EntityId,
    envelope: &Envelope,
) -> Result<(), Unreadable> {
    let catalog = dispatcher.rules().catalog();
    let action = Action::decode(&envelope.body)?;
    let (action_id, words) = catalog.read_action(action.command)?;
    let is_open = matches!(action_id, ActionId::Rpc(rpc) if catalog.rpc(rpc).is_some_and(|rpc| rpc.open));
    let entities = &mut dispatcher.population.entities;
    let slot = entities.slot(id);
    match entities[slot].input_state.as_mut().filter(|state| state.controller == envelope.sender) {
        Some(state) if matches!(action_id, ActionId::Input(_)) => {
            if !state.accept(envelope.session, envelope.number) {
                return Ok(());
            }
            entities.touch(slot);
        }
        None if !is_open => return Ok(()),
        _ => {}
    }
    let Some(avatar) = envelope.sender else { return Ok(()) };
    let caller = Caller { avatar, proven_at: envelope.proven_at };
    let decoded = DecodedAction {
        id: action_id,
        words: &words,
        caller,
        seen: action.seen,
        is_repeat: envelope.repeated,
    };
    let answer = Envelope { target: Some(avatar), tick: dispatcher.tick(), ..Envelope::default() };
    let answer = match run(dispatcher, id, decoded) {
        ActionOutcome::NewlyProven => {
            Envelope { kind: EnvelopeKind::Proof, message: action_key(action_id), ..answer }
        }
        ActionOutcome::SwitchedOff(rpc) if !envelope.unreliable => {
            let body = Skipped { order: envelope.number, rpc, cause: SkipCause::SwitchedOff }.encode();
            Envelope { kind: EnvelopeKind::Event, body, ..answer }
        }
        _ => return Ok(()),
    };
    dispatcher.population.effects.send_or_drop(answer);
    Ok(())
}

/// The action with this key has succeeded for this avatar's client.
pub(super) fn record_proof(dispatcher: &mut Dispatcher<'_>, id: EntityId, key: u32) {
    let second = dispatcher.rules().second_of(dispatcher.tick());
    let entities = &mut dispatcher.population.entities;
    if let Some(slot) = entities.find(id)
        && let Some(avatar) = &mut entities[slot].avatar
    {
        avatar.history_mut().prove(key, second);
    }
}

fn run(dispatcher: &mut Dispatcher<'_>, target: EntityId, action: DecodedAction<'_>) -> ActionOutcome {
    let DecodedAction { caller, words, .. } = action;
    let trigger = Trigger::Action(action.id);
    let callbacks = dispatcher.rules().callbacks();
    if let ActionId::Rpc(rpc) = action.id
        && callbacks.iter().any(|it| it.trigger == trigger && !dispatcher.allows(it.id, Some(caller)))
    {
        return ActionOutcome::SwitchedOff(rpc);
    }
    let sent_before = dispatcher.population.effects.sent.len();
    let excused_before = dispatcher.population.effects.errors.excused.count;
    let cause = Cause { sender: Some(caller.avatar), seen: Some(action.seen) };
    let is_unproven = caller.proven_at.is_none();
    let is_newly_proven = dispatcher.on_behalf_of(Some(caller), |dispatcher| match action.id {
        ActionId::Rpc(_) => {
            dispatcher.handle(target, trigger, cause, words) == Some(Outcome::Kept) && is_unproven
        }
        // An input may have a step and no handler.
        ActionId::Input(input) => {
            run_input(dispatcher, target, input, words, cause);
            is_unproven
                && dispatcher.population.effects.errors.excused.count == excused_before
                && !callbacks.iter().any(|it| it.trigger.takes_input(input) && dispatcher.is_tripped(it.id))
        }
    });
    if action.is_repeat {
        dispatcher.population.effects.sent.truncate(sent_before);
    }
    if is_newly_proven { ActionOutcome::NewlyProven } else { ActionOutcome::Ran }
}

/// Takes the step of an input, if it has one for this kind, and then calls its handlers.
fn run_input(dispatcher: &mut Dispatcher<'_>, id: EntityId, input: u16, words: &[u64], cause: Cause) {
    let start = step(dispatcher, id, input, words);
    dispatcher.handle(id, Trigger::Action(ActionId::Input(input)), cause, words);
    let entities = &mut dispatcher.population.entities;
    if let Some(start) = start
        && let Some(slot) = entities.find(id)
    {
        let moved = entities.position(slot) - start;
        entities.input_state(slot).shorten_step(moved);
    }
}

/// Gives the position from which the entity set out, if it took a step.
fn step(dispatcher: &mut Dispatcher<'_>, id: EntityId, input: u16, words: &[u64]) -> Option<DVec3> {
    let rules = dispatcher.rules();
    let tick = dispatcher.tick();
    let entities = &mut dispatcher.population.entities;
    let slot = entities.slot(id);
    let trigger = Trigger::Step(entities[slot].identity.kind, input);
    if !rules.callbacks().iter().any(|callback| callback.trigger == trigger)
        || !entities.input_state(slot).spend(tick)
    {
        return None;
    }
    let start = entities.position(slot);
    let teleports = entities.teleports(slot);
    dispatcher.handle(id, trigger, Cause::default(), words);
    let Population { entities, extrapolator, .. } = &mut *dispatcher.population;
    // A step that panics ends its entity.
    if !entities.contains(id) {
        return None;
    }
    extrapolator.add(id);
    let moved = entities.position(slot) - start;
    // So long a step is a jump, even if the game has not flagged it.
    let is_jump = moved.length() > rules.catalog().settings().cell_size_m;
    entities.input_state(slot).record_step(if is_jump { DVec3::ZERO } else { moved }, tick, teleports);
    Some(start)
}

/// Calls the last handlers of the avatars whose sessions are over, and names them.
pub(super) fn log_out_idle(dispatcher: &mut Dispatcher<'_>) -> Vec<EntityId> {
    let settings = dispatcher.rules().catalog().settings();
    let tick = dispatcher.tick();
    let avatars = dispatcher.population.entities.avatars();
    let idle: Vec<_> = avatars
        .filter(|entity| entity.avatar().is_some_and(|avatar| avatar.is_idle(tick, settings)))
        .map(|entity| entity.identity.id)
        .collect();
    for id in &idle {
        dispatcher.notify(*id, Trigger::Leave);
        dispatcher.population.entities.detach_children(*id);
    }
    idle
}
