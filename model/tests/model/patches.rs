//! Which changes a patch may make, and that all which it may make can be read.

use serde_json::{Value, json};
use worldmesh_model::patch::{History, Migration, PatchPlan};
use worldmesh_model::{Catalog, KindId, RecordDef, Schema};

/// A game whose one kind has a place and a `Bag` with these fields.
fn game(version: u32, fields: &[(u16, &str, Value)]) -> Schema {
    let field = |(id, name, shape): &(u16, &str, Value)| {
        let mut field = json!({ "id": id, "name": name, "audience": "client" });
        field.as_object_mut().unwrap().extend(shape.as_object().unwrap().clone());
        field
    };
    let component = |id, name, fields: Vec<Value>| json!({ "id": id, "name": name, "fields": fields, "persistence": "durable", "predicted": false, "requires": [] });
    let mut schema = serde_json::to_value(Schema::default()).unwrap();
    schema["settings"]["version"] = version.into();
    schema["components"] = json!([
        component(1, "Place", vec![field(&(1, "at", json!({ "type": "position" })))]),
        component(2, "Bag", fields.iter().map(field).collect()),
    ]);
    schema["kinds"] = json!([{
        "id": 1, "name": "Player", "components": [1, 2], "optional": [], "constants": [], "static": false,
        "always_relevant": false, "importance": 1, "range_m": 0,
    }]);
    Catalog::new(serde_json::from_value(schema).unwrap()).unwrap().schema().clone()
}

fn int(width: u8, signed: bool) -> Value {
    json!({ "type": "int", "width": width, "signed": signed })
}

fn with(mut shape: Value, key: &str, value: impl Into<Value>) -> Value {
    shape[key] = value.into();
    shape
}

fn list(capacity: usize, item: Value) -> Value {
    json!({ "type": "list", "capacity": capacity, "item": item })
}

fn pair(second: Option<Value>) -> Value {
    let part =
        |id: u16, name: &str, shape| with(with(with(shape, "id", id), "name", name), "audience", "client");
    let fields = [Some(part(1, "count", int(8, false))), second.map(|shape| part(2, "wear", shape))];
    json!({ "type": "struct", "fields": fields.into_iter().flatten().collect::<Vec<_>>() })
}

fn problems(versions: &[Schema], plan: &PatchPlan) -> Vec<String> {
    let patched = versions.windows(2).try_fold(History::default(), |history, pair| {
        let history = History::from_json(&history.to_json()).unwrap();
        history.continued(pair[0].clone(), &pair[1], plan)
    });
    patched.err().unwrap_or_default()
}

fn retiring(version: u32, name: &str) -> PatchPlan {
    PatchPlan { retired: vec![(version, name.to_owned())], ..PatchPlan::default() }
}

#[test]
fn a_field_can_widen_and_its_extremes_are_then_read_as_they_were_but_it_cannot_narrow() {
    let float = |width: u8| json!({ "type": "float", "width": width });
    let ranged = |max: f64| with(with(with(float(32), "min", 0), "max", max), "step", 0.5);
    let colours = |count: u32| json!({ "type": "enum", "variants": (0..count).map(|at| json!([format!("c{at}"), at])).collect::<Vec<_>>() });
    let text = |capacity: u32| json!({ "type": "text", "capacity": capacity });
    let cases = [
        (int(8, false), int(16, false), vec![255]),
        (int(16, false), int(32, true), vec![65535]),
        (int(8, true), int(64, true), vec![-128i64 as u64]),
        (int(32, false), int(64, false), vec![u32::MAX.into()]),
        (int(32, false), json!({ "type": "space" }), vec![u32::MAX.into()]),
        (json!({ "type": "space" }), int(64, false), vec![(1 << 42) - 1]),
        (with(int(64, false), "max", 100), int(8, true), vec![100]),
        (float(32), float(64), vec![f64::from(f32::MAX).to_bits()]),
        (ranged(10.0), ranged(20.0), vec![10f64.to_bits()]),
        (colours(2), colours(3), vec![1]),
        (text(8), text(9), vec![8, u64::from_le_bytes(*b"abcdefgh")]),
        (list(1, int(8, false)), list(2, int(8, false)), vec![1, 7]),
        (list(1, int(8, false)), list(1, int(16, false)), vec![1, 255]),
        (list(1, pair(Some(int(8, false)))), list(1, pair(Some(int(32, false)))), vec![1, 3, 255]),
    ];
    for (narrow, wide, value) in cases {
        let schema = |version, shape: &Value| game(version, &[(1, "thing", shape.clone())]);
        assert_eq!(problems(&[schema(1, &narrow), schema(2, &wide)], &PatchPlan::default()), [""; 0]);
        let [old, new] = [schema(1, &narrow), schema(2, &wide)].map(|schema| Catalog::new(schema).unwrap());
        let stored = [&[0; 3], &value[..]].concat();
        let mut read = vec![0; new[KindId(1)].words()];
        new[KindId(1)].read_tagged(&old[KindId(1)].write_tagged(&stored, false), &mut read).unwrap();
        assert_eq!(read[..stored.len()], stored, "{narrow}");

        let refused = problems(&[schema(1, &wide), schema(2, &narrow)], &retiring(2, "Bag.thing"));
        assert!(matches!(&refused[..], [problem] if problem.starts_with("Bag.thing")), "{wide}: {refused:?}");
    }
}

#[test]
fn a_field_cannot_change_its_sign_or_its_sort() {
    let sorts = [
        int(64, false),
        int(64, true),
        json!({ "type": "bool" }),
        json!({ "type": "entity" }),
        json!({ "type": "timer" }),
    ];
    for (old, new) in sorts.iter().flat_map(|old| sorts.iter().map(move |new| (old, new))) {
        let versions =
            [(1, old), (2, new)].map(|(version, shape)| game(version, &[(1, "thing", shape.clone())]));
        assert_eq!(problems(&versions, &PatchPlan::default()).is_empty(), old == new, "{old} to {new}");
    }
}

#[test]
fn what_is_removed_must_be_retired_at_that_version_or_read_by_a_hook() {
    let old = game(1, &[(1, "items", list(2, pair(Some(int(8, false)))))]);
    let new = game(2, &[(1, "items", list(2, pair(None)))]);
    let hook = |reads: &Schema, to| {
        let migration =
            Migration { version: 2, is_mail: false, from: reads.components[1].record.clone(), to };
        PatchPlan { migrations: vec![migration], ..PatchPlan::default() }
    };
    let cases = [
        (retiring(2, "Bag.items.wear"), true),
        (hook(&old, 2), true),
        (retiring(1, "Bag.items.wear"), false),
        (retiring(2, "Bag.items"), false),
        (hook(&new, 2), false),
        // The kind has no such component, so the hook's work would be dropped.
        (hook(&old, 7), false),
    ];
    for (plan, is_enough) in cases {
        let found = problems(&[old.clone(), new.clone()], &plan);
        assert_eq!(found.is_empty(), is_enough, "{plan:?}");
        assert!(found.iter().all(|problem| problem.starts_with("Bag.items.wear is no longer stored")));
    }
}

#[test]
fn a_component_that_is_no_longer_saved_counts_as_removed() {
    let old = game(1, &[(1, "gold", int(8, false))]);
    let mut new = game(2, &[(1, "gold", int(8, false))]);
    new.components[1].persistence = worldmesh_model::Persistence::Transient;
    assert!(problems(&[old.clone(), new.clone()], &PatchPlan::default())[0].starts_with("Player.Bag is no"));
    assert_eq!(problems(&[old, new], &retiring(2, "Player.Bag")), [""; 0]);
}

#[test]
fn what_was_renamed_is_retired_by_its_last_name_and_its_id_stays_taken() {
    let gold = |name| (1, name, int(8, false));
    let other = (2, "other", int(8, false));
    let mut versions =
        vec![game(1, &[gold("gold"), other.clone()]), game(2, &[gold("coins"), other.clone()])];
    versions.push(game(3, std::slice::from_ref(&other)));
    assert_eq!(problems(&versions, &retiring(3, "Bag.coins")), [""; 0]);
    versions.push(game(4, &[gold("level"), other]));
    let found = problems(&versions, &retiring(3, "Bag.coins"));
    assert!(
        matches!(&found[..], [problem] if problem.contains("the id of Bag.coins is used again")),
        "{found:?}"
    );
}

#[test]
fn settings_can_change_unless_stored_numbers_depend_on_them() {
    type Change = fn(&mut worldmesh_model::Settings);
    let changes: [(Change, Option<&str>); 4] = [
        (
            |it| {
                it.cell_size_m = 32.0;
                it.interest_radius_m = 50.0;
                it.resolution_m = 0.1;
            },
            None,
        ),
        (|it| it.tick_rate = 60, Some("tick_rate was 30 and is 60")),
        (|it| it.resolution_m = 0.001, Some("resolution_m was 0.01")),
        (|it| it.name = "other".into(), Some("it is the game \"other\"")),
    ];
    for (change, cause) in changes {
        let mut versions = [1, 2].map(|version| game(version, &[]));
        change(&mut versions[1].settings);
        let found = problems(&versions, &PatchPlan::default());
        assert!(cause.map_or(found.is_empty(), |cause| found[0].starts_with(cause)), "{found:?}");
    }
}

#[test]
fn a_hook_counts_only_if_later_versions_carry_its_work_to_something_that_is_kept() {
    let old = game(1, &[(1, "gold", int(8, false))]);
    let new = game(3, &[]);
    let hook = |version, from, to| Migration {
        version,
        is_mail: false,
        from: RecordDef { id: from, ..old.components[1].record.clone() },
        to,
    };
    for (second, is_enough) in [(2, false), (3, true)] {
        let plan = PatchPlan { migrations: vec![hook(2, 2, 7), hook(second, 7, 1)], ..PatchPlan::default() };
        assert_eq!(problems(&[old.clone(), new.clone()], &plan).is_empty(), is_enough);
    }
}

#[test]
fn a_component_can_be_retired_after_one_of_its_fields() {
    let mut versions = [game(1, &[(1, "gold", int(8, false))]), game(2, &[]), game(3, &[])];
    versions[2].kinds[0].components.pop();
    let retired = vec![(2, "Bag.gold".to_owned()), (3, "Player.Bag".to_owned())];
    assert_eq!(problems(&versions, &PatchPlan { retired, ..PatchPlan::default() }), [""; 0]);
}

#[test]
fn a_value_that_only_a_coarser_step_allowed_is_clamped() {
    let stepped = |step: f64| json!({ "type": "float", "width": 64, "min": 0, "max": 100, "step": step });
    let [old, new] =
        [(1, 1.0), (2, 0.1)].map(|(at, step)| Catalog::new(game(at, &[(1, "heat", stepped(step))])).unwrap());
    for (stored, expected) in [(100.3f64, 100.0), (-0.4, 0.0), (99.77, 99.77), (100.04, 100.04)] {
        let state = old[KindId(1)].write_tagged(&[0, 0, 0, stored.to_bits()], false);
        let mut read = [0; 4];
        new[KindId(1)].read_tagged(&state, &mut read).unwrap();
        assert_eq!(f64::from_bits(read[3]), expected);
    }
}

#[test]
fn a_stored_entity_cannot_be_left_without_what_it_now_needs() {
    let mut versions = [1, 2].map(|version| game(version, &[]));
    for schema in versions.iter_mut() {
        schema.kinds[0].optional = vec![2];
    }
    let mut strap = versions[1].components[1].clone();
    strap.record.id = 3;
    strap.record.name = "Strap".into();
    versions[1].components[1].requires = vec![3];
    versions[1].components.push(strap);
    versions[1].kinds[0].components = vec![1, 2, 3];
    versions[1].kinds[0].optional = vec![2, 3];
    assert!(problems(&versions, &PatchPlan::default())[0].starts_with("Bag now requires Strap"));
    let hook =
        Migration { version: 2, is_mail: false, from: versions[0].components[1].record.clone(), to: 3 };
    let plan = PatchPlan { migrations: vec![hook], ..PatchPlan::default() };
    assert_eq!(problems(&versions, &plan), [""; 0]);

    versions[0].keepers = vec![KindId(1)];
    assert!(problems(&versions, &plan)[0].starts_with("Player cannot start or stop keeping instances"));
}
