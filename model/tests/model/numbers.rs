//! NaN, infinity and whatever is out of range are refused by name, wherever they enter.

use crate::declared::*;
use crate::everything::{Everything, Mood, layout};
use worldmesh_model::ActionId;
use worldmesh_model::prelude::*;
use worldmesh_model::{Catalog, FieldDef, Precision, to_words};

fn plain<T: Field>() -> FieldDef {
    of::<T>(Precision::default())
}

/// The reason why `field` refuses `words`, which is the same from game code, a client and the store.
#[track_caller]
fn reason(field: FieldDef, words: &[u64]) -> String {
    let catalog = Catalog::new(press(1, vec![field.clone()])).unwrap();
    let sent = catalog.write_action(ActionId::Input(1), words).unwrap_err();
    let catalog = Catalog::new(thing(vec![field])).unwrap();
    let layout = &catalog[THING];
    let mut words = [&[0; 3], words].concat();
    let checked = layout.check(&words).unwrap_err();
    assert_eq!((&*sent.field, &*checked.field, &sent.reason), ("Press.f1", "C2.f1", &checked.reason));
    assert_eq!(layout.read_tagged(&layout.write_tagged(&words, true), &mut words), Err(checked.into()));
    sent.reason
}

#[test]
fn nan_and_infinity_are_refused_in_every_kind_of_float() {
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let word = to_words(&bad)[0];
        let is = format!("is {bad}");
        assert_eq!(reason(plain::<f32>(), &[word]), is);
        assert_eq!(reason(plain::<f64>(), &[word]), is);
        assert_eq!(reason(plain::<Angle>(), &[word]), is);
        assert_eq!(reason(plain::<Vec3>(), &[0, 0, word]), is);
        assert_eq!(reason(plain::<List<DVec2, 2>>(), &[2, 0, 0, 0, word]), is);
        assert_eq!(reason(of::<f32>(steps(-1.0, 1.0, 0.5)), &[word]), format!("{is}, outside -1 to 1"));
        let length = format!("has length {}, and must be normalised", bad.abs());
        assert_eq!(reason(plain::<Quat>(), &[word, 0, 0, 0]), length);
    }
}

#[test]
fn values_out_of_range_are_refused() {
    assert_eq!(reason(plain::<bool>(), &[2]), "is 2, outside 0 to 1");
    assert_eq!(reason(plain::<u8>(), &[256]), "is 256, outside 0 to 255");
    assert_eq!(reason(of::<i8>(range(-5.0, 2.0)), &to_words(&-6i8)), "is -6, outside -5 to 2");
    assert_eq!(reason(of::<i8>(range(-5.0, 2.0)), &[3]), "is 3, outside -5 to 2");
    assert_eq!(reason(of::<u64>(range(0.0, 9.0)), &[u64::MAX]), "is 18446744073709551615, outside 0 to 9");
    assert_eq!(reason(of::<f64>(steps(0.0, 1.0, 0.1)), &to_words(&1.06)), "is 1.06, outside 0 to 1");
    assert_eq!(reason(of::<f64>(steps(0.0, 1.0, 0.1)), &to_words(&-0.06)), "is -0.06, outside 0 to 1");
    assert_eq!(reason(plain::<Mood>(), &[2]), "is 2, which is none of its variants");
    assert_eq!(reason(plain::<Quat>(), &[0; 4]), "has length 0, and must be normalised");
    assert_eq!(reason(plain::<Text<4>>(), &[1, 0xFF]), "is not UTF-8");
}

#[test]
fn a_position_beyond_the_edge_is_refused() {
    for bad in [f64::NAN, f64::INFINITY, 1e7 + 0.01, -1e7 - 0.01] {
        for axis in 0..3 {
            let mut state = Everything::default();
            state.motion.position[axis] = bad;
            let mut words = state.words();
            let error = layout().check(&words).unwrap_err();
            assert_eq!(error.field, "Motion.position");
            assert!(error.reason.ends_with("not within the world's edge at 10000000 m"), "{error}");
            assert_eq!(
                layout().read_tagged(&layout().write_tagged(&words, true), &mut words),
                Err(error.into())
            );
        }
    }
}

#[test]
fn a_nested_field_is_named_by_its_path() {
    let mut state = Everything::default();
    state.bag.hands[1].coins.push(1000).unwrap();
    assert_eq!(
        layout().check(&state.words()).unwrap_err().to_string(),
        "Bag.hands.coins is 1000, outside 0 to 999"
    );
}

#[test]
fn bad_values_in_a_clients_bytes_are_refused() {
    let error = |field, lanes: &[u8]| {
        Catalog::new(press(1, vec![field]))
            .unwrap()
            .read_action(&[&[1], lanes].concat())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(error(plain::<f32>(), &f32::NAN.to_le_bytes()), "Press.f1 is NaN");
    assert_eq!(error(plain::<f64>(), &f64::INFINITY.to_le_bytes()), "Press.f1 is inf");
    assert_eq!(error(of::<u8>(range(1.0, 5.0)), &[5]), "Press.f1 is 6, outside 1 to 5");
    assert_eq!(error(of::<f32>(steps(-1.0, 1.0, 0.5)), &[5]), "Press.f1 is 1.5, outside -1 to 1");
    assert_eq!(error(plain::<Mood>(), &[0, 0, 0]), "Press.f1 is 0, which is none of its variants");
    assert_eq!(error(plain::<Text<2>>(), &[1, 0xFF, 0]), "Press.f1 is not UTF-8");
    assert_eq!(error(plain::<Blob<2>>(), &[3, 0, 0]), "Press.f1 has length 3, above its capacity of 2");
    assert_eq!(error(plain::<List<u8, 2>>(), &[3, 0, 0]), "Press.f1 has length 3, above its capacity of 2");
    assert!(error(of::<Quat>(bits(4)), &[0, 14, 14, 14]).ends_with("must be normalised"));
    assert_eq!(error(plain::<bool>(), &[2]), "malformed data: a number is wider than its field");
}
