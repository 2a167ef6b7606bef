//! Leadership among orchestrators.

use crate::fixture::*;
use worldmesh_store::*;

fn the_holder_renews_whatever_it_has_seen(mut s: Fixture) {
    let holder = u64::MAX;
    assert_eq!(s.lead(holder, Lease::default()), Lease { holder, term: 1, beat: 1 });
    let lease = s.lead(holder, Lease::default());
    assert_eq!(lease, Lease { holder, term: 1, beat: 2 });
    assert_eq!(s.lead(holder, lease), Lease { holder, term: 1, beat: 3 });
}

fn a_standby_takes_only_a_lease_that_has_not_moved(mut s: Fixture) {
    let stale = s.lead(1, Lease::default());
    let current = s.lead(1, stale);
    for seen in [stale, Lease { term: 2, ..current }, Lease { holder: 2, ..current }] {
        assert_eq!(s.lead(2, seen), current);
    }
    let taken = s.lead(2, current);
    assert_eq!(taken, Lease { holder: 2, term: 2, beat: 3 });
    assert_eq!([s.lead(1, current), s.lead(3, current), s.survey().lease], [taken; 3]);
}

fn nobody_leads_as_zero(mut s: Fixture) {
    s.refuses(Request::Lead { holder: 0, seen: Lease::default() });
}

against_every_store! {
    the_holder_renews_whatever_it_has_seen,
    a_standby_takes_only_a_lease_that_has_not_moved,
    nobody_leads_as_zero,
}
