//! The queue of a client's actions: its inputs and RPCs.
//!
//! Inputs and reliable RPCs share one numbering, from 1. Every datagram repeats those that have not been seen applied,
//! so none needs a timer. An unreliable RPC goes in one datagram only.

use crate::error::InputError;
use crate::stall::StallDetector;
use bytes::Bytes;
use std::collections::VecDeque;
use worldmesh_model::bytes::Malformed;
use worldmesh_replication::snapshot::Ack;
use worldmesh_replication::wire::{MAX_INPUTS, MAX_UNRELIABLE, Upstream};

/// The most reliable actions that may be waiting to be applied.
const MAX_UNAPPLIED: usize = 256;
/// The room for actions in a datagram, which then fits on any path.
const INPUT_BYTES: usize = 1000;
/// How much of that room the unreliable ones may take.
const UNRELIABLE_BYTES: usize = 400;
/// The room that is allowed for each action's length.
const LENGTH_BYTES: usize = 2;

#[derive(Default)]
pub(crate) struct ActionQueue {
    /// The number of the last action that the avatar was seen to apply.
    applied: u32,
    /// The reliable actions after `applied`.
    unapplied: VecDeque<Bytes>,
    /// The number of the last action that was put in a datagram.
    last_sent: u32,
    /// The unreliable RPCs for the next datagram.
    unreliable: Vec<Bytes>,
    /// How many unreliable RPCs were sent before those.
    unreliable_sent: u32,
    stall_detector: StallDetector,
}

impl ActionQueue {
    pub(crate) fn applied(&self) -> u32 {
        self.applied
    }

    pub(crate) fn unapplied_count(&self) -> usize {
        self.unapplied.len()
    }

    /// The number of the newest reliable action.
    pub(crate) fn last_queued(&self) -> u32 {
        self.applied + self.unapplied.len() as u32
    }

    pub(crate) fn last_sent(&self) -> u32 {
        self.last_sent
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.stall_detector.is_stalled(self.unapplied.len())
    }

    pub(crate) fn push_reliable(&mut self, action: Bytes) -> Result<(), InputError> {
        if self.unapplied.len() >= MAX_UNAPPLIED {
            return Err(InputError::Backlog);
        }
        self.unapplied.push_back(action);
        Ok(())
    }

    /// Drops the action if the queue is full.
    pub(crate) fn push_unreliable(&mut self, action: Bytes) {
        if self.unreliable.len() < MAX_UNRELIABLE {
            self.unreliable.push(action);
        }
    }

    /// Forgets the actions up to number `applied`.
    pub(crate) fn acknowledge(&mut self, applied: u32) -> Result<(), Malformed> {
        let newly_applied = applied.saturating_sub(self.applied);
        if newly_applied as usize > self.unapplied.len() {
            return Err(Malformed("an input was applied that was never sent"));
        }
        if newly_applied > 0 {
            self.stall_detector.record_ack(self.unapplied.len());
        }
        self.unapplied.drain(..newly_applied as usize);
        self.applied += newly_applied;
        Ok(())
    }

    /// Encodes `ack` and as many actions as fit.
    pub(crate) fn encode_datagram(&mut self, ack: Ack) -> Bytes {
        let mut used_bytes = 0;
        let mut unreliable = Vec::new();
        for action in self.unreliable.drain(..) {
            if used_bytes + action.len() + LENGTH_BYTES <= UNRELIABLE_BYTES {
                used_bytes += action.len() + LENGTH_BYTES;
                unreliable.push(action);
            }
        }
        let mut inputs = Vec::new();
        for action in self.unapplied.iter().take(MAX_INPUTS) {
            used_bytes += action.len() + LENGTH_BYTES;
            if used_bytes > INPUT_BYTES {
                break;
            }
            inputs.push(action.clone());
        }
        self.last_sent = self.last_sent.max(self.applied + inputs.len() as u32);
        let unreliable_before = self.unreliable_sent;
        self.unreliable_sent = unreliable_before.saturating_add(unreliable.len() as u32);
        Upstream { ack, first_input: self.applied + 1, inputs, unreliable_before, unreliable }.encode()
    }
}
