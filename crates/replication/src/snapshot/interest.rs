//! Keeps a client's view equal to the sphere around its avatar or camera, as changed by its relevancy filter, and lists
//! what it is due.

use super::relevancy::{Relevance, RelevancyFilter};
use super::viewer::{NextViewer, Slot, SlotState, Viewer};
use crate::table::{Hot, Sphere, Table};
use std::sync::Arc;
use worldmesh_model::{Grid, Point, Role, Settings, SpaceId, distance_squared};

#[derive(Debug)]
pub(super) struct Interest {
    /// In steps. `None` shows the whole space.
    pub(super) radius: Option<i32>,
    enter_squared: u64,
    leave_squared: u64,
    linger_ticks: u8,
    /// Whether everything in view is due in every tick.
    pub(super) full_snapshots: bool,
    grid: Grid,
    /// Of the client at hand.
    pub(super) relevancy: RelevancyFilter,
    /// By row: equal to `mark` if the client at hand has it.
    marks: Vec<u16>,
    mark: u16,
    /// Aliases that need a closer look, or rows that may be near.
    unsure: Vec<u32>,
}

/// Checks the slots that are ordinary rows within the radius, which is nearly all, and lists the others in `unsure`.
/// Marks the slots whose rows have changed as dirty.
#[inline(never)]
fn check_ordinary_slots(
    slots: &mut [Slot],
    hot: &[Hot],
    centre: Point,
    limit: u64,
    unsure: &mut Vec<u32>,
    next: NextViewer<'_>,
) {
    for (slot, alias) in slots.iter_mut().zip(0..) {
        next.prefetch(alias);
        let Hot { point, revision } = hot[slot.row as usize];
        if slot.is_ordinary()
            & revision.is_version_of(slot.revision)
            & (distance_squared(point, centre) <= limit)
        {
            slot.dirty |= std::mem::replace(&mut slot.revision, revision) != revision;
        } else {
            std::hint::cold_path();
            unsure.push(alias);
        }
    }
}

impl Interest {
    pub(super) fn new(settings: &Settings) -> Self {
        let grid = settings.grid();
        let radius_m = settings.interest_radius_m;
        let radius = (radius_m > 0.0).then(|| grid.steps(radius_m));
        let squared = |metres| radius.map_or(u64::MAX, |_| (grid.steps(metres) as u64).pow(2));
        Self {
            radius,
            enter_squared: squared(radius_m),
            leave_squared: squared(radius_m + settings.interest_margin_m),
            linger_ticks: settings.interest_linger_ticks,
            full_snapshots: settings.full_snapshots,
            grid,
            relevancy: RelevancyFilter::default(),
            marks: Vec::new(),
            mark: 0,
            unsure: Vec::new(),
        }
    }

    /// Updates the view, and puts in `due` the aliases that have something to send, in order.
    pub(super) fn refresh(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        next: NextViewer<'_>,
        due: &mut Vec<u32>,
    ) {
        let before = viewer.focus.map(|(space, _)| space);
        let avatar_row = table.find(viewer.avatar, true);
        if let Some(avatar_row) = avatar_row {
            let row = &table.rows[avatar_row];
            if let Some(sight) = row.private.as_ref().and_then(|private| private.sight.as_ref())
                && !Arc::ptr_eq(sight, &viewer.sight)
            {
                viewer.sight = sight.clone();
            }
            let within = |point: Point| point.map(|steps| steps.clamp(-Grid::EDGE, Grid::EDGE));
            let camera = viewer.sight.camera().map(|camera| within(self.grid.point(camera)));
            viewer.focus = Some((row.cell.space, camera.unwrap_or(table.hot[avatar_row as usize].point)));
        }
        self.relevancy.load(table, viewer);
        let Some((space, centre)) = viewer.focus else { return due.clear() };

        self.unsure.clear();
        if self.relevancy.distance_only && !self.full_snapshots && before == Some(space) {
            check_ordinary_slots(
                &mut viewer.slots,
                &table.hot,
                centre,
                self.enter_squared,
                &mut self.unsure,
                next,
            );
        } else {
            self.unsure.extend(0..viewer.slots.len() as u32);
        }
        let (mut inside, at_any_distance) = self.check_unsure_slots(table, viewer, space, centre);
        inside += viewer.slots.len() - self.unsure.len();
        // The avatar comes from its Autonomous row, so its public one is left out.
        let public = table.find(viewer.avatar, false);
        let is_inside = |row: u32| {
            table.rows[row].cell.space == space
                && distance_squared(table.hot[row as usize].point, centre) <= self.enter_squared
        };
        inside += usize::from(public.is_some_and(is_inside));
        // Counting is cheaper than matching, and on most ticks it shows that nothing is missing.
        let sphere = Sphere::new(centre, self.enter_squared);
        let mut present = 0;
        table.buckets_near(space, centre, self.radius, |bucket| present += bucket.count(sphere));
        if present != inside || at_any_distance != self.relevancy.anywhere.len() {
            self.add_missing_rows(table, viewer, public, space, centre);
        }
        viewer.list_due(due);
        if let Some(avatar_row) = avatar_row {
            viewer.keep_avatar_in_view(avatar_row, due);
        }
    }

    /// Checks the slots in `unsure`. Returns how many are public rows within the radius, and how many are there at
    /// any distance.
    fn check_unsure_slots(
        &self,
        table: &Table,
        viewer: &mut Viewer,
        space: SpaceId,
        centre: Point,
    ) -> (usize, usize) {
        let mut inside = 0;
        let mut at_any_distance = 0;
        for &alias in &self.unsure {
            let Slot { row, revision, state, .. } = viewer.slots[alias as usize];
            if matches!(state, SlotState::Free | SlotState::Leaving) {
                continue;
            }
            let hot = table.hot[row as usize];
            // A row of another space counts as gone, since `check_ordinary_slots` does not compare spaces.
            let is_there = hot.revision.is_same_life(revision) && table.rows[row].cell.space.shows_in(space);
            let is_placed = table.rows.get(row).is_some_and(|row| row.cell.space == space);
            let relevance = match is_there.then(|| self.relevancy.relevance(table, &viewer.sight, row)) {
                // A placeless entity is near to nothing.
                Some(Relevance::IfNear) if !is_placed => Relevance::Never,
                relevance => relevance.unwrap_or(Relevance::Never),
            };
            let slot = &mut viewer.slots[alias as usize];
            let distance = distance_squared(hot.point, centre);
            // However long the stream takes, a row that has gone must never look alive again.
            slot.revision =
                if is_there { hot.revision } else { hot.revision.past_life() }.with_special(false);
            slot.dirty |= slot.revision != revision || self.full_snapshots;
            let is_near = is_placed && relevance != Relevance::Never && distance <= self.enter_squared;
            inside += usize::from(is_near && table.rows[row].role != Role::Autonomous);
            at_any_distance += usize::from(relevance == Relevance::Anywhere);
            let is_beyond = relevance == Relevance::IfNear && distance > self.leave_squared;
            if state == SlotState::Streaming {
                continue;
            }
            if relevance == Relevance::Never || is_beyond && slot.ticks_outside >= self.linger_ticks {
                viewer.leave(alias);
            } else {
                slot.ticks_outside = if is_beyond { slot.ticks_outside + 1 } else { 0 };
            }
        }
        (inside, at_any_distance)
    }

    /// Gives an alias to each row that should be in view and has none, but for `skipped`.
    fn add_missing_rows(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        skipped: Option<u32>,
        space: SpaceId,
        centre: Point,
    ) {
        self.marks.resize(table.hot.len(), 0);
        self.mark = self.mark.wrapping_add(1);
        if self.mark == 0 {
            self.marks.fill(0);
            self.mark = 1;
        }
        let marks = &mut self.marks[..];
        let mark = self.mark;
        // Only a streaming slot can outlive its row.
        let held = viewer.slots.iter().filter(|slot| {
            slot.state == SlotState::Visible
                || slot.state == SlotState::Streaming
                    && table.hot[slot.row as usize].revision.is_same_life(slot.revision)
        });
        for row in held.map(|slot| slot.row).chain(skipped) {
            marks[row as usize] = mark;
        }
        let enter = |row: u32, viewer: &mut Viewer| {
            // A new alias could come and go before a record on the stream, which would then bring the entity back.
            if viewer.streaming.iter().all(|(.., id)| *id != table.rows[row].id) {
                viewer.enter(row, table.hot[row as usize].revision);
            }
        };
        for &row in &self.relevancy.anywhere {
            if std::mem::replace(&mut marks[row as usize], mark) != mark {
                enter(row, viewer);
            }
        }
        let sphere = Sphere::new(centre, self.enter_squared);
        self.unsure.clear();
        table.buckets_near(space, centre, self.radius, |bucket| bucket.collect(sphere, &mut self.unsure));
        for &row in self.unsure.iter().filter(|row| marks[**row as usize] != mark) {
            if distance_squared(table.hot[row as usize].point, centre) <= self.enter_squared
                && self.relevancy.relevance(table, &viewer.sight, row) != Relevance::Never
            {
                enter(row, viewer);
            }
        }
    }
}
