//! Schemas built as data, for declarations that are generated or that the derives would refuse.

use worldmesh_model::{
    Audience, Catalog, ComponentDef, Field, FieldDef, KindDef, KindId, Persistence, Precision, RecordDef,
    Schema, Shape,
};

pub const THING: KindId = KindId(1);

pub fn field(id: u16, shape: Shape) -> FieldDef {
    let name = format!("f{id}");
    let precision = Precision::default();
    FieldDef { id, name, audience: Audience::Client, shape, precision }
}

/// The field `f1`, of type `T`.
pub fn of<T: Field>(precision: Precision) -> FieldDef {
    FieldDef { precision, ..field(1, T::shape()) }
}

pub fn range(min: f64, max: f64) -> Precision {
    Precision { min: Some(min), max: Some(max), ..Precision::default() }
}

pub fn steps(min: f64, max: f64, step: f64) -> Precision {
    Precision { step: Some(step), ..range(min, max) }
}

pub fn bits(bits: u8) -> Precision {
    Precision { bits: Some(bits), ..Precision::default() }
}

pub fn component(id: u16, fields: Vec<FieldDef>) -> ComponentDef {
    let record = RecordDef { id, name: format!("C{id}"), fields };
    ComponentDef { record, persistence: Persistence::Loose, predicted: false, requires: Vec::new() }
}

/// The kind `Thing`, whose component `C1` holds its position and whose `C2` has `fields`.
pub fn thing(fields: Vec<FieldDef>) -> Schema {
    let kind = KindDef {
        id: THING,
        name: "Thing".into(),
        components: vec![1, 2],
        optional: Vec::new(),
        constants: Vec::new(),
        is_static: false,
        placeless: false,
        always_relevant: false,
        importance: 1.0,
        range_m: 0.0,
    };
    let components = vec![component(1, vec![field(1, Shape::Position)]), component(2, fields)];
    Schema { kinds: vec![kind], components, ..Schema::default() }
}

/// Only the input `Press`.
pub fn press(id: u16, fields: Vec<FieldDef>) -> Schema {
    Schema { inputs: vec![RecordDef { id, name: "Press".into(), fields }], ..Schema::default() }
}

#[track_caller]
pub fn refusal(schema: Schema) -> String {
    Catalog::new(schema).expect_err("the schema is refused").0
}
