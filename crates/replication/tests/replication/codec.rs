//! States survive the way from a zone to a client exactly, and only their audiences get them.

use crate::rig::*;
use std::collections::BTreeSet;
use worldmesh_model::prelude::*;
use worldmesh_model::{Grid, Role, SpaceId};

/// A number near `old`, at the limit of some width, or anywhere.
fn next_number(rng: &mut Rng, old: u64) -> u64 {
    match rng.below(4) {
        0 => old.wrapping_add(rng.below(9)).wrapping_sub(4),
        1 => u64::MAX >> rng.below(64),
        2 => old ^ 1 << rng.below(64),
        _ => rng.bits(),
    }
}

fn mutate(rng: &mut Rng, Gadget { exact, rounded, .. }: &mut Gadget) {
    match rng.below(16) {
        0 => exact.flag ^= true,
        1 => exact.six_bits = next_number(rng, exact.six_bits.into()) as u8 & 63,
        2 => exact.seven_bits = (next_number(rng, exact.seven_bits as u64) as i8) << 1 >> 1,
        3 => exact.short = next_number(rng, exact.short as u64) as i16,
        4 => exact.thirty_one_bits = next_number(rng, exact.thirty_one_bits.into()) as u32 & u32::MAX >> 1,
        5 => exact.word = next_number(rng, exact.word.into()) as u32,
        6 => exact.wide = next_number(rng, exact.wide as u64) as i64,
        7 => exact.double = rng.range(-1.0..1.0) * pick(rng, &[1e-300, 1.0, 1e300]),
        8 => exact.mood = pick(rng, &[Mood::Calm, Mood::Angry]),
        9 => exact.target = EntityId::from_bits(rng.bits() * rng.below(2)),
        10 => exact.name = Text::truncated(&pick(rng, &["a", "é", "世界"]).repeat(rng.below(25) as usize)),
        11 => {
            for _ in 0..rng.below(80) {
                _ = exact.items.push(rng.bits() as u16);
            }
        }
        12 => {
            for _ in 0..rng.below(80) {
                _ = exact.items.swap_remove(rng.below(8) as usize);
            }
        }
        13 => rounded.turn = Quat::from_array([(); 4].map(|()| rng.range(-1.0..1.0) as f32)).normalize(),
        14 => rounded.yaw.0 += rng.range(-1.0..1.0) as f32,
        _ => rounded.velocity = Vec3::from_array([(); 3].map(|()| rng.range(-50.0..50.0) as f32)),
    }
}

#[test]
fn any_sequence_of_states_arrives_exactly() {
    let mut edge_to_edge = 0;
    let mut full_lists = 0;
    for_seeds(40, |rng| {
        let mut rig = Rig::with(|settings| {
            settings.interest_radius_m = 0.0;
            settings.client_kbit_per_s = 0;
        });
        let edge = rig.catalog.grid().edge_m();
        let mut state = Gadget::default();
        let mut velocity = DVec3::ZERO;
        let id = rig.spawn_in(A, SpaceId::OPEN, &state, true);
        rig.join(HERE);
        rig.control(id);
        // Late acknowledgements make old baselines, which are extrapolated further.
        for client in &mut rig.clients {
            client.up.delay = pick(rng, &[0, 1, 5, 20]);
        }
        for _ in 0..150 {
            let before = rig.place_of(id).1;
            let position = &mut state.body.0.0;
            match rng.below(12) {
                0 | 1 => *position = DVec3::from_array([(); 3].map(|()| pick(rng, &[-edge, edge]))),
                2 => *position = somewhere(rng, edge).into(),
                3 => velocity = DVec3::from_array([(); 3].map(|()| rng.range(-3.0..3.0))),
                4 => velocity = DVec3::ZERO,
                _ => *position = (*position + velocity).clamp(DVec3::splat(-edge), DVec3::splat(edge)),
            }
            for _ in 0..pick(rng, &[0, 0, 1, 2, 20]) {
                mutate(rng, &mut state);
            }
            rig.replace(id, &state);
            rig.step();
            for (index, client) in rig.clients.iter().enumerate() {
                rig.assert_converged(index);
                assert_eq!(client.decoder.get(id).unwrap().get(), Some(state.exact.into()));
            }
            edge_to_edge += usize::from(before[0].abs_diff(rig.place_of(id).1[0]) == 2 * Grid::EDGE as u32);
            full_lists += usize::from(state.exact.items.len() == 70);
        }
        assert!(rig.client().tally.changed > rig.client().tally.whole, "most samples were deltas");
    });
    assert!(edge_to_edge > 50 && full_lists > 50);
}

#[test]
fn the_kind_under_test_has_lanes_of_every_sort() {
    let rig = Rig::new();
    let widths: BTreeSet<u8> = rig.catalog[Gadget::ID].view(Role::Client).widths().iter().copied().collect();
    assert!(widths.is_superset(&[1, 2, 6, 7, 16, 24, 31, 32].into()), "{widths:?}");
}

#[test]
fn each_role_gets_its_own_fields() {
    let sheet = Sheet { health: 1, gold: 2, threat: 3, plan: 4 };
    let mut rig = Rig::new();
    let avatar = rig.join(HERE);
    let _ = rig.join(HERE);
    rig.set(avatar, sheet);
    rig.step();
    let seen_by = |client: usize| rig.clients[client].decoder.get(avatar).unwrap().get();
    assert_eq!(seen_by(0), Some(Sheet { threat: 0, plan: 0, ..sheet }.into()));
    assert_eq!(seen_by(1), Some(Sheet::health(1).into()));

    let mut rig = Rig::watching(Role::Server, &[HOME]);
    let id = rig.spawn(HERE);
    rig.set(id, sheet);
    rig.step();
    let mirrored = rig.catalog[Unit::ID].get(Role::Server, &rig.feeds.table().get(id).unwrap().lanes);
    assert_eq!(mirrored, Some(Sheet { gold: 0, plan: 0, ..sheet }));
}

#[test]
fn hidden_fields_and_entities_make_no_difference_to_another_clients_bytes() {
    let packets = |secret: u32| {
        let mut rig = Rig::new();
        let _ = rig.join(HERE);
        let other = rig.join(HERE);
        let distant = rig.spawn(FAR_AWAY);
        let ticks = (0..40).map(|tick: u16| {
            let hidden = secret * u32::from(tick + 1);
            rig.set(other, Sheet { health: tick / 4, gold: hidden, threat: hidden, plan: hidden });
            rig.set(distant, Sheet::health(hidden as u16));
            rig.step();
            (rig.clients[0].sent.clone(), rig.clients[1].sent.clone())
        });
        ticks.collect::<(Vec<_>, Vec<_>)>()
    };
    let without = packets(0);
    let with = packets(12345);
    assert_eq!(without.0, with.0);
    assert_ne!(without.1, with.1, "the controller does get its gold");
}
