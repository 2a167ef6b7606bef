//! Movement recordings: CSV files of `t,id,x,y,z` rows, seen as one position per entity per tick.
//!
//! Start at `reader`, which takes a file's `lines`, splits them into `cells`, finds the `header` and fills a
//! `table` with rows. `track` resamples those to ticks. `docs/reference/recordings.md` has the format.
//!
//! What must hold:
//! - The result depends on what the rows say, never on their order or on how the file was saved.
//! - What could be read in two ways is refused, never guessed.
//! - An error is one line: where, what is wrong, and what to do.
//! - Memory grows with the file's rows, not with ticks or copies: positions are computed when asked for.

mod cells;
mod excerpt;
mod header;
mod limits;
mod lines;
mod number;
mod reader;
mod table;
#[cfg(test)]
mod tests;
mod track;

pub use header::UpAxis;

use anyhow::{Result, anyhow, ensure};
use excerpt::path_excerpt;
use limits::{MAX_COORDINATE_M, MAX_ENTITY_TICKS, MAX_TICK_RATE, MAX_TRACKS};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use table::Row;
use track::Track;

/// Heights that vary by less than this standard deviation are plausible as jumps, whatever the other axes do.
const JUMP_SPREAD_M: f64 = 1.0;
/// A recording is flat along an axis if it spreads this many times as far along both of the others.
const FLATNESS: f64 = 4.0;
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
    /// Reads a plain or gzipped CSV file and resamples it to `tick_rate` ticks a second. If `up` is `None` then
    /// y is up, and a file that looks as if z were is refused.
    pub fn read(path: &Path, tick_rate: u32, up: Option<UpAxis>) -> Result<Recording> {
        let name = path_excerpt(path);
        ensure!(!path.is_dir(), "{name}: this is a directory; name a CSV file inside it");
        let file = File::open(path).map_err(lines::unreadable);
        file.and_then(|file| Self::parse(file, tick_rate, up)).map_err(|error| {
            let punctuation = if error.to_string().starts_with("line ") { ',' } else { ':' };
            anyhow!("{name}{punctuation} {error}")
        })
    }

    /// Like [`Recording::read`], for a file's contents.
    pub fn parse(source: impl Read, tick_rate: u32, up: Option<UpAxis>) -> Result<Recording> {
        ensure!(
            (1..=MAX_TICK_RATE).contains(&tick_rate),
            "cannot resample to {tick_rate} ticks a second; choose a tick rate from 1 to {MAX_TICK_RATE}"
        );
        let (mut rows, ids) = reader::read(source, up.unwrap_or(UpAxis::Y))?.finish()?;
        let originals = track::assemble(&mut rows, &ids, tick_rate)?;
        ensure!(
            up.is_some() || !looks_z_up(&rows),
            "x and y cover an area while z hardly varies, so which axis is up? Pass --up z if x and y are the \
             ground, or --up y if y is height"
        );
        let entity_ticks = originals.iter().map(|track| track.span.end - track.span.start).sum();
        ensure!(
            entity_ticks <= MAX_ENTITY_TICKS,
            "there are {entity_ticks} entity-ticks and the limit is {MAX_ENTITY_TICKS}; split the recording"
        );
        let ticks = originals.iter().map(|track| track.span.end).max().unwrap_or(0);
        let mut min = [f64::INFINITY; 3];
        let mut max = [f64::NEG_INFINITY; 3];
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
    pub fn tiled(mut self, copies: u32) -> Result<Recording> {
        ensure!(copies > 0, "cannot tile 0 copies of a recording; ask for at least 1");
        let most = u64::from(MAX_TRACKS / self.tracks()).min(MAX_ENTITY_TICKS / self.entity_ticks);
        ensure!(
            u64::from(copies) <= most,
            "{copies} copies would be more than {MAX_TRACKS} tracks or {MAX_ENTITY_TICKS} entity-ticks; ask for \
             at most {most}"
        );

        let columns = (copies - 1).isqrt() + 1;
        let (min, max) = &mut self.bounds;
        let pitch = [0, 2].map(|axis| max[axis] - min[axis] + TILE_GAP_M);
        max[0] += f64::from(columns - 1) * pitch[0];
        max[2] += f64::from((copies - 1) / columns) * pitch[1];
        ensure!(
            max[0].max(max[2]) <= MAX_COORDINATE_M,
            "{copies} copies would reach more than {} km from the origin; ask for fewer",
            MAX_COORDINATE_M / 1000.0
        );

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

/// Whether x and y look like the ground. Standard deviations decide, so that a ball in the air changes little.
fn looks_z_up(rows: &[Row]) -> bool {
    let [x, y, z] = [0, 1, 2].map(|axis| {
        let values = || rows.iter().map(|row| row.position[axis]);
        let mean = values().sum::<f64>() / rows.len() as f64;
        (values().map(|value| (value - mean).powi(2)).sum::<f64>() / rows.len() as f64).sqrt()
    });
    x.min(y) > JUMP_SPREAD_M.max(FLATNESS * z)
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
