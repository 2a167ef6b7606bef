//! Game code that hangs costs few zones, and a handler that fails everywhere is switched off in place of its entities.

use crate::fixtures::balls::*;
use crate::fixtures::signals::Log;
use worldmesh_replication::wire::SkipCause;

/// Whether its handler hangs.
#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Craft(bool);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable, outside)]
struct Gift(u32);

fn hang() {
    spend(seconds(3600.0));
}

fn crafting_cluster() -> Cluster {
    let rules = rules(|game| {
        game.named("crafting").on_rpc::<Craft, &mut Purse>(|_, Craft(hangs), mut purse| {
            if hangs {
                hang();
            }
            purse.0 += 1;
        });
    });
    start(rules, 3, seeded(0))
}

fn craft(cluster: &mut Cluster, bot: BotId, hangs: bool) {
    cluster.with_client(bot, |client| _ = client.call(&Craft(hangs)));
}

/// Runs with a supervisor, which replaces each zone that has ended.
fn supervise(cluster: &mut Cluster, for_s: u32) {
    for _ in 0..for_s {
        cluster.run_for(seconds(1.0));
        cluster.add_zones(3 - cluster.zones().len());
    }
}

fn join(cluster: &mut Cluster, account: &str) -> BotId {
    let bot = cluster.add_bot(account, ());
    assert!(cluster.run_until(seconds(10.0), |cluster| cluster.avatar(bot).is_some()));
    bot
}

fn purse(cluster: &Cluster, bot: BotId) -> u32 {
    cluster.avatar(bot).unwrap().get::<Purse>().unwrap().0
}

#[test]
fn an_rpc_that_hangs_costs_one_zone_whose_exit_names_the_handler_and_the_entity() {
    let mut cluster = crafting_cluster();
    let ada = join(&mut cluster, "ada");
    let avatar = cluster.avatar(ada).unwrap().id;
    craft(&mut cluster, ada, true);
    supervise(&mut cluster, 20);

    let exits = cluster.exits();
    assert!(matches!(&exits[..], [Err(cause)] if cause.contains("in crafting, at tick")), "{exits:?}");
    let strikes = cluster.store().strikes().to_vec();
    assert!(matches!(&strikes[..], [strike] if strike.entity == Some(avatar) && strike.hung), "{strikes:?}");
    assert_eq!(Vec::from_iter(cluster.skipped(ada).iter().map(|it| it.cause)), [SkipCause::MayHaveRun]);
    assert!(cluster.avatar(ada).is_some() && cluster.audit().quarantined == 0);
    assert_sound(&cluster);
}

#[test]
fn a_client_that_keeps_hanging_an_rpc_from_new_accounts_costs_two_zones_at_most_and_others_still_use_it() {
    for has_used_it_properly in [false, true] {
        let mut cluster = crafting_cluster();
        let honest = ["ada", "bob", "cy"].map(|account| join(&mut cluster, account));
        for bot in &honest {
            craft(&mut cluster, *bot, false);
        }
        let mut abusers = vec![join(&mut cluster, "vandal")];
        if has_used_it_properly {
            craft(&mut cluster, abusers[0], false);
        }
        supervise(&mut cluster, 2);
        for round in 0..20 {
            for bot in &abusers {
                craft(&mut cluster, *bot, true);
            }
            supervise(&mut cluster, 3);
            abusers.push(join(&mut cluster, &format!("vandal{round}")));
            // A new account tries to earn its place first.
            craft(&mut cluster, abusers[round + 1], false);
        }
        assert!((1..=2).contains(&cluster.exits().len()), "{:?}", cluster.exits());
        assert!(cluster.skipped(abusers[10]).iter().any(|skipped| skipped.cause == SkipCause::SwitchedOff));

        for bot in &honest {
            craft(&mut cluster, *bot, false);
        }
        supervise(&mut cluster, 1);
        assert_eq!(honest.map(|bot| purse(&cluster, bot)), [2; 3]);
        assert_sound(&cluster);
    }
}

#[test]
fn accounts_that_were_made_ready_beforehand_cost_two_zones_and_regulars_still_use_it() {
    let mut cluster = crafting_cluster();
    let regular = join(&mut cluster, "ada");
    craft(&mut cluster, regular, false);
    cluster.run_for(seconds(1.0));
    cluster.disconnect(regular);
    cluster.run_for(seconds(610.0));
    let abusers = Vec::from_iter((0..8).map(|number| join(&mut cluster, &format!("vandal{number}"))));
    for bot in &abusers {
        craft(&mut cluster, *bot, false);
    }
    supervise(&mut cluster, 2);
    for abuser in abusers {
        craft(&mut cluster, abuser, true);
        supervise(&mut cluster, 5);
    }
    let regular = join(&mut cluster, "ada");
    craft(&mut cluster, regular, false);
    supervise(&mut cluster, 1);
    assert_eq!((cluster.exits().len(), purse(&cluster, regular)), (2, 2));
}

#[test]
fn calls_that_each_stay_under_the_limit_are_waited_for_or_struck_together() {
    for (calls, exits) in [(2, 0), (4, 1)] {
        let rules = rules(|game| {
            game.on_rpc::<Craft, &mut Purse>(|_, _, mut purse| {
                spend(seconds(1.1));
                purse.0 += 1;
            });
        });
        let mut cluster = start(rules, 3, seeded(0));
        let ada = join(&mut cluster, "ada");
        let avatar = cluster.avatar(ada).unwrap().id;
        cluster.run_for(seconds(1.0));
        for _ in 0..calls {
            craft(&mut cluster, ada, false);
        }
        supervise(&mut cluster, 20);
        let struck = Vec::from_iter(cluster.store().strikes().iter().map(|strike| strike.entity));
        assert_eq!(
            (cluster.exits().len(), struck),
            (exits, vec![Some(avatar); exits]),
            "{:?}",
            cluster.exits()
        );
        let declared_dead = (1..=3).filter(|zone| !cluster.store().is_alive(ZoneId(*zone))).count();
        assert_eq!(declared_dead, exits);
    }
}

/// Has the avatar pass this amount on to a post, in a durable message or not.
#[derive(Rpc, Clone, Copy)]
#[net(id = 2)]
struct Offer(u32, bool);

#[derive(Message, Clone, Copy)]
#[net(id = 2)]
struct Tip(u32);

#[test]
fn what_a_player_makes_a_messages_handler_do_is_blamed_on_that_player() {
    for (is_durable, hangs) in [(false, false), (false, true), (true, false), (true, true)] {
        let take = move |amount: u32, purse: &mut u32| {
            if amount == 13 && hangs {
                hang();
            }
            assert!(amount != 13 || hangs, "thirteen");
            *purse += amount;
        };
        let rules = rules(|game| {
            add_posts(game);
            game.on_rpc::<Offer, &Purse>(|cx, Offer(amount, is_durable), _| {
                if is_durable {
                    cx.send(generated(7), Gift(amount));
                } else {
                    cx.send(generated(7), Tip(amount));
                }
            });
            game.on::<Gift, &mut Purse>(move |_, Gift(amount), mut purse| take(amount, &mut purse.0));
            game.on::<Tip, &mut Purse>(move |_, Tip(amount), mut purse| take(amount, &mut purse.0));
        });
        let mut cluster = start(rules, 3, seeded(0));
        let offer = |cluster: &mut Cluster, bot, amount| {
            cluster.with_client(bot, |client| _ = client.call(&Offer(amount, is_durable)));
            supervise(cluster, 4);
        };
        let ada = join(&mut cluster, "ada");
        offer(&mut cluster, ada, 1);
        for number in 0..7 {
            let abuser = join(&mut cluster, &format!("vandal{number}"));
            offer(&mut cluster, abuser, 13);
        }
        offer(&mut cluster, ada, 2);
        let post = cluster.entity(generated(7)).map(|post| post.get::<Purse>().unwrap().0);
        let outcome = (post, cluster.audit().quarantined, cluster.exits().len());
        assert_eq!(outcome, (Some(3), 0, usize::from(hangs)), "durable: {is_durable}, hangs: {hangs}");
    }
}

#[test]
fn a_system_that_hangs_for_one_entity_costs_one_zone_and_that_entity() {
    let broken = Switch::default();
    let switch = broken.clone();
    let rules = rules(|game| {
        add_posts(game);
        game.system::<&Tally>(Phase::Think, move |cx, _| {
            if switch.is_on() && cx.id() == generated(7) {
                hang();
            }
        });
    });
    let mut cluster = start(rules, 3, seeded(0));
    broken.set(true);
    supervise(&mut cluster, 15);
    let quarantine = cluster.audit().quarantine;
    assert!(matches!(&quarantine[..], [line] if line.contains(file!())), "{quarantine:?}");
    assert!(cluster.entity(generated(7)).is_none());
    assert_eq!((cluster.exits().len(), cluster.entities().len()), (1, 63));
    assert_sound(&cluster);
}

#[test]
fn a_system_that_hangs_for_every_entity_is_switched_off() {
    let broken = Switch::default();
    let switch = broken.clone();
    let rules = rules(|game| {
        add_posts(game);
        game.system::<&Tally>(Phase::Think, move |_, _| {
            if switch.is_on() {
                hang();
            }
        });
    });
    let mut cluster = start(rules, 3, seeded(0));
    broken.set(true);
    supervise(&mut cluster, 30);
    // They all hung in one tick.
    assert_eq!((cluster.exits().len(), cluster.entities().len(), cluster.audit().quarantined), (3, 64, 0));
    assert_sound(&cluster);
}

#[test]
fn the_world_plays_on_without_a_system_that_panics_for_everybody_until_it_is_released() {
    let broken = Switch::default();
    let calls = Log::default();
    let switch = broken.clone();
    let log = calls.clone();
    let rules = rules(|game| {
        add_posts(game);
        game.named("weather").system::<&Place>(Phase::Act, move |cx, _| {
            assert!(!switch.is_on(), "no sky");
            log.push(cx.id());
        });
    });
    let mut cluster = start(rules, 3, seeded(0));
    let ada = cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(1.0));
    broken.set(true);
    cluster.run_for(seconds(0.04));
    broken.set(false);
    cluster.run_for(seconds(1.0));

    let called = calls.read().len();
    let applied = cluster.client(ada).applied_inputs();
    cluster.add_zones(1);
    cluster.run_for(seconds(5.0));
    assert_eq!((calls.read().len(), cluster.entities().len(), cluster.audit().quarantined), (called, 65, 0));
    assert!(cluster.client(ada).applied_inputs() > applied + 100);
    assert_eq!(warnings(&mut cluster), ["weather is switched off"]);

    cluster.release_all();
    cluster.run_for(seconds(1.0));
    assert!(calls.read().len() > called + 65);
    assert_sound(&cluster);
}

#[test]
fn mail_waits_for_a_handler_that_fails_and_a_rolling_deploy_of_a_new_build_delivers_it() {
    // For two, it is the entities that are set aside. For twenty, it is the handler.
    for (gifts, quarantined) in [(2, 2), (20, 0)] {
        let broken = Switch::default();
        let game = |broken: Switch| {
            rules(|game| {
                add_posts(game);
                game.on::<Gift, &mut Purse>(move |_, Gift(amount), mut purse| {
                    assert!(!broken.is_on(), "no hands");
                    purse.0 += amount;
                });
            })
        };
        let mut cluster = start(game(broken.clone()), 2, seeded(0));
        broken.set(true);
        for serial in 1..=gifts {
            cluster.send_from_outside(&serial.to_string(), generated(serial), Gift(1)).unwrap();
            cluster.run_for(seconds(0.3));
        }
        let audit = cluster.audit();
        assert_eq!((audit.mail, audit.dead_letters, audit.quarantined), (gifts, 0, quarantined));

        cluster.deploy(game(Switch::default()));
        for zone in cluster.zones() {
            cluster.add_zones(1);
            cluster.run_for(seconds(1.0));
            cluster.terminate(zone);
            cluster.run_for(seconds(4.0));
        }
        assert_eq!(cluster.settle().mail, 0);
        assert_eq!(all::<Purse>(&cluster).iter().map(|(_, purse)| u64::from(purse.0)).sum::<u64>(), gifts);
        assert_sound(&cluster);
    }
}

#[derive(Input, Clone, Copy)]
#[net(id = 2)]
struct Stride(bool);

#[test]
fn players_who_make_a_step_panic_cannot_stop_it_for_those_who_walk() {
    let rules = rules(|game| {
        game.predict::<Walker, _, _>(|place: &mut Place, Stride(trips)| {
            assert!(!trips, "tripped");
            place.0.y += 1.0;
        });
    });
    let mut cluster = start(rules, 2, seeded(0));
    let stride = |cluster: &mut Cluster, bot, trips| {
        cluster.with_client(bot, |client| client.send_input(&Stride(trips))).unwrap();
        cluster.run_for(seconds(0.5));
    };
    let ada = join(&mut cluster, "ada");
    stride(&mut cluster, ada, false);
    for number in 0..25 {
        let abuser = join(&mut cluster, &format!("vandal{number}"));
        stride(&mut cluster, abuser, true);
    }
    stride(&mut cluster, ada, false);
    assert_eq!(cluster.avatar(ada).unwrap().position().y, 2.0);
    assert_eq!(cluster.store().strikes().len(), 5);
}
