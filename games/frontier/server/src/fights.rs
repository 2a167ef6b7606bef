//! Blows, bites and healing. Whoever falls drops loot, and gets up again where they are.

use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

const BLOW: u16 = 50;
const TICKS_BETWEEN_BLOWS: u64 = 8;
const BITE_REACH_M: f64 = 4.0;
const WELL_REACH_M: f64 = 10.0;

pub(crate) fn build(game: &mut Game, loot_s: f64) {
    let drop_loot = move |cx: &mut Context, motion: &Motion, gold: u32| {
        let expires = cx.tick().0 + (loot_s / cx.dt()) as u64;
        cx.spawn(Loot { pile: Pile { position: motion.position, gold, expires } });
    };

    game.on_rpc::<Attack, &mut Fighter>(|cx, attack, mut fighter| {
        if let Some(target) = attack.0.and_then(|id| cx.get(id)).filter(|_| cx.tick().0 >= fighter.ready_at) {
            fighter.ready_at = cx.tick().0 + TICKS_BETWEEN_BLOWS;
            cx.send(target.id(), Bite(BLOW));
        }
    });
    game.on::<Bite, (&Motion, &Mind, &mut Health, &mut Minted)>(
        move |cx, bite, (motion, _, mut health, mut minted)| {
            if falls(&mut health, bite) {
                let gold = 5 + cx.rng().below(20) as u32;
                minted.gold += u64::from(gold);
                drop_loot(cx, motion, gold);
            }
        },
    );
    game.on::<Bite, (&Motion, &Fighter, &mut Health, &mut Purse)>(
        move |cx, bite, (motion, fighter, mut health, mut purse)| {
            if fighter.awake && falls(&mut health, bite) {
                let gold = purse.gold / 50;
                purse.gold -= gold;
                drop_loot(cx, motion, gold);
            }
        },
    );
    game.on::<Heal, &mut Health>(|_, heal, mut health| health.0 = (health.0 + heal.0).min(Health::FULL.0));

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

fn falls(health: &mut Health, bite: Bite) -> bool {
    let falls = bite.0 >= health.0;
    *health = if falls { Health::FULL } else { Health(health.0 - bite.0) };
    falls
}

/// On average, which needs no timer and spreads the work over the ticks.
fn once_a_second(cx: &mut Context) -> bool {
    cx.rng().chance(cx.dt())
}
