//! What a player is shown: the view, a short delay behind, smooth between ticks, with callbacks as it changes.
//!
//! Everything happens at the moment that is shown, not when its packet arrives. So a bullet appears, flies and
//! vanishes in step with what it hits.

mod entity;
mod shown;

pub use entity::{Lifecycle, unpack};
pub use shown::Shown;

use crate::client::Client;
use entity::{Sample, SampleChange, SceneEntity, SceneEvent, Visibility};
use shown::SceneState;
use worldmesh_model::{Component, EntityId, Kind, KindId, Layout, Moment, to_words};
use worldmesh_replication::snapshot::Change;

/// How long an entity that has left the view is hidden before it is despawned.
const HIDE_S: f64 = 1.0;
/// A scene that is this many ticks behind is not being updated, and skips what comes and goes meanwhile.
const STALE_TICKS: f64 = 150.0;

type LifecycleCallback<T> = Box<dyn FnMut(&mut T, Shown<'_>) + Send>;
type ChangeCallback<T> = Box<dyn FnMut(&mut T, Shown<'_>, &SampleChange) + Send>;

/// The world as it should be drawn. Its callbacks work on a `T`, such as the game's own ECS.
///
/// Give it every change that the client reports, with [`Self::observe`], and call [`Self::update`] once a frame.
pub struct Scene<T = ()> {
    state: SceneState,
    lifecycle_callbacks: Vec<(KindId, Lifecycle, LifecycleCallback<T>)>,
    /// Each with its component's id.
    change_callbacks: Vec<(u16, ChangeCallback<T>)>,
}

impl<T> Default for Scene<T> {
    fn default() -> Self {
        Self { state: SceneState::default(), lifecycle_callbacks: Vec::new(), change_callbacks: Vec::new() }
    }
}

impl<T> Scene<T> {
    /// Shows `C` between two samples with this function, in place of [`blend`](crate::blend). It gets the share of
    /// the way from the first to the second, 0 to 1. [`step`](crate::step) shows each sample as it is.
    pub fn interpolate<C: Component>(&mut self, blend: impl Fn(&C, &C, f32) -> C + Send + 'static) {
        let on_words =
            move |from: &mut [u64], to: &[u64], share| blend(&C::read(from), &C::read(to), share).write(from);
        self.state.blends.insert(C::ID, Box::new(on_words));
    }

    /// Calls `callback` when a `K` first appears.
    pub fn on_spawn<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_lifecycle(K::ID, Lifecycle::Spawn, callback);
    }

    /// Calls `callback` when a `K` has been despawned or has left the view. Stop drawing it, and keep what it took
    /// to build: it may be back.
    pub fn on_hide<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_lifecycle(K::ID, Lifecycle::Hide, callback);
    }

    /// Calls `callback` when a hidden `K` is back.
    pub fn on_show<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_lifecycle(K::ID, Lifecycle::Show, callback);
    }

    /// Calls `callback` when a `K` has been hidden for a second, and is forgotten.
    pub fn on_despawn<K: Kind>(&mut self, callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static) {
        self.on_lifecycle(K::ID, Lifecycle::Despawn, callback);
    }

    pub(crate) fn on_lifecycle(
        &mut self,
        kind: KindId,
        lifecycle: Lifecycle,
        callback: impl FnMut(&mut T, Shown<'_>) + Send + 'static,
    ) {
        self.lifecycle_callbacks.push((kind, lifecycle, Box::new(callback)));
    }

    /// Calls `callback` with the old and the new value whenever a spawned entity's `C` changes, comes or goes.
    pub fn on_change<C: Component>(
        &mut self,
        mut callback: impl FnMut(&mut T, Shown<'_>, Option<&C>, Option<&C>) + Send + 'static,
    ) {
        let on_samples = move |target: &mut T, shown: Shown<'_>, change: &SampleChange| {
            let old = shown.layout.get::<C>(change.old.role, &change.old.lanes);
            let new = shown.layout.get::<C>(change.new.role, &change.new.lanes);
            if old.as_ref().map(to_words) != new.as_ref().map(to_words) {
                callback(target, shown, old.as_ref(), new.as_ref());
            }
        };
        self.change_callbacks.push((C::ID, Box::new(on_samples)));
    }

    /// [`Self::on_change`] for the component with this id, as words.
    pub(crate) fn on_change_of(
        &mut self,
        component: u16,
        mut callback: impl FnMut(&mut T, Shown<'_>, Option<Vec<u64>>, Option<Vec<u64>>) + Send + 'static,
    ) {
        let on_samples = move |target: &mut T, shown: Shown<'_>, change: &SampleChange| {
            let Some(part) = shown.layout.part(component) else { return };
            let old = unpack(shown.layout, part, change.old.role, &change.old.lanes);
            let new = unpack(shown.layout, part, change.new.role, &change.new.lanes);
            if old != new {
                callback(target, shown, old, new);
            }
        };
        self.change_callbacks.push((component, Box::new(on_samples)));
    }

    /// Takes in a change that the client has reported.
    pub fn observe(&mut self, change: Change<'_>) {
        let SceneState { entities, moment, .. } = &mut self.state;
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let entity = entities.entry(seen.id()).or_insert_with(|| SceneEntity::new(seen.kind()));
                // Samples of two kinds cannot be compared, and a gateway may send an id again as anything.
                if entity.kind != seen.kind() {
                    *entity = SceneEntity::new(seen.kind());
                }
                entity.observe(seen, *moment);
            }
            Change::Left(id, tick) => {
                let Some(entity) = entities.get_mut(&id) else { return };
                let tick = tick.0 as f64;
                if entity.visibility == Visibility::NotYetSpawned && tick > *moment + STALE_TICKS {
                    entities.remove(&id);
                } else {
                    entity.leave(tick);
                }
            }
        }
    }

    /// Moves on to the moment that `client` has come to in its last [`update`](Client::update), and makes the
    /// callbacks that are due.
    pub fn update(&mut self, client: &mut Client, state: &mut T) {
        let catalog = client.catalog().clone();
        let moment = client.shown_ticks();
        let hide_ticks = HIDE_S * f64::from(catalog.settings().tick_rate);
        client.set_seen(Moment::from_ticks(moment));

        let mut events = Vec::new();
        for (id, entity) in &mut self.state.entities {
            if moment < self.state.moment {
                entity.go_back_to(moment);
            }
            let layout = &catalog[entity.kind];
            let is_watched = |old: &Sample, new: &Sample| {
                self.change_callbacks.iter().any(|(component, _)| may_differ(layout, *component, old, new))
            };
            entity.advance(moment, hide_ticks, is_watched, |event| events.push((*id, event)));
            entity.predicted.clear();
        }
        self.copy_predictions(client);
        self.state.moment = moment;
        self.state.catalog = Some(catalog);
        for (id, event) in events {
            self.run_callbacks(id, &event, state);
        }
    }

    /// Has the entities that `client` controls shown as it predicts them.
    fn copy_predictions(&mut self, client: &Client) {
        let catalog = client.catalog();
        for id in client.controlled_ids() {
            let Some(entity) = self.state.entities.get(id) else { continue };
            let mut predicted = Vec::new();
            for (index, part) in catalog[entity.kind].parts().iter().enumerate() {
                let blend = |from: &mut [u64], to: &[u64], share| self.state.blend(part, from, to, share);
                if let Some(words) = client.predictor().shown(catalog, *id, index, &blend) {
                    predicted.push((index, words));
                }
            }
            self.state.entities.get_mut(id).expect("it was just found").predicted = predicted;
        }
    }

    fn run_callbacks(&mut self, id: EntityId, event: &SceneEvent, target: &mut T) {
        let shown = self.state.shown(id).expect("a despawn is an entity's last event");
        match event {
            SceneEvent::Lifecycle(lifecycle) => {
                for (kind, wanted, callback) in &mut self.lifecycle_callbacks {
                    if *kind == shown.entity.kind && wanted == lifecycle {
                        callback(target, shown);
                    }
                }
                if *lifecycle == Lifecycle::Despawn {
                    self.state.entities.remove(&id);
                }
            }
            SceneEvent::Change(change) => {
                for (component, callback) in &mut self.change_callbacks {
                    if may_differ(shown.layout, *component, &change.old, &change.new) {
                        callback(target, shown, change);
                    }
                }
            }
        }
    }

    /// The moment that it shows.
    pub fn moment(&self) -> Moment {
        Moment::from_ticks(self.state.moment)
    }

    /// The entity with this id, or that this field refers to, if it is visible.
    pub fn get(&self, id: impl Into<Option<EntityId>>) -> Option<Shown<'_>> {
        self.state.visible(id.into()?)
    }

    /// All that is visible, in id order.
    pub fn entities(&self) -> impl Iterator<Item = Shown<'_>> {
        self.state.entities.keys().filter_map(|id| self.state.visible(*id))
    }
}

/// Whether a component may differ between two samples.
fn may_differ(layout: &Layout, component: u16, old: &Sample, new: &Sample) -> bool {
    let Some(part) = layout.part(component) else { return false };
    old.role != new.role || layout.differs(old.role, part, &old.lanes, &new.lanes)
}
