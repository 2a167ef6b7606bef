//! A Frontier cluster as separate processes, and what to expect of it and of its bots.

use crate::network::{ReservedPort, http_status};
use crate::process::{
    Ended, Process, assert_numbers, eventually, folder, number, one_at_a_time, run, worldmesh,
};
use crate::store::{SQLITE_FILE, Store};
use rustix::process::Signal;
use serde_json::Value;
use std::sync::MutexGuard;
use tempfile::TempDir;

/// Frontier's animals and structures.
pub const WORLD_ENTITIES: usize = 3000;
/// Two seconds of the cluster's time.
const PLAY_TICKS: f64 = 60.0;
const INSECURE: &str = "--insecure-dev";

/// Where a cluster's servers meet. It outlasts them, so that they can be started again.
pub struct TestWorld {
    /// The leader's port, and then any standby's.
    pub orchestrators: Vec<ReservedPort>,
    pub store: Store,
    pub folder: TempDir,
    /// The flags by which its servers and commands trust each other.
    pub security: String,
    _turn: MutexGuard<'static, ()>,
}

pub struct Server {
    pub process: Process,
    /// Its `--http` address.
    pub http: String,
}

impl Server {
    #[track_caller]
    /// The series of the counter `worldmesh_{name}_total` that has a label with this value.
    pub fn counted(&self, name: &str, label: &str) -> f64 {
        let metrics = crate::network::http_get(&self.http, "/metrics");
        let is_it = |line: &&str| {
            line.starts_with(&format!("worldmesh_{name}_total")) && line.contains(&format!("\"{label}\""))
        };
        metrics.lines().find(is_it).unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub fn wait_until_ready(&self) {
        eventually("/readyz", || match http_status(&self.http, "/readyz") {
            200 => Ok(()),
            code => Err(code.to_string()),
        });
    }

    #[track_caller]
    pub fn terminate(self) {
        self.process.stop(Signal::TERM).exited(0);
    }
}

pub struct Cluster {
    pub orchestrator: Server,
    pub zones: Vec<Server>,
    pub gateway: Server,
}

impl Cluster {
    /// Sends SIGTERM to all servers at once.
    #[track_caller]
    pub fn terminate(self) {
        for server in self.servers() {
            server.process.signal(Signal::TERM);
        }
        for Server { process, .. } in self.zones.into_iter().chain([self.orchestrator, self.gateway]) {
            process.wait().exited(0);
        }
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.zones.iter().chain([&self.orchestrator, &self.gateway])
    }

    pub fn gateway_address(&self) -> String {
        self.gateway.process.announced("the gateway is at ")
    }
}

impl TestWorld {
    pub fn new() -> Self {
        let _turn = one_at_a_time();
        let folder = folder();
        let store = Store::Sqlite(folder.path().join(SQLITE_FILE));
        Self { orchestrators: vec![ReservedPort::new()], store, folder, security: INSECURE.to_owned(), _turn }
    }

    /// `None` if there is no PostgreSQL to test with.
    pub fn on_postgres() -> Self {
        let site = Self::new();
        Self { store: Store::postgres(), ..site }
    }

    /// Has every server and command know of a second orchestrator.
    pub fn with_standby(mut self) -> Self {
        self.orchestrators.push(ReservedPort::new());
        self
    }

    pub fn url_of(&self, orchestrator: usize) -> String {
        format!("http://{}", self.orchestrators[orchestrator].address)
    }

    pub fn url(&self) -> String {
        (0..self.orchestrators.len()).map(|index| self.url_of(index)).collect::<Vec<_>>().join(",")
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ended {
        run(&self.folder, line)
    }

    pub fn server(&self, line: &str) -> Server {
        let line = format!("{line} --http 127.0.0.1:0 {}", self.security);
        let process = Process::start(&mut worldmesh(&self.folder, &line));
        Server { http: process.announced("/readyz are at http://"), process }
    }

    fn orchestrator_on(&self, port: &ReservedPort) -> Server {
        self.server(&format!("orchestrator --listen {} --store {}", port.address, self.store.location()))
    }

    pub fn orchestrator(&self) -> Server {
        self.orchestrator_on(&self.orchestrators[0])
    }

    /// Starts the second orchestrator, once the first leads.
    #[track_caller]
    pub fn standby(&self) -> Server {
        let standby = self.orchestrator_on(&self.orchestrators[1]);
        standby.process.announced("so this one stands ");
        standby
    }

    pub fn zone(&self) -> Server {
        self.server(&format!("zone --orchestrator {} --store {}", self.url(), self.store.location()))
    }

    pub fn gateway(&self) -> Server {
        self.gateway_at("127.0.0.1:0")
    }

    pub fn gateway_at(&self, address: &str) -> Server {
        self.server(&format!("gateway --orchestrator {} --listen {address}", self.url()))
    }

    /// Starts each server before those that it needs, and waits for the whole world to be running.
    #[track_caller]
    pub fn cluster(&self, zones: usize) -> Cluster {
        let gateway = self.gateway();
        let started = (0..zones).map(|_| self.zone()).collect();
        let cluster = Cluster { gateway, zones: started, orchestrator: self.orchestrator() };
        for server in cluster.servers() {
            server.wait_until_ready();
        }
        self.wait_for_world(zones);
        cluster
    }

    /// Bots that play until [`Self::let_play`] stops them.
    pub fn bots(&self, cluster: &Cluster, flags: &str) -> Process {
        self.bots_at(&cluster.gateway_address(), flags)
    }

    pub fn bots_at(&self, gateways: &str, flags: &str) -> Process {
        let line = format!("bots --gateway {gateways} --seconds 600 --json --insecure-dev {flags}");
        Process::start(&mut worldmesh(&self.folder, &line))
    }

    /// Lets `count` bots play for a while once they are all in the world. Returns their report.
    #[track_caller]
    pub fn let_play(&self, bots: Process, count: usize) -> Value {
        self.wait_for_play(count);
        bots.stop(Signal::INT).exited(0).json()
    }

    #[track_caller]
    pub fn wait_for_play(&self, bots: usize) {
        wait_for_play(&self.url(), &self.store, bots);
    }

    #[track_caller]
    pub fn wait_for_avatars(&self, bots: usize) -> Value {
        wait_for_avatars(&self.url(), &self.store, bots)
    }

    #[track_caller]
    pub fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        status_when(&self.url(), what, holds)
    }

    /// Runs a command that calls the orchestrator.
    #[track_caller]
    pub fn admin(&self, words: &str) -> Ended {
        self.run(&format!("{words} --orchestrator {} {}", self.url(), self.security))
    }

    pub fn status_text(&self) -> String {
        self.admin("status").exited(0).stdout
    }

    /// Waits until `zones` zones each hold a part of the world, and together all of it.
    #[track_caller]
    pub fn wait_for_world(&self, zones: usize) -> Value {
        self.status_when("the whole world", |status| {
            let live = zones_of(status);
            live.len() == zones
                && live.iter().all(|zone| number(zone, "entities") > 0.0)
                && self.store.row_counts().is_all_owned(status)
        })
    }

    #[track_caller]
    pub fn audit(&self) -> Ended {
        self.run(&format!("audit --store {} --json", self.store.location()))
    }

    /// Checks that `audit` finds nothing wrong, and returns its sum of trades.
    #[track_caller]
    pub fn audited_trades(&self) -> f64 {
        let audit = self.audit().exited(0).json();
        for key in ["violations", "quarantined", "dead_letters"] {
            assert_eq!(audit[key], 0, "{key} in {audit}");
        }
        // A world that has had no player has no such sum.
        audit["sums"]["trades"].as_f64().unwrap_or(0.0)
    }

    /// Waits for a trade that had not been committed when this was called.
    #[track_caller]
    pub fn wait_for_a_trade(&self) {
        let before = self.audited_trades();
        eventually("a trade", || (self.audited_trades() > before).then_some(()).ok_or(before.to_string()));
    }
}

pub fn zones_of(status: &Value) -> &[Value] {
    status["zones"].as_array().unwrap()
}

pub fn gateways_of(status: &Value) -> &[Value] {
    status["gateways"].as_array().unwrap()
}

/// Zones report at different moments, so a total can be off while an entity is being handed over.
#[track_caller]
pub fn status_when(url: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let folder = folder();
    eventually(what, || {
        let ended = run(&folder, &format!("status --orchestrator {url} --json --insecure-dev"));
        let status = (ended.code == Some(0)).then(|| ended.json());
        status.filter(&holds).ok_or(ended.stdout + &ended.stderr)
    })
}

/// Loot comes and goes, so a status cannot tell how many of its entities are avatars. The store can.
#[track_caller]
fn wait_for_avatars(url: &str, store: &Store, bots: usize) -> Value {
    status_when(url, "the bots' avatars", |status| {
        status["clients"] == bots && store.row_counts().avatars == bots
    })
}

/// Waits until `bots` avatars are in the world, and then for some ticks.
#[track_caller]
pub fn wait_for_play(url: &str, store: &Store, bots: usize) {
    wait_for_ticks(url, &wait_for_avatars(url, store, bots));
}

/// Waits until some ticks have passed since the status `since`.
#[track_caller]
pub fn wait_for_ticks(url: &str, since: &Value) {
    status_when(url, "the bots to play", |status| {
        number(status, "tick") >= number(since, "tick") + PLAY_TICKS
    });
}

#[track_caller]
pub fn assert_played_cleanly(report: &Value, bots: usize) {
    assert_numbers(report, "resumes trades input_latency_ms_p99 longest_stall_ms");
    assert_eq!(report["connected"], bots, "{report}");
    for key in ["violations", "disconnects", "inputs_lost"] {
        assert_eq!(report[key], 0, "{key} in {report}");
    }
    for key in ["inputs_applied", "snapshots_per_s", "kbit_per_client"] {
        assert!(number(report, key) > 0.0, "{key} in {report}");
    }
}
