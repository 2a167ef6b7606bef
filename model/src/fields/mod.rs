//! The Rust types that can be fields, and their one conversion: to and from words.
//!
//! A value's *words* are its numbers at full precision, 64 bits each: integers sign-extended, floats as the
//! bits of an `f64`, and unused room as zero. Quantising, checking and storing all work on words, driven by
//! the schema, so they need no game code.
//!
//! # Adding a field type
//!
//! A Rust type that an existing [`Shape`] describes needs only an impl of [`Field`], in this file, and a row in
//! `docs/reference/schema.md`. The derives need no change, since they call that trait for every field. A type of our own
//! is also exported from `lib.rs`, at the top and in `prelude`. Short paths here are under `model/src`.
//!
//! A new encoding is also a new `Shape`, which every part that reads a schema must learn:
//!
//! 1. Add the variant in `schema/shape.rs`. The compiler then names the matches to fill in: `Shape::words`,
//!    `schema/validate.rs`, `schema/display.rs`, `packing/compile.rs` (with an `Op` in `packing/op.rs`, if none fits),
//!    `tagged.rs`, `json.rs`, `json/parse.rs`, and `client/c/src/items.rs`.
//! 2. These have a default, so check each: `blend_value` in `blend.rs`, `blank` and `part` in `tagged.rs`, `widens` and
//!    `range` in `patch/compare.rs`, and the shapes that take no precision in `packing/compile.rs`. An encoding that
//!    rounds also needs an arm there for `value.exact` that keeps every bit, as `Angle` has, for predicted components.
//! 3. The derives change only for a new `#[net(…)]` key: `model/derive/src/attributes.rs` and `fields.rs`.
//! 4. The browser client, in `client/web/src/schema`: `types.js`, `codecs.js` (with its own `exact` case) and
//!    `tagged.js`, and for floats also `blend.js` and `compare.js`.
//! 5. The C library, in `client/c/src`: a new number at the end of `Type` in `types.rs`, `VERSION` in `api/mod.rs`, and
//!    `normalise.rs` if the Rust type rounds. Then generate the header again, as `CONTRIBUTING.md` says.
//! 6. Tests: add a field to `model/tests/model/everything.rs`, to `client/c/src/tests/values.rs`, and to the kinds in
//!    `tests/support/src/kinds.rs`. The browser client's test vectors are written from those kinds, so fill in `value`
//!    in `crates/replication/tests/replication/vectors/values.rs`, and `revive` in `client/web/rig/vectors.js` if the
//!    value is not plain JSON. Then write the vectors again.
//! 7. Docs: `schema.md`, `protocol.md`, `web-client.md` and `c-client.md` in `docs/reference`. Then the table of JSON
//!    in `docs/guide/outside.md`. The protocol's version stays, since only a game that uses the type needs newer
//!    clients. Say that in the changelog.

mod bounded;

pub use bounded::{Blob, Full, List, Text};

use crate::{EntityId, Shape, SpaceId, Tick};
use glam::{DVec2, DVec3, Quat, Vec2, Vec3, Vec4};

/// A type that can be a field. Derive it for a struct of fields or an enum of plain variants.
// Every impl is `do_not_recommend`, or rustc's list of them would hide this note.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field in a schema",
    note = "use `Text<N>` for a string, `List<T, N>` for a vector and `Option<EntityId>` for a reference; \
            derive `Field` for your own type, or give it `#[net(codec = …)]`",
    note = "the items of an array must be fields too, and those of a `List` must also be `Default`"
)]
pub trait Field: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const WORDS: usize;
    #[doc(hidden)]
    fn shape() -> Shape;
    /// Fills exactly `WORDS` words.
    #[doc(hidden)]
    fn write(&self, words: &mut [u64]);
    /// Makes some value of any `WORDS` words.
    #[doc(hidden)]
    fn read(words: &[u64]) -> Self;
}

/// A game's own encoding of a type that is not a [`Field`], named by `#[net(codec = …)]`.
///
/// The encoded form is also what is handed off and stored, so whatever `encode` drops is lost then.
pub trait Codec<T> {
    /// What the schema sees.
    type Wire: Field;
    /// Converts for sending or saving.
    fn encode(value: &T) -> Self::Wire;
    /// Converts back. In an input, `wire` is whatever a client chose.
    fn decode(wire: Self::Wire) -> T;
}

/// An entity's place in its space, in metres; y is up. Every kind has exactly one field of this type, unless it is
/// placeless.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position(pub DVec3);

impl Position {
    /// The position with these coordinates.
    pub const fn new(x: f64, y: f64, z: f64) -> Self {
        Self(DVec3::new(x, y, z))
    }
}

impl std::ops::Deref for Position {
    type Target = DVec3;

    fn deref(&self) -> &DVec3 {
        &self.0
    }
}

impl std::ops::DerefMut for Position {
    fn deref_mut(&mut self) -> &mut DVec3 {
        &mut self.0
    }
}

/// Radians. Views show it wrapped to between 0 and 2π.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Angle(pub f32);

impl Angle {
    /// The angle of (`x`, `z`) from the x axis towards the z axis, the same on every platform.
    pub fn towards(x: f64, z: f64) -> Self {
        Self(libm::atan2(z, x) as f32)
    }

    /// The unit vector on the ground plane that points this way, the same on every platform.
    pub fn direction(self) -> DVec3 {
        let (sin, cos) = libm::sincos(f64::from(self.0));
        DVec3::new(cos, 0.0, sin)
    }
}

/// A deadline. When it comes, the handlers that `Game::on_timer` added for its component are called. It is part of
/// that component, so it is handed off, saved and seen as that is, and costs nothing while it waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timer(u64);

impl Timer {
    /// One that is not running.
    pub const OFF: Self = Self(0);

    /// One that is due in this tick, or in the first that runs after it.
    pub fn at(tick: Tick) -> Self {
        Self(tick.0.max(1))
    }

    /// When it is due, if it is running.
    pub fn due(self) -> Option<Tick> {
        (self.0 > 0).then_some(Tick(self.0))
    }
}

/// Marks the moves of an entity that are jumps. Nothing is interpolated, smoothed or rewound through one. It is a
/// count, so the mark outlasts a lost packet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Teleports(u8);

impl Teleports {
    /// Marks this tick's move as a jump.
    pub fn flag(&mut self) {
        self.0 = self.0.wrapping_add(1);
    }
}

macro_rules! scalar {
    ($type:ty, $shape:expr, |$value:ident| $to_word:expr, |$word:ident| $from_word:expr) => {
        #[diagnostic::do_not_recommend]
        impl Field for $type {
            const WORDS: usize = 1;

            fn shape() -> Shape {
                $shape
            }

            #[inline]
            fn write(&self, words: &mut [u64]) {
                let $value = *self;
                words[0] = $to_word;
            }

            #[inline]
            fn read(words: &[u64]) -> Self {
                let $word = words[0];
                $from_word
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        scalar!(
            $type,
            Shape::Int { width: <$type>::BITS as u8, signed: <$type>::MIN != 0 },
            |value| value as u64,
            |word| word as $type
        );
    )*};
}

integers!(u8 u16 u32 u64 i8 i16 i32 i64);
scalar!(Timer, Shape::Timer, |timer| timer.0, |word| Timer(word));
scalar!(Teleports, Shape::Teleports, |count| count.0.into(), |word| Teleports(word as u8));
scalar!(SpaceId, Shape::Space, |space| space.0, |word| SpaceId(word));
scalar!(bool, Shape::Bool, |value| u64::from(value), |word| word != 0);
scalar!(f32, Shape::Float { width: 32 }, |value| f64::from(value).to_bits(), |word| f64::from_bits(word)
    as f32);
scalar!(f64, Shape::Float { width: 64 }, |value| value.to_bits(), |word| f64::from_bits(word));
scalar!(Angle, Shape::Angle, |value| f64::from(value.0).to_bits(), |word| Angle(f64::from_bits(word) as f32));
scalar!(Option<EntityId>, Shape::Entity, |id| id.map_or(0, EntityId::to_bits), |word| EntityId::from_bits(
    word
));

macro_rules! floats {
    ($($type:ty: [$float:ty; $len:literal], $shape:expr, $from_array:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Field for $type {
            const WORDS: usize = $len;

            fn shape() -> Shape {
                $shape
            }

            #[inline]
            fn write(&self, words: &mut [u64]) {
                self.to_array().write(words);
            }

            #[inline]
            fn read(words: &[u64]) -> Self {
                $from_array(<[$float; $len]>::read(words))
            }
        }
    )*};
}

floats! {
    Vec2: [f32; 2], Shape::Vector { len: 2, width: 32 }, Vec2::from_array;
    Vec3: [f32; 3], Shape::Vector { len: 3, width: 32 }, Vec3::from_array;
    Vec4: [f32; 4], Shape::Vector { len: 4, width: 32 }, Vec4::from_array;
    DVec2: [f64; 2], Shape::Vector { len: 2, width: 64 }, DVec2::from_array;
    DVec3: [f64; 3], Shape::Vector { len: 3, width: 64 }, DVec3::from_array;
    Quat: [f32; 4], Shape::Quat, Quat::from_array;
    Position: [f64; 3], Shape::Position, |[x, y, z]: [f64; 3]| Position::new(x, y, z);
}

#[diagnostic::do_not_recommend]
impl<T: Field, const N: usize> Field for [T; N] {
    const WORDS: usize = N * T::WORDS;

    fn shape() -> Shape {
        Shape::Array { len: N, item: Box::new(T::shape()) }
    }

    #[inline]
    fn write(&self, words: &mut [u64]) {
        for (index, item) in self.iter().enumerate() {
            item.write(&mut words[index * T::WORDS..]);
        }
    }

    #[inline]
    fn read(words: &[u64]) -> Self {
        std::array::from_fn(|index| T::read(&words[index * T::WORDS..]))
    }
}

/// Runs `with` on `count` zeroed words, which are on the stack unless there are many.
#[inline]
pub fn with_words<R>(count: usize, with: impl FnOnce(&mut [u64]) -> R) -> R {
    match count {
        ..=32 => with(&mut [0; 32][..count]),
        _ => with(&mut vec![0; count]),
    }
}

/// The words of `value`.
pub fn to_words<T: Field>(value: &T) -> Vec<u64> {
    let mut words = vec![0; T::WORDS];
    value.write(&mut words);
    words
}
