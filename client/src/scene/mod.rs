//! What a player is shown: the view, a short delay behind, smooth between ticks, with callbacks as it changes.
//!
//! Everything happens at the moment that is shown, not when its packet arrives. So a bullet appears, flies and
//! vanishes in step with what it hits.

mod actor;
mod shown;

pub use shown::Shown;

use crate::untyped::unpack;
use crate::{Change, Client};
use actor::{Actor, Phase, Sample};
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::{Catalog, Component, EntityId, Kind, KindId, Layout, Moment, Part, Role};

/// How long an entity that has left the view is hidden before it is despawned.
const HIDE_S: f64 = 1.0;
/// A scene that is this many ticks behind is not being updated, and skips what comes and goes meanwhile.
const NEGLECTED: f64 = 150.0;

type Blend = Box<dyn Fn(&mut [u64], &[u64], f32) + Send>;
type OnLife<T> = Box<dyn FnMut(&mut T, Shown<'_>) + Send>;
type OnChange<T> = Box<dyn FnMut(&mut T, Shown<'_>, [&Sample; 2]) + Send>;

/// What each of a scene's callbacks of that name is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the callbacks say it")]
pub enum Life {
    Spawn,
    Hide,
    Show,
    Despawn,
}

enum Cue {
    Life(Life),
    /// From one sample to another.
    Change(Box<[Sample; 2]>),
}

#[derive(Default)]
struct Stage {
    catalog: Option<Arc<Catalog>>,
    moment: f64,
    actors: BTreeMap<EntityId, Actor>,
    /// By component id.
    blends: BTreeMap<u16, Blend>,
}

impl Stage {
    fn shown(&self, id: EntityId) -> Option<Shown<'_>> {
        let actor = self.actors.get(&id)?;
        Some(Shown { stage: self, layout: &self.catalog.as_ref()?[actor.kind], id, actor })
    }

    fn visible(&self, id: EntityId) -> Option<Shown<'_>> {
        self.shown(id).filter(|shown| shown.actor.phase == Phase::Visible)
    }

    fn blend(&self, part: &Part, from: &mut [u64], to: &[u64], share: f32) {
        match self.blends.get(&part.record.def().id) {
            Some(blend) => blend(from, to, share),
            None => part.record.blend(from, to, share),
        }
    }
}

/// The world as it should be drawn. Its callbacks work on a `T`, such as the game's own ECS.
///
/// Give it every change that the client reports, with [`Self::observe`], and call [`Self::update`] once a frame.
pub struct Scene<T = ()> {
    stage: Stage,
    pub(crate) on_life: Vec<(KindId, Life, OnLife<T>)>,
    /// Each with its component's id.
    on_change: Vec<(u16, OnChange<T>)>,
}

impl<T> Default for Scene<T> {
    fn default() -> Self {
        Self { stage: Stage::default(), on_life: Vec::new(), on_change: Vec::new() }
    }
}

impl<T> Scene<T> {
    /// Shows `C` between two samples with this function, in place of [`blend`](crate::blend). It gets the share of
    /// the way from the first to the second, 0 to 1. [`step`](crate::step) shows each sample as it is.
    pub fn interpolate<C: Component>(&mut self, blend: impl Fn(&C, &C, f32) -> C + Send + 'static) {
        let on_words =
            move |from: &mut [u64], to: &[u64], share| blend(&C::read(from), &C::read(to), share).write(from);
        self.stage.blends.insert(C::ID, Box::new(on_words));
    }

    /// Calls `callback` when a `K` first appears.
    pub fn on_spawn<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_life.push((K::ID, Life::Spawn, Box::new(callback)));
    }

    /// Calls `callback` when a `K` has been despawned or has left the view. Stop drawing it, and keep what it took
    /// to build: it may be back.
    pub fn on_hide<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_life.push((K::ID, Life::Hide, Box::new(callback)));
    }

    /// Calls `callback` when a hidden `K` is back.
    pub fn on_show<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_life.push((K::ID, Life::Show, Box::new(callback)));
    }

    /// Calls `callback` when a `K` has been hidden for a second, and is forgotten.
    pub fn on_despawn<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_life.push((K::ID, Life::Despawn, Box::new(callback)));
    }

    /// Calls `callback` with the old and the new value whenever a spawned entity's `C` changes, comes or goes.
    pub fn on_change<C: Component>(
        &mut self,
        mut callback: impl FnMut(&mut T, Shown<'_>, Option<&C>, Option<&C>) + Send + 'static,
    ) {
        let on_samples = move |state: &mut T, shown: Shown<'_>, samples: [&Sample; 2]| {
            let [old, new] = samples.map(|sample| shown.layout.get::<C>(sample.role, &sample.lanes));
            if old.as_ref().map(worldmesh_model::to_words) != new.as_ref().map(worldmesh_model::to_words) {
                callback(state, shown, old.as_ref(), new.as_ref());
            }
        };
        self.on_change.push((C::ID, Box::new(on_samples)));
    }

    /// [`Self::on_change`] for the component with this id, as words.
    pub(crate) fn on_change_of(
        &mut self,
        component: u16,
        mut callback: impl FnMut(&mut T, Shown<'_>, [Option<Vec<u64>>; 2]) + Send + 'static,
    ) {
        let on_samples = move |state: &mut T, shown: Shown<'_>, samples: [&Sample; 2]| {
            let Some(part) = shown.layout.part(component) else { return };
            let [old, new] = samples.map(|sample| unpack(shown.layout, part, sample.role, &sample.lanes));
            if old != new {
                callback(state, shown, [old, new]);
            }
        };
        self.on_change.push((component, Box::new(on_samples)));
    }

    /// Takes in a change that the client has reported.
    pub fn observe(&mut self, change: Change<'_>) {
        let Stage { actors, moment, .. } = &mut self.stage;
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let actor = actors.entry(seen.id()).or_insert_with(|| Actor::new(seen.kind()));
                // Samples of two kinds cannot be compared, and a gateway may send an id again as anything.
                if actor.kind != seen.kind() {
                    *actor = Actor::new(seen.kind());
                }
                actor.observe(seen, *moment);
            }
            Change::Left(id, tick) => match actors.get_mut(&id) {
                Some(actor) if actor.phase == Phase::Unborn && tick.0 as f64 > *moment + NEGLECTED => {
                    _ = actors.remove(&id)
                }
                Some(actor) => actor.leave(tick.0 as f64),
                None => {}
            },
        }
    }

    /// Moves on to the moment that `client` has come to in its last [`update`](Client::update), and makes the
    /// callbacks that are due.
    pub fn update(&mut self, client: &mut Client, state: &mut T) {
        let (stage, mut cues, catalog) = (&mut self.stage, Vec::new(), client.catalog.clone());
        let (moment, hide_ticks) = (client.clock.moment, HIDE_S * f64::from(catalog.settings().tick_rate));
        client.set_seen(Moment::from_ticks(moment));
        for (id, actor) in &mut stage.actors {
            if moment < stage.moment {
                actor.go_back_to(moment);
            }
            let layout = &catalog[actor.kind];
            let is_watched =
                |samples: [&Sample; 2]| self.on_change.iter().any(|(id, _)| differs(layout, *id, samples));
            advance(actor, (moment, hide_ticks), is_watched, |cue| cues.push((*id, cue)));
            actor.predicted.clear();
        }
        for id in &client.controlled {
            let Some(kind) = stage.actors.get(id).map(|actor| actor.kind) else { continue };
            let predicted = catalog[kind].parts().iter().enumerate().filter_map(|(index, part)| {
                let blend = |from: &mut [u64], to: &[u64], share| stage.blend(part, from, to, share);
                Some((index, client.predictor.shown(&catalog, *id, index, &blend)?))
            });
            let predicted = predicted.collect();
            stage.actors.get_mut(id).expect("it was just found").predicted = predicted;
        }
        (stage.moment, stage.catalog) = (moment, Some(catalog));
        for (id, cue) in cues {
            self.perform(id, &cue, state);
        }
    }

    fn perform(&mut self, id: EntityId, cue: &Cue, state: &mut T) {
        let shown = self.stage.shown(id).expect("a despawn is an entity's last cue");
        match cue {
            Cue::Life(life) => {
                let wanted = self
                    .on_life
                    .iter_mut()
                    .filter(|(kind, wanted, _)| (*kind, wanted) == (shown.actor.kind, life));
                wanted.for_each(|(.., callback)| callback(state, shown));
            }
            Cue::Change(samples) => {
                let wanted = self
                    .on_change
                    .iter_mut()
                    .filter(|(id, _)| differs(shown.layout, *id, samples.each_ref()));
                wanted.for_each(|(_, callback)| callback(state, shown, samples.each_ref()));
            }
        }
        if let Cue::Life(Life::Despawn) = cue {
            self.stage.actors.remove(&id);
        }
    }

    /// The moment that it shows.
    pub fn moment(&self) -> Moment {
        Moment::from_ticks(self.stage.moment)
    }

    /// The entity with this id, or that this field refers to, if it is visible.
    pub fn get(&self, id: impl Into<Option<EntityId>>) -> Option<Shown<'_>> {
        self.stage.visible(id.into()?)
    }

    /// All that is visible, in id order.
    pub fn entities(&self) -> impl Iterator<Item = Shown<'_>> {
        self.stage.actors.keys().filter_map(|id| self.stage.visible(*id))
    }
}

/// Whether a component may differ between two samples.
fn differs(layout: &Layout, component: u16, [a, b]: [&Sample; 2]) -> bool {
    let differs = |part, role: Role| b.role != role || layout.differs(role, part, &a.lanes, &b.lanes);
    layout.part(component).is_some_and(|part| differs(part, a.role))
}

/// Takes an actor through its samples up to `moment`.
fn advance(
    actor: &mut Actor,
    (moment, hide_ticks): (f64, f64),
    is_watched: impl Fn([&Sample; 2]) -> bool,
    mut cue: impl FnMut(Cue),
) {
    if actor.phase == Phase::Unborn && actor.samples[0].tick <= moment {
        actor.phase = Phase::Visible;
        cue(Cue::Life(Life::Spawn));
    }
    while actor.samples.get(1).is_some_and(|next| next.tick <= moment) {
        let (old, new) = (actor.samples.pop_front().expect("there are two"), &actor.samples[0]);
        match (actor.phase, new.gone) {
            (Phase::Visible, true) => {
                actor.phase = Phase::Hidden(moment);
                cue(Cue::Life(Life::Hide));
            }
            (Phase::Hidden(_), false) => {
                actor.phase = Phase::Visible;
                cue(Cue::Life(Life::Show));
            }
            _ => {}
        }
        if is_watched([&old, new]) {
            cue(Cue::Change([old, new.clone()].into()));
        }
    }
    if matches!(actor.phase, Phase::Hidden(since) if moment >= since + hide_ticks) && actor.samples.len() == 1
    {
        cue(Cue::Life(Life::Despawn));
    }
}
