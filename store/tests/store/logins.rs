//! Logins, and parking the avatars that they make.

use crate::fixture::*;
use worldmesh_model::{EntityId, Generation, KindId, SessionNumber, ZoneId};
use worldmesh_store::*;

/// Logs in for the first time, and has `zone` claim the avatar.
fn enter(s: &mut Fixture, zone: ZoneId, key: &str) -> Row {
    let (id, _) = s.login(key);
    let avatar = s.row(id).row;
    s.claim(zone, [orphan(&avatar, None)]).remove(0).row
}

fn a_login_needs_a_world(mut s: Fixture) {
    s.refuses(Request::Login { key: "ada".into(), seed: 1 });
}

fn a_first_login_inserts_an_empty_orphan(mut s: Fixture) {
    let [a] = s.start([]);
    let (id, session) = s.login("ada");
    assert_eq!((id, session), (EntityId::new(ZoneId::WORLD, 1), SessionNumber(1)));
    let row = Row {
        id,
        kind: KindId(0),
        generation: Generation(0),
        cell: cell(0, 0),
        seed: 99,
        session,
        last_input: 0,
        state: vec![],
    };
    assert_eq!(s.rows(), [StoredRow { key: Some("ada".into()), login: session, ..stored(&row, None) }]);
    assert_eq!(s.see(a, 0), [orphan(&row, None)]);
}

fn keys_are_compared_exactly(mut s: Fixture) {
    let [] = s.start([]);
    let serials = ["ada", "Ada", "ada ", "ada\0b", "", "1", "01", "ada"].map(|key| s.login(key).0.serial());
    assert_eq!(serials, [1, 2, 3, 4, 5, 6, 7, 1]);
}

fn a_later_login_raises_the_login_and_leaves_the_rest_to_the_owner(mut s: Fixture) {
    let [a] = s.start([]);
    let avatar = enter(&mut s, a, "ada");
    let before = s.row(avatar.id);
    let reply = s.execute(Request::Login { key: "ada".into(), seed: 5 });
    assert_eq!(reply, Ok(Reply::LoggedIn(avatar.id, SessionNumber(2))));
    assert_eq!(s.rows(), [StoredRow { login: SessionNumber(2), ..before.clone() }]);

    let row = changed(&avatar, 2);
    s.write(a, [Write::Update(row.clone())]);
    assert_eq!(s.rows(), [StoredRow { row, login: SessionNumber(2), ..before }]);
}

fn avatar_ids_are_never_reused(mut s: Fixture) {
    let [a] = s.start([generated(7), generated(3)]);
    let avatar = enter(&mut s, a, "ada");
    assert_eq!(avatar.id.serial(), 8);
    s.write(a, [Write::Delete(avatar.id, avatar.generation)]);
    assert_eq!(s.login("ada"), (generated(9).id, SessionNumber(1)));
    s.write(a, [Write::Insert(generated(10))]);
    assert_eq!(s.login("bob").0.serial(), 11);
}

fn a_first_login_is_refused_when_ids_are_used_up(mut s: Fixture) {
    let [] = s.start([generated(EntityId::MAX_SERIAL)]);
    s.refuses(Request::Login { key: "ada".into(), seed: 1 });
}

fn a_parked_avatar_is_left_alone_until_its_next_login(mut s: Fixture) {
    let [a] = s.start([]);
    let avatar = changed(&enter(&mut s, a, "ada"), 2);
    assert_eq!(s.write(a, [Write::Park(avatar.clone())]).orphans, []);
    let parked = s.row(avatar.id);
    assert_eq!((&parked.row, parked.owner, parked.parked), (&avatar, None, true));
    assert_eq!(s.census(), []);

    assert_eq!(s.login("ada"), (avatar.id, SessionNumber(2)));
    let orphans = s.see(a, 0);
    assert_eq!(orphans, [orphan(&avatar, None)]);
    let expected = StoredRow { key: parked.key, login: SessionNumber(2), ..claimed(&avatar, a) };
    assert_eq!(s.claim(a, orphans), [expected]);
}

fn a_park_that_races_a_login_leaves_the_avatar_to_be_claimed(mut s: Fixture) {
    let [a] = s.start([]);
    let avatar = changed(&enter(&mut s, a, "ada"), 2);
    let (_, session) = s.login("ada");
    let orphans = s.write(a, [Write::Park(avatar.clone())]).orphans;
    assert_eq!(orphans, [orphan(&avatar, None)]);

    let row = s.claim(a, orphans).remove(0).row;
    assert_eq!(row.state, avatar.state);
    s.write(a, [Write::Park(Row { session, ..row })]);
    assert!(s.row(avatar.id).parked);
}

against_both_stores! {
    a_login_needs_a_world,
    a_first_login_inserts_an_empty_orphan,
    keys_are_compared_exactly,
    a_later_login_raises_the_login_and_leaves_the_rest_to_the_owner,
    avatar_ids_are_never_reused,
    a_first_login_is_refused_when_ids_are_used_up,
    a_parked_avatar_is_left_alone_until_its_next_login,
    a_park_that_races_a_login_leaves_the_avatar_to_be_claimed,
}
