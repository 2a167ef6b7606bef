//! Checking, quantising and restoring one value. Each method gets slices that start at the value.

use super::{Plan, words_to_bytes};
use crate::grid::round;
use crate::{Grid, Invalid, SpaceId};
use std::f64::consts::{FRAC_1_SQRT_2, TAU};
use std::sync::Arc;

/// How far from 1 a quaternion's squared length may drift.
const QUAT_TOLERANCE: f64 = 0.02;

#[derive(Clone, Debug)]
pub(super) enum Op {
    /// The lane is the integer less `min`, and at most `top`.
    Int {
        min: i64,
        top: u32,
        signed: bool,
    },
    /// Any 64 bits, in two lanes.
    Wide,
    /// A space's number, in two lanes.
    Space,
    Float32,
    Float64,
    /// The lane is the float in steps, less `min` steps, and at most `top`.
    Scaled {
        steps_per_unit: f64,
        min: i64,
        top: u32,
    },
    Position(Grid),
    Angle {
        bits: u8,
    },
    /// Which part is largest, then the other three, each from 0 to twice `half`.
    Quat {
        half: f64,
    },
    Enum(Arc<[u32]>),
    /// The length, then four bytes to a lane.
    Bytes {
        capacity: usize,
        text: bool,
    },
    /// The length, then room for every item.
    List {
        capacity: usize,
        item: Plan,
        item_words: usize,
        item_lanes: usize,
    },
}

#[inline]
fn float(words: &[u64], index: usize) -> f64 {
    f64::from_bits(words[index])
}

impl Op {
    /// Whether the value is allowed.
    #[inline(always)]
    pub(super) fn allows(&self, words: &[u64]) -> bool {
        match self {
            Self::Int { min, top, .. } => words[0].wrapping_sub(*min as u64) <= u64::from(*top),
            Self::Wide => true,
            Self::Space => SpaceId::checked(words[0]).is_some(),
            Self::Float32 | Self::Angle { .. } => (float(words, 0) as f32).is_finite(),
            Self::Float64 => float(words, 0).is_finite(),
            Self::Scaled { steps_per_unit, min, top } => {
                let value = float(words, 0);
                value.is_finite() && (*min..=min + i64::from(*top)).contains(&round(value * steps_per_unit))
            }
            Self::Position(grid) => {
                let edge_m = grid.edge_m();
                (0..3).all(|axis| float(words, axis).abs() <= edge_m)
            }
            Self::Quat { .. } => (length_squared(words) - 1.0).abs() <= QUAT_TOLERANCE,
            Self::Enum(values) => values.iter().any(|value| u64::from(*value) == words[0]),
            Self::Bytes { capacity, text } => {
                words[0] <= *capacity as u64 && (!text || is_text(&words[..=capacity.div_ceil(8)]))
            }
            Self::List { capacity, .. } => words[0] <= *capacity as u64 && self.check_items(words).is_ok(),
        }
    }

    #[inline(never)]
    fn check_items(&self, words: &[u64]) -> Result<(), Invalid> {
        let Self::List { capacity, item, item_words, .. } = self else { return Ok(()) };
        for index in 0..words[0].min(*capacity as u64) as usize {
            item.check(&words[1 + index * item_words..])?;
        }
        Ok(())
    }

    /// Why the value is not allowed.
    #[cold]
    pub(super) fn error(&self, words: &[u64], field: &str) -> Invalid {
        let own = || Invalid { field: field.to_owned(), reason: self.reason(words) };
        self.check_items(words).err().unwrap_or_else(own)
    }

    fn reason(&self, words: &[u64]) -> String {
        match self {
            Self::Int { min, top, signed } => {
                let value = if *signed { i128::from(words[0] as i64) } else { i128::from(words[0]) };
                format!("is {value}, outside {min} to {}", min + i64::from(*top))
            }
            Self::Scaled { steps_per_unit, min, top } => {
                let [min, max] = [*min, min + i64::from(*top)].map(|steps| steps as f64 / steps_per_unit);
                format!("is {}, outside {min} to {max}", float(words, 0))
            }
            Self::Position(grid) => {
                let [x, y, z] = [0, 1, 2].map(|axis| float(words, axis));
                format!("is ({x}, {y}, {z}), not within the world's edge at {} m", grid.edge_m())
            }
            Self::Quat { .. } => {
                format!("has length {}, and must be normalised", length_squared(words).sqrt())
            }
            Self::Space => format!("is {}, which is too large to be a space", words[0]),
            Self::Enum(_) => format!("is {}, which is none of its variants", words[0]),
            Self::Bytes { capacity, .. } | Self::List { capacity, .. } if words[0] > *capacity as u64 => {
                format!("has length {}, above its capacity of {capacity}", words[0])
            }
            Self::Bytes { .. } => "is not UTF-8".to_owned(),
            _ => format!("is {}", float(words, 0)),
        }
    }

    #[inline]
    pub(super) fn pack(&self, words: &[u64], lanes: &mut [u32]) {
        match self {
            Self::Int { min, .. } => lanes[0] = words[0].wrapping_sub(*min as u64) as u32,
            Self::Wide | Self::Space | Self::Float64 => {
                lanes[0] = words[0] as u32;
                lanes[1] = (words[0] >> 32) as u32;
            }
            Self::Float32 => lanes[0] = (float(words, 0) as f32).to_bits(),
            Self::Scaled { steps_per_unit, min, .. } => {
                lanes[0] = round(float(words, 0) * steps_per_unit).wrapping_sub(*min) as u32;
            }
            Self::Position(grid) => {
                for (axis, lane) in lanes[..3].iter_mut().enumerate() {
                    *lane = grid.steps(float(words, axis)) as u32;
                }
            }
            Self::Angle { bits } => {
                let steps = round(float(words, 0) * (f64::from(1u32 << bits) / TAU));
                lanes[0] = steps as u32 & ((1 << bits) - 1);
            }
            Self::Quat { half } => pack_quat(words, *half, lanes),
            Self::Enum(_) => lanes[0] = words[0] as u32,
            Self::Bytes { capacity, .. } => {
                lanes[0] = words[0] as u32;
                for index in 0..capacity.div_ceil(4) {
                    lanes[1 + index] = (words[1 + index / 2] >> (index % 2 * 32)) as u32;
                }
            }
            Self::List { capacity, item, item_words, item_lanes } => {
                let len = words[0] as usize;
                lanes[0] = len as u32;
                for index in 0..len {
                    item.pack(&words[1 + index * item_words..], &mut lanes[1 + index * item_lanes..]);
                }
                lanes[1 + len * item_lanes..1 + capacity * item_lanes].fill(0);
            }
        }
    }

    pub(super) fn unpack(&self, lanes: &[u32], words: &mut [u64]) {
        let lane = lanes[0];
        match self {
            Self::Int { min, .. } => words[0] = (min + i64::from(lane)) as u64,
            Self::Wide | Self::Space | Self::Float64 => {
                words[0] = u64::from(lane) | u64::from(lanes[1]) << 32
            }
            Self::Float32 => words[0] = f64::from(f32::from_bits(lane)).to_bits(),
            Self::Scaled { steps_per_unit, min, .. } => {
                words[0] = ((min + i64::from(lane)) as f64 / steps_per_unit).to_bits();
            }
            Self::Position(grid) => {
                for (word, lane) in words.iter_mut().zip(&lanes[..3]) {
                    *word = grid.metres(*lane as i32).to_bits();
                }
            }
            Self::Angle { bits } => words[0] = (f64::from(lane) * TAU / f64::from(1u32 << bits)).to_bits(),
            Self::Quat { half } => unpack_quat(lanes, *half, words),
            Self::Enum(_) => words[0] = u64::from(lane),
            Self::Bytes { capacity, .. } => {
                words[0] = u64::from(lane);
                words[1..=capacity.div_ceil(8)].fill(0);
                for index in 0..capacity.div_ceil(4) {
                    words[1 + index / 2] |= u64::from(lanes[1 + index]) << (index % 2 * 32);
                }
            }
            Self::List { capacity, item, item_words, item_lanes } => {
                words[0] = u64::from(lane);
                words[1..1 + capacity * item_words].fill(0);
                for index in 0..(lane as usize).min(*capacity) {
                    item.unpack(&lanes[1 + index * item_lanes..], &mut words[1 + index * item_words..]);
                }
            }
        }
    }
}

fn is_text(words: &[u64]) -> bool {
    String::from_utf8(words_to_bytes(words).collect()).is_ok()
}

fn length_squared(words: &[u64]) -> f64 {
    (0..4).map(|part| float(words, part) * float(words, part)).sum()
}

fn pack_quat(words: &[u64], half: f64, lanes: &mut [u32]) {
    let size = |part: &usize| float(words, *part).abs();
    let largest = (0..4).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(3);
    // q and −q are the same rotation, so the largest part is made positive and can then be left out.
    let scale = float(words, largest).signum() / length_squared(words).sqrt() / FRAC_1_SQRT_2;
    lanes[0] = largest as u32;
    for (lane, part) in lanes[1..4].iter_mut().zip((0..4).filter(|part| *part != largest)) {
        *lane = round((float(words, part) * scale).clamp(-1.0, 1.0) * half + half) as u32;
    }
}

fn unpack_quat(lanes: &[u32], half: f64, words: &mut [u64]) {
    let largest = lanes[0] as usize % 4;
    let mut rest = 1.0;
    for (lane, part) in lanes[1..4].iter().zip((0..4).filter(|part| *part != largest)) {
        let value = (f64::from(*lane) - half) / half * FRAC_1_SQRT_2;
        words[part] = value.to_bits();
        rest -= value * value;
    }
    words[largest] = rest.max(0.0).sqrt().to_bits();
}
