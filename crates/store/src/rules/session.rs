//! One request's use of the database. All its writes go through here, so that each carries the request's stamp.

use super::continuity;
use crate::database::{Changes, Cluster, Conflict, Database, Reads, StampCheck, WriteError, Written};
use crate::{Reply, SILENCE, StoreError, WriteStamp};
use std::collections::VecDeque;
use worldmesh_model::ZoneId;

/// How often a rule starts again after a conflict, before it leaves that to its caller.
pub(super) const MAX_ATTEMPTS: usize = 6;

/// A request may be several transactions, and a failover can lose the last of them alone. So each has a number of its
/// own, which is the stamp's followed by this many bits.
const STEP_BITS: u32 = 16;

/// What a connection remembers of a [`Stamper`](crate::Stamper).
#[derive(Clone, Debug, Default)]
pub(super) struct Writer {
    /// The number of its last transaction that was answered.
    last_number: u64,
    /// Serials for keyed entities, which it has reserved and not used.
    pub serials: VecDeque<u64>,
    /// How many it has ever reserved.
    pub reserved: u64,
}

pub(super) struct Session<'a> {
    /// For reads.
    pub database: &'a mut dyn Database,
    pub writer: &'a mut Writer,
    stamp: Option<WriteStamp>,
    after: &'a [(ZoneId, u64)],
    /// How many of its transactions have taken effect.
    steps: u64,
}

impl<'a> Session<'a> {
    pub fn new(
        database: &'a mut dyn Database,
        writer: &'a mut Writer,
        stamp: Option<WriteStamp>,
        after: &'a [(ZoneId, u64)],
    ) -> Self {
        Self { database, writer, stamp, after, steps: 0 }
    }

    pub fn is_stamped(&self) -> bool {
        self.stamp.is_some()
    }

    /// Writes and reads in one transaction. It never gives [`Conflict::Stamp`].
    pub fn write(&mut self, changes: &Changes, reads: &Reads) -> Result<Written, WriteError> {
        let Some(stamp) = self.stamp else { return self.database.write(None, changes, reads) };
        let mut check = StampCheck {
            world: stamp.world,
            epoch: stamp.epoch,
            writer: stamp.writer,
            required: (stamp.acknowledged << STEP_BITS).max(self.writer.last_number),
            number: (stamp.number << STEP_BITS) + self.steps.min((1 << STEP_BITS) - 1),
            after: self.after,
            silence: Some(SILENCE),
        };
        for _ in 0..MAX_ATTEMPTS {
            match self.database.write(Some(&check), changes, reads) {
                Err(WriteError::Conflict(Conflict::Stamp)) => continuity::review(self.database, &check)?,
                Err(error) => return Err(error),
                Ok(written) => {
                    self.steps += 1;
                    self.writer.last_number = self.writer.last_number.max(check.number);
                    return Ok(written);
                }
            }
            // The review has dealt with that, and may itself have taken as long.
            check.silence = None;
        }
        Err(StoreError::from(WriteError::Conflict(Conflict::Stamp)).into())
    }

    /// Like [`Self::write`], but a conflict is `None`.
    pub fn try_write(&mut self, changes: &Changes, reads: &Reads) -> Result<Option<Written>, StoreError> {
        match self.write(changes, reads) {
            Ok(written) => Ok(Some(written)),
            Err(WriteError::Conflict(_)) => Ok(None),
            Err(WriteError::Failed(error)) => Err(error),
        }
    }

    /// Writes nothing but the stamp. What it reads then cannot be lost without this writer's noticing.
    pub fn read(&mut self, reads: &Reads) -> Result<Written, StoreError> {
        Ok(self.write(&Changes::default(), reads)?)
    }

    pub fn read_cluster(&mut self) -> Result<Cluster, StoreError> {
        Ok(self.read(&Reads::cluster())?.cluster.expect("it was asked for"))
    }

    /// Checks the stamp if no write has. An answer or a refusal may rest on a store that has gone back in time.
    pub fn finish(mut self, outcome: Result<Reply, StoreError>) -> Result<Reply, StoreError> {
        let is_final = !matches!(outcome, Err(StoreError::Unavailable(_) | StoreError::RolledBack));
        if is_final && self.is_stamped() && (self.steps == 0 || outcome.is_err()) {
            self.read(&Reads::default())?;
        }
        outcome
    }
}

/// The error of a rule that has used up its attempts.
pub(super) fn contended<V>() -> Result<V, StoreError> {
    Err(WriteError::Conflict(Conflict::Other).into())
}
