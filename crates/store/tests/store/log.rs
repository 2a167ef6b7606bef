//! Zones' logs: what goes in one is read, claimed and delivered as if it were in the tables, and no log grows for ever.

use crate::fixture::*;
use worldmesh_model::{Tick, ZoneId};
use worldmesh_store::*;

fn set_clock(s: &mut Fixture, second: u64) {
    s.store
        .simulate(Host { unix_us: second * 1_000_000, identity: StoreIdentity { lineage: 1, timeline: 0 } });
}

/// Spawns an entity, and writes it again, which goes in the log.
fn logged(s: &mut Fixture, zone: ZoneId, serial: u64) -> Row {
    let row = moved(&s.spawn(zone, serial), 1);
    s.write(zone, [Write::Update(row.clone())]);
    row
}

fn send_within(s: &mut Fixture, zone: ZoneId, receiver: &Row, ordinal: u32) -> Committed {
    let sent = vec![(to(receiver), letter(receiver, ordinal))];
    s.commit(&Commit { sent, staying: vec![(receiver.id, receiver.generation)], ..s.next(zone) })
}

fn read_row(s: &mut Fixture, row: &Row) -> Row {
    let Ok(Reply::Row(Some(stored))) = s.execute(Request::ReadRow(row.id)) else { panic!("it has no row") };
    stored.row
}

fn every_reader_sees_what_was_last_written(mut s: Fixture) {
    let [a] = s.start([]);
    let quiet = logged(&mut s, a, 1);
    let mut avatar = s.enter(a, "ada");
    for _ in 0..5 {
        avatar = moved(&avatar, 0);
        s.write(a, [Write::TryUpdate(avatar.clone())]);
        assert_eq!([read_row(&mut s, &avatar), s.row(avatar.id).row], [avatar.clone(), avatar.clone()]);
    }
    assert_eq!(s.execute(Request::ReadKeyed("ada".into())), Ok(Reply::Row(Some(s.row(avatar.id)))));
    assert_eq!(read_row(&mut s, &quiet), quiet);

    let mut copy = Fixture::memory();
    copy.import(&s.export()).unwrap();
    assert!(copy.rows().into_iter().map(|stored| stored.row).eq([avatar, quiet]));
}

fn a_claim_folds_the_log_into_the_row_so_a_second_crash_loses_no_more(mut s: Fixture) {
    let [first, second, third] = s.start([]);
    let mut row = logged(&mut s, first, 1);
    for (deaths, (dying, heir)) in [(first, second), (second, third)].into_iter().enumerate() {
        s.mark_dead(dying);
        s.see_deaths(third, deaths as u64 + 1);
        let orphans = s.see_deaths(heir, deaths as u64 + 1);
        let expected = claimed(&row, heir);
        assert_eq!(s.claim(heir, orphans), std::slice::from_ref(&expected));
        row = expected.row;
    }
    assert_eq!(read_row(&mut s, &row), row);
}

fn an_orphan_is_offered_near_where_it_is(mut s: Fixture) {
    let [a, b] = s.start([]);
    let mut row = s.spawn(a, 1);
    for _ in 0..14 {
        row = moved(&row, 1);
        s.write(a, [Write::TryUpdate(row.clone())]);
    }
    s.mark_dead(a);
    let drift = s.see_deaths(b, 1)[0].cell.x.abs_diff(row.cell.x);
    assert!((1..=MAX_DRIFT_CELLS).contains(&drift), "{drift}");
}

fn an_old_owners_log_says_nothing_of_an_entity_that_has_left_or_come_back(mut s: Fixture) {
    let [a, b] = s.start([]);
    let row = logged(&mut s, a, 1);
    let away = changed(&row, 1);
    s.write(b, [Write::Update(away.clone())]);
    assert_eq!(read_row(&mut s, &row), away);
    s.assert_writes_refused(a, [Write::Update(moved(&row, 0))]);

    let back = changed(&away, 2);
    s.write(a, [Write::Update(back.clone())]);
    assert_eq!([read_row(&mut s, &row), s.row(row.id).row], [back.clone(), back]);
}

fn a_handoff_that_is_taken_back_keeps_what_was_logged(mut s: Fixture) {
    let [a] = s.start([]);
    let row = logged(&mut s, a, 1);
    assert_eq!(s.claim(a, [orphan(&row, Some(a))]), [claimed(&row, a)]);
}

fn what_expires_is_still_there_once_its_record_is_deleted(mut s: Fixture) {
    set_clock(&mut s, 1);
    let [a] = s.start([]);
    let quiet = logged(&mut s, a, 1);
    send_within(&mut s, a, &quiet, 1);
    let mut busy = s.spawn(a, 2);
    for second in 2..90 {
        set_clock(&mut s, second);
        busy = moved(&busy, 0);
        let reply = s.write(a, [Write::Update(busy.clone())]);
        assert_eq!((reply.mail.len(), reply.must_stay.is_empty()), (1, second > 11));
    }
    assert!(s.rows().into_iter().map(|stored| stored.row).eq([quiet, busy]));
    assert_eq!(ordinals(&s.contents().mail), [1]);
}

fn mail_in_the_log_and_in_the_table_is_one_mailbox(mut s: Fixture) {
    let [a, b] = s.start([]);
    let row = s.spawn(a, 1);
    s.send(b, [(to(&row), letter(&row, 1))]);
    assert_eq!(send_within(&mut s, a, &row, 2).must_stay, [row.id]);
    s.send(a, [(to(&row), letter(&row, 3))]);
    send_within(&mut s, a, &row, 4);

    let inbox = s.inbox(a);
    assert_eq!(ordinals(&inbox), [1, 2, 3, 4]);
    assert_eq!(s.contents().mail, inbox);
    assert_eq!(s.letters(Request::ReadMailbox { of: row.id, limit: 9 }), inbox);

    let consumed = vec![(inbox[0].id, MailOutcome::Accepted), (inbox[1].id, MailOutcome::Deferred)];
    let reply = s.commit(&Commit { consumed, ..s.next(a) });
    assert!(
        reply.mail.iter().map(|(_, mail)| (mail.letter.ordinal, mail.waiting)).eq([(3, true), (4, true)])
    );
    let consumed = vec![(inbox[3].id, MailOutcome::Accepted)];
    assert_eq!(s.commit(&Commit { consumed: consumed.clone(), ..s.next(a) }).must_stay, []);
    s.assert_refused(Request::Commit(Commit { consumed, ..s.next(a) }));
}

fn logged_mail_follows_its_receiver_out_of_the_zone(mut s: Fixture) {
    let [a, dying, heir] = s.start([]);
    let [parked, deleted] = [1, 2].map(|serial| s.spawn(a, serial));
    let orphaned = s.spawn(dying, 1);
    send_within(&mut s, a, &parked, 1);
    send_within(&mut s, dying, &orphaned, 2);
    let sent = vec![(to(&deleted), letter(&parked, 3))];
    s.commit(&Commit { sent, staying: vec![(deleted.id, deleted.generation)], ..s.next(a) });

    s.write(a, [Write::Park(parked, Some(Tick(99))), Write::Delete(deleted.id, deleted.generation)]);
    s.mark_dead(dying);
    s.see_deaths(a, 1);
    let orphans = s.see_deaths(heir, 1);
    s.claim(heir, orphans);
    assert!(s.inbox(heir).iter().map(|mail| (mail.letter.ordinal, mail.returned)).eq([
        (1, false),
        (2, false),
        (3, true)
    ]));
}

fn a_connection_that_missed_a_commit_reads_the_log_and_carries_on(mut s: Fixture) {
    let [a] = s.start([]);
    let row = logged(&mut s, a, 1);
    let sent = vec![(to(&row), letter(&row, 1))];
    let row = moved(&row, 0);
    let staying = vec![(row.id, row.generation)];
    let commit = Commit { writes: vec![Write::Update(row.clone())], sent, staying, ..s.next(a) };
    let reply = s.commit(&commit);
    s.store.forget(a);
    assert_eq!(s.commit(&commit), reply);

    let row = moved(&row, 0);
    let consumed = vec![(reply.mail[0].1.id, MailOutcome::Accepted)];
    s.commit(&Commit { writes: vec![Write::Update(row.clone())], consumed, ..s.next(a) });
    assert_eq!((read_row(&mut s, &row), s.contents().mail), (row, vec![]));
}

against_every_store! {
    every_reader_sees_what_was_last_written,
    a_claim_folds_the_log_into_the_row_so_a_second_crash_loses_no_more,
    an_orphan_is_offered_near_where_it_is,
    an_old_owners_log_says_nothing_of_an_entity_that_has_left_or_come_back,
    a_handoff_that_is_taken_back_keeps_what_was_logged,
    what_expires_is_still_there_once_its_record_is_deleted,
    mail_in_the_log_and_in_the_table_is_one_mailbox,
    logged_mail_follows_its_receiver_out_of_the_zone,
    a_connection_that_missed_a_commit_reads_the_log_and_carries_on,
}

/// Commits `count` times, this many microseconds apart, while one entity keeps changing and another's row is locked.
/// Gives the most records that the log had.
fn longest_log(count: u64, apart_us: u64) -> usize {
    let mut store = MemoryStore::default();
    store.execute(&Request::CreateWorld(world(1), Vec::new())).unwrap();
    store.execute(&Request::Register).unwrap();
    let zone = ZoneId(1);
    let (locked, mut busy) = (moved(&row(zone, 1), 0), row(zone, 2));
    let mut longest = 0;
    for number in 1..=count {
        busy.last_input += 1;
        let writes = match number {
            1 => vec![Write::Insert(row(zone, 1)), Write::Insert(busy.clone())],
            2 => vec![Write::Update(locked.clone()), Write::Update(busy.clone())],
            _ => vec![Write::Update(busy.clone())],
        };
        store.set_clock(1 + number * apart_us);
        store.execute(&Request::Commit(Commit { zone, number, writes, ..Commit::default() })).unwrap();
        store.set_locked(locked.id, true);
        assert!(number == 1 || store.row(locked.id).unwrap().row == locked, "at commit {number}");
        longest = longest.max(store.log_records());
    }
    longest
}

#[test]
fn a_log_is_bounded_in_time_and_in_length_even_while_a_row_cannot_be_folded() {
    assert!((90..130).contains(&longest_log(400, 100_000)));
    assert!((1024..1064).contains(&longest_log(2500, 0)));
}
