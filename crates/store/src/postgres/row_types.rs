//! The SQL composite types of rows, mail and the like, field for field, with conversions to and from the contract's.
//!
//! Names are matched when a statement runs, so a field whose SQL name differs needs `#[postgres(name)]`.

use super::columns::{BigInt, Flipped, Utf8};
use crate::{self as contract, Address, DumpItem, LastClient, MailId, Row, StoredReceipt, StoredRow, Write};
use postgres_types::{FromSql, ToSql};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, SpaceId, Tick, ZoneId};

// Two values of `mail.route`. `routines/mail.sql` explains them.
const ROUTE_UNSORTED: i64 = -1;
const ROUTE_WAITING: i64 = -2;

/// Zone ids count from 1, which leaves 0 for no owner.
fn owner(BigInt(zone): BigInt<ZoneId>) -> Option<ZoneId> {
    (zone != ZoneId::WORLD).then_some(zone)
}

pub(super) fn unwrap_numbers<N>(numbers: Vec<BigInt<N>>) -> Vec<N> {
    numbers.into_iter().map(|number| number.0).collect()
}

pub(super) fn convert_all<A, B: From<A>>(values: Vec<A>) -> Vec<B> {
    values.into_iter().map(Into::into).collect()
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "world")]
pub(super) struct World {
    singleton: bool,
    id: BigInt<u64>,
    epoch: BigInt<u64>,
    created_unix_us: BigInt<u64>,
    schema: Utf8,
    history: Utf8,
}

impl From<&contract::WorldRecord> for World {
    fn from(world: &contract::WorldRecord) -> Self {
        Self {
            singleton: true,
            id: BigInt(world.id),
            epoch: BigInt(world.epoch),
            created_unix_us: BigInt(world.created_unix_us),
            schema: Utf8(world.schema.clone()),
            history: Utf8(world.history.clone()),
        }
    }
}

impl From<World> for contract::WorldRecord {
    fn from(World { id, epoch, created_unix_us, schema, history, .. }: World) -> Self {
        Self {
            id: id.0,
            epoch: epoch.0,
            created_unix_us: created_unix_us.0,
            schema: schema.0,
            history: history.0,
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "entity")]
pub(super) struct Entity {
    id: BigInt<EntityId>,
    owner: BigInt<ZoneId>,
    generation: BigInt<u64>,
    login: BigInt<u32>,
    since: BigInt<u32>,
    token: BigInt<u64>,
    attempt: BigInt<u32>,
    kind: BigInt<u16>,
    space: BigInt<u64>,
    cell_x: i32,
    cell_z: i32,
    seed: BigInt<u64>,
    session: BigInt<u32>,
    last_input: BigInt<u32>,
    wakes: Option<BigInt<Flipped>>,
    parked: bool,
    key: Option<Utf8>,
    quarantine: Option<Utf8>,
    state: Vec<u8>,
    client: Vec<u8>,
}

impl Entity {
    pub fn ownerless(stored: StoredRow, client: LastClient) -> Self {
        let StoredRow { row, owner: _, parked, key, login, since, quarantine, wakes } = stored;
        Self {
            id: BigInt(row.id),
            owner: BigInt(ZoneId::WORLD),
            generation: BigInt(row.generation.0),
            login: BigInt(login.0),
            since: BigInt(since.0),
            token: BigInt(client.token),
            attempt: BigInt(client.attempt),
            kind: BigInt(row.kind.0),
            space: BigInt(row.cell.space.0),
            cell_x: row.cell.x,
            cell_z: row.cell.z,
            seed: BigInt(row.seed),
            session: BigInt(row.session.0),
            last_input: BigInt(row.last_input),
            wakes: wakes.map(|tick| BigInt(Flipped(tick.0))),
            parked,
            key: key.map(Utf8),
            quarantine: quarantine.map(Utf8),
            state: row.state,
            client: row.client,
        }
    }

    pub fn into_item(self) -> DumpItem {
        let client = LastClient { token: self.token.0, attempt: self.attempt.0 };
        DumpItem::Row(self.into(), client)
    }
}

impl From<Entity> for StoredRow {
    fn from(entity: Entity) -> Self {
        Self {
            row: Row {
                id: entity.id.0,
                kind: KindId(entity.kind.0),
                generation: Generation(entity.generation.0),
                cell: Cell { space: SpaceId(entity.space.0), x: entity.cell_x, z: entity.cell_z },
                seed: entity.seed.0,
                session: SessionNumber(entity.session.0),
                last_input: entity.last_input.0,
                state: entity.state,
                client: entity.client,
            },
            owner: owner(entity.owner),
            parked: entity.parked,
            key: entity.key.map(|key| key.0),
            login: SessionNumber(entity.login.0),
            since: SessionNumber(entity.since.0),
            quarantine: entity.quarantine.map(|cause| cause.0),
            wakes: entity.wakes.map(|BigInt(Flipped(tick))| Tick(tick)),
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "action", rename_all = "snake_case")]
pub(super) enum WriteKind {
    Insert,
    Update,
    TryUpdate,
    Park,
    Quarantine,
    Delete,
    UpdateIfOwned,
}

#[derive(Debug, ToSql)]
#[postgres(name = "row_write")]
pub(super) struct RowWrite<'a> {
    #[postgres(name = "action")]
    write_kind: WriteKind,
    id: BigInt<EntityId>,
    generation: BigInt<u64>,
    kind: Option<BigInt<u16>>,
    space: Option<BigInt<u64>>,
    cell_x: Option<i32>,
    cell_z: Option<i32>,
    seed: Option<BigInt<u64>>,
    session: Option<BigInt<u32>>,
    last_input: Option<BigInt<u32>>,
    state: Option<&'a [u8]>,
    client: Option<&'a [u8]>,
    cause: Option<&'a [u8]>,
    wakes: Option<BigInt<Flipped>>,
}

impl<'a> RowWrite<'a> {
    pub fn of(write_kind: WriteKind, row: &'a Row) -> Self {
        Self::new(write_kind, row.id, row.generation, Some(row))
    }

    fn new(write_kind: WriteKind, id: EntityId, generation: Generation, row: Option<&'a Row>) -> Self {
        Self {
            write_kind,
            id: BigInt(id),
            generation: BigInt(generation.0),
            kind: row.map(|row| BigInt(row.kind.0)),
            space: row.map(|row| BigInt(row.cell.space.0)),
            cell_x: row.map(|row| row.cell.x),
            cell_z: row.map(|row| row.cell.z),
            seed: row.map(|row| BigInt(row.seed)),
            session: row.map(|row| BigInt(row.session.0)),
            last_input: row.map(|row| BigInt(row.last_input)),
            state: row.map(|row| &row.state[..]),
            client: row.map(|row| &row.client[..]),
            cause: None,
            wakes: None,
        }
    }
}

impl<'a> From<&'a Write> for RowWrite<'a> {
    fn from(write: &'a Write) -> Self {
        match write {
            Write::Insert(row) => Self::of(WriteKind::Insert, row),
            Write::Update(row) => Self::of(WriteKind::Update, row),
            Write::TryUpdate(row) => Self::of(WriteKind::TryUpdate, row),
            Write::Park(row, wakes) => {
                Self { wakes: wakes.map(|tick| BigInt(Flipped(tick.0))), ..Self::of(WriteKind::Park, row) }
            }
            Write::Quarantine(row, cause) => {
                Self { cause: Some(cause.as_bytes()), ..Self::of(WriteKind::Quarantine, row) }
            }
            Write::Delete(id, generation) => Self::new(WriteKind::Delete, *id, *generation, None),
            Write::UpdateIfOwned(row) => Self::of(WriteKind::UpdateIfOwned, row),
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "orphan")]
pub(super) struct Orphan {
    id: BigInt<EntityId>,
    owner: BigInt<ZoneId>,
    generation: BigInt<u64>,
    space: BigInt<u64>,
    cell_x: i32,
    cell_z: i32,
    avatar: bool,
}

impl From<&contract::Orphan> for Orphan {
    fn from(&contract::Orphan { id, owner, generation, cell, avatar }: &contract::Orphan) -> Self {
        let owner = BigInt(owner.unwrap_or(ZoneId::WORLD));
        let generation = BigInt(generation.0);
        Self {
            id: BigInt(id),
            owner,
            generation,
            space: BigInt(cell.space.0),
            cell_x: cell.x,
            cell_z: cell.z,
            avatar,
        }
    }
}

impl From<Orphan> for contract::Orphan {
    fn from(orphan: Orphan) -> Self {
        let cell = Cell { space: SpaceId(orphan.space.0), x: orphan.cell_x, z: orphan.cell_z };
        Self {
            id: orphan.id.0,
            owner: owner(orphan.owner),
            generation: Generation(orphan.generation.0),
            cell,
            avatar: orphan.avatar,
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "letter")]
struct Letter {
    sender: BigInt<EntityId>,
    seed: BigInt<u64>,
    tick: BigInt<u64>,
    ordinal: BigInt<u32>,
    message: BigInt<u16>,
    body: Vec<u8>,
    order_key: Option<Utf8>,
    caller: Option<BigInt<EntityId>>,
    caller_proven_at: Option<BigInt<u64>>,
}

impl From<contract::Letter> for Letter {
    fn from(
        contract::Letter { sender, seed, tick, ordinal, message, body, order_key, caller }: contract::Letter,
    ) -> Self {
        Self {
            sender: BigInt(sender),
            seed: BigInt(seed),
            tick: BigInt(tick.0),
            ordinal: BigInt(ordinal),
            message: BigInt(message),
            body,
            order_key: order_key.map(Utf8),
            caller: caller.map(|caller| BigInt(caller.avatar)),
            caller_proven_at: caller.and_then(|caller| caller.proven_at).map(BigInt),
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "posting")]
pub(super) struct OutgoingLetter<'a> {
    receiver: Option<BigInt<EntityId>>,
    key: Option<&'a [u8]>,
    new_seed: Option<BigInt<u64>>,
    letter: Letter,
}

impl<'a> OutgoingLetter<'a> {
    pub fn new(address: &'a Address, letter: &contract::Letter) -> Self {
        let (receiver, key, new_seed) = match address {
            Address::Entity(id) => (Some(BigInt(*id)), None, None),
            Address::Key(key) => (None, Some(key.as_bytes()), None),
            Address::KeyOrNew(key, seed) => (None, Some(key.as_bytes()), Some(BigInt(*seed))),
        };
        Self { receiver, key, new_seed, letter: letter.clone().into() }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "mail")]
pub(super) struct Mail {
    id: BigInt<u64>,
    route: i64,
    receiver: BigInt<EntityId>,
    returned: bool,
    returned_by: Option<BigInt<EntityId>>,
    posted: BigInt<u64>,
    letter: Letter,
    reason: Option<Utf8>,
}

impl From<contract::Mail> for Mail {
    fn from(
        contract::Mail { id, to, returned, returned_by, posted, letter, reason, waiting: _ }: contract::Mail,
    ) -> Self {
        Self {
            id: BigInt(id.0),
            route: ROUTE_UNSORTED,
            receiver: BigInt(to),
            returned,
            returned_by: returned_by.map(BigInt),
            posted: BigInt(posted.0),
            letter: letter.into(),
            reason: reason.map(Utf8),
        }
    }
}

impl From<Mail> for contract::Mail {
    fn from(Mail { id, receiver, returned, returned_by, posted, letter, route, reason }: Mail) -> Self {
        Self {
            id: MailId(id.0),
            to: receiver.0,
            returned,
            returned_by: returned_by.map(|id| id.0),
            posted: Tick(posted.0),
            letter: contract::Letter {
                sender: letter.sender.0,
                seed: letter.seed.0,
                tick: Tick(letter.tick.0),
                ordinal: letter.ordinal.0,
                message: letter.message.0,
                body: letter.body,
                order_key: letter.order_key.map(|key| key.0),
                caller: letter.caller.map(|avatar| contract::Caller {
                    avatar: avatar.0,
                    proven_at: letter.caller_proven_at.map(|second| second.0),
                }),
            },
            waiting: route == ROUTE_WAITING,
            reason: reason.map(|reason| reason.0),
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "receipt")]
pub(super) struct Receipt {
    key: Utf8,
    fingerprint: BigInt<u64>,
    unix_s: BigInt<Flipped>,
    receiver: BigInt<EntityId>,
    dead: Option<Utf8>,
}

impl From<StoredReceipt> for Receipt {
    fn from(StoredReceipt { key, fingerprint, unix_s, receiver, dead }: StoredReceipt) -> Self {
        Self {
            key: Utf8(key),
            fingerprint: BigInt(fingerprint),
            unix_s: BigInt(Flipped(unix_s)),
            receiver: BigInt(receiver),
            dead: dead.map(Utf8),
        }
    }
}

impl From<Receipt> for StoredReceipt {
    fn from(Receipt { key, fingerprint, unix_s: BigInt(Flipped(unix_s)), receiver, dead }: Receipt) -> Self {
        Self {
            key: key.0,
            fingerprint: fingerprint.0,
            unix_s,
            receiver: receiver.0,
            dead: dead.map(|reason| reason.0),
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "emission")]
pub(super) struct EmittedEvent {
    source: BigInt<EntityId>,
    tick: BigInt<u64>,
    name: Utf8,
    json: Utf8,
}

impl From<&contract::EmittedEvent> for EmittedEvent {
    fn from(contract::EmittedEvent { source, tick, name, json }: &contract::EmittedEvent) -> Self {
        Self {
            source: BigInt(*source),
            tick: BigInt(tick.0),
            name: Utf8(name.clone()),
            json: Utf8(json.clone()),
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "journal")]
pub(super) struct Entry {
    id: BigInt<u64>,
    epoch: BigInt<u64>,
    #[postgres(name = "emission")]
    event: EmittedEvent,
}

impl From<contract::JournalEntry> for Entry {
    fn from(contract::JournalEntry { position, epoch, event }: contract::JournalEntry) -> Self {
        Self { id: BigInt(position), epoch: BigInt(epoch), event: (&event).into() }
    }
}

impl From<Entry> for contract::JournalEntry {
    fn from(Entry { id, epoch, event: EmittedEvent { source, tick, name, json } }: Entry) -> Self {
        let event =
            contract::EmittedEvent { source: source.0, tick: Tick(tick.0), name: name.0, json: json.0 };
        Self { position: id.0, epoch: epoch.0, event }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "strike")]
pub(super) struct Strike {
    build: BigInt<u64>,
    handler: Utf8,
    entity: Option<BigInt<EntityId>>,
    hung: bool,
    by_client: bool,
    second: BigInt<u64>,
    cause: Utf8,
}

impl From<&contract::Strike> for Strike {
    fn from(strike: &contract::Strike) -> Self {
        Self {
            build: BigInt(strike.build),
            handler: Utf8(strike.handler.clone()),
            entity: strike.entity.map(BigInt),
            hung: strike.hung,
            by_client: strike.by_client,
            second: BigInt(strike.second),
            cause: Utf8(strike.cause.clone()),
        }
    }
}

impl From<Strike> for contract::Strike {
    fn from(Strike { build, handler, entity, hung, by_client, second, cause }: Strike) -> Self {
        Self {
            build: build.0,
            handler: handler.0,
            entity: entity.map(|id| id.0),
            hung,
            by_client,
            second: second.0,
            cause: cause.0,
        }
    }
}
