//! `dev`: the whole cluster in one process.

use crate::api_client::{ApiClient, account};
use crate::cluster::{WORLD_ENTITIES, assert_played_cleanly, status_when, wait_for_play, zones_of};
use crate::landmarks::Landmarks;
use crate::process::{Process, assert_numbers, folder, one_at_a_time, run, worldmesh};
use crate::store::{SQLITE_FILE, Store};
use rustix::process::Signal;
use worldmesh_test_support::postgres::free_port;

const GATEWAY: &str = "  gateway ";
const ORCHESTRATOR: &str = "  orchestrator ";

#[test]
fn it_stops_after_its_seconds_and_reports_as_json() {
    let _turn = one_at_a_time();
    let folder = folder();
    let ended = run(&folder, "dev --zones 2 --bots 3 --seconds 5 --json").exited(0);
    assert_played_cleanly(&ended.json(), 3);
    assert_numbers(&ended.json(), "handoffs cell_moves");
    assert_eq!(ended.stdout.lines().count(), 1, "{ended:?}");
    assert!(ended.stderr.contains("INSECURE") && ended.stderr.contains("| 2 zones |"), "{ended:?}");
}

#[test]
fn with_no_command_it_runs_until_interrupted_and_leaves_nothing_behind() {
    let _turn = one_at_a_time();
    let folder = folder();
    let files = || folder.path().read_dir().unwrap().count();
    let dev = Process::start(&mut worldmesh(&folder, ""));
    let url = dev.announced(ORCHESTRATOR);
    let data = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    wait_for_play(&url, &Store::Sqlite(data.join(SQLITE_FILE)), 20);
    status_when(&url, "four zones", |status| zones_of(status).len() == 4);
    let bot = ApiClient::plain(&dev.announced("  outside API ")).read(account("bot-0")).unwrap();
    assert_eq!((bot.kind.as_str(), bot.parked), ("Player", false));
    let other_game =
        format!("bots --gateway {} --game asteroids --count 1 --seconds 3", dev.announced(GATEWAY));
    let ended = run(&folder, &format!("{other_game} --insecure-dev")).exited(1);
    assert!(ended.stderr.contains("does not match") && ended.stderr.contains("check --game"), "{ended:?}");
    assert_eq!(files(), 1, "the temporary world is in TMPDIR");

    let ended = dev.stop(Signal::INT).exited(0);
    assert!(ended.stdout.lines().any(|line| line.split_whitespace().eq(["connected", "20"])), "{ended:?}");
    assert_eq!(files(), 0);
}

#[test]
fn an_interrupt_while_bots_log_in_is_no_failure() {
    let _turn = one_at_a_time();
    let folder = folder();
    let dev = Process::start(&mut worldmesh(&folder, "dev --zones 1 --bots 50 --json"));
    dev.announced(GATEWAY);
    assert_eq!(dev.stop(Signal::INT).exited(0).json()["violations"], 0);
}

#[test]
fn a_data_folder_keeps_the_world_and_serves_one_process_at_a_time() {
    let _turn = one_at_a_time();
    let folder = folder();
    // The folder's name is also a command's, which must not be taken for one.
    let start = || Process::start(&mut worldmesh(&folder, "--data replay --zones 2 --bots 0"));
    let first = start();
    let landmarks = Landmarks::seen_from(&first.announced(GATEWAY));
    start().wait().refused(1, &["another `dev` is using replay", "--data"]);
    first.stop(Signal::INT).exited(0);
    assert!(folder.path().join("replay/world.db").is_file());

    let second = start();
    landmarks.assert_still_seen_from(&second.announced(GATEWAY));
    status_when(&second.announced(ORCHESTRATOR), "one world", |status| status["entities"] == WORLD_ENTITIES);
    second.stop(Signal::TERM).exited(0);
}

#[test]
fn an_interrupt_while_the_store_takes_nothing_says_what_is_lost() {
    let _turn = one_at_a_time();
    let folder = folder();
    let dev = Process::start(&mut worldmesh(&folder, "--data . --zones 1 --bots 0"));
    status_when(&dev.announced(ORCHESTRATOR), "the world", |status| status["entities"] == WORLD_ENTITIES);
    let store = Store::Sqlite(folder.path().join(SQLITE_FILE));
    store.sql("CREATE TRIGGER full BEFORE INSERT ON witness BEGIN SELECT RAISE(ABORT, 'no room left'); END");
    dev.announced("the lease could not be ");
    let ended = dev.stop(Signal::INT).exited(1);
    let cause = ended.stderr.lines().last().unwrap();
    assert!(
        cause.starts_with("error: ") && cause.contains("what happened to its 3000 entities"),
        "{ended:?}"
    );
}

#[test]
fn each_port_is_where_its_flag_says() {
    let _turn = one_at_a_time();
    let folder = folder();
    let is_free = |port: u16| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    let first =
        std::iter::repeat_with(free_port).find(|first| (1..5).all(|more| is_free(first + more))).unwrap();
    let [gateway, console, api, zone, next_zone] =
        [0, 1, 2, 3, 4].map(|more| format!("127.0.0.1:{}", first + more));
    let flags = format!("--listen {gateway} --console {console} --api {api} --zone-listen {zone}");
    let dev = Process::start(&mut worldmesh(&folder, &format!("dev --zones 2 --bots 0 {flags}")));
    assert_eq!(dev.announced(GATEWAY), gateway);
    assert_eq!(dev.announced(ORCHESTRATOR), format!("http://{console}"));
    assert_eq!(dev.announced("  outside API "), api);
    let status = status_when(&dev.announced(ORCHESTRATOR), "two zones", |status| zones_of(status).len() == 2);
    let mut addresses: Vec<_> =
        zones_of(&status).iter().map(|zone| zone["address"].as_str().unwrap()).collect();
    addresses.sort();
    assert_eq!(addresses, [zone.as_str(), next_zone.as_str()]);

    for (flag, taken) in [("--console", &console), ("--api", &api), ("--zone-listen", &zone)] {
        run(&folder, &format!("dev --bots 0 {flag} {taken}")).refused(1, &[flag, taken]);
    }
    dev.stop(Signal::INT).exited(0);
}
