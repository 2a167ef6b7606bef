//! Streams a file as numbered lines, within the limits on text, however far it expands.
//!
//! A byte order mark decides the encoding, and without one it is UTF-8. Other bytes pass through, so ids in an
//! 8-bit code page stay distinct. Where such a byte is read as text, it is U+FFFD.

use super::limits::{MAX_LINE_BYTES, MAX_LINES, MAX_TEXT_BYTES};
use anyhow::{Error, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use std::io::{self, BufReader, Bytes, Cursor, Read};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
pub(super) const NOT_TEXT: &str = "this is a spreadsheet, other binary data or UTF-16 with no byte order mark; \
    save the table as CSV in UTF-8, plain or gzipped";

#[derive(Clone)]
pub(super) struct Line {
    /// From 1.
    pub(super) number: u32,
    /// Without the line end.
    pub(super) bytes: Vec<u8>,
}

pub(super) struct Lines<'a> {
    source: Bytes<BufReader<Box<dyn Read + 'a>>>,
    lines_read: u32,
    bytes_read: u64,
    after_cr: bool,
}

impl<'a> Lines<'a> {
    pub(super) fn open(mut source: impl Read + 'a) -> Result<Self> {
        // The first bytes are put back without seeking, so that pipes work.
        let mut magic = Vec::new();
        source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic).map_err(unreadable)?;
        let is_gzip = magic == GZIP_MAGIC;
        let mut source: Box<dyn Read> = Box::new(Cursor::new(magic).chain(source));
        if is_gzip {
            source = Box::new(MultiGzDecoder::new(source));
        }
        source = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source));
        Ok(Self { source: BufReader::new(source).bytes(), lines_read: 0, bytes_read: 0, after_cr: false })
    }

    /// The next line, which ends in LF, CRLF, CR or the end of the file.
    pub(super) fn next(&mut self) -> Result<Option<Line>> {
        let number = self.lines_read + 1;
        let mut bytes = Vec::with_capacity(64);
        loop {
            let byte = self.source.next().transpose().map_err(unreadable)?;
            let after_cr = std::mem::replace(&mut self.after_cr, byte == Some(b'\r'));
            self.bytes_read += u64::from(byte.is_some());
            match byte {
                None if bytes.is_empty() => return Ok(None),
                Some(b'\n') if after_cr => {}
                None | Some(b'\n' | b'\r') => break,
                Some(byte) => bytes.push(byte),
            }
            ensure!(
                bytes.len() <= MAX_LINE_BYTES,
                "line {number}: the line is over {} KiB long; put each row on a line of its own",
                MAX_LINE_BYTES >> 10
            );
        }
        self.lines_read = number;
        ensure!(
            number <= MAX_LINES && self.bytes_read <= MAX_TEXT_BYTES,
            "the text is over {} GiB or {MAX_LINES} lines long; split the recording",
            MAX_TEXT_BYTES >> 30
        );
        ensure!(!bytes.contains(&0), "line {number}: {NOT_TEXT}");
        // Files joined end to end have a byte order mark at each seam, and DOS tools end with Ctrl-Z.
        let mut kept = &bytes[..];
        while let [0xef, 0xbb, 0xbf, rest @ ..] | [rest @ .., 0x1a] = kept {
            kept = rest;
        }
        Ok(Some(Line { number, bytes: kept.to_vec() }))
    }
}

/// An error that is not the operating system's is the gzip decoder's.
pub(super) fn unreadable(error: io::Error) -> Error {
    match error.raw_os_error() {
        Some(_) => anyhow!("cannot read the file: {error}; check its path and permissions"),
        None => anyhow!("the gzip data is cut short or damaged ({error}); copy or compress the file again"),
    }
}
