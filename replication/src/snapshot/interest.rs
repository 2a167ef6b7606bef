//! Keeps a client's view equal to the sphere around its avatar or camera, as its lens changes that, and lists what it is due.

use super::baselines::Baselines;
use super::lens::{Lens, Relevance};
use super::viewer::{State, Viewer};
use crate::Table;
use crate::table::Member;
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
        }
    }

    /// Updates the view, and puts in `due` the aliases that have something to send, in order.
    pub(super) fn refresh(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        baselines: &mut Baselines,
        due: &mut Vec<u32>,
    ) {
        due.clear();
        if let Some(own) = table.find(viewer.avatar, true) {
            if let Some(sight) = table.rows[own].private.as_ref().and_then(|private| private.sight.as_ref()) {
                viewer.sight = sight.clone();
            }
            let within = |point: Point| point.map(|steps| steps.clamp(-Grid::EDGE, Grid::EDGE));
            let (hot, camera) = (&table.hot[own as usize], viewer.sight.camera());
            viewer.focus =
                Some((hot.space, camera.map_or(hot.point, |camera| within(self.grid.point(camera)))));
        }
        self.lens.focus(table, viewer);
        let Some((space, centre)) = viewer.focus else { return };

        let (mut inside, pinned) = self.review(table, viewer, baselines, (space, centre), due);
        let settled = due.len();
        // The avatar comes from its Autonomous row, so its public one is left out.
        let public = table.find(viewer.avatar, false);
        if let Some(hot) = public.map(|row| table.hot[row as usize]) {
            inside +=
                usize::from(hot.space == space && distance_squared(hot.point, centre) <= self.enter_squared);
        }
        // Counting is cheaper than matching, and on most ticks it shows that nothing is missing. It uses
        // floats, which vectorise, and errs towards too many.
        let (limit, mut present) = (self.enter_squared as f32 * 1.000_01, 0);
        table.buckets_near(space, centre, self.radius, |members| {
            let square =
                |member: &Member, axis: usize| (member.point[axis].wrapping_sub(centre[axis]) as f32).powi(2);
            let near = |member| u32::from(square(member, 0) + square(member, 1) + square(member, 2) <= limit);
            present += members.iter().map(near).sum::<u32>() as usize;
        });
        if present != inside || pinned != self.lens.anywhere.len() {
            self.admit(table, viewer, public, (space, centre), due);
        }
        if due.len() > settled {
            due.sort();
        }
    }

    /// Checks what is in view. Returns how many public rows are within the radius, and how many rows are there
    /// at any distance.
    #[inline]
    fn review(
        &self,
        table: &Table,
        viewer: &mut Viewer,
        baselines: &mut Baselines,
        (space, centre): (SpaceId, Point),
        due: &mut Vec<u32>,
    ) -> (usize, usize) {
        let (mut inside, mut pinned, mut uncounted, mut count, mut leaving) = (0, 0, 0, 0, Vec::new());
        due.resize(viewer.slots.len(), 0);
        let (hot, due_slice, enter_squared) = (&table.hot[..], &mut due[..], self.enter_squared);
        for (slot, alias) in viewer.slots.iter_mut().zip(0..) {
            if slot.state == State::Free {
                continue;
            }
            let hot = &hot[slot.row as usize];
            let mut alive = hot.life == slot.life && hot.space == space;
            let mut distance = distance_squared(hot.point, centre);
            let changed =
                (std::mem::replace(&mut slot.version, hot.version) != hot.version) | self.full_snapshots;
            match alive.then(|| self.lens.relevance(table, &viewer.sight, slot.row, hot)) {
                Some(Relevance::Never) => alive = false,
                Some(Relevance::Anywhere) if slot.state != State::Leaving => {
                    // It is handled below as one that is near, which counts it.
                    let is_counted =
                        distance <= enter_squared && table.rows[slot.row].role != Role::Autonomous;
                    (pinned, uncounted, distance) = (pinned + 1, uncounted + usize::from(!is_counted), 0);
                }
                _ => {}
            }
            let is_due = if slot.state == State::Visible && alive && distance <= enter_squared {
                (slot.outside, slot.owed) = (0, slot.owed | changed);
                inside += 1;
                slot.owed
            } else if slot.state == State::Leaving {
                slot.owed
            } else if slot.state == State::Streaming {
                // However long the stream takes, a row that has gone must never look alive again.
                slot.life = if hot.life == slot.life { slot.life } else { hot.life.wrapping_sub(1) };
                slot.owed |= changed;
                inside += usize::from(alive && distance <= enter_squared);
                false
            } else if !alive || distance > self.leave_squared && slot.outside >= self.linger_ticks {
                leaving.push(alias);
                slot.is_known()
            } else {
                slot.outside = if distance > self.leave_squared { slot.outside + 1 } else { 0 };
                slot.owed |= changed;
                slot.owed
            };
            // Whether an entity changed is a coin toss to the branch predictor.
            due_slice[count] = alias;
            count += usize::from(is_due);
        }
        due.truncate(count);
        leaving.into_iter().for_each(|alias| viewer.leave(alias, baselines));
        (inside - uncounted, pinned)
    }

    /// Gives an alias to each row that should be in view and has none, but for `skipped`.
    fn admit(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        skipped: Option<u32>,
        (space, centre): (SpaceId, Point),
        due: &mut Vec<u32>,
    ) {
        self.marks.resize(table.hot.len(), 0);
        self.mark = self.mark.wrapping_add(1);
        if self.mark == 0 {
            self.marks.fill(0);
            self.mark = 1;
        }
        let (marks, mark, enter_squared) = (&mut self.marks[..], self.mark, self.enter_squared);
        // Only a streaming slot can outlive its row.
        let held = viewer.slots.iter().filter(|slot| {
            slot.state == State::Visible
                || slot.state == State::Streaming && table.hot[slot.row as usize].life == slot.life
        });
        held.map(|slot| slot.row).chain(skipped).for_each(|row| marks[row as usize] = mark);
        let mut enter = |row: u32, viewer: &mut Viewer| {
            // A new alias could come and go before a record on the stream, which would then be news.
            if viewer.streaming.iter().all(|(.., id)| *id != table.rows[row].id) {
                due.extend(viewer.enter(row, &table.hot[row as usize]));
            }
        };
        for &row in &self.lens.anywhere {
            if std::mem::replace(&mut marks[row as usize], mark) != mark {
                enter(row, viewer);
            }
        }
        table.buckets_near(space, centre, self.radius, |members| {
            for &Member { point, row } in members {
                let near = distance_squared(point, centre) <= enter_squared;
                // One rare branch: either test alone is a coin toss.
                if std::hint::select_unpredictable(near, marks[row as usize], mark) != mark
                    && self.lens.relevance(table, &viewer.sight, row, &table.hot[row as usize])
                        != Relevance::Never
                {
                    enter(row, viewer);
                }
            }
        });
    }
}
