//! What is saved, and what happens when it cannot be.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use std::collections::BTreeSet;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 10, durable)]
struct Bag(List<u8, 3>, #[net(max = 5)] u8);

#[derive(Kind, Default)]
#[net(id = 10)]
struct Porter(Place, Bag);

/// Has the traveller pay 30 to the third resident, who then pays 1 back.
fn begin_trade(seed: u64) -> ThreeZones {
    let sim = ThreeZones::with(seeded(seed), |game| {
        game.on::<Pay, &mut Purse>(|cx, Pay(amount), mut purse| {
            purse.0 += amount;
            if amount == 30 {
                purse.0 -= 1;
                cx.send(cx.sender().unwrap(), Pay(1));
            }
        })
    });
    sim.schedule(traveller(), |me| me.pay(resident(2), 30));
    sim
}

const NEITHER: [u32; 2] = [COINS, COINS];
const BOTH: [u32; 2] = [COINS - 29, COINS + 29];

fn traders(sim: &ThreeZones) -> [u32; 2] {
    [traveller(), resident(2)].map(|id| sim.purse(id))
}

#[test]
fn a_crash_in_the_middle_of_a_trade_leaves_both_sides_or_neither() {
    let mut outcomes = BTreeSet::new();
    for victims in [&[0][..], &[2], &[0, 2]] {
        for (seed, wait) in moments(6, 0.24) {
            let mut sim = begin_trade(seed);
            // A first payment that never reaches the store is what leaves neither.
            if seed == 0 {
                sim.cluster.cut(sim.nodes[0], Node::STORE);
            }
            sim.act(resident(0), |_| {});
            sim.run_for(wait);
            for victim in victims {
                sim.cluster.crash(sim.nodes[*victim]);
            }
            assert_eq!(sim.audit().sums.get("coins"), (4 * COINS).into());
            sim.until(|sim| victims.iter().all(|victim| !sim.is_alive(*victim)));
            sim.finish();
            sim.run_for(seconds(0.4));
            outcomes.insert(traders(&sim));
        }
    }
    assert_eq!(outcomes, [NEITHER, BOTH].into());
}

#[test]
fn a_trade_that_every_zone_is_stopped_in_is_finished_by_the_next() {
    let mut with_mail = 0;
    for (seed, wait) in moments(4, 0.2) {
        let mut sim = begin_trade(seed);
        sim.act(resident(0), |_| {});
        sim.run_for(wait);
        for zone in sim.ids {
            sim.stop_zone(zone);
        }
        assert!(sim.run_until(seconds(1.0), |cluster| cluster.exits() == [const { Ok(()) }; 3]));
        with_mail += sim.audit().mail;
        sim.add_zones(1);
        sim.finish();
        sim.run_for(seconds(0.4));
        assert_eq!(traders(&sim), BOTH, "seed {seed}");
    }
    assert!(with_mail >= 2);
}

#[test]
fn a_save_whose_request_or_reply_is_lost_is_retried_and_takes_effect_once() {
    for lose_request in [true, false] {
        let mut sim = ThreeZones::new(0);
        let zone = sim.nodes[0];
        sim.next_commit(0);
        sim.run_for(seconds(0.01));
        if lose_request {
            sim.cut(zone, Node::STORE)
        } else {
            sim.cut(Node::STORE, zone)
        }
        sim.act(traveller(), |me| me.pay(resident(2), 30));
        sim.run_for(seconds(0.4));
        assert_eq!(sim.logs.paid.read().len(), usize::from(!lose_request));
        sim.heal();
        sim.run_for(seconds(1.5));
        sim.finish();
        assert_eq!((sim.logs.paid.read(), traders(&sim), sim.exits()), (vec![30], [70, 130], vec![]));
    }
}

#[test]
fn state_that_outgrows_its_limits_is_refused_when_it_is_written() {
    let full = Log::default();
    let tried = Log::default();
    let logs = (full.clone(), tried.clone());
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.kind::<Porter>();
        game.generate(|world| _ = world.spawn(Porter(middle(0), Bag::default())));
        game.system::<&mut Bag>(Phase::Act, move |_, mut bag| {
            bag.0.push(7).unwrap_or_else(|full| logs.0.push(full.capacity));
            bag.1 += 1;
            logs.1.push(bag.1);
        });
    });
    let victim = sim.nodes[0];
    sim.crash(victim);
    assert_eq!(sim.finish().quarantined, 0);
    let Bag(items, count) = entity(&sim, generated(5)).get().unwrap();
    assert_eq!((&items[..], count), (&[7; 3][..], 5));
    assert_eq!((full.read()[0], &tried.read()[..8]), (3, &[1, 2, 3, 4, 5, 6, 6, 6][..]));
}

#[test]
fn twenty_seconds_without_the_store_cost_no_zone_and_no_connection() {
    let mut sim = ThreeZones::new(0);
    let (ada, _) = sim.join("ada");
    sim.set_store_down(true);
    sim.run_for(seconds(0.1));
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    let bob = sim.start_login("bob");
    let before = sim.commits(0);
    sim.run_for(seconds(20.0));
    assert_eq!((sim.commits(0), traders(&sim)), (before, [70, COINS]));
    assert!(sim.client(ada).applied_inputs() > 590 && sim.client(bob).avatar().is_none());

    sim.heal();
    sim.run_for(seconds(4.0));
    sim.finish();
    let report = sim.bot_report();
    assert!((0..3).all(|cell| sim.is_alive(cell)) && sim.exits().is_empty());
    assert_eq!((report.connected, report.disconnects, traders(&sim)), (2, 0, [70, 130]));
    assert!(report.longest_stall_ms < 150.0, "{report:?}");
}
