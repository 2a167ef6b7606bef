//! Stored state and letters as migration hooks see them: through types that may have only some of their fields.

use crate::bytes::{Malformed, Reader, put_varint};
use crate::schema::word_ranges;
use crate::tagged::{self, Unknown};
use crate::{Component, Message, RecordDef, Unreadable, to_words};
use std::collections::BTreeMap;

type Entries = BTreeMap<u16, Vec<u8>>;

fn read_entries(mut reader: Reader<'_>) -> Result<Entries, Malformed> {
    let mut entries = Entries::new();
    while !reader.is_empty() {
        entries.insert(reader.varint()?, reader.prefixed()?.to_vec());
    }
    Ok(entries)
}

fn put_entries(out: &mut Vec<u8>, entries: &Entries) {
    for (id, value) in entries {
        put_varint(out, (*id).into());
        tagged::put_delimited(out, |out| out.extend(value));
    }
}

fn read(def: &RecordDef, bytes: &[u8], mut words: Vec<u64>) -> Result<Vec<u64>, Unreadable> {
    tagged::read_fields(bytes, Unknown::Skip, &def.name, &def.fields, &mut words).map(|()| words)
}

/// An entity that an earlier version of its game stored. It keeps that version, and all that no hook has replaced.
#[derive(Clone, Debug)]
pub struct StoredState {
    version: u32,
    components: Entries,
}

impl StoredState {
    /// Takes a row's state apart.
    pub fn new(state: &[u8]) -> Result<Self, Malformed> {
        let (version, reader) = tagged::open_entity(state)?;
        Ok(Self { version, components: read_entries(reader)? })
    }

    /// Its component with the id of `C`, with defaults in the fields that this lacks.
    pub fn get<C: Component>(&self) -> Result<Option<C>, Unreadable> {
        let words = |bytes: &Vec<u8>| read(&C::def().record, bytes, to_words(&C::default()));
        Ok(self.components.get(&C::ID).map(words).transpose()?.map(|words| C::read(&words)))
    }

    /// Has `change` work on its `C`, or on a new one. Only the fields that change are replaced.
    pub fn edit<C: Component>(&mut self, change: impl FnOnce(&mut C)) -> Result<(), Unreadable> {
        let mut value = self.get::<C>()?.unwrap_or_default();
        let before = to_words(&value);
        change(&mut value);
        let after = to_words(&value);
        let def = C::def().record;
        let stored = self.components.entry(C::ID).or_default();
        let mut written = std::mem::take(stored);
        for (field, at) in word_ranges(&def.fields).filter(|(_, at)| before[at.clone()] != after[at.clone()])
        {
            tagged::put_fields(&mut written, std::slice::from_ref(field), &after[at]);
        }
        // Of two entries with one id, the later is kept.
        put_entries(stored, &read_entries(Reader::new(&written))?);
        Ok(())
    }

    /// Puts it together again.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = vec![tagged::FORMAT];
        put_varint(&mut out, self.version.into());
        put_entries(&mut out, &self.components);
        out
    }
}

/// A stored letter as an `M`.
pub fn read_old_letter<M: Message>(body: &[u8]) -> Result<M, Unreadable> {
    let mut reader = Reader::new(body);
    let def = M::def().record;
    let mut words = vec![0; M::WORDS];
    reader.varint::<u32>()?;
    tagged::blank_fields(&def.fields, &mut words);
    Ok(M::read(&read(&def, reader.rest(), words)?))
}

/// What takes the place of a letter that `version` of the game wrote.
pub fn write_old_letter<M: Message>(version: u32, message: &M) -> Vec<u8> {
    let mut body = Vec::new();
    put_varint(&mut body, version.into());
    tagged::put_fields(&mut body, &M::def().record.fields, &to_words(message));
    body
}
