//! Frontier's bot: it rambles, rides, fights, loots, trades and chats. An adventurer also keeps a guild and goes down
//! its dungeon.
//!
//! Its choices depend on no id and on no order of the view, so it plays the same on any number of zones.

use crate::checks::Checks;
use crate::*;
use std::collections::VecDeque;
use std::f64::consts::TAU;
use worldmesh_client::{Behaviour, Change, Client, Controlled, Heard, InputError, Seen};
use worldmesh_model::SchemaError;
use worldmesh_model::prelude::*;

/// It makes each of its decisions once in this many ticks.
const DECISION_PERIOD: u32 = 10;
/// How many of the players that it has met it goes on trading with.
const TRADING_PARTNERS: usize = 4;
/// How far it goes from the point that the console has sent it to.
const GATHER_RADIUS_M: f64 = 25.0;

const GUILDS: [&str; 3] = ["Smiths", "Drovers", "Wardens"];

/// A bot that walks in long, slightly curving lines, and deals with whoever it meets.
pub struct Rambler {
    rng: Rng,
    radius_m: f64,
    heading: f64,
    gather_point: Option<[f64; 2]>,
    is_adventurer: bool,
    ticks: u32,
    partners: VecDeque<EntityId>,
    ignored: Option<EntityId>,
    checks: Checks,
}

/// The nearest other entity that is `wanted`, with its offset from the avatar.
fn nearest(client: &Client, within_m: f64, wanted: impl Fn(Seen<'_>) -> bool) -> Option<(EntityId, DVec3)> {
    let me = client.avatar()?;
    let others = client.entities().filter(|seen| seen.id() != me.id() && wanted(*seen));
    let offsets = others.map(|seen| (seen, seen.position() - me.position()));
    // Two who boarded a cart in one tick can share a seat.
    let name = |seen: &Seen<'_>| seen.get::<Name>().map(|name| name.0.to_string());
    let nearest = offsets.min_by(|(one, a), (other, b)| {
        a.length().total_cmp(&b.length()).then(a.x.total_cmp(&b.x)).then_with(|| name(one).cmp(&name(other)))
    });
    nearest.filter(|(_, offset)| offset.length() <= within_m).map(|(seen, offset)| (seen.id(), offset))
}

/// The cart that this client drives.
fn driven_cart(client: &Client) -> Option<Controlled> {
    client.controlled().find_map(|cart| cart.controlled())
}

impl Rambler {
    /// The bot with this number, which seeds its choices. Every tenth is an adventurer.
    pub fn new(number: u32) -> Self {
        Self::within(MAP_RADIUS_M, number).adventurer(number % 10 == 9)
    }

    /// One that turns back at this distance from the origin, along x or z.
    pub fn within(radius_m: f64, number: u32) -> Self {
        let mut rng = Rng::new(number.into());
        Self {
            heading: rng.range(0.0..TAU),
            rng,
            radius_m,
            gather_point: None,
            is_adventurer: false,
            ticks: 0,
            partners: VecDeque::new(),
            ignored: None,
            checks: Checks::default(),
        }
    }

    /// Says whether it joins guilds and goes down dungeons.
    pub fn adventurer(self, is_adventurer: bool) -> Self {
        Self { is_adventurer, ..self }
    }

    fn adventure(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(me) = client.avatar() else { return Ok(()) };
        let is_in_dungeon = me.space() != SpaceId::OPEN;
        let is_member = me.get::<Membership>().is_some_and(|it| it.guild.is_some());
        match self.rng.below(60) {
            0..3 if !is_in_dungeon && self.gather_point.is_none() => client.call(&Delve),
            0..7 if is_in_dungeon => client.call(&Surface),
            7..13 if !is_member => client.call(&Enlist(Text::truncated(GUILDS[self.rng.below(3) as usize]))),
            7..10 if is_member => client.call(&Deposit(1 + self.rng.below(150) as u16)),
            10..12 if is_member => client.call(&Withdraw(1 + self.rng.below(60) as u16)),
            12 if is_member => client.call(&Confide(Text::truncated("Who is for the dungeon?"))),
            13..15 if is_member => client.call(&Resign),
            _ => Ok(()),
        }
    }

    fn fight(&mut self, client: &mut Client) -> Result<(), InputError> {
        if let Some((loot, _)) = nearest(client, REACH_M, |seen| seen.is::<Loot>()) {
            return client.call(&Grab(Some(loot)));
        }
        let Some((foe, offset)) = nearest(client, SHOT_M, |seen| seen.is::<Npc>() || seen.is::<Player>())
        else {
            return Ok(());
        };
        if offset.length() <= REACH_M {
            client.call(&Attack(Some(foe)))?;
        } else if self.rng.chance(0.2) {
            // It aims at the newest sample, which is what a client says it saw unless it has a scene.
            client.call(&Shoot(Angle::towards(offset.x, offset.z)))?;
        }
        Ok(())
    }

    fn trade(&mut self, client: &mut Client) -> Result<(), InputError> {
        let is_new_player = |seen: Seen<'_>| seen.is::<Player>() && !self.partners.contains(&seen.id());
        if let Some((player, _)) = nearest(client, f64::INFINITY, is_new_player) {
            self.partners.push_front(player);
            self.partners.truncate(TRADING_PARTNERS);
        }
        if client.avatar().and_then(|me| me.get::<Purse>()).is_some_and(|purse| purse.asking == 0) {
            client.call(&Ask(10))?;
        }
        if self.rng.chance(0.4) && !self.partners.is_empty() {
            let from = Some(self.partners[self.rng.below(self.partners.len() as u64) as usize]);
            // One offer in five is too low, and comes back.
            client.call(&Buy { from, gold: 8 + self.rng.below(10) as u16 })?;
        }
        Ok(())
    }

    fn ride(&mut self, client: &mut Client) -> Result<(), InputError> {
        let is_riding =
            client.avatar().and_then(|me| me.get::<Attachment>()).is_some_and(|seat| seat.parent.is_some());
        let roll = self.rng.below(20);
        if roll < 5
            && !is_riding
            && let Some((cart, _)) = nearest(client, REACH_M, |seen| seen.is::<Cart>())
        {
            client.call_open(cart, &Board)?;
        } else if roll < 2 && is_riding {
            client.call(&Alight)?;
        } else if roll == 2
            && let Some(cart) = driven_cart(client)
        {
            client.call_on(cart, &Ring)?;
        }
        Ok(())
    }

    /// Ignores its newest partner, or stops ignoring whom it did.
    fn toggle_ignore(&mut self, client: &mut Client) -> Result<(), InputError> {
        if let Some(player) = self.ignored.take() {
            return client.call(&Ignore(Some(player), false));
        }
        self.ignored = self.partners.front().copied();
        client.call(&Ignore(self.ignored, true))
    }

    fn idle(&mut self, client: &mut Client) -> Result<(), InputError> {
        match self.rng.below(200) {
            0..4 => client.call(&Say(Text::truncated("Fine day for a walk."))),
            4..8 => client.call(&Wave),
            8..10 => client.call(&Stow(self.rng.below(9) as u8)),
            10..14 => client.call(&Wear(0)),
            14 => client.call(&Veil),
            15 => client.call(&Listen(self.rng.chance(0.1))),
            16 => self.toggle_ignore(client),
            _ => Ok(()),
        }
    }
}

impl Behaviour for Rambler {
    fn prepare(&mut self, client: &mut Client) -> Result<(), SchemaError> {
        client.predict::<Player, _, _>(step)?;
        client.predict::<Cart, _, _>(drive)
    }

    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(me) = client.avatar() else { return Ok(()) };
        let at = me.position();
        let radius_m = if me.space() == SpaceId::OPEN { self.radius_m } else { DUNGEON_RADIUS_M };
        self.checks.check_prediction(client, me.id());
        if let Some([x, z]) = self.gather_point
            && at.distance(DVec3::new(x, at.y, z)) > GATHER_RADIUS_M
        {
            self.heading = Angle::towards(x - at.x, z - at.z).0.into();
        } else if at.abs().max_element() > radius_m - 5.0 {
            self.heading = Angle::towards(-at.x, -at.z).0.into();
        } else if self.rng.chance(0.03) {
            self.heading = (self.heading + self.rng.range(-0.6..0.6)) % TAU;
        }
        let heading = Angle(self.heading as f32);
        if let Some(cart) = driven_cart(client) {
            client.send_input_to(cart, &Reins(heading))?;
        } else {
            client.send_input(&Controls { heading, pace: 1.0 })?;
        }
        self.ticks += 1;
        match self.ticks % DECISION_PERIOD {
            0 => {
                self.fight(client)?;
                self.trade(client)?;
            }
            5 => {
                self.ride(client)?;
                self.idle(client)?;
            }
            8 if self.is_adventurer => self.adventure(client)?,
            _ => {}
        }
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        self.checks.observe(change)
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        self.checks.hear(event)
    }

    fn rolled_back(&mut self) {
        self.checks.rolled_back();
    }

    fn gather(&mut self, gather_point: Option<[f64; 2]>) {
        self.gather_point = gather_point;
    }

    fn trades(&self) -> u64 {
        self.checks.purchases
    }
}
