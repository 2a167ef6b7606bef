//! One copy of the recorded world in the real store, with zones, ids and keys of its own.

use super::connection::Connection;
use super::recording::{Recording, ZONES};
use rustc_hash::FxHashMap;
use worldmesh_model::{EntityId, Tick, ZoneId};
use worldmesh_sim::measure::StoreExchange;
use worldmesh_store::{Address, Commit, Committed, Mail, MailId, Reply, Request, Row, StoreError, Write};

/// What tells a piece of mail from the others, whatever its id: its sender, tick and ordinal, and if it has bounced.
type MailKey = (EntityId, Tick, u32, bool);

pub(super) struct WorldCopy<'a> {
    recording: &'a Recording,
    /// Which copy it is, from 0.
    index: u32,
    /// One for each of its zones.
    connections: Vec<Connection>,
    /// The real id of each keyed entity that has been looked up.
    keyed: FxHashMap<EntityId, EntityId>,
    /// The real mail that has not been consumed, by its recorded id.
    mail: FxHashMap<MailId, Mail>,
}

/// The rows that copy `index` begins with.
pub(super) fn generated_rows(recording: &Recording, index: u32) -> impl Iterator<Item = Row> {
    recording
        .generated
        .iter()
        .map(move |row| Row { id: generated_id(recording, index, row.id), ..row.clone() })
}

fn generated_id(recording: &Recording, index: u32, id: EntityId) -> EntityId {
    EntityId::new(ZoneId::WORLD, id.serial() + u64::from(index) * recording.generated.len() as u64)
}

fn all_mail(reply: &Committed) -> impl Iterator<Item = &Mail> {
    reply.mail.iter().chain(reply.forwarded.values().flatten()).map(|(_, mail)| mail)
}

fn mail_key(mail: &Mail, sender: EntityId) -> MailKey {
    (sender, mail.letter.tick, mail.letter.ordinal, mail.returned)
}

fn diverged<V>(how: &str) -> Result<V, StoreError> {
    Err(StoreError::Refused(format!("the store has not answered as in the recording: {how}")))
}

impl<'a> WorldCopy<'a> {
    /// Registers its zones, so the copies are made in order.
    pub fn new(
        recording: &'a Recording,
        index: u32,
        mut connections: Vec<Connection>,
    ) -> Result<Self, StoreError> {
        for connection in &mut connections {
            connection.execute(&Request::Register)?;
        }
        Ok(Self { recording, index, connections, keyed: FxHashMap::default(), mail: FxHashMap::default() })
    }

    /// Makes this copy's version of a recorded request. Gives the connection that it used.
    pub fn replay(&mut self, recorded: &StoreExchange) -> Result<&Connection, StoreError> {
        let mut request = recorded.request.clone();
        let mut zone = ZoneId(1);
        match &mut request {
            Request::Commit(commit) => {
                zone = commit.zone;
                self.rename_commit(commit)?;
            }
            Request::Peek(peek) => {
                zone = peek.zone;
                peek.zone = self.zone(zone);
            }
            Request::Login(logins) => {
                for login in logins {
                    login.key = self.key(&login.key);
                    login.preferred_keys = login.preferred_keys.iter().map(|key| self.key(key)).collect();
                }
            }
            other => unreachable!("it is not recorded: {other:?}"),
        }
        let place = zone.0 as usize - 1;
        let reply = self.connections[place].execute(&request)?;
        if let (Reply::Committed(real), Reply::Committed(recorded)) = (&reply, &recorded.reply) {
            self.take_in(real, recorded)?;
        }
        Ok(&self.connections[place])
    }

    fn take_in(&mut self, real: &Committed, recorded: &Committed) -> Result<(), StoreError> {
        if real.claimed.len() != recorded.claimed.len() || !real.skipped.is_empty() {
            return diverged("a claim or a write was left out");
        }
        let found: FxHashMap<_, _> =
            all_mail(real).map(|mail| (mail_key(mail, mail.letter.sender), mail)).collect();
        for mail in all_mail(recorded) {
            let Some(real) = found.get(&mail_key(mail, self.id(mail.letter.sender)?)) else {
                return diverged("some mail is missing");
            };
            self.mail.insert(mail.id, Mail::clone(real));
        }
        Ok(())
    }

    fn rename_commit(&mut self, commit: &mut Commit) -> Result<(), StoreError> {
        commit.zone = self.zone(commit.zone);
        for (zone, _) in &mut commit.after {
            *zone = self.zone(*zone);
        }
        commit.received =
            commit.received.iter().filter_map(|mail| self.mail.get(&mail.id).cloned()).collect();
        for (id, _) in &mut commit.consumed {
            *id = self.mail.remove(id).expect("a zone consumes only what it was given").id;
        }
        let mut ids: Vec<&mut EntityId> = commit.retried.iter_mut().collect();
        ids.extend(commit.staying.iter_mut().map(|(id, _)| id));
        ids.extend(commit.claims.iter_mut().map(|claim| &mut claim.id));
        ids.extend(commit.emitted.iter_mut().map(|event| &mut event.source));
        ids.extend(commit.writes.iter_mut().map(written_id));
        for (address, letter) in &mut commit.sent {
            ids.push(&mut letter.sender);
            match address {
                Address::Entity(id) => ids.push(id),
                Address::Key(key) | Address::KeyOrNew(key, _) => *key = self.key(key),
            }
        }
        for id in ids {
            *id = self.id(*id)?;
        }
        commit.writes.sort_by_key(Write::id);
        Ok(())
    }

    fn zone(&self, recorded: ZoneId) -> ZoneId {
        ZoneId(self.index * ZONES + recorded.0)
    }

    fn key(&self, recorded: &str) -> String {
        format!("{recorded}/{}", self.index)
    }

    fn id(&mut self, recorded: EntityId) -> Result<EntityId, StoreError> {
        if recorded.issuer() != ZoneId::WORLD {
            return Ok(EntityId::new(self.zone(recorded.issuer()), recorded.serial()));
        }
        let Some(key) = self.recording.keys.get(&recorded) else {
            return Ok(generated_id(self.recording, self.index, recorded));
        };
        if !self.keyed.contains_key(&recorded) {
            let request = Request::ReadKeyed(self.key(key));
            let Reply::Row(Some(stored)) = self.connections[0].execute(&request)? else {
                return diverged("a keyed entity is missing");
            };
            self.keyed.insert(recorded, stored.row.id);
        }
        Ok(self.keyed[&recorded])
    }
}

fn written_id(write: &mut Write) -> &mut EntityId {
    match write {
        Write::Insert(row) | Write::Update(row) | Write::TryUpdate(row) | Write::UpdateIfOwned(row) => {
            &mut row.id
        }
        Write::Park(row, _) | Write::Quarantine(row, _) => &mut row.id,
        Write::Delete(id, _) => id,
    }
}
