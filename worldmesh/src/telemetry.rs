//! What each command logs and exports.

use crate::arguments::Command;
use crate::failure::Failure;
use crate::terminal::Terminal;
use tracing::Level;
use worldmesh_telemetry::{FATAL_TARGET, LogFormat, ServiceInfo, Telemetry};

/// web-transport-quinn warns of whatever a client sends that it does not know.
const USUAL: &str = "info,web_transport_quinn=error";
const QUIET: &str = "warn,quinn_udp=error,web_transport_quinn=error";

pub(crate) struct CommandTelemetry {
    format: LogFormat,
    _telemetry: Telemetry,
}

impl CommandTelemetry {
    /// Only servers and `dev` have metrics and traces. Other commands pay the `OTEL_*` variables no heed.
    pub(crate) fn start(command: Option<&Command>, terminal: &Terminal) -> Result<Self, Failure> {
        let server = match command {
            Some(Command::Orchestrator(it)) => {
                Some(("worldmesh-orchestrator", &it.server, it.server.security.insecure_dev))
            }
            Some(Command::Zone(it)) => Some(("worldmesh-zone", &it.server, false)),
            Some(Command::Gateway(it)) => Some(("worldmesh-gateway", &it.server, false)),
            _ => None,
        };
        let (format, filter, service) = match (server, command) {
            (Some((name, server, is_open)), _) => (
                server.log_format,
                USUAL,
                Some(ServiceInfo { name, is_scraped: is_open || server.http.is_some() }),
            ),
            (_, Some(Command::Dev(_))) => {
                (LogFormat::Plain, QUIET, Some(ServiceInfo { name: "worldmesh-dev", is_scraped: true }))
            }
            // Its servers have much to complain of, and all of it is meant.
            (_, Some(Command::Sim(_))) => (LogFormat::Plain, "off", None),
            _ => (LogFormat::Plain, QUIET, None),
        };
        let telemetry = Telemetry::start(terminal.logs(format, filter), service).map_err(Failure::input)?;
        Ok(Self { format, _telemetry: telemetry })
    }

    /// Logs a failure, and exports what is left.
    pub(crate) fn end(self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        outcome.map_err(|mut failure| {
            tracing::error!(target: FATAL_TARGET, "{}", failure.message);
            failure.is_shown =
                self.format == LogFormat::Json && tracing::enabled!(target: FATAL_TARGET, Level::ERROR);
            failure
        })
    }
}
