//! A schema as it is exchanged: in JSON, compared with another, shown, and made by someone else.

use crate::declared::*;
use crate::everything::{self, Aim, Everything, Exact, Gift};
use serde_json::{Value, json};
use worldmesh_model::prelude::*;
use worldmesh_model::{Audience, Catalog, KindDef, KindId, Persistence, Shape};

#[test]
fn a_schema_survives_json() {
    let schema = everything::schema();
    assert_eq!(Schema::from_json(&schema.to_json()), Ok(schema));
}

#[test]
fn the_order_of_declarations_makes_no_difference() {
    let reordered = Schema::of(|schema| {
        schema.message::<Gift>();
        schema.input::<Aim>();
        schema.input::<Exact>();
        schema.kind::<Everything>();
    });
    assert_eq!(everything::schema().difference(&reordered), None);
}

#[test]
fn the_first_difference_is_named() {
    let check = |change: fn(&mut Schema), expected: &str| {
        let mut there = everything::schema();
        change(&mut there);
        there.messages.clear();
        assert_eq!(everything::schema().difference(&there).unwrap(), expected);
    };
    check(|_| (), r#"messages.0 is "Gift" here and absent there"#);
    check(|there| there.settings.tick_rate = 60, "settings.tick_rate is 30 here and 60 there");
    check(
        |there| {
            there.settings.name = "chess".into();
            there.kinds.clear();
        },
        r#"settings.name is "game" here and "chess" there"#,
    );
    check(|there| there.kinds[0].name = "All".into(), r#"kinds.0 is "Everything" here and "All" there"#);
    check(
        |there| there.components[0].record.fields[3].precision.step = Some(0.1),
        "components.Motion.fields.velocity.step is 0.01 here and 0.1 there",
    );
    check(
        |there| there.components[0].record.fields[1].precision.bits = Some(8),
        "components.Motion.fields.yaw.bits is absent here and 8 there",
    );
    check(
        |there| there.components[2].persistence = Persistence::Loose,
        r#"components.Bag.persistence is "durable" here and "loose" there"#,
    );
}

#[test]
fn a_schema_is_shown_as_text() {
    let mut speed = of::<List<Vec2, 3>>(steps(-1.0, 1.0, 0.5));
    speed.audience = Audience::Server;
    let expected = "game, version 1: 30 ticks a second, cells of 64 m,\n\
        positions in steps of 0.01 m, interest within 100 m\n\n\
        kind 1 Thing (importance 1, range 0 m): C1, C2\n\n\
        component 1 C1 (loose)\n  1 f1: Position\n\n\
        component 2 C2 (loose)\n  1 f1: List<Vec2, 3>, min -1, max 1, step 0.5, Server\n";
    assert_eq!(thing(vec![speed]).to_string(), expected);
}

fn compile(json: &str) -> Result<Catalog, String> {
    Schema::from_json(json).and_then(Catalog::new).map_err(|error| error.0)
}

#[test]
fn absurd_sizes_are_refused_before_anything_is_built() {
    let array = |len, item| Shape::Array { len, item: Box::new(item) };
    let list = |capacity, item| Shape::List { capacity, item: Box::new(item) };
    let huge = || array(usize::MAX, u8::shape());
    for (shape, expected) in [
        (Shape::Text { capacity: usize::MAX }, "the most is 16384"),
        (list(usize::MAX, huge()), "the most is 16384"),
        (array(1 << 32, array(1 << 32, Shape::Bool)), "the most is 16384"),
        (Shape::Struct { fields: vec![field(1, huge()), field(2, huge())] }, "the most is 16384"),
        (list(0, huge()), "has room for nothing"),
        (array(usize::MAX, array(0, Shape::Bool)), "are empty"),
        ((0..200).fold(Shape::Bool, |item, _| array(1, item)), "recursion limit"),
    ] {
        let error = compile(&thing(vec![field(1, shape)]).to_json()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn many_large_kinds_are_refused_before_anything_is_built() {
    let mut schema = thing(vec![field(1, <[u8; 4000]>::shape())]);
    schema.kinds = (1..=1000).map(|id| KindDef { id: KindId(id), ..schema.kinds[0].clone() }).collect();
    assert_eq!(refusal(schema), "the kinds, inputs and messages together hold more than 262144 numbers");
}

#[test]
fn broken_json_is_refused() {
    let json = everything::schema().to_json();
    for broken in ["", "null", "{}", &json[..json.len() / 2], &json.replace("quat", "matrix")] {
        assert!(compile(broken).unwrap_err().starts_with("it cannot be read: "));
    }
}

fn pointers_to_numbers(value: &Value, path: String) -> Vec<String> {
    let below = |key: &dyn std::fmt::Display, value| pointers_to_numbers(value, format!("{path}/{key}"));
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, value)| below(key, value)).collect(),
        Value::Array(items) => items.iter().enumerate().flat_map(|(key, value)| below(&key, value)).collect(),
        Value::Number(_) => vec![path],
        _ => vec![],
    }
}

#[test]
fn an_extreme_in_place_of_any_number_is_refused_or_usable() {
    let mut schema = everything::schema();
    schema.components.retain(|def| [1, 3].contains(&def.record.id));
    schema.kinds[0].components = vec![1, 3];
    schema.inputs = vec![];
    schema.messages = vec![];
    let sound = serde_json::to_value(schema).unwrap();
    let mut refused = 0;
    let pointers = pointers_to_numbers(&sound, String::new());
    for pointer in &pointers {
        for extreme in [json!(0), json!(255), json!(u64::MAX), json!(-1e308), json!(5e-324)] {
            let mut value = sound.clone();
            *value.pointer_mut(pointer).unwrap() = extreme;
            let Ok(catalog) = compile(&value.to_string()) else {
                refused += 1;
                continue;
            };
            let layout = &catalog[catalog.schema().kinds[0].id];
            let mut words = vec![0; layout.words()];
            let bytes = layout.write_tagged(&words, true);
            assert_eq!(layout.read_tagged(&bytes, &mut words), layout.check(&words).map_err(Into::into));
            assert!(catalog.grid().cell_steps() >= 8, "{pointer}");
        }
    }
    assert!(refused > pointers.len() * 3);
}
