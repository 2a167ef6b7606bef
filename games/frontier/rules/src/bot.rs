//! Frontier's bot: it rambles, fights, loots and trades, and checks what it sees against what the rules allow.
//!
//! Its choices depend on no id and on no order of the view, so it plays the same on any number of zones.

use crate::movement::PLAYER_STEP_M;
use crate::*;
use std::collections::{HashMap, VecDeque};
use std::f64::consts::TAU;
use worldmesh_client::{Behaviour, Change, Client, Heard, InputError, Seen};
use worldmesh_model::prelude::*;

/// A player who makes up for lost ticks takes four steps in one, and nothing is faster.
const MAX_STEP_M: f64 = 4.0 * PLAYER_STEP_M;
/// It looks around on every so many of its turns.
const LOOK_EVERY: u32 = 10;
/// How many of the players that it has met it goes on trading with.
const ACQUAINTANCES: usize = 4;

/// A bot that walks in long, slightly curving lines, and deals with whoever it meets.
pub struct Rambler {
    rng: Rng,
    radius_m: f64,
    heading: f64,
    turns: u32,
    acquaintances: VecDeque<EntityId>,
    /// The number of its last confirmed purchase, and how many were confirmed.
    bought: (u32, u64),
    /// The last input known to be applied, and the steps sent since. An RPC takes a number but no step.
    replay: (u32, VecDeque<Option<Controls>>),
    /// Where that input left the avatar, unless a recovery has made that unknown.
    expected: Option<Motion>,
    /// After a recovery, inputs up to this one may have been skipped.
    unsure_until: u32,
    correction: Option<String>,
    sightings: HashMap<EntityId, (Tick, DVec3)>,
    avatar: Option<EntityId>,
}

impl Rambler {
    /// The bot with this number, which seeds its choices.
    pub fn new(number: u32) -> Self {
        Self::within(MAP_RADIUS_M, number)
    }

    /// One that turns back at this distance from the origin, along x or z.
    pub fn within(radius_m: f64, number: u32) -> Self {
        let mut rng = Rng::new(number.into());
        let (acquaintances, bought, replay, expected, unsure_until, correction, sightings) =
            Default::default();
        let (heading, turns, avatar) = (rng.range(0.0..TAU), 0, None);
        Self {
            rng,
            radius_m,
            heading,
            turns,
            acquaintances,
            bought,
            replay,
            expected,
            unsure_until,
            correction,
            sightings,
            avatar,
        }
    }

    /// An input that was lost, repeated or reordered, or any precision lost in a handoff, shows here.
    fn compare_with_replay(&mut self, applied: u32, actual: Motion) {
        let (known, inputs) = &mut self.replay;
        let steps: Vec<_> = inputs.drain(..(applied - *known) as usize).flatten().collect();
        if let Some(mut expected) = self.expected {
            steps.into_iter().for_each(|controls| step(&mut expected, controls));
            if expected != actual {
                self.correction =
                    Some(format!("after input {applied} the avatar is {actual:?}, not {expected:?}"));
            }
        }
        (*known, self.expected) = (applied, (applied >= self.unsure_until).then_some(actual));
    }

    fn call(&mut self, client: &mut Client, rpc: impl Rpc) -> Result<(), InputError> {
        client.call(&rpc).map(|()| self.replay.1.push_back(None))
    }

    fn deal(&mut self, client: &mut Client, me: EntityId, at: DVec3, purse: Purse) -> Result<(), InputError> {
        let nearest = |wanted: &dyn Fn(Seen<'_>) -> bool, within_m: f64| {
            let others = client.entities().filter(|seen| seen.id() != me && wanted(*seen));
            let ranked = others.map(|seen| ([seen.position().distance(at), seen.position().x], seen.id()));
            let nearest = ranked.min_by(|a, b| a.0.partial_cmp(&b.0).expect("positions are finite"));
            nearest.filter(|([distance_m, _], _)| *distance_m <= within_m).map(|(_, id)| id)
        };
        let loot = nearest(&|seen| seen.kind() == Loot::ID, REACH_M);
        let foe = nearest(&|seen| [Npc::ID, Player::ID].contains(&seen.kind()), REACH_M);
        let stranger = |seen: Seen<'_>| seen.kind() == Player::ID && !self.acquaintances.contains(&seen.id());
        if let Some(stranger) = nearest(&stranger, f64::INFINITY) {
            self.acquaintances.push_front(stranger);
            self.acquaintances.truncate(ACQUAINTANCES);
        }

        if purse.asking == 0 {
            self.call(client, Ask(10))?;
        }
        match (loot, foe) {
            (Some(_), _) => self.call(client, Grab(loot))?,
            (_, Some(_)) => self.call(client, Attack(foe))?,
            _ => {}
        }
        if self.rng.chance(0.4) && !self.acquaintances.is_empty() {
            let from = Some(self.acquaintances[self.rng.below(self.acquaintances.len() as u64) as usize]);
            // One offer in five is too low, and comes back.
            let gold = 8 + self.rng.below(10) as u16;
            self.call(client, Buy { from, gold })?;
        }
        Ok(())
    }

    fn check_motion(&mut self, seen: Seen<'_>) -> Result<(), String> {
        let before = self.sightings.insert(seen.id(), (seen.tick(), seen.position()));
        let Some((tick, position)) = before.filter(|_| !seen.is_discontinuous()) else { return Ok(()) };
        let step_m = if [Player::ID, Npc::ID].contains(&seen.kind()) { MAX_STEP_M } else { 0.0 };
        let (moved_m, ticks) = (seen.position().distance(position), seen.tick().since(tick));
        match moved_m <= step_m * ticks as f64 + 0.02 {
            true => Ok(()),
            false => Err(format!("{:?} moved {moved_m} m in {ticks} ticks", seen.id())),
        }
    }
}

impl Behaviour for Rambler {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let own = client.avatar().and_then(|own| Some((own.id(), own.get::<Motion>()?, own.get::<Purse>()?)));
        let Some((me, motion, purse)) = own else { return Ok(()) };
        self.avatar = Some(me);
        self.compare_with_replay(client.applied_inputs(), motion);
        if motion.position.abs().max_element() > self.radius_m - 5.0 {
            self.heading = Angle::towards(-motion.position.x, -motion.position.z).0.into();
        } else if self.rng.chance(0.03) {
            self.heading = (self.heading + self.rng.range(-0.6..0.6)) % TAU;
        }
        let sent = client.send_input(&Controls { heading: Angle(self.heading as f32), pace: 1.0 })?;
        self.replay.1.push_back(Some(sent));
        self.turns += 1;
        match self.turns % LOOK_EVERY {
            0 => self.deal(client, me, *motion.position, purse),
            _ => Ok(()),
        }
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        match change {
            Change::Entered(seen) | Change::Changed(seen) => {
                let jumped = seen.is_discontinuous() || matches!(change, Change::Entered(_));
                if jumped && self.avatar == Some(seen.id()) {
                    (self.expected, self.unsure_until) =
                        (None, self.replay.0 + self.replay.1.len() as u32 + 1);
                }
                self.check_motion(seen)?;
            }
            Change::Left(id, _) => _ = self.sightings.remove(&id),
        }
        self.correction.take().map_or(Ok(()), Err)
    }

    /// If a crash undid a confirmed purchase, the next one would have its number again.
    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        let Some(Bought { number, .. }) = event.get() else { return Ok(()) };
        let (last, count) = self.bought;
        self.bought = (number, count + 1);
        match number > last {
            true => Ok(()),
            false => Err(format!("purchase {number} was confirmed after purchase {last}")),
        }
    }

    fn trades(&self) -> u64 {
        self.bought.1
    }
}
