//! Frontier on a simulated cluster, played by its own bots.

use std::collections::HashSet;
use std::time::Duration;
use worldmesh::client::{Behaviour, Change, Client, Heard, InputError};
use worldmesh::game::Rules;
use worldmesh::sim::{ClientLink, Cluster, Options, storm};
use worldmesh_frontier_rules::{Health, Loot, Motion, Player, Vault};
use worldmesh_frontier_server::{Rambler, build, build_small, small_bot};

#[test]
fn bots_roam_the_whole_map_on_a_lossy_network_and_find_nothing_wrong() {
    let clients = ClientLink { loss: 0.1, ..Options::default().clients };
    let mut cluster = Cluster::new(Rules::new(build).unwrap(), Options { clients, ..Options::default() });
    cluster.add_zones(4);
    (0..40).for_each(|number| _ = cluster.add_bot(&format!("bot{number}"), Rambler::new(number)));
    cluster.run_for(Duration::from_secs(8));
    let audit = cluster.settle();

    let (report, entities) = (cluster.bot_report(), cluster.entities());
    assert_eq!(cluster.violations().examples, [""; 0]);
    assert_eq!((report.connected, report.inputs_lost, report.blackouts), (40, 0, 0));
    assert_eq!(entities.iter().filter(|entity| !entity.is::<Loot>()).count(), 3040);
    assert!(report.trades > 20 && audit.sums.get("gold") > 40 * 1000, "there were trades and loot");
    assert!(report.inputs_applied > 40 * 150 && cluster.handoffs().0 > 30);
    let players: Vec<_> = entities.iter().filter(|entity| entity.is::<Player>()).collect();
    assert_eq!(players.iter().map(|player| player.zone).collect::<HashSet<_>>().len(), 4);
    assert!(players.iter().any(|player| player.get::<Motion>().unwrap().position.length() > 400.0));
    assert!(players.iter().any(|player| player.get() != Some(Health::FULL)), "a wolf has bitten someone");
}

/// Bots walk, fight, loot and trade for 20 s. Gives every entity's state without its id, and the books.
fn scenario(seed: u64, zones: usize) -> impl PartialEq + std::fmt::Debug {
    let mut cluster = Cluster::new(Rules::new(build_small).unwrap(), Options { seed, ..Options::instant() });
    cluster.add_zones(zones);
    cluster.run_for(Duration::from_secs(1));
    (0..12).for_each(|number| _ = cluster.add_bot(&format!("bot{number}"), Waiting(small_bot(number))));
    cluster.run_for(Duration::from_secs(22));

    let (audit, report, entities) = (cluster.audit(), cluster.bot_report(), cluster.entities());
    assert_eq!(cluster.violations().examples, [""; 0]);
    assert!(report.trades > 100 && audit.sums.get("gold") > 12 * 1000, "there were trades and fights");
    assert!(cluster.handoffs().0 >= 20 * (zones as u64 - 1));
    // The tick in which a parked entity wakes is no part of the promise.
    let awake = entities.iter().filter(|entity| !entity.is::<Vault>());
    let mut states: Vec<_> = awake.map(|entity| (entity.state().0, entity.state().1.to_vec())).collect();
    states.sort();
    (report.trades, audit.sums, states)
}

/// Starts at one tick, since a login takes a little longer on some clusters than on others.
struct Waiting(Rambler);

impl Behaviour for Waiting {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        if client.tick().0 >= 90 { self.0.act(client) } else { Ok(()) }
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        self.0.observe(change)
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        self.0.hear(event)
    }

    fn trades(&self) -> u64 {
        self.0.trades()
    }
}

#[test]
fn movement_fights_and_trades_end_the_same_on_1_2_4_and_7_zones() {
    let worlds = [0, 1].map(|seed| {
        let on_one = scenario(seed, 1);
        [2, 4, 7].into_iter().for_each(|zones| assert!(scenario(seed, zones) == on_one, "{zones} zones"));
        on_one
    });
    assert!(worlds[0] != worlds[1]);
}

#[test]
fn no_storm_breaks_a_promise() {
    let (rules, mut trades) = (Rules::new(build_small).unwrap(), 0);
    for seed in 0..12 {
        let outcome = storm(&rules, seed, &|number| Box::new(small_bot(number)));
        assert_eq!(outcome.violations.examples, [""; 0], "seed {seed}: {:#?}", outcome.story);
        assert!(outcome.audit.sums.get("trades") >= outcome.trades.into(), "a confirmed trade is missing");
        assert_eq!(outcome.audit.dead_letters, 0, "whoever is sent gold can take it");
        trades += outcome.trades;
    }
    assert!(trades > 200);
}
