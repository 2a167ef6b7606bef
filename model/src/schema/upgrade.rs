//! Reads the schemas of worlds that worldmesh 0.1.0 stored, which declared a `SpaceId` field as a `u32`.
//!
//! Both are stored as the same bytes, so only the schema has to change, and the game keeps its version.

use super::{FieldDef, RecordDef, Schema, Shape};

impl Schema {
    /// Makes a space of each `u32` field that is one in `game`. Returns whether there were any.
    #[doc(hidden)]
    pub fn widen_spaces(&mut self, game: &Self) -> bool {
        let before = self.clone();
        for (stored, own) in self.components.iter_mut().zip(&game.components) {
            widen_record(&mut stored.record, &own.record);
        }
        for (stored, own) in self.inputs.iter_mut().zip(&game.inputs) {
            widen_record(stored, own);
        }
        for (stored, own) in self.messages.iter_mut().zip(&game.messages) {
            widen_record(&mut stored.record, &own.record);
        }
        for (stored, own) in self.rpcs.iter_mut().zip(&game.rpcs) {
            widen_record(&mut stored.record, &own.record);
        }
        for (stored, own) in self.events.iter_mut().zip(&game.events) {
            widen_record(&mut stored.record, &own.record);
        }
        for (stored, own) in self.kinds.iter_mut().zip(&game.kinds) {
            for (stored, own) in stored.constants.iter_mut().zip(&own.constants) {
                widen_record(&mut stored.record, &own.record);
            }
        }
        *self != before
    }
}

fn widen_record(stored: &mut RecordDef, own: &RecordDef) {
    if stored.id == own.id {
        widen_fields(&mut stored.fields, &own.fields);
    }
}

fn widen_fields(stored: &mut [FieldDef], own: &[FieldDef]) {
    for (stored, own) in stored.iter_mut().zip(own) {
        if stored.id == own.id {
            widen_shape(&mut stored.shape, &own.shape);
        }
    }
}

fn widen_shape(stored: &mut Shape, own: &Shape) {
    match (&mut *stored, own) {
        (Shape::Int { width: 32, signed: false }, Shape::Space) => *stored = Shape::Space,
        (Shape::Array { item, .. }, Shape::Array { item: own, .. })
        | (Shape::List { item, .. }, Shape::List { item: own, .. }) => widen_shape(item, own),
        (Shape::Struct { fields }, Shape::Struct { fields: own }) => widen_fields(fields, own),
        _ => {}
    }
}
