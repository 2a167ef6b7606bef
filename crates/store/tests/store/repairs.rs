//! What an operator sees of quarantined rows, mailboxes and dead letters, and does about them.

use crate::fixture::*;
use worldmesh_model::{EntityId, Tick};
use worldmesh_store::*;

fn quarantined_rows_come_in_pages(mut s: Fixture) {
    let [a] = s.start([]);
    let rows = || (1..=u64::from(MAX_PAGE) + 2).map(|serial| row(a, serial));
    s.write(a, rows().map(Write::Insert));
    s.write(a, rows().skip(1).map(|row| Write::Quarantine(row, "a panic".into())));
    let all = s.rows();
    for (after, limit, page) in [(None, u32::MAX, 1..1025), (Some(all[2].row.id), 2, 3..5), (None, 0, 0..0)] {
        assert_eq!(s.execute(Request::ReadQuarantined { after, limit }), Ok(Reply::Rows(all[page].to_vec())));
    }
}

fn mailboxes_and_dead_letters_come_in_pages(mut s: Fixture) {
    let [a] = s.start([]);
    let kept = s.spawn(a, 1);
    let unborn = row(a, 2);
    let gone = generated(9);
    s.send(a, [&kept, &unborn, &gone].iter().cycle().zip(0..9).map(|(row, n)| (to(row), letter(&gone, n))));
    assert_eq!(ordinals(&s.letters(Request::ReadMailbox { of: kept.id, limit: 2 })), [0, 3]);
    assert_eq!(ordinals(&s.letters(Request::ReadMailbox { of: unborn.id, limit: 9 })), [1, 4, 7]);

    let first = s.letters(Request::ReadDeadLetters { after: None, limit: 2 });
    let rest = s.letters(Request::ReadDeadLetters { after: Some(first[1].id), limit: 2 });
    assert_eq!([ordinals(&first), ordinals(&rest)], [vec![2, 5], vec![8]]);
    assert_eq!(s.letters(Request::ReadDeadLetters { after: Some(MailId(u64::MAX)), limit: 2 }), []);
    for deleted in [true, false] {
        assert_eq!(s.execute(Request::DeleteDeadLetter(first[1].id)), Ok(Reply::Deleted(deleted)));
    }
    assert_eq!(ordinals(&s.contents().dead_letters), [2, 8]);
}

fn only_a_quarantined_row_is_deleted_and_its_mail_bounces(mut s: Fixture) {
    let [a] = s.start([]);
    let faulty = s.enter(a, "ada");
    let sender = s.spawn(a, 1);
    let parked = s.spawn(a, 2);
    s.write(a, [Write::Quarantine(faulty.clone(), "a panic".into()), Write::Park(parked.clone(), None)]);
    s.send(a, [(to(&faulty), letter(&sender, 1))]);
    for (row, deleted) in [(&sender, false), (&parked, false), (&faulty, true), (&faulty, false)] {
        assert_eq!(s.execute(Request::DeleteQuarantined(row.id)), Ok(Reply::Deleted(deleted)));
    }
    assert!(s.inbox(a).iter().map(|mail| (mail.to, mail.returned_by)).eq([(sender.id, Some(faulty.id))]));
    assert!(s.login("ada").0 > faulty.id, "the key is free, and the id is not");
}

fn a_dead_letter_is_redelivered_once(mut s: Fixture) {
    let [a] = s.start([]);
    let [sender, receiver, other] = [1, 2, 3].map(|serial| s.spawn(a, serial));
    s.send(a, [1, 2].map(|ordinal| (to(&receiver), letter(&sender, ordinal))));
    s.post(order("1", to(&receiver)));
    s.refuse_mail(a);
    s.refuse_mail(a);
    s.commit(&Commit { tick: Tick(90), writes: vec![Write::Park(other.clone(), None)], ..s.next(a) });
    let dead = s.contents().dead_letters;

    let ways = [(None, &sender, true), (Some(other.id), &other, false), (None, &receiver, false)];
    for (dead, (chosen, to, returned)) in dead.iter().zip(ways) {
        assert_eq!(s.redeliver(dead.id, chosen), Ok(to.id));
        assert_eq!(s.redeliver(dead.id, chosen), Err(Undeliverable::NoLetter));
        let mail = s.contents().mail.pop().unwrap();
        let returned_by = returned.then_some(receiver.id);
        assert_eq!(
            mail,
            Mail {
                id: mail.id,
                to: to.id,
                returned,
                returned_by,
                posted: Tick(90),
                reason: dead.reason.clone().filter(|_| returned),
                ..dead.clone()
            }
        );
    }
    assert_eq!(s.claim(a, [orphan(&other, None)]).len(), 1);
    assert_eq!((ordinals(&s.inbox(a)), s.contents().dead_letters), (vec![1, 2, 0], vec![]));
}

fn a_dead_letter_with_no_receiver_stays(mut s: Fixture) {
    let [a] = s.start([]);
    s.send(a, [to(&generated(8)), Address::Key("nobody".into())].map(|to| (to, letter(&generated(9), 0))));
    let before = s.contents();
    assert_eq!(before.dead_letters.len(), 2);
    for dead in &before.dead_letters {
        for to in [None, Some(row(a, 1).id), Some(EntityId::OUTSIDE)] {
            assert_eq!(s.redeliver(dead.id, to), Err(Undeliverable::NoReceiver));
        }
    }
    assert_eq!(s.contents(), before);
}

against_every_store! {
    quarantined_rows_come_in_pages,
    mailboxes_and_dead_letters_come_in_pages,
    only_a_quarantined_row_is_deleted_and_its_mail_bounces,
    a_dead_letter_is_redelivered_once,
    a_dead_letter_with_no_receiver_stays,
}
