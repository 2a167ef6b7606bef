//! The world's code, written as if for one server.

mod bot;

pub use bot::Bot;

use rules::*;
use worldmesh::prelude::*;

pub fn build(game: &mut Game) {
    declare(game);
    game.generate(plant_trees);
    game.avatar(|_| Player::default());
    game.on_input::<Walk, &mut Place>(|_, walk, mut place| step(&mut place, walk));
}

fn plant_trees(world: &mut Generator) {
    for _ in 0..30 {
        let x = world.rng.range(-EDGE_M..EDGE_M);
        let z = world.rng.range(-EDGE_M..EDGE_M);
        let mut tree = Tree::default();
        *tree.place.0 = DVec3::new(x, 0.0, z);
        world.spawn(tree);
    }
}
