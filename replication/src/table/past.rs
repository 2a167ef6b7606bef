//! The states that rows have had lately, for rewinding. Each change leaves the state before it in one log, linked to
//! that row's earlier ones, so what does not change costs nothing.

use super::{Lanes, Replica, Table};
use std::collections::VecDeque;
use worldmesh_model::Tick;

#[derive(Debug)]
struct Former {
    /// The first tick at whose end the row no longer had these lanes.
    until: Tick,
    /// The number of the row's state before this one.
    earlier: u64,
    lanes: Lanes,
}

#[derive(Debug)]
pub(super) struct Past {
    ticks: u64,
    log: VecDeque<Former>,
    /// The number of the first in the log. No state has number 0.
    first: u64,
}

impl Past {
    pub(super) fn new(ticks: u64) -> Self {
        Self { ticks, log: VecDeque::new(), first: 1 }
    }

    /// `row` is about to get its state of `tick`.
    #[inline]
    pub(super) fn keep(&mut self, row: &mut Replica, tick: Tick) {
        if self.ticks > 0 {
            let earlier = std::mem::replace(&mut row.past.1, self.first + self.log.len() as u64);
            self.log.push_back(Former { until: tick, earlier, lanes: Lanes::from_slice(&row.lanes) });
        }
    }
}

impl Table {
    /// What `row` held at the end of `tick`, which is at most `rewind_s` ago, unless it was not in the table then.
    pub fn lanes_at<'a>(&'a self, row: &'a Replica, tick: Tick) -> Option<&'a [u32]> {
        let ((born, mut number), mut lanes) = (row.past, &row.lanes);
        while let Some(former) =
            number.checked_sub(self.past.first).and_then(|at| self.past.log.get(at as usize))
            && former.until > tick
        {
            (lanes, number) = (&former.lanes, former.earlier);
        }
        (born <= tick || self.catalog[row.kind].def().is_static).then_some(lanes)
    }

    pub(crate) fn forget_past(&mut self, now: Tick) {
        let Past { ticks, log, first } = &mut self.past;
        while log.pop_front_if(|former| former.until + *ticks <= now).is_some() {
            *first += 1;
        }
    }
}
