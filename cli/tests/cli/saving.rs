//! A save that fails is loud, and is repeated until the store takes it.

use crate::cluster::TestWorld;
use crate::network::http_get;
use crate::process::eventually;
use rustix::process::Signal;

#[test]
fn a_failed_save_is_logged_counted_and_retried() {
    let site = TestWorld::new();
    let orchestrator = site.orchestrator();
    let zone = site.zone();
    site.wait_for_world(1);
    // It would take a zone that cannot commit for dead.
    orchestrator.terminate();
    site.store
        .sql("CREATE TRIGGER full BEFORE UPDATE ON entity BEGIN SELECT RAISE(ABORT, 'no room left'); END");
    let failures = || {
        let metrics = http_get(&zone.http, "/metrics");
        let line = metrics.lines().find(|line| line.starts_with("worldmesh_store_failures"));
        line.and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).unwrap_or(0.0)
    };
    eventually("a repeated save", || (failures() >= 2.0).then_some(()).ok_or(zone.process.read("stderr")));
    site.store.sql("DROP TRIGGER full");
    zone.process.announced("the store answers ");

    let log = zone.process.read("stderr");
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("no room left; retrying")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("WARN") && only.contains("world.db")), "{log}");
    assert!(zone.process.stop(Signal::TERM).exited(0).stderr.contains("with everything saved"));
}
