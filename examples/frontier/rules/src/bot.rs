//! Frontier's bot: it rambles, rides, fights, loots, trades and chats. An adventurer also keeps a guild and goes down
//! its dungeon.
//!
//! Its choices depend on no id and on no order of the view, so it plays the same on any number of zones.

use crate::watch::Watch;
use crate::*;
use std::collections::VecDeque;
use std::f64::consts::TAU;
use worldmesh_client::{Behaviour, Change, Client, Heard, InputError, Seen};
use worldmesh_model::SchemaError;
use worldmesh_model::prelude::*;

/// It looks around on every so many of its turns.
const LOOK_EVERY: u32 = 10;
/// How many of the players that it has met it goes on trading with.
const ACQUAINTANCES: usize = 4;
/// How far it strays from a spot that it was sent to.
const STRAY_M: f64 = 25.0;

const GUILDS: [&str; 3] = ["Smiths", "Drovers", "Wardens"];

/// A bot that walks in long, slightly curving lines, and deals with whoever it meets.
pub struct Rambler {
    rng: Rng,
    radius_m: f64,
    heading: f64,
    spot: Option<[f64; 2]>,
    is_adventurer: bool,
    turns: u32,
    acquaintances: VecDeque<EntityId>,
    ignored: Option<EntityId>,
    watch: Watch,
}

/// The nearest other entity that is `wanted`, with the way to it.
fn nearest(client: &Client, within_m: f64, wanted: impl Fn(Seen<'_>) -> bool) -> Option<(EntityId, DVec3)> {
    let me = client.avatar()?;
    let others = client.entities().filter(|seen| seen.id() != me.id() && wanted(*seen));
    let ways = others.map(|seen| (seen, seen.position() - me.position()));
    // Two who boarded a cart in one tick can share a seat.
    let name = |seen: &Seen<'_>| seen.get::<Name>().map(|name| name.0.to_string());
    let nearest = ways.min_by(|(one, a), (other, b)| {
        a.length().total_cmp(&b.length()).then(a.x.total_cmp(&b.x)).then_with(|| name(one).cmp(&name(other)))
    });
    nearest.filter(|(_, way)| way.length() <= within_m).map(|(seen, way)| (seen.id(), way))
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
            spot: None,
            is_adventurer: false,
            turns: 0,
            acquaintances: VecDeque::new(),
            ignored: None,
            watch: Watch::default(),
        }
    }

    /// Says whether it joins guilds and goes down dungeons.
    pub fn adventurer(self, is_adventurer: bool) -> Self {
        Self { is_adventurer, ..self }
    }

    fn adventure(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Some(me) = client.avatar() else { return Ok(()) };
        let (is_below, is_member) =
            (me.space() != SpaceId::OPEN, me.get::<Membership>().is_some_and(|it| it.guild.is_some()));
        match (self.rng.below(60), is_member) {
            (0..3, _) if !is_below && self.spot.is_none() => client.call(&Delve),
            (0..7, _) if is_below => client.call(&Surface),
            (7..13, false) => client.call(&Enlist(Text::truncated(GUILDS[self.rng.below(3) as usize]))),
            (7..10, true) => client.call(&Deposit(1 + self.rng.below(150) as u16)),
            (10..12, true) => client.call(&Withdraw(1 + self.rng.below(60) as u16)),
            (12, true) => client.call(&Confide(Text::truncated("Who is for the dungeon?"))),
            (13..15, true) => client.call(&Resign),
            _ => Ok(()),
        }
    }

    fn fight(&mut self, client: &mut Client) -> Result<(), InputError> {
        let loot = nearest(client, REACH_M, |seen| seen.is::<Loot>());
        match (loot, nearest(client, SHOT_M, |seen| seen.is::<Npc>() || seen.is::<Player>())) {
            (Some((loot, _)), _) => client.call(&Grab(Some(loot))),
            (_, Some((foe, way))) if way.length() <= REACH_M => client.call(&Attack(Some(foe))),
            // It aims at the newest sample, which is what a client says it saw unless it has a scene.
            (_, Some((_, way))) if self.rng.chance(0.2) => client.call(&Shoot(Angle::towards(way.x, way.z))),
            _ => Ok(()),
        }
    }

    fn trade(&mut self, client: &mut Client) -> Result<(), InputError> {
        let stranger = |seen: Seen<'_>| seen.is::<Player>() && !self.acquaintances.contains(&seen.id());
        if let Some((stranger, _)) = nearest(client, f64::INFINITY, stranger) {
            self.acquaintances.push_front(stranger);
            self.acquaintances.truncate(ACQUAINTANCES);
        }
        if client.avatar().and_then(|me| me.get::<Purse>()).is_some_and(|purse| purse.asking == 0) {
            client.call(&Ask(10))?;
        }
        if self.rng.chance(0.4) && !self.acquaintances.is_empty() {
            let from = Some(self.acquaintances[self.rng.below(self.acquaintances.len() as u64) as usize]);
            // One offer in five is too low, and comes back.
            client.call(&Buy { from, gold: 8 + self.rng.below(10) as u16 })?;
        }
        Ok(())
    }

    fn ride(&mut self, client: &mut Client) -> Result<(), InputError> {
        let is_riding =
            client.avatar().and_then(|me| me.get::<Attachment>()).is_some_and(|seat| seat.parent.is_some());
        let driven = client.controlled().find_map(|cart| cart.controlled());
        match (nearest(client, REACH_M, |seen| seen.is::<Cart>()), driven, self.rng.below(20)) {
            (Some((cart, _)), _, ..5) if !is_riding => client.call_open(cart, &Board),
            (_, _, ..2) if is_riding => client.call(&Alight),
            (_, Some(cart), 2) => client.call_on(cart, &Ring),
            _ => Ok(()),
        }
    }

    fn idle(&mut self, client: &mut Client) -> Result<(), InputError> {
        match self.rng.below(200) {
            0..4 => client.call(&Say(Text::truncated("Fine day for a walk."))),
            4..8 => client.call(&Wave),
            8..10 => client.call(&Stow(self.rng.below(9) as u8)),
            10..14 => client.call(&Wear(0)),
            14 => client.call(&Veil),
            15 => client.call(&Listen(self.rng.chance(0.1))),
            16 => {
                let (before, newest) = (self.ignored.take(), self.acquaintances.front().copied());
                self.ignored = newest.filter(|_| before.is_none());
                client.call(&Ignore(before.or(newest), before.is_none()))
            }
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
        let Some((me, space, at)) = client.avatar().map(|me| (me.id(), me.space(), me.position())) else {
            return Ok(());
        };
        let radius_m = if space == SpaceId::OPEN { self.radius_m } else { DUNGEON_RADIUS_M };
        self.watch.check_prediction(client, me);
        if let Some([x, z]) = self.spot.filter(|[x, z]| at.distance(DVec3::new(*x, at.y, *z)) > STRAY_M) {
            self.heading = Angle::towards(x - at.x, z - at.z).0.into();
        } else if at.abs().max_element() > radius_m - 5.0 {
            self.heading = Angle::towards(-at.x, -at.z).0.into();
        } else if self.rng.chance(0.03) {
            self.heading = (self.heading + self.rng.range(-0.6..0.6)) % TAU;
        }
        let (heading, driven) =
            (Angle(self.heading as f32), client.controlled().find_map(|cart| cart.controlled()));
        match driven {
            Some(cart) => _ = client.send_input_to(cart, &Reins(heading))?,
            None => _ = client.send_input(&Controls { heading, pace: 1.0 })?,
        }
        self.turns += 1;
        match self.turns % LOOK_EVERY {
            0 => self.fight(client).and_then(|()| self.trade(client)),
            5 => self.ride(client).and_then(|()| self.idle(client)),
            8 if self.is_adventurer => self.adventure(client),
            _ => Ok(()),
        }
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        self.watch.observe(change)
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        self.watch.hear(event)
    }

    fn rolled_back(&mut self) {
        self.watch.rolled_back();
    }

    fn gather(&mut self, spot: Option<[f64; 2]>) {
        self.spot = spot;
    }

    fn trades(&self) -> u64 {
        self.watch.purchases
    }
}
