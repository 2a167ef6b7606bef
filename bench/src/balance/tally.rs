//! Keeps the score of one placement through one scenario.

use super::scenarios::Scenario;
use serde::Serialize;

/// A world has settled once its busiest zone is within this of the best possible.
const SETTLED: f64 = 1.1;

/// How one placement did in one scenario. `docs/reference/commands.md` defines each figure.
#[derive(Clone, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the fields are the documented JSON keys")]
pub struct Score {
    pub scenario: &'static str,
    pub placement: &'static str,
    pub imbalance: f64,
    pub worst_imbalance: f64,
    pub floor: f64,
    pub mirrors_per_entity: f64,
    pub moves: u64,
    pub late_moves: u64,
    pub moved_entities: u64,
    pub settle_s: Option<f64>,
}

pub(super) struct Tally<'a> {
    scenario: &'a Scenario,
    /// Its means are sums until the end.
    score: Score,
    steps: f64,
    phase: Option<u32>,
    /// Since when it has been unsettled after a sudden change.
    unsettled: Option<f64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(scenario: &'a Scenario, placement: &'static str) -> Self {
        let score = Score { scenario: scenario.name(), placement, settle_s: Some(0.0), ..Score::default() };
        Self { scenario, score, steps: 0.0, phase: None, unsettled: None }
    }

    /// Takes in one step: each zone's entities, how many zones share them, the fullest cell's, and all mirrors.
    pub(super) fn loads(
        &mut self,
        now_s: f64,
        loads: impl Iterator<Item = f64>,
        zones: usize,
        largest: f64,
        mirrors: f64,
    ) {
        let (total, busiest) = loads.fold((0.0, 0.0), |(total, most), load| (total + load, load.max(most)));
        let (score, mean) = (&mut self.score, total / zones as f64);
        let (imbalance, floor) = (busiest / mean, (largest / mean).max(1.0));
        self.steps += 1.0;
        score.imbalance += imbalance;
        score.worst_imbalance = score.worst_imbalance.max(imbalance);
        score.floor += floor;
        score.mirrors_per_entity += mirrors / total;
        let is_sudden = self.phase.replace(self.scenario.phase(now_s)) != self.phase;
        if is_sudden && self.unsettled.replace(now_s).is_some() {
            score.settle_s = None;
        }
        if let Some(since) = self.unsettled.take_if(|_| imbalance <= SETTLED * floor) {
            score.settle_s = score.settle_s.map(|longest| longest.max(now_s - since));
        }
    }

    pub(super) fn moves(&mut self, now_s: f64, cells: u64, entities: u64) {
        self.score.moves += cells;
        self.score.late_moves += if now_s >= self.scenario.seconds() / 2.0 { cells } else { 0 };
        self.score.moved_entities += entities;
    }

    pub(super) fn finish(self) -> Score {
        let Self { score, steps, unsettled, .. } = self;
        Score {
            imbalance: score.imbalance / steps,
            floor: score.floor / steps,
            mirrors_per_entity: score.mirrors_per_entity / steps,
            settle_s: score.settle_s.filter(|_| unsettled.is_none()),
            ..score
        }
    }
}
