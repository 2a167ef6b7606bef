//! Durable messages take effect once, wait, or come back; and they make and wake keyed entities.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use std::collections::BTreeSet;

#[derive(Kind, Default)]
#[net(id = 10)]
struct Vault(Place, Purse);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 11, transient)]
struct Glow(Position);

#[derive(Kind, Default)]
#[net(id = 11)]
struct Spark(Glow);

/// A stored kind that no handler fits.
#[derive(Kind, Default)]
#[net(id = 12)]
struct Stone(Place);

fn with_mail_kinds(seed: u64) -> ThreeZones {
    ThreeZones::with(seeded(seed), |game| {
        game.keyed(|_| Vault(middle(1), Purse(0)));
        game.kind::<Spark>();
        game.kind::<Stone>();
    })
}

fn vault(name: &str) -> Recipient<'_> {
    Recipient::keyed::<Vault>(name)
}

fn vaults(sim: &ThreeZones) -> Vec<EntityId> {
    sim.entities().iter().filter(|entity| entity.is::<Vault>()).map(|entity| entity.id).collect()
}

fn spawn(sim: &mut ThreeZones, entity: impl Kind + Send) -> EntityId {
    let ids = Log::default();
    let spawned = ids.clone();
    sim.act(resident(2), move |me| spawned.push(me.cx.spawn(entity)));
    ids.read()[0]
}

/// Checks that the traveller's 30 coins came back once, from `from`.
#[track_caller]
fn assert_bounced(sim: &mut ThreeZones, from: Option<EntityId>) {
    let audit = sim.finish();
    assert_eq!((sim.logs.bounced.read(), sim.logs.paid.read()), (vec![(30, from)], vec![]));
    assert_eq!((sim.purse(traveller()), audit.mail, audit.dead_letters), (COINS, 0, 0));
}

#[test]
fn mail_that_was_fetched_before_its_receiver_went_away_and_came_back_is_not_delivered_again() {
    let mut sim = ThreeZones::new(0);
    let home = sim.nodes[0];
    let ids = sim.ids;
    // The mail is posted while one reply is on its way, and the next commit fetches it. Only the reply to that
    // one is slow, since a zone that is silent for longer would be declared dead. It is not forwarded.
    let sender = sim.nodes[2];
    sim.cut(sender, home);
    sim.set_store_delay(home, Some(seconds(0.2)..seconds(0.2)));
    sim.next_commit(0);
    sim.schedule(resident(2), |me| me.pay(traveller(), 30));
    sim.run_for(seconds(0.3));
    sim.set_store_delay(home, Some(seconds(1.4)..seconds(1.4)));
    let fetched = sim.commits(0) + 1;
    sim.until(|sim| sim.commits(0) == fetched);
    sim.set_store_delay(home, None);
    sim.mend(sender, home);
    assert_eq!((sim.store().mail().count(), sim.row(traveller()).owner), (1, Some(ids[0])));

    sim.pin(cell(0), ids[1]).unwrap();
    sim.until(|sim| sim.runs_in(traveller(), 1) && sim.purse(traveller()) == 130);
    sim.pin(cell(0), ids[0]).unwrap();
    sim.until(|sim| sim.runs_in(traveller(), 0));
    assert_eq!(sim.commits(0), fetched, "the reply came too soon");

    sim.next_commit(0);
    sim.finish();
    assert_eq!((sim.logs.paid.read(), sim.purse(traveller())), (vec![30], 130));
}

#[test]
fn mail_keeps_its_order_while_sender_and_receiver_both_move() {
    let mut sim = ThreeZones::new(0);
    let before = sim.handoffs().0;
    for amount in 1..=12 {
        sim.schedule(resident(2), move |me| *me.place = middle(amount as usize / 2 % 3));
        sim.move_to_cell(traveller(), amount as usize % 3);
        sim.act(traveller(), move |me| me.pay(resident(2), amount));
        sim.run_for(seconds(0.2));
    }
    sim.finish();
    assert_eq!(sim.logs.paid.read(), Vec::from_iter(1..=12));
    assert!(sim.handoffs().0 - before >= 8);
}

#[test]
fn mail_that_races_a_despawn_is_taken_or_comes_back() {
    let mut outcomes = BTreeSet::new();
    for ticks in 0..6 {
        let mut sim = with_mail_kinds(ticks);
        for _ in 0..ticks {
            sim.schedule(resident(2), |_| {});
        }
        sim.schedule(resident(2), |me| {
            me.pay(resident(1), me.purse.0);
            me.cx.despawn();
        });
        sim.act(traveller(), |me| me.pay(resident(2), 30));
        sim.finish();
        outcomes.insert((sim.purse(traveller()), sim.purse(resident(1)), sim.logs.bounced.read()));
    }
    assert_eq!(outcomes, [(70, 230, vec![]), (100, 200, vec![(30, Some(resident(2)))])].into());
}

#[test]
fn mail_for_an_entity_that_was_despawned_comes_back() {
    let mut sim = with_mail_kinds(0);
    let gone = spawn(&mut sim, Vault(middle(2), Purse(0)));
    sim.until(|sim| sim.store().row(gone).is_some());
    sim.act(gone, |me| me.cx.despawn());
    sim.until(|sim| sim.store().row(gone).is_none());
    sim.act(traveller(), move |me| me.pay(gone, 30));
    assert_bounced(&mut sim, Some(gone));
}

#[test]
fn mail_for_an_id_that_was_never_spawned_comes_back() {
    for nobody in [generated(999), EntityId::new(ZoneId(77), 1)] {
        let mut sim = with_mail_kinds(0);
        sim.act(traveller(), move |me| me.pay(nobody, 30));
        assert_bounced(&mut sim, Some(nobody));
    }
}

#[test]
fn mail_for_an_id_that_a_live_zone_never_reaches_comes_back_after_a_wait() {
    let mut sim = with_mail_kinds(0);
    let nobody = EntityId::new(sim.ids[2], 1_000_000);
    sim.act(traveller(), move |me| me.pay(nobody, 30));
    sim.run_for(seconds(1.0));
    assert!(sim.audit().mail == 1 && sim.logs.bounced.read().is_empty());
    sim.run_for(seconds(1.5));
    assert!(sim.is_alive(2));
    assert_bounced(&mut sim, Some(nobody));
}

#[test]
fn mail_for_an_uncommitted_spawn_waits_for_it_and_comes_back_if_its_zone_dies() {
    for dies in [false, true] {
        let mut sim = with_mail_kinds(0);
        let spawner = sim.nodes[2];
        sim.cut(spawner, Node::STORE);
        let newborn = spawn(&mut sim, Vault(middle(2), Purse(0)));
        sim.act(traveller(), move |me| me.pay(newborn, 30));
        sim.run_for(seconds(0.3));
        assert!(sim.store().row(newborn).is_none() && sim.store().mail().all(|mail| mail.to == newborn));
        assert_eq!(sim.store().mail().count(), 1);
        if dies {
            sim.crash(spawner);
            assert_bounced(&mut sim, Some(newborn));
        } else {
            sim.finish();
            assert_eq!(sim.purse(newborn), 30);
        }
    }
}

#[test]
fn mail_for_a_transient_entity_comes_back() {
    let mut sim = with_mail_kinds(0);
    let spark = spawn(&mut sim, Spark(Glow(middle(2).0)));
    sim.act(traveller(), move |me| me.pay(spark, 30));
    assert_bounced(&mut sim, Some(spark));
    assert!(sim.find(spark).is_some());
}

#[test]
fn mail_that_no_handler_fits_comes_back() {
    let mut sim = with_mail_kinds(0);
    let stone = spawn(&mut sim, Stone(middle(2)));
    sim.act(traveller(), move |me| me.pay(stone, 30));
    assert_bounced(&mut sim, Some(stone));
}

#[test]
fn mail_that_is_refused_comes_back_and_leaves_no_trace() {
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.on::<Pay, &mut Purse>(|cx, Pay(amount), mut purse| {
            purse.0 += amount;
            cx.send(resident(1), Pay(1));
            cx.refuse();
        })
    });
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    assert_bounced(&mut sim, Some(resident(2)));
}

#[test]
fn mail_for_an_unknown_account_comes_back() {
    let mut sim = with_mail_kinds(0);
    sim.act(traveller(), |me| me.pay(Recipient::account("nobody"), 30));
    assert_bounced(&mut sim, None);
    assert_eq!(sim.store().rows().count(), 4);
}

#[test]
fn mail_for_a_player_who_is_offline_waits_for_the_next_login() {
    let mut sim = with_mail_kinds(0);
    let (ada, avatar) = sim.join("ada");
    sim.disconnect(ada);
    sim.until(|sim| sim.row(avatar).parked);
    sim.act(traveller(), |me| me.pay(Recipient::account("ada"), 1));
    sim.act(traveller(), move |me| me.pay(avatar, 2));
    sim.run_for(seconds(2.0));
    assert!(sim.audit().mail == 2 && sim.row(avatar).parked);

    sim.join("ada");
    assert_eq!(sim.finish().mail, 0);
    assert_eq!((sim.logs.paid.read(), sim.purse(avatar)), (vec![1, 2], 3));
}

#[test]
fn mail_with_nobody_to_come_back_to_is_a_dead_letter_and_still_counts() {
    let mut sim = with_mail_kinds(0);
    for (from, to) in [(0, 2), (2, 0)] {
        sim.schedule(resident(from), move |me| {
            me.pay(resident(to), COINS);
            me.cx.despawn();
        });
    }
    let audit = sim.finish();
    assert_eq!((audit.entities, audit.mail, audit.dead_letters), (2, 0, 2));
}

#[test]
fn a_bounce_that_is_refused_is_a_dead_letter_and_is_not_tried_again() {
    let tries = Log::default();
    let log = tries.clone();
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.on_bounce::<Pay, ()>(move |cx, Pay(amount), ()| {
            log.push(amount);
            cx.refuse();
        })
    });
    sim.act(traveller(), |me| me.pay(generated(999), 30));
    sim.run_for(seconds(1.0));
    assert_eq!((sim.finish().dead_letters, tries.read(), sim.purse(traveller())), (1, vec![30], 70));
}

#[test]
fn zones_that_write_to_one_new_key_at_once_make_one_entity() {
    for seed in 0..3 {
        let mut sim = with_mail_kinds(seed);
        for cell in 0..3 {
            sim.schedule(resident(cell), |me| me.pay(vault("guild"), 10));
        }
        sim.schedule(traveller(), |me| me.pay(vault("Guild"), 1));
        assert_eq!(sim.finish().entities, 6);
        let purses: BTreeSet<_> = vaults(&sim).into_iter().map(|id| sim.purse(id)).collect();
        assert_eq!(purses, [1, 30].into());
        assert!(vaults(&sim).into_iter().all(|id| sim.runs_in(id, 1)));
    }
}

#[test]
fn a_parked_entity_is_woken_by_mail_with_its_id_and_its_state() {
    let mut sim = with_mail_kinds(0);
    sim.act(traveller(), |me| me.pay(vault("guild"), 10));
    sim.until(|sim| sim.logs.paid.read() == [10]);
    let guild = vaults(&sim)[0];
    for (round, to) in [vault("guild"), guild.into()].into_iter().enumerate() {
        sim.act(guild, move |me| {
            me.place.0.y = 1.0 + round as f64;
            me.cx.park();
        });
        sim.run_for(seconds(1.0));
        assert!(vaults(&sim).is_empty() && sim.audit().parked == 1);
        sim.act(traveller(), move |me| me.pay(to, 10));
        sim.until(|sim| sim.logs.paid.read().len() == 2 + round);
        assert_eq!(vaults(&sim), [guild]);
        assert_eq!(entity(&sim, guild).get::<Place>().unwrap().0.y, 1.0 + round as f64);
    }
    sim.finish();
    assert_eq!(sim.purse(guild), 30);
}

#[test]
fn mail_that_races_a_parking_is_never_left_waiting() {
    let mut still_parked = BTreeSet::new();
    for ticks in 0..6 {
        let mut sim = with_mail_kinds(ticks);
        for _ in 0..ticks {
            sim.schedule(resident(2), |_| {});
        }
        sim.schedule(resident(2), |me| me.cx.park());
        sim.act(traveller(), |me| me.pay(resident(2), 30));
        let audit = sim.finish();
        assert_eq!((sim.logs.paid.read(), audit.mail), (vec![30], 0), "after {ticks} ticks");
        still_parked.insert(audit.parked);
    }
    assert_eq!(still_parked, [0, 1].into());
}
