//! Durable messages take effect once, wait, or come back; and they make and wake keyed entities.

use crate::ground::*;
use crate::stage::*;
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

fn post_office(seed: u64) -> Stage {
    Stage::with(seeded(seed), |game| {
        game.keyed(|_| Vault(middle(1), Purse(0)));
        game.kind::<Spark>();
        game.kind::<Stone>();
    })
}

fn vault(name: &str) -> Recipient<'_> {
    Recipient::keyed::<Vault>(name)
}

fn vaults(stage: &Stage) -> Vec<EntityId> {
    stage.entities().iter().filter(|entity| entity.is::<Vault>()).map(|entity| entity.id).collect()
}

fn spawn(stage: &mut Stage, entity: impl Kind + Send) -> EntityId {
    let ids = Log::default();
    let spawned = ids.clone();
    stage.act(resident(2), move |me| spawned.push(me.cx.spawn(entity)));
    ids.read()[0]
}

/// Checks that the traveller's 30 coins came back once, from `from`.
#[track_caller]
fn assert_bounced(stage: &mut Stage, from: Option<EntityId>) {
    let audit = stage.finish();
    assert_eq!((stage.notes.bounced.read(), stage.notes.paid.read()), (vec![(30, from)], vec![]));
    assert_eq!((stage.purse(traveller()), audit.mail, audit.dead_letters), (COINS, 0, 0));
}

#[test]
fn mail_that_was_fetched_before_its_receiver_went_away_and_came_back_is_not_delivered_again() {
    let mut stage = Stage::new(0);
    let (home, ids) = (stage.nodes[0], stage.ids);
    // The mail is posted while one reply is on its way, and the next commit fetches it. Only the reply to that
    // one is slow, since a zone that is silent for longer would be buried.
    stage.set_store_delay(home, Some(seconds(0.2)..seconds(0.2)));
    stage.next_commit(0);
    stage.cue(resident(2), |me| me.pay(traveller(), 30));
    stage.run_for(seconds(0.3));
    stage.set_store_delay(home, Some(seconds(1.4)..seconds(1.4)));
    let fetched = stage.next_commit(0);
    stage.set_store_delay(home, None);
    assert_eq!((stage.store().mail().count(), stage.row(traveller()).owner), (1, Some(ids[0])));

    stage.pin(cell(0), ids[1]).unwrap();
    stage.until(|stage| stage.runs_in(traveller(), 1) && stage.purse(traveller()) == 130);
    stage.pin(cell(0), ids[0]).unwrap();
    stage.until(|stage| stage.runs_in(traveller(), 0));
    assert_eq!(stage.commits(0), fetched, "the reply came too soon");

    stage.next_commit(0);
    stage.finish();
    assert_eq!((stage.notes.paid.read(), stage.purse(traveller())), (vec![30], 130));
}

#[test]
fn mail_keeps_its_order_while_sender_and_receiver_both_move() {
    let mut stage = Stage::new(0);
    let before = stage.handoffs().0;
    for amount in 1..=12 {
        stage.cue(resident(2), move |me| *me.place = middle(amount as usize / 2 % 3));
        stage.jump(traveller(), amount as usize % 3);
        stage.act(traveller(), move |me| me.pay(resident(2), amount));
        stage.run_for(seconds(0.2));
    }
    stage.finish();
    assert_eq!(stage.notes.paid.read(), Vec::from_iter(1..=12));
    assert!(stage.handoffs().0 - before >= 8);
}

#[test]
fn mail_that_races_a_despawn_is_taken_or_comes_back() {
    let mut outcomes = BTreeSet::new();
    for ticks in 0..6 {
        let mut stage = post_office(ticks);
        (0..ticks).for_each(|_| stage.cue(resident(2), |_| {}));
        stage.cue(resident(2), |me| {
            me.pay(resident(1), me.purse.0);
            me.cx.despawn();
        });
        stage.act(traveller(), |me| me.pay(resident(2), 30));
        stage.finish();
        outcomes.insert((stage.purse(traveller()), stage.purse(resident(1)), stage.notes.bounced.read()));
    }
    assert_eq!(outcomes, [(70, 230, vec![]), (100, 200, vec![(30, Some(resident(2)))])].into());
}

#[test]
fn mail_for_an_entity_that_was_despawned_comes_back() {
    let mut stage = post_office(0);
    let gone = spawn(&mut stage, Vault(middle(2), Purse(0)));
    stage.until(|stage| stage.store().row(gone).is_some());
    stage.act(gone, |me| me.cx.despawn());
    stage.until(|stage| stage.store().row(gone).is_none());
    stage.act(traveller(), move |me| me.pay(gone, 30));
    assert_bounced(&mut stage, Some(gone));
}

#[test]
fn mail_for_an_id_that_was_never_spawned_comes_back() {
    for nobody in [generated(999), EntityId::new(ZoneId(77), 1)] {
        let mut stage = post_office(0);
        stage.act(traveller(), move |me| me.pay(nobody, 30));
        assert_bounced(&mut stage, Some(nobody));
    }
}

#[test]
fn mail_for_an_id_that_a_live_zone_never_reaches_comes_back_after_a_wait() {
    let mut stage = post_office(0);
    let nobody = EntityId::new(stage.ids[2], 1_000_000);
    stage.act(traveller(), move |me| me.pay(nobody, 30));
    stage.run_for(seconds(1.0));
    assert!(stage.audit().mail == 1 && stage.notes.bounced.read().is_empty());
    stage.run_for(seconds(1.5));
    assert!(stage.is_alive(2));
    assert_bounced(&mut stage, Some(nobody));
}

#[test]
fn mail_for_an_uncommitted_spawn_waits_for_it_and_comes_back_if_its_zone_dies() {
    for dies in [false, true] {
        let mut stage = post_office(0);
        let spawner = stage.nodes[2];
        stage.cut(spawner, Node::STORE);
        let newborn = spawn(&mut stage, Vault(middle(2), Purse(0)));
        stage.act(traveller(), move |me| me.pay(newborn, 30));
        stage.run_for(seconds(0.3));
        assert!(stage.store().row(newborn).is_none() && stage.store().mail().all(|mail| mail.to == newborn));
        assert_eq!(stage.store().mail().count(), 1);
        if dies {
            stage.crash(spawner);
            assert_bounced(&mut stage, Some(newborn));
        } else {
            stage.finish();
            assert_eq!(stage.purse(newborn), 30);
        }
    }
}

#[test]
fn mail_for_a_transient_entity_comes_back() {
    let mut stage = post_office(0);
    let spark = spawn(&mut stage, Spark(Glow(middle(2).0)));
    stage.act(traveller(), move |me| me.pay(spark, 30));
    assert_bounced(&mut stage, Some(spark));
    assert!(stage.find(spark).is_some());
}

#[test]
fn mail_that_no_handler_fits_comes_back() {
    let mut stage = post_office(0);
    let stone = spawn(&mut stage, Stone(middle(2)));
    stage.act(traveller(), move |me| me.pay(stone, 30));
    assert_bounced(&mut stage, Some(stone));
}

#[test]
fn mail_that_is_refused_comes_back_and_leaves_no_trace() {
    let mut stage = Stage::with(seeded(0), |game| {
        game.on::<Pay, &mut Purse>(|cx, Pay(amount), mut purse| {
            purse.0 += amount;
            cx.send(resident(1), Pay(1));
            cx.refuse();
        })
    });
    stage.act(traveller(), |me| me.pay(resident(2), 30));
    assert_bounced(&mut stage, Some(resident(2)));
}

#[test]
fn mail_for_an_unknown_account_comes_back() {
    let mut stage = post_office(0);
    stage.act(traveller(), |me| me.pay(Recipient::account("nobody"), 30));
    assert_bounced(&mut stage, None);
    assert_eq!(stage.store().rows().count(), 4);
}

#[test]
fn mail_for_a_player_who_is_offline_waits_for_the_next_login() {
    let mut stage = post_office(0);
    let (ada, avatar) = stage.join("ada");
    stage.disconnect(ada);
    stage.until(|stage| stage.row(avatar).parked);
    stage.act(traveller(), |me| me.pay(Recipient::account("ada"), 1));
    stage.act(traveller(), move |me| me.pay(avatar, 2));
    stage.run_for(seconds(2.0));
    assert!(stage.audit().mail == 2 && stage.row(avatar).parked);

    stage.join("ada");
    assert_eq!(stage.finish().mail, 0);
    assert_eq!((stage.notes.paid.read(), stage.purse(avatar)), (vec![1, 2], 3));
}

#[test]
fn mail_with_nobody_to_come_back_to_is_a_dead_letter_and_still_counts() {
    let mut stage = post_office(0);
    for (from, to) in [(0, 2), (2, 0)] {
        stage.cue(resident(from), move |me| {
            me.pay(resident(to), COINS);
            me.cx.despawn();
        });
    }
    let audit = stage.finish();
    assert_eq!((audit.entities, audit.mail, audit.dead_letters), (2, 0, 2));
}

#[test]
fn a_bounce_that_is_refused_is_a_dead_letter_and_is_not_tried_again() {
    let tries = Log::default();
    let log = tries.clone();
    let mut stage = Stage::with(seeded(0), |game| {
        game.on_bounce::<Pay, ()>(move |cx, Pay(amount), ()| {
            log.push(amount);
            cx.refuse();
        })
    });
    stage.act(traveller(), |me| me.pay(generated(999), 30));
    stage.run_for(seconds(1.0));
    assert_eq!((stage.finish().dead_letters, tries.read(), stage.purse(traveller())), (1, vec![30], 70));
}

#[test]
fn zones_that_write_to_one_new_key_at_once_make_one_entity() {
    for seed in 0..3 {
        let mut stage = post_office(seed);
        (0..3).for_each(|cell| stage.cue(resident(cell), |me| me.pay(vault("guild"), 10)));
        stage.cue(traveller(), |me| me.pay(vault("Guild"), 1));
        assert_eq!(stage.finish().entities, 6);
        let purses: BTreeSet<_> = vaults(&stage).into_iter().map(|id| stage.purse(id)).collect();
        assert_eq!(purses, [1, 30].into());
        assert!(vaults(&stage).into_iter().all(|id| stage.runs_in(id, 1)));
    }
}

#[test]
fn a_parked_entity_is_woken_by_mail_with_its_id_and_its_state() {
    let mut stage = post_office(0);
    stage.act(traveller(), |me| me.pay(vault("guild"), 10));
    stage.until(|stage| stage.notes.paid.read() == [10]);
    let guild = vaults(&stage)[0];
    for (round, to) in [vault("guild"), guild.into()].into_iter().enumerate() {
        stage.act(guild, move |me| {
            me.place.0.y = 1.0 + round as f64;
            me.cx.park();
        });
        stage.run_for(seconds(1.0));
        assert!(vaults(&stage).is_empty() && stage.audit().parked == 1);
        stage.act(traveller(), move |me| me.pay(to, 10));
        stage.until(|stage| stage.notes.paid.read().len() == 2 + round);
        assert_eq!(vaults(&stage), [guild]);
        assert_eq!(entity(&stage, guild).get::<Place>().unwrap().0.y, 1.0 + round as f64);
    }
    stage.finish();
    assert_eq!(stage.purse(guild), 30);
}

#[test]
fn mail_that_races_a_parking_is_never_left_waiting() {
    let mut still_parked = BTreeSet::new();
    for ticks in 0..6 {
        let mut stage = post_office(ticks);
        (0..ticks).for_each(|_| stage.cue(resident(2), |_| {}));
        stage.cue(resident(2), |me| me.cx.park());
        stage.act(traveller(), |me| me.pay(resident(2), 30));
        let audit = stage.finish();
        assert_eq!((stage.notes.paid.read(), audit.mail), (vec![30], 0), "after {ticks} ticks");
        still_parked.insert(audit.parked);
    }
    assert_eq!(still_parked, [0, 1].into());
}
