//! The schema as data: all that a gateway, an orchestrator or a client knows about a game.

mod declare;
mod difference;
mod display;
mod settings;
mod shape;
mod upgrade;
mod validate;

pub use declare::{Component, ComponentVisitor, Declare, Event, Input, Kind, Message, OpenRpc, Rpc};
pub use settings::{Setting, Settings};
pub use shape::{Audience, FieldDef, Precision, Shape};
pub(crate) use shape::{word_ranges, words};

use crate::{KindId, Rng, SchemaError};
use serde::{Deserialize, Serialize};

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

    /// A number, never 0, by which two servers can tell that they lay out entities, actions and events alike.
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
}
