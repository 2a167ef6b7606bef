//! The schema as data: all that a gateway, an orchestrator or a client knows about a game.

mod declare;
mod display;
mod settings;
mod upgrade;
mod validate;

pub use declare::{Component, ComponentVisitor, Declare, Event, Input, Kind, Message, OpenRpc, Rpc};
pub use settings::{Setting, Settings};

use crate::{KindId, Rng};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A mistake in a game's declarations. It displays as the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid schema: {0}")]
pub struct SchemaError(#[doc(hidden)] pub String);

/// Everything that a game declares. It displays as `worldmesh schema` prints it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// The constants of the world.
    #[doc(hidden)]
    pub settings: Settings,
    /// The kinds of entity.
    #[doc(hidden)]
    pub kinds: Vec<KindDef>,
    /// The components of those kinds.
    #[doc(hidden)]
    pub components: Vec<ComponentDef>,
    /// What clients send, once a tick, to an entity that they control.
    #[doc(hidden)]
    pub inputs: Vec<RecordDef>,
    /// What entities send to each other.
    #[doc(hidden)]
    pub messages: Vec<MessageDef>,
    /// What clients ask of entities.
    #[doc(hidden)]
    pub rpcs: Vec<RpcDef>,
    /// What entities tell clients.
    #[doc(hidden)]
    pub events: Vec<EventDef>,
    /// The kinds that can be addressed by a name, in id order. Only a game's server declares these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub keyed: Vec<KindId>,
    /// Those among them that keep instances.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub keepers: Vec<KindId>,
}

/// A kind of entity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KindDef {
    /// Stable and above 0.
    pub id: KindId,
    /// The Rust type's name.
    pub name: String,
    /// The ids of its components.
    pub components: Vec<u16>,
    /// The ids of those that an entity may lack.
    pub optional: Vec<u16>,
    /// What is the same for all its entities, in id order.
    pub constants: Vec<ConstantDef>,
    /// Whether its entities never move.
    #[serde(rename = "static")]
    pub is_static: bool,
    /// Whether its entities are in no space, and have no position.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub placeless: bool,
    /// Whether clients see its entities at any distance.
    pub always_relevant: bool,
    /// Its weight when a client's byte budget is short.
    pub importance: f64,
    /// How far it can see other entities from game code.
    pub range_m: f64,
}

/// A value that belongs to a kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConstantDef {
    /// Its fields.
    #[serde(flatten)]
    pub record: RecordDef,
    /// Its value, in the tagged form.
    pub value: Vec<u8>,
}

/// A named list of fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordDef {
    /// Stable and above 0.
    pub id: u16,
    /// The Rust type's name.
    pub name: String,
    /// In declaration order.
    pub fields: Vec<FieldDef>,
}

/// A component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComponentDef {
    /// Its fields.
    #[serde(flatten)]
    pub record: RecordDef,
    /// When it is saved.
    pub persistence: Persistence,
    /// Whether the controlling client gets it unquantised.
    pub predicted: bool,
    /// The ids of the components that an entity must have whenever it has this one.
    pub requires: Vec<u16>,
}

/// A request from a client to an entity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RpcDef {
    /// Its fields.
    #[serde(flatten)]
    pub record: RecordDef,
    /// Whether it is sent only once, and may be lost.
    pub unreliable: bool,
    /// Whether any client may call it, and not only the entity's controller.
    pub open: bool,
}

/// A message between entities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageDef {
    /// Its fields.
    #[serde(flatten)]
    pub record: RecordDef,
    /// What is promised about its arrival.
    pub delivery: Delivery,
    /// Whether programs outside the world may send it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outside: bool,
}

/// An event for a client, or for the outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventDef {
    /// Its fields.
    #[serde(flatten)]
    pub record: RecordDef,
    /// What is promised about its arrival.
    pub delivery: EventDelivery,
}

/// What is promised about an event's arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventDelivery {
    /// At most once, with a snapshot.
    Unreliable,
    /// Once and in order, unless a zone on its way stops.
    Reliable,
    /// The same, but held back until the tick that made it is committed.
    Committed,
    /// It is for programs outside the world, and is committed with the call that emits it.
    Outside,
}

/// When a component is written to the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Persistence {
    /// With the next commit after each change.
    Durable,
    /// Within 1 s of a change for avatars, and within 5 s for the rest.
    Loose,
    /// Never. It survives a handoff, and is its default after a restart.
    Transient,
}

/// What is promised about a message's arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// At most once.
    Unreliable,
    /// Once, unless a zone on its way stops.
    Reliable,
    /// Through the store: once, in order for each sender and receiver, or it comes back.
    Durable,
}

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
pub(crate) fn spans(fields: &[FieldDef]) -> impl Iterator<Item = (&FieldDef, std::ops::Range<usize>)> {
    fields.iter().scan(0, |start, field| {
        let from = std::mem::replace(start, *start + field.shape.words());
        Some((field, from..*start))
    })
}

impl Schema {
    /// The schema that `declare` describes.
    pub fn of(declare: impl FnOnce(&mut Self)) -> Self {
        let mut schema = Self::default();
        declare(&mut schema);
        schema
    }

    pub(crate) fn find_component(&self, id: u16) -> Option<&ComponentDef> {
        self.components.iter().find(|def| def.record.id == id)
    }

    pub(crate) fn name_of(&self, component: u16) -> &str {
        self.find_component(component).map_or("a component that no kind has", |def| &def.record.name)
    }

    /// The form in which it is stored and exchanged.
    #[doc(hidden)]
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a schema has only string keys")
    }

    /// A number, never 0, by which two servers can tell that they lay out entities, orders and events alike.
    #[doc(hidden)]
    pub fn layout_hash(&self) -> u64 {
        let types = (&self.components, &self.inputs, &self.rpcs, &self.events, &self.messages);
        let json = serde_json::to_vec(&types).expect("a schema has only string keys");
        json.iter().fold(0, |hash, byte| Rng::new(hash ^ u64::from(*byte)).bits()).max(1)
    }

    /// Reads what [`Self::to_json`] wrote.
    #[doc(hidden)]
    pub fn from_json(json: &str) -> Result<Self, SchemaError> {
        serde_json::from_str(json).map_err(|error| SchemaError(format!("it cannot be read: {error}")))
    }

    /// Like [`Self::difference`], but without what only a server knows: which kinds have keys, the values of constants,
    /// and the settings other than the name and the version.
    #[doc(hidden)]
    pub fn difference_in_types(&self, other: &Self) -> Option<String> {
        let [here, there] = [self, other].map(|schema| {
            let (mut types, Settings { name, version, .. }) = (schema.clone(), schema.settings.clone());
            (types.keyed, types.keepers) = Default::default();
            types.settings = Settings { name, version, ..Settings::default() };
            types.kinds.iter_mut().flat_map(|kind| &mut kind.constants).for_each(|def| def.value.clear());
            types
        });
        here.difference(&there)
    }

    /// The first way in which `other` differs, in words, with this schema as "here".
    #[doc(hidden)]
    pub fn difference(&self, other: &Self) -> Option<String> {
        let value = |schema| serde_json::to_value(schema).expect("a schema has only string keys");
        let (here, there): (Value, Value) = (value(self), value(other));
        // Another game differs everywhere, and its name says the most.
        ["/settings/name", "/settings", ""]
            .into_iter()
            .find_map(|part| difference(&part.replace('/', "."), here.pointer(part)?, there.pointer(part)?))
    }
}

fn difference(path: &str, here: &Value, there: &Value) -> Option<String> {
    match (here, there) {
        _ if here == there => None,
        (Value::Object(a), Value::Object(b))
            if a.get("name") == b.get("name") || path.starts_with(".settings") =>
        {
            a.keys()
                .chain(b.keys())
                .find_map(|key| difference(&format!("{path}.{key}"), &here[key], &there[key]))
        }
        (Value::Array(a), Value::Array(b)) => (0..a.len().max(b.len())).find_map(|index| {
            let step = match (here[index]["name"].as_str(), there[index]["name"].as_str()) {
                (Some(a), Some(b)) if a == b => a.escape_debug().to_string(),
                _ => index.to_string(),
            };
            difference(&format!("{path}.{step}"), &here[index], &there[index])
        }),
        _ => {
            let brief = |value: &Value| match value {
                Value::Null => "absent".to_owned(),
                _ => value.get("name").unwrap_or(value).to_string(),
            };
            Some(format!(
                "{} is {} here and {} there",
                path.trim_start_matches('.'),
                brief(here),
                brief(there)
            ))
        }
    }
}
