//! The game on the real servers, in virtual time. One seed gives one run.

use server::{Bot, build};
use std::time::Duration;
use worldmesh::sim::{Cluster, Options, Rules, storm};

fn three_zones() -> Cluster {
    let mut cluster = Cluster::new(Rules::new(build).unwrap(), Options::default());
    cluster.add_zones(3);
    cluster
}

#[test]
fn a_player_walks_on_after_its_zone_crashes() {
    let mut cluster = three_zones();
    let ada = cluster.add_bot("ada", Bot::new(0));
    cluster.run_for(Duration::from_secs(5));

    let before = cluster.avatar(ada).unwrap();
    cluster.crash(before.zone);
    cluster.run_for(Duration::from_secs(5));

    let after = cluster.avatar(ada).unwrap();
    assert_ne!(after.zone, before.zone);
    assert_ne!(after.position(), before.position());
    cluster.assert_sound();
}

/// Each seed picks a cluster, and its crashes, partitions and outages.
#[test]
fn no_storm_loses_or_duplicates_anything() {
    let rules = Rules::new(build).unwrap();
    for seed in 0..3 {
        storm(&rules, seed, Bot::new).assert_sound();
    }
}
