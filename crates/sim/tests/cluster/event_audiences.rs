//! Events for one client, for those near, and for a topic.

use crate::fixtures::balls::{Cell, ClientLink, Options, SpaceId, generated, seconds, seeded};
use crate::fixtures::netcode::*;

const NEWS: Topic = Topic(5);

fn with_announcer(zones: usize, options: Options) -> NetcodeSim {
    NetcodeSim::new(zones, options, |game| game.generate(|world| _ = world.spawn(wagon(1.0, 1.0))))
}

/// Has the announcer say the numbers from 0 to 299, one a tick.
fn count(sim: &NetcodeSim, say: impl Fn(&mut ScriptCall<'_, '_, '_>, u32) + Send + 'static) {
    sim.script(generated(1), move |me| {
        say(me, me.sheet.secret);
        me.sheet.secret += 1;
        me.sheet.secret < 300
    });
}

#[test]
fn each_way_of_sending_an_event_reaches_a_player_who_keeps_crossing_exactly_once() {
    let ways: [fn(&mut ScriptCall<'_, '_, '_>, EntityId, Word); 3] = [
        |me, to, word| me.cx.tell_to(to, word),
        |me, _, word| me.cx.announce(20.0, word),
        |me, _, word| me.cx.publish(NEWS, word),
    ];
    for (seed, (way, delay_s)) in (0..).zip(ways.into_iter().flat_map(|way| [(way, 0.002), (way, 0.12)])) {
        let mut sim = with_announcer(4, far_clients(seed, 0.1));
        let ada = sim.join("ada");
        sim.act(ada.id, |me| me.topics.set(NEWS, true).unwrap());
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
        sim.set_server_delay(seconds(0.0)..seconds(delay_s));
        sim.wait(1.0);
        let id = ada.id;
        count(&sim, move |me, number| way(me, id, Word(number)));
        sim.wait(13.0);

        let mut words = ada.state().words.clone();
        assert!(delay_s > 0.1 || words.is_sorted());
        words.sort_unstable();
        assert_eq!(words, Vec::from_iter(0..300), "seed {seed}");
        assert!(sim.handoffs().0 > 15);
    }
}

#[test]
fn a_topic_outlasts_broken_links_and_reaches_only_its_listeners() {
    let mut sim = with_announcer(4, seeded(0));
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    sim.act(ada.id, |me| me.topics.set(NEWS, true).unwrap());
    sim.act(bob.id, |me| me.topics.set(Topic::named("other"), true).unwrap());
    ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
    count(&sim, |me, number| me.cx.publish(NEWS, Word(number)));
    for _ in 0..40 {
        sim.wait(0.27);
        sim.break_links(0.15);
    }
    sim.wait(3.0);
    assert_eq!((ada.state().words.clone(), bob.state().words.len()), (Vec::from_iter(0..300), 0));
}

#[test]
fn an_announcement_reaches_only_those_in_range_who_may_see_its_sender() {
    let mut sim = with_announcer(2, seeded(0));
    let players = ["near", "far", "deaf", "insider"].map(|name| sim.join(name));
    sim.act(players[1].id, |me| me.body.0.x = -15.0);
    sim.act(players[2].id, |me| me.sight.set_irrelevant(generated(1), true).unwrap());
    sim.act(players[3].id, |me| me.sight.set_group(9, true).unwrap());
    sim.wait(0.2);
    sim.act(generated(1), |me| me.cx.announce(15.0, Word(1)));
    sim.act(generated(1), |me| {
        me.cx.announce(15.0, Word(2));
        *me.groups = Groups::none();
        me.groups.set(9, true).unwrap();
    });
    sim.wait(0.2);
    sim.act(players[1].id, |me| me.cx.announce(1.0, Word(3)));
    sim.wait(0.5);
    assert_eq!(players.map(|it| it.state().words.clone()), [vec![1], vec![3], vec![], vec![1, 2]]);
}

#[test]
fn unreliable_events_all_arrive_on_a_clean_link_and_never_twice_on_a_bad_one() {
    for (loss, expected) in [(0.0, 300..301), (0.3, 180..240)] {
        let clients = ClientLink { loss, duplication: 0.3, ..Options::default().clients };
        let mut sim = with_announcer(4, Options { clients, ..seeded(0) });
        let ada = sim.join("ada");
        ada.each_tick(|client, _| client.send_input(&circling(client, 9.0, 0.8)).map(drop));
        count(&sim, |me, number| me.cx.announce(20.0, Whisper(number)));
        sim.wait(11.0);
        let whispers = ada.state().whispers.clone();
        assert!(
            whispers.windows(2).all(|pair| pair[0] < pair[1]) && expected.contains(&whispers.len()),
            "{whispers:?}"
        );
    }
}

#[test]
fn an_announcement_does_not_carry_beyond_the_view() {
    let mut sim = NetcodeSim::new(2, seeded(0), |game| {
        game.settings().interest_radius_m = 10.0;
        game.generate(|world| _ = world.spawn(wagon(1.0, 1.0)));
    });
    let players = ["near", "far"].map(|name| sim.join(name));
    sim.act(players[0].id, |me| me.body.0.x = 0.0);
    sim.wait(0.2);
    sim.act(generated(1), |me| me.cx.announce(20.0, Word(1)));
    sim.wait(0.5);
    assert_eq!(players.map(|it| it.state().words.clone()), [vec![1], vec![]]);
}

#[test]
fn a_topic_reaches_a_player_in_a_new_zone_whose_links_come_up_one_at_a_time() {
    let mut sim = with_announcer(2, seeded(0));
    let ada = sim.join("ada");
    sim.act(ada.id, |me| {
        me.topics.set(NEWS, true).unwrap();
        me.body.0.x = -15.0;
    });
    sim.wait(1.0);

    sim.add_zones(1);
    let announcer_zone = sim.entity(generated(1)).unwrap().zone;
    let newcomer = *sim.zones().last().unwrap();
    sim.cut(announcer_zone, newcomer);
    sim.cut(newcomer, announcer_zone);
    count(&sim, |me, number| me.cx.publish(NEWS, Word(number)));
    sim.wait(1.0);
    sim.pin(Cell { space: SpaceId::OPEN, x: -1, z: 0 }, newcomer).unwrap();
    sim.wait(10.0);
    assert!(!sim.zones.contains(&sim.entity(ada.id).unwrap().zone));
    assert!(ada.state().words.len() < 300);
    sim.heal();
    sim.wait(8.0);
    assert_eq!(ada.state().words.clone(), Vec::from_iter(0..300));
}
