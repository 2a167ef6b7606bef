//! Splits a row into cells with the `csv` crate, and recognises comments.
//!
//! The parser is given one row at a time, so that a stray quote in a title or comment cannot swallow the rows
//! below it, and so that line numbers stay exact.

use csv::{ByteRecord, Position, Reader, ReaderBuilder};
use rustc_hash::FxHashMap;
use std::io::{Cursor, SeekFrom};

/// Space comes last, because it also pads the others.
pub(super) const SEPARATORS: &[u8] = b",;\t| ";
pub(super) const NON_SPACE_SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Default)]
pub(super) struct Splitter {
    /// By separator. They are kept because building one is slow.
    parsers: FxHashMap<u8, Reader<Cursor<Vec<u8>>>>,
    record: ByteRecord,
}

impl Splitter {
    /// The cells of `row`, without quotes and padding, or `None` if it ends inside quotes.
    pub(super) fn split(&mut self, row: &[u8], separator: u8) -> Option<Vec<&[u8]>> {
        if row.is_empty() {
            return Some(Vec::new());
        }
        let parser = self.parsers.entry(separator).or_insert_with(|| {
            let input = Cursor::default();
            ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
        });
        *parser.get_mut() = Cursor::new([row, b"\n"].concat());
        parser.seek_raw(SeekFrom::Start(0), Position::new()).ok()?;
        parser.read_byte_record(&mut self.record).ok()?;
        if self.record.as_slice().ends_with(b"\n") {
            return None;
        }
        // Spaces come in runs when they align columns.
        Some(self.record.iter().map(unpad).filter(|cell| separator != b' ' || !cell.is_empty()).collect())
    }
}

/// The parser takes a quote literally when padding comes before it.
fn unpad(cell: &[u8]) -> &[u8] {
    match trim(cell) {
        [b'"', quoted @ .., b'"'] => trim(quoted),
        cell => cell,
    }
}

fn trim(cell: &[u8]) -> &[u8] {
    str::from_utf8(cell).map_or(cell.trim_ascii(), |text| text.trim().as_bytes())
}

pub(super) fn are_blank(cells: &[&[u8]]) -> bool {
    cells.iter().all(|cell| cell.is_empty())
}

pub(super) fn separator_name(separator: u8) -> String {
    match separator {
        b',' => "commas".to_owned(),
        b';' => "semicolons".to_owned(),
        b'\t' => "tabs".to_owned(),
        b' ' => "spaces".to_owned(),
        _ => format!("{:?}", char::from(separator)),
    }
}

/// The text after the comment mark, if `line` is a comment.
pub(super) fn comment(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(' ');
    let text = ["#", "//", "```"].iter().find_map(|mark| line.strip_prefix(mark))?;
    let is_row = line.split_once(NON_SPACE_SEPARATORS).is_some_and(|(first, _)| is_formula_error(first));
    (!is_row).then(|| text.trim_start())
}

/// What a spreadsheet saves for a number it could not compute or show: `#N/A`, `#DIV/0!`, `#WERT!`, `####`.
fn is_formula_error(cell: &str) -> bool {
    let Some(code) = cell.trim_end().strip_prefix('#') else { return false };
    let is_uppercase = !code.contains(|c: char| c.is_lowercase() || c.is_whitespace());
    (is_uppercase && (code.ends_with(['!', '?']) || code.starts_with("N/") || code == "NV"))
        || (code.len() > 1 && code.bytes().all(|byte| byte == b'#'))
}
