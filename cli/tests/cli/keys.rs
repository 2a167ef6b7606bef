//! `keys` and `token`, and what is said of keys that cannot be used.

use crate::network::ReservedPort;
use crate::process::{Process, folder, run, worldmesh};
use crate::secure::certificates;
use serde_json::json;
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;

fn contents(folder: &TempDir) -> BTreeMap<String, Vec<u8>> {
    let files = folder.path().join("keys").read_dir().unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
}

/// The files that `line` adds or changes.
fn changed_by(folder: &TempDir, line: &str) -> Vec<String> {
    let before = contents(folder);
    run(folder, line).exited(0);
    contents(folder)
        .into_iter()
        .filter(|(name, now)| before.get(name) != Some(now))
        .map(|(name, _)| name)
        .collect()
}

/// What fails is only the connection.
#[track_caller]
fn assert_certificates_load(folder: &TempDir) {
    let absent = ReservedPort::new();
    let line = format!("status --orchestrator https://{} {}", absent.address, certificates("keys", "keys"));
    run(folder, &line).refused(1, &["no leader"]);
}

#[test]
fn it_keeps_what_is_there_and_makes_what_is_missing_or_asked_for() {
    let folder = folder();
    let made = run(&folder, "keys keys --json").exited(0).json();
    assert_eq!((&made["cert"], made["made"].as_array().unwrap().len()), (&json!("keys/cert.pem"), 9));
    for name in contents(&folder).keys() {
        let mode = folder.path().join("keys").join(name).metadata().unwrap().permissions().mode() & 0o777;
        let is_public = ["ca.pem", "cert.pem", "token-public.pem"].contains(&name.as_str());
        assert_eq!(mode, if is_public { 0o644 } else { 0o600 }, "{name}");
    }
    let remove = |name: &str| std::fs::remove_file(folder.path().join("keys").join(name)).unwrap();
    assert_eq!(changed_by(&folder, "keys keys"), [""; 0]);
    assert_eq!(changed_by(&folder, "keys keys --renew --name zones.example"), ["cert.pem"]);
    assert_eq!(changed_by(&folder, "keys keys --rotate-token-key"), ["token-key.pem", "token-public.pem"]);
    remove("key.pem");
    assert_eq!(changed_by(&folder, "keys keys"), ["cert.pem", "key.pem"]);
    assert_certificates_load(&folder);

    // These two are best kept somewhere else.
    for name in ["ca-key.pem", "token-key.pem"] {
        remove(name);
    }
    assert_eq!(changed_by(&folder, "keys keys"), [""; 0]);
    run(&folder, "keys keys --renew").refused(2, &["without ca-key.pem"]);
}

#[test]
fn keys_that_cannot_be_used_are_named_with_the_cause() {
    let folder = folder();
    for line in ["keys keys", "keys other"] {
        run(&folder, line).exited(0);
    }
    std::fs::write(folder.path().join("notes.txt"), "hunter2").unwrap();
    let orchestrator = "orchestrator --listen 127.0.0.1:0 --store sqlite:world.db";
    let absent = ReservedPort::new();
    let gateway = format!(
        "gateway --orchestrator https://{} --listen 127.0.0.1:0 {}",
        absent.address,
        certificates("keys", "keys")
    );
    let bots = &*format!("bots --gateway {} --count 2 --seconds 1", absent.address);
    for (start, flags, cause) in [
        (orchestrator, "--cert keys/cert.pem --key keys/key.pem", "--ca are all needed"),
        (orchestrator, "--cert keys/cert.pem --insecure-dev", "drop one"),
        (orchestrator, "--cert nothing --key keys/key.pem --ca keys/ca.pem", "cannot read --cert nothing"),
        (orchestrator, "--cert keys --key keys/key.pem --ca keys/ca.pem", "cannot read --cert keys"),
        (orchestrator, "--cert keys/key.pem --key keys/key.pem --ca keys/ca.pem", "holds no certificate"),
        (
            orchestrator,
            "--cert keys/cert.pem --key notes.txt --ca keys/ca.pem",
            "notes.txt holds no private key",
        ),
        (orchestrator, "--cert keys/cert.pem --key other/key.pem --ca keys/ca.pem", "is not the key of"),
        (orchestrator, &certificates("keys", "other"), "is refused by --ca other/ca.pem"),
        (orchestrator, "--insecure-dev --admin-token-file notes.txt", "notes.txt: a token is"),
        (
            orchestrator,
            "--insecure-dev --api 127.0.0.1:0 --api-token-file notes.txt",
            "notes.txt: a token is",
        ),
        (orchestrator, "--insecure-dev --api 127.0.0.1:0 --api-token hunter2", "'--api-token': a token is"),
        (orchestrator, "--insecure-dev --api-token-file keys/api-token", "--api <ADDR>"),
        (orchestrator, &(certificates("keys", "keys") + " --api 127.0.0.1:0"), "--api needs --api-token"),
        (
            orchestrator,
            "--insecure-dev --api 127.0.0.1:0 --api-token-file keys/api-token --admin-token-file keys/api-token",
            "differ from the admin token",
        ),
        (&gateway, "", "pass --token-key"),
        (&gateway, "--token-key keys/key.pem", "must hold Ed25519 keys"),
        (&gateway, "--allow-guests --public-cert keys/cert.pem", "--public-key"),
        (bots, "--ca notes.txt", "no authority's certificate"),
        (bots, "--ca keys/ca.pem --token hunter2", "need a --token each"),
        (bots, "--ca keys/ca.pem --token hunter2!,hunter2", "a token is a JWT"),
        ("token --account ada", "--token-key keys/token-public.pem", "no private Ed25519 key"),
        ("keys", "notes.txt", "cannot make the folder"),
    ] {
        let ended = run(&folder, &format!("{start} {flags}"));
        assert!(!ended.stderr.contains("hunter2"), "{ended:?}");
        ended.refused(2, &[cause]);
    }
    assert!(!folder.path().join("world.db").exists());
}

#[test]
fn keys_that_were_saved_on_windows_work() {
    // As Notepad saves them, and as PowerShell does.
    let encodings: [fn(String) -> Vec<u8>; 2] =
        [String::into_bytes, |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in encodings {
        let folder = folder();
        for line in ["keys keys", "keys other"] {
            run(&folder, line).exited(0);
        }
        let saved = |bytes| {
            encode(format!("\u{feff}{}\r\n", String::from_utf8(bytes).unwrap().replace('\n', "\r\n")))
        };
        for (name, bytes) in contents(&folder) {
            std::fs::write(folder.path().join("keys").join(name), saved(bytes)).unwrap();
        }
        assert_certificates_load(&folder);
        run(&folder, "token --account ada --token-key keys/token-key.pem").exited(0);
        assert_eq!(changed_by(&folder, "keys keys --renew"), ["cert.pem"]);

        // While an authority is replaced, its file is two that were joined.
        let [old, new] =
            ["other/ca.pem", "keys/ca.pem"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
        std::fs::write(folder.path().join("keys/ca.pem"), [saved(old), new].concat()).unwrap();
        assert_certificates_load(&folder);
    }
}

#[test]
fn a_key_that_is_given_in_place_of_its_path_is_not_repeated() {
    let folder = folder();
    run(&folder, "keys keys").exited(0);
    let key = String::from_utf8(contents(&folder)["token-key.pem"].clone()).unwrap();
    let ended =
        Process::start(worldmesh(&folder, "token --account ada").env("WORLDMESH_TOKEN_KEY", &key)).wait();
    assert!(!ended.stderr.contains(key.lines().nth(1).unwrap()), "{ended:?}");
    ended.refused(2, &["takes the path of a file"]);
}

#[test]
fn it_writes_nothing_that_would_lose_a_certificate_or_stop_a_server() {
    let folder = folder();
    for line in ["keys keys", "keys other"] {
        run(&folder, line).exited(0);
    }
    let assert_refused = |line: &str, cause: &str| {
        let before = contents(&folder);
        run(&folder, line).refused(2, &[cause]);
        assert_eq!(contents(&folder), before);
    };
    for _ in 1..16 {
        run(&folder, "keys keys --rotate-token-key").exited(0);
    }
    assert_refused("keys keys --rotate-token-key", "has 16 keys");
    std::fs::copy(folder.path().join("other/ca.pem"), folder.path().join("keys/ca.pem")).unwrap();
    assert_refused("keys keys --renew", "have your own authority sign");
    std::fs::remove_file(folder.path().join("keys/ca.pem")).unwrap();
    assert_refused("keys keys", "but no ca.pem");
}
