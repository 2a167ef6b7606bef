//! What a zone keeps of an entity besides its components.

use super::ledger::Standing;
use super::{Avatar, InputState};
use crate::ecs::Key;
use crate::game::Effects;
use bytes::Bytes;
use worldmesh_model::{Progress, Tick};
use worldmesh_proto::zone::v1::{Envelope, EnvelopeKind};
use worldmesh_replication::feed::{Handle, Identity};

/// Work on many entities first asks for this many of them, so that their cache misses overlap. The orders of
/// flecs' rows, of slots and of ids drift apart as entities come and go, and the processor then cannot guess what is next.
pub(crate) const BATCH: usize = 32;

/// It fills two cache lines. A call that only writes needs just the second, from `identity` on.
#[repr(C, align(64))]
pub(crate) struct Entity {
    pub(super) key: Key,
    /// A bit for each optional component that it lacks.
    pub(crate) lacks: u64,
    pub(super) standing: Standing,
    pub(crate) avatar: Option<Box<Avatar>>,
    /// Of an avatar, and of a kind that has a `Controller`.
    pub(crate) helm: Option<Box<InputState>>,
    /// The first tick at which it may be handed off.
    pub(crate) stays_until: Tick,
    /// The tick of its last act.
    pub(super) acted: Tick,
    pub(crate) identity: Identity,
    /// A bit for each component written in this tick.
    pub(super) written: u64,
    /// How many acts it had made in that tick before its last.
    pub(super) acts: u32,
    pub(crate) handle: Handle,
    /// What it has cost in this tick, if it is its turn to be timed.
    pub(super) spent_ns: u32,
    /// Whether its slot is in [`Effects::timed`].
    pub(super) timed: bool,
    /// Whether its kind has a component that the zone must look at after a write.
    pub(crate) reviewed: bool,
    /// Whether it must be in the next commit, whatever was written.
    pub(crate) lasting: bool,
    /// Whether its slot is in [`Effects::written`].
    pub(super) listed: bool,
}

const _: () = assert!(size_of::<Option<Entity>>() <= 128);

/// The trailer of the Autonomous view of an entity that has one.
#[inline]
pub(super) fn progress(avatar: Option<&Avatar>, helm: Option<&InputState>) -> Option<[u32; 2]> {
    let progress = helm?.progress();
    let own = |avatar: &Avatar| Progress { session: avatar.session(), applied: avatar.applied() };
    Some(avatar.map_or(progress, own).to_trailer())
}

impl Entity {
    #[inline]
    pub(crate) fn mark(&mut self, slot: u32, written: u64, effects: &mut Effects) {
        self.written |= written;
        if !std::mem::replace(&mut self.listed, true) {
            effects.written.push(slot);
        }
    }

    /// Adds to its cost in a tick in which it is timed.
    pub(crate) fn spend(&mut self, slot: u32, ns: u32, timed: &mut Vec<u32>) {
        self.spent_ns = self.spent_ns.saturating_add(ns);
        if !std::mem::replace(&mut self.timed, true) {
            timed.push(slot);
        }
    }

    #[inline]
    pub(crate) fn progress(&self) -> Option<[u32; 2]> {
        progress(self.avatar.as_deref(), self.helm.as_deref())
    }

    /// Counts what it does in `tick`, from 0.
    #[inline]
    pub(crate) fn act(&mut self, tick: Tick) -> u32 {
        (self.acted, self.acts) = (tick, if self.acted == tick { self.acts + 1 } else { 0 });
        self.acts
    }

    /// An envelope from it, with no target yet.
    pub(crate) fn envelope(&mut self, tick: Tick, kind: EnvelopeKind, body: Bytes) -> Envelope {
        let (sender, sender_seed) = (self.identity.id.to_bits(), self.identity.seed);
        Envelope {
            sender,
            sender_seed,
            tick: tick.0,
            ordinal: self.act(tick),
            kind: kind.into(),
            body,
            ..Envelope::default()
        }
    }
}
