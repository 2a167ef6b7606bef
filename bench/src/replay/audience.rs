//! The client that starts the playback, and compares all that it decodes with the recording.

use super::game::{Play, Track};
use crate::Recording;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use worldmesh_client::{Behaviour, Change, Client, InputError, Seen};
use worldmesh_model::Grid;
use worldmesh_model::prelude::*;

/// How far ahead the start is set, so that the director hears of it in time even under heavy loss.
const LEAD_S: f64 = 2.0;
/// How long after the end the last leaves may take to arrive.
const TAIL_S: f64 = 10.0;

/// What the client has made of the recording so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    /// The recording's ticks that have passed.
    pub ticks: u64,
    /// Whether the recording is over, and the view is empty or has had time to be.
    pub finished: bool,
    /// The tracks that were seen.
    pub entities: u64,
    /// The entity-ticks whose exact state was held.
    pub held: u64,
    /// Tracks that entered the view again, under any id.
    pub duplicated: u64,
    /// Samples from outside their track's life, and entities still in view at the end.
    pub ghosts: u64,
    /// The largest error of any sample along any axis.
    pub max_error_m: f64,
}

/// The watcher's behaviour. Clones share one score.
#[derive(Clone)]
pub struct Audience(Arc<Mutex<Tally>>);

struct Tally {
    recording: Arc<Recording>,
    grid: Grid,
    start: Option<Tick>,
    entered: Vec<bool>,
    /// Each walker in view: its track, and its newest sample's tick in the recording and position.
    view: HashMap<EntityId, (u32, u64, DVec3)>,
    score: Score,
}

impl Audience {
    /// The watcher of `recording`, in a world with these settings.
    pub fn new(recording: &Arc<Recording>, settings: &Settings) -> Self {
        let (recording, entered) = (recording.clone(), vec![false; recording.tracks() as usize]);
        let tally = Tally {
            recording,
            grid: settings.grid(),
            start: None,
            entered,
            view: HashMap::new(),
            score: Score::default(),
        };
        Self(Arc::new(Mutex::new(tally)))
    }

    /// The score so far.
    pub fn score(&self) -> Score {
        self.tally().score
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tally {
    /// Counts the ticks up to `until` for which the walker's newest sample was its exact state.
    fn retire(&mut self, id: EntityId, until: u64) {
        let Some((track, from, position)) = self.view.remove(&id) else { return };
        let quantised = |truth: [f64; 3]| self.grid.position(self.grid.point(truth.into()));
        let exact = (from..until)
            .filter(|tick| self.recording.position(track, *tick).map(quantised) == Some(position));
        self.score.held += exact.count() as u64;
    }

    fn sample(&mut self, seen: Seen<'_>, track: u32, start: Tick, entered: bool) {
        let tick = seen.tick().since(start);
        let Some(truth) = self.recording.position(track, tick).filter(|_| seen.tick() >= start) else {
            self.score.ghosts += 1;
            return;
        };
        if entered && std::mem::replace(&mut self.entered[track as usize], true) {
            self.score.duplicated += 1;
        } else if entered {
            self.score.entities += 1;
        }
        self.score.max_error_m =
            self.score.max_error_m.max((seen.position() - DVec3::from(truth)).abs().max_element());
        self.retire(seen.id(), tick);
        self.view.insert(seen.id(), (track, tick, seen.position()));
    }
}

impl Behaviour for Audience {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let (mut tally, settings) = (self.tally(), client.settings());
        let Some(start) = tally.start else {
            let start = *tally.start.insert(client.tick() + settings.ticks(LEAD_S));
            return client.send_input(&Play(start.0)).map(drop);
        };
        let (ticks, end) = (client.tick().since(start), tally.recording.ticks());
        tally.score.ticks = ticks.min(end);
        if !tally.score.finished
            && ticks > end + settings.ticks(if tally.view.is_empty() { 1.0 } else { TAIL_S })
        {
            tally.score.ghosts += tally.view.len() as u64;
            tally.score.finished = true;
        }
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        let mut tally = self.tally();
        let Some(start) = tally.start else { return Ok(()) };
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                if let Some(track) = seen.get::<Track>() {
                    tally.sample(seen, track.number, start, matches!(change, Change::Entered(_)));
                }
            }
            Change::Left(id, tick) => tally.retire(id, tick.since(start)),
        }
        Ok(())
    }
}
