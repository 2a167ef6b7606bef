//! Turns a file's bytes into numbered lines of UTF-8, whatever its compression, encoding and line ends.
//!
//! It streams: only one bounded line is held at a time, however far the file expands.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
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

/// A cursor over the lines of a file.
pub(super) struct Lines<'a> {
    source: BufReader<Source<'a>>,
    gzipped: bool,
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
        let source = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source);
        Ok(Self {
            source: BufReader::new(Box::new(source)),
            gzipped,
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
        let ended = self.read_line()?;
        if !ended && self.text.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        if self.number > MAX_LINES || self.bytes_read > MAX_TEXT_BYTES {
            return Err(Cause::TooMuchText.into());
        }
        if self.text.contains('\0') {
            return Err(Cause::NotText("binary data, or UTF-16 with no byte order mark").at(self.number));
        }
        Ok(true)
    }

    /// Reads one line and says whether it had a line end.
    fn read_line(&mut self) -> Result<bool, RecordingError> {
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
            if self.raw.len() > MAX_LINE_BYTES {
                return Err(Cause::LineTooLong.at(self.number + 1));
            }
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
