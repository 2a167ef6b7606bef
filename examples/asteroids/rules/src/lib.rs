//! The rules of Asteroids, a space shooter in a cube: its types, its flight, and its bots. The server and every
//! client share this crate.

mod bot;
mod flight;
mod mirror;
mod types;

pub use bot::Pilot;
pub use flight::{Level, forward};
pub use mirror::{Hidden, Mirror, Model, ServerId, Transform};
pub use types::*;

use worldmesh_model::prelude::*;

/// Declares everything that the server and its clients must agree on.
pub fn declare(schema: &mut impl Declare) {
    schema.settings().name = "asteroids".to_owned();
    schema.kind::<Ship>();
    schema.kind::<Asteroid>();
    schema.kind::<Bullet>();
    schema.kind::<Scoreboard>();
    schema.input::<Stick>();
    schema.rpc::<Look>();
    schema.event::<Scored>();
    schema.message::<Hit>();
    schema.message::<Point>();
    schema.message::<Report>();
}
