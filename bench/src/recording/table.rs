//! Checks each row's cells, and collects the rows in nanoseconds and metres.

use super::cells::{are_blank, separator_name};
use super::excerpt::excerpt;
use super::header::{Column, Header, METRE_UM, SECOND_NS};
use super::limits::{MAX_COORDINATE_M, MAX_HOURS, MAX_ID_BYTES, MAX_ROWS, MAX_TRACKS};
use super::number::{DecimalMarks, Number};
use anyhow::Context;
use rustc_hash::FxHashMap;

/// As seconds this is after the year 5000; as Unix milliseconds it is 1973.
const IMPLAUSIBLE_SECONDS: f64 = 1e11;

/// An id as the file spells it.
pub(super) type Id = Box<[u8]>;

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// Since the file's earliest time. In a [`Table`], since the time of its first row.
    pub(super) time_ns: i64,
    pub(super) position: [f64; 3],
    /// An index into the list of ids.
    pub(super) id: u32,
    pub(super) line: u32,
}

/// The first row's time, and the earliest and latest so far with their lines.
struct Period {
    origin_ns: i128,
    earliest: (i128, u32),
    latest: (i128, u32),
}

pub(super) struct Table {
    pub(super) header: Header,
    /// That of the rows, which need not be the header's.
    pub(super) separator: u8,
    rows: Vec<Row>,
    ids: FxHashMap<Id, u32>,
    marks: DecimalMarks,
    period: Option<Period>,
}

impl Table {
    pub(super) fn new(header: Header, separator: u8) -> Self {
        let ids = FxHashMap::default();
        Self { header, separator, rows: Vec::new(), ids, marks: DecimalMarks::default(), period: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Adds a row, or says what is wrong with it.
    pub(super) fn add(&mut self, cells: &[&[u8]], line: u32) -> Result<(), String> {
        let Header { width, time, id, axes, .. } = self.header;
        let separator = self.separator;
        // Empty cells at the end come and go harmlessly, but between spaces an empty cell shifts the rest.
        let fits = match cells.get(width..) {
            _ if separator == b' ' => cells.len() == width,
            Some(extra) => are_blank(extra),
            None => cells.len() > 1,
        };
        if !fits {
            return Err(format!(
                "the row has {} cells but the header has {width}; separate the cells with {}, and quote those \
                 that contain the separator",
                cells.len(),
                separator_name(separator),
            ));
        }
        let cell = |Column { name, index, .. }| match cells.get(index) {
            Some(cell) if !cell.is_empty() => Ok(*cell),
            _ => {
                let row = excerpt(cells.join(&separator));
                Err(format!("{name} is missing from the row {row}; fill it in or remove the row"))
            }
        };
        let invalid = |column: Column, cell, cause| format!("{} is {}, {cause}", column.name, excerpt(cell));

        let text = cell(time)?;
        let time_ns =
            self.time_ns(&String::from_utf8_lossy(text), line).map_err(|cause| invalid(time, text, cause))?;
        let mut position = [0.0; 3];
        for (value, column) in position.iter_mut().zip(axes) {
            let Some(column) = column else { continue };
            let text = cell(column)?;
            let metres = self.metres(&String::from_utf8_lossy(text), column.unit, line);
            *value = metres.map_err(|cause| invalid(column, text, cause))?;
        }
        let id = self.id_index(cell(id)?)?;
        if self.rows.len() == MAX_ROWS {
            return Err(format!("there are more than {MAX_ROWS} rows; split the recording"));
        }
        self.rows.push(Row { time_ns, position, id, line });
        Ok(())
    }

    fn number<'a>(&mut self, cell: &'a str, line: u32) -> Result<Number<'a>, String> {
        let invalid = "which is not a finite number; write a number like 12.5 or remove the row";
        let number = Number::parse(cell).ok_or(invalid)?;
        self.marks.note(&number, cell, line);
        Ok(number)
    }

    fn time_ns(&mut self, cell: &str, line: u32) -> Result<i64, String> {
        if cell.contains(':') && cell.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(
                "which is a date or a clock time; convert the column to seconds, like 12.5".to_owned()
            );
        }
        let number = self.number(cell, line)?;
        let unit_ns = self.header.time.unit.unwrap_or(SECOND_NS);
        if number.value.abs() * (unit_ns as f64 / SECOND_NS as f64) >= IMPLAUSIBLE_SECONDS {
            return Err("too large for seconds; put its unit in the header, like \"t (ms)\"".to_owned());
        }
        let time_ns = number.nanoseconds(unit_ns);
        let here = (time_ns, line);
        let period = self.period.get_or_insert(Period { origin_ns: time_ns, earliest: here, latest: here });
        for (other_ns, other_line) in [period.earliest, period.latest] {
            if (time_ns - other_ns).abs() > i128::from(MAX_HOURS * 3600 * SECOND_NS) {
                return Err(format!(
                    "more than {MAX_HOURS} hours from the time on line {other_line}; fix the row, split the \
                     recording or, if t is not in seconds, put its unit in the header, like \"t (ms)\""
                ));
            }
        }
        period.earliest = period.earliest.min(here);
        period.latest = period.latest.max(here);
        Ok((time_ns - period.origin_ns) as i64)
    }

    fn metres(&mut self, cell: &str, unit_um: Option<i64>, line: u32) -> Result<f64, String> {
        let value = self.number(cell, line)?.value;
        let metres = match unit_um {
            None | Some(METRE_UM) => value,
            Some(unit_um) => value * unit_um as f64 / METRE_UM as f64,
        };
        if metres.abs() > MAX_COORDINATE_M {
            let km = MAX_COORDINATE_M / 1000.0;
            return Err(format!("more than {km} km from the origin; fix the row or shift the recording"));
        }
        // Adding zero turns -0 into 0, so that it cannot matter which of two equal rows is kept.
        Ok(metres + 0.0)
    }

    fn id_index(&mut self, id: &[u8]) -> Result<u32, String> {
        if let Some(&index) = self.ids.get(id) {
            return Ok(index);
        }
        let index = self.ids.len() as u32;
        if id.len() > MAX_ID_BYTES {
            return Err(format!("id {} is over {MAX_ID_BYTES} bytes long; shorten it", excerpt(id)));
        }
        if index == MAX_TRACKS {
            return Err(format!("there are more than {MAX_TRACKS} ids; split the recording"));
        }
        self.ids.insert(id.into(), index);
        Ok(index)
    }

    /// The rows in file order, of which there is at least one, and the ids that they refer to.
    pub(super) fn finish(mut self) -> anyhow::Result<(Vec<Row>, Vec<Id>)> {
        let earliest_ns = self.rows.iter().map(|row| row.time_ns).min();
        let earliest_ns =
            earliest_ns.context("there are no rows below the header; add a row for each position")?;
        self.marks.check(self.separator)?;
        for row in &mut self.rows {
            row.time_ns -= earliest_ns;
        }
        let mut ids = vec![Id::default(); self.ids.len()];
        for (id, index) in self.ids {
            ids[index as usize] = id;
        }
        Ok((self.rows, ids))
    }
}
