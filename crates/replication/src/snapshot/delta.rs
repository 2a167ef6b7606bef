//! One entity's state against a baseline, or against nothing. These bits are the same for every client
//! that has the same baseline.
//!
//! ```text
//! delta = 1 x z                                      only the ground position differs, and little
//!       | 0 wide x z [y] lanes [still lag]           each [part] follows a bit that says it is there
//! entry = issuer serial kind own space lag x y z lanes
//! lanes = (1 gap value)… 0                           one for each later lane that differs
//! value = all its bits, for a lane of up to 6 bits; else 1 and a small difference, or 0 and all its bits
//! ```
//!
//! In a delta, x, y and z are what is left after moving the baseline on at its own velocity, or without
//! moving it if `still`. That velocity is the step from the baseline's baseline, which both ends know, so
//! it costs no bits. `lag` is how many ticks the state is older than the packet.

use super::bits::{BitReader, BitWriter, code_len, short_code};
use crate::table::{Lanes, differ};
use std::cell::OnceCell;
use worldmesh_model::bytes::{Malformed, unzigzag, zigzag};
use worldmesh_model::{EntityId, KindId, Point, Role, SpaceId, Tick, ZoneId, point_of};

/// A velocity is neither measured nor applied over more ticks than this.
const MAX_SPAN: u64 = 32;
const NARROW_LANE: u8 = 6;

// The orders of the exponential Golomb codes.
const WIDE_ORDER: u32 = 4;
const HEIGHT_ORDER: u32 = 3;
const GROUND_ORDER: u32 = 12;
const SERIAL_ORDER: u32 = 8;
const DIFFERENCE_ORDER: u32 = 2;

/// How far an entity went, in how many ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Velocity {
    step: Point,
    ticks: u32,
}

/// Where an entity was at some tick, and how it was moving.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trajectory {
    pub(super) as_of: Tick,
    pub(super) point: Point,
    pub(super) velocity: Velocity,
}

/// What one packet told a client about one entity.
#[derive(Clone, Debug, Default)]
pub(super) struct DecodedSample {
    /// The packet's tick.
    pub(super) sent: Tick,
    /// The tick whose state it is.
    pub(super) as_of: Tick,
    velocity: Velocity,
    /// Whether it had no baseline.
    pub(super) whole: bool,
    /// Whether its claim lane differs from that of the sample before it.
    pub(super) discontinuous: bool,
    pub(super) lanes: Lanes,
}

impl DecodedSample {
    #[inline]
    pub(super) fn trajectory(&self) -> Trajectory {
        Trajectory { as_of: self.as_of, point: point_of(&self.lanes), velocity: self.velocity }
    }

    #[inline]
    pub(super) fn move_to(&mut self, Trajectory { as_of, point: [x, y, z], velocity }: Trajectory) {
        self.as_of = as_of;
        self.velocity = velocity;
        self.lanes[..3].copy_from_slice(&[x as u32, y as u32, z as u32]);
    }
}

/// What a record says of an entity.
pub(super) struct SampleChange {
    pub(super) trajectory: Trajectory,
    /// All its lanes, if more than the position has changed. Their position is ignored.
    pub(super) lanes: Option<Box<Lanes>>,
}

/// The lanes of a baseline and of the present, and their widths. Their positions are ignored.
#[derive(Clone, Copy)]
pub(super) struct Details<'a> {
    pub(super) widths: &'a [u8],
    pub(super) old: &'a [u32],
    pub(super) new: &'a [u32],
}

/// What an entry says besides the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EntityHeader {
    pub(super) id: EntityId,
    pub(super) kind: KindId,
    pub(super) role: Role,
    pub(super) space: SpaceId,
}

#[inline]
fn minus(a: Point, b: Point) -> Point {
    // `array::map` is not always compiled in line.
    [a[0].wrapping_sub(b[0]), a[1].wrapping_sub(b[1]), a[2].wrapping_sub(b[2])]
}

impl Trajectory {
    /// The velocity of a sample at `point` and `as_of` that has this one as its baseline.
    #[inline]
    pub(super) fn velocity_to(&self, point: Point, as_of: Tick) -> Velocity {
        match (minus(point, self.point), as_of.since(self.as_of)) {
            (step @ [x, y, z], ticks @ 1..=MAX_SPAN) if x | y | z != 0 => {
                Velocity { step, ticks: ticks as u32 }
            }
            _ => Velocity::default(),
        }
    }

    /// Where it would be at `as_of`, with halves rounded away from zero.
    #[inline]
    fn extrapolate(&self, as_of: Tick) -> Point {
        let point = self.point;
        let ahead = as_of.since(self.as_of);
        let Velocity { step, ticks } = self.velocity;
        if ticks == 0 || ahead > MAX_SPAN {
            return point;
        }
        let ahead = ahead as i64;
        let ticks = i64::from(ticks);
        let moved = |step: i32| {
            let step = i64::from(step);
            ((2 * step * ahead + step.signum() * ticks) / (2 * ticks)) as i32
        };
        let [x, y, z] = if ahead == ticks { step } else { [moved(step[0]), moved(step[1]), moved(step[2])] };
        [point[0].wrapping_add(x), point[1].wrapping_add(y), point[2].wrapping_add(z)]
    }
}

/// The bits that a residual takes in the long form, and whether the wide code is the shorter.
#[inline]
fn cost([x, y, z]: [u64; 3]) -> (u32, bool) {
    let narrow = code_len(x, 0) + code_len(z, 0);
    let wide = code_len(x, WIDE_ORDER) + code_len(z, WIDE_ORDER);
    (narrow.min(wide) + if y == 0 { 0 } else { code_len(y - 1, HEIGHT_ORDER) }, wide < narrow)
}

/// The bits and length of the usual delta, if this is one: of the tick's own state, close to where it was heading on the
/// ground, with nothing else changed. [`put_delta`] would write the same.
#[inline]
pub(super) fn small_delta(base: &Trajectory, point: Point, sent: Tick) -> Option<(u64, u32)> {
    let [x, y, z] = minus(point, base.extrapolate(sent));
    let x = zigzag(x);
    let y = zigzag(y);
    let z = zigzag(z);
    ((x | z) >> 3 | y == 0).then(|| {
        let (x, x_len) = short_code(x);
        let (z, z_len) = short_code(z);
        (1 | x << 1 | z << (1 + x_len), 1 + x_len + z_len)
    })
}

/// `details` may be `None` when only the position can differ.
#[inline]
pub(super) fn put_delta(
    out: &mut BitWriter,
    base: &Trajectory,
    point: Point,
    details: Option<Details<'_>>,
    as_of: Tick,
    sent: Tick,
) {
    let residual = |from: Point| {
        let [x, y, z] = minus(point, from);
        [u64::from(zigzag(x)), u64::from(zigzag(y)), u64::from(zigzag(z))]
    };
    let moving = residual(base.extrapolate(as_of));
    let resting = residual(base.point);
    let details = details.filter(|details| differ(&details.old[3..], &details.new[3..]));
    let changed = details.is_some();
    let lag = sent.since(as_of);
    let still = moving[0] | moving[1] | moving[2] > 7 && cost(resting).0 + 6 < cost(moving).0;
    let [x, y, z] = if still { resting } else { moving };
    let (long_bits, wide) = cost([x, y, z]);
    let short = y == 0 && !changed && !still && lag == 0 && code_len(x, 0) + code_len(z, 0) <= long_bits + 4;
    out.flag(short);
    if short {
        out.code(x, 0);
        return out.code(z, 0);
    }
    out.flag(wide);
    let order = if wide { WIDE_ORDER } else { 0 };
    out.code(x, order);
    out.code(z, order);
    out.flag(y != 0);
    if y != 0 {
        out.code(y - 1, HEIGHT_ORDER);
    }
    match details {
        Some(Details { widths, old, new }) => put_lanes(out, widths, new, |index| old[index]),
        None => out.flag(false),
    }
    out.flag(still || lag != 0);
    if still || lag != 0 {
        out.flag(still);
        out.code(lag, 0);
    }
}

/// `details` gives the widths and the baseline's lanes, which most deltas do not need.
#[inline(always)]
pub(super) fn read_delta<'a>(
    reader: &mut BitReader<'_>,
    base: &Trajectory,
    sent: Tick,
    details: impl FnOnce() -> (&'a [u8], &'a [u32]),
) -> Result<SampleChange, Malformed> {
    let mut lanes = None;
    let mut residual = [0u32; 3];
    let mut still = false;
    let mut lag = 0;
    let short = reader.flag()?;
    let order = if !short && reader.flag()? { WIDE_ORDER } else { 0 };
    residual[0] = reader.code(order)?;
    residual[2] = reader.code(order)?;
    if !short {
        if reader.flag()? {
            residual[1] = reader.code::<u32>(HEIGHT_ORDER)?.wrapping_add(1);
        }
        if reader.clone().flag()? {
            let (widths, old) = details();
            read_lanes(reader, widths, lanes.insert(Box::new(Lanes::from_slice(old))))?;
        } else {
            reader.flag()?;
        }
        if reader.flag()? {
            still = reader.flag()?;
            lag = reader.code(0)?;
        }
    }
    let as_of = sent - lag;
    let mut point = if still { base.point } else { base.extrapolate(as_of) };
    for axis in 0..3 {
        point[axis] = point[axis].wrapping_add(unzigzag(residual[axis]));
    }
    Ok(SampleChange {
        trajectory: Trajectory { as_of, point, velocity: base.velocity_to(point, as_of) },
        lanes,
    })
}

/// Reads past a delta whose baseline is not held.
#[inline]
pub(super) fn skip_delta<'a>(
    reader: &mut BitReader<'_>,
    widths: impl FnOnce() -> &'a [u8],
) -> Result<(), Malformed> {
    let zeros = OnceCell::new();
    let details = || {
        let widths = widths();
        (widths, &zeros.get_or_init(|| Lanes::from_elem(0, widths.len()))[..])
    };
    read_delta(reader, &Trajectory::default(), Tick(0), details).map(drop)
}

pub(super) fn put_entry(out: &mut BitWriter, widths: &[u8], header: EntityHeader, lanes: &[u32], lag: u64) {
    out.code(header.id.issuer().0.into(), 1);
    out.code(header.id.serial(), SERIAL_ORDER);
    out.code(header.kind.0.into(), 2);
    out.flag(header.role == Role::Autonomous);
    out.code(header.space.0, 0);
    out.code(lag, 0);
    for (steps, order) in point_of(lanes).into_iter().zip([GROUND_ORDER, HEIGHT_ORDER, GROUND_ORDER]) {
        out.code(zigzag(steps).into(), order);
    }
    put_lanes(out, widths, lanes, |_| 0);
}

pub(super) fn read_entity_header(reader: &mut BitReader<'_>) -> Result<EntityHeader, Malformed> {
    let issuer = ZoneId(reader.code(1)?);
    let serial = reader.code(SERIAL_ORDER)?;
    if issuer > ZoneId::MAX || !(1..=EntityId::MAX_SERIAL).contains(&serial) {
        return Err(Malformed("an entity id is out of range"));
    }
    let kind = KindId(reader.code(2)?);
    let role = if reader.flag()? { Role::Autonomous } else { Role::Client };
    let space = SpaceId::checked(reader.code(0)?).ok_or(Malformed("a space is out of range"))?;
    Ok(EntityHeader { id: EntityId::new(issuer, serial), kind, role, space })
}

/// Reads what follows the header.
pub(super) fn read_entry(
    reader: &mut BitReader<'_>,
    widths: &[u8],
    sent: Tick,
) -> Result<SampleChange, Malformed> {
    let mut trajectory = Trajectory { as_of: sent - reader.code(0)?, ..Trajectory::default() };
    for (steps, order) in trajectory.point.iter_mut().zip([GROUND_ORDER, HEIGHT_ORDER, GROUND_ORDER]) {
        *steps = unzigzag(reader.code(order)?);
    }
    let mut lanes = Box::new(Lanes::from_elem(0, widths.len()));
    read_lanes(reader, widths, &mut lanes)?;
    Ok(SampleChange { trajectory, lanes: Some(lanes) })
}

/// Each changed lane follows a set bit, and a clear bit ends them.
fn put_lanes(out: &mut BitWriter, widths: &[u8], lanes: &[u32], old: impl Fn(usize) -> u32) {
    let mut next = 3;
    for index in (3..lanes.len()).filter(|index| lanes[*index] != old(*index)) {
        out.flag(true);
        out.code((index - next) as u64, 0);
        next = index + 1;
        let width = u32::from(widths[index]);
        if widths[index] > NARROW_LANE {
            // The difference wraps at the lane's width, so an angle passing zero stays small.
            let difference = (lanes[index].wrapping_sub(old(index)) << (32 - width)) as i32 >> (32 - width);
            let small = u64::from(zigzag(difference)) - 1;
            out.flag(code_len(small, DIFFERENCE_ORDER) < width);
            if code_len(small, DIFFERENCE_ORDER) < width {
                out.code(small, DIFFERENCE_ORDER);
                continue;
            }
        }
        out.put(lanes[index].into(), width);
    }
    out.flag(false);
}

fn read_lanes(reader: &mut BitReader<'_>, widths: &[u8], lanes: &mut [u32]) -> Result<(), Malformed> {
    let mut next = 3;
    while reader.flag()? {
        let index = next + usize::from(reader.code::<u16>(0)?);
        let width = *widths.get(index).ok_or(Malformed("a lane is out of range"))?;
        lanes[index] = if width > NARROW_LANE && reader.flag()? {
            let difference = unzigzag(reader.code::<u32>(DIFFERENCE_ORDER)?.wrapping_add(1));
            lanes[index].wrapping_add_signed(difference) & u32::MAX >> (32 - width)
        } else {
            reader.get(width.into())? as u32
        };
        next = index + 1;
    }
    Ok(())
}
