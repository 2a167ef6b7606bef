//! A [`Slab`] for the tuned loops, which fetch an item several steps before they use it.
//!
//! `Slab` gives an item's address only after reading its entry, which is the very cache miss that a prefetch is to
//! avoid. So this notes where the entries lie. Its keys are `u32`s, because the loops store many of them.

use crate::prefetch::prefetch_lines;
use slab::Slab;
use std::ops::{Index, IndexMut};

/// A slab this large takes that much address space at once, which costs no memory until it is used. Growing by steps
/// would leave the allocator holding each former copy; from that size on it has the system move the pages instead.
const LARGE_BYTES: usize = 256 << 10;
const RESERVED_BYTES: usize = 32 << 20;

/// The shape of `Slab`'s private entry. If that changes, only prefetches miss, and a debug assertion fails.
#[allow(dead_code, reason = "only its size is used")]
enum Entry<T> {
    Vacant(usize),
    Occupied(T),
}

#[derive(Debug)]
pub(crate) struct PrefetchSlab<T> {
    items: Slab<T>,
    /// The address that the item with key 0 has, or would have.
    base: usize,
    end: u32,
}

impl<T> Default for PrefetchSlab<T> {
    fn default() -> Self {
        Self { items: Slab::new(), base: 0, end: 0 }
    }
}

impl<T> PrefetchSlab<T> {
    const STRIDE: usize = size_of::<Entry<T>>();

    /// Every key in use is below this.
    pub(crate) fn end(&self) -> u32 {
        self.end
    }

    pub(crate) fn insert(&mut self, item: T) -> u32 {
        let capacity = self.items.capacity();
        let bytes = self.items.len() * Self::STRIDE;
        if (LARGE_BYTES..RESERVED_BYTES).contains(&bytes) {
            self.items.reserve((RESERVED_BYTES - bytes).div_ceil(Self::STRIDE));
        }
        let key = self.items.insert(item);
        let base = std::ptr::from_ref(&self.items[key]).addr().wrapping_sub(key * Self::STRIDE);
        debug_assert!(base == self.base || self.items.capacity() != capacity, "the stride is wrong");
        self.base = base;
        self.end = self.end.max(key as u32 + 1);
        key as u32
    }

    pub(crate) fn remove(&mut self, key: u32) -> T {
        self.items.remove(key as usize)
    }

    /// Starts to bring an item into the cache. It need not exist.
    #[inline]
    pub(crate) fn prefetch(&self, key: u32) {
        let address = self.base.wrapping_add(key as usize * Self::STRIDE);
        prefetch_lines(std::ptr::without_provenance::<T>(address));
    }

    #[inline]
    pub(crate) fn get(&self, key: u32) -> Option<&T> {
        self.items.get(key as usize)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.items.get_mut(key as usize)
    }

    /// In order of key.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.items.iter().map(|(key, item)| (key as u32, item))
    }
}

impl<T> Index<u32> for PrefetchSlab<T> {
    type Output = T;

    #[inline]
    fn index(&self, key: u32) -> &T {
        &self.items[key as usize]
    }
}

impl<T> IndexMut<u32> for PrefetchSlab<T> {
    #[inline]
    fn index_mut(&mut self, key: u32) -> &mut T {
        &mut self.items[key as usize]
    }
}
