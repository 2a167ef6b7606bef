//! Several messages in one input. A mark parts them, not a length, so that a change to one leaves the others whole.
//!
//! ```text
//! input = piece, then (mark, piece) for each further one;  piece = sort (1 byte), body
//! ```

use bytes::Bytes;

const MARK: &[u8] = b"\xfe<>\xfe";

/// One input of these sorts and bodies.
pub fn join(pieces: impl IntoIterator<Item = (u8, Bytes)>) -> Vec<u8> {
    pieces.into_iter().map(|(sort, body)| [&[sort], &body[..]].concat()).collect::<Vec<_>>().join(MARK)
}

/// Reads what [`join`] wrote.
pub fn split(mut input: &[u8]) -> impl Iterator<Item = (u8, Bytes)> {
    std::iter::from_fn(move || {
        let (&sort, rest) = input.split_first()?;
        let end = rest.array_windows::<4>().position(|bytes| bytes == MARK).unwrap_or(rest.len());
        input = rest.get(end + MARK.len()..).unwrap_or_default();
        Some((sort, Bytes::copy_from_slice(&rest[..end])))
    })
}
