//! Whether an instance is open, and whether a player is in it.

use crate::fixture::*;
use worldmesh_model::{Cell, SpaceId, ZoneId};
use worldmesh_store::InstanceStatus::{Closed, Empty, Occupied};
use worldmesh_store::*;

fn instance(keeper: u64) -> SpaceId {
    SpaceId::kept_by(generated(keeper).id, false).unwrap()
}

fn inside(row: &Row, space: SpaceId) -> Row {
    Row { cell: Cell { space, ..row.cell }, ..row.clone() }
}

/// The status of the first instance, after these writes.
fn status_after(s: &mut Fixture, zone: ZoneId, writes: impl IntoIterator<Item = Write>) -> InstanceStatus {
    let writes = writes.into_iter().collect();
    s.commit(&Commit { writes, spaces: vec![instance(1)], ..s.next(zone) }).spaces[0]
}

fn spaces_are_answered_in_order_and_in_a_repeat(mut s: Fixture) {
    let [a] = s.start([generated(1), generated(2)]);
    let avatar = s.enter(a, "ada");
    let spaces = vec![instance(2), SpaceId::OPEN, instance(1), instance(9), SpaceId::PLACELESS, instance(2)];
    let commit = Commit { writes: vec![Write::Update(inside(&avatar, instance(2)))], spaces, ..s.next(a) };
    for _ in 0..2 {
        assert_eq!(s.commit(&commit).spaces, [Occupied, Closed, Empty, Closed, Closed, Occupied]);
    }
}

fn only_an_unparked_avatar_occupies_an_instance(mut s: Fixture) {
    let [a] = s.start([generated(1)]);
    assert_eq!(status_after(&mut s, a, [Write::Insert(inside(&row(a, 1), instance(1)))]), Empty);
    let avatar = inside(&s.enter(a, "ada"), instance(1));
    assert_eq!(status_after(&mut s, a, [Write::Update(avatar.clone())]), Occupied);
    assert_eq!(status_after(&mut s, a, [Write::Update(inside(&avatar, SpaceId::OPEN))]), Empty);
    assert_eq!(status_after(&mut s, a, [Write::Park(avatar, None)]), Empty);
    s.login("ada");
    assert_eq!(status_after(&mut s, a, []), Occupied);
}

fn an_instance_is_open_for_as_long_as_its_keeper_has_a_row(mut s: Fixture) {
    let [a] = s.start([generated(1)]);
    let avatar = inside(&s.enter(a, "ada"), instance(1));
    let keeper = s.claim(a, [orphan(&generated(1), None)]).remove(0).row;
    assert_eq!(status_after(&mut s, a, [Write::Park(keeper.clone(), None), Write::Update(avatar)]), Occupied);
    s.post(order("wake", to(&keeper)));
    let keeper = s.claim(a, [orphan(&keeper, None)]).remove(0).row;
    assert_eq!(status_after(&mut s, a, [Write::Delete(keeper.id, keeper.generation)]), Closed);
}

against_every_store! {
    spaces_are_answered_in_order_and_in_a_repeat,
    only_an_unparked_avatar_occupies_an_instance,
    an_instance_is_open_for_as_long_as_its_keeper_has_a_row,
}
