//! A request's deadline is for silence, and not for its size.

use super::proxy::Proxy;
use super::*;
use crate::fixture::*;

/// A row that takes three times the deadline to cross the link.
const ROW_BYTES: usize = 60_000;
const BYTES_PER_S: usize = 20_000;

fn large(row: Row) -> Row {
    Row { state: vec![7; ROW_BYTES], ..row }
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_large_reply_and_a_large_request_get_through() {
    let server = Server::shared();
    let url = server.new_database();
    let mut direct = Fixture::at(&url);
    let [a] = direct.start([large(generated(1))]);
    let proxy = Proxy::new(server, &url);
    let mut s = Fixture::at(&format!("{}?request_timeout=1", proxy.url));
    proxy.limit_rate(BYTES_PER_S);

    // Under a deadline for the whole request, no attempt would ever succeed.
    wait_until(|| s.execute(Request::ReadRow(generated(1).id)).is_ok());
    // The proxy takes all of this one at once, so the client sees nothing move.
    let commit = Request::Commit(Commit { writes: vec![Write::Insert(large(row(a, 1)))], ..direct.next(a) });
    wait_until(|| s.execute(commit.clone()).is_ok());
    assert_eq!(direct.rows().len(), 2);
}
