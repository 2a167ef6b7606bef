//! Claims: taking the stored rows in this zone's cells that have no live owner. A cold start, a login and
//! a zone's exit all bring entities in this one way.

use super::running::Running;
use crate::world::{Avatar, Origin};
use worldmesh_model::{EntityId, Tick};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{ACCOUNT_KEY_PREFIX, MAX_ORPHANS, Orphan, Row, StoredRow};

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
    pub(super) fn is_pressing(&self) -> bool {
        !self.wanted.is_empty() || !self.take_back.is_empty() || self.after.is_some()
    }
}

impl Running {
    pub(super) fn choose_claims(&mut self, orphans: Vec<Orphan>) {
        let Some(map) = self.map.as_ref().filter(|_| self.is_ready()) else { return };
        self.claims.after = orphans.last().filter(|_| orphans.len() == MAX_ORPHANS).map(|orphan| orphan.id);
        let ours = orphans.into_iter().filter(|orphan| map.owner(orphan.cell) == self.id);
        self.claims.wanted = ours.take(self.world.room()).collect();
    }

    pub(super) fn load_claimed(&mut self, tick: Tick) {
        for StoredRow { row, key, login, .. } in std::mem::take(&mut self.claims.claimed) {
            let account = key.as_deref().and_then(|key| key.strip_prefix(ACCOUNT_KEY_PREFIX));
            let loaded = match account.filter(|_| row.state.is_empty()) {
                Some(account) => {
                    self.rules.first_login(account, row.id, row.seed).map(|made| (made, Origin::FirstLogin))
                }
                None => self
                    .rules
                    .read_state(row.kind, &row.state)
                    .map(|words| ((row.kind, words), Origin::Claim)),
            };
            match loaded {
                Ok(((kind, words), origin)) => {
                    let Row { id, generation, cell, seed, session, last_input, .. } = row;
                    let applied = if login > session { 0 } else { last_input };
                    let avatar = account.map(|_| Avatar::new(login.max(session), applied, tick));
                    self.handoffs.returned(id);
                    self.world.add(
                        Identity { id, kind, generation, space: cell.space, seed },
                        &words,
                        avatar,
                        origin,
                    );
                }
                // The row stays this zone's and is never written, so nothing of it is lost.
                Err(cause) => tracing::error!(entity = %row.id, "an entity is set aside, because {cause}"),
            }
        }
    }
}
