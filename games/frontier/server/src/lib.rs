//! The server of Frontier: a square kilometre of huts, wells, deer and wolves, where players fight, loot and
//! trade. Nothing here knows how many zones run it.

mod economy;
mod fights;

pub use worldmesh_frontier_rules::Rambler;

use std::f64::consts::TAU;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{self as rules, *};

const NPC_SPEED_M_PER_S: f64 = 2.5;
const WANDER_M: f64 = 40.0;
/// A new world's animals rest until about this tick.
const DAWN: u64 = 90;
const STARTING_GOLD: u32 = 1000;

/// How large a world is.
#[derive(Clone, Copy)]
struct Size {
    radius_m: f64,
    npcs: u32,
    structures: u32,
    /// How long loot lies before it goes to the vault.
    loot_s: f64,
}

const FULL: Size = Size { radius_m: MAP_RADIUS_M, npcs: 2000, structures: 1000, loot_s: 60.0 };
const SMALL: Size = Size { radius_m: 32.0, npcs: 12, structures: 4, loot_s: 2.0 };

/// Puts the game together.
pub fn build(game: &mut Game) {
    build_at(FULL, game);
}

/// The same game in a yard with small cells, where a few bots meet and cross borders all the time.
pub fn build_small(game: &mut Game) {
    build_at(SMALL, game);
    (game.settings().cell_size_m, game.settings().interest_radius_m) = (16.0, 24.0);
}

/// A bot for [`build_small`].
pub fn small_bot(number: u32) -> Rambler {
    Rambler::within(SMALL.radius_m, number)
}

fn build_at(size: Size, game: &mut Game) {
    rules::declare(game);
    game.generate(move |world| generate(size, world));
    game.avatar(move |login| {
        let slots = std::array::from_fn(|slot| if slot < 4 { 1 + login.rng.below(40) as u16 } else { 0 });
        Player {
            motion: Motion { position: anywhere(size, &mut login.rng), yaw: Angle(0.0) },
            slots: Slots(slots),
            name: Name(Text::truncated(login.account)),
            purse: Purse { gold: STARTING_GOLD, ..Purse::default() },
            minted: Minted { gold: STARTING_GOLD.into(), items: slots.into_iter().map(u64::from).sum() },
            ..Player::default()
        }
    });
    game.on_input::<Controls, (&mut Motion, &mut Fighter)>(|_, controls, (mut motion, mut fighter)| {
        rules::step(&mut motion, controls);
        fighter.awake = true;
    });
    game.system::<(&mut Motion, &mut Mind)>(Phase::Act, move |cx, animal| wander(size, cx, animal));
    fights::build(game, size.loot_s);
    economy::build(game);
}

fn anywhere(Size { radius_m, .. }: Size, rng: &mut Rng) -> Position {
    Position::new(rng.range(-radius_m..radius_m), 0.0, rng.range(-radius_m..radius_m))
}

fn generate(size: Size, world: &mut Generator) {
    for _ in 0..size.npcs {
        let position = anywhere(size, &mut world.rng);
        let species = if world.rng.chance(0.25) { Species::Wolf } else { Species::Deer };
        let mind = Mind { species, goal: *position, rests_until: DAWN };
        world.spawn(Npc { motion: Motion { position, yaw: Angle(0.0) }, mind, ..Npc::default() });
    }
    for _ in 0..size.structures {
        let (position, yaw) = (anywhere(size, &mut world.rng), Angle(world.rng.range(0.0..TAU) as f32));
        let building = [Building::Hut, Building::Tower, Building::Well][world.rng.below(3) as usize];
        world.spawn(Structure { site: Site { position, yaw, building } });
    }
}

fn wander(size: Size, cx: &mut Context, (mut motion, mut mind): (Mut<Motion>, Mut<Mind>)) {
    if cx.tick().0 >= mind.rests_until && walk_towards(&mut motion, mind.goal, NPC_SPEED_M_PER_S * cx.dt()) {
        let mut rng = cx.rng();
        let way = Angle(rng.range(0.0..TAU) as f32).direction() * rng.range(5.0..WANDER_M);
        mind.goal = (mind.goal + way).clamp(DVec3::splat(-size.radius_m), DVec3::splat(size.radius_m));
        mind.rests_until = cx.tick().0 + rng.below(150);
    }
}
