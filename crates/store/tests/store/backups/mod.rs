//! Exports and imports.

mod damage;
mod files;
mod round_trips;

use crate::fixture::*;
use worldmesh_model::Tick;
use worldmesh_store::*;

/// Fills a store with some of everything, and leaves two zones running. `version_1.backup` is an export of it.
pub fn populate(s: &mut Fixture) {
    let [a, b] = s.start([generated(1), Row { seed: u64::MAX, state: vec![], ..generated(2) }]);
    let [mut ada, bob] = [("ada\0é", u64::MAX), ("bob", 2)].map(|(key, token)| {
        let avatar = s.try_login(Login { token, attempt: 3, ..login(key) }).unwrap().avatar;
        let row = s.row(avatar).row;
        s.claim(a, [orphan(&row, None)]).remove(0).row
    });
    ada = changed(&ada, 2);
    let [running, asleep, faulty] = [1, 2, 3].map(|serial| s.spawn(a, serial));
    let writes = vec![
        Write::Update(ada),
        Write::Park(bob.clone(), None),
        Write::Park(asleep, Some(Tick(u64::MAX))),
        Write::Quarantine(faulty.clone(), "a panic".into()),
    ];
    s.commit(&Commit { tick: Tick(40), writes, ..s.next(a) });
    let mut sent = Vec::from_iter(
        [&running, &bob, &faulty, &row(b, 1)]
            .into_iter()
            .zip(1..)
            .map(|(row, n)| (to(row), letter(&running, n))),
    );
    sent.push((to(&generated(8)), letter(&generated(9), 5)));
    s.send(a, sent);
    for key in ["", "a", "é"] {
        s.post(order(key, to(&bob)));
    }
    s.emit(a, 2, 0);
    s.emit(a, 3, 3);

    // The newest of the world's ids has no row.
    s.write(a, [Write::Insert(generated(20))]);
    s.write(a, [Write::Delete(generated(20).id, generated(20).generation)]);
}

pub fn small_backup() -> Vec<u8> {
    let mut s = Fixture::memory();
    populate(&mut s);
    s.export()
}

/// A dump as it should be after a restore into `copy`.
fn restored(mut items: Vec<DumpItem>, copy: &mut Fixture) -> Vec<DumpItem> {
    let epoch = copy.cluster_state().epoch;
    assert!(epoch > 1);
    for item in &mut items {
        match item {
            DumpItem::World(world) => world.epoch = epoch,
            DumpItem::Row(stored, _) => stored.owner = None,
            _ => {}
        }
    }
    items
}
