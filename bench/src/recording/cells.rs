//! Splits one row's text into cells without their quotes and padding.
//!
//! The parser is fed a row at a time, not the file, so that a stray quote in a title or comment cannot
//! swallow the rows below it, and so that line numbers stay exact.

use std::collections::VecDeque;
use std::io::{self, Read};

use csv::{Reader, ReaderBuilder, StringRecord};

pub(super) struct Splitter {
    separator: u8,
    reader: Reader<Feed>,
    record: StringRecord,
}

impl Splitter {
    pub(super) fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(Feed::default());
        Self { separator, reader, record: StringRecord::new() }
    }

    /// The cells of `row`, or `None` if it ends inside quotes. Line ends in `row` must be inside quotes.
    pub(super) fn split(&mut self, row: &str) -> Option<Vec<&str>> {
        if row.is_empty() {
            return Some(Vec::new());
        }
        let feed = self.reader.get_mut();
        feed.overrun = false;
        feed.bytes.clear();
        feed.bytes.extend(row.as_bytes());
        feed.bytes.push_back(b'\n');
        let read = self.reader.read_record(&mut self.record);
        if read.is_err() || self.reader.get_ref().overrun {
            return None;
        }
        // Spaces come in runs when they align columns.
        let aligned = self.separator == b' ';
        Some(self.record.iter().map(unpad).filter(|cell| !(aligned && cell.is_empty())).collect())
    }
}

/// The parser takes a quote literally when padding comes before it.
fn unpad(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
}

#[derive(Default)]
struct Feed {
    bytes: VecDeque<u8>,
    /// The parser asked for more than the row, which it does only inside quotes.
    overrun: bool,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() {
            // Closing the quote ends the record. Reporting the end of input would stop the parser for good.
            self.overrun = true;
            self.bytes.extend(b"\"\n");
        }
        self.bytes.read(buffer)
    }
}

/// The text after the comment mark, if `line` is a comment.
pub(super) fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(' ');
    let text = ["#", "//", "```"].iter().find_map(|mark| line.strip_prefix(mark))?;
    let failed_row = line.split_once([',', ';', '\t', '|']).is_some_and(|(first, _)| is_formula_error(first));
    (!failed_row).then(|| text.trim_start())
}

/// What a spreadsheet saves for a number it could not compute or show: `#N/A`, `#DIV/0!`, `#WERT!`, `####`.
fn is_formula_error(cell: &str) -> bool {
    let Some(code) = cell.trim_end().strip_prefix('#') else { return false };
    let shouted = !code.contains(|c: char| c.is_lowercase() || c.is_whitespace());
    (shouted && (code.ends_with(['!', '?']) || code.starts_with("N/") || code == "NV"))
        || (code.len() > 1 && code.bytes().all(|byte| byte == b'#'))
}
