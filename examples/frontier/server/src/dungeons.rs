//! Dungeons: a ring of towers, some wolves and a treasure, made anew for each party that finds none open.

use crate::economy::vault;
use std::f64::consts::TAU;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

const TREASURE: u32 = 100;
/// A tick that never comes. A dungeon's wolves do not wander, and its treasure does not expire.
const NEVER: u64 = u64::MAX;

/// What a dungeon is made of.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) towers: u32,
    pub(crate) wolves: u32,
    /// How long it stays open with nobody in it.
    pub(crate) empty_s: f64,
}

pub(crate) fn build(game: &mut Game, plan: Plan) {
    game.instance(Instancing::pinned().closes_after(plan.empty_s), move |new| generate(plan, new));
    entering_and_leaving(game);

    // Whatever is left goes to the vault, so the audit still balances once the rows are gone.
    game.on_close::<&Pile>(|cx, pile| cx.send(vault(), Gift(pile.gold)));
    let report_minted = |cx: &mut Context, minted: &Minted, is_keeper| {
        cx.send(vault(), Bequest { minted: minted.gold, is_keeper });
    };
    game.on_close::<(&Mind, &Minted)>(move |cx, (_, minted)| report_minted(cx, minted, false));
    game.on_close::<(&Stairs, &Minted)>(move |cx, (_, minted)| report_minted(cx, minted, true));
    game.on::<Bequest, (&mut Hoard, &mut Minted)>(|_, bequest, (mut hoard, mut minted)| {
        minted.gold += bequest.minted;
        hoard.dungeons += u64::from(bequest.is_keeper);
    });
    game.count_mail::<Bequest>(|bequest, sums| sums.add("gold_minted", bequest.minted));
    game.count::<Hoard>(|hoard, sums| sums.add("dungeons_closed", hoard.dungeons));
}

fn generate(Plan { towers, wolves, .. }: Plan, new: &mut NewInstance) -> Dungeon {
    for turn in 0..towers {
        let yaw = Angle((TAU * f64::from(turn) / f64::from(towers)) as f32);
        let position = Position(yaw.direction() * DUNGEON_RADIUS_M);
        new.spawn(Structure { site: Site { position, yaw, building: Building::Tower } });
    }
    for _ in 0..wolves {
        let position = Position::new(new.rng.range(2.0..12.0), 0.0, new.rng.range(-8.0..8.0));
        let mind = Mind { species: Species::Wolf, goal: *position, rests_until: NEVER, prey: None };
        new.spawn(Npc { motion: Motion::at(position), mind, ..Npc::default() });
    }
    new.spawn(Loot {
        pile: Pile { position: Position::new(15.0, 0.0, 0.0), gold: TREASURE, expires: NEVER },
    });
    Dungeon {
        stairs: Stairs(Position::new(-15.0, 0.0, 0.0)),
        minted: Minted { gold: TREASURE.into(), items: 0 },
    }
}

/// The guildmates who are near, nearest first.
fn party(cx: &Context, member: &Membership) -> Vec<EntityId> {
    let is_mate = |other: &Other| {
        other.get::<Membership>().is_some_and(|it| it.guild.is_some() && it.guild == member.guild)
    };
    cx.near(PARTY_M).into_iter().filter(is_mate).map(|mate| mate.id()).collect()
}

/// A guild shares a dungeon, and a player without a guild has their own.
fn key_of(cx: &Context, member: &Membership) -> String {
    member.guild.unwrap_or(cx.id()).to_string()
}

fn entering_and_leaving(game: &mut Game) {
    game.on_rpc::<Delve, &Membership>(|cx, _, member| {
        if cx.space() == SpaceId::OPEN {
            let mut knock = Knock(List::default());
            // Those for whom there is no room can follow by themselves.
            for player in [cx.id()].into_iter().chain(party(cx, member)) {
                _ = knock.0.push(Some(player));
            }
            cx.send(Recipient::keyed::<Dungeon>(&key_of(cx, member)), knock);
        }
    });
    game.on::<Knock, &Stairs>(|cx, knock, stairs| {
        for (player, place) in knock.0.iter().flatten().zip(0..) {
            cx.send(
                *player,
                Summons { space: cx.space(), at: *stairs.0 + DVec3::Z * 1.5 * f64::from(place) },
            );
        }
    });
    // It was closing, and the next knock opens another.
    game.on_bounce::<Knock, &Membership>(|cx, knock, member| {
        cx.send(Recipient::keyed::<Dungeon>(&key_of(cx, member)), knock)
    });
    game.on::<Summons, (&Motion, &mut WayBack)>(|cx, summons, (motion, mut way_back)| {
        if cx.space() == SpaceId::OPEN {
            way_back.0 = *motion.position;
            cx.travel(summons.space, summons.at);
        }
    });

    let go_up = |cx: &mut Context, way_back: &WayBack| {
        if cx.space() != SpaceId::OPEN {
            cx.travel(SpaceId::OPEN, way_back.0);
        }
    };
    game.on_rpc::<Surface, (&Membership, &WayBack)>(move |cx, _, (member, way_back)| {
        for mate in party(cx, member) {
            cx.send(mate, Retreat);
        }
        go_up(cx, way_back);
    });
    game.on::<Retreat, &WayBack>(move |cx, _, way_back| go_up(cx, way_back));
    game.on_close::<&WayBack>(go_up);
}
