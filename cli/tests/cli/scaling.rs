//! Servers are added and taken away under bots, which must not lose their connections or an input.

use crate::cluster::{TestWorld, gateways_of, zones_of};
use crate::drill::{Connections, Drill, bot_count};
use rustix::process::Signal;

#[test]
fn zones_are_added_drained_and_all_restarted_in_turn() {
    let mut drill = Drill::at(TestWorld::new(), 1);
    let round = drill.begin("zone-added-and-drained");
    drill.zones.push(drill.site.zone());
    drill.wait_until_whole();
    drill.orchestrators[0].process.announced("cells move, because a spare zone ");
    let (id, zone) = drill.take_busiest_zone();
    assert_eq!(drill.site.admin(&format!("drain {id} --json")).exited(0).json()["zone"], id);
    assert!(!zone.wait().exited(0).stderr.contains("goes to the store"));
    drill.orchestrators[0].process.announced("cells move, because their zone is ");
    drill.finish(round, Connections::Kept);

    let round = drill.begin("rolling-restart");
    for _ in 0..drill.zones.len() {
        assert!(drill.zones.remove(0).process.stop(Signal::TERM).exited(0).stderr.contains("draining"));
        drill.zones.push(drill.site.zone());
        drill.wait_until_whole();
    }
    drill.finish(round, Connections::Kept);
}

#[test]
fn the_last_zone_refuses_a_drain_and_obeys_a_signal() {
    let site = TestWorld::new();
    let mut cluster = site.cluster(1);
    site.admin("drain 1").refused(2, &["zone 1 is the last", "start another", "SIGTERM"]);
    site.admin("drain 7").refused(2, &["no live zone 7", "`status`"]);
    site.admin("drain 0").refused(2, &["'0'", "drain --help"]);
    assert_eq!(zones_of(&site.wait_for_world(1))[0]["draining"], false);
    assert!(cluster.zones.remove(0).process.stop(Signal::TERM).exited(0).stderr.contains("everything saved"));
    assert_eq!(site.store.live_zones(), [0; 0]);
}

#[test]
fn a_gateway_sends_its_clients_to_one_that_they_were_never_told_of() {
    let mut drill = Drill::at(TestWorld::new(), 1);
    let round = drill.begin("gateway-drained");
    drill.gateways.push(drill.site.gateway());
    drill.gateway_addresses[0] = drill.gateways[1].process.announced("the gateway is at ");
    drill.gateways[1].wait_until_ready();
    let status = drill.site.status_when("two gateways", |status| gateways_of(status).len() == 2);
    let [first, second] = gateways_of(&status) else { panic!("{status}") };
    assert!(first["clients"] == bot_count() && first["entities"] != 0, "{status}");
    assert!(second["cells"] == 0 && second["entities"] == 0, "{status}");

    assert!(!drill.gateways.remove(0).process.stop(Signal::TERM).exited(0).stderr.contains("are closed"));
    drill.finish(round, Connections::AllClosed);
}
