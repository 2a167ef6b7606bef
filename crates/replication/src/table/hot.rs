//! What snapshots read of a row in every tick. It lies apart from the row, so that it stays in cache.

use std::num::NonZeroU32;
use worldmesh_model::Point;

/// Tells what has happened to a row between two reads. Its counts wrap, which is safe because viewers read it in
/// every tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Revision(u32);

impl Revision {
    /// Counts the changes to the lanes.
    const VERSION: u32 = Self::SPECIAL - 1;
    /// Set if it takes more than the row's distance to tell who sees it.
    const SPECIAL: u32 = 1 << 15;
    /// The bits from here up change when the row's index is freed, and when it is used again.
    const LIFE: u32 = 1 << 16;

    pub(super) fn next_life(self) -> Self {
        Self(self.0.wrapping_add(Self::LIFE) & !(Self::LIFE - 1))
    }

    /// One that this row will not have again for a long time.
    pub(crate) fn past_life(self) -> Self {
        Self(self.0.wrapping_sub(Self::LIFE))
    }

    #[inline]
    pub(super) fn next_version(self) -> Self {
        Self(self.0 & !Self::VERSION | self.0.wrapping_add(1) & Self::VERSION)
    }

    #[inline]
    pub(crate) fn with_special(self, special: bool) -> Self {
        Self(self.0 & !Self::SPECIAL | if special { Self::SPECIAL } else { 0 })
    }

    #[inline]
    pub(crate) fn is_special(self) -> bool {
        self.0 & Self::SPECIAL != 0
    }

    #[inline]
    pub(crate) fn is_same_life(self, other: Self) -> bool {
        self.0 ^ other.0 < Self::LIFE
    }

    /// Whether the two differ in their versions at most.
    #[inline]
    pub(crate) fn is_version_of(self, other: Self) -> bool {
        self.0 ^ other.0 <= Self::VERSION
    }
}

/// Read for each client that has the row in view.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub(crate) struct Hot {
    pub(crate) point: Point,
    pub(crate) revision: Revision,
}

/// Read when the row is encoded or ranked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Warm {
    /// Changes with the lanes after the position, and with each use of the index. Never 0 while in use.
    pub(crate) details: u32,
    /// The zone whose feed has the row, or `None` if it is frozen.
    pub(crate) live_source: Option<NonZeroU32>,
    /// Its kind's importance, or 0 for an Autonomous row.
    pub(crate) importance: f32,
}
