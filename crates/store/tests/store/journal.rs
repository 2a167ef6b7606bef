//! The journal of events for the outside.

use crate::fixture::*;
use worldmesh_store::*;

fn positions(s: &mut Fixture, from: u64, limit: u32) -> Vec<u64> {
    s.journal(from, limit).entries.iter().map(|entry| entry.position).collect()
}

fn events_are_appended_once_and_in_order(mut s: Fixture) {
    assert_eq!(s.journal(0, 10), JournalPage::default());
    s.create(WorldRecord { epoch: 4, ..world(1) }, vec![]);
    let [a, b] = s.start([]);
    let first = Commit { emitted: vec![emitted_event("one"), emitted_event("two")], ..s.next(a) };
    s.commit(&first);
    s.commit(&first);
    let lost = Commit { emitted: vec![emitted_event("lost")], ..s.next(b) };
    s.assert_refused(Request::Commit(Commit { writes: vec![Write::Update(row(b, 1))], ..lost }));
    s.commit(&Commit { emitted: vec![emitted_event("three")], exit: true, ..s.next(b) });

    let entry = |(name, position)| JournalEntry { position, epoch: 4, event: emitted_event(name) };
    let entries = ["one", "two", "three"].into_iter().zip(1..).map(entry).collect();
    assert_eq!(s.journal(0, 10), JournalPage { entries, newest: 3 });
}

fn a_page_is_bounded(mut s: Fixture) {
    let [a] = s.start([]);
    s.emit(a, 1100, 0);
    assert_eq!(positions(&mut s, 7, 2), [7, 8]);
    assert_eq!(positions(&mut s, 1, u32::MAX).len(), MAX_PAGE as usize);
    for (from, limit) in [(1, 0), (1101, 1), (u64::MAX, 1)] {
        assert_eq!(s.journal(from, limit), JournalPage { entries: vec![], newest: 1100 });
    }
}

fn events_get_their_positions_afterwards_in_the_order_of_their_commits(mut s: Fixture) {
    let [a, b] = s.start([]);
    for (zone, name) in [(b, "one"), (a, "two"), (b, "three")] {
        s.commit(&Commit { emitted: vec![emitted_event(name)], ..s.next(zone) });
    }
    assert!(s.cluster_state().backlog.has_events);
    assert_eq!(s.journal(0, 10), JournalPage::default());

    s.number_events(0);
    assert!(!s.cluster_state().backlog.has_events);
    assert!(s.journal(0, 10).entries.iter().map(|entry| &entry.event.name).eq(["one", "two", "three"]));
}

fn a_backup_has_the_events_without_positions_and_they_are_new_to_its_followers(mut s: Fixture) {
    let [a] = s.start([]);
    s.emit(a, 2, 0);
    s.commit(&Commit { emitted: vec![emitted_event("late")], ..s.next(a) });
    let mut copy = Fixture::memory();
    let epoch = copy.import(&s.export()).unwrap().epoch;

    let page = copy.journal(0, 10);
    assert!(page.entries.iter().map(|entry| (entry.position, entry.epoch)).eq([(1, 1), (2, 1), (3, epoch)]));
    assert_eq!((page.newest, &*page.entries[2].event.name), (3, "late"));
}

fn numbering_trims_the_journal_a_little_at_a_time(mut s: Fixture) {
    let [a] = s.start([]);
    for _ in 0..100 {
        s.emit(a, 10, u64::MAX);
    }
    s.emit(a, 0, 25);
    assert_eq!(positions(&mut s, 0, 1), [1]);
    s.emit(a, 10, 25);
    assert_eq!(positions(&mut s, 0, 1), [651]);
    s.emit(a, 10, 25);
    assert_eq!(positions(&mut s, 0, 100), Vec::from_iter(991..=1020));
}

against_every_store! {
    events_are_appended_once_and_in_order,
    a_page_is_bounded,
    events_get_their_positions_afterwards_in_the_order_of_their_commits,
    a_backup_has_the_events_without_positions_and_they_are_new_to_its_followers,
    numbering_trims_the_journal_a_little_at_a_time,
}
