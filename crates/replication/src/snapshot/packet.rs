//! The framing of a packet: its limits, its header, and the part of each record that is one client's own.

use super::bits::{BitReader, BitWriter, MAX_BITS, short_code};
use super::record::{OutgoingRecord, RecordKind};
use worldmesh_model::Tick;
use worldmesh_model::bytes::Malformed;

/// The most ticks whose records may be unacknowledged, and so the most samples that a client keeps of an
/// entity besides its baseline. Past it, a client gets only empty packets until it answers.
pub const WINDOW: usize = 32;
/// The most entities in one client's view. Any more wait for a free alias.
pub const MAX_VIEW: usize = 1 << 16;
/// The length of a packet's header.
pub const HEADER_BYTES: usize = HEADER_BITS / 8;

pub(super) const HEADER_BITS: usize = 40;
/// No record's framing is longer.
pub(super) const MAX_FRAMING_BITS: usize = 5 + 33 + 97;
const TICK_BITS: u32 = 24;
/// The order of the code for an age.
const AGE_ORDER: u32 = 2;
/// `code(1)` and then 3.
const EVENT_TAG: u64 = 0b11_010;
const EVENT_TAG_BITS: u32 = 5;

/// By the number of aliases that it skips, the framing of a delta of the same age, and its length.
const GAPS: [(u16, u8); 128] = {
    let mut gaps = [(0, 0); 128];
    let mut skipped = 0;
    while skipped < gaps.len() {
        let (bits, len) = short_code(if skipped == 0 { 0 } else { skipped as u32 + 1 });
        gaps[skipped] = (bits as u16, len as u8);
        skipped += 1;
    }
    gaps
};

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
    let sequence = reader.get(16)? as u16;
    let low = reader.get(TICK_BITS)?;
    let ahead = (low.wrapping_sub(near.0) << (64 - TICK_BITS)) as i64 >> (64 - TICK_BITS);
    Ok((sequence, Tick(near.0.saturating_add_signed(ahead))))
}

/// Whether a record is too large for a datagram in which records may fill `room` bits.
#[inline]
pub(super) fn is_oversize(record: &OutgoingRecord, room: usize) -> bool {
    HEADER_BITS + record.encoding.len as usize > room
}

/// The most that an unreliable event takes in a packet.
pub(super) fn event_bytes(event: &[u8]) -> usize {
    event.len() + 3
}

pub(super) fn put_event(out: &mut BitWriter, event: &[u8]) {
    out.put(EVENT_TAG, EVENT_TAG_BITS);
    out.code(event.len() as u64, 2);
    out.append(event, event.len() * 8);
}

/// Reads an unreliable event, if one comes next.
pub(super) fn read_event(reader: &mut BitReader<'_>) -> Result<Option<Vec<u8>>, Malformed> {
    let mut ahead = reader.clone();
    if ahead.get(EVENT_TAG_BITS) != Ok(EVENT_TAG) {
        return Ok(None);
    }
    let event = (0..ahead.code::<u16>(2)?).map(|_| Ok(ahead.get(8)? as u8)).collect::<Result<_, _>>()?;
    *reader = ahead;
    Ok(Some(event))
}

impl Cursor {
    /// Writes a record's framing.
    pub(super) fn start(&mut self, out: &mut BitWriter, alias: u32, kind: RecordKind) {
        let skipped = alias - self.next;
        self.next = alias + 1;
        if kind == RecordKind::Delta(self.age) {
            out.code((skipped + u32::from(skipped > 0)).into(), 0);
        } else {
            self.escape(out, skipped.into(), kind);
        }
    }

    /// Writes `records` for as long as they are short deltas of the present age, close together, and end within `room`
    /// bits. Returns how many it wrote. Most records take this path, which keeps all its state in registers.
    #[inline(never)]
    pub(super) fn put_deltas(
        &mut self,
        out: &mut BitWriter,
        records: &[OutgoingRecord],
        room: usize,
    ) -> usize {
        let mut next = self.next;
        let age = self.age as u32;
        let mut run = out.run(room + MAX_BITS as usize);
        let stop = records.iter().position(|&OutgoingRecord { encoding, alias, age: own_age }| {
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

    fn escape(&mut self, out: &mut BitWriter, skipped: u64, kind: RecordKind) {
        out.code(1, 0);
        out.put(
            match kind {
                RecordKind::Delta(_) => 0,
                RecordKind::Entry => 1,
                RecordKind::Leave => 2,
            },
            2,
        );
        out.code(skipped, 0);
        if let RecordKind::Delta(age) = kind {
            out.code(age - 1, AGE_ORDER);
            self.age = age;
        }
    }

    #[inline]
    pub(super) fn read(&mut self, reader: &mut BitReader<'_>) -> Result<(u32, RecordKind), Malformed> {
        let (skipped, kind) = match reader.code::<u32>(0)? {
            1 => match (reader.get(2)?, reader.code(0)?) {
                (0, skipped) => {
                    self.age = reader.code::<u64>(AGE_ORDER)? + 1;
                    (skipped, RecordKind::Delta(self.age))
                }
                (1, skipped) => (skipped, RecordKind::Entry),
                (2, skipped) => (skipped, RecordKind::Leave),
                _ => return Err(Malformed("a snapshot record is of an unknown type")),
            },
            gap => (gap.saturating_sub(1), RecordKind::Delta(self.age)),
        };
        let alias = self.next.saturating_add(skipped);
        if alias as usize >= MAX_VIEW {
            return Err(Malformed("an alias is out of range"));
        }
        self.next = alias + 1;
        Ok((alias, kind))
    }
}
