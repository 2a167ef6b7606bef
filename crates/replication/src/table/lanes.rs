//! An entity's packed state, as quantised integers. The first three are its position.

/// Packed state. That of most entities is held in place, which saves a cache miss for each update.
pub type Lanes = smallvec::SmallVec<[u32; 18]>;

/// Whether two runs of lanes, of one length, differ. `!=` would call the C library, which is slow for so few.
#[inline]
pub(crate) fn differ(a: &[u32], b: &[u32]) -> bool {
    a.iter().zip(b).fold(0, |bits, (a, b)| bits | a ^ b) != 0
}
