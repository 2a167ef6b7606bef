//! How a command fails: one line that names the cause, and an exit status that says whose fault it is.

use crate::escape::escape_controls;
use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// Why a command failed.
#[derive(Debug)]
pub struct Failure {
    status: u8,
    pub(crate) message: String,
    /// Whether standard error has it already, as a line of the log.
    pub(crate) is_shown: bool,
}

impl Failure {
    /// Bad usage or input: status 2.
    pub fn input(message: impl Display) -> Self {
        Self { status: 2, message: message.to_string(), is_shown: false }
    }

    /// Something went wrong, or a promise was broken: status 1.
    pub fn run(message: impl Display) -> Self {
        Self { status: 1, message: message.to_string(), is_shown: false }
    }

    pub(crate) fn report(self) -> ExitCode {
        if !self.is_shown {
            _ = writeln!(std::io::stderr(), "error: {}", escape_controls(&self.message));
        }
        ExitCode::from(self.status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::run(format!("{:#}", error.into()))
    }
}
