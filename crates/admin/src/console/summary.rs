//! What the page needs of an observation that takes work for each cell. It is computed off the runtime's threads, once
//! for all viewers, and only while there are some.

use axum::body::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Mutex;
use worldmesh_model::{Cell, SpaceId, ZoneId};
use worldmesh_orchestrator::{Observation, Warning};
use worldmesh_proto::control::v1::Report;

/// A summary is used for this many times as long as it took, so viewers take at most a tenth of a core.
const REUSE_FACTOR: u32 = 9;
const PINNED_BIT: u32 = 1 << 31;

pub(super) struct Summary {
    pub(super) observation: Arc<Observation>,
    pub(super) warnings: Vec<Warning>,
    /// The occupied cells that the map gives each zone.
    pub(super) cells_of: BTreeMap<ZoneId, u32>,
    /// The entities that each zone owns.
    pub(super) entities_of: BTreeMap<ZoneId, u64>,
    /// The cells that are occupied, listed or pinned, in order. Each is five little-endian words: x, z, its zone
    /// with [`PINNED_BIT`], its entities, and its load as a float.
    pub(super) spaces: BTreeMap<SpaceId, Bytes>,
}

impl Summary {
    fn of(observation: Arc<Observation>) -> Self {
        let demand = observation.demand();
        let map = &observation.map;
        let empty = map.cells.iter().map(|(cell, _)| cell).chain(map.pins.keys()).map(|cell| (*cell, 0, 0.0));
        let mut cells: Vec<(Cell, u32, f64)> =
            demand.iter().map(|at| (at.cell, at.entities, at.cost)).chain(empty).collect();
        // The sort is stable, so an occupied cell keeps its load. It has only three sorted runs to merge.
        cells.sort_by_key(|(cell, ..)| *cell);
        cells.dedup_by_key(|(cell, ..)| *cell);

        let mut cells_of = BTreeMap::new();
        let mut spaces = BTreeMap::<_, Vec<u8>>::new();
        for (cell, entities, cost) in cells {
            let zone = map.owner(cell).unwrap_or_default();
            *cells_of.entry(zone).or_default() += u32::from(entities > 0);
            let zone = zone.0 | if map.pins.contains_key(&cell) { PINNED_BIT } else { 0 };
            let words = [cell.x as u32, cell.z as u32, zone, entities, (cost as f32).to_bits()];
            spaces
                .entry(cell.space)
                .or_default()
                .extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
        }
        let spaces = spaces.into_iter().map(|(space, bytes)| (space, bytes.into())).collect();
        let owned = |report: &Report| report.cells.iter().map(|cell| u64::from(cell.entities)).sum();
        let entities_of = observation.zones().map(|(zone, report)| (zone, owned(report))).collect();
        Self { warnings: observation.warnings_with(&demand), cells_of, entities_of, spaces, observation }
    }
}

struct Cached {
    summary: Arc<Summary>,
    /// No other is computed before this.
    fresh_until: Instant,
}

/// Holds the last summary.
#[derive(Default)]
pub(super) struct SummaryCache(Arc<Mutex<Option<Cached>>>);

impl SummaryCache {
    /// A summary of `observation`, or of one a little earlier.
    pub(super) async fn get(&self, observation: Arc<Observation>) -> Arc<Summary> {
        let mut cached = self.0.clone().lock_owned().await;
        if let Some(Cached { summary, fresh_until }) = &*cached
            && (summary.observation.unix >= observation.unix || Instant::now() < *fresh_until)
        {
            return summary.clone();
        }
        // The lock goes along, so that callers who hang up cannot start one computation each.
        let compute = move || {
            let began = Instant::now();
            let summary = Arc::new(Summary::of(observation));
            let fresh_until = Instant::now() + REUSE_FACTOR * began.elapsed();
            *cached = Some(Cached { summary: summary.clone(), fresh_until });
            summary
        };
        match tokio::task::spawn_blocking(compute).await {
            Ok(summary) => summary,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The runtime is stopping, and this task with it.
            Err(_) => std::future::pending().await,
        }
    }
}
