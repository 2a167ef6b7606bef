//! What the stock program needs in order to add commands of its own, such as `bench`. It is not for games.

pub use crate::arguments::{
    Example, SCRATCH_STORE, faults_in_examples, number, seconds, store_location, transport,
};
pub use crate::binary::LoadedGame;
pub use crate::commands::{
    all_joined, all_played_well, fetch_status, no_violations, require_packets_for_loss, while_playing,
};
pub use crate::failure::Failure;
pub use crate::local::{ANY_PORT, LocalCluster, LocalOptions, MAX_LOCAL_ZONES, temporary_folder};
pub use crate::terminal::{Terminal, table};

use tokio::runtime::Runtime;

/// Commands that a program has besides those of every game.
pub trait ExtraCommands: clap::Subcommand {
    /// Shown at the end of `--help`. Each command needs one.
    const EXAMPLES: &[Example];

    /// Runs the one that was chosen. `game` is the program's first game.
    fn run(self, game: &LoadedGame, runtime: &Runtime, terminal: &Terminal) -> Result<(), Failure>;
}

#[derive(clap::Subcommand)]
pub(crate) enum NoExtraCommands {}

impl ExtraCommands for NoExtraCommands {
    const EXAMPLES: &[Example] = &[];

    fn run(self, _: &LoadedGame, _: &Runtime, _: &Terminal) -> Result<(), Failure> {
        match self {}
    }
}
