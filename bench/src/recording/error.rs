//! Every reason to refuse a recording, and its wording.
//!
//! A message is one line: where, what is wrong, what to do. Text from the user enters it only as an
//! [`Excerpt`], so no file can break that line or send control codes to a terminal.

use std::path::Path;
use std::{fmt, io};

use super::limits::{
    MAX_COORDINATE_M, MAX_ENTITY_TICKS, MAX_HEADER_LINE, MAX_HOURS, MAX_ID_BYTES, MAX_LINE_BYTES, MAX_LINES,
    MAX_ROWS, MAX_TEXT_BYTES, MAX_TICK_RATE, MAX_TRACKS,
};

const VALUE_CHARS: usize = 48;
const PATH_CHARS: usize = 200;
const MAX_COORDINATE_KM: f64 = MAX_COORDINATE_M / 1000.0;

/// Why a recording was refused. It displays as one line with the file and line number, where there are
/// any, the cause and what to do. Trying again with the same input does not help.
#[derive(Debug)]
pub struct RecordingError {
    file: Option<Excerpt>,
    line: Option<u32>,
    cause: Cause,
}

impl RecordingError {
    pub(super) fn in_file(self, path: &Path) -> Self {
        // The end of a long path is the part that tells files apart.
        let path = path.to_string_lossy();
        let cut = path.chars().count().saturating_sub(PATH_CHARS);
        let kept = escape(path.chars().skip(cut));
        Self { file: Some(Excerpt(format!("\"{}{kept}\"", if cut > 0 { "..." } else { "" }))), ..self }
    }
}

impl fmt::Display for RecordingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}, line {line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for RecordingError {}

impl From<Cause> for RecordingError {
    fn from(cause: Cause) -> Self {
        Self { file: None, line: None, cause }
    }
}

/// The user's text: quoted, escaped and cut short.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Excerpt(String);

impl Excerpt {
    pub(super) fn of(text: &str) -> Self {
        let mut chars = text.chars();
        let kept = escape(chars.by_ref().take(VALUE_CHARS));
        Self(format!("\"{kept}{}\"", if chars.next().is_some() { "..." } else { "" }))
    }
}

fn escape(chars: impl Iterator<Item = char>) -> String {
    chars.map(|c| if c == '\'' { c.to_string() } else { c.escape_debug().to_string() }).collect()
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot read the file: {0}; check its path and permissions")]
    Unreadable(io::Error),
    #[error("this is a directory; name a CSV file inside it")]
    Directory,
    #[error("the gzip data is cut short or damaged ({0}); copy or compress the file again")]
    Gzip(io::Error),
    #[error("this is {0}, not CSV text; save the table as CSV in UTF-8, plain or gzipped")]
    NotText(&'static str),
    #[error("the file is empty; write the header t,id,x,y,z and a row for each position")]
    Empty,

    #[error("{0} is not a header, nor is any line up to {MAX_HEADER_LINE}; put t,id,x,y,z above the rows")]
    NoHeader(Excerpt),
    #[error(
        "the header {header} has no column {missing}; name the columns t,id,x,y,z (y is up, and optional)"
    )]
    MissingColumns { header: Excerpt, missing: String },
    #[error("columns {first} and {second} could both be {column}; rename or remove one")]
    RepeatedColumn { column: &'static str, first: Excerpt, second: Excerpt },
    #[error("column {title} is not {column} in a known unit; name it {column}, alone or with one of {units}")]
    UnknownUnit { column: &'static str, title: Excerpt, units: &'static str },
    #[error("column {stated} has a unit but {bare} has none; give each coordinate its unit")]
    PartialUnits { stated: Excerpt, bare: Excerpt },
    #[error("there are no rows below the header; add a row for each position")]
    NoRows,

    #[error("a quote opens here and is not closed in this row; close it or remove it")]
    OpenQuote,
    #[error(
        "the row has {found} cells but the header has {expected}; give each column one cell, and quote \
         cells that contain the separator"
    )]
    CellCount { found: usize, expected: usize },
    #[error("{0} could be a comment or a row; quote its first cell to keep it, or remove the line")]
    CommentOrRow(Excerpt),
    #[error("{column} is missing from the row {row}; fill it in or remove the row")]
    MissingValue { column: &'static str, row: Excerpt },
    #[error("{column} is {value}, which is not a finite number; write a number like 12.5 or remove the row")]
    NotANumber { column: &'static str, value: Excerpt },
    #[error("t is {0}, which is a date or a clock time; convert the column to seconds, like 12.5")]
    ClockTime(Excerpt),
    #[error(
        "the mark in {0} could separate decimals or thousands; save the file with commas between \
         cells, decimal points and no thousands separators"
    )]
    AmbiguousNumber(Excerpt),
    #[error("t is {0}, too large for seconds; put its unit in the header, like \"t (ms)\", or fix the row")]
    TimeTooLarge(Excerpt),
    #[error(
        "{column} is {value}, more than {MAX_COORDINATE_KM} km from the origin; fix the row or move the \
         recording nearer to the origin"
    )]
    TooFar { column: &'static str, value: Excerpt },
    #[error("id {id} has a different position for the same time on line {other}; remove one of the two rows")]
    TwoPositions { id: Excerpt, other: u32 },
    #[error("the only row of id {0} looks like a summary of the others; remove it or rename the id")]
    SummaryRow(Excerpt),

    #[error("the text is over {} GiB or {MAX_LINES} lines long; split the recording", MAX_TEXT_BYTES >> 30)]
    TooMuchText,
    #[error("the line is over {} KiB long; put each row on a line of its own", MAX_LINE_BYTES >> 10)]
    LineTooLong,
    #[error("there are more than {MAX_ROWS} rows; split the recording or sample it less often")]
    TooManyRows,
    #[error("id {0} is over {MAX_ID_BYTES} bytes long; shorten it")]
    IdTooLong(Excerpt),
    #[error("there are more than {MAX_TRACKS} ids; split the recording")]
    TooManyIds,
    #[error(
        "t is {value}, more than {MAX_HOURS} hours from the time on line {other}; fix the row, split the \
         recording or, if t is not in seconds, put its unit in the header, like \"t (ms)\""
    )]
    TooLong { value: Excerpt, other: u32 },
    #[error("there are {0} entity-ticks and the limit is {MAX_ENTITY_TICKS}; split the recording")]
    TooManyEntityTicks(u64),
    #[error("cannot resample to {0} ticks a second; choose a tick rate from 1 to {MAX_TICK_RATE}")]
    TickRate(u32),

    #[error("cannot tile 0 copies of a recording; ask for at least 1")]
    NoCopies,
    #[error(
        "{copies} copies would be more than {MAX_TRACKS} tracks or {MAX_ENTITY_TICKS} entity-ticks; ask \
         for at most {most}"
    )]
    TooManyCopies { copies: u32, most: u64 },
    #[error("{0} copies would reach more than {MAX_COORDINATE_KM} km from the origin; ask for fewer")]
    CopiesTooFar(u32),
}

impl Cause {
    pub(super) fn at(self, line: u32) -> RecordingError {
        RecordingError { file: None, line: Some(line), cause: self }
    }
}
