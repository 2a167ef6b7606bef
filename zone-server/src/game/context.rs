//! A call's window on the world, and the effects that it asks for.

use super::effects::{Ending, Mark, Outcome, Scene, Spawn, Told};
use super::recipient::Name;
use super::{Other, Recipient};
use crate::world::Entity;
use std::any::type_name;
use worldmesh_model::{
    Delivery, EntityId, Event, Kind, Message, Rng, Tick, distance_squared, point_of, to_words, trailer_of,
};
use worldmesh_proto::zone::v1::Envelope;
use worldmesh_store::Letter;

/// The most messages that one zone's entities can send in one tick, and the most durable ones that may be
/// waiting for a commit.
const MAX_MESSAGES: usize = 1 << 18;

/// What a system or handler can see and do, besides its own entity's components.
pub struct Context<'call, 'tick> {
    scene: &'call mut Scene<'tick>,
    slot: u32,
    before: Mark,
    /// A bit for each of the entity's components.
    written: u64,
    /// Whether it did something that a commit will show. The entity must then be in that commit, or after a
    /// crash it could do so again.
    lasting: bool,
    ending: Option<Ending>,
    refused: bool,
    fault: Option<String>,
}

impl<'call, 'tick> Context<'call, 'tick> {
    #[inline]
    pub(super) fn new(scene: &'call mut Scene<'tick>, slot: u32) -> Self {
        let before = scene.effects.mark();
        Self { scene, slot, before, written: 0, lasting: false, ending: None, refused: false, fault: None }
    }

    fn me(&self) -> &Entity {
        &self.scene.entities[self.slot]
    }

    /// The entity that this call is for.
    pub fn id(&self) -> EntityId {
        self.me().identity.id
    }

    /// The tick that is running. It rises by one, or by more after a stall or a restart.
    pub fn tick(&self) -> Tick {
        self.scene.tick
    }

    /// The length of a tick, in seconds.
    pub fn dt(&self) -> f64 {
        1.0 / f64::from(self.scene.catalog.settings().tick_rate)
    }

    /// In a message's handler, the entity that sent it. In a bounce's, the one that it was sent to.
    pub fn sender(&self) -> Option<EntityId> {
        self.scene.sender
    }

    /// A fresh stream of random numbers, which depends on the entity and the tick but not on the zone.
    pub fn rng(&mut self) -> Rng {
        let ordinal = self.ordinal();
        Rng::from_parts(&[self.me().identity.seed, self.scene.tick.0, ordinal.into()])
    }

    /// Counts what the entity does in this tick.
    fn ordinal(&mut self) -> u32 {
        let acts = &mut self.scene.entities[self.slot].acts;
        *acts = (self.scene.tick, if acts.0 == self.scene.tick { acts.1 + 1 } else { 0 });
        acts.1
    }

    fn range_m(&self) -> f64 {
        self.scene.catalog[self.me().identity.kind].def().range_m
    }

    /// The other entities within `radius_m`, nearest first. The radius is cut to this kind's `range`, and
    /// is measured from where this entity was at the end of the previous tick.
    pub fn near(&self, radius_m: f64) -> Vec<Other<'tick>> {
        let Scene { catalog, view, publisher, .. } = *self.scene;
        let (mut found, (cell, point)) = (Vec::new(), publisher.place_of(self.me().handle));
        if radius_m > 0.0 && self.range_m() > 0.0 {
            let radius = catalog.grid().steps(radius_m.min(self.range_m()));
            view.near(cell.space, point, radius, |replica, distance| found.push((distance, replica)));
        }
        found.retain(|(_, replica)| replica.id != self.id());
        // Seeds break ties, because ids and the table's order depend on the zones.
        found.sort_unstable_by_key(|(distance, replica)| (*distance, trailer_of(&replica.lanes)));
        found.into_iter().map(|(_, replica)| Other { catalog, replica }).collect()
    }

    /// The entity with this id, if it is within this kind's `range`.
    pub fn get(&self, id: EntityId) -> Option<Other<'tick>> {
        let Scene { catalog, view, publisher, .. } = *self.scene;
        let ((cell, point), range) =
            (publisher.place_of(self.me().handle), catalog.grid().steps(self.range_m()));
        let replica = view.get(id).filter(|replica| range > 0 && replica.cell.space == cell.space)?;
        (distance_squared(point, point_of(&replica.lanes)) <= (range as u64).pow(2))
            .then_some(Other { catalog, replica })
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
        let (words, mut body) = (to_words(&message), Vec::new());
        if let Err(invalid) = record.check(&words) {
            return self.fail(invalid.to_string());
        }
        record.write_tagged(&words, &mut body);
        let (sender, seed, tick) = (self.id(), self.me().identity.seed, self.scene.tick);
        let letter = Letter { sender, seed, tick, ordinal: self.ordinal(), message: M::ID, body };
        let outcome = match (delivery, to.into().0) {
            (Delivery::Durable, name) => self.post(name, letter),
            (_, Name::Id(to)) => self.pass(to, letter),
            _ => Err(format!("{} is not durable, so it can only be sent to an id", type_name::<M>())),
        };
        outcome.unwrap_or_else(|cause| self.fail(cause));
    }

    fn post(&mut self, to: Name<'_>, letter: Letter) -> Result<(), String> {
        self.needs_row("send a durable message")?;
        if self.scene.effects.posted.len() >= MAX_MESSAGES {
            return Err(format!("{MAX_MESSAGES} durable messages are waiting for the store"));
        }
        self.scene.effects.posted.push((to.address(self.scene.keyed)?, letter));
        Ok(())
    }

    fn pass(&mut self, to: EntityId, letter: Letter) -> Result<(), String> {
        if self.scene.effects.sent.len() >= MAX_MESSAGES {
            return Err(format!("this zone has sent {MAX_MESSAGES} messages in this tick"));
        }
        self.scene.effects.sent.push(Envelope {
            target: to.to_bits(),
            sender: letter.sender.to_bits(),
            tick: letter.tick.0,
            sender_seed: letter.seed,
            ordinal: letter.ordinal,
            message: letter.message.into(),
            body: letter.body.into(),
            hops: 0,
        });
        Ok(())
    }

    /// Ties the entity to the next commit, which it can only be if it has a row.
    fn needs_row(&mut self, act: &str) -> Result<(), String> {
        self.lasting = true;
        match &self.scene.catalog[self.me().identity.kind] {
            layout if layout.is_stored() => Ok(()),
            layout => Err(format!("the transient kind {} cannot {act}", layout.def().name)),
        }
    }

    /// Sends an event to the client that controls this entity, if there is one. It arrives once and in order,
    /// through handoffs and resumes. A `committed` event waits until no crash can undo this call, and
    /// plain ones can overtake it meanwhile.
    pub fn tell<E: Event>(&mut self, event: E) {
        let catalog = self.scene.catalog;
        let committed = catalog.schema().events.iter().any(|def| def.record.id == E::ID && def.committed);
        match catalog.write_event(E::ID, &to_words(&event)) {
            Ok(event) if self.me().avatar.is_some() => {
                self.lasting |= committed;
                self.scene.effects.told.push(Told { slot: self.slot, event: event.into(), committed });
            }
            Ok(_) => {}
            Err(invalid) => self.fail(invalid.to_string()),
        }
    }

    /// Makes an entity in this one's space. Others see it at the end of this tick; it runs from the next.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        self.scene.effects.serial += 1;
        let (id, words) = (EntityId::new(self.scene.zone, self.scene.effects.serial), entity.words());
        let catalog = self.scene.catalog;
        let allowed = match catalog.kind(K::ID).filter(|layout| layout.words() == words.len()) {
            None => Err(format!("the kind {} is not declared", type_name::<K>())),
            Some(_) if self.scene.effects.spawns.len() >= self.scene.room => {
                Err("this zone is full".to_owned())
            }
            Some(layout) => layout.check(&words).map_err(|invalid| invalid.to_string()).and_then(|()| {
                if layout.is_stored() { self.needs_row("spawn a stored kind") } else { Ok(()) }
            }),
        };
        let spawn =
            Spawn { id, kind: K::ID, space: self.me().identity.space, seed: self.rng().bits(), words };
        match allowed {
            Ok(()) => self.scene.effects.spawns.push(spawn),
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
    /// comes back when a durable message is sent to it. An avatar cannot ask: it is parked when its player goes.
    pub fn park(&mut self) {
        match self.needs_row("be parked") {
            Ok(()) if self.me().avatar.is_some() => self.fail("an avatar cannot park itself".to_owned()),
            Ok(()) => self.ending = Some(Ending::Park),
            Err(cause) => self.fail(cause),
        }
    }

    /// Undoes this call when it ends. If it is handling a durable message, that goes back to its sender.
    pub fn refuse(&mut self) {
        self.refused = true;
    }

    #[cold]
    fn fail(&mut self, cause: String) {
        self.fault.get_or_insert(cause);
    }

    #[inline]
    pub(super) fn wrote(&mut self, component: u16, words: &[u64]) {
        let layout = &self.scene.catalog[self.me().identity.kind];
        let part = layout.part(component).expect("the call matched this component");
        self.written |= 1 << part;
        if let Err(invalid) = layout.parts()[part].record.check(words) {
            self.fail(invalid.to_string());
        }
    }

    /// Keeps the call's effects and returns true, or drops them and returns false. An error is a panic.
    #[inline]
    pub(super) fn finish(mut self, outcome: Result<(), String>) -> bool {
        if outcome.is_err() || self.refused || self.fault.is_some() {
            self.undo(outcome.err());
            return false;
        }
        if self.written != 0 || self.lasting {
            let entity = &mut self.scene.entities[self.slot];
            entity.lasting |= self.lasting;
            entity.mark(self.slot, self.written, self.scene.effects);
        }
        if let Some(ending) = self.ending {
            self.scene.effects.endings.push((self.slot, ending));
        }
        true
    }

    #[cold]
    fn undo(&mut self, panic: Option<String>) {
        let id = self.id();
        let Scene { effects, outcome, .. } = self.scene;
        effects.undo_to(self.before);
        *outcome = if panic.is_some() { Outcome::Panicked } else { Outcome::Undone };
        if let Some(cause) = panic {
            effects.endings.push((self.slot, Ending::Quarantine(cause)));
        } else if let Some(cause) = self.fault.take() {
            effects.faults.0 += 1;
            effects.faults.1.get_or_insert((id, cause));
        }
    }
}
