//! Movement recordings: CSV files of `t,id,x,y,z` rows, seen as one position per entity per tick.
//!
//! Reading goes `text` (bytes to lines), `header` (which column is which), `rows` (lines to checked
//! rows, through `cells` and `number`), `track` (rows to ticks). `docs/reference/recordings.md` has the format.
//!
//! What must hold:
//! - The result depends on what the rows say, never on their order or on how the file was saved.
//! - What could be read in two ways is refused, never guessed.
//! - Memory grows with the file's rows, not with ticks or copies: positions are computed when asked for.

mod cells;
mod error;
mod header;
mod limits;
mod number;
mod rows;
#[cfg(test)]
mod tests;
mod text;
mod track;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use error::Cause;
pub use error::RecordingError;
use limits::{MAX_COORDINATE_M, MAX_ENTITY_TICKS, MAX_TICK_RATE, MAX_TRACKS};
use rows::Row;
use track::Track;

/// Keeps the entities on the facing edges of two copies from standing on each other.
const TILE_GAP_M: f64 = 2.0;

/// Recorded movement, resampled to a tick rate. Positions are `[x, y, z]` in metres, with y up.
///
/// A *track* is one id of the file in one copy. Tracks are numbered from 0 in order of first tick, then of
/// id, then of copy. There is always at least one. Tick 0 is the file's earliest time.
#[derive(Clone)]
pub struct Recording {
    tick_rate: u32,
    ticks: u64,
    /// Sorted by id, then by time.
    rows: Vec<Row>,
    /// The tracks of one copy, in the order they are numbered.
    originals: Vec<Track>,
    /// How far each copy is moved along x and z.
    offsets: Vec<[f64; 2]>,
    entity_ticks: u64,
    bounds: ([f64; 3], [f64; 3]),
}

impl Recording {
    /// Reads a plain or gzipped CSV file and resamples it to `tick_rate` ticks a second.
    ///
    /// # Errors
    /// If the file is unreadable, malformed, ambiguous or past a limit. The message names the file.
    pub fn read(path: &Path, tick_rate: u32) -> Result<Recording, RecordingError> {
        let read = || {
            if path.is_dir() {
                return Err(Cause::Directory.into());
            }
            Self::from_source(File::open(path).map_err(Cause::Unreadable)?, tick_rate)
        };
        read().map_err(|error| error.in_file(path))
    }

    /// Like [`Recording::read`], for a file's contents.
    ///
    /// # Errors
    /// If the contents are malformed, ambiguous or past a limit.
    pub fn parse(bytes: &[u8], tick_rate: u32) -> Result<Recording, RecordingError> {
        Self::from_source(bytes, tick_rate)
    }

    fn from_source(source: impl Read, tick_rate: u32) -> Result<Recording, RecordingError> {
        if !(1..=MAX_TICK_RATE).contains(&tick_rate) {
            return Err(Cause::TickRate(tick_rate).into());
        }
        let (mut rows, ids) = rows::read(text::Lines::open(source)?)?;
        let originals = track::assemble(&mut rows, &ids, tick_rate)?;

        let entity_ticks = originals.iter().map(|track| track.span.end - track.span.start).sum();
        if entity_ticks > MAX_ENTITY_TICKS {
            return Err(Cause::TooManyEntityTicks(entity_ticks).into());
        }
        let ticks = originals.iter().map(|track| track.span.end).max().unwrap_or(0);
        let (mut min, mut max) = ([f64::INFINITY; 3], [f64::NEG_INFINITY; 3]);
        for row in &rows {
            for (axis, value) in row.position.into_iter().enumerate() {
                min[axis] = min[axis].min(value);
                max[axis] = max[axis].max(value);
            }
        }
        let offsets = vec![[0.0; 2]];
        Ok(Recording { tick_rate, ticks, rows, originals, offsets, entity_ticks, bounds: (min, max) })
    }

    /// Lays `copies` copies side by side on the ground plane, in a near-square grid with 2 m between their
    /// bounding boxes. The first copy stays where it is, so 1 changes nothing.
    ///
    /// # Errors
    /// If `copies` is 0, or the result is past the limit on tracks, entity-ticks or coordinates.
    pub fn tiled(mut self, copies: u32) -> Result<Recording, RecordingError> {
        if copies == 0 {
            return Err(Cause::NoCopies.into());
        }
        let most = (u64::from(MAX_TRACKS / self.tracks())).min(MAX_ENTITY_TICKS / self.entity_ticks);
        if u64::from(copies) > most {
            return Err(Cause::TooManyCopies { copies, most }.into());
        }

        let columns = (copies - 1).isqrt() + 1;
        let (min, max) = &mut self.bounds;
        let pitch = [0, 2].map(|axis| max[axis] - min[axis] + TILE_GAP_M);
        max[0] += f64::from(columns - 1) * pitch[0];
        max[2] += f64::from((copies - 1) / columns) * pitch[1];
        if max[0].max(max[2]) > MAX_COORDINATE_M {
            return Err(Cause::CopiesTooFar(copies).into());
        }

        self.offsets = (0..copies)
            .map(|copy| [f64::from(copy % columns) * pitch[0], f64::from(copy / columns) * pitch[1]])
            .flat_map(|[x, z]| self.offsets.iter().map(move |inner| [inner[0] + x, inner[1] + z]))
            .collect();
        self.entity_ticks *= u64::from(copies);
        Ok(self)
    }

    /// Ticks a second.
    pub fn tick_rate(&self) -> u32 {
        self.tick_rate
    }

    /// One past the last tick of any track.
    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    /// How many tracks there are, counting every copy.
    pub fn tracks(&self) -> u32 {
        self.originals.len() as u32 * self.copies()
    }

    /// The ticks at which `track` exists. Never empty.
    ///
    /// # Panics
    /// If `track` is not below [`Recording::tracks`].
    pub fn span(&self, track: u32) -> Range<u64> {
        self.originals[(track / self.copies()) as usize].span.clone()
    }

    /// Where `track` is at `tick`, or `None` outside its span or if there is no such track. Costs a binary
    /// search of the track's rows.
    pub fn position(&self, track: u32, tick: u64) -> Option<[f64; 3]> {
        let original = self.originals.get((track / self.copies()) as usize)?;
        let [x, y, z] = original.position(&self.rows, tick, self.tick_rate)?;
        let [dx, dz] = self.offsets[(track % self.copies()) as usize];
        Some([x + dx, y, z + dz])
    }

    /// The lengths of all tracks' spans, added up.
    pub fn entity_ticks(&self) -> u64 {
        self.entity_ticks
    }

    /// The lowest and highest corner of the box around every row of every copy, and so around every position.
    pub fn bounds(&self) -> ([f64; 3], [f64; 3]) {
        self.bounds
    }

    fn copies(&self) -> u32 {
        self.offsets.len() as u32
    }
}

// By hand, because a derived one would print millions of rows.
impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recording")
            .field("tick_rate", &self.tick_rate)
            .field("ticks", &self.ticks)
            .field("tracks", &self.tracks())
            .field("copies", &self.copies())
            .field("bounds", &self.bounds)
            .finish_non_exhaustive()
    }
}
