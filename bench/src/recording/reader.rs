//! Decides what each line of a file is: a title, the header, a row, or a line to skip.
//!
//! Below the header, only blank lines, comments and repeats of the header are skipped. Any other line with data
//! becomes a row or refuses the file, so no movement is dropped silently.

use super::cells::{SEPARATORS, Splitter, are_blank, comment, separator_name};
use super::excerpt::excerpt;
use super::header::{Candidate, Header, UpAxis};
use super::limits::{MAX_HEADER_LINE, MAX_LINE_BYTES};
use super::lines::{Line, Lines, NOT_TEXT};
use super::number::Number;
use super::table::Table;
use anyhow::{Error, Result, anyhow, bail, ensure};
use std::cmp::Reverse;
use std::io::Read;

/// Reads all the rows of a file.
pub(super) fn read(source: impl Read, up: UpAxis) -> Result<Table> {
    let mut reader = Reader { lines: Lines::open(source)?, splitter: Splitter::default(), up };
    let (header, mut next) = reader.find_header()?;
    let mut table = Table::new(header, header.separator);
    while let Some(line) = next {
        reader.read_row(line, &mut table)?;
        next = reader.lines.next()?;
    }
    Ok(table)
}

struct Reader<'a> {
    lines: Lines<'a>,
    splitter: Splitter,
    up: UpAxis,
}

impl Reader<'_> {
    /// Returns the header, and the line at which the rows start.
    ///
    /// Titles and comments can name the columns too. So the header is the last of the lines that name the most,
    /// and a comment only if nothing else names as many.
    fn find_header(&mut self) -> Result<(Header, Option<Line>)> {
        let rank = |line: &Candidate| (Reverse(line.missing), !line.is_comment);
        let mut separators = SEPARATORS.to_vec();
        let mut best: Option<Candidate> = None;
        let mut best_line = 0;
        let mut first_text = None;
        // Below a header in a comment, a line with numbers is a title only if another header follows it.
        let mut bad_row = None;
        let first_row = loop {
            let Some(line) = self.lines.next()? else { break None };
            let text = String::from_utf8_lossy(&line.bytes);
            if line.number > MAX_HEADER_LINE {
                break Some(line);
            } else if text.trim().is_empty() {
                continue;
            } else if let Some(separator) = declared_separator(&text) {
                separators = vec![separator];
                continue;
            }
            first_text.get_or_insert_with(|| line.clone());
            let parse = |&separator| Candidate::parse(&text, separator, &mut self.splitter, self.up);
            let candidate = separators.iter().filter_map(parse).min_by_key(|line| line.missing);
            let names_all = |line: &&Candidate| line.missing == 0;
            if let Some(best) = best.as_ref().filter(names_all)
                && candidate.as_ref().filter(names_all).is_none()
            {
                if self.starts_rows(&text, best) {
                    break Some(line);
                }
                let digit_runs = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
                if comment(&text).is_none() && digit_runs.count() > 1 {
                    bad_row.get_or_insert(line);
                }
            } else if candidate.as_ref().map(rank) >= best.as_ref().map(rank) {
                best = candidate;
                best_line = line.number;
                bad_row = None;
            }
        };
        let Some(best) = best else { return Err(no_header(first_text.or(first_row))) };
        let header = best.header.map_err(|cause| anyhow!("line {best_line}: {cause}"))?;
        if let Some(line) = bad_row {
            let separator = first_row.as_ref().and_then(|row| self.separator_of_row(&row.bytes, header));
            self.read_row(line, &mut Table::new(header, separator.unwrap_or(header.separator)))?;
        }
        Ok((header, first_row))
    }

    /// Whether `line` is meant as a row of the header `above`. Below a comment, other text may still be a title.
    fn starts_rows(&mut self, line: &str, above: &Candidate) -> bool {
        let is_row = |header: &Header| self.separator_of_row(line.as_bytes(), *header).is_some();
        has_three_numbers(line, above.separator)
            || (comment(line).is_none() && (!above.is_comment || above.header.as_ref().is_ok_and(is_row)))
    }

    /// Adds a line to `table`, unless it is one to skip.
    fn read_row(&mut self, Line { number, mut bytes }: Line, table: &mut Table) -> Result<()> {
        let Table { header, separator, .. } = *table;
        if comment(&String::from_utf8_lossy(&bytes)).is_some() {
            // An id like `#7` in the first column must not make its row vanish.
            ensure!(
                !self.is_row(&bytes, header, separator),
                "line {number}: {} could be a comment or a row; quote its first cell to keep it, or remove the line",
                excerpt(&bytes)
            );
            return Ok(());
        }
        let cells = if let Some(cells) = self.splitter.split(&bytes, separator) {
            Some(cells)
        } else if self.join_quoted_lines(&mut bytes, separator)? {
            self.splitter.split(&bytes, separator)
        } else {
            None
        };
        let Some(cells) = cells else {
            bail!("line {number}: a quote opens here and is not closed in this row; close it or remove it")
        };
        if are_blank(&cells) {
            return Ok(());
        }
        let Err(cause) = table.add(&cells, number) else { return Ok(()) };
        // Spreadsheets quote a comment that contains the separator.
        let is_comment = comment(&String::from_utf8_lossy(cells[0])).is_some() && are_blank(&cells[1..]);
        if is_comment || self.repeats_header(&bytes, header) {
            return Ok(());
        }
        // The rows need not have the header's separator, but they must all have the same one.
        let Some(other) = self.separator_of_row(&bytes, header).filter(|&other| other != separator) else {
            bail!("line {number}: {cause}")
        };
        let [here, above] = [other, separator].map(separator_name);
        ensure!(
            table.is_empty(),
            "line {number}: this row is separated by {here}, but those above by {above}; use one separator"
        );
        *table = Table::new(header, other);
        self.read_row(Line { number, bytes }, table)
    }

    /// Extends a row that ends inside quotes, up to the line that closes them. Returns whether there is one.
    fn join_quoted_lines(&mut self, row: &mut Vec<u8>, separator: u8) -> Result<bool> {
        while row.len() <= MAX_LINE_BYTES {
            let Some(line) = self.lines.next()? else { break };
            let text = String::from_utf8_lossy(&line.bytes);
            // Two stray quotes would otherwise make one cell of all the rows between them.
            if has_three_numbers(text.split('"').next().unwrap_or_default(), separator) {
                break;
            }
            row.push(b' ');
            row.extend(&line.bytes);
            if text.matches('"').count() % 2 == 1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_row(&mut self, line: &[u8], header: Header, separator: u8) -> bool {
        let cells = self.splitter.split(line, separator);
        cells.is_some_and(|cells| Table::new(header, separator).add(&cells, 0).is_ok())
    }

    /// The separator that makes `line` a valid row.
    fn separator_of_row(&mut self, line: &[u8], header: Header) -> Option<u8> {
        SEPARATORS.iter().copied().find(|&separator| self.is_row(line, header, separator))
    }

    /// Files that were joined have a header at each seam.
    fn repeats_header(&mut self, line: &[u8], header: Header) -> bool {
        let repeat =
            Candidate::parse(&String::from_utf8_lossy(line), header.separator, &mut self.splitter, self.up);
        repeat.is_some_and(|repeat| repeat.header == Ok(header))
    }
}

/// The error for a file that has no header, and starts with this line.
fn no_header(first: Option<Line>) -> Error {
    match first {
        None => anyhow!("the file is empty; write the header t,id,x,y,z and a row for each position"),
        Some(Line { number, bytes }) if bytes.iter().any(|&byte| byte < b'\t') => {
            anyhow!("line {number}: {NOT_TEXT}")
        }
        Some(Line { number, bytes }) => anyhow!(
            "line {number}: {} is not a header, nor is any line up to {MAX_HEADER_LINE}; put t,id,x,y,z above the rows",
            excerpt(bytes)
        ),
    }
}

/// Every row has at least a time and two coordinates.
fn has_three_numbers(line: &str, separator: u8) -> bool {
    let cells = line.split(char::from(separator)).map(|cell| cell.trim().trim_matches('"'));
    cells.filter_map(Number::parse).count() >= 3
}

/// Excel's `sep=;` line.
fn declared_separator(line: &str) -> Option<u8> {
    let (key, value) = line.trim_start_matches('"').split_once('=')?;
    let separator = value.bytes().next().filter(|&byte| byte.is_ascii() && byte != b'"')?;
    (key.eq_ignore_ascii_case("sep") && !separator.is_ascii_alphanumeric()).then_some(separator)
}
