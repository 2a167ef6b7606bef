//! The ground that buildings stand on, which animals walk around. Each zone keeps it for the buildings that it sees.

use std::collections::HashMap;
use worldmesh::prelude::*;

/// A square metre of a space.
type Tile = (SpaceId, i64, i64);

#[derive(Default)]
pub(crate) struct Footprints {
    /// The tile in the middle of each building.
    middles: HashMap<EntityId, Tile>,
    /// How many buildings cover each tile.
    covered: HashMap<Tile, u32>,
}

/// A mirror's position is rounded to centimetres. Rounding every position so makes all zones agree.
fn tile(space: SpaceId, position: DVec3) -> Tile {
    let [x, _, z] = position.to_array().map(|metres| ((metres * 100.0).round() as i64).div_euclid(100));
    (space, x, z)
}

fn around((space, x, z): Tile) -> impl Iterator<Item = Tile> {
    (-2..=2).flat_map(move |east| (-2..=2).map(move |south| (space, x + east, z + south)))
}

impl Footprints {
    pub(crate) fn covers(&self, space: SpaceId, position: DVec3) -> bool {
        self.covered.contains_key(&tile(space, position))
    }

    fn add(&mut self, id: EntityId, middle: Tile) {
        self.middles.insert(id, middle);
        for tile in around(middle) {
            *self.covered.entry(tile).or_default() += 1;
        }
    }
}

impl Resource for Footprints {
    fn entity_added(&mut self, building: Resident) {
        self.add(building.id(), tile(building.space(), building.position()));
    }

    fn mirror_added(&mut self, building: Other) {
        self.add(building.id(), tile(building.space(), building.position()));
    }

    fn entity_removed(&mut self, id: EntityId) {
        for tile in self.middles.remove(&id).into_iter().flat_map(around) {
            if let Some(count) = self.covered.remove(&tile)
                && count > 1
            {
                self.covered.insert(tile, count - 1);
            }
        }
    }

    fn mirror_removed(&mut self, id: EntityId) {
        self.entity_removed(id);
    }
}
