//! Mail from outside the world.

use crate::fixture::*;
use worldmesh_model::{EntityId, Tick};
use worldmesh_store::*;

fn an_order_is_posted_once(mut s: Fixture) {
    let [a, dead] = s.start([]);
    let [first, other] = [1, 2].map(|serial| s.spawn(a, serial));
    s.commit(&Commit { tick: Tick(70), exit: true, ..s.next(dead) });
    assert_eq!(s.post(order("é\0", to(&first))), Receipt::New(first.id));
    assert_eq!(s.post(order("é\0", Address::KeyOrNew("guild".into(), 1))), Receipt::Repeat(first.id));
    assert_eq!(s.post(OutsideOrder { fingerprint: 1, ..order("é\0", to(&other)) }), Receipt::Conflict);

    let mail = s.inbox(a);
    let sender = EntityId::OUTSIDE;
    let tick = Tick(70);
    let letter = Letter {
        sender,
        seed: 0,
        tick,
        ordinal: 0,
        message: 21,
        body: b"gold".to_vec(),
        order_key: Some("é\0".into()),
        caller: None,
    };
    assert_eq!(
        mail,
        [Mail {
            id: mail[0].id,
            to: first.id,
            returned: false,
            returned_by: None,
            posted: tick,
            letter,
            reason: None,
            waiting: false
        }]
    );
    assert_eq!(s.rows().len(), 2);
}

fn an_order_for_nobody_leaves_its_key_free(mut s: Fixture) {
    let [a] = s.start([]);
    for address in [to(&row(a, 1)), Address::Key("guild".into()), Address::Entity(EntityId::OUTSIDE)] {
        assert_eq!(s.post(order("1", address)), Receipt::NoReceiver);
    }
    assert_eq!(s.contents().mail, []);
    let guild = generated(1).id;
    assert_eq!(s.post(order("1", Address::KeyOrNew("guild".into(), 5))), Receipt::New(guild));
    assert_eq!(s.post(order("2", Address::Key("guild".into()))), Receipt::New(guild));
    assert_eq!((s.row(guild).row.seed, s.contents().mail.len()), (5, 2));
}

fn an_order_wakes_what_mail_wakes(mut s: Fixture) {
    let [a] = s.start([]);
    let rows = [s.enter(a, "ada"), s.spawn(a, 1)];
    s.write(a, rows.clone().map(|row| Write::Park(row, None)));
    for row in &rows {
        s.post(order(&row.id.to_string(), to(row)));
    }
    assert!(s.rows().iter().map(|stored| stored.parked).eq([true, false]));
}

fn a_refused_order_is_a_dead_letter(mut s: Fixture) {
    let [a] = s.start([]);
    let row = s.spawn(a, 1);
    s.post(order("1", to(&row)));
    s.refuse_mail(a);
    let Contents { mail, dead_letters, .. } = s.contents();
    assert_eq!(
        (mail, dead_letters[0].to, dead_letters[0].returned_by),
        (vec![], EntityId::OUTSIDE, Some(row.id))
    );
}

fn each_order_deletes_a_few_receipts_that_have_expired(mut s: Fixture) {
    let [a] = s.start([]);
    let row = s.spawn(a, 1);
    let post = |s: &mut Fixture, key: usize, unix_s| {
        s.post(OutsideOrder { unix_s, ..order(&format!("{key:02}"), to(&row)) })
    };
    let new = Receipt::New(row.id);
    let repeat = Receipt::Repeat(row.id);
    for key in 0..=MAX_EXPIRED {
        assert_eq!(post(&mut s, key, 10), new);
    }
    let consumed = s.inbox(a).iter().map(|mail| (mail.id, MailOutcome::Accepted)).collect();
    s.commit(&Commit { consumed, ..s.next(a) });
    let mut post = |key, unix_s| post(&mut s, key, unix_s);
    assert_eq!([post(50, 10 + RECEIPT_KEPT_S), post(0, 10)], [new.clone(), repeat.clone()]);
    assert_eq!(
        [post(51, 11 + RECEIPT_KEPT_S), post(MAX_EXPIRED, 10), post(MAX_EXPIRED - 1, 10)],
        [new.clone(), repeat.clone(), new]
    );
}

fn a_receipt_lasts_as_long_as_its_letter_waits(mut s: Fixture) {
    let [a] = s.start([generated(1)]);
    let rows = [generated(1), s.spawn(a, 1), s.spawn(a, 2)];
    let post = |s: &mut Fixture, key: &str, row: &Row, unix_s| {
        s.post(OutsideOrder { unix_s, ..order(key, to(row)) })
    };
    for (key, row) in ["unclaimed", "deferred", "unread"].into_iter().zip(&rows) {
        post(&mut s, key, row, 10);
    }
    let consumed = vec![(s.inbox(a)[0].id, MailOutcome::Deferred)];
    s.commit(&Commit { consumed, ..s.next(a) });
    post(&mut s, "later", &rows[0], 11 + RECEIPT_KEPT_S);
    for (key, row) in ["unclaimed", "deferred", "unread"].into_iter().zip(&rows) {
        assert_eq!(post(&mut s, key, row, 12 + RECEIPT_KEPT_S), Receipt::Repeat(row.id), "{key}");
    }
}

fn an_order_needs_a_world_and_a_key_that_fits(mut s: Fixture) {
    let with_key = |bytes| order(&"k".repeat(bytes), Address::KeyOrNew("guild".into(), 1));
    s.assert_refused(Request::PostOrder(with_key(1)));
    let [] = s.start([]);
    s.assert_refused(Request::PostOrder(with_key(MAX_ORDER_KEY_BYTES + 1)));
    assert_eq!(s.post(with_key(MAX_ORDER_KEY_BYTES)), Receipt::New(generated(1).id));
}

fn no_entity_gets_the_id_of_the_outside(mut s: Fixture) {
    let outside = generated(EntityId::OUTSIDE.serial());
    s.assert_refused(Request::CreateWorld(world(1), vec![outside.clone()]));
    let [a] = s.start([generated(outside.id.serial() - 1)]);
    s.assert_writes_refused(a, [Write::Insert(outside)]);
    s.assert_refused(Request::PostOrder(order("1", Address::KeyOrNew("guild".into(), 1))));
    assert!(matches!(s.post(order("1", to(&generated(EntityId::OUTSIDE.serial() - 1)))), Receipt::New(_)));
}

against_every_store! {
    an_order_is_posted_once,
    an_order_for_nobody_leaves_its_key_free,
    an_order_wakes_what_mail_wakes,
    a_refused_order_is_a_dead_letter,
    each_order_deletes_a_few_receipts_that_have_expired,
    a_receipt_lasts_as_long_as_its_letter_waits,
    an_order_needs_a_world_and_a_key_that_fits,
    no_entity_gets_the_id_of_the_outside,
}
