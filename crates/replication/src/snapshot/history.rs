//! The samples that a client keeps of one entity: the newest, and those that a delta may still name as its baseline.
//!
//! Most samples differ from the next only in position. So only the newest is whole, and is changed in place. An older one
//! is a trajectory, with lanes of its own only if the next sample changed more.

use super::delta::{DecodedSample, SampleChange, Trajectory};
use super::packet::WINDOW;
use crate::table::{Lanes, differ};
use smallvec::SmallVec;
use worldmesh_model::{CLAIM_LANE, Tick};

/// Enough for a client whose acknowledgements arrive within two ticks.
const IN_PLACE: usize = 2;
/// Room for more samples than this is given back, once most of it is unused.
const KEPT_CAPACITY: usize = 8;

#[derive(Debug)]
struct OlderSample {
    sent: Tick,
    trajectory: Trajectory,
    /// `None` if they are the next sample's, apart from the position.
    lanes: Option<Box<Lanes>>,
}

/// A sample's index counts from the oldest.
#[derive(Debug, Default)]
pub(super) struct History {
    /// It has no lanes until the first [`Self::push`].
    newest: DecodedSample,
    /// With the newest, they are the last baseline that was named and up to [`WINDOW`] later samples.
    older: SmallVec<[OlderSample; IN_PLACE]>,
}

impl History {
    pub(super) fn newest(&self) -> &DecodedSample {
        &self.newest
    }

    /// The index and trajectory of the sample that was sent `age` ticks before `tick`.
    #[inline]
    pub(super) fn find(&self, tick: Tick, age: u64) -> Option<(usize, Trajectory)> {
        match self.older.iter().position(|sample| sample.sent + age == tick) {
            Some(index) => Some((index, self.older[index].trajectory)),
            None => (self.newest.sent + age == tick).then(|| (self.older.len(), self.newest.trajectory())),
        }
    }

    /// A sample's lanes, unless they are the newest's. Ignore their position.
    #[inline]
    pub(super) fn earlier_lanes(&self, index: usize) -> Option<&Lanes> {
        self.older[index..].iter().find_map(|sample| sample.lanes.as_deref())
    }

    /// Adds a sample. `base` is the index of its baseline, and those before that are dropped. An entry has none.
    /// `earlier_claim` stands in for the newest sample's claim lane.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        sent: Tick,
        base: Option<usize>,
        SampleChange { trajectory, mut lanes }: SampleChange,
        earlier_claim: Option<u32>,
    ) {
        let newest = &mut self.newest;
        let claim = newest.lanes.get(CLAIM_LANE).copied();
        let previous = claim.map(|_| (newest.sent, newest.trajectory()));
        if let Some(lanes) = &mut lanes {
            std::mem::swap(&mut newest.lanes, lanes);
        }
        newest.move_to(trajectory);
        newest.sent = sent;
        newest.whole = base.is_none();
        newest.discontinuous = earlier_claim.or(claim).is_some_and(|claim| claim != newest.lanes[CLAIM_LANE]);
        if let Some((sent, trajectory)) = previous {
            let lanes = lanes.filter(|old| differ(&old[3..], &newest.lanes[3..]));
            self.keep(OlderSample { sent, trajectory, lanes }, base.unwrap_or(0));
        }
    }

    #[inline(always)]
    fn keep(&mut self, sample: OlderSample, obsolete: usize) {
        if obsolete == self.older.len() {
            self.older.clear();
        } else if obsolete == 1 {
            // The usual case, for which `drain` is slow.
            self.older.remove(0);
        } else if obsolete > 1 {
            self.older.drain(..obsolete);
        }
        self.older.push(sample);
        if self.older.len() > WINDOW {
            let removed = self.older.remove(1);
            self.older[0].lanes = self.older[0].lanes.take().or(removed.lanes);
        } else if self.older.spilled()
            && (self.older.len() <= IN_PLACE
                || self.older.capacity() > KEPT_CAPACITY.max(4 * self.older.len()))
        {
            self.older.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LANES: usize = CLAIM_LANE + 2;

    fn push(history: &mut History, tick: u64, base: Option<usize>, detail: Option<u32>) {
        let lanes = detail.map(|detail| Box::new(Lanes::from_elem(detail, LANES)));
        let trajectory = Trajectory { point: [tick as i32; 3], ..Trajectory::default() };
        history.push(Tick(tick), base, SampleChange { trajectory, lanes }, None);
    }

    #[test]
    fn a_baseline_outlasts_a_stall_with_its_own_lanes_and_the_room_is_then_given_back() {
        let mut history = History::default();
        push(&mut history, 1, None, Some(7));
        push(&mut history, 2, Some(0), None);
        for tick in 3..100 {
            push(&mut history, tick, Some(0), Some(tick as u32 * 10));
        }
        assert_eq!(history.older.len(), WINDOW);
        let (index, trajectory) = history.find(Tick(100), 99).unwrap();
        assert_eq!(trajectory.point, [1; 3]);
        assert_eq!(history.earlier_lanes(index).unwrap()[LANES - 1], 7);

        let (newest, _) = history.find(Tick(100), 1).unwrap();
        push(&mut history, 100, Some(newest), None);
        assert_eq!(history.older.capacity(), IN_PLACE);
        assert_eq!(history.newest().lanes[LANES - 1], 990);
    }
}
