//! Which rows a zone holds, and what each write does to them.

use crate::fixture::*;
use worldmesh_model::Generation;
use worldmesh_store::*;

/// Every write that needs its row to be held.
fn held_writes(row: &Row) -> [Write; 4] {
    [
        Write::Update(row.clone()),
        Write::Park(row.clone(), None),
        Write::Quarantine(row.clone(), "a panic".into()),
        Write::Delete(row.id, row.generation),
    ]
}

fn an_owner_spawns_updates_and_deletes(mut s: Fixture) {
    let [a] = s.start([]);
    let row = s.spawn(a, 1);
    assert_eq!(s.rows(), [stored(&row, Some(a))]);
    let row = changed(&row, 0);
    s.write(a, [Write::Update(row.clone())]);
    assert_eq!(s.rows(), [stored(&row, Some(a))]);
    s.write(a, [Write::Delete(row.id, row.generation)]);
    assert_eq!(s.rows(), []);
}

fn a_spawn_needs_a_new_id(mut s: Fixture) {
    let [a] = s.start([generated(1)]);
    let row = s.spawn(a, 1);
    s.assert_writes_refused(a, [Write::Insert(row)]);
    s.assert_writes_refused(a, [Write::Insert(generated(1))]);
}

fn writes_must_be_in_id_order_and_one_for_each_entity(mut s: Fixture) {
    let [a] = s.start([]);
    s.assert_writes_refused(a, [Write::Insert(row(a, 2)), Write::Insert(row(a, 1))]);
    s.assert_writes_refused(a, [Write::Insert(row(a, 1)), Write::Update(row(a, 1))]);
}

fn committing_a_handoff_takes_the_row_from_its_sender(mut s: Fixture) {
    let [a, b, c] = s.start([]);
    let row = s.spawn(a, 1);
    let adopted = changed(&row, 1);
    s.write(b, [Write::Update(adopted.clone())]);
    assert_eq!(s.rows(), [stored(&adopted, Some(b))]);
    s.assert_writes_refused(a, [Write::Update(row)]);
    s.assert_writes_refused(c, [Write::Update(adopted)]);
}

fn a_handoff_may_be_committed_by_parking_or_deleting(mut s: Fixture) {
    let [a, b] = s.start([]);
    let [parked, deleted] = [1, 2].map(|serial| changed(&s.spawn(a, serial), 1));
    s.write(b, [Write::Park(parked.clone(), None), Write::Delete(deleted.id, deleted.generation)]);
    assert_eq!(s.rows(), [StoredRow { parked: true, ..stored(&parked, None) }]);
}

fn a_row_is_held_at_no_other_generation(mut s: Fixture) {
    let [a, b] = s.start([]);
    s.write(a, [Write::Insert(changed(&row(a, 1), 5))]);
    for (zone, generation) in [(a, 4), (a, 6), (a, 7), (b, 0), (b, 4), (b, 5), (b, 7)] {
        for write in held_writes(&changed(&row(a, 1), generation)) {
            s.assert_writes_refused(zone, [write]);
        }
    }
}

fn nobody_holds_a_missing_ownerless_or_parked_row(mut s: Fixture) {
    let [a] = s.start([generated(1)]);
    let parked = s.spawn(a, 1);
    s.write(a, [Write::Park(parked.clone(), None)]);
    for row in [row(a, 2), generated(1), parked] {
        for write in [0, 1].into_iter().flat_map(|generation| held_writes(&changed(&row, generation))) {
            s.assert_writes_refused(a, [write]);
        }
    }
}

fn update_if_owned_saves_a_handoff_that_is_never_committed(mut s: Fixture) {
    let [a, b] = s.start([]);
    let row = changed(&s.spawn(a, 1), 0);
    s.commit(&Commit { writes: vec![Write::UpdateIfOwned(row.clone())], exit: true, ..s.next(a) });
    assert_eq!(s.rows(), [stored(&row, Some(a))]);
    let orphans = s.see_deaths(b, 1);
    assert_eq!(s.claim(b, orphans), [claimed(&row, b)]);
}

fn update_if_owned_does_not_stop_the_receiver_committing(mut s: Fixture) {
    let [a, b] = s.start([]);
    let row = changed(&s.spawn(a, 1), 0);
    s.commit(&Commit { writes: vec![Write::UpdateIfOwned(row.clone())], exit: true, ..s.next(a) });
    s.write(b, [Write::Update(changed(&row, 1))]);
    assert_eq!(s.rows(), [stored(&changed(&row, 1), Some(b))]);
}

fn update_if_owned_does_nothing_to_a_row_that_has_moved_on(mut s: Fixture) {
    let [a, b] = s.start([]);
    let [adopted, parked, deleted, returned] = [1, 2, 3, 4].map(|serial| s.spawn(a, serial));
    let foreign = s.spawn(b, 1);
    s.write(
        b,
        [
            Write::Update(changed(&adopted, 1)),
            Write::Park(changed(&parked, 1), None),
            Write::Delete(deleted.id, Generation(1)),
            Write::Update(changed(&returned, 1)),
        ],
    );
    s.write(a, [Write::Update(changed(&returned, 2))]);

    let before = s.rows();
    s.write(
        a,
        [adopted, parked, deleted, returned, foreign].map(|row| Write::UpdateIfOwned(changed(&row, 0))),
    );
    assert_eq!(s.rows(), before);
}

against_every_store! {
    an_owner_spawns_updates_and_deletes,
    a_spawn_needs_a_new_id,
    writes_must_be_in_id_order_and_one_for_each_entity,
    committing_a_handoff_takes_the_row_from_its_sender,
    a_handoff_may_be_committed_by_parking_or_deleting,
    a_row_is_held_at_no_other_generation,
    nobody_holds_a_missing_ownerless_or_parked_row,
    update_if_owned_saves_a_handoff_that_is_never_committed,
    update_if_owned_does_not_stop_the_receiver_committing,
    update_if_owned_does_nothing_to_a_row_that_has_moved_on,
}
