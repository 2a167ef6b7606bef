//! The bounds on a recording. Each is checked as soon as it can be known, before more memory is spent.
//!
//! `docs/reference/limits.md` lists them and must agree.

/// Of text, after decompression.
pub(super) const MAX_TEXT_BYTES: u64 = 1 << 30;
/// Of one line, or of one row whose quoted cells run over several lines.
pub(super) const MAX_LINE_BYTES: usize = 64 << 10;
/// Blank lines and comments cost time though they are not rows.
pub(super) const MAX_LINES: u32 = 30_000_000;
/// How far down the header is looked for.
pub(super) const MAX_HEADER_LINE: u32 = 1_000;
/// A row takes 40 bytes of memory.
pub(super) const MAX_ROWS: usize = 10_000_000;
pub(super) const MAX_ID_BYTES: usize = 128;
/// Counting every copy.
pub(super) const MAX_TRACKS: u32 = 1_000_000;
/// Counting every copy.
pub(super) const MAX_ENTITY_TICKS: u64 = 10_000_000_000;
/// With `MAX_TICK_RATE` this bounds the ticks, and keeps nanoseconds times the tick rate within an `i64`.
pub(super) const MAX_HOURS: i64 = 24;
pub(super) const MAX_TICK_RATE: u32 = 1_000;
/// From the origin, along each axis.
pub(super) const MAX_COORDINATE_M: f64 = 10_000_000.0;
