//! What each client is shown, and P7: no byte of anything else.

use crate::fixtures::balls::{Game, Options, assert_sound, generated, seeded};
use crate::fixtures::netcode::*;

/// A wagon near the players, one 900 m away, and a beacon as far the other way.
fn landscape(game: &mut Game) {
    game.generate(|world| {
        world.spawn(wagon(5.0, 5.0));
        world.spawn(wagon(900.0, 5.0));
        world.spawn(Beacon { 0: at(-900.0, 5.0), ..Beacon::default() });
    });
}

#[track_caller]
fn assert_view(sim: &mut NetcodeSim, player: &Player, expected: [bool; 3]) {
    sim.wait(0.8);
    assert_eq!([1, 2, 3].map(|serial| sim.sees(player, generated(serial))), expected);
    sim.check_views();
    assert_sound(sim);
}

#[test]
fn groups_sets_and_the_camera_each_change_the_view_in_their_order_of_rank() {
    let mut sim = NetcodeSim::new(2, seeded(0), landscape);
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    let [near, far, beacon] = [1, 2, 3].map(generated);
    assert_view(&mut sim, &ada, [true, false, true]);

    for id in [near, beacon] {
        sim.act(id, |me| {
            me.groups.set(0, false).unwrap();
            me.groups.set(7, true).unwrap();
        });
    }
    assert_view(&mut sim, &ada, [false, false, false]);
    sim.act(ada.id, |me| me.sight.set_group(7, true).unwrap());
    assert_view(&mut sim, &ada, [true, false, true]);
    sim.act(far, |me| *me.groups = Groups::none());
    sim.act(ada.id, move |me| me.sight.set_relevant(far, true).unwrap());
    assert_view(&mut sim, &ada, [true, true, true]);
    sim.act(ada.id, move |me| {
        for id in [near, far, beacon] {
            me.sight.set_irrelevant(id, true).unwrap();
        }
    });
    assert_view(&mut sim, &ada, [false, false, false]);
    assert_view(&mut sim, &bob, [false, false, false]);

    for id in [near, far] {
        sim.act(id, |me| *me.groups = Groups::default());
    }
    sim.act(ada.id, |me| *me.sight = Sight::default());
    sim.act(ada.id, |me| me.sight.set_camera(Some(DVec3::new(880.0, 0.0, 0.0))));
    assert_view(&mut sim, &ada, [false, true, false]);
    assert!(sim.sees(&ada, ada.id) && !sim.sees(&ada, bob.id));
    sim.act(ada.id, |me| me.sight.set_camera(None));
    assert_view(&mut sim, &ada, [true, false, false]);
}

#[test]
fn what_is_relevant_at_any_distance_stays_in_view_over_borders_and_leaves_when_it_despawns() {
    let mut sim = NetcodeSim::new(4, seeded(0), landscape);
    let ada = sim.join("ada");
    sim.act(ada.id, |me| me.sight.set_relevant(generated(1), true).unwrap());
    for id in [1, 3].map(generated) {
        sim.script(id, |me| {
            *me.body.0 = Angle(me.cx.tick().0 as f32 * 0.03).direction() * 60.0;
            true
        });
    }
    // The gateway takes up their cells, and drops them again.
    for x in [500.0, 0.0, -500.0] {
        sim.act(ada.id, move |me| me.body.0.x = x);
        sim.wait(6.0);
    }
    assert!(ada.state().leaves == 0 && sim.handoffs().0 > 20, "{} leaves", ada.state().leaves);
    sim.clear_scripts();
    assert_view(&mut sim, &ada, [true, false, true]);
    for serial in [1, 3] {
        sim.act(generated(serial), |me| me.cx.despawn());
    }
    assert_view(&mut sim, &ada, [false; 3]);
}

#[test]
fn a_gateway_stops_being_fed_what_leaves_a_relevant_set() {
    let mut sim = NetcodeSim::new(2, seeded(0), landscape);
    let ada = sim.join("ada");
    let fed = [false, true, false].map(|relevant| {
        sim.act(ada.id, move |me| me.sight.set_relevant(generated(2), relevant).unwrap());
        sim.wait(1.5);
        sim.status().gateways[0].entities
    });
    assert_eq!(fed, [3, 4, 3]);
}

/// All that two players are sent, in a world whose hidden parts depend on `secret`.
fn sent(secret: u32) -> [Vec<Vec<u8>>; 2] {
    let mut sim = NetcodeSim::new(2, Options::instant(), |game| {
        game.generate(|world| {
            let hidden = || Wagon { 3: Groups::none(), ..wagon(4.0, 4.0) };
            _ = [wagon(5.0, 5.0), hidden(), hidden()].map(|wagon| world.spawn(wagon));
            world.spawn(Beacon { 3: Groups::none(), ..Beacon::default() });
        });
    });
    let players = [(); 2].map(|()| ScriptedBot::default());
    let bots = [0, 1].map(|index| sim.add_bot(&index.to_string(), players[index].clone()));
    for bot in bots {
        sim.take_received(bot);
    }
    sim.wait(1.0);
    let [outsider, insider] = bots.map(|bot| sim.cluster.client(bot).avatar().unwrap().id());
    sim.act(outsider, move |me| me.sight.set_irrelevant(generated(3), true).unwrap());
    sim.act(insider, move |me| me.sight.set_group(8, true).unwrap());
    sim.script(outsider, move |me| {
        // Its own sight and topics are no business of its client.
        me.sight.set_irrelevant(generated(100 + u64::from(secret)), me.cx.tick().0 % 2 == 0).unwrap();
        me.topics.set(Topic(secret.into()), true).unwrap();
        true
    });
    sim.script(insider, move |me| {
        me.sheet.secret += secret;
        true
    });
    sim.script(generated(1), move |me| {
        me.sheet.open = me.cx.tick().0 as u32 / 7;
        me.sheet.secret = secret * me.cx.tick().0 as u32;
        me.controller.0 = Some(insider).filter(|_| secret > 0 && me.cx.tick().0 % 20 < 10);
        me.groups.set(20 + u64::from(secret), secret > 0 && me.cx.tick().0 % 2 == 0).unwrap();
        true
    });
    for (serial, group) in [(2, 8), (3, 0), (4, 8)] {
        sim.script(generated(serial), move |me| {
            me.groups.set(group, secret > 0).unwrap();
            me.body.0.x = f64::from(secret * (me.cx.tick().0 % 40) as u32) / 40.0 - 3.0;
            me.cx.announce(20.0, Word(secret));
            me.cx.announce(20.0, Whisper(secret));
            true
        });
    }
    sim.wait(4.0);
    assert_sound(&sim);
    bots.map(|bot| sim.take_received(bot))
}

#[test]
fn hidden_entities_and_fields_make_no_difference_to_any_byte_that_a_client_is_sent() {
    let [outsider, insider] = sent(0);
    let [outsider_again, insider_again] = sent(9);
    assert!(outsider.len() > 140 && outsider == outsider_again);
    assert!(insider != insider_again, "one who may see them is sent them");
}

#[test]
fn in_full_snapshot_mode_everything_is_sent_whole_in_every_tick() {
    let mut sim = NetcodeSim::new(2, far_clients(0, 0.2), |game| {
        landscape(game);
        game.settings().full_snapshots = true;
    });
    let ada = sim.join("ada");
    ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.5)).map(drop));
    sim.wait(5.0);
    let client = sim.client(&ada);
    assert!(
        client.entities().count() == 3
            && client.entities().all(|seen| seen.is_whole() && seen.tick() == client.tick())
    );
    sim.finish();
}

#[test]
fn an_entity_stays_in_view_when_it_leaves_the_relevant_set_as_the_player_comes_near() {
    let mut sim = NetcodeSim::new(1, Options::default(), |game| {
        game.generate(|world| _ = world.spawn(wagon(900.0, 0.0)))
    });
    let ada = sim.join("ada");
    sim.act(ada.id, |me| me.sight.set_relevant(generated(1), true).unwrap());
    sim.wait(0.5);
    sim.act(ada.id, |me| {
        me.sight.set_relevant(generated(1), false).unwrap();
        me.body.0.x = 890.0;
    });
    sim.wait(1.0);
    assert!(sim.sees(&ada, generated(1)));
    sim.finish();
}
