//! A store that goes back in time gives one earlier world, in a new epoch, and issues no id again.

use crate::ground::*;
use crate::stage::*;
use worldmesh_sim::Replica;

type GoBack = fn(&mut Cluster, Replica);
const WAYS_BACK: [GoBack; 3] = [Cluster::fail_over, Cluster::restore_dump, Cluster::restore_disk];

fn wait_for_new_epoch(stage: &mut Stage, bots: &[BotId]) {
    stage.until(|stage| stage.epoch() > 1 && stage.entities().len() >= 4 + bots.len());
    stage.until(|stage| bots.iter().all(|bot| stage.client(*bot).epoch() == stage.epoch()));
}

#[test]
fn a_payment_that_the_store_has_lost_is_undone_at_both_ends_and_everybody_plays_again() {
    for (seed, go_back) in (0..).zip(WAYS_BACK) {
        let mut stage = Stage::new(seed);
        let (ada, avatar) = stage.join("ada");
        let replica = stage.replica();
        stage.act(traveller(), |me| me.pay(resident(2), 30));
        stage.until(|stage| stage.purse(resident(2)) == COINS + 30);
        stage.run_for(seconds(0.3));
        go_back(&mut stage, replica);
        // From memory, this would store the receiver's gain without the sender's loss.
        stage.cue(resident(2), |me| me.pay(resident(1), 0));

        wait_for_new_epoch(&mut stage, &[ada]);
        stage.finish();
        assert_eq!([traveller(), resident(2)].map(|id| stage.purse(id)), [COINS; 2], "seed {seed}");
        assert_eq!(stage.client(ada).avatar().unwrap().id(), avatar);
        assert_eq!((stage.exits(), stage.zones().len()), (vec![], 3), "no process ends");
    }
}

#[test]
fn no_id_that_the_store_has_forgotten_is_issued_again() {
    fn issue(stage: &mut Stage, account: &str) -> (BotId, [EntityId; 2]) {
        let ((bot, avatar), spawned) = (stage.join(account), Log::default());
        let log = spawned.clone();
        stage.act(traveller(), move |me| log.push(me.cx.spawn(ball(8.0, 8.0, DVec3::ZERO))));
        (bot, [avatar, spawned.read()[0]])
    }
    for (seed, go_back) in (0..).zip(WAYS_BACK.repeat(2)) {
        // The clock of the zone that generates the world may be ahead of the store's.
        let mut stage = Stage::with(Options { clock_skew: seconds(60.0), ..seeded(seed) }, |_| {});
        let replica = stage.replica();
        let (alice, forgotten) = issue(&mut stage, "alice");
        stage.disconnect(alice);
        stage.run_for(seconds(1.0));
        go_back(&mut stage, replica);
        wait_for_new_epoch(&mut stage, &[]);
        let (_, fresh) = issue(&mut stage, "bob");
        assert!(fresh.iter().all(|id| !forgotten.contains(id)), "{forgotten:?}, then {fresh:?}");
        stage.finish();
    }
}

#[test]
fn a_disk_that_is_restored_while_no_server_runs_issues_no_id_again() {
    let mut stage = Stage::new(0);
    let replica = stage.replica();
    let (alice, forgotten) = stage.join("alice");
    stage.abandon(alice);
    for server in [stage.orchestrators(), stage.gateways(), stage.zones()].concat() {
        stage.crash(server);
    }
    stage.run_for(seconds(3.0));
    stage.restore_disk(replica);
    stage.add_orchestrator();
    stage.add_gateway();
    stage.add_zones(2);
    assert_ne!(stage.join("bob").1, forgotten);
    stage.finish();
}

#[test]
fn a_failover_that_loses_nothing_rolls_nothing_back_and_disconnects_nobody() {
    for (seed, wait) in moments(4, 0.1) {
        let mut stage = Stage::new(seed);
        stage.join("ada");
        stage.act(traveller(), |me| me.pay(resident(2), 30));
        stage.run_for(wait);
        let replica = stage.replica();
        stage.fail_over(replica);
        stage.run_for(seconds(3.0));
        stage.finish();

        let report = stage.bot_report();
        assert_eq!((stage.epoch(), report.disconnects, report.resumes, report.inputs_lost), (1, 0, 0, 0));
        assert!((0..3).all(|cell| stage.is_alive(cell)) && stage.purse(resident(2)) == COINS + 30);
    }
}

#[test]
fn a_server_that_never_vouches_for_the_new_primary_means_a_rollback() {
    let mut stage = Stage::new(0);
    let (witness, replica) = (stage.nodes[0], stage.replica());
    stage.power_off(witness);
    stage.fail_over(replica);
    stage.run_for(seconds(50.0));
    assert_eq!(stage.epoch(), 1);
    wait_for_new_epoch(&mut stage, &[]);
    stage.finish();
}

#[test]
fn an_adoption_whose_senders_commit_was_lost_is_not_stored() {
    let mut stage = Stage::new(0);
    let [sender, ..] = stage.nodes;
    let others = [stage.orchestrators(), stage.nodes[1..].to_vec()].concat();
    others.iter().for_each(|server| stage.cluster.cut(*server, Node::STORE));
    stage.run_for(seconds(0.05));
    let replica = stage.replica();
    // Only the sender's commit has the payment's mail, and only the handoff tells the others of that commit.
    stage.act(traveller(), |me| me.pay(resident(0), 30));
    stage.jump(traveller(), 1);
    stage.until(|stage| stage.runs_in(traveller(), 1));
    stage.power_off(sender);
    stage.run_for(seconds(0.05));
    stage.restore_disk(replica);
    stage.heal();

    wait_for_new_epoch(&mut stage, &[]);
    stage.finish();
    assert_eq!([traveller(), resident(0)].map(|id| stage.purse(id)), [COINS; 2]);
}
