//! The console's reads: one row, and the health report.

use crate::fixture::*;
use worldmesh_model::{EntityId, ZoneId};
use worldmesh_store::*;

fn a_row_is_read_by_its_id_or_its_key_whatever_its_state(mut s: Fixture) {
    let missing = [Request::ReadRow(row(ZoneId::MAX, 1).id), Request::ReadKeyed("ad".into())];
    assert_eq!(
        missing.clone().map(|request| s.execute(request)),
        [Ok(Reply::Row(None)), Ok(Reply::Row(None))]
    );

    let [a] = s.start([generated(1)]);
    let avatar = s.enter(a, "ada\0é");
    let broken = s.spawn(a, 1);
    s.spawn(a, 2);
    s.login("new");
    s.write(a, [Write::Park(avatar, None), Write::Quarantine(broken, "a panic".into())]);
    let before = s.contents();
    assert_eq!(before.rows.len(), 5);
    for stored in &before.rows {
        let expected = Ok(Reply::Row(Some(stored.clone())));
        if let Some(key) = &stored.key {
            assert_eq!(s.execute(Request::ReadKeyed(key.clone())), expected);
        }
        assert_eq!(s.execute(Request::ReadRow(stored.row.id)), expected);
    }
    assert_eq!(missing.map(|request| s.execute(request)), [Ok(Reply::Row(None)), Ok(Reply::Row(None))]);
    assert_eq!(s.contents(), before);
}

fn a_health_report_names_the_dead_zones_that_still_own_rows(mut s: Fixture) {
    assert_eq!(s.health(), HealthReport::default());
    let [a, b, c, idle] = s.start([generated(1)]);
    let [_, of_b, _] = [a, b, c].map(|zone| s.spawn(zone, 1));
    assert_eq!(s.health(), HealthReport::default());

    for zone in [c, b, idle] {
        s.mark_dead(zone);
    }
    assert_eq!(s.health().unclaimed, [b, c]);
    s.see_deaths(a, 3);
    s.claim(a, [orphan(&of_b, Some(b))]);
    assert_eq!(s.health().unclaimed, [c]);
}

fn a_health_report_names_the_first_quarantined_rows(mut s: Fixture) {
    let [a] = s.start([]);
    // The second issuer's ids have their top bit set, and still come last.
    let rows: Vec<_> =
        (1..=MAX_QUARANTINED as u64).map(|serial| row(a, serial)).chain([row(ZoneId::MAX, 1)]).collect();
    let ids: Vec<EntityId> = rows.iter().map(|row| row.id).collect();
    s.write(a, rows.iter().cloned().map(Write::Insert));
    s.write(a, rows.into_iter().map(|row| Write::Quarantine(row, "a panic".into())));
    assert_eq!(s.health().quarantined, ids[..MAX_QUARANTINED]);
    s.release(Some(ids[0]));
    assert_eq!(s.health().quarantined, ids[1..]);
}

against_every_store! {
    a_row_is_read_by_its_id_or_its_key_whatever_its_state,
    a_health_report_names_the_dead_zones_that_still_own_rows,
    a_health_report_names_the_first_quarantined_rows,
}
