//! The records of a batch. Each starts with a tag, whose top bit marks an Autonomous view.
//!
//! ```text
//! whole   = id, generation, kind, space, point, every later lane
//! change  = id, point, (lane index, lane) for each later lane that changed, 0
//! removal = id, generation
//! id      = 8 bytes;  point = 3 × 4 bytes;  the rest are varints
//! ```
//!
//! Lanes are sent as values, not differences, so a repeated or ignored record harms nothing.

use crate::table::differ;
use worldmesh_model::bytes::{Malformed, Reader, put_varint, unzigzag, zigzag};
use worldmesh_model::{Cell, EntityId, Generation, Grid, KindId, SpaceId};

pub(super) const WHOLE: u8 = 0;
pub(super) const CHANGE: u8 = 1;
pub(super) const DESPAWNED: u8 = 2;
pub(super) const OUT_OF_VIEW: u8 = 3;
pub(super) const HANDED_OFF: u8 = 4;
/// Followed by a cell: its subscription has ended.
pub(super) const CELL_DROPPED: u8 = 5;
/// Followed by an id: its subscription has ended, and was not renewed with a whole sample.
pub(super) const UNFOLLOWED: u8 = 6;
/// Everything is about to be sent whole again.
pub(super) const RESET: u8 = 7;
/// Everything has been sent whole again.
pub(super) const SYNCED: u8 = 8;
/// The top bit of a tag, for each view.
pub(super) const PUBLIC: u8 = 0;
pub(super) const AUTONOMOUS: u8 = 0x80;
/// The length of a change to the point alone.
pub(super) const MOVE_BYTES: usize = 22;

/// What a feed says of an entity besides its state. While one zone publishes it, only travel changes any of this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The entity.
    pub id: EntityId,
    /// Its kind.
    pub kind: KindId,
    /// The generation at which this zone runs it.
    pub generation: Generation,
    /// The space that it is in.
    pub space: SpaceId,
    /// The root of its randomness, which mirrors are ordered by.
    pub seed: u64,
    /// What goes in its [`CLAIM_LANE`](worldmesh_model::CLAIM_LANE).
    pub claim: u16,
}

/// Why a zone stops publishing an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// It was despawned or parked.
    Despawned,
    /// Another zone will publish it from the next tick.
    HandedOff,
}

#[inline]
pub(super) fn put_head(out: &mut Vec<u8>, tag: u8, id: EntityId) {
    out.push(tag);
    out.extend_from_slice(&id.to_bits().to_le_bytes());
}

#[inline]
fn put_point(out: &mut Vec<u8>, lanes: &[u32]) {
    out.extend_from_slice([lanes[0], lanes[1], lanes[2]].map(u32::to_le_bytes).as_flattened());
}

pub(super) fn put_whole(out: &mut Vec<u8>, view: u8, identity: &Identity, lanes: &[u32]) {
    put_head(out, WHOLE | view, identity.id);
    for number in [identity.generation.0, identity.kind.0.into(), identity.space.0] {
        put_varint(out, number);
    }
    put_point(out, lanes);
    for lane in lanes[3..].iter() {
        put_varint(out, (*lane).into());
    }
}

/// What became of one view of an entity in a tick.
pub(super) struct Change<'a> {
    tag: u8,
    id: EntityId,
    old: &'a [u32],
    new: &'a [u32],
    moved: bool,
    /// Whether any later lane differs.
    details: bool,
}

impl<'a> Change<'a> {
    #[inline]
    pub(super) fn between(view: u8, id: EntityId, old: &'a [u32], new: &'a [u32]) -> Self {
        let moved = differ(&old[..3], &new[..3]);
        let details = differ(&old[3..], &new[3..]);
        Self { tag: CHANGE | view, id, old, new, moved, details }
    }

    /// Writes it for a subscriber that gets the first `lanes`, or nothing if those are as they were.
    #[inline(always)]
    pub(super) fn put(&self, out: &mut Vec<u8>, lanes: usize) {
        if self.details && differ(&self.old[3..lanes], &self.new[3..lanes]) {
            self.put_with_details(out, lanes);
        } else if self.moved {
            let mut record = [0; MOVE_BYTES];
            record[0] = self.tag;
            record[1..9].copy_from_slice(&self.id.to_bits().to_le_bytes());
            for (bytes, lane) in record[9..21].chunks_exact_mut(4).zip(&self.new[..3]) {
                bytes.copy_from_slice(&lane.to_le_bytes());
            }
            out.extend_from_slice(&record);
        }
    }

    fn put_with_details(&self, out: &mut Vec<u8>, lanes: usize) {
        put_head(out, self.tag, self.id);
        put_point(out, self.new);
        for index in (3..lanes).filter(|index| self.old[*index] != self.new[*index]) {
            put_varint(out, index as u64);
            put_varint(out, self.new[index].into());
        }
        out.push(0);
    }
}

pub(super) fn put_removal(out: &mut Vec<u8>, tag: u8, identity: &Identity) {
    put_head(out, tag, identity.id);
    put_varint(out, identity.generation.0);
}

pub(super) fn put_cell(out: &mut Vec<u8>, cell: Cell) {
    for number in [cell.space.0, zigzag(cell.x).into(), zigzag(cell.z).into()] {
        put_varint(out, number);
    }
}

#[inline]
pub(super) fn read_id(reader: &mut Reader<'_>) -> Result<EntityId, Malformed> {
    let id = EntityId::from_bits(u64::from_le_bytes(reader.array()?));
    id.filter(|id| id.serial() != 0).ok_or(Malformed("an entity's serial is 0"))
}

#[inline]
pub(super) fn read_point(reader: &mut Reader<'_>) -> Result<[u32; 3], Malformed> {
    let mut axis = || match i32::from_le_bytes(reader.array()?) {
        steps if steps.unsigned_abs() <= Grid::EDGE as u32 => Ok(steps as u32),
        _ => Err(Malformed("a position is beyond the world's edge")),
    };
    Ok([axis()?, axis()?, axis()?])
}

#[inline]
pub(super) fn check_lane(lane: u32, width: u8) -> Result<u32, Malformed> {
    if u64::from(lane) >> width == 0 { Ok(lane) } else { Err(Malformed("a number is wider than its field")) }
}

pub(super) fn read_space(reader: &mut Reader<'_>) -> Result<SpaceId, Malformed> {
    SpaceId::checked(reader.varint()?).ok_or(Malformed("a space is out of range"))
}

pub(super) fn read_cell(reader: &mut Reader<'_>) -> Result<Cell, Malformed> {
    Ok(Cell { space: read_space(reader)?, x: unzigzag(reader.varint()?), z: unzigzag(reader.varint()?) })
}
