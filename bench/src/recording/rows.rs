//! Turns the lines of a file into checked rows in nanoseconds and metres.
//!
//! Only blank lines, comments and repeats of the header are skipped. Any other line becomes a row or
//! refuses the file, so no movement is dropped silently.

use rustc_hash::FxHashMap;

use super::cells::{Splitter, comment};
use super::error::{Cause, Excerpt, RecordingError};
use super::header::{self, Column, Header, METRE_UM, looks_like_row};
use super::limits::{MAX_COORDINATE_M, MAX_HOURS, MAX_ID_BYTES, MAX_LINE_BYTES, MAX_ROWS, MAX_TRACKS};
use super::number::{self, Marks};
use super::text::Lines;

pub(super) const SECOND_NS: i64 = 1_000_000_000;
/// As seconds this is after the year 5000; as Unix milliseconds it is 1973.
const IMPLAUSIBLE_SECONDS: f64 = 1e11;

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// Since the file's earliest time.
    pub(super) time_ns: i64,
    pub(super) position: [f64; 3],
    /// An index into the list of ids.
    pub(super) id: u32,
    pub(super) line: u32,
}

/// The rows in file order, of which there is at least one, and the ids they refer to.
pub(super) fn read(mut lines: Lines<'_>) -> Result<(Vec<Row>, Vec<Box<str>>), RecordingError> {
    let header = header::find(&mut lines)?;
    let mut splitter = Splitter::new(header.separator);
    let mut table = Table::new(header);
    while lines.advance()? {
        let line = lines.number();
        if comment(lines.text()).is_some() {
            // An id like `#7` in the first column must not make its row vanish.
            if splitter.split(lines.text()).is_some_and(|cells| Table::new(header).add(&cells, line).is_ok())
            {
                return Err(Cause::CommentOrRow(Excerpt::of(lines.text())).at(line));
            }
            continue;
        }
        let cells = match splitter.split(lines.text()) {
            Some(cells) => cells,
            None => {
                let row = join_quoted_lines(&mut lines, header.separator)?;
                splitter.split(&row).ok_or_else(|| Cause::OpenQuote.at(line))?
            }
        };
        // Spreadsheets quote a comment that contains the separator.
        let is_comment = || cells.first().and_then(|cell| comment(cell)).is_some() && is_blank(&cells[1..]);
        if !is_blank(&cells)
            && let Err(cause) = table.add(&cells, line)
            && !is_comment()
            && !header.is_repeated_by(&cells)
        {
            return Err(cause.at(line));
        }
    }
    table.finish()
}

fn is_blank(cells: &[&str]) -> bool {
    cells.iter().all(|cell| cell.is_empty())
}

/// The text of a row whose first line, the current one, ends inside quotes.
fn join_quoted_lines(lines: &mut Lines<'_>, separator: u8) -> Result<String, RecordingError> {
    let first_line = lines.number();
    let mut row = lines.text().to_owned();
    while row.len() <= MAX_LINE_BYTES && lines.advance()? {
        let text = lines.text();
        // Two stray quotes would otherwise make one cell of all the rows between them.
        if looks_like_row(text.split('"').next().unwrap_or(text), separator) {
            break;
        }
        row.extend([" ", text]);
        if text.matches('"').count() % 2 == 1 {
            return Ok(row);
        }
    }
    Err(Cause::OpenQuote.at(first_line))
}

/// The ends of the time that the rows so far cover, each with its line.
struct Period {
    /// The first row's time. Rows count from it until the earliest is known.
    origin_ns: i128,
    earliest: (i128, u32),
    latest: (i128, u32),
}

struct Table {
    header: Header,
    rows: Vec<Row>,
    ids: FxHashMap<Box<str>, u32>,
    marks: Marks,
    period: Option<Period>,
}

impl Table {
    fn new(header: Header) -> Self {
        Self { header, rows: Vec::new(), ids: FxHashMap::default(), marks: Marks::default(), period: None }
    }

    fn add(&mut self, cells: &[&str], line: u32) -> Result<(), Cause> {
        let Header { separator, width, time, id, axes } = self.header;
        // Empty cells at the end come and go harmlessly, but between spaces an empty cell shifts the rest.
        if !is_blank(cells.get(width..).unwrap_or(&[])) || (separator == b' ' && cells.len() != width) {
            return Err(Cause::CellCount { found: cells.len(), expected: width });
        }
        let cell = |column: Column| match cells.get(column.index) {
            Some(cell) if !cell.is_empty() => Ok(*cell),
            _ => {
                let row = Excerpt::of(&cells.join(&char::from(separator).to_string()));
                Err(Cause::MissingValue { column: column.name, row })
            }
        };

        let time_ns = self.time_ns(cell(time)?, line)?;
        let mut position = [0.0; 3];
        for (value, column) in position.iter_mut().zip(axes) {
            if let Some(column) = column {
                *value = self.metres(cell(column)?, column, line)?;
            }
        }
        let id = self.id_index(cell(id)?)?;
        if self.rows.len() == MAX_ROWS {
            return Err(Cause::TooManyRows);
        }
        self.rows.push(Row { time_ns, position, id, line });
        Ok(())
    }

    fn time_ns(&mut self, cell: &str, line: u32) -> Result<i64, Cause> {
        let value = || Excerpt::of(cell);
        let number = number::parse(cell).ok_or_else(|| {
            if cell.contains(':') && cell.starts_with(|c: char| c.is_ascii_digit()) {
                Cause::ClockTime(value())
            } else {
                Cause::NotANumber { column: "t", value: value() }
            }
        })?;
        self.marks.note(&number, cell, line);
        let unit_ns = self.header.time.unit.unwrap_or(SECOND_NS as u64);
        if number.value.abs() * (unit_ns as f64 / SECOND_NS as f64) >= IMPLAUSIBLE_SECONDS {
            return Err(Cause::TimeTooLarge(value()));
        }

        let time_ns = number.nanoseconds(unit_ns);
        let here = (time_ns, line);
        let period = self.period.get_or_insert(Period { origin_ns: time_ns, earliest: here, latest: here });
        for (other_ns, other) in [period.earliest, period.latest] {
            if (time_ns - other_ns).abs() > i128::from(MAX_HOURS * 3600 * SECOND_NS) {
                return Err(Cause::TooLong { value: value(), other });
            }
        }
        period.earliest = period.earliest.min(here);
        period.latest = period.latest.max(here);
        Ok((time_ns - period.origin_ns) as i64)
    }

    fn metres(&mut self, cell: &str, column: Column, line: u32) -> Result<f64, Cause> {
        let number = number::parse(cell)
            .ok_or_else(|| Cause::NotANumber { column: column.name, value: Excerpt::of(cell) })?;
        self.marks.note(&number, cell, line);
        let metres = match column.unit {
            None | Some(METRE_UM) => number.value,
            Some(unit_um) => number.value * unit_um as f64 / METRE_UM as f64,
        };
        if metres.abs() > MAX_COORDINATE_M {
            return Err(Cause::TooFar { column: column.name, value: Excerpt::of(cell) });
        }
        // Adding zero turns -0 into 0, so that it cannot matter which of two equal rows is kept.
        Ok(metres + 0.0)
    }

    fn id_index(&mut self, id: &str) -> Result<u32, Cause> {
        if let Some(&index) = self.ids.get(id) {
            return Ok(index);
        }
        let index = self.ids.len() as u32;
        if id.len() > MAX_ID_BYTES {
            return Err(Cause::IdTooLong(Excerpt::of(id)));
        }
        if index == MAX_TRACKS {
            return Err(Cause::TooManyIds);
        }
        self.ids.insert(id.into(), index);
        Ok(index)
    }

    fn finish(mut self) -> Result<(Vec<Row>, Vec<Box<str>>), RecordingError> {
        let period = self.period.filter(|_| !self.rows.is_empty()).ok_or(Cause::NoRows)?;
        self.marks.check(self.header.separator)?;
        let earliest_ns = (period.earliest.0 - period.origin_ns) as i64;
        for row in &mut self.rows {
            row.time_ns -= earliest_ns;
        }
        let mut ids = vec![Box::default(); self.ids.len()];
        for (id, index) in self.ids {
            ids[index as usize] = id;
        }
        Ok((self.rows, ids))
    }
}
