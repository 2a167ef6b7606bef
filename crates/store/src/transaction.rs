//! The table operations that `rules` needs of a store. SQLite and the store in memory each implement them.
//!
//! An implementation decides nothing. It runs alone against its tables, sees its own writes, and undoes them
//! all if the rules return an error. No call may cost more than what it returns or writes, up to a logarithm:
//! in particular, parked rows, their mail, dead letters and dead zones are never walked over.

use crate::{
    HighWaterMarks, JournalEntry, LastClient, Lease, Mail, MailId, Orphan, Row, StoreError, StoredMap,
    StoredReceipt, StoredRow, Strike, WorldRecord,
};
use std::ops::ControlFlow;
use worldmesh_model::{EntityId, Generation, SessionNumber, SpaceId, Tick, ZoneId};

/// The numbers that outlive the rows and zones they count. Each but `build` only rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub newest_zone: ZoneId,
    pub deaths: u64,
    pub tick: Tick,
    /// The highest serial of [`ZoneId::WORLD`] that a row has ever had.
    pub world_serial: u64,
    /// The highest [`MailId`] handed out.
    pub newest_mail: u64,
    /// The highest position in the journal.
    pub newest_entry: u64,
    pub strikes_version: u64,
    /// The last build that was announced, or 0.
    pub build: u64,
}

impl From<Counters> for HighWaterMarks {
    fn from(Counters { newest_zone, tick, world_serial, newest_mail, newest_entry, .. }: Counters) -> Self {
        Self { zone: newest_zone, world_serial, mail: MailId(newest_mail), position: newest_entry, tick }
    }
}

/// The fields of a [`WorldRecord`] that every write reads, without the large ones.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorldHeader {
    pub id: u64,
    pub epoch: u64,
    pub created_unix_us: u64,
}

/// Tells a store from its replicas and its restored dumps, though not from a copy of its disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// Changes when a dump is restored. It is 0 only where no identity has been recorded.
    pub lineage: u64,
    /// Rises when a replica is promoted.
    pub timeline: u64,
}

/// What a store records in order to notice a failover or a restore.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Continuity {
    /// The last identity under which it is known to have lost nothing in this epoch.
    pub identity: Identity,
    /// Since when it has been waiting for witnesses, or 0.
    pub waiting_since_unix_us: u64,
}

/// What a store remembers of a [`Stamper`](crate::Stamper).
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Witness {
    pub id: u64,
    pub epoch: u64,
    /// The number of its last write.
    pub number: u64,
    pub seen_unix_us: u64,
    /// The zone that it registered.
    pub zone: Option<ZoneId>,
    /// The last new identity under which its stamp was confirmed.
    pub confirmed_under: Identity,
}

/// One run of a zone server. It is kept after its death, so that a repeat of its exit is always answered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Zone {
    pub id: ZoneId,
    pub commit: u64,
    pub deaths_seen: u64,
    /// Its ids up to this serial have a row, or never will.
    pub spawned: u64,
    /// Which death this was, counting from 1.
    pub death: Option<u64>,
    /// Whether it died by its own last commit, and was not declared dead.
    pub exited: bool,
}

/// The columns of a row that decide who may write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ownership {
    pub owner: Option<ZoneId>,
    pub generation: Generation,
    pub parked: bool,
    pub login: SessionNumber,
}

impl Ownership {
    pub fn has_had_login(self) -> bool {
        self.login != SessionNumber(0)
    }
}

/// The client that made a row's latest login. It means nothing while there has been none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LatestLogin {
    pub token: u64,
    pub attempt: u32,
    pub since: SessionNumber,
}

/// Where a piece of mail is queued. It follows its receiver's row, so that finding a zone's mail never
/// means looking at anybody else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Its receiver is owned by this zone.
    Zone(ZoneId),
    /// Its receiver's row has no owner.
    Ownerless,
    /// Its receiver has no row.
    Rowless,
    /// It was deferred. Until a commit has it retried, it does not follow its receiver's row.
    Waiting,
}

impl Route {
    pub fn to(owner: Option<ZoneId>) -> Self {
        owner.map_or(Self::Ownerless, Self::Zone)
    }
}

/// An open transaction on a store's tables.
pub(crate) trait Transaction {
    /// A rejection by the rules, or a failure of the storage.
    type Error: From<StoreError>;

    fn world(&self) -> Result<Option<WorldRecord>, Self::Error>;
    /// Inserts or replaces.
    fn put_world(&mut self, world: &WorldRecord) -> Result<(), Self::Error>;
    fn header(&self) -> Result<Option<WorldHeader>, Self::Error>;
    /// The store's clock, in microseconds since 1970.
    fn now(&self) -> u64;
    /// The store's present identity, which may differ from the recorded one.
    fn identity(&self) -> Identity;
    fn continuity(&self) -> Result<Continuity, Self::Error>;
    fn set_continuity(&mut self, continuity: Continuity) -> Result<(), Self::Error>;
    fn witness(&self, id: u64) -> Result<Option<Witness>, Self::Error>;
    /// The witnesses of one epoch. It reads the whole table, so it is for rare occasions.
    fn witnesses(&self, epoch: u64) -> Result<Vec<Witness>, Self::Error>;
    /// Inserts or replaces.
    fn put_witness(&mut self, witness: Witness) -> Result<(), Self::Error>;

    /// Oldest first.
    fn strikes(&self) -> Result<Vec<Strike>, Self::Error>;
    fn set_strikes(&mut self, strikes: Vec<Strike>) -> Result<(), Self::Error>;
    fn counters(&self) -> Result<Counters, Self::Error>;
    fn set_counters(&mut self, counters: Counters) -> Result<(), Self::Error>;
    fn lease(&self) -> Result<Lease, Self::Error>;
    fn set_lease(&mut self, lease: Lease) -> Result<(), Self::Error>;
    fn map(&self) -> Result<StoredMap, Self::Error>;
    /// Replaces the map if its version is one less than this one's, and says if it did.
    fn advance_map(&mut self, map: &StoredMap) -> Result<bool, Self::Error>;

    fn zone(&self, id: ZoneId) -> Result<Option<Zone>, Self::Error>;
    /// In id order.
    fn live_zones(&self) -> Result<Vec<Zone>, Self::Error>;
    /// Inserts or replaces a zone, leaving its claimed ids as they are.
    fn put_zone(&mut self, zone: Zone) -> Result<(), Self::Error>;
    /// The fence: raises the zone's commit number by one if it is alive and at `from`, and says if it did.
    fn advance_commit(&mut self, zone: ZoneId, from: u64) -> Result<bool, Self::Error>;
    /// What the zone's last commit claimed. The rows cannot tell: a claim that failed because the zone had
    /// the row already leaves it looking just like one that succeeded.
    fn claimed(&self, zone: ZoneId) -> Result<Vec<EntityId>, Self::Error>;
    fn set_claimed(&mut self, zone: ZoneId, ids: Vec<EntityId>) -> Result<(), Self::Error>;

    /// Whether somebody else has the row locked. Only the simulator's store has such locks, and so skips rows.
    fn is_locked(&self, _: EntityId) -> bool {
        false
    }
    /// What the zone's last commit skipped.
    fn skipped(&self, _: ZoneId) -> Vec<EntityId> {
        Vec::new()
    }
    fn set_skipped(&mut self, _: ZoneId, _: Vec<EntityId>) {}

    fn row(&self, id: EntityId) -> Result<Option<StoredRow>, Self::Error>;
    fn ownership(&self, id: EntityId) -> Result<Option<Ownership>, Self::Error>;
    fn keyed(&self, key: &str) -> Result<Option<(EntityId, Ownership)>, Self::Error>;
    /// Inserts an unparked row that has had no login, unless its id is taken, and says if it did.
    fn insert(&mut self, row: &Row, owner: Option<ZoneId>, key: Option<&str>) -> Result<bool, Self::Error>;
    /// Inserts a row as it is, but with no owner, unless its id or key is taken, and says if it did.
    fn insert_restored(&mut self, stored: StoredRow, client: LastClient) -> Result<bool, Self::Error>;
    /// Replaces what an owner writes of an existing row.
    fn replace(&mut self, row: &Row) -> Result<(), Self::Error>;
    /// Replaces the ownership of an existing row, and clears its time to wake.
    fn set_ownership(&mut self, id: EntityId, ownership: Ownership) -> Result<(), Self::Error>;
    fn delete(&mut self, id: EntityId) -> Result<(), Self::Error>;
    /// The row must exist.
    fn latest_login(&self, id: EntityId) -> Result<LatestLogin, Self::Error>;
    fn set_latest_login(&mut self, id: EntityId, client: LatestLogin) -> Result<(), Self::Error>;
    fn is_quarantined(&self, id: EntityId) -> Result<bool, Self::Error>;
    /// The first `limit` quarantined rows above `after`, in id order.
    fn quarantined(&self, after: Option<EntityId>, limit: usize) -> Result<Vec<EntityId>, Self::Error>;
    fn set_quarantine(&mut self, id: EntityId, cause: Option<&str>) -> Result<(), Self::Error>;
    fn set_wakes(&mut self, id: EntityId, tick: Tick) -> Result<(), Self::Error>;
    /// The first `limit` rows that wake by `tick`, in order of that time and then of id.
    fn waking(&self, tick: Tick, limit: usize) -> Result<Vec<EntityId>, Self::Error>;
    /// Whether an unparked row that has had a login is in `space`, which is not the open world.
    fn is_occupied(&self, space: SpaceId) -> Result<bool, Self::Error>;

    /// The lowest zone above `after` that owns a row.
    fn next_owner(&self, after: ZoneId) -> Result<Option<ZoneId>, Self::Error>;
    /// Visits the unparked rows of `owner` above `after`, in id order, until told to stop.
    fn visit_owned(
        &self,
        owner: Option<ZoneId>,
        after: Option<EntityId>,
        visit: impl FnMut(Orphan) -> ControlFlow<()>,
    ) -> Result<(), Self::Error>;

    fn insert_mail(&mut self, mail: Mail, route: Route) -> Result<(), Self::Error>;
    /// Deletes a piece of mail, and returns it.
    fn take_mail(&mut self, id: MailId) -> Result<Option<(Mail, Route)>, Self::Error>;
    /// Sets the route of the mail for `to` that is not waiting, and says if there is any.
    fn reroute(&mut self, to: EntityId, route: Route) -> Result<bool, Self::Error>;
    /// The [`Route::Waiting`] mail for `to`, or for anybody, in order of receiver and then of id.
    fn waiting_mail(&self, to: Option<EntityId>) -> Result<Vec<Mail>, Self::Error>;
    /// The first `limit` pieces of mail that are routed to `zone`, in id order.
    fn inbox(&self, zone: ZoneId, limit: usize) -> Result<Vec<Mail>, Self::Error>;
    /// The receiver and id of the first [`Route::Rowless`] mail, in that order, for an entity above `after`.
    fn next_rowless(&self, after: Option<EntityId>) -> Result<Option<(EntityId, MailId)>, Self::Error>;
    /// The first `limit` pieces of mail for `to`, in id order.
    fn mailbox(&self, to: EntityId, limit: usize) -> Result<Vec<Mail>, Self::Error>;

    fn insert_dead_letter(&mut self, mail: Mail) -> Result<(), Self::Error>;
    fn dead_letter(&self, id: MailId) -> Result<Option<Mail>, Self::Error>;
    /// The first `limit` dead letters above `after`, in id order.
    fn dead_letters(&self, after: Option<MailId>, limit: usize) -> Result<Vec<Mail>, Self::Error>;
    /// Returns whether it existed.
    fn delete_dead_letter(&mut self, id: MailId) -> Result<bool, Self::Error>;

    fn receipt(&self, key: &str) -> Result<Option<StoredReceipt>, Self::Error>;
    /// Inserts or replaces.
    fn put_receipt(&mut self, receipt: StoredReceipt) -> Result<(), Self::Error>;
    /// The first `limit` receipts from before `unix_s`, in order of time and then of key.
    fn receipts_before(&self, unix_s: u64, limit: usize) -> Result<Vec<StoredReceipt>, Self::Error>;
    fn delete_receipt(&mut self, key: &str) -> Result<(), Self::Error>;

    fn insert_entry(&mut self, entry: JournalEntry) -> Result<(), Self::Error>;
    /// The first `limit` entries at or above `from`.
    fn entries(&self, from: u64, limit: usize) -> Result<Vec<JournalEntry>, Self::Error>;
    /// Deletes the first `limit` entries below `position`.
    fn trim_journal(&mut self, position: u64, limit: usize) -> Result<(), Self::Error>;
}
