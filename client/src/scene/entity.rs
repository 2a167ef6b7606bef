//! One entity in a scene: the samples around the moment that is shown.

use std::collections::VecDeque;
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{KindId, Layout, Role, SpaceId};
use worldmesh_replication::Lanes;
use worldmesh_replication::snapshot::Seen;

/// The most samples of one entity that wait to be shown.
const MAX_SAMPLES: usize = 64;
/// The most ticks over which a move is spread when samples are scarce.
const LONGEST_CATCH_UP_TICKS: f64 = 45.0;

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) tick: f64,
    pub(super) role: Role,
    pub(super) lanes: Lanes,
    pub(super) space: SpaceId,
    /// Where it is drawn, which is ahead of its lanes while its inputs are late.
    pub(super) position: DVec3,
    /// Whether this only marks the tick at which the entity left the view.
    pub(super) has_left: bool,
}

/// A part of a sample, if it is there, with hidden fields as zeros.
pub fn unpack(layout: &Layout, part: usize, role: Role, lanes: &[u32]) -> Option<Vec<u64>> {
    let view = layout.view(role);
    if !view.shows(part, lanes) {
        return None;
    }
    let mut words = vec![0; layout.parts()[part].record.words()];
    view.unpack(part, lanes, &mut words);
    Some(words)
}

/// A smooth move to a sample that came too long after the last one to be interpolated from it.
#[derive(Clone, Copy, Debug)]
struct CatchUp {
    start_tick: f64,
    start: DVec3,
    end_tick: f64,
    end: DVec3,
}

/// The stages of an entity's life in a scene, each of which has a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the scene's callbacks describe them")]
pub enum Lifecycle {
    Spawn,
    Hide,
    Show,
    Despawn,
}

/// Something that has happened to an entity, for which callbacks are due.
pub(super) enum SceneEvent {
    Lifecycle(Lifecycle),
    Change(Box<SampleChange>),
}

pub(super) struct SampleChange {
    pub(super) old: Sample,
    pub(super) new: Sample,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Visibility {
    NotYetSpawned,
    Visible,
    /// Since this moment.
    Hidden(f64),
}

#[derive(Debug)]
pub(super) struct SceneEntity {
    pub(super) kind: KindId,
    pub(super) visibility: Visibility,
    /// The one that is shown, and those after it.
    pub(super) samples: VecDeque<Sample>,
    /// The tick that the newest sample came with.
    newest_tick: f64,
    /// The ticks between the last two samples, or 0 if the entity did not move between them.
    last_gap: f64,
    catch_up: Option<CatchUp>,
    /// The words to show of each predicted part.
    pub(super) predicted: Vec<(usize, Vec<u64>)>,
}

impl SceneEntity {
    pub(super) fn new(kind: KindId) -> Self {
        Self {
            kind,
            visibility: Visibility::NotYetSpawned,
            samples: VecDeque::new(),
            newest_tick: 0.0,
            last_gap: 0.0,
            catch_up: None,
            predicted: Vec::new(),
        }
    }

    /// `moment` is what is being shown.
    pub(super) fn observe(&mut self, seen: Seen<'_>, moment: f64) {
        let tick = seen.tick().0 as f64;
        let position = seen.extrapolated_position();
        let mut sample = Sample {
            tick,
            role: seen.role(),
            lanes: Lanes::from_slice(seen.lanes()),
            space: seen.space(),
            position,
            has_left: false,
        };
        // It is back before it was shown to have left.
        self.samples.pop_back_if(|last| last.has_left && last.tick > moment && tick - last.tick < 2.0);
        let gap = tick - self.newest_tick;
        let earlier_gap = self.last_gap;
        let shown = self.catch_up_position(moment);
        self.newest_tick = tick;
        self.last_gap = 0.0;
        self.catch_up = self.catch_up.filter(|catch_up| catch_up.end_tick > moment);
        if let Some(last) = self.samples.back_mut() {
            let moved =
                !last.has_left && last.position != position && !seen.has_jumped_from(last.role, &last.lanes);
            let span = gap.min(earlier_gap).min(LONGEST_CATCH_UP_TICKS);
            if moved && (self.catch_up.is_some() || last.tick < moment && moment + span > tick) {
                // With a tick to spare, it is still under way when the next sample comes.
                self.catch_up = Some(CatchUp {
                    start_tick: moment,
                    start: shown.unwrap_or(last.position),
                    end_tick: tick.max(moment + span + 1.0),
                    end: position,
                });
            } else if last.position != position {
                self.catch_up = None;
            }
            self.last_gap = if moved { gap } else { 0.0 };
            // It has been shown at rest until now, so that is when it sets out.
            last.tick = last.tick.max(moment.min(tick - 1.0));
            sample.tick = tick.max(last.tick);
        }
        self.push(sample);
    }

    pub(super) fn leave(&mut self, tick: f64) {
        if let Some(last) = self.samples.back() {
            self.push(Sample { tick: tick.max(last.tick), has_left: true, ..last.clone() });
        }
    }

    /// Time has gone back to `moment`, after a rollback. Whatever was waiting to be shown is due at once.
    pub(super) fn go_back_to(&mut self, moment: f64) {
        for sample in &mut self.samples {
            sample.tick = sample.tick.min(moment);
        }
        if let Visibility::Hidden(since) = &mut self.visibility {
            *since = since.min(moment);
        }
        self.newest_tick = 0.0;
        self.last_gap = 0.0;
        self.catch_up = None;
    }

    /// Moves through the samples up to `moment`, and reports what happens. Only changes that `is_watched` are reported.
    pub(super) fn advance(
        &mut self,
        moment: f64,
        hide_ticks: f64,
        is_watched: impl Fn(&Sample, &Sample) -> bool,
        mut report: impl FnMut(SceneEvent),
    ) {
        if self.visibility == Visibility::NotYetSpawned && self.samples[0].tick <= moment {
            self.visibility = Visibility::Visible;
            report(SceneEvent::Lifecycle(Lifecycle::Spawn));
        }
        while self.samples.get(1).is_some_and(|next| next.tick <= moment) {
            let old = self.samples.pop_front().expect("there are two");
            let new = &self.samples[0];
            match self.visibility {
                Visibility::Visible if new.has_left => {
                    self.visibility = Visibility::Hidden(moment);
                    report(SceneEvent::Lifecycle(Lifecycle::Hide));
                }
                Visibility::Hidden(_) if !new.has_left => {
                    self.visibility = Visibility::Visible;
                    report(SceneEvent::Lifecycle(Lifecycle::Show));
                }
                _ => {}
            }
            if is_watched(&old, new) {
                report(SceneEvent::Change(Box::new(SampleChange { old, new: new.clone() })));
            }
        }
        if let Visibility::Hidden(since) = self.visibility
            && moment >= since + hide_ticks
            && self.samples.len() == 1
        {
            report(SceneEvent::Lifecycle(Lifecycle::Despawn));
        }
    }

    fn push(&mut self, sample: Sample) {
        if self.samples.len() == MAX_SAMPLES {
            self.samples.remove(1);
        }
        self.samples.push_back(sample);
    }

    pub(super) fn catch_up_position(&self, moment: f64) -> Option<DVec3> {
        let CatchUp { start_tick, start, end_tick, end } =
            self.catch_up.filter(|catch_up| catch_up.end_tick > moment)?;
        Some(start.lerp(end, ((moment - start_tick) / (end_tick - start_tick)).max(0.0)))
    }

    /// The sample that is shown, and the next with the share of the way to it, if anything lies between them.
    pub(super) fn between(&self, layout: &Layout, moment: f64) -> (&Sample, Option<(&Sample, f32)>) {
        let from = &self.samples[0];
        let is_continuous = |to: &&Sample| {
            to.role == from.role
                && to.tick > from.tick
                && !layout.view(to.role).jumped(&from.lanes, &to.lanes)
        };
        let to = self.samples.get(1).filter(is_continuous);
        (from, to.map(|to| (to, ((moment - from.tick) / (to.tick - from.tick)).clamp(0.0, 1.0) as f32)))
    }
}
