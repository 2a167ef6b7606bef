//! The game API: a game is written as if for one server.
//!
//! Game code runs in *calls*: a system or handler, for one entity. A call writes only that entity. It reads
//! any other through [`Context`], as of the previous tick, and affects it only by messages. That is the
//! same on one zone or fifty, so a game that works on a laptop has no border bugs waiting.
//!
//! A call is all or nothing. If it refuses, panics, or leaves a value that its field does not allow, then
//! everything that it did is undone. After a panic its entity is also quarantined: saved as it was before the
//! call, and taken out of the world until an operator or a new build releases it. If a handler fails for many
//! entities, the fault is taken to be its own: it is switched off, and they stay in play.

pub(crate) mod audit;
mod audit_rules;
mod checks;
mod context;
mod definition;
mod game;
pub(crate) mod handlers;
mod kinds;
mod makers;
mod nearby;
mod other;
mod patches;
mod query;
mod recipient;
mod resource;
mod rules;
mod scope;
mod settings;

pub use audit::Audit;
pub use audit_rules::Sums;
pub use context::Context;
pub use definition::Phase;
pub use game::Game;
pub use makers::{FirstLogin, Generator, Instancing, NewInstance, NewKey};
pub use nearby::{RayHit, Rewind};
pub use other::Other;
pub use query::{Mut, Query};
pub use recipient::Recipient;
pub use resource::{Area, Resident, Resource};
pub use rules::Rules;
#[doc(hidden)]
pub use settings::Choices;
pub use worldmesh_model::SchemaError;

pub(crate) use definition::Trigger;
pub(crate) use makers::MAX_TEMPLATE;
pub(crate) use resource::ResourceType;
pub(crate) use rules::{Callback, LoadedEntity};
pub(crate) use scope::CallScope;
