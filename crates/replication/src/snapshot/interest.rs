//! Keeps a client's view equal to the sphere around its avatar or camera, as its lens changes that, and lists what it is due.

use super::lens::{Lens, Relevance};
use super::viewer::{Slot, State, Upcoming, Viewer};
use crate::Table;
use crate::table::{Hot, Sphere};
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
    pub(super) lens: Lens,
    /// By row: equal to `mark` if the client at hand has it.
    marks: Vec<u16>,
    mark: u16,
    /// Aliases that need a closer look, or rows that may be near.
    unsure: Vec<u32>,
}

/// Checks the slots that are ordinary rows within the radius, which is nearly all, and lists the others in `unsure`.
/// Leaves in `slots` what is owed.
#[inline(never)]
fn glance(
    slots: &mut [Slot],
    hot: &[Hot],
    centre: Point,
    limit: u64,
    unsure: &mut Vec<u32>,
    next: Upcoming<'_>,
) {
    for (slot, alias) in slots.iter_mut().zip(0..) {
        next.prefetch(alias);
        let Hot { point, stamp } = hot[slot.row as usize];
        if slot.is_plain() & stamp.is_version_of(slot.stamp) & (distance_squared(point, centre) <= limit) {
            slot.owed |= std::mem::replace(&mut slot.stamp, stamp) != stamp;
        } else {
            std::hint::cold_path();
            unsure.push(alias);
        }
    }
}

impl Interest {
    pub(super) fn new(settings: &Settings) -> Self {
        let (grid, radius_m) = (settings.grid(), settings.interest_radius_m);
        let radius = (radius_m > 0.0).then(|| grid.steps(radius_m));
        let squared = |metres| radius.map_or(u64::MAX, |_| (grid.steps(metres) as u64).pow(2));
        Self {
            radius,
            enter_squared: squared(radius_m),
            leave_squared: squared(radius_m + settings.interest_margin_m),
            linger_ticks: settings.interest_linger_ticks,
            full_snapshots: settings.full_snapshots,
            grid,
            lens: Lens::default(),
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
        next: Upcoming<'_>,
        due: &mut Vec<u32>,
    ) {
        let before = viewer.focus.map(|(space, _)| space);
        let own = table.find(viewer.avatar, true);
        if let Some(own) = own {
            let row = &table.rows[own];
            if let Some(sight) = row.private.as_ref().and_then(|private| private.sight.as_ref()) {
                viewer.sight = sight.clone();
            }
            let within = |point: Point| point.map(|steps| steps.clamp(-Grid::EDGE, Grid::EDGE));
            let camera = viewer.sight.camera().map(|camera| within(self.grid.point(camera)));
            viewer.focus = Some((row.cell.space, camera.unwrap_or(table.hot[own as usize].point)));
        }
        self.lens.focus(table, viewer);
        let Some((space, centre)) = viewer.focus else { return due.clear() };

        self.unsure.clear();
        if self.lens.plain && !self.full_snapshots && before == Some(space) {
            glance(&mut viewer.slots, &table.hot, centre, self.enter_squared, &mut self.unsure, next);
        } else {
            self.unsure.extend(0..viewer.slots.len() as u32);
        }
        let (mut inside, pinned) = self.review(table, viewer, (space, centre));
        inside += viewer.slots.len() - self.unsure.len();
        // The avatar comes from its Autonomous row, so its public one is left out.
        let public = table.find(viewer.avatar, false);
        let is_inside = |row: u32| {
            table.rows[row].cell.space == space
                && distance_squared(table.hot[row as usize].point, centre) <= self.enter_squared
        };
        inside += usize::from(public.is_some_and(is_inside));
        // Counting is cheaper than matching, and on most ticks it shows that nothing is missing.
        let (sphere, mut present) = (Sphere::new(centre, self.enter_squared), 0);
        table.buckets_near(space, centre, self.radius, |bucket| present += bucket.count(sphere));
        if present != inside || pinned != self.lens.anywhere.len() {
            self.admit(table, viewer, public, (space, centre));
        }
        viewer.list_due(due);
        if let Some(own) = own {
            viewer.keep_avatar_in_view(own, due);
        }
    }

    /// Checks the slots in `unsure`. Returns how many are public rows within the radius, and how many are there at
    /// any distance.
    fn review(
        &self,
        table: &Table,
        viewer: &mut Viewer,
        (space, centre): (SpaceId, Point),
    ) -> (usize, usize) {
        let (mut inside, mut pinned) = (0, 0);
        for &alias in &self.unsure {
            let Slot { row, stamp, state, .. } = viewer.slots[alias as usize];
            if matches!(state, State::Free | State::Leaving) {
                continue;
            }
            let hot = table.hot[row as usize];
            // A row of another space counts as gone, since `glance` does not compare spaces.
            let is_there = hot.stamp.is_same_life(stamp) && table.rows[row].cell.space.shows_in(space);
            let is_placed = table.rows.get(row).is_some_and(|row| row.cell.space == space);
            let relevance = match is_there.then(|| self.lens.relevance(table, &viewer.sight, row)) {
                // A placeless entity is near to nothing.
                Some(Relevance::IfNear) if !is_placed => Relevance::Never,
                relevance => relevance.unwrap_or(Relevance::Never),
            };
            let (slot, distance) = (&mut viewer.slots[alias as usize], distance_squared(hot.point, centre));
            // However long the stream takes, a row that has gone must never look alive again.
            slot.stamp = if is_there { hot.stamp } else { hot.stamp.past_life() }.with_special(false);
            slot.owed |= slot.stamp != stamp || self.full_snapshots;
            let is_near = is_placed && relevance != Relevance::Never && distance <= self.enter_squared;
            inside += usize::from(is_near && table.rows[row].role != Role::Autonomous);
            pinned += usize::from(relevance == Relevance::Anywhere);
            let is_beyond = relevance == Relevance::IfNear && distance > self.leave_squared;
            if state == State::Streaming {
                continue;
            }
            if relevance == Relevance::Never || is_beyond && slot.outside >= self.linger_ticks {
                viewer.leave(alias);
            } else {
                slot.outside = if is_beyond { slot.outside + 1 } else { 0 };
            }
        }
        (inside, pinned)
    }

    /// Gives an alias to each row that should be in view and has none, but for `skipped`.
    fn admit(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        skipped: Option<u32>,
        (space, centre): (SpaceId, Point),
    ) {
        self.marks.resize(table.hot.len(), 0);
        self.mark = self.mark.wrapping_add(1);
        if self.mark == 0 {
            self.marks.fill(0);
            self.mark = 1;
        }
        let (marks, mark) = (&mut self.marks[..], self.mark);
        // Only a streaming slot can outlive its row.
        let held = viewer.slots.iter().filter(|slot| {
            slot.state == State::Visible
                || slot.state == State::Streaming
                    && table.hot[slot.row as usize].stamp.is_same_life(slot.stamp)
        });
        held.map(|slot| slot.row).chain(skipped).for_each(|row| marks[row as usize] = mark);
        let enter = |row: u32, viewer: &mut Viewer| {
            // A new alias could come and go before a record on the stream, which would then be news.
            if viewer.streaming.iter().all(|(.., id)| *id != table.rows[row].id) {
                viewer.enter(row, table.hot[row as usize].stamp);
            }
        };
        for &row in &self.lens.anywhere {
            if std::mem::replace(&mut marks[row as usize], mark) != mark {
                enter(row, viewer);
            }
        }
        let sphere = Sphere::new(centre, self.enter_squared);
        self.unsure.clear();
        table.buckets_near(space, centre, self.radius, |bucket| bucket.collect(sphere, &mut self.unsure));
        for &row in self.unsure.iter().filter(|row| marks[**row as usize] != mark) {
            if distance_squared(table.hot[row as usize].point, centre) <= self.enter_squared
                && self.lens.relevance(table, &viewer.sight, row) != Relevance::Never
            {
                enter(row, viewer);
            }
        }
    }
}
