//! A store that goes back in time, as its stamped writers find it.

use crate::fixture::*;
use std::time::Duration;
use worldmesh_model::{EntityId, ZoneId};
use worldmesh_store::*;
use worldmesh_test_support::postgres::Server;

against_every_store!(
    a_write_whose_past_is_missing_starts_one_new_epoch,
    a_handoff_whose_commit_is_missing_starts_a_new_epoch,
    a_server_of_a_later_epoch_starts_one_that_is_later_still,
    every_reply_counts_as_a_write,
    a_server_of_another_world_is_refused,
);

/// One server's connection, which stamps its writes.
#[derive(Clone)]
struct Writer(Stamper);

impl Writer {
    fn new(s: &mut Fixture, entropy: u64) -> Self {
        Self(Stamper::new(&stored_world(s), entropy))
    }

    fn execute(&mut self, s: &mut Fixture, request: Request) -> Result<Reply, StoreError> {
        let outcome = s.store.execute_stamped(self.0.stamp(&request), &request);
        self.0.answered(&outcome);
        outcome
    }

    fn keep_alive(&mut self, s: &mut Fixture) -> Result<Reply, StoreError> {
        self.execute(s, Request::KeepAlive)
    }

    /// Has a write acknowledged that the store never had.
    fn lose_a_write(&mut self) {
        self.0.stamp(&Request::KeepAlive);
        self.0.answered(&Ok(Reply::Done));
    }

    fn log_in(&mut self, s: &mut Fixture, key: &str) -> EntityId {
        match self.execute(s, Request::Login(vec![login(key)])) {
            Ok(Reply::LoggedIn(outcomes)) => outcomes[0].unwrap().avatar,
            other => panic!("unexpected outcome: {other:?}"),
        }
    }

    /// Gives the zone, and the serial after which it spawns.
    fn register(&mut self, s: &mut Fixture) -> (ZoneId, u64) {
        match self.execute(s, Request::Register) {
            Ok(Reply::Registered(zone, _, serial)) => (zone, serial),
            other => panic!("unexpected outcome: {other:?}"),
        }
    }
}

const DONE: Result<Reply, StoreError> = Ok(Reply::Done);
const ROLLED_BACK: Result<Reply, StoreError> = Err(StoreError::RolledBack);

fn stored_world(s: &mut Fixture) -> WorldRecord {
    let Ok(Reply::World(Some(world))) = s.execute(Request::ReadWorld) else { panic!("there is no world") };
    world
}

#[track_caller]
fn assert_waits_for_witnesses(outcome: Result<Reply, StoreError>) {
    assert!(
        matches!(&outcome, Err(StoreError::Unavailable(cause)) if cause.contains("waits for")),
        "{outcome:?}"
    );
}

/// A world with two servers that have each written.
fn two_writers(s: &mut Fixture) -> [Writer; 2] {
    s.start::<0>([generated(1)]);
    [1, 2].map(|entropy| {
        let mut writer = Writer::new(s, entropy);
        assert_eq!(writer.keep_alive(s), DONE);
        writer
    })
}

fn a_write_whose_past_is_missing_starts_one_new_epoch(mut s: Fixture) {
    let [mut ahead, mut innocent] = two_writers(&mut s);
    let (zone, _) = innocent.register(&mut s);
    let rows = s.rows();
    ahead.lose_a_write();
    assert_eq!(ahead.execute(&mut s, Request::Login(vec![login("ada")])), ROLLED_BACK);
    let state = s.cluster_state();
    assert!(state.epoch > 1 && state.membership.is_dead(zone));

    let commit = Request::Commit(s.next(zone));
    assert_eq!((innocent.execute(&mut s, commit), ahead.keep_alive(&mut s)), (ROLLED_BACK, ROLLED_BACK));
    assert_eq!((s.cluster_state().epoch, s.rows()), (state.epoch, rows));
    assert!(Writer::new(&mut s, 1).log_in(&mut s, "ada").serial() > ids::FIRST_KEY_CEILING);
}

fn a_handoff_whose_commit_is_missing_starts_a_new_epoch(mut s: Fixture) {
    let [mut giver, mut taker] = two_writers(&mut s);
    let (from, _) = giver.register(&mut s);
    let (to, _) = taker.register(&mut s);
    let row = s.spawn(from, 1);
    let first = Commit { after: vec![(from, 1)], ..s.next(to) };
    s.count_commit(&first);
    assert!(taker.execute(&mut s, Request::Commit(first)).is_ok());
    let adoption =
        Commit { after: vec![(from, 2)], writes: vec![Write::Update(changed(&row, 1))], ..s.next(to) };
    assert_eq!(taker.execute(&mut s, Request::Commit(adoption)), ROLLED_BACK);
    assert_eq!(s.row(row.id).row, row);
}

fn a_server_of_a_later_epoch_starts_one_that_is_later_still(mut s: Fixture) {
    s.start::<0>([]);
    let epoch = 1 << 52;
    let mut writer = Writer(Stamper::new(&WorldRecord { epoch, ..world(1) }, 1));
    assert_eq!(writer.keep_alive(&mut s), ROLLED_BACK);
    assert_eq!(s.cluster_state().epoch, epoch + 1);
}

fn every_reply_counts_as_a_write(mut s: Fixture) {
    let [mut writer, _] = two_writers(&mut s);
    let nobody = order("1", Address::Key("nobody".into()));
    let resume = Login { resume: true, ..login("nobody") };
    for request in [
        Request::PostOrder(nobody),
        Request::Login(vec![resume]),
        Request::ReadClusterState,
        Request::KeepAlive,
    ] {
        assert!(writer.execute(&mut s, request).is_ok());
    }
    let fenced = Request::Commit(s.next(ZoneId(9)));
    assert_eq!(writer.execute(&mut s, fenced), Err(StoreError::Fenced(ZoneId(9))));
    assert_eq!((writer.keep_alive(&mut s), s.cluster_state().epoch), (DONE, 1));
}

fn a_server_of_another_world_is_refused(mut s: Fixture) {
    let mut foreign = Writer(Stamper::new(&world(2), 1));
    assert!(matches!(foreign.keep_alive(&mut s), Err(StoreError::Unavailable(_))));
    s.start::<0>([]);
    assert!(matches!(foreign.keep_alive(&mut s), Err(StoreError::Refused(_))));
}

/// A store in memory, whose clock and identity a test can change.
struct Timeline {
    store: MemoryStore,
    age: Duration,
}

impl Timeline {
    fn start() -> (Self, [Writer; 2]) {
        let mut timeline = Self { store: MemoryStore::default(), age: Duration::ZERO };
        timeline.store.execute(&Request::CreateWorld(world(1), Vec::new())).unwrap();
        let writers = [1, 2].map(|entropy| {
            let mut writer = Writer(Stamper::new(&world(1), entropy));
            assert_eq!(timeline.execute(&mut writer, Request::KeepAlive), DONE);
            writer
        });
        (timeline, writers)
    }

    fn execute(&mut self, writer: &mut Writer, request: Request) -> Result<Reply, StoreError> {
        self.store.set_clock(world(1).created_unix_us + self.age.as_micros() as u64);
        let outcome = self.store.execute_stamped(writer.0.stamp(&request), &request);
        writer.0.answered(&outcome);
        outcome
    }

    fn fail_over(&mut self) {
        self.store.take_over_from(&self.store.clone());
    }
}

#[test]
fn a_witness_that_never_comes_means_a_rollback() {
    let (mut timeline, [mut present, _]) = Timeline::start();
    timeline.fail_over();
    assert_waits_for_witnesses(timeline.execute(&mut present, Request::KeepAlive));
    timeline.age += WITNESS_WAIT;
    assert_waits_for_witnesses(timeline.execute(&mut present, Request::KeepAlive));
    timeline.age += Duration::from_millis(1);
    assert_eq!(timeline.execute(&mut present, Request::KeepAlive), ROLLED_BACK);
}

#[test]
fn neither_a_dead_zone_nor_a_server_that_ended_long_before_is_waited_for() {
    let (mut timeline, [mut present, _]) = Timeline::start();
    timeline.age += WITNESS_WINDOW + Duration::from_millis(1);
    assert!(timeline.execute(&mut Writer(Stamper::new(&world(1), 3)), Request::Register).is_ok());
    assert!(timeline.execute(&mut present, Request::MarkDead { zone: ZoneId(1), commit: 0 }).is_ok());
    timeline.fail_over();
    assert_eq!(timeline.execute(&mut present, Request::KeepAlive), DONE);
}

#[test]
fn keys_wait_for_the_clock_and_so_never_pass_where_a_later_jump_lands() {
    let (mut timeline, [mut writer, _]) = Timeline::start();
    timeline.age += Duration::from_secs(100);
    let mut highest = 0;
    let mut log_in = |timeline: &mut Timeline, number: u32| {
        let Ok(Reply::LoggedIn(outcomes)) =
            timeline.execute(&mut writer, Request::Login(vec![login(&number.to_string())]))
        else {
            panic!("the request failed")
        };
        outcomes[0]
    };
    let denial = (0..2000).find_map(|number| {
        log_in(&mut timeline, number).map(|session| highest = session.avatar.serial()).err()
    });
    assert_eq!(denial, Some(Denial::Locked));
    assert!(log_in(&mut timeline, 0).is_ok(), "an account that exists needs no id");
    assert_eq!(highest, ids::FIRST_KEY_CEILING + (ids::CLOCK_LEAD_S + 101) * ids::KEYS_PER_S);
    timeline.age += Duration::from_millis(1);
    assert!(log_in(&mut timeline, 9999).is_ok());
}

/// Issues an account's id and a zone's first, as a server that has just started would.
fn issue_ids(s: &mut Fixture, entropy: u64) -> [EntityId; 2] {
    let mut writer = Writer::new(s, entropy);
    if writer.keep_alive(s) == ROLLED_BACK {
        writer = Writer::new(s, entropy);
    }
    let (zone, serial) = writer.register(s);
    [writer.log_in(s, &format!("player {entropy}")), EntityId::new(zone, serial + 1)]
}

#[test]
fn a_copied_file_issues_no_id_again_and_has_a_new_epoch_unless_it_overwrote_the_original() {
    for overwrites in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let [original, copy] = ["world.db", "copy.db"].map(|name| folder.path().join(name));
        let open = |path: &std::path::Path| Fixture::open(&Location::sqlite(path.into()));
        open(&original).start::<0>([generated(1)]);
        std::fs::copy(&original, &copy).unwrap();
        let lost = issue_ids(&mut open(&original), 1);
        std::thread::sleep(Duration::from_millis(5));
        let restored =
            if overwrites { std::fs::copy(&copy, &original).map(|_| original).unwrap() } else { copy };
        let mut s = open(&restored);
        let fresh = issue_ids(&mut s, 2);
        assert!(lost.iter().zip(fresh).all(|(lost, fresh)| *lost < fresh), "{lost:?}, then {fresh:?}");
        assert_eq!(s.cluster_state().epoch == 1, overwrites);
    }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_promoted_replica_that_has_everything_waits_for_each_witness_and_keeps_the_epoch() {
    let primary = Server::start();
    let standby = primary.start_standby();
    let [mut first, mut second] = two_writers(&mut Fixture::at(&primary.url()));
    standby.catch_up_with(&primary);
    standby.promote();
    let mut s = Fixture::at(&standby.url());
    let mut newcomer = Writer::new(&mut s, 3);
    assert_waits_for_witnesses(newcomer.execute(&mut s, Request::Register));
    assert_waits_for_witnesses(first.execute(&mut s, Request::Login(vec![login("ada")])));
    assert_eq!((s.rows().len(), s.cluster_state().membership.live), (1, Vec::new()));
    assert_eq!(
        [second.keep_alive(&mut s), first.keep_alive(&mut s), newcomer.keep_alive(&mut s)],
        [DONE, DONE, DONE]
    );
    assert_eq!(s.cluster_state().epoch, 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_promoted_replica_that_lacks_one_write_rolls_back_and_issues_no_id_again() {
    let primary = Server::start();
    let standby = primary.start_standby();
    let mut old = Fixture::at(&primary.url());
    let [mut first, mut second] = two_writers(&mut old);
    standby.catch_up_with(&primary);
    standby.stop_following();
    let lost = second.log_in(&mut old, "ada");
    standby.promote();
    let mut s = Fixture::at(&standby.url());
    assert_waits_for_witnesses(first.execute(&mut s, Request::Login(vec![login("eve")])));
    assert_eq!([second.keep_alive(&mut s), first.keep_alive(&mut s)], [ROLLED_BACK, ROLLED_BACK]);
    assert!(Writer::new(&mut s, 1).log_in(&mut s, "eve") > lost);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_restored_dump_has_a_new_epoch_though_no_server_was_running() {
    let server = Server::shared();
    let url = server.new_database();
    let mut original = Fixture::at(&url);
    two_writers(&mut original);
    // What a restore does to a table, as far as a store can tell.
    server.sql(
        &url,
        "ALTER TABLE worldmesh.world RENAME TO old_world;
        CREATE TABLE worldmesh.world (LIKE worldmesh.old_world INCLUDING ALL);
        INSERT INTO worldmesh.world SELECT * FROM worldmesh.old_world;
        COMMENT ON PROCEDURE worldmesh.write IS 'made for the old table'",
    );
    let mut s = Fixture::at(&url);
    assert_eq!(Writer::new(&mut s, 3).keep_alive(&mut s), ROLLED_BACK);
    assert_eq!(Writer::new(&mut s, 3).keep_alive(&mut s), DONE);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_repeat_waits_for_a_synchronous_standby_as_its_original_did() {
    let server = Server::start();
    let url = format!("{}?request_timeout=2", server.url());
    let mut s = Fixture::at(&url);
    let [mut writer, _] = two_writers(&mut s);
    let (zone, _) = writer.register(&mut s);
    let requests = [Request::Commit(s.next(zone)), Request::PostOrder(order("1", to(&generated(1))))];
    let set_standby = |name: &str| {
        server.sql(&server.url(), &format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        server.sql(&server.url(), "SELECT pg_reload_conf(), pg_sleep(0.2)");
    };
    let end_waits =
        "SELECT count(pg_terminate_backend(pid, 5000)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    set_standby("absent");
    for request in &requests {
        for _ in 0..2 {
            // Its stamp is then recent, so that nothing but the request itself is written.
            server.sql(
                &server.url(),
                "SET synchronous_commit = off; UPDATE worldmesh.witness SET seen_unix_us = 1e18",
            );
            let outcome = writer.execute(&mut s, request.clone());
            assert!(matches!(outcome, Err(StoreError::Unavailable(_))), "{outcome:?}");
            assert_eq!(server.sql(&server.url(), end_waits), "1");
        }
    }
    set_standby("");
    assert_eq!(
        writer.execute(&mut s, requests[1].clone()),
        Ok(Reply::Posted(Receipt::Repeat(generated(1).id)))
    );
}
