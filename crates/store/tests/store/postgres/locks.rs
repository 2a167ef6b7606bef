//! Rows that somebody holds in an open transaction.

use super::*;
use crate::fixture::*;
use std::thread;

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn only_what_needs_a_locked_row_waits_for_it() {
    let server = Server::shared();
    let url = server.new_database();
    let mut s = Fixture::at(&url);
    let [zone, silent] = s.start([generated(1)]);
    let held = s.spawn(zone, 1);
    let avatar = s.enter(zone, "ada");
    s.write(zone, [Write::Park(avatar, None)]);
    server.sql(&url, "CREATE TABLE public.gate AS SELECT");
    let hold = "DO $$ BEGIN
        PERFORM FROM worldmesh.entity FOR UPDATE;
        PERFORM FROM worldmesh.zone WHERE id = 2 FOR UPDATE;
        WHILE EXISTS (SELECT FROM public.gate) AND clock_timestamp() < now() + '60s' LOOP
            PERFORM pg_sleep(0.01);
        END LOOP;
    END $$";
    let durable = thread::scope(|scope| {
        scope.spawn(|| server.sql(&url, hold));
        wait_until(|| any_session(server, &url, "wait_event = 'PgSleep'"));
        let free = s.spawn(zone, 2);
        let commit = Commit {
            writes: vec![Write::TryUpdate(changed(&held, 0)), Write::TryUpdate(changed(&free, 0))],
            claims: vec![orphan(&generated(1), None)],
            ..s.next(zone)
        };
        for _repeat in 0..2 {
            let reply = s.commit(&commit);
            assert_eq!((reply.skipped, reply.claimed), (vec![held.id], Vec::new()));
        }
        assert_eq!([s.row(held.id).row, s.row(free.id).row], [held.clone(), changed(&free, 0)]);
        assert_eq!(s.try_login(login("ada")), Err(Denial::Locked));
        assert!(s.try_login(login("bo")).is_ok());
        assert!(!s.mark_dead_at(silent, 0).membership.is_dead(silent));

        let durable = Commit { writes: vec![Write::Update(changed(&held, 0))], ..s.next(zone) };
        assert!(matches!(s.assert_fails(Request::Commit(durable.clone())), StoreError::Unavailable(_)));
        server.sql(&url, "DELETE FROM public.gate");
        durable
    });
    assert_eq!(s.commit(&durable).skipped, []);
    assert!(s.try_login(login("ada")).is_ok());
    s.mark_dead(silent);
}
