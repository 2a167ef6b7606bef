//! Ids and ticks. No id is ever used twice in one world.

use serde::{Deserialize, Serialize};
use std::fmt;

/// An entity's id, the same on every server and client for its whole life.
// The top 24 bits are the zone that spawned it, or 0 for world generation and logins. The rest count up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct EntityId(u64);

impl EntityId {
    const SERIAL_BITS: u32 = 40;
    /// The highest serial that one issuer can hand out.
    #[doc(hidden)]
    pub const MAX_SERIAL: u64 = (1 << Self::SERIAL_BITS) - 1;

    /// Stands as the sender of mail from outside the world. No entity has it.
    #[doc(hidden)]
    pub const OUTSIDE: Self = Self(Self::MAX_SERIAL);

    /// The id that `issuer` hands out as its `serial`th. Serials start at 1.
    ///
    /// # Panics
    /// If either part is out of range.
    #[doc(hidden)]
    pub fn new(issuer: ZoneId, serial: u64) -> Self {
        assert!(issuer <= ZoneId::MAX && (1..=Self::MAX_SERIAL).contains(&serial), "entity ids are used up");
        Self(u64::from(issuer.0) << Self::SERIAL_BITS | serial)
    }

    /// The id with these bits. Zero is no entity's id.
    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        (bits != 0).then_some(Self(bits))
    }

    /// The id as it is stored and sent.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The zone that spawned the entity.
    #[doc(hidden)]
    pub fn issuer(self) -> ZoneId {
        ZoneId((self.0 >> Self::SERIAL_BITS) as u32)
    }

    /// The entity's place among those of its issuer.
    #[doc(hidden)]
    pub fn serial(self) -> u64 {
        self.0 & Self::MAX_SERIAL
    }
}

impl fmt::Display for EntityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for EntityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{}.{}", self.issuer(), self.serial())
    }
}

// JSON carries ids as strings, because JavaScript's numbers stop at 53 bits.
impl From<EntityId> for String {
    fn from(id: EntityId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for EntityId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().ok().and_then(Self::from_bits).ok_or_else(|| format!("{text:?} is not an entity id"))
    }
}

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $int);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// One run of a zone server. The store hands out a fresh one at each start, counting from 1.
    ZoneId(u32)
}

impl ZoneId {
    /// The issuer of entities that no zone spawned: those of world generation, and avatars.
    #[doc(hidden)]
    pub const WORLD: Self = Self(0);
    /// The last id that fits in an [`EntityId`].
    #[doc(hidden)]
    pub const MAX: Self = Self((1 << 24) - 1);
}

number! {
    /// The open world or an instance. Nothing sees from one space into another.
    SpaceId(u64)
}

impl SpaceId {
    /// The open world.
    pub const OPEN: Self = Self(0);
    /// Where placeless entities are.
    // Its cells are buckets of ids, so the cell map, claims and handoff apply to them unchanged.
    pub const PLACELESS: Self = Self(u32::MAX as u64);

    /// Every space's number fits in this many bits, so JSON and JavaScript carry it exactly.
    #[doc(hidden)]
    pub const BITS: u8 = 42;

    /// The space with this number, unless it is too large.
    #[doc(hidden)]
    #[inline]
    pub fn checked(number: u64) -> Option<Self> {
        (number >> Self::BITS == 0).then_some(Self(number))
    }

    /// The instance that this keyed entity keeps, unless its id is too high to number one.
    ///
    /// The number is twice the keeper's serial, and one more if the instance is pinned. So it is never reused, and
    /// every server can tell both from the number alone.
    #[doc(hidden)]
    pub fn kept_by(keeper: EntityId, pinned: bool) -> Option<Self> {
        let number = keeper.to_bits().checked_mul(2)? + u64::from(pinned);
        Some(Self(number)).filter(|space| space.keeper().is_some())
    }

    /// The entity that keeps this space, if it is an instance.
    pub fn keeper(self) -> Option<EntityId> {
        let keeper = EntityId::from_bits(self.0 / 2)?;
        (keeper.issuer() == ZoneId::WORLD && self.0 / 2 != Self::PLACELESS.0 / 2).then_some(keeper)
    }

    /// Whether what is here can be shown to a viewer in `space`.
    #[doc(hidden)]
    #[inline]
    pub fn shows_in(self, space: Self) -> bool {
        self == space || self == Self::PLACELESS
    }

    /// Whether it is an instance that one zone runs whole.
    pub(crate) fn is_pinned(self) -> bool {
        self.0 % 2 == 1 && self.keeper().is_some()
    }
}

number! {
    /// How often an entity has changed hands: a handoff adds 1 and a claim adds 2.
    Generation(u64)
}

impl Generation {
    /// The generation at which the receiver of a handoff runs the entity.
    pub fn handed_off(self) -> Self {
        Self(self.0 + 1)
    }

    /// The generation after a claim, which outranks a handoff that was never committed.
    pub fn claimed(self) -> Self {
        Self(self.0 + 2)
    }
}

number! {
    /// Which login of an account this is, counting from 1. Zones obey only the highest.
    SessionNumber(u32)
}

number! {
    /// The cluster's tick number. It never goes back.
    Tick(u64)
}

impl Tick {
    /// The ticks from `earlier` to this one, or 0 if this one is not later.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl std::ops::Add<u64> for Tick {
    type Output = Self;

    #[inline]
    fn add(self, ticks: u64) -> Self {
        Self(self.0 + ticks)
    }
}

impl std::ops::Sub<u64> for Tick {
    type Output = Self;

    /// Stops at tick 0.
    #[inline]
    fn sub(self, ticks: u64) -> Self {
        Self(self.0.saturating_sub(ticks))
    }
}

/// A time in the world, to a sixteenth of a tick. A whole tick means that tick's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(u64);

impl Moment {
    const STEPS: u64 = 16;

    /// The nearest moment to this many ticks.
    pub fn from_ticks(ticks: f64) -> Self {
        Self((ticks * Self::STEPS as f64).round() as u64)
    }

    /// The last tick that had ended.
    pub fn tick(self) -> Tick {
        Tick(self.0 / Self::STEPS)
    }

    /// How much of the way to the next it is.
    pub fn fraction(self) -> f32 {
        (self.0 % Self::STEPS) as f32 / Self::STEPS as f32
    }

    /// The form in which clients send it, which wraps every 4,096 ticks.
    #[doc(hidden)]
    pub fn to_short(self) -> u16 {
        self.0 as u16
    }

    /// The nearest moment to this one that has that short form.
    #[doc(hidden)]
    pub fn expand(self, short: u16) -> Self {
        Self(self.0.saturating_add_signed((short.wrapping_sub(self.to_short()) as i16).into()))
    }
}

impl From<Tick> for Moment {
    fn from(tick: Tick) -> Self {
        Self(tick.0.saturating_mul(Self::STEPS))
    }
}

number! {
    /// A kind's id, as the game declared it.
    KindId(u16)
}
