//! How a game tells worldmesh's bots to play it.

use crate::{Change, Client, Heard, InputError};
use worldmesh_model::SchemaError;

/// The logic of one bot. It runs the same over real sockets and in the simulator.
pub trait Behaviour: Send {
    /// Called once, when the client knows the world's settings: the place to say what it predicts.
    fn prepare(&mut self, client: &mut Client) -> Result<(), SchemaError> {
        let _ = client;
        Ok(())
    }

    /// Whether it joins as a [loading](Client::loading) client, which must call [`Client::loaded`] in `prepare`.
    fn is_loading(&self) -> bool {
        false
    }

    /// Called once a tick while the avatar is in the world.
    fn act(&mut self, client: &mut Client) -> Result<(), InputError>;

    /// Called for each change to the view. An error is something that the game knows cannot happen, and
    /// counts as a violation.
    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        let _ = change;
        Ok(())
    }

    /// Called for each event. An error counts as a violation.
    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        let _ = event;
        Ok(())
    }

    /// Called when the world has [gone back](Client::poll_rollback) to an earlier state, before anything of the new
    /// epoch is observed or heard. Forget here what the server had confirmed.
    fn rolled_back(&mut self) {}

    /// Called when someone at the console sends the bots to a spot on the ground, as x and z in metres, or with
    /// `None` lets them go.
    fn gather(&mut self, spot: Option<[f64; 2]>) {
        let _ = spot;
    }

    /// How many trades the server has confirmed to it, for the bots' report.
    fn trades(&self) -> u64 {
        0
    }
}

/// Only watches.
impl Behaviour for () {
    fn act(&mut self, _: &mut Client) -> Result<(), InputError> {
        Ok(())
    }
}

/// Lets a game give its bots different behaviours.
impl Behaviour for Box<dyn Behaviour> {
    fn prepare(&mut self, client: &mut Client) -> Result<(), SchemaError> {
        (**self).prepare(client)
    }

    fn is_loading(&self) -> bool {
        (**self).is_loading()
    }

    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        (**self).act(client)
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        (**self).observe(change)
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        (**self).hear(event)
    }

    fn rolled_back(&mut self) {
        (**self).rolled_back();
    }

    fn gather(&mut self, spot: Option<[f64; 2]>) {
        (**self).gather(spot);
    }

    fn trades(&self) -> u64 {
        (**self).trades()
    }
}
