//! Frames on a QUIC stream, each after its length in 4 bytes.

use bytes::{Bytes, BytesMut};
use quinn_proto::{Connection, ReadError, StreamId};
use std::collections::VecDeque;
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

/// The most that is taken from a stream at once. The rest stays with QUIC, which holds the sender back.
const READ_BYTES: usize = 4096;

/// A stream has ended, or has something on it that the protocol does not allow.
#[derive(Debug)]
pub(crate) struct Broken;

/// The receiving side of a stream, with what has been read from it and not yet used.
pub(crate) struct StreamReader {
    pub(crate) id: StreamId,
    pub(crate) unread: BytesMut,
}

impl StreamReader {
    pub(crate) fn new(id: StreamId) -> Self {
        Self { id, unread: BytesMut::new() }
    }

    /// Returns whether there was more.
    pub(crate) fn read_more(&mut self, connection: &mut Connection) -> Result<bool, Broken> {
        let mut stream = connection.recv_stream(self.id);
        let mut chunks = stream.read(true).map_err(|_| Broken)?;
        let next = chunks.next(READ_BYTES);
        // The sender is told of the room at the next flush.
        _ = chunks.finalize();
        match next {
            Ok(Some(chunk)) => self.unread.extend_from_slice(&chunk.bytes),
            Err(ReadError::Blocked) => return Ok(false),
            Ok(None) | Err(ReadError::Reset(_)) => return Err(Broken),
        }
        Ok(true)
    }
}

/// Cuts frames from a stream.
pub(crate) struct FrameReader {
    stream: StreamReader,
    codec: LengthDelimitedCodec,
}

impl FrameReader {
    pub(crate) fn new(stream: StreamReader, max_frame: usize) -> Self {
        Self { stream, codec: LengthDelimitedCodec::builder().max_frame_length(max_frame).new_codec() }
    }

    pub(crate) fn stream(&self) -> StreamId {
        self.stream.id
    }

    pub(crate) fn next(&mut self, connection: &mut Connection) -> Result<Option<Bytes>, Broken> {
        loop {
            if let Some(frame) = self.codec.decode(&mut self.stream.unread).map_err(|_| Broken)? {
                if self.stream.unread.is_empty() {
                    // The buffer would stay as large as the largest frame.
                    self.stream.unread = BytesMut::new();
                }
                return Ok(Some(frame.freeze()));
            }
            if !self.stream.read_more(connection)? {
                return Ok(None);
            }
        }
    }
}

/// The frames that QUIC has had no room for yet.
#[derive(Default)]
pub(crate) struct FrameWriter {
    chunks: VecDeque<Bytes>,
    bytes: usize,
}

impl FrameWriter {
    pub(crate) fn unsent_bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn push(&mut self, frame: Bytes) {
        let length = (frame.len() as u32).to_be_bytes();
        self.bytes += length.len() + frame.len();
        self.chunks.push_back(Bytes::copy_from_slice(&length));
        self.chunks.push_back(frame);
    }

    /// If the peer has stopped the stream, the frames pile up as they do for one that does not read.
    pub(crate) fn write(&mut self, connection: &mut Connection, stream: StreamId) {
        if self.chunks.is_empty() {
            return;
        }
        if let Ok(written) = connection.send_stream(stream).write_chunks(self.chunks.make_contiguous()) {
            self.chunks.drain(..written.chunks);
            self.bytes -= written.bytes;
        }
    }
}
