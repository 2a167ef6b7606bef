//! A call's window on the world, and the effects that it asks for.

use crate::world::Entity;
use std::any::type_name;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Catalog, Component, EntityId, Kind, KindId, Message, Rng, Role, SpaceId, Tick, ZoneId, distance_squared,
    point_of, to_words, trailer_of,
};
use worldmesh_proto::zone::v1::Envelope;
use worldmesh_replication::feed::Publisher;
use worldmesh_replication::{Replica, Slab, Table};

/// The most messages that one zone's entities can send in one tick.
const MAX_MESSAGES_PER_TICK: usize = 1 << 18;

pub(crate) struct Spawn {
    pub(crate) id: EntityId,
    pub(crate) kind: KindId,
    pub(crate) space: SpaceId,
    pub(crate) seed: u64,
    pub(crate) words: Vec<u64>,
}

/// What calls have done that the zone has yet to act on.
#[derive(Default)]
pub(crate) struct Effects {
    /// The slots of entities with writes.
    pub(crate) written: Vec<u32>,
    pub(crate) sent: Vec<Envelope>,
    pub(crate) spawns: Vec<Spawn>,
    pub(crate) despawns: Vec<u32>,
    /// The serial of the last entity that this zone spawned.
    pub(crate) serial: u64,
    /// How many calls were undone, and the first one's entity and cause.
    pub(crate) faults: (u64, Option<(EntityId, String)>),
}

/// What all the calls of one system or handler share.
pub(crate) struct Scene<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) zone: ZoneId,
    pub(crate) tick: Tick,
    pub(crate) sender: Option<EntityId>,
    /// How many more entities the zone can take.
    pub(crate) room: usize,
    pub(crate) view: &'a Table,
    pub(crate) publisher: &'a Publisher<crate::world::Subscriber>,
    pub(crate) entities: &'a mut Slab<Entity>,
    pub(crate) effects: &'a mut Effects,
}

/// Another entity, as it was at the end of the previous tick: quantised, and with only its Client and
/// Server fields. It makes no difference whether this zone owns it or mirrors it.
#[derive(Clone, Copy, Debug)]
pub struct Other<'a> {
    catalog: &'a Catalog,
    replica: &'a Replica,
}

impl Other<'_> {
    /// Its id.
    pub fn id(&self) -> EntityId {
        self.replica.id
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.replica.kind == K::ID
    }

    /// Its position.
    pub fn position(&self) -> DVec3 {
        self.catalog.grid().position(point_of(&self.replica.lanes))
    }

    /// A copy of one of its components, with hidden fields at their defaults. `None` if it lacks the
    /// component, or all of its fields are hidden.
    pub fn get<C: Component>(&self) -> Option<C> {
        self.catalog[self.replica.kind].get(Role::Server, &self.replica.lanes)
    }
}

/// What a system or handler can see and do, besides its own entity's components.
pub struct Context<'call, 'tick> {
    scene: &'call mut Scene<'tick>,
    slot: u32,
    /// How many messages and spawns came before this call's.
    before: (usize, usize),
    /// A bit for each of the entity's components.
    written: u64,
    despawn: bool,
    fault: Option<String>,
}

impl<'call, 'tick> Context<'call, 'tick> {
    #[inline]
    pub(super) fn new(scene: &'call mut Scene<'tick>, slot: u32) -> Self {
        let before = (scene.effects.sent.len(), scene.effects.spawns.len());
        Self { scene, slot, before, written: 0, despawn: false, fault: None }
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

    /// In a message's handler, the entity that sent it.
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

    /// Sends a message to an entity, at any distance. It arrives at the start of a later tick, normally the
    /// next. A message to an entity that is despawned or parked is dropped.
    pub fn send<M: Message>(&mut self, to: EntityId, message: M) {
        let declared = self.scene.catalog.message(M::ID).filter(|(record, _)| record.words() == M::WORDS);
        let Some((record, _)) = declared else {
            return self.fail(format!("the message {} is not declared", type_name::<M>()));
        };
        let (words, mut body) = (to_words(&message), Vec::new());
        if let Err(invalid) = record.check(&words) {
            return self.fail(invalid.to_string());
        }
        if self.scene.effects.sent.len() >= MAX_MESSAGES_PER_TICK {
            return self.fail(format!("this zone has sent {MAX_MESSAGES_PER_TICK} messages in this tick"));
        }
        record.write_tagged(&words, &mut body);
        let envelope = Envelope {
            target: to.to_bits(),
            sender: self.id().to_bits(),
            tick: self.scene.tick.0,
            sender_seed: self.me().identity.seed,
            ordinal: self.ordinal(),
            message: M::ID.into(),
            body: body.into(),
            hops: 0,
        };
        self.scene.effects.sent.push(envelope);
    }

    /// Makes an entity in this one's space. Others see it at the end of this tick; it runs from the next.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        self.scene.effects.serial += 1;
        let (id, words) = (EntityId::new(self.scene.zone, self.scene.effects.serial), entity.words());
        let catalog = self.scene.catalog;
        let spawner = &catalog[self.me().identity.kind];
        let allowed = match catalog.kind(K::ID).filter(|layout| layout.words() == words.len()) {
            None => Err(format!("the kind {} is not declared", type_name::<K>())),
            // Nothing would record that the spawner has acted, so after a crash its cause could repeat.
            Some(layout) if layout.is_stored() && !spawner.is_stored() => Err(format!(
                "the transient kind {} cannot spawn the stored kind {}",
                spawner.def().name,
                layout.def().name
            )),
            Some(_) if self.scene.effects.spawns.len() >= self.scene.room => {
                Err("this zone is full".to_owned())
            }
            Some(layout) => layout.check(&words).map_err(|invalid| invalid.to_string()),
        };
        let spawn =
            Spawn { id, kind: K::ID, space: self.me().identity.space, seed: self.rng().bits(), words };
        match allowed {
            Ok(()) => self.scene.effects.spawns.push(spawn),
            Err(cause) => self.fail(cause),
        }
        id
    }

    /// Removes this entity when the call ends. No later system or handler is called for it.
    pub fn despawn(&mut self) {
        self.despawn = true;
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

    /// Keeps the call's effects and returns true, or drops them and returns false.
    #[inline]
    pub(super) fn finish(mut self, outcome: Result<(), String>) -> bool {
        if let Err(cause) = outcome {
            self.fail(cause);
        }
        if let Some(cause) = self.fault.take() {
            let id = self.id();
            let Effects { sent, spawns, faults, .. } = self.scene.effects;
            sent.truncate(self.before.0);
            spawns.truncate(self.before.1);
            faults.0 += 1;
            faults.1.get_or_insert((id, cause));
            return false;
        }
        if self.written != 0 {
            self.scene.entities[self.slot].mark(self.slot, self.written, self.scene.effects);
        }
        if self.despawn {
            self.scene.effects.despawns.push(self.slot);
        }
        true
    }
}
