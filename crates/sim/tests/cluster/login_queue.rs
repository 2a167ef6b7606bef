//! A rush of logins takes few requests to the store. Those who wait are told their positions, and keep them.

use crate::fixtures::balls::*;
use crate::fixtures::load::unchecked;
use bytes::Bytes;
use worldmesh_client::{Close, Error};
use worldmesh_replication::wire::Frame;

fn with_slow_store(round_trip_s: f64) -> Cluster {
    let mut cluster = start(rules(|_| {}), 1, unchecked());
    let one_way = seconds(round_trip_s / 2.0);
    cluster.set_store_delay(cluster.orchestrators()[0], Some(one_way..one_way));
    cluster
}

/// Each says hello before the next.
fn add_in_order(cluster: &mut Cluster, count: usize) -> Vec<BotId> {
    let mut bots = Vec::new();
    for number in 0..count {
        let bot = cluster.add_bot(&format!("p{number}"), ());
        cluster.take_received(bot);
        cluster.run_for(seconds(0.05));
        bots.push(bot);
    }
    bots
}

/// The positions that a bot was sent since the last call.
fn told(cluster: &mut Cluster, bot: BotId) -> Vec<u32> {
    let mut positions = Vec::new();
    for received in cluster.take_received(bot) {
        match Frame::decode(&Bytes::from(received)) {
            Ok(Frame::Queued(queued)) => positions.push(queued.position.get()),
            _ => break,
        }
    }
    positions
}

fn positions(cluster: &Cluster, bots: &[BotId]) -> Vec<Option<u32>> {
    bots.iter().map(|bot| cluster.client(*bot).queue_position()).collect()
}

fn all_play(cluster: &Cluster, bots: &[BotId]) -> bool {
    bots.iter().all(|bot| cluster.client(*bot).avatar().is_some())
}

#[test]
fn a_burst_of_logins_on_a_distant_store_takes_few_requests() {
    let mut cluster = with_slow_store(0.3);
    cluster.set_store_delay(cluster.zones()[0], Some(seconds(0.05)..seconds(0.05)));
    let bots = Vec::from_iter((0..300).map(|number| cluster.add_bot(&format!("p{number}"), ())));
    assert!(cluster.run_until(seconds(3.0), |cluster| all_play(cluster, &bots)));
    assert!((1..=3).contains(&cluster.login_requests()), "{}", cluster.login_requests());
    assert_sound(&cluster);
}

#[test]
fn a_quick_login_is_told_no_position() {
    let mut cluster = with_slow_store(0.01);
    let bots = add_in_order(&mut cluster, 1);
    assert!(cluster.run_until(seconds(1.0), |cluster| all_play(cluster, &bots)));
    assert_eq!(told(&mut cluster, bots[0]), [0; 0]);
}

#[test]
fn on_a_slow_store_positions_are_told_and_fall_and_end() {
    let mut cluster = with_slow_store(1.2);
    let bots = add_in_order(&mut cluster, 40);
    assert!(cluster.run_until(seconds(8.0), |cluster| all_play(cluster, &bots)));
    assert_eq!(positions(&cluster, &bots), [None; 40]);
    let told = Vec::from_iter(bots.iter().map(|bot| told(&mut cluster, *bot)));
    assert_eq!(told[0], [1]);
    assert!(told.iter().any(|positions| positions.len() > 1), "{told:?}");
    for positions in &told {
        assert!((1..=3).contains(&positions.len()) && positions.is_sorted_by(|a, b| a > b), "{told:?}");
    }
}

#[test]
fn clients_keep_their_places_through_minutes_without_a_store() {
    let mut cluster = start(rules(|_| {}), 1, unchecked());
    cluster.set_store_down(true);
    let mut bots = add_in_order(&mut cluster, 4);
    cluster.run_for(seconds(0.5));
    assert_eq!(positions(&cluster, &bots), [1, 2, 3, 4].map(Some));

    cluster.run_for(seconds(60.0));
    cluster.disconnect(bots.remove(1));
    bots.push(cluster.add_bot("late", ()));
    cluster.run_for(seconds(1.5));
    assert_eq!(positions(&cluster, &bots), [1, 2, 3, 4].map(Some));
    cluster.run_for(seconds(63.0));
    assert_eq!(told(&mut cluster, bots[0]), [1; 13]);

    cluster.set_store_down(false);
    assert!(cluster.run_until(seconds(10.0), |cluster| all_play(cluster, &bots)));
    // The store numbers new avatars in the order of their logins.
    assert!(bots.iter().map(|bot| cluster.client(*bot).avatar().unwrap().id()).is_sorted());
    assert!(cluster.store().rows().count() == bots.len(), "the one that left was logged in");
}

#[test]
fn a_gateway_that_reaches_no_orchestrator_lets_its_clients_try_another() {
    let mut cluster = start(rules(|_| {}), 1, unchecked());
    cluster.crash(cluster.orchestrators()[0]);
    let ada = cluster.add_bot("ada", ());
    assert!(cluster.run_until(seconds(36.0), |cluster| cluster.failure(ada).is_some()));
    assert_eq!(cluster.failure(ada), Some(&Error::Closed(Close::Unavailable)));
    assert_eq!(cluster.client(ada).queue_position(), None);
}
