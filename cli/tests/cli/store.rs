//! A cluster's store, opened behind its back: to see what no command shows, and to do damage.

use crate::cluster::WORLD_ENTITIES;
use crate::postgres::{self, Stop};
use crate::process::{PATIENCE, other_program};
use rusqlite::{Connection, OpenFlags};
use serde_json::Value;
use std::ops::ControlFlow;
use std::path::PathBuf;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Cart, Npc, Player, Structure};
use worldmesh_store::{DumpItem, Location};

pub const SQLITE_FILE: &str = "world.db";
/// A condition on a row of `entity`.
const OWNED: &str = "owner IN (SELECT id FROM zone WHERE death IS NULL)";

pub enum Store {
    /// The full path of [`SQLITE_FILE`], in the folder where commands run.
    Sqlite(PathBuf),
    Postgres(postgres::Server),
}

/// Counts of the rows that are not parked, at one moment.
pub struct RowCounts {
    all: usize,
    /// Those of live zones.
    pub owned: usize,
    /// The players among those.
    pub avatars: usize,
    /// The animals, structures and carts of the open world among those.
    generated: usize,
}

impl RowCounts {
    /// Whether no entity is missing or without a live zone, and the zones in `status` run just these.
    pub fn is_all_owned(&self, status: &Value) -> bool {
        self.generated == WORLD_ENTITIES && self.owned == self.all && status["entities"] == self.all
    }
}

impl Store {
    pub fn postgres() -> Self {
        let server = postgres::Server::start();
        // A measurement must include the wait for the disk.
        if other_program().is_some() {
            server.configure("fsync = on");
            server.stop(Stop::Fast);
            server.start_again();
        }
        Self::Postgres(server)
    }

    /// What `--store` takes.
    pub fn location(&self) -> String {
        match self {
            Self::Sqlite(_) => format!("sqlite:{SQLITE_FILE}"),
            Self::Postgres(server) => server.url(),
        }
    }

    pub fn server(&self) -> &postgres::Server {
        let Self::Postgres(server) = self else { panic!("SQLite has no server") };
        server
    }

    /// Runs one statement. Returns the integers that it selects, row after row.
    #[track_caller]
    pub fn sql(&self, statement: &str) -> Vec<i64> {
        match self {
            Self::Sqlite(path) => {
                let connection =
                    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap();
                connection.busy_timeout(PATIENCE).unwrap();
                let mut statement = connection.prepare(statement).unwrap();
                let columns = statement.column_count();
                let rows = statement.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
                rows.unwrap().flat_map(Result::<Vec<i64>, _>::unwrap).collect()
            }
            Self::Postgres(server) => {
                let rows = server.sql(&server.url(), &format!("SET search_path = worldmesh; {statement}"));
                rows.split_terminator(['|', '\n']).map(|value| value.parse().expect(&rows)).collect()
            }
        }
    }

    /// All that it holds, with what is in the zones' logs. The first look at an older format migrates it.
    pub fn dump(&self) -> Vec<DumpItem> {
        let location = match self {
            Self::Sqlite(path) => Location::sqlite(path.clone()),
            Self::Postgres(server) => server.url().parse().unwrap(),
        };
        let mut items = Vec::new();
        let mut keep = |item| {
            items.push(item);
            ControlFlow::Continue(())
        };
        location.open().unwrap().dump(&mut keep).unwrap();
        items
    }

    #[track_caller]
    pub fn row_counts(&self) -> RowCounts {
        let player = Player::ID.0;
        let npc = Npc::ID.0;
        let structure = Structure::ID.0;
        let cart = Cart::ID.0;
        let counts = self.sql(&format!(
            "SELECT count(*), count(*) FILTER (WHERE {OWNED}),
                    count(*) FILTER (WHERE {OWNED} AND kind = {player}),
                    count(*) FILTER (WHERE {OWNED} AND space = 0 AND kind IN ({npc}, {structure}, {cart}))
             FROM entity WHERE NOT parked"
        ));
        let [all, owned, avatars, generated] = std::array::from_fn(|at| counts[at] as usize);
        RowCounts { all, owned, avatars, generated }
    }

    pub fn live_zones(&self) -> Vec<i64> {
        self.sql("SELECT id FROM zone WHERE death IS NULL ORDER BY id")
    }

    pub fn zone_with_most_avatars(&self) -> i64 {
        self.sql(&format!(
            "SELECT owner FROM entity WHERE kind = {} AND {OWNED} GROUP BY owner ORDER BY count(*) DESC",
            Player::ID.0
        ))[0]
    }
}
