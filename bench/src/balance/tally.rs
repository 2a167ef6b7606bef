//! Keeps the score of one placement through one scenario.

use super::scenarios::Scenario;
use serde::Serialize;

/// A world has settled once its busiest zone is within this of the best possible.
const SETTLED: f64 = 1.1;

/// How one placement did in one scenario. `docs/reference/commands.md` defines each key.
#[derive(Clone, Debug, Default, Serialize)]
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
    rounds: f64,
    phase: Option<u32>,
    /// Since when it has been unsettled after a sudden change.
    unsettled: Option<f64>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(scenario: &'a Scenario, placement: &'static str) -> Self {
        let score = Score { scenario: scenario.name(), placement, settle_s: Some(0.0), ..Score::default() };
        Self { scenario, score, rounds: 0.0, phase: None, unsettled: None }
    }

    /// Takes in one round: each zone's entities, how many zones share them, the fullest cell's, and all mirrors.
    pub(super) fn loads(
        &mut self,
        now_s: f64,
        loads: impl Iterator<Item = f64>,
        zones: usize,
        largest: f64,
        mirrors: f64,
    ) {
        let (total, busiest) = loads.fold((0.0, 0.0), |(total, most), load| (total + load, load.max(most)));
        let mean = total / zones as f64;
        let imbalance = busiest / mean;
        let floor = (largest / mean).max(1.0);
        let score = &mut self.score;
        self.rounds += 1.0;
        score.imbalance += imbalance;
        score.worst_imbalance = score.worst_imbalance.max(imbalance);
        score.floor += floor;
        score.mirrors_per_entity += mirrors / total;
        let phase = Some(self.scenario.phase(now_s));
        if phase != self.phase {
            if self.unsettled.is_some() {
                score.settle_s = None;
            }
            self.phase = phase;
            self.unsettled = Some(now_s);
        }
        if let Some(since) = self.unsettled.take_if(|_| imbalance <= SETTLED * floor) {
            score.settle_s = score.settle_s.map(|longest| longest.max(now_s - since));
        }
    }

    pub(super) fn moves(&mut self, now_s: f64, cells: u64, entities: u64) {
        self.score.moves += cells;
        if now_s >= self.scenario.seconds() / 2.0 {
            self.score.late_moves += cells;
        }
        self.score.moved_entities += entities;
    }

    pub(super) fn finish(self) -> Score {
        let Self { score, rounds, unsettled, .. } = self;
        Score {
            imbalance: score.imbalance / rounds,
            floor: score.floor / rounds,
            mirrors_per_entity: score.mirrors_per_entity / rounds,
            settle_s: score.settle_s.filter(|_| unsettled.is_none()),
            ..score
        }
    }
}
