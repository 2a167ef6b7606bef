//! What the world lends to the calls of one system or handler.

use super::handlers::Handlers;
use super::kinds::KindRules;
use super::resource::Resource;
use crate::calls::{CallTracker, HandlerId};
use crate::effects::{Cause, Command, Effects, Outcome};
use crate::entity::EntitySlab;
use crate::stored::Caller;
use crate::subscriber::SubscriberId;
use std::time::Duration;
use worldmesh_model::{Catalog, EntityId, Tick, ZoneId};
use worldmesh_replication::Table;
use worldmesh_replication::feed::Publisher;

/// What all the calls of one system or handler share.
pub(crate) struct CallScope<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) kinds: &'a KindRules,
    pub(crate) handlers: &'a Handlers,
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
    pub(crate) publisher: &'a Publisher<SubscriberId>,
    /// By kind, a bit for each component that the world indexes.
    pub(crate) indexed_parts: &'a [u64],
    pub(crate) entities: &'a mut EntitySlab,
    pub(crate) effects: &'a mut Effects,
    pub(crate) resources: &'a mut [Box<dyn Resource>],
    /// The outcome of the last call that was not kept, or else `Kept`.
    pub(crate) outcome: Outcome,
    /// Calls are timed for the entities whose slots leave this remainder.
    pub(crate) timed_remainder: u32,
    pub(crate) stopwatch: fn() -> Duration,
    /// How often the calls of the present batch have needed their [`Entity`](crate::Entity).
    pub(crate) visits: usize,
}

impl CallScope<'_> {
    /// Notes what a call that is kept has written, and whether its entity must be in the next commit.
    #[inline(always)]
    pub(super) fn keep_writes(&mut self, slot: u32, written: u64, must_commit: bool) {
        let entity = self.entities.mark(slot, written);
        self.visits += 1;
        entity.must_commit |= must_commit;
        if entity.is_indexed && written & self.indexed_parts[usize::from(entity.identity.kind.0)] != 0 {
            self.effects.commands.push((slot, Command::Reindex));
        }
    }
}
