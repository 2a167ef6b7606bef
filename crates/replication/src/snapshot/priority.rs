//! Ranks what a client is due when its budget is short.
//!
//! For each tick that it waits, an entity gains its kind's importance times its nearness. Nearness is relative to the
//! farthest entity that is waiting, so a tight crowd is told apart as well as a wide one. After a second an entity
//! gains faster than any other, so nothing starves.

use super::viewer::{State, Viewer};
use crate::Table;
use worldmesh_model::{Settings, distance_squared};

/// The farthest entity gains this many times slower than one at the centre.
const NEARNESS: f32 = 16.0;
/// What the client controls gains this much, wherever it is. This and [`OVERDUE`] are multiplied by the highest
/// importance that is waiting.
const OWN: f32 = NEARNESS * NEARNESS;
const OVERDUE_S: f64 = 1.0;
const OVERDUE: f32 = 4.0 * NEARNESS;

/// Priorities are sorted by counting, in this many grades below the highest. A grade is a float's bits less the
/// lowest 19, so there are 16 to a doubling.
const GRADES: usize = 256;
const GRADE_SHIFT: u32 = 19;

#[derive(Debug, Default)]
pub(super) struct Ranking {
    /// For each that is due, its squared distance and its importance.
    facts: Vec<(f32, f32)>,
    /// The bits of its priority, which sort as that does.
    priorities: Vec<u32>,
    order: Vec<u32>,
}

impl Ranking {
    /// The places in `due`, most pressing first. Nothing counts as farther than `rim` steps.
    pub(super) fn rank(
        &mut self,
        settings: &Settings,
        table: &Table,
        viewer: &mut Viewer,
        rim: i32,
        due: &[u32],
    ) -> &[u32] {
        let Viewer { slots, priorities, focus, .. } = viewer;
        let (centre, overdue) = (focus.map_or([0; 3], |(_, point)| point), settings.ticks(OVERDUE_S) as u32);
        let (mut farthest, mut highest) = (1, 1.0_f32.to_bits());
        self.facts.clear();
        self.facts.extend(due.iter().map(|alias| {
            let slot = &slots[*alias as usize];
            if slot.state == State::Leaving {
                return (0.0, 1.0);
            }
            let (point, importance) =
                (table.hot[slot.row as usize].point, table.warm[slot.row as usize].importance);
            let squared = distance_squared(point, centre).min((rim as u64).pow(2)) as i64;
            (farthest, highest) = (farthest.max(squared), highest.max(importance.to_bits()));
            (squared as f32, importance)
        }));
        let (fading, highest, mut top) = ((NEARNESS - 1.0) / farthest as f32, f32::from_bits(highest), 0);
        priorities.resize(slots.len(), (0.0, 0));
        self.priorities.clear();
        self.priorities.extend(due.iter().zip(&self.facts).map(|(alias, &(squared, importance))| {
            let (priority, waited) = &mut priorities[*alias as usize];
            *waited += 1;
            *priority += if *waited > overdue { OVERDUE * highest } else { 0.0 };
            *priority += if importance == 0.0 {
                OWN * highest
            } else {
                importance * NEARNESS / (1.0 + fading * squared)
            };
            top = top.max(priority.to_bits());
            priority.to_bits()
        }));
        self.sort(top);
        &self.order
    }

    fn sort(&mut self, top: u32) {
        let grade = |priority: &u32| (((top - priority) >> GRADE_SHIFT) as usize).min(GRADES - 1);
        let (mut starts, mut sum) = ([0; GRADES], 0);
        self.priorities.iter().for_each(|priority| starts[grade(priority)] += 1);
        starts.iter_mut().for_each(|count| sum += std::mem::replace(count, sum));
        self.order.resize(self.priorities.len(), 0);
        for (priority, place) in self.priorities.iter().zip(0..) {
            let start = &mut starts[grade(priority)];
            self.order[*start as usize] = place;
            *start += 1;
        }
    }
}
