//! What every store does: the requests, their replies, and the rules that tie them together.
//!
//! Each request is one transaction. It takes effect wholly or not at all, and every request but
//! [`Request::Register`] and [`Request::Login`] is safe to repeat when its outcome is unknown. Repeating
//! those two only wastes a number.

use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, Tick, ZoneId};

/// The most orphans that one commit reports.
pub const MAX_ORPHANS: usize = 4096;

/// An avatar's key is this, then its account's name.
pub const ACCOUNT_KEY_PREFIX: &str = "account:";

/// A place where a world is kept.
pub trait Store: Send {
    /// Runs one request as one transaction, and blocks until it is durable.
    fn execute(&mut self, request: &Request) -> Result<Reply, StoreError>;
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
    /// Marks `zone` dead if it is alive and its commit number is still `commit`. Gives [`Reply::Survey`].
    Bury {
        /// The silent zone.
        zone: ZoneId,
        /// The number at which it fell silent.
        commit: u64,
    },
    /// Counts the unparked rows that have no live owner. Gives [`Reply::Census`].
    Census,
    /// Raises the [`StoredRow::login`] of the row with this key and unparks it. If there is none, inserts an
    /// ownerless row with login and session 1, the next unused id of [`ZoneId::WORLD`], and defaults for all
    /// but `seed`: kind 0, generation 0, the origin's cell and empty state. Gives [`Reply::LoggedIn`].
    /// Refused while there is no world.
    Login {
        /// The avatar's unique key.
        key: String,
        /// The seed for a new avatar.
        seed: u64,
    },
    /// Reads up to `limit` rows with ids above `after`, in id order. Gives [`Reply::Rows`].
    ReadRows {
        /// Where the previous page ended.
        after: Option<EntityId>,
        /// The page size.
        limit: usize,
    },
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
    /// Rows per cell, in cell order.
    Census(Vec<(Cell, u32)>),
    /// The account's avatar and its new session.
    LoggedIn(EntityId, SessionNumber),
    /// A page of rows.
    Rows(Vec<StoredRow>),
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
    /// Its components in the tagged form. Empty for an avatar whose first-login hook has not run.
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
    /// Replaces a held row and gives it up. It is parked unless a login later than `session` has happened,
    /// in which case it is left for a zone to claim.
    Park(Row),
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
    /// In id order, at most one for each entity, or the commit is refused.
    pub writes: Vec<Write>,
    /// Rows to take, after the writes. Each succeeds if the row is unparked, still has this owner and
    /// generation, and is either an [`Orphan`] or the zone's own, which takes back a handoff whose receiver
    /// died. The zone becomes its owner at [`Generation::claimed`]. One that fails is skipped.
    pub claims: Vec<Orphan>,
    /// Report orphans with ids above this one.
    pub orphans_after: Option<EntityId>,
    /// Marks the zone dead, as the last step.
    pub exit: bool,
}

/// The reply to a [`Commit`], as of its end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Committed {
    /// The rows of the claims that succeeded, in the claims' order.
    pub claimed: Vec<StoredRow>,
    /// Up to [`MAX_ORPHANS`] orphans, in id order.
    pub orphans: Vec<Orphan>,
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

/// What the orchestrator watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// Who is alive.
    pub roster: Roster,
    /// The commit number of each of `roster.live`.
    pub commits: Vec<u64>,
    /// The highest tick that any zone, dead or alive, has committed.
    pub tick: Tick,
}
