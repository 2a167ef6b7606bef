//! Instances: spaces that are made from a template, and closed once no player is in them.
//!
//! An instance is its *keeper*, a keyed entity. The space is open for exactly as long as the store has the keeper's
//! row, so two zones cannot open one name twice, and no crash leaves a space half made or half gone.

use super::effects::Deed;
use super::{Context, Game, Query, Trigger};
use worldmesh_model::prelude::DVec3;
use worldmesh_model::{Declare, EntityId, Kind, KindId, Rng, SpaceId, ZoneId};

/// The most entities in a template. They are all made in one tick, and saved in one commit.
pub(crate) const MAX_TEMPLATE: usize = 1 << 16;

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
    /// The zone that makes it, and the serial of the last entity that this has spawned.
    pub(super) issuer: (ZoneId, u64),
    pub(super) spawned: Vec<(EntityId, KindId, Vec<u64>)>,
}

impl NewInstance<'_> {
    /// Puts an entity in the new space. There is room for 65,536.
    pub fn spawn<K: Kind>(&mut self, entity: K) -> EntityId {
        assert!(self.spawned.len() < MAX_TEMPLATE, "a template can spawn at most {MAX_TEMPLATE} entities");
        self.issuer.1 += 1;
        let id = EntityId::new(self.issuer.0, self.issuer.1);
        self.spawned.push((id, K::ID, entity.words()));
        id
    }
}

impl Game {
    /// Adds a template for instances. The first durable message to a name, with
    /// [`Recipient::keyed::<K>`](super::Recipient::keyed), opens a new space. `make` fills it, and gives its keeper: the
    /// `K` in that space which gets the message. Once it has closed, the next message opens another.
    #[track_caller]
    pub fn instance<K: Kind>(
        &mut self,
        instancing: Instancing,
        make: impl Fn(&mut NewInstance<'_>) -> K + Send + Sync + 'static,
    ) {
        self.kind::<K>();
        self.handlers.add_maker(K::ID);
        self.instances.insert(K::ID, (instancing, Box::new(move |new| make(new).words())));
    }

    /// Adds a handler for the closing of an instance. It is called on the keeper of one that has been empty, and then on
    /// every entity that is in the closed space or comes to it.
    ///
    /// Unless the handler has it [travel](Context::travel), an avatar goes to the same position in the open world, and
    /// anything else is despawned. If all its handlers are undone, the entity stays, and is called again in a second.
    #[track_caller]
    pub fn on_close<Q: Query>(
        &mut self,
        handler: impl Fn(&mut Context<'_, '_>, Q::Item<'_>) + Send + Sync + 'static,
    ) {
        self.add::<Q>(Trigger::Close, move |cx, _, item| handler(cx, item));
    }
}

impl Context<'_, '_> {
    /// The space that this entity is in.
    pub fn space(&self) -> SpaceId {
        self.me().identity.space
    }

    /// Moves this entity, with all that is attached to it, to a position in a space at the end of this tick. No client
    /// shows it sliding there. An instance's space is what [`Self::space`] gives to an entity in it.
    pub fn travel(&mut self, space: SpaceId, position: DVec3) {
        let (def, edge_m) = (self.layout().def(), self.scene.catalog.grid().edge_m());
        let name = &def.name;
        if def.placeless || def.is_static || self.scene.rules.instancing(def.id).is_some() {
            self.fail(format!(
                "the kind {name} is placeless, is static or keeps instances, so it cannot travel"
            ));
        } else if space != SpaceId::OPEN && space.keeper().is_none() {
            self.fail(format!("a {name} cannot travel to space {space}, which is no instance's"));
        } else if !position.abs().cmple(DVec3::splat(edge_m)).all() {
            self.fail(format!("a {name} cannot travel to {position}, which is beyond the world's edge"));
        } else {
            self.ask(Deed::Travel(space, position));
        }
    }
}
