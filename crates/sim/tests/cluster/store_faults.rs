//! A store that is slow, locked or back for only some servers costs no zone, and delays only what needs it.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

#[track_caller]
fn assert_no_zone_died(sim: &mut ThreeZones) {
    assert!((0..3).all(|cell| sim.is_alive(cell)) && sim.exits().is_empty());
}

#[test]
fn zones_that_reach_the_store_later_than_the_orchestrator_keep_what_happened_in_the_outage() {
    let mut sim = ThreeZones::new(0);
    let zones = sim.nodes;
    sim.set_store_down(true);
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    sim.run_for(seconds(3.0));
    for zone in &zones {
        sim.cut(*zone, Node::STORE);
    }
    sim.set_store_down(false);
    // While no zone can save, a replacement would do no better.
    sim.run_for(seconds(90.0));
    for zone in zones {
        sim.run_for(seconds(6.0));
        sim.mend(zone, Node::STORE);
    }
    sim.finish();
    assert_no_zone_died(&mut sim);
    assert_eq!(sim.purse(resident(2)), COINS + 30);
}

#[test]
fn no_zone_is_declared_dead_while_the_store_is_slow_for_all() {
    let mut sim = ThreeZones::new(0);
    sim.join("ada");
    for zone in sim.nodes {
        sim.set_store_delay(zone, Some(seconds(3.0)..seconds(5.0)));
    }
    sim.run_for(seconds(90.0));
    sim.finish();
    assert_no_zone_died(&mut sim);
    assert!(sim.bot_report().longest_stall_ms < 300.0);
}

#[test]
fn a_zone_that_alone_cannot_save_gets_about_a_minute() {
    let mut sim = ThreeZones::new(0);
    let outcast = sim.nodes[0];
    sim.cut(outcast, Node::STORE);
    sim.run_for(seconds(55.0));
    assert!(sim.is_alive(0));
    sim.run_for(seconds(25.0));
    assert!(!sim.is_alive(0));
    sim.finish();
}

#[test]
fn a_zone_that_cannot_save_gets_only_seconds_while_it_keeps_a_dead_zones_entities_out_of_play() {
    let mut sim = ThreeZones::new(0);
    let [outcast, victim, _] = sim.nodes;
    sim.cut(outcast, Node::STORE);
    sim.crash(victim);
    sim.run_for(seconds(5.0));
    assert!(!sim.is_alive(0) && sim.runs_in(resident(1), 2));
    sim.finish();
}

#[test]
fn avatars_are_saved_before_a_backlog_of_other_loose_state() {
    let rules = rules(|game| add_balls(game, 1500, &Switch::default()));
    let mut cluster = start(rules, 1, crate::fixtures::load::unchecked());
    let ada = cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(1.0));
    let zone = cluster.zones()[0];
    let avatar = cluster.avatar(ada).unwrap().id;
    cluster.set_store_delay(zone, Some(seconds(1.0)..seconds(1.0)));
    cluster.run_for(seconds(16.0));

    let state = |cluster: &mut Cluster, id| cluster.store().row(id).unwrap().row.state.clone();
    let balls =
        |cluster: &mut Cluster| Vec::from_iter((1..=1500).map(|serial| state(cluster, generated(serial))));
    for _ in 0..3 {
        let avatar_before = state(&mut cluster, avatar);
        let balls_before = balls(&mut cluster);
        cluster.run_for(seconds(2.1));
        let saved =
            balls(&mut cluster).iter().zip(&balls_before).filter(|(now, before)| now != before).count();
        assert!(state(&mut cluster, avatar) != avatar_before && (1..100).contains(&saved), "{saved} balls");
    }
}

#[test]
fn a_locked_row_holds_up_only_its_own_loose_save() {
    let mut sim = ThreeZones::new(0);
    // The save of an entity that was written lately goes to its zone's log, and needs no lock.
    sim.run_for(seconds(15.0));
    for _ in 0..2 {
        sim.act(traveller(), |me| me.pay(resident(2), 0));
        sim.run_for(seconds(0.5));
    }
    sim.set_row_locked(resident(0), true);
    let before = sim.row(resident(0)).row.state;
    sim.act(resident(0), |me| me.place.0.y = 5.0);
    sim.run_for(seconds(6.0));
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    sim.until(|sim| sim.purse(resident(2)) == COINS + 30);
    sim.run_for(seconds(70.0));
    assert_eq!(sim.row(resident(0)).row.state, before);

    sim.set_row_locked(resident(0), false);
    sim.until(|sim| sim.row(resident(0)).row.state != before);
    sim.finish();
    assert_no_zone_died(&mut sim);
}

#[test]
fn a_login_that_waits_for_a_locked_row_holds_up_neither_other_logins_nor_fencing() {
    let mut sim = ThreeZones::new(0);
    let (ada, avatar) = sim.join("ada");
    sim.disconnect(ada);
    assert!(sim.run_until(seconds(40.0), |cluster| cluster.entity(avatar).is_none()));
    sim.until(|sim| sim.row(avatar).parked);
    sim.set_row_locked(avatar, true);
    let again = sim.start_login("ada");
    let began = sim.now();
    let victim = sim.nodes[2];
    sim.run_for(seconds(0.5));
    sim.crash(victim);
    sim.join("bob");
    sim.until(|sim| !sim.is_alive(2));
    assert!(sim.now() < began + seconds(3.0) && !sim.client(again).is_welcomed());
    sim.finish();
    assert_eq!(sim.client(again).avatar().unwrap().id(), avatar);
}
