//! Blows, shots, the veil and healing. Whoever falls drops loot, and gets up again where they are.

use crate::animation::{self, animate};
use crate::reach::within_reach;
use crate::talk::NEWS;
use crate::timing::once_a_second;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

const BLOW_DAMAGE: u16 = 50;
const SHOT_DAMAGE: u16 = 20;
const BODY_RADIUS_M: f64 = 0.5;
const TICKS_BETWEEN_BLOWS: u64 = 8;
const VEIL_S: f64 = 4.0;
/// The interest group of veiled players. Everything else is in group 0.
const VEILED_GROUP: u64 = 1;
const WELL_REACH_M: f64 = 10.0;

pub(crate) fn build(game: &mut Game, loot_s: f64) {
    attacks(game);
    wounds(game, loot_s);
    veil(game);
    animation::build(game);
}

/// Returns whether the fighter was ready to attack.
fn try_start_cooldown(cx: &Context, fighter: &mut Fighter) -> bool {
    let is_ready = cx.tick().0 >= fighter.ready_at;
    if is_ready {
        fighter.ready_at = cx.tick().0 + TICKS_BETWEEN_BLOWS;
    }
    is_ready
}

fn attacks(game: &mut Game) {
    game.on_rpc::<Attack, (&Motion, &mut Fighter, &mut Actions)>(
        |cx, attack, (motion, mut fighter, mut actions)| {
            if let Some(target) = within_reach(cx, motion, attack.0)
                && try_start_cooldown(cx, &mut fighter)
            {
                cx.send(target.id(), Bite(BLOW_DAMAGE));
                animate(cx, &mut actions, Action::Strike);
            }
        },
    );
    game.on_rpc::<Shoot, (&Motion, &Slots, &mut Fighter, &mut Actions)>(
        |cx, Shoot(aim), (motion, slots, mut fighter, mut actions)| {
            if !try_start_cooldown(cx, &mut fighter) {
                return;
            }
            // Everyone is where the shooter saw them, whichever zone they are in.
            let body_radius_m = |other: Other| other.get::<Health>().map(|_| BODY_RADIUS_M);
            let hit = cx.rewind(cx.seen()).raycast(*motion.position, aim.direction(), body_radius_m);
            if let Some(hit) = hit
                && let Some(catalogue) = cx.constant::<Catalogue>()
            {
                let worn = slots.0.iter().filter_map(|number| catalogue.item(*number));
                let bonus: u16 = worn.map(|item| u16::from(item.power)).sum();
                cx.send(hit.entity.id(), Bite(SHOT_DAMAGE + bonus));
            }
            let length_m = hit.map_or(SHOT_M, |hit| hit.distance_m.min(SHOT_M)) as f32;
            cx.announce(SHOT_M, Tracer { shooter: Some(cx.id()), aim, length_m });
            animate(cx, &mut actions, Action::Shoot);
        },
    );
}

fn wounds(game: &mut Game, loot_s: f64) {
    let drop_loot = move |cx: &mut Context, motion: &Motion, gold: u32| {
        let expires = cx.tick().0 + (loot_s / cx.dt()) as u64;
        cx.spawn(Loot { pile: Pile { position: motion.position, gold, expires } });
    };
    game.on::<Bite, (&Motion, &Mind, &mut Health, &mut Minted)>(
        move |cx, bite, (motion, _, mut health, mut minted)| {
            if take_damage(&mut health, bite) {
                let gold = 5 + cx.rng().below(20) as u32;
                minted.gold += u64::from(gold);
                drop_loot(cx, motion, gold);
            }
        },
    );
    game.on::<Bite, (&Motion, &Name, &Fighter, &mut Health, &mut Purse)>(
        move |cx, bite, (motion, name, fighter, mut health, mut purse)| {
            if fighter.awake && take_damage(&mut health, bite) {
                let gold = purse.gold / 50;
                purse.gold -= gold;
                drop_loot(cx, motion, gold);
                cx.publish(NEWS, Notice(Text::truncated(&format!("{} has fallen.", name.0))));
            }
        },
    );
    game.on::<Bite, (&mut Fighter, &mut Sight)>(|cx, _, (mut fighter, mut sight)| {
        if let Some(foe) = cx.get(cx.sender()).filter(|other| other.is::<Player>()) {
            if let Some(last_foe) = fighter.foe.replace(foe.id()) {
                _ = sight.set_relevant(last_foe, false);
            }
            sight.set_relevant(foe.id(), true).expect("there is one foe at a time");
        }
    });
    game.on::<Heal, &mut Health>(|_, heal, mut health| health.0 = (health.0 + heal.0).min(Health::FULL.0));
    game.system::<&Site>(Phase::Act, |cx, site| {
        if site.building == Building::Well && once_a_second(cx) {
            for player in cx.near(WELL_REACH_M).iter().filter(|other| other.is::<Player>()) {
                cx.send(player.id(), Heal(5));
            }
        }
    });
}

/// Returns whether that made it fall, in which case it is at full health again.
fn take_damage(health: &mut Health, bite: Bite) -> bool {
    let falls = bite.0 >= health.0;
    *health = if falls { Health::FULL } else { Health(health.0 - bite.0) };
    falls
}

fn set_veiled(groups: &mut Groups, sight: &mut Sight, veiled: bool) {
    groups.set(0, !veiled).expect("there are only two groups");
    groups.set(VEILED_GROUP, veiled).expect("there are only two groups");
    sight.set_group(VEILED_GROUP, veiled).expect("there are only two groups");
}

fn veil(game: &mut Game) {
    game.on_rpc::<Veil, (&mut Mana, &mut Actions, &mut Groups, &mut Sight)>(
        |cx, _, (mut mana, mut actions, mut groups, mut sight)| {
            if let Some(left) = mana.0.checked_sub(VEIL_COST) {
                mana.0 = left;
                cx.insert(Veiled { lifts: cx.timer(VEIL_S) });
                set_veiled(&mut groups, &mut sight, true);
                animate(cx, &mut actions, Action::Cast);
            }
        },
    );
    game.on_timer::<Veiled, (&mut Groups, &mut Sight)>(|cx, (mut groups, mut sight)| {
        cx.remove::<Veiled>();
        set_veiled(&mut groups, &mut sight, false);
    });
    game.system::<&mut Mana>(Phase::Settle, |cx, mut mana| {
        if *mana != Mana::default() && once_a_second(cx) {
            mana.0 = (mana.0 + 5).min(Mana::default().0);
        }
    });
}
