//! Events, for a batch that awaits its positions and for a block of the journal.
//!
//! Each is its source and its tick in 8 bytes, and then its name and its JSON, each after its length in 4. Numbers are
//! big-endian. Before them all is a 0, or else a 1 and their length as a varint, if they are compressed by LZ4.

use super::damaged;
use crate::{EmittedEvent, StoreError};
use worldmesh_model::bytes::{Reader, put_varint};
use worldmesh_model::{EntityId, Tick};

const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
/// LZ4 never makes anything this many times smaller.
const MAX_RATIO: usize = 256;

pub(crate) fn encode(events: &[EmittedEvent]) -> Vec<u8> {
    let mut plain = vec![PLAIN];
    for EmittedEvent { source, tick, name, json } in events {
        plain.extend(source.to_bits().to_be_bytes());
        plain.extend(tick.0.to_be_bytes());
        for text in [name, json] {
            plain.extend((text.len() as u32).to_be_bytes());
            plain.extend(text.as_bytes());
        }
    }
    let mut compressed = vec![COMPRESSED];
    put_varint(&mut compressed, plain.len() as u64 - 1);
    compressed.extend(lz4_flex::block::compress(&plain[1..]));
    if compressed.len() < plain.len() { compressed } else { plain }
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Vec<EmittedEvent>, StoreError> {
    read(bytes).ok_or_else(|| damaged("the journal"))
}

fn read(bytes: &[u8]) -> Option<Vec<EmittedEvent>> {
    let mut reader = Reader::new(bytes);
    let plain = match reader.byte().ok()? {
        PLAIN => reader.rest().to_vec(),
        COMPRESSED => {
            let length = reader.varint().ok().filter(|length| length / MAX_RATIO < bytes.len())?;
            lz4_flex::block::decompress(reader.rest(), length).ok().filter(|plain| plain.len() == length)?
        }
        _ => return None,
    };
    let mut reader = Reader::new(&plain);
    let mut events = Vec::new();
    while !reader.is_empty() {
        let source = EntityId::from_bits(u64::from_be_bytes(reader.array().ok()?))?;
        let tick = Tick(u64::from_be_bytes(reader.array().ok()?));
        events.push(EmittedEvent { source, tick, name: text(&mut reader)?, json: text(&mut reader)? });
    }
    Some(events)
}

fn text(reader: &mut Reader) -> Option<String> {
    let length = u32::from_be_bytes(reader.array().ok()?);
    String::from_utf8(reader.take(length as usize).ok()?.to_vec()).ok()
}
