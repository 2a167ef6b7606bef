//! What a commit has read before its transaction. An ordinary one reads nothing: it writes what it takes to be right,
//! and the transaction's conditions say if it was not.

use super::ZoneMemory;
use crate::database::{Changes, Conflict, EntityRow, Head, Route, Update};
use crate::rules::checks::refuse;
use crate::rules::session::Session;
use crate::rules::{Replay, keys, recovery, repairs};
use crate::{Address, Commit, Mail, MailId, Row, StoreError};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_model::{EntityId, ZoneId};

#[derive(Default)]
pub(super) struct Facts {
    has_read_needed: bool,
    /// After a conflict: each row that the commit relies on, or `None` if there is no such row.
    pub heads: BTreeMap<EntityId, Option<Head>>,
    /// After a conflict: who has each key that the commit sends to. One that nobody has is left out.
    pub keys: Option<BTreeMap<String, EntityId>>,
    /// The rows for the keys that it makes, which are among `keys`, in the order of their keys.
    pub new_rows: Vec<EntityRow>,
    /// Where memory was not enough: the mail of the table that it consumes.
    pub mail: Option<BTreeMap<MailId, Mail>>,
    /// The dead zones that it claims from, and whose rows are orphans.
    pub released: BTreeSet<ZoneId>,
    /// Of the rows that it claims from them, those that their logs have changed, as they are now.
    pub recovered: BTreeMap<EntityId, Row>,
    /// Those of [`Commit::released`] that are in quarantine.
    pub releases: Vec<Update<'static>>,
}

impl Facts {
    /// False if the row has been read, and is not this zone's.
    pub fn may_own(&self, zone: ZoneId, id: EntityId) -> bool {
        self.heads.get(&id).is_none_or(|head| head.is_some_and(|head| head.owner == Some(zone)))
    }

    /// Reads what the commit cannot be planned without.
    pub fn read_needed(
        &mut self,
        session: &mut Session,
        memory: &mut ZoneMemory,
        commit: &Commit,
    ) -> Result<(), StoreError> {
        if std::mem::replace(&mut self.has_read_needed, true) {
            return Ok(());
        }
        if commit.deaths_seen > memory.cluster.as_ref().map_or(0, |cluster| cluster.versions.deaths) {
            let deaths = session.database.cluster()?.versions.deaths;
            if commit.deaths_seen > deaths {
                // Believing it would open the barrier for deaths that have yet to happen.
                let (zone, seen) = (commit.zone, commit.deaths_seen);
                return refuse(format!("zone {zone} has seen {seen} deaths, but there were only {deaths}"));
            }
        }
        if commit
            .consumed
            .iter()
            .any(|(id, _)| memory.log.mail(*id).is_none() && !memory.inbox.contains_key(id))
        {
            self.read_mail(session, commit)?;
        }
        if !commit.released.is_empty() {
            self.releases = repairs::releases(session.database, &commit.released)?;
        }
        self.read_claimed(session, memory, commit)
    }

    fn read_claimed(
        &mut self,
        session: &mut Session,
        memory: &mut ZoneMemory,
        commit: &Commit,
    ) -> Result<(), StoreError> {
        let owners = commit.claims.iter().filter_map(|claim| claim.owner);
        let owners: BTreeSet<_> = owners.filter(|owner| *owner != commit.zone).collect();
        memory.dead_logs.retain(|zone, _| owners.contains(zone));
        if owners.is_empty() {
            return Ok(());
        }
        self.released = memory.cluster.iter().flat_map(|cluster| cluster.released()).collect();
        if !self.released.is_superset(&owners) {
            self.released = read_released(session, commit)?;
        }
        for &owner in owners.intersection(&self.released) {
            let log = match memory.dead_logs.entry(owner) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(entry) => entry.insert(Replay::of(&session.database.log(owner, 0)?, None)?),
            };
            let claims = commit.claims.iter().filter(|claim| claim.owner == Some(owner));
            let logged: Vec<_> =
                claims.map(|claim| claim.id).filter(|id| log.chains.contains_key(id)).collect();
            if logged.is_empty() {
                continue;
            }
            for mut row in session.database.rows(&logged)? {
                if row.stored.owner == Some(owner) && log.chain_of(&row).is_some() {
                    log.apply(&mut row)?;
                    self.recovered.insert(row.id(), row.stored.row);
                }
            }
        }
        Ok(())
    }

    /// Reads what the conflict of `changes` shows to be other than was assumed.
    pub fn read_after(
        &mut self,
        session: &mut Session,
        commit: &Commit,
        conflict: Conflict,
        changes: &Changes,
    ) -> Result<(), StoreError> {
        if conflict == Conflict::Mail {
            self.read_mail(session, commit)?;
        }
        if conflict == Conflict::Row {
            let owned = changes.fence.iter().flat_map(|fence| fence.owned.iter().copied());
            let updated = changes.updates.iter().filter(|update| update.is_required).map(|update| update.id);
            let ids: Vec<_> = owned.chain(updated).chain(changes.inserts.iter().map(EntityRow::id)).collect();
            self.heads.extend(ids.iter().map(|id| (*id, None)));
            self.heads.extend(session.database.heads(&ids)?.into_iter().map(|head| (head.id, Some(head))));
        }
        // Somebody else may have made a key first.
        if conflict == Conflict::Key || !self.new_rows.is_empty() {
            self.read_keys(session, commit)?;
        }
        Ok(())
    }

    fn read_mail(&mut self, session: &mut Session, commit: &Commit) -> Result<(), StoreError> {
        let ids: Vec<_> = commit.consumed.iter().map(|(id, _)| *id).collect();
        let found = session.database.mail(&ids)?.into_iter().filter(|routed| routed.route != Route::Waiting);
        self.mail = Some(found.map(|routed| (routed.mail.id, routed.mail)).collect());
        Ok(())
    }

    fn read_keys(&mut self, session: &mut Session, commit: &Commit) -> Result<(), StoreError> {
        let mut wanted = Vec::new();
        let mut seeds = Vec::new();
        for (address, _) in &commit.sent {
            match address {
                Address::Entity(_) => {}
                Address::Key(key) => wanted.push(key.as_str()),
                Address::KeyOrNew(key, seed) => {
                    wanted.push(key.as_str());
                    seeds.push((key, *seed));
                }
            }
        }
        let mut keys = BTreeMap::new();
        for (key, head) in wanted.iter().zip(session.database.keyed(&wanted)?) {
            if let Some(head) = head {
                keys.insert((*key).to_owned(), head.id);
            }
        }
        seeds.retain(|(key, _)| !keys.contains_key(*key));
        keys::reserve_all(session, BTreeSet::from_iter(seeds.iter().map(|(key, _)| key)).len())?;
        self.new_rows.clear();
        for (key, seed) in seeds {
            if !keys.contains_key(key) {
                let row = keys::empty_row(session, key, seed).expect("an id was reserved");
                keys.insert(key.clone(), row.id());
                self.new_rows.push(row);
            }
        }
        self.new_rows.sort_by(|a, b| a.stored.key.cmp(&b.stored.key));
        self.keys = Some(keys);
        Ok(())
    }
}

/// The dead zones whose rows are orphans once this commit has recorded the deaths that it has seen.
fn read_released(session: &mut Session, commit: &Commit) -> Result<BTreeSet<ZoneId>, StoreError> {
    let mut cluster = session.database.cluster()?;
    for zone in &mut cluster.zones {
        if zone.id == commit.zone {
            zone.deaths_seen = zone.deaths_seen.max(commit.deaths_seen);
        } else if zone.death.is_some()
            && let Some(first) = zone.mail_from.take()
        {
            recovery::post_logged_mail(session, zone.id, first)?;
        }
    }
    Ok(cluster.released().into_iter().collect())
}
