//! Lists, text and bytes with a fixed capacity, so that components stay `Copy` and their size is known.

use super::Field;
use crate::Shape;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A value did not fit, and nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is room for only {capacity}")]
#[non_exhaustive]
pub struct Full {
    /// The items or bytes that fit.
    pub capacity: usize,
}

/// Up to `N` items. Only the slots that changed are sent.
#[derive(Clone, Copy)]
pub struct List<T, const N: usize> {
    len: usize,
    items: [T; N],
}

impl<T: Copy + Default, const N: usize> List<T, N> {
    /// Adds `item` at the end.
    pub fn push(&mut self, item: T) -> Result<(), Full> {
        *self.items.get_mut(self.len).ok_or(Full { capacity: N })? = item;
        self.len += 1;
        Ok(())
    }

    /// Takes the last item.
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        Some(self.items[self.len])
    }

    /// Takes the item at `index` and puts the last one in its place, so that only two slots change.
    pub fn swap_remove(&mut self, index: usize) -> Option<T> {
        let item = *self.get(index)?;
        self.items[index] = self.pop()?;
        Some(item)
    }

    /// Keeps the items that `keep` picks, in their order.
    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        for index in 0..std::mem::take(&mut self.len) {
            self.items[self.len] = self.items[index];
            if keep(&self.items[self.len]) {
                self.len += 1;
            }
        }
    }

    /// Removes every item.
    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl<T: Copy + Default, const N: usize> Default for List<T, N> {
    fn default() -> Self {
        Self { len: 0, items: [T::default(); N] }
    }
}

impl<T: Copy + Default, const N: usize> TryFrom<&[T]> for List<T, N> {
    type Error = Full;

    fn try_from(items: &[T]) -> Result<Self, Full> {
        let mut list = Self { len: items.len(), ..Self::default() };
        list.items.get_mut(..items.len()).ok_or(Full { capacity: N })?.copy_from_slice(items);
        Ok(list)
    }
}

impl<T, const N: usize> Deref for List<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

impl<T, const N: usize> DerefMut for List<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }
}

impl<T: PartialEq, const N: usize> PartialEq for List<T, N> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Eq, const N: usize> Eq for List<T, N> {}

impl<T: fmt::Debug, const N: usize> fmt::Debug for List<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Field + Default, const N: usize> Field for List<T, N> {
    const WORDS: usize = 1 + N * T::WORDS;

    fn shape() -> Shape {
        Shape::List { capacity: N, item: Box::new(T::shape()) }
    }

    fn write(&self, words: &mut [u64]) {
        words[0] = self.len as u64;
        for (index, item) in self.iter().enumerate() {
            item.write(&mut words[1 + index * T::WORDS..]);
        }
        words[1 + self.len * T::WORDS..Self::WORDS].fill(0);
    }

    fn read(words: &[u64]) -> Self {
        let mut list = Self { len: words[0].min(N as u64) as usize, ..Self::default() };
        for (index, item) in list.iter_mut().enumerate() {
            *item = T::read(&words[1 + index * T::WORDS..]);
        }
        list
    }
}

/// Up to `N` bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Blob<const N: usize>(List<u8, N>);

impl<const N: usize> TryFrom<&[u8]> for Blob<N> {
    type Error = Full;

    fn try_from(bytes: &[u8]) -> Result<Self, Full> {
        bytes.try_into().map(Self)
    }
}

impl<const N: usize> Deref for Blob<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Field for Blob<N> {
    const WORDS: usize = 1 + N.div_ceil(8);

    fn shape() -> Shape {
        Shape::Bytes { capacity: N }
    }

    fn write(&self, words: &mut [u64]) {
        crate::packing::bytes_to_words(self, &mut words[..Self::WORDS]);
    }

    fn read(words: &[u64]) -> Self {
        let mut list = List::default();
        for (slot, byte) in list.items.iter_mut().zip(crate::packing::words_to_bytes(&words[..Self::WORDS])) {
            *slot = byte;
            list.len += 1;
        }
        Self(list)
    }
}

/// A string of up to `N` bytes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Text<const N: usize>(Blob<N>);

impl<const N: usize> Text<N> {
    /// As many whole characters of `text` as fit.
    pub fn truncated(text: &str) -> Self {
        text[..text.floor_char_boundary(N)].try_into().expect("it was cut to fit")
    }
}

impl<const N: usize> TryFrom<&str> for Text<N> {
    type Error = Full;

    fn try_from(text: &str) -> Result<Self, Full> {
        text.as_bytes().try_into().map(Self)
    }
}

impl<const N: usize> Deref for Text<N> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<const N: usize> fmt::Debug for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Field for Text<N> {
    const WORDS: usize = Blob::<N>::WORDS;

    fn shape() -> Shape {
        Shape::Text { capacity: N }
    }

    fn write(&self, words: &mut [u64]) {
        self.0.write(words);
    }

    fn read(words: &[u64]) -> Self {
        Self(Blob::read(words))
    }
}
