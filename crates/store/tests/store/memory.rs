//! What the simulator needs of the store in memory, beyond the contract.

use crate::fixture::*;
use worldmesh_model::ZoneId;
use worldmesh_store::*;

#[test]
fn rows_can_be_inspected_and_a_clone_is_independent() {
    let mut store = MemoryStore::default();
    let backup = store.clone();
    store.execute(&Request::CreateWorld(world(1), vec![generated(2), generated(1)])).unwrap();

    assert_eq!(store.row(generated(2).id), Some(stored(&generated(2), None)));
    assert_eq!(store.row(generated(3).id), None);
    assert!(store.rows().map(|stored| stored.row.id.serial()).eq([1, 2]));
    assert_eq!(backup.rows().count(), 0);
}

#[test]
fn zones_and_mail_can_be_inspected() {
    let mut store = MemoryStore::default();
    let zone = ZoneId(1);
    let somebody = generated(1);
    let nobody = generated(2);
    store.execute(&Request::CreateWorld(world(1), vec![somebody.clone()])).unwrap();
    assert!(!store.is_alive(zone));
    store.execute(&Request::Register).unwrap();
    assert!(store.is_alive(zone));

    let sent = vec![(to(&somebody), letter(&nobody, 1)), (to(&nobody), letter(&nobody, 2))];
    store
        .execute(&Request::Commit(Commit { zone, number: 1, sent, exit: true, ..Commit::default() }))
        .unwrap();
    assert!(!store.is_alive(zone));
    assert!(store.mail().map(|mail| mail.letter.ordinal).eq([1]));
    assert!(store.dead_letters().map(|mail| mail.letter.ordinal).eq([2]));
}
