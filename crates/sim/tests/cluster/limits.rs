//! A game can go right up to each limit on its schema, and is refused at start-up just past it.

use crate::fixtures::balls::{Game, Options, Rules, generated};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

/// With a `Body`, which holds five numbers, it makes the largest kind.
#[derive(Component, Clone, Copy)]
#[net(id = 20, durable)]
struct Hoard([u64; 16_379]);

impl Default for Hoard {
    fn default() -> Self {
        Self(std::array::from_fn(|index| u64::MAX - index as u64))
    }
}

#[derive(Kind, Default)]
#[net(id = 20)]
struct Dragon(Body, Hoard);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Speech(Text<504>);

#[derive(Rpc, Clone, Copy)]
#[net(id = 2, unreliable)]
struct Murmur(Blob<240>);

#[derive(Message, Clone, Copy)]
#[net(id = 9)]
struct Rouse;

#[test]
fn the_largest_entity_is_handed_off_sent_and_recovered_whole() {
    // Without optimisation, each move of a value takes a copy of it on the stack.
    let roomy = std::thread::Builder::new().stack_size(32 << 20);
    let test = || {
        let mut sim = NetcodeSim::new(2, Options { check: false, ..Options::default() }, |game| {
            game.kind::<Dragon>();
            game.generate(|world| _ = world.spawn(Dragon(at(-20.0, 10.0), Hoard::default())));
            game.on::<Rouse, (&mut Body, &mut Hoard)>(|_, _, (mut body, mut hoard)| {
                body.0.x = 10.0;
                hoard.0[16_378] = 7;
            });
        });
        let dragon = generated(1);
        let ada = sim.join("ada");
        let mut expected = Hoard::default();
        sim.act(ada.id, move |me| me.cx.send(dragon, Rouse));
        expected.0[16_378] = 7;
        sim.until(|cluster| {
            let seen = cluster.client(ada.bot).entity(dragon).and_then(|seen| seen.get::<Hoard>());
            seen.is_some_and(|hoard| hoard.0 == expected.0)
        });
        sim.wait(0.5);
        assert_eq!(sim.owner(dragon), 1);

        let east = sim.zone(sim.zones[1]).unwrap();
        sim.crash(east);
        sim.until(|cluster| cluster.entities().iter().any(|entity| entity.id == dragon));
        assert!(sim.owner(dragon) == 0 && sim.get::<Hoard>(dragon).0 == expected.0);
    };
    roomy.spawn(test).unwrap().join().unwrap();
}

#[test]
fn the_longest_rpc_gets_past_datagrams_that_are_full_of_unreliable_ones() {
    let heard = Log::default();
    let speech = "é".repeat(252);
    let log = heard.clone();
    let mut sim = NetcodeSim::new(1, Options::default(), |game| {
        game.rpc::<Murmur>();
        game.on_rpc::<Speech, ()>(move |_, Speech(text), ()| log.push(text.to_string()));
    });
    let ada = sim.join("ada");
    let mut unsaid = Some(Speech(speech.as_str().try_into().unwrap()));
    ada.each_tick(move |client, _| {
        for _ in 0..2 {
            client.call(&Murmur(Blob::default()))?;
        }
        unsaid.take().map_or(Ok(()), |speech| client.call(&speech))
    });
    sim.until(|_| !heard.read().is_empty());
    sim.wait(0.3);
    assert_eq!(heard.read(), [speech]);
}

#[test]
fn a_player_crosses_a_border_at_the_highest_tick_rate() {
    let mut sim = NetcodeSim::new(2, Options::default(), |game| game.settings().tick_rate = 128);
    let ada = sim.join("ada");
    ada.each_tick(|client, _| client.send_input(&Walk(Angle(0.0), 0.1)).map(drop));
    sim.until(|cluster| cluster.client(ada.bot).applied_inputs() > 160);
    assert_eq!((sim.owner(ada.id), sim.client(&ada).corrections()), (1, 0));
    sim.finish();
}

#[test]
fn just_past_a_limit_a_game_is_refused_with_the_numbers() {
    #[derive(Rpc, Clone, Copy)]
    #[net(id = 1, unreliable)]
    struct Shout([u8; 33]);
    #[derive(Message, Clone, Copy)]
    #[net(id = 1)]
    struct Parcel([u8; 4097]);
    #[derive(Event, Clone, Copy)]
    #[net(id = 1)]
    struct Saga([u8; 513]);

    type Excess = fn(&mut Game);
    let excesses: [(Excess, &str); 4] = [
        (|game| game.rpc::<Shout>(), "Shout holds 33 numbers; the most is 32"),
        (|game| game.message::<Parcel>(), "Parcel holds 4097 numbers; the most is 4096"),
        (|game| game.event::<Saga>(), "Saga holds 513 numbers; the most is 512"),
        (
            |game| _ = game.setting("lore", "a".repeat(4_000_000), ..),
            "bytes of JSON, and the most is 4000000",
        ),
    ];
    for (excess, cause) in excesses {
        let rules = Rules::new(|game| {
            game.avatar(|_| Runner::default());
            excess(game);
        });
        let error = rules.err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{error:?} lacks {cause:?}");
    }
}

#[test]
fn a_player_sees_a_whole_raid_at_any_distance() {
    let mut sim = NetcodeSim::new(2, Options::default(), |game| {
        game.generate(|world| {
            for index in 0..65 {
                world.spawn(wagon(90.0, f64::from(index)));
            }
        });
    });
    let ada = sim.join("ada");
    let refused = Log::default();
    let log = refused.clone();
    sim.act(ada.id, move |me| {
        for serial in 1..=65 {
            if me.sight.set_relevant(generated(serial), true).is_err() {
                log.push(serial);
            }
        }
    });
    sim.wait(0.5);
    let seen: Vec<_> = (1..=65).filter(|serial| sim.sees(&ada, generated(*serial))).collect();
    assert_eq!((seen, refused.read()), (Vec::from_iter(1..=64), vec![65]));
    sim.finish();
}
