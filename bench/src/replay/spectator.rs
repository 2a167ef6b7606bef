//! The client that starts the playback, and compares all that it decodes with the recording.

use super::game::{Play, Track};
use crate::Recording;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use worldmesh_client::{Behaviour, Change, Client, InputError, Seen};
use worldmesh_model::Grid;
use worldmesh_model::prelude::*;

/// How far ahead the start is set, so that the input arrives in time even under heavy loss.
const LEAD_S: f64 = 2.0;
/// How long after the end the last leaves may take to arrive.
const TAIL_S: f64 = 10.0;

/// How well what the client has seen so far matches the recording.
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

/// The client's behaviour. Clones share one score.
#[derive(Clone)]
pub struct Spectator(Arc<Mutex<Tally>>);

struct Tally {
    recording: Arc<Recording>,
    grid: Grid,
    start: Option<Tick>,
    /// For each track, whether it has been in view.
    entered: Vec<bool>,
    /// The newest sample of each walker in view.
    view: HashMap<EntityId, Sample>,
    score: Score,
}

struct Sample {
    track: u32,
    /// Counted from the recording's start.
    tick: u64,
    position: DVec3,
}

impl Spectator {
    /// A spectator of `recording`, in a world with these settings.
    pub fn new(recording: &Arc<Recording>, settings: &Settings) -> Self {
        let tally = Tally {
            recording: recording.clone(),
            grid: settings.grid(),
            start: None,
            entered: vec![false; recording.tracks() as usize],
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
    fn close_sample(&mut self, id: EntityId, until: u64) {
        let Some(Sample { track, tick: from, position }) = self.view.remove(&id) else { return };
        let quantised = |truth: [f64; 3]| self.grid.position(self.grid.point(truth.into()));
        let exact = (from..until)
            .filter(|tick| self.recording.position(track, *tick).map(quantised) == Some(position));
        self.score.held += exact.count() as u64;
    }

    fn add_sample(&mut self, seen: Seen<'_>, track: u32, start: Tick, entered: bool) {
        let tick = seen.tick().since(start);
        let Some(truth) = self.recording.position(track, tick).filter(|_| seen.tick() >= start) else {
            self.score.ghosts += 1;
            return;
        };
        if entered {
            if self.entered[track as usize] {
                self.score.duplicated += 1;
            } else {
                self.score.entities += 1;
            }
            self.entered[track as usize] = true;
        }
        self.score.max_error_m =
            self.score.max_error_m.max((seen.position() - DVec3::from(truth)).abs().max_element());
        self.close_sample(seen.id(), tick);
        self.view.insert(seen.id(), Sample { track, tick, position: seen.position() });
    }
}

impl Behaviour for Spectator {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let mut tally = self.tally();
        let settings = client.settings();
        let Some(start) = tally.start else {
            let start = *tally.start.insert(client.tick() + settings.ticks(LEAD_S));
            return client.send_input(&Play(start.0)).map(drop);
        };
        let ticks = client.tick().since(start);
        let end = tally.recording.ticks();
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
                    tally.add_sample(seen, track.number, start, matches!(change, Change::Entered(_)));
                }
            }
            Change::Left(id, tick) => tally.close_sample(id, tick.since(start)),
        }
        Ok(())
    }
}
