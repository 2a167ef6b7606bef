//! The parsers of single values.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use std::ops::RangeInclusive;
use std::time::Duration;
use worldmesh_replication::wire::MAX_ADDRESS;
use worldmesh_store::Location;
use worldmesh_telemetry::LogFormat;
use worldmesh_testkit::Transport;

/// Parses a number within `range`.
pub fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

/// Parses a length of time, in seconds.
pub fn seconds(text: &str) -> Result<Duration, String> {
    number(0.1..=31_536_000.0)(text).map(Duration::from_secs_f64)
}

/// Parses the name of a transport.
pub fn transport() -> impl TypedValueParser<Value = Transport> {
    PossibleValuesParser::new(["quic", "webtransport", "websocket"]).map(|name| match &*name {
        "quic" => Transport::Quic,
        "webtransport" => Transport::WebTransport,
        _ => Transport::WebSocket,
    })
}

/// Parses the address of a store, which may hold a password.
pub fn store_location() -> impl TypedValueParser<Value = Location> {
    Secret(str::parse)
}

pub(super) fn address(text: &str) -> Result<String, &'static str> {
    let is_host = |host: &str| !host.is_empty() && host.chars().all(|c| c.is_ascii_graphic() && c != '/');
    match text.rsplit_once(':').filter(|_| text.len() <= MAX_ADDRESS) {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err("expected host:port, such as 127.0.0.1:7000"),
    }
}

/// Unlike clap's own parsers, it does not repeat the value in its error.
#[derive(Clone)]
pub(super) struct Secret<T>(pub(super) fn(&str) -> Result<T, String>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Secret<T> {
    type Value = T;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.and_then(clap::Arg::get_long).unwrap_or_default();
        let invalid = |error| {
            clap::Error::raw(ErrorKind::ValueValidation, format!("invalid value for '--{flag}': {error}"))
        };
        self.0(&value.to_string_lossy()).map_err(invalid)
    }
}

pub(super) fn log_format() -> impl TypedValueParser<Value = LogFormat> {
    PossibleValuesParser::new(["plain", "json"])
        .map(|name| if name == "json" { LogFormat::Json } else { LogFormat::Plain })
}
