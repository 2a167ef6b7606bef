//! A zone's physics engine: one rapier world for each space, with the bodies that the zone runs, stand-ins for those
//! that it mirrors, and the ground under both. Nothing lasts here that is not also in a [`Body`].

use crate::{Body, Form, Shape, ground};
use rapier2d_f64::prelude::{
    ColliderBuilder, PhysicsWorld, Pose, RigidBody, RigidBodyBuilder, RigidBodyHandle, RigidBodyType, Vector,
};
use std::collections::BTreeMap;
use worldmesh::prelude::*;

/// With [`MAX_SPEED`], two bodies close by at most half their width in a step, so neither passes through the other.
const STEPS_PER_TICK: u32 = 2;
/// In metres a second.
const MAX_SPEED: f64 = 15.0;
/// What is slower than this, in metres or radians a second, stops. Left to rapier, a body would stop when a timer ran
/// out, and a handoff restarts that timer.
const REST_SPEED: f64 = 0.15;
/// The ground's drag, as a share of the speed in each second.
const DAMPING: f64 = 0.5;
/// How far a resting stand-in may be from its sample. Putting it back wakes all that touches it, so this must be more
/// than the solver moves it by.
const RESTING_TOLERANCE_M: f64 = 0.02;

type Handle = (SpaceId, RigidBodyHandle);

/// The maps are ordered because rapier's results depend on the order of the changes made to it.
pub(crate) struct Physics {
    stand_in: RigidBodyType,
    worlds: BTreeMap<SpaceId, PhysicsWorld>,
    ground: BTreeMap<(SpaceId, [i32; 2]), Handle>,
    bodies: BTreeMap<EntityId, Handle>,
    /// The last sample of each of those that is a mirror.
    samples: BTreeMap<EntityId, Body>,
}

impl Physics {
    /// A dynamic stand-in gives way as the real body does in its own zone, so each zone works out the same collision
    /// and keeps its half. A kinematic one is a moving wall.
    pub(crate) fn new(kinematic_mirrors: bool) -> Self {
        let stand_in =
            if kinematic_mirrors { RigidBodyType::KinematicVelocityBased } else { RigidBodyType::Dynamic };
        Self {
            stand_in,
            worlds: BTreeMap::new(),
            ground: BTreeMap::new(),
            bodies: BTreeMap::new(),
            samples: BTreeMap::new(),
        }
    }

    /// Where the last step left a body.
    pub(crate) fn get(&self, id: EntityId) -> Body {
        let (space, handle) = self.bodies[&id];
        read(&self.worlds[&space].bodies[handle])
    }

    /// Follows a change that a call has made to a body's velocity.
    pub(crate) fn set_velocity(&mut self, id: EntityId, velocity: DVec2) {
        self.rigid(id).set_linvel(velocity.to_array().into(), true);
    }

    fn rigid(&mut self, id: EntityId) -> &mut RigidBody {
        let (space, handle) = self.bodies[&id];
        &mut self.world(space).bodies[handle]
    }

    fn world(&mut self, space: SpaceId) -> &mut PhysicsWorld {
        self.worlds.entry(space).or_insert_with(|| {
            let mut world = PhysicsWorld { gravity: Vector::ZERO, ..PhysicsWorld::default() };
            world.integration_parameters.normalized_max_linear_velocity = MAX_SPEED;
            world
        })
    }

    fn add(&mut self, id: EntityId, space: SpaceId, kind: RigidBodyType, body: &Body, Shape(form): Shape) {
        let mut rigid = RigidBodyBuilder::new(kind).linear_damping(DAMPING).angular_damping(DAMPING).build();
        place(&mut rigid, body);
        let collider = match form {
            Form::Ball => ColliderBuilder::ball(0.5).mass(1.0).restitution(0.8),
            Form::Crate => ColliderBuilder::cuboid(0.5, 0.5).mass(2.0).restitution(0.2),
            Form::Person => ColliderBuilder::ball(0.5).mass(5.0),
        };
        let (handle, _) = self.world(space).insert(rigid, collider);
        self.bodies.insert(id, (space, handle));
    }

    fn remove(&mut self, handle: Option<Handle>) {
        let Some((space, handle)) = handle else { return };
        self.world(space).remove_body(handle);
        if self.world(space).bodies.is_empty() {
            self.worlds.remove(&space);
        }
    }
}

fn read(rigid: &RigidBody) -> Body {
    let angle = rigid.rotation().angle();
    Body {
        position: Position::new(rigid.translation().x, 0.0, rigid.translation().y),
        angle,
        velocity: rigid.linvel().to_array().into(),
        spin: rigid.angvel(),
        facing: Angle(angle as f32),
    }
}

fn place(rigid: &mut RigidBody, body: &Body) {
    rigid.set_position(Pose::new(Vector::new(body.position.x, body.position.z), body.angle), true);
    rigid.set_linvel(body.velocity.to_array().into(), true);
    rigid.set_angvel(body.spin, true);
}

fn stop_if_slow(rigid: &mut RigidBody) {
    if rigid.linvel().length() < REST_SPEED {
        rigid.set_linvel(Vector::ZERO, false);
    }
    if rigid.angvel().abs() < REST_SPEED {
        rigid.set_angvel(0.0, false);
    }
}

impl Resource for Physics {
    fn cell_added(&mut self, area: Area) {
        let (handle, _) = self.world(area.space).insert(RigidBodyBuilder::fixed(), ground::obstacle(area));
        self.ground.insert((area.space, area.cell), (area.space, handle));
    }

    fn cell_removed(&mut self, area: Area) {
        let handle = self.ground.remove(&(area.space, area.cell));
        self.remove(handle);
    }

    fn entity_added(&mut self, entity: Resident) {
        let (body, shape) = entity.get().zip(entity.get()).expect("each tracked kind has both");
        self.add(entity.id(), entity.space(), RigidBodyType::Dynamic, &body, shape);
    }

    fn entity_removed(&mut self, id: EntityId) {
        let handle = self.bodies.remove(&id);
        self.remove(handle);
    }

    fn mirror_added(&mut self, mirror: Other) {
        let (body, shape) = mirror.get::<Body>().zip(mirror.get()).expect("each tracked kind has both");
        self.add(mirror.id(), mirror.space(), self.stand_in, &body, *shape);
        self.mirror_changed(mirror);
    }

    fn mirror_changed(&mut self, mirror: Other) {
        let sample = *mirror.get::<Body>().expect("each tracked kind has one");
        place(self.rigid(mirror.id()), &sample);
        self.samples.insert(mirror.id(), sample);
    }

    fn mirror_removed(&mut self, id: EntityId) {
        self.samples.remove(&id);
        self.entity_removed(id);
    }

    fn step(&mut self, dt: f64) {
        // A stand-in may have been pushed here while its body was not, and then no new sample comes to put it back.
        for (id, sample) in &self.samples {
            let (space, handle) = self.bodies[id];
            let bodies = &mut self.worlds.get_mut(&space).expect("it has a body").bodies;
            if !sample.is_at_rest_near(&read(&bodies[handle]), RESTING_TOLERANCE_M) {
                place(&mut bodies[handle], sample);
            }
        }
        for world in self.worlds.values_mut() {
            world.integration_parameters.dt = dt / f64::from(STEPS_PER_TICK);
            for _ in 0..STEPS_PER_TICK {
                world.step();
            }
            let awake: Vec<_> = world.active_bodies().map(|(handle, _)| handle).collect();
            for handle in awake {
                stop_if_slow(&mut world.bodies[handle]);
            }
        }
    }
}
