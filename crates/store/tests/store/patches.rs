//! Replacing a world's schema.

use crate::fixture::*;
use worldmesh_store::*;

fn a_patch_needs_the_schema_that_it_names_and_no_live_zone(mut s: Fixture) {
    let old = world(1);
    assert_eq!(s.execute(patch(&old.schema, "new")), Ok(Reply::World(None)));
    let [a] = s.start([]);
    let unchanged = Ok(Reply::World(Some(old.clone())));
    assert_eq!(s.execute(patch(&old.schema, "new")), unchanged);
    s.mark_dead(a);
    assert_eq!(s.execute(patch("another", "new")), unchanged);

    let history = format!("was {}\0é", old.schema);
    let patched = Ok(Reply::World(Some(WorldRecord { schema: "new".into(), history, ..old.clone() })));
    for request in [patch(&old.schema, "new"), patch(&old.schema, "late"), Request::ReadWorld] {
        assert_eq!(s.execute(request), patched);
    }
}

against_every_store! {
    a_patch_needs_the_schema_that_it_names_and_no_live_zone,
}
