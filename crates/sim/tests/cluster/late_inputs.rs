//! A late input changes no state. Only scenes and rewinds show the entity going on.

use crate::fixtures::balls::{Game, Phase, SpaceId, generated};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

const WALL_X: f64 = -8.0;
const START_X: f64 = -10.0;

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Shoot(Option<EntityId>, DVec3);

/// A wall, thinner than three steps, that the step knows nothing of. A wind writes the position in every tick.
fn walled(game: &mut Game) {
    game.on_input::<Walk, &mut Body>(|_, walk, mut body| {
        if (WALL_X..WALL_X + 0.6).contains(&body.0.x) {
            body.0.x -= f64::from(walk.1);
        }
    });
    game.system::<&mut Body>(Phase::Act, |_, mut body| body.0.z += 0.001);
}

/// Has a player walk east by `pace` in each tick, but hold `late` inputs in every ten back and send them together.
fn walk_in_bursts(player: &Player, pace: f32, late: u32) {
    let mut turn = 0;
    let mut owed = 0;
    player.each_tick(move |client, _| {
        turn += 1;
        owed += 1;
        while turn % 10 >= late && owed > 0 {
            client.send_input(&Walk(Angle(0.0), pace))?;
            owed -= 1;
        }
        Ok(())
    });
}

/// The x of an entity in each tick, as its own code has it.
fn track(sim: &NetcodeSim, id: EntityId) -> Log<f64> {
    let places = Log::default();
    let log = places.clone();
    sim.script(id, move |me| {
        log.push(me.body.0.x);
        true
    });
    places
}

fn moves(places: &[f64]) -> Vec<f64> {
    places.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
fn a_player_whose_inputs_pause_stays_before_a_wall_also_on_a_lossy_link() {
    for loss in [0.0, 0.3] {
        let mut sim = NetcodeSim::new(1, far_clients(0, loss), walled);
        let ada = sim.join("ada");
        let places = track(&sim, ada.id);
        // It stops sending with the wall one step ahead, and then while it pushes against it.
        for steps in [3, 60] {
            let mut left = steps;
            ada.each_tick(move |client, _| {
                if left > 0 && client.send_input(&EAST).is_ok() {
                    left -= 1;
                }
                Ok(())
            });
            sim.wait(4.0);
        }
        let farthest = places.read().into_iter().fold(f64::MIN, f64::max);
        assert_eq!((farthest, sim.get::<Body>(ada.id).0.x), (WALL_X - 0.5, WALL_X - 0.5), "loss {loss}");
        sim.finish();
    }
}

#[test]
fn a_player_that_a_wall_holds_back_is_not_drawn_in_it() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), walled);
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    ada.each_tick(|client, _| client.send_input(&EAST).map(drop));
    sim.wait(1.0);
    let id = ada.id;
    let frames = bob.record(HALT, move |scene| Some(scene.get(id)?.position().x));
    walk_in_bursts(&ada, 0.5, 3);
    sim.wait(2.0);
    let mut frames = frames.read();
    frames.dedup();
    assert_eq!(frames, [WALL_X - 0.5]);
}

#[test]
fn another_entitys_code_sees_only_positions_that_inputs_led_to() {
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |game| {
        game.generate(|world| _ = [-5.0, 5.0].map(|x| world.spawn(wagon(x, 10.0))));
    });
    let ada = sim.join("ada");
    let sightings = Log::default();
    // One is in the player's zone, and one sees its mirror.
    for watcher in [generated(1), generated(2)] {
        let log = sightings.clone();
        let id = ada.id;
        sim.script(watcher, move |me| {
            let other = me.cx.get(id).unwrap();
            log.push(other.position().x);
            log.push(other.get::<Body>().unwrap().0.x);
            true
        });
    }
    ada.once(|client| client.send_input(&EAST).map(drop));
    sim.wait(1.5);
    let mut sightings = sightings.read();
    sightings.dedup();
    assert_eq!(sightings, [START_X, START_X + 0.5]);
}

#[test]
fn when_inputs_stop_others_draw_three_more_steps_and_then_the_true_position() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), |_| {});
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    let id = ada.id;
    let frames = bob.record(HALT, move |scene| Some(scene.get(id)?.position().x));
    ada.once(|client| client.send_input(&EAST).map(drop));
    sim.wait(1.5);
    let frames = frames.read();
    let farthest = frames.iter().copied().fold(f64::MIN, f64::max);
    assert_eq!((farthest, frames.last()), (START_X + 4.0 * 0.5, Some(&(START_X + 0.5))));
    assert_eq!(sim.bot_report().corrections, 0);
    sim.finish();
}

#[test]
fn a_teleport_or_a_travel_ends_an_extrapolation() {
    let jumps: [fn(&mut ScriptCall<'_, '_, '_>); 2] = [
        |me| {
            me.body.0.0 = DVec3::new(-20.0, 0.0, 20.0);
            me.body.2.flag();
        },
        |me| me.cx.travel(SpaceId::OPEN, DVec3::new(-20.0, 0.0, 20.0)),
    ];
    for jump in jumps {
        let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), |_| {});
        let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
        let id = ada.id;
        let frames = bob.record(HALT, move |scene| Some(scene.get(id)?.position()));
        ada.once(|client| client.send_input(&EAST).map(drop));
        sim.wait(0.2);
        sim.act(id, jump);
        sim.wait(1.0);
        let mut after: Vec<_> = frames.read().into_iter().filter(|at| at.z == 20.0).map(|at| at.x).collect();
        after.dedup();
        assert_eq!(after, [-20.0]);
    }
}

#[test]
fn others_see_an_even_walk_through_up_to_three_late_ticks_and_over_a_border() {
    for late in 1..=3 {
        let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |_| {});
        let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
        walk_in_bursts(&ada, 0.15, late);
        sim.wait(1.0);
        let id = ada.id;
        let frames = bob.record(HALT, move |scene| Some(scene.get(id)?.position().x));
        let places = track(&sim, id);
        sim.wait(4.0);

        let stalls = moves(&places.read()).into_iter().filter(|moved| *moved == 0.0).count();
        assert!(stalls >= 11 * late as usize && sim.owner(id) == 1, "{stalls} inputs were late");
        let drawn = moves(&frames.read()[1..]);
        assert!(drawn.iter().all(|moved| (moved - 0.15).abs() < 0.02), "{late} late: {drawn:.2?}");
        sim.finish();
    }
}

#[test]
fn others_see_no_stutter_when_inputs_are_lost() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.15), |game| game.settings().interest_radius_m = 0.0);
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    ada.each_tick(|client, _| client.send_input(&EAST).map(drop));
    bob.each_tick(|_, _| Ok(()));
    sim.wait(5.0);
    let id = ada.id;
    let frames = bob.record(HALT, move |scene| Some(scene.get(id)?.position().x));
    let places = track(&sim, id);
    sim.wait(10.0);
    let uneven =
        |places: Vec<f64>| moves(&places).into_iter().filter(|moved| (moved - 0.5).abs() > 0.15).count();
    let in_state = uneven(places.read());
    let drawn = uneven(frames.read());
    assert!(in_state > 45 && drawn <= 6, "of 300 ticks, {in_state} were uneven, and {drawn} showed it");
}

#[test]
fn a_rewind_finds_a_late_player_and_its_rider_where_the_shooter_drew_them() {
    let errors = Log::default();
    let ahead = Log::default();
    let log = errors.clone();
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), move |game| {
        game.settings().rewind_s = 0.4;
        game.generate(|world| _ = world.spawn(wagon(START_X, 10.0)));
        game.on_rpc::<Shoot, ()>(move |cx, Shoot(target, drawn), ()| {
            let then = cx.rewind(cx.seen()).get(target.unwrap()).unwrap();
            log.push(then.position().distance(drawn));
            log.push(then.get::<Body>().unwrap().0.distance(drawn));
        });
    });
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    let id = ada.id;
    sim.act(generated(1), move |me| *me.attachment = Attachment { parent: Some(id), offset: Vec3::Y });
    walk_in_bursts(&ada, 0.1, 3);
    sim.wait(1.0);
    let log = ahead.clone();
    bob.each_tick(move |client, scene| {
        let newest = client.entity(id).unwrap();
        log.push(newest.extrapolated_position().x - newest.position().x);
        for target in [id, generated(1)] {
            client.call(&Shoot(Some(target), scene.get(target).unwrap().position()))?;
        }
        Ok(())
    });
    sim.wait(4.0);

    let errors = errors.read();
    let worst = errors.iter().copied().fold(0.0, f64::max);
    assert!(errors.len() > 400 && worst < 0.02 && sim.owner(id) == 1, "{worst} m in {}", errors.len());
    assert!(ahead.read().iter().filter(|ahead_m| **ahead_m > 0.25).count() >= 10);
}
