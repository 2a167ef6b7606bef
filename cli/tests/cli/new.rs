//! `new`: what it writes and what it refuses. tests/newcomer builds and plays the project.

use crate::process::{Process, folder, run, worldmesh};
use std::fs;
use std::path::Path;
use std::process::Command;

fn read(folder: &Path, file: &str) -> String {
    fs::read_to_string(folder.join(file)).unwrap()
}

#[test]
fn a_project_is_named_for_its_folder_and_depends_on_what_was_asked() {
    let folder = folder();
    let made =
        run(&folder, "new games/deep_sea-2 --git https://git.example/wm@COPY@.git --rev v1 --json").exited(0);
    assert_eq!(made.json()["name"], "deep_sea-2");
    let project = folder.path().join("games/deep_sea-2");
    let wanted =
        r#"worldmesh = { git = "https://git.example/wm@COPY@.git", rev = "v1", default-features = false }"#;
    assert!(read(&project, "Cargo.toml").contains(wanted));
    assert!(read(&project, "server/Cargo.toml").contains(r#"name = "deep_sea-2""#));
    for file in ["Dockerfile", "docker-compose.yml", ".gitignore", "README.md", "rules/src/lib.rs"] {
        let text = read(&project, file);
        assert!(
            !["@CO", "@S", "@ARG", "@FIRST", "my-game", "LOCAL_"].iter().any(|it| text.contains(it)),
            "{file}: {text}"
        );
    }
}

#[test]
fn a_checkout_with_an_odd_name_stays_text() {
    let folder = folder();
    let checkout = folder.path().canonicalize().unwrap().join("my-game's \"$HOME\"");
    for part in ["worldmesh", "model"] {
        fs::create_dir_all(checkout.join(part)).unwrap();
        fs::write(checkout.join(part).join("Cargo.toml"), "").unwrap();
    }
    fs::write(checkout.join("Cargo.lock"), "version = 4\n").unwrap();
    Process::start(worldmesh(&folder, "new orchard --path").arg(&checkout)).wait().exited(0);
    let project = folder.path().join("orchard");
    assert!(read(&project, "Cargo.toml").contains(r#"/my-game's \"$HOME\"/model" }"#));
    assert!(read(&project, "docker-compose.yml").contains(r#"/my-game's \"$$HOME\"""#));
    assert_eq!(read(&project, "Cargo.lock"), "version = 4\n");
}

#[test]
fn an_installed_program_names_the_commit_that_it_came_from() {
    // On the program's own file system, so that it can be linked.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = folder();
    let program = home.path().join("bin/worldmesh");
    fs::create_dir(home.path().join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_worldmesh"), &program).unwrap();
    let record = r#"[v1]
        "other 1.0.0 (git+https://git.example/other#0123)" = ["other"]
        "worldmesh-cli 0.1.0 (git+https://git.example/wm?branch=next#abc123)" = ["worldmesh"]"#;
    fs::write(home.path().join(".crates.toml"), record).unwrap();
    Process::start(Command::new(program).args(["new", "orchard"]).current_dir(&folder)).wait().exited(0);
    let manifest = read(folder.path(), "orchard/Cargo.toml");
    assert!(
        manifest.contains(r#"{ git = "https://git.example/wm", rev = "abc123", default-features = false }"#),
        "{manifest}"
    );
}

#[test]
fn a_bad_name_or_source_is_refused_and_nothing_is_touched() {
    let folder = folder();
    fs::create_dir(folder.path().join("taken")).unwrap();
    fs::write(folder.path().join("taken/README.md"), "mine").unwrap();
    for (line, cause) in [
        ("Orchard", "lower-case"),
        ("2d", "from a letter on"),
        ("a--b", "between words"),
        (&"a".repeat(51), "50"),
        ("build", "has a use for"),
        ("worldmesh", "has a use for"),
        ("taken", "not empty"),
        ("taken/README.md/orchard", "cannot make the project"),
        ("orchard --path taken", "not the top folder"),
        ("orchard --path nowhere", "nowhere"),
        ("orchard --git git@host:wm", "ssh://"),
        ("orchard --rev v1", "--git"),
    ] {
        run(&folder, &format!("new {line}")).refused(2, &[cause]);
    }
    assert_eq!(
        (folder.path().read_dir().unwrap().count(), &*read(folder.path(), "taken/README.md")),
        (1, "mine")
    );
}
