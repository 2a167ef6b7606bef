//! Values as JSON: any comes back exactly, and whatever does not fit is refused with its field's name.

use crate::everything::*;
use crate::seeded;
use proptest::{prop_assert_eq, proptest};
use serde_json::{Value, json};
use worldmesh_model::prelude::*;
use worldmesh_model::{Record, to_words};

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_component_comes_back_exactly_from_its_text(state in state()) {
        for part in layout().parts() {
            let words = part.of(&state.words()).unwrap().to_vec();
            let text = part.record.def().to_json(&words).to_string();
            prop_assert_eq!(part.record.read_json(&serde_json::from_str(&text).unwrap()), Ok(words));
        }
    }
}

fn record<C: Component>() -> &'static Record {
    &layout().parts()[layout().part_of::<C>().unwrap()].record
}

/// Reads a default `C` with `value` at `pointer`.
fn read_with<C: Component>(pointer: &str, value: Value) -> Result<C, String> {
    let mut json = record::<C>().def().to_json(&to_words(&C::default()));
    *json.pointer_mut(pointer).expect(pointer) = value;
    record::<C>().read_json(&json).map(|words| C::read(&words)).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused<C: Component>(cases: impl IntoIterator<Item = (&'static str, Value, &'static str)>) {
    for (pointer, value, cause) in cases {
        assert_eq!(read_with::<C>(pointer, value).err().as_deref(), Some(cause));
    }
}

#[test]
fn unknown_and_missing_fields_are_named() {
    assert_refused::<Bag>([
        ("", json!([]), "Bag must be an object"),
        ("", json!({}), "Bag.name is missing"),
        ("", json!({ "nmae\n": "" }), r#"Bag has no field "nmae\n""#),
        ("/hands/1", json!({ "mood": "Calm" }), "Bag.hands[1].coins is missing"),
        ("/nothing", json!({ "at": 1 }), r#"Bag.nothing has no field "at""#),
    ]);
    assert!(read_with::<Bag>("", json!({ "x".repeat(9000): 0 })).unwrap_err().len() < 100);
}

#[test]
fn a_value_of_another_type_is_refused() {
    assert_refused::<Bag>([
        ("/name", json!(7), "Bag.name must be text"),
        ("/icon", json!("abc"), "Bag.icon must be pairs of hex digits"),
        ("/icon", json!("+1"), "Bag.icon must be pairs of hex digits"),
        ("/board/2", json!([1]), "Bag.board[2] must be an array of 2"),
        ("/pouches", json!(null), "Bag.pouches must be an array"),
        ("/hands/0/mood", json!(1), "Bag.hands[0].mood must be one of Calm, Angry, Gone"),
        ("/age", json!(1.5), "Bag.age must be an integer"),
        ("/age", json!("soon"), "Bag.age must be an integer"),
    ]);
    assert_refused::<Scalars>([
        ("/0/0", json!(1), "Scalars.0.0 must be true or false"),
        ("/0/5", json!("0"), "Scalars.0.5 must be an entity's id, or null"),
        ("/3/1", json!("1"), "Scalars.3.1 must be a number"),
    ]);
}

#[test]
fn a_value_that_does_not_fit_is_refused_and_never_cut() {
    assert_refused::<Bag>([
        ("/name", json!("é".repeat(7)), "Bag.name has length 14, above its capacity of 13"),
        ("/icon", json!("00".repeat(131)), "Bag.icon has length 131, above its capacity of 130"),
        ("/hands/0/coins", json!([1, 2, 3, 4]), "Bag.hands[0].coins has length 4, above its capacity of 3"),
        ("/board/0/1", json!(128), "Bag.board[0][1] is 128, which its type cannot hold"),
    ]);
    assert_refused::<Scalars>([
        ("/0/4", json!(-1), "Scalars.0.4 is -1, which its type cannot hold"),
        ("/1/3", json!(1u64 << 63), "Scalars.1.3 is 9223372036854775808, which its type cannot hold"),
        ("/2/0", json!(101), "Scalars.2.0 is 101, outside 0 to 100"),
        ("/3/0", json!(1e39), "Scalars.3.0 is 1e39, which its type cannot hold"),
    ]);
    assert_refused::<Motion>([(
        "/rotation",
        json!([0, 0, 0, 2]),
        "Motion.rotation has length 2, and must be normalised",
    )]);
}

#[test]
fn an_integer_or_an_id_may_be_a_number_or_text() {
    for pointer in ["/0/4", "/0/5"] {
        let [number, text] = [json!(u64::MAX), json!(u64::MAX.to_string())];
        let read = read_with::<Scalars>(pointer, number).unwrap();
        assert!(read != Scalars::default() && read_with(pointer, text) == Ok(read));
    }
}
