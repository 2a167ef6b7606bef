//! Reference-counted items in one vector, whose indices are handed out round-robin.
//!
//! Most items live for a few ticks, and are read in the order in which they were made, so that order is also the order
//! in memory. The counts lie apart from the items, since they are touched far more often.

use std::ops::{Index, IndexMut};

/// Names no item. It may be held, released and read, and stays the default value.
pub(super) const NONE: u32 = 0;
/// The pool grows by this part of itself when less than that was free in one pass.
const SLACK: usize = 4;
const MIN_GROWTH: usize = 64;

#[derive(Debug)]
pub(super) struct Pool<T> {
    items: Vec<T>,
    ref_counts: Vec<u32>,
    next: usize,
    /// How many were inserted in this pass.
    inserted: usize,
}

impl<T: Default> Default for Pool<T> {
    fn default() -> Self {
        Self { items: vec![T::default()], ref_counts: vec![0], next: 1, inserted: 0 }
    }
}

impl<T: Default> Pool<T> {
    /// How many items are held.
    pub(super) fn len(&self) -> usize {
        self.ref_counts[1..].iter().filter(|ref_counts| **ref_counts > 0).count()
    }

    /// Finds a free index, and holds it once. It still has the item that was released there.
    #[inline]
    pub(super) fn take(&mut self) -> u32 {
        loop {
            if let Some(at) = self.ref_counts[self.next..].iter().position(|ref_counts| *ref_counts == 0) {
                self.next += at + 1;
                self.inserted += 1;
                self.ref_counts[self.next - 1] = 1;
                return self.next as u32 - 1;
            }
            self.wrap_or_grow();
        }
    }

    #[cold]
    fn wrap_or_grow(&mut self) {
        let len = self.items.len();
        if self.inserted > len / SLACK {
            self.next = 1;
            self.inserted = 0;
        } else {
            self.items.resize_with(len + (len / SLACK).max(MIN_GROWTH), T::default);
            self.ref_counts.resize(self.items.len(), 0);
            self.next = len;
        }
    }

    /// Every item, held or not, by id.
    pub(super) fn items(&self) -> &[T] {
        &self.items
    }

    #[inline]
    pub(super) fn prefetch_count(&self, id: u32) {
        crate::prefetch::prefetch(self.ref_counts.as_ptr().wrapping_add(id as usize));
    }

    pub(super) fn items_mut(&mut self) -> &mut [T] {
        &mut self.items
    }

    #[inline]
    pub(super) fn counts(&mut self) -> RefCounts<'_> {
        RefCounts(&mut self.ref_counts)
    }
}

/// Holds and releases the items of a [`Pool`].
pub(super) struct RefCounts<'a>(&'a mut [u32]);

impl RefCounts<'_> {
    /// A copy for one loop, which the compiler can keep in registers.
    #[inline]
    pub(super) fn reborrow(&mut self) -> RefCounts<'_> {
        RefCounts(self.0)
    }

    #[inline]
    pub(super) fn hold(&mut self, id: u32) {
        self.0[id as usize] = self.0[id as usize].wrapping_add(1);
    }

    #[inline]
    pub(super) fn release(&mut self, id: u32) {
        debug_assert!(id == NONE || self.0[id as usize] > 0);
        self.0[id as usize] = self.0[id as usize].wrapping_sub(1);
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.items[id as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.items[id as usize]
    }
}
