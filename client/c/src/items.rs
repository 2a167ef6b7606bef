//! The schema as one tree of numbered items, which three functions can walk. It never changes once it is built.

use crate::status::{CallResult, Failure, Status, c_string};
use crate::types::{Group, Item, ItemFlag, Type};
use serde_json::Value;
use std::ffi::CString;
use std::sync::Arc;
use worldmesh_model::{Audience, Catalog, EventDelivery, FieldDef, KindId, Precision, RecordDef, Shape};

/// One item: what `worldmesh_describe` says of it, and what the library itself needs.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) r#type: Type,
    pub(crate) name: CString,
    pub(crate) flags: u32,
    pub(crate) id: u16,
    pub(crate) children: Vec<Item>,
    pub(crate) offset: u32,
    pub(crate) size: u32,
    pub(crate) length: u32,
    pub(crate) width: u8,
    pub(crate) precision: Precision,
    pub(crate) number: f64,
    pub(crate) text: CString,
    /// The fields of a component, a constant, an action or an event.
    pub(crate) fields: Arc<[FieldDef]>,
    /// The kind that a constant belongs to.
    pub(crate) kind: KindId,
}

impl Node {
    fn new(r#type: Type, name: &str) -> Self {
        Self { r#type, name: c_string(name), ..Self::default() }
    }

    pub(crate) fn name(&self) -> &str {
        self.name.to_str().unwrap_or_default()
    }

    /// A caller whose struct has another size was built for another schema.
    pub(crate) fn require_size(&self, size: u32) -> CallResult<&Self> {
        if size != self.size {
            return Status::Argument.error(format!("{} takes {} bytes, not {size}", self.name(), self.size));
        }
        Ok(self)
    }
}

pub(crate) struct Items {
    pub(crate) catalog: Arc<Catalog>,
    /// Item n is at n − 1.
    nodes: Vec<Node>,
}

fn flag(flag: ItemFlag, is_set: bool) -> u32 {
    if is_set { flag as u32 } else { 0 }
}

impl Items {
    pub(crate) fn new(catalog: Arc<Catalog>) -> Self {
        let groups = ["kinds", "components", "inputs", "RPCs", "events", "settings"];
        let nodes = groups.map(|name| Node::new(Type::Group, name)).into();
        let mut items = Self { catalog: catalog.clone(), nodes };
        let schema = catalog.schema();
        for def in &schema.components {
            let flags = flag(ItemFlag::Predicted, def.predicted);
            items.add_record(Group::Components as Item, Type::Component, &def.record, flags);
        }
        for def in &schema.kinds {
            let flags = flag(ItemFlag::Static, def.is_static)
                | flag(ItemFlag::AlwaysRelevant, def.always_relevant)
                | flag(ItemFlag::Placeless, def.placeless);
            let children = def.components.iter().map(|id| items.by_id(Group::Components, *id)).collect();
            let node = Node { id: def.id.0, flags, children, ..Node::new(Type::Kind, &def.name) };
            let kind = items.add(Group::Kinds as Item, node);
            for constant in &def.constants {
                let item = items.add_record(kind, Type::Constant, &constant.record, 0);
                items.nodes[item as usize - 1].kind = def.id;
            }
        }
        for def in &schema.inputs {
            items.add_record(Group::Inputs as Item, Type::Input, def, 0);
        }
        for def in &schema.rpcs {
            let flags = flag(ItemFlag::Unreliable, def.unreliable) | flag(ItemFlag::Open, def.open);
            items.add_record(Group::Rpcs as Item, Type::Rpc, &def.record, flags);
        }
        for def in schema.events.iter().filter(|def| def.delivery != EventDelivery::Outside) {
            let flags = flag(ItemFlag::Unreliable, def.delivery == EventDelivery::Unreliable)
                | flag(ItemFlag::Committed, def.delivery == EventDelivery::Committed);
            items.add_record(Group::Events as Item, Type::Event, &def.record, flags);
        }
        let settings = serde_json::to_value(&schema.settings).expect("settings have only string keys");
        items.add_settings(Group::Settings as Item, &settings);
        items
    }

    fn add(&mut self, parent: Item, node: Node) -> Item {
        self.nodes.push(node);
        let item = self.nodes.len() as Item;
        self.nodes[parent as usize - 1].children.push(item);
        item
    }

    fn add_record(&mut self, parent: Item, r#type: Type, def: &RecordDef, flags: u32) -> Item {
        let size = def.fields.iter().map(|field| 8 * field.shape.words() as u32).sum();
        let node =
            Node { id: def.id, flags, size, fields: def.fields[..].into(), ..Node::new(r#type, &def.name) };
        let item = self.add(parent, node);
        self.add_fields(item, &def.fields, 0, 0);
        item
    }

    /// `flags` are those of the field that these are inside.
    fn add_fields(&mut self, parent: Item, fields: &[FieldDef], mut offset: u32, flags: u32) {
        for FieldDef { id, name, audience, shape, precision } in fields {
            let flags = flags
                | flag(ItemFlag::Autonomous, *audience == Audience::Autonomous)
                | flag(ItemFlag::Hidden, matches!(audience, Audience::Server | Audience::Authority));
            let node =
                Node { id: *id, flags, offset, precision: *precision, ..Node::new(Type::Struct, name) };
            self.add_field(parent, shape, node);
            offset += 8 * shape.words() as u32;
        }
    }

    fn add_field(&mut self, parent: Item, shape: &Shape, node: Node) {
        let (r#type, length, width) = match *shape {
            Shape::Bool => (Type::Bool, 0, 0),
            Shape::Int { width, signed } => (if signed { Type::Int } else { Type::Uint }, 0, width),
            Shape::Float { width } => (Type::Float, 0, width),
            Shape::Vector { len, width } => (Type::Vector, len.into(), width),
            Shape::Position => (Type::Position, 3, 64),
            Shape::Angle => (Type::Angle, 0, 32),
            Shape::Quat => (Type::Quat, 4, 32),
            Shape::Enum { .. } => (Type::Enum, 0, 0),
            Shape::Space => (Type::Uint, 0, 64),
            Shape::Entity => (Type::Entity, 0, 0),
            Shape::Timer => (Type::Timer, 0, 0),
            Shape::Teleports => (Type::Teleports, 0, 8),
            Shape::Text { capacity } => (Type::Text, capacity, 0),
            Shape::Bytes { capacity } => (Type::Bytes, capacity, 0),
            Shape::Array { len, .. } => (Type::Array, len, 0),
            Shape::List { capacity, .. } => (Type::List, capacity, 0),
            Shape::Struct { .. } => (Type::Struct, 0, 0),
        };
        let Node { flags, offset, precision, .. } = node;
        let size = 8 * shape.words() as u32;
        let field = self.add(parent, Node { r#type, size, length: length as u32, width, ..node });
        match shape {
            Shape::Enum { variants } => {
                for (name, number) in variants {
                    self.add(field, Node { number: (*number).into(), ..Node::new(Type::Variant, name) });
                }
            }
            Shape::Array { item, .. } | Shape::List { item, .. } => {
                let offset = offset + if r#type == Type::List { 8 } else { 0 };
                self.add_field(
                    field,
                    item,
                    Node { flags, offset, precision, ..Node::new(Type::Struct, "item") },
                );
            }
            Shape::Struct { fields } => self.add_fields(field, fields, offset, flags),
            _ => {}
        }
    }

    fn add_settings(&mut self, parent: Item, settings: &Value) {
        for (name, value) in settings.as_object().into_iter().flatten() {
            let node = match value {
                Value::Object(_) => Node::new(Type::Group, name),
                _ => Node {
                    number: value.as_f64().or(value.as_bool().map(f64::from)).unwrap_or(0.0),
                    text: value.as_str().map_or_else(|| c_string(&value.to_string()), c_string),
                    ..Node::new(Type::Setting, name)
                },
            };
            let item = self.add(parent, node);
            self.add_settings(item, value);
        }
    }

    pub(crate) fn get(&self, item: Item) -> CallResult<&Node> {
        let node = self.nodes.get((item as usize).wrapping_sub(1));
        node.ok_or_else(|| Failure::new(Status::Argument, format!("{item} is not an item of this schema")))
    }

    /// The item, if it is of one of these types, which `what` says in words.
    pub(crate) fn require_type(&self, item: Item, types: &[Type], what: &str) -> CallResult<&Node> {
        match self.get(item)? {
            node if types.contains(&node.r#type) => Ok(node),
            node => Status::Argument.error(format!("{} is not {what}", node.name())),
        }
    }

    /// For ids that are known to be in the schema.
    pub(crate) fn by_id(&self, group: Group, id: u16) -> Item {
        let mut children = self.nodes[group as usize - 1].children.iter().copied();
        children.find(|child| self.nodes[*child as usize - 1].id == id).expect("the id is in the schema")
    }

    pub(crate) fn find(&self, parent: Item, path: &str) -> CallResult<Item> {
        let node = self.get(parent)?;
        let named =
            |name| node.children.iter().copied().find(|child| self.nodes[*child as usize - 1].name() == name);
        // A game's own setting may have a dot in its name.
        if let Some(item) = named(path) {
            return Ok(item);
        }
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        match named(name) {
            Some(child) => self.find(child, rest),
            None => Status::Unknown.error(format!("there is no {name:?} in {}", node.name())),
        }
    }
}
