//! The server of Frontier: a square kilometre of huts, wells, carts, deer and wolves, where players fight, loot,
//! trade, talk, keep guilds and go down dungeons. Nothing here knows how many zones run it.

mod animals;
mod animation;
mod carts;
mod dungeons;
mod economy;
mod fights;
mod footprints;
mod guilds;
mod reach;
mod shop;
mod talk;
mod timing;

pub use worldmesh_frontier_rules::Rambler;

use std::f64::consts::TAU;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{self as rules, *};

const STARTING_GOLD: u32 = 1000;

const VILLAGE_RADIUS_M: f64 = 40.0;
/// What stands around the middle of the map, where people start: each building with its x, z and yaw.
const VILLAGE: [(Building, f64, f64, f32); 6] = [
    (Building::Well, -12.0, 4.0, 0.4),
    (Building::Hut, -21.0, -6.0, 0.4),
    (Building::Hut, -7.0, -14.0, 5.9),
    (Building::Hut, -22.0, 13.0, 5.9),
    (Building::Hut, 16.0, 11.0, 2.7),
    (Building::Tower, 6.0, -11.0, 0.0),
];

/// How large a world is.
#[derive(Clone, Copy)]
struct Size {
    radius_m: f64,
    npcs: u32,
    structures: u32,
    carts: u32,
    /// How long loot lies before it goes to the vault.
    loot_s: f64,
    /// How often a guild pays the vault.
    tithe_s: f64,
    dungeon: dungeons::Plan,
    /// Whether the first structures, and the first cart, are the village's.
    has_village: bool,
}

const FULL: Size = Size {
    radius_m: MAP_RADIUS_M,
    npcs: 2000,
    structures: 950,
    carts: 50,
    loot_s: 60.0,
    tithe_s: 3600.0,
    dungeon: dungeons::Plan { towers: 24, wolves: 5, empty_s: 10.0 },
    has_village: true,
};
const SMALL: Size = Size {
    radius_m: 32.0,
    npcs: 12,
    structures: 4,
    carts: 2,
    loot_s: 2.0,
    tithe_s: 8.0,
    dungeon: dungeons::Plan { towers: 3, wolves: 1, empty_s: 1.0 },
    has_village: false,
};

/// Puts the game together.
pub fn build(game: &mut Game) {
    build_at(FULL, game);
}

/// The same game in a yard with small cells, where a few bots meet and cross borders all the time.
pub fn build_small(game: &mut Game) {
    build_at(SMALL, game);
    game.settings().cell_size_m = 16.0;
    game.settings().interest_radius_m = 24.0;
}

/// A bot for [`build_small`].
pub fn small_bot(number: u32) -> Rambler {
    Rambler::within(SMALL.radius_m, number).adventurer(true)
}

fn build_at(defaults: Size, game: &mut Game) {
    rules::declare(game);
    let npcs = game.setting("npcs", defaults.npcs, ..=500_000);
    let structures = game.setting("structures", defaults.structures, ..=500_000);
    let carts = game.setting("carts", defaults.carts, ..=500_000);
    let empty_s = game.setting("dungeon_empty_s", defaults.dungeon.empty_s, 0.0..=3600.0);
    let size =
        Size { npcs, structures, carts, dungeon: dungeons::Plan { empty_s, ..defaults.dungeon }, ..defaults };
    game.generate(move |world| generate(size, world));
    game.avatar(move |login| {
        let slots =
            std::array::from_fn(|slot| if slot < 4 { 1 + login.rng.below(ITEMS as u64) as u16 } else { 0 });
        Player {
            motion: Motion::at(start_position(size, login.account, &mut login.rng)),
            slots: Slots(slots),
            name: Name(Text::truncated(login.account)),
            purse: Purse { gold: STARTING_GOLD, ..Purse::default() },
            minted: Minted { gold: STARTING_GOLD.into(), items: slots.into_iter().map(u64::from).sum() },
            ..Player::default()
        }
    });
    game.predict::<Player, _, _>(rules::step);
    game.on_input::<Controls, &mut Fighter>(|_, controls, mut fighter| {
        fighter.awake |= controls.pace > 0.0;
    });
    animals::build(game, size.radius_m);
    carts::build(game);
    dungeons::build(game, size.dungeon);
    economy::build(game);
    fights::build(game, size.loot_s);
    guilds::build(game, size.tithe_s);
    shop::build(game);
    talk::build(game);
}

fn anywhere(Size { radius_m, .. }: Size, rng: &mut Rng) -> Position {
    Position::new(rng.range(-radius_m..radius_m), 0.0, rng.range(-radius_m..radius_m))
}

/// People start together by the middle, which is where a few equal zones meet. Bots spread the load over the map.
fn start_position(size: Size, account: &str, rng: &mut Rng) -> Position {
    if account.trim_start_matches('~').starts_with("bot") {
        anywhere(size, rng)
    } else {
        Position::new(rng.range(-12.0..-6.0), 0.0, rng.range(-8.0..-3.0))
    }
}

fn generate(size: Size, world: &mut Generator) {
    for _ in 0..size.npcs {
        let position = anywhere(size, &mut world.rng);
        let species = if world.rng.chance(0.25) { Species::Wolf } else { Species::Deer };
        let mind = Mind { species, goal: *position, rests_until: animals::FIRST_ACTIVE_TICK, prey: None };
        world.spawn(Npc { motion: Motion::at(position), mind, ..Npc::default() });
    }
    let mut village = VILLAGE.into_iter().filter(|_| size.has_village).map(|(building, x, z, yaw)| Site {
        position: Position::new(x, 0.0, z),
        yaw: Angle(yaw),
        building,
    });
    for _ in 0..size.structures {
        let mut position = anywhere(size, &mut world.rng);
        while size.has_village && position.length() < VILLAGE_RADIUS_M {
            position = anywhere(size, &mut world.rng);
        }
        let yaw = Angle(world.rng.range(0.0..TAU) as f32);
        let building = [Building::Hut, Building::Tower, Building::Well][world.rng.below(3) as usize];
        world.spawn(Structure { site: village.next().unwrap_or(Site { position, yaw, building }) });
    }
    let mut village_cart = size.has_village.then_some(Position::new(4.0, 0.0, 5.0));
    for _ in 0..size.carts {
        let motion = Motion::at(village_cart.take().unwrap_or(anywhere(size, &mut world.rng)));
        world.spawn(Cart { motion, ..Cart::default() });
    }
}

/// The files of its page.
pub fn page() -> impl Iterator<Item = (String, Vec<u8>)> {
    #[derive(rust_embed::Embed)]
    #[folder = "page"]
    struct Page;
    Page::iter().filter_map(|path| Some((path.to_string(), Page::get(&path)?.data.into())))
}
