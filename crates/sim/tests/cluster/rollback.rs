//! A store that goes back in time gives one earlier world, in a new epoch, and issues no id again.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use worldmesh_sim::Replica;

type GoBack = fn(&mut Cluster, Replica);
const WAYS_BACK: [GoBack; 3] = [Cluster::fail_over, Cluster::restore_dump, Cluster::restore_disk];

fn wait_for_new_epoch(sim: &mut ThreeZones, bots: &[BotId]) {
    sim.until(|sim| sim.epoch() > 1 && sim.entities().len() >= 4 + bots.len());
    sim.until(|sim| bots.iter().all(|bot| sim.client(*bot).epoch() == sim.epoch()));
}

#[test]
fn a_payment_that_the_store_has_lost_is_undone_at_both_ends_and_everybody_plays_again() {
    for (seed, go_back) in (0..).zip(WAYS_BACK) {
        let mut sim = ThreeZones::new(seed);
        let (ada, avatar) = sim.join("ada");
        let replica = sim.replica();
        sim.act(traveller(), |me| me.pay(resident(2), 30));
        sim.until(|sim| sim.purse(resident(2)) == COINS + 30);
        sim.run_for(seconds(0.3));
        go_back(&mut sim, replica);
        // From memory, this would store the receiver's gain without the sender's loss.
        sim.schedule(resident(2), |me| me.pay(resident(1), 0));

        wait_for_new_epoch(&mut sim, &[ada]);
        sim.finish();
        assert_eq!([traveller(), resident(2)].map(|id| sim.purse(id)), [COINS; 2], "seed {seed}");
        assert_eq!(sim.client(ada).avatar().unwrap().id(), avatar);
        assert_eq!((sim.exits(), sim.zones().len()), (vec![], 3), "no process ends");
    }
}

#[test]
fn no_id_that_the_store_has_forgotten_is_issued_again() {
    fn issue(sim: &mut ThreeZones, account: &str) -> (BotId, [EntityId; 2]) {
        let (bot, avatar) = sim.join(account);
        let spawned = Log::default();
        let log = spawned.clone();
        sim.act(traveller(), move |me| log.push(me.cx.spawn(ball(8.0, 8.0, DVec3::ZERO))));
        (bot, [avatar, spawned.read()[0]])
    }
    for (seed, go_back) in (0..).zip(WAYS_BACK.repeat(2)) {
        // The clock of the zone that generates the world may be ahead of the store's.
        let mut sim = ThreeZones::with(Options { clock_skew: seconds(60.0), ..seeded(seed) }, |_| {});
        let replica = sim.replica();
        let (alice, forgotten) = issue(&mut sim, "alice");
        sim.disconnect(alice);
        sim.run_for(seconds(1.0));
        go_back(&mut sim, replica);
        wait_for_new_epoch(&mut sim, &[]);
        let (_, fresh) = issue(&mut sim, "bob");
        assert!(fresh.iter().all(|id| !forgotten.contains(id)), "{forgotten:?}, then {fresh:?}");
        sim.finish();
    }
}

#[test]
fn a_disk_that_is_restored_while_no_server_runs_issues_no_id_again() {
    let mut sim = ThreeZones::new(0);
    let replica = sim.replica();
    let (alice, forgotten) = sim.join("alice");
    sim.abandon(alice);
    for server in [sim.orchestrators(), sim.gateways(), sim.zones()].concat() {
        sim.crash(server);
    }
    sim.run_for(seconds(3.0));
    sim.restore_disk(replica);
    sim.add_orchestrator();
    sim.add_gateway();
    sim.add_zones(2);
    assert_ne!(sim.join("bob").1, forgotten);
    sim.finish();
}

#[test]
fn a_gateway_that_outlives_every_writer_follows_the_world_back_to_a_restored_disk() {
    let mut sim = ThreeZones::new(0);
    let replica = sim.replica();
    for (account, restored) in [("alice", None), ("bob", Some(replica))] {
        for server in [sim.orchestrators(), sim.zones()].concat() {
            sim.crash(server);
        }
        sim.run_for(seconds(3.0));
        if let Some(replica) = restored {
            sim.restore_disk(replica);
        }
        // The second time, these get the ids that the gateway knows from the first.
        sim.add_orchestrator();
        sim.add_zones(2);
        let (bot, avatar) = sim.join(account);
        sim.run_for(seconds(2.0));
        assert_eq!(sim.client(bot).avatar().map(|seen| seen.id()), Some(avatar));
        sim.abandon(bot);
    }
    assert_eq!(sim.epoch(), 1);
    sim.finish();
}

#[test]
fn a_failover_that_loses_nothing_rolls_nothing_back_and_disconnects_nobody() {
    for (seed, wait) in moments(4, 0.1) {
        let mut sim = ThreeZones::new(seed);
        sim.join("ada");
        sim.act(traveller(), |me| me.pay(resident(2), 30));
        sim.run_for(wait);
        let replica = sim.replica();
        sim.fail_over(replica);
        sim.run_for(seconds(3.0));
        sim.finish();

        let report = sim.bot_report();
        assert_eq!((sim.epoch(), report.disconnects, report.resumes, report.inputs_lost), (1, 0, 0, 0));
        assert!((0..3).all(|cell| sim.is_alive(cell)) && sim.purse(resident(2)) == COINS + 30);
    }
}

#[test]
fn a_witness_that_never_reaches_the_new_primary_means_a_rollback() {
    let mut sim = ThreeZones::new(0);
    let witness = sim.nodes[0];
    let replica = sim.replica();
    sim.power_off(witness);
    sim.fail_over(replica);
    sim.run_for(seconds(50.0));
    assert_eq!(sim.epoch(), 1);
    wait_for_new_epoch(&mut sim, &[]);
    sim.finish();
}

#[test]
fn an_adoption_whose_senders_commit_was_lost_is_not_stored() {
    let mut sim = ThreeZones::new(0);
    let [sender, ..] = sim.nodes;
    let others = [sim.orchestrators(), sim.nodes[1..].to_vec()].concat();
    for server in &others {
        sim.cluster.cut(*server, Node::STORE);
    }
    sim.run_for(seconds(0.05));
    let replica = sim.replica();
    // Only the sender's commit has the payment's mail, and only the handoff tells the others of that commit.
    sim.act(traveller(), |me| me.pay(resident(0), 30));
    sim.move_to_cell(traveller(), 1);
    sim.until(|sim| sim.runs_in(traveller(), 1));
    sim.power_off(sender);
    sim.run_for(seconds(0.05));
    sim.restore_disk(replica);
    sim.heal();

    wait_for_new_epoch(&mut sim, &[]);
    sim.finish();
    assert_eq!([traveller(), resident(0)].map(|id| sim.purse(id)), [COINS; 2]);
}
