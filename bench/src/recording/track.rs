//! Groups rows into tracks and resamples them to ticks.
//!
//! Times are compared as integers, in nanoseconds times the tick rate, where both rows and ticks are exact.
//! A tick that falls on a row gets that row's position bit for bit.

use super::excerpt::excerpt;
use super::header::SECOND_NS;
use super::table::{Id, Row};
use anyhow::{Result, bail};
use std::ops::Range;

/// Over a longer gap, nothing is known about the path between two rows.
const MAX_GAP_NS: i64 = SECOND_NS / 2;
/// A step that is both longer and faster than these is a teleport.
const JUMP_M: f64 = 2.0;
const JUMP_M_PER_S: f64 = 60.0;
/// Covers the rounding of a Unix time held in an `f64` and printed to six places, at both ends of a step.
const SLACK_NS: i64 = 2_000;
/// Keeps rounding from pushing a step that is exactly at a threshold over it.
const SLACK_M: f64 = 1e-6;
/// A spreadsheet's row of totals has one of these for an id, and would otherwise pass for an entity.
const SUMMARY_LABELS: [&str; 6] = ["total", "totals", "grand total", "sum", "average", "mean"];

/// The movement of one id.
#[derive(Clone)]
pub(super) struct Track {
    pub(super) span: Range<u64>,
    rows: Range<usize>,
}

/// Sorts `rows` by id and time, drops repeats, and returns the tracks in order of first tick, then of id.
pub(super) fn assemble(rows: &mut Vec<Row>, ids: &[Id], tick_rate: u32) -> Result<Vec<Track>> {
    let id = |row: &Row| &*ids[row.id as usize];
    let instant = |row: &Row| (row.id, row.time_ns);
    rows.sort_unstable_by_key(|row| (instant(row), row.line));
    let clashes = |[a, b]: &&[Row; 2]| instant(a) == instant(b) && a.position != b.position;
    if let Some([a, b]) = rows.array_windows().filter(clashes).min_by_key(|[_, b]| b.line) {
        bail!(
            "line {}: id {} has a different position for the same time on line {}; remove one of the two rows",
            b.line,
            excerpt(id(b)),
            a.line
        );
    }
    rows.dedup_by_key(|row| instant(row));
    rows.shrink_to_fit();

    let mut tracks = Vec::with_capacity(ids.len());
    let mut start = 0;
    for own in rows.chunk_by(|a, b| a.id == b.id) {
        if let [only] = own
            && is_summary_label(id(only))
        {
            let id = excerpt(id(only));
            bail!(
                "line {}: the only row of id {id} looks like a summary; remove it or rename the id",
                only.line
            );
        }
        let span = span(own[0].time_ns, own[own.len() - 1].time_ns, tick_rate);
        tracks.push(Track { span, rows: start..start + own.len() });
        start += own.len();
    }
    // Shorter ids go first, which puts whole numbers in their natural order. A letter of a code page counts as
    // the two bytes that it has in UTF-8, so that the order is the same in both.
    tracks.sort_unstable_by_key(|track| {
        let id = id(&rows[track.rows.start]);
        let length: usize =
            id.utf8_chunks().map(|chunk| chunk.valid().len() + 2 * chunk.invalid().len()).sum();
        (track.span.start, length, id)
    });
    Ok(tracks)
}

fn is_summary_label(id: &[u8]) -> bool {
    SUMMARY_LABELS.contains(&String::from_utf8_lossy(id).trim_end_matches(':').to_ascii_lowercase().as_str())
}

fn span(first_ns: i64, last_ns: i64, tick_rate: u32) -> Range<u64> {
    let scaled = |time_ns: i64| time_ns.max(0) as u64 * u64::from(tick_rate);
    let tick = SECOND_NS as u64;
    let covered = scaled(first_ns - SLACK_NS).div_ceil(tick)..scaled(last_ns + SLACK_NS) / tick + 1;
    if covered.is_empty() {
        let nearest = (scaled(first_ns.midpoint(last_ns)) + tick / 2) / tick;
        return nearest..nearest + 1;
    }
    covered
}

impl Track {
    /// `rows` and `tick_rate` are those that `assemble` made this track from.
    pub(super) fn position(&self, rows: &[Row], tick: u64, tick_rate: u32) -> Option<[f64; 3]> {
        if !self.span.contains(&tick) {
            return None;
        }
        let rows = &rows[self.rows.clone()];
        let rate = i64::from(tick_rate);
        let (now, slack) = (tick as i64 * SECOND_NS, SLACK_NS * rate);
        let reached = rows.partition_point(|row| row.time_ns * rate <= now + slack);
        let Some(from) = rows[..reached].last() else { return Some(rows[0].position) };
        let elapsed = now - from.time_ns * rate;
        Some(match rows.get(reached) {
            Some(to) if elapsed > slack && is_continuous(from, to) => {
                let fraction = elapsed as f64 / ((to.time_ns - from.time_ns) * rate) as f64;
                let (from, to) = (from.position, to.position);
                [0, 1, 2].map(|axis| from[axis] + (to[axis] - from[axis]) * fraction)
            }
            _ => from.position,
        })
    }
}

fn is_continuous(from: &Row, to: &Row) -> bool {
    let gap_ns = to.time_ns - from.time_ns;
    let [x, y, z] = [0, 1, 2].map(|axis| to.position[axis] - from.position[axis]);
    let step_m = (x * x + y * y + z * z).sqrt();
    let reach_m = JUMP_M_PER_S * (gap_ns + SLACK_NS) as f64 / SECOND_NS as f64;
    gap_ns <= MAX_GAP_NS + SLACK_NS && step_m <= reach_m.max(JUMP_M + SLACK_M)
}
