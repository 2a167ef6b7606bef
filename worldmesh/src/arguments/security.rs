//! The flags and commands for keys and tokens.

use super::values::seconds;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use std::path::PathBuf;
use std::time::Duration;

const HEADING: &str = "Security";

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct Security {
    /// The certificate to show to the cluster's servers; `keys` makes one
    #[arg(long, value_name = "FILE")]
    pub(crate) cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE")]
    pub(crate) key: Option<PathBuf>,
    /// The cluster's authority, which signed all their certificates
    #[arg(long, value_name = "FILE")]
    pub(crate) ca: Option<PathBuf>,
    /// Do without those: guest logins, a self-signed certificate and an open control plane
    #[arg(long)]
    pub(crate) insecure_dev: bool,
}

#[derive(Args)]
pub(crate) struct Audience {
    /// The `aud` of tokens, which keeps those of one world out of another
    #[arg(long = "audience", value_name = "TEXT", default_value = "worldmesh", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) name: String,
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct PlayerAccess {
    /// The keys that players' tokens are checked against. It can be repeated
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    pub(crate) token_key: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) audience: Audience,
    /// Let anyone play without a token, as ~NAME
    #[arg(long)]
    pub(crate) allow_guests: bool,
    /// The certificate to show to players, which turns on HTTPS [default: plain HTTP, and --cert on QUIC]
    #[arg(long, value_name = "FILE", requires = "public_key")]
    pub(crate) public_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "public_cert")]
    pub(crate) public_key: Option<PathBuf>,
    /// The most connections from one address, and new ones in 10 s; 0 is no limit [default: 1000, or 0 with --insecure-dev]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=1_000_000))]
    pub(crate) connections_per_address: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = HEADING)]
pub(crate) struct Credentials {
    /// The authority that signed the gateways' certificates [default: those that the system trusts]
    #[arg(long, value_name = "FILE")]
    pub(crate) ca: Option<PathBuf>,
    /// A token for each bot, with commas or repeated [default: they are guests]
    #[arg(long, value_name = "TOKEN", value_delimiter = ',', conflicts_with = "token_key")]
    pub(crate) token: Vec<String>,
    /// Sign the bots' tokens with this private key
    #[arg(long, value_name = "FILE")]
    pub(crate) token_key: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) audience: Audience,
    /// Believe any gateway
    #[arg(long)]
    pub(crate) insecure_dev: bool,
    /// Not needed
    #[arg(long, hide = true)]
    cert: Option<PathBuf>,
    /// Not needed
    #[arg(long, hide = true)]
    key: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Keys {
    /// Where to keep them. Files that are there already are kept
    pub(crate) dir: PathBuf,
    /// Another host name or address for a new certificate, for tools that check names. It can be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub(crate) name: Vec<String>,
    /// Sign a new certificate, with the same key and authority
    #[arg(long)]
    pub(crate) renew: bool,
    /// Make a new key for signing tokens. Tokens from the old ones still work
    #[arg(long)]
    pub(crate) rotate_token_key: bool,
}

#[derive(Args)]
pub(crate) struct Token {
    /// Whom it lets in
    #[arg(long, value_name = "NAME")]
    pub(crate) account: String,
    /// The private key to sign it with
    #[arg(long, value_name = "FILE")]
    pub(crate) token_key: PathBuf,
    /// How long it is good for
    #[arg(long, value_name = "S", default_value = "3600", value_parser = seconds)]
    pub(crate) lifetime: Duration,
    #[command(flatten)]
    pub(crate) audience: Audience,
}
