//! Orders: the inputs and RPCs that clients send.
//!
//! All of a client's orders go to its avatar, which holds them to the client's rate and takes each once. One that is for
//! another entity goes on from there as a message, and that entity decides whether the client may give it.
//!
//! A client repeats what it has not seen applied, so after a crash it can repeat an order whose messages other entities
//! have already acted on. Such an RPC is skipped. Such an input runs, since it moves the player, but sends nothing.

use super::{World, history};
use crate::game::{Callback, Cause, Ending, Outcome, Trigger};
use bytes::Bytes;
use worldmesh_model::{Command, EntityId, EventDelivery, Tick, Unreadable};
use worldmesh_proto::zone::v1::{Envelope, EnvelopeKind, Inputs};
use worldmesh_replication::Table;
use worldmesh_replication::wire::{Action, SkipCause, Skipped};
use worldmesh_store::Caller;

/// What came of an order.
enum Obeyed {
    Done,
    /// It showed nothing new about whether its handlers work for its client.
    Unproven,
    /// The RPC with this id was not run.
    SwitchedOff(u16),
}

impl World {
    /// Queues inputs. Returns false if the avatar is not here.
    pub(crate) fn receive_inputs(&mut self, inputs: &Inputs, tick: Tick) -> bool {
        let Some(&slot) = EntityId::from_bits(inputs.avatar).and_then(|id| self.slots.get(&id)) else {
            return false;
        };
        let entity = &mut self.entities[slot];
        if entity.avatar.as_mut().is_some_and(|avatar| avatar.receive(inputs, entity.identity.claim, tick)) {
            entity.mark(slot, 0, &mut self.effects);
        }
        true
    }

    /// Applies each avatar's share of its orders. `elapsed` is the ticks since the last one that ran.
    pub(crate) fn apply_inputs(&mut self, tick: Tick, elapsed: u64, view: &Table) {
        for id in self.avatars.clone() {
            let slot = self.slots[&id];
            let entity = &mut self.entities[slot];
            let avatar = entity.avatar.as_mut().expect("it is listed as one");
            let (joining, mut turn) = (std::mem::take(&mut avatar.joining), avatar.begin_turn(tick, elapsed));
            if joining {
                entity.helm.iter_mut().for_each(|helm| helm.start_again());
                entity.mark(slot, 0, &mut self.effects);
                self.handle(id, (Trigger::Join, false), (tick, view), Cause::default(), &[]);
            }
            while let Some(avatar) = self.entities.get_mut(slot).and_then(|entity| entity.avatar.as_mut())
                && let Some((order, reliable)) = avatar.take(&mut turn)
            {
                self.entities[slot].mark(slot, 0, &mut self.effects);
                // It counts as applied, so that a bad one cannot block the good ones behind it.
                if let Err(error) = self.take_order(slot, &order, reliable, (tick, view)) {
                    tracing::debug!(%id, %error, "an input was refused");
                }
            }
        }
    }

    fn take_order(
        &mut self,
        slot: u32,
        bytes: &Bytes,
        reliable: bool,
        now: (Tick, &Table),
    ) -> Result<(), Unreadable> {
        let (order, sent, entity) =
            (Action::decode(bytes)?, self.effects.sent.len(), &mut self.entities[slot]);
        let (id, (command, words)) = (entity.identity.id, self.rules.catalog().read_command(order.command)?);
        let avatar = entity.avatar.as_ref().expect("only avatars take orders");
        let (session, number, key) = (avatar.session().0, avatar.applied(), history::key_of(command));
        let is_repeat = reliable && avatar.history.may_be_repeat(number);
        let caller = Caller { avatar: id, proven_at: avatar.history.proven_at(key) };
        if let (Command::Rpc(rpc), true) = (command, is_repeat) {
            let skipped = Skipped { order: number, rpc, cause: SkipCause::MayHaveRun };
            self.tell(slot, skipped.encode(), EventDelivery::Reliable);
            return Ok(());
        }
        match order.target.filter(|target| *target != id) {
            None => match self.obey(id, (command, &words), caller, (order.seen, is_repeat), now) {
                Obeyed::Done if caller.proven_at.is_none() => self.take_proof(id, key, now.0),
                Obeyed::SwitchedOff(rpc) if reliable && self.slots.contains_key(&id) => {
                    let skipped = Skipped { order: number, rpc, cause: SkipCause::SwitchedOff };
                    self.tell(slot, skipped.encode(), EventDelivery::Reliable);
                }
                _ => {}
            },
            Some(target) => {
                let envelope = entity.envelope(now.0, EnvelopeKind::Action, bytes.clone());
                self.send(Envelope {
                    target: target.to_bits(),
                    unreliable: !reliable,
                    session,
                    number,
                    caller: id.to_bits(),
                    proven_at: caller.proven_at,
                    repeated: is_repeat,
                    ..envelope
                });
            }
        }
        // Until the row records this RPC, a crash would undo what it cost its avatar, though not what it did to others.
        if let (Command::Rpc(_), true) = (command, reliable && self.effects.sent.len() > sent)
            && let Some(entity) = self.entities.get_mut(slot)
        {
            entity.lasting = true;
        }
        if let (Command::Rpc(_), Some(avatar)) =
            (command, self.entities.get_mut(slot).and_then(|entity| entity.avatar.as_mut()))
        {
            avatar.called = now.0;
        }
        Ok(())
    }

    /// These entities would be handed off in `tick`, but not all of them are clean.
    pub(crate) fn hurry(&mut self, family: &[EntityId], tick: Tick) {
        for slot in family.iter().filter_map(|id| self.slots.get(id)) {
            self.entities[*slot].avatar.iter_mut().for_each(|avatar| avatar.hurry(tick));
        }
    }

    /// Takes an order that an avatar has sent on to `id`.
    pub(super) fn deliver_order(
        &mut self,
        id: EntityId,
        envelope: &Envelope,
        now: (Tick, &Table),
    ) -> Result<(), Unreadable> {
        let (order, sender) = (Action::decode(&envelope.body)?, EntityId::from_bits(envelope.sender));
        let ((command, words), slot) = (self.rules.catalog().read_command(order.command)?, self.slots[&id]);
        let entity = &mut self.entities[slot];
        let is_open =
            matches!(command, Command::Rpc(rpc) if self.rules.catalog().rpc(rpc).is_some_and(|rpc| rpc.open));
        match entity.helm.as_mut().filter(|helm| helm.controller() == sender) {
            Some(helm) if matches!(command, Command::Input(_)) => {
                if !helm.reached(envelope.session, envelope.number) {
                    return Ok(());
                }
                entity.mark(slot, 0, &mut self.effects);
            }
            None if !is_open => return Ok(()),
            _ => {}
        }
        let Some(avatar) = sender else { return Ok(()) };
        let caller = Caller { avatar, proven_at: envelope.proven_at };
        let answer = Envelope { target: avatar.to_bits(), tick: now.0.0, ..Envelope::default() };
        match self.obey(id, (command, &words), caller, (order.seen, envelope.repeated), now) {
            Obeyed::Done if caller.proven_at.is_none() => {
                self.send(Envelope {
                    kind: EnvelopeKind::Proof.into(),
                    message: history::key_of(command),
                    ..answer
                });
            }
            Obeyed::SwitchedOff(rpc) if !envelope.unreliable => {
                let body = Skipped { order: envelope.number, rpc, cause: SkipCause::SwitchedOff }.encode();
                self.send(Envelope { kind: EnvelopeKind::Event.into(), body, ..answer });
            }
            _ => {}
        }
        Ok(())
    }

    /// The order with this key has worked for this avatar's client.
    pub(super) fn take_proof(&mut self, id: EntityId, key: u32, tick: Tick) {
        let Some(&slot) = self.slots.get(&id) else { return };
        if let Some(avatar) = &mut self.entities[slot].avatar {
            avatar.history.prove(key, self.rules.second_of(tick));
        }
    }

    fn obey(
        &mut self,
        id: EntityId,
        (command, words): (Command, &[u64]),
        caller: Caller,
        (seen, is_repeat): (u16, bool),
        now: (Tick, &Table),
    ) -> Obeyed {
        let (trigger, sent) = (Trigger::Command(command), self.effects.sent.len());
        if let Command::Rpc(rpc) = command
            && self
                .rules
                .callbacks
                .iter()
                .any(|it| it.trigger == trigger && !self.breakers.allows(it.id, Some(caller)))
        {
            return Obeyed::SwitchedOff(rpc);
        }
        let failures = self.mishaps.excused.0;
        self.caller = Some(caller);
        let cause = Cause { sender: Some(caller.avatar), seen: Some(seen) };
        let has_worked = match command {
            Command::Rpc(_) => self.handle(id, (trigger, false), now, cause, words) == Some(Outcome::Kept),
            // An input may have a step and no handler.
            Command::Input(input) => {
                self.apply_input(id, input, words, cause, now);
                let is_open =
                    |it: &Callback| !it.trigger.takes_input(input) || self.breakers.state(it.id).is_none();
                caller.proven_at.is_none()
                    && self.mishaps.excused.0 == failures
                    && self.rules.callbacks.iter().all(is_open)
            }
        };
        self.caller = None;
        if is_repeat {
            self.effects.sent.truncate(sent);
        }
        if has_worked { Obeyed::Done } else { Obeyed::Unproven }
    }

    /// Calls the last handlers of the avatars whose sessions are over, and names them.
    pub(crate) fn see_off_idle(&mut self, tick: Tick, view: &Table) -> Vec<EntityId> {
        let settings = self.rules.catalog().settings();
        let is_idle = |id: &&EntityId| {
            self.get(**id)
                .and_then(|entity| entity.avatar.as_ref())
                .is_some_and(|avatar| avatar.is_idle(tick, settings))
        };
        let idle: Vec<_> = self.avatars.iter().filter(is_idle).copied().collect();
        for id in &idle {
            self.handle(*id, (Trigger::Leave, false), (tick, view), Cause::default(), &[]);
            self.detach_from(*id);
        }
        idle
    }

    /// Call it after [`Self::settle`], so that their rows are in the cells where they ended.
    pub(crate) fn park(&mut self, avatars: Vec<EntityId>) {
        for slot in avatars.iter().filter_map(|id| self.slots.get(id)).copied().collect::<Vec<_>>() {
            self.end(slot, Ending::Park);
        }
    }
}
