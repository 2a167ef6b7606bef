//! Frontier on a simulated cluster, played by its own bots.

use std::collections::HashSet;
use std::time::Duration;
use worldmesh::game::Rules;
use worldmesh::sim::{ClientLink, Cluster, Options};
use worldmesh_frontier_rules::{Health, Motion, Player};
use worldmesh_frontier_server::{Rambler, build};

#[test]
fn bots_roam_the_whole_map_on_a_lossy_network_and_find_nothing_wrong() {
    let clients = ClientLink { loss: 0.1, ..Options::default().clients };
    let mut cluster = Cluster::new(Rules::new(build).unwrap(), Options { clients, ..Options::default() });
    cluster.add_zones(4);
    (0..40).for_each(|number| _ = cluster.add_bot(&format!("bot{number}"), Rambler::new(number)));
    cluster.run_for(Duration::from_secs(8));
    cluster.rest_bots();
    cluster.run_for(Duration::from_secs(1));
    cluster.check_owners();

    let (report, entities) = (cluster.bot_report(), cluster.entities());
    assert_eq!(cluster.violations().examples, [""; 0]);
    assert_eq!((report.connected, report.inputs_lost, entities.len()), (40, 0, 3040));
    assert!(report.inputs_applied > 40 * 150 && cluster.handoffs().0 > 30);
    let players: Vec<_> = entities.iter().filter(|entity| entity.is::<Player>()).collect();
    assert_eq!(players.iter().map(|player| player.zone).collect::<HashSet<_>>().len(), 4);
    assert!(players.iter().any(|player| player.get::<Motion>().unwrap().position.length() > 400.0));
    assert!(players.iter().any(|player| player.get() != Some(Health::FULL)), "a wolf has bitten someone");
}
