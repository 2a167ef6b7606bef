//! Events for one client, for those near, and for a topic.

use crate::arena::*;
use crate::ground::{Cell, ClientLink, Options, SpaceId, generated, seconds, seeded};

const NEWS: Topic = Topic(5);

fn crier(zones: usize, options: Options) -> Arena {
    Arena::new(zones, options, |game| game.generate(|world| _ = world.spawn(wagon(1.0, 1.0))))
}

/// Has the crier say the numbers from 0 to 299, one a tick.
fn count(arena: &Arena, say: impl Fn(&mut Me<'_, '_, '_>, u32) + Send + 'static) {
    arena.direct(generated(1), move |me| {
        say(me, me.sheet.secret);
        me.sheet.secret += 1;
        me.sheet.secret < 300
    });
}

#[test]
fn each_way_of_telling_reaches_a_player_who_keeps_crossing_exactly_once() {
    let ways: [fn(&mut Me<'_, '_, '_>, EntityId, Word); 3] = [
        |me, to, word| me.cx.tell_to(to, word),
        |me, _, word| me.cx.announce(20.0, word),
        |me, _, word| me.cx.publish(NEWS, word),
    ];
    for (seed, (way, delay_s)) in (0..).zip(ways.into_iter().flat_map(|way| [(way, 0.002), (way, 0.12)])) {
        let mut arena = crier(4, far_clients(seed, 0.1));
        let ada = arena.join("ada");
        arena.act(ada.id, |me| me.topics.set(NEWS, true).unwrap());
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
        arena.set_server_delay(seconds(0.0)..seconds(delay_s));
        arena.wait(1.0);
        let id = ada.id;
        count(&arena, move |me, number| way(me, id, Word(number)));
        arena.wait(13.0);

        let mut words = ada.strings().words.clone();
        assert!(delay_s > 0.1 || words.is_sorted());
        words.sort_unstable();
        assert_eq!(words, Vec::from_iter(0..300), "seed {seed}");
        assert!(arena.handoffs().0 > 15);
    }
}

#[test]
fn a_topic_outlasts_broken_links_and_reaches_only_its_listeners() {
    let mut arena = crier(4, seeded(0));
    let [ada, bob] = ["ada", "bob"].map(|name| arena.join(name));
    arena.act(ada.id, |me| me.topics.set(NEWS, true).unwrap());
    arena.act(bob.id, |me| me.topics.set(Topic::named("other"), true).unwrap());
    ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
    count(&arena, |me, number| me.cx.publish(NEWS, Word(number)));
    for _ in 0..40 {
        arena.wait(0.27);
        arena.break_links(0.15);
    }
    arena.wait(3.0);
    assert_eq!((ada.strings().words.clone(), bob.strings().words.len()), (Vec::from_iter(0..300), 0));
}

#[test]
fn an_announcement_reaches_only_those_in_earshot_who_may_see_its_sender() {
    let mut arena = crier(2, seeded(0));
    let players = ["near", "far", "deaf", "insider"].map(|name| arena.join(name));
    arena.act(players[1].id, |me| me.body.0.x = -15.0);
    arena.act(players[2].id, |me| me.sight.set_irrelevant(generated(1), true).unwrap());
    arena.act(players[3].id, |me| me.sight.set_group(9, true).unwrap());
    arena.wait(0.2);
    arena.act(generated(1), |me| me.cx.announce(15.0, Word(1)));
    arena.act(generated(1), |me| {
        me.cx.announce(15.0, Word(2));
        *me.groups = Groups::none();
        me.groups.set(9, true).unwrap();
    });
    arena.wait(0.2);
    arena.act(players[1].id, |me| me.cx.announce(1.0, Word(3)));
    arena.wait(0.5);
    assert_eq!(players.map(|it| it.strings().words.clone()), [vec![1], vec![3], vec![], vec![1, 2]]);
}

#[test]
fn unreliable_events_all_arrive_on_a_clean_link_and_never_twice_on_a_bad_one() {
    for (loss, expected) in [(0.0, 300..301), (0.3, 180..240)] {
        let clients = ClientLink { loss, duplication: 0.3, ..Options::default().clients };
        let mut arena = crier(4, Options { clients, ..seeded(0) });
        let ada = arena.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
        count(&arena, |me, number| me.cx.announce(20.0, Whisper(number)));
        arena.wait(11.0);
        let whispers = ada.strings().whispers.clone();
        assert!(
            whispers.windows(2).all(|pair| pair[0] < pair[1]) && expected.contains(&whispers.len()),
            "{whispers:?}"
        );
    }
}

#[test]
fn an_announcement_does_not_carry_beyond_the_view() {
    let mut arena = Arena::new(2, seeded(0), |game| {
        game.settings().interest_radius_m = 10.0;
        game.generate(|world| _ = world.spawn(wagon(1.0, 1.0)));
    });
    let players = ["near", "far"].map(|name| arena.join(name));
    arena.act(players[0].id, |me| me.body.0.x = 0.0);
    arena.wait(0.2);
    arena.act(generated(1), |me| me.cx.announce(20.0, Word(1)));
    arena.wait(0.5);
    assert_eq!(players.map(|it| it.strings().words.clone()), [vec![1], vec![]]);
}

#[test]
fn a_topic_reaches_a_player_in_a_new_zone_whose_links_come_up_one_at_a_time() {
    let mut arena = crier(2, seeded(0));
    let ada = arena.join("ada");
    arena.act(ada.id, |me| {
        me.topics.set(NEWS, true).unwrap();
        me.body.0.x = -15.0;
    });
    arena.wait(1.0);

    arena.add_zones(1);
    let (criers, newcomer) = (arena.entity(generated(1)).unwrap().zone, *arena.zones().last().unwrap());
    arena.cut(criers, newcomer);
    arena.cut(newcomer, criers);
    count(&arena, |me, number| me.cx.publish(NEWS, Word(number)));
    arena.wait(1.0);
    arena.pin(Cell { space: SpaceId::OPEN, x: -1, z: 0 }, newcomer).unwrap();
    arena.wait(10.0);
    assert!(!arena.zones.contains(&arena.entity(ada.id).unwrap().zone));
    assert!(ada.strings().words.len() < 300);
    arena.heal();
    arena.wait(8.0);
    assert_eq!(ada.strings().words.clone(), Vec::from_iter(0..300));
}
