//! Several gateways: what each is fed, and how one leaves.

use crate::fixtures::balls::*;
use crate::fixtures::load::field;

fn clients(cluster: &Cluster) -> Vec<u32> {
    cluster.status().gateways.iter().map(|gateway| gateway.clients).collect()
}

#[test]
fn a_gateway_is_fed_only_what_its_own_clients_are_near() {
    let mut cluster = start(field(30, 1, |_| 0.0), 3, seeded(0));
    for _ in 0..2 {
        cluster.add_gateway();
    }
    let [ada, _] = ["ada", "bob"].map(|account| cluster.add_bot(account, ()));
    let fed = |cluster: &Cluster| {
        cluster.status().gateways.iter().map(|it| (it.cells, it.entities)).collect::<Vec<_>>()
    };
    cluster.run_for(seconds(6.0));
    // A view of 45 m and a head start of 8 reach four 16 m cells each way. Each cell has a ball.
    assert!(matches!(fed(&cluster)[..], [(81, 82..=83), (81, 82..=83), (0, 0)]), "{:?}", fed(&cluster));
    cluster.disconnect(ada);
    cluster.run_for(seconds(5.0));
    assert!(matches!(fed(&cluster)[..], [(0, 0), (81, 82), (0, 0)]), "{:?}", fed(&cluster));
    assert_sound(&cluster);
}

#[test]
fn a_draining_gateway_spreads_its_clients_over_the_emptiest_others() {
    let mut cluster = start(rules(add_posts), 2, seeded(0));
    let first = cluster.gateways()[0];
    cluster.add_gateway();
    let bots: Vec<_> =
        (0..24).map(|number| cluster.add_bot(&format!("bot-{number}"), Circler::default())).collect();
    cluster.run_for(seconds(1.0));
    cluster.add_gateway();
    cluster.run_for(seconds(1.5));
    assert_eq!(clients(&cluster), [12, 12, 0]);

    cluster.terminate(first);
    assert!(cluster.run_until(seconds(1.0), |cluster| cluster.gateways().len() == 2));
    cluster.settle();
    assert_eq!(clients(&cluster), [12, 12]);
    for bot in bots {
        assert_inputs_applied(&cluster, bot);
    }
    let report = cluster.bot_report();
    assert!((report.disconnects, report.resumes) == (0, 12) && report.longest_stall_ms < 300.0, "{report:?}");
    assert_sound(&cluster);
}

#[test]
fn a_draining_gateway_finds_one_that_has_only_just_started_or_that_has_a_new_leader() {
    for (seed, new_leader) in (0..4).flat_map(|seed| [(seed, false), (seed, true)]) {
        let mut cluster = start(rules(add_posts), 1, seeded(seed));
        let gateway = cluster.gateways()[0];
        let ada = cluster.add_bot("ada", Circler::default());
        cluster.add_orchestrator();
        cluster.run_for(seconds(1.0 + 0.13 * seed as f64));
        if new_leader {
            cluster.crash(cluster.leader().unwrap());
        }
        let other = cluster.add_gateway();
        cluster.terminate(gateway);
        assert!(cluster.run_until(seconds(4.0), |cluster| cluster.gateway_of(ada) == Some(other)));
        assert!(cluster.gateways().contains(&gateway), "seed {seed}: it was closed, not sent on");
    }
}

#[test]
fn the_last_gateway_closes_its_clients_with_the_reason_and_a_deaf_client_holds_none_up_for_long() {
    for others in [0, 1] {
        let mut cluster = start(rules(add_posts), 1, seeded(0));
        let gateway = cluster.gateways()[0];
        let ada = cluster.add_bot("ada", Circler::default());
        for _ in 0..others {
            cluster.add_gateway();
        }
        cluster.run_for(seconds(2.0));
        cluster.pause(ada);
        let began = cluster.now();
        cluster.terminate(gateway);
        assert!(cluster.run_until(seconds(5.2), |cluster| !cluster.gateways().contains(&gateway)));
        assert_eq!((cluster.now() - began).as_secs(), 1 + 4 * others);
        cluster.add_gateway();
        cluster.heal();
        cluster.settle();
        assert_inputs_applied(&cluster, ada);
        assert!(others == 1 || cluster.bot_report().disconnects == 0);
    }
}
