//! Faults in real processes, while bots trade. [`crate::drill`] checks what all of them must leave intact.

use crate::cluster::{TestWorld, wait_for_ticks};
use crate::drill::{Connections, Drill, bot_count};
use crate::network::http_status;
use crate::postgres::Stop;
use crate::process::{Ended, PATIENCE, Process, eventually};
use crate::store::Store;
use rustix::process::Signal;

fn kill_a_zone(drill: &mut Drill, fault: &'static str) {
    let round = drill.begin(fault);
    drill.take_busiest_zone().1.stop(Signal::KILL);
    drill.finish(round, Connections::Kept);
}

#[test]
fn a_killed_zone_is_taken_over_on_sqlite() {
    kill_a_zone(&mut Drill::at(TestWorld::new(), 1), "zone-killed-sqlite");
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_killed_or_stopped_zone_is_taken_over() {
    let site = TestWorld::on_postgres();
    let mut drill = Drill::at(site, 1);
    kill_a_zone(&mut drill, "zone-killed");

    let round = drill.begin("zone-stopped");
    let (_, zone) = drill.take_busiest_zone();
    zone.signal(Signal::STOP);
    wake_once_replaced(&drill, zone);
    drill.finish(round, Connections::Kept);

    let round = drill.begin("zone-stopped-in-commit");
    let (id, zone) = drill.take_busiest_zone();
    let before = while_its_commit_waits(&drill.site.store, id, || zone.signal(Signal::STOP));
    wake_once_replaced(&drill, zone);
    let last = drill.site.store.sql(&format!("SELECT commit_number FROM zone WHERE id = {id}"));
    assert_eq!(last, [before + 1], "the commit under way lands without its zone, and no later one does");
    drill.finish(round, Connections::Kept);
}

#[track_caller]
fn wake_once_replaced(drill: &Drill, zone: Process) {
    drill.site.audited_trades();
    drill.wait_until_whole();
    let woken = zone.stop(Signal::CONT).exited(1);
    let cause = woken.stderr.lines().last().unwrap_or_default();
    assert!(cause.starts_with("error: ") && cause.contains("declared dead"), "{woken:?}");
}

/// Calls `fault` while a lock holds up a commit of `zone`. Returns the number of the commit before that one.
fn while_its_commit_waits(store: &Store, zone: i64, fault: impl FnOnce()) -> i64 {
    let hold = format!(
        "DO $$ BEGIN PERFORM FROM zone WHERE id = {zone} FOR UPDATE; PERFORM pg_sleep({});
         EXCEPTION WHEN query_canceled THEN NULL; END $$",
        PATIENCE.as_secs()
    );
    let held_up = format!(
        "SELECT holder.pid, commit_number FROM zone, pg_stat_activity holder, pg_stat_activity waiter
         WHERE zone.id = {zone} AND holder.wait_event = 'PgSleep' AND waiter.query LIKE '%worldmesh.write%'
           AND holder.pid = ANY (pg_blocking_pids(waiter.pid))"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| store.sql(&hold));
        let [holder, before] = eventually("a commit to wait for the lock", || {
            store.sql(&held_up).try_into().map_err(|found| format!("{found:?}"))
        });
        fault();
        assert_eq!(store.sql(&format!("SELECT pg_cancel_backend({holder})::integer")), [1]);
        before
    })
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_killed_orchestrator_is_restarted_and_so_is_the_database() {
    let site = TestWorld::on_postgres();
    let mut drill = Drill::at(site, 1);
    let round = drill.begin("orchestrator-killed");
    let zones = drill.site.store.live_zones();
    drill.orchestrators.remove(0).process.stop(Signal::KILL);
    // Play does not depend on there being one.
    drill.site.wait_for_a_trade();
    drill.start_servers();
    drill.finish(round, Connections::Kept);

    let round = drill.begin("database-restarted");
    drill.site.store.server().stop(Stop::Fast);
    drill.site.store.server().start_again();
    drill.finish(round, Connections::Kept);

    let round = drill.begin("database-crashed");
    drill.site.store.server().stop(Stop::Immediate);
    // By then the zones have been silent for longer than a dead one may be.
    drill.orchestrators[0].process.announced("the lease could not be ");
    drill.site.store.server().start_again();
    drill.finish(round, Connections::Kept);
    assert_eq!(drill.site.store.live_zones(), zones);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_standby_takes_over_from_a_stopped_or_killed_leader() {
    let site = TestWorld::on_postgres();
    let mut drill = Drill::at(site.with_standby(), 1);
    drill.wait_until_whole();
    drill.orchestrators.push(drill.site.standby());
    // Commands ask the first in the list first, and would wait for one that is stopped.
    let promote = |drill: &mut Drill| {
        drill.site.orchestrators.reverse();
        drill.orchestrators.reverse();
        drill.orchestrators[0].wait_until_ready();
    };

    let round = drill.begin("leader-stopped");
    drill.orchestrators[0].process.signal(Signal::STOP);
    promote(&mut drill);
    drill.finish(round, Connections::Kept);

    drill.orchestrators[1].process.signal(Signal::CONT);
    wait_for_ticks(&drill.site.url(), &drill.site.status_when("a status", |_| true));
    eventually("the woken leader to stand by", || {
        match [0, 1].map(|index| http_status(&drill.orchestrators[index].http, "/readyz")) {
            [200, 503] => Ok(()),
            codes => Err(format!("{codes:?}")),
        }
    });

    let round = drill.begin("leader-killed");
    drill.orchestrators[0].process.signal(Signal::KILL);
    promote(&mut drill);
    drill.finish(round, Connections::Kept);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn bots_resume_on_another_gateway_or_on_a_replacement() {
    let site = TestWorld::on_postgres();
    let mut drill = Drill::at(site, 2);
    let round = drill.begin("one-of-two-gateways-killed");
    drill.gateways.remove(0).process.stop(Signal::KILL);
    drill.gateway_addresses.remove(0);
    drill.finish(round, Connections::SomeLost);

    let round = drill.begin("only-gateway-killed");
    drill.gateways.remove(0).process.stop(Signal::KILL);
    // Or else the dead gateway's last report could be taken for its replacement's.
    drill.site.status_when("no gateway", |status| status["gateways"][0].is_null());
    drill.start_servers();
    drill.finish(round, Connections::AllLost);
}

/// Signals all servers at once. Returns once they have ended.
fn end_every_server(drill: &mut Drill, signal: Signal) -> Vec<Ended> {
    let servers = drill.take_servers();
    for server in servers.iter() {
        server.signal(signal);
    }
    servers.into_iter().map(Process::wait).collect()
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn no_confirmed_trade_is_lost_when_everything_ends_at_once() {
    let site = TestWorld::on_postgres();
    let mut drill = Drill::at(site, 1);
    let round = drill.begin("everything-killed");
    end_every_server(&mut drill, Signal::KILL);
    drill.site.audited_trades();
    drill.start_servers();
    drill.finish(round, Connections::AllLost);

    let round = drill.begin("everything-terminated");
    for ended in end_every_server(&mut drill, Signal::TERM) {
        ended.exited(0);
    }
    assert_eq!(drill.site.store.live_zones(), [0; 0], "each zone's last commit records its exit");
    drill.site.audited_trades();
    drill.start_servers();
    drill.finish(round, Connections::AllClosed);

    // Bots report only as they end, so these do not stay for the restart: later trades could hide a lost one.
    let round = drill.begin("everything-and-database-killed");
    drill.site.wait_for_play(bot_count());
    end_every_server(&mut drill, Signal::KILL);
    drill.site.store.server().stop(Stop::Immediate);
    drill.site.store.server().start_again();
    let report = drill.stop_bots(round, &[0, 1]);
    assert_ne!(report["trades"], 0, "{report}");
    drill.start_servers();
    drill.wait_until_whole();
    drill.site.audited_trades();
}
