//! What programs outside the world do: send durable messages, follow the journal, and take backups.

use crate::Cluster;
use std::collections::BTreeSet;
use worldmesh_model::{EntityId, Message, Rng, to_words};
use worldmesh_store::{
    Address, DEAD_LETTER_EVENT, JournalPage, MAX_PAGE, MemoryStore, OutsideOrder, Receipt, Reply, Request,
    Store, StoredRow, backup,
};
use worldmesh_zone_server::game::Recipient;

/// An event that a game has emitted, and a commit has made final.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Emitted {
    /// The entity that emitted it.
    pub source: EntityId,
    /// The name of its type.
    pub name: String,
    /// Its fields, as followers get them.
    pub fields: serde_json::Value,
}

impl Cluster {
    /// Sends an `outside` message, as the outside API does. A repeat with the same `key` sends nothing. Gives the receiver.
    pub fn send_from_outside<'a, M: Message>(
        &mut self,
        key: &str,
        to: impl Into<Recipient<'a>>,
        message: M,
    ) -> Result<EntityId, String> {
        let to = to.into().address(self.rules.catalog().schema())?;
        match self.order(key, to, M::ID, &to_words(&message))? {
            Receipt::New(receiver) | Receipt::Repeat(receiver) | Receipt::Dead(receiver, _) => Ok(receiver),
            Receipt::Conflict => Err(format!("the key {key:?} was used for another message")),
            Receipt::NoReceiver => Err("there is no such entity".to_owned()),
        }
    }

    pub(crate) fn order(
        &mut self,
        key: &str,
        to: Address,
        message: u16,
        words: &[u64],
    ) -> Result<Receipt, String> {
        let catalog = self.rules.catalog();
        if !catalog.schema().messages.iter().any(|def| def.record.id == message && def.outside) {
            return Err(format!("message {message} is not declared as `outside`"));
        }
        let body = catalog.write_letter(message, words).map_err(|invalid| invalid.to_string())?;
        let parts = format!("{to:?}")
            .bytes()
            .map(u64::from)
            .chain([message.into()])
            .chain(words.iter().copied())
            .collect::<Vec<_>>();
        let (fingerprint, unix_s) = (Rng::from_parts(&parts).bits(), self.now().as_secs());
        let request = Request::PostOrder(OutsideOrder {
            key: key.to_owned(),
            fingerprint,
            unix_s,
            to,
            message,
            body,
            ordering_key: 0,
        });
        match self.execute(None, &request, false).map_err(|error| error.to_string())? {
            Reply::Posted(receipt) => Ok(receipt),
            reply => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    fn journal(&mut self, from: u64) -> JournalPage {
        match self.store.execute(&Request::ReadJournal { from, limit: MAX_PAGE as _ }) {
            Ok(Reply::Journal(page)) => page,
            other => unreachable!("a store in memory always has a journal: {other:?}"),
        }
    }

    /// Every event that the game has emitted, in the order in which followers get them.
    pub fn emitted(&mut self) -> Vec<Emitted> {
        let (mut found, mut from) = (Vec::new(), 1);
        while let entries = self.journal(from).entries
            && let Some(last) = entries.last()
        {
            from = last.position + 1;
            found.extend(entries.into_iter().map(|entry| entry.event).map(|emission| Emitted {
                fields: serde_json::from_str(&emission.json).expect("a zone writes JSON"),
                source: emission.source,
                name: emission.name,
            }));
        }
        found
    }

    /// Kills every server, and replaces the store with a backup of it, as when a world moves to another database. It is a
    /// violation if an audit can tell the two apart.
    pub fn restore(&mut self) {
        [self.orchestrators(), self.gateways(), self.zones()]
            .concat()
            .into_iter()
            .for_each(|node| self.crash(node));
        let (mut before, mut file, mut restored) = (self.audit(), Vec::new(), MemoryStore::default());
        self.store.set_clock(self.unix_us());
        restored.replace_as_dump(&self.store);
        if !before.has_world {
            return;
        }
        // Deferred mail is tried again, which wakes its receivers.
        let deferring =
            BTreeSet::from_iter(self.store.mail().filter(|mail| mail.waiting).map(|mail| mail.to));
        let sleeps =
            |stored: &&StoredRow| stored.parked && stored.login.0 == 0 && stored.quarantine.is_none();
        before.parked -= deferring.iter().filter_map(|id| self.store.row(*id)).filter(sleeps).count() as u64;
        backup::export(&mut self.store, &mut file, |_| {})
            .and_then(|_| backup::import(&mut restored, &file[..], |_| {}))
            .expect("nothing in memory fails");
        self.store = restored;
        self.note_new_epoch();
        let after = self.audit();
        if after != before {
            self.judge.violations.add(format!("P2: a backup of {before:?} was restored as {after:?}"));
        }
    }

    pub(crate) fn check_journal(&mut self) {
        let notices =
            self.store.journal().filter(|entry| entry.event.name == DEAD_LETTER_EVENT).count() as u64;
        let (newest, emitted) = (self.journal(u64::MAX).newest - notices, self.judge.emitted);
        if newest != emitted {
            self.judge
                .violations
                .add(format!("P3: {emitted} events were emitted, and the journal has {newest}"));
        }
    }
}
