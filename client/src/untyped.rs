//! The client without a game's Rust types, for the C library: values are words, and things are named by id.
//!
//! It is no part of the public API. Each function does what the method of its name does, and leaves to the caller
//! what the types would have proved.

#[cfg(feature = "connection")]
pub use crate::connection::{Arrival, RawConnection};
pub use crate::scene::{Lifecycle, unpack};

use crate::prediction::{Step, StepRule};
use crate::{Client, Heard, InputError, Scene, Shown};
use std::sync::Arc;
use worldmesh_model::{ActionId, Catalog, EntityId, KindId, Layout};

/// A client that takes the first schema that it is sent, and holds later gateways to it.
pub fn client(account: &str, loading: bool) -> Client {
    Client::for_any_schema(account, loading)
}

/// Its schema. It is another `Arc` only if the schema has changed.
pub fn catalog(client: &Client) -> &Arc<Catalog> {
    client.catalog()
}

/// Sends an input or an RPC to an entity, or to the avatar.
pub fn send(
    client: &mut Client,
    to: Option<EntityId>,
    action: ActionId,
    words: &[u64],
) -> Result<(), InputError> {
    match action {
        ActionId::Input(id) => client.queue_input(to, id, words).map(drop),
        ActionId::Rpc(_) => client.queue_action(to, action, words).map(drop),
    }
}

/// `part` must be a predicted part of `kind`.
pub fn predict(client: &mut Client, kind: KindId, part: usize, input: u16, step: Step) {
    client.add_rule(StepRule { kind, part, input, step });
}

/// A part as the last input will leave it.
pub fn predicted(client: &Client, entity: EntityId, part: usize) -> Option<&[u64]> {
    client.predictor().latest(entity, part)
}

/// An event's id and words.
pub fn event(heard: Heard) -> (u16, Vec<u64>) {
    (heard.id, heard.words)
}

/// The kind of an entity that is shown.
pub fn layout<'a>(shown: &Shown<'a>) -> &'a Layout {
    shown.layout
}

/// A part as it is shown, if it is there, with hidden fields as zeros.
pub fn shown(shown: &Shown<'_>, part: usize) -> Option<Vec<u64>> {
    let mut words = vec![0; shown.layout.parts()[part].record.words()];
    shown.fill(part, &mut words, 0).then_some(words)
}

/// One of the scene's callbacks for a kind's spawns, hides, shows or despawns.
pub fn on_lifecycle<T>(
    scene: &mut Scene<T>,
    kind: KindId,
    lifecycle: Lifecycle,
    callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static,
) {
    scene.on_lifecycle(kind, lifecycle, callback);
}

/// The callback gets the old value and the new.
pub fn on_change<T>(
    scene: &mut Scene<T>,
    component: u16,
    callback: impl FnMut(&mut T, Shown<'_>, Option<Vec<u64>>, Option<Vec<u64>>) + Send + 'static,
) {
    scene.on_change_of(component, callback);
}
