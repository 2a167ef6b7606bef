//! The entities that one zone owns: their components in flecs, their packed state in the publisher, and
//! their standing with the store in the ledger. The three always hold the same entities.

mod attachments;
mod avatar;
mod breakers;
mod costs;
mod entity;
mod events;
mod helm;
mod history;
mod idling;
mod ledger;
mod mail;
mod orders;
mod outbox;
mod parts;
mod resources;
mod run;
mod spaces;
mod timers;

pub(crate) use avatar::Avatar;
pub(crate) use costs::CYCLE;
pub(crate) use entity::{BATCH, Entity};
pub(crate) use helm::InputState;
pub(crate) use history::OrderHistory;
pub(crate) use ledger::{Ledger, Origin, Settlement, Urgency};

use crate::CallTracker;
use crate::ecs::{Ecs, SystemId, TableId};
use crate::game::{Effects, Rules, Trigger};
use crate::zone::{Config, GatewayKey};
use attachments::Attachments;
use breakers::Breakers;
use costs::Costs;
use ledger::Standing;
use resources::Resources;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use timers::Timers;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{
    Attachment, Component, Controller, EntityId, KindId, Persistence, SpaceId, Tick, ZoneId,
};
use worldmesh_replication::Slab;
use worldmesh_replication::feed::{Identity, LOOK_AHEAD, Publisher, Removal};
use worldmesh_store::{Caller, Row, Write};

/// Once a zone's entities and its ledger's backlog come to this many, spawns fail and claims wait. Handoffs
/// are still adopted, since their senders have already let go.
pub(crate) const MAX_ENTITIES: usize = 1 << 20;

/// Who gets a feed. A zone's own view of its entities is a feed to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subscriber {
    Gateway(GatewayKey),
    Zone(ZoneId),
}

/// What an entity has of a client, besides its components.
pub(crate) type Pilot = (Option<Box<Avatar>>, Option<Box<InputState>>);

struct KindTable {
    /// Of an entity with no optional component, and the part of each of its columns.
    table: (TableId, Vec<usize>),
    components: Vec<usize>,
    /// A bit for each durable component, and for each loose one.
    durable: u64,
    loose: u64,
    /// The same for those that the zone acts on.
    reviewed: u64,
}

/// The table of each kind, by its id.
pub(crate) struct Kinds(Vec<Option<Box<KindTable>>>);

impl Kinds {
    #[inline]
    fn of(&self, kind: KindId) -> &KindTable {
        self.0[usize::from(kind.0)].as_deref().expect("the kind is in the schema")
    }

    /// A bit for each of a kind's components that the zone must look at after a write.
    pub(crate) fn reviewed(&self, kind: KindId) -> u64 {
        self.of(kind).reviewed
    }
}

pub(crate) struct World {
    zone: ZoneId,
    rules: Arc<Rules>,
    ecs: Ecs,
    kinds: Kinds,
    /// Each system, with the index of its callback.
    systems: Vec<(SystemId, usize)>,
    entities: Slab<Entity>,
    slots: FxHashMap<EntityId, u32>,
    avatars: BTreeSet<EntityId>,
    /// The entities whose last input may yet be repeated, or has been.
    steered: BTreeSet<EntityId>,
    timers: Timers,
    /// For about how many seconds each keeper has had an empty instance, and each entity that parks when idle has been so.
    idle: BTreeMap<EntityId, u32>,
    /// Where entities go at the end of this tick.
    travels: BTreeMap<EntityId, (SpaceId, DVec3)>,
    resources: Resources,
    pub(crate) attachments: Attachments,
    pub(crate) effects: Effects,
    pub(crate) publisher: Publisher<Subscriber>,
    pub(crate) ledger: Ledger,
    /// Entities that came into a cell since the zone last looked.
    pub(crate) moved: Vec<EntityId>,
    pub(crate) mishaps: Mishaps,
    pub(crate) costs: Costs,
    pub(crate) breakers: Breakers,
    pub(crate) calls: Arc<CallTracker>,
    /// While an order is being obeyed, or a message that one has led to.
    caller: Option<Caller>,
    before_call: Option<fn(&str, EntityId)>,
    stopwatch: fn() -> Duration,
}

/// What went wrong since the zone last logged it.
#[derive(Default)]
pub(crate) struct Mishaps {
    /// How many entities were quarantined, and the first with its cause.
    pub(crate) quarantined: (u64, Option<(EntityId, String)>),
    pub(crate) dropped_events: u64,
    /// How many hooks of resources panicked, and the first one's cause.
    pub(crate) resources: (u64, Option<String>),
    /// The same for calls whose panic was not their entity's fault.
    pub(crate) excused: (u64, Option<(EntityId, String)>),
}

impl Mishaps {
    pub(crate) fn quarantine(&mut self, id: EntityId, cause: &str) {
        self.quarantined.0 += 1;
        self.quarantined.1.get_or_insert_with(|| (id, cause.to_owned()));
    }
}

impl World {
    pub(crate) fn new(zone: ZoneId, rules: Arc<Rules>, config: &Config) -> Self {
        let (catalog, mut ecs) = (rules.catalog(), Ecs::new(&rules.types));
        let ids = catalog.schema().kinds.iter().map(|def| def.id.0);
        let kinds = (0..=ids.max().unwrap_or(0)).map(|id| {
            let layout = catalog.kind(KindId(id))?;
            let components = rules.components(layout);
            let saved =
                |persistence| layout.mask(|part| layout.is_stored() && part.persistence == persistence);
            let (durable, loose) = (saved(Persistence::Durable), saved(Persistence::Loose));
            let reviewed = layout.mask(|part| {
                part.timer.is_some() || [Attachment::ID, Controller::ID].contains(&part.record.def().id)
            });
            let always: Vec<_> =
                (0..components.len()).filter(|part| !layout.parts()[*part].optional).collect();
            let table = ecs.add_table(&always.iter().map(|part| components[*part]).collect::<Vec<_>>());
            Some(Box::new(KindTable { table: (table, always), components, durable, loose, reviewed }))
        });
        let kinds = Kinds(kinds.collect());
        let systems = rules
            .callbacks
            .iter()
            .enumerate()
            .filter(|(_, callback)| matches!(callback.trigger, Trigger::System(_)));
        let systems =
            systems.map(|(index, callback)| (ecs.add_system(&callback.components), index)).collect();
        let (publisher, ledger) = (Publisher::new(catalog.clone()), Ledger::new(catalog.settings()));
        let (entities, slots, avatars, steered, timers, attachments, effects, moved, mishaps) =
            Default::default();
        Self {
            zone,
            resources: Resources::new(&rules.resources),
            breakers: Breakers::new(rules.clone(), config.build),
            calls: config.calls.clone(),
            caller: None,
            before_call: config.before_call,
            rules,
            ecs,
            kinds,
            systems,
            entities,
            slots,
            avatars,
            steered,
            timers,
            idle: BTreeMap::new(),
            travels: BTreeMap::new(),
            attachments,
            effects,
            publisher,
            ledger,
            moved,
            mishaps,
            costs: Costs::default(),
            stopwatch: config.stopwatch,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many more entities it can take.
    pub(crate) fn room(&self) -> usize {
        MAX_ENTITIES.saturating_sub(self.len() + self.ledger.backlog())
    }

    /// How many entities await a commit, and how many could.
    pub(crate) fn backlog(&self) -> [usize; 2] {
        [self.ledger.backlog(), MAX_ENTITIES]
    }

    pub(crate) fn get(&self, id: EntityId) -> Option<&Entity> {
        self.slots.get(&id).map(|slot| &self.entities[*slot])
    }

    /// Brings into the cache what the zone and its publisher keep of the first [`BATCH`] of these.
    pub(crate) fn warm(&self, mut ids: impl Iterator<Item = EntityId>) {
        let slots: [_; BATCH] = std::array::from_fn(|_| self.slots.get(&ids.next()?).copied());
        slots.iter().flatten().for_each(|slot| self.entities.prefetch(*slot));
        for entity in slots.iter().flatten().map(|slot| &self.entities[*slot]) {
            entity.key.prefetch();
            self.publisher.prefetch(|later| (later == LOOK_AHEAD).then_some(entity.handle));
        }
    }

    pub(crate) fn all_avatars(&self) -> impl Iterator<Item = &Avatar> {
        self.avatars.iter().filter_map(|id| self.get(*id)?.avatar.as_deref())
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
        (avatar, helm): Pilot,
        origin: Origin,
    ) -> &mut Entity {
        let (layout, slot) = (&self.rules.catalog()[identity.kind], self.entities.next_index());
        assert!(
            self.slots.insert(identity.id, slot).is_none(),
            "{:?} came to a zone that owns it",
            identity.id
        );
        let KindTable { table: (table, always), components, reviewed, .. } = self.kinds.of(identity.kind);
        let key = self.ecs.spawn(*table, slot, |column| &words[layout.parts()[always[column]].words.clone()]);
        for (part, component) in layout.parts().iter().zip(components).filter(|(part, _)| part.optional) {
            self.ecs.set(&key, *component, part.of(words));
        }
        let helm =
            helm.or_else(|| (avatar.is_some() || layout.part(Controller::ID).is_some()).then(Box::default));
        let progress = entity::progress(avatar.as_deref(), helm.as_deref());
        self.avatars.extend(avatar.is_some().then_some(identity.id));
        self.steered.extend(helm.is_some().then_some(identity.id));
        let idles =
            self.rules.idle_s.contains_key(&identity.kind) || self.rules.instancing(identity.kind).is_some();
        self.idle.extend(idles.then_some((identity.id, 0)));
        self.resources.note(identity.id, identity.kind);
        self.calls.place(slot, identity.id);
        self.moved.push(identity.id);
        let (acted, acts, written, lasting, listed, stays_until, spent_ns, timed) = Default::default();
        self.entities.insert(Entity {
            identity,
            key,
            handle: self.publisher.insert(identity, words, progress),
            acted,
            acts,
            written,
            lacks: layout.mask(|part| part.of(words).is_none()),
            reviewed: *reviewed != 0,
            lasting,
            listed,
            standing: self.ledger.open(&identity, layout.is_stored(), origin),
            avatar,
            helm,
            stays_until,
            spent_ns,
            timed,
        });
        self.review(slot);
        &mut self.entities[slot]
    }

    fn remove(&mut self, slot: u32, reason: Removal) -> (Identity, Standing, Pilot) {
        let Entity { identity, key, handle, standing, avatar, helm, .. } = self.entities.remove(slot);
        self.slots.remove(&identity.id);
        self.avatars.remove(&identity.id);
        self.steered.remove(&identity.id);
        self.timers.forget(identity.id);
        self.idle.remove(&identity.id);
        self.travels.remove(&identity.id);
        self.resources.note(identity.id, identity.kind);
        self.attachments.link(identity.id, None);
        self.ecs.delete(key);
        self.publisher.remove(handle, reason);
        (identity, standing, (avatar, helm))
    }

    /// Gives up a clean entity at the end of a tick.
    pub(crate) fn release(&mut self, id: EntityId) -> Pilot {
        let (_, standing, pilot) = self.remove(self.slots[&id], Removal::HandedOff);
        assert!(self.ledger.is_clean(&standing), "only clean entities leave");
        pilot
    }

    /// The entity as the store should have it, between ticks. It `is_final` if no zone runs it until it is claimed.
    pub(crate) fn row(&self, entity: &Entity, words: &[u64], is_final: bool) -> Row {
        let Identity { id, kind, generation, seed, .. } = entity.identity;
        let (session, last_input) =
            entity.avatar.as_ref().map_or_else(Default::default, |avatar| avatar.saved());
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
            client: entity.avatar.as_ref().map_or(Vec::new(), |avatar| {
                avatar.history.store(avatar.applied(), is_final.then_some(generation))
            }),
        }
    }

    /// The writes of the next commit, between ticks.
    pub(crate) fn writes(&mut self, tick: Tick, urgency: Urgency) -> Vec<Write> {
        if urgency == Urgency::Exit {
            // So that the next zone knows that none of their orders can have run without being saved.
            for id in &self.avatars {
                self.ledger.save_now(*id, &mut self.entities[self.slots[id]].standing);
            }
        }
        let (ids, mut writes) = self.ledger.begin_commit(tick, urgency);
        let mut words = Vec::new();
        writes.reserve(ids.len());
        for (index, &(id, in_turn)) in ids.iter().enumerate() {
            if index % BATCH == 0 {
                self.warm(ids[index..].iter().map(|(id, _)| *id));
            }
            let Some(&slot) = self.slots.get(&id) else { continue };
            if let Some(write) = self.ledger.include(&mut self.entities[slot].standing, in_turn, urgency) {
                let entity = &self.entities[slot];
                self.read_words(entity, u64::MAX, &mut words);
                writes.push(write(self.row(entity, &words, urgency == Urgency::Exit)));
            }
        }
        writes
    }

    /// The commit in flight took effect, after this long, but for the rows that it `skipped`. Returns the handoffs that
    /// it settled.
    pub(crate) fn committed(&mut self, skipped: &[EntityId], took: Duration, tick: Tick) -> Vec<Settlement> {
        let settled = self.ledger.committed(skipped, took);
        for id in skipped {
            let Some(&slot) = self.slots.get(id) else { continue };
            let entity = &mut self.entities[slot];
            self.ledger.save_again(*id, &mut entity.standing, entity.avatar.is_some(), tick);
        }
        settled
    }
}
