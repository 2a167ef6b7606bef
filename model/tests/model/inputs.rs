//! Inputs: what a client checked is valid on arrival, and what it made up is valid or refused.

use crate::declared::*;
use crate::everything::{self, Aim, Exact, Look, rotation};
use crate::round_trip::rotations_agree;
use crate::seeded;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::select;
use proptest::{prop_assert, prop_assert_eq, proptest};
use worldmesh_model::ActionId;
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, Precision, to_words};

/// The longest input that a datagram may carry.
const MAX_INPUT_BYTES: usize = 260;

/// `value` as it arrives, if the sender's check passes it. What arrives can always be sent again.
fn send<T: Field>(catalog: &Catalog, value: T) -> Option<T> {
    let bytes = catalog.write_action(ActionId::Input(1), &to_words(&value)).ok()?;
    let arrived = T::read(&catalog.read_action(&bytes).expect("a checked input is valid once quantised").1);
    catalog.write_action(ActionId::Input(1), &to_words(&arrived)).expect("and still valid as its Rust type");
    Some(arrived)
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn the_ends_of_any_accepted_range_are_valid_and_nothing_arrives_beyond_them(
        step in select(&[1e-9, 1e-4, 0.001, 0.01, 0.1, 0.125, 0.3, 1.0 / 3.0, 1.0, 7.0, 1e30][..]),
        (lowest, shift) in (any::<i64>(), 8..64),
        (count, count_shift) in (any::<u32>(), 0..32),
        off_step in select(&[0.0, 0.0, 0.0, 0.3, 0.5][..]),
    ) {
        let lowest = (lowest >> shift) as f64;
        let count = f64::from(count >> count_shift);
        let min = lowest * step;
        let max = (lowest + count + off_step) * step;
        let in_range = |value: f64| (min - step * 0.01..=max + step * 0.01).contains(&value);
        let tried = [min, max, min - step * 0.4999, max + step * 0.4999, min - step / 2.0, max + step / 2.0];
        let compile = |field| Catalog::new(press(1, vec![field]));
        if let Ok(catalog) = compile(of::<f64>(steps(min, max, step))) {
            prop_assert!(send(&catalog, min).is_some() && send(&catalog, max).is_some());
            prop_assert!(tried.into_iter().filter_map(|value| send(&catalog, value)).all(in_range));
        } else {
            prop_assert!(off_step != 0.0 || count == 0.0 || lowest.abs() > 1e12, "a sound range was refused");
        }
        if let Ok(catalog) = compile(of::<f32>(steps(min, max, step))) {
            prop_assert!(send(&catalog, min as f32).is_some() && send(&catalog, max as f32).is_some());
            let mut arrived = tried.into_iter().filter_map(|value| send(&catalog, value as f32));
            prop_assert!(arrived.all(|value| (min - step..=max + step).contains(&value.into())));
        }
    }

    #[test]
    fn a_rotation_arrives_normalised_at_any_width(
        rotation in rotation(),
        length in 0.991f32..1.009,
        width in select(&[4, 4, 4, 5, 10, 24][..]),
    ) {
        let catalog = Catalog::new(press(1, vec![of::<Quat>(bits(width))])).unwrap();
        let arrived = send(&catalog, rotation * length).unwrap();
        prop_assert!(arrived.is_normalized() && rotations_agree(rotation, arrived, width));
    }

    #[test]
    fn a_tampered_input_is_refused_or_valid(changes in vec(any::<(usize, u8)>(), 1..4)) {
        let catalog = everything::catalog();
        let aim = Aim(Look::default(), Text::truncated("abc"), [Default::default()][..].try_into().unwrap());
        let mut bytes = catalog.write_action(ActionId::Input(Aim::ID), &to_words(&aim)).unwrap();
        for (at, byte) in changes {
            let at = at % bytes.len();
            bytes[at] = byte;
        }
        if let Ok((action, words)) = catalog.read_action(&bytes) {
            prop_assert_eq!(action, ActionId::Input(Aim::ID));
            prop_assert!(catalog.write_action(action, &to_words(&Aim::read(&words))).is_ok());
        }
    }
}

#[test]
fn any_finite_angle_arrives_within_one_turn() {
    let catalog = Catalog::new(press(1, vec![of::<Angle>(bits(24))])).unwrap();
    for angle in [f32::MIN, -1e-7, 0.0, std::f32::consts::TAU, f32::MAX] {
        assert!((0.0..=std::f32::consts::TAU).contains(&send(&catalog, Angle(angle)).unwrap().0));
    }
}

#[test]
fn the_longest_inputs_fit_a_datagram() {
    fn len<T: Field>() -> usize {
        let catalog = Catalog::new(press(u16::MAX, vec![of::<T>(Precision::default())])).unwrap();
        catalog.write_action(ActionId::Input(u16::MAX), &vec![0; T::WORDS]).unwrap().len()
    }
    // No word takes more than eight bytes, and the highest id takes three.
    let lens = [len::<[u64; 32]>(), len::<[f64; 32]>(), len::<Blob<248>>(), len::<List<u64, 31>>()];
    assert_eq!(lens, [259, 259, 252, 252]);
    assert!(lens.iter().all(|len| *len <= MAX_INPUT_BYTES));
    let too_long = press(1, vec![of::<Blob<249>>(Precision::default())]);
    assert_eq!(refusal(too_long), "Press holds 33 numbers; the most is 32");
}

#[test]
fn an_input_of_the_wrong_length_or_id_is_refused() {
    let catalog = everything::catalog();
    let bytes =
        catalog.write_action(ActionId::Input(Exact::ID), &to_words(&Exact(Default::default()))).unwrap();
    assert!((0..bytes.len()).all(|len| catalog.read_action(&bytes[..len]).is_err()));
    let error = |bytes: &[u8]| catalog.read_action(bytes).unwrap_err().to_string();
    assert_eq!(error(&[&bytes[..], &[0]].concat()), "malformed data: it is too long");
    assert_eq!(error(&[77]), "malformed data: it has an id that the schema lacks");
    assert_eq!(
        catalog.write_action(ActionId::Input(77), &[]).unwrap_err().to_string(),
        "input 77 is not declared"
    );
    assert_eq!(
        catalog.write_action(ActionId::Input(Exact::ID), &[0]).unwrap_err().to_string(),
        "input 1 is not declared"
    );
}
