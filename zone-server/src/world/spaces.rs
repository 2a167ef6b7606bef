//! Travel between spaces, and the closing of instances.
//!
//! Only the store knows whether an instance is open, and whether a player is in it on any zone. So each travel goes in
//! the next commit, and the zone acts on what commits say of the spaces that it has entities in. One who arrives just
//! after the closing is turned out like the rest.

use super::World;
use crate::game::{Cause, Ending, Outcome, Trigger};
use std::collections::BTreeSet;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{EntityId, SpaceId, Tick};
use worldmesh_replication::Table;
use worldmesh_store::InstanceStatus;

impl World {
    pub(super) fn position(&self, slot: u32) -> DVec3 {
        let (entity, pose) = (&self.entities[slot], self.layout(&self.entities[slot]).pose());
        pose.map_or(DVec3::ZERO, |pose| self.with_part(entity, pose.part, |words| pose.position(words)))
    }

    fn come_off(&mut self, id: EntityId) {
        if self.attachments.parent_of(id).is_some() {
            self.detach(id);
        }
    }

    /// Makes the travels that calls have asked for. Nothing may look around it from then until the tick is packed.
    pub(super) fn make_travels(&mut self) {
        let travellers: Vec<_> = self.travels.keys().copied().collect();
        // Or one would go with its parent first, and so travel twice.
        travellers.iter().for_each(|id| self.come_off(*id));
        travellers.into_iter().for_each(|id| self.make_travel(id));
    }

    /// The same for one entity, if it has asked.
    pub(super) fn make_travel(&mut self, root: EntityId) {
        let Some(((space, goal), &slot)) = self.travels.remove(&root).zip(self.slots.get(&root)) else {
            return;
        };
        self.come_off(root);
        let (start, rules) = (self.position(slot), self.rules.clone());
        let (catalog, edge) = (rules.catalog(), DVec3::splat(rules.catalog().grid().edge_m()));
        for id in self.attachments.joined_family(root) {
            let (slot, entity) = (self.slots[&id], &self.entities[self.slots[&id]]);
            let (kind, handle) = (entity.identity.kind, entity.handle);
            // A keeper stays, and comes off.
            let Some(pose) = catalog[kind].pose().filter(|_| rules.instancing(kind).is_none()) else {
                continue;
            };
            let position = (goal + (self.position(slot) - start)).clamp(-edge, edge);
            if let Some(helm) = &mut self.entities[slot].helm {
                helm.stop_extrapolating();
            }
            let mut words = self.words_of(&self.entities[slot], 1 << pose.part);
            pose.set_position(&mut words, position);
            self.write(slot, pose.part, Some(&words));
            let entity = &mut self.entities[slot];
            entity.identity = self.publisher.travel(handle, space, catalog.grid().point(position));
            entity.lasting = catalog[kind].is_stored();
            self.resources.note(id, kind);
            self.moved.push(id);
        }
    }

    /// Acts on what the store has said of some instances, in order of space, which it does about once a second.
    /// It follows the tick's other calls.
    pub(crate) fn tend_instances(&mut self, verdicts: &[(SpaceId, InstanceStatus)], now: (Tick, &Table)) {
        let is_closed = |space| {
            verdicts
                .binary_search_by_key(&space, |(space, _)| *space)
                .is_ok_and(|at| verdicts[at].1 == InstanceStatus::Closed)
        };
        let cells = self.publisher.occupied().filter(|(cell, _)| is_closed(cell.space));
        let mut stranded: Vec<_> = cells.flat_map(|(cell, _)| self.publisher.members(cell)).collect();
        stranded.sort_unstable_by_key(|id| self.entities[self.slots[id]].identity.seed);
        for &(space, attendance) in verdicts {
            let Some((keeper, seconds)) = space.keeper().and_then(|id| Some((id, self.idle.get_mut(&id)?)))
            else {
                continue;
            };
            *seconds = if attendance == InstanceStatus::Empty { seconds.saturating_add(1) } else { 0 };
            // The first verdict may have come at the moment that the last player left.
            let empty_s = f64::from(*seconds) - 1.0;
            let instancing = self.rules.instancing(self.entities[self.slots[&keeper]].identity.kind);
            stranded.extend(instancing.filter(|it| empty_s >= it.empty_s.max(1.0)).map(|_| keeper));
        }
        self.turn_out(stranded, now);
    }

    fn turn_out(&mut self, mut stranded: Vec<EntityId>, now: (Tick, &Table)) {
        // Parents come first, since what hangs from one that lives on must not give away what it holds.
        stranded.sort_by_key(|id| self.attachments.ancestors(*id));
        let (mut survivors, mut doomed) = (BTreeSet::new(), Vec::new());
        for id in stranded {
            let is_carried = self.attachments.parent_of(id).is_some_and(|parent| survivors.contains(&parent));
            let stays = is_carried
                || self.travels.contains_key(&id)
                || self.handle(id, (Trigger::Close, false), now, Cause::default(), &[])
                    == Some(Outcome::Undone);
            let Some(&slot) = self.slots.get(&id) else { continue };
            if !stays && self.entities[slot].avatar.is_some() {
                let position = self.position(slot);
                self.travels.entry(id).or_insert((SpaceId::OPEN, position));
            }
            match stays || self.travels.contains_key(&id) {
                true => _ = survivors.insert(id),
                false => doomed.push(slot),
            }
        }
        doomed.into_iter().for_each(|slot| self.end(slot, Ending::Despawn));
    }
}
