//! The server of Frontier: a square kilometre of huts, wells, deer and wolves. Nothing here knows how many
//! zones run it.

pub use worldmesh_frontier_rules::Rambler;

use std::f64::consts::TAU;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{self as rules, *};

const NPCS: u32 = 2000;
const STRUCTURES: u32 = 1000;
const NPC_SPEED_M_PER_S: f64 = 2.5;
const WANDER_M: f64 = 40.0;
const BITE_REACH_M: f64 = 4.0;
const WELL_REACH_M: f64 = 10.0;

/// Puts the game together.
pub fn build(game: &mut Game) {
    rules::declare(game);
    game.generate(generate);
    game.avatar(|login| Player {
        motion: Motion { position: anywhere(&mut login.rng), yaw: Angle(0.0) },
        health: Health::FULL,
        slots: Slots(std::array::from_fn(|slot| if slot < 3 { 1 + login.rng.below(40) as u16 } else { 0 })),
        name: Name(Text::truncated(login.account)),
    });

    game.on_input::<Controls, &mut Motion>(|_, controls, mut motion| rules::step(&mut motion, controls));
    game.on::<Bite, &mut Health>(|_, bite, mut health| health.0 = health.0.saturating_sub(bite.0).max(1));
    game.on::<Heal, &mut Health>(|_, heal, mut health| health.0 = (health.0 + heal.0).min(Health::FULL.0));

    game.system::<(&mut Motion, &mut Mind)>(Phase::Act, wander);
    game.system::<&Mind>(Phase::Act, |cx, mind| {
        if mind.species == Species::Wolf
            && once_a_second(cx)
            && let Some(prey) = cx.near(BITE_REACH_M).iter().find(|other| other.is::<Player>())
        {
            cx.send(prey.id(), Bite(10));
        }
    });
    game.system::<&Site>(Phase::Act, |cx, site| {
        if site.building == Building::Well && once_a_second(cx) {
            for player in cx.near(WELL_REACH_M).iter().filter(|other| other.is::<Player>()) {
                cx.send(player.id(), Heal(5));
            }
        }
    });
}

fn anywhere(rng: &mut Rng) -> Position {
    Position::new(rng.range(-MAP_RADIUS_M..MAP_RADIUS_M), 0.0, rng.range(-MAP_RADIUS_M..MAP_RADIUS_M))
}

fn generate(world: &mut Generator) {
    for _ in 0..NPCS {
        let position = anywhere(&mut world.rng);
        let species = if world.rng.chance(0.25) { Species::Wolf } else { Species::Deer };
        let mind = Mind { species, goal: *position, rests_until: 0 };
        world.spawn(Npc { motion: Motion { position, yaw: Angle(0.0) }, health: Health::FULL, mind });
    }
    for _ in 0..STRUCTURES {
        let (position, yaw) = (anywhere(&mut world.rng), Angle(world.rng.range(0.0..TAU) as f32));
        let building = [Building::Hut, Building::Tower, Building::Well][world.rng.below(3) as usize];
        world.spawn(Structure { site: Site { position, yaw, building } });
    }
}

/// On average, which needs no timer and spreads the work over the ticks.
fn once_a_second(cx: &mut Context) -> bool {
    cx.rng().chance(cx.dt())
}

fn wander(cx: &mut Context, (mut motion, mut mind): (Mut<Motion>, Mut<Mind>)) {
    if cx.tick().0 >= mind.rests_until && walk_towards(&mut motion, mind.goal, NPC_SPEED_M_PER_S * cx.dt()) {
        let mut rng = cx.rng();
        let way = Angle(rng.range(0.0..TAU) as f32).direction() * rng.range(5.0..WANDER_M);
        mind.goal = (mind.goal + way).clamp(DVec3::splat(-MAP_RADIUS_M), DVec3::splat(MAP_RADIUS_M));
        mind.rests_until = cx.tick().0 + rng.below(150);
    }
}
