//! Counted items in one vector. The counts lie apart from the items, since they are touched far more often.

use std::ops::{Index, IndexMut};

/// Names no item. Releasing it does nothing.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Debug)]
pub(super) struct Pool<T> {
    items: Vec<T>,
    holders: Vec<u32>,
    free: Vec<u32>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Vec::new(), holders: Vec::new(), free: Vec::new() }
    }
}

impl<T> Pool<T> {
    /// How many items are held.
    pub(super) fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// Stores `item`, held once. Gives its id, and the released item whose place it takes.
    #[inline]
    pub(super) fn insert(&mut self, item: T) -> (u32, Option<T>) {
        let Some(id) = self.free.pop() else {
            self.items.push(item);
            self.holders.push(1);
            return (self.items.len() as u32 - 1, None);
        };
        self.holders[id as usize] = 1;
        (id, Some(std::mem::replace(&mut self.items[id as usize], item)))
    }

    #[inline]
    pub(super) fn get(&self, id: u32) -> Option<&T> {
        self.items.get(id as usize)
    }

    /// Every item, held or not.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.iter_mut()
    }

    #[inline]
    pub(super) fn hold(&mut self, id: u32) {
        self.holders[id as usize] += 1;
    }

    #[inline]
    pub(super) fn release(&mut self, id: u32) {
        if let Some(holders) = self.holders.get_mut(id as usize) {
            *holders -= 1;
            if *holders == 0 {
                self.free.push(id);
            }
        }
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
