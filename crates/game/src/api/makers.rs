//! What a game's hooks are given when they make a new world, avatar, keyed entity or instance.
//!
//! An instance is its *keeper*, a keyed entity. The space is open for exactly as long as the store has the keeper's
//! row, so two zones cannot open one name twice, and no crash leaves a space half made or half gone.

use std::ops::Range;
use worldmesh_model::{EntityId, Kind, KindId, Rng, SpaceId, ZoneId};

/// The most entities in a template. They are all made in one tick, and saved in one commit.
pub(crate) const MAX_TEMPLATE: usize = 1 << 16;

pub(super) type Generate = dyn Fn(&mut Generator) + Send + Sync;
pub(super) type MakeAvatar = dyn Fn(&mut FirstLogin<'_>) -> Vec<u64> + Send + Sync;
pub(super) type MakeKeyed = dyn Fn(&mut NewKey<'_>) -> Vec<u64> + Send + Sync;
pub(super) type MakeInstance = dyn Fn(&mut NewInstance<'_>) -> Vec<u64> + Send + Sync;

/// How the instances of one template are run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instancing {
    pub(crate) pinned: bool,
    pub(crate) empty_s: f64,
}

impl Instancing {
    /// One zone runs the whole of each, so it has no borders. The balancer moves it only as a whole.
    pub fn pinned() -> Self {
        Self { pinned: true, empty_s: 30.0 }
    }

    /// Zones share its cells, as they do those of the open world.
    pub fn spread() -> Self {
        Self { pinned: false, ..Self::pinned() }
    }

    /// How long it stays open with no player in it and no mail for its keeper. The default is 30 s, and
    /// `f64::INFINITY` leaves it open until its keeper despawns.
    pub fn closes_after(self, seconds: f64) -> Self {
        Self { empty_s: seconds, ..self }
    }
}

/// A name that has no instance yet.
#[non_exhaustive]
pub struct NewInstance<'a> {
    /// The name, as the message's sender gave it.
    pub name: &'a str,
    /// The id that its keeper will have.
    pub id: EntityId,
    /// The space that is being opened.
    pub space: SpaceId,
    /// Differs from name to name.
    pub rng: Rng,
    /// The zone that makes it.
    pub(super) zone: ZoneId,
    /// The serial of the last entity that the zone has spawned.
    pub(super) serial: u64,
    pub(super) spawned: Vec<(EntityId, KindId, Vec<u64>)>,
}

impl NewInstance<'_> {
    /// Puts an entity in the new space. There is room for 65,536.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        assert!(self.spawned.len() < MAX_TEMPLATE, "a template can spawn at most {MAX_TEMPLATE} entities");
        self.serial += 1;
        let id = EntityId::new(self.zone, self.serial);
        self.spawned.push((id, K::ID, entity.words()));
        id
    }
}

/// A new world being filled.
pub struct Generator {
    /// Differs from world to world.
    pub rng: Rng,
    /// Each entity's kind, and where its words are. One block is given back to the system when it is freed, which
    /// the pieces of a large world would not be.
    spawned: Vec<(KindId, Range<usize>)>,
    words: Vec<u64>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: Rng::new(seed), spawned: Vec::new(), words: Vec::new() }
    }

    /// The kind and the words of each entity, in the order of their ids.
    pub(super) fn spawned(&self) -> impl Iterator<Item = (KindId, &[u64])> {
        self.spawned.iter().map(|(kind, words)| (*kind, &self.words[words.clone()]))
    }

    /// Adds an entity, which must have a component that is not transient.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        let start = self.words.len();
        self.words.extend(entity.words());
        self.spawned.push((K::ID, start..self.words.len()));
        EntityId::new(ZoneId::WORLD, self.spawned.len() as u64)
    }
}

/// An account that has no avatar yet.
#[non_exhaustive]
pub struct FirstLogin<'a> {
    /// The account's name, as the player gave it.
    pub account: &'a str,
    /// The id that the avatar will have.
    pub id: EntityId,
    /// Differs from avatar to avatar.
    pub rng: Rng,
}

/// A name that has no entity yet.
#[non_exhaustive]
pub struct NewKey<'a> {
    /// The name, as the message's sender gave it.
    pub name: &'a str,
    /// The id that the entity will have.
    pub id: EntityId,
    /// Differs from name to name.
    pub rng: Rng,
}
