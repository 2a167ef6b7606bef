//! Output that nobody reads, as after `| head`, changes nothing about how a command ends.

use crate::process::{Ended, Process, folder, one_at_a_time, worldmesh};
use std::process::Command;

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[track_caller]
fn run_with(line: &str, redirect: impl FnOnce(&mut Command) -> &mut Command) -> Ended {
    let folder = folder();
    Process::start_with(&mut worldmesh(&folder, line), redirect).wait()
}

#[test]
fn a_closed_standard_output_is_no_error() {
    for line in ["schema", "schema --json", "--help", "zone --help", "--version"] {
        assert_eq!(run_with(line, |command| command.stdout(closed_pipe())).exited(0).stderr, "");
    }
}

#[test]
fn a_closed_standard_error_keeps_the_status_and_the_result() {
    let _turn = one_at_a_time();
    run_with("dev --zones 0", |command| command.stderr(closed_pipe())).exited(2);
    let dev = run_with("dev --zones 1 --bots 0 --seconds 1 --json", |command| {
        command.stderr(closed_pipe()).env("RUST_LOG", "info")
    });
    assert_eq!(dev.exited(0).json()["violations"], 0);
}
