//! Players on slow links, on links that change, and through outages.

use crate::fixtures::balls::*;
use worldmesh_sim::Bottleneck;

const OVERHEAD_BYTES: usize = 60;

/// A yard with more going on in view than 512 kbit/s can tell.
fn busy_yard() -> Cluster {
    let rules = rules(|game| {
        game.settings().interest_radius_m = 0.0;
        game.settings().full_snapshots = true;
        add_balls(game, 300, &Switch::default());
    });
    // Without jitter, which would reorder a tick's datagrams.
    let clients = ClientLink { delay: seconds(0.02)..seconds(0.02), ..ClientLink::default() };
    start(rules, 1, Options { clients, check: false, ..Options::default() })
}

fn router(kbit_per_s: u32, queue_bytes: usize) -> Option<Bottleneck> {
    Some(Bottleneck { kbit_per_s, queue_bytes })
}

/// Runs for a while. Returns the kbit/s that reached the bot, and the most inputs that it had waiting.
fn play(cluster: &mut Cluster, bot: BotId, time_s: f64) -> (f64, usize) {
    cluster.take_received(bot);
    let mut most_waiting = 0;
    for _ in 0..(time_s * 50.0) as usize {
        cluster.run_for(seconds(0.02));
        most_waiting = most_waiting.max(cluster.client(bot).unapplied_inputs());
    }
    let bytes: usize = cluster.take_received(bot).iter().map(|packet| packet.len() + OVERHEAD_BYTES).sum();
    (bytes as f64 / 125.0 / time_s, most_waiting)
}

#[test]
fn a_slow_link_is_used_and_inputs_show_soon_whatever_its_queue() {
    for queue_bytes in [2000, 64_000] {
        let mut cluster = busy_yard();
        let ada = cluster.add_bot("ada", Circler::default());
        cluster.set_downlink(ada, router(256, queue_bytes));
        let (kbit, _) = play(&mut cluster, ada, 12.0);
        let report = cluster.bot_report();
        assert!((200.0..=256.0).contains(&kbit), "{kbit} kbit/s");
        assert!(report.input_latency_ms_p99 <= 400.0 && report.disconnects == 0, "{report:?}");
    }
}

#[test]
fn a_link_that_changes_in_play_is_followed_and_slows_nobody_else() {
    let mut cluster = busy_yard();
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_bot(name, Circler::default()));
    cluster.run_for(seconds(2.0));
    assert!(play(&mut cluster, ada, 1.0).0 > 500.0);

    cluster.set_downlink(ada, router(128, 1_000_000));
    assert!(play(&mut cluster, bob, 4.0).0 > 500.0);
    let (kbit, waiting) = play(&mut cluster, ada, 4.0);
    assert!((95.0..=130.0).contains(&kbit) && waiting <= 11, "{kbit} kbit/s, {waiting} inputs");

    cluster.set_downlink(ada, None);
    cluster.run_for(seconds(5.0));
    let (kbit, waiting) = play(&mut cluster, ada, 1.0);
    assert!(kbit > 500.0 && waiting <= 5, "{kbit} kbit/s, {waiting} inputs");
    assert_eq!(cluster.bot_report().disconnects, 0);
}

#[test]
fn a_slow_uplink_delays_inputs_and_loses_none() {
    let mut cluster = start(rules(|_| {}), 1, seeded(0));
    let ada = cluster.add_bot("ada", Circler::default());
    let (_, usual) = play(&mut cluster, ada, 2.0);
    cluster.set_uplink(ada, router(16, 1000));
    let (_, slowed) = play(&mut cluster, ada, 3.0);
    assert!(slowed > usual + 5, "{usual} inputs waited, and then {slowed}");
    cluster.set_uplink(ada, None);
    cluster.rest_bots();
    cluster.run_for(seconds(2.0));
    assert!(assert_inputs_applied(&cluster, ada) > 60);
}

#[test]
fn players_stay_through_an_outage_and_play_as_soon_as_it_ends() {
    for outage_s in [0.3, 1.4] {
        let mut cluster = busy_yard();
        let [ada, _] = ["ada", "bob"].map(|name| cluster.add_bot(name, Circler::default()));
        cluster.run_for(seconds(2.0));
        let (_, usual) = play(&mut cluster, ada, 1.0);
        cluster.set_client_links_down(true);
        assert_eq!(play(&mut cluster, ada, outage_s).0, 0.0);
        cluster.set_client_links_down(false);
        cluster.run_for(seconds(0.3));
        let (kbit, waiting) = play(&mut cluster, ada, 1.0);
        let report = cluster.bot_report();
        assert!(kbit > 500.0 && waiting <= usual + 2, "{outage_s} s: {kbit} kbit/s, {waiting} inputs");
        assert!(report.disconnects == 0 && report.longest_stall_ms < outage_s * 1e3 + 250.0, "{report:?}");
    }
}

#[test]
fn a_long_outage_leaves_no_lasting_delay() {
    for outage_s in [4.0, 8.0] {
        let mut cluster = busy_yard();
        let ada = cluster.add_bot("ada", Circler::default());
        cluster.run_for(seconds(2.0));
        let (_, usual) = play(&mut cluster, ada, 1.0);
        cluster.set_link_down(ada, true);
        cluster.run_for(seconds(outage_s));
        cluster.set_link_down(ada, false);
        cluster.run_for(seconds(1.0));
        let (kbit, waiting) = play(&mut cluster, ada, 1.0);
        assert!(kbit > 500.0 && waiting <= usual + 2, "{outage_s} s: {kbit} kbit/s, {waiting} inputs");
    }
}

#[test]
fn one_players_outage_is_nobody_elses_and_healing_ends_it() {
    let mut cluster = start(rules(|_| {}), 1, seeded(0));
    let [ada, bob] = ["ada", "bob"].map(|name| cluster.add_bot(name, Circler::default()));
    cluster.run_for(seconds(2.0));
    let before = [ada, bob].map(|bot| cluster.client(bot).applied_inputs());
    cluster.set_link_down(ada, true);
    cluster.run_for(seconds(1.0));
    assert_eq!(cluster.client(ada).applied_inputs(), before[0]);
    assert!(cluster.client(bob).applied_inputs() >= before[1] + 29);
    cluster.heal();
    cluster.run_for(seconds(1.0));
    cluster.rest_bots();
    cluster.run_for(seconds(1.0));
    assert!(assert_inputs_applied(&cluster, ada) > before[0] + 30);
    assert_sound(&cluster);
}
