//! `--set` and `--settings`.

use crate::process::{Ended, folder, one_at_a_time, run};
use serde_json::json;

fn schema(file: &[u8], flags: &str) -> Ended {
    let folder = folder();
    std::fs::write(folder.path().join("level.toml"), file).unwrap();
    run(&folder, &format!("schema --json --game asteroids --settings level.toml {flags}"))
}

#[test]
fn a_flag_overrides_the_file_however_that_was_saved() {
    let plain = "asteroids = 1_500\nlevel_size_m = 400 # small\nfull_snapshots = true\n";
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    for file in [
        plain.into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        plain.replace("400", "\"400.0\"").into_bytes(),
        "# Level 2\n\n\t'full_snapshots'\t= 'true'\n\n\"level_size_m\"=4e2\nasteroids = \"many\"".into(),
    ] {
        let settings =
            &schema(&file, "--set asteroids=7 --set relevancy_radius_m=0").exited(0).json()["settings"];
        assert_eq!(
            settings["game"],
            json!({ "asteroids": 7, "level_size_m": 400.0, "relevancy_radius_m": 0.0 })
        );
        assert_eq!(
            (&settings["full_snapshots"], &settings["interest_radius_m"]),
            (&json!(true), &json!(0.0))
        );
    }
}

#[test]
fn a_bad_setting_is_refused_with_the_cause() {
    let cases: [(&[u8], _, &[_]); _] = [
        (
            b"astroids = 5",
            "",
            &["level.toml, line 1: ", "no setting called \"astroids\"", "did you mean asteroids?"],
        ),
        (b"asteroids = 5\r\nLevel-Size-M = 400", "", &["line 2: ", "did you mean level_size_m?"]),
        (b"\n[level]\nasteroids = 5", "", &["line 2: ", "no setting called \"level\""]),
        (b"", "--set colour=red", &["it has: asteroids, level_size_m"]),
        (b"", "--set asteroids", &["--set takes NAME=VALUE"]),
        (b"level_size_m = 400\nasteroids = -1", "", &["line 2: ", "asteroids is -1", "a whole number"]),
        (b"asteroids = -1", "--set asteroids=-1", &["error: the setting asteroids is"]),
        (b"level_size_m = 5", "", &["line 1: ", "level_size_m is 5.0", "at least 100.0"]),
        (b"asteroids = 5\ncell_size_m = 0", "", &["line 2: ", "cell_size_m"]),
        (b"asteroids = 5\n\nlevel_size_m = 1,5", "", &["level.toml, line 3: ", "a decimal point"]),
        (b"level_size_m = \"400,5\"", "", &["line 1: ", "is \"400,5\"", "a number"]),
        (b"asteroids = 5; level_size_m = 400", "", &["line 1: ", "a line of its own"]),
        (b"Level 2\nasteroids = 5", "", &["line 1: ", "# before a comment"]),
        (b"asteroids = 5\nasteroids = 6", "", &["line 2: ", "duplicate"]),
        (b"asteroids = 5\n# caf\xe9", "", &["level.toml: line 2 is not UTF-8"]),
    ];
    for (file, flags, phrases) in cases {
        schema(file, flags).refused(2, phrases);
    }
    run(&folder(), "schema --settings absent.toml").refused(2, &["cannot read absent.toml"]);
}

#[test]
fn a_world_keeps_its_settings_and_an_audit_needs_none() {
    let _turn = one_at_a_time();
    let folder = folder();
    let dev = |flags| {
        run(
            &folder,
            &format!("dev --game asteroids --data world --zones 2 --bots 2 --seconds 4 --json {flags}"),
        )
    };
    let report = dev("--set asteroids=30").exited(0).json();
    assert!(report["connected"] == 2 && report["violations"] == 0, "{report}");
    let audit = run(&folder, "audit --game asteroids --store sqlite:world/world.db --json").exited(0).json();
    assert!(
        [32, 33].map(|count| json!(count)).contains(&audit["entities"]),
        "the rocks, the ships, and any scores: {audit}"
    );
    let refusal = dev("").exited(1).stderr;
    assert!(refusal.contains("settings.game.asteroids is 2000 here and 30 there"), "{refusal}");
}
