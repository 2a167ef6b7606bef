//! Ranks what a client is due when its budget is short.
//!
//! For each tick that it waits, an entity gains its kind's importance times its nearness. Nearness is relative to the
//! farthest entity that is waiting, so a tight crowd is told apart as well as a wide one. After a second an entity
//! gains faster than any other, so nothing starves.

use super::viewer::{State, Viewer};
use crate::Table;
use worldmesh_model::{Catalog, Role, distance_squared};

/// The farthest entity gains this many times slower than one at the centre.
const NEARNESS: f32 = 16.0;
/// What the client controls gains this much, wherever it is. This and [`OVERDUE`] are multiplied by the highest
/// importance that is waiting.
const OWN: f32 = NEARNESS * NEARNESS;
const OVERDUE_S: f64 = 1.0;
const OVERDUE: f32 = 4.0 * NEARNESS;

/// Sorts `due`, most pressing first. Nothing counts as farther than `rim` steps.
pub(super) fn rank(catalog: &Catalog, table: &Table, viewer: &mut Viewer, rim: i32, due: &mut [u32]) {
    let Viewer { slots, priorities, focus, .. } = viewer;
    let (centre, overdue) = (focus.map_or([0; 3], |(_, point)| point), catalog.settings().ticks(OVERDUE_S));
    let squared = |row: u32| distance_squared(table.hot[row as usize].point, centre).min((rim as u64).pow(2));
    let staying = due.iter().map(|alias| &slots[*alias as usize]).filter(|slot| slot.state != State::Leaving);
    let importance = |row: u32| catalog[table.rows[row].kind].def().importance as f32;
    let (farthest, highest) = staying.fold((1.0_f32, 1.0_f32), |(farthest, highest), slot| {
        (farthest.max(squared(slot.row) as f32), highest.max(importance(slot.row)))
    });
    priorities.resize(slots.len(), (0.0, 0));
    for &alias in &*due {
        let (slot, (priority, waited)) = (&slots[alias as usize], &mut priorities[alias as usize]);
        *waited += 1;
        *priority += if u64::from(*waited) > overdue { OVERDUE * highest } else { 0.0 };
        *priority += if slot.state == State::Leaving {
            NEARNESS
        } else if table.rows[slot.row].role == Role::Autonomous {
            OWN * highest
        } else {
            importance(slot.row) * NEARNESS / (1.0 + (NEARNESS - 1.0) * squared(slot.row) as f32 / farthest)
        };
    }
    // The bits of a positive float sort as it does.
    due.sort_unstable_by_key(|alias| (!priorities[*alias as usize].0.to_bits(), *alias));
}
