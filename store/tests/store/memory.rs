//! What the simulator needs of the store in memory, beyond the contract.

use crate::fixture::*;
use worldmesh_store::*;

#[test]
fn rows_can_be_inspected_and_a_clone_is_independent() {
    let mut store = MemoryStore::default();
    let backup = store.clone();
    store.execute(&Request::CreateWorld(world(1), vec![generated(2), generated(1)])).unwrap();

    assert_eq!(store.row(generated(2).id), Some(&stored(&generated(2), None)));
    assert_eq!(store.row(generated(3).id), None);
    assert!(store.rows().map(|stored| stored.row.id.serial()).eq([1, 2]));
    assert_eq!(backup.rows().count(), 0);
}
