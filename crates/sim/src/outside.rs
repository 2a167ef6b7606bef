//! What programs outside the world do: post orders, and follow the journal.

use worldmesh_model::{Catalog, EntityId, Rng, Time};
use worldmesh_store::{Address, EmittedEvent, MemoryStore, OutsideOrder, Request};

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

/// Every event that was committed, in order, whether or not it has its position yet.
pub(crate) fn committed_events(store: &MemoryStore) -> impl Iterator<Item = EmittedEvent> {
    store.journal().map(|entry| entry.event).chain(store.unnumbered_events())
}

pub(crate) fn emitted_events(store: &MemoryStore) -> Vec<Emitted> {
    let emitted = |event: EmittedEvent| {
        let fields = serde_json::from_str(&event.json).expect("a zone writes JSON");
        Emitted { source: event.source, name: event.name, fields }
    };
    committed_events(store).map(emitted).collect()
}
