//! Clients that lose their connections, and accounts that have two.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use worldmesh_client::{Close, Error};

#[test]
fn the_end_of_a_connection_that_was_given_up_spares_the_one_that_replaced_it() {
    for gateways in 1..=2 {
        let mut sim = ThreeZones::new(0);
        for _ in 1..gateways {
            sim.add_gateway();
        }
        let (ada, avatar) = sim.join("ada");
        let before = sim.row(avatar);
        let first = sim.gateway_of(ada);
        sim.reconnect(ada);
        // Longer than the old connection and its session take to time out.
        sim.run_for(seconds(13.0));
        let after = sim.row(avatar);
        let report = sim.bot_report();
        assert_eq!(sim.gateway_of(ada) == first, gateways == 1);
        assert_eq!((after.login.0, after.row.generation), (before.login.0 + 1, before.row.generation));
        assert_eq!((report.disconnects, report.resumes, sim.status().clients), (1, 1, 1));
        sim.finish();
        assert!(assert_inputs_applied(&sim, ada) > 380);
    }
}

#[test]
fn one_account_at_two_gateways_has_one_avatar_and_the_older_session_is_told_why() {
    for (seed, wait) in moments(5, 0.4) {
        let mut sim = ThreeZones::new(seed);
        sim.add_gateway();
        sim.run_for(seconds(0.1));
        let first = sim.start_login("ada");
        sim.run_for(wait);
        let second = sim.start_login("ada");
        sim.until(|sim| sim.gateway_of(second).is_some());
        assert_ne!(sim.gateway_of(first), sim.gateway_of(second));
        sim.run_for(seconds(1.0));
        // Logins that start together may reach the store in either order.
        let (loser, winner) = match sim.failure(second) {
            Some(_) if wait.is_zero() => (second, first),
            _ => (first, second),
        };
        assert_eq!(sim.failure(loser), Some(&Error::Closed(Close::Replaced)), "seed {seed}");
        assert_eq!((sim.finish().entities, sim.entities().len()), (5, 5));
        assert!(sim.client(winner).applied_inputs() > 15);
    }
}

#[test]
fn a_resume_after_another_login_is_refused_and_disturbs_nobody() {
    let mut sim = ThreeZones::new(0);
    let (first, avatar) = sim.join("ada");
    // Being cut off, it is not told that it was replaced.
    sim.isolate(first);
    sim.reconnect(first);
    let (second, _) = sim.join("ada");
    let login = sim.row(avatar).login;
    assert!(sim.failure(first).unwrap().is_passing());

    sim.heal();
    sim.until(|sim| sim.failure(first) == Some(&Error::Closed(Close::Replaced)));
    sim.finish();
    assert_eq!((sim.row(avatar).login, sim.failure(second)), (login, None));
    assert!(sim.client(second).applied_inputs() > 10 && sim.bot_report().resumes == 0);
}

#[test]
fn a_client_that_wakes_jumps_to_the_present_with_complete_state() {
    // The second sleep outlasts its connection, and then the time for which its avatar waits.
    for (sleep_s, parked) in [(2.0, false), (23.0, true)] {
        let mut sim = ThreeZones::new(0);
        let (ada, avatar) = sim.join("ada");
        sim.pause(ada);
        sim.act(resident(1), |me| {
            me.pay(traveller(), COINS);
            me.cx.despawn();
        });
        sim.move_to_cell(traveller(), 2);
        sim.run_for(seconds(sleep_s));
        assert!(sim.client(ada).entity(resident(1)).is_some());
        assert_eq!(sim.row(avatar).parked, parked);

        sim.unpause(ada);
        sim.run_for(seconds(1.0));
        let client = sim.client(ada);
        assert!(sim.status().tick - client.tick().0 <= 3, "after {sleep_s} s");
        assert!(client.avatar().unwrap().id() == avatar && client.entity(resident(1)).is_none());
        let seen = client.entity(traveller()).unwrap();
        assert_eq!((seen.get(), seen.get()), (Some(middle(2).into()), Some(Purse(2 * COINS).into())));
        sim.finish();
        assert_inputs_applied(&sim, ada);
    }
}

#[test]
fn a_login_that_overtakes_the_parking_of_its_avatar_gets_it_at_once() {
    let mut sim = ThreeZones::new(0);
    let (first, avatar) = sim.join("ada");
    let zone = sim.nodes[0];
    sim.set_store_delay(zone, Some(seconds(0.3)..seconds(0.3)));
    sim.disconnect(first);
    sim.until(|sim| sim.find(avatar).is_none());
    let second = sim.start_login("ada");
    sim.until(|sim| sim.row(avatar).login.0 == 2);
    assert!(sim.row(avatar).owner.is_some(), "the parking is still on its way to the store");
    sim.heal();
    assert!(sim.run_until(seconds(2.0), |cluster| cluster.client(second).avatar().is_some()));
    sim.finish();
}

#[test]
fn an_avatar_can_neither_despawn_nor_park_itself() {
    let mut sim = ThreeZones::new(0);
    let (_, avatar) = sim.join("ada");
    sim.act(avatar, |me| me.cx.despawn());
    sim.act(avatar, |me| me.cx.park());
    sim.finish();
    assert_eq!((sim.row(avatar).login.0, sim.bot_report().disconnects), (1, 0));
}
