//! Everything that players see and do, changed at random, in storms. The checkers check each view.

use crate::fixtures::balls::{Context, Game, Phase};
use crate::fixtures::netcode::*;
use worldmesh_sim::storm;

/// About once in every so many seconds.
fn now_and_then(cx: &mut Context, period_s: f64) -> bool {
    cx.rng().chance(cx.dt() / period_s)
}

fn anyone(cx: &mut Context) -> Option<EntityId> {
    let near = cx.near(20.0);
    near.get(cx.rng().below(near.len() as u64) as usize).map(|other| other.id())
}

fn random_changes(game: &mut Game) {
    game.settings().cell_size_m = 16.0;
    game.settings().interest_radius_m = 16.0;
    game.settings().rewind_s = 0.2;
    game.generate(|world| {
        for number in 0..12 {
            let body = at(world.rng.range(-40.0..40.0), world.rng.range(-40.0..40.0));
            _ = if number < 10 {
                world.spawn(Wagon { 0: body, ..Wagon::default() })
            } else {
                world.spawn(Beacon { 0: body, ..Beacon::default() })
            };
        }
    });
    game.system::<(&mut Body, &mut Attachment, &mut Groups)>(
        Phase::Act,
        |cx, (mut body, mut attachment, mut groups)| {
            if now_and_then(cx, 1.0) || body.0.length() > 50.0 {
                body.1 = Angle(Angle::towards(-body.0.x, -body.0.z).0 + cx.rng().range(-1.2..1.2) as f32);
            }
            if !cx.has::<Sight>() {
                let heading = body.1;
                step(&mut body, Walk(heading, 0.4));
            }
            if now_and_then(cx, 3.0) {
                *attachment =
                    Attachment { parent: anyone(cx).filter(|_| cx.rng().chance(0.4)), offset: Vec3::X };
            }
            if now_and_then(cx, 2.0) {
                groups.set(cx.rng().below(2), cx.rng().chance(0.6)).unwrap();
            }
        },
    );
    game.system::<&mut Controller>(Phase::Act, |cx, mut controller| {
        if now_and_then(cx, 2.0) {
            controller.0 = anyone(cx);
        }
        if now_and_then(cx, 2.0) {
            cx.insert(Fuse(cx.timer(0.5), 0));
        }
    });
    game.on_timer::<Fuse, ()>(|cx, ()| {
        cx.remove::<Fuse>();
        cx.announce(20.0, Word(0));
        cx.publish(Topic(1), Whisper(0));
    });
    game.system::<(&mut Sight, &mut Topics)>(Phase::Act, |cx, (mut sight, mut topics)| {
        let mut rng = cx.rng();
        let other = anyone(cx);
        match (rng.below(150), other) {
            (0, _) => sight.set_group(1, rng.chance(0.5)).unwrap(),
            (1, Some(other)) => _ = sight.set_relevant(other, true),
            (2, Some(other)) => _ = sight.set_irrelevant(other, true),
            (3, _) => sight.set_camera(Some(DVec3::X * rng.range(-80.0..80.0))),
            (4, _) => *sight = Sight::default(),
            (5, _) => topics.set(Topic(1), rng.chance(0.5)).unwrap(),
            _ => {}
        }
    });
}

#[test]
fn no_storm_breaks_a_promise_of_views_control_or_attachments() {
    let rules = netcode_rules(random_changes);
    let mut handoffs = 0;
    for seed in crate::fixtures::seeds::seeds(8) {
        let outcome = storm(&rules, seed, |_| {
            let scripted = ScriptedBot::default();
            scripted.each_tick(|client, _| {
                let walk = circling(client, 25.0, 0.4);
                let driven = client.controlled().find_map(|it| it.controlled());
                match driven {
                    Some(wagon) => client.send_input_to(wagon, &walk).map(drop),
                    None => client.send_input(&walk).map(drop),
                }
            });
            scripted
        });
        outcome.assert_sound();
        handoffs += outcome.handoffs;
    }
    assert!(handoffs > 100);
}
