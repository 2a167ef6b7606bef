//! `pin`, `unpin`, `balance` and `status`, also where there is a leader and a standby.

use crate::cluster::TestWorld;
use crate::process::{eventually, number};
use serde_json::json;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::Structure;

#[test]
fn a_pinned_cell_takes_its_entities_along_and_can_be_given_back() {
    let site = TestWorld::new();
    let _cluster = site.cluster(2);
    let pin = |words: &str| site.admin(&format!("pin {words} --json"));
    assert_eq!(site.admin("balance pause --json").exited(0).json(), json!({ "paused": true }));
    // Structures stay in their cell. Those within 2 m of its edge may keep their zone, so this takes a cell with many.
    let structures = format!("FROM entity WHERE kind = {}", Structure::ID.0);
    let cells = site.store.sql(&format!(
        "SELECT cell_x, cell_z {structures} AND cell_x < 0 AND cell_z < 0 GROUP BY 1, 2 ORDER BY count(*) DESC"
    ));
    let x = cells[0];
    let z = cells[1];
    let home = pin(&format!("{x} {z}")).exited(0).json()["to"].as_i64().unwrap();
    let other = site.store.live_zones().into_iter().find(|zone| *zone != home).unwrap();
    // Waits for `least` of these to have come, and gives the condition that picks those.
    let follow = |zone: i64, which: &str, least: usize| {
        let come = format!(
            "SELECT id {structures} AND cell_x = {x} AND cell_z = {z} AND owner = {zone} AND {which}"
        );
        eventually(&format!("the cell's structures to come to zone {zone}"), || {
            let ids: Vec<_> = site.store.sql(&come).iter().map(i64::to_string).collect();
            (ids.len() >= least).then(|| format!("id IN ({})", ids.join(","))).ok_or(format!("only {ids:?}"))
        })
    };

    let at_home = follow(home, "true", 4);
    let moves = number(&site.status_when("a status", |_| true), "cell_moves");
    assert_eq!(pin(&format!("{x} {z} {other}")).exited(0).json(), json!({ "from": home, "to": other }));
    let away = follow(other, &at_home, 1);
    let pins = &site.status_when("a status", |_| true)["pins"];
    assert_eq!(
        [&pins[0]["x"], &pins[0]["z"], &pins[0]["zone"], &pins[1]],
        [&json!(x), &json!(z), &json!(other), &json!(null)]
    );
    assert!(["pinned cell", "balancing is paused"].iter().all(|words| site.status_text().contains(words)));
    assert_eq!(
        site.admin(&format!("unpin {x} {z} --json")).exited(0).json(),
        json!({ "from": other, "to": home })
    );
    follow(home, &away, 1);
    assert!(number(&site.wait_for_world(2), "cell_moves") >= moves + 2.0);

    pin(&format!("5 6 {other} --space 15")).exited(0);
    assert!(site.status_text().contains("0,0 in space 15"), "one cell stands for a pinned instance");
    pin("0 0 99").refused(2, &["no live zone 99", "`status`"]);
    pin("0.5 0").refused(2, &["'0.5'", "pin --help"]);
}

#[test]
fn a_dry_run_shows_what_a_paused_balancer_does_once_it_is_resumed() {
    let site = TestWorld::new();
    let _cluster = site.cluster(1);
    assert!(site.admin("balance plan").exited(0).stdout.contains("No move is worth making"));
    site.admin("balance pause").exited(0);
    let second = site.zone();
    second.wait_until_ready();

    let plan = site.admin("balance plan --json").exited(0).json();
    assert!(number(&plan, "before") > 1.9 && number(&plan, "after") < 1.1, "{plan}");
    let first = &plan["moves"][0];
    assert!(first["from"] == 1 && first["to"] == 2 && first["cells"][0][1].is_i64(), "{plan}");
    assert!(site.admin("balance plan").exited(0).stdout.contains(first["reason"].as_str().unwrap()));
    assert_eq!(site.status_when("a status", |_| true)["cell_moves"], 0);

    site.admin("balance resume").exited(0);
    site.wait_for_world(2);
}

#[test]
fn a_standby_says_what_it_is_and_is_passed_over_for_the_leader() {
    let site = TestWorld::new().with_standby();
    let _cluster = site.cluster(1);
    let _standby = site.standby();
    let leader = site.url_of(0);
    let standby = site.url_of(1);
    for (command, key) in [("status", "tick"), ("pin -1 -1", "to")] {
        let ask = |urls: &str| site.run(&format!("{command} --orchestrator {urls} --json --insecure-dev"));
        ask(&standby).refused(1, &[&standby, "is a standby", "--orchestrator"]);
        assert!(number(&ask(&format!("{standby},{leader}")).exited(0).json(), key) > 0.0);
    }
}
