//! Claims: taking the stored rows in this zone's cells that have no live owner. A cold start, a login, mail
//! or a timer for a parked entity, and a zone's death all bring entities in this one way.

use super::running::Running;
use crate::game::{Filled, Name};
use crate::world::{Avatar, Origin};
use worldmesh_model::{EntityId, Tick};
use worldmesh_proto::control::v1::Shedding;
use worldmesh_replication::feed::Identity;
use worldmesh_store::{MAX_ORPHANS, Orphan, Row, StoredRow};

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// For the next commit: at most one page of orphans, which is what paces claims.
    pub(super) wanted: Vec<Orphan>,
    /// Handoffs whose receiver died, as they left.
    pub(super) take_back: Vec<Row>,
    /// Where the search through the orphans has come to.
    pub(super) after: Option<EntityId>,
    /// Claimed, and waiting for the next tick.
    pub(super) claimed: Vec<StoredRow>,
}

impl Claims {
    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.take_back.is_empty() && self.claimed.is_empty()
    }

    pub(super) fn is_pressing(&self) -> bool {
        !self.wanted.is_empty() || !self.take_back.is_empty() || self.after.is_some()
    }
}

impl Running {
    pub(super) fn choose_claims(&mut self, orphans: Vec<Orphan>) {
        if !self.is_ready() {
            return self.claims.after = None;
        }
        self.claims.after = orphans.last().filter(|_| orphans.len() == MAX_ORPHANS).map(|orphan| orphan.id);
        // An avatar with no owner, not even a dead one, is that of a player who is logging in.
        let waits = |orphan: &Orphan| {
            orphan.avatar && orphan.owner.is_none() && self.shedding() == Shedding::NewLogins
        };
        let ours = orphans
            .into_iter()
            .filter(|orphan| self.map.owner(orphan.cell) == Some(self.id) && !waits(orphan));
        self.claims.wanted = ours.take(self.world.room()).collect();
    }

    /// The entity is here again, so whoever it was handed to has committed it, and it cannot be taken back.
    pub(super) fn returned(&mut self, id: EntityId) {
        self.handoffs.forget(id);
        self.claims.take_back.retain(|row| row.id != id);
    }

    pub(super) fn load_claimed(&mut self, tick: Tick) {
        for StoredRow { row, key, login, since, .. } in std::mem::take(&mut self.claims.claimed) {
            let name = key.as_deref().and_then(Name::of_key);
            let loaded = match name.filter(|_| row.state.is_empty()) {
                Some(name) => {
                    let filled = self.rules.fill(name, &row, (self.id, &mut self.world.effects.serial));
                    filled.map(|filled| Some((filled, Origin::Filled)))
                }
                None => {
                    let stored =
                        |words| Filled { kind: row.kind, space: row.cell.space, words, spawns: Vec::new() };
                    let words = self.rules.read_row(row.kind, &row.state);
                    let words = words.map_err(|cause| format!("its row cannot be read: {cause}"));
                    words.map(|words| words.map(|words| (stored(words), Origin::Claim)))
                }
            };
            self.returned(row.id);
            match loaded {
                Ok(None) => self.world.ledger.discard(&row),
                Ok(Some((Filled { kind, space, words, spawns }, origin))) => {
                    let Row { id, generation, seed, session, last_input, .. } = row;
                    let applied = if since > session { 0 } else { last_input };
                    let joining = login > session || matches!(origin, Origin::Filled);
                    let avatar = matches!(name, Some(Name::Account(_)))
                        .then(|| Avatar::new(login.max(session), applied, joining, tick));
                    let claim = generation.0 as u16;
                    let identity = Identity { id, kind, generation, space, seed, claim };
                    // It may have been parked in an instance that has closed since.
                    self.instances.ask_about(avatar.iter().map(|_| space));
                    self.world.add(identity, &words, (avatar, None), origin);
                    spawns.into_iter().for_each(|spawn| self.world.make_spawn(spawn));
                }
                Err(cause) => {
                    self.world.mishaps.quarantine(row.id, &cause);
                    self.world.ledger.set_aside(row, cause);
                }
            }
        }
    }
}
