//! Mail that waits, and what a dead letter says of itself.

use crate::fixture::*;
use worldmesh_model::Tick;
use worldmesh_model::ZoneId;
use worldmesh_store::*;

against_every_store!(
    deferred_mail_holds_up_only_its_own_ordering_key_until_it_is_retried,
    orders_wait_for_each_other_only_if_they_share_an_ordering_key,
    deferred_mail_wakes_nothing_and_follows_its_receiver_when_retried,
    deferred_mail_bounces_when_its_receiver_is_deleted,
    a_dead_letter_keeps_both_its_reasons,
    an_order_that_is_refused_is_noted_in_its_receipt_and_the_journal,
);

fn defer_all(s: &mut Fixture, zone: ZoneId) -> Committed {
    let consumed = s.inbox(zone).iter().map(|mail| (mail.id, MailOutcome::Deferred)).collect();
    s.commit(&Commit { consumed, ..s.next(zone) })
}

fn held_up(s: &mut Fixture, zone: ZoneId) -> Vec<bool> {
    s.inbox(zone).iter().map(|mail| mail.waiting).collect()
}

fn deferred_mail_holds_up_only_its_own_ordering_key_until_it_is_retried(mut s: Fixture) {
    let [zone] = s.start([]);
    let [bag, ada, bo] = [1, 2, 3].map(|serial| s.spawn(zone, serial));
    s.send(zone, [(to(&bag), letter(&ada, 0))]);
    assert_eq!(defer_all(&mut s, zone).mail, []);
    s.send(zone, [(to(&bag), letter(&ada, 1)), (to(&bag), letter(&bo, 2)), (to(&bo), letter(&ada, 3))]);
    assert_eq!(held_up(&mut s, zone), [true, false, false]);

    s.commit(&Commit { retried: vec![bag.id], ..s.next(zone) });
    assert_eq!((ordinals(&s.inbox(zone)), held_up(&mut s, zone)), (vec![0, 1, 2, 3], vec![false; 4]));
}

fn orders_wait_for_each_other_only_if_they_share_an_ordering_key(mut s: Fixture) {
    let [zone] = s.start([]);
    let bag = s.spawn(zone, 1);
    let post =
        |s: &mut Fixture, key, ordering_key| s.post(OutsideOrder { ordering_key, ..order(key, to(&bag)) });
    post(&mut s, "a", 0);
    post(&mut s, "b", 7);
    defer_all(&mut s, zone);
    for (key, ordering_key) in [("c", 0), ("d", 7), ("e", 8)] {
        post(&mut s, key, ordering_key);
    }
    assert_eq!(held_up(&mut s, zone), [false, true, false]);
}

fn deferred_mail_wakes_nothing_and_follows_its_receiver_when_retried(mut s: Fixture) {
    let [zone, next] = s.start([]);
    let [parked, moved] = [1, 2].map(|serial| s.spawn(zone, serial));
    s.send(zone, [(to(&parked), letter(&moved, 0)), (to(&moved), letter(&parked, 1))]);
    defer_all(&mut s, zone);
    s.write(zone, [Write::Park(parked.clone(), None)]);
    assert_eq!(s.write(next, [Write::Update(changed(&moved, 1))]).mail, []);
    assert!(s.row(parked.id).parked);

    s.commit(&Commit { retried: vec![parked.id, moved.id], ..s.next(next) });
    assert_eq!((ordinals(&s.inbox(next)), s.row(parked.id).parked), (vec![1], false));
}

fn deferred_mail_bounces_when_its_receiver_is_deleted(mut s: Fixture) {
    let [zone] = s.start([]);
    let [bag, ada] = [1, 2].map(|serial| s.spawn(zone, serial));
    s.send(zone, [(to(&bag), letter(&ada, 0))]);
    defer_all(&mut s, zone);
    let mail = s.write(zone, [Write::Delete(bag.id, bag.generation)]).mail;
    assert_eq!(Vec::from_iter(mail.iter().map(|(_, mail)| (mail.to, mail.returned))), [(ada.id, true)]);
}

fn refuse_all(s: &mut Fixture, zone: ZoneId, reason: &str) {
    let consumed =
        s.inbox(zone).iter().map(|mail| (mail.id, MailOutcome::Refused(reason.into(), Tick(0)))).collect();
    s.commit(&Commit { consumed, ..s.next(zone) });
}

fn a_dead_letter_keeps_both_its_reasons(mut s: Fixture) {
    let [zone] = s.start([]);
    let [bag, ada] = [1, 2].map(|serial| s.spawn(zone, serial));
    s.send(zone, [(to(&bag), letter(&ada, 0))]);
    refuse_all(&mut s, zone, "no room");
    refuse_all(&mut s, zone, "no handler");
    assert_eq!(s.contents().dead_letters[0].reason.as_deref(), Some("no room; on its return, no handler"));
    let health = s.health();
    assert_eq!(health.dead_letters, 1);
}

fn an_order_that_is_refused_is_noted_in_its_receipt_and_the_journal(mut s: Fixture) {
    let [zone] = s.start([]);
    let bag = s.spawn(zone, 1);
    let key = "shop \"7\" \\ é\0\n";
    let reason = "no room";
    s.post(order(key, to(&bag)));
    refuse_all(&mut s, zone, reason);
    assert_eq!(s.post(order(key, to(&bag))), Receipt::Dead(bag.id, reason.into()));
    s.number_events(0);
    let event = s.journal(0, 9).entries.remove(0).event;
    assert_eq!((event.name.as_str(), event.source), (DEAD_LETTER_EVENT, bag.id));
    assert_eq!(event.json, r#"{"idempotency_key":"shop \"7\" \\ é\u0000\n","reason":"no room"}"#);

    let dead = s.contents().dead_letters[0].id;
    s.redeliver(dead, None).unwrap();
    assert_eq!(s.post(order(key, to(&bag))), Receipt::Repeat(bag.id));
}
