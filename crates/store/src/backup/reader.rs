//! Reading a backup as the items of a dump.
//!
//! The checksum comes last, so a store is given items that may yet prove damaged. Each is therefore checked to be
//! in order, and the counters, which end a dump, are given only once the checksum has matched.

use super::{BackupError, Counts, container, damaged, records};
use crate::{DumpItem, HighWaterMarks, MailId, WorldRecord};
use std::io::Read;
use worldmesh_model::{Tick, ZoneId};

/// What the items of a dump are sorted by: the variant, and then the number or key.
type SortKey = (u8, u64, String);

pub(super) struct Reader<R, P> {
    container: container::Reader<R>,
    progress: P,
    counts: Counts,
    last: SortKey,
    /// The highest numbers among the items so far.
    highest_seen: HighWaterMarks,
    ended: bool,
}

impl<R: Read, P: FnMut(&Counts)> Reader<R, P> {
    pub fn open(input: R, progress: P) -> Result<(Self, WorldRecord), BackupError> {
        let mut container = container::Reader::open(input)?;
        let DumpItem::World(world) = records::decode(container.read()?)? else {
            return damaged("it does not begin with a world");
        };
        let counts = Counts { epoch: world.epoch, ..Counts::default() };
        let highest_seen = HighWaterMarks {
            zone: ZoneId::WORLD,
            world_serial: 0,
            mail: MailId(0),
            position: 0,
            tick: Tick(0),
        };
        Ok((
            Self { container, progress, counts, last: SortKey::default(), highest_seen, ended: false },
            world,
        ))
    }

    pub fn counts(&self) -> Counts {
        Counts { bytes: self.container.bytes(), ..self.counts }
    }

    pub fn next(&mut self) -> Result<Option<DumpItem>, BackupError> {
        if self.ended {
            return Ok(None);
        }
        let mut item = records::decode(self.container.read()?)?;
        let key = sort_key(&item);
        if key <= self.last {
            return damaged("its records are out of order");
        }
        self.last = key;
        let highest_seen = &mut self.highest_seen;
        match &mut item {
            DumpItem::Row(stored, _) if stored.row.id.issuer() == ZoneId::WORLD => {
                highest_seen.world_serial = stored.row.id.serial();
            }
            DumpItem::Mail(mail) | DumpItem::DeadLetter(mail) => {
                highest_seen.mail = highest_seen.mail.max(mail.id)
            }
            DumpItem::Entry(entry) => highest_seen.position = entry.position,
            DumpItem::Counters(highest) => {
                self.container.finish()?;
                self.ended = true;
                // Rows that were added to a store by hand must not have their ids handed out again.
                highest.world_serial = highest.world_serial.max(highest_seen.world_serial);
                highest.mail = highest.mail.max(highest_seen.mail);
                highest.position = highest.position.max(highest_seen.position);
            }
            _ => {}
        }
        if self.counts.add(&item) {
            let counts = self.counts();
            (self.progress)(&counts);
        }
        Ok(Some(item))
    }
}

fn sort_key(item: &DumpItem) -> SortKey {
    match item {
        DumpItem::World(_) => SortKey::default(),
        DumpItem::Row(stored, _) => (1, stored.row.id.to_bits(), String::new()),
        DumpItem::Mail(mail) => (2, mail.id.0, String::new()),
        DumpItem::DeadLetter(mail) => (3, mail.id.0, String::new()),
        DumpItem::Receipt(receipt) => (4, 0, receipt.key.clone()),
        DumpItem::Entry(entry) => (5, entry.position, String::new()),
        DumpItem::Counters(_) => (6, 0, String::new()),
    }
}
