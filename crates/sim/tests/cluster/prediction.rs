//! Prediction, late inputs, and clients' clocks.

use crate::arena::*;
use crate::ground::{ClientLink, Options, SpaceId, assert_sound, seconds};
use crate::stage::Log;

fn corrections(arena: &Arena) -> u64 {
    arena.bot_report().corrections
}

#[test]
fn ten_thousand_crossings_cause_no_correction_and_no_despawn() {
    let mut arena = Arena::new(4, far_clients(0, 0.0), |game| {
        // In pairs, each far above the last.
        game.avatar(|login| {
            let floor = f64::from(login.account.parse::<u32>().unwrap() / 2) * 100.0;
            Runner {
                0: Body(Position::new(-6.0, floor, 6.0), Angle(0.0), Teleports::default()),
                ..Runner::default()
            }
        });
    });
    let puppets = [(); 24].map(|()| Puppet::default());
    for (number, puppet) in puppets.iter().enumerate() {
        puppet.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.85)).map(drop));
        arena.add_bot(&number.to_string(), puppet.clone());
    }
    assert!(
        arena.run_until(seconds(400.0), |cluster| cluster.handoffs().0 >= 10_000),
        "{:?}",
        arena.handoffs()
    );

    assert_sound(&arena);
    assert_eq!((corrections(&arena), arena.handoffs().1), (0, 0));
    assert!(puppets.iter().map(Puppet::strings).all(|it| it.leaves == 0 && it.scene.entities().count() == 2));
}

#[test]
fn loss_and_jitter_cause_no_correction() {
    for seed in 0..3 {
        let clients = ClientLink { delay: seconds(0.02)..seconds(0.09), loss: 0.25, duplication: 0.1 };
        let mut arena = Arena::new(4, Options { clients, ..far_clients(seed, 0.0) }, |_| {});
        let ada = arena.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.6)).map(drop));
        arena.wait(20.0);
        ada.once(|client| client.send_input(&HALT).map(drop));
        arena.wait(1.0);
        let client = arena.client(&ada);
        let predicted = client.predicted::<Body>(client.avatar().unwrap().controlled().unwrap()).unwrap();
        assert_eq!((*predicted, corrections(&arena)), (arena.get(ada.id), 0), "seed {seed}");
        assert!(arena.handoffs().0 > 15);
        arena.finish();
    }
}

#[test]
fn a_shove_is_one_correction_and_is_shown_over_several_frames() {
    let mut arena = Arena::new(2, far_clients(0, 0.0), |_| {});
    let ada = arena.join("ada");
    let id = ada.id;
    let frames = ada.film(Walk(Angle(0.0), 0.2), move |scene| Some(scene.get(id)?.position()));
    arena.wait(1.0);
    arena.act(id, |me| me.body.0.z += 3.0);
    arena.wait(1.5);

    let (count, last) = (arena.client(&ada).corrections(), arena.client(&ada).last_correction());
    assert_eq!((count, last.map(|last| (last.entity, last.distance_m))), (1, Some((id, 3.0))));
    let (frames, mut sideways) = (frames.read(), Vec::new());
    for pair in frames.windows(2).skip(2) {
        assert!((pair[1].x - pair[0].x - 0.2).abs() < 0.02, "the replay keeps its pace: {pair:?}");
        sideways.extend(Some(pair[1].z - pair[0].z).filter(|moved| *moved != 0.0));
    }
    assert!(sideways.len() >= 4 && sideways.iter().all(|moved| (0.0..0.8).contains(moved)), "{sideways:?}");
    assert_eq!(frames.last().unwrap().z, 13.0);
}

#[test]
fn a_flagged_teleport_is_shown_at_once_and_is_no_correction() {
    let mut arena = Arena::new(2, far_clients(0, 0.0), |_| {});
    let ada = arena.join("ada");
    let id = ada.id;
    let frames = ada.film(Walk(Angle(0.0), 0.2), move |scene| Some(scene.get(id)?.position().z));
    arena.wait(1.0);
    arena.act(id, |me| (me.body.0.z, ()) = (20.0, me.body.2.flag()));
    arena.wait(1.0);
    let mut seen = frames.read();
    seen.dedup();
    assert_eq!((seen, corrections(&arena)), (vec![10.0, 20.0], 0));
}

#[test]
fn a_travel_while_an_input_is_late_costs_no_step() {
    for goal_x in [-10.0, 10.0] {
        let mut arena = Arena::new(2, far_clients(0, 0.0), |_| {});
        let ada = arena.join("ada");
        let send = |arena: &mut Arena, input: Walk, seconds| {
            ada.once(move |client| client.send_input(&input).map(drop));
            arena.wait(seconds);
        };
        send(&mut arena, EAST, 0.25);
        arena.act(ada.id, move |me| me.cx.travel(SpaceId::OPEN, DVec3::new(goal_x, 0.0, 20.0)));
        arena.wait(0.15);
        send(&mut arena, EAST, 0.05);
        send(&mut arena, HALT, 1.0);
        assert_eq!(
            (*arena.get::<Body>(ada.id).0, corrections(&arena)),
            (DVec3::new(goal_x + 0.5, 0.0, 20.0), 0)
        );
        arena.finish();
    }
}

#[test]
fn a_hoarded_burst_gains_no_step_also_across_a_handoff_or_while_it_is_shoved() {
    for is_shoved in [false, true] {
        let mut arena = Arena::new(2, far_clients(0, 0.0), |_| {});
        let (ada, places, mut turns) = (arena.join("ada"), Log::default(), 0);
        let (log, first_owner) = (places.clone(), arena.owner(ada.id));
        arena.direct(ada.id, move |me| {
            me.body.0.z += if is_shoved { 0.01 } else { 0.0 };
            (log.push(me.body.0.x), true).1
        });
        // It sends twice its share, all in every sixth tick.
        ada.each_tick(move |client, _| {
            turns += 1;
            (0..12)
                .filter(|_| turns % 6 == 0)
                .try_for_each(|_| client.send_input(&Walk(Angle(0.0), 0.25)).map(drop))
        });
        arena.wait(10.0);
        let places = places.read();
        let steps = (places.last().unwrap() - places[0]) / 0.25;
        assert!((150.0..=(places.len() + 16) as f64).contains(&steps), "{steps} in {} ticks", places.len());
        assert!(places.windows(2).all(|pair| pair[1] - pair[0] <= 4.0 * 0.25));
        assert_eq!((first_owner, arena.owner(ada.id)), (0, 1));
    }
}

#[test]
fn a_clock_that_drifts_is_nudged_to_one_input_a_tick() {
    for client_clock_drift in [-0.03, 0.03] {
        let mut arena = Arena::new(1, Options { client_clock_drift, ..far_clients(0, 0.0) }, |_| {});
        let ada = arena.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.5)).map(drop));
        arena.wait(5.0);
        let before = arena.client(&ada).applied_inputs();
        arena.wait(40.0);
        let client = arena.client(&ada);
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
    let mut arena = Arena::new(1, far_clients(0, 0.0), |_| {});
    let ada = arena.join("ada");
    let moments = ada.film(HALT, |scene| Some(scene.moment()));
    arena.wait(1.0);
    let before = arena.client(&ada).applied_inputs();
    arena.jump_clock(ada.bot, seconds(1.5));
    arena.wait(1.0);

    let (client, moments) = (arena.client(&ada), moments.read());
    assert!((30..=36).contains(&(client.applied_inputs() - before)));
    assert!(client.present().unwrap().tick().0.abs_diff(client.tick().0) <= 1);
    assert!(moments.is_sorted() && (1..=3).contains(&client.tick().since(moments.last().unwrap().tick())));
    assert_eq!(arena.bot_report().disconnects, 0);
}
