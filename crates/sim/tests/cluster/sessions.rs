//! Logging in and out.

use crate::fixtures::balls::*;
use worldmesh_client::{Client, Close, Error};
use worldmesh_replication::wire::{Frame, Welcome};

fn yard(zones: usize) -> Cluster {
    start(rules(add_posts), zones, seeded(0))
}

fn avatar(cluster: &Cluster, bot: BotId) -> (EntityId, Place, Digest) {
    let avatar = cluster.client(bot).avatar().expect("it has joined");
    (avatar.id(), *avatar.get().unwrap(), *avatar.get().unwrap())
}

fn walkers(cluster: &Cluster) -> usize {
    cluster.entities().iter().filter(|entity| entity.is::<Walker>()).count()
}

#[test]
fn an_avatar_is_parked_at_logout_and_comes_back_as_it_was() {
    let mut cluster = yard(4);
    let first = cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(6.0));
    cluster.rest_bots();
    cluster.run_for(seconds(0.3));
    let before = avatar(&cluster, first);
    cluster.disconnect(first);
    cluster.run_for(seconds(0.3));
    assert!(walkers(&cluster) == 0 && cluster.store().row(before.0).unwrap().parked);

    let second = cluster.add_bot("ada", ());
    cluster.run_for(seconds(1.0));
    assert_eq!(avatar(&cluster, second), before);
    assert_sound(&cluster);
}

#[test]
fn logging_out_and_in_again_at_any_moment_leaves_exactly_one_avatar() {
    let mut cluster = yard(4);
    let mut bot = cluster.add_bot("ada", Circler::default());
    for round in 0..40 {
        cluster.run_for(seconds(f64::from(round) * 0.021));
        cluster.disconnect(bot);
        cluster.run_for(seconds(f64::from(round % 4) * 0.011));
        bot = cluster.add_bot("ada", Circler::default());
    }
    cluster.run_for(seconds(2.0));
    assert!(walkers(&cluster) == 1 && cluster.client(bot).applied_inputs() > 20);
    cluster.disconnect(bot);
    cluster.run_for(seconds(1.0));
    assert_eq!((walkers(&cluster), cluster.store().rows().filter(|row| row.parked).count()), (0, 1));
    assert_sound(&cluster);
}

#[test]
fn a_second_login_takes_the_avatar_and_the_first_is_told_why() {
    let mut cluster = yard(2);
    let first = cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(2.0));
    let id = avatar(&cluster, first).0;
    let second = cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(1.0));
    // The old connection's clean-up must spare the new session.
    cluster.disconnect(first);
    cluster.run_for(seconds(1.0));
    assert_eq!(cluster.failure(first), Some(&Error::Closed(Close::Replaced)));
    assert_eq!((avatar(&cluster, second).0, walkers(&cluster)), (id, 1));
    assert!(cluster.client(second).applied_inputs() > 50);
    assert_sound(&cluster);
}

#[test]
fn an_idle_player_stays_and_an_avatar_with_no_session_is_parked() {
    let rules = rules(add_posts);
    let mut cluster = start(rules.clone(), 2, seeded(0));
    cluster.add_bot("ada", ());
    cluster.run_for(seconds(15.0));
    for zone in cluster.ready_zones() {
        cluster.stop_zone(zone);
    }
    cluster.run_for(seconds(1.0));

    let mut cluster = cluster.restart(rules);
    cluster.add_zones(2);
    cluster.run_for(seconds(11.0));
    assert_eq!(walkers(&cluster), 1);
    cluster.run_for(seconds(3.0));
    assert_eq!((walkers(&cluster), cluster.store().rows().filter(|row| row.parked).count()), (0, 1));
}

#[test]
fn a_client_that_comes_before_the_zones_waits_for_them() {
    let mut cluster = Cluster::new(rules(|_| {}), seeded(0));
    let ada = cluster.add_bot("ada", ());
    cluster.run_for(seconds(5.0));
    cluster.add_zones(2);
    assert!(cluster.run_until(seconds(2.0), |cluster| cluster.client(ada).avatar().is_some()));

    let mut empty = Cluster::new(rules(|_| {}), seeded(0));
    let ada = empty.add_bot("ada", ());
    empty.run_for(seconds(31.0));
    assert_eq!(empty.failure(ada), Some(&Error::Closed(Close::Unavailable)));
}

#[test]
fn extra_inputs_buy_no_extra_steps() {
    let mut cluster = yard(4);
    let mut hasty = Circler::default();
    hasty.per_tick = 3;
    let ada = cluster.add_bot("ada", hasty);
    cluster.run_for(seconds(1.0));
    let before = cluster.client(ada).applied_inputs();
    cluster.run_for(seconds(10.0));
    assert!(cluster.handoffs().0 >= 2);
    assert_eq!(cluster.client(ada).applied_inputs() - before, 300);
}

#[test]
fn a_bad_name_or_a_garbled_datagram_closes_only_that_client() {
    let mut cluster = yard(1);
    let [good, garbled, nameless, long, sly] = ["ada <b>", "bob", "", &"x".repeat(129), "a\nb"]
        .map(|account| cluster.add_bot(account, Circler::default()));
    cluster.run_for(seconds(1.0));
    cluster.forge_datagram(garbled, vec![0xFF; 40]);
    cluster.run_for(seconds(1.0));
    let reason = |bot| cluster.failure(bot).cloned();
    assert_eq!([good, garbled].map(reason), [None, Some(Error::Closed(Close::Protocol))]);
    assert_eq!([nameless, long, sly].map(reason), [const { Some(Error::Closed(Close::Account)) }; 3]);
    assert_eq!(walkers(&cluster), 1);
}

#[test]
fn a_client_of_another_build_is_told_what_differs() {
    let schema = rules(|_| {}).catalog().schema().clone();
    let mut client = Client::new(schema.clone(), "ada").unwrap();
    let mut newer = schema;
    newer.components[3].record.fields[0].shape = <u64 as Field>::shape();
    let welcome =
        Welcome { schema: newer, avatar: generated(1), session: Default::default(), tick: Tick(0), epoch: 1 };
    let error = client.handle_frame(&Frame::Welcome(welcome.into()).encode(), |_| {}).unwrap_err();
    assert_eq!(error, Error::Mismatch("components.Purse.fields.0.width is 32 here and 64 there".to_owned()));
}

#[test]
fn a_client_need_not_know_the_messages() {
    #[derive(Message, Clone, Copy)]
    #[net(id = 99)]
    struct Secret;

    let mut client = Client::new(rules(|_| {}).catalog().schema().clone(), "ada").unwrap();
    let schema = rules(|game| game.message::<Secret>()).catalog().schema().clone();
    let welcome =
        Welcome { schema, avatar: generated(1), session: Default::default(), tick: Tick(0), epoch: 1 };
    client.handle_frame(&Frame::Welcome(welcome.into()).encode(), |_| {}).unwrap();
    assert!(client.is_welcomed());
}
