//! The rules that a schema must keep, apart from those on precision, which packing checks as it compiles.
//!
//! Schemas also arrive as data, so nothing that the derive macros enforce is taken on trust.

use super::{
    Audience, ComponentDef, Delivery, EventDelivery, FieldDef, KindDef, Persistence, RecordDef, RpcDef,
    Schema, Shape, words,
};
use crate::{Attachment, Component, Controller, SchemaError, built_in};

const MAX_FIELDS: usize = 64;
/// Sets of a kind's components are the bits of a `u64`.
const MAX_COMPONENTS_PER_KIND: usize = 64;
/// The most numbers in an entity or a constant: 128 KiB at full precision.
const MAX_WORDS: usize = 16_384;
/// Queues of messages are bounded by count, so this bounds their memory.
const MAX_MESSAGE_WORDS: usize = 4096;
/// Keeps several inputs, unreliable RPCs or unreliable events within one datagram.
const MAX_INPUT_WORDS: usize = 32;
/// Keeps a reliable RPC within one datagram, beside the unreliable ones.
const MAX_RPC_WORDS: usize = 64;
const MAX_EVENT_WORDS: usize = 512;
/// The most numbers in all kinds, inputs and messages together. Compiling takes memory for each.
const MAX_TOTAL_WORDS: usize = 1 << 18;
/// A name is copied into the path of every field below it.
const MAX_NAME_BYTES: usize = 128;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(SchemaError(format!($($message)+)));
        }
    };
}

impl Schema {
    pub(crate) fn validate(&self) -> Result<(), SchemaError> {
        self.settings.validate()?;
        require_unique_ids("kinds", self.kinds.iter().map(|def| (def.id.0, &def.name)))?;
        require_unique_ids(
            "components",
            self.components.iter().map(|def| (def.record.id, &def.record.name)),
        )?;
        require_unique_ids("inputs", self.inputs.iter().map(|def| (def.id, &def.name)))?;
        require_unique_ids("messages", self.messages.iter().map(|def| (def.record.id, &def.record.name)))?;
        require_unique_ids("RPCs", self.rpcs.iter().map(|def| (def.record.id, &def.record.name)))?;
        require_unique_ids("events", self.events.iter().map(|def| (def.record.id, &def.record.name)))?;
        for def in &self.components {
            validate_component(def)?;
        }
        for def in self.messages.iter().filter(|def| def.outside) {
            let name = &def.record.name;
            require!(
                def.delivery == Delivery::Durable,
                "{name} can come from outside, so it must be durable"
            );
        }
        let rpc_words = |def: &RpcDef| if def.unreliable { MAX_INPUT_WORDS } else { MAX_RPC_WORDS };
        let constants = self.kinds.iter().flat_map(|kind| &kind.constants);
        let records = (self.inputs.iter().map(|def| (def, MAX_INPUT_WORDS)))
            .chain(self.rpcs.iter().map(|def| (&def.record, rpc_words(def))))
            .chain(constants.map(|def| (&def.record, MAX_WORDS)))
            .chain(self.messages.iter().map(|def| (&def.record, MAX_MESSAGE_WORDS)))
            .chain(self.events.iter().map(|def| match def.delivery {
                EventDelivery::Unreliable => (&def.record, MAX_INPUT_WORDS),
                _ => (&def.record, MAX_EVENT_WORDS),
            }));
        let sizes =
            records.map(|(def, max_words)| validate_record(def, max_words).map(|()| words(&def.fields)));
        let mut total = 0;
        for size in sizes.chain(self.kinds.iter().map(|def| self.validate_kind(def))) {
            total += size?;
            require!(
                total <= MAX_TOTAL_WORDS,
                "the kinds, inputs and messages together hold more than {MAX_TOTAL_WORDS} numbers"
            );
        }
        Ok(())
    }

    /// Gives the kind's size in words.
    fn validate_kind(&self, def: &KindDef) -> Result<usize, SchemaError> {
        let name = &def.name;
        let count = def.components.len();
        let reach_m = self.settings.max_reach_m();
        require!(
            count <= MAX_COMPONENTS_PER_KIND,
            "the kind {name} has {count} components; the most is {MAX_COMPONENTS_PER_KIND}"
        );
        require!(
            (1e-3..=1e3).contains(&def.importance),
            "the importance of {name} must be from 0.001 to 1000"
        );
        require!(
            (0.0..=reach_m).contains(&def.range_m),
            "the range of {name} is {} m; with this cell size it must be from 0 to {reach_m} m",
            def.range_m
        );
        let mut positions = 0;
        let mut size = 0;
        for (index, id) in def.components.iter().enumerate() {
            let Some(component @ ComponentDef { record, .. }) = self.find_component(*id) else {
                return Err(SchemaError(format!(
                    "the kind {name} has component {id}, which is not declared"
                )));
            };
            require!(!def.components[..index].contains(id), "the kind {name} has {} twice", record.name);
            positions += record.fields.iter().filter(|field| field.shape == Shape::Position).count();
            size += words(&record.fields);
            self.validate_presence(def, component)?;
        }
        require_unique_ids(
            &format!("constants of {name}"),
            def.constants.iter().map(|def| (def.record.id, &def.record.name)),
        )?;
        require!(
            !(def.is_static && def.components.contains(&Attachment::ID)),
            "the kind {name} is static, so it cannot have an Attachment"
        );
        require!(
            def.placeless || positions == 1,
            "the components of {name} have {positions} fields of type Position; a kind needs exactly one, \
             unless it is `placeless`"
        );
        let needs_place = [Attachment::ID, Controller::ID].iter().any(|id| def.components.contains(id));
        require!(
            !(def.placeless && (positions > 0 || def.range_m > 0.0 || def.is_static || needs_place)),
            "the kind {name} is placeless, so it cannot be static or have a Position, a range, an Attachment \
             or a Controller"
        );
        require!(size <= MAX_WORDS, "the kind {name} holds {size} numbers; the most is {MAX_WORDS}");
        Ok(size)
    }

    /// No entity, however it is made or recovered, may have `component` and lack what that requires.
    fn validate_presence(&self, kind: &KindDef, component: &ComponentDef) -> Result<(), SchemaError> {
        let KindDef { name: kind_name, optional, .. } = kind;
        let RecordDef { id, name, fields } = &component.record;
        let is_needed = built_in::def(*id).is_some()
            || component.predicted
            || fields.iter().any(|field| matches!(field.shape, Shape::Position | Shape::Teleports));
        require!(
            !(is_needed && optional.contains(id)),
            "{name} cannot be optional in {kind_name}: it is built in, is predicted, or has a Position or Teleports"
        );
        for required in &component.requires {
            let other = self.name_of(*required);
            require!(
                kind.components.contains(required),
                "{name} requires {other}, which the kind {kind_name} lacks"
            );
            let is_lost = |def: &ComponentDef| def.persistence == Persistence::Transient;
            let outlasts = !optional.contains(id)
                || !is_lost(component) && self.find_component(*required).is_some_and(is_lost);
            require!(
                !(outlasts && optional.contains(required)),
                "{name} requires {other}, so in {kind_name} it must be optional too, and transient if that is"
            );
        }
        Ok(())
    }
}

fn require_unique_ids<'a>(
    what: &str,
    items: impl Iterator<Item = (u16, &'a String)>,
) -> Result<(), SchemaError> {
    let mut seen = std::collections::BTreeMap::new();
    for (id, name) in items {
        require!(name.len() <= MAX_NAME_BYTES, "the name {name:.32}… is longer than {MAX_NAME_BYTES} bytes");
        require!(id != 0, "{name} has id 0; the ids of {what} start at 1");
        if let Some(first) = seen.insert(id, name) {
            return Err(SchemaError(format!(
                "the {what} {first} and {name} both have id {id}; give one a new id"
            )));
        }
    }
    Ok(())
}

fn validate_component(def: &ComponentDef) -> Result<(), SchemaError> {
    let name = &def.record.name;
    validate_size(&def.record, MAX_WORDS)?;
    validate_field_list(name, &def.record.fields)?;
    require!(
        built_in::def(def.record.id).is_none_or(|built_in| built_in == *def),
        "the id of {name}, {}, belongs to a built-in component",
        def.record.id
    );
    require!(
        def.record.fields.iter().filter(|field| field.shape == Shape::Timer).count() <= 1,
        "{name} has more than one Timer; give each a component of its own"
    );
    for field in &def.record.fields {
        let path = format!("{name}.{}", field.name);
        require!(
            !def.predicted || matches!(field.audience, Audience::Client | Audience::Autonomous),
            "{name} is predicted, so its controller must see {path}; make it Client or Autonomous"
        );
        match field.shape {
            Shape::Position | Shape::Teleports => {
                require!(
                    field.audience == Audience::Client,
                    "{path} is a {}, so its audience must be Client",
                    field.shape
                )
            }
            Shape::Timer => require!(!def.predicted, "{path} is a Timer, which cannot be predicted"),
            _ => validate_shape(&path, &field.shape)?,
        }
    }
    Ok(())
}

fn validate_record(def: &RecordDef, max_words: usize) -> Result<(), SchemaError> {
    validate_size(def, max_words)?;
    validate_inner_fields(&def.name, &def.fields)
}

fn validate_size(def: &RecordDef, max_words: usize) -> Result<(), SchemaError> {
    let size = words(&def.fields);
    require!(size <= max_words, "{} holds {size} numbers; the most is {max_words}", def.name);
    Ok(())
}

fn validate_field_list(path: &str, fields: &[FieldDef]) -> Result<(), SchemaError> {
    require!(fields.len() <= MAX_FIELDS, "{path} has {} fields; the most is {MAX_FIELDS}", fields.len());
    require_unique_ids(&format!("fields of {path}"), fields.iter().map(|field| (field.id, &field.name)))
}

fn validate_inner_fields(path: &str, fields: &[FieldDef]) -> Result<(), SchemaError> {
    validate_field_list(path, fields)?;
    for field in fields {
        let path = format!("{path}.{}", field.name);
        require!(
            field.audience == Audience::Client,
            "{path} has an audience, which only a component's own fields can"
        );
        validate_shape(&path, &field.shape)?;
    }
    Ok(())
}

fn validate_shape(path: &str, of: &Shape) -> Result<(), SchemaError> {
    match of {
        Shape::Position => {
            return Err(SchemaError(format!(
                "{path} is a Position, which must be a field of a component itself; use DVec3 for other points"
            )));
        }
        Shape::Timer | Shape::Teleports => {
            return Err(SchemaError(format!(
                "{path} is a {of}, which must be a field of a component itself"
            )));
        }
        // Nothing would bound the size of an item that there is no room for.
        Shape::Array { len: 0, .. }
        | Shape::List { capacity: 0, .. }
        | Shape::Text { capacity: 0 }
        | Shape::Bytes { capacity: 0 } => {
            return Err(SchemaError(format!("{path} has room for nothing; its length must be at least 1")));
        }
        Shape::Vector { len: len @ (..2 | 5..), .. } => {
            return Err(SchemaError(format!("{path} is a vector of {len}; it must have 2, 3 or 4 parts")));
        }
        Shape::Int { width, .. } => require!([8, 16, 32, 64].contains(width), "{path} is {width} bits wide"),
        Shape::Float { width } | Shape::Vector { width, .. } => {
            require!([32, 64].contains(width), "{path} is {width} bits wide")
        }
        Shape::Enum { variants } => require!(!variants.is_empty(), "{path} is an enum with no variants"),
        Shape::Array { item, .. } | Shape::List { item, .. } => {
            require!(item.words() > 0, "the items of {path} are empty");
            validate_shape(path, item)?;
        }
        Shape::Struct { fields } => validate_inner_fields(path, fields)?,
        Shape::Bool
        | Shape::Angle
        | Shape::Quat
        | Shape::Entity
        | Shape::Space
        | Shape::Text { .. }
        | Shape::Bytes { .. } => {}
    }
    Ok(())
}
