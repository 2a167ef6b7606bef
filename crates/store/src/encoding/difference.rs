//! Bytes as they differ from a *base*.
//!
//! A difference is a list of edits, after which the rest of the base follows. An edit copies some bytes of the base,
//! replaces the next few, and may then *shift* its place in the base, where a value has changed its length:
//!
//! ```text
//! varint copied | varint (replaced << 1 | has_shift) | the new bytes | zigzag varint shift, if it has one
//! ```
//!
//! It knows nothing of the game's types, so no patch can make a stored difference unreadable. An edit costs two bytes
//! where a general compressor's costs three and a copy of four, which halves what a typical save takes.

use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use worldmesh_model::bytes::{Malformed, Reader, put_varint, unzigzag, zigzag};

/// An edit ends where this many bytes are the same again. Fewer would not pay for the next edit.
const MIN_COPY: usize = 3;
/// The same after a shift, which costs a byte, and may have matched by chance.
const MIN_SHIFTED_COPY: usize = 6;
/// The shifts that are tried, besides the one that lines up the ends.
const SHIFTS: [isize; 8] = [1, -1, 2, -2, 3, -3, 4, -4];
/// Once an edit has replaced more than a number takes, the rest is looked for anywhere in the base.
const SEARCH_AFTER: usize = 9;

/// Where each run of bytes first is in the base. It is made only if it is needed.
type Places<'a> = OnceCell<FxHashMap<&'a [u8], usize>>;

pub(crate) fn between(base: &[u8], new: &[u8]) -> Vec<u8> {
    let mut difference = Vec::new();
    let mut from = 0;
    let mut rest = new;
    let places = Places::new();
    while rest != &base[from..] {
        let copied = rest.iter().zip(&base[from..]).take_while(|(new, old)| new == old).count();
        from += copied;
        rest = &rest[copied..];
        let (replaced, next) = next_copy(base, &places, from, rest);
        let shift = next as isize - (from + replaced) as isize;
        put_varint(&mut difference, copied as u64);
        put_varint(&mut difference, (replaced as u64) << 1 | u64::from(shift != 0));
        difference.extend(&rest[..replaced]);
        if shift != 0 {
            put_varint(&mut difference, zigzag(shift as i32).into());
        }
        from = next;
        rest = &rest[replaced..];
    }
    difference
}

/// Where `rest`, which differs from the base at `from`, is like the base again, and where that is in the base.
fn next_copy<'a>(base: &'a [u8], places: &Places<'a>, from: usize, rest: &[u8]) -> (usize, usize) {
    for replaced in 0..rest.len() {
        let after = &rest[replaced..];
        let is_at = |place: usize, length: usize| match (base.get(place..), after.get(..length)) {
            (Some(old), Some(new)) => old.starts_with(new),
            (Some(old), None) => old == after,
            (None, _) => false,
        };
        let unshifted = from + replaced;
        if is_at(unshifted, MIN_COPY) {
            return (replaced, unshifted);
        }
        let near = SHIFTS.iter().filter_map(|shift| unshifted.checked_add_signed(*shift));
        let mut shifted = base.len().checked_sub(after.len()).into_iter().chain(near);
        if let Some(place) = shifted.find(|place| is_at(*place, MIN_SHIFTED_COPY)) {
            return (replaced, place);
        }
        if let Some(run) = after.get(..MIN_SHIFTED_COPY).filter(|_| replaced >= SEARCH_AFTER) {
            let runs = || base.windows(MIN_SHIFTED_COPY).enumerate().rev().map(|(place, run)| (run, place));
            if let Some(&place) = places.get_or_init(|| runs().collect()).get(run) {
                return (replaced, place);
            }
        }
    }
    (rest.len(), base.len())
}

pub(crate) fn apply(base: &[u8], difference: &[u8]) -> Result<Vec<u8>, Malformed> {
    const MISFIT: Malformed = Malformed("a difference does not fit its base");
    let mut reader = Reader::new(difference);
    let mut new = Vec::with_capacity(base.len());
    let mut from = 0;
    while !reader.is_empty() {
        let copied: usize = reader.varint()?;
        new.extend(base[from..].get(..copied).ok_or(MISFIT)?);
        let head: usize = reader.varint()?;
        new.extend(reader.take(head >> 1)?);
        let shift = if head & 1 == 1 { unzigzag(reader.varint()?) } else { 0 };
        let next = (from + copied + (head >> 1)).checked_add_signed(shift as isize);
        from = next.filter(|next| *next <= base.len()).ok_or(MISFIT)?;
    }
    new.extend(&base[from..]);
    Ok(new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use worldmesh_model::Rng;

    #[test]
    fn any_bytes_are_made_again_from_any_base() {
        let mut rng = Rng::new(1);
        for round in 0..4000 {
            // Few values make for matches by chance.
            let values = [2, 4, 256][round % 3];
            let base: Vec<_> = (0..rng.below(80)).map(|_| rng.below(values) as u8).collect();
            let mut new = base.clone();
            for _ in 0..rng.below(5) {
                let start = rng.below(new.len() as u64 + 1) as usize;
                let end = new.len().min(start + rng.below(12) as usize);
                new.splice(start..end, Vec::from_iter((0..rng.below(12)).map(|_| rng.below(values) as u8)));
            }
            assert_eq!(apply(&base, &between(&base, &new)), Ok(new), "from {base:?}");
        }
    }

    #[test]
    fn a_change_costs_its_own_bytes_and_a_few_more() {
        let base: Vec<u8> = (0..=255).collect();
        let edited = |place: std::ops::Range<usize>, bytes: &[u8]| {
            let mut new = base.clone();
            new.splice(place, bytes.iter().copied());
            between(&base, &new).len()
        };
        assert_eq!(edited(0..0, &[]), 0);
        assert_eq!(edited(100..102, &[0, 0]), 2 + 2);
        assert_eq!(edited(100..101, &[0, 0]), 2 + 3);
        assert_eq!(edited(100..140, &[]), 3);
        let grown_at_both_ends = [&[0; 20], &base[..], &[0; 20]].concat();
        assert!(between(&base, &grown_at_both_ends).len() < 40 + 10);
    }

    #[test]
    fn a_difference_that_reaches_outside_its_base_is_malformed() {
        for difference in [&[9, 0][..], &[0, 1, 20], &[0, 1, 1], &[0, 8, 1], &[1]] {
            assert!(apply(&[1, 2, 3], difference).is_err(), "{difference:?}");
        }
    }
}
