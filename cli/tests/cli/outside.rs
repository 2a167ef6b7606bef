//! The outside API: who may call it, what it refuses, and that nothing is lost or doubled through a crash.

use crate::api_client::{ApiClient, Follower, NEWEST, OLDEST, account, grant, id, keyed, swords};
use crate::cluster::{Server, TestWorld};
use crate::network::{health, http_get, reflected_services};
use crate::process::{PATIENCE, eventually};
use crate::secure::certificates;
use crate::store::{SQLITE_FILE, Store};
use rustix::process::Signal;
use serde_json::Value;
use std::net::TcpStream;
use tonic::{Code, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use worldmesh_proto::outside::v1::follow_request::Start;
use worldmesh_proto::outside::v1::{Event, FollowRequest, SendRequest};

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Status>, code: Code, phrase: &str) {
    let status = outcome.err().unwrap_or_else(|| panic!("it was not refused with {phrase:?}"));
    assert!(
        status.code() == code && status.message().contains(phrase),
        "not {code:?} {phrase:?}: {status:?}"
    );
}

/// An orchestrator on a world that no zone runs, so that only the test changes the store.
fn still_world(site: &TestWorld, flags: &str) -> (Server, String) {
    let started = site.orchestrator_with_api(0, flags);
    let zone = site.zone();
    zone.wait_until_ready();
    zone.terminate();
    started
}

/// How many messages wait for `entity`.
fn waiting(site: &TestWorld, entity: &str) -> usize {
    let inspected = site.run(&format!("inspect {entity} --store {} --json", site.store.location()));
    inspected.exited(0).json()["mail"].as_array().unwrap().len()
}

/// A connection that has SQLite's one write lock.
fn locked(site: &TestWorld) -> rusqlite::Connection {
    let store = rusqlite::Connection::open(site.folder.path().join(SQLITE_FILE)).unwrap();
    store.busy_timeout(PATIENCE).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    store
}

/// Appends events whose ticks count from `first_tick`, in one transaction. Only for SQLite.
fn append(site: &TestWorld, count: u64, first_tick: u64) {
    let connection = locked(site);
    for tick in first_tick..first_tick + count {
        let mut block = [&[0][..], &1u64.to_be_bytes(), &tick.to_be_bytes()].concat();
        for text in ["Filler".to_owned(), format!("{{{:80}}}", "")] {
            block.extend((text.len() as u32).to_be_bytes());
            block.extend(text.bytes());
        }
        connection.execute("UPDATE counters SET newest_entry = newest_entry + 1", []).unwrap();
        connection
            .execute("INSERT INTO journal SELECT newest_entry, epoch, ?1 FROM counters, world", [block])
            .unwrap();
    }
    connection.execute_batch("COMMIT").unwrap();
}

/// The ticks of at least `count` more events, and the cursor after them.
#[track_caller]
fn ticks(follower: &mut Follower, count: usize) -> (Vec<u64>, Start) {
    let mut ticks = Vec::new();
    loop {
        let response = follower.next().unwrap();
        ticks.extend(response.events.iter().map(|event| event.tick));
        if ticks.len() >= count {
            return (ticks, Start::Cursor(response.cursor));
        }
    }
}

#[test]
fn it_takes_its_own_token_over_tls_and_nothing_else() {
    let mut site = TestWorld::new();
    for line in ["keys keys", "keys other"] {
        site.run(line).exited(0);
    }
    site.security = certificates("keys", "keys");
    let (orchestrator, address) =
        still_world(&site, "--api-token-file keys/api-token --admin-token-file keys/admin-token");
    let file = |name: &str| std::fs::read_to_string(site.folder.path().join(name)).unwrap();
    let bearing =
        |api_client: &ApiClient, name| api_client.with("authorization", &format!("Bearer {}", file(name)));

    let nobody = ApiClient::secure(&address, &file("keys/ca.pem"));
    assert_eq!(bearing(&nobody, "keys/api-token").read(id(1)).unwrap().id, 1);
    // They share the connection, so this also shows that each call is checked.
    for stranger in [bearing(&nobody, "other/api-token"), bearing(&nobody, "keys/admin-token"), nobody] {
        assert_refused(stranger.send(grant(id(1), 1)), Code::Unauthenticated, "Bearer");
        assert_refused(stranger.read(id(1)), Code::Unauthenticated, "Bearer");
        assert_refused(stranger.follow(OLDEST), Code::Unauthenticated, "Bearer");
    }
    let control_plane = site.orchestrators[0].address.to_string();
    for misled in [
        ApiClient::plain(&address),
        ApiClient::secure(&address, &file("other/ca.pem")),
        ApiClient::secure(&control_plane, &file("keys/ca.pem")),
    ] {
        let status = bearing(&misled, "keys/api-token").send(grant(id(1), 1)).unwrap_err();
        assert!(std::error::Error::source(&status).is_some(), "a server answered: {status:?}");
    }
    assert_eq!(waiting(&site, "1"), 0);
    let metrics = http_get(&orchestrator.http, "/metrics");
    assert!(
        metrics.lines().any(|line| line.contains(r#"reason="api_token""#) && line.ends_with(" 9")),
        "{metrics}"
    );
    assert!(!orchestrator.process.read("stderr").contains(&file("keys/api-token")));
}

#[test]
fn with_no_certificates_it_refuses_web_pages_and_asks_for_a_token_only_if_it_has_one() {
    let site = TestWorld::new().with_standby();
    let (_open, address) = site.orchestrator_with_api(0, "");
    let anyone = ApiClient::plain(&address);
    assert_refused(anyone.read(id(1)), Code::Unavailable, "no world yet");
    assert_refused(
        anyone.with("origin", "http://example.com").read(id(1)),
        Code::PermissionDenied,
        "web page",
    );
    assert_eq!(health(&address), ServingStatus::Serving);
    let own: Vec<_> =
        reflected_services(&address).into_iter().filter(|name| name.starts_with("worldmesh")).collect();
    assert_eq!(own, ["worldmesh.outside.v1.OutsideService"]);

    let (_guarded, address) = site.orchestrator_with_api(1, "--api-token 0123456789abcdef");
    let api_client = ApiClient::plain(&address);
    assert_refused(api_client.read(id(1)), Code::Unauthenticated, "Bearer");
    assert_refused(
        api_client.with("authorization", "Bearer 0123456789abcdef").read(id(1)),
        Code::Unavailable,
        "no world",
    );
}

fn each_refusal_names_its_cause_and_leaves_the_key_free(site: &TestWorld) {
    let (_orchestrator, address) = still_world(site, "");
    let api_client = ApiClient::plain(&address);
    let good = || grant(id(1), 1);
    let key = |key: &str| SendRequest { idempotency_key: key.into(), ..good() };
    let name = |name: &str| SendRequest { name: name.into(), ..good() };
    let fields = |json: &str| SendRequest { fields_json: json.into(), ..good() };
    for (request, phrase) in [
        (key(""), "idempotency key must be 1 to 128 bytes"),
        (key(&"k".repeat(129)), "idempotency key must be"),
        (key("a\0b"), "no control characters"),
        (name("Grunt"), "no message called \"Grunt\""),
        (fields("item=41"), "not JSON"),
        (fields(&"[".repeat(100_000)), "not JSON"),
        (fields(r#"{"item":41}"#), "Grant.order is missing"),
        (fields(r#"{"item":41,"order":1,"gift":true}"#), "Grant has no field \"gift\""),
        (fields(r#"{"item":"sword","order":1}"#), "Grant.item must be an integer"),
        (fields(r#"{"item":42,"order":1}"#), "Grant.item is 42, outside 1 to 41"),
    ] {
        assert_refused(api_client.send(request), Code::InvalidArgument, phrase);
    }
    for (target, code, phrase) in [
        (None, Code::InvalidArgument, "the target needs"),
        (id(0), Code::InvalidArgument, "no entity's id"),
        (account("a\0b"), Code::InvalidArgument, "an account must be"),
        (keyed("Guild", ""), Code::InvalidArgument, "a key must be"),
        (keyed("Player", "ada"), Code::InvalidArgument, "no kind called \"Player\" that has keys"),
        (id(u64::MAX), Code::NotFound, "no such entity"),
        (account("nobody"), Code::NotFound, "first login"),
    ] {
        assert_refused(api_client.read(target.clone()), code, phrase);
        assert_refused(api_client.send(grant(target, 1)), code, phrase);
    }
    assert_refused(api_client.send(name("Goods")), Code::PermissionDenied, "`outside`");
    assert_refused(api_client.send(fields(&" ".repeat(300_000))), Code::OutOfRange, "too large");
    assert_refused(api_client.read(keyed("Guild", "smiths")), Code::NotFound, "no such entity");
    assert_refused(api_client.follow(None), Code::InvalidArgument, "the start must be");
    assert_refused(api_client.follow(Start::End(0)), Code::InvalidArgument, "the start must be");
    assert_refused(api_client.follow(Start::Cursor("17".into())), Code::InvalidArgument, "not a cursor");

    let sent = api_client.send(grant(keyed("Guild", "smiths"), 1)).unwrap();
    assert_eq!((api_client.read(keyed("Guild", "smiths")).unwrap().id, sent.repeat), (sent.receiver, false));
    let respelt = SendRequest { target: keyed("Guild", "smiths"), ..fields(r#"{ "order": 1, "item": 41 }"#) };
    let again = api_client.send(respelt.clone()).unwrap();
    assert_eq!((again.receiver, again.repeat), (sent.receiver, true));
    for other in [good(), SendRequest { fields_json: r#"{"order":1,"item":40}"#.into(), ..respelt.clone() }] {
        assert_refused(api_client.send(other), Code::AlreadyExists, "was used for another");
    }

    // As a patch that renames the message would.
    site.store.sql(match site.store {
        Store::Sqlite(_) => "UPDATE world SET schema = replace(schema, 'Grant', 'Award')",
        Store::Postgres(_) => {
            "UPDATE world SET schema = convert_to(replace(convert_from(schema, 'UTF8'), 'Grant', 'Award'), 'UTF8')"
        }
    });
    assert!(api_client.send(respelt).unwrap().repeat);
    assert_refused(api_client.send(grant(id(1), 2)), Code::InvalidArgument, "no message called \"Grant\"");
    assert!(!api_client.send(SendRequest { name: "Award".into(), ..grant(id(1), 2) }).unwrap().repeat);
    assert_eq!([waiting(site, "1"), waiting(site, "Guild:smiths")], [1, 1]);

    site.store.sql("UPDATE entity SET state = substr(state, 1, 3)");
    assert_refused(api_client.read(id(1)), Code::DataLoss, "entity 1 cannot be read");
}

#[test]
fn refusals_on_sqlite() {
    each_refusal_names_its_cause_and_leaves_the_key_free(&TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn refusals_on_postgres() {
    each_refusal_names_its_cause_and_leaves_the_key_free(&TestWorld::on_postgres());
}

fn orders(events: &[Event]) -> Vec<u64> {
    let fields = |event: &Event| serde_json::from_str::<Value>(&event.fields_json).unwrap();
    events
        .iter()
        .filter(|event| event.name == "Granted")
        .map(|event| fields(event)["order"].as_u64().unwrap())
        .collect()
}

/// Adds to `seen` until it has the grant of `order`. Gives the cursor.
#[track_caller]
fn follow_to(follower: &mut Follower, seen: &mut Vec<Event>, order: u64) -> Start {
    loop {
        let response = follower.next().unwrap();
        seen.extend(response.events);
        if orders(seen).contains(&order) {
            return Start::Cursor(response.cursor);
        }
    }
}

fn orders_and_events_come_once_through_a_crash_of_the_leader_and_the_zone(site: TestWorld) {
    let site = site.with_standby();
    let (leader, first) = site.orchestrator_with_api(0, "");
    let zone = site.zone();
    let gateway = site.gateway();
    for server in [&leader, &zone, &gateway] {
        server.wait_until_ready();
    }
    let (standby, second) = site.orchestrator_with_api(1, "");
    standby.process.announced("so this one stands ");
    let first = ApiClient::plain(&first);
    let second = ApiClient::plain(&second);
    let _bots = site.bots_at(&gateway.process.announced("the gateway is at "), "--count 8 --accounts p");
    let player = second.read_when(account("p0"), |read, _| read.kind == "Player");
    assert_eq!((&*player.account, player.parked, player.game_version), ("p0", false, Some(1)));

    // Each order goes to both orchestrators at once, and one of them posts it.
    let mut follower = first.follow(OLDEST).unwrap();
    let mut seen = Vec::new();
    for order in 1..=5 {
        let mut repeats = std::thread::scope(|scope| {
            let send = |api_client| {
                scope.spawn(move || ApiClient::send(api_client, grant(account("p0"), order)).unwrap())
            };
            [&first, &second].map(send).map(|sending| sending.join().unwrap().repeat)
        });
        repeats.sort();
        assert_eq!(repeats, [false, true]);
    }
    let cursor = follow_to(&mut follower, &mut seen, 3);
    for order in 6..=10 {
        first.send(grant(account("p0"), order)).unwrap();
    }
    for server in [leader, zone] {
        server.process.stop(Signal::KILL);
    }
    while follower.next().is_ok() {}

    for order in 1..=12 {
        let sent = second.send(grant(account("p0"), order)).unwrap();
        assert_eq!((sent.receiver, sent.repeat), (player.id, order <= 10));
    }
    let _zone = site.zone();
    follow_to(&mut second.follow(cursor).unwrap(), &mut seen, 12);
    assert_eq!(orders(&seen), Vec::from_iter(1..=12));
    assert!(seen.iter().all(|event| event.name != "Granted" || event.source == player.id));
    let mut whole = Vec::new();
    follow_to(&mut second.follow(OLDEST).unwrap(), &mut whole, 12);
    let shared = whole.len().min(seen.len());
    assert_eq!(whole[..shared], seen[..shared]);

    let read = second.read(id(player.id)).unwrap();
    assert_eq!(swords(&serde_json::from_str(&read.components_json).unwrap()), 12);
    let mut late = second.follow(NEWEST).unwrap();
    let mut news = Vec::new();
    second.send(grant(id(player.id), 13)).unwrap();
    follow_to(&mut late, &mut news, 13);
    assert_eq!(orders(&news), [13]);
    site.audited_trades();
}

#[test]
fn a_crash_on_sqlite() {
    orders_and_events_come_once_through_a_crash_of_the_leader_and_the_zone(TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_crash_on_postgres() {
    orders_and_events_come_once_through_a_crash_of_the_leader_and_the_zone(TestWorld::on_postgres());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn while_the_store_is_down_calls_are_unavailable_and_then_they_work_again() {
    let site = TestWorld::on_postgres();
    let (_orchestrator, address) = still_world(&site, "");
    let api_client = ApiClient::plain(&address);
    let mut follower = api_client.follow(NEWEST).unwrap();
    let cursor = Start::Cursor(follower.next().unwrap().cursor);
    api_client.send(grant(id(1), 1)).unwrap();

    site.store.server().stop(crate::postgres::Stop::Immediate);
    assert_refused(api_client.send(grant(id(1), 1)), Code::Unavailable, "the store");
    assert_refused(follower.next(), Code::Unavailable, "the store");
    site.store.server().start_again();
    assert!(
        eventually("the store", || api_client.send(grant(id(1), 1)).map_err(|status| status.to_string()))
            .repeat
    );
    assert_eq!(api_client.follow(cursor).unwrap().next().unwrap().events, []);
}

#[test]
fn a_cursor_that_was_pruned_or_undone_is_refused_with_that_cause() {
    let site = TestWorld::new();
    let (orchestrator, address) = still_world(&site, "");
    let api_client = ApiClient::plain(&address);
    let mut follower = api_client.follow(NEWEST).unwrap();
    let (_, at_start) = ticks(&mut follower, 0);
    append(&site, 3, 100);
    let (_, at_backup) = ticks(&mut follower, 3);
    site.run(&format!("export backup --store {}", site.store.location())).exited(0);
    append(&site, 3, 200);
    let (_, after_backup) = ticks(&mut follower, 3);

    site.store.sql("DELETE FROM journal WHERE last IN (SELECT last FROM journal ORDER BY last LIMIT 3)");
    assert_refused(api_client.follow(at_start), Code::OutOfRange, "pruned");
    for start in [at_backup.clone(), OLDEST] {
        assert_eq!(ticks(&mut api_client.follow(start).unwrap(), 3).0, [200, 201, 202]);
    }

    orchestrator.terminate();
    for end in ["", "-wal", "-shm"] {
        _ = std::fs::remove_file(site.folder.path().join(format!("{SQLITE_FILE}{end}")));
    }
    site.run(&format!("import backup --store {}", site.store.location())).exited(0);
    let (_orchestrator, address) = site.orchestrator_with_api(0, "");
    let api_client = ApiClient::plain(&address);
    assert_refused(api_client.follow(after_backup.clone()), Code::DataLoss, "rolled back");
    append(&site, 4, 300);
    // Orders may have been undone, even if no event before the cursor was.
    for cursor in [&after_backup, &at_backup] {
        assert_refused(api_client.follow(cursor.clone()), Code::DataLoss, "rolled back");
        let request = FollowRequest { start: Some(cursor.clone()), accept_rollback: true };
        let response = api_client.follow_with(request).unwrap().next().unwrap();
        let events = Vec::from_iter(response.events.iter().map(|event| (event.position, event.tick)));
        assert_eq!((response.undone_after, events), (Some(3), vec![(4, 300), (5, 301), (6, 302), (7, 303)]));
        assert!(response.epoch > 1 && response.epoch == api_client.read(id(1)).unwrap().epoch);
    }
    site.store.sql("UPDATE world SET id = ~id");
    assert_refused(api_client.follow(at_backup), Code::FailedPrecondition, "another world");
}

#[test]
fn a_follower_that_does_not_read_holds_up_nobody_and_misses_nothing() {
    const EVENTS: u64 = 100_000;
    let site = TestWorld::new();
    let (orchestrator, address) = still_world(&site, "");
    let [mut slow, mut quick] = [(); 2].map(|()| ApiClient::plain(&address).follow(NEWEST).unwrap());
    append(&site, EVENTS, 1);
    assert!(ticks(&mut quick, EVENTS as usize).0.into_iter().eq(1..=EVENTS));
    let metrics = http_get(&orchestrator.http, "/metrics");
    let sent = metrics.lines().find(|line| line.starts_with("worldmesh_api_events_total"));
    let sent: u64 = sent.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap();
    assert!((EVENTS..EVENTS * 3 / 2).contains(&sent), "{sent} were read, far past the slow one's window");
    assert!(ticks(&mut slow, EVENTS as usize).0.into_iter().eq(1..=EVENTS));
}

#[test]
fn followers_are_bounded_and_idle_connections_do_not_push_them_out() {
    let site = TestWorld::new();
    let (_orchestrator, address) = still_world(&site, "");
    let api_client = ApiClient::plain(&address);
    let mut followers: Vec<_> = (0..64).map(|_| api_client.follow(NEWEST).unwrap()).collect();
    assert_refused(api_client.follow(NEWEST), Code::Unavailable, "64 followers");
    assert_eq!(api_client.read(id(1)).unwrap().id, 1);
    followers.pop();
    eventually("its place", || api_client.follow(NEWEST).map_err(|status| status.to_string()));

    let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&address).unwrap()).collect();
    assert_eq!(ApiClient::plain(&address).read(id(1)).unwrap().id, 1);
    assert!(!matches!(idle[0].peek(&mut [0]), Ok(1..)), "the oldest is closed");
    append(&site, 1, 7);
    for follower in &mut followers {
        assert_eq!(ticks(follower, 1).0, [7]);
    }
}

#[test]
fn calls_that_wait_for_the_store_are_bounded_and_their_retries_post_once() {
    const ORDERS: u64 = 300;
    let site = TestWorld::new();
    let (_orchestrator, address) = still_world(&site, "");
    let callers = [(); 3].map(|()| ApiClient::plain(&address));
    let store = locked(&site);
    let send = |order: u64| callers[order as usize % 3].send(grant(id(1), order));
    let (answer, answers) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for (order, answer) in (0..ORDERS).zip(std::iter::repeat(answer)) {
            scope.spawn(move || answer.send(send(order)));
        }
        assert_refused(answers.recv().unwrap(), Code::Unavailable, "256 calls");
        drop(store);
    });
    for order in 0..ORDERS {
        send(order).unwrap();
    }
    assert_eq!(site.store.sql("SELECT count(*) FROM mail WHERE message = 16"), [ORDERS as i64]);
}
