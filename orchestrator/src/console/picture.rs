//! All that costs something for each cell. It is worked out off the runtime's threads, once for all viewers, and
//! only while there are some.

use crate::{Observation, Warning};
use axum::body::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use tokio::sync::Mutex;
use worldmesh_model::{Cell, SpaceId, ZoneId};
use worldmesh_proto::control::v1::Report;

/// A picture is used for this many times as long as it took, so viewers take at most a tenth of a core.
const REST: u32 = 9;
const PINNED: u32 = 1 << 31;

pub(super) struct Picture {
    pub(super) observation: Arc<Observation>,
    pub(super) warnings: Vec<Warning>,
    /// The occupied cells that the map gives each zone.
    pub(super) cells_of: BTreeMap<ZoneId, u32>,
    /// The entities that each zone owns.
    pub(super) entities_of: BTreeMap<ZoneId, u64>,
    /// The cells that are occupied, listed or pinned, in order. Each is five little-endian words: x, z, its zone
    /// with [`PINNED`], its entities, and its load as a float.
    pub(super) spaces: BTreeMap<SpaceId, Bytes>,
}

impl Picture {
    fn of(observation: Arc<Observation>) -> Self {
        let (demand, map) = (observation.demand(), &observation.map);
        let empty = map.cells.iter().map(|(cell, _)| cell).chain(map.pins.keys()).map(|cell| (*cell, 0, 0.0));
        let mut cells: Vec<(Cell, u32, f64)> =
            demand.iter().map(|at| (at.cell, at.entities, at.cost)).chain(empty).collect();
        // It is stable, so an occupied cell keeps its figures; and it only has three sorted runs to merge.
        cells.sort_by_key(|(cell, ..)| *cell);
        cells.dedup_by_key(|(cell, ..)| *cell);

        let (mut cells_of, mut spaces) = (BTreeMap::new(), BTreeMap::<_, Vec<u8>>::new());
        for (cell, entities, cost) in cells {
            let zone = map.owner(cell).unwrap_or_default();
            *cells_of.entry(zone).or_default() += u32::from(entities > 0);
            let zone = zone.0 | if map.pins.contains_key(&cell) { PINNED } else { 0 };
            let words = [cell.x as u32, cell.z as u32, zone, entities, (cost as f32).to_bits()];
            spaces
                .entry(cell.space)
                .or_default()
                .extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
        }
        let spaces = spaces.into_iter().map(|(space, bytes)| (space, bytes.into())).collect();
        let owned = |report: &Report| report.cells.iter().map(|cell| u64::from(cell.entities)).sum();
        let entities_of = observation.zones().map(|(zone, report)| (zone, owned(report))).collect();
        Self { warnings: observation.warnings_for(&demand), cells_of, entities_of, spaces, observation }
    }
}

/// A picture, and the time before which no other is made.
type Painted = (Arc<Picture>, Instant);

/// Holds the last picture.
#[derive(Default)]
pub(super) struct Easel(Arc<Mutex<Option<Painted>>>);

impl Easel {
    /// A picture of `observation`, or of one a little earlier.
    pub(super) async fn picture(&self, observation: Arc<Observation>) -> Arc<Picture> {
        let mut last = self.0.clone().lock_owned().await;
        if let Some((picture, until)) = &*last
            && (picture.observation.unix >= observation.unix || Instant::now() < *until)
        {
            return picture.clone();
        }
        // The lock goes along, so that callers who hang up cannot start one picture each.
        let paint = move || {
            let (began, picture) = (Instant::now(), Arc::new(Picture::of(observation)));
            *last = Some((picture.clone(), Instant::now() + REST * began.elapsed()));
            picture
        };
        match tokio::task::spawn_blocking(paint).await.map_err(|error| error.try_into_panic()) {
            Ok(picture) => picture,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is stopping, and this task with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
