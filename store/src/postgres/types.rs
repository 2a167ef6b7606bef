//! The types of `tables.sql`, field for field, and their conversions to and from the contract's.

use super::columns::{Big, Flipped, Utf8, clamp};
use crate::{
    self as contract, Address, Item, LastClient, Lease, MAX_MAIL, MAX_ORPHANS, MAX_WAKES, MailId, Row,
    StoredReceipt, StoredRow, Write,
};
use postgres_types::{FromSql, ToSql};
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, SpaceId, Tick, ZoneId};

/// Zone ids count from 1, which leaves 0 for no owner.
fn owner(Big(zone): Big<ZoneId>) -> Option<ZoneId> {
    (zone != ZoneId::WORLD).then_some(zone)
}

pub(super) fn plain<N>(numbers: Vec<Big<N>>) -> Vec<N> {
    numbers.into_iter().map(|number| number.0).collect()
}

pub(super) fn convert<A, B: From<A>>(found: Vec<A>) -> Vec<B> {
    found.into_iter().map(Into::into).collect()
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "world")]
pub(super) struct World {
    singleton: bool,
    id: Big<u64>,
    epoch: Big<u32>,
    created_unix_us: Big<u64>,
    schema: Utf8,
    history: Utf8,
}

impl From<&contract::World> for World {
    fn from(world: &contract::World) -> Self {
        Self {
            singleton: true,
            id: Big(world.id),
            epoch: Big(world.epoch),
            created_unix_us: Big(world.created_unix_us),
            schema: Utf8(world.schema.clone()),
            history: Utf8(world.history.clone()),
        }
    }
}

impl From<World> for contract::World {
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
    id: Big<EntityId>,
    owner: Big<ZoneId>,
    generation: Big<u64>,
    login: Big<u32>,
    since: Big<u32>,
    token: Big<u64>,
    attempt: Big<u32>,
    kind: Big<u16>,
    space: Big<u64>,
    cell_x: i32,
    cell_z: i32,
    seed: Big<u64>,
    session: Big<u32>,
    last_input: Big<u32>,
    wakes: Option<Big<Flipped>>,
    parked: bool,
    key: Option<Utf8>,
    quarantine: Option<Utf8>,
    state: Vec<u8>,
}

impl Entity {
    pub fn ownerless(stored: StoredRow, client: LastClient) -> Self {
        let StoredRow { row, owner: _, parked, key, login, since, quarantine, wakes } = stored;
        Self {
            id: Big(row.id),
            owner: Big(ZoneId::WORLD),
            generation: Big(row.generation.0),
            login: Big(login.0),
            since: Big(since.0),
            token: Big(client.token),
            attempt: Big(client.attempt),
            kind: Big(row.kind.0),
            space: Big(row.cell.space.0),
            cell_x: row.cell.x,
            cell_z: row.cell.z,
            seed: Big(row.seed),
            session: Big(row.session.0),
            last_input: Big(row.last_input),
            wakes: wakes.map(|tick| Big(Flipped(tick.0))),
            parked,
            key: key.map(Utf8),
            quarantine: quarantine.map(Utf8),
            state: row.state,
        }
    }

    pub fn into_item(self) -> Item {
        let client = LastClient { token: self.token.0, attempt: self.attempt.0 };
        Item::Row(self.into(), client)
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
            },
            owner: owner(entity.owner),
            parked: entity.parked,
            key: entity.key.map(|key| key.0),
            login: SessionNumber(entity.login.0),
            since: SessionNumber(entity.since.0),
            quarantine: entity.quarantine.map(|cause| cause.0),
            wakes: entity.wakes.map(|Big(Flipped(tick))| Tick(tick)),
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "action", rename_all = "lowercase")]
pub(super) enum Action {
    Insert,
    Update,
    Park,
    Quarantine,
    Delete,
    Bequeath,
}

#[derive(Debug, ToSql)]
#[postgres(name = "row_write")]
pub(super) struct RowWrite<'a> {
    action: Action,
    id: Big<EntityId>,
    generation: Big<u64>,
    kind: Option<Big<u16>>,
    space: Option<Big<u64>>,
    cell_x: Option<i32>,
    cell_z: Option<i32>,
    seed: Option<Big<u64>>,
    session: Option<Big<u32>>,
    last_input: Option<Big<u32>>,
    state: Option<&'a [u8]>,
    cause: Option<&'a [u8]>,
    wakes: Option<Big<Flipped>>,
}

impl<'a> RowWrite<'a> {
    pub fn of(action: Action, row: &'a Row) -> Self {
        Self::new(action, row.id, row.generation, Some(row))
    }

    fn new(action: Action, id: EntityId, generation: Generation, row: Option<&'a Row>) -> Self {
        Self {
            action,
            id: Big(id),
            generation: Big(generation.0),
            kind: row.map(|row| Big(row.kind.0)),
            space: row.map(|row| Big(row.cell.space.0)),
            cell_x: row.map(|row| row.cell.x),
            cell_z: row.map(|row| row.cell.z),
            seed: row.map(|row| Big(row.seed)),
            session: row.map(|row| Big(row.session.0)),
            last_input: row.map(|row| Big(row.last_input)),
            state: row.map(|row| &row.state[..]),
            cause: None,
            wakes: None,
        }
    }
}

impl<'a> From<&'a Write> for RowWrite<'a> {
    fn from(write: &'a Write) -> Self {
        match write {
            Write::Insert(row) => Self::of(Action::Insert, row),
            Write::Update(row) => Self::of(Action::Update, row),
            Write::Park(row, wakes) => {
                Self { wakes: wakes.map(|tick| Big(Flipped(tick.0))), ..Self::of(Action::Park, row) }
            }
            Write::Quarantine(row, cause) => {
                Self { cause: Some(cause.as_bytes()), ..Self::of(Action::Quarantine, row) }
            }
            Write::Delete(id, generation) => Self::new(Action::Delete, *id, *generation, None),
            Write::Bequeath(row) => Self::of(Action::Bequeath, row),
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "orphan")]
struct Orphan {
    id: Big<EntityId>,
    owner: Big<ZoneId>,
    generation: Big<u64>,
    space: Big<u64>,
    cell_x: i32,
    cell_z: i32,
    avatar: bool,
}

impl From<&contract::Orphan> for Orphan {
    fn from(&contract::Orphan { id, owner, generation, cell, avatar }: &contract::Orphan) -> Self {
        let (owner, generation) = (Big(owner.unwrap_or(ZoneId::WORLD)), Big(generation.0));
        Self {
            id: Big(id),
            owner,
            generation,
            space: Big(cell.space.0),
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
    sender: Big<EntityId>,
    seed: Big<u64>,
    tick: Big<u64>,
    ordinal: Big<u32>,
    message: Big<u16>,
    body: Vec<u8>,
}

impl From<contract::Letter> for Letter {
    fn from(contract::Letter { sender, seed, tick, ordinal, message, body }: contract::Letter) -> Self {
        Self {
            sender: Big(sender),
            seed: Big(seed),
            tick: Big(tick.0),
            ordinal: Big(ordinal),
            message: Big(message),
            body,
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "posting")]
pub(super) struct Posting<'a> {
    receiver: Option<Big<EntityId>>,
    key: Option<&'a [u8]>,
    new_seed: Option<Big<u64>>,
    letter: Letter,
}

impl<'a> Posting<'a> {
    pub fn new(address: &'a Address, letter: &contract::Letter) -> Self {
        let (receiver, key, new_seed) = match address {
            Address::Entity(id) => (Some(Big(*id)), None, None),
            Address::Key(key) => (None, Some(key.as_bytes()), None),
            Address::KeyOrNew(key, seed) => (None, Some(key.as_bytes()), Some(Big(*seed))),
        };
        Self { receiver, key, new_seed, letter: letter.clone().into() }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "mail")]
pub(super) struct Mail {
    id: Big<u64>,
    route: i64,
    receiver: Big<EntityId>,
    returned: bool,
    returned_by: Option<Big<EntityId>>,
    posted: Big<u64>,
    letter: Letter,
}

impl From<contract::Mail> for Mail {
    fn from(contract::Mail { id, to, returned, returned_by, posted, letter }: contract::Mail) -> Self {
        Self {
            id: Big(id.0),
            route: -1,
            receiver: Big(to),
            returned,
            returned_by: returned_by.map(Big),
            posted: Big(posted.0),
            letter: letter.into(),
        }
    }
}

impl From<Mail> for contract::Mail {
    fn from(Mail { id, receiver, returned, returned_by, posted, letter, .. }: Mail) -> Self {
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
            },
        }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "receipt")]
pub(super) struct Receipt {
    key: Utf8,
    fingerprint: Big<u64>,
    unix_s: Big<Flipped>,
    receiver: Big<EntityId>,
}

impl From<StoredReceipt> for Receipt {
    fn from(StoredReceipt { key, fingerprint, unix_s, receiver }: StoredReceipt) -> Self {
        Self {
            key: Utf8(key),
            fingerprint: Big(fingerprint),
            unix_s: Big(Flipped(unix_s)),
            receiver: Big(receiver),
        }
    }
}

impl From<Receipt> for StoredReceipt {
    fn from(Receipt { key, fingerprint, unix_s: Big(Flipped(unix_s)), receiver }: Receipt) -> Self {
        Self { key: key.0, fingerprint: fingerprint.0, unix_s, receiver: receiver.0 }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "emission")]
struct Emission {
    source: Big<EntityId>,
    tick: Big<u64>,
    name: Utf8,
    json: Utf8,
}

impl From<&contract::Emission> for Emission {
    fn from(contract::Emission { source, tick, name, json }: &contract::Emission) -> Self {
        Self { source: Big(*source), tick: Big(tick.0), name: Utf8(name.clone()), json: Utf8(json.clone()) }
    }
}

#[derive(Debug, ToSql, FromSql)]
#[postgres(name = "journal")]
pub(super) struct Entry {
    id: Big<u64>,
    epoch: Big<u32>,
    emission: Emission,
}

impl From<contract::Entry> for Entry {
    fn from(contract::Entry { position, epoch, emission }: contract::Entry) -> Self {
        Self { id: Big(position), epoch: Big(epoch), emission: (&emission).into() }
    }
}

impl From<Entry> for contract::Entry {
    fn from(Entry { id, epoch, emission: Emission { source, tick, name, json } }: Entry) -> Self {
        let emission =
            contract::Emission { source: source.0, tick: Tick(tick.0), name: name.0, json: json.0 };
        Self { position: id.0, epoch: epoch.0, emission }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "commit_request")]
pub(super) struct CommitRequest<'a> {
    zone: Big<ZoneId>,
    number: Big<u64>,
    tick: Big<u64>,
    deaths_seen: Big<u64>,
    spawned: Big<u64>,
    accepted: Vec<Big<u64>>,
    refused: Vec<Big<u64>>,
    writes: Vec<RowWrite<'a>>,
    sent: Vec<Posting<'a>>,
    claims: Vec<Orphan>,
    orphans_after: Option<Big<EntityId>>,
    exits: bool,
    spaces: Vec<Big<u64>>,
    keepers: Vec<Option<Big<EntityId>>>,
    emitted: Vec<Emission>,
    journal_kept: i64,
    max_orphans: i64,
    max_mail: i64,
    max_wakes: i64,
    max_trimmed: i64,
}

impl<'a> From<&'a contract::Commit> for CommitRequest<'a> {
    fn from(commit: &'a contract::Commit) -> Self {
        let consumed = |accepted| {
            commit
                .consumed
                .iter()
                .filter(|(_, verdict)| *verdict == accepted)
                .map(|(id, _)| Big(id.0))
                .collect()
        };
        Self {
            zone: Big(commit.zone),
            number: Big(commit.number),
            tick: Big(commit.tick.0),
            deaths_seen: Big(commit.deaths_seen),
            spawned: Big(commit.last_spawn()),
            accepted: consumed(true),
            refused: consumed(false),
            writes: commit.writes.iter().map(Into::into).collect(),
            sent: commit.sent.iter().map(|(to, letter)| Posting::new(to, letter)).collect(),
            claims: commit.claims.iter().map(Into::into).collect(),
            orphans_after: commit.orphans_after.map(Big),
            exits: commit.exit,
            spaces: commit.spaces.iter().map(|space| Big(space.0)).collect(),
            keepers: commit.spaces.iter().map(|space| space.keeper().map(Big)).collect(),
            emitted: commit.emitted.iter().map(Into::into).collect(),
            journal_kept: clamp(commit.journal_kept),
            max_orphans: MAX_ORPHANS as i64,
            max_mail: MAX_MAIL as i64,
            max_wakes: MAX_WAKES as i64,
            max_trimmed: commit.max_trimmed() as i64,
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "roster")]
pub(super) struct Roster {
    live: Vec<Big<ZoneId>>,
    newest: Big<ZoneId>,
    deaths: Big<u64>,
}

impl From<Roster> for contract::Roster {
    fn from(Roster { live, newest, deaths }: Roster) -> Self {
        Self { live: plain(live), newest: newest.0, deaths: deaths.0 }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "survey")]
pub(super) struct Survey {
    roster: Roster,
    commits: Vec<Big<u64>>,
    tick: Big<u64>,
    holder: Big<u64>,
    term: Big<u64>,
    beat: Big<u64>,
}

impl From<Survey> for contract::Survey {
    fn from(Survey { roster, commits, tick, holder, term, beat }: Survey) -> Self {
        let lease = Lease { holder: holder.0, term: term.0, beat: beat.0 };
        Self { roster: roster.into(), commits: plain(commits), tick: Tick(tick.0), lease }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "delivery")]
struct Delivery {
    generation: Big<u64>,
    mail: Mail,
}

#[derive(Debug, FromSql)]
#[postgres(name = "attendance", rename_all = "lowercase")]
enum Attendance {
    Closed,
    Empty,
    Attended,
}

impl From<Attendance> for contract::Attendance {
    fn from(attendance: Attendance) -> Self {
        match attendance {
            Attendance::Closed => Self::Closed,
            Attendance::Empty => Self::Empty,
            Attendance::Attended => Self::Attended,
        }
    }
}

#[derive(Debug, FromSql)]
#[postgres(name = "commit_reply")]
pub(super) struct CommitReply {
    claimed: Vec<Entity>,
    orphans: Vec<Orphan>,
    mail: Vec<Delivery>,
    addressed: Vec<Big<ZoneId>>,
    roster: Roster,
    spaces: Vec<Attendance>,
}

impl From<CommitReply> for contract::Committed {
    fn from(CommitReply { claimed, orphans, mail, addressed, roster, spaces }: CommitReply) -> Self {
        Self {
            claimed: convert(claimed),
            orphans: convert(orphans),
            mail: mail.into_iter().map(|found| (Generation(found.generation.0), found.mail.into())).collect(),
            addressed: plain(addressed),
            roster: roster.into(),
            spaces: convert(spaces),
        }
    }
}
