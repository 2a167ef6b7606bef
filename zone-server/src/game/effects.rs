//! What calls ask for besides their own writes, which the zone acts on afterwards.

use crate::world::{Entity, Subscriber};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_model::{Catalog, EntityId, KindId, SpaceId, Tick, ZoneId};
use worldmesh_proto::zone::v1::Envelope;
use worldmesh_replication::feed::Publisher;
use worldmesh_replication::{Slab, Table};
use worldmesh_store::{Address, Letter};

pub(crate) struct Spawn {
    pub(crate) id: EntityId,
    pub(crate) kind: KindId,
    pub(crate) space: SpaceId,
    pub(crate) seed: u64,
    pub(crate) words: Vec<u64>,
}

/// An event for the client of the avatar in `slot`.
pub(crate) struct Told {
    pub(crate) slot: u32,
    pub(crate) event: Bytes,
    pub(crate) committed: bool,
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
    Panicked,
}

/// What calls have done that the zone has yet to act on.
#[derive(Default)]
pub(crate) struct Effects {
    /// The slots of entities with writes.
    pub(crate) written: Vec<u32>,
    pub(crate) sent: Vec<Envelope>,
    /// Durable messages, until the next commit.
    pub(crate) posted: Vec<(Address, Letter)>,
    pub(crate) spawns: Vec<Spawn>,
    pub(crate) told: Vec<Told>,
    pub(crate) endings: Vec<(u32, Ending)>,
    /// The serial of the last entity that this zone spawned.
    pub(crate) serial: u64,
    /// How many calls were undone for a fault, and the first one's entity and cause.
    pub(crate) faults: (u64, Option<(EntityId, String)>),
}

/// How far the lists of an [`Effects`] went before a call.
#[derive(Clone, Copy)]
pub(super) struct Mark([usize; 4]);

impl Effects {
    #[inline]
    pub(super) fn mark(&self) -> Mark {
        Mark([self.sent.len(), self.posted.len(), self.spawns.len(), self.told.len()])
    }

    pub(super) fn undo_to(&mut self, Mark([sent, posted, spawns, told]): Mark) {
        self.sent.truncate(sent);
        self.posted.truncate(posted);
        self.spawns.truncate(spawns);
        self.told.truncate(told);
    }
}

/// What all the calls of one system or handler share.
pub(crate) struct Scene<'a> {
    pub(crate) catalog: &'a Catalog,
    /// The kinds that have keys.
    pub(crate) keyed: &'a [KindId],
    pub(crate) zone: ZoneId,
    pub(crate) tick: Tick,
    pub(crate) sender: Option<EntityId>,
    /// How many more entities the zone can take.
    pub(crate) room: usize,
    pub(crate) view: &'a Table,
    pub(crate) publisher: &'a Publisher<Subscriber>,
    pub(crate) entities: &'a mut Slab<Entity>,
    pub(crate) effects: &'a mut Effects,
    /// Of the last call that was not kept, or else `Kept`.
    pub(crate) outcome: Outcome,
    /// Which entities' calls are timed in this tick, and by what.
    pub(crate) turn: u32,
    pub(crate) stopwatch: fn() -> Duration,
}
