//! Frontier's bot: it rambles about, and checks what it sees against what the rules allow.

use crate::movement::PLAYER_STEP_M;
use crate::{Controls, MAP_RADIUS_M, Motion, Player, Structure, step};
use std::collections::{HashMap, VecDeque};
use std::f64::consts::TAU;
use worldmesh_client::{Behaviour, Change, Client, InputError, Seen};
use worldmesh_model::KindId;
use worldmesh_model::prelude::*;

/// Nothing but a player has any reason to leave view this close, allowing for a leave that arrives late.
const SURELY_IN_VIEW_M: f64 = 60.0;
/// A player who makes up for lost ticks takes four steps in one, and nothing is faster.
const MAX_STEP_M: f64 = 4.0 * PLAYER_STEP_M;

/// A bot that walks in long, slightly curving lines.
pub struct Rambler {
    rng: Rng,
    heading: f64,
    /// The last input known to be applied, where that left the avatar, and the inputs sent since.
    replay: Option<(u32, Motion, VecDeque<Controls>)>,
    correction: Option<String>,
    sightings: HashMap<EntityId, (KindId, Tick, DVec3)>,
}

impl Rambler {
    /// The bot with this number, which seeds its choices.
    pub fn new(number: u32) -> Self {
        let mut rng = Rng::new(number.into());
        Self { heading: rng.range(0.0..TAU), rng, replay: None, correction: None, sightings: HashMap::new() }
    }

    /// An input that was lost, repeated or reordered, or any precision lost in a handoff, shows here.
    fn compare_with_replay(&mut self, applied: u32, actual: Motion) {
        let (known, expected, inputs) = self.replay.get_or_insert((applied, actual, VecDeque::new()));
        inputs.drain(..(applied - *known) as usize).for_each(|controls| step(expected, controls));
        if *expected != actual {
            self.correction =
                Some(format!("after input {applied} the avatar is {actual:?}, not {expected:?}"));
        }
        (*known, *expected) = (applied, actual);
    }

    fn check_motion(&mut self, seen: Seen<'_>) -> Result<(), String> {
        let Some((_, tick, position)) =
            self.sightings.insert(seen.id(), (seen.kind(), seen.tick(), seen.position()))
        else {
            return Ok(());
        };
        let step_m = if seen.kind() == Structure::ID { 0.0 } else { MAX_STEP_M };
        let (moved_m, ticks) = (seen.position().distance(position), seen.tick().since(tick));
        match moved_m <= step_m * ticks as f64 + 0.02 {
            true => Ok(()),
            false => Err(format!("{:?} moved {moved_m} m in {ticks} ticks", seen.id())),
        }
    }
}

impl Behaviour for Rambler {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(motion) = client.avatar().and_then(|avatar| avatar.get::<Motion>()) else { return Ok(()) };
        self.compare_with_replay(client.applied_inputs(), motion);
        if motion.position.abs().max_element() > MAP_RADIUS_M - 5.0 {
            self.heading = Angle::towards(-motion.position.x, -motion.position.z).0.into();
        } else if self.rng.chance(0.03) {
            self.heading = (self.heading + self.rng.range(-0.6..0.6)) % TAU;
        }
        let sent = client.send_input(&Controls { heading: Angle(self.heading as f32), pace: 1.0 })?;
        self.replay.iter_mut().for_each(|(.., inputs)| inputs.push_back(sent));
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        match change {
            Change::Entered(seen) | Change::Changed(seen) => self.check_motion(seen)?,
            Change::Left(id, tick) => {
                if let (Some((kind, _, position)), Some((_, me, _))) =
                    (self.sightings.remove(&id), &self.replay)
                    && kind != Player::ID
                    && position.distance(*me.position) < SURELY_IN_VIEW_M
                {
                    return Err(format!("{id:?} vanished at tick {tick}, in plain view"));
                }
            }
        }
        self.correction.take().map_or(Ok(()), Err)
    }
}
