//! An entity as it differs from its row, or from how it was last logged.
//!
//! A *body* is what changes from one save to the next: the cell's `x` and `z` and the last input as varints, the
//! client's bytes with their length, and then the state.

use super::{damaged, difference};
use crate::{Row, StoreError};
use worldmesh_model::bytes::{Malformed, Reader, put_prefixed, put_varint, unzigzag, zigzag};

/// The most deltas that it takes to get from a row to its entity.
pub(crate) const MAX_CHAIN: usize = 12;

/// The [`difference`] between two bodies.
#[derive(Clone, Debug)]
pub(crate) struct Delta {
    /// Whether its base is what the entity's previous delta made. If not, it is the row's body.
    pub is_chained: bool,
    pub difference: Vec<u8>,
}

pub(crate) fn body(row: &Row) -> Vec<u8> {
    let mut body = Vec::with_capacity(row.client.len() + row.state.len() + 12);
    put_varint(&mut body, zigzag(row.cell.x).into());
    put_varint(&mut body, zigzag(row.cell.z).into());
    put_varint(&mut body, row.last_input.into());
    put_prefixed(&mut body, &row.client);
    body.extend(&row.state);
    body
}

pub(crate) fn set_body(row: &mut Row, body: &[u8]) -> Result<(), Malformed> {
    let mut reader = Reader::new(body);
    row.cell.x = unzigzag(reader.varint()?);
    row.cell.z = unzigzag(reader.varint()?);
    row.last_input = reader.varint()?;
    row.client = reader.prefixed()?.to_vec();
    row.state = reader.rest().to_vec();
    Ok(())
}

/// Changes `row` by a delta that is not chained, and by those that are chained to it.
pub(crate) fn apply(chain: &[Delta], row: &mut Row) -> Result<(), StoreError> {
    let mut apply_all = || {
        if chain.first().is_some_and(|first| first.is_chained) {
            return Err(Malformed("its first delta is missing"));
        }
        let mut body = body(row);
        for delta in chain {
            body = difference::apply(&body, &delta.difference)?;
        }
        set_body(row, &body)
    };
    apply_all().map_err(|_| damaged(&format!("the logged state of entity {}", row.id)))
}
