//! Turns entities into rows, for a commit or a handoff.

use super::entities::Entities;
use crate::entity::{BATCH, Entity, SavedHistory};
use crate::ledger::{Ledger, Urgency};
use crate::stored::{Row, Write};
use worldmesh_model::{EntityId, Tick};
use worldmesh_replication::feed::Identity;

#[derive(Clone, Copy)]
pub(super) struct RowWriter {
    encode_history: fn(SavedHistory) -> Vec<u8>,
}

impl RowWriter {
    pub(super) fn new(encode_history: fn(SavedHistory) -> Vec<u8>) -> Self {
        Self { encode_history }
    }

    /// The entity as the store should have it, between ticks. It `is_final` if no zone runs it until it is claimed.
    pub(super) fn row(self, entities: &Entities, entity: &Entity, words: &[u64], is_final: bool) -> Row {
        let Identity { id, kind, generation, seed, .. } = entity.identity;
        let (session, last_input) = entity.avatar().map(|avatar| avatar.saved()).unwrap_or_default();
        let history = entity
            .avatar()
            .map(|avatar| avatar.history().save(avatar.applied(), is_final.then_some(generation)));
        Row {
            id,
            kind,
            generation,
            cell: entities.place_of(entity).0,
            seed,
            session,
            last_input,
            state: entities.layout(entity).write_tagged(words, false),
            client: history.map(self.encode_history).unwrap_or_default(),
        }
    }

    /// The writes of the next commit, between ticks.
    pub(super) fn begin_commit(
        self,
        entities: &mut Entities,
        ledger: &mut Ledger,
        tick: Tick,
        urgency: Urgency,
    ) -> Vec<Write> {
        if urgency == Urgency::Exit {
            // So that the next zone knows that none of their actions can have run without being saved.
            entities.visit_avatars(|entity| ledger.save_now(entity.identity.id, &mut entity.save));
        }
        let (ids, mut writes) = ledger.begin_commit(tick, urgency);
        let mut words = Vec::new();
        writes.reserve(ids.len());
        for (index, &(id, in_turn)) in ids.iter().enumerate() {
            if index % BATCH == 0 {
                entities.prefetch(ids[index..].iter().map(|(id, _)| *id));
            }
            let Some(slot) = entities.find(id) else { continue };
            if let Some(write) = ledger.include(&mut entities[slot].save, in_turn, urgency) {
                let entity = &entities[slot];
                entities.read_words(entity, u64::MAX, &mut words);
                writes.push(write(self.row(entities, entity, &words, urgency == Urgency::Exit)));
            }
        }
        writes
    }
}

/// Has the rows that a commit skipped saved by a later one.
pub(super) fn save_again(entities: &mut Entities, ledger: &mut Ledger, skipped: &[EntityId], tick: Tick) {
    for id in skipped {
        let Some(slot) = entities.find(*id) else { continue };
        let entity = &mut entities[slot];
        ledger.save_again(*id, &mut entity.save, entity.avatar.is_some(), tick);
    }
}
