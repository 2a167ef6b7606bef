//! A small game that tests add to: balls that bounce in a yard, and walkers that bots steer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use worldmesh_client::{Behaviour, Client, InputError};
pub use worldmesh_model::prelude::*;
pub use worldmesh_sim::{BotId, Cell, ClientLink, Cluster, Entity, Node, Options, SpaceId, ZoneId, spend};
pub use worldmesh_zone_server::game::{Audit, Context, Game, Phase, Recipient, Rules};

pub const YARD_M: f64 = 64.0;

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Place(pub Position);

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2)]
pub struct Velocity(#[net(audience = Server, min = -8, max = 8, step = 0.25)] pub DVec3);

/// Folds in every input, so that a lost, repeated or reordered one changes it.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 3)]
pub struct Digest(#[net(audience = Autonomous)] pub u64);

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 4, durable)]
pub struct Purse(pub u32);

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 5)]
pub struct Tally {
    #[net(id = 1, audience = Authority)]
    pub sent: u64,
    #[net(id = 2, audience = Authority)]
    pub received: u64,
    #[net(id = 3, audience = Authority)]
    pub friend: Option<EntityId>,
}

#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Walker(pub Place, pub Digest, pub Purse);

#[derive(Kind, Default)]
#[net(id = 2, range = 12)]
pub struct Ball(pub Place, pub Velocity, pub Purse, pub Tally);

#[derive(Input, Clone, Copy)]
#[net(id = 1)]
pub struct Step(pub Angle, #[net(min = 0, max = 1, step = 0.25)] pub f32, pub u16);

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub fn ball(x: f64, z: f64, velocity: DVec3) -> Ball {
    Ball(Place(Position::new(x, 0.0, z)), Velocity(velocity), Purse(0), Tally::default())
}

/// A switch that game code reads. Every zone is in this process, so they all see it change at once.
#[derive(Clone, Default)]
pub struct Switch(Arc<AtomicBool>);

impl Switch {
    pub fn set(&self, on: bool) {
        self.0.store(on, Ordering::Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub fn digest(digest: u64, token: u16) -> u64 {
    Rng::from_parts(&[digest, token.into()]).bits()
}

/// The game with nothing in it, and then whatever `more` adds.
pub fn rules(more: impl FnOnce(&mut Game)) -> Arc<Rules> {
    let build = |game: &mut Game| {
        (game.settings().cell_size_m, game.settings().interest_radius_m) = (16.0, 40.0);
        game.kind::<Ball>();
        game.avatar(|login| {
            let [x, z] = [(); 2].map(|()| login.rng.range(-YARD_M..YARD_M));
            Walker(Place(Position::new(x, 0.0, z)), Digest(0), Purse(0))
        });
        game.on_input::<Step, (&mut Place, &mut Digest)>(|_, step, (mut place, mut sum)| {
            *place.0 += step.0.direction() * f64::from(step.1);
            sum.0 = digest(sum.0, step.2);
        });
        more(game);
    };
    Rules::new(build).unwrap()
}

/// Adds `count` balls, which bounce about the yard unless `paused` is on.
pub fn add_balls(game: &mut Game, count: usize, paused: &Switch) {
    game.generate(move |world| {
        for _ in 0..count {
            let [x, z] = [(); 2].map(|()| world.rng.range(-YARD_M..YARD_M));
            let [dx, dz] = [(); 2].map(|()| world.rng.range(-0.7..0.7));
            world.spawn(ball(x, z, DVec3::new(dx, 0.0, dz)));
        }
    });
    let paused = paused.clone();
    game.system::<(&mut Place, &mut Velocity)>(Phase::Act, move |_, (mut place, mut velocity)| {
        if !paused.is_on() {
            *place.0 += velocity.0;
            for axis in (0..3).filter(|axis| place.0[*axis].abs() > YARD_M) {
                velocity.0[axis] = -velocity.0[axis].abs() * place.0[axis].signum();
            }
        }
    });
}

/// Adds a still ball in every cell of the yard, which pins down the map: four zones get its quadrants.
pub fn add_posts(game: &mut Game) {
    game.generate(|world| {
        for (x, z) in (-4..4).flat_map(|x| (-4..4).map(move |z| (x, z))) {
            world.spawn(ball(f64::from(x) * 16.0 + 8.0, f64::from(z) * 16.0 + 8.0, DVec3::ZERO));
        }
    });
}

/// A cluster whose zones have claimed the world.
pub fn start(rules: Arc<Rules>, zones: usize, options: Options) -> Cluster {
    let mut cluster = Cluster::new(rules, options);
    cluster.add_zones(zones);
    cluster.run_for(seconds(1.5));
    assert_eq!(cluster.ready_zones().len(), zones);
    cluster
}

pub fn seeded(seed: u64) -> Options {
    Options { seed, ..Options::default() }
}

pub fn all<C: Component>(cluster: &Cluster) -> Vec<(EntityId, C)> {
    cluster.entities().iter().filter_map(|entity| Some((entity.id, entity.get::<C>()?))).collect()
}

pub fn entity(cluster: &Cluster, id: EntityId) -> Entity {
    cluster.entities().into_iter().find(|entity| entity.id == id).expect("it is in the world")
}

/// The id of the `serial`th entity of world generation.
pub fn generated(serial: u64) -> EntityId {
    EntityId::new(ZoneId::WORLD, serial)
}

#[track_caller]
pub fn assert_sound(cluster: &Cluster) {
    assert_eq!(cluster.violations().examples, [""; 0]);
}

/// What the console warns of, once the leader has looked at the store.
pub fn warnings(cluster: &mut Cluster) -> Vec<String> {
    let leader = cluster.leader().unwrap();
    cluster.observe(leader);
    cluster.run_for(seconds(0.5));
    cluster.observe(leader).unwrap().warnings().into_iter().map(|warning| warning.text).collect()
}

/// A bot that circles the yard at up to 15 m/s, with `per_tick` inputs a tick, whose tokens count up.
pub struct Circler {
    pub per_tick: u16,
    sent: u16,
}

impl Default for Circler {
    fn default() -> Self {
        Self { per_tick: 1, sent: 0 }
    }
}

impl Behaviour for Circler {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let at = client.avatar().unwrap().position();
        let turn = if at.length() > 40.0 { 2.0 } else { 1.3 };
        for _ in 0..self.per_tick {
            client.send_input(&Step(Angle(Angle::towards(at.x, at.z).0 + turn), 0.5, self.sent))?;
            self.sent += 1;
        }
        Ok(())
    }
}

/// Checks that a `Circler`'s avatar has applied each input once, in order. Returns how many there were.
#[track_caller]
pub fn assert_inputs_applied(cluster: &Cluster, bot: BotId) -> u32 {
    let client = cluster.client(bot);
    assert_eq!(client.unapplied_inputs(), 0);
    let expected = (0..client.applied_inputs() as u16).fold(0, digest);
    assert_eq!(client.avatar().unwrap().get::<Digest>(), Some(Digest(expected).into()));
    client.applied_inputs()
}
