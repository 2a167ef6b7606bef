//! Dense storage whose indices stay valid until they are removed.

use crate::prefetch::prefetch_all;
use std::ops::{Index, IndexMut};

/// A slab this large takes that much address space at once, which costs no memory until it is used. Growing by steps
/// would leave the allocator holding each former copy; from that size on it has the system move the pages instead.
const LARGE_BYTES: usize = 256 << 10;
const RESERVED_BYTES: usize = 32 << 20;

/// A vector with holes that are filled first. An index is reused as soon as it is removed.
#[derive(Debug)]
pub struct Slab<T> {
    items: Vec<Option<T>>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    /// Every index in use is below this.
    pub fn end(&self) -> u32 {
        self.items.len() as u32
    }

    /// The index that the next insert will get.
    pub fn next_index(&self) -> u32 {
        self.free.last().copied().unwrap_or(self.items.len() as u32)
    }

    /// Stores `item` and gives its index.
    pub fn insert(&mut self, item: T) -> u32 {
        let index = self.next_index();
        match self.free.pop() {
            Some(_) => self.items[index as usize] = Some(item),
            None => {
                let bytes = size_of_val(&self.items[..]);
                if (LARGE_BYTES..RESERVED_BYTES).contains(&bytes) {
                    self.items.reserve((RESERVED_BYTES - bytes).div_ceil(size_of::<Option<T>>()));
                }
                self.items.push(Some(item));
            }
        }
        index
    }

    /// Takes the item at `index`, which must be there.
    pub fn remove(&mut self, index: u32) -> T {
        self.free.push(index);
        self.items[index as usize].take().expect("the index is in use")
    }

    /// Starts to bring the item at `index` into the cache, if there is one.
    #[inline]
    pub fn prefetch(&self, index: u32) {
        if let Some(item) = self.items.get(index as usize) {
            prefetch_all(item);
        }
    }

    /// The item at `index`, if there is one.
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.items.get(index as usize)?.as_ref()
    }

    /// The item at `index`, if there is one.
    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.items.get_mut(index as usize)?.as_mut()
    }

    /// Every item, in index order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.items.iter().enumerate().filter_map(|(index, item)| Some((index as u32, item.as_ref()?)))
    }

    /// Every item, in index order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        self.items.iter_mut().enumerate().filter_map(|(index, item)| Some((index as u32, item.as_mut()?)))
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("the index is in use")
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).expect("the index is in use")
    }
}
