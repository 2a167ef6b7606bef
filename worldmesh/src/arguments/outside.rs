//! The orchestrator's flags for the outside API.

use super::values::{Secret, address};
use clap::Args;
use std::path::PathBuf;
use worldmesh_admin::BearerToken;

#[derive(Args)]
#[command(next_help_heading = "Outside API")]
pub(crate) struct Outside {
    /// Serve the gRPC API for shops and tools here
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub(crate) api: Option<String>,
    /// What its callers must send. Prefer the variable, which other users cannot see
    #[arg(long, value_name = "TOKEN", requires = "api", value_parser = Secret(BearerToken::new))]
    pub(crate) api_token: Option<BearerToken>,
    /// A file that holds it
    #[arg(long, value_name = "FILE", requires = "api", conflicts_with = "api_token")]
    pub(crate) api_token_file: Option<PathBuf>,
}
