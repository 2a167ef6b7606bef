//! `schema --check`, and real servers on a world that an earlier version of Frontier has stored.
//!
//! The program has one version, so the earlier one is its schema, edited.

use crate::cluster::{TestWorld, assert_played_cleanly};
use crate::process::{folder, run};
use crate::store::Store;
use serde_json::{Value, json};

/// Frontier's schema as version 0, in which gold had 16 bits, after `edit` of the fields of its purse.
fn earlier(edit: impl FnOnce(&mut Vec<Value>)) -> String {
    let mut schema = run(&folder(), "schema --json").exited(0).json();
    schema["settings"]["version"] = 0.into();
    let purse =
        schema["components"].as_array_mut().unwrap().iter_mut().find(|def| def["name"] == "Purse").unwrap();
    purse["fields"][0]["width"] = 16.into();
    edit(purse["fields"].as_array_mut().unwrap());
    schema.to_string()
}

fn with_a_debt() -> String {
    earlier(|fields| fields.push(json!({ "id": 9, "name": "debt", "audience": "client", "type": "bool" })))
}

#[test]
fn a_check_says_what_a_patch_would_lose() {
    let folder = folder();
    let check = |bytes: &[u8], flags: &str| {
        std::fs::write(folder.path().join("old.json"), bytes).unwrap();
        run(&folder, &format!("schema --check old.json {flags}"))
    };
    let utf16: Vec<_> =
        format!("\u{feff}{}\r\n", earlier(|_| {})).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [earlier(|_| {}).into_bytes(), format!("\u{feff}{}", earlier(|_| {})).into_bytes(), utf16] {
        assert_eq!(check(&saved, "--json").exited(0).json(), json!({ "from": 0, "to": 1, "problems": [] }));
    }
    let same = run(&folder, "schema --json").exited(0).stdout;
    assert!(check(same.as_bytes(), "").exited(0).stdout.contains("one at a time"));

    assert!(check(with_a_debt().as_bytes(), "").exited(1).stdout.contains(r#"game.retire(1, "Purse.debt")"#));
    let narrowed = earlier(|fields| fields[1]["width"] = 64.into());
    let problems = &check(narrowed.as_bytes(), "--json").exited(1).json()["problems"];
    assert!(problems[0].as_str().unwrap().starts_with("Purse.asking was u64, and u16 cannot"), "{problems}");
    let unnumbered = with_a_debt().replace(r#""version":0"#, r#""version":1"#);
    assert!(check(unnumbered.as_bytes(), "").exited(1).stdout.contains("raise settings().version"));

    check(run(&folder, "schema").exited(0).stdout.as_bytes(), "")
        .refused(2, &["old.json", "`schema --json`"]);
    run(&folder, "schema --check none.json").refused(2, &["none.json"]);
    run(&folder, "schema --check sqlite:none.db").refused(2, &["none.db", "no worldmesh store"]);
}

fn a_world_is_patched_under_a_running_orchestrator_and_gateway(site: &TestWorld) {
    let store_schema = |schema: String| {
        let text = format!("'{}'", schema.replace('\'', "''"));
        let value =
            if let Store::Sqlite(_) = site.store { text } else { format!("convert_to({text}, 'UTF8')") };
        site.store.sql(&format!("UPDATE world SET schema = {value}"));
    };
    let cluster = site.cluster(1);
    let bots = site.bots(&cluster, "--count 4 --accounts old");
    site.let_play(bots, 4);
    cluster.terminate();
    let before = site.audit().exited(0).json();
    let location = site.store.location();

    store_schema(with_a_debt());
    assert!(site.run(&format!("schema --check {location}")).exited(1).stdout.contains("Purse.debt"));
    let refused =
        site.run(&format!("zone --orchestrator {} --store {location} --insecure-dev", site.url())).exited(1);
    assert!(refused.stderr.contains("Purse.debt is no longer stored"), "{}", refused.stderr);

    store_schema(earlier(|_| {}));
    assert_eq!(site.audit().exited(0).json(), before);
    let orchestrator = site.orchestrator();
    let gateway = site.gateway();
    site.status_when("the gateway to join", |status| status["gateways"][0].is_object());
    let zones = vec![site.zone(), site.zone()];
    gateway.process.announced("the world is now at version 1");
    let cluster = crate::cluster::Cluster { orchestrator, zones, gateway };
    for server in cluster.servers() {
        server.wait_until_ready();
    }
    site.wait_for_world(2);
    let bots = site.bots(&cluster, "--count 4 --accounts old");
    assert_played_cleanly(&site.let_play(bots, 4), 4);
    assert!(site.run(&format!("schema --check {location}")).exited(0).stdout.contains("Both are version 1"));
    site.audited_trades();
}

#[test]
fn a_world_is_patched_on_sqlite() {
    a_world_is_patched_under_a_running_orchestrator_and_gateway(&TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_world_is_patched_on_postgres() {
    a_world_is_patched_under_a_running_orchestrator_and_gateway(&TestWorld::on_postgres());
}
