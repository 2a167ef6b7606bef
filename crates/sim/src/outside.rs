//! What programs outside the world do: post orders, and follow the journal.

use worldmesh_model::{Catalog, EntityId, Rng, Time};
use worldmesh_store::{Address, JournalPage, MAX_PAGE, MemoryStore, OutsideOrder, Reply, Request, Store};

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

/// The request with which the outside API would post this message.
pub(crate) fn order_request(
    catalog: &Catalog,
    now: Time,
    key: &str,
    to: Address,
    message: u16,
    words: &[u64],
) -> Result<Request, String> {
    if !catalog.schema().messages.iter().any(|def| def.record.id == message && def.outside) {
        return Err(format!("message {message} is not declared as `outside`"));
    }
    let body = catalog.write_letter(message, words).map_err(|invalid| invalid.to_string())?;
    let mut content: Vec<_> = format!("{to:?}").bytes().map(u64::from).collect();
    content.push(message.into());
    content.extend(words);
    Ok(Request::PostOrder(OutsideOrder {
        key: key.to_owned(),
        fingerprint: Rng::from_parts(&content).bits(),
        unix_s: now.as_secs(),
        to,
        message,
        body,
        ordering_key: 0,
    }))
}

pub(crate) fn journal_page(store: &mut MemoryStore, from: u64) -> JournalPage {
    match store.execute(&Request::ReadJournal { from, limit: MAX_PAGE as _ }) {
        Ok(Reply::Journal(page)) => page,
        other => unreachable!("a store in memory always has a journal: {other:?}"),
    }
}

pub(crate) fn emitted_events(store: &mut MemoryStore) -> Vec<Emitted> {
    let mut events = Vec::new();
    let mut from = 1;
    loop {
        let entries = journal_page(store, from).entries;
        let Some(last) = entries.last() else { return events };
        from = last.position + 1;
        for event in entries.into_iter().map(|entry| entry.event) {
            let fields = serde_json::from_str(&event.json).expect("a zone writes JSON");
            events.push(Emitted { source: event.source, name: event.name, fields });
        }
    }
}
