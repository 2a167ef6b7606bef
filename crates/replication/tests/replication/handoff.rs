//! A handoff is invisible, in whatever order the zones' batches arrive.

use crate::rig::*;
use worldmesh_model::{EntityId, Role};

const DELIVERY_SEQUENCES: [[usize; 3]; 6] =
    [[A, B, C], [A, C, B], [B, A, C], [B, C, A], [C, A, B], [C, B, A]];

/// A client at rest that sees a unit of zone A.
fn scene() -> (Rig, EntityId) {
    let mut rig = Rig::watching(Role::Client, &[HOME, NEXT]);
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.run(3);
    rig.client().take_tally();
    (rig, id)
}

/// Plays `script` with its batches on time, and then held back and let through zone by zone in each order.
fn in_every_order(script: impl Fn(&mut Rig, EntityId), check: impl Fn(&mut Rig, EntityId)) {
    for order in DELIVERY_SEQUENCES.map(Some).into_iter().chain([None]) {
        let (mut rig, id) = scene();
        for zone in &mut rig.zones {
            zone.stalled = order.is_some();
        }
        script(&mut rig, id);
        rig.step();
        for zone in order.into_iter().flatten() {
            rig.zones[zone].stalled = false;
            rig.run(3);
        }
        check(&mut rig, id);
        // What was frozen along the way must not expire now.
        rig.run(MEMORY_TICKS + 1);
        check(&mut rig, id);
    }
}

fn assert_seamless(rig: &mut Rig, id: EntityId) {
    rig.assert_converged(0);
    let tally = rig.client().tally;
    assert_eq!((tally.entered, tally.left, tally.whole), (0, 0, 0));
    assert_eq!(rig.feeds.table().get(id).unwrap().source, zone_id(rig.zone_of(id)));
}

fn assert_gone(rig: &mut Rig, id: EntityId) {
    assert!(!rig.has(id));
    let tally = rig.client().tally;
    assert_eq!((tally.entered, tally.left), (0, 1));
}

/// Hands `id` to each of `zones` in turn, a tick apart, and moves it over a cell border each time.
fn hand_off_through(rig: &mut Rig, id: EntityId, zones: &[usize]) {
    for (zone, position) in zones.iter().zip([NEXT_DOOR, HERE].into_iter().cycle()) {
        rig.move_to(id, position);
        rig.hand_off(id, *zone);
        rig.step();
    }
}

#[test]
fn handoffs_cause_no_leave_entry_or_whole_resend() {
    for zones in [&[B][..], &[B, A], &[B, C], &[B, C, A, B]] {
        let script = |rig: &mut Rig, id| {
            hand_off_through(rig, id, zones);
            rig.set(id, Sheet::health(5));
        };
        in_every_order(script, assert_seamless);
    }
}

#[test]
fn an_avatars_own_view_crosses_seamlessly() {
    let script = |rig: &mut Rig, _| {
        let avatar = rig.client().avatar;
        hand_off_through(rig, avatar, &[B, C, A]);
    };
    in_every_order(script, assert_seamless);
}

#[test]
fn the_handoff_of_a_resting_entity_sends_clients_nothing() {
    in_every_order(
        |rig, id| {
            rig.hand_off(id, B);
            rig.step();
        },
        |rig, id| {
            assert_seamless(rig, id);
            assert_eq!(rig.client().tally.loaded, 0);
        },
    );
}

#[test]
fn a_cell_change_in_the_first_tick_after_adoption_is_seamless() {
    let script = |rig: &mut Rig, id| {
        hand_off_through(rig, id, &[B]);
        rig.move_to(id, HERE);
    };
    in_every_order(script, assert_seamless);
}

#[test]
fn leaving_the_watched_cells_in_the_first_tick_after_adoption_leaves_no_ghost() {
    let script = |rig: &mut Rig, id| {
        hand_off_through(rig, id, &[B]);
        rig.move_to(id, FAR_AWAY);
    };
    in_every_order(script, assert_gone);
}

#[test]
fn a_despawn_in_the_first_tick_after_adoption_leaves_no_ghost_and_late_samples_do_not_revive_it() {
    for zones in [&[B][..], &[B, A], &[B, C]] {
        let script = |rig: &mut Rig, id| {
            hand_off_through(rig, id, zones);
            rig.despawn(id);
        };
        in_every_order(script, assert_gone);
    }
}

#[test]
fn a_despawn_outranks_a_change_in_the_same_tick() {
    for position in [[11.0, 0.0, 11.0], NEXT_DOOR] {
        let (mut rig, id) = scene();
        let avatar = rig.client().avatar;
        for id in [id, avatar] {
            rig.move_to(id, position);
            rig.despawn(id);
        }
        rig.step();
        assert_eq!(rig.feeds.table().entities(), 0);
        assert!(rig.feeds.table().get_autonomous(avatar).is_none());
    }
}

#[test]
fn a_late_sample_does_not_revive_an_entity_whose_cell_was_dropped() {
    let (mut rig, id) = scene();
    rig.zones[A].stalled = true;
    rig.zones[A].ignores_requests = true;
    hand_off_through(&mut rig, id, &[B]);
    rig.step();
    rig.feeds.want_cell(NEXT, false);
    rig.step();
    rig.zones[A].stalled = false;
    rig.step();
    assert_gone(&mut rig, id);
}

#[test]
fn an_entity_handed_to_a_silent_zone_holds_still_for_five_seconds() {
    let (mut rig, id) = scene();
    rig.disconnect(B);
    rig.hand_off(id, B);
    rig.run(MEMORY_TICKS);
    assert!(rig.has(id));
    rig.step();
    assert_gone(&mut rig, id);
}
