//! A game made to notice. Its entities cross borders all the time, move coins in every way that the API has,
//! and write down in durable state whatever reaches them twice, out of order or not at all.
//!
//! They act in short spells, since an entity that is always busy is never clean, and so is never handed off.

mod orders;

pub use orders::customer;

use crate::ground::*;
use std::sync::Arc;

const RUNNERS: usize = 12;
const VAULTS: usize = 3;
const FORTUNE: u32 = 100_000;

/// What should never happen. The audit requires each to total zero.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 10, durable)]
struct Slips {
    #[net(id = 1, audience = Authority)]
    out_of_turn: u32,
    #[net(id = 2, audience = Authority)]
    orders_repeated: u32,
    #[net(id = 3, audience = Authority)]
    seals_broken: u32,
}

/// The last number that a runner sent to each runner and vault, and how many of its coins came back.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 11, durable)]
struct Sent(#[net(audience = Authority)] [u32; RUNNERS + VAULTS], #[net(audience = Authority)] u32);

/// The last number from each runner.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 12, durable)]
struct Received(#[net(audience = Authority)] [u32; RUNNERS]);

/// A runner's last carrier, and the tick in which that despawns.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 13)]
struct Dispatched(#[net(audience = Authority)] Option<EntityId>, #[net(audience = Authority)] u64);

/// The ticks of a carrier's spawn and of its end.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 14, durable)]
struct Span(#[net(audience = Server)] u64, #[net(audience = Server)] u64);

#[derive(Kind, Default)]
#[net(id = 10, range = 16)]
struct Runner(Place, Velocity, Purse, Slips, Sent, Received, Dispatched);

#[derive(Kind, Default)]
#[net(id = 11)]
struct Carrier(Place, Velocity, Purse, Span);

#[derive(Kind, Default)]
#[net(id = 12)]
struct Vault(Place, Purse, Slips, Received);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
struct Numbered(u32);

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable)]
struct Coins(u32);

pub fn relay() -> Arc<Rules> {
    rules(|game| {
        add_runners(game);
        add_numbers(game);
        add_coins(game);
        orders::add(game);
        add_books(game);
    })
}

fn somewhere(rng: &mut Rng) -> Place {
    Place(Position::new(rng.range(-32.0..32.0), 0.0, rng.range(-32.0..32.0)))
}

fn some_way(rng: &mut Rng) -> Velocity {
    Velocity(DVec3::new(rng.range(-2.0..2.0), 0.0, rng.range(-2.0..2.0)))
}

fn some_runner(rng: &mut Rng) -> EntityId {
    generated(1 + rng.below(RUNNERS as u64))
}

/// True now and then in a third of the ticks. Most of a runner's mail is then sent in bursts.
fn stirs(cx: &mut Context<'_, '_>, probability: f64) -> bool {
    (cx.tick().0 / 10 + cx.id().serial()).is_multiple_of(3) && cx.rng().chance(probability)
}

fn add_runners(game: &mut Game) {
    game.kind::<Runner>();
    game.generate(|world| {
        for _ in 0..RUNNERS {
            let (place, way) = (somewhere(&mut world.rng), some_way(&mut world.rng));
            world.spawn(Runner { 0: place, 1: way, 2: Purse(FORTUNE), ..Runner::default() });
        }
    });
    add_balls(game, 0, &Switch::default());
    // Every third one swings through the middle, about as fast as handoffs are allowed.
    game.system::<(&mut Place, &Sent)>(Phase::Act, |cx, (mut place, _)| {
        let serial = cx.id().serial();
        if serial.is_multiple_of(3) {
            let side = if (cx.tick().0 / (10 + serial)).is_multiple_of(2) { 1.0 } else { -1.0 };
            let reach = side * (3.0 + 2.0 * serial as f64);
            place.0 = Position::new(reach, 0.0, if serial.is_multiple_of(2) { reach } else { -reach });
        }
    });
}

fn add_numbers(game: &mut Game) {
    game.keyed(|key| Vault { 0: somewhere(&mut key.rng), ..Vault::default() });
    game.system::<&mut Sent>(Phase::Think, |cx, mut sent| {
        if stirs(cx, 0.15) {
            let (to, burst) = (cx.rng().below((RUNNERS + VAULTS) as u64) as usize, 1 + cx.rng().below(3));
            for _ in 0..burst {
                sent.0[to] += 1;
                match to.checked_sub(RUNNERS) {
                    None => cx.send(generated(1 + to as u64), Numbered(sent.0[to])),
                    Some(vault) => {
                        cx.send(Recipient::keyed::<Vault>(&vault.to_string()), Numbered(sent.0[to]))
                    }
                }
            }
        }
    });
    game.on::<Numbered, (&mut Received, &mut Slips)>(|cx, Numbered(number), (mut received, mut slips)| {
        let last = &mut received.0[cx.sender().unwrap().serial() as usize - 1];
        slips.out_of_turn += u32::from(number != *last + 1);
        *last = number;
    });
    game.on_bounce::<Numbered, &mut Slips>(|_, _, mut slips| slips.out_of_turn += 1);
}

fn pay<'a>(cx: &mut Context<'_, '_>, purse: &mut Purse, to: impl Into<Recipient<'a>>) {
    let amount = purse.0.min(1 + cx.rng().below(99) as u32);
    purse.0 -= amount;
    cx.send(to, Coins(amount));
}

fn add_coins(game: &mut Game) {
    game.kind::<Carrier>();
    game.system::<(&Place, &mut Purse, &mut Dispatched)>(Phase::Think, |cx, (place, mut purse, mut last)| {
        let (mut rng, tick) = (cx.rng(), cx.tick().0);
        match stirs(cx, 0.15).then(|| rng.below(5)) {
            Some(0) => pay(cx, &mut purse, some_runner(&mut rng)),
            Some(1) => pay(cx, &mut purse, Recipient::keyed::<Vault>(&rng.below(VAULTS as u64).to_string())),
            Some(2) => pay(cx, &mut purse, Recipient::account(&format!("bot-{}", rng.below(7)))),
            Some(_) => {
                let span = Span(tick, tick + 1 + rng.below(30));
                purse.0 -= 7;
                let carrier = cx.spawn(Carrier(*place, some_way(&mut rng), Purse(7), span));
                *last = Dispatched(Some(carrier), span.1);
                if rng.chance(0.5) {
                    pay(cx, &mut purse, carrier);
                }
            }
            None => {}
        }
        // From a little before its end to just after, so that mail and despawn meet in every order.
        if let Some(carrier) = last.0.filter(|_| tick + 4 >= last.1 + rng.below(8)) {
            pay(cx, &mut purse, carrier);
            last.0 = None;
        }
        // This mail can reach the store before the spawn does.
        for other in cx.near(16.0) {
            if other.get::<Span>().is_some_and(|span| span.0 + 1 == tick) {
                pay(cx, &mut purse, other.id());
            }
        }
    });
    // If this is refused, it has nobody to come back to.
    game.system::<(&Purse, &Span)>(Phase::Settle, |cx, (purse, span)| {
        if cx.tick().0 >= span.1 {
            let heir = some_runner(&mut cx.rng());
            cx.send(heir, Coins(purse.0));
            cx.despawn();
        }
    });
    game.system::<(&mut Purse, &Received)>(Phase::Settle, |cx, (mut purse, _)| {
        let mut rng = cx.rng();
        if cx.id().serial() > RUNNERS as u64 && rng.chance(0.2) {
            if rng.chance(0.3) {
                pay(cx, &mut purse, some_runner(&mut rng));
            }
            cx.park();
        }
    });
    game.on::<Coins, &mut Purse>(|cx, Coins(amount), mut purse| {
        purse.0 += amount;
        if cx.rng().chance(0.2) {
            cx.refuse();
        }
    });
    game.on_bounce::<Coins, (&mut Purse, &mut Sent)>(|cx, Coins(amount), (mut purse, mut sent)| {
        (purse.0, sent.1) = (purse.0 + amount, sent.1 + 1);
        if cx.rng().chance(0.1) {
            cx.refuse();
        }
    });
    game.on_bounce::<Coins, &mut Purse>(|_, Coins(amount), mut purse| purse.0 += amount);
}

fn add_books(game: &mut Game) {
    game.count::<Purse>(|purse, sums| sums.add("coins", purse.0));
    game.count_mail::<Coins>(|coins, sums| sums.add("coins", coins.0));
    game.count::<Sent>(|sent, sums| {
        sums.add("coins minted", FORTUNE);
        sums.add("numbers sent", sent.0.iter().sum::<u32>());
        sums.add("bounces", sent.1);
    });
    game.count::<Received>(|received, sums| sums.add("numbers", received.0.iter().sum::<u32>()));
    game.count_mail::<Numbered>(|_, sums| sums.add("numbers", 1));
    game.count::<Slips>(|slips, sums| {
        sums.add("mail out of turn", slips.out_of_turn);
        sums.add("orders that lasted twice", slips.orders_repeated);
        sums.add("sealed orders that were undone", slips.seals_broken);
    });
    game.balance("coins", "coins minted");
    game.balance("numbers", "numbers sent");
    for slip in ["mail out of turn", "orders that lasted twice", "sealed orders that were undone"] {
        game.balance(slip, "the allowance");
    }
}
