//! Snapshots under loss, reordering and duplication, and across the wraps of their counters.

use crate::rig::*;
use worldmesh_model::{Rng, SpaceId, Tick};
use worldmesh_replication::snapshot::Link;

fn random_path(rng: &mut Rng) -> Path {
    Path {
        loss: pick(rng, &[0.0, 0.0, 0.1, 0.5, 0.9, 1.0]),
        duplication: pick(rng, &[0.0, 0.3]),
        delay: pick(rng, &[0, 0, 1, 3, 20, 40]),
        jitter: pick(rng, &[0, 0, 2, 10, 50]),
    }
}

/// One tick of a busy world. Values come from small sets, so they often return to what they were.
fn churn(rig: &mut Rig, rng: &mut Rng, cargo_items: u64) {
    if rig.alive().len() < 20 && rng.chance(0.4) {
        rig.spawn_in(rng.below(3) as usize, SpaceId::OPEN, &Unit::at(somewhere(rng, 90.0)), false);
    }
    for id in rig.alive() {
        let position = rig.catalog.grid().position(rig.place_of(id).1);
        match rng.below(20) {
            0 => rig.move_to(id, somewhere(rng, 120.0)),
            1..=5 => rig.move_to(id, [position.x + 0.25, position.y, position.z - 0.1]),
            6 | 7 => rig.set(id, Sheet::health(rng.below(2) as u16)),
            8 => {
                let items = pick(rng, &[0, cargo_items]);
                rig.set(id, Cargo::random(rng, items));
            }
            _ => {}
        }
        let young = rig.alive().last() == Some(&id);
        if rig.clients.iter().all(|client| client.avatar != id) && rng.chance(if young { 0.3 } else { 0.005 })
        {
            rig.despawn(id);
        } else if rng.chance(0.02) {
            rig.hand_off(id, (rig.zone_of(id) + 1) % 3);
        }
    }
}

#[test]
fn on_any_network_samples_are_exact_and_a_resting_world_converges() {
    let mut tallies = Vec::new();
    let mut down_blackouts = 0;
    let mut up_blackouts = 0;
    let mut slow_round_trips = 0;
    for_seeds(200, |rng| {
        let mut rig = Rig::with(|settings| settings.interest_linger_ticks = pick(rng, &[0, 3]));
        rig.rng = Rng::new(rng.bits());
        for client in 0..3 {
            rig.join(somewhere(rng, 30.0));
            let max_datagram = pick(rng, &[Link::MIN_DATAGRAM, 100, 1200]);
            rig.clients[client].link = Link { max_datagram, bytes: pick(rng, &[40, 200, usize::MAX]) };
        }
        let cargo_items = pick(rng, &[4, 40]);
        for _ in 0..5 {
            let ticks = pick(rng, &[5, 30, 100]);
            for client in &mut rig.clients {
                client.down = random_path(rng);
                client.up = random_path(rng);
                client.stream_delay = pick(rng, &[0, 2, 45]);
                down_blackouts += usize::from(ticks == 100 && client.down.loss == 1.0);
                up_blackouts += usize::from(ticks == 100 && client.up.loss == 1.0);
                slow_round_trips += usize::from(ticks == 100 && client.down.delay + client.up.delay > 32);
            }
            for _ in 0..ticks {
                churn(&mut rig, rng, cargo_items);
                rig.step();
            }
        }
        // Convergence must not need a perfect network.
        for client in &mut rig.clients {
            client.heal();
            client.down.loss = 0.3;
            client.up.loss = 0.3;
        }
        rig.run(300);
        tallies.extend(rig.clients.iter_mut().map(|client| client.take_tally()));
        rig.run(10);
        for client in 0..3 {
            rig.assert_converged(client);
            assert_eq!(rig.clients[client].tally.loaded, 0);
        }
        rig.assert_closes_cleanly();
    });
    let total = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>();
    let reached = [
        total(|tally| tally.trailing),
        total(|tally| tally.overtaking),
        total(|tally| tally.discarded),
        total(|tally| tally.left),
        down_blackouts,
        up_blackouts,
        slow_round_trips,
    ];
    assert!(reached.iter().all(|count| *count > 20), "{reached:?}");
}

#[test]
fn closing_with_records_in_flight_frees_every_sample() {
    for_seeds(10, |rng| {
        let mut rig = Rig::new();
        let avatar = rig.join(HERE);
        rig.set(avatar, Cargo::random(rng, 40));
        rig.client().link.max_datagram = Link::MIN_DATAGRAM;
        rig.step();
        rig.client().up.delay = 10;
        rig.client().stream_delay = 20;
        for _ in 0..60 {
            churn(&mut rig, rng, 40);
            rig.step();
        }
        assert!(rig.encoder.stats().samples > 0 && rig.client().tally.streamed > 0);
        rig.assert_closes_cleanly();
    });
}

#[test]
fn a_value_that_returns_to_its_baseline_is_still_sent() {
    let mut rig = Rig::new();
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.run(3);
    rig.client().up = Path::BLACKOUT;
    rig.set(id, Sheet::health(9));
    rig.step();
    rig.client().down = Path::BLACKOUT;
    rig.set(id, Sheet::health(0));
    rig.step();
    assert_eq!(rig.client().decoder.get(id).unwrap().get(), Some(Sheet::health(9).into()));
    rig.client().heal();
    rig.run(3);
    rig.assert_converged(0);
}

#[test]
fn an_entity_that_returns_before_its_leave_arrives_stays_in_view() {
    let mut rig = Rig::with(|settings| settings.interest_linger_ticks = 0);
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.run(3);
    rig.client().down = Path::BLACKOUT;
    rig.move_to(id, FAR_AWAY);
    rig.step();
    rig.client().heal();
    rig.move_to(id, NEXT_DOOR);
    rig.run(5);
    rig.assert_converged(0);
    assert_eq!(rig.client().tally.left, 0);
}

#[test]
fn the_sequence_number_wraps_harmlessly() {
    let mut rig = Rig::new();
    let avatar = rig.join(HERE);
    let idle = rig.spawn(HERE);
    // Each tick has at least one datagram.
    rig.run((1 << 16) - 100);
    let rough = Path { loss: 0.3, duplication: 0.3, delay: 2, jitter: 4 };
    rig.client().down = rough;
    rig.client().up = rough;
    for tick in 0..200 {
        rig.move_to(avatar, [f64::from(tick) * 0.1, 0.0, 0.0]);
        rig.step();
    }
    rig.client().heal();
    rig.move_to(idle, NEXT_DOOR);
    rig.run(20);
    rig.assert_converged(0);
    assert_eq!(rig.client().tally.whole, 2);
}

#[test]
fn the_short_tick_wraps_harmlessly_also_for_an_idle_entity() {
    let mut rig = Rig::new();
    rig.tick = Tick((5 << 24) - 20);
    let avatar = rig.join(HERE);
    let idle = rig.spawn(HERE);
    rig.run(2);
    // The idle entity's baseline ends up older than the whole range of the short tick.
    for _ in 0..8 {
        rig.client().down = Path { jitter: 3, duplication: 0.5, ..Path::CLEAR };
        for tick in 0..40 {
            rig.move_to(avatar, [f64::from(tick), 0.0, 0.0]);
            rig.step();
        }
        rig.client().heal();
        rig.run(10);
        rig.tick = rig.tick + ((1 << 22) - 50);
    }
    rig.move_to(idle, NEXT_DOOR);
    rig.step();
    rig.assert_converged(0);
    assert_eq!(rig.clients[0].decoder.get(idle).unwrap().tick(), rig.tick - 1);
    assert_eq!(rig.client().tally.whole, 2);
}

#[test]
fn the_count_of_streamed_packets_wraps_harmlessly() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.client().link.max_datagram = 100;
    for _ in 0..300 {
        rig.set(id, Cargo::random(rng, 40));
        rig.step();
        rig.assert_converged(0);
    }
    assert_eq!(rig.client().tally.streamed, 300);
}

#[test]
fn a_late_stream_packet_does_not_bring_back_an_older_state() {
    let mut rig = Rig::watching(worldmesh_model::Role::Client, &[HOME]);
    let rng = &mut Rng::new(1);
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.client().link.max_datagram = 100;
    rig.client().stream_delay = 20;
    rig.set(id, Cargo::random(rng, 40));
    rig.step();
    // While its entry is on the stream it leaves the table, comes back small, and goes for good.
    rig.replace(id, &Unit::at(FAR_AWAY));
    rig.step();
    rig.move_to(id, HERE);
    rig.run(2);
    rig.despawn(id);
    rig.run(30);
    rig.assert_converged(0);
}

#[test]
fn an_entity_on_the_stream_leaves_when_either_side_goes_to_another_space() {
    for traveller in 0..2 {
        let mut rig = Rig::new();
        let rng = &mut Rng::new(1);
        let ids @ [_, large] = [rig.join(HERE), rig.spawn(HERE)];
        rig.client().link.max_datagram = 100;
        rig.client().stream_delay = 20;
        rig.set(large, Cargo::random(rng, 40));
        rig.step();
        rig.travel(ids[traveller], B, SpaceId(1));
        rig.run(40);
        assert_eq!(rig.client().tally.streamed, 1);
        assert!(!rig.client().view.contains(&large));
        rig.assert_converged(0);
    }
}

#[test]
fn a_very_late_acknowledgement_does_not_settle_newer_stream_packets() {
    let mut rig = Rig::with(|settings| settings.client_kbit_per_s = 0);
    let rng = &mut Rng::new(1);
    rig.join(HERE);
    rig.client().link.max_datagram = 100;
    let crowd: Vec<_> = (0..16).map(|_| rig.spawn(HERE)).collect();
    let late = rig.client().decoder.ack().clone();
    for tick in 0..16 {
        rig.client().stream_delay = if tick == 15 { 5 } else { 0 };
        for id in crowd.iter() {
            rig.set(*id, Cargo::random(rng, 40));
        }
        rig.step();
    }
    assert_eq!(rig.client().tally.streamed, 256);
    rig.encoder.acknowledge(crate::rig::time_of(rig.tick), &mut rig.clients[0].viewer, &late);
    rig.move_to(crowd[0], NEXT_DOOR);
    rig.run(10);
    rig.assert_converged(0);
}

#[test]
fn a_blackout_of_over_half_the_sequence_range_ends() {
    let mut rig = Rig::new();
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.run(3);
    rig.client().down = Path::BLACKOUT;
    rig.run(33_000);
    rig.client().heal();
    rig.move_to(id, NEXT_DOOR);
    rig.run(100);
    rig.assert_converged(0);
}
