//! The arguments of `new`.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use std::path::PathBuf;

#[derive(Args)]
pub(crate) struct New {
    /// The folder to make, whose name the game and its program get
    #[arg(value_name = "NAME")]
    pub(crate) folder: PathBuf,
    /// Depend on worldmesh in this repository [default: where this program came from]
    #[arg(long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) git: Option<String>,
    /// The commit or tag to take from it [default: the newest]
    #[arg(long, value_name = "REV", requires = "git", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) rev: Option<String>,
    /// Depend on worldmesh in this checkout
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    pub(crate) path: Option<PathBuf>,
}
