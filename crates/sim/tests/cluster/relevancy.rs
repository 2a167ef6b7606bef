//! What each client is shown, and P7: no byte of anything else.

use crate::arena::*;
use crate::ground::{Game, Options, assert_sound, generated, seeded};

/// A wagon near the players, one 900 m away, and a beacon as far the other way.
fn landscape(game: &mut Game) {
    game.generate(|world| {
        world.spawn(wagon(5.0, 5.0));
        world.spawn(wagon(900.0, 5.0));
        world.spawn(Beacon { 0: at(-900.0, 5.0), ..Beacon::default() });
    });
}

#[track_caller]
fn assert_view(arena: &mut Arena, player: &Player, expected: [bool; 3]) {
    arena.wait(0.8);
    assert_eq!([1, 2, 3].map(|serial| arena.sees(player, generated(serial))), expected);
    arena.check_views();
    assert_sound(arena);
}

#[test]
fn groups_sets_and_the_camera_each_change_the_view_in_their_order_of_rank() {
    let mut arena = Arena::new(2, seeded(0), landscape);
    let [ada, bob] = ["ada", "bob"].map(|name| arena.join(name));
    let [near, far, beacon] = [1, 2, 3].map(generated);
    assert_view(&mut arena, &ada, [true, false, true]);

    for id in [near, beacon] {
        arena.act(id, |me| _ = (me.groups.set(0, false), me.groups.set(7, true)));
    }
    assert_view(&mut arena, &ada, [false, false, false]);
    arena.act(ada.id, |me| me.sight.set_group(7, true).unwrap());
    assert_view(&mut arena, &ada, [true, false, true]);
    arena.act(far, |me| *me.groups = Groups::none());
    arena.act(ada.id, move |me| me.sight.set_relevant(far, true).unwrap());
    assert_view(&mut arena, &ada, [true, true, true]);
    arena.act(ada.id, move |me| {
        [near, far, beacon].into_iter().for_each(|id| me.sight.set_irrelevant(id, true).unwrap())
    });
    assert_view(&mut arena, &ada, [false, false, false]);
    assert_view(&mut arena, &bob, [false, false, false]);

    [near, far].into_iter().for_each(|id| arena.act(id, |me| *me.groups = Groups::default()));
    arena.act(ada.id, |me| (*me.sight, ()) = (Sight::default(), ()));
    arena.act(ada.id, |me| me.sight.set_camera(Some(DVec3::new(880.0, 0.0, 0.0))));
    assert_view(&mut arena, &ada, [false, true, false]);
    assert!(arena.sees(&ada, ada.id) && !arena.sees(&ada, bob.id));
    arena.act(ada.id, |me| me.sight.set_camera(None));
    assert_view(&mut arena, &ada, [true, false, false]);
}

#[test]
fn what_is_relevant_at_any_distance_stays_in_view_over_borders_and_leaves_when_it_despawns() {
    let mut arena = Arena::new(4, seeded(0), landscape);
    let ada = arena.join("ada");
    arena.act(ada.id, |me| me.sight.set_relevant(generated(1), true).unwrap());
    for id in [1, 3].map(generated) {
        arena.direct(id, |me| (*me.body.0 = Angle(me.cx.tick().0 as f32 * 0.03).direction() * 60.0, true).1);
    }
    // The gateway takes up their cells, and drops them again.
    for x in [500.0, 0.0, -500.0] {
        arena.act(ada.id, move |me| me.body.0.x = x);
        arena.wait(6.0);
    }
    assert!(ada.strings().leaves == 0 && arena.handoffs().0 > 20, "{} leaves", ada.strings().leaves);
    arena.cut_all();
    assert_view(&mut arena, &ada, [true, false, true]);
    [1, 3].into_iter().for_each(|serial| arena.act(generated(serial), |me| me.cx.despawn()));
    assert_view(&mut arena, &ada, [false; 3]);
}

#[test]
fn a_gateway_stops_being_fed_what_leaves_a_relevant_set() {
    let mut arena = Arena::new(2, seeded(0), landscape);
    let ada = arena.join("ada");
    let fed = [false, true, false].map(|relevant| {
        arena.act(ada.id, move |me| me.sight.set_relevant(generated(2), relevant).unwrap());
        arena.wait(1.5);
        arena.status().gateways[0].entities
    });
    assert_eq!(fed, [3, 4, 3]);
}

/// All that two players are sent, in a world whose hidden parts depend on `secret`.
fn sent(secret: u32) -> [Vec<Vec<u8>>; 2] {
    let mut arena = Arena::new(2, Options::instant(), |game| {
        game.generate(|world| {
            let hidden = || Wagon { 3: Groups::none(), ..wagon(4.0, 4.0) };
            _ = [wagon(5.0, 5.0), hidden(), hidden()].map(|wagon| world.spawn(wagon));
            world.spawn(Beacon { 3: Groups::none(), ..Beacon::default() });
        });
    });
    let players = [(); 2].map(|()| Puppet::default());
    let bots = [0, 1].map(|index| arena.add_bot(&index.to_string(), players[index].clone()));
    bots.into_iter().for_each(|bot| _ = arena.take_received(bot));
    arena.wait(1.0);
    let [outsider, insider] = bots.map(|bot| arena.cluster.client(bot).avatar().unwrap().id());
    arena.act(outsider, move |me| me.sight.set_irrelevant(generated(3), true).unwrap());
    arena.act(insider, move |me| me.sight.set_group(8, true).unwrap());
    arena.direct(outsider, move |me| {
        // Its own sight and topics are no business of its client.
        me.sight.set_irrelevant(generated(100 + u64::from(secret)), me.cx.tick().0 % 2 == 0).unwrap();
        (me.topics.set(Topic(secret.into()), true).unwrap(), true).1
    });
    arena.direct(insider, move |me| (me.sheet.secret += secret, true).1);
    arena.direct(generated(1), move |me| {
        (me.sheet.open, me.sheet.secret) = (me.cx.tick().0 as u32 / 7, secret * me.cx.tick().0 as u32);
        me.driver.0 = Some(insider).filter(|_| secret > 0 && me.cx.tick().0 % 20 < 10);
        (me.groups.set(20 + u64::from(secret), secret > 0 && me.cx.tick().0 % 2 == 0).unwrap(), true).1
    });
    for (serial, group) in [(2, 8), (3, 0), (4, 8)] {
        arena.direct(generated(serial), move |me| {
            me.groups.set(group, secret > 0).unwrap();
            me.body.0.x = f64::from(secret * (me.cx.tick().0 % 40) as u32) / 40.0 - 3.0;
            me.cx.announce(20.0, Word(secret));
            me.cx.announce(20.0, Whisper(secret));
            true
        });
    }
    arena.wait(4.0);
    assert_sound(&arena);
    bots.map(|bot| arena.take_received(bot))
}

#[test]
fn hidden_entities_and_fields_make_no_difference_to_any_byte_that_a_client_is_sent() {
    let ([outsider, insider], [outsider_again, insider_again]) = (sent(0), sent(9));
    assert!(outsider.len() > 140 && outsider == outsider_again);
    assert!(insider != insider_again, "one who may see them is sent them");
}

#[test]
fn in_full_snapshot_mode_everything_is_sent_whole_in_every_tick() {
    let mut arena = Arena::new(2, far_clients(0, 0.2), |game| {
        landscape(game);
        game.settings().full_snapshots = true;
    });
    let ada = arena.join("ada");
    ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.5)).map(drop));
    arena.wait(5.0);
    let client = arena.client(&ada);
    assert!(
        client.entities().count() == 3
            && client.entities().all(|seen| seen.is_whole() && seen.tick() == client.tick())
    );
    arena.finish();
}

#[test]
fn an_entity_stays_in_view_when_it_leaves_the_relevant_set_as_the_player_comes_near() {
    let mut arena =
        Arena::new(1, Options::default(), |game| game.generate(|world| _ = world.spawn(wagon(900.0, 0.0))));
    let ada = arena.join("ada");
    arena.act(ada.id, |me| me.sight.set_relevant(generated(1), true).unwrap());
    arena.wait(0.5);
    arena.act(ada.id, |me| (me.sight.set_relevant(generated(1), false).unwrap(), me.body.0.x = 890.0).1);
    arena.wait(1.0);
    assert!(arena.sees(&ada, generated(1)));
    arena.finish();
}
