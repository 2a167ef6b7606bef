//! The relay's players: numbered RPCs, each filed in a register, and events whose order the bot checks.

use super::{RUNNERS, Slips, somewhere};
use crate::ground::*;
use std::collections::BTreeSet;
use worldmesh_client::{Behaviour, Client, Heard, InputError};

const MAX_ORDERS: u32 = 512;

/// The bot and the number of an order.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 15, durable)]
struct Stub(#[net(audience = Authority)] u32, #[net(audience = Authority)] u32);

/// A bit for each order of one bot that has had a lasting effect.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 16, durable)]
struct Filed(#[net(audience = Authority)] [u64; MAX_ORDERS as usize / 64]);

/// Names an avatar's stretch between claims, and counts its plain events. Being transient, it follows a handoff
/// and is wiped by a recovery, which may also lose or repeat plain events.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 17, transient)]
struct Life(#[net(audience = Authority)] u64, #[net(audience = Authority)] u32);

#[derive(Kind, Default)]
#[net(id = 13)]
struct Caller(Place, Digest, Purse, Life);

#[derive(Kind, Default)]
#[net(id = 14)]
struct Receipt(Place, Stub);

#[derive(Kind, Default)]
#[net(id = 15)]
struct Register(Place, Slips, Filed);

/// An order's number, and an earlier one that must have been filed by now, or 0.
#[derive(Message, Clone, Copy)]
#[net(id = 3, durable)]
struct File(u32, u32);

/// Asks a runner to file a bot's order. It is not durable, so only the runner's commit makes it last.
#[derive(Message, Clone, Copy)]
#[net(id = 4)]
struct Forward(u32, u32);

/// The bot, its order's number, and the last of its mailed orders that it has heard was sealed.
#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Order(u32, u32, u32);

/// A [`Life`].
#[derive(Event, Clone, Copy)]
#[net(id = 1)]
struct Echo(u64, u32);

#[derive(Event, Clone, Copy)]
#[net(id = 2, committed)]
struct Sealed(u32);

/// An order's number, modulo 4, says which lasting effect it has. The fourth sort has none.
const MAILED: u32 = 0;
const SPAWNED: u32 = 1;
const RELAYED: u32 = 2;

/// An order changes nothing durable in its avatar, so only the zone's own care keeps it from running twice.
pub(super) fn add(game: &mut Game) {
    game.avatar(|login| Caller { 0: somewhere(&mut login.rng), ..Caller::default() });
    game.keyed(|key| Register { 0: somewhere(&mut key.rng), ..Register::default() });
    game.kind::<Receipt>();
    game.count::<Filed>(|filed, sums| sums.add("orders", filed.0.map(u64::count_ones).iter().sum::<u32>()));
    game.event::<Echo>();
    game.event::<Sealed>();
    game.on_rpc::<Order, (&Place, &mut Life)>(|cx, Order(bot, number, sealed), (place, mut life)| {
        *life = Life(if life.1 == 0 { cx.rng().bits() } else { life.0 }, life.1 + 1);
        cx.tell(Echo(life.0, life.1));
        match number % 4 {
            MAILED => cx.send(Recipient::keyed::<Register>(&bot.to_string()), File(number, sealed)),
            SPAWNED => _ = cx.spawn(Receipt(*place, Stub(bot, number))),
            RELAYED => cx.send(generated(1 + u64::from(number) % RUNNERS as u64), Forward(bot, number)),
            _ => return,
        }
        // A committed event also ties its avatar to the commit, which would hide a failure to do so without.
        if (number / 4).is_multiple_of(2) {
            cx.tell(Sealed(number));
        }
    });
    game.on::<Forward, ()>(|cx, Forward(bot, number), ()| {
        cx.send(Recipient::keyed::<Register>(&bot.to_string()), File(number, 0));
    });
    game.system::<&Stub>(Phase::Settle, |cx, Stub(bot, number)| {
        if cx.rng().chance(0.2) {
            cx.send(Recipient::keyed::<Register>(&bot.to_string()), File(*number, 0));
            cx.despawn();
        }
    });
    game.on::<File, (&mut Filed, &mut Slips)>(|cx, File(number, sealed), (mut filed, mut slips)| {
        // Only an order of another sort can then make room.
        if number % 4 == MAILED && filed.0.map(u64::count_ones).iter().sum::<u32>() % 5 == 4 {
            return cx.defer();
        }
        let has = |number: u32| filed.0[number as usize / 64] >> (number % 64) & 1 == 1;
        slips.orders_repeated += u32::from(has(number));
        slips.seals_broken += u32::from(sealed != 0 && !has(sealed));
        filed.0[number as usize / 64] |= 1 << (number % 64);
        if cx.rng().chance(0.5) {
            cx.park();
        }
    });
}

/// Circles, places numbered orders in spells, and checks its events.
#[derive(Default)]
pub struct Customer {
    bot: u32,
    legs: Circler,
    acts: u32,
    orders: u32,
    echo: (u64, u32),
    lives: BTreeSet<u64>,
    sealed: u32,
    sealed_mail: u32,
    seals: u64,
}

pub fn customer(bot: u32) -> Customer {
    Customer { bot, ..Customer::default() }
}

impl Behaviour for Customer {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        self.acts += 1;
        if self.acts % 25 < 10 && self.acts.is_multiple_of(3) && self.orders + 1 < MAX_ORDERS {
            client.call(&Order(self.bot, self.orders + 1, self.sealed_mail))?;
            self.orders += 1;
        }
        self.legs.act(client)
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        let bot = self.bot;
        if let Some(Echo(life, count)) = event.get() {
            let last = std::mem::replace(&mut self.echo, (life, count));
            if !self.lives.insert(life) && last != (life, count - 1) {
                return Err(format!("bot {bot} heard the echo {:?} after {last:?}", self.echo));
            }
        } else if let Some(Sealed(number)) = event.get() {
            let last = std::mem::replace(&mut self.sealed, number);
            self.sealed_mail = if number % 4 == MAILED { number } else { self.sealed_mail };
            self.seals += 1;
            if number <= last || number > self.orders {
                return Err(format!("bot {bot} heard that order {number} was sealed after order {last}"));
            }
        }
        Ok(())
    }

    fn rolled_back(&mut self) {
        self.sealed_mail = 0;
        // The world may live through the same ticks again, with the same random numbers.
        self.lives.clear();
    }

    fn trades(&self) -> u64 {
        self.seals
    }
}
