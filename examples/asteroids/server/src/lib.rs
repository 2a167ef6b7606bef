//! The server of Asteroids: ships shoot drifting rocks and each other, in a cube. Nothing here knows how many zones
//! run it, and a bullet or a ship meets what is across a border as it meets anything else.

mod scores;
mod ships;

pub use worldmesh_asteroids_rules::Pilot;

use worldmesh::prelude::*;
use worldmesh_asteroids_rules::{self as rules, *};

/// Puts the game together.
pub fn build(game: &mut Game) {
    build_at(game, 1000.0, 2000, 250.0);
}

/// The same game in a box, where a few bots meet and cross borders all the time.
pub fn build_small(game: &mut Game) {
    build_at(game, 160.0, 16, 80.0);
}

fn build_at(game: &mut Game, size_m: f64, asteroids: u32, radius_m: f64) {
    rules::declare(game);
    let level = Level { size_m: game.setting(Level::SETTING, size_m, 100.0..=100_000.0) };
    let asteroids = game.setting("asteroids", asteroids, ..=500_000);
    let radius_m = game.setting("relevancy_radius_m", radius_m, 0.0..=2000.0);
    let settings = game.settings();
    settings.cell_size_m = (level.size_m / 8.0).min(250.0).max(radius_m / 16.0);
    settings.interest_radius_m = radius_m;

    game.generate(move |world| {
        for _ in 0..asteroids {
            let asteroid = new_asteroid(level, &mut world.rng);
            world.spawn(asteroid);
        }
    });
    game.system::<&mut Drift>(Phase::Act, move |_, mut drift| {
        let Drift { position, rotation, velocity, spin, .. } = &mut *drift;
        level.drift(position, velocity);
        *rotation = (*rotation * *spin).normalize();
    });
    game.on::<Hit, (&mut Drift, &mut Rock)>(move |cx, Hit(shooter), (mut drift, mut rock)| {
        let Asteroid(new_drift, new_rock) = new_asteroid(level, &mut cx.rng());
        *drift = Drift { jumps: drift.jumps, ..new_drift };
        *rock = new_rock;
        drift.jumps.flag();
        if let Some(shooter) = shooter {
            cx.send(shooter, Point);
        }
    });
    ships::build(game, level);
    scores::build(game);
}

fn new_asteroid(level: Level, rng: &mut Rng) -> Asteroid {
    let velocity = random_vector(rng, 0.2);
    let spin = Quat::from_scaled_axis(random_vector(rng, 0.02));
    let drift = Drift { position: level.anywhere(rng), velocity, spin, ..Drift::default() };
    Asteroid(drift, Rock(rng.range(3.0..LARGEST_M) as f32))
}

/// Each coordinate is between `-limit` and `limit`.
fn random_vector(rng: &mut Rng, limit: f64) -> Vec3 {
    let mut coordinate = || rng.range(-limit..limit) as f32;
    Vec3::new(coordinate(), coordinate(), coordinate())
}

/// The files of its page.
pub fn page() -> impl Iterator<Item = (String, Vec<u8>)> {
    #[derive(rust_embed::Embed)]
    #[folder = "page"]
    struct Page;
    Page::iter().filter_map(|path| Some((path.to_string(), Page::get(&path)?.data.into())))
}
