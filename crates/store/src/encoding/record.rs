//! The bytes of a log record, as a Protocol Buffers message.

use super::delta::Delta;
use super::{damaged, difference, ids, mail};
use crate::database::LogRecord;
use crate::{Mail, MailId, StoreError};
use prost::Message;
use worldmesh_model::bytes::{Reader, put_varint};
use worldmesh_model::{EntityId, Generation};

#[derive(Message)]
struct Stored {
    /// One for each of the record's ids, each after the varint `length << 1 | is_chained`.
    #[prost(bytes, tag = "1")]
    deltas: Vec<u8>,
    /// Each [`Posted`] as its difference from the last of its sort, after the varint `length << 1 | has_bounced`.
    #[prost(bytes, tag = "2")]
    posted: Vec<u8>,
    /// Mail of earlier records that has left the log. Each id is less the one before it.
    #[prost(uint64, repeated, tag = "3")]
    removed: Vec<u64>,
}

#[derive(Message)]
struct Posted {
    /// In place of its id it has an index into the record's drawn ids.
    #[prost(message, required, tag = "1")]
    mail: mail::Mail,
    /// Its receiver's.
    #[prost(uint64, tag = "2")]
    generation: u64,
}

/// Mail that is in a log, with the generation at which the zone runs its receiver.
#[derive(Clone, Debug)]
pub(crate) struct LoggedMail {
    pub mail: Mail,
    pub generation: Generation,
    /// The record that it is in.
    pub number: u64,
}

/// What a record says.
pub(crate) struct Contents {
    pub deltas: Vec<(EntityId, Delta)>,
    pub posted: Vec<LoggedMail>,
    pub removed: Vec<MailId>,
}

/// The ids of `posted` are indexes into what the commit will draw, and `removed` is in id order.
pub(crate) fn encode<'a>(
    deltas: impl Iterator<Item = &'a Delta>,
    posted: &[LoggedMail],
    removed: &[MailId],
) -> Vec<u8> {
    let mut stored = Stored::default();
    for Delta { is_chained, difference } in deltas {
        put_flagged(&mut stored.deltas, *is_chained, difference);
    }
    let mut last_of_sort = [Vec::new(), Vec::new()];
    for LoggedMail { mail, generation, .. } in posted {
        let whole = Posted { mail: mail::Mail::new(mail.clone()), generation: generation.0 }.encode_to_vec();
        let previous = &mut last_of_sort[usize::from(mail.returned)];
        put_flagged(&mut stored.posted, mail.returned, &difference::between(previous, &whole));
        *previous = whole;
    }
    let mut last = 0;
    stored.removed = removed.iter().map(|id| id.0 - std::mem::replace(&mut last, id.0)).collect();
    stored.encode_to_vec()
}

fn put_flagged(out: &mut Vec<u8>, flag: bool, bytes: &[u8]) {
    put_varint(out, (bytes.len() as u64) << 1 | u64::from(flag));
    out.extend(bytes);
}

fn read_flagged<'a>(reader: &mut Reader<'a>) -> Option<(bool, &'a [u8])> {
    let head: usize = reader.varint().ok()?;
    Some((head & 1 == 1, reader.take(head >> 1).ok()?))
}

pub(crate) fn decode(record: &LogRecord) -> Result<Contents, StoreError> {
    read(record)
        .ok_or_else(|| damaged(&format!("record {} in the log of zone {}", record.number, record.zone)))
}

fn read(record: &LogRecord) -> Option<Contents> {
    let stored = Stored::decode(&record.bytes[..]).ok()?;
    let mut deltas = Vec::new();
    let mut reader = Reader::new(&stored.deltas);
    for id in ids::decode(&record.ids)? {
        let (is_chained, difference) = read_flagged(&mut reader)?;
        deltas.push((id, Delta { is_chained, difference: difference.into() }));
    }
    let mut posted = Vec::new();
    let mut reader = Reader::new(&stored.posted);
    let mut last_of_sort = [Vec::new(), Vec::new()];
    while !reader.is_empty() {
        let (has_bounced, difference) = read_flagged(&mut reader)?;
        let whole = &mut last_of_sort[usize::from(has_bounced)];
        *whole = difference::apply(whole, difference).ok()?;
        let Posted { mail, generation } = Posted::decode(&whole[..]).ok()?;
        let mut mail = mail.into_mail()?;
        mail.id = record.mail_ids.get(mail.id.0.try_into().ok()?)?;
        posted.push(LoggedMail { mail, generation: Generation(generation), number: record.number });
    }
    let mut removed = Vec::new();
    let mut last = 0u64;
    for step in stored.removed {
        last = last.checked_add(step)?;
        removed.push(MailId(last));
    }
    Some(Contents { deltas, posted, removed })
}
