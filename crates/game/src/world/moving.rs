//! Takes an entity out of one world and into another, for a handoff.

use super::costs::Costs;
use super::entities::{ClientState, Removed};
use super::population::Population;
use crate::entity::{Avatar, AvatarState, InputState};
use crate::ledger::Origin;
use crate::stored::Row;
use worldmesh_model::{Cell, EntityId, Tick};
use worldmesh_replication::feed::{Identity, Removal};

/// An entity between two zones.
#[derive(Debug)]
pub struct MovingEntity {
    /// Its id, kind, generation and space.
    pub identity: Identity,
    /// Its components, checked.
    pub words: Vec<u64>,
    /// Present for an avatar.
    pub avatar: Option<AvatarState>,
    /// Present if a client can control it.
    pub input_state: Option<Box<InputState>>,
    /// What an entity in its cell took its last zone in a tick. It serves until the next has measured.
    pub cost_ns: u32,
    /// For how many more ticks an attached entity follows only the view of its parent.
    pub joining_ticks: u32,
}

/// An entity that a world has given up.
#[derive(Debug)]
pub struct Released {
    /// What its next zone needs.
    pub entity: MovingEntity,
    /// As it left, unless it is transient.
    pub row: Option<Row>,
    /// The cell that it was in.
    pub cell: Cell,
    /// Its [`Entity::progress`](crate::Entity::progress).
    pub progress: Option<[u32; 2]>,
}

pub(super) fn release(population: &mut Population, costs: &Costs, id: EntityId) -> Released {
    let entities = &population.entities;
    let slot = entities.slot(id);
    let entity = &entities[slot];
    let words = entities.words(entity);
    let row =
        entities.layout(entity).is_stored().then(|| population.rows.row(entities, entity, &words, false));
    let (cell, _) = entities.place_of(entity);
    let progress = entity.progress();
    let joining_ticks = entities.attachments().get(id).map_or(0, |link| link.joining_ticks);
    let Removed { identity, save, client } = population.remove(slot, Removal::HandedOff);
    assert!(population.ledger.is_clean(&save), "only clean entities leave");
    let entity = MovingEntity {
        identity,
        words,
        avatar: client.avatar.map(|avatar| avatar.into_state()),
        input_state: client.input_state,
        cost_ns: costs.rate(cell) as u32,
        joining_ticks,
    };
    Released { entity, row, cell, progress }
}

pub(super) fn adopt(
    population: &mut Population,
    costs: &mut Costs,
    entity: MovingEntity,
    origin: Origin,
    stays_until: Tick,
) {
    let client =
        ClientState { avatar: entity.avatar.map(Avatar::from_state), input_state: entity.input_state };
    let slot = population.add(entity.identity, &entity.words, client, origin);
    let entities = &mut population.entities;
    entities[slot].stays_until = stays_until;
    costs.inherit(entities.place_of(&entities[slot]).0, entity.cost_ns);
    entities.attachments_mut().set_joining_ticks(entity.identity.id, entity.joining_ticks);
}
