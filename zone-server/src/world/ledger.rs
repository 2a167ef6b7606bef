//! What the store has yet to be told, and so which entities are clean.
//!
//! One commit is in flight at a time. Everything urgent goes in the next one, which makes each commit a
//! consistent cut at the end of a tick. Loose changes wait for their entity's turn, and never make it
//! unclean while they wait: a handoff carries them, and the receiver saves them.

use std::collections::{BTreeMap, VecDeque};
use worldmesh_model::{EntityId, Generation, Settings, Tick, ZoneId};
use worldmesh_replication::feed::Identity;
use worldmesh_store::{MailId, Row, Write};

// With up to 0.1 s more until a routine commit, these save avatars within 1 s and the rest within 5 s.
const AVATAR_PERIOD_S: f64 = 0.8;
const LOOSE_PERIOD_S: f64 = 4.8;
/// The most loose saves in one commit. The rest wait, so a slow store delays them first.
const MAX_LOOSE_PER_COMMIT: usize = 4096;
/// How many times as long the periods are in an overloaded zone.
const SHED_PERIODS: u64 = 4;
/// Entities with neighbouring ids take their turns together, since their rows share pages.
const IDS_PER_TURN: u64 = 32;

/// How an entity came to this zone.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    Spawn,
    Handoff(ZoneId),
    Claim,
    /// A claim of an empty row, which a hook has filled.
    Filled,
}

/// A handoff whose sender must be told once it is committed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settlement {
    pub(crate) sender: ZoneId,
    pub(crate) id: EntityId,
    pub(crate) generation: Generation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RowState {
    Transient,
    Missing,
    /// It exists, or will once the commit in flight is answered.
    Present,
}

/// One entity's standing with the store.
#[derive(Clone, Copy, Debug)]
pub(super) struct Standing {
    row: RowState,
    urgent: bool,
    loose: bool,
    /// Whether it has a turn coming. It never has two, however many commits it is in meanwhile.
    queued: bool,
    /// The low bits of the last commit that it was in.
    commit: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// For avatars, and for the rest.
    periods: [u64; 2],
    /// Whether loose saves are being shed.
    pub(crate) shedding: bool,
    begun: u64,
    answered: u64,
    urgent: Vec<EntityId>,
    /// Loose changes, by the tick of their turn.
    turns: BTreeMap<Tick, Vec<EntityId>>,
    due: VecDeque<EntityId>,
    /// The last writes of entities that have left the world.
    endings: Vec<Write>,
    /// Those that need the row which the next commit inserts.
    later_endings: Vec<Write>,
    /// Mail that was delivered since the last commit began, and whether it was accepted.
    pub(crate) consumed: Vec<(MailId, worldmesh_store::Verdict)>,
    unsettled: Vec<Settlement>,
    settling: Vec<Settlement>,
}

impl Ledger {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            periods: [AVATAR_PERIOD_S, LOOSE_PERIOD_S].map(|period| settings.ticks(period)),
            ..Self::default()
        }
    }

    pub(super) fn open(&mut self, identity: &Identity, stored: bool, origin: Origin) -> Standing {
        let row = match origin {
            _ if !stored => RowState::Transient,
            Origin::Spawn => RowState::Missing,
            _ => RowState::Present,
        };
        let mut standing = Standing { row, urgent: false, loose: false, queued: false, commit: 0 };
        if stored && !matches!(origin, Origin::Claim) {
            self.save_now(identity.id, &mut standing);
        }
        if let (Origin::Handoff(sender), true) = (origin, stored) {
            self.unsettled.push(Settlement { sender, id: identity.id, generation: identity.generation });
        }
        standing
    }

    pub(super) fn save_now(&mut self, id: EntityId, standing: &mut Standing) {
        if !std::mem::replace(&mut standing.urgent, true) {
            self.urgent.push(id);
        }
    }

    #[inline]
    pub(super) fn save_soon(&mut self, id: EntityId, standing: &mut Standing, avatar: bool, tick: Tick) {
        standing.loose = true;
        if !std::mem::replace(&mut standing.queued, true) {
            let period = self.periods[usize::from(!avatar)] * if self.shedding { SHED_PERIODS } else { 1 };
            let wait = (id.to_bits() / IDS_PER_TURN % period + period - tick.0 % period) % period;
            self.turns.entry(tick + wait).or_default().push(id);
        }
    }

    pub(super) fn delete(&mut self, identity: &Identity, standing: &Standing) {
        if standing.row == RowState::Present {
            self.endings.push(Write::Delete(identity.id, identity.generation));
        }
    }

    /// Saves the row of an entity that has left the world, with `write`. A transient one is simply gone.
    pub(super) fn put_away(&mut self, row: Row, standing: &Standing, write: impl FnOnce(Row) -> Write) {
        match standing.row {
            RowState::Transient => {}
            RowState::Present => self.endings.push(write(row)),
            RowState::Missing => {
                self.endings.push(Write::Insert(row.clone()));
                self.later_endings.push(write(row));
            }
        }
    }

    /// Quarantines a claimed row that never entered the world.
    pub(crate) fn set_aside(&mut self, row: Row, cause: String) {
        self.endings.push(Write::Quarantine(row, cause));
    }

    /// Deletes a claimed row that never entered the world.
    pub(crate) fn discard(&mut self, row: &Row) {
        self.endings.push(Write::Delete(row.id, row.generation));
    }

    /// How many entities await a commit, whether or not they still exist.
    pub(super) fn backlog(&self) -> usize {
        self.urgent.len() + self.endings.len()
    }

    /// How many loose saves have had their turn, and did not fit in a commit.
    pub(crate) fn overdue(&self) -> usize {
        self.due.len()
    }

    pub(super) fn is_clean(&self, standing: &Standing) -> bool {
        !standing.urgent && (self.begun == self.answered || standing.commit != self.begun as u32)
    }

    /// Whether anything awaits a commit, other than loose changes that can wait for a routine one.
    pub(crate) fn is_pressing(&self) -> bool {
        !(self.urgent.is_empty() && self.endings.is_empty() && self.due.is_empty())
    }

    /// The number of the last commit that was begun.
    pub(crate) fn number(&self) -> u64 {
        self.begun
    }

    /// The number of the last commit that took effect.
    pub(super) fn answered(&self) -> u64 {
        self.answered
    }

    /// Starts the next commit: the entities that may belong in it, each with whether this is its turn, and the
    /// writes for those that are gone.
    pub(super) fn begin_commit(
        &mut self,
        tick: Tick,
        everything: bool,
    ) -> (Vec<(EntityId, bool)>, Vec<Write>) {
        assert_eq!(self.begun, self.answered, "one commit is in flight at a time");
        self.begun += 1;
        self.settling = std::mem::take(&mut self.unsettled);
        while let Some(turn) = self.turns.first_entry().filter(|turn| everything || *turn.key() <= tick) {
            self.due.extend(turn.remove());
        }
        let loose = if everything { self.due.len() } else { self.due.len().min(MAX_LOOSE_PER_COMMIT) };
        let endings = std::mem::replace(&mut self.endings, std::mem::take(&mut self.later_endings));
        let (urgent, due) =
            (self.urgent.drain(..).map(|id| (id, false)), self.due.drain(..loose).map(|id| (id, true)));
        (urgent.chain(due).collect(), endings)
    }

    /// Puts an entity in the commit that was begun, if it has anything to save, and says how to write it.
    pub(super) fn include(&self, standing: &mut Standing, in_turn: bool) -> Option<fn(Row) -> Write> {
        standing.queued &= !in_turn;
        let write = if standing.row == RowState::Missing { Write::Insert } else { Write::Update };
        (standing.urgent || standing.loose).then(|| {
            *standing = Standing {
                row: RowState::Present,
                urgent: false,
                loose: false,
                commit: self.begun as u32,
                ..*standing
            };
            write
        })
    }

    /// The commit in flight took effect. Returns the handoffs that it settled.
    pub(crate) fn committed(&mut self) -> Vec<Settlement> {
        self.answered = self.begun;
        std::mem::take(&mut self.settling)
    }
}
