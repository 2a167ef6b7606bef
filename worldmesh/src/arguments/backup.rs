//! The arguments of `export` and `import`.

use super::StoreChoice;
use clap::Args;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub(crate) struct Backup {
    /// The backup, or - for a pipe
    file: PathBuf,
    #[command(flatten)]
    pub(crate) store: StoreChoice,
}

impl Backup {
    /// `None` for standard input or output.
    pub(crate) fn file(&self) -> Option<&Path> {
        (self.file.as_os_str() != "-").then_some(&self.file)
    }
}
