//! Claims: taking the stored rows in this zone's cells that have no live owner. A cold start, a login, mail
//! or a timer for a parked entity, and a zone's death all bring entities in this one way.

use super::instances::Instances;
use super::strikes::StrikeCounter;
use crate::convert::store::{decode_history, game_row, name_of_key};
use worldmesh_game::{ClaimedRow, World};
use worldmesh_model::{CellMap, EntityId, Tick, ZoneId};
use worldmesh_store::{Commit, MAX_ORPHANS, Orphan, Row, StoredRow, Write};

pub(super) struct Claims {
    zone: ZoneId,
    /// For the next commit: at most one page of orphans, which is what paces claims.
    wanted: Vec<Orphan>,
    /// Handoffs whose receiver died, as they left.
    take_back: Vec<Row>,
    /// Where the search through the orphans has come to.
    after: Option<EntityId>,
    /// Claimed, and waiting to be loaded.
    claimed: Vec<StoredRow>,
}

impl Claims {
    pub(super) fn new(zone: ZoneId) -> Self {
        Self { zone, wanted: Vec::new(), take_back: Vec::new(), after: None, claimed: Vec::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_empty() && self.take_back.is_empty() && self.claimed.is_empty()
    }

    pub(super) fn is_urgent(&self) -> bool {
        !self.wanted.is_empty() || !self.take_back.is_empty() || self.after.is_some()
    }

    /// How many rows the next commit is to claim.
    pub(super) fn backlog(&self) -> usize {
        self.wanted.len()
    }

    /// The entities that are claimed, and not yet loaded.
    pub(super) fn unloaded(&self) -> impl Iterator<Item = EntityId> {
        self.claimed.iter().map(|stored| stored.row.id)
    }

    pub(super) fn take_back(&mut self, rows: Vec<Row>) {
        self.take_back.extend(rows);
    }

    /// The entity is here again, so whoever it was handed to has committed it.
    pub(super) fn cancel_take_back(&mut self, id: EntityId) {
        self.take_back.retain(|row| row.id != id);
    }

    pub(super) fn fill_commit(&mut self, commit: &mut Commit) {
        commit.orphans_after = self.after;
        commit.claims = std::mem::take(&mut self.wanted);
        // Whether a handoff comes back is for the store to say: its receiver may have committed it. A clean
        // entity differs from its row only in loose state, which is safe to bring up to date first.
        for row in self.take_back.drain(..) {
            let Row { id, generation, cell, .. } = row;
            commit.claims.push(Orphan { id, owner: Some(self.zone), generation, cell, avatar: false });
            commit.writes.push(Write::UpdateIfOwned(row));
        }
        if commit.exit {
            commit.claims.clear();
        }
    }

    pub(super) fn committed(&mut self, claimed: Vec<StoredRow>) {
        self.claimed.extend(claimed);
    }

    /// Picks from a page of orphans those in this zone's cells, as far as the world has room.
    pub(super) fn choose(&mut self, orphans: Vec<Orphan>, map: &CellMap, room: usize) {
        self.after = orphans.last().filter(|_| orphans.len() == MAX_ORPHANS).map(|orphan| orphan.id);
        let ours = orphans.into_iter().filter(|orphan| map.owner(orphan.cell) == Some(self.zone));
        self.wanted = ours.take(room.saturating_sub(self.claimed.len())).collect();
    }

    /// The zone takes no more entities, so it stops paging through the orphans.
    pub(super) fn stop_searching(&mut self) {
        self.after = None;
    }

    /// Loads the claimed rows, and tells `loaded` of each. New logins wait if the zone is shedding them and `shed_in`
    /// gives it their cells. A row that has to wait stays claimed, or every zone would read it in every commit.
    pub(super) fn load(
        &mut self,
        world: &mut World,
        strikes: &StrikeCounter,
        instances: &mut Instances,
        shed_in: Option<&CellMap>,
        tick: Tick,
        mut loaded: impl FnMut(EntityId),
    ) {
        for stored in std::mem::take(&mut self.claimed) {
            let name = stored.key.as_deref().and_then(name_of_key);
            let is_shed = is_new_login(&stored)
                && shed_in.is_some_and(|map| map.owner(stored.row.cell) == Some(self.zone));
            if is_shed || !world.can_load(name, &stored.row.state) {
                self.claimed.push(stored);
                continue;
            }
            let id = stored.row.id;
            self.cancel_take_back(id);
            loaded(id);
            let claimed = ClaimedRow {
                history: decode_history(&stored.row.client),
                row: game_row(stored.row),
                name,
                login: stored.login,
                since: stored.since,
                hang: strikes.hang_of(id),
            };
            // An avatar may have been parked in an instance that has closed since.
            if let Some(space) = world.load(claimed, tick) {
                instances.ask_about(space);
            }
        }
    }
}

fn is_new_login(stored: &StoredRow) -> bool {
    stored.since > stored.row.session || stored.row.state.is_empty() && stored.login.0 > 0
}
