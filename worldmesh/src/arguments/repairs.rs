//! The commands that look into a store and put it right. They need no game code.

use super::StoreChoice;
use clap::{Args, Subcommand, value_parser};
use worldmesh_model::EntityId;

const MAX_LISTED: i64 = 1000;

fn entity_id(text: &str) -> Result<EntityId, String> {
    EntityId::try_from(text.to_owned())
}

#[derive(Args)]
pub(crate) struct Stored {
    #[command(flatten)]
    pub(crate) store: StoreChoice,
}

#[derive(Args)]
pub(crate) struct Listing {
    /// Only ids above this one
    #[arg(long, value_name = "ID")]
    pub(crate) after: Option<u64>,
    /// The most to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u32).range(1..=MAX_LISTED))]
    pub(crate) limit: u32,
    #[command(flatten)]
    pub(crate) stored: Stored,
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// An id, an account, or KIND:KEY. account:NAME is never taken for anything else
    pub(crate) entity: String,
    #[command(flatten)]
    pub(crate) stored: Stored,
}

#[derive(Subcommand)]
pub(crate) enum Quarantine {
    /// Show the entities that were set aside, and why
    List(Listing),
    /// Let them back into the world, once the game is put right
    Release {
        /// The entity [default: all of them]
        #[arg(value_parser = entity_id)]
        id: Option<EntityId>,
        #[command(flatten)]
        stored: Stored,
    },
    /// Delete one for good. Its mail bounces
    Delete {
        /// The entity
        #[arg(value_parser = entity_id)]
        id: EntityId,
        #[command(flatten)]
        stored: Stored,
    },
}

#[derive(Subcommand)]
pub(crate) enum DeadLetters {
    /// Show the durable messages that nobody took
    List(Listing),
    /// Post one again
    Release {
        /// The letter, as `list` shows it
        id: u64,
        /// Who gets it, named as for `inspect` [default: its sender, or if there is none, its receiver]
        #[arg(long, value_name = "ENTITY")]
        to: Option<String>,
        #[command(flatten)]
        stored: Stored,
    },
    /// Delete one for good
    Delete {
        /// The letter, as `list` shows it
        id: u64,
        #[command(flatten)]
        stored: Stored,
    },
}
