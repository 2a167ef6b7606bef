//! Keeps a client's own ECS in step with the server's world, through a map from server ids to its own entities.
//!
//! The ECS here is hecs. An engine's scene graph is kept in the same way.

use crate::{Asteroid, Bullet, Drift, Flight, Rock, SHIP_RADIUS_M, Scores, Ship, Standing};
use hecs::{Entity, World};
use std::collections::HashMap;
use worldmesh_client::{Scene, Shown, blend, step};
use worldmesh_model::prelude::*;

/// The server's id for an entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerId(pub EntityId);

/// Where to draw it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transform(pub DVec3, pub Quat);

/// What to draw, and how large.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model(pub &'static str, pub f64);

/// It is out of view, and may be back.
#[derive(Clone, Copy, Debug)]
pub struct Hidden;

/// The client's own world.
#[derive(Default)]
pub struct Mirror {
    /// Its entities.
    pub ecs: World,
    /// By server id.
    pub ids: HashMap<EntityId, Entity>,
    /// The scoreboard.
    pub standings: Vec<Standing>,
}

impl Mirror {
    /// A scene whose callbacks keep a mirror.
    pub fn scene() -> Scene<Self> {
        let mut scene = Scene::default();
        Self::track::<Ship>(&mut scene, |_| Model("ship", SHIP_RADIUS_M));
        Self::track::<Bullet>(&mut scene, |_| Model("bullet", 0.2));
        Self::track::<Asteroid>(&mut scene, |shown| {
            Model("asteroid", shown.get::<Rock>().map_or(0.0, |rock| rock.0.into()))
        });
        scene.on_change::<Rock>(|mirror, shown, _, rock| {
            mirror.insert(shown, Model("asteroid", rock.map_or(0.0, |rock| rock.0.into())));
        });
        scene.on_spawn::<crate::Scoreboard>(|mirror, shown| {
            mirror.set_standings(shown.get::<Scores>().as_deref())
        });
        scene.on_change::<Scores>(|mirror, _, _, scores| mirror.set_standings(scores));

        // A radius is a float, but changes only when its asteroid is replaced.
        scene.interpolate::<Rock>(step);
        // A ship's turn eases in and out between two ticks.
        scene.interpolate::<Flight>(|from, to, share| {
            let eased = blend(from, to, share * share * (3.0 - 2.0 * share));
            Flight { rotation: eased.rotation, ..blend(from, to, share) }
        });
        scene
    }

    fn track<K: Kind>(scene: &mut Scene<Self>, model: fn(Shown<'_>) -> Model) {
        scene.on_spawn::<K>(move |mirror, shown| {
            let entity = mirror.ecs.spawn((ServerId(shown.id()), Transform::default(), model(shown)));
            mirror.ids.insert(shown.id(), entity);
        });
        scene.on_hide::<K>(|mirror, shown| mirror.insert(shown, Hidden));
        scene.on_show::<K>(|mirror, shown| _ = mirror.ecs.remove_one::<Hidden>(mirror.ids[&shown.id()]));
        scene.on_despawn::<K>(|mirror, shown| {
            if let Some(entity) = mirror.ids.remove(&shown.id()) {
                _ = mirror.ecs.despawn(entity);
            }
        });
    }

    fn insert(&mut self, shown: Shown<'_>, component: impl hecs::Component) {
        self.ecs.insert_one(self.ids[&shown.id()], component).expect("the map has only live entities");
    }

    fn set_standings(&mut self, scores: Option<&Scores>) {
        self.standings = scores.map_or(Vec::new(), |scores| scores.best.to_vec());
    }

    /// Copies what changes in every frame. Call it after the scene's update.
    pub fn place(&mut self, scene: &Scene<Self>) {
        for (ServerId(id), transform) in self.ecs.query_mut::<(&ServerId, &mut Transform)>() {
            if let Some(shown) = scene.get(*id) {
                let rotation = shown
                    .get::<Flight>()
                    .map(|flight| flight.rotation)
                    .or_else(|| Some(shown.get::<Drift>()?.rotation));
                *transform = Transform(shown.position(), rotation.unwrap_or_default());
            }
        }
    }
}
