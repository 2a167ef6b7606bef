//! Turns a file's bytes into numbered lines of UTF-8, whatever its compression, encoding and line ends.
//!
//! It streams: only one bounded line is held at a time, however far the file expands.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::error::{Cause, RecordingError};
use super::limits::{MAX_LINE_BYTES, MAX_LINES, MAX_TEXT_BYTES};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
    (b"\x28\xb5\x2f\xfd", "zstd data"),
    (b"\xfd7zX", "xz data"),
    (b"BZh9", "bzip2 data"),
    (b"PAR1", "a Parquet file"),
    (b"\xff\xfe\0\0", "UTF-32"),
    (b"\0\0\xfe\xff", "UTF-32"),
    (GZIP_MAGIC, "gzip inside gzip"),
];

type Source<'a> = Box<dyn Read + 'a>;
type UnitFromBytes = fn([u8; 2]) -> u16;

/// A cursor over the lines of a file.
pub(super) struct Lines<'a> {
    source: BufReader<Source<'a>>,
    gzipped: bool,
    /// The byte order, if the text is UTF-16.
    utf16: Option<UnitFromBytes>,
    raw: Vec<u8>,
    text: String,
    number: u32,
    bytes_read: u64,
    after_cr: bool,
    repeat: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn open(source: impl Read + 'a) -> Result<Self, RecordingError> {
        let (mut head, mut source) = peek(Box::new(source)).map_err(Cause::Unreadable)?;
        let gzipped = head.starts_with(GZIP_MAGIC);
        if gzipped {
            (head, source) = peek(Box::new(MultiGzDecoder::new(source))).map_err(Cause::Gzip)?;
        }
        if let Some((_, format)) = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
            return Err(Cause::NotText(format).into());
        }
        // Without a byte-order mark, the zero half of a first ASCII character gives UTF-16 away.
        let utf16: Option<UnitFromBytes> = match head[..] {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Some(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Some(u16::from_be_bytes),
            _ => None,
        };
        Ok(Self {
            source: BufReader::new(source),
            gzipped,
            utf16,
            raw: Vec::new(),
            text: String::new(),
            number: 0,
            bytes_read: 0,
            after_cr: false,
            repeat: false,
        })
    }

    /// The current line, without its line end.
    pub(super) fn text(&self) -> &str {
        // Files joined end to end have a byte-order mark at each seam, and DOS tools end with Ctrl-Z.
        self.text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}')
    }

    /// The current line's number, from 1.
    pub(super) fn number(&self) -> u32 {
        self.number
    }

    /// Makes the next `advance` stay on the current line.
    pub(super) fn put_back(&mut self) {
        self.repeat = true;
    }

    /// Moves to the next line, or returns false at the end.
    pub(super) fn advance(&mut self) -> Result<bool, RecordingError> {
        if std::mem::take(&mut self.repeat) {
            return Ok(true);
        }
        self.text.clear();
        self.raw.clear();
        let ended = match self.utf16 {
            Some(unit_from) => self.read_utf16(unit_from)?,
            None => self.read_bytes()?,
        };
        if !ended && self.text.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        if self.number > MAX_LINES || self.bytes_read > MAX_TEXT_BYTES {
            return Err(Cause::TooMuchText.into());
        }
        if self.text.contains('\0') {
            return Err(Cause::NotText("binary data").at(self.number));
        }
        Ok(true)
    }

    /// Reads one line and says whether it had a line end.
    fn read_bytes(&mut self) -> Result<bool, RecordingError> {
        let ended = loop {
            let buffer = self.source.fill_buf().map_err(|error| read_failure(self.gzipped, error))?;
            let Some(&first) = buffer.first() else { break false };
            let start = usize::from(std::mem::take(&mut self.after_cr) && first == b'\n');
            let rest = &buffer[start..];
            let end = rest.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            self.raw.extend_from_slice(&rest[..end.unwrap_or(rest.len())]);
            self.after_cr = end.is_some_and(|end| rest[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| start + end + 1);
            self.source.consume(used);
            self.bytes_read += used as u64;
            self.check_length(self.raw.len())?;
            if end.is_some() {
                break true;
            }
        };
        match str::from_utf8(&self.raw) {
            Ok(text) => self.text.push_str(text),
            // Latin-1 stands in for any 8-bit code page: numbers are ASCII, and distinct ids stay distinct.
            Err(_) => self.text.extend(self.raw.iter().copied().map(char::from)),
        }
        Ok(ended)
    }

    /// Reads one line and says whether it had a line end.
    fn read_utf16(&mut self, unit_from: UnitFromBytes) -> Result<bool, RecordingError> {
        let mut units = Vec::new();
        let ended = loop {
            let Some(first) = self.next_byte()? else { break false };
            let second = self.next_byte()?.ok_or_else(|| Cause::CutUtf16.at(self.number + 1))?;
            let unit = unit_from([first, second]);
            match (unit, std::mem::replace(&mut self.after_cr, unit == 0x0d)) {
                (0x0a, true) => {}
                (0x0a | 0x0d, _) => break true,
                _ => units.push(unit),
            }
            self.check_length(units.len())?;
        };
        self.text.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
        Ok(ended)
    }

    fn next_byte(&mut self) -> Result<Option<u8>, Cause> {
        self.bytes_read += 1;
        self.source.by_ref().bytes().next().transpose().map_err(|error| read_failure(self.gzipped, error))
    }

    fn check_length(&self, length: usize) -> Result<(), RecordingError> {
        if length > MAX_LINE_BYTES { Err(Cause::LineTooLong.at(self.number + 1)) } else { Ok(()) }
    }
}

fn read_failure(gzipped: bool, error: io::Error) -> Cause {
    if gzipped && error.raw_os_error().is_none() { Cause::Gzip(error) } else { Cause::Unreadable(error) }
}

/// The first bytes of `source`, and the whole of it again. It does not seek, so that pipes work.
fn peek(mut source: Source<'_>) -> io::Result<(Vec<u8>, Source<'_>)> {
    let mut head = Vec::new();
    source.by_ref().take(4).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}
