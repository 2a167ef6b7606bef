//! The C library against real clusters, through its header: the example, and the scenarios in `client/c/tests`.

use crate::cluster::TestWorld;
use crate::process::{Process, folder, one_at_a_time, worldmesh};
use crate::secure::Secure;
use rustix::process::Signal;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A C program, linked with a library that Cargo has built beside this test.
struct Program {
    path: PathBuf,
    _folder: TempDir,
}

impl Program {
    fn build(source: &str, library: &str) -> Self {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../client/c");
        let folder = folder();
        let path = folder.path().join("program");
        let library = std::env::current_exe().unwrap().with_file_name(library);
        let mut cc = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        cc.args("-std=c99 -pedantic -Wall -Wextra -Werror -ffp-contract=off -I".split(' '));
        cc.args([sources.join("include"), sources.join(source), library])
            .args(["-lm", "-ldl", "-pthread", "-o"]);
        let built = cc.arg(&path).output().expect("there is a C compiler");
        assert!(built.status.success(), "{source}: {}", String::from_utf8_lossy(&built.stderr));
        Self { path, _folder: folder }
    }

    fn shared(source: &str) -> Self {
        Self::build(source, &format!("{DLL_PREFIX}worldmesh_c{DLL_SUFFIX}"))
    }

    fn start(&self, words: &[&str]) -> Process {
        Process::start(Command::new(&self.path).args(words))
    }

    /// Runs the scenarios side by side, on one `dev`.
    fn play(&self, flags: &str, scenarios: &[&str]) {
        on_dev(flags, |gateway| {
            let players: Vec<_> = scenarios.iter().map(|scenario| self.start(&[gateway, scenario])).collect();
            for player in players {
                player.wait().exited(0);
            }
        });
    }
}

fn on_dev(flags: &str, play: impl FnOnce(&str)) {
    let _turn = one_at_a_time();
    let folder = folder();
    let dev = Process::start(&mut worldmesh(
        &folder,
        &format!("dev --listen 127.0.0.1:0 --zones 2 --bots 0 {flags}"),
    ));
    play(&dev.announced("  gateway "));
    dev.stop(Signal::INT).exited(0);
}

#[test]
fn the_example_moves_its_avatar_with_the_static_library() {
    let walk = Program::build("examples/walk.c", "libworldmesh_c.a");
    on_dev("--set npcs=100", |gateway| {
        let said = walk.start(&[gateway]).wait().exited(0).stdout;
        assert!(said.starts_with("Welcome to the frontier.\nmoved 6.00 m "), "{said}");
        assert!(said.ends_with("with 0 corrections\n"), "{said}");
    });
    walk.start(&["nowhere"]).wait().refused(1, &["\"nowhere\" is not a host:port"]);
}

#[test]
fn an_engine_can_play_frontier() {
    let scenarios = ["loading", "prediction", "correction", "talk", "changes", "carts", "long_frame"];
    Program::shared("tests/frontier.c").play("--set npcs=100 --set carts=20", &scenarios);
}

#[test]
fn the_same_library_shows_asteroids() {
    let flags = "--game asteroids --set asteroids=100 --set level_size_m=400 --set relevancy_radius_m=0";
    Program::shared("tests/asteroids.c").play(flags, &["interpolation", "lives"]);
}

/// Stops the gateway that a player is on. The player has been told of the other one, or has not.
fn resume(signal: Signal, knows_spare: bool) {
    let program = Program::shared("tests/frontier.c");
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let spare = site.gateway();
    spare.wait_until_ready();
    let mut gateways = vec![cluster.gateway_address()];
    if knows_spare {
        gateways.push(spare.process.announced("the gateway is at "));
    }
    let player = program.start(&[&gateways.join(", "), "resume"]);
    player.announced("playing as ");
    cluster.gateway.process.signal(signal);
    player.wait().exited(0);
}

#[test]
fn a_client_resumes_by_itself_when_its_gateway_is_killed() {
    resume(Signal::KILL, true);
}

#[test]
fn a_client_goes_where_a_draining_gateway_sends_it() {
    resume(Signal::TERM, false);
}

#[test]
fn a_client_checks_its_gateway_and_logs_in_with_a_token() {
    let program = Program::shared("tests/frontier.c");
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("");
    let environment = [
        ("AUTHORITY", secure.read("keys/ca.pem")),
        ("STRANGER", secure.read("other/ca.pem")),
        ("STALE", secure.expired_token()),
        ("GOOD", secure.token("keys", "--account ada")),
    ];
    Process::start(Command::new(&program.path).args([&address, "tokens"]).envs(environment)).wait().exited(0);
}
