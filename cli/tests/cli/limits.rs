//! Past a limit the refusal is quick and clear. Each process here has a cap on its memory and its CPU time, so one that
//! took in all that it was given would be killed, or would give another cause.

use crate::api_client::{ApiClient, grant, id};
use crate::network::{ReservedPort, http_status};
use crate::process::{PATIENCE, Process, folder, one_at_a_time, run, worldmesh};
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use rustix::process::Signal;
use serde_json::json;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use tempfile::TempDir;
use worldmesh_proto::outside::v1::SendRequest;

const MEMORY_MIB: usize = 192;
const CPU_S: u32 = 10;
const BAD_INPUT: i32 = 2;

fn capped_at(memory_mib: usize, folder: &TempDir, line: &str) -> Command {
    let plain = worldmesh(folder, line);
    let mut command = Command::new("/bin/sh");
    let caps = format!(r#"ulimit -d {} && ulimit -t {CPU_S} && exec "$0" "$@" </dev/null"#, memory_mib << 10);
    command.args(["-c", &caps]).arg(plain.get_program()).args(plain.get_args()).current_dir(folder);
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // The threads' stacks count as memory, and there would be one for each core.
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}

fn capped(folder: &TempDir, line: &str) -> Command {
    capped_at(MEMORY_MIB, folder, line)
}

/// Checks that a process ends with one short line, which has the phrases.
#[track_caller]
fn assert_refuses(command: &mut Command, phrases: &[&str]) {
    let ended = Process::start(command).wait();
    assert!(ended.stderr.len() < 500, "{:.200} said {:.600}", ended.name, ended.stderr);
    ended.refused(BAD_INPUT, phrases);
}

#[track_caller]
fn assert_refused(folder: &TempDir, cases: &[(&str, &[&str])]) {
    for (line, phrases) in cases.iter() {
        assert_refuses(&mut capped(folder, line), phrases);
    }
}

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) {
    fs::write(folder.path().join(name), bytes).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn the_cap_on_memory_holds() {
    assert_refuses(&mut capped_at(48, &folder(), "schema --check /dev/zero"), &["out of memory"]);
}

#[test]
fn endless_and_huge_files_are_refused() {
    let folder = folder();
    let absent = ReservedPort::new();
    run(&folder, "keys keys").exited(0);
    // It is all one hole, so it takes no room.
    File::create(folder.path().join("huge")).unwrap().set_len(8 << 30).unwrap();
    let orchestrator = "orchestrator --listen 127.0.0.1:0 --store sqlite:world.db";
    let gateway =
        format!("gateway --listen 127.0.0.1:0 --orchestrator http://{} --insecure-dev", absent.address);
    let bots = format!("bots --gateway {} --count 1 --seconds 1", absent.address);
    let postgres = format!("audit --store postgres://ada@{}/world", absent.address);
    for file in ["/dev/zero", "huge"] {
        let key: &[&str] = &[file, "larger than 1 MiB"];
        assert_refused(
            &folder,
            &[
                (&format!("schema --settings {file}"), key),
                (&format!("schema --check {file}"), &[file, "larger than 64 MiB"]),
                (&format!("replay {file}"), &[file, "over 64 KiB"]),
                (&format!("import {file} --store sqlite:new.db"), &["not a worldmesh backup"]),
                (&format!("{orchestrator} --cert {file} --key keys/key.pem --ca keys/ca.pem"), key),
                (&format!("{orchestrator} --cert keys/cert.pem --key {file} --ca keys/ca.pem"), key),
                (&format!("{orchestrator} --cert keys/cert.pem --key keys/key.pem --ca {file}"), key),
                (&format!("{orchestrator} --insecure-dev --admin-token-file {file}"), key),
                (&format!("{orchestrator} --insecure-dev --api 127.0.0.1:0 --api-token-file {file}"), key),
                (&format!("{gateway} --token-key {file}"), key),
                (&format!("{gateway} --public-cert {file} --public-key keys/key.pem"), key),
                (&format!("{bots} --ca {file}"), key),
                (&format!("token --account ada --token-key {file}"), key),
                (&format!("{postgres}?sslmode=verify-ca&sslrootcert={file}"), &["sslrootcert", "than 1 MiB"]),
            ],
        );
        for variable in ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"] {
            let mut server = capped(&folder, &gateway);
            let name = format!("OTEL_EXPORTER_OTLP_{variable}");
            server.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{}", absent.address));
            server.env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "keys/cert.pem");
            server.env("OTEL_EXPORTER_OTLP_CLIENT_KEY", "keys/key.pem");
            let server = Process::start(server.env(&name, file));
            server.announced(&name);
            assert!(server.read("stderr").contains("larger than 1 MiB"), "{}", server.read("stderr"));
        }
    }
    assert_refused(&folder, &[("audit --store sqlite:huge", &["not an SQLite"])]);
}

/// A gzip file of `start`, and then of `unit` over and over for 4 GiB.
fn gzip_bomb(start: &str, unit: &str) -> Vec<u8> {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [member(start), member(&unit.repeat((1 << 20) / unit.len())).repeat(4096)].concat()
}

/// A backup whose first record claims this length, and goes on with a GiB of zeros.
fn backup_bomb(length: u32) -> Vec<u8> {
    // A flush ends on a whole byte, so these pieces join into one stream.
    let piece = |bytes: &[u8]| {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).and_then(|()| encoder.flush()).unwrap();
        encoder.get_ref().clone()
    };
    [
        b"worldmesh backup\x01\0\0\0".to_vec(),
        piece(&length.to_le_bytes()),
        piece(&vec![0; 1 << 20]).repeat(1024),
    ]
    .concat()
}

#[test]
fn files_that_expand_without_measure_are_refused() {
    let folder = folder();
    write(&folder, "line.gz", gzip_bomb("t,id,x,y,z\n", "1"));
    write(&folder, "quote.gz", gzip_bomb("t,id,x,y,z\n0,\"", "a\n"));
    write(&folder, "title.gz", gzip_bomb("", "a title\n"));
    for (name, length) in [("claim", u32::MAX), ("full", 64 << 20), ("hollow", 0)] {
        write(&folder, name, backup_bomb(length));
    }
    assert_refused(
        &folder,
        &[
            ("replay line.gz", &["line 2", "over 64 KiB"]),
            ("replay quote.gz", &["line 2", "quote"]),
            ("replay title.gz", &["not a header", "up to 1000"]),
            ("import claim --store sqlite:new.db", &["damaged", "claims 4294967295 bytes"]),
            ("import full --store sqlite:new.db", &["damaged"]),
            ("import hollow --store sqlite:new.db", &["damaged"]),
        ],
    );
}

#[test]
fn small_files_that_ask_for_too_much_are_refused() {
    let folder = folder();
    let long = "a".repeat(500_000);
    write(&folder, "deep.toml", format!("npcs = {}", "[".repeat(500_000)));
    write(&folder, "name.toml", format!("{long} = 1"));
    write(&folder, "value.toml", format!("npcs = \"{long}\""));
    let mut schema = run(&folder, "schema --json").exited(0).json();
    write(&folder, "deep.json", format!(r#"{{"settings":{{"game":{{"a":{}"#, "[".repeat(500_000)));
    let field = json!({
        "id": 1, "name": "all", "audience": "client", "type": "array", "len": 1u64 << 40, "item": { "type": "bool" }
    });
    schema["inputs"][0]["fields"] = json!([field]);
    write(&folder, "wide.json", schema.to_string());
    write(&folder, "long.csv", "t,id,x,y,z\n0,1,0,0,0\n31536000,1,0,0,0\n");
    write(&folder, "far.csv", "t,id,x,y,z\n0,1,0,0,0\n1,1,1e300,0,0\n");
    write(
        &folder,
        "day.csv",
        (0..4000).fold("t,id,x,z\n".to_owned(), |csv, id| csv + &format!("0,{id},0,0\n86000,{id},0,0\n")),
    );
    assert_refused(
        &folder,
        &[
            ("schema --settings deep.toml", &["deep.toml", "line 1"]),
            ("schema --settings name.toml", &["no setting called \"aaaa"]),
            ("schema --settings value.toml", &["npcs is \"aaaa", "a whole number"]),
            ("schema --check deep.json", &["deep.json", "recursion limit"]),
            ("schema --check wide.json", &["1099511627776 numbers; the most is 32"]),
            ("replay long.csv", &["line 3", "24 hours"]),
            ("replay far.csv", &["line 3", "10000 km"]),
            ("replay day.csv", &["entity-ticks", "10000000000"]),
        ],
    );
}

#[test]
fn absurd_counts_and_lengths_in_flags_are_refused() {
    let folder = folder();
    let absent = ReservedPort::new();
    let long = "a".repeat(4000);
    run(&folder, "keys keys").exited(0);
    write(&folder, "run.csv", "t,id,x,y,z\n0,1,0,0,0\n1,1,1,0,0\n");
    let bots = format!("bots --gateway {} --insecure-dev", absent.address);
    let gateway =
        format!("gateway --listen 127.0.0.1:0 --orchestrator http://{} --insecure-dev", absent.address);
    let (keys, token) = (["keys/token-public.pem"; 17].join(","), "token --token-key keys/token-key.pem");
    assert_refused(
        &folder,
        &[
            ("dev --zones 4000000000", &["--zones", "1..=64"]),
            ("dev --bots 4000000000", &["--bots", "0..=10000"]),
            ("dev --seconds 1e300", &["--seconds", "31536000"]),
            ("dev --set npcs=4000000000", &["npcs", "at most 500000"]),
            ("dev --game asteroids --set asteroids=4000000000", &["asteroids", "at most 500000"]),
            ("dev --set interest_radius_m=1e9", &["interest_radius_m", "from 0 to"]),
            ("dev --set cell_size_m=0.001", &["cell_size_m", "from 1 to"]),
            ("dev --set rewind_s=3600", &["rewind_s", "from 0 to 2"]),
            ("sim --seeds 18446744073709551615", &["--seeds", "10000000"]),
            ("replay run.csv --tile 4000000000", &["4000000000 copies", "at most"]),
            ("bench zone --entities 4000000000", &["--entities", "1000000"]),
            ("bench handoffs --rate 4000000000", &["--rate", "100000"]),
            ("bench replication --workload field --clients 18446744073709551615", &["--clients", "movers"]),
            ("bench replication --workload field --threads 60000", &["--threads", "256"]),
            ("bench gateway --clients 4000000000", &["--clients", "10000"]),
            ("quarantine list --store sqlite:world.db --limit 4000000000", &["--limit", "1000"]),
            (&format!("{bots} --seconds 1 --count 4000000000"), &["--count", "10000"]),
            (&format!("{bots} --seconds 1 --count 1 --accounts {long}"), &["128 bytes", "--accounts"]),
            (&format!("{bots} --seconds 1 --count 1 --token {long}"), &["3072 bytes"]),
            (&format!("{gateway} --drain-seconds 1e9"), &["--drain-seconds", "3600"]),
            (&format!("{gateway} --token-key {keys}"), &["17 keys", "16"]),
            (&format!("{token} --account {long}"), &["128 bytes"]),
            (&format!("{token} --account ada --audience {long}"), &["3072 bytes"]),
        ],
    );
}

/// Sends `head`, and then twice as many bytes as a server has memory. Gives what it answered before it hung up.
#[track_caller]
fn answer_to_endless(address: &str, head: &[u8]) -> String {
    let stream = TcpStream::connect(address).unwrap();
    let mut answer = Vec::new();
    stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.set_write_timeout(Some(PATIENCE))).unwrap();
    std::thread::scope(|scope| {
        // A reset ends the reading, and what came before it is kept.
        scope.spawn(|| _ = (&stream).read_to_end(&mut answer));
        let filler = vec![b'a'; 1 << 20];
        let mut pieces = [head].into_iter().chain(std::iter::repeat_n(&filler[..], 2 * MEMORY_MIB));
        assert!(pieces.any(|piece| (&stream).write_all(piece).is_err()), "the server took it all");
    });
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn oversized_requests_are_refused_and_the_servers_live_on() {
    let _turn = one_at_a_time();
    let folder = folder();
    let control = ReservedPort::new();
    let start = |line: String| Process::start(&mut capped(&folder, &format!("{line} --insecure-dev")));
    let orchestrator = start(format!(
        "orchestrator --listen {} --store sqlite:world.db --http 127.0.0.1:0 --api 127.0.0.1:0",
        control.address
    ));
    let gateway = start(format!("gateway --listen 127.0.0.1:0 --orchestrator http://{}", control.address));
    let (console, front) =
        (orchestrator.announced("/readyz are at http://"), gateway.announced("the gateway is at "));

    for address in [&console, &front] {
        for head in ["GET /", "GET / HTTP/1.1\r\nCookie: "] {
            let answer = answer_to_endless(address, head.as_bytes());
            assert!(answer.starts_with("HTTP/1.1 431"), "{answer}");
        }
    }
    let call = format!("POST /api/entity HTTP/1.1\r\nHost: {console}\r\nContent-Type: application/json\r\n");
    for body in ["Content-Length: 1000000000000\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nFFFFFFFFFF\r\n"]
    {
        let answer = answer_to_endless(&console, format!("{call}{body}").as_bytes());
        assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    }
    let upgrade = format!(
        "GET /play HTTP/1.1\r\nHost: {front}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    );
    // One masked binary frame, which claims a TiB.
    let frame = [upgrade.as_bytes(), &[0x82, 0xff], &(1u64 << 40).to_be_bytes()].concat();
    assert!(answer_to_endless(&front, &frame).starts_with("HTTP/1.1 101"));

    let api = orchestrator.announced("the outside API is at http://");
    let order = SendRequest { fields_json: " ".repeat(MEMORY_MIB << 20), ..grant(id(1), 1) };
    let refusal = ApiClient::plain(&api).send(order).unwrap_err();
    assert!(refusal.code() == tonic::Code::OutOfRange && refusal.message().contains("262144"), "{refusal}");

    assert_eq!([http_status(&console, "/healthz"), http_status(&front, "/certificate")], [200; 2]);
    for server in [gateway, orchestrator] {
        server.stop(Signal::TERM).exited(0);
    }
}
