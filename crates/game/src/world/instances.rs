//! The closing of instances.
//!
//! Only the store knows whether an instance is open, and whether a player is in it on any zone. So each travel goes in
//! the next commit, and the zone acts on what commits say of the spaces that it has entities in. One who arrives just
//! after the closing is evicted like the rest.

use super::dispatcher::Dispatcher;
use super::population::Population;
use crate::api::Trigger;
use crate::effects::{Ending, Outcome};
use crate::stored::InstanceStatus;
use std::collections::BTreeSet;
use worldmesh_model::{EntityId, SpaceId};

pub(super) fn apply_statuses(dispatcher: &mut Dispatcher<'_>, statuses: &[(SpaceId, InstanceStatus)]) {
    let rules = dispatcher.rules();
    let Population { entities, idle, .. } = &mut *dispatcher.population;
    let is_closed = |space| {
        let found = statuses.binary_search_by_key(&space, |(space, _)| *space);
        found.is_ok_and(|at| statuses[at].1 == InstanceStatus::Closed)
    };
    let cells = entities.publisher().occupied().filter(|(cell, _)| is_closed(cell.space));
    let mut leaving: Vec<_> = cells.flat_map(|(cell, _)| entities.publisher().members(cell)).collect();
    leaving.sort_unstable_by_key(|id| entities[entities.slot(*id)].identity.seed);
    for &(space, status) in statuses {
        let Some(keeper) = space.keeper() else { continue };
        let Some(seconds) = idle.count_instance(keeper, status == InstanceStatus::Empty) else { continue };
        // The first status may have come at the moment that the last player left.
        let empty_s = f64::from(seconds) - 1.0;
        let instancing = rules.kinds().instancing(entities[entities.slot(keeper)].identity.kind);
        if instancing.is_some_and(|it| empty_s >= it.empty_s.max(1.0)) {
            leaving.push(keeper);
        }
    }
    evict(dispatcher, leaving);
}

/// Calls the entities' closing handlers. Avatars then go to the open world, and the rest are despawned unless they travel.
fn evict(dispatcher: &mut Dispatcher<'_>, mut leaving: Vec<EntityId>) {
    // Parents come first, since what hangs from one that lives on must not give away what it holds.
    leaving.sort_by_key(|id| dispatcher.population.entities.attachments().ancestors(*id));
    let mut survivors = BTreeSet::new();
    let mut despawning = Vec::new();
    for id in leaving {
        let parent = dispatcher.population.entities.attachments().parent_of(id);
        let stays = parent.is_some_and(|parent| survivors.contains(&parent))
            || dispatcher.population.travels.destination(id).is_some()
            || dispatcher.notify(id, Trigger::Close) == Some(Outcome::Undone);
        let Population { entities, travels, .. } = &mut *dispatcher.population;
        let Some(slot) = entities.find(id) else { continue };
        if stays || travels.destination(id).is_some() {
            survivors.insert(id);
        } else if entities[slot].avatar.is_some() {
            travels.request(id, SpaceId::OPEN, entities.position(slot));
            survivors.insert(id);
        } else {
            despawning.push(slot);
        }
    }
    for slot in despawning {
        dispatcher.population.end(slot, Ending::Despawn);
    }
}
