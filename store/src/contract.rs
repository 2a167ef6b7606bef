//! What every store does: the requests, their replies, and the rules that tie them together.
//!
//! Each request is one transaction. It takes effect wholly or not at all, and every request is safe to
//! repeat when its outcome is unknown. A repeat of [`Request::Register`] leaves an incarnation that never
//! commits, and so is buried.

mod mail;

pub use mail::{Address, Letter, MAX_MAIL, Mail, MailId, SPAWN_WITHIN_TICKS};

use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, Tick, ZoneId};

/// The most orphans that one commit reports.
pub const MAX_ORPHANS: usize = 4096;

/// The most quarantined rows that an [`Inspection`] names.
pub const MAX_QUARANTINED: usize = 1000;

/// An avatar's key is this, then its account's name.
pub const ACCOUNT_KEY_PREFIX: &str = "account:";

/// A place where a world is kept.
pub trait Store: Send {
    /// Runs one request as one transaction, and blocks until it is durable.
    fn execute(&mut self, request: &Request) -> Result<Reply, StoreError>;

    /// Shows `visit` the whole world as of one moment, in bounded memory and without holding up any commit:
    /// the marker, the rows in id order, and then the mail and the dead letters, each in id order.
    fn scan(&mut self, visit: &mut dyn FnMut(Record<'_>)) -> Result<(), StoreError>;
}

/// One thing in a [`Store::scan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// The marker. A store with no world has no records.
    World(&'a World),
    /// An entity.
    Row(&'a StoredRow),
    /// A message that is waiting for its receiver.
    Mail(&'a Mail),
    /// A message that came back and was refused, or had nobody to come back to. It is never delivered.
    DeadLetter(&'a Mail),
}

/// Why a request had no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The store could not be reached or written. The request may have taken effect; a retry can work.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The zone is marked dead. Nothing was written, and no retry can work.
    #[error("zone {0} was declared dead, so it may no longer write to the store")]
    Fenced(ZoneId),
    /// The request contradicts what is stored. Nothing was written, and no retry can work.
    #[error("the store refused: {0}")]
    Refused(String),
}

/// One transaction.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Gives [`Reply::World`].
    ReadWorld,
    /// Stores the world and all its rows, ownerless, unless there is a world already. Gives
    /// [`Reply::World`] with whichever world is then stored. The rows' ids are issued by [`ZoneId::WORLD`];
    /// any other id, or the same one twice, is refused.
    CreateWorld(World, Vec<Row>),
    /// Starts an incarnation, with commit number 0, that has seen every death so far. Gives
    /// [`Reply::Registered`]. Refused while there is no world, or when zone ids are used up.
    Register,
    /// Gives [`Reply::Committed`].
    Commit(Commit),
    /// Gives [`Reply::Survey`].
    Survey,
    /// Renews the lease if `holder` has it, or takes it if it is still exactly `seen`, at the next term.
    /// Either raises its beat, so it is a real write. Otherwise nothing is written. Gives [`Reply::Survey`].
    Lead {
        /// Names one orchestrator process. 0 is refused.
        holder: u64,
        /// The lease as the caller last saw it.
        seen: Lease,
    },
    /// Marks `zone` dead if it is alive and its commit number is still `commit`. A zone that is paused or cut
    /// off in the middle of a commit must not be able to hold this up. Gives [`Reply::Survey`].
    Bury {
        /// The silent zone.
        zone: ZoneId,
        /// The number at which it fell silent.
        commit: u64,
    },
    /// Gives [`Reply::Map`].
    ReadMap,
    /// Replaces the cell map, if `holder` has the lease and the stored map's version is one less than this
    /// one's. Gives [`Reply::Saved`].
    SaveMap {
        /// The orchestrator, as it is named in the lease.
        holder: u64,
        /// The next map.
        map: StoredMap,
    },
    /// Counts the unparked rows that have no live owner. Gives [`Reply::Census`].
    Census,
    /// Gives [`Reply::Inspection`].
    Inspect,
    /// Gives [`Reply::Row`] with this entity's row.
    ReadRow(EntityId),
    /// Gives [`Reply::Row`] with the row that has this key.
    ReadKeyed(String),
    /// Gives [`Reply::LoggedIn`].
    Login(Login),
    /// Takes this row, or every row, out of quarantine. One that has had a login stays parked, and any other
    /// is left for a zone to claim. Gives [`Reply::Released`].
    Release(Option<EntityId>),
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// The stored world, if one was generated.
    World(Option<World>),
    /// The new incarnation, and a roster that includes it.
    Registered(ZoneId, Roster),
    /// A commit took effect, now or earlier.
    Committed(Committed),
    /// Who is alive, and how far they have come.
    Survey(Survey),
    /// The stored cell map.
    Map(StoredMap),
    /// Whether this very request replaced the map. A repeat does not.
    Saved(bool),
    /// Rows per cell, in cell order.
    Census(Vec<(Cell, u32)>),
    /// What is amiss.
    Inspection(Inspection),
    /// One row as it is stored, if it exists.
    Row(Option<StoredRow>),
    /// The account's avatar and its new session.
    LoggedIn(Result<Session, Denial>),
    /// How many rows left quarantine.
    Released(u64),
}

/// Starts a session for the avatar with this key, and unparks it.
///
/// | The row's last login | Outcome |
/// |---|---|
/// | The row is quarantined | [`Denial::Quarantined`] |
/// | Another `token`, and not `resume` | The session number rises by one, and `since` becomes it |
/// | Another `token`, and `resume` | [`Denial::Replaced`] |
/// | This `token`, at a lower `attempt` | The session number rises by one, and `since` stays |
/// | This `token` and `attempt` | A repeat: the same session, and the row is unparked |
/// | This `token`, at a higher `attempt` | [`Denial::Replaced`] |
///
/// A denial writes nothing. If there is no row, `resume` is [`Denial::Replaced`], and otherwise an *empty
/// row* is inserted with session 1: it has no owner, the next unused id of [`ZoneId::WORLD`], this seed, kind
/// 0, generation 0, the origin's cell and no state. Refused while there is no world.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// The avatar's unique key.
    pub key: String,
    /// The seed for a new avatar.
    pub seed: u64,
    /// Random, and the same for all the connections of one client.
    pub token: u64,
    /// Counts that client's connections.
    pub attempt: u32,
    /// Whether the client has had a session, and wants to carry on from it.
    pub resume: bool,
}

/// A login that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// The account's avatar.
    pub avatar: EntityId,
    /// This session, which ends all earlier ones.
    pub number: SessionNumber,
    /// This client's first session. Inputs are numbered from its start.
    pub since: SessionNumber,
}

/// Why a login can never succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// A later login has the account.
    Replaced,
    /// The avatar is quarantined.
    Quarantined,
}

/// Who leads among the orchestrators. It has no expiry: a standby times the beats on its own clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    /// The leader, or 0 if there has never been one.
    pub holder: u64,
    /// How many times it was taken.
    pub term: u64,
    /// How many times it was taken or renewed.
    pub beat: u64,
}

/// The cell map, which only orchestrators read. A world starts with an empty one at version 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredMap {
    /// How many times it was replaced.
    pub version: u64,
    /// Its contents.
    pub bytes: Vec<u8>,
}

/// The marker that world generation leaves, with what servers without game code need to know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct World {
    /// Random, so that servers of two different worlds refuse each other.
    pub id: u64,
    /// Starts at 1. A restore from a backup raises it.
    pub epoch: u32,
    /// When tick 0 began, in microseconds since 1970.
    pub created_unix_us: u64,
    /// The schema and settings, as JSON.
    pub schema: String,
}

/// What a zone writes about an entity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The entity.
    pub id: EntityId,
    /// Its kind.
    pub kind: KindId,
    /// The generation at which its owner runs it.
    pub generation: Generation,
    /// Where it is.
    pub cell: Cell,
    /// The root of its randomness.
    pub seed: u64,
    /// The session that its owner obeys, or 0 if it is no avatar.
    pub session: SessionNumber,
    /// The last input of `session` that was applied.
    pub last_input: u32,
    /// Its components in the tagged form. Empty until the game's hook has filled a new keyed row.
    pub state: Vec<u8>,
}

/// A row, with the columns that only the store writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRow {
    /// What its owner last wrote.
    pub row: Row,
    /// The zone that last committed or claimed it.
    pub owner: Option<ZoneId>,
    /// A parked entity is in the store only, and has no owner.
    pub parked: bool,
    /// Its unique key, if it has one.
    pub key: Option<String>,
    /// The session of the latest login, or 0 if there was none.
    pub login: SessionNumber,
    /// The [`Session::since`] of that login, or 0.
    pub since: SessionNumber,
    /// Why it is quarantined. Such a row is parked, and neither a login nor mail unparks it.
    pub quarantine: Option<String>,
}

/// One change in a commit.
///
/// A zone *holds* a row if the store has it unparked, either with this owner and the given generation, or
/// one generation earlier with some other owner, which is a handoff being committed. Writing a row that the
/// zone does not hold refuses the whole commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// A spawn. The id must be new: one that a row has refuses the whole commit.
    Insert(Row),
    /// Replaces a held row, and makes the zone its owner.
    Update(Row),
    /// Replaces a held row and gives it up. It is parked, unless it has had a login later than `session`,
    /// or has had none and mail is waiting for it. Then it is left for a zone to claim.
    Park(Row),
    /// Replaces a held row, gives it up, and parks it in quarantine with this cause. Its mail waits.
    Quarantine(Row, String),
    /// Deletes a held row.
    Delete(EntityId, Generation),
    /// Replaces the row of an entity that was handed off, if the store still has it with this owner and
    /// generation, and otherwise does nothing. A zone that exits saves what is in transit this way.
    Bequeath(Row),
}

impl Write {
    /// The entity that is written.
    pub fn id(&self) -> EntityId {
        match self {
            Self::Insert(row) | Self::Update(row) | Self::Park(row) | Self::Bequeath(row) => row.id,
            Self::Quarantine(row, _) => row.id,
            Self::Delete(id, _) => *id,
        }
    }
}

/// An unparked row that may be claimed: it has no owner, or its owner is dead and every live zone has
/// recorded that death in a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orphan {
    /// The entity.
    pub id: EntityId,
    /// Its dead owner, if it has one.
    pub owner: Option<ZoneId>,
    /// Its stored generation.
    pub generation: Generation,
    /// Its stored cell.
    pub cell: Cell,
    /// Whether it has had a login. A claim ignores this.
    pub avatar: bool,
}

/// Everything that a zone has to save, up to the end of a tick.
///
/// It takes effect if the zone is alive and its stored commit number is `number - 1`. If the stored number
/// is `number`, this is a repeat: nothing is written, and the reply names the same claimed rows, as they are
/// now stored. That holds for a repeat of an `exit` too, although the zone is dead by then. Any other commit
/// of a dead or unknown zone is [`StoreError::Fenced`], even a repeat from one that was buried meanwhile, and
/// any other number is [`StoreError::Refused`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// The committing zone.
    pub zone: ZoneId,
    /// Counts from 1.
    pub number: u64,
    /// The last tick that it covers.
    pub tick: Tick,
    /// The [`Roster::deaths`] that the zone has acted on: it adopts nothing more from those zones, and
    /// all that it did adopt is in this commit or an earlier one. Recorded before claims are judged.
    /// The record never falls, and more deaths than there have been are refused.
    pub deaths_seen: u64,
    /// The serial of the last entity that the zone has spawned. Those of its spawns that have no row after
    /// this commit never will. The record never falls, nor stays below an id of its own that it inserts.
    pub spawned: u64,
    /// The mail that was delivered, in the order of delivery, and whether each was accepted. It is deleted
    /// before the writes, and what was not accepted [bounces](Mail). The commit is refused if any of it does
    /// not exist, or is for a row that this zone does not own.
    pub consumed: Vec<(MailId, bool)>,
    /// In id order, at most one for each entity, or the commit is refused.
    pub writes: Vec<Write>,
    /// New mail, in the order in which it was sent. It is posted after the writes.
    pub sent: Vec<(Address, Letter)>,
    /// Rows to take, after the mail. Each succeeds if the row is unparked, still has this owner and
    /// generation, and is either an [`Orphan`] or the zone's own, which takes back a handoff whose receiver
    /// died. The zone becomes its owner at [`Generation::claimed`]. One that fails is skipped.
    pub claims: Vec<Orphan>,
    /// Report orphans with ids above this one.
    pub orphans_after: Option<EntityId>,
    /// Marks the zone dead, after the claims. Mail that was waiting for its spawns bounces in this commit.
    pub exit: bool,
}

impl Commit {
    /// The serial up to which this commit settles the zone's spawns.
    pub(crate) fn last_spawn(&self) -> u64 {
        let inserted = self.writes.iter().filter(|write| matches!(write, Write::Insert(_))).map(Write::id);
        let own = inserted.filter(|id| id.issuer() == self.zone).map(EntityId::serial);
        own.fold(self.spawned.min(EntityId::MAX_SERIAL), u64::max)
    }
}

/// The reply to a [`Commit`], as of its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// The rows of the claims that succeeded, in the claims' order.
    pub claimed: Vec<StoredRow>,
    /// Up to [`MAX_ORPHANS`] orphans, in id order.
    pub orphans: Vec<Orphan>,
    /// The first [`MAX_MAIL`] pieces of mail for the rows that the zone owns, in id order, each with its
    /// row's generation.
    pub mail: Vec<(Generation, Mail)>,
    /// The other zones that own rows to which this commit posted or bounced mail, in id order. It is a hint,
    /// and empty in a repeat.
    pub addressed: Vec<ZoneId>,
    /// Who is alive.
    pub roster: Roster,
}

/// Which incarnations are alive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roster {
    /// The live ones, in id order.
    pub live: Vec<ZoneId>,
    /// The highest id handed out.
    pub newest: ZoneId,
    /// How many have ever died.
    pub deaths: u64,
}

impl Roster {
    /// Whether `zone` is known to be dead. One that registered after this roster was read is not.
    pub fn is_dead(&self, zone: ZoneId) -> bool {
        zone <= self.newest && self.live.binary_search(&zone).is_err()
    }
}

/// The rows that should be running and are not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    /// The first [`MAX_QUARANTINED`] that are in quarantine, in id order.
    pub quarantined: Vec<EntityId>,
    /// The dead zones that still own rows, in id order.
    pub unclaimed: Vec<ZoneId>,
}

/// What the orchestrator watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// Who is alive.
    pub roster: Roster,
    /// The commit number of each of `roster.live`.
    pub commits: Vec<u64>,
    /// The highest tick that any zone, dead or alive, has committed.
    pub tick: Tick,
    /// Who leads.
    pub lease: Lease,
}
