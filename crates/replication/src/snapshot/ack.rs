//! What a client has decoded, as runs of received and missing datagrams.

use smallvec::SmallVec;
use worldmesh_model::bytes::{Malformed, Reader, put_varint};

/// The most runs in an acknowledgement. Older datagrams count as lost, which only costs a resend.
const MAX_RUNS: usize = 15;

/// An acknowledgement. Each one repeats the recent past, so losing some does no harm.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// The sequence number of the newest datagram. The first that is sent has number 1.
    pub(super) newest: u16,
    /// How many packets came by stream.
    pub(super) streamed: u64,
    /// Going back from `newest`: how many were received, then how many missed, and so on.
    runs: SmallVec<[u16; MAX_RUNS + 1]>,
}

impl Ack {
    /// Records a datagram that is `ahead` past the newest.
    pub(super) fn record(&mut self, ahead: u16) {
        self.newest = self.newest.wrapping_add(ahead);
        match self.runs.first_mut() {
            Some(run) if ahead == 1 => *run = (*run + 1).min(i16::MAX as u16),
            Some(_) => self.runs.insert_from_slice(0, &[1, ahead - 1]),
            None => self.runs.push(1),
        }
        self.runs.truncate(MAX_RUNS);
    }

    /// Whether the datagram `back` before the newest was received.
    pub(super) fn covers(&self, mut back: u64) -> bool {
        for (index, run) in self.runs.iter().enumerate() {
            match back.checked_sub((*run).into()) {
                Some(rest) => back = rest,
                None => return index % 2 == 0,
            }
        }
        false
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.newest.to_le_bytes());
        put_varint(out, self.streamed);
        out.push(self.runs.len() as u8);
        for run in &self.runs {
            put_varint(out, (*run).into());
        }
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let newest = u16::from_le_bytes(reader.array()?);
        let streamed = reader.varint()?;
        let count = reader.byte()?;
        if usize::from(count) > MAX_RUNS {
            return Err(Malformed("an acknowledgement has too many runs"));
        }
        Ok(Self { newest, streamed, runs: (0..count).map(|_| reader.varint()).collect::<Result<_, _>>()? })
    }
}
