//! Slow subscribers, silent zones and lost links.

use crate::rig::*;
use worldmesh_model::{Cell, EntityId, Rng, Role, SpaceId};
use worldmesh_replication::feed::MAX_LAG;

#[test]
fn a_lagging_subscriber_is_cut_off_and_then_resynchronised() {
    let mut rig = Rig::watching(Role::Client, &[HOME]);
    rig.join(HERE);
    let [changes, despawns, leaves] = [(); 3].map(|()| rig.spawn(HERE));
    rig.run(2);
    rig.client().take_tally();
    rig.zones[A].stalled = true;
    rig.run(3 * MAX_LAG as u64);
    assert!(rig.zones[A].batches.len() <= MAX_LAG && !rig.zones[A].publisher.is_watching((), HOME));

    rig.set(changes, Sheet::health(3));
    rig.despawn(despawns);
    rig.move_to(leaves, FAR_AWAY);
    rig.feeds.want_cell(NEXT, true);
    rig.spawn(NEXT_DOOR);
    rig.step();
    rig.zones[A].stalled = false;
    rig.run(2);
    rig.assert_converged(0);
    assert_eq!((rig.client().tally.entered, rig.client().tally.left), (1, 2));
}

#[test]
fn a_subscriber_that_keeps_up_is_never_resynchronised() {
    let mut rig = Rig::watching(Role::Client, &[HOME]);
    rig.spawn(HERE);
    rig.step();
    let published = rig.zones[A].bytes;
    rig.run(3 * MAX_LAG as u64);
    assert_eq!(rig.zones[A].bytes, published);
}

/// A subscriber that holds 3,000 heavy entities in 10 cells, which is more than one batch resends.
fn heavy() -> (Rig, Vec<EntityId>) {
    let cells: Vec<_> = (0..10).map(|x| Cell { x, ..HOME }).collect();
    let mut rig = Rig::watching(Role::Client, &cells);
    let rng = &mut Rng::new(1);
    let ids = (0..3000).map(|index| {
        let unit =
            Unit { cargo: Cargo::random(rng, 40), ..Unit::at([f64::from(index / 300) * 64.0, 0.0, 0.0]) };
        rig.spawn_in(A, SpaceId::OPEN, &unit, false)
    });
    let ids = ids.collect();
    rig.step();
    (rig, ids)
}

#[test]
fn a_large_resynchronisation_comes_in_chunks_and_drops_only_what_is_not_resent() {
    let (mut rig, ids) = heavy();
    let whole = rig.zones[A].bytes;
    rig.connect(A);
    rig.despawn(ids[0]);
    rig.step();
    assert!(rig.zones[A].bytes - whole < whole / 2 && rig.has(ids[0]));
    for _ in 0..3 {
        rig.step();
        assert!(ids[1..].iter().all(|id| rig.has(*id)));
    }
    assert!(!rig.has(ids[0]));
}

#[test]
fn a_handoff_during_a_resynchronisation_stays_visible() {
    let (mut rig, ids) = heavy();
    rig.connect(A);
    rig.step();
    rig.zones[B].stalled = true;
    rig.hand_off(ids[0], B);
    rig.run(4);
    assert!(rig.has(ids[0]));
}

#[test]
fn a_lost_link_holds_entities_still_for_five_seconds() {
    let mut rig = Rig::watching(Role::Client, &[HOME]);
    let id = rig.spawn(HERE);
    let elsewhere = rig.spawn_in(B, SpaceId::OPEN, &Unit::at(HERE), false);
    rig.run(5);
    let last_heard = rig.tick - 1;
    rig.disconnect(A);
    rig.move_to(id, NEXT_DOOR);
    rig.run(MEMORY_TICKS - 1);
    assert_eq!(rig.feeds.as_of(rig.feeds.table().get(id).unwrap()), last_heard);
    rig.step();
    assert!(!rig.has(id) && rig.has(elsewhere));
}

#[test]
fn a_link_that_returns_in_time_is_invisible_to_clients() {
    let mut rig = Rig::new();
    let _ = rig.join(HERE);
    let id = rig.spawn(HERE);
    rig.run(2);
    rig.client().take_tally();
    for position in [NEXT_DOOR, HERE] {
        rig.disconnect(A);
        rig.move_to(id, position);
        rig.run(MEMORY_TICKS - 10);
        rig.connect(A);
        rig.run(2);
        rig.assert_converged(0);
    }
    let tally = rig.client().tally;
    assert_eq!((tally.entered, tally.left, tally.whole), (0, 0, 0));
}

#[test]
fn a_silent_zone_is_waited_for_once_and_again_when_it_is_back() {
    let mut rig = Rig::new();
    let ready = [false, true, true, true, false, true, true].map(|silent| {
        rig.zones[B].stalled = silent;
        rig.publish();
        let ready = rig.feeds.is_ready(rig.tick);
        rig.advance();
        ready
    });
    assert_eq!(ready, [true, false, true, true, true, false, true]);
}

#[test]
fn a_batch_waits_until_its_tick_is_due() {
    let mut rig = Rig::new();
    let id = rig.spawn(HERE);
    rig.publish();
    assert_eq!(rig.feeds.advance(rig.tick - 1), []);
    assert!(!rig.has(id));
    rig.advance();
    assert!(rig.has(id));
}
