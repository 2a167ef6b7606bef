//! The state of a component between two of its samples.

use crate::schema::word_ranges;
use crate::{Component, FieldDef, Shape, to_words};
use glam::DQuat;
use std::f64::consts::{PI, TAU};

/// How a component is shown between two samples, unless the game says otherwise: `share` of the way from one to the
/// other. Floats, vectors and positions go in a line, and angles and quaternions the short way round. All else steps,
/// as does the whole component across a teleport.
pub fn blend<C: Component>(from: &C, to: &C, share: f32) -> C {
    let mut words = to_words(from);
    blend_words(&C::def().record.fields, &mut words, &to_words(to), share);
    C::read(&words)
}

/// Shows a component as each sample has it, with nothing in between.
pub fn step<C: Component>(from: &C, to: &C, share: f32) -> C {
    if share >= 1.0 { *to } else { *from }
}

/// [`blend`] on words, in place.
pub(crate) fn blend_words(fields: &[FieldDef], from: &mut [u64], to: &[u64], share: f32) {
    if share >= 1.0 {
        return from.copy_from_slice(to);
    }
    let jumps =
        word_ranges(fields).any(|(field, at)| field.shape == Shape::Teleports && from[at.clone()] != to[at]);
    if share > 0.0 && !jumps {
        for (field, at) in word_ranges(fields) {
            blend_value(&field.shape, &mut from[at.clone()], &to[at], share);
        }
    }
}

pub(crate) fn quat(words: &[u64]) -> DQuat {
    DQuat::from_array(std::array::from_fn(|part| f64::from_bits(words[part]))).normalize()
}

fn blend_value(shape: &Shape, from: &mut [u64], to: &[u64], share: f32) {
    let mut blend_floats = |difference: fn(f64) -> f64| {
        for (word, to) in from.iter_mut().zip(to) {
            let from = f64::from_bits(*word);
            *word = (from + difference(f64::from_bits(*to) - from) * f64::from(share)).to_bits();
        }
    };
    match shape {
        Shape::Float { .. } | Shape::Vector { .. } | Shape::Position => blend_floats(|difference| difference),
        Shape::Angle => blend_floats(|difference| (difference + PI).rem_euclid(TAU) - PI),
        Shape::Quat if from != to => {
            from.copy_from_slice(&quat(from).slerp(quat(to), share.into()).to_array().map(f64::to_bits));
        }
        Shape::Array { item, .. } => {
            let items = from.chunks_exact_mut(item.words()).zip(to.chunks_exact(item.words()));
            for (from, to) in items {
                blend_value(item, from, to, share);
            }
        }
        Shape::Struct { fields } => blend_words(fields, from, to, share),
        _ => {}
    }
}
