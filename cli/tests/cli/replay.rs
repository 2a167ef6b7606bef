//! `replay`, of recordings that are made here.

use crate::process::{folder, number, one_at_a_time, run};
use serde_json::Value;
use std::fmt::Write;

const TRACKS: u32 = 12;
/// Not the tick rate, so that the recording is resampled.
const ROWS_PER_S: u32 = 25;
/// Half a step of 1 cm, and a little for rounding.
const MAX_ERROR_M: f64 = 0.0051;

/// Runners who go round the origin. Track 0 teleports across it, 1 starts late and 2 ends early.
fn recording(seconds: u32) -> String {
    let rows = seconds * ROWS_PER_S;
    let mut csv = "t,id,x,y,z\n".to_owned();
    for (row, track) in (0..=rows).flat_map(|row| (0..TRACKS).map(move |track| (row, track))) {
        if (track == 1 && row < rows / 3) || (track == 2 && row > 2 * rows / 3) {
            continue;
        }
        let t = f64::from(row) / f64::from(ROWS_PER_S);
        let radius = if track == 0 && row > rows / 2 { -8.0 } else { 8.0 + f64::from(track) };
        let (sin, cos) = (f64::from(track) + 0.8 * t).sin_cos();
        writeln!(csv, "{t},{track},{},{},{}", radius * cos, 1.0 + sin, radius * sin).unwrap();
    }
    csv
}

/// Replays a recording of this length, and checks that every track came through whole.
#[track_caller]
fn replay_faithfully(seconds: u32, flags: &str) -> Value {
    let _turn = one_at_a_time();
    let folder = folder();
    std::fs::write(folder.path().join("run.csv"), recording(seconds)).unwrap();
    let report =
        run(&folder, &format!("replay run.csv --zones 4 --cell-size 4 --json {flags}")).exited(0).json();
    for key in ["lost", "duplicated", "violations"] {
        assert_eq!(report[key], 0, "{key} in {report}");
    }
    let error_m = number(&report, "max_error_m");
    assert!(0.0 < error_m && error_m <= MAX_ERROR_M && number(&report, "bits_per_update") > 0.0, "{report}");
    report
}

#[test]
fn in_virtual_time_every_track_crosses_borders_intact() {
    let report = replay_faithfully(10, "--fast");
    assert_eq!(report["entities"], TRACKS);
    assert!(number(&report, "handoffs") > 0.0, "{report}");
    assert_eq!(replay_faithfully(10, "--fast"), report, "virtual time is repeatable");
}

#[test]
fn under_loss_every_track_is_still_seen_exactly() {
    let report = replay_faithfully(10, "--fast --loss 0.2");
    assert_eq!(report["entities"], TRACKS);
    assert!(number(&report, "handoffs") > 0.0, "{report}");
}

#[test]
fn tiles_multiply_the_tracks() {
    assert_eq!(replay_faithfully(2, "--fast --tile 3")["entities"], 3 * TRACKS);
}

#[test]
fn in_real_time_every_track_comes_through_real_sockets() {
    assert_eq!(replay_faithfully(2, "")["entities"], TRACKS);
}

#[test]
fn a_court_in_x_and_y_plays_once_the_up_axis_is_given() {
    let _turn = one_at_a_time();
    let folder = folder();
    let rows = "0,1,0,0,0\n1,1,3,2,0\n0,2,28,15,0\n1,2,25,13,0\n";
    std::fs::write(folder.path().join("z-up.csv"), format!("t,id,x,y,z\n{rows}")).unwrap();
    std::fs::write(folder.path().join("y-up.csv"), format!("t,id,x,z,y\n{rows}")).unwrap();
    for command in ["replay", "bench balance --scenario uniform --recording"] {
        run(&folder, &format!("{command} z-up.csv")).refused(2, &["z-up.csv", "which axis is up", "--up z"]);
    }
    let replay = |arguments| run(&folder, &format!("replay {arguments} --fast --json")).exited(0).json();
    assert_eq!(replay("z-up.csv --up z"), replay("y-up.csv"));
}
