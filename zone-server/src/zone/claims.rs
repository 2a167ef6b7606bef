//! Claims: taking the stored rows in this zone's cells that have no live owner. A cold start, a login, mail
//! or a timer for a parked entity, and a zone's death all bring entities in this one way.

use super::running::Running;
use crate::game::{Blame, Filled, MAX_TEMPLATE, Name};
use crate::world::{Avatar, OrderHistory, Origin};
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
    /// Claimed, and waiting for the next tick, or [for longer](Running::must_wait).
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
        let ours = orphans.into_iter().filter(|orphan| self.map.owner(orphan.cell) == Some(self.id));
        self.claims.wanted = ours.take(self.world.room().saturating_sub(self.claims.claimed.len())).collect();
    }

    /// Whether a claimed row cannot be loaded yet. Leaving it unclaimed would have every zone read it in every commit.
    fn must_wait(&self, stored: &StoredRow, name: Option<Name<'_>>) -> bool {
        let row = &stored.row;
        let needs_room = row.state.is_empty()
            && matches!(name, Some(Name::Keyed(kind, _)) if self.rules.instancing(kind).is_some())
            && self.world.room() <= MAX_TEMPLATE;
        let is_new_login = stored.since > row.session || row.state.is_empty() && stored.login.0 > 0;
        let is_shed = is_new_login
            && self.shedding() == Shedding::NewLogins
            && self.is_ready()
            && self.map.owner(row.cell) == Some(self.id);
        needs_room
            || is_shed
            || self.rules.loader(name, row).is_some_and(|hook| !self.world.breakers.allows(hook, None))
    }

    /// The entity is here again, so whoever it was handed to has committed it, and it cannot be taken back.
    pub(super) fn returned(&mut self, id: EntityId) {
        self.handoffs.forget(id);
        self.claims.take_back.retain(|row| row.id != id);
    }

    pub(super) fn load_claimed(&mut self, tick: Tick) {
        for stored in std::mem::take(&mut self.claims.claimed) {
            let name = stored.key.as_deref().and_then(Name::of_key);
            if self.must_wait(&stored, name) {
                self.claims.claimed.push(stored);
                continue;
            }
            let StoredRow { row, login, since, .. } = stored;
            let mut serial = self.world.effects.serial;
            let loaded = match (self.world.breakers.danger(row.id), self.rules.loader(name, &row)) {
                (Some(cause), _) => Err(cause.to_owned()),
                (None, Some(hook)) => {
                    let loaded = self
                        .world
                        .calls
                        .watch(hook, Blame::Entity(row.id), || self.load(name, &row, &mut serial));
                    loaded.map_err(|problem| self.rules.locate(hook, tick, &problem))
                }
                (None, None) => self.load(name, &row, &mut serial),
            };
            self.world.effects.serial = serial;
            // Its mail may have been deferred while it waited here, or for what a crash has since undone.
            self.world.ledger.retried.insert(row.id);
            self.returned(row.id);
            match loaded {
                Ok(None) => self.world.ledger.discard(&row),
                Ok(Some((Filled { kind, space, words, spawns }, origin))) => {
                    let Row { id, generation, seed, session, last_input, .. } = row;
                    let applied = if since > session { 0 } else { last_input };
                    let joining = login > session || matches!(origin, Origin::Filled);
                    let avatar = matches!(name, Some(Name::Account(_))).then(|| {
                        Avatar::new(login.max(session), applied, joining, OrderHistory::load(&row), tick)
                    });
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

    /// `None` if its kind is retired.
    fn load(
        &self,
        name: Option<Name<'_>>,
        row: &Row,
        serial: &mut u64,
    ) -> Result<Option<(Filled, Origin)>, String> {
        match name.filter(|_| row.state.is_empty()) {
            Some(Name::Keyed(kind, _)) if self.rules.catalog().kind(kind).is_none() => Ok(None),
            Some(name) => Ok(Some((self.rules.fill(name, row, (self.id, serial))?, Origin::Filled))),
            None => {
                let words = self.rules.read_row(row.kind, &row.state);
                let words = words.map_err(|cause| format!("its row cannot be read: {cause}"))?;
                let stored =
                    |words| Filled { kind: row.kind, space: row.cell.space, words, spawns: Vec::new() };
                Ok(words.map(|words| (stored(words), Origin::Claim)))
            }
        }
    }
}
