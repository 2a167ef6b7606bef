//! Remembers which row an entity was last found in. It is a quarter the size of the table's own index, and entities
//! with neighbouring ids share its cache lines.

use crate::feed::Key;
use crate::{Table, prefetch};
use worldmesh_model::Role;

/// Rows by the low bits of their ids. Any of them may be wrong.
#[derive(Debug)]
pub(super) struct Guesses(Vec<u32>);

impl Default for Guesses {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Guesses {
    /// Keeps the places at twice the table's rows or more, and their number a power of two.
    pub(super) fn fit(&mut self, table: &Table) {
        let places = (2 * table.rows.end() as usize).next_power_of_two();
        if places > self.0.len() {
            self.0 = vec![0; places];
        }
    }

    #[inline]
    fn place(&self, (id, own): Key) -> usize {
        let run = (2 * id.issuer().0 + u32::from(own)).wrapping_mul(0x9E37_79B9) >> 8;
        (id.serial() as usize).wrapping_add(run as usize) & (self.0.len() - 1)
    }

    #[inline]
    pub(super) fn prefetch(&self, key: Key) {
        prefetch(&self.0[self.place(key)]);
    }

    /// The row that is likely to be `key`'s.
    #[inline]
    pub(super) fn guess(&self, key: Key) -> u32 {
        self.0[self.place(key)]
    }

    /// The row that is.
    #[inline]
    pub(super) fn find(&mut self, table: &Table, key: Key) -> Option<u32> {
        let place = self.place(key);
        if table.rows.get(self.0[place]).is_none_or(|row| (row.id, row.role == Role::Autonomous) != key) {
            self.0[place] = table.find(key.0, key.1)?;
        }
        Some(self.0[place])
    }
}
