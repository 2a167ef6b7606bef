//! The tagged form: state at full precision, for the store, handoffs and messages.
//!
//! Unlike lanes it does not depend on a field's order, width or precision, so it outlives changes to them.
//!
//! ```text
//! entity  = format (1 byte, now 1), game version (varint), entry per component
//! letter  = game version (varint), entry per field
//! entry   = id (varint), length (varint), value
//! struct  = entry per field
//! integer = magnitude, lowest byte first, without leading zeros; if negative, all 8 bytes and then a 1
//! float   = 4 or 8 bytes, lowest first
//! text    = its bytes
//! list    = length (varint) and value per item; arrays, vectors, positions and quaternions too
//! ```

use crate::bytes::{Malformed, Reader, put_varint};
use crate::packing::{bytes_to_words, words_to_bytes};
use crate::schema::word_ranges;
use crate::{FieldDef, Invalid, Precision, Shape, Unreadable};
use std::cmp::Ordering;
use std::slice::ChunksExactMut;

pub(crate) const FORMAT: u8 = 1;

/// What a reader does with a field or a component that its schema lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unknown {
    /// Skipping it would lose it at the next save.
    Refuse,
    Skip,
}

impl Unknown {
    /// For what version `written` of a game wrote, and version `reading` reads.
    pub(crate) fn in_version(written: u32, reading: u32) -> Result<Self, Malformed> {
        match written.cmp(&reading) {
            Ordering::Less => Ok(Self::Skip),
            Ordering::Equal => Ok(Self::Refuse),
            Ordering::Greater => Err(Malformed("it was written by a later version of the game")),
        }
    }

    pub(crate) fn skip_or_refuse(self, cause: &'static str) -> Result<(), Malformed> {
        if self == Self::Skip { Ok(()) } else { Err(Malformed(cause)) }
    }
}

/// The version of the game that wrote an entity, and its components' entries.
pub(crate) fn open_entity(bytes: &[u8]) -> Result<(u32, Reader<'_>), Malformed> {
    let mut reader = Reader::new(bytes);
    match reader.byte()? {
        FORMAT => Ok((reader.varint()?, reader)),
        _ => Err(Malformed("it was written by a later version of worldmesh")),
    }
}

/// The version of the game that wrote an entity's stored state.
pub fn version_of_state(state: &[u8]) -> Result<u32, Malformed> {
    Ok(open_entity(state)?.0)
}

/// The version of the game that wrote a durable message.
pub fn version_of_letter(body: &[u8]) -> Result<u32, Malformed> {
    Reader::new(body).varint()
}

/// Appends what `write` writes, after its length.
pub(crate) fn put_delimited(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(0);
    write(out);
    match out.len() - start - 1 {
        len @ ..0x80 => out[start] = len as u8,
        len => {
            let mut prefix = Vec::new();
            put_varint(&mut prefix, len as u64);
            out.splice(start..=start, prefix);
        }
    }
}

pub(crate) fn put_fields(out: &mut Vec<u8>, fields: &[FieldDef], words: &[u64]) {
    for (field, at) in word_ranges(fields) {
        put_varint(out, field.id.into());
        put_delimited(out, |out| put_value(out, &field.shape, &words[at]));
    }
}

/// What the parts of a vector, position or quaternion are.
fn part(shape: &Shape) -> Shape {
    match shape {
        Shape::Vector { width, .. } => Shape::Float { width: *width },
        Shape::Position => Shape::Float { width: 64 },
        _ => Shape::Float { width: 32 },
    }
}

fn put_items(out: &mut Vec<u8>, item: &Shape, words: &[u64]) {
    for words in words.chunks_exact(item.words()) {
        put_delimited(out, |out| put_value(out, item, words));
    }
}

fn put_value(out: &mut Vec<u8>, shape: &Shape, words: &[u64]) {
    match shape {
        Shape::Int { signed: true, .. } if (words[0] as i64) < 0 => {
            out.extend((words[0] as i64).unsigned_abs().to_le_bytes());
            out.push(1);
        }
        Shape::Bool
        | Shape::Int { .. }
        | Shape::Enum { .. }
        | Shape::Entity
        | Shape::Space
        | Shape::Timer
        | Shape::Teleports => {
            out.extend(&words[0].to_le_bytes()[..8 - words[0].leading_zeros() as usize / 8]);
        }
        Shape::Float { width: 64 } => out.extend(words[0].to_le_bytes()),
        Shape::Float { .. } | Shape::Angle => out.extend((f64::from_bits(words[0]) as f32).to_le_bytes()),
        Shape::Vector { .. } | Shape::Position | Shape::Quat => put_items(out, &part(shape), words),
        Shape::Text { .. } | Shape::Bytes { .. } => out.extend(words_to_bytes(words)),
        Shape::Array { item, .. } => put_items(out, item, words),
        Shape::List { item, .. } => put_items(out, item, &words[1..=words[0] as usize * item.words()]),
        Shape::Struct { fields } => put_fields(out, fields, words),
    }
}

/// A well-formed value that its field has no room for. [`read_fields`] fills in the field's path.
fn invalid_value(reason: String) -> Unreadable {
    Invalid { field: String::new(), reason }.into()
}

/// Overwrites the words of the fields that `bytes` has, and leaves the others. Errors name fields as
/// parts of `owner`.
pub(crate) fn read_fields(
    bytes: &[u8],
    unknown: Unknown,
    owner: &str,
    fields: &[FieldDef],
    words: &mut [u64],
) -> Result<(), Unreadable> {
    let mut reader = Reader::new(bytes);
    while !reader.is_empty() {
        let id: u16 = reader.varint()?;
        let value = reader.prefixed()?;
        let Some(index) = fields.iter().position(|field| field.id == id) else {
            unknown.skip_or_refuse("it has a field that the schema lacks")?;
            continue;
        };
        let start = crate::schema::words(&fields[..index]);
        let field = &fields[index];
        let words = &mut words[start..start + field.shape.words()];
        read_value(value, unknown, &field.shape, &field.precision, words).map_err(|mut error| {
            if let Unreadable::Invalid(invalid) = &mut error {
                invalid.field = format!("{owner}.{}{}", field.name, invalid.field);
            }
            error
        })?;
    }
    Ok(())
}

/// Sets `words` to the allowed value that is nearest to zero. An item of a list has no default to start
/// from, and plain zeros would be refused for a field added since: a quaternion, say, or a count from 1.
fn blank(shape: &Shape, precision: &Precision, words: &mut [u64]) {
    let least = 0f64.max(precision.min.unwrap_or(0.0)).min(precision.max.unwrap_or(f64::INFINITY));
    match shape {
        Shape::Int { .. } => words[0] = least as i64 as u64,
        Shape::Float { .. } | Shape::Vector { .. } => words.fill(least.to_bits()),
        Shape::Quat => words.copy_from_slice(&[0, 0, 0, 1f64.to_bits()]),
        Shape::Enum { variants } => {
            words[0] = variants.iter().map(|variant| variant.1).min().unwrap_or(0).into()
        }
        Shape::Array { item, .. } => {
            for words in words.chunks_exact_mut(item.words()) {
                blank(item, precision, words);
            }
        }
        Shape::Struct { fields } => blank_fields(fields, words),
        _ => words.fill(0),
    }
}

pub(crate) fn blank_fields(fields: &[FieldDef], words: &mut [u64]) {
    for (field, at) in word_ranges(fields) {
        blank(&field.shape, &field.precision, &mut words[at]);
    }
}

/// Gives `read` the bytes and the slot of each item, and counts them.
fn read_items(
    bytes: &[u8],
    mut slots: ChunksExactMut<'_, u64>,
    read: impl Fn(&[u8], &mut [u64]) -> Result<(), Unreadable>,
) -> Result<u64, Unreadable> {
    let mut reader = Reader::new(bytes);
    let mut count = 0;
    while !reader.is_empty() {
        let bytes = reader.prefixed()?;
        read(bytes, slots.next().ok_or_else(|| invalid_value(format!("has more than {count} items")))?)?;
        count += 1;
    }
    Ok(count)
}

fn read_integer(bytes: &[u8], signed: bool) -> Result<u64, Unreadable> {
    let (digits, negative) = match bytes.split_at_checked(8) {
        Some((digits, [1])) => (digits, true),
        Some((_, [_, ..])) => return Err(Malformed("an integer is too long").into()),
        _ => (bytes, false),
    };
    let magnitude = digits.iter().rev().fold(0, |sum, byte| sum << 8 | i128::from(*byte));
    let value = if negative { -magnitude } else { magnitude };
    let word = if signed { i64::try_from(value).map(|value| value as u64) } else { u64::try_from(value) };
    word.map_err(|_| invalid_value(format!("is {value}, which its type cannot hold")))
}

fn read_value(
    bytes: &[u8],
    unknown: Unknown,
    shape: &Shape,
    precision: &Precision,
    words: &mut [u64],
) -> Result<(), Unreadable> {
    let in_place = |item: &Shape, words: &mut [u64]| {
        let slots = words.chunks_exact_mut(item.words());
        read_items(bytes, slots, |bytes, slot| read_value(bytes, unknown, item, precision, slot))
    };
    match shape {
        Shape::Int { signed, .. } => words[0] = read_integer(bytes, *signed)?,
        Shape::Bool | Shape::Enum { .. } | Shape::Entity | Shape::Space | Shape::Timer | Shape::Teleports => {
            words[0] = read_integer(bytes, false)?
        }
        Shape::Float { .. } | Shape::Angle => {
            words[0] = match bytes.len() {
                4 => f64::from(f32::from_le_bytes(Reader::new(bytes).array()?)).to_bits(),
                8 => u64::from_le_bytes(Reader::new(bytes).array()?),
                _ => return Err(Malformed("a float is neither 4 nor 8 bytes").into()),
            };
            // A coarser step let an earlier version store a value that is a little beyond its range.
            if unknown == Unknown::Skip
                && let Precision { min: Some(min), max: Some(max), step: Some(step), .. } = *precision
                && let value = f64::from_bits(words[0])
                && value.is_finite()
                && !(min - step / 2.0 < value && value < max + step / 2.0)
            {
                words[0] = value.max(min).min(max).to_bits();
            }
        }
        Shape::Vector { .. } | Shape::Position | Shape::Quat => _ = in_place(&part(shape), words)?,
        Shape::Text { capacity } | Shape::Bytes { capacity } if bytes.len() > *capacity => {
            return Err(invalid_value(format!(
                "has length {}, above its capacity of {capacity}",
                bytes.len()
            )));
        }
        Shape::Text { .. } | Shape::Bytes { .. } => bytes_to_words(bytes, words),
        Shape::Array { item, .. } => _ = in_place(item, words)?,
        Shape::List { item, .. } => {
            words.fill(0);
            words[0] = read_items(bytes, words[1..].chunks_exact_mut(item.words()), |bytes, slot| {
                blank(item, precision, slot);
                read_value(bytes, unknown, item, precision, slot)
            })?;
        }
        Shape::Struct { fields } => read_fields(bytes, unknown, "", fields, words)?,
    }
    Ok(())
}
