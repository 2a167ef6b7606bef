//! Keeps a zone's [`Resource`]s up to date with its cells, entities and mirrors.
//!
//! Each resource has a record of what it has been shown, and is told the difference once a tick. So a new one is fed by
//! the same code as an old one.

use super::breakers::Breakers;
use super::dispatcher::{CallSetup, TickContext};
use super::population::Population;
use crate::api::{Area, Other, Resident, Resource, ResourceType};
use crate::calls::{Blame, Failure};
use crate::effects::Ending;
use crate::panics;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use worldmesh_model::prelude::DVec2;
use worldmesh_model::{Cell, EntityId, SpaceId, Tick};
use worldmesh_replication::feed::Coverage;

/// What one resource has been shown.
#[derive(Default)]
struct Shown {
    /// The [`Coverage::changes`] that `cells` is as of.
    coverage: u64,
    cells: BTreeSet<Cell>,
    entities: BTreeSet<EntityId>,
    /// Each with its space, and the tick of its sample.
    mirrors: FxHashMap<EntityId, (SpaceId, Tick)>,
}

/// What calling the hooks of resources needs.
pub(super) struct HookContext<'a> {
    pub(super) population: &'a mut Population,
    pub(super) setup: &'a CallSetup,
    pub(super) breakers: &'a mut Breakers,
    pub(super) coverage: &'a Coverage,
    pub(super) now: TickContext<'a>,
}

impl<'a> HookContext<'a> {
    fn type_of(&self, index: usize) -> &'a ResourceType {
        &self.setup.rules.resources()[index]
    }

    fn is_on(&self, index: usize) -> bool {
        self.breakers.allows(self.setup.rules.handlers(), self.type_of(index).handler, None)
    }
}

pub(super) struct Resources {
    made: Vec<Box<dyn Resource>>,
    shown: Vec<Shown>,
}

impl Resources {
    pub(super) fn new(types: &[ResourceType]) -> Self {
        Self {
            made: types.iter().map(|of| (of.make)()).collect(),
            shown: types.iter().map(|_| Shown::default()).collect(),
        }
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [Box<dyn Resource>] {
        &mut self.made
    }

    pub(super) fn feed_all(&mut self, cx: &mut HookContext<'_>) {
        for index in 0..self.made.len() {
            self.feed(cx, index);
        }
    }

    pub(super) fn step_all(&mut self, cx: &mut HookContext<'_>) {
        let dt = 1.0 / f64::from(cx.setup.rules.catalog().settings().tick_rate);
        for index in 0..self.made.len() {
            if self.hook(cx, index, Blame::Nobody, |resource| resource.step(dt)).is_some() {
                self.remake(cx, index);
                self.feed(cx, index);
            }
        }
    }

    /// Calls a hook, unless its resource is switched off. Gives the cause if it panics.
    fn hook(
        &mut self,
        cx: &mut HookContext<'_>,
        index: usize,
        blame: Blame,
        hook: impl FnOnce(&mut dyn Resource),
    ) -> Option<String> {
        if !cx.is_on(index) {
            return None;
        }
        let ResourceType { handler, name, .. } = cx.type_of(index);
        let outcome =
            cx.setup.calls.watch(*handler, blame, || panics::catch(|| hook(&mut *self.made[index])));
        let cause = format!("in the resource {name}, {}", outcome.err()?);
        cx.population.effects.errors.hooks.add(|| cause.clone());
        Some(cause)
    }

    /// Replaces a resource with a new one, which has been shown nothing.
    fn remake(&mut self, cx: &mut HookContext<'_>, index: usize) {
        let broken = std::mem::replace(&mut self.made[index], (cx.type_of(index).make)());
        self.shown[index] = Shown::default();
        cx.population.tracked.note_all(index, &cx.population.entities);
        _ = panics::catch(|| drop(broken));
    }

    fn feed(&mut self, cx: &mut HookContext<'_>, index: usize) {
        let is_on = cx.is_on(index);
        let tracked_kinds = &cx.type_of(index).tracked;
        let shown = &mut self.shown[index];
        let Population { entities, tracked, .. } = &mut *cx.population;
        // It is told the whole difference when it is switched on again.
        if !is_on {
            return tracked.retain(index, |id| entities.contains(*id) || shown.entities.contains(id));
        }
        let view = cx.now.view;
        let changed = tracked.take(index);
        let left: Vec<_> = changed.iter().filter(|id| shown.entities.remove(id)).collect();
        let has_gone = |id: &EntityId, (space, _): &mut (SpaceId, Tick)| {
            entities.contains(*id) || view.get(*id).is_none_or(|row| row.cell.space != *space)
        };
        let mut gone: Vec<_> = shown.mirrors.extract_if(has_gone).collect();
        let rows = view.iter().take_while(|_| !tracked_kinds.is_empty());
        // Each with whether it is new. One of its own that has just been despawned is still in the view.
        let mut updated: Vec<_> = rows
            .filter(|row| tracked_kinds.contains(&row.kind) && !entities.contains(row.id))
            .filter(|row| row.source != cx.setup.zone || !row.is_current())
            .filter_map(|row| match shown.mirrors.insert(row.id, (row.cell.space, row.tick)) {
                Some((_, tick)) if tick == row.tick => None,
                before => Some((row, before.is_none())),
            })
            .collect();
        // A physics engine's results depend on the order in which it is given its bodies.
        gone.sort_unstable_by_key(|(id, _)| *id);
        updated.sort_unstable_by_key(|(row, _)| row.id);

        for (id, _) in gone {
            self.hook(cx, index, Blame::Nobody, |resource| resource.mirror_removed(id));
        }
        for id in left {
            self.hook(cx, index, Blame::Nobody, |resource| resource.entity_removed(*id));
        }
        self.feed_cells(cx, index);
        for id in changed {
            if !self.add_entity(cx, index, id) {
                return self.remake(cx, index);
            }
        }
        for (row, is_new) in updated {
            let mirror = Other::present(cx.setup.rules.catalog(), row);
            self.hook(cx, index, Blame::Nobody, |it| {
                if is_new { it.mirror_added(mirror) } else { it.mirror_changed(mirror) }
            });
        }
    }

    /// Shows a resource an entity, if that is still here, and quarantines it if the hook panics. Returns false if the
    /// resource itself is taken to be at fault.
    fn add_entity(&mut self, cx: &mut HookContext<'_>, index: usize, id: EntityId) -> bool {
        let entities = &cx.population.entities;
        let Some(slot) = entities.find(id) else { return true };
        let identity = entities[slot].identity;
        let words = &entities.words(&entities[slot]);
        let layout = &cx.setup.rules.catalog()[identity.kind];
        let resident = Resident { layout, id, space: identity.space, words };
        self.shown[index].entities.insert(id);
        let blame = Blame::Entity(id);
        let Some(problem) = self.hook(cx, index, blame, |resource| resource.entity_added(resident)) else {
            return true;
        };
        let handler = cx.type_of(index).handler;
        cx.now.strikes.record(Failure { handler, blame, tick: cx.now.tick, problem: &problem }, cx.breakers);
        if cx.breakers.excuses(handler, false) {
            return false;
        }
        cx.population.end(slot, Ending::Quarantine(problem));
        true
    }

    fn feed_cells(&mut self, cx: &mut HookContext<'_>, index: usize) {
        let shown = &mut self.shown[index];
        if std::mem::replace(&mut shown.coverage, cx.coverage.changes()) == cx.coverage.changes() {
            return;
        }
        let grid = cx.setup.rules.catalog().grid();
        let size_m = grid.metres(grid.cell_steps());
        let area = |&Cell { space, x, z }: &Cell| Area {
            space,
            cell: [x, z],
            corner: DVec2::new(x.into(), z.into()) * size_m,
            size_m,
        };
        let cells: BTreeSet<_> = cx.coverage.cells().collect();
        let before = std::mem::take(&mut shown.cells);
        for cell in before.difference(&cells) {
            self.hook(cx, index, Blame::Nobody, |resource| resource.cell_removed(area(cell)));
        }
        for cell in cells.difference(&before) {
            self.hook(cx, index, Blame::Nobody, |resource| resource.cell_added(area(cell)));
        }
        self.shown[index].cells = cells;
    }
}
