//! `WORLDMESH_*` variables, and the flags that override them.

use crate::network::ReservedPort;
use crate::process::{Ended, Process, folder, worldmesh};
use rustix::process::Signal;

#[track_caller]
fn run_with(variables: &[(&str, &str)], line: &str) -> Ended {
    let folder = folder();
    Process::start(worldmesh(&folder, line).envs(variables.iter().copied())).wait()
}

#[test]
fn a_server_needs_no_flags() {
    let folder = folder();
    let port = ReservedPort::new();
    let server = Process::start(worldmesh(&folder, "orchestrator").envs([
        ("WORLDMESH_LISTEN", &*port.address.to_string()),
        ("WORLDMESH_STORE", "sqlite:kept.db"),
        ("WORLDMESH_INSECURE_DEV", "1"),
    ]));
    let url = server.announced("the orchestrator is at ");
    assert_eq!(url, format!("http://{}", port.address));
    assert!(folder.path().join("kept.db").is_file());

    let variables =
        [("WORLDMESH_ORCHESTRATOR", &*url), ("WORLDMESH_INSECURE_DEV", "true"), ("WORLDMESH_JSON", "yes")];
    assert_eq!(run_with(&variables, "status").exited(0).json()["entities"], 0);
    server.stop(Signal::TERM).exited(0);
}

#[test]
fn flags_override_variables() {
    let variables = [("WORLDMESH_GAME", "chess"), ("WORLDMESH_JSON", "0")];
    run_with(&variables, "schema").refused(2, &["\"chess\""]);
    for line in ["schema --game frontier --json", "--json schema --game=frontier"] {
        assert_eq!(run_with(&variables, line).exited(0).json()["settings"]["name"], "frontier");
    }
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let ended = run_with(&[("WORLDMESH_GAME", ""), ("WORLDMESH_JSON", "")], "schema").exited(0);
    assert!(ended.stdout.starts_with("frontier"), "{ended:?}");
}

#[test]
fn a_bad_value_is_blamed_on_where_it_came_from() {
    let zones = [("WORLDMESH_ZONES", "many")];
    run_with(&zones, "dev").refused(2, &["'many'", "unset WORLDMESH_ZONES"]);
    run_with(&zones, "dev --zones=0").refused(2, &["'0'", "dev --help"]);
    run_with(&[("WORLDMESH_JSON", "maybe")], "schema").refused(2, &["unset WORLDMESH_JSON"]);
    run_with(&[("WORLDMESH_STORE", "world.db")], "orchestrator --listen 127.0.0.1:0")
        .refused(2, &["sqlite:PATH", "unset WORLDMESH_STORE"]);
}
