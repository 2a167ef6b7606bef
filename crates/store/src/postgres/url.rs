//! A `postgres://` URL, as libpq reads it.
//!
//! The password is never shown. A URL that is not understood may have it anywhere, so no error repeats any
//! part of one, and one in which the password's end is unclear is not understood.

use percent_encoding::percent_decode_str;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

/// The default time allowed for connecting to one address of one host.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_TIMEOUT_S: u64 = 3600;

const DEFAULT_PORT: u16 = 5432;
const MAX_HOSTS: usize = 16;

/// The options that the client library reads as libpq does.
const PASSED_ON: [&str; 9] = [
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "connect_timeout",
    "application_name",
    "target_session_attrs",
    "channel_binding",
];

const MALFORMED: &str = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, \
                         with any @, ? or & in a password as %40, %3F or %26";

/// Which kind of server to use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Writable,
    /// A read-only server will do if no other answers.
    PreferWritable,
    ReadOnly,
    Any,
}

/// Which certificates are accepted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Trust {
    Anyone,
    /// Signed by one of these authorities.
    Signed(Roots),
    /// Signed, and for the host that was asked for.
    Named(Roots),
}

/// Where the certificate authorities come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Roots {
    System,
    File(PathBuf),
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Url {
    pub(super) config: Config,
    /// Each with its port. There is at least one.
    pub(super) hosts: Vec<(Host, u16)>,
    /// What `target_session_attrs` asks for, if it is given.
    pub(super) target: Option<Target>,
    pub(super) connect_timeout: Duration,
    pub(super) trust: Trust,
    /// Read at each connection.
    pub(super) password_file: Option<PathBuf>,
    pub(super) request_timeout: Duration,
    /// As it was written, less the password.
    shown: String,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.split_once("://").ok_or(MALFORMED)?;
        let (credentials, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        if credentials.contains('?') || rest.contains('@') {
            return Err(MALFORMED.into());
        }
        let (hosts_and_database, query) = rest.split_once('?').unwrap_or((rest, ""));

        let mut passed = Vec::new();
        let mut shown = Vec::new();
        let mut mode = None;
        let mut roots = None;
        let mut password_file = None;
        let mut request_timeout = REQUEST_TIMEOUT;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or(MALFORMED)?;
            let value = percent_decode_str(value).decode_utf8_lossy();
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" if value == "system" => roots = Some(Roots::System),
                "sslrootcert" => roots = Some(Roots::File(value.as_ref().into())),
                "password_file" => password_file = Some(value.as_ref().into()),
                "request_timeout" => request_timeout = seconds(&value)?,
                _ if PASSED_ON.contains(&name) => passed.push(option),
                _ => {
                    let others = PASSED_ON.join(", ");
                    return Err(format!(
                        "a PostgreSQL URL's options are sslmode, sslrootcert, password_file, request_timeout, {others}"
                    ));
                }
            }
            if name != "password" {
                shown.push(option);
            }
        }

        let passed = format!("{scheme}://{credentials}{hosts_and_database}?{}", passed.join("&"));
        let mut config: Config = passed.parse().map_err(|_| MALFORMED)?;
        let hosts = hosts(&config)?;
        let names_target = shown.iter().any(|option| option.starts_with("target_session_attrs="));
        let target = match config.get_target_session_attrs() {
            _ if !names_target => None,
            TargetSessionAttrs::ReadWrite => Some(Target::Writable),
            TargetSessionAttrs::ReadOnly => Some(Target::ReadOnly),
            _ => Some(Target::Any),
        };
        if password_file.is_some() && config.get_password().is_some() {
            return Err("give a password or a password_file, not both".into());
        }
        let (mode, trust) = security(mode.as_deref(), roots)?;
        config.ssl_mode(mode);
        if config.get_application_name().is_none() {
            config.application_name("worldmesh");
        }

        let user = credentials.split_once(':').map_or(credentials.into(), |(user, _)| format!("{user}@"));
        let query = if shown.is_empty() { String::new() } else { format!("?{}", shown.join("&")) };
        Ok(Self {
            connect_timeout: config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT),
            config,
            hosts,
            target,
            trust,
            password_file,
            request_timeout,
            shown: format!("{scheme}://{user}{hosts_and_database}{query}"),
        })
    }
}

fn seconds(value: &str) -> Result<Duration, String> {
    match value.parse() {
        Ok(seconds @ 1..=MAX_REQUEST_TIMEOUT_S) => Ok(Duration::from_secs(seconds)),
        _ => Err(format!("request_timeout is a whole number of seconds, from 1 to {MAX_REQUEST_TIMEOUT_S}")),
    }
}

fn security(mode: Option<&str>, roots: Option<Roots>) -> Result<(SslMode, Trust), &'static str> {
    Ok(match (mode, roots) {
        (Some("disable"), _) => (SslMode::Disable, Trust::Anyone),
        (Some("verify-full"), roots) | (None, roots @ Some(_)) => {
            (SslMode::Require, Trust::Named(roots.unwrap_or(Roots::System)))
        }
        // Anybody can get a certificate from a public authority, for some name.
        (Some("prefer" | "require" | "verify-ca"), Some(Roots::System)) | (Some("verify-ca"), None) => {
            return Err("the system's authorities prove nothing without the host's name; \
                        use sslmode=verify-full, or sslrootcert=FILE");
        }
        // Checking an authority would be no use if an impostor could decline TLS.
        (Some("prefer" | "require" | "verify-ca"), Some(roots)) => (SslMode::Require, Trust::Signed(roots)),
        (Some("require"), None) => (SslMode::Require, Trust::Anyone),
        (Some("prefer") | None, None) => (SslMode::Prefer, Trust::Anyone),
        _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full"),
    })
}

fn hosts(config: &Config) -> Result<Vec<(Host, u16)>, String> {
    let hosts = config.get_hosts();
    let ports = match config.get_ports() {
        [] => vec![DEFAULT_PORT; hosts.len()],
        [port] => vec![*port; hosts.len()],
        ports => ports.to_vec(),
    };
    if hosts.is_empty() || ports.len() != hosts.len() {
        return Err(MALFORMED.into());
    }
    if hosts.len() > MAX_HOSTS {
        return Err(format!("a PostgreSQL URL lists at most {MAX_HOSTS} hosts"));
    }
    Ok(hosts.iter().cloned().zip(ports).collect())
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.shown, f)
    }
}
