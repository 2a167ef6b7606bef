//! Values as JSON, for people and for programs outside the world.

mod parse;

use crate::packing::words_to_bytes;
use crate::schema::word_ranges;
use crate::{EntityId, FieldDef, RecordDef, Shape};
use serde_json::{Value, json};

/// JavaScript's numbers are exact up to here. Larger integers are written as text.
const MAX_EXACT: u64 = 1 << 53;

impl RecordDef {
    /// A checked value, as an object with a member for each field.
    pub fn to_json(&self, words: &[u64]) -> Value {
        fields_to_json(&self.fields, words)
    }
}

fn fields_to_json(defs: &[FieldDef], words: &[u64]) -> Value {
    word_ranges(defs).map(|(def, at)| (def.name.clone(), value_to_json(&def.shape, &words[at]))).collect()
}

fn value_to_json(shape: &Shape, words: &[u64]) -> Value {
    let items = |item: &Shape, words: &[u64]| {
        words.chunks_exact(item.words()).map(|at| value_to_json(item, at)).collect()
    };
    let bytes = || words_to_bytes(words);
    match shape {
        Shape::Bool => json!(words[0] != 0),
        Shape::Int { signed: true, .. } => match words[0] as i64 {
            exact if exact.unsigned_abs() <= MAX_EXACT => json!(exact),
            large => json!(large.to_string()),
        },
        Shape::Int { .. } | Shape::Timer | Shape::Teleports if words[0] <= MAX_EXACT => json!(words[0]),
        Shape::Int { .. } | Shape::Timer | Shape::Teleports => json!(words[0].to_string()),
        Shape::Float { .. } | Shape::Angle => json!(f64::from_bits(words[0])),
        Shape::Vector { .. } | Shape::Position | Shape::Quat => {
            words.iter().map(|word| f64::from_bits(*word)).collect()
        }
        Shape::Enum { variants } => {
            let variant = variants.iter().find(|(_, number)| u64::from(*number) == words[0]);
            variant.map_or_else(|| json!(words[0]), |(name, _)| json!(name))
        }
        Shape::Space => json!(words[0]),
        Shape::Entity => json!(EntityId::from_bits(words[0])),
        Shape::Text { .. } => json!(String::from_utf8_lossy(&bytes().collect::<Vec<_>>())),
        Shape::Bytes { .. } => json!(bytes().map(|byte| format!("{byte:02x}")).collect::<String>()),
        Shape::Array { item, .. } => items(item, words),
        Shape::List { item, .. } => items(item, &words[1..=words[0] as usize * item.words()]),
        Shape::Struct { fields: defs } => fields_to_json(defs, words),
    }
}
