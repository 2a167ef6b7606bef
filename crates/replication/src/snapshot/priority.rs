//! Ranks what a client is due when its budget is short.
//!
//! For each tick that it waits, an entity gains its kind's importance times its nearness. Nearness is relative to the
//! farthest entity that is waiting, so a tight crowd is told apart as well as a wide one. After a second an entity
//! gains faster than any other, so nothing starves. What the client controls is also listed apart, to go ahead of the rest.

use super::viewer::{SlotState, Viewer};
use crate::table::Table;
use worldmesh_model::{Settings, distance_squared};

/// The farthest entity gains this many times slower than one at the centre.
const NEARNESS: f32 = 16.0;
/// What the client controls gains this much, wherever it is. This and [`OVERDUE`] are multiplied by the highest
/// importance that is waiting.
const CONTROLLED: f32 = NEARNESS * NEARNESS;
const OVERDUE_S: f64 = 1.0;
const OVERDUE: f32 = 4.0 * NEARNESS;

/// Priorities are sorted by counting, in this many grades below the highest. A grade is a float's bits less the
/// lowest 19, so there are 16 to a doubling.
const GRADES: usize = 256;
const GRADE_SHIFT: u32 = 19;

#[derive(Clone, Copy, Debug)]
struct Candidate {
    distance_squared: f32,
    importance: f32,
}

#[derive(Debug, Default)]
pub(super) struct Ranking {
    /// One for each alias that is due.
    candidates: Vec<Candidate>,
    /// The bits of its priority, which sort as that does.
    priorities: Vec<u32>,
    /// The indices in `due`, most urgent first.
    pub(super) ranked: Vec<u32>,
    /// The indices in `due` of what the client controls.
    pub(super) controlled: Vec<u32>,
}

impl Ranking {
    /// Ranks `due`. Nothing counts as farther than `far_steps` steps.
    pub(super) fn rank(
        &mut self,
        settings: &Settings,
        table: &Table,
        viewer: &mut Viewer,
        far_steps: i32,
        due: &[u32],
    ) {
        let Viewer { slots, priorities, focus, .. } = viewer;
        let centre = focus.map_or([0; 3], |(_, point)| point);
        let overdue = settings.ticks(OVERDUE_S) as u32;
        let mut farthest = 1;
        let mut highest = 1.0_f32.to_bits();
        self.candidates.clear();
        self.controlled.clear();
        self.candidates.extend(due.iter().zip(0..).map(|(alias, index)| {
            let slot = &slots[*alias as usize];
            if slot.state == SlotState::Leaving {
                return Candidate { distance_squared: 0.0, importance: 1.0 };
            }
            let point = table.hot[slot.row as usize].point;
            let importance = table.warm[slot.row as usize].importance;
            if importance == 0.0 {
                self.controlled.push(index);
            }
            let squared = distance_squared(point, centre).min((far_steps as u64).pow(2)) as i64;
            farthest = farthest.max(squared);
            highest = highest.max(importance.to_bits());
            Candidate { distance_squared: squared as f32, importance }
        }));
        let fading = (NEARNESS - 1.0) / farthest as f32;
        let highest = f32::from_bits(highest);
        let mut top = 0;
        priorities.resize(slots.len(), (0.0, 0));
        self.priorities.clear();
        self.priorities.extend(due.iter().zip(&self.candidates).map(
            |(alias, &Candidate { distance_squared: squared, importance })| {
                let (priority, waited) = &mut priorities[*alias as usize];
                *waited += 1;
                *priority += if *waited > overdue { OVERDUE * highest } else { 0.0 };
                *priority += if importance == 0.0 {
                    CONTROLLED * highest
                } else {
                    importance * NEARNESS / (1.0 + fading * squared)
                };
                top = top.max(priority.to_bits());
                priority.to_bits()
            },
        ));
        self.sort(top);
    }

    fn sort(&mut self, top: u32) {
        let grade = |priority: &u32| (((top - priority) >> GRADE_SHIFT) as usize).min(GRADES - 1);
        let mut starts = [0; GRADES];
        let mut sum = 0;
        for priority in &self.priorities {
            starts[grade(priority)] += 1;
        }
        for count in &mut starts {
            sum += std::mem::replace(count, sum);
        }
        self.ranked.resize(self.priorities.len(), 0);
        for (priority, index) in self.priorities.iter().zip(0..) {
            let start = &mut starts[grade(priority)];
            self.ranked[*start as usize] = index;
            *start += 1;
        }
    }
}
