//! What Frontier's bot checks: all that it is sent, against what the rules allow.

use crate::movement::PLAYER_STEP_M;
use crate::*;
use std::collections::HashMap;
use worldmesh_client::{Change, Client, Heard, Seen};
use worldmesh_model::prelude::*;

/// A player who makes up for lost ticks takes four steps in one, and nothing that walks is faster.
const MAX_STEP_M: f64 = 4.0 * PLAYER_STEP_M;

struct Sample {
    tick: Tick,
    position: DVec3,
    jumps: Option<Teleports>,
}

#[derive(Default)]
pub(crate) struct Checks {
    /// The number of its last confirmed purchase in this epoch.
    last_purchase: u32,
    /// How many were confirmed, in all epochs.
    pub(crate) purchases: u64,
    /// The last sample of each entity in view, other than carts and their riders.
    last_samples: HashMap<EntityId, Sample>,
    corrections: u64,
    violation: Option<String>,
}

impl Checks {
    /// Nothing but its own inputs moves a player on foot. So an input that was lost, repeated or reordered, or any
    /// precision lost in a handoff, shows as a correction.
    pub(crate) fn check_prediction(&mut self, client: &Client, avatar: EntityId) {
        let last = client.last_correction();
        if client.corrections() > self.corrections && last.is_some_and(|last| last.entity == avatar) {
            self.violation = Some(format!("the avatar was mispredicted: {last:?}"));
        }
        self.corrections = client.corrections();
    }

    pub(crate) fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        match change {
            Change::Entered(seen) | Change::Changed(seen) => self.check_sample(seen)?,
            Change::Left(id, _) => _ = self.last_samples.remove(&id),
        }
        self.violation.take().map_or(Ok(()), Err)
    }

    fn check_sample(&mut self, seen: Seen<'_>) -> Result<(), String> {
        if seen.controlled().is_none() && seen.get::<Bag>().is_some() {
            return Err(format!("the bag of {:?} was sent", seen.id()));
        }
        let before = self.last_samples.remove(&seen.id());
        let jumps = seen.get::<Motion>().map(|motion| motion.jumps);
        if seen.is::<Cart>() || seen.get::<Attachment>().is_some_and(|seat| seat.parent.is_some()) {
            return Ok(());
        }
        self.last_samples.insert(seen.id(), Sample { tick: seen.tick(), position: seen.position(), jumps });
        let Some(before) = before else { return Ok(()) };
        if before.jumps != jumps || seen.is_discontinuous() {
            return Ok(());
        }
        let step_m = if jumps.is_some() { MAX_STEP_M } else { 0.0 };
        let moved_m = seen.position().distance(before.position);
        let ticks = seen.tick().since(before.tick);
        if moved_m <= step_m * ticks as f64 + 0.02 {
            Ok(())
        } else {
            Err(format!("{:?} moved {moved_m} m in {ticks} ticks", seen.id()))
        }
    }

    /// If a crash undid a confirmed purchase, the next one would have its number again.
    pub(crate) fn hear(&mut self, event: &Heard) -> Result<(), String> {
        let Some(Bought { number, .. }) = event.get() else { return Ok(()) };
        let last = std::mem::replace(&mut self.last_purchase, number);
        self.purchases += 1;
        if number <= last {
            return Err(format!("purchase {number} was confirmed after purchase {last}"));
        }
        Ok(())
    }

    /// Only a rollback of the whole world may undo a confirmed purchase.
    pub(crate) fn rolled_back(&mut self) {
        self.last_purchase = 0;
    }
}
