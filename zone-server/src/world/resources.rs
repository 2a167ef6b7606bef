//! Keeps a zone's [`Resource`]s in step with its cells, entities and mirrors.
//!
//! Each resource has a record of what it has been shown, and is told the difference once a tick. So a new one is fed by
//! the same code as an old one.

use super::World;
use crate::game::{Area, Blame, Ending, Other, Recipe, Resident, Resource, panics};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use worldmesh_model::prelude::DVec2;
use worldmesh_model::{Cell, EntityId, KindId, SpaceId, Tick};
use worldmesh_replication::Table;
use worldmesh_replication::feed::Coverage;

/// What one resource has been shown.
#[derive(Default)]
struct Shown {
    tracked: Vec<KindId>,
    /// The [`Coverage::changes`] that `cells` is as of.
    coverage: u64,
    cells: BTreeSet<Cell>,
    entities: BTreeSet<EntityId>,
    /// Those that have come, gone or travelled since.
    noted: BTreeSet<EntityId>,
    /// Each with its space, and the tick of its sample.
    mirrors: FxHashMap<EntityId, (SpaceId, Tick)>,
}

pub(super) struct Resources {
    pub(super) made: Vec<Box<dyn Resource>>,
    shown: Vec<Shown>,
}

impl Shown {
    fn nothing(recipe: &Recipe) -> Self {
        Self { tracked: recipe.tracked.clone(), ..Self::default() }
    }
}

impl Resources {
    pub(super) fn new(recipes: &[Recipe]) -> Self {
        let made = recipes.iter().map(|recipe| (recipe.make)()).collect();
        Self { made, shown: recipes.iter().map(Shown::nothing).collect() }
    }

    /// An entity has come, gone or travelled.
    #[inline]
    pub(super) fn note(&mut self, id: EntityId, kind: KindId) {
        for shown in self.shown.iter_mut().filter(|shown| shown.tracked.contains(&kind)) {
            shown.noted.insert(id);
        }
    }
}

impl World {
    pub(crate) fn has_resources(&self) -> bool {
        !self.resources.made.is_empty()
    }

    /// Calls a hook that is for no entity. Gives the cause if it panics.
    fn hook(&mut self, index: usize, hook: impl FnOnce(&mut dyn Resource)) -> Option<String> {
        self.hook_for(index, Blame::Nobody, hook)
    }

    fn hook_for(
        &mut self,
        index: usize,
        blame: Blame,
        hook: impl FnOnce(&mut dyn Resource),
    ) -> Option<String> {
        let handler = self.rules.resources[index].handler;
        if !self.breakers.allows(handler, None) {
            return None;
        }
        let cause = self
            .calls
            .watch(handler, blame, || panics::catch(|| hook(&mut *self.resources.made[index])))
            .err()?;
        let cause = format!("in the resource {}, {cause}", self.rules.resources[index].name);
        self.mishaps.resources.0 += 1;
        self.mishaps.resources.1.get_or_insert_with(|| cause.clone());
        Some(cause)
    }

    /// It comes before the tick's first call.
    pub(crate) fn feed_resources(&mut self, tick: Tick, coverage: &Coverage, view: &Table) {
        (0..self.resources.made.len()).for_each(|index| self.feed(index, tick, coverage, view));
    }

    /// It comes just before the systems.
    pub(crate) fn step_resources(&mut self, tick: Tick, coverage: &Coverage, view: &Table) {
        let dt = 1.0 / f64::from(self.rules.catalog().settings().tick_rate);
        for index in 0..self.resources.made.len() {
            if self.hook(index, |resource| resource.step(dt)).is_some() {
                self.remake(index);
                self.feed(index, tick, coverage, view);
            }
        }
    }

    /// Replaces a resource with a new one, which has been shown nothing.
    fn remake(&mut self, index: usize) {
        let recipe = &self.rules.resources[index];
        let tracked =
            self.iter().map(|entity| entity.identity).filter(|it| recipe.tracked.contains(&it.kind));
        let shown = Shown { noted: tracked.map(|it| it.id).collect(), ..Shown::nothing(recipe) };
        let broken = std::mem::replace(&mut self.resources.made[index], (recipe.make)());
        self.resources.shown[index] = shown;
        _ = panics::catch(|| drop(broken));
    }

    fn feed(&mut self, index: usize, tick: Tick, coverage: &Coverage, view: &Table) {
        // It is told the whole difference when it is switched on again.
        if !self.breakers.allows(self.rules.resources[index].handler, None) {
            let shown = &mut self.resources.shown[index];
            return shown.noted.retain(|id| self.slots.contains_key(id) || shown.entities.contains(id));
        }
        let (rules, shown) = (self.rules.clone(), &mut self.resources.shown[index]);
        let (catalog, noted) = (rules.catalog(), std::mem::take(&mut shown.noted));
        let left: Vec<_> = noted.iter().filter(|id| shown.entities.remove(id)).collect();
        let is_mirror = |id: EntityId| !self.slots.contains_key(&id);
        let has_gone = |id: &EntityId, (space, _): &mut (SpaceId, Tick)| {
            !is_mirror(*id) || view.get(*id).is_none_or(|row| row.cell.space != *space)
        };
        let mut gone: Vec<_> = shown.mirrors.extract_if(has_gone).collect();
        let rows = view.iter().take_while(|_| !shown.tracked.is_empty());
        // Each with whether it is new. One of its own that has just been despawned is still in the view.
        let mut news: Vec<_> = rows
            .filter(|row| shown.tracked.contains(&row.kind) && is_mirror(row.id))
            .filter(|row| row.source != self.zone || !row.is_current())
            .filter_map(|row| match shown.mirrors.insert(row.id, (row.cell.space, row.tick)) {
                Some((_, tick)) if tick == row.tick => None,
                before => Some((row, before.is_none())),
            })
            .collect();
        // A physics engine's results depend on the order in which it is given its bodies.
        gone.sort_unstable_by_key(|(id, _)| *id);
        news.sort_unstable_by_key(|(row, _)| row.id);

        gone.into_iter().for_each(|(id, _)| _ = self.hook(index, |resource| resource.mirror_removed(id)));
        left.into_iter().for_each(|id| _ = self.hook(index, |resource| resource.entity_removed(*id)));
        self.feed_cells(index, coverage);
        for id in noted {
            let Some(entity) = self.get(id) else { continue };
            let (layout, words) = (&catalog[entity.identity.kind], &self.words(entity));
            let resident = Resident { layout, id, space: entity.identity.space, words };
            self.resources.shown[index].entities.insert(id);
            let Some(problem) =
                self.hook_for(index, Blame::Entity(id), |resource| resource.entity_added(resident))
            else {
                continue;
            };
            let handler = rules.resources[index].handler;
            self.breakers.strike(handler, rules.strike(handler, Blame::Entity(id), tick, &problem));
            if self.breakers.excuses(handler, false) {
                return self.remake(index);
            }
            self.end(self.slots[&id], Ending::Quarantine(problem));
        }
        for (row, is_new) in news {
            let mirror = Other::present(catalog, row);
            self.hook(index, |it| if is_new { it.mirror_added(mirror) } else { it.mirror_changed(mirror) });
        }
    }

    fn feed_cells(&mut self, index: usize, coverage: &Coverage) {
        let (shown, grid) = (&mut self.resources.shown[index], *self.rules.catalog().grid());
        if std::mem::replace(&mut shown.coverage, coverage.changes()) == coverage.changes() {
            return;
        }
        let (size_m, cells) = (grid.metres(grid.cell_steps()), coverage.cells().collect::<BTreeSet<_>>());
        let area = |&Cell { space, x, z }: &Cell| Area {
            space,
            cell: [x, z],
            corner: DVec2::new(x.into(), z.into()) * size_m,
            size_m,
        };
        let before = std::mem::take(&mut shown.cells);
        before.difference(&cells).for_each(|cell| _ = self.hook(index, |it| it.cell_removed(area(cell))));
        cells.difference(&before).for_each(|cell| _ = self.hook(index, |it| it.cell_added(area(cell))));
        self.resources.shown[index].cells = cells;
    }
}
