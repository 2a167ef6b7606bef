//! Resources: what a game keeps in each zone beside its entities, such as a physics engine or a navigation mesh.

use super::{Context, Game, HandlerId, Other};
use std::any::{Any, TypeId, type_name};
use worldmesh_model::prelude::{DVec2, DVec3};
use worldmesh_model::{Component, Declare, EntityId, Kind, KindId, Layout, SpaceId};

/// Something that each zone has its own of. It is neither saved, handed off nor undone with a call, so it must hold only
/// what can be built again from what these hooks are shown.
///
/// The hooks for what has come and gone are called at the start of a tick, before any call: removals, then cells,
/// entities and mirrors. Entities and mirrors are those of the kinds that it [tracks](Game::track), each in id order.
#[allow(unused_variables)]
pub trait Resource: Any {
    /// The zone has entities in this cell, or within the game's longest `range` of it.
    fn cell_added(&mut self, area: Area) {}

    /// It has had none for a few seconds.
    fn cell_removed(&mut self, area: Area) {}

    /// The zone now runs this entity, after a spawn, a handoff, a recovery or a travel. If this panics, the entity is
    /// quarantined.
    fn entity_added(&mut self, entity: Resident<'_>) {}

    /// It no longer does.
    fn entity_removed(&mut self, id: EntityId) {}

    /// Another zone's entity has come into one of those cells.
    fn mirror_added(&mut self, mirror: Other<'_>) {}

    /// Such an entity may have changed.
    fn mirror_changed(&mut self, mirror: Other<'_>) {}

    /// It has left, or this zone now runs it.
    fn mirror_removed(&mut self, id: EntityId) {}

    /// Called once a tick, after the handlers and before the systems. If this panics, the resource is made and fed anew.
    fn step(&mut self, dt: f64) {}
}

/// The ground that one cell covers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Area {
    /// Its space.
    pub space: SpaceId,
    /// Its number along x and z.
    pub cell: [i32; 2],
    /// Its lowest x and z, in metres.
    pub corner: DVec2,
    /// The length of its sides.
    pub size_m: f64,
}

/// An entity that this zone runs, with every field at full precision.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) id: EntityId,
    pub(crate) space: SpaceId,
    pub(crate) words: &'a [u64],
}

impl Resident<'_> {
    /// Its id.
    pub fn id(&self) -> EntityId {
        self.id
    }

    /// Whether it is a `K`.
    pub fn is<K: Kind>(&self) -> bool {
        self.layout.def().id == K::ID
    }

    /// Its space.
    pub fn space(&self) -> SpaceId {
        self.space
    }

    /// Its position, or the origin if it is placeless.
    pub fn position(&self) -> DVec3 {
        let start = |part: usize| self.layout.parts()[part].words.start;
        self.layout.pose().map_or(DVec3::ZERO, |pose| pose.position(&self.words[start(pose.part)..]))
    }

    /// One of its components.
    pub fn get<C: Component>(&self) -> Option<C> {
        self.layout.read(self.words)
    }
}

/// One type of resource.
pub(crate) struct Recipe {
    pub(super) type_id: TypeId,
    pub(crate) handler: HandlerId,
    pub(crate) name: &'static str,
    pub(crate) make: Box<dyn Fn() -> Box<dyn Resource> + Send + Sync>,
    pub(crate) tracked: Vec<KindId>,
}

impl Game {
    /// Gives each zone an `R`, which calls reach with [`Context::resource`].
    #[track_caller]
    pub fn resource<R: Resource>(&mut self, make: impl Fn() -> R + Send + Sync + 'static) {
        let (type_id, name) = (TypeId::of::<R>(), type_name::<R>());
        self.resources.retain(|recipe| recipe.type_id != type_id);
        let handler = self.handlers.add(false);
        self.resources.push(Recipe {
            handler,
            type_id,
            name,
            make: Box::new(move || Box::new(make())),
            tracked: Vec::new(),
        });
    }

    /// Has the resource `R` shown each `K` that its zone runs or mirrors. The zone then looks over all that it sees once
    /// a tick.
    pub fn track<R: Resource, K: Kind>(&mut self) {
        self.kind::<K>();
        match self.resources.iter_mut().find(|recipe| recipe.type_id == TypeId::of::<R>()) {
            Some(recipe) => recipe.tracked.push(K::ID),
            None => self
                .refusals
                .push(format!("add {} with Game::resource before it tracks a kind", type_name::<R>())),
        }
    }
}

impl Context<'_, '_> {
    /// This zone's `R`. What a call does to it stays done, even if the call is undone.
    ///
    /// # Panics
    /// If the game has no such resource.
    pub fn resource<R: Resource>(&mut self) -> &mut R {
        let found = self.scene.resources.iter_mut().find_map(|it| (&mut **it as &mut dyn Any).downcast_mut());
        found.unwrap_or_else(|| panic!("{} was not added with Game::resource", type_name::<R>()))
    }
}
