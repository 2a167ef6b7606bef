//! What a scene shows of other entities, and its callbacks.

use crate::fixtures::balls::{ClientLink, Game, Options, generated, seconds};
use crate::fixtures::netcode::*;
use std::f32::consts::TAU;
use worldmesh_client::step;

const IT: fn() -> EntityId = || generated(1);

fn one_wagon(game: &mut Game) {
    game.generate(|world| _ = world.spawn(wagon(-12.0, 5.0)));
}

/// Has the wagon go east for this many ticks.
fn roll(sim: &NetcodeSim, step_m: f64, mut ticks: u32) {
    sim.script(IT(), move |me| {
        me.body.0.x += step_m;
        ticks -= 1;
        ticks > 0
    });
}

#[test]
fn a_walk_over_a_border_is_even_under_loss_and_ends_exactly_where_it_stops() {
    for seed in 0..3 {
        let mut sim = NetcodeSim::new(2, far_clients(seed, 0.2), one_wagon);
        let frames =
            sim.join("ada").record(HALT, |scene| Some((scene.moment(), scene.get(IT())?.position().x)));
        sim.wait(8.0);
        roll(&sim, 0.1, 240);
        sim.wait(10.0);

        let frames = frames.read();
        let moves: Vec<_> = frames.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
        let even = moves.iter().filter(|moved| (0.07..0.13).contains(*moved)).count();
        assert!(even >= 230 && moves.iter().all(|moved| *moved >= 0.0), "seed {seed}: {even} of {moves:?}");
        assert_eq!((frames[0].1, frames.last().unwrap().1, sim.owner(IT())), (-12.0, 12.0, 1));
        assert!(frames.iter().any(|(moment, _)| moment.fraction() > 0.0));
    }
}

#[test]
fn a_teleport_whose_packet_is_lost_does_not_slide() {
    for flagged in [true, false] {
        let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), one_wagon);
        let frames = sim.join("ada").record(HALT, |scene| Some(scene.get(IT())?.position().z));
        roll(&sim, 0.1, 90);
        sim.wait(1.0);
        let link = far_clients(0, 0.0).clients;
        sim.set_client_link(ClientLink { loss: 1.0, ..link.clone() });
        sim.act(IT(), move |me| {
            me.body.0.z = 25.0;
            if flagged {
                me.body.2.flag();
            }
        });
        sim.wait(0.02);
        sim.set_client_link(link);
        sim.wait(1.0);
        let between = frames.read().into_iter().filter(|z| ![5.0, 25.0].contains(z)).count();
        assert_eq!((between == 0, frames.read().last()), (flagged, Some(&25.0)));
    }
}

#[test]
fn the_delay_grows_with_jitter_and_shrinks_again() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), one_wagon);
    let ada = sim.join("ada");
    let mut delay_ms = |link: ClientLink, time_s| {
        sim.set_client_link(link);
        sim.wait(time_s);
        sim.client(&ada).delay().as_millis()
    };
    let calm = far_clients(0, 0.0).clients;
    let rough = ClientLink { delay: seconds(0.02)..seconds(0.12), loss: 0.1, duplication: 0.0 };
    let delays = [delay_ms(calm.clone(), 3.0), delay_ms(rough, 5.0), delay_ms(calm, 40.0)];
    assert!(delays[0] < 60 && (90..=270).contains(&delays[1]) && delays[2] < 60, "{delays:?}");
}

#[test]
fn angles_and_quaternions_go_the_short_way_and_a_game_can_choose_otherwise() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), one_wagon);
    let [usual, stepping] = ["ada", "bob"].map(|name| sim.join(name));
    stepping.state().scene.interpolate::<Sheet>(step);
    stepping
        .state()
        .scene
        .interpolate::<Body>(|from, _, _| Body(Position::new(0.0, 7.0, 0.0), from.1, from.2));
    let [usual, stepping] = [usual, stepping].map(|player| {
        player.record(HALT, |scene| {
            scene.get(IT()).map(|it| (*it.get::<Body>().unwrap(), *it.get::<Sheet>().unwrap()))
        })
    });
    sim.script(IT(), |me| {
        me.sheet.open += 1;
        me.sheet.level = me.sheet.open as f32;
        me.body.1 = Angle(me.sheet.level);
        me.sheet.turn = Quat::from_rotation_y(me.sheet.level);
        true
    });
    sim.wait(2.0);

    for (body, sheet) in usual.read() {
        let apart = |a: f32, b: f32| (a - b).rem_euclid(TAU).min((b - a).rem_euclid(TAU));
        assert!(apart(body.1.0, sheet.level) < 0.001, "{body:?} {sheet:?}");
        assert!(sheet.turn.angle_between(Quat::from_rotation_y(sheet.level)) < 0.01);
        assert_eq!(sheet.open, sheet.level as u32, "an integer steps");
    }
    assert!(usual.read().iter().filter(|(_, sheet)| sheet.level.fract() > 0.0).count() > 40);
    assert!(stepping.read().iter().all(|(_, sheet)| sheet.level.fract() == 0.0));
    assert!(stepping.read().iter().filter(|(body, _)| body.0.y == 7.0).count() > 40);
}

#[test]
fn an_entity_that_is_sent_seldom_glides() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), one_wagon);
    let frames = sim.join("ada").record(HALT, |scene| Some(scene.get(IT())?.position().x));
    sim.script(IT(), |me| {
        me.body.0.x += if me.cx.tick().0 % 10 == 0 { 1.0 } else { 0.0 };
        me.body.0.x < 0.0
    });
    sim.wait(6.0);
    let frames = frames.read();
    let mut moves =
        frames.windows(2).filter(|pair| (-9.0..-1.0).contains(&pair[0])).map(|pair| pair[1] - pair[0]);
    assert!(moves.all(|moved| (0.05..0.15).contains(&moved)) && frames.last() == Some(&0.0), "{frames:.2?}");
}

#[test]
fn callbacks_tell_of_a_spawn_each_change_a_hide_a_return_and_a_despawn() {
    let mut sim = NetcodeSim::new(2, Options::default(), one_wagon);
    let ada = ScriptedBot::default();
    {
        let scene = &mut ada.state().scene;
        scene.on_spawn::<Wagon>(|notes, it| notes.push(format!("spawn at {}", it.position().x)));
        scene.on_hide::<Wagon>(|notes, _| notes.push("hide".to_owned()));
        scene.on_show::<Wagon>(|notes, it| notes.push(format!("show at {}", it.position().x)));
        scene.on_despawn::<Wagon>(|notes, _| notes.push("despawn".to_owned()));
        scene.on_spawn::<Beacon>(|notes, _| notes.push("a beacon".to_owned()));
        scene.on_change::<Fuse>(|notes, _, old, new| {
            notes.push(format!("{:?}", [old, new].map(|it| it.map(|it| it.1))))
        });
    }
    sim.add_bot("ada", ada.clone());
    sim.wait(1.0);
    let script: [fn(&mut ScriptCall<'_, '_, '_>); 7] = [
        |me| me.cx.insert(Fuse(Timer::OFF, 1)),
        |me| me.cx.insert(Fuse(Timer::OFF, 2)),
        |me| me.body.0.x = 5.0,
        |me| me.cx.remove::<Fuse>(),
        |me| *me.groups = Groups::none(),
        |me| {
            *me.groups = Groups::default();
            me.body.0.x = 6.0;
        },
        |me| me.cx.despawn(),
    ];
    for act in script {
        sim.act(IT(), act);
        sim.wait(0.6);
    }
    assert_eq!(ada.state().notes.last().unwrap(), "hide");
    sim.wait(0.7);
    let expected =
        "spawn at -12|[None, Some(1)]|[Some(1), Some(2)]|[Some(2), None]|hide|show at 6|hide|despawn";
    assert_eq!(ada.state().notes.join("|"), expected);
}

#[test]
fn a_resume_hides_only_what_has_gone_meanwhile() {
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |game| {
        game.generate(|world| _ = [-12.0, -14.0].map(|x| world.spawn(wagon(x, 5.0))));
    });
    let ada = sim.join("ada");
    {
        let scene = &mut ada.state().scene;
        scene.on_hide::<Runner>(|notes, _| notes.push("the avatar".to_owned()));
        scene.on_hide::<Wagon>(|notes, it| notes.push(format!("the wagon at {}", it.position().x)));
    }
    sim.wait(1.0);
    let old = sim.gateways()[0];
    sim.add_gateway();
    sim.crash(old);
    sim.act(IT(), |me| me.cx.despawn());
    sim.wait(6.0);
    assert_eq!(sim.bot_report().resumes, 1);
    assert_eq!(ada.state().notes, ["the wagon at -12"]);
}

#[test]
fn a_reference_to_an_entity_out_of_view_is_absent_and_resolves_later() {
    let mut sim = NetcodeSim::new(2, Options::default(), |game| {
        one_wagon(game);
        game.generate(|world| _ = world.spawn(wagon(80.0, 5.0)));
    });
    let frames = sim.join("ada").record(HALT, |scene| {
        let it = scene.get(IT())?;
        it.get::<Sheet>()?.friend.map(|friend| it.resolve(Some(friend)).map(|friend| friend.position().x))
    });
    sim.act(IT(), |me| me.sheet.friend = Some(generated(2)));
    sim.wait(0.5);
    sim.act(generated(2), |me| me.body.0.x = 20.0);
    sim.wait(0.5);
    let mut frames = frames.read();
    frames.dedup();
    assert_eq!(frames, [None, Some(20.0)]);
}
