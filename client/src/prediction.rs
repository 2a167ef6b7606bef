//! Prediction: a client takes each step of what it controls at once, and checks the result when the server's arrives.
//!
//! If the two differ, it rolls back to the server's state and replays the later inputs. What is shown then fades from
//! the old course to the new one, unless the game flagged a teleport.

use crate::Seen;
use std::collections::VecDeque;
use worldmesh_model::{
    Attachment, CLAIM_LANE, Catalog, EntityId, KindId, Part, Pose, Progress, Role, SessionNumber, Tick,
};

/// How long a correction takes to fade in.
const SMOOTH_S: f64 = 0.15;
/// An input that the avatar has sent on, and that its entity has not applied this much later, was lost in a crash.
const LOST_AFTER_S: f64 = 1.0;

/// Moves a component's words `share` of the way to another's.
pub(crate) type Blend<'a> = &'a dyn Fn(&mut [u64], &[u64], f32);
pub(crate) type Step = Box<dyn Fn(&mut [u64], &[u64]) + Send>;

/// A prediction that the server did not bear out.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Correction {
    /// The entity.
    pub entity: EntityId,
    /// The number of the input after which the two differed.
    pub input: u32,
    /// How far that moved the entity.
    pub distance_m: f64,
}

pub(crate) struct Rule {
    pub(crate) kind: KindId,
    pub(crate) part: usize,
    pub(crate) input: u16,
    pub(crate) step: Step,
}

impl Rule {
    /// A step that leaves an invalid value is undone, as it is on the server.
    fn apply(&self, part: &Part, state: &mut Vec<u64>, input: &[u64]) {
        let mut next = state.clone();
        (self.step)(&mut next, input);
        if part.record.check(&next).is_ok() {
            *state = next;
        }
    }
}

struct Pending {
    number: u32,
    rule: usize,
    input: Vec<u64>,
    /// What it was predicted to lead to.
    after: Vec<u64>,
    /// When the avatar was seen to have taken it.
    taken: Option<Tick>,
}

/// A state, and the one a step before it.
type Course = [Vec<u64>; 2];

/// One predicted component of one entity.
struct Track {
    entity: EntityId,
    kind: KindId,
    part: usize,
    /// Of the last sample that was taken in.
    lanes: Vec<u32>,
    confirmed: Vec<u64>,
    /// The last input that is in it.
    applied: u32,
    /// Inputs up to this one may be missing from `pending`, or have been skipped in a recovery.
    unsure_until: u32,
    pending: VecDeque<Pending>,
    course: Course,
    /// The ticks since the last step.
    age: f64,
    /// What would be shown but for a correction, and the ticks since that.
    ghost: Option<(Course, f64)>,
}

/// How far a client has come with its inputs.
#[derive(Clone, Copy)]
pub(crate) struct Numbering {
    /// Its first session, from which they count.
    pub(crate) since: SessionNumber,
    /// The last that its avatar was seen to take, and the last that it sent.
    pub(crate) applied: u32,
    pub(crate) sent: u32,
    pub(crate) tick: Tick,
}

#[derive(Default)]
pub(crate) struct Predictor {
    pub(crate) rules: Vec<Rule>,
    tracks: Vec<Track>,
    pub(crate) corrections: (u64, Option<Correction>),
}

impl Predictor {
    pub(crate) fn step(
        &mut self,
        catalog: &Catalog,
        entity: EntityId,
        (input, number): (u16, u32),
        words: &[u64],
    ) {
        for track in self.tracks.iter_mut().filter(|track| track.entity == entity) {
            let fits = |(_, rule): &(usize, &Rule)| {
                (rule.kind, rule.part, rule.input) == (track.kind, track.part, input)
            };
            for (index, rule) in self.rules.iter().enumerate().filter(fits) {
                for [previous, state] in
                    track.ghost.iter_mut().map(|(course, _)| course).chain([&mut track.course])
                {
                    previous.clone_from(state);
                    rule.apply(&catalog[rule.kind].parts()[rule.part], state, words);
                }
                let (input, after) = (words.to_vec(), track.course[1].clone());
                track.pending.push_back(Pending { number, rule: index, input, after, taken: None });
                track.age = 0.0;
            }
        }
    }

    pub(crate) fn advance(&mut self, catalog: &Catalog, ticks: f64) {
        let fade = SMOOTH_S * f64::from(catalog.settings().tick_rate);
        for track in &mut self.tracks {
            track.age += ticks;
            track.ghost.take_if(|(_, age)| {
                *age += ticks;
                *age >= fade
            });
        }
    }

    /// The view is about to be filled afresh.
    pub(crate) fn doubt(&mut self, sent: u32) {
        self.tracks.iter_mut().for_each(|track| track.unsure_until = sent + 1);
    }

    /// Stops predicting the entities that `kept` does not pick.
    pub(crate) fn retain(&mut self, kept: impl Fn(EntityId) -> bool) {
        self.tracks.retain(|track| kept(track.entity));
    }

    /// Stops predicting whatever had this id as another kind.
    pub(crate) fn forget_other_kinds(&mut self, seen: Seen<'_>) {
        self.tracks.retain(|track| track.entity != seen.id() || track.kind == seen.kind());
    }

    /// Takes in the newest sample of a controlled entity.
    pub(crate) fn reconcile(&mut self, catalog: &Catalog, seen: Seen<'_>, numbering: Numbering) {
        for &Rule { kind, part, .. } in self.rules.iter().filter(|rule| rule.kind == seen.kind()) {
            if !self.tracks.iter().any(|track| (track.entity, track.part) == (seen.id(), part)) {
                let state = unpack(catalog, seen, part);
                self.tracks.push(Track {
                    entity: seen.id(),
                    kind,
                    part,
                    lanes: seen.lanes().to_vec(),
                    applied: 0,
                    unsure_until: numbering.sent + 1,
                    pending: VecDeque::new(),
                    course: [state.clone(), state.clone()],
                    confirmed: state,
                    age: 0.0,
                    ghost: None,
                });
            }
        }
        for track in self.tracks.iter_mut().filter(|track| track.entity == seen.id()) {
            if let Some(correction) = track.reconcile(catalog, &self.rules, seen, numbering) {
                self.corrections = (self.corrections.0 + 1, Some(correction));
            }
        }
    }

    fn track(&self, entity: EntityId, part: usize) -> Option<&Track> {
        self.tracks.iter().find(|track| (track.entity, track.part) == (entity, part))
    }

    /// The state after the last input that was sent.
    pub(crate) fn latest(&self, entity: EntityId, part: usize) -> Option<&[u64]> {
        self.track(entity, part).map(|track| &track.course[1][..])
    }

    /// What to show now: between the last two steps, and between the courses before and after a correction.
    pub(crate) fn shown(
        &self,
        catalog: &Catalog,
        entity: EntityId,
        part: usize,
        blend: Blend<'_>,
    ) -> Option<Vec<u64>> {
        let track = self.track(entity, part)?;
        let along = |[previous, state]: &Course| {
            let mut words = previous.clone();
            blend(&mut words, state, track.age.min(1.0) as f32);
            words
        };
        Some(match &track.ghost {
            None => along(&track.course),
            Some((ghost, age)) => {
                let (mut words, fade) = (along(ghost), SMOOTH_S * f64::from(catalog.settings().tick_rate));
                blend(&mut words, &along(&track.course), (age / fade) as f32);
                words
            }
        })
    }
}

fn unpack(catalog: &Catalog, seen: Seen<'_>, part: usize) -> Vec<u64> {
    let layout = &catalog[seen.kind()];
    let mut words = vec![0; layout.parts()[part].words.len()];
    layout.view(Role::Autonomous).unpack(part, seen.lanes(), &mut words);
    words
}

impl Track {
    fn reconcile(
        &mut self,
        catalog: &Catalog,
        rules: &[Rule],
        seen: Seen<'_>,
        numbering: Numbering,
    ) -> Option<Correction> {
        let (layout, progress) = (&catalog[self.kind], Progress::of(seen.lanes()));
        let is_carried =
            |lanes| layout.get::<Attachment>(Role::Autonomous, lanes).is_some_and(|it| it.parent.is_some());
        let (is_lost, recovered) =
            (self.expire(catalog, numbering), seen.lanes()[CLAIM_LANE] != self.lanes[CLAIM_LANE]);
        if recovered || is_lost {
            self.unsure_until = numbering.sent + 1;
        }
        if !is_lost && seen.lanes() == self.lanes {
            return None;
        }
        let placed = layout.view(Role::Autonomous).teleported(&self.lanes, seen.lanes())
            || is_carried(&self.lanes)
            || is_carried(seen.lanes());
        let (applied, was_sure) = (
            if progress.session >= numbering.since { progress.applied } else { 0 },
            self.applied >= self.unsure_until,
        );
        while let Some(done) = self.pending.pop_front_if(|pending| pending.number <= applied) {
            self.confirmed = done.after;
        }
        (self.applied, self.lanes) = (applied, seen.lanes().to_vec());
        let predicted = std::mem::replace(&mut self.confirmed, unpack(catalog, seen, self.part));
        if predicted == self.confirmed && !is_lost {
            return None;
        }
        self.replay(
            &layout.parts()[self.part],
            rules,
            !placed,
            SMOOTH_S * f64::from(catalog.settings().tick_rate),
        );
        let distance = |pose: &Pose| pose.position(&predicted).distance(pose.position(&self.confirmed));
        let distance_m = layout.pose_in(self.part).map_or(0.0, distance);
        (was_sure && !placed).then_some(Correction { entity: self.entity, input: applied, distance_m })
    }

    /// Forgets the inputs that will never be applied. Returns whether there were any.
    fn expire(&mut self, catalog: &Catalog, Numbering { applied, tick, .. }: Numbering) -> bool {
        for pending in self.pending.iter_mut().take_while(|pending| pending.number <= applied) {
            pending.taken.get_or_insert(tick);
        }
        let (patience, before) = (catalog.settings().ticks(LOST_AFTER_S), self.pending.len());
        self.pending.retain(|pending| pending.taken.is_none_or(|taken| tick.since(taken) < patience));
        self.pending.len() < before
    }

    fn replay(&mut self, part: &Part, rules: &[Rule], smooth: bool, fade: f64) {
        let mut course = [self.confirmed.clone(), self.confirmed.clone()];
        for pending in &mut self.pending {
            course[0] = course[1].clone();
            rules[pending.rule].apply(part, &mut course[1], &pending.input);
            pending.after.clone_from(&course[1]);
        }
        let mut old = std::mem::replace(&mut self.course, course);
        // An earlier correction that is still fading in goes on from where it has come to.
        if let Some((mut ghost, age)) = self.ghost.take() {
            ghost
                .iter_mut()
                .zip(&old)
                .for_each(|(from, to)| part.record.blend(from, to, (age / fade) as f32));
            old = ghost;
        }
        self.ghost = smooth.then_some((old, 0.0));
    }
}
