//! What a zone keeps of an entity besides its components.

use super::ledger::Standing;
use super::{Avatar, Helm};
use crate::ecs::Key;
use crate::game::Effects;
use bytes::Bytes;
use worldmesh_model::{Progress, Tick};
use worldmesh_proto::zone::v1::{Envelope, Sort};
use worldmesh_replication::feed::{Handle, Identity};

pub(crate) struct Entity {
    pub(crate) identity: Identity,
    pub(super) key: Key,
    pub(crate) handle: Handle,
    /// The tick of its last act, and how many it had made in that tick before.
    pub(super) acts: (Tick, u32),
    /// A bit for each component written in this tick.
    pub(super) written: u64,
    /// The same for the optional ones that it lacks, and for those that the zone must look at after a write.
    pub(crate) lacks: u64,
    pub(crate) reviewed: u64,
    /// Whether it must be in the next commit, whatever was written.
    pub(crate) lasting: bool,
    /// Whether its slot is in [`Effects::written`].
    pub(super) listed: bool,
    pub(super) standing: Standing,
    pub(crate) avatar: Option<Box<Avatar>>,
    /// Of an avatar, and of a kind that has a `Controller`.
    pub(crate) helm: Option<Box<Helm>>,
    /// The first tick at which it may be handed off.
    pub(crate) stays_until: Tick,
    /// What it has cost in this tick, if it is its turn to be timed.
    pub(crate) spent_ns: u32,
}

/// The trailer of the Autonomous view of an entity that has one.
pub(super) fn progress(avatar: Option<&Avatar>, helm: Option<&Helm>) -> Option<[u32; 2]> {
    let progress = helm?.progress();
    let own = |avatar: &Avatar| Progress { session: avatar.session(), applied: avatar.applied(), ..progress };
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

    pub(crate) fn progress(&self) -> Option<[u32; 2]> {
        progress(self.avatar.as_deref(), self.helm.as_deref())
    }

    /// Counts what it does in `tick`, from 0.
    pub(crate) fn act(&mut self, tick: Tick) -> u32 {
        self.acts = (tick, if self.acts.0 == tick { self.acts.1 + 1 } else { 0 });
        self.acts.1
    }

    /// An envelope from it, with no target yet.
    pub(crate) fn envelope(&mut self, tick: Tick, sort: Sort, body: Bytes) -> Envelope {
        let (sender, sender_seed) = (self.identity.id.to_bits(), self.identity.seed);
        Envelope {
            sender,
            sender_seed,
            tick: tick.0,
            ordinal: self.act(tick),
            sort: sort.into(),
            body,
            ..Envelope::default()
        }
    }
}
