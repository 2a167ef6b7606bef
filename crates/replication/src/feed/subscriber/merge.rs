//! Applies records from many zones to one table, in whatever order the zones deliver.
//!
//! The sample with the highest (generation, tick) wins. A removal is remembered for a while, so that an
//! older sample from a slower zone cannot bring the entity back. A row that its source no longer vouches
//! for is *frozen*: it stays visible for that same while, unless some zone states it again.

use super::guesses::Guesses;
use crate::feed::records::{self, check_lane, read_cell, read_id, read_point, read_space};
use crate::feed::{Batch, Key};
use crate::table::Sample;
use crate::{Table, prefetch};
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use worldmesh_model::bytes::{Malformed, Reader};
use worldmesh_model::{Catalog, Generation, KindId, Role, Tick, ZoneId};

const MEMORY_S: f64 = 5.0;
/// The most changes that are read before they are applied.
const CHANGES_AT_ONCE: usize = 512;
/// How many changes ahead a row is fetched. What the row points to is fetched half as far ahead.
const AHEAD: usize = 16;
/// How far ahead a batch is fetched.
const BYTES_AHEAD: usize = 512;

type Stamp = (Generation, Tick);

#[derive(Debug)]
enum Expiry {
    Tombstone(Stamp),
    Frozen(Generation, Tick),
}

#[derive(Debug)]
struct Change {
    key: Key,
    row: Option<u32>,
    point: [u32; 3],
    /// In [`Merge::changed_lanes`].
    lanes: Range<usize>,
}

#[derive(Debug)]
pub(super) struct Merge {
    catalog: Arc<Catalog>,
    role: Role,
    pub(super) table: Table,
    pub(super) now: Tick,
    tombstones: FxHashMap<Key, Stamp>,
    /// In order of the tick at which each began.
    expiries: VecDeque<(Tick, Key, Expiry)>,
    /// For each zone that is stating everything again, when it began and the rows it had supplied before.
    unconfirmed: FxHashMap<ZoneId, (Tick, Vec<Key>)>,
    lanes: Vec<u32>,
    /// Read, and not yet applied. With them, pairs of a later lane and its value.
    changes: Vec<Change>,
    changed_lanes: Vec<[u32; 2]>,
    guesses: Guesses,
}

impl Merge {
    pub(super) fn new(catalog: Arc<Catalog>, role: Role) -> Self {
        let (table, (now, tombstones, expiries, unconfirmed, lanes, changes, changed_lanes, guesses)) =
            (Table::new(catalog.clone(), role), Default::default());
        Self {
            catalog,
            role,
            table,
            now,
            tombstones,
            expiries,
            unconfirmed,
            lanes,
            changes,
            changed_lanes,
            guesses,
        }
    }

    /// `previous` is the tick of the last batch from `zone`.
    pub(super) fn apply(&mut self, zone: ZoneId, previous: Tick, batch: &Batch) -> Result<(), Malformed> {
        let (mut reader, tick) = (Reader::new(&batch.records), batch.tick);
        let reader = &mut reader;
        // A batch that was refused may have left some.
        self.changes.clear();
        self.guesses.fit(&self.table);
        while !reader.is_empty() {
            prefetch(reader.clone().rest().as_ptr().wrapping_add(BYTES_AHEAD));
            let tag = reader.byte()?;
            let own = tag & records::AUTONOMOUS != 0;
            let tag = tag & !records::AUTONOMOUS;
            if self.changes.len() >= if tag == records::CHANGE { CHANGES_AT_ONCE } else { 1 } {
                self.apply_changes(zone, tick)?;
            }
            match tag {
                records::CHANGE => self.read_change(reader, own)?,
                records::WHOLE => self.whole(reader, own, zone, tick)?,
                reason @ (records::DESPAWNED | records::OUT_OF_VIEW) => {
                    let (key, stamp) = ((read_id(reader)?, own), (Generation(reader.varint()?), tick));
                    // A sample of the same tick shows that the entity only went to another watched cell,
                    // but says nothing against a despawn.
                    let held = self.stamp(key);
                    if held < Some(stamp) || (held == Some(stamp) && reason == records::DESPAWNED) {
                        self.remove(key, stamp);
                    }
                }
                records::HANDED_OFF => {
                    let (id, generation) = (read_id(reader)?, Generation(reader.varint()?));
                    let row =
                        self.table.find(id, own).filter(|row| self.table.rows[*row].generation == generation);
                    row.into_iter().for_each(|row| self.freeze(row, tick));
                }
                // If the cell is wanted again, this very batch may have restated it.
                records::CELL_DROPPED => self.drop_rows(self.table.rows_in(read_cell(reader)?), zone, tick),
                records::UNFOLLOWED => {
                    // A public row that has just been handed off may be in a watched cell, and is left to expire.
                    let row = self.table.find(read_id(reader)?, own);
                    self.drop_rows(
                        row.filter(|row| own || self.table.rows[*row].is_current()),
                        zone,
                        tick + 1,
                    )
                }
                records::RESET => {
                    let mut rows = self.freeze_all(zone, previous);
                    // An avatar may have been handed off in the gap, and its player must not lose sight of it.
                    rows.retain(|(_, own)| !own);
                    self.unconfirmed.insert(zone, (tick, rows));
                }
                records::SYNCED => {
                    let (began, keys) = self.unconfirmed.remove(&zone).unwrap_or_default();
                    for (id, own) in keys {
                        self.drop_rows(self.table.find(id, own), zone, began);
                    }
                }
                _ => return Err(Malformed("a feed record has an unknown tag")),
            }
        }
        self.apply_changes(zone, tick)
    }

    fn whole(
        &mut self,
        reader: &mut Reader<'_>,
        own: bool,
        zone: ZoneId,
        tick: Tick,
    ) -> Result<(), Malformed> {
        let (id, generation) = (read_id(reader)?, Generation(reader.varint()?));
        let (kind, space) = (KindId(reader.varint()?), read_space(reader)?);
        let role = if own { Role::Autonomous } else { self.role };
        let layout =
            self.catalog.kind(kind).ok_or(Malformed("an entity is of a kind that the schema lacks"))?;
        self.lanes.clear();
        self.lanes.extend(read_point(reader)?);
        for width in &layout.view(role).widths()[3..] {
            self.lanes.push(check_lane(reader.varint()?, *width)?);
        }
        if self.stamp((id, own)) <= Some((generation, tick)) {
            self.table.put(&Sample { id, kind, role, generation, space, lanes: &self.lanes }, zone, tick);
        }
        Ok(())
    }

    /// Reads a change, and puts it by for [`Self::apply_changes`].
    #[inline]
    fn read_change(&mut self, reader: &mut Reader<'_>, own: bool) -> Result<(), Malformed> {
        let (id, point, first) = (read_id(reader)?, read_point(reader)?, self.changed_lanes.len());
        while let lane @ 1.. = reader.varint::<u32>()? {
            self.changed_lanes.push([lane, reader.varint()?]);
        }
        self.guesses.prefetch((id, own));
        self.changes.push(Change {
            key: (id, own),
            row: None,
            point,
            lanes: first..self.changed_lanes.len(),
        });
        Ok(())
    }

    /// Applies the changes that were put by. Taking them together lets their cache misses overlap.
    fn apply_changes(&mut self, zone: ZoneId, tick: Tick) -> Result<(), Malformed> {
        let Self { catalog, table, changes, changed_lanes, guesses, .. } = self;
        for next in 0..changes.len() + AHEAD {
            changes.get(next).inspect(|change| table.prefetch_row(guesses.guess(change.key)));
            if let Some(change) = changes.get_mut(next.wrapping_sub(AHEAD / 2)) {
                change.row = guesses.find(table, change.key).inspect(|row| table.prefetch_change(*row));
            }
            let Some(&Change { row, point, ref lanes, .. }) = changes.get(next.wrapping_sub(AHEAD)) else {
                continue;
            };
            // A change counts only on top of its own source's last word.
            let current = |row: &crate::Replica| row.source == zone && row.frozen.is_none();
            let Some(index) = row.filter(|index| current(&table.rows[*index])) else { continue };
            let (row, lanes) = (&table.rows[index], &changed_lanes[lanes.clone()]);
            for &[lane, value] in lanes {
                let width =
                    catalog[row.kind].view(row.role).widths().get(lane as usize).filter(|_| lane >= 3);
                check_lane(value, *width.ok_or(Malformed("a lane is out of range"))?)?;
            }
            table.change(index, point, lanes, tick);
        }
        changes.clear();
        changed_lanes.clear();
        Ok(())
    }

    /// The stamp of the row, or of its removal.
    fn stamp(&self, key: Key) -> Option<Stamp> {
        match self.table.find(key.0, key.1).map(|row| &self.table.rows[row]) {
            Some(row) => Some((row.generation, row.tick)),
            None => self.tombstones.get(&key).copied(),
        }
    }

    fn remove(&mut self, key: Key, stamp: Stamp) {
        self.table.find(key.0, key.1).into_iter().for_each(|row| self.table.remove(row));
        self.tombstones.insert(key, stamp);
        self.expiries.push_back((self.now, key, Expiry::Tombstone(stamp)));
    }

    /// Removes those of `rows` that `zone` supplied and last stated before `tick`.
    fn drop_rows(&mut self, rows: impl IntoIterator<Item = u32>, zone: ZoneId, tick: Tick) {
        for index in rows {
            let row = &self.table.rows[index];
            if row.source == zone && row.tick < tick {
                self.remove((row.id, row.role == Role::Autonomous), (row.generation, row.tick));
            }
        }
    }

    fn freeze(&mut self, index: u32, as_of: Tick) {
        self.table.warm[index as usize].voucher = None;
        let row = &mut self.table.rows[index];
        if row.frozen.is_none() {
            let as_of = *row.frozen.insert(as_of.max(row.tick));
            self.expiries.push_back((
                self.now,
                (row.id, row.role == Role::Autonomous),
                Expiry::Frozen(row.generation, as_of),
            ));
        }
    }

    /// Freezes every row from `zone`, and names them.
    pub(super) fn freeze_all(&mut self, zone: ZoneId, as_of: Tick) -> Vec<Key> {
        self.unconfirmed.remove(&zone);
        let rows = self.table.rows.iter().filter(|(_, row)| row.source == zone);
        let (rows, keys): (Vec<u32>, _) =
            rows.map(|(index, row)| (index, (row.id, row.role == Role::Autonomous))).unzip();
        rows.into_iter().for_each(|index| self.freeze(index, as_of));
        keys
    }

    /// The frozen Autonomous rows of `followed` are kept, so that a player never loses sight of their avatar.
    pub(super) fn expire(&mut self, followed: &BTreeSet<Key>) {
        self.table.forget_past(self.now);
        let (now, memory) = (self.now, self.catalog.settings().ticks(MEMORY_S));
        while let Some((_, key, expiry)) =
            self.expiries.pop_front_if(|(began, ..)| now.since(*began) >= memory)
        {
            match expiry {
                Expiry::Tombstone(stamp) if self.tombstones.get(&key) == Some(&stamp) => {
                    _ = self.tombstones.remove(&key)
                }
                Expiry::Tombstone(_) => {}
                Expiry::Frozen(generation, as_of) => {
                    let still =
                        |row: &crate::Replica| (row.generation, row.frozen) == (generation, Some(as_of));
                    if let Some(index) =
                        self.table.find(key.0, key.1).filter(|row| still(&self.table.rows[*row]))
                    {
                        match key.1 && followed.contains(&key) {
                            true => self.expiries.push_back((now, key, expiry)),
                            false => self.table.remove(index),
                        }
                    }
                }
            }
        }
    }
}
