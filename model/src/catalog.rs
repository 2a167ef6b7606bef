//! A schema that was validated and compiled. Holding one proves that the schema is valid.

use crate::bytes::{Malformed, Reader, put_varint};
use crate::tagged::{self, Unknown};
use crate::{
    Delivery, EventDelivery, Grid, Invalid, KindId, Layout, Record, RpcDef, Schema, SchemaError, Settings,
    Unreadable,
};

/// The type of an action, which is an input or an RPC that a client sends to an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionId {
    /// An input. Its wire form is its id, then its lanes.
    Input(u16),
    /// An RPC. Its wire form is a 0, which is no input's id, and then the same.
    Rpc(u16),
}

impl ActionId {
    /// Whether this wire form is an RPC's.
    pub fn is_rpc(bytes: &[u8]) -> bool {
        bytes.first() == Some(&0)
    }
}

/// A compiled [`Schema`].
#[derive(Debug)]
pub struct Catalog {
    schema: Schema,
    grid: Grid,
    /// By kind id.
    kinds: Vec<Option<Box<Layout>>>,
    inputs: Vec<Record>,
    rpcs: Vec<Record>,
    messages: Vec<(Record, Delivery)>,
    events: Vec<Record>,
}

impl Catalog {
    /// Validates and compiles `schema`.
    pub fn new(schema: Schema) -> Result<Self, SchemaError> {
        schema.validate()?;
        let grid = schema.settings.grid();
        let mut kinds =
            vec![None; schema.kinds.iter().map(|def| usize::from(def.id.0) + 1).max().unwrap_or(0)];
        for def in &schema.kinds {
            kinds[usize::from(def.id.0)] = Some(Box::new(Layout::compile(&schema, def, grid)?));
        }
        let compile = |def| Record::compile(def, grid);
        let inputs = schema.inputs.iter().map(compile).collect::<Result<_, _>>()?;
        let rpcs = schema.rpcs.iter().map(|def| compile(&def.record)).collect::<Result<_, _>>()?;
        let events = schema.events.iter().map(|def| compile(&def.record)).collect::<Result<_, _>>()?;
        let messages = schema.messages.iter().map(|def| Ok((compile(&def.record)?, def.delivery)));
        let messages = messages.collect::<Result<_, _>>()?;
        Ok(Self { schema, grid, kinds, inputs, rpcs, messages, events })
    }

    /// The schema itself.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The constants of the world.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.schema.settings
    }

    /// The world's grid.
    #[inline]
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// The kind with this id.
    #[inline]
    pub fn kind(&self, id: KindId) -> Option<&Layout> {
        self.kinds.get(usize::from(id.0))?.as_deref()
    }

    /// The message with this id.
    pub fn message(&self, id: u16) -> Option<(&Record, Delivery)> {
        self.messages.iter().find(|message| message.0.def().id == id).map(|message| (&message.0, message.1))
    }

    /// Checks a durable message, and gives the form in which it is stored.
    pub fn write_letter(&self, id: u16, words: &[u64]) -> Result<Vec<u8>, Invalid> {
        let undeclared = || Invalid { field: format!("message {id}"), reason: "is not declared".to_owned() };
        let declared = self.message(id).filter(|(record, _)| record.words() == words.len());
        let (record, _) = declared.ok_or_else(undeclared)?;
        record.check(words)?;
        let mut body = Vec::new();
        put_varint(&mut body, self.settings().version.into());
        record.write_tagged(words, &mut body);
        Ok(body)
    }

    /// Reads and checks what [`Self::write_letter`] wrote, in this version of the game or an earlier one. A field
    /// that it lacks has the allowed value nearest to zero.
    pub fn read_letter(&self, id: u16, body: &[u8]) -> Result<Vec<u64>, Unreadable> {
        let (record, _) = self.message(id).ok_or(Malformed("it is a message that the schema lacks"))?;
        let mut reader = Reader::new(body);
        let mut words = record.blank();
        let def = record.def();
        let unknown = Unknown::in_version(reader.varint()?, self.settings().version)?;
        tagged::read_fields(reader.rest(), unknown, &def.name, &def.fields, &mut words)?;
        record.check(&words)?;
        Ok(words)
    }

    /// The RPC with this id.
    pub fn rpc(&self, id: u16) -> Option<&RpcDef> {
        self.schema.rpcs.iter().find(|def| def.record.id == id)
    }

    /// What is promised about the event with this id.
    pub fn event(&self, id: u16) -> Option<EventDelivery> {
        self.schema.events.iter().find(|def| def.record.id == id).map(|def| def.delivery)
    }

    /// The event with this id.
    pub fn event_record(&self, id: u16) -> Option<&Record> {
        self.events.iter().find(|record| record.def().id == id)
    }

    /// How far any kind's game code can see.
    pub fn range_m(&self) -> f64 {
        self.schema.kinds.iter().map(|kind| kind.range_m).fold(0.0, f64::max)
    }

    /// Checks an input or an RPC, and gives its wire form.
    pub fn write_action(&self, action: ActionId, words: &[u64]) -> Result<Vec<u8>, Invalid> {
        match action {
            ActionId::Input(id) => write(&self.inputs, "input", id, words, Vec::new()),
            ActionId::Rpc(id) => write(&self.rpcs, "RPC", id, words, vec![0]),
        }
    }

    /// Reads and checks what [`Self::write_action`] wrote.
    pub fn read_action(&self, bytes: &[u8]) -> Result<(ActionId, Vec<u64>), Unreadable> {
        if ActionId::is_rpc(bytes) {
            read(&self.rpcs, &bytes[1..]).map(|(id, words)| (ActionId::Rpc(id), words))
        } else {
            read(&self.inputs, bytes).map(|(id, words)| (ActionId::Input(id), words))
        }
    }

    /// Checks an event and gives its wire form: its id, then its lanes.
    pub fn write_event(&self, id: u16, words: &[u64]) -> Result<Vec<u8>, Invalid> {
        write(&self.events, "event", id, words, Vec::new())
    }

    /// Reads and checks what [`Self::write_event`] wrote, giving the event's id and words.
    pub fn read_event(&self, bytes: &[u8]) -> Result<(u16, Vec<u64>), Unreadable> {
        read(&self.events, bytes)
    }
}

fn write(
    records: &[Record],
    what: &str,
    id: u16,
    words: &[u64],
    mut out: Vec<u8>,
) -> Result<Vec<u8>, Invalid> {
    let undeclared = || Invalid { field: format!("{what} {id}"), reason: "is not declared".to_owned() };
    let record = records.iter().find(|record| record.def().id == id && record.words() == words.len());
    let record = record.ok_or_else(undeclared)?;
    record.check(words)?;
    put_varint(&mut out, id.into());
    record.write_packed(words, &mut out);
    Ok(out)
}

fn read(records: &[Record], bytes: &[u8]) -> Result<(u16, Vec<u64>), Unreadable> {
    let mut reader = Reader::new(bytes);
    let id = reader.varint()?;
    let record = records.iter().find(|record| record.def().id == id);
    let record = record.ok_or(Malformed("it has an id that the schema lacks"))?;
    let mut words = vec![0; record.words()];
    record.read_packed(reader.rest(), &mut words)?;
    Ok((id, words))
}

impl std::ops::Index<KindId> for Catalog {
    type Output = Layout;

    /// For kinds that were checked where they entered.
    #[inline]
    fn index(&self, id: KindId) -> &Layout {
        self.kind(id).expect("the kind is in the schema")
    }
}
