//! What a command shows: its result on standard output, and its logs and progress on standard error.

use crate::escape::escape_controls;
use crate::failure::Failure;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use worldmesh_telemetry::{LogFormat, Logs};

/// How often the status line is printed when standard error is not a terminal.
const LOGGED_STATUS_EVERY: Duration = Duration::from_secs(2);

/// Where a command prints.
pub struct Terminal {
    /// Whether results are printed as JSON.
    pub json: bool,
    line: ProgressBar,
    next_logged: Mutex<Instant>,
}

/// Writes logs above the status line.
struct AboveLine(ProgressBar);

impl Write for AboveLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // With nobody reading, the logger would otherwise report the failure in the same place, and panic.
        _ = self.0.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Terminal {
    pub(crate) fn new(json: bool) -> Self {
        let line = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{msg}").expect("it is valid"));
        Self { json, line, next_logged: Mutex::new(Instant::now() + LOGGED_STATUS_EVERY / 2) }
    }

    /// Logs that keep clear of the status line.
    pub(crate) fn logs(&self, format: LogFormat, default_filter: &'static str) -> Logs {
        let above = self.line.clone();
        Logs::new(format, default_filter, move || AboveLine(above.clone()))
    }

    /// Prints a line that stays, on standard error.
    pub fn note(&self, text: &str) {
        _ = AboveLine(self.line.clone()).write(format!("{text}\n").as_bytes());
    }

    /// Replaces the live status line.
    pub fn status(&self, text: String) {
        let mut next_logged = self.next_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.line.is_hidden() {
            self.line.set_message(text);
        } else if Instant::now() >= *next_logged {
            *next_logged = Instant::now() + LOGGED_STATUS_EVERY;
            self.note(&text);
        }
    }

    /// Prints the result, in place of the status line.
    pub fn print(&self, text: &str) -> Result<(), Failure> {
        self.line.finish_and_clear();
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::run(format!("cannot print the result: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Prints a result: as JSON, or as a figure on each line.
    pub fn result(&self, result: &impl Serialize) -> Result<(), Failure> {
        let Value::Object(fields) = serde_json::to_value(result)? else {
            unreachable!("results are structs")
        };
        let line = |(name, value): (&String, &Value)| match value {
            Value::String(text) => format!("{name:<25}{text}"),
            Value::Object(parts) => parts
                .iter()
                .fold(name.clone(), |lines, (name, value)| format!("{lines}\n  {name:<23}{value}")),
            Value::Number(number) if number.is_f64() => {
                let number = number.as_f64().unwrap_or_default();
                format!("{name:<25}{number:.*}", if number < 0.1 { 4 } else { 2 })
            }
            _ => format!("{name:<25}{value}"),
        };
        if self.json {
            self.print(&serde_json::to_string(&fields)?)
        } else {
            self.print(&fields.iter().map(line).collect::<Vec<_>>().join("\n"))
        }
    }
}

/// Rows in columns, with numbers to the right. What they hold may come from another process, so it cannot drive the terminal.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|text| escape_controls(&text))));
    for (index, column) in table.column_iter_mut().enumerate() {
        if rows.iter().any(|row| row[index].starts_with(|first: char| first.is_ascii_digit() || first == '-'))
        {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.add_rows(rows);
    table.trim_fmt()
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.line.finish_and_clear();
    }
}
