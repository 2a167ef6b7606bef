//! One record on its way into a packet: what it does, to which alias, and its encoded bits.

use super::pool::NONE;

/// Names a sample.
pub(super) type SampleId = u32;
pub(super) const NO_SAMPLE: SampleId = NONE;

/// An entity's present state, encoded against one baseline or against nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Encoding {
    /// The bits themselves, or where they start in the baselines' buffer if they are too many for one write.
    pub(super) bits: u64,
    pub(super) len: u32,
    /// What the client holds once it has decoded them.
    pub(super) to: SampleId,
}

/// What a record does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RecordKind {
    /// A delta against the sample sent this many ticks earlier, at least 1.
    Delta(u64),
    Entry,
    Leave,
}

/// One record for one client.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OutgoingRecord {
    /// Empty for a leave.
    pub(super) encoding: Encoding,
    pub(super) alias: u32,
    /// A delta's age, or one of the constants.
    pub(super) age: u32,
}

impl OutgoingRecord {
    pub(super) const ENTRY: u32 = u32::MAX;
    pub(super) const LEAVE: u32 = u32::MAX - 1;
    /// It has yet to be encoded.
    pub(super) const PENDING: u32 = 0;

    pub(super) fn kind(&self) -> RecordKind {
        match self.age {
            Self::ENTRY => RecordKind::Entry,
            Self::LEAVE => RecordKind::Leave,
            age => RecordKind::Delta(age.into()),
        }
    }
}
