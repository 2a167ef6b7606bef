//! The client without a game's Rust types, for the C library: values are words, and things are named by id.
//!
//! It is no part of the public API. Each function does what the method of its name does, and leaves to the caller
//! what the types would have proved.

pub use crate::scene::Life;

use crate::prediction::{Rule, Step};
use crate::{Client, Connection, Error, Heard, InputError, Scene, Shown};
use bytes::Bytes;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::{Catalog, Command, EntityId, KindId, Layout, Role, Schema};

/// A client that takes the first schema that it is sent, and holds later gateways to it.
pub fn client(account: &str, loading: bool) -> Client {
    let mut client = Client::start(Schema::default(), account, loading).expect("an empty schema is sound");
    client.takes_any_schema = true;
    client
}

/// Its schema. It is another `Arc` only if the schema has changed.
pub fn catalog(client: &Client) -> &Arc<Catalog> {
    &client.catalog
}

/// Sends an input or an RPC to an entity, or to the avatar.
pub fn send(
    client: &mut Client,
    to: Option<EntityId>,
    what: Command,
    words: &[u64],
) -> Result<(), InputError> {
    match what {
        Command::Input(id) => client.input(to, id, words).map(drop),
        Command::Rpc(_) => client.send(to, what, words).map(drop),
    }
}

/// `part` must be a predicted part of `kind`.
pub fn predict(client: &mut Client, kind: KindId, part: usize, input: u16, step: Step) {
    client.add_rule(Rule { kind, part, input, step });
}

/// A part as the last input will leave it.
pub fn predicted(client: &Client, entity: EntityId, part: usize) -> Option<&[u64]> {
    client.predictor.latest(entity, part)
}

/// An event's id and words.
pub fn event(heard: Heard) -> (u16, Vec<u64>) {
    (heard.id, heard.words)
}

/// A part of a sample, if it is there, with hidden fields as zeros.
pub fn unpack(layout: &Layout, part: usize, role: Role, lanes: &[u32]) -> Option<Vec<u64>> {
    layout.view(role).shows(part, lanes).then(|| {
        let mut words = vec![0; layout.parts()[part].record.words()];
        layout.view(role).unpack(part, lanes, &mut words);
        words
    })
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

/// One of the scene's callbacks for the life of a kind.
pub fn on_life<T>(
    scene: &mut Scene<T>,
    kind: KindId,
    life: Life,
    callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static,
) {
    scene.on_life.push((kind, life, Box::new(callback)));
}

/// The callback gets the old value and the new.
pub fn on_change<T>(
    scene: &mut Scene<T>,
    component: u16,
    callback: impl FnMut(&mut T, Shown<'_>, [Option<Vec<u64>>; 2]) + Send + 'static,
) {
    scene.on_change_of(component, callback);
}

/// What a gateway has sent.
#[derive(Debug)]
pub enum Arrival {
    /// For [`Client::handle_frame`].
    Frame(Bytes),
    /// For [`Client::handle_datagram`].
    Datagram(Bytes),
}

/// A connection whose client is on another thread, so that the steps of [`Connection::exchange`] are taken apart.
pub struct Carrier(pub Connection);

impl Carrier {
    /// Queues a frame, which [`Self::receive`] writes.
    pub fn send_frame(&mut self, frame: Bytes) {
        self.0.queue(frame);
    }

    /// Sends a datagram.
    pub fn send_datagram(&self, datagram: Bytes) {
        self.0.send(datagram);
    }

    /// Writes the queued frames, and waits for one arrival. It is cancel-safe.
    pub async fn receive(&mut self, welcomed: bool) -> Result<Arrival, Error> {
        self.0.write().await?;
        self.0.receive(welcomed).await
    }

    /// The connection's part of [`Connection::resume`]. It pauses first if the client was never `welcomed`.
    pub async fn reopen(&mut self, redirect: Option<String>, welcomed: bool) -> Result<(), Error> {
        (self.0.redirect, self.0.turned_away) = (redirect, !welcomed);
        self.0.reopen().await
    }

    /// QUIC's estimate.
    pub fn round_trip(&self) -> Duration {
        self.0.connection.rtt()
    }
}
