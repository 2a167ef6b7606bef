//! Prediction: a client takes each step of what it controls at once, and checks the result when the server's arrives.
//!
//! If the two differ, it goes back to the server's state and replays the later inputs. What is shown then fades from
//! the old prediction to the new one, unless the game flagged a teleport.

use std::collections::VecDeque;
use worldmesh_model::{
    Attachment, CLAIM_LANE, Catalog, EntityId, KindId, Part, Pose, Progress, Role, SessionNumber, Tick,
};
use worldmesh_replication::snapshot::Seen;

/// How long a correction takes to fade in.
const SMOOTH_S: f64 = 0.15;
/// An input that the avatar has forwarded, and that its entity has not applied this much later, was lost in a crash.
const LOST_AFTER_S: f64 = 1.0;

/// Moves a component's words a share of the way to another's.
pub(crate) type Blend<'a> = &'a dyn Fn(&mut [u64], &[u64], f32);
/// Moves a component's words on by one input's words.
pub(crate) type Step = Box<dyn Fn(&mut [u64], &[u64]) + Send>;

/// A prediction that turned out to be wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Correction {
    /// The entity that was mispredicted.
    pub entity: EntityId,
    /// The number of the input after which the prediction and the server differed.
    pub input: u32,
    /// How far the correction moved the entity.
    pub distance_m: f64,
}

/// The step by which one type of input moves one component of one kind.
pub(crate) struct StepRule {
    pub(crate) kind: KindId,
    pub(crate) part: usize,
    pub(crate) input: u16,
    pub(crate) step: Step,
}

impl StepRule {
    /// A step that leaves an invalid value is undone, as it is on the server.
    fn apply(&self, part: &Part, state: &mut Vec<u64>, input: &[u64]) {
        let mut next = state.clone();
        (self.step)(&mut next, input);
        if part.record.check(&next).is_ok() {
            *state = next;
        }
    }
}

/// An input whose result the server has not confirmed.
struct PendingInput {
    number: u32,
    /// An index into the predictor's rules.
    rule: usize,
    input: Vec<u64>,
    /// The state that it was predicted to lead to.
    predicted: Vec<u64>,
    /// When the avatar was seen to have forwarded it.
    forwarded_at: Option<Tick>,
}

/// The states before and after the last step. What is shown lies between them.
struct LastStep {
    before: Vec<u64>,
    after: Vec<u64>,
}

impl LastStep {
    fn at_rest(state: &[u64]) -> Self {
        Self { before: state.to_vec(), after: state.to_vec() }
    }

    fn advance(&mut self, rule: &StepRule, part: &Part, input: &[u64]) {
        self.before.clone_from(&self.after);
        rule.apply(part, &mut self.after, input);
    }

    fn interpolate(&self, blend: Blend<'_>, share: f32) -> Vec<u64> {
        let mut words = self.before.clone();
        blend(&mut words, &self.after, share);
        words
    }
}

/// A correction that is fading in.
struct Smoothing {
    /// What would be shown without the correction.
    uncorrected: LastStep,
    elapsed_ticks: f64,
}

/// One predicted component of one entity.
struct Prediction {
    entity: EntityId,
    kind: KindId,
    part: usize,
    /// The last sample from the server.
    lanes: Vec<u32>,
    /// The component in that sample.
    confirmed: Vec<u64>,
    /// The number of the last input that the sample includes.
    applied: u32,
    /// Inputs up to this one may be missing from `pending`, or have been skipped in a recovery.
    unsure_until: u32,
    pending: VecDeque<PendingInput>,
    last_step: LastStep,
    ticks_since_step: f64,
    smoothing: Option<Smoothing>,
}

/// How far a client has come with its inputs.
#[derive(Clone, Copy)]
pub(crate) struct InputProgress {
    /// The session from which they are numbered.
    pub(crate) first_session: SessionNumber,
    /// The last that the avatar was seen to apply or forward.
    pub(crate) applied: u32,
    pub(crate) last_queued: u32,
    /// The tick of the newest snapshot.
    pub(crate) tick: Tick,
}

#[derive(Default)]
pub(crate) struct Predictor {
    rules: Vec<StepRule>,
    predictions: Vec<Prediction>,
    corrections: u64,
    last_correction: Option<Correction>,
}

impl Predictor {
    pub(crate) fn add_rule(&mut self, rule: StepRule) {
        self.rules.push(rule);
    }

    pub(crate) fn corrections(&self) -> u64 {
        self.corrections
    }

    pub(crate) fn last_correction(&self) -> Option<Correction> {
        self.last_correction
    }

    /// Predicts the result of action `number`, which is an input of the type `input_id`.
    pub(crate) fn step(
        &mut self,
        catalog: &Catalog,
        entity: EntityId,
        input_id: u16,
        number: u32,
        input: &[u64],
    ) {
        for prediction in self.predictions.iter_mut().filter(|prediction| prediction.entity == entity) {
            for (index, rule) in self.rules.iter().enumerate() {
                if rule.kind != prediction.kind || rule.part != prediction.part || rule.input != input_id {
                    continue;
                }
                let part = &catalog[rule.kind].parts()[rule.part];
                if let Some(smoothing) = &mut prediction.smoothing {
                    smoothing.uncorrected.advance(rule, part, input);
                }
                prediction.last_step.advance(rule, part, input);
                prediction.pending.push_back(PendingInput {
                    number,
                    rule: index,
                    input: input.to_vec(),
                    predicted: prediction.last_step.after.clone(),
                    forwarded_at: None,
                });
                prediction.ticks_since_step = 0.0;
            }
        }
    }

    pub(crate) fn advance_time(&mut self, catalog: &Catalog, ticks: f64) {
        let fade_ticks = fade_ticks(catalog);
        for prediction in &mut self.predictions {
            prediction.ticks_since_step += ticks;
            if let Some(smoothing) = &mut prediction.smoothing {
                smoothing.elapsed_ticks += ticks;
                if smoothing.elapsed_ticks >= fade_ticks {
                    prediction.smoothing = None;
                }
            }
        }
    }

    /// After a resume, the inputs so far may have been skipped, so a difference is not counted as a correction.
    pub(crate) fn mark_unsure(&mut self, last_queued: u32) {
        for prediction in &mut self.predictions {
            prediction.unsure_until = last_queued + 1;
        }
    }

    /// Stops predicting the entities that `keep` does not pick.
    pub(crate) fn retain(&mut self, keep: impl Fn(EntityId) -> bool) {
        self.predictions.retain(|prediction| keep(prediction.entity));
    }

    /// Stops predicting whatever had this id as another kind.
    pub(crate) fn forget_other_kinds(&mut self, seen: Seen<'_>) {
        self.predictions
            .retain(|prediction| prediction.entity != seen.id() || prediction.kind == seen.kind());
    }

    /// Checks the predictions for a controlled entity against its newest sample, or starts them.
    pub(crate) fn reconcile(&mut self, catalog: &Catalog, seen: Seen<'_>, inputs: InputProgress) {
        for rule in &self.rules {
            if rule.kind == seen.kind() && self.find(seen.id(), rule.part).is_none() {
                self.predictions.push(Prediction::new(catalog, seen, rule.part, inputs));
            }
        }
        for prediction in self.predictions.iter_mut().filter(|prediction| prediction.entity == seen.id()) {
            if let Some(correction) = prediction.reconcile(catalog, &self.rules, seen, inputs) {
                self.corrections += 1;
                self.last_correction = Some(correction);
            }
        }
    }

    fn find(&self, entity: EntityId, part: usize) -> Option<&Prediction> {
        self.predictions.iter().find(|prediction| prediction.entity == entity && prediction.part == part)
    }

    /// The state after the last input that was sent.
    pub(crate) fn latest(&self, entity: EntityId, part: usize) -> Option<&[u64]> {
        self.find(entity, part).map(|prediction| &prediction.last_step.after[..])
    }

    /// What to show now: part of the way through the last step, and part of the way into any correction.
    pub(crate) fn shown(
        &self,
        catalog: &Catalog,
        entity: EntityId,
        part: usize,
        blend: Blend<'_>,
    ) -> Option<Vec<u64>> {
        let prediction = self.find(entity, part)?;
        let step_share = prediction.ticks_since_step.min(1.0) as f32;
        let Some(smoothing) = &prediction.smoothing else {
            return Some(prediction.last_step.interpolate(blend, step_share));
        };
        let mut words = smoothing.uncorrected.interpolate(blend, step_share);
        let corrected = prediction.last_step.interpolate(blend, step_share);
        blend(&mut words, &corrected, (smoothing.elapsed_ticks / fade_ticks(catalog)) as f32);
        Some(words)
    }
}

fn fade_ticks(catalog: &Catalog) -> f64 {
    SMOOTH_S * f64::from(catalog.settings().tick_rate)
}

fn unpack(catalog: &Catalog, seen: Seen<'_>, part: usize) -> Vec<u64> {
    let layout = &catalog[seen.kind()];
    let mut words = vec![0; layout.parts()[part].words.len()];
    layout.view(Role::Autonomous).unpack(part, seen.lanes(), &mut words);
    words
}

impl Prediction {
    fn new(catalog: &Catalog, seen: Seen<'_>, part: usize, inputs: InputProgress) -> Self {
        let state = unpack(catalog, seen, part);
        Self {
            entity: seen.id(),
            kind: seen.kind(),
            part,
            lanes: seen.lanes().to_vec(),
            applied: 0,
            unsure_until: inputs.last_queued + 1,
            pending: VecDeque::new(),
            last_step: LastStep::at_rest(&state),
            confirmed: state,
            ticks_since_step: 0.0,
            smoothing: None,
        }
    }

    fn reconcile(
        &mut self,
        catalog: &Catalog,
        rules: &[StepRule],
        seen: Seen<'_>,
        inputs: InputProgress,
    ) -> Option<Correction> {
        let has_lost_inputs = self.drop_lost_inputs(catalog, inputs);
        let was_recovered = seen.lanes()[CLAIM_LANE] != self.lanes[CLAIM_LANE];
        if was_recovered || has_lost_inputs {
            self.unsure_until = inputs.last_queued + 1;
        }
        if !has_lost_inputs && seen.lanes() == self.lanes {
            return None;
        }

        let layout = &catalog[self.kind];
        let is_attached =
            |lanes| layout.get::<Attachment>(Role::Autonomous, lanes).is_some_and(|it| it.parent.is_some());
        let was_moved_by_server = layout.view(Role::Autonomous).teleported(&self.lanes, seen.lanes())
            || is_attached(&self.lanes)
            || is_attached(seen.lanes());
        let was_sure = self.applied >= self.unsure_until;
        let progress = Progress::of(seen.lanes());
        let applied = if progress.session >= inputs.first_session { progress.applied } else { 0 };
        while let Some(done) = self.pending.pop_front_if(|pending| pending.number <= applied) {
            self.confirmed = done.predicted;
        }
        self.applied = applied;
        self.lanes = seen.lanes().to_vec();
        let predicted = std::mem::replace(&mut self.confirmed, unpack(catalog, seen, self.part));
        if predicted == self.confirmed && !has_lost_inputs {
            return None;
        }

        let part = &layout.parts()[self.part];
        let replayed = self.replay(part, rules);
        let uncorrected = std::mem::replace(&mut self.last_step, replayed);
        if was_moved_by_server {
            self.smoothing = None;
            return None;
        }
        self.start_smoothing(part, uncorrected, fade_ticks(catalog));
        let distance = |pose: &Pose| pose.position(&predicted).distance(pose.position(&self.confirmed));
        let distance_m = layout.pose_in(self.part).map_or(0.0, distance);
        was_sure.then_some(Correction { entity: self.entity, input: applied, distance_m })
    }

    /// Forgets the inputs that will never be applied. Returns whether there were any.
    fn drop_lost_inputs(&mut self, catalog: &Catalog, inputs: InputProgress) -> bool {
        for pending in self.pending.iter_mut().take_while(|pending| pending.number <= inputs.applied) {
            pending.forwarded_at.get_or_insert(inputs.tick);
        }
        let timeout_ticks = catalog.settings().ticks(LOST_AFTER_S);
        let count_before = self.pending.len();
        self.pending
            .retain(|pending| pending.forwarded_at.is_none_or(|at| inputs.tick.since(at) < timeout_ticks));
        self.pending.len() < count_before
    }

    /// Predicts the pending inputs again, from the confirmed state.
    fn replay(&mut self, part: &Part, rules: &[StepRule]) -> LastStep {
        let mut last_step = LastStep::at_rest(&self.confirmed);
        for pending in &mut self.pending {
            last_step.advance(&rules[pending.rule], part, &pending.input);
            pending.predicted.clone_from(&last_step.after);
        }
        last_step
    }

    fn start_smoothing(&mut self, part: &Part, mut uncorrected: LastStep, fade_ticks: f64) {
        // An earlier correction that is still fading in goes on from where it has come to.
        if let Some(mut earlier) = self.smoothing.take() {
            let share = (earlier.elapsed_ticks / fade_ticks) as f32;
            part.record.blend(&mut earlier.uncorrected.before, &uncorrected.before, share);
            part.record.blend(&mut earlier.uncorrected.after, &uncorrected.after, share);
            uncorrected = earlier.uncorrected;
        }
        self.smoothing = Some(Smoothing { uncorrected, elapsed_ticks: 0.0 });
    }
}
