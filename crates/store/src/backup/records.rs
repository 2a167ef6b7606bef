//! A backup's records: each item of a dump as a Protocol Buffers message.
//!
//! Backups are kept for ever, so no tag may change its meaning. Decoding checks every range that a store relies on.

use super::{BackupError, damaged};
use crate::encoding::mail::Mail;
use crate::{
    self as contract, DumpItem, EmittedEvent, HighWaterMarks, LastClient, MAX_ORDER_KEY_BYTES, MailId, Row,
    StoredReceipt, StoredRow,
};
use prost::{Message, Oneof};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, SpaceId, Tick, ZoneId};

/// Generations, mail ids and positions must be able to go on counting in a signed column.
const MAX_COUNT: u64 = 1 << 62;

#[derive(Message)]
struct Record {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6, 7")]
    kind: Option<Kind>,
}

#[derive(Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    World(World),
    #[prost(message, tag = "2")]
    Entity(Entity),
    #[prost(message, tag = "3")]
    Mail(Mail),
    #[prost(message, tag = "4")]
    DeadLetter(Mail),
    #[prost(message, tag = "5")]
    Receipt(Receipt),
    #[prost(message, tag = "6")]
    Event(Event),
    #[prost(message, tag = "7")]
    Counters(Counters),
}

#[derive(Message)]
struct World {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    epoch: u64,
    #[prost(uint64, tag = "3")]
    created_unix_us: u64,
    #[prost(string, tag = "4")]
    schema: String,
    #[prost(string, tag = "5")]
    history: String,
}

#[derive(Message)]
struct Entity {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(uint64, tag = "3")]
    generation: u64,
    #[prost(uint64, tag = "4")]
    space: u64,
    #[prost(sint32, tag = "5")]
    cell_x: i32,
    #[prost(sint32, tag = "6")]
    cell_z: i32,
    #[prost(fixed64, tag = "7")]
    seed: u64,
    #[prost(uint32, tag = "8")]
    session: u32,
    #[prost(uint32, tag = "9")]
    last_input: u32,
    #[prost(bytes, tag = "10")]
    state: Vec<u8>,
    #[prost(bool, tag = "11")]
    parked: bool,
    #[prost(string, optional, tag = "12")]
    key: Option<String>,
    #[prost(uint32, tag = "13")]
    login: u32,
    #[prost(uint32, tag = "14")]
    since: u32,
    #[prost(fixed64, tag = "15")]
    token: u64,
    #[prost(uint32, tag = "16")]
    attempt: u32,
    #[prost(string, optional, tag = "17")]
    quarantine: Option<String>,
    #[prost(uint64, optional, tag = "18")]
    wakes: Option<u64>,
    #[prost(bytes, tag = "19")]
    client: Vec<u8>,
}

#[derive(Message)]
struct Receipt {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(fixed64, tag = "2")]
    fingerprint: u64,
    #[prost(uint64, tag = "3")]
    unix_s: u64,
    #[prost(uint64, tag = "4")]
    receiver: u64,
    #[prost(string, optional, tag = "5")]
    dead: Option<String>,
}

#[derive(Message)]
struct Event {
    #[prost(uint64, tag = "1")]
    position: u64,
    #[prost(uint64, tag = "2")]
    epoch: u64,
    #[prost(uint64, tag = "3")]
    source: u64,
    #[prost(uint64, tag = "4")]
    tick: u64,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(string, tag = "6")]
    json: String,
}

#[derive(Message)]
struct Counters {
    #[prost(uint32, tag = "1")]
    zone: u32,
    #[prost(uint64, tag = "2")]
    world_serial: u64,
    #[prost(uint64, tag = "3")]
    mail: u64,
    #[prost(uint64, tag = "4")]
    position: u64,
    #[prost(uint64, tag = "5")]
    tick: u64,
}

pub(super) fn encode(item: DumpItem) -> Vec<u8> {
    let kind = match item {
        DumpItem::World(contract::WorldRecord { id, epoch, created_unix_us, schema, history }) => {
            Kind::World(World { id, epoch, created_unix_us, schema, history })
        }
        DumpItem::Row(stored, client) => Kind::Entity(Entity::new(stored, client)),
        DumpItem::Mail(mail) => Kind::Mail(Mail::new(mail)),
        DumpItem::DeadLetter(mail) => Kind::DeadLetter(Mail::new(mail)),
        DumpItem::Receipt(StoredReceipt { key, fingerprint, unix_s, receiver, dead }) => {
            Kind::Receipt(Receipt { key, fingerprint, unix_s, receiver: receiver.to_bits(), dead })
        }
        DumpItem::Entry(contract::JournalEntry {
            position,
            epoch,
            event: EmittedEvent { source, tick, name, json },
        }) => Kind::Event(Event { position, epoch, source: source.to_bits(), tick: tick.0, name, json }),
        DumpItem::Counters(HighWaterMarks { zone, world_serial, mail, position, tick }) => {
            Kind::Counters(Counters { zone: zone.0, world_serial, mail: mail.0, position, tick: tick.0 })
        }
    };
    Record { kind: Some(kind) }.encode_to_vec()
}

pub(super) fn decode(bytes: &[u8]) -> Result<DumpItem, BackupError> {
    let Ok(Record { kind: Some(kind) }) = Record::decode(bytes) else {
        return damaged("a record cannot be read");
    };
    match item(kind) {
        Some(item) => Ok(item),
        None => damaged("a record holds what no store can"),
    }
}

/// `None` if a value is out of range.
fn item(kind: Kind) -> Option<DumpItem> {
    Some(match kind {
        Kind::World(World { id, epoch, created_unix_us, schema, history }) => {
            DumpItem::World(contract::WorldRecord { id, epoch, created_unix_us, schema, history })
        }
        Kind::Entity(entity) => entity.into_item()?,
        Kind::Mail(mail) => DumpItem::Mail(checked_mail(mail)?),
        Kind::DeadLetter(mail) => DumpItem::DeadLetter(checked_mail(mail).filter(|mail| mail.returned)?),
        Kind::Receipt(Receipt { key, fingerprint, unix_s, receiver, dead }) => {
            let key = Some(key).filter(|key| key.len() <= MAX_ORDER_KEY_BYTES)?;
            DumpItem::Receipt(StoredReceipt {
                key,
                fingerprint,
                unix_s,
                receiver: EntityId::from_bits(receiver)?,
                dead,
            })
        }
        Kind::Event(Event { position, epoch, source, tick, name, json }) => {
            let event = EmittedEvent { source: EntityId::from_bits(source)?, tick: Tick(tick), name, json };
            DumpItem::Entry(contract::JournalEntry { position: checked_count(position)?, epoch, event })
        }
        Kind::Counters(Counters { zone, world_serial, mail, position, tick }) => {
            let fits = zone <= ZoneId::MAX.0
                && world_serial <= EntityId::MAX_SERIAL
                && mail.max(position) <= MAX_COUNT;
            let highest = HighWaterMarks {
                zone: ZoneId(zone),
                world_serial,
                mail: MailId(mail),
                position,
                tick: Tick(tick),
            };
            fits.then_some(DumpItem::Counters(highest))?
        }
    })
}

fn checked_mail(mail: Mail) -> Option<contract::Mail> {
    mail.into_mail().filter(|mail| checked_count(mail.id.0).is_some())
}

fn checked_count(number: u64) -> Option<u64> {
    (1..=MAX_COUNT).contains(&number).then_some(number)
}

impl Entity {
    fn new(stored: StoredRow, LastClient { token, attempt }: LastClient) -> Self {
        let StoredRow { row, owner: _, parked, key, login, since, quarantine, wakes } = stored;
        let Row { id, kind, generation, cell, seed, session, last_input, state, client } = row;
        Self {
            id: id.to_bits(),
            kind: kind.0.into(),
            generation: generation.0,
            space: cell.space.0,
            cell_x: cell.x,
            cell_z: cell.z,
            seed,
            session: session.0,
            last_input,
            state,
            client,
            parked,
            key,
            login: login.0,
            since: since.0,
            token,
            attempt,
            quarantine,
            wakes: wakes.map(|tick| tick.0),
        }
    }

    fn into_item(self) -> Option<DumpItem> {
        let may_wake = self.parked && self.login == 0 && self.quarantine.is_none();
        if (self.wakes.is_some() && !may_wake) || (self.quarantine.is_some() && !self.parked) {
            return None;
        }
        let row = Row {
            id: EntityId::from_bits(self.id).filter(|id| *id != EntityId::OUTSIDE)?,
            kind: KindId(self.kind.try_into().ok()?),
            generation: Generation(Some(self.generation).filter(|generation| *generation <= MAX_COUNT)?),
            cell: Cell { space: SpaceId(self.space), x: self.cell_x, z: self.cell_z },
            seed: self.seed,
            session: SessionNumber(self.session),
            last_input: self.last_input,
            state: self.state,
            client: self.client,
        };
        let stored = StoredRow {
            row,
            owner: None,
            parked: self.parked,
            key: self.key,
            login: SessionNumber(self.login),
            since: SessionNumber(self.since),
            quarantine: self.quarantine,
            wakes: self.wakes.map(Tick),
        };
        Some(DumpItem::Row(stored, LastClient { token: self.token, attempt: self.attempt }))
    }
}
