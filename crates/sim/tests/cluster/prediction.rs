//! Prediction, late inputs, and clients' clocks.

use crate::fixtures::balls::{ClientLink, Options, SpaceId, assert_sound, seconds};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

fn corrections(sim: &NetcodeSim) -> u64 {
    sim.bot_report().corrections
}

#[test]
fn ten_thousand_crossings_cause_no_correction_and_no_despawn() {
    let mut sim = NetcodeSim::new(4, far_clients(0, 0.0), |game| {
        // In pairs, each far above the last.
        game.avatar(|login| {
            let floor = f64::from(login.account.parse::<u32>().unwrap() / 2) * 100.0;
            Runner {
                0: Body(Position::new(-6.0, floor, 6.0), Angle(0.0), Teleports::default()),
                ..Runner::default()
            }
        });
    });
    let bots = [(); 24].map(|()| ScriptedBot::default());
    for (number, scripted) in bots.iter().enumerate() {
        scripted.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.85)).map(drop));
        sim.add_bot(&number.to_string(), scripted.clone());
    }
    assert!(sim.run_until(seconds(400.0), |cluster| cluster.handoffs().0 >= 10_000), "{:?}", sim.handoffs());

    assert_sound(&sim);
    assert_eq!((corrections(&sim), sim.handoffs().1), (0, 0));
    assert!(bots.iter().map(ScriptedBot::state).all(|it| it.leaves == 0 && it.scene.entities().count() == 2));
}

#[test]
fn loss_and_jitter_cause_no_correction() {
    for seed in 0..3 {
        let clients = ClientLink { delay: seconds(0.02)..seconds(0.09), loss: 0.25, duplication: 0.1 };
        let mut sim = NetcodeSim::new(4, Options { clients, ..far_clients(seed, 0.0) }, |_| {});
        let ada = sim.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.6)).map(drop));
        sim.wait(20.0);
        ada.once(|client| client.send_input(&HALT).map(drop));
        sim.wait(1.0);
        let client = sim.client(&ada);
        let predicted = client.predicted::<Body>(client.avatar().unwrap().controlled().unwrap()).unwrap();
        assert_eq!((*predicted, corrections(&sim)), (sim.get(ada.id), 0), "seed {seed}");
        assert!(sim.handoffs().0 > 15);
        sim.finish();
    }
}

#[test]
fn a_shove_is_one_correction_and_is_shown_over_several_frames() {
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |_| {});
    let ada = sim.join("ada");
    let id = ada.id;
    let frames = ada.record(Walk(Angle(0.0), 0.2), move |scene| Some(scene.get(id)?.position()));
    sim.wait(1.0);
    sim.act(id, |me| me.body.0.z += 3.0);
    sim.wait(1.5);

    let count = sim.client(&ada).corrections();
    let last = sim.client(&ada).last_correction();
    assert_eq!((count, last.map(|last| (last.entity, last.distance_m))), (1, Some((id, 3.0))));
    let frames = frames.read();
    let mut sideways = Vec::new();
    for pair in frames.windows(2).skip(2) {
        assert!((pair[1].x - pair[0].x - 0.2).abs() < 0.02, "the replay keeps its pace: {pair:?}");
        let moved = pair[1].z - pair[0].z;
        if moved != 0.0 {
            sideways.push(moved);
        }
    }
    assert!(sideways.len() >= 4 && sideways.iter().all(|moved| (0.0..0.8).contains(moved)), "{sideways:?}");
    assert_eq!(frames.last().unwrap().z, 13.0);
}

#[test]
fn a_flagged_teleport_is_shown_at_once_and_is_no_correction() {
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |_| {});
    let ada = sim.join("ada");
    let id = ada.id;
    let frames = ada.record(Walk(Angle(0.0), 0.2), move |scene| Some(scene.get(id)?.position().z));
    sim.wait(1.0);
    sim.act(id, |me| {
        me.body.0.z = 20.0;
        me.body.2.flag();
    });
    sim.wait(1.0);
    let mut seen = frames.read();
    seen.dedup();
    assert_eq!((seen, corrections(&sim)), (vec![10.0, 20.0], 0));
}

#[test]
fn a_travel_while_an_input_is_late_costs_no_step() {
    for goal_x in [-10.0, 10.0] {
        let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |_| {});
        let ada = sim.join("ada");
        let send = |sim: &mut NetcodeSim, input: Walk, seconds| {
            ada.once(move |client| client.send_input(&input).map(drop));
            sim.wait(seconds);
        };
        send(&mut sim, EAST, 0.25);
        sim.act(ada.id, move |me| me.cx.travel(SpaceId::OPEN, DVec3::new(goal_x, 0.0, 20.0)));
        sim.wait(0.15);
        send(&mut sim, EAST, 0.05);
        send(&mut sim, HALT, 1.0);
        assert_eq!((*sim.get::<Body>(ada.id).0, corrections(&sim)), (DVec3::new(goal_x + 0.5, 0.0, 20.0), 0));
        sim.finish();
    }
}

#[test]
fn a_burst_of_saved_up_inputs_gains_no_step_also_across_a_handoff_or_while_pushed() {
    for is_shoved in [false, true] {
        let mut sim = NetcodeSim::new(2, far_clients(0, 0.0), |_| {});
        let ada = sim.join("ada");
        let places = Log::default();
        let mut turns = 0;
        let log = places.clone();
        let first_owner = sim.owner(ada.id);
        sim.script(ada.id, move |me| {
            me.body.0.z += if is_shoved { 0.01 } else { 0.0 };
            log.push(me.body.0.x);
            true
        });
        // It sends twice its share, all in every sixth tick.
        ada.each_tick(move |client, _| {
            turns += 1;
            if turns % 6 == 0 {
                for _ in 0..12 {
                    client.send_input(&Walk(Angle(0.0), 0.25))?;
                }
            }
            Ok(())
        });
        sim.wait(10.0);
        let places = places.read();
        let steps = (places.last().unwrap() - places[0]) / 0.25;
        assert!((150.0..=(places.len() + 16) as f64).contains(&steps), "{steps} in {} ticks", places.len());
        assert!(places.windows(2).all(|pair| pair[1] - pair[0] <= 4.0 * 0.25));
        assert_eq!((first_owner, sim.owner(ada.id)), (0, 1));
    }
}

#[test]
fn a_clock_that_drifts_is_nudged_to_one_input_a_tick() {
    for client_clock_drift in [-0.03, 0.03] {
        let mut sim = NetcodeSim::new(1, Options { client_clock_drift, ..far_clients(0, 0.0) }, |_| {});
        let ada = sim.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.5)).map(drop));
        sim.wait(5.0);
        let before = sim.client(&ada).applied_inputs();
        sim.wait(40.0);
        let client = sim.client(&ada);
        assert!(
            (client.applied_inputs() - before).abs_diff(1200) <= 1,
            "by its own clock it would be 36 out"
        );
        assert!(
            client.unapplied_inputs() <= 5
                && client.present().unwrap().tick().0.abs_diff(client.tick().0) <= 1
        );
    }
}

#[test]
fn a_clock_that_jumps_is_jumped_back_and_sends_no_flood() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.0), |_| {});
    let ada = sim.join("ada");
    let moments = ada.record(HALT, |scene| Some(scene.moment()));
    sim.wait(1.0);
    let before = sim.client(&ada).applied_inputs();
    sim.jump_clock(ada.bot, seconds(1.5));
    sim.wait(1.0);

    let client = sim.client(&ada);
    let moments = moments.read();
    assert!((30..=36).contains(&(client.applied_inputs() - before)));
    assert!(client.present().unwrap().tick().0.abs_diff(client.tick().0) <= 1);
    assert!(moments.is_sorted() && (1..=3).contains(&client.tick().since(moments.last().unwrap().tick())));
    assert_eq!(sim.bot_report().disconnects, 0);
}
