//! Asteroids' bot: it loads the level, flies at the nearest thing that it is shown, and fires. It plays through a scene
//! and a mirror, as a real client would, and checks that the two agree.

use crate::*;
use worldmesh_client::{Behaviour, Change, Client, Heard, InputError, Scene};
use worldmesh_model::SchemaError;
use worldmesh_model::prelude::*;

/// It draws a frame once in this many ticks.
const TICKS_PER_FRAME: u32 = 3;
const FIRE_WITHIN_M: f64 = 120.0;
/// How far it goes from the point that the console has sent it to.
const GATHER_RADIUS_M: f64 = 60.0;

/// A bot that hunts.
pub struct Pilot {
    rng: Rng,
    level: Option<Level>,
    scene: Scene<Mirror>,
    mirror: Mirror,
    ticks: u32,
    target: Option<DVec3>,
    gather_point: Option<DVec3>,
    violation: Option<String>,
}

impl Pilot {
    /// The bot with this number, which seeds its choices.
    pub fn new(number: u32) -> Self {
        Self {
            rng: Rng::new(number.into()),
            level: None,
            scene: Mirror::scene(),
            mirror: Mirror::default(),
            ticks: 0,
            target: None,
            gather_point: None,
            violation: None,
        }
    }

    fn draw(&mut self, client: &mut Client, me: EntityId, at: DVec3) {
        self.scene.update(client, &mut self.mirror);
        self.mirror.place(&self.scene);
        let drawn = self.mirror.ecs.query_mut::<(&ServerId, &Transform, &Model)>().without::<&Hidden>();
        let drawn: Vec<_> =
            drawn.into_iter().map(|(id, transform, model)| (id.0, transform.0, model.0)).collect();
        let shown = self.scene.entities().filter(|it| !it.is::<Scoreboard>()).count();
        if drawn.len() != shown {
            self.violation =
                Some(format!("the mirror draws {} entities, and the scene shows {shown}", drawn.len()));
        }
        let targets = drawn.into_iter().filter(|(id, _, model)| *id != me && *model != "bullet");
        self.target =
            targets.map(|(_, target, _)| target).min_by(|a, b| a.distance(at).total_cmp(&b.distance(at)));
    }
}

impl Behaviour for Pilot {
    fn is_loading(&self) -> bool {
        true
    }

    fn prepare(&mut self, client: &mut Client) -> Result<(), SchemaError> {
        let level =
            Level::of(client.settings()).ok_or_else(|| SchemaError("the level has no size".to_owned()))?;
        self.level = Some(level);
        client.predict::<Ship, _, _>(move |flight, stick| level.fly(flight, stick))?;
        client.loaded();
        Ok(())
    }

    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(me) = client.avatar().and_then(|me| me.controlled()) else { return Ok(()) };
        let Some(flight) = client.predicted::<Flight>(me) else { return Ok(()) };
        let Some(level) = self.level else { return Ok(()) };
        self.ticks += 1;
        if self.ticks.is_multiple_of(TICKS_PER_FRAME) {
            self.draw(client, me.id(), *flight.position);
        }
        if flight.dead && self.rng.chance(0.05) {
            client.call(&Look(level.anywhere(&mut self.rng).as_vec3()))?;
        }
        let gather_point =
            self.gather_point.filter(|point| point.distance(*flight.position) > GATHER_RADIUS_M);
        let offset = gather_point.or(self.target).unwrap_or_default() - *flight.position;
        let bearing = flight.rotation.inverse() * offset.as_vec3().normalize_or(Vec3::X);
        let turn = (Vec3::X.cross(bearing) * 8.0).clamp(-Vec3::ONE, Vec3::ONE);
        let fire = bearing.x > 0.98 && offset.length() < FIRE_WITHIN_M;
        client.send_input(&Stick { turn, thrust: bearing.x > 0.5, fire })?;
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        self.scene.observe(change);
        if let Change::Entered(seen) | Change::Changed(seen) = change
            && let Some(level) = self.level
        {
            if seen.controlled().is_none() && seen.get::<Wrecked>().is_some() {
                return Err(format!("the wreck {:?} was sent", seen.id()));
            }
            if !seen.is::<Bullet>() && seen.position().abs().max_element() > level.size_m / 2.0 + 0.01 {
                return Err(format!("{:?} is outside the level", seen.id()));
            }
        }
        self.violation.take().map_or(Ok(()), Err)
    }

    fn gather(&mut self, gather_point: Option<[f64; 2]>) {
        self.gather_point = gather_point.map(|[x, z]| DVec3::new(x, 0.0, z));
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        match event.get() {
            Some(Scored(0)) => Err("a point was scored, and the score is 0".to_owned()),
            _ => Ok(()),
        }
    }
}
