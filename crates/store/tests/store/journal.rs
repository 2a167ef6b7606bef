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

fn commits_that_emit_trim_the_journal_a_little_at_a_time(mut s: Fixture) {
    let [a] = s.start([]);
    s.emit(a, 1500, u64::MAX);
    s.emit(a, 0, 2);
    assert_eq!(positions(&mut s, 0, 1), [1]);
    s.emit(a, 10, 2);
    assert_eq!(positions(&mut s, 0, 1), [11 + MAX_TRIMMED as u64]);
    s.emit(a, 1, 2);
    assert_eq!(positions(&mut s, 0, 10), [1509, 1510, 1511]);
}

against_every_store! {
    events_are_appended_once_and_in_order,
    a_page_is_bounded,
    commits_that_emit_trim_the_journal_a_little_at_a_time,
}
