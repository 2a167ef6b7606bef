//! A schema that was validated and compiled. Holding one proves that the schema is sound.

use crate::bytes::{Malformed, Reader, put_varint};
use crate::{Delivery, Grid, Invalid, KindId, Layout, Record, Schema, SchemaError, Settings, Unreadable};

/// A compiled [`Schema`].
#[derive(Debug)]
pub struct Catalog {
    schema: Schema,
    grid: Grid,
    /// By kind id.
    kinds: Vec<Option<Box<Layout>>>,
    inputs: Vec<Record>,
    messages: Vec<(Record, Delivery)>,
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
        let inputs = schema.inputs.iter().map(|def| Record::compile(def, grid)).collect::<Result<_, _>>()?;
        let messages =
            schema.messages.iter().map(|def| Ok((Record::compile(&def.record, grid)?, def.delivery)));
        let messages = messages.collect::<Result<_, _>>()?;
        Ok(Self { schema, grid, kinds, inputs, messages })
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

    fn input(&self, id: u16) -> Option<&Record> {
        self.inputs.iter().find(|input| input.def().id == id)
    }

    /// Checks an input and gives its wire form: its id, then its lanes.
    pub fn write_input(&self, id: u16, words: &[u64]) -> Result<Vec<u8>, Invalid> {
        let undeclared = || Invalid { field: format!("input {id}"), reason: "is not declared".to_owned() };
        let record = self.input(id).filter(|record| record.words() == words.len()).ok_or_else(undeclared)?;
        record.check(words)?;
        let mut out = Vec::new();
        put_varint(&mut out, id.into());
        record.write_packed(words, &mut out);
        Ok(out)
    }

    /// Reads and checks what [`Self::write_input`] wrote, giving the input's id and words.
    pub fn read_input(&self, bytes: &[u8]) -> Result<(u16, Vec<u64>), Unreadable> {
        let mut reader = Reader::new(bytes);
        let id = reader.varint()?;
        let record = self.input(id).ok_or(Malformed("it is an input that the schema lacks"))?;
        let mut words = vec![0; record.words()];
        record.read_packed(reader.rest(), &mut words)?;
        Ok((id, words))
    }
}

impl std::ops::Index<KindId> for Catalog {
    type Output = Layout;

    /// For kinds that were checked where they entered.
    #[inline]
    fn index(&self, id: KindId) -> &Layout {
        self.kind(id).expect("the kind is in the schema")
    }
}
