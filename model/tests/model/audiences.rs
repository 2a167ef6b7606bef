//! A role's lanes hold what it may see, and nothing else.

use crate::everything::*;
use crate::seeded;
use proptest::{prop_assert, prop_assert_eq, proptest};
use worldmesh_model::Role::{self, Autonomous, Client, Server};

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_field_changes_the_lanes_of_just_the_roles_that_may_see_it(state in state()) {
        let roles_that_notice = |change: fn(&mut Everything)| {
            let mut changed = state;
            change(&mut changed);
            Vec::from_iter(Role::ALL.into_iter().filter(|role| changed.lanes(*role) != state.lanes(*role)))
        };
        prop_assert_eq!(roles_that_notice(|state| state.secrets.client ^= 1), Role::ALL);
        prop_assert_eq!(roles_that_notice(|state| state.secrets.autonomous ^= 1), [Autonomous]);
        prop_assert_eq!(roles_that_notice(|state| state.secrets.server ^= 1), [Server]);
        prop_assert_eq!(roles_that_notice(|state| state.secrets.authority ^= 1), []);
        prop_assert_eq!(roles_that_notice(|state| state.scratch.0 ^= 1), []);
        let resize_cooldowns = |state: &mut Everything| {
            if state.motion.cooldowns.push(0.5).is_err() {
                state.motion.cooldowns.clear();
            }
        };
        prop_assert_eq!(roles_that_notice(resize_cooldowns), [Autonomous]);
    }

    #[test]
    fn client_lanes_are_a_prefix_of_server_lanes(state in state()) {
        prop_assert!(state.lanes(Server).starts_with(&state.lanes(Client)));
        prop_assert!(layout().view(Server).widths().starts_with(layout().view(Client).widths()));
    }
}

#[test]
fn hidden_fields_read_as_their_defaults() {
    let secrets = Secrets { authority: 10, server: 20, autonomous: 30, client: 40 };
    let state = Everything { secrets, ..Default::default() };
    let public = Secrets { client: 40, ..Default::default() };
    assert_eq!(state.seen(Client), Some(public));
    assert_eq!(state.seen(Autonomous), Some(Secrets { autonomous: 30, ..public }));
    assert_eq!(state.seen(Server), Some(Secrets { server: 20, ..public }));
}

#[test]
fn a_wholly_hidden_component_is_absent() {
    assert_eq!(Role::ALL.map(|role| Everything::default().seen::<Scratch>(role)), [None; 3]);
}
