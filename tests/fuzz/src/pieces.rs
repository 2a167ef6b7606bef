//! Several messages in one input. A marker separates them, not a length, so that a change to one leaves the others whole.
//!
//! ```text
//! input = piece, then (marker, piece) for each further one;  piece = tag (1 byte), body
//! ```

use bytes::Bytes;

const MARKER: &[u8] = b"\xfe<>\xfe";

/// One input of these tags and bodies.
pub fn join(pieces: impl IntoIterator<Item = (u8, Bytes)>) -> Vec<u8> {
    pieces.into_iter().map(|(tag, body)| [&[tag], &body[..]].concat()).collect::<Vec<_>>().join(MARKER)
}

/// Reads what [`join`] wrote.
pub fn split(mut input: &[u8]) -> impl Iterator<Item = (u8, Bytes)> {
    std::iter::from_fn(move || {
        let (&tag, rest) = input.split_first()?;
        let end = rest.array_windows::<4>().position(|bytes| bytes == MARKER).unwrap_or(rest.len());
        input = rest.get(end + MARKER.len()..).unwrap_or_default();
        Some((tag, Bytes::copy_from_slice(&rest[..end])))
    })
}
