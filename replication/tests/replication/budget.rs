//! Snapshots keep to a byte budget, and share it fairly.

use crate::rig::*;
use worldmesh_model::{EntityId, Rng};
use worldmesh_replication::snapshot::Link;

/// Keeps every one of `crowd` changing. Gives how many samples of each the first client got.
fn samples_of(rig: &mut Rig, crowd: &[EntityId], ticks: u16) -> Vec<u32> {
    let mut samples = vec![0; crowd.len()];
    for tick in 1..=ticks {
        crowd.iter().for_each(|id| rig.set(*id, Sheet::health(tick)));
        rig.step();
        for (id, count) in crowd.iter().zip(&mut samples) {
            *count +=
                u32::from(rig.clients[0].decoder.get(*id).is_some_and(|seen| seen.tick() == rig.tick - 1));
        }
    }
    samples
}

#[test]
fn the_budget_is_kept_and_used_counting_final_bytes() {
    // 48 kbit/s is 200 bytes a tick, as the link's limit or as the game's.
    for (kbit, bytes, max_datagram) in [(0, 200, 1200), (48, usize::MAX, 1200), (0, 200, Link::MIN_DATAGRAM)]
    {
        let mut rig = Rig::with(|settings| settings.client_kbit_per_s = kbit);
        rig.join(HERE);
        rig.client().link = Link { max_datagram, bytes };
        let crowd: Vec<_> = (0..300).map(|_| rig.spawn(HERE)).collect();
        samples_of(&mut rig, &crowd, 100);
        let sent = rig.client().tally.bytes;
        assert!((200 * 95..=200 * 101).contains(&sent), "{sent} bytes");
        assert_eq!(rig.encoder.stats().bytes, sent as u64);
    }
}

#[test]
fn a_quiet_spell_saves_up_only_a_short_burst() {
    let mut rig = Rig::new();
    rig.join(HERE);
    rig.client().link.bytes = 200;
    rig.run(100);
    rig.client().take_tally();
    (0..300).for_each(|_| _ = rig.spawn(HERE));
    rig.step();
    assert!((200..600).contains(&rig.client().tally.bytes));
}

#[test]
fn near_beats_far_and_nothing_starves() {
    let mut rig = Rig::new();
    rig.join([0.0; 3]);
    rig.client().link.bytes = 60;
    let crowd: Vec<_> =
        (0..100).map(|index| rig.spawn([if index < 50 { 99.0 } else { 2.0 }, 0.0, 0.0])).collect();
    let samples = samples_of(&mut rig, &crowd, 300);
    let (far, near) = samples.split_at(50);
    assert!(*near.iter().min().unwrap() > 3 * far.iter().max().unwrap(), "{samples:?}");
    assert!(far.iter().all(|count| *count >= 3), "{samples:?}");
}

#[test]
fn an_entity_larger_than_the_budget_arrives_and_small_updates_keep_flowing() {
    let (mut rig, rng) = (Rig::new(), &mut Rng::new(1));
    let (_, large, small) = (rig.join(HERE), rig.spawn(HERE), rig.spawn(HERE));
    (rig.client().link, rig.client().stream_delay) = (Link { max_datagram: 100, bytes: 50 }, 60);
    rig.set(large, Cargo::random(rng, 40));
    assert!(samples_of(&mut rig, &[small], 50)[0] >= 45);
    assert!(!rig.client().view.contains(&large));
    rig.run(20);
    rig.assert_converged(0);
    assert_eq!(rig.client().tally.streamed, 1);
}

#[test]
fn everyone_who_joins_a_crowd_at_once_finishes() {
    let (mut rig, rng) = (Rig::new(), &mut Rng::new(1));
    for client in 0..100 {
        rig.join(somewhere(rng, 30.0));
        rig.clients[client].link.bytes = 100;
    }
    rig.step();
    assert!(rig.clients.iter().all(|client| client.view.contains(&client.avatar) && client.view.len() < 50));
    rig.run(20);
    (0..100).for_each(|client| rig.assert_converged(client));
}

#[test]
fn oversize_entities_that_wait_for_the_stream_do_not_starve_small_ones() {
    let (mut rig, rng) = (Rig::new(), &mut Rng::new(1));
    let (_, small) = (rig.join(HERE), rig.spawn(HERE));
    let client = rig.client();
    (client.link.max_datagram, client.link.bytes, client.stream_delay) = (100, 200, 1000);
    for _ in 0..20 {
        let large = rig.spawn(HERE);
        rig.set(large, Cargo::random(rng, 40));
    }
    rig.run(50);
    rig.client().take_tally();
    for tick in 1..=100 {
        rig.set(small, Sheet::health(tick));
        rig.step();
    }
    assert!(rig.client().tally.changed > 90, "{:?}", rig.client().tally);
}

#[test]
fn a_link_that_had_no_room_leaves_no_debt() {
    let mut rig = Rig::new();
    rig.join(HERE);
    rig.client().link.bytes = 0;
    rig.run(600);
    rig.client().link.bytes = 100;
    rig.run(3);
    rig.assert_converged(0);
}

#[test]
fn the_smallest_budget_still_converges() {
    let mut rig = Rig::with(|settings| settings.client_kbit_per_s = 1);
    rig.join(HERE);
    rig.spawn(HERE);
    rig.run(1000);
    rig.assert_converged(0);
}
