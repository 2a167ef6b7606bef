//! Makes a value's words what a trip through the game's Rust type would leave, in either direction.
//!
//! So a step in C gets and gives the same bits as the server's, no length can lead C past a field's end, and whatever
//! C left in a field's unused room is never sent.

use worldmesh_model::{FieldDef, Shape};

pub(crate) fn normalise(fields: &[FieldDef], mut words: &mut [u64]) {
    for field in fields {
        let (own, rest) = words.split_at_mut(field.shape.words());
        normalise_value(&field.shape, own);
        words = rest;
    }
}

fn normalise_value(shape: &Shape, words: &mut [u64]) {
    match shape {
        Shape::Float { width: 32 } | Shape::Vector { width: 32, .. } | Shape::Angle | Shape::Quat => {
            for word in words.iter_mut() {
                *word = f64::from(f64::from_bits(*word) as f32).to_bits();
            }
        }
        Shape::Text { capacity } | Shape::Bytes { capacity } => {
            let mut length = words[0].min(*capacity as u64) as usize;
            if let Shape::Text { .. } = shape {
                let bytes: Vec<_> =
                    words[1..].iter().flat_map(|word| word.to_le_bytes()).take(length).collect();
                length = str::from_utf8(&bytes).map_or_else(|error| error.valid_up_to(), str::len);
            }
            words[0] = length as u64;
            for (index, word) in words[1..].iter_mut().enumerate() {
                let used = length.saturating_sub(index * 8).min(8) as u32;
                *word &= u64::MAX.unbounded_shr(64 - 8 * used);
            }
        }
        Shape::Array { item, .. } => {
            for words in words.chunks_exact_mut(item.words()) {
                normalise_value(item, words);
            }
        }
        Shape::List { capacity, item } => {
            words[0] = words[0].min(*capacity as u64);
            let length = words[0] as usize;
            let (used, unused) = words[1..].split_at_mut(length * item.words());
            for words in used.chunks_exact_mut(item.words()) {
                normalise_value(item, words);
            }
            unused.fill(0);
        }
        Shape::Struct { fields } => normalise(fields, words),
        _ => {}
    }
}
