//! Turns fields into plans, handing out lanes as it goes, and refuses a precision that makes no sense.

use super::{Op, Plan, PlanEntry};
use crate::grid::round;
use crate::schema::word_ranges;
use crate::{FieldDef, Grid, Precision, SchemaError, Shape, SpaceId};
use std::sync::Arc;

const DEFAULT_ANGLE_BITS: u8 = 12;
const DEFAULT_QUAT_BITS: u8 = 10;
/// Bounds are `f64`s, which hold every whole number only up to here.
const MAX_INTEGER_BOUND: f64 = (1u64 << 53) as f64;
/// This many steps from zero, the error of converting steps to a float and back is still below [`SLACK`].
const MAX_FLOAT_STEPS: f64 = (1u64 << 40) as f64;
/// How far from a whole number of steps a bound may be, since decimal steps are not exact in binary.
const SLACK: f64 = 1e-3;

pub(crate) struct Compiler {
    grid: Grid,
    /// The width of each lane handed out so far.
    pub(crate) widths: Vec<u8>,
    /// The lanes that count teleports.
    pub(crate) teleports: Vec<usize>,
}

/// One value to compile.
#[derive(Clone, Copy)]
struct Value<'a> {
    path: &'a str,
    word: usize,
    precision: Precision,
    /// Keep every bit, for a predicted component.
    exact: bool,
}

impl Value<'_> {
    fn error(&self, problem: &str) -> SchemaError {
        SchemaError(format!("{} {problem}", self.path))
    }

    fn require_no_precision(&self) -> Result<(), SchemaError> {
        if self.precision != Precision::default() {
            return Err(self.error("is of a type that takes no min, max, step or bits"));
        }
        Ok(())
    }

    fn bits(&self, default: u8) -> Result<u8, SchemaError> {
        match self.precision {
            Precision { min: None, max: None, step: None, bits } => match bits.unwrap_or(default) {
                bits @ 4..=24 => Ok(bits),
                _ => Err(self.error("must have from 4 to 24 bits")),
            },
            _ => Err(self.error("takes bits, not min, max or step")),
        }
    }

    /// The lowest step and the number of steps above it. Both ends must be nearer to zero than `limit`.
    fn step_range(&self, min: f64, max: f64, limit: f64) -> Result<(i64, u32), SchemaError> {
        if min >= max {
            return Err(self.error("must have a min below its max"));
        }
        if max - min > f64::from(u32::MAX) {
            return Err(self.error("has more than 2^32 steps; narrow its range"));
        }
        if min.abs().max(max.abs()) >= limit {
            return Err(self.error(&format!("must stay within 2^{} steps of zero", limit.log2())));
        }
        Ok((min as i64, (max - min) as u32))
    }

    /// The quantiser of a float that is `bits` wide, and its highest lane. Every lane up to that restores
    /// to a value that is in range and passes the check again.
    fn scaled(&self, bits: u8, min: f64, max: f64, step: f64) -> Result<(Op, u32), SchemaError> {
        if !(min < max && min.is_finite() && max.is_finite()) {
            return Err(self.error("must have a min below its max, both finite"));
        }
        if !(step > 0.0 && step * (1.0 - SLACK) <= max - min) {
            return Err(self.error("must have a step above 0 and within its range"));
        }
        let steps_per_unit = 1.0 / step;
        let ends = [min, max].map(|end| end * steps_per_unit);
        let (lowest, top) = self.step_range(ends[0].round(), ends[1].round(), MAX_FLOAT_STEPS)?;
        // Rounding such an end outwards would let a client send a value beyond it.
        if !ends.iter().all(|steps| (steps - steps.round()).abs() <= SLACK) {
            return Err(self.error("must have a min and a max that are multiples of its step"));
        }
        let steps = lowest..=lowest + i64::from(top);
        let survives = |end: f64| steps.contains(&round(f64::from(end as f32) * steps_per_unit));
        let restored = ends.map(|steps| steps.round() / steps_per_unit);
        if bits == 32 && ![min, max].into_iter().chain(restored).all(survives) {
            return Err(self.error("has a min or max that an f32 cannot hold to within a step; use f64"));
        }
        Ok((Op::Scaled { steps_per_unit, min: lowest, top }, top))
    }
}

fn width(top: u64) -> u8 {
    (u64::BITS - top.leading_zeros()).max(1) as u8
}

impl Compiler {
    /// For a record that has no position.
    pub(crate) fn record(grid: Grid) -> Self {
        Self { grid, widths: Vec::new(), teleports: Vec::new() }
    }

    /// For a view of an entity, whose first three lanes are its position.
    pub(crate) fn entity(grid: Grid) -> Self {
        Self { grid, widths: vec![32; 3], teleports: Vec::new() }
    }

    /// Adds those of `fields` that `wanted` picks to `plan`.
    pub(crate) fn fields(
        &mut self,
        plan: &mut Plan,
        name: &str,
        fields: &[FieldDef],
        exact: bool,
        wanted: impl Fn(&FieldDef) -> bool,
    ) -> Result<(), SchemaError> {
        self.fields_at(
            plan,
            Value { path: name, word: 0, precision: Precision::default(), exact },
            fields,
            &wanted,
        )
    }

    fn fields_at(
        &mut self,
        plan: &mut Plan,
        parent: Value<'_>,
        fields: &[FieldDef],
        wanted: &dyn Fn(&FieldDef) -> bool,
    ) -> Result<(), SchemaError> {
        for (field, at) in word_ranges(fields).filter(|(field, _)| wanted(field)) {
            let path = &format!("{}.{}", parent.path, field.name);
            let word = parent.word + at.start;
            self.value(plan, &field.shape, Value { path, word, precision: field.precision, ..parent })?;
        }
        Ok(())
    }

    fn push(&mut self, plan: &mut Plan, value: Value<'_>, op: Op, widths: &[u8]) {
        plan.0.push(PlanEntry { word: value.word, lane: self.widths.len(), op, field: value.path.into() });
        self.widths.extend_from_slice(widths);
    }

    fn repeat(
        &mut self,
        plan: &mut Plan,
        item: &Shape,
        len: usize,
        value: Value<'_>,
    ) -> Result<(), SchemaError> {
        // Copies share the item's names and variants, so a long array of a large declaration stays small.
        let mut inner = Self::record(self.grid);
        let mut item_plan = Plan::default();
        inner.value(&mut item_plan, item, value)?;
        let item_words = item.words();
        for index in 0..len {
            plan.0.extend(item_plan.0.iter().map(|entry| PlanEntry {
                word: entry.word + index * item_words,
                lane: entry.lane + self.widths.len(),
                ..entry.clone()
            }));
            self.widths.extend_from_slice(&inner.widths);
        }
        Ok(())
    }

    fn exact_floats(
        &mut self,
        plan: &mut Plan,
        width: u8,
        len: usize,
        value: Value<'_>,
    ) -> Result<(), SchemaError> {
        self.repeat(plan, &Shape::Float { width }, len, Value { precision: Precision::default(), ..value })
    }

    fn value(&mut self, plan: &mut Plan, shape: &Shape, value: Value<'_>) -> Result<(), SchemaError> {
        if matches!(shape, Shape::Bool | Shape::Position | Shape::Enum { .. } | Shape::Entity)
            || matches!(shape, Shape::Text { .. } | Shape::Bytes { .. } | Shape::Struct { .. })
            || matches!(shape, Shape::Space | Shape::Timer | Shape::Teleports)
        {
            value.require_no_precision()?;
        }
        match shape {
            Shape::Bool => self.push(plan, value, Op::Int { min: 0, top: 1, signed: false }, &[1]),
            Shape::Int { width, signed } => self.integer(plan, *width, *signed, value)?,
            Shape::Float { width } => self.float(plan, *width, value)?,
            Shape::Vector { len, width } => {
                self.repeat(plan, &Shape::Float { width: *width }, usize::from(*len), value)?;
            }
            Shape::Position => {
                let op = Op::Position(self.grid);
                plan.0.push(PlanEntry { word: value.word, lane: 0, op, field: value.path.into() });
                if value.exact {
                    self.exact_floats(plan, 64, 3, value)?;
                }
            }
            Shape::Angle | Shape::Quat if value.exact => self.exact_floats(plan, 32, shape.words(), value)?,
            Shape::Angle => {
                let bits = value.bits(DEFAULT_ANGLE_BITS)?;
                self.push(plan, value, Op::Angle { bits }, &[bits]);
            }
            Shape::Quat => {
                let bits = value.bits(DEFAULT_QUAT_BITS)?;
                let half = f64::from((1u32 << (bits - 1)) - 1);
                self.push(plan, value, Op::Quat { half }, &[2, bits, bits, bits]);
            }
            Shape::Enum { variants } => {
                let values: Arc<[u32]> = variants.iter().map(|variant| variant.1).collect();
                let top = values.iter().copied().max().unwrap_or(0);
                self.push(plan, value, Op::Enum(values), &[width(top.into())]);
            }
            Shape::Entity | Shape::Timer => self.push(plan, value, Op::Wide, &[32, 32]),
            Shape::Space => self.push(plan, value, Op::Space, &[32, SpaceId::BITS - 32]),
            Shape::Teleports => {
                self.teleports.push(self.widths.len());
                self.push(plan, value, Op::Int { min: 0, top: u8::MAX.into(), signed: false }, &[8]);
            }
            Shape::Text { capacity } | Shape::Bytes { capacity } => {
                let op = Op::Bytes { capacity: *capacity, text: matches!(shape, Shape::Text { .. }) };
                self.push(plan, value, op, &[width(*capacity as u64)]);
                self.widths.extend((0..*capacity).step_by(4).map(|byte| (capacity - byte).min(4) as u8 * 8));
            }
            Shape::Array { len, item } => self.repeat(plan, item, *len, value)?,
            Shape::List { capacity, item } => {
                let mut inner = Self::record(self.grid);
                let mut item_plan = Plan::default();
                inner.value(&mut item_plan, item, Value { word: 0, ..value })?;
                let item_words = item.words();
                let item_lanes = inner.widths.len();
                let op = Op::List { capacity: *capacity, item: item_plan, item_words, item_lanes };
                self.push(plan, value, op, &[width(*capacity as u64)]);
                self.widths.extend(inner.widths.repeat(*capacity));
            }
            Shape::Struct { fields } => self.fields_at(plan, value, fields, &|_| true)?,
        }
        Ok(())
    }

    fn integer(
        &mut self,
        plan: &mut Plan,
        bits: u8,
        signed: bool,
        value: Value<'_>,
    ) -> Result<(), SchemaError> {
        let Precision { min, max, step: None, bits: None } = value.precision else {
            return Err(value.error("is an integer, so it takes min and max, not step or bits"));
        };
        if bits == 64 && min.is_none() && max.is_none() {
            self.push(plan, value, Op::Wide, &[32, 32]);
            return Ok(());
        }
        let lowest = if signed { -((1u64 << (bits - 1)) as f64) } else { 0.0 };
        let highest = lowest + (u64::MAX >> (64 - bits)) as f64;
        let min = min.unwrap_or(lowest);
        let max = max.unwrap_or(highest);
        if min < lowest || max > highest || min.fract() != 0.0 || max.fract() != 0.0 {
            return Err(value.error(&format!("must have a whole min and max from {lowest} to {highest}")));
        }
        let (min, top) = value.step_range(min, max, MAX_INTEGER_BOUND)?;
        self.push(plan, value, Op::Int { min, top, signed }, &[width(top.into())]);
        Ok(())
    }

    fn float(&mut self, plan: &mut Plan, bits: u8, value: Value<'_>) -> Result<(), SchemaError> {
        match value.precision {
            Precision { min: Some(min), max: Some(max), step: Some(step), bits: None } if !value.exact => {
                let (op, top) = value.scaled(bits, min, max, step)?;
                self.push(plan, value, op, &[width(top.into())]);
            }
            precision if precision != Precision::default() && !value.exact => {
                return Err(
                    value.error("is a float, so it takes min, max and step together, or none of them")
                );
            }
            _ if bits == 32 => self.push(plan, value, Op::Float32, &[32]),
            _ => self.push(plan, value, Op::Float64, &[32, 32]),
        }
        Ok(())
    }
}
