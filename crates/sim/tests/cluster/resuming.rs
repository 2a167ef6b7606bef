//! Clients that lose their connections, and accounts that have two.

use crate::ground::*;
use crate::stage::*;
use worldmesh_client::{Close, Error};

#[test]
fn the_end_of_a_connection_that_was_given_up_spares_the_one_that_replaced_it() {
    for gateways in 1..=2 {
        let mut stage = Stage::new(0);
        (1..gateways).for_each(|_| _ = stage.add_gateway());
        let (ada, avatar) = stage.join("ada");
        let (before, first) = (stage.row(avatar), stage.gateway_of(ada));
        stage.reconnect(ada);
        // Longer than the old connection and its session take to time out.
        stage.run_for(seconds(13.0));
        let (after, report) = (stage.row(avatar), stage.bot_report());
        assert_eq!(stage.gateway_of(ada) == first, gateways == 1);
        assert_eq!((after.login.0, after.row.generation), (before.login.0 + 1, before.row.generation));
        assert_eq!((report.disconnects, report.resumes, stage.status().clients), (1, 1, 1));
        stage.finish();
        assert!(assert_inputs_applied(&stage, ada) > 380);
    }
}

#[test]
fn one_account_at_two_gateways_has_one_avatar_and_the_older_session_is_told_why() {
    for (seed, wait) in moments(5, 0.4) {
        let mut stage = Stage::new(seed);
        stage.add_gateway();
        stage.run_for(seconds(0.1));
        let first = stage.knock("ada");
        stage.run_for(wait);
        let second = stage.knock("ada");
        stage.until(|stage| stage.gateway_of(second).is_some());
        assert_ne!(stage.gateway_of(first), stage.gateway_of(second));
        stage.run_for(seconds(1.0));
        // Logins that start together may reach the store in either order.
        let (loser, winner) = match stage.failure(second) {
            Some(_) if wait.is_zero() => (second, first),
            _ => (first, second),
        };
        assert_eq!(stage.failure(loser), Some(&Error::Closed(Close::Replaced)), "seed {seed}");
        assert_eq!((stage.finish().entities, stage.entities().len()), (5, 5));
        assert!(stage.client(winner).applied_inputs() > 15);
    }
}

#[test]
fn a_resume_after_another_login_is_refused_and_disturbs_nobody() {
    let mut stage = Stage::new(0);
    let (first, avatar) = stage.join("ada");
    // Being cut off, it is not told that it was replaced.
    stage.isolate(first);
    stage.reconnect(first);
    let (second, _) = stage.join("ada");
    let login = stage.row(avatar).login;
    assert!(stage.failure(first).unwrap().is_passing());

    stage.heal();
    stage.until(|stage| stage.failure(first) == Some(&Error::Closed(Close::Replaced)));
    stage.finish();
    assert_eq!((stage.row(avatar).login, stage.failure(second)), (login, None));
    assert!(stage.client(second).applied_inputs() > 10 && stage.bot_report().resumes == 0);
}

#[test]
fn a_client_that_wakes_jumps_to_the_present_with_complete_state() {
    // The second sleep outlasts its connection, and then its avatar's patience.
    for (sleep_s, parked) in [(2.0, false), (23.0, true)] {
        let mut stage = Stage::new(0);
        let (ada, avatar) = stage.join("ada");
        stage.pause(ada);
        stage.act(resident(1), |me| {
            me.pay(traveller(), COINS);
            me.cx.despawn();
        });
        stage.jump(traveller(), 2);
        stage.run_for(seconds(sleep_s));
        assert!(stage.client(ada).entity(resident(1)).is_some());
        assert_eq!(stage.row(avatar).parked, parked);

        stage.unpause(ada);
        stage.run_for(seconds(1.0));
        let client = stage.client(ada);
        assert!(stage.status().tick - client.tick().0 <= 3, "after {sleep_s} s");
        assert!(client.avatar().unwrap().id() == avatar && client.entity(resident(1)).is_none());
        let seen = client.entity(traveller()).unwrap();
        assert_eq!((seen.get(), seen.get()), (Some(middle(2).into()), Some(Purse(2 * COINS).into())));
        stage.finish();
        assert_inputs_applied(&stage, ada);
    }
}

#[test]
fn a_login_that_overtakes_the_parking_of_its_avatar_gets_it_at_once() {
    let mut stage = Stage::new(0);
    let ((first, avatar), zone) = (stage.join("ada"), stage.nodes[0]);
    stage.set_store_delay(zone, Some(seconds(0.3)..seconds(0.3)));
    stage.disconnect(first);
    stage.until(|stage| stage.find(avatar).is_none());
    let second = stage.knock("ada");
    stage.until(|stage| stage.row(avatar).login.0 == 2);
    assert!(stage.row(avatar).owner.is_some(), "the parking is still on its way to the store");
    stage.heal();
    assert!(stage.run_until(seconds(2.0), |cluster| cluster.client(second).avatar().is_some()));
    stage.finish();
}

#[test]
fn an_avatar_can_neither_despawn_nor_park_itself() {
    let mut stage = Stage::new(0);
    let (_, avatar) = stage.join("ada");
    stage.act(avatar, |me| me.cx.despawn());
    stage.act(avatar, |me| me.cx.park());
    stage.finish();
    assert_eq!((stage.row(avatar).login.0, stage.bot_report().disconnects), (1, 0));
}
