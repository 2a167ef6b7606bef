//! One entity in a scene: the samples around the moment that is shown.

use crate::Seen;
use std::collections::VecDeque;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{KindId, Layout, Role, SpaceId};
use worldmesh_replication::Lanes;

/// The most samples of one entity that wait to be shown.
const MAX_SAMPLES: usize = 64;
/// The most ticks over which a move is spread when samples are scarce.
const MAX_GLIDE: f64 = 45.0;

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) tick: f64,
    pub(super) role: Role,
    pub(super) lanes: Lanes,
    pub(super) space: SpaceId,
    /// Where it is drawn, which is ahead of its lanes while its inputs are late.
    pub(super) position: DVec3,
    /// It says only that the entity left the view.
    pub(super) gone: bool,
}

/// A move whose start was never shown, because its sample came a long time after the last.
#[derive(Clone, Copy, Debug)]
struct Glide {
    from: (f64, DVec3),
    to: (f64, DVec3),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Unborn,
    Visible,
    /// Since this moment.
    Hidden(f64),
}

#[derive(Debug)]
pub(super) struct Actor {
    pub(super) kind: KindId,
    pub(super) phase: Phase,
    /// The one that is shown, and those after it.
    pub(super) samples: VecDeque<Sample>,
    /// The newest sample's own tick, and the ticks between the last two if the entity moved between them.
    pace: (f64, f64),
    glide: Option<Glide>,
    /// The words to show of each predicted part.
    pub(super) predicted: Vec<(usize, Vec<u64>)>,
}

impl Actor {
    pub(super) fn new(kind: KindId) -> Self {
        Self {
            kind,
            phase: Phase::Unborn,
            samples: VecDeque::new(),
            pace: (0.0, 0.0),
            glide: None,
            predicted: Vec::new(),
        }
    }

    /// `moment` is what is being shown.
    pub(super) fn observe(&mut self, seen: Seen<'_>, moment: f64) {
        let (tick, position) = (seen.tick().0 as f64, seen.extrapolated_position());
        let mut sample = Sample {
            tick,
            role: seen.role(),
            lanes: Lanes::from_slice(seen.lanes()),
            space: seen.space(),
            position,
            gone: false,
        };
        // It is back before it was shown to have left.
        self.samples.pop_back_if(|last| last.gone && last.tick > moment && tick - last.tick < 2.0);
        let (gap, earlier_gap, shown) = (tick - self.pace.0, self.pace.1, self.glide_at(moment));
        (self.pace, self.glide) = ((tick, 0.0), self.glide.filter(|glide| glide.to.0 > moment));
        if let Some(last) = self.samples.back_mut() {
            let moved =
                !last.gone && last.position != position && !seen.has_jumped_from(last.role, &last.lanes);
            let span = gap.min(earlier_gap).min(MAX_GLIDE);
            if moved && (self.glide.is_some() || last.tick < moment && moment + span > tick) {
                // With a tick to spare, it is still under way when the next sample comes.
                let from = (moment, shown.unwrap_or(last.position));
                self.glide = Some(Glide { from, to: (tick.max(moment + span + 1.0), position) });
            } else if last.position != position {
                self.glide = None;
            }
            self.pace.1 = if moved { gap } else { 0.0 };
            // It has been shown at rest until now, so that is when it sets out.
            last.tick = last.tick.max(moment.min(tick - 1.0));
            sample.tick = tick.max(last.tick);
        }
        self.push(sample);
    }

    pub(super) fn leave(&mut self, tick: f64) {
        if let Some(last) = self.samples.back() {
            self.push(Sample { tick: tick.max(last.tick), gone: true, ..last.clone() });
        }
    }

    /// Time has gone back to `moment`, after a rollback. Whatever was waiting to be shown is due at once.
    pub(super) fn go_back_to(&mut self, moment: f64) {
        for sample in &mut self.samples {
            sample.tick = sample.tick.min(moment);
        }
        if let Phase::Hidden(since) = &mut self.phase {
            *since = since.min(moment);
        }
        self.pace = (0.0, 0.0);
        self.glide = None;
    }

    fn push(&mut self, sample: Sample) {
        if self.samples.len() == MAX_SAMPLES {
            self.samples.remove(1);
        }
        self.samples.push_back(sample);
    }

    pub(super) fn glide_at(&self, moment: f64) -> Option<DVec3> {
        let Glide { from, to } = self.glide.filter(|glide| glide.to.0 > moment)?;
        Some(from.1.lerp(to.1, ((moment - from.0) / (to.0 - from.0)).max(0.0)))
    }

    /// The sample that is shown, and the next with the share of the way to it, if anything lies between them.
    pub(super) fn between(&self, layout: &Layout, moment: f64) -> (&Sample, Option<(&Sample, f32)>) {
        let from = &self.samples[0];
        let joined = |to: &&Sample| {
            to.role == from.role
                && to.tick > from.tick
                && !layout.view(to.role).jumped(&from.lanes, &to.lanes)
        };
        let to = self.samples.get(1).filter(joined);
        (from, to.map(|to| (to, ((moment - from.tick) / (to.tick - from.tick)).clamp(0.0, 1.0) as f32)))
    }
}
