//! What a call knows of its own entity, and the effects that it asks for. `looking.rs` has its view of others, and
//! `telling.rs` what it says to clients.

use super::Recipient;
use super::effects::{Deed, Ending, Mark, Outcome, Scene, Spawn, Undo};
use super::recipient::Name;
use crate::world::Entity;
use std::any::type_name;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Component, Delivery, EntityId, Kind, Layout, Message, ReadOnly, Rng, Tick, Timer, to_words,
};
use worldmesh_proto::zone::v1::{Envelope, EnvelopeKind};
use worldmesh_store::Letter;

/// The most messages that one zone's entities can send in one tick, and the most durable ones that may be
/// waiting for a commit.
pub(crate) const MAX_MESSAGES: usize = 1 << 18;
const MAX_REASON: usize = 200;

/// What a system or handler can see and do, besides its own entity's components.
pub struct Context<'call, 'tick> {
    pub(super) scene: &'call mut Scene<'tick>,
    slot: u32,
    before: Mark,
    /// A bit for each of the entity's components.
    written: u64,
    /// The same for the optional ones that it will lack, if this call has changed that.
    lacks: Option<u64>,
    /// Whether it did something that a commit will show. The entity must then be in that commit, or after a
    /// crash it could do so again.
    pub(super) lasting: bool,
    ending: Option<Ending>,
    /// Whether the game has asked for it to be undone.
    refused: bool,
    fault: Option<String>,
}

impl<'call, 'tick> Context<'call, 'tick> {
    #[inline]
    pub(super) fn new(scene: &'call mut Scene<'tick>, slot: u32) -> Self {
        let before = scene.effects.mark();
        Self {
            scene,
            slot,
            before,
            written: 0,
            lacks: None,
            lasting: false,
            ending: None,
            refused: false,
            fault: None,
        }
    }

    #[inline]
    pub(super) fn me(&self) -> &Entity {
        &self.scene.entities[self.slot]
    }

    /// The entity that this call is for.
    #[inline]
    pub fn id(&self) -> EntityId {
        self.me().identity.id
    }

    /// The tick that is running. It rises by one, or by more after a stall or a restart.
    #[inline]
    pub fn tick(&self) -> Tick {
        self.scene.tick
    }

    /// The length of a tick, in seconds.
    #[inline]
    pub fn dt(&self) -> f64 {
        1.0 / f64::from(self.scene.catalog.settings().tick_rate)
    }

    /// In a message's handler, the entity that sent it, unless it came from outside. In a bounce's, the one that it was
    /// sent to. In an input's or an RPC's, the avatar of the client that sent it.
    pub fn sender(&self) -> Option<EntityId> {
        self.scene.cause.sender
    }

    /// A fresh stream of random numbers, which depends on the entity and the tick but not on the zone.
    #[inline(always)]
    pub fn rng(&mut self) -> Rng {
        let ordinal = self.ordinal();
        Rng::from_parts(&[self.me().identity.seed, self.scene.tick.0, ordinal.into()])
    }

    #[inline]
    fn ordinal(&mut self) -> u32 {
        self.scene.visits += 1;
        self.scene.entities[self.slot].act(self.scene.tick)
    }

    /// An envelope from this entity, with no target yet.
    pub(super) fn envelope(&mut self, sort: EnvelopeKind, body: Vec<u8>, unreliable: bool) -> Envelope {
        Envelope { unreliable, ..self.scene.entities[self.slot].envelope(self.scene.tick, sort, body.into()) }
    }

    #[inline]
    pub(super) fn layout(&self) -> &'tick Layout {
        &self.scene.catalog[self.me().identity.kind]
    }

    /// This kind's constant of this type.
    pub fn constant<C: Component>(&self) -> Option<ReadOnly<C>> {
        self.layout().constant::<C>().map(ReadOnly::from)
    }

    /// A timer that is due this long from now, and no sooner than the next tick.
    pub fn timer(&self, seconds: f64) -> Timer {
        Timer::at(Tick(self.scene.tick.0.saturating_add(self.scene.catalog.settings().ticks(seconds).max(1))))
    }

    /// Whether this entity has a `C`, counting what this call has inserted and removed.
    pub fn has<C: Component>(&self) -> bool {
        self.layout().part_of::<C>().is_some_and(|part| self.lacks() >> part & 1 == 0)
    }

    fn lacks(&self) -> u64 {
        self.lacks.unwrap_or(self.me().lacks)
    }

    /// Gives this entity one of its kind's optional components, or a new value of it, when the call ends.
    pub fn insert<C: Component>(&mut self, component: C) {
        self.reshape::<C>(Some(to_words(&component)));
    }

    /// Takes an optional component away when the call ends.
    pub fn remove<C: Component>(&mut self) {
        self.reshape::<C>(None);
    }

    fn reshape<C: Component>(&mut self, words: Option<Vec<u64>>) {
        let layout = self.layout();
        let Some(part) = layout.part_of::<C>().filter(|part| layout.parts()[*part].optional) else {
            return self.fail(format!(
                "{} is not an optional component of {}",
                type_name::<C>(),
                layout.def().name
            ));
        };
        if let Some(Err(invalid)) = words.as_ref().map(|words| layout.parts()[part].record.check(words)) {
            return self.fail(invalid.to_string());
        }
        if words.is_some() || self.has::<C>() {
            self.lacks = Some(self.lacks() & !(1 << part) | u64::from(words.is_none()) << part);
            self.ask(Deed::Reshape(part, words));
        }
    }

    pub(super) fn ask(&mut self, deed: Deed) {
        match self.scene.effects.deeds.len() < MAX_MESSAGES + self.scene.entities.end() as usize {
            true => self.scene.effects.deeds.push((self.slot, deed)),
            false => self.fail(format!("one system has sent more than {MAX_MESSAGES} events")),
        }
    }

    /// Sends a message, to an entity at any distance. It arrives at the start of a later tick: normally the
    /// next, or the third if it is durable.
    ///
    /// A durable message waits for a receiver that is parked, and comes back from one that is gone. Any other
    /// is dropped in both cases.
    pub fn send<'a, M: Message>(&mut self, to: impl Into<Recipient<'a>>, message: M) {
        let declared = self.scene.catalog.message(M::ID).filter(|(record, _)| record.words() == M::WORDS);
        let Some((record, delivery)) = declared else {
            return self.fail(format!("the message {} is not declared", type_name::<M>()));
        };
        let words = to_words(&message);
        if let Err(invalid) = record.check(&words) {
            return self.fail(invalid.to_string());
        }
        let outcome = match (delivery, to.into().0) {
            (Delivery::Durable, name) => {
                let (sender, seed, tick) = (self.id(), self.me().identity.seed, self.scene.tick);
                let body = self.scene.catalog.write_letter(M::ID, &words).expect("it was just checked");
                let letter = Letter {
                    sender,
                    seed,
                    tick,
                    ordinal: self.ordinal(),
                    message: M::ID,
                    body,
                    order_key: None,
                    caller: self.scene.caller,
                };
                self.post(name, letter)
            }
            (_, Name::Id(to)) => {
                let mut body = Vec::new();
                record.write_tagged(&words, &mut body);
                let envelope =
                    self.envelope(EnvelopeKind::Unspecified, body, delivery == Delivery::Unreliable);
                let caller = self.scene.caller.map_or(0, |caller| caller.avatar.to_bits());
                let proven_at = self.scene.caller.and_then(|caller| caller.proven_at);
                self.pass(to, Envelope { message: M::ID.into(), caller, proven_at, ..envelope })
            }
            _ => Err(format!("{} is not durable, so it can only be sent to an id", type_name::<M>())),
        };
        outcome.unwrap_or_else(|cause| self.fail(cause));
    }

    /// Sends a message to the [sender](Self::sender). A call that has no sender is undone.
    pub fn reply<M: Message>(&mut self, message: M) {
        match self.sender() {
            Some(sender) => self.send(sender, message),
            None => self.fail(format!("{} is a reply, but this call has no sender", type_name::<M>())),
        }
    }

    fn post(&mut self, to: Name<'_>, letter: Letter) -> Result<(), String> {
        self.needs_row("send a durable message")?;
        if self.scene.effects.posted.len() >= MAX_MESSAGES {
            return Err(format!("{MAX_MESSAGES} durable messages are waiting for the store"));
        }
        self.scene.effects.posted.push((to.address(&self.scene.catalog.schema().keyed)?, letter));
        Ok(())
    }

    pub(super) fn pass(&mut self, to: EntityId, envelope: Envelope) -> Result<(), String> {
        if self.scene.effects.sent.len() >= MAX_MESSAGES {
            return Err(format!("this zone has sent {MAX_MESSAGES} messages in this tick"));
        }
        self.scene.effects.sent.push(Envelope { target: to.to_bits(), ..envelope });
        Ok(())
    }

    /// Ties the entity to the next commit, which it can only be if it has a row.
    pub(super) fn needs_row(&mut self, act: &str) -> Result<(), String> {
        self.lasting = true;
        match &self.scene.catalog[self.me().identity.kind] {
            layout if layout.is_stored() => Ok(()),
            layout => Err(format!("the transient kind {} cannot {act}", layout.def().name)),
        }
    }

    /// Makes an entity in this one's space, or in the open world if this one is placeless. Others see it at the end of
    /// this tick; it runs from the next.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        self.scene.effects.serial += 1;
        let (id, words) = (EntityId::new(self.scene.zone, self.scene.effects.serial), entity.words());
        let (rules, seed) = (self.scene.rules, self.rng().bits());
        let allowed = rules.spawnable(K::ID, &words).and_then(|layout| match () {
            () if self.scene.effects.spawns.len() >= self.scene.room => Err("this zone is full".to_owned()),
            () if layout.is_stored() => self.needs_row("spawn a stored kind"),
            () => Ok(()),
        });
        match allowed {
            Ok(()) => {
                let space = rules.space_for(K::ID, self.space());
                self.scene.effects.spawns.push(Spawn { id, kind: K::ID, space, seed, words })
            }
            Err(cause) => self.fail(cause),
        }
        id
    }

    /// Removes this entity when the call ends. No later system or handler is called for it. An avatar cannot
    /// ask, since it is its account.
    pub fn despawn(&mut self) {
        match self.me().avatar {
            Some(_) => self.fail("an avatar cannot despawn".to_owned()),
            None => self.ending = Some(Ending::Despawn),
        }
    }

    /// Takes this entity out of the world when the call ends. It keeps its id and its row, costs nothing, and
    /// comes back when a durable message is sent to it or one of its saved timers is due. An avatar cannot ask: it is
    /// parked when its player goes. Nor can anything in an instance, where it would be left behind.
    pub fn park(&mut self) {
        match self.needs_row("be parked") {
            Ok(()) if self.me().avatar.is_some() => self.fail("an avatar cannot park itself".to_owned()),
            Ok(()) if self.space().keeper().is_some() => {
                self.fail("nothing in an instance can park".to_owned())
            }
            Ok(()) => self.ending = Some(Ending::Park),
            Err(cause) => self.fail(cause),
        }
    }

    /// Undoes this call when it ends. If it is handling a durable message, that goes back to its sender.
    pub fn refuse(&mut self) {
        self.undo_as(Undo::Refused(self.scene.handler, None));
    }

    /// The same, with a reason for whoever finds the message among the dead letters. It is cut to 200 characters.
    pub fn refuse_because(&mut self, reason: &str) {
        let reason = reason.chars().filter(|character| !character.is_control()).take(MAX_REASON).collect();
        self.undo_as(Undo::Refused(self.scene.handler, Some(reason)));
    }

    /// Undoes this call when it ends. If it is handling a durable message or a bounce, that waits, and is tried again
    /// whenever one of this entity's durable components has changed.
    ///
    /// Later messages from the same sender wait behind it. Nobody else's do, and the entity moves and parks as usual.
    pub fn defer(&mut self) {
        self.undo_as(Undo::Deferred);
    }

    fn undo_as(&mut self, undo: Undo) {
        self.refused = true;
        self.scene.effects.undo = undo;
    }

    #[cold]
    pub(super) fn fail(&mut self, cause: String) {
        self.fault.get_or_insert(cause);
    }

    #[inline]
    pub(super) fn wrote(&mut self, component: u16, words: &[u64]) {
        let layout = self.layout();
        let part = layout.part(component).expect("the call matched this component");
        self.written |= 1 << part;
        if let Err(invalid) = layout.parts()[part].record.check(words) {
            self.fail(invalid.to_string());
        } else if layout.def().is_static
            && let Some(pose) = layout.pose_in(part)
        {
            self.check_unmoved(pose.position(words));
        }
    }

    #[cold]
    fn check_unmoved(&mut self, position: DVec3) {
        let (layout, (_, point)) = (self.layout(), self.scene.publisher.place_of(self.me().handle));
        if self.scene.catalog.grid().point(position) != point {
            self.fail(format!("the kind {} is static, so it cannot move", layout.def().name));
        }
    }

    /// Keeps the call's effects and returns true, or drops them and returns false. An error is a panic.
    #[inline(always)]
    pub(super) fn finish(self, outcome: Result<(), String>) -> bool {
        let is_plain = outcome.is_ok() && !self.refused && !self.lasting && self.fault.is_none();
        if !(is_plain && self.lacks.is_none() && self.ending.is_none()) {
            return self.finish_any(outcome);
        }
        // Nearly every call does no more than write, and this much is worth compiling into each system.
        if self.written != 0 {
            self.scene.keep_writes(self.slot, self.written, false);
        }
        true
    }

    #[inline(never)]
    fn finish_any(mut self, outcome: Result<(), String>) -> bool {
        if let Some(Err(invalid)) = self.lacks.map(|lacks| self.layout().check_presence(lacks)) {
            self.fail(invalid.to_string());
        }
        if outcome.is_err() || self.refused || self.fault.is_some() {
            self.undo(outcome.err());
            return false;
        }
        if self.written != 0 || self.lasting {
            self.scene.keep_writes(self.slot, self.written, self.lasting);
        }
        if let Some(ending) = self.ending {
            self.scene.effects.endings.push((self.slot, ending));
        }
        true
    }

    #[cold]
    fn undo(&mut self, panic: Option<String>) {
        let id = self.id();
        let Scene { effects, outcome, rules, handler, tick, .. } = self.scene;
        effects.undo_to(self.before);
        *outcome = if panic.is_some() { Outcome::Panicked } else { Outcome::Undone };
        if let Some(cause) = panic {
            effects.panics.push((self.slot, cause));
        } else if let Some(cause) = self.fault.take() {
            effects.faults.0 += 1;
            effects.faults.1.get_or_insert_with(|| (id, rules.locate(*handler, *tick, &cause)));
            effects.undo = Undo::Refused(*handler, Some(cause));
        }
    }
}
