//! Any state comes back from every form: exactly where that is promised, else within its precision.

use crate::everything::*;
use crate::seeded;
use proptest::{prop_assert, prop_assert_eq, proptest};
use std::f64::consts::{PI, SQRT_2, TAU};
use worldmesh_model::ActionId;
use worldmesh_model::prelude::*;
use worldmesh_model::{Delivery, Role, point_of, to_words, trailer_of};

fn angles_agree(a: Angle, b: Angle, bits: u8) -> bool {
    let apart = (f64::from(a.0) - f64::from(b.0) + PI).rem_euclid(TAU) - PI;
    apart.abs() <= PI / f64::from(1 << bits) + 1e-6 && (0.0..TAU).contains(&f64::from(b.0))
}

/// The three parts that are sent are within half a step, and the fourth within about three times that.
pub fn rotations_agree(a: Quat, b: Quat, bits: u8) -> bool {
    let step = SQRT_2 / f64::from((1 << bits) - 2);
    let tolerance = (2.0 * step) as f32 + 1e-6;
    a.abs_diff_eq(b, tolerance) || a.abs_diff_eq(-b, tolerance)
}

fn looks_agree(a: Look, b: Look) -> bool {
    a.0.abs_diff_eq(b.0, 0.005 + 1e-6)
        && (a.1 - b.1).abs() <= 0.0005 + 1e-9
        && angles_agree(a.2, b.2, 4)
        && rotations_agree(a.3, b.3, 16)
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn the_tagged_form_is_exact_whatever_it_overwrites(state in state(), before in state()) {
        let mut words = before.words();
        layout().read_tagged(&layout().write_tagged(&state.words(), true), &mut words).unwrap();
        prop_assert_eq!(words, state.words());
    }

    #[test]
    fn transient_components_are_left_out_of_a_save(state in state()) {
        let mut words = Everything::default().words();
        layout().read_tagged(&layout().write_tagged(&state.words(), false), &mut words).unwrap();
        prop_assert_eq!(words, Everything { scratch: Scratch(0), ..state }.words());
    }

    #[test]
    fn a_message_is_exact(state in state()) {
        let gift = Gift(state.bag, state.look);
        let (record, delivery) = catalog().message(Gift::ID).unwrap();
        let mut bytes = Vec::new();
        let mut words = vec![0; record.words()];
        record.write_tagged(&to_words(&gift), &mut bytes);
        record.read_tagged(&bytes, &mut words).unwrap();
        prop_assert_eq!((Gift::read(&words), delivery), (gift, Delivery::Unreliable));
    }

    #[test]
    fn every_role_sees_each_field_within_its_precision(state in state()) {
        for role in Role::ALL {
            prop_assert_eq!(state.seen(role), Some(state.scalars));
            prop_assert_eq!(state.seen(role), Some(state.bag));
            prop_assert_eq!(state.seen(role), Some(Marker));
            prop_assert!(looks_agree(state.look, state.seen(role).unwrap()));
            let real = state.motion;
            let seen = state.seen::<Motion>(role).unwrap();
            prop_assert!(real.position.abs_diff_eq(*seen.position, 0.005 + 1e-8));
            prop_assert!(real.velocity.abs_diff_eq(seen.velocity, 0.005 + 1e-5));
            prop_assert!(rotations_agree(real.rotation, seen.rotation, 10));
            prop_assert!(role == Role::Autonomous || angles_agree(real.yaw, seen.yaw, 12));
        }
    }

    #[test]
    fn a_controller_sees_its_predicted_component_exactly(state in state()) {
        let seen: Motion = state.seen(Role::Autonomous).unwrap();
        prop_assert_eq!(to_words(&seen), to_words(&state.motion));
    }

    #[test]
    fn lanes_fit_their_widths_and_start_with_the_position(state in state()) {
        for role in Role::ALL {
            let lanes = state.lanes(role);
            let widths = layout().view(role).widths();
            prop_assert_eq!(lanes.len(), widths.len());
            for (lane, width) in lanes.iter().zip(widths) {
                prop_assert!((1..=32).contains(width) && u64::from(*lane) >> width == 0);
            }
            prop_assert_eq!(point_of(&lanes), catalog().grid().point(*state.motion.position));
            prop_assert!(role == Role::Client || trailer_of(&lanes) == [0, 0]);
        }
    }

    #[test]
    fn packing_over_older_lanes_leaves_nothing_of_them(state in state(), before in state()) {
        for role in Role::ALL {
            let mut lanes = before.lanes(role);
            let words = state.words();
            for (index, part) in layout().parts().iter().enumerate() {
                layout().view(role).pack(index, &words[part.words.clone()], &mut lanes);
            }
            prop_assert_eq!(lanes, state.lanes(role));
        }
    }

    #[test]
    fn states_that_look_equal_have_equal_lanes(mut state in state()) {
        state.bag.pouches.pop();
        let motion: Motion = state.seen(Role::Client).unwrap();
        let look: Look = state.seen(Role::Client).unwrap();
        let mut twin = state;
        twin.motion = Motion { rotation: -state.motion.rotation, ..motion };
        twin.motion.yaw.0 -= TAU as f32;
        *twin.motion.position -= motion.position.signum() * 0.004;
        twin.look = Look(look.0 + 0.004, look.1 - 0.0004, look.2, -state.look.3);
        // Unlike the original, this list has no removed item behind its end.
        twin.bag.pouches = state.bag.pouches[..].try_into().unwrap();
        prop_assert_eq!(twin.lanes(Role::Client), state.lanes(Role::Client));
    }

    #[test]
    fn an_input_arrives_within_its_precision(scalars in scalars(), look in look()) {
        let send = |id, words: Vec<u64>| catalog().read_action(&catalog().write_action(ActionId::Input(id), &words).unwrap());
        prop_assert_eq!(send(Exact::ID, to_words(&scalars)), Ok((ActionId::Input(Exact::ID), to_words(&scalars))));
        let aim = Aim(look, Text::truncated("héllo"), [Pouch::default()][..].try_into().unwrap());
        let arrived = Aim::read(&send(Aim::ID, to_words(&aim)).unwrap().1);
        prop_assert!(looks_agree(look, arrived.0));
        prop_assert_eq!((arrived.1, arrived.2), (aim.1, aim.2));
    }
}
