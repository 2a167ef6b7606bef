//! What every store does: the requests, their replies, and the rules that tie them together.
//!
//! Each request is one transaction. It takes effect wholly or not at all, and every request is safe to
//! repeat when its outcome is unknown. A repeat of [`Request::Register`] leaves an incarnation that never
//! commits, and so is buried.

mod commit;
mod continuity;
mod journal;
mod login;
mod mail;
mod names;
mod orders;
mod strikes;
mod whole;

pub use commit::*;
pub use continuity::*;
pub use journal::*;
pub use login::*;
pub use mail::*;
pub use orders::*;
pub use strikes::*;
pub use whole::*;

use std::ops::ControlFlow;
use worldmesh_model::{Cell, EntityId, Generation, KindId, SessionNumber, Tick, ZoneId};

/// The most quarantined rows that an [`HealthReport`] names, and the most dead letters that it counts.
pub const MAX_QUARANTINED: usize = 1000;

/// The most that a request with a `limit` returns. A higher limit counts as this.
pub const MAX_PAGE: u32 = 1024;

/// A place where a world is kept.
pub trait Store: Send {
    /// Runs one request as one transaction, and blocks until it is durable. A server [stamps](WriteStamp) its writes.
    fn execute_stamped(&mut self, stamp: Option<WriteStamp>, request: &Request) -> Result<Reply, StoreError>;

    /// The same for a tool, which remembers nothing from one request to the next.
    fn execute(&mut self, request: &Request) -> Result<Reply, StoreError> {
        self.execute_stamped(None, request)
    }

    /// The time, in microseconds since 1970.
    fn unix_us(&self) -> u64 {
        crate::ids::unix_us()
    }

    /// Shows `visit` the whole world as of one moment, in bounded memory and without holding up any commit:
    /// the marker, the rows in id order, and then the mail and the dead letters, each in id order.
    fn scan(&mut self, visit: &mut dyn FnMut(ScanItem<'_>)) -> Result<(), StoreError> {
        self.dump(&mut |item| {
            visit(match &item {
                DumpItem::World(world) => ScanItem::World(world),
                DumpItem::Row(stored, _) => ScanItem::Row(stored),
                DumpItem::Mail(mail) => ScanItem::Mail(mail),
                DumpItem::DeadLetter(mail) => ScanItem::DeadLetter(mail),
                DumpItem::Receipt(_) | DumpItem::Entry(_) | DumpItem::Counters(_) => {
                    return ControlFlow::Break(());
                }
            });
            ControlFlow::Continue(())
        })
    }

    /// Like a scan, but gives all that a backup needs, and stops when `visit` says so.
    fn dump(&mut self, visit: &mut dyn FnMut(DumpItem) -> ControlFlow<()>) -> Result<(), StoreError>;

    /// Stores `world` and the rest of a dump in one transaction, in bounded memory. Gives `false`, and writes
    /// nothing, if there is a world already. An error among `items` undoes it all, and is returned.
    ///
    /// No zone is alive afterwards, and no row has an owner. Mail is posted as it would be now, so the first commit
    /// bounces what has no receiver. Two rows with one key are refused; for the rest,
    /// [`backup::import`](crate::backup::import) checks that the items are as a dump gives them.
    fn restore(&mut self, world: &WorldRecord, items: &mut DumpItems<'_>) -> Result<bool, StoreError>;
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
    /// The store has gone back in time since the stamp's epoch. The request had no effect, and its sender must drop all
    /// that it holds and read the world again.
    #[error("the store has gone back in time, so the world has a new epoch")]
    RolledBack,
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
    /// any other id, [`EntityId::OUTSIDE`], or the same one twice, is refused.
    CreateWorld(WorldRecord, Vec<Row>),
    /// Starts an incarnation, with commit number 0, that has seen every death so far. Gives
    /// [`Reply::Registered`]. Refused while there is no world, or when zone ids are used up.
    Register,
    /// Gives [`Reply::Committed`].
    Commit(Commit),
    /// Writes nothing but its stamp. Gives [`Reply::Done`].
    KeepAlive,
    /// Records a strike outside any commit, for a zone that hangs. Gives [`Reply::Done`].
    Strike(Strike),
    /// Says which build of the game is starting. If the last one was another, every row leaves quarantine and all
    /// waiting mail is tried again. Gives [`Reply::Released`].
    AnnounceBuild(u64),
    /// Gives [`Reply::ClusterState`].
    ReadClusterState,
    /// Renews the lease if `holder` has it, or takes it if it is still exactly `seen`, at the next term.
    /// Either raises its beat, so it is a real write. Otherwise nothing is written. Gives [`Reply::ClusterState`].
    RenewLease {
        /// Names one orchestrator process. 0 is refused.
        holder: u64,
        /// The lease as the caller last saw it.
        seen: Lease,
    },
    /// Marks `zone` dead if it is alive and its commit number is still `commit`. A zone that is paused or cut
    /// off in the middle of a commit must not be able to hold this up. Nor may a lock, so it can do nothing, and be
    /// asked again. Gives [`Reply::ClusterState`].
    MarkDead {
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
    /// Counts the unparked rows that have no live owner. Gives [`Reply::Unowned`].
    CountUnowned,
    /// Gives [`Reply::Health`].
    ReadHealth,
    /// Gives [`Reply::Row`] with this entity's row.
    ReadRow(EntityId),
    /// Gives [`Reply::Row`] with the row that has this key.
    ReadKeyed(String),
    /// Gives [`Reply::LoggedIn`].
    Login(Login),
    /// Takes this row, or every row, out of quarantine. One that has had a login stays parked, and any other
    /// is left for a zone to claim. It also deletes this entity's strikes, or all strikes, and if there were any, all
    /// waiting mail is tried again. Gives [`Reply::Released`].
    Release(Option<EntityId>),
    /// Replaces the world's schema and history, if its schema is `from` and no zone is alive. A zone that registers
    /// afterwards reads the new ones. Gives [`Reply::World`] with what is then stored.
    Patch {
        /// The schema that the patch was checked against.
        from: String,
        /// The next [`WorldRecord::schema`].
        schema: String,
        /// The next [`WorldRecord::history`].
        history: String,
    },
    /// Gives [`Reply::Posted`].
    PostOrder(OutsideOrder),
    /// Gives [`Reply::Journal`].
    ReadJournal {
        /// The lowest position wanted.
        from: u64,
        /// The most entries wanted.
        limit: u32,
    },
    /// Gives [`Reply::Rows`] with quarantined rows.
    ReadQuarantined {
        /// Only ids above this one.
        after: Option<EntityId>,
        /// The most rows wanted.
        limit: u32,
    },
    /// Gives [`Reply::Letters`] with dead letters.
    ReadDeadLetters {
        /// Only ids above this one.
        after: Option<MailId>,
        /// The most letters wanted.
        limit: u32,
    },
    /// Gives [`Reply::Letters`] with the mail that is waiting for one entity.
    ReadMailbox {
        /// The receiver.
        of: EntityId,
        /// The most letters wanted.
        limit: u32,
    },
    /// Deletes this row if it is quarantined. The next commit bounces its mail. Gives [`Reply::Deleted`].
    DeleteQuarantined(EntityId),
    /// Gives [`Reply::Deleted`].
    DeleteDeadLetter(MailId),
    /// Turns a dead letter back into mail, with a new id, posted at the highest committed tick. A failure writes
    /// nothing. Gives [`Reply::Redelivered`].
    Redeliver {
        /// The dead letter.
        id: MailId,
        /// Who gets it as an ordinary letter. With `None` its sender gets it as a returned one, or if the sender
        /// has no row, the entity that it bounced from gets it as an ordinary one.
        to: Option<EntityId>,
    },
}

impl Request {
    /// Whether it can write.
    pub fn writes(&self) -> bool {
        match self {
            Self::ReadWorld | Self::ReadClusterState | Self::ReadMap | Self::CountUnowned => false,
            Self::ReadHealth | Self::ReadRow(_) | Self::ReadKeyed(_) => false,
            Self::ReadJournal { .. } | Self::ReadQuarantined { .. } => false,
            Self::ReadDeadLetters { .. } | Self::ReadMailbox { .. } => false,
            Self::CreateWorld(..)
            | Self::Register
            | Self::Commit(_)
            | Self::KeepAlive
            | Self::Strike(_)
            | Self::AnnounceBuild(_)
            | Self::MarkDead { .. }
            | Self::RenewLease { .. }
            | Self::SaveMap { .. }
            | Self::Login(_)
            | Self::Release(_)
            | Self::Patch { .. }
            | Self::PostOrder(_)
            | Self::DeleteQuarantined(_)
            | Self::DeleteDeadLetter(_)
            | Self::Redeliver { .. } => true,
        }
    }
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// The stored world, if one was generated.
    World(Option<WorldRecord>),
    /// The new incarnation, a roster that includes it, and the serial after which its spawns begin.
    Registered(ZoneId, Membership, u64),
    /// The request took effect.
    Done,
    /// A commit took effect, now or earlier.
    Committed(Committed),
    /// Who is alive, and how far they have come.
    ClusterState(ClusterState),
    /// The stored cell map.
    Map(StoredMap),
    /// Whether this very request replaced the map. A repeat does not.
    Saved(bool),
    /// Rows per cell, in cell order.
    Unowned(Vec<(Cell, u32)>),
    /// What is amiss.
    Health(HealthReport),
    /// One row as it is stored, if it exists.
    Row(Option<StoredRow>),
    /// The account's avatar and its new session.
    LoggedIn(Result<Session, Denial>),
    /// How many rows left quarantine.
    Released(u64),
    /// What came of an order.
    Posted(Receipt),
    /// The first entries that were asked for.
    Journal(JournalPage),
    /// The first rows that were asked for, in id order.
    Rows(Vec<StoredRow>),
    /// The first letters that were asked for, in id order.
    Letters(Vec<Mail>),
    /// Whether this very request deleted it. A repeat does not.
    Deleted(bool),
    /// Who the letter is now waiting for. A repeat finds no letter.
    Redelivered(Result<EntityId, Undeliverable>),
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
pub struct WorldRecord {
    /// Random, so that servers of two different worlds refuse each other.
    pub id: u64,
    /// Starts at 1. A rollback or an import raises it to the time, in microseconds since 1970, so no two share one.
    pub epoch: u64,
    /// When tick 0 began, in microseconds since 1970.
    pub created_unix_us: u64,
    /// The schema and settings, as JSON.
    pub schema: String,
    /// What patches must remember of earlier schemas. It is opaque to the store, and empty at generation.
    pub history: String,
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
    /// What else its zone remembers of an avatar's client. It is opaque to the store, and may be empty.
    pub client: Vec<u8>,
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
    /// A commit of this tick or a later one unparks it. Only a parked row that has had no login and is not
    /// quarantined has one, so any unparking clears it.
    pub wakes: Option<Tick>,
}

/// Which incarnations are alive.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Membership {
    /// The live ones, in id order.
    pub live: Vec<ZoneId>,
    /// The highest id handed out.
    pub newest: ZoneId,
    /// How many have ever died.
    pub deaths: u64,
}

impl Membership {
    /// Whether `zone` is known to be dead. One that registered after this roster was read is not.
    pub fn is_dead(&self, zone: ZoneId) -> bool {
        zone <= self.newest && self.live.binary_search(&zone).is_err()
    }
}

/// The rows that should be running and are not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HealthReport {
    /// The first [`MAX_QUARANTINED`] that are in quarantine, in id order.
    pub quarantined: Vec<EntityId>,
    /// The dead zones that still own rows, in id order.
    pub unclaimed: Vec<ZoneId>,
    /// How many dead letters there are, up to [`MAX_QUARANTINED`].
    pub dead_letters: u64,
    /// The strikes against the build that was last announced, oldest first.
    pub strikes: Vec<Strike>,
}

/// What the orchestrator watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterState {
    /// Who is alive.
    pub membership: Membership,
    /// The commit number of each of `membership.live`.
    pub commits: Vec<u64>,
    /// The highest tick that any zone, dead or alive, has committed.
    pub tick: Tick,
    /// Who leads.
    pub lease: Lease,
    /// The world's epoch, or 0 if there is no world.
    pub epoch: u64,
    /// The live zones that have yet to record the death of a zone that still owns rows, in id order. Nobody can
    /// claim those rows until they have.
    pub blocking: Vec<ZoneId>,
}
