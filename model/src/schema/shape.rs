//! Fields as data: the type, precision and audience of each. `fields/mod.rs` says how to add a type.

use serde::{Deserialize, Serialize};

/// Who may see a field, and the part that a viewer plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// Anyone near.
    Client,
    /// The controlling player.
    Autonomous,
    /// Other entities, on any zone.
    Server,
    /// The entity itself.
    Authority,
}

/// One field of a record or a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldDef {
    /// Stable and above 0.
    pub id: u16,
    /// The Rust field's name.
    pub name: String,
    /// Who may see it. Only a component's own fields have a choice.
    pub audience: Audience,
    /// Its shape.
    #[serde(flatten)]
    pub shape: Shape,
    /// Applies to each number in it, through vectors, arrays and lists.
    #[serde(flatten)]
    pub precision: Precision,
}

/// The range and precision that a field's numbers have in views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Precision {
    /// The lowest value allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// The highest value allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// Floats are rounded to a multiple of this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<f64>,
    /// The width of an angle, or of each of a quaternion's three smallest parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<u8>,
}

/// The type of a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Shape {
    /// `bool`.
    Bool,
    /// An integer `width` bits wide.
    Int { width: u8, signed: bool },
    /// `f32` or `f64`, by `width`.
    Float { width: u8 },
    /// A vector of `len` floats, each `width` bits wide.
    Vector { len: u8, width: u8 },
    /// The entity's place.
    Position,
    /// Radians.
    Angle,
    /// A rotation.
    Quat,
    /// One of some named numbers.
    Enum { variants: Vec<(String, u32)> },
    /// An entity's id, or none.
    Entity,
    /// A space's number.
    Space,
    /// The tick at which a timer is due, or 0.
    Timer,
    /// Counts the entity's teleports, in 8 bits.
    Teleports,
    /// UTF-8, at most `capacity` bytes of it.
    Text { capacity: usize },
    /// At most `capacity` bytes.
    Bytes { capacity: usize },
    /// Exactly `len` items.
    Array { len: usize, item: Box<Shape> },
    /// At most `capacity` items.
    List { capacity: usize, item: Box<Shape> },
    /// Named parts.
    Struct { fields: Vec<FieldDef> },
}

impl Shape {
    /// How many 64-bit words a value takes at full precision. See [`Field`](crate::Field).
    pub fn words(&self) -> usize {
        match self {
            Self::Bool | Self::Int { .. } | Self::Float { .. } | Self::Space => 1,
            Self::Angle | Self::Enum { .. } | Self::Entity | Self::Timer | Self::Teleports => 1,
            Self::Vector { len, .. } => usize::from(*len),
            Self::Position => 3,
            Self::Quat => 4,
            Self::Text { capacity } | Self::Bytes { capacity } => 1 + capacity.div_ceil(8),
            Self::Array { len, item } => len.saturating_mul(item.words()),
            Self::List { capacity, item } => capacity.saturating_mul(item.words()).saturating_add(1),
            Self::Struct { fields } => words(fields),
        }
    }
}

pub(crate) fn words(fields: &[FieldDef]) -> usize {
    fields.iter().fold(0, |sum, field| field.shape.words().saturating_add(sum))
}

/// Each field, with where it lies in its record's words.
pub(crate) fn word_ranges(fields: &[FieldDef]) -> impl Iterator<Item = (&FieldDef, std::ops::Range<usize>)> {
    fields.iter().scan(0, |start, field| {
        let from = std::mem::replace(start, *start + field.shape.words());
        Some((field, from..*start))
    })
}
