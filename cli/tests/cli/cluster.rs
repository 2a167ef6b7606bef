//! A Frontier cluster as separate processes, and what to expect of it and of its bots.

use crate::network::{ReservedPort, http_status};
use crate::process::{Process, assert_numbers, eventually, folder, number, one_at_a_time, run, worldmesh};
use rustix::process::Signal;
use serde_json::Value;
use std::sync::MutexGuard;
use tempfile::TempDir;

/// Frontier's animals and structures.
pub const WORLD_ENTITIES: usize = 3000;
/// Two seconds of the cluster's time.
const PLAY_TICKS: f64 = 60.0;

/// Where a cluster's servers meet. It outlasts them, so that they can be started again.
pub struct Site {
    pub orchestrator: ReservedPort,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

pub struct Server {
    pub process: Process,
    /// Its `--http` address.
    pub http: String,
}

impl Server {
    #[track_caller]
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
    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.zones.iter().chain([&self.orchestrator, &self.gateway])
    }

    pub fn gateway_address(&self) -> String {
        self.gateway.process.announced("the gateway is at ")
    }
}

impl Site {
    pub fn new() -> Self {
        Self { _turn: one_at_a_time(), orchestrator: ReservedPort::new(), folder: folder() }
    }

    fn url(&self) -> String {
        format!("http://{}", self.orchestrator.address)
    }

    fn server(&self, line: &str) -> Server {
        let line = format!("{line} --http 127.0.0.1:0 --insecure-dev");
        let process = Process::start(&mut worldmesh(&self.folder, &line));
        Server { http: process.announced("/readyz are at http://"), process }
    }

    pub fn orchestrator(&self) -> Server {
        self.server(&format!("orchestrator --listen {} --store sqlite:world.db", self.orchestrator.address))
    }

    pub fn zone(&self) -> Server {
        self.server(&format!("zone --orchestrator {} --store sqlite:world.db", self.url()))
    }

    pub fn gateway(&self) -> Server {
        self.server(&format!("gateway --orchestrator {} --listen 127.0.0.1:0", self.url()))
    }

    /// Starts each server before those that it needs, and waits for the whole world to be running.
    #[track_caller]
    pub fn cluster(&self, zones: usize) -> Cluster {
        let (gateway, started) = (self.gateway(), (0..zones).map(|_| self.zone()).collect());
        let cluster = Cluster { gateway, zones: started, orchestrator: self.orchestrator() };
        cluster.servers().for_each(Server::wait_until_ready);
        self.wait_for_world(zones);
        cluster
    }

    /// Bots that play until [`Self::let_play`] stops them.
    pub fn bots(&self, cluster: &Cluster, flags: &str) -> Process {
        let gateway = cluster.gateway_address();
        let line = format!("bots --gateway {gateway} --seconds 600 --json --insecure-dev {flags}");
        Process::start(&mut worldmesh(&self.folder, &line))
    }

    /// Lets `count` bots play for a while once they are all in the world. Returns their report.
    #[track_caller]
    pub fn let_play(&self, bots: Process, count: usize) -> Value {
        wait_for_play(&self.url(), count);
        bots.stop(Signal::INT).exited(0).json()
    }

    #[track_caller]
    pub fn wait_for_play(&self, bots: usize) {
        wait_for_play(&self.url(), bots);
    }

    #[track_caller]
    pub fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        status_when(&self.url(), what, holds)
    }

    pub fn status_text(&self) -> String {
        run(&self.folder, &format!("status --orchestrator {} --insecure-dev", self.url())).exited(0).stdout
    }

    /// Waits until `zones` zones each hold a part of the world, and together all of it.
    #[track_caller]
    pub fn wait_for_world(&self, zones: usize) -> Value {
        self.status_when("the whole world", |status| {
            let live = zones_of(status);
            status["entities"] == WORLD_ENTITIES
                && live.len() == zones
                && live.iter().all(|zone| number(zone, "entities") > 0.0)
        })
    }
}

pub fn zones_of(status: &Value) -> &[Value] {
    status["zones"].as_array().unwrap()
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

/// Waits until `bots` avatars are in the world, and then for some ticks.
#[track_caller]
pub fn wait_for_play(url: &str, bots: usize) {
    let all_in = |status: &Value| status["clients"] == bots && status["entities"] == WORLD_ENTITIES + bots;
    let joined = number(&status_when(url, "the bots' avatars", all_in), "tick");
    status_when(url, "the bots to play", |status| number(status, "tick") >= joined + PLAY_TICKS);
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
