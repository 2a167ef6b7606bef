//! Reads a stored world for a game's audit.

use worldmesh_game::Auditor;
use worldmesh_game::api::{Audit, Rules};
use worldmesh_store::{Mail, ScanItem, Store, StoreError, StoredRow};

/// Audits the world in `store`, which may be running. `progress` is told of each record.
pub fn audit_store(
    rules: &Rules,
    store: &mut dyn Store,
    mut progress: impl FnMut(&Audit),
) -> Result<Audit, StoreError> {
    let mut auditor = Auditor::new(rules);
    store.scan(&mut |item| {
        match item {
            ScanItem::World(world) => auditor.add_world(&world.schema, &world.history),
            _ if auditor.so_far().mismatch.is_some() => {}
            ScanItem::Row(StoredRow { row, parked, quarantine, key, .. }) => {
                let is_filled = key.is_none() || !row.state.is_empty();
                let state = is_filled.then_some(&row.state[..]);
                auditor.add_row(row.id, row.kind, state, *parked, quarantine.as_deref());
            }
            ScanItem::Mail(Mail { id, letter, .. }) => auditor.add_mail(id.0, letter.message, &letter.body),
            ScanItem::DeadLetter(Mail { id, letter, .. }) => {
                auditor.add_dead_letter(id.0, letter.message, &letter.body)
            }
        }
        progress(auditor.so_far());
    })?;
    Ok(auditor.finish())
}
