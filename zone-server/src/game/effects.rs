//! What calls ask for besides their own writes, which the zone acts on afterwards.

use super::{HandlerId, Resource, Rules};
use crate::CallTracker;
use crate::world::{Entity, Kinds, Subscriber};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Catalog, EntityId, EventDelivery, KindId, SpaceId, Tick, Topic, ZoneId};
use worldmesh_proto::zone::v1::Envelope;
use worldmesh_replication::feed::Publisher;
use worldmesh_replication::{Slab, Table};
use worldmesh_store::{Address, Caller, EmittedEvent, Letter};

pub(crate) struct Spawn {
    pub(crate) id: EntityId,
    pub(crate) kind: KindId,
    pub(crate) space: SpaceId,
    pub(crate) seed: u64,
    pub(crate) words: Vec<u64>,
}

/// What a call asked for that needs more of the zone than a call can reach. It is done as soon as the system or the
/// handler has returned.
pub(crate) enum Deed {
    /// Sends an event to the entity's own client.
    Tell(Bytes, EventDelivery),
    /// Sends an event to the client of its controller.
    TellController(Envelope),
    /// Sends an event to the clients of these avatars, if they may see the entity.
    Announce(Envelope, Vec<EntityId>),
    Publish(Envelope, Topic),
    Kick(String),
    Travel(SpaceId, DVec3),
    /// Gives the entity the optional part with this index, or takes it away.
    Reshape(usize, Option<Vec<u64>>),
    /// Looks again at the components that the zone acts on, one of which was written.
    Review,
}

/// What started a call, besides its trigger.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cause {
    pub(crate) sender: Option<EntityId>,
    /// Of an order: the short form of the moment that its client was showing.
    pub(crate) seen: Option<u16>,
}

/// How an entity leaves the world.
pub(crate) enum Ending {
    Despawn,
    Park,
    Quarantine(String),
}

/// How a call went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Kept,
    Undone,
    /// Its entity is quarantined, unless the fault turns out to be its handler's.
    Panicked,
}

/// Why a call was undone, which decides what becomes of a durable message.
#[derive(Debug, Default)]
pub(crate) enum Undo {
    /// The game asked for the message to wait, or its handler is out of order.
    #[default]
    Deferred,
    Refused(HandlerId, Option<String>),
}

/// What calls have done that the zone has yet to act on.
#[derive(Default)]
pub(crate) struct Effects {
    /// The slots of entities with writes.
    pub(crate) written: Vec<u32>,
    /// The slots of entities whose turn it is to be timed, and that have cost anything.
    pub(crate) timed: Vec<u32>,
    pub(crate) sent: Vec<Envelope>,
    /// Durable messages, until the next commit.
    pub(crate) posted: Vec<(Address, Letter)>,
    /// Events for the outside, until then too.
    pub(crate) emitted: Vec<EmittedEvent>,
    pub(crate) spawns: Vec<Spawn>,
    /// Each with its entity's slot.
    pub(crate) deeds: Vec<(u32, Deed)>,
    pub(crate) published: Vec<(Topic, Envelope)>,
    pub(crate) endings: Vec<(u32, Ending)>,
    /// Each with its entity's slot.
    pub(crate) panics: Vec<(u32, String)>,
    /// Of the last call that was undone.
    pub(crate) undo: Undo,
    /// The serial of the last entity that this zone spawned.
    pub(crate) serial: u64,
    /// How many calls were undone for a fault, and the first one's entity and cause.
    pub(crate) faults: (u64, Option<(EntityId, String)>),
}

/// How far the lists of an [`Effects`] went before a call.
#[derive(Clone, Copy)]
pub(super) struct Mark([usize; 5]);

impl Effects {
    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark([self.sent.len(), self.posted.len(), self.emitted.len(), self.spawns.len(), self.deeds.len()])
    }

    pub(super) fn undo_to(&mut self, Mark([sent, posted, emitted, spawns, deeds]): Mark) {
        self.sent.truncate(sent);
        self.posted.truncate(posted);
        self.emitted.truncate(emitted);
        self.spawns.truncate(spawns);
        self.deeds.truncate(deeds);
    }
}

/// What all the calls of one system or handler share.
pub(crate) struct Scene<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) rules: &'a Rules,
    pub(crate) handler: HandlerId,
    pub(crate) calls: &'a CallTracker,
    pub(crate) before_call: Option<fn(&str, EntityId)>,
    pub(crate) zone: ZoneId,
    pub(crate) tick: Tick,
    pub(crate) cause: Cause,
    pub(crate) caller: Option<Caller>,
    /// How many more entities the zone can take.
    pub(crate) room: usize,
    pub(crate) view: &'a Table,
    pub(crate) publisher: &'a Publisher<Subscriber>,
    pub(crate) kinds: &'a Kinds,
    pub(crate) entities: &'a mut Slab<Entity>,
    pub(crate) effects: &'a mut Effects,
    pub(crate) resources: &'a mut [Box<dyn Resource>],
    /// Of the last call that was not kept, or else `Kept`.
    pub(crate) outcome: Outcome,
    /// Which entities' calls are timed in this tick, and by what.
    pub(crate) turn: u32,
    pub(crate) stopwatch: fn() -> Duration,
    /// How often the calls of the present batch have needed their [`Entity`].
    pub(crate) visits: usize,
}

impl Scene<'_> {
    /// Notes what a call that is kept has written, and whether its entity must be in the next commit.
    #[inline(always)]
    pub(super) fn keep_writes(&mut self, slot: u32, written: u64, lasting: bool) {
        let entity = &mut self.entities[slot];
        self.visits += 1;
        entity.lasting |= lasting;
        entity.mark(slot, written, self.effects);
        if entity.reviewed && written & self.kinds.reviewed(entity.identity.kind) != 0 {
            self.effects.deeds.push((slot, Deed::Review));
        }
    }
}
