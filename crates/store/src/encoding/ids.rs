//! A list of entity ids in which a database can look for one as a substring.
//!
//! An id is `1`, a count in 4 bits and its top 3 bits, and then that many bytes with 7 bits each. Only its first byte
//! has the high bit set, and that gives its length, so no id's bytes are found within or across those of others.

use worldmesh_model::EntityId;
use worldmesh_model::bytes::Reader;

const FIRST: u8 = 0x80;

pub(crate) fn encode(ids: impl IntoIterator<Item = EntityId>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for id in ids {
        let bits = id.to_bits();
        let count = (u64::BITS - (bits >> 3).leading_zeros()).div_ceil(7);
        bytes.push(FIRST | (count as u8) << 3 | (bits >> (7 * count)) as u8);
        bytes.extend((0..count).rev().map(|place| (bits >> (7 * place)) as u8 & !FIRST));
    }
    bytes
}

/// `None` if the bytes are damaged.
pub(crate) fn decode(bytes: &[u8]) -> Option<Vec<EntityId>> {
    let mut reader = Reader::new(bytes);
    let mut ids = Vec::new();
    while !reader.is_empty() {
        let first = reader.byte().ok().filter(|first| first & FIRST != 0)?;
        let rest = reader.take(usize::from(first >> 3 & 0xf)).ok()?;
        let bits = rest.iter().fold(u64::from(first & 7), |bits, byte| bits << 7 | u64::from(*byte));
        ids.push(EntityId::from_bits(bits)?);
    }
    Some(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_in_a_list_only_if_it_is_there() {
        let around_powers = (1..64).flat_map(|power| [(1 << power) - 1, 1 << power]).chain([u64::MAX]);
        let all: Vec<_> = around_powers.filter_map(EntityId::from_bits).collect();
        assert_eq!(decode(&encode(all.clone())), Some(all.clone()));
        for &absent in &all {
            let (list, wanted) = (encode(all.iter().copied().filter(|id| *id != absent)), encode([absent]));
            assert!(!list.windows(wanted.len()).any(|part| part == wanted), "{absent}");
        }
    }
}
