//! One seamless game world on many servers. This is the crate that a game's server depends on.
//!
//! A game is plain types and functions, written as if for one server:
//!
//! ```no_run
//! use worldmesh::prelude::*;
//!
//! #[derive(Component, Clone, Copy, Default)]
//! #[net(id = 1)]
//! struct Place(Position);
//!
//! #[derive(Component, Clone, Copy, Default)]
//! #[net(id = 2, durable)]
//! struct Score(u32);
//!
//! #[derive(Kind, Default)]
//! #[net(id = 1, range = 5)]
//! struct Player(Place, Score);
//!
//! #[derive(Input, Clone, Copy)]
//! #[net(id = 1)]
//! struct Walk(Angle);
//!
//! #[derive(Message, Clone, Copy)]
//! #[net(id = 1)]
//! struct Greet;
//!
//! fn build(game: &mut Game) {
//!     game.avatar(|_| Player::default());
//!     game.on_input::<Walk, &mut Place>(|cx, walk, mut place| {
//!         *place.0 += walk.0.direction() * 0.2;
//!         // The other player may be on another server. It makes no difference.
//!         for other in cx.near(5.0) {
//!             cx.send(other.id(), Greet);
//!         }
//!     });
//!     game.on::<Greet, &mut Score>(|_, _, mut score| score.0 += 1);
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     worldmesh::run(build)
//! }
//! ```
//!
//! That program has every command: `dev` runs a whole cluster, and `zone`, `gateway` and `orchestrator`
//! each run one server. [`game`] has the API, and [`sim`] runs a cluster in a test.
//!
//! # Features
//!
//! All are on by default. A build without one is quicker, and says so when it is asked for what it lacks.
//!
//! | Feature | Gives |
//! |---|---|
//! | `postgres` | `--store postgres://…` |
//! | `telemetry` | `/metrics`, and the export of metrics, traces and logs by OTLP |
//! | `tokens` | Signing and checking login tokens, with `--token-key` |

mod arguments;
mod binary;
mod commands;
mod escape;
#[doc(hidden)]
pub mod extension;
mod failure;
mod local;
#[cfg(doctest)]
mod manual;
mod page;
mod project;
#[cfg(doctest)]
mod roles;
mod security;
mod settings;
pub mod sim;
mod telemetry;
mod terminal;

pub use binary::{Binary, run};
pub use worldmesh_client as client;
#[doc(inline)]
pub use worldmesh_game::api as game;
#[doc(hidden)]
pub use worldmesh_model as __model;

/// What a game's server needs.
pub mod prelude {
    pub use crate::game::{
        Area, Context, FirstLogin, Game, Generator, Instancing, Mut, NewInstance, NewKey, Other, Phase,
        Recipient, Resident, Resource, Rewind, Sums,
    };
    pub use worldmesh_model::prelude::*;
}
