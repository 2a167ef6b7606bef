//! What is saved, and what happens when it cannot be.

use crate::ground::*;
use crate::stage::*;
use std::collections::BTreeSet;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 10, durable)]
struct Bag(List<u8, 3>, #[net(max = 5)] u8);

#[derive(Kind, Default)]
#[net(id = 10)]
struct Porter(Place, Bag);

/// Has the traveller pay 30 to the third resident, who then pays 1 back.
fn begin_trade(seed: u64) -> Stage {
    let stage = Stage::with(seeded(seed), |game| {
        game.on::<Pay, &mut Purse>(|cx, Pay(amount), mut purse| {
            purse.0 += amount;
            if amount == 30 {
                purse.0 -= 1;
                cx.send(cx.sender().unwrap(), Pay(1));
            }
        })
    });
    stage.cue(traveller(), |me| me.pay(resident(2), 30));
    stage
}

const NEITHER: [u32; 2] = [COINS, COINS];
const BOTH: [u32; 2] = [COINS - 29, COINS + 29];

fn traders(stage: &Stage) -> [u32; 2] {
    [traveller(), resident(2)].map(|id| stage.purse(id))
}

#[test]
fn a_crash_in_the_middle_of_a_trade_leaves_both_sides_or_neither() {
    let mut outcomes = BTreeSet::new();
    for victims in [&[0][..], &[2], &[0, 2]] {
        for (seed, wait) in moments(6, 0.24) {
            let mut stage = begin_trade(seed);
            // A first payment that never reaches the store is what leaves neither.
            if seed == 0 {
                stage.cluster.cut(stage.nodes[0], Node::STORE);
            }
            stage.act(resident(0), |_| {});
            stage.run_for(wait);
            victims.iter().for_each(|victim| stage.cluster.crash(stage.nodes[*victim]));
            assert_eq!(stage.audit().sums.get("coins"), (4 * COINS).into());
            stage.until(|stage| victims.iter().all(|victim| !stage.is_alive(*victim)));
            stage.finish();
            stage.run_for(seconds(0.4));
            outcomes.insert(traders(&stage));
        }
    }
    assert_eq!(outcomes, [NEITHER, BOTH].into());
}

#[test]
fn a_trade_that_every_zone_is_stopped_in_is_finished_by_the_next() {
    let mut with_mail = 0;
    for (seed, wait) in moments(4, 0.2) {
        let mut stage = begin_trade(seed);
        stage.act(resident(0), |_| {});
        stage.run_for(wait);
        stage.ids.into_iter().for_each(|zone| stage.stop_zone(zone));
        assert!(stage.run_until(seconds(1.0), |cluster| cluster.exits() == [const { Ok(()) }; 3]));
        with_mail += stage.audit().mail;
        stage.add_zones(1);
        stage.finish();
        stage.run_for(seconds(0.4));
        assert_eq!(traders(&stage), BOTH, "seed {seed}");
    }
    assert!(with_mail >= 2);
}

#[test]
fn a_save_whose_request_or_reply_is_lost_is_retried_and_takes_effect_once() {
    for lose_request in [true, false] {
        let mut stage = Stage::new(0);
        let zone = stage.nodes[0];
        stage.next_commit(0);
        stage.run_for(seconds(0.01));
        if lose_request {
            stage.cut(zone, Node::STORE)
        } else {
            stage.cut(Node::STORE, zone)
        }
        stage.act(traveller(), |me| me.pay(resident(2), 30));
        stage.run_for(seconds(0.4));
        assert_eq!(stage.notes.paid.read().len(), usize::from(!lose_request));
        stage.heal();
        stage.run_for(seconds(1.5));
        stage.finish();
        assert_eq!((stage.notes.paid.read(), traders(&stage), stage.exits()), (vec![30], [70, 130], vec![]));
    }
}

#[test]
fn state_that_outgrows_its_limits_is_refused_when_it_is_written() {
    let (full, tried) = (Log::default(), Log::default());
    let logs = (full.clone(), tried.clone());
    let mut stage = Stage::with(seeded(0), |game| {
        game.kind::<Porter>();
        game.generate(|world| _ = world.spawn(Porter(middle(0), Bag::default())));
        game.system::<&mut Bag>(Phase::Act, move |_, mut bag| {
            bag.0.push(7).unwrap_or_else(|full| logs.0.push(full.capacity));
            bag.1 += 1;
            logs.1.push(bag.1);
        });
    });
    let victim = stage.nodes[0];
    stage.crash(victim);
    assert_eq!(stage.finish().quarantined, 0);
    let Bag(items, count) = entity(&stage, generated(5)).get().unwrap();
    assert_eq!((&items[..], count), (&[7; 3][..], 5));
    assert_eq!((full.read()[0], &tried.read()[..8]), (3, &[1, 2, 3, 4, 5, 6, 6, 6][..]));
}

#[test]
fn twenty_seconds_without_the_store_cost_no_zone_and_no_connection() {
    let mut stage = Stage::new(0);
    let (ada, _) = stage.join("ada");
    stage.set_store_down(true);
    stage.run_for(seconds(0.1));
    stage.act(traveller(), |me| me.pay(resident(2), 30));
    let (bob, before) = (stage.knock("bob"), stage.commits(0));
    stage.run_for(seconds(20.0));
    assert_eq!((stage.commits(0), traders(&stage)), (before, [70, COINS]));
    assert!(stage.client(ada).applied_inputs() > 590 && stage.client(bob).avatar().is_none());

    stage.heal();
    stage.run_for(seconds(4.0));
    stage.finish();
    let report = stage.bot_report();
    assert!((0..3).all(|cell| stage.is_alive(cell)) && stage.exits().is_empty());
    assert_eq!((report.connected, report.disconnects, traders(&stage)), (2, 0, [70, 130]));
    assert!(report.longest_stall_ms < 150.0, "{report:?}");
}
