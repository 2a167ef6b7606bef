//! Keeps a client's view equal to the sphere around its avatar, and lists what it is due.

use super::baselines::Baselines;
use super::viewer::{State, Viewer};
use crate::Table;
use worldmesh_model::{Point, Settings, SpaceId, distance_squared};

#[derive(Debug)]
pub(super) struct Interest {
    /// In steps. `None` shows the whole space.
    pub(super) radius: Option<i32>,
    enter_squared: u64,
    leave_squared: u64,
    linger_ticks: u8,
    /// By row: whether the client at hand has it. All false between clients.
    in_view: Vec<bool>,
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
            in_view: Vec::new(),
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
        let own = table.find(viewer.avatar, true).map(|row| (row, table.hot[row as usize]));
        viewer.focus = own.map(|(_, hot)| (hot.space, hot.point)).or(viewer.focus);
        let Some((space, centre)) = viewer.focus else { return };

        let mut inside = self.review(table, viewer, baselines, (space, centre), due);
        let settled = due.len();
        if let (None, Some((row, hot))) = (viewer.own, own) {
            viewer.own = viewer.enter(row, hot.life);
            due.extend(viewer.own);
        }
        // The avatar comes from its Autonomous row, so its public one is left out.
        let public = table.find(viewer.avatar, false);
        if let Some(hot) = public.map(|row| table.hot[row as usize]) {
            inside +=
                usize::from(hot.space == space && distance_squared(hot.point, centre) <= self.enter_squared);
        }
        // Counting is cheaper than matching, and on most ticks it shows that nothing is missing.
        let mut present = 0;
        table.buckets_near(space, centre, self.radius, |members| {
            present += members
                .iter()
                .filter(|member| distance_squared(member.point, centre) <= self.enter_squared)
                .count();
        });
        if present != inside {
            self.admit(table, viewer, public, (space, centre), due);
        }
        if due.len() > settled {
            due.sort();
        }
    }

    /// Checks what is in view. Returns how many public rows are within the radius.
    #[inline]
    fn review(
        &self,
        table: &Table,
        viewer: &mut Viewer,
        baselines: &mut Baselines,
        (space, centre): (SpaceId, Point),
        due: &mut Vec<u32>,
    ) -> usize {
        let (mut inside, mut count) = (0, 0);
        due.resize(viewer.slots.len(), 0);
        for alias in 0..viewer.slots.len() as u32 {
            let slot = &mut viewer.slots[alias as usize];
            let is_due = match slot.state {
                State::Free => false,
                State::Leaving => slot.owed,
                State::Visible | State::Streaming => {
                    let hot = &table.hot[slot.row as usize];
                    let (alive, distance) =
                        (hot.life == slot.life && hot.space == space, distance_squared(hot.point, centre));
                    inside +=
                        usize::from(alive & (distance <= self.enter_squared) & (viewer.own != Some(alias)));
                    let beyond = distance > self.leave_squared;
                    let leaves = !alive | (beyond & (slot.outside >= self.linger_ticks));
                    slot.outside = if beyond { slot.outside.saturating_add(1) } else { 0 };
                    match slot.state {
                        State::Streaming => false,
                        _ if leaves => viewer.leave(alias, baselines),
                        _ => slot.owed | (slot.version != hot.version),
                    }
                }
            };
            // Whether an entity changed is a coin toss to the branch predictor.
            due[count] = alias;
            count += usize::from(is_due);
        }
        due.truncate(count);
        inside
    }

    /// Gives an alias to each row within the radius that has none, but for `skipped`.
    fn admit(
        &mut self,
        table: &Table,
        viewer: &mut Viewer,
        skipped: Option<u32>,
        (space, centre): (SpaceId, Point),
        due: &mut Vec<u32>,
    ) {
        self.in_view.resize(table.hot.len(), false);
        let mark = |in_view: &mut [bool], viewer: &Viewer, value: bool| {
            for slot in
                viewer.slots.iter().filter(|slot| matches!(slot.state, State::Visible | State::Streaming))
            {
                // Only a streaming slot can outlive its row.
                if slot.state == State::Visible || table.hot[slot.row as usize].life == slot.life {
                    in_view[slot.row as usize] = value;
                }
            }
            skipped.into_iter().for_each(|row| in_view[row as usize] = value);
        };
        mark(&mut self.in_view, viewer, true);
        table.buckets_near(space, centre, self.radius, |members| {
            for member in members {
                if (distance_squared(member.point, centre) <= self.enter_squared)
                    & !self.in_view[member.row as usize]
                {
                    due.extend(viewer.enter(member.row, table.hot[member.row as usize].life));
                }
            }
        });
        mark(&mut self.in_view, viewer, false);
    }
}
