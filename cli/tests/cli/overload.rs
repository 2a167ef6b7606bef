//! Real servers that are starved of time shed in order, say so, and recover.

use crate::cluster::{Server, TestWorld};
use crate::landmarks::Landmarks;
use rustix::process::Signal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

/// Lets the flag go however the test ends, since the scope waits for the thread that reads it.
struct Release<'a>(&'a AtomicBool);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// Gives `server` a third of its time until it sheds logins, and then waits for it to recover.
fn starve(site: &TestWorld, server: &Server, role: &str) {
    let starving = AtomicBool::new(true);
    std::thread::scope(|scope| {
        let _release = Release(&starving);
        scope.spawn(|| {
            while starving.load(Ordering::Relaxed) {
                for (signal, lasts_ms) in [(Signal::STOP, 400), (Signal::CONT, 200)] {
                    server.process.signal(signal);
                    sleep(Duration::from_millis(lasts_ms));
                }
            }
        });
        site.status_when("logins to be shed", |status| status[role][0]["shedding"] == "new logins");
        assert!(site.status_text().contains("sheds "));
    });
    site.status_when("recovery", |status| status[role][0]["shedding"].is_null());
}

/// What the log says was shed, in order, each with its first mention.
fn shed(log: &str) -> Vec<&str> {
    let mut shed = Vec::new();
    for line in log.lines().filter_map(|line| line.split_once("so it sheds ")?.1.split(" tick_ms").next()) {
        if !shed.contains(&line) {
            shed.push(line);
        }
    }
    shed
}

#[test]
fn a_starved_zone_and_a_starved_gateway_shed_in_order_and_recover() {
    let site = TestWorld::new();
    let mut cluster = site.cluster(1);
    starve(&site, &cluster.zones[0], "zones");
    starve(&site, &cluster.gateway, "gateways");
    Landmarks::seen_from(&cluster.gateway_address());

    let zone = cluster.zones.remove(0).process.stop(Signal::TERM).exited(0).stderr;
    assert_eq!(shed(&zone), ["loose saves", "new logins"]);
    assert!(
        zone.contains("its costliest cell is ") && zone.contains("no longer sheds loose saves"),
        "{zone}"
    );
    let gateway = cluster.gateway.process.stop(Signal::TERM).exited(0).stderr;
    assert_eq!(shed(&gateway), ["distant updates", "byte budgets", "new logins"]);
}
