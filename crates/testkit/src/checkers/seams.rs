//! P5: without faults, a border crossing or a cell move causes no despawn, respawn or full resend.
//! P7: a client is sent no entity that is hidden from it, and the private state of none that it does not control.

use super::History;
use crate::Violations;
use rustc_hash::FxHashMap;
use worldmesh_client::Change;
use worldmesh_model::{EntityId, Role, Tick};

/// Watches one client's view.
#[derive(Debug, Default)]
pub struct Seams {
    avatar: Option<EntityId>,
    /// For each entity in view: when it entered, and the role of its last sample if that was a delta.
    stays: FxHashMap<EntityId, (Tick, Option<Role>)>,
}

impl Seams {
    /// The client's view changed.
    pub fn observe(&mut self, change: Change<'_>, history: &History, violations: &mut Violations) {
        // Under loss, the client hears late of a leave that was right when the gateway decided it.
        let stayed_near = |id, avatar: Option<EntityId>, from: Tick, to: Tick| {
            let radius_m = history.catalog.settings().interest_radius_m;
            avatar.is_some_and(|avatar| {
                (from.0..=to.0).rev().take(90).all(|tick| {
                    // A travel is no border crossing.
                    history.space(id, Tick(tick)) == history.space(id, to)
                        && history.is_relevant(id, avatar, radius_m, Tick(tick))
                })
            })
        };
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let id = seen.id();
                self.avatar = self
                    .avatar
                    .or((seen.role() == Role::Autonomous && history.is_avatar(seen)).then_some(id));
                let may_have = |avatar| match seen.role() {
                    Role::Autonomous => history.is_controlled(id, avatar, seen.tick()),
                    _ => {
                        !history.ran(avatar, seen.tick()) || history.is_relevant(id, avatar, 0.0, seen.tick())
                    }
                };
                if !self.avatar.is_none_or(may_have) {
                    violations.add(format!(
                        "P7: {id:?} was sent at tick {}, in a role that was not due",
                        seen.tick()
                    ));
                }
                let (entered, had_delta) = self.stays.entry(id).or_insert((seen.tick(), None));
                if std::mem::replace(had_delta, (!seen.is_whole()).then_some(seen.role()))
                    == Some(seen.role())
                    && seen.is_whole()
                    && stayed_near(id, self.avatar, *entered, seen.tick())
                {
                    violations.add(format!("P5: {id:?} was sent whole again at tick {}", seen.tick()));
                }
            }
            Change::Left(id, tick) => {
                if self
                    .stays
                    .remove(&id)
                    .is_some_and(|(entered, _)| stayed_near(id, self.avatar, entered, tick))
                {
                    violations.add(format!("P5: {id:?} vanished at tick {tick}, although it was in range"));
                }
            }
        }
    }
}
