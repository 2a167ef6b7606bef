//! A backup's container format: a header, one DEFLATE stream of records, and the SHA-256 of both.
//!
//! The checksum is of the bytes as they are stored, so no bit of a file can change unnoticed.

use super::{BackupError, damaged};
use flate2::{Compression, bufread::DeflateDecoder, write::DeflateEncoder};
use ring::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

pub(super) const MAGIC: &[u8; 16] = b"worldmesh backup";

/// Every version that was ever written must stay readable.
const VERSION: u32 = 2;

/// The largest record of a backup, such as an entity with its state.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

const BUFFER_BYTES: usize = 64 << 10;

/// Hashes and counts what passes through.
struct Hashed<S> {
    stream: S,
    hash: Context,
    bytes: u64,
    /// The stream's own error, which a decoder would not let us tell from bad data.
    failure: Option<io::Error>,
}

impl<S> Hashed<S> {
    fn new(stream: S) -> Self {
        Self { stream, hash: Context::new(&SHA256), bytes: 0, failure: None }
    }
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.stream.write(bytes)?;
        self.hash.update(&bytes[..count]);
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

impl<R: Read> BufRead for Hashed<BufReader<R>> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while let Err(error) = self.stream.fill_buf() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(self.failure.insert(error).kind().into());
            }
        }
        Ok(self.stream.buffer())
    }

    fn consume(&mut self, count: usize) {
        self.hash.update(&self.stream.buffer()[..count]);
        self.bytes += count as u64;
        self.stream.consume(count);
    }
}

impl<R: Read> Read for Hashed<BufReader<R>> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// One that is dropped unfinished leaves no checksum, so what it wrote is never taken for a backup.
pub(super) struct Writer<W: Write>(BufWriter<DeflateEncoder<Hashed<W>>>);

impl<W: Write> Writer<W> {
    pub fn start(output: W) -> io::Result<Self> {
        let mut output = Hashed::new(output);
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        // The sooner an export ends, the sooner the store can let go of its snapshot.
        Ok(Self(BufWriter::with_capacity(BUFFER_BYTES, DeflateEncoder::new(output, Compression::fast()))))
    }

    pub fn bytes(&self) -> u64 {
        self.0.get_ref().get_ref().bytes
    }

    pub fn write(&mut self, record: &[u8]) -> Result<(), BackupError> {
        if record.len() > MAX_RECORD_BYTES {
            let size = record.len();
            return Err(BackupError::BadFile(format!(
                "cannot hold a record of {size} bytes; the most is {MAX_RECORD_BYTES}"
            )));
        }
        self.0.write_all(&(record.len() as u32).to_le_bytes())?;
        Ok(self.0.write_all(record)?)
    }

    /// Writes the checksum, and returns the size of the whole backup.
    pub fn finish(self) -> io::Result<u64> {
        let Hashed { mut stream, hash, bytes, .. } =
            self.0.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        stream.write_all(hash.finish().as_ref())?;
        stream.flush()?;
        Ok(bytes + SHA256_OUTPUT_LEN as u64)
    }
}

pub(super) struct Reader<R> {
    records: BufReader<DeflateDecoder<Hashed<BufReader<R>>>>,
    record: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn open(input: R) -> Result<Self, BackupError> {
        let mut input = Hashed::new(BufReader::with_capacity(BUFFER_BYTES, input));
        let mut header = Vec::new();
        let read = (&mut input).take(MAGIC.len() as u64 + 4).read_to_end(&mut header);
        if let Some(failure) = input.failure.take() {
            return Err(failure.into());
        }
        read?;
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        let problem = match version.try_into().map(u32::from_le_bytes) {
            _ if header.is_empty() => "is empty".into(),
            _ if !MAGIC.starts_with(magic) => "is not a worldmesh backup; `export` writes one".into(),
            Err(_) => return damaged("it ends in its header"),
            Ok(1..=VERSION) => {
                let records = BufReader::with_capacity(BUFFER_BYTES, DeflateDecoder::new(input));
                return Ok(Self { records, record: Vec::new() });
            }
            Ok(0) => return damaged("it has no version"),
            Ok(version) => format!(
                "was written by a newer worldmesh (backup version {version}; this build reads up to {VERSION}); \
                 upgrade worldmesh"
            ),
        };
        Err(BackupError::BadFile(problem))
    }

    pub fn bytes(&self) -> u64 {
        self.records.get_ref().get_ref().bytes
    }

    pub fn read(&mut self) -> Result<&[u8], BackupError> {
        let mut length = [0; 4];
        self.records.read_exact(&mut length).or_else(|error| self.explain(error))?;
        let length = u64::from(u32::from_le_bytes(length));
        if length > MAX_RECORD_BYTES as u64 {
            return damaged(format_args!("a record claims {length} bytes"));
        }
        // The length may be damaged, so memory is taken only as the bytes arrive.
        self.record.clear();
        match (&mut self.records).take(length).read_to_end(&mut self.record) {
            Ok(read) if read as u64 == length => Ok(&self.record),
            Ok(_) => self.explain(io::ErrorKind::UnexpectedEof.into()),
            Err(error) => self.explain(error),
        }
    }

    /// Checks that only the checksum is left, and that it matches.
    pub fn finish(&mut self) -> Result<(), BackupError> {
        if self.records.read(&mut [0]).or_else(|error| self.explain(error))? > 0 {
            return damaged("it goes on after its last record");
        }
        let input = self.records.get_mut().get_mut();
        let mut rest = Vec::new();
        let hash = input.hash.clone().finish();
        input
            .take(SHA256_OUTPUT_LEN as u64 + 1)
            .read_to_end(&mut rest)
            .or_else(|error| self.explain(error))?;
        match rest.strip_prefix(hash.as_ref()) {
            Some([]) => Ok(()),
            Some(_) => damaged("it goes on after its checksum"),
            None if rest.len() < SHA256_OUTPUT_LEN => damaged("it ends early"),
            None => damaged("its checksum does not match"),
        }
    }

    fn explain<V>(&mut self, error: io::Error) -> Result<V, BackupError> {
        match self.records.get_mut().get_mut().failure.take() {
            Some(failure) => Err(failure.into()),
            None if error.kind() == io::ErrorKind::UnexpectedEof => damaged("it ends early"),
            None => damaged("it cannot be decompressed"),
        }
    }
}
