//! The framing of a packet: its header, and the part of each record that is one client's own.

use super::MAX_VIEW;
use super::bits::{BitReader, BitWriter, MAX_BITS, short_code};
use super::choice::Chosen;
use worldmesh_model::Tick;
use worldmesh_model::bytes::Malformed;

pub(super) const HEADER_BITS: usize = 40;
/// No record's framing is longer.
pub(super) const MAX_FRAMING_BITS: usize = 5 + 33 + 97;
const TICK_BITS: u32 = 24;
const AGE: u32 = 2;
/// `code(1)` and then 3.
const NOTICE: u64 = 0b11_010;
const NOTICE_BITS: u32 = 5;

/// By the number of aliases that it skips, the framing of a delta of the same age, and its length.
const GAPS: [(u16, u8); 128] = {
    let (mut gaps, mut skipped) = ([(0, 0); 128], 0);
    while skipped < gaps.len() {
        let (bits, len) = short_code(if skipped == 0 { 0 } else { skipped as u32 + 1 });
        gaps[skipped] = (bits as u16, len as u8);
        skipped += 1;
    }
    gaps
};

/// What a record does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record {
    /// A delta against the sample sent this many ticks earlier, at least 1.
    Delta(u64),
    Entry,
    Leave,
}

/// What the next record's framing is relative to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cursor {
    /// One past the last alias.
    next: u32,
    age: u64,
}

pub(super) fn put_header(out: &mut BitWriter, sequence: u64, tick: Tick) {
    out.clear();
    out.put(sequence & 0xFFFF, 16);
    out.put(tick.0 & ((1 << TICK_BITS) - 1), TICK_BITS);
}

/// The sequence number, and the tick nearest to `near` that has the header's low bits.
pub(super) fn read_header(reader: &mut BitReader<'_>, near: Tick) -> Result<(u16, Tick), Malformed> {
    let (sequence, low) = (reader.get(16)? as u16, reader.get(TICK_BITS)?);
    let ahead = (low.wrapping_sub(near.0) << (64 - TICK_BITS)) as i64 >> (64 - TICK_BITS);
    Ok((sequence, Tick(near.0.saturating_add_signed(ahead))))
}

/// The most that an unreliable event takes in a packet.
pub(super) fn notice_bytes(event: &[u8]) -> usize {
    event.len() + 3
}

pub(super) fn put_notice(out: &mut BitWriter, event: &[u8]) {
    out.put(NOTICE, NOTICE_BITS);
    out.code(event.len() as u64, 2);
    out.append(event, event.len() * 8);
}

/// Reads an unreliable event, if one comes next.
pub(super) fn read_notice(reader: &mut BitReader<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    let mut ahead = reader.clone();
    if ahead.get(NOTICE_BITS) != Ok(NOTICE) {
        return Ok(None);
    }
    let event = (0..ahead.code::<u16>(2)?).map(|_| Ok(ahead.get(8)? as u8)).collect::<Result<_, _>>()?;
    *reader = ahead;
    Ok(Some(event))
}

impl Cursor {
    /// Writes a record's framing.
    pub(super) fn start(&mut self, out: &mut BitWriter, alias: u32, record: Record) {
        let skipped = alias - self.next;
        self.next = alias + 1;
        match record == Record::Delta(self.age) {
            true => out.code((skipped + u32::from(skipped > 0)).into(), 0),
            false => self.escape(out, skipped.into(), record),
        }
    }

    /// Writes `records` for as long as they are short deltas of the present age, close together, and end within `room`
    /// bits. Returns how many it wrote. Most records take this way, which keeps all its state in registers.
    #[inline(never)]
    pub(super) fn put_deltas(&mut self, out: &mut BitWriter, records: &[Chosen], room: usize) -> usize {
        let (mut next, age, mut run) = (self.next, self.age as u32, out.run(room + MAX_BITS as usize));
        let stop = records.iter().position(|&Chosen { encoding, alias, age: own_age }| {
            let Some(&(framing, count)) = GAPS.get(alias.wrapping_sub(next) as usize) else { return true };
            let len = encoding.len + u32::from(count);
            if own_age != age || len > MAX_BITS || run.len() + encoding.len as usize > room {
                return true;
            }
            run.put(u64::from(framing) | encoding.bits << count, len);
            next = alias + 1;
            false
        });
        self.next = next;
        stop.unwrap_or(records.len())
    }

    fn escape(&mut self, out: &mut BitWriter, skipped: u64, record: Record) {
        out.code(1, 0);
        out.put(
            match record {
                Record::Delta(_) => 0,
                Record::Entry => 1,
                Record::Leave => 2,
            },
            2,
        );
        out.code(skipped, 0);
        if let Record::Delta(age) = record {
            out.code(age - 1, AGE);
            self.age = age;
        }
    }

    #[inline]
    pub(super) fn read(&mut self, reader: &mut BitReader<'_>) -> Result<(u32, Record), Malformed> {
        let (skipped, record) = match reader.code::<u32>(0)? {
            1 => match (reader.get(2)?, reader.code(0)?) {
                (0, skipped) => {
                    self.age = reader.code::<u64>(AGE)? + 1;
                    (skipped, Record::Delta(self.age))
                }
                (1, skipped) => (skipped, Record::Entry),
                (2, skipped) => (skipped, Record::Leave),
                _ => return Err(Malformed("a snapshot record is of an unknown type")),
            },
            gap => (gap.saturating_sub(1), Record::Delta(self.age)),
        };
        let alias = self.next.saturating_add(skipped);
        if alias as usize >= MAX_VIEW {
            return Err(Malformed("an alias is out of range"));
        }
        self.next = alias + 1;
        Ok((alias, record))
    }
}
