//! Packed state: a value quantised into *lanes*, which are unsigned integers of a known width, up to 32 bits.
//!
//! Feeds, mirrors and snapshots know entities only as lanes. Two states look the same to a viewer exactly
//! when their lanes are equal, so unused room is always zero.

mod compile;
mod op;

pub(crate) use compile::Compiler;

use crate::Invalid;
use op::Op;
use std::sync::Arc;

/// How some fields of one record turn into lanes and back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan(Vec<PlanEntry>);

#[derive(Clone, Debug)]
struct PlanEntry {
    word: usize,
    lane: usize,
    op: Op,
    field: Arc<str>,
}

impl Plan {
    #[inline]
    pub(crate) fn check(&self, words: &[u64]) -> Result<(), Invalid> {
        for PlanEntry { word, op, field, .. } in &self.0 {
            if !op.allows(&words[*word..]) {
                return Err(op.error(&words[*word..], field));
            }
        }
        Ok(())
    }

    /// `words` must have passed [`Self::check`].
    #[inline]
    pub(crate) fn pack(&self, words: &[u64], lanes: &mut [u32]) {
        for entry in &self.0 {
            entry.op.pack(&words[entry.word..], &mut lanes[entry.lane..]);
        }
    }

    /// Accepts any lanes. The words of fields that the plan leaves out are not touched.
    pub(crate) fn unpack(&self, lanes: &[u32], words: &mut [u64]) {
        for entry in &self.0 {
            entry.op.unpack(&lanes[entry.lane..], &mut words[entry.word..]);
        }
    }
}

/// Writes the length of `bytes`, then `bytes`, eight to a word, and zeroes the rest of `words`.
pub(crate) fn bytes_to_words(bytes: &[u8], words: &mut [u64]) {
    words.fill(0);
    words[0] = bytes.len() as u64;
    for (index, byte) in bytes.iter().enumerate() {
        words[1 + index / 8] |= u64::from(*byte) << (index % 8 * 8);
    }
}

/// Undoes [`bytes_to_words`].
pub(crate) fn words_to_bytes(words: &[u64]) -> impl Iterator<Item = u8> {
    words[1..].iter().flat_map(|word| word.to_le_bytes()).take(words[0] as usize)
}
