//! What does not change costs nothing, and what many clients share is paid for once.

use crate::rig::*;
use worldmesh_model::{EntityId, Rng};

#[test]
fn a_resting_entity_sends_nothing_even_if_it_is_written() {
    for x in [0.0, -64.0, 9e6 + 0.123, -9e6 - 0.123] {
        let mut rig = Rig::new();
        let avatar = rig.join([x, 0.0, x]);
        let id = rig.spawn([x, 0.0, x]);
        rig.run(3);
        let published = rig.zones[A].bytes;
        assert_eq!(rig.client().take_tally().entered, 2);
        for tick in 0..50 {
            rig.move_to(avatar, [x, 0.0, x]);
            // Less than the resolution.
            rig.move_to(id, [x + f64::from(tick % 2) * 0.001, 0.0, x]);
            rig.step();
        }
        assert_eq!((rig.zones[A].bytes, rig.client().tally.loaded), (published, 0));
    }
}

#[test]
fn a_change_that_gateways_cannot_see_is_not_fed_to_them() {
    let mut rig = Rig::new();
    let id = rig.spawn(HERE);
    rig.step();
    let published = rig.zones[A].bytes;
    rig.set(id, Sheet { health: 0, gold: 1, threat: 2, plan: 3 });
    rig.step();
    assert_eq!(rig.zones[A].bytes, published);
}

fn move_at_random(rig: &mut Rig, rng: &mut Rng, crowd: &[EntityId], ticks: u64) {
    for _ in 0..ticks {
        for id in crowd.iter() {
            rig.move_to(*id, somewhere(rng, 30.0));
        }
        rig.step();
    }
}

#[test]
fn clients_in_step_share_encodings() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let crowd: Vec<_> = (0..20).map(|_| rig.spawn(HERE)).collect();
    // They join at different ticks, so they start from different baselines.
    for _ in 0..10 {
        rig.join(HERE);
        move_at_random(&mut rig, rng, &crowd, 3);
    }
    // Each settles on the age of its baselines in its first 32 ticks.
    move_at_random(&mut rig, rng, &crowd, 40);
    let before = rig.encoder.stats();
    move_at_random(&mut rig, rng, &crowd, 10);
    let after = rig.encoder.stats();
    assert_eq!((after.updates - before.updates, after.encodings - before.encodings), (2000, 200));
}

#[test]
fn clients_whose_acknowledgements_jitter_come_to_share_encodings() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let crowd: Vec<_> = (0..20).map(|_| rig.spawn(HERE)).collect();
    for client in 0..10 {
        rig.join(HERE);
        rig.clients[client].up = Path { delay: 3, jitter: 1, ..Path::CLEAR };
    }
    move_at_random(&mut rig, rng, &crowd, 100);
    let before = rig.encoder.stats();
    move_at_random(&mut rig, rng, &crowd, 50);
    let after = rig.encoder.stats();
    assert_eq!((after.updates - before.updates, after.encodings - before.encodings), (10_000, 1000));
}

#[test]
fn a_tick_allocates_for_each_packet_and_not_for_each_update() {
    const CLIENTS: u64 = 5;
    let allocations_per_tick = |entities: u64| {
        let mut rig = Rig::new();
        let rng = &mut Rng::new(1);
        let crowd: Vec<_> = (0..entities).map(|_| rig.spawn(HERE)).collect();
        for _ in 0..CLIENTS {
            rig.join(HERE);
        }
        move_at_random(&mut rig, rng, &crowd, 30);
        let before = rig.encoder.stats();
        let allocated = rig.allocations;
        move_at_random(&mut rig, rng, &crowd, 30);
        assert_eq!(rig.encoder.stats().updates - before.updates, 30 * CLIENTS * entities);
        (rig.allocations - allocated) / 30
    };
    let few = allocations_per_tick(10);
    let many = allocations_per_tick(100);
    assert!(many <= few + 1 && many <= 2 * CLIENTS + 16, "{few} for 50 updates, and {many} for 500");
}

#[test]
fn a_change_is_encoded_once_for_many_clients() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let crowd: Vec<_> = (0..20).map(|_| rig.spawn(HERE)).collect();
    // Too far apart to see each other, or the crowd.
    let far = |client: u32| [f64::from(client + 1) * 1000.0, 0.0, 0.0];
    for client in 0..300 {
        rig.join(if client % 30 == 0 { HERE } else { far(client) });
    }
    move_at_random(&mut rig, rng, &crowd, 5);
    let before = rig.encoder.stats();
    move_at_random(&mut rig, rng, &crowd, 10);
    let after = rig.encoder.stats();
    assert_eq!((after.updates - before.updates, after.encodings - before.encodings), (2000, 200));
    for client in 0..300 {
        rig.assert_converged(client);
    }
}

#[test]
fn a_client_that_stops_acknowledging_costs_bounded_memory_and_others_do_not_notice() {
    let mut rig = Rig::new();
    let rng = &mut Rng::new(1);
    let crowd: Vec<_> = (0..20).map(|_| rig.spawn(HERE)).collect();
    rig.join(HERE);
    rig.join(HERE);
    rig.client().up = Path::BLACKOUT;
    move_at_random(&mut rig, rng, &crowd, 50);
    rig.client().take_tally();
    for _ in 0..200 {
        let passer_by = rig.spawn(HERE);
        move_at_random(&mut rig, rng, &crowd, 1);
        rig.assert_converged(1);
        rig.despawn(passer_by);
        // The window of 32 ticks, and a few more for the other client.
        assert!(rig.encoder.stats().samples <= crowd.len() * (32 + 4));
    }
    assert_eq!(rig.client().tally.loaded, 0);
    rig.client().heal();
    rig.run(3);
    rig.assert_converged(0);
    assert_eq!(rig.client().tally.entered, 0, "those who came and went meanwhile are not mentioned");
}
