//! Snapshots keep to a byte budget, and share it fairly.

use crate::rig::*;
use worldmesh_model::SpaceId;
use worldmesh_model::prelude::*;
use worldmesh_replication::snapshot::{Decoder, Link, Route};

/// Keeps every one of `crowd` changing. Gives how many samples of each the first client got.
fn samples_of(rig: &mut Rig, crowd: &[EntityId], ticks: u16) -> Vec<u32> {
    let mut samples = vec![0; crowd.len()];
    for tick in 1..=ticks {
        for id in crowd.iter() {
            rig.set(*id, Sheet::health(tick));
        }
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
    for (kbit, bytes, max_datagram, entities) in
        [(0, 200, 1200, 300), (48, usize::MAX, 1200, 2000), (0, 200, Link::MIN_DATAGRAM, 300)]
    {
        let mut rig = Rig::with(|settings| settings.client_kbit_per_s = kbit);
        rig.join(HERE);
        rig.client().link = Link { max_datagram, bytes };
        let crowd: Vec<_> = (0..entities).map(|_| rig.spawn(HERE)).collect();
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
    for _ in 0..300 {
        rig.spawn(HERE);
    }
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
fn important_entities_go_first_and_starve_no_other() {
    let mut rig = Rig::new();
    rig.join(HERE);
    rig.client().link.bytes = 60;
    let mut crowd = vec![rig.spawn(HERE)];
    crowd.extend(
        (0..60).map(|_| rig.spawn_in(A, SpaceId::OPEN, &Boss(Body::at(HERE), Sheet::default()), false)),
    );
    let samples = samples_of(&mut rig, &crowd, 300);
    assert!(samples[0] >= 7 && samples[1..].iter().all(|count| *count > 3 * samples[0]), "{samples:?}");
}

#[test]
fn the_avatar_goes_in_every_tick_however_much_is_overdue() {
    let mut rig = Rig::new();
    let mut crowd = vec![rig.join(HERE)];
    rig.client().link.bytes = 100;
    crowd.extend((0..2000).map(|_| rig.spawn(HERE)));
    assert_eq!(samples_of(&mut rig, &crowd, 100)[0], 100);
}

#[test]
fn an_avatar_that_could_fill_the_budget_starves_nothing() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let avatar = rig.join(HERE);
    let other = rig.spawn(HERE);
    rig.client().link.bytes = 60;
    for tick in 1..=300 {
        rig.set(avatar, Cargo::random(rng, 20));
        rig.set(other, Sheet::health(tick));
        rig.step();
    }
    assert!(rig.client().decoder.get(other).unwrap().tick() > rig.tick - 60);
}

#[test]
fn under_heavy_loss_the_avatar_is_in_a_ticks_first_datagram_whatever_its_alias() {
    let mut rig = Rig::with(|settings| settings.full_snapshots = true);
    rig.join(HERE);
    let avatar = rig.client().avatar;
    rig.client().link.max_datagram = 300;
    for _ in 0..100 {
        rig.spawn(HERE);
    }
    // A travel gives it an alias after all of theirs, which then go to a new crowd.
    rig.run(5);
    rig.travel(avatar, B, SpaceId(1));
    rig.run(10);
    for _ in 0..100 {
        rig.spawn_in(B, SpaceId(1), &Unit::at(HERE), false);
    }
    let mut ticks_with_avatar_first = |loss| {
        rig.client().down.loss = loss;
        let mut count = 0;
        for _ in 0..20 {
            rig.step();
            let mut decoder = Decoder::new(rig.catalog.clone(), rig.tick - 2);
            decoder.receive(Route::Datagram, &rig.client().sent[0].1, |_| {}).unwrap();
            count += u32::from(decoder.get(avatar).is_some());
        }
        count
    };
    assert_eq!(ticks_with_avatar_first(0.0), 0);
    assert!(ticks_with_avatar_first(0.6) >= 15);
}

#[test]
fn an_entity_larger_than_the_budget_arrives_and_small_updates_keep_flowing() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let _ = rig.join(HERE);
    let large = rig.spawn(HERE);
    let small = rig.spawn(HERE);
    rig.client().link = Link { max_datagram: 100, bytes: 50 };
    rig.client().stream_delay = 60;
    rig.set(large, Cargo::random(rng, 40));
    assert!(samples_of(&mut rig, &[small], 50)[0] >= 45);
    assert!(!rig.client().view.contains(&large));
    rig.run(20);
    rig.assert_converged(0);
    assert_eq!(rig.client().tally.streamed, 1);
}

#[test]
fn everyone_who_joins_a_crowd_at_once_finishes() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    for client in 0..100 {
        rig.join(somewhere(rng, 30.0));
        rig.clients[client].link.bytes = 100;
    }
    rig.step();
    assert!(rig.clients.iter().all(|client| client.view.contains(&client.avatar) && client.view.len() < 50));
    rig.run(20);
    for client in 0..100 {
        rig.assert_converged(client);
    }
}

#[test]
fn oversize_entities_that_wait_for_the_stream_do_not_starve_small_ones() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let _ = rig.join(HERE);
    let small = rig.spawn(HERE);
    let client = rig.client();
    client.link.max_datagram = 100;
    client.link.bytes = 200;
    client.stream_delay = 1000;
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

#[test]
fn at_64_kbit_in_a_crowd_of_500_the_nearest_update_five_times_as_often_and_nothing_waits_two_seconds() {
    const TICKS: u64 = 600;
    // In the middle of a tight crowd and of a wide one, and at a corner.
    for (side_m, corner) in [(60.0, 0.5), (140.0, 0.5), (60.0, 0.0)] {
        let mut rig = Rig::with(|settings| settings.client_kbit_per_s = 64);
        let rng = &mut Rng::new(1);
        rig.join([0.0; 3]);
        rig.client().down.delay = 1;
        rig.client().up.delay = 2;
        let mut homes =
            [(); 500].map(|()| DVec3::new(rng.unit() - corner, 0.0, rng.unit() - corner) * side_m);
        homes.sort_by(|a, b| a.length().total_cmp(&b.length()));
        let crowd =
            homes.map(|home| (rig.spawn(home.into()), home, rng.range(0.0..6.3), rng.range(0.05..0.1)));
        let mut updates = [0u32; 500];
        let mut longest = 0;
        let start = rig.tick;
        for _ in 0..TICKS {
            // Each runs round its home at 3 to 6 m/s.
            for (id, home, phase, pace) in crowd {
                rig.move_to(
                    id,
                    (home + Angle((phase + rig.tick.0 as f64 * pace) as f32).direction() * 2.0).into(),
                );
            }
            rig.step();
            let view = &rig.clients[0].decoder;
            for ((id, ..), count) in crowd.iter().zip(&mut updates) {
                let last = view.get(*id).map_or(start, |seen| seen.tick());
                *count += u32::from(last == view.tick());
                longest = longest.max(view.tick().since(last));
            }
        }
        let [near, far] =
            [&updates[..20], &updates[480..]].map(|some| f64::from(some.iter().sum::<u32>()) / 400.0);
        let kbit = rig.client().tally.bytes as f64 / 125.0 / 20.0;
        println!(
            "{side_m} m: {kbit:.1} kbit/s; {near:.1} and {far:.1} updates a second; the longest wait {longest} ticks"
        );
        assert!((62.0..=64.1).contains(&kbit) && near >= 5.0 * far && longest <= 60);
    }
}

#[test]
fn unreliable_events_count_against_the_budget_and_leave_half_of_it() {
    let mut rig = Rig::with(|settings| settings.client_kbit_per_s = 48);
    rig.join(HERE);
    let crowd: Vec<_> = (0..300).map(|_| rig.spawn(HERE)).collect();
    let mut heard = 0;
    for tick in 1..=100 {
        for _ in 0..100 {
            rig.client().viewer.queue_unreliable_event(vec![tick; 10].into());
        }
        for id in crowd.iter() {
            rig.set(*id, Sheet::health(tick.into()));
        }
        rig.step();
        assert!(rig.client().decoder.unreliable_events().iter().all(|event| *event == [tick; 10]));
        heard += rig.client().decoder.unreliable_events().len();
    }
    let tally = rig.client().tally;
    assert!(
        tally.bytes <= 200 * 101 && (500..=900).contains(&heard) && tally.changed > 1000,
        "{heard} {tally:?}"
    );
}
