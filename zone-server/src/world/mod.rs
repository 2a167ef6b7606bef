//! The entities that one zone owns: their components in flecs, their packed state in the publisher, and
//! their standing with the store in the ledger. The three always hold the same entities.

mod avatar;
mod costs;
mod ledger;
mod outbox;
mod run;

pub(crate) use avatar::Avatar;
pub(crate) use costs::CYCLE;
pub(crate) use ledger::{Ledger, Origin};

use crate::ecs::{Ecs, Key, SystemId, TableId};
use crate::game::{Effects, Rules, Trigger};
use crate::zone::GatewayKey;
use costs::Costs;
use ledger::Standing;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{EntityId, KindId, Persistence, Tick, ZoneId};
use worldmesh_replication::Slab;
use worldmesh_replication::feed::{Handle, Identity, Publisher, Removal};
use worldmesh_store::{Row, Write};

/// Once a zone's entities and its ledger's backlog come to this many, spawns fail and claims wait. Handoffs
/// are still adopted, since their senders have already let go.
const MAX_ENTITIES: usize = 1 << 20;

/// Who gets a feed. A zone's own view of its entities is a feed to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subscriber {
    Gateway(GatewayKey),
    Zone(ZoneId),
}

pub(crate) struct Entity {
    pub(crate) identity: Identity,
    key: Key,
    pub(crate) handle: Handle,
    /// The tick of its last act, and how many it had made in that tick before.
    pub(crate) acts: (Tick, u32),
    /// A bit for each component written in this tick.
    written: u64,
    /// Whether it must be in the next commit, whatever was written.
    pub(crate) lasting: bool,
    /// Whether its slot is in [`Effects::written`].
    listed: bool,
    standing: Standing,
    pub(crate) avatar: Option<Box<Avatar>>,
    /// The first tick at which it may be handed off.
    pub(crate) stays_until: Tick,
    /// What it has cost in this tick, if it is its turn to be timed.
    pub(crate) spent_ns: u32,
}

impl Entity {
    #[inline]
    pub(crate) fn mark(&mut self, slot: u32, written: u64, effects: &mut Effects) {
        self.written |= written;
        if !std::mem::replace(&mut self.listed, true) {
            effects.written.push(slot);
        }
    }
}

struct KindTable {
    table: TableId,
    components: Vec<usize>,
    /// A bit for each durable component, and for each loose one.
    durable: u64,
    loose: u64,
}

pub(crate) struct World {
    zone: ZoneId,
    rules: Arc<Rules>,
    ecs: Ecs,
    kinds: FxHashMap<KindId, KindTable>,
    /// Each system, with the index of its callback.
    systems: Vec<(SystemId, usize)>,
    entities: Slab<Entity>,
    slots: FxHashMap<EntityId, u32>,
    avatars: BTreeSet<EntityId>,
    pub(crate) effects: Effects,
    pub(crate) publisher: Publisher<Subscriber>,
    pub(crate) ledger: Ledger,
    /// Entities that came into a cell since the zone last looked.
    pub(crate) moved: Vec<EntityId>,
    pub(crate) mishaps: Mishaps,
    pub(crate) costs: Costs,
    stopwatch: fn() -> Duration,
}

/// What went wrong since the zone last logged it.
#[derive(Default)]
pub(crate) struct Mishaps {
    /// How many entities were quarantined, and the first with its cause.
    pub(crate) quarantined: (u64, Option<(EntityId, String)>),
    pub(crate) dropped_events: u64,
}

impl Mishaps {
    pub(crate) fn quarantine(&mut self, id: EntityId, cause: &str) {
        self.quarantined.0 += 1;
        self.quarantined.1.get_or_insert_with(|| (id, cause.to_owned()));
    }
}

impl World {
    pub(crate) fn new(zone: ZoneId, rules: Arc<Rules>, stopwatch: fn() -> Duration) -> Self {
        let (catalog, mut ecs) = (rules.catalog(), Ecs::new(&rules.types));
        let kinds = catalog.schema().kinds.iter().map(|def| {
            let (layout, components) = (&catalog[def.id], rules.components(&catalog[def.id]));
            let bits = |persistence| {
                layout
                    .parts()
                    .iter()
                    .rev()
                    .fold(0, |bits, part| bits << 1 | u64::from(part.persistence == persistence))
            };
            let (durable, loose) = (bits(Persistence::Durable), bits(Persistence::Loose));
            (def.id, KindTable { table: ecs.add_table(&components), components, durable, loose })
        });
        let kinds = kinds.collect();
        let systems = rules
            .callbacks
            .iter()
            .enumerate()
            .filter(|(_, callback)| matches!(callback.trigger, Trigger::System(_)));
        let systems =
            systems.map(|(index, callback)| (ecs.add_system(&callback.components), index)).collect();
        let (publisher, ledger) = (Publisher::new(catalog.clone()), Ledger::new(catalog.settings()));
        let (entities, slots, avatars, effects, moved, mishaps) = Default::default();
        Self {
            zone,
            rules,
            ecs,
            kinds,
            systems,
            entities,
            slots,
            avatars,
            effects,
            publisher,
            ledger,
            moved,
            mishaps,
            costs: Costs::default(),
            stopwatch,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many more entities it can take.
    pub(crate) fn room(&self) -> usize {
        MAX_ENTITIES.saturating_sub(self.len() + self.ledger.backlog())
    }

    pub(crate) fn get(&self, id: EntityId) -> Option<&Entity> {
        self.slots.get(&id).map(|slot| &self.entities[*slot])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entity> {
        self.entities.iter().map(|(_, entity)| entity)
    }

    /// Whether nothing about the entity is in, or waiting for, a commit.
    pub(crate) fn is_clean(&self, entity: &Entity) -> bool {
        self.ledger.is_clean(&entity.standing)
    }

    /// Takes in an entity with checked words.
    pub(crate) fn add(
        &mut self,
        identity: Identity,
        words: &[u64],
        avatar: Option<Box<Avatar>>,
        origin: Origin,
    ) -> &mut Entity {
        let (layout, slot) = (&self.rules.catalog()[identity.kind], self.entities.next_index());
        assert!(
            self.slots.insert(identity.id, slot).is_none(),
            "{:?} came to a zone that owns it",
            identity.id
        );
        let key = self
            .ecs
            .spawn(self.kinds[&identity.kind].table, slot, |part| &words[layout.parts()[part].words.clone()]);
        let handle = self.publisher.insert(identity, words, avatar.as_ref().map(|avatar| avatar.progress()));
        let standing = self.ledger.open(&identity, layout.is_stored(), origin);
        if avatar.is_some() {
            self.avatars.insert(identity.id);
        }
        self.moved.push(identity.id);
        let (acts, written, lasting, listed, stays_until) = Default::default();
        self.entities.insert(Entity {
            identity,
            key,
            handle,
            acts,
            written,
            lasting,
            listed,
            standing,
            avatar,
            stays_until,
            spent_ns: 0,
        });
        &mut self.entities[slot]
    }

    fn remove(&mut self, slot: u32, reason: Removal) -> (Identity, Standing, Option<Box<Avatar>>) {
        let Entity { identity, key, handle, standing, avatar, .. } = self.entities.remove(slot);
        self.slots.remove(&identity.id);
        self.avatars.remove(&identity.id);
        self.ecs.delete(key);
        self.publisher.remove(handle, reason);
        (identity, standing, avatar)
    }

    /// Gives up a clean entity at the end of a tick.
    pub(crate) fn release(&mut self, id: EntityId) -> Option<Box<Avatar>> {
        let (_, standing, avatar) = self.remove(self.slots[&id], Removal::HandedOff);
        assert!(self.ledger.is_clean(&standing), "only clean entities leave");
        avatar
    }

    /// The entity's components at full precision.
    pub(crate) fn words(&self, entity: &Entity) -> Vec<u64> {
        let layout = &self.rules.catalog()[entity.identity.kind];
        let mut words = vec![0; layout.words()];
        for (part, component) in layout.parts().iter().zip(&self.kinds[&entity.identity.kind].components) {
            self.ecs.read(&entity.key, *component, &mut words[part.words.clone()]);
        }
        words
    }

    /// The entity as the store should have it, between ticks.
    pub(crate) fn row(&self, entity: &Entity, words: &[u64]) -> Row {
        let Identity { id, kind, generation, seed, .. } = entity.identity;
        let (session, last_input) = entity
            .avatar
            .as_ref()
            .map_or_else(Default::default, |avatar| (avatar.session(), avatar.progress()[1]));
        let state = self.rules.catalog()[kind].write_tagged(words, false);
        Row {
            id,
            kind,
            generation,
            cell: self.publisher.place_of(entity.handle).0,
            seed,
            session,
            last_input,
            state,
        }
    }

    /// The writes of the next commit, between ticks. With `everything`, no loose change is left for later.
    pub(crate) fn writes(&mut self, tick: Tick, everything: bool) -> Vec<Write> {
        let (ids, mut writes) = self.ledger.begin_commit(tick, everything);
        for (id, in_turn) in ids {
            let Some(&slot) = self.slots.get(&id) else { continue };
            if let Some(write) = self.ledger.include(&mut self.entities[slot].standing, in_turn) {
                let entity = &self.entities[slot];
                writes.push(write(self.row(entity, &self.words(entity))));
            }
        }
        writes
    }
}
