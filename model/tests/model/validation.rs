//! Each mistake in a schema is refused with a message that says where it is.

use crate::declared::*;
use worldmesh_model::prelude::*;
use worldmesh_model::{Audience, Catalog, EventDef, FieldDef, KindId, Precision, RecordDef, Shape};

fn changed(change: impl FnOnce(&mut Schema)) -> String {
    let mut schema = thing(vec![field(1, Shape::Bool)]);
    change(&mut schema);
    refusal(schema)
}

/// What is wrong with `field`, after its path.
#[track_caller]
fn problem(field: FieldDef) -> String {
    let message = refusal(thing(vec![field]));
    message.strip_prefix("C2.f1 ").unwrap_or_else(|| panic!("{message}")).to_owned()
}

#[test]
fn sixty_four_fields_are_the_most() {
    let bools = |count| Vec::from_iter((1..=count).map(|id| field(id, Shape::Bool)));
    assert!(Catalog::new(thing(bools(64))).is_ok());
    assert_eq!(refusal(thing(bools(65))), "C2 has 65 fields; the most is 64");
    assert_eq!(problem(field(1, Shape::Struct { fields: bools(65) })), "has 65 fields; the most is 64");
}

#[test]
fn sixty_four_components_are_the_most() {
    let with = |count| {
        let mut schema = thing(vec![]);
        schema.components.extend((3..=count).map(|id| component(id, vec![])));
        schema.kinds[0].components.extend(3..=count);
        schema
    };
    assert!(Catalog::new(with(64)).is_ok());
    assert_eq!(refusal(with(65)), "the kind Thing has 65 components; the most is 64");
}

#[test]
fn sizes_are_limited() {
    let bytes = |len| thing(vec![field(1, Shape::Array { len, item: Box::new(u8::shape()) })]);
    assert!(Catalog::new(bytes(16_381)).is_ok());
    assert_eq!(refusal(bytes(16_382)), "the kind Thing holds 16385 numbers; the most is 16384");
    assert_eq!(refusal(bytes(16_385)), "C2 holds 16385 numbers; the most is 16384");
    let long = changed(|schema| schema.kinds[0].name = "a".repeat(129));
    assert_eq!(long, format!("the name {}… is longer than 128 bytes", "a".repeat(32)));
}

#[test]
fn ids_are_unique_and_above_zero() {
    assert_eq!(
        changed(|schema| schema.kinds[0].id = KindId(0)),
        "Thing has id 0; the ids of kinds start at 1"
    );
    let twins = thing(vec![field(1, Shape::Bool), FieldDef { id: 1, ..field(2, Shape::Bool) }]);
    assert_eq!(refusal(twins), "the fields of C2 f1 and f2 both have id 1; give one a new id");

    #[derive(Message, Clone, Copy)]
    #[net(id = 3)]
    struct Hit;
    #[derive(Message, Clone, Copy)]
    #[net(id = 3)]
    struct Heal;
    let mut schema = Schema::of(|schema| {
        schema.message::<Hit>();
        schema.message::<Hit>();
    });
    assert!(Catalog::new(schema.clone()).is_ok());
    schema.message::<Heal>();
    assert_eq!(refusal(schema), "the messages Hit and Heal both have id 3; give one a new id");
}

#[test]
fn a_kind_has_declared_components_once_each_and_one_position() {
    let with = |id| changed(|schema| schema.kinds[0].components.push(id));
    assert_eq!(with(9), "the kind Thing has component 9, which is not declared");
    assert_eq!(with(2), "the kind Thing has C2 twice");
    let positions = |count| {
        format!(
            "the components of Thing have {count} fields of type Position; a kind needs exactly one, unless it is `placeless`"
        )
    };
    assert_eq!(changed(|schema| schema.kinds[0].components = vec![2]), positions(0));
    assert_eq!(refusal(thing(vec![field(1, Shape::Position)])), positions(2));
    let nested = "is a Position, which must be a field of a component itself; use DVec3 for other points";
    assert_eq!(problem(field(1, <[Position; 2]>::shape())), nested);
    assert_eq!(refusal(press(1, vec![field(1, Shape::Position)])), format!("Press.f1 {nested}"));
}

#[test]
fn a_kinds_constants_are_bounded() {
    for importance in [0.0, 1001.0, f64::NAN] {
        let message = changed(|schema| schema.kinds[0].importance = importance);
        assert_eq!(message, "the importance of Thing must be from 0.001 to 1000");
    }
    for range_m in [-1.0, 2049.0, f64::NAN] {
        let message = changed(|schema| schema.kinds[0].range_m = range_m);
        assert_eq!(
            message,
            format!("the range of Thing is {range_m} m; with this cell size it must be from 0 to 2048 m")
        );
    }
}

#[test]
fn audiences_must_make_sense() {
    let hidden = |shape| FieldDef { audience: Audience::Server, ..field(1, shape) };
    assert_eq!(problem(hidden(Shape::Position)), "is a Position, so its audience must be Client");
    let nested = thing(vec![field(1, Shape::Struct { fields: vec![hidden(Shape::Bool)] })]);
    assert_eq!(refusal(nested), "C2.f1.f1 has an audience, which only a component's own fields can");
    let mut predicted = thing(vec![hidden(Shape::Bool)]);
    predicted.components[1].predicted = true;
    assert_eq!(
        refusal(predicted),
        "C2 is predicted, so its controller must see C2.f1; make it Client or Autonomous"
    );
}

#[test]
fn two_rpcs_or_two_events_with_one_id_are_refused() {
    let [first, second] =
        ["A", "B"].map(|name| RecordDef { name: name.into(), ..component(5, vec![]).record });
    assert_eq!(
        changed(|schema| schema.rpcs.extend(
            [first.clone(), second.clone()].map(|record| worldmesh_model::RpcDef {
                record,
                unreliable: false,
                open: false
            })
        )),
        "the RPCs A and B both have id 5; give one a new id"
    );
    assert_eq!(
        changed(|schema| schema.events.extend(
            [first, second]
                .map(|record| EventDef { record, delivery: worldmesh_model::EventDelivery::Reliable })
        )),
        "the events A and B both have id 5; give one a new id"
    );
}

#[test]
fn impossible_shapes_are_refused() {
    let shape = |shape| problem(field(1, shape));
    assert_eq!(shape(Shape::Int { width: 0, signed: true }), "is 0 bits wide");
    assert_eq!(shape(Shape::Float { width: 16 }), "is 16 bits wide");
    assert_eq!(shape(Shape::Vector { len: 2, width: 8 }), "is 8 bits wide");
    assert_eq!(shape(Shape::Vector { len: 0, width: 32 }), "is a vector of 0; it must have 2, 3 or 4 parts");
    assert_eq!(shape(Shape::Enum { variants: vec![] }), "is an enum with no variants");
    for empty in [<[u8; 0]>::shape(), List::<u8, 0>::shape(), Text::<0>::shape(), Blob::<0>::shape()] {
        assert_eq!(shape(empty), "has room for nothing; its length must be at least 1");
    }
    let nothings = Shape::List { capacity: 2, item: Box::new(Shape::Struct { fields: vec![] }) };
    assert_eq!(refusal(thing(vec![field(1, nothings)])), "the items of C2.f1 are empty");
}

#[test]
fn a_precision_must_suit_its_type() {
    let from_zero = Precision { min: Some(0.0), ..Precision::default() };
    for (field, expected) in [
        (of::<bool>(bits(4)), "is of a type that takes no min, max, step or bits"),
        (of::<Angle>(bits(3)), "must have from 4 to 24 bits"),
        (of::<Quat>(bits(25)), "must have from 4 to 24 bits"),
        (of::<Angle>(from_zero), "takes bits, not min, max or step"),
        (of::<u8>(bits(4)), "is an integer, so it takes min and max, not step or bits"),
        (of::<u8>(range(0.0, 256.0)), "must have a whole min and max from 0 to 255"),
        (of::<i8>(range(0.5, 2.0)), "must have a whole min and max from -128 to 127"),
        (of::<i8>(range(f64::NAN, 2.0)), "must have a whole min and max from -128 to 127"),
        (of::<u8>(range(2.0, 2.0)), "must have a min below its max"),
        (of::<i64>(from_zero), "has more than 2^32 steps; narrow its range"),
        (of::<u64>(range(1e16, 1e16 + 100.0)), "must stay within 2^53 steps of zero"),
        (of::<f32>(range(0.0, 1.0)), "is a float, so it takes min, max and step together, or none of them"),
        (of::<f32>(steps(1.0, 0.0, 0.1)), "must have a min below its max, both finite"),
        (of::<f32>(steps(0.0, f64::INFINITY, 0.1)), "must have a min below its max, both finite"),
        (of::<f32>(steps(0.0, 1.0, 0.0)), "must have a step above 0 and within its range"),
        (of::<f32>(steps(0.0, 1.0, 2.0)), "must have a step above 0 and within its range"),
        (of::<f64>(steps(0.0, 1.0, 1e-10)), "has more than 2^32 steps; narrow its range"),
        (of::<f64>(steps(1e15, 1e15 + 3.0, 0.3)), "must stay within 2^40 steps of zero"),
        (of::<f32>(steps(0.0, 1.0, 0.4)), "must have a min and a max that are multiples of its step"),
        (
            of::<f32>(steps(0.0, 0.1, 1e-9)),
            "has a min or max that an f32 cannot hold to within a step; use f64",
        ),
    ] {
        assert_eq!(problem(field), expected);
    }
    assert!(Catalog::new(thing(vec![of::<f32>(steps(0.2, 0.3, 0.1))])).is_ok());
}

#[test]
fn settings_are_bounded() {
    let check = |change: fn(&mut Settings), expected: &str| {
        assert_eq!(changed(|schema| change(&mut schema.settings)), format!("the setting {expected}"));
    };
    check(|settings| settings.tick_rate = 0, "tick_rate is 0; it must be from 1 to 128");
    check(|settings| settings.tick_rate = 129, "tick_rate is 129; it must be from 1 to 128");
    check(|settings| settings.resolution_m = 0.0, "resolution_m is 0; it must be from 0.0001 to 1");
    check(|settings| settings.cell_size_m = f64::NAN, "cell_size_m is NaN; it must be from 1 to 100000");
    check(
        |settings| settings.interest_radius_m = 2049.0,
        "interest_radius_m is 2049; it must be from 0 to 2048",
    );
    check(|settings| settings.interest_margin_m = -1.0, "interest_margin_m is -1; it must be from 0 to 2048");
}
