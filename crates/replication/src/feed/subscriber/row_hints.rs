//! Remembers which row an entity was last found in. It is a quarter the size of the table's own index, and entities
//! with neighbouring ids share its cache lines.

use crate::prefetch::prefetch;
use crate::table::Table;
use crate::view_key::ViewKey;
use worldmesh_model::Role;

/// Rows by the low bits of their ids. Any of them may be wrong.
#[derive(Debug)]
pub(super) struct RowHints(Vec<u32>);

impl Default for RowHints {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl RowHints {
    /// Keeps the slots at twice the table's rows or more, and their number a power of two.
    pub(super) fn fit(&mut self, table: &Table) {
        let slots = (2 * table.rows.end() as usize).next_power_of_two();
        if slots > self.0.len() {
            self.0 = vec![0; slots];
        }
    }

    #[inline]
    fn slot(&self, (id, autonomous): ViewKey) -> usize {
        let run = (2 * id.issuer().0 + u32::from(autonomous)).wrapping_mul(0x9E37_79B9) >> 8;
        (id.serial() as usize).wrapping_add(run as usize) & (self.0.len() - 1)
    }

    #[inline]
    pub(super) fn prefetch(&self, key: ViewKey) {
        prefetch(&self.0[self.slot(key)]);
    }

    /// The row that is likely to be `key`'s.
    #[inline]
    pub(super) fn guess(&self, key: ViewKey) -> u32 {
        self.0[self.slot(key)]
    }

    /// The row that really is `key`'s.
    #[inline]
    pub(super) fn find(&mut self, table: &Table, key: ViewKey) -> Option<u32> {
        let slot = self.slot(key);
        if table.rows.get(self.0[slot]).is_none_or(|row| (row.id, row.role == Role::Autonomous) != key) {
            self.0[slot] = table.find(key.0, key.1)?;
        }
        Some(self.0[slot])
    }
}
