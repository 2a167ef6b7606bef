//! Bad usage and input: one line that names the cause and what to do, and a status that says whose fault it is.

use crate::network::ReservedPort;
use crate::process::{Process, folder, one_at_a_time, run, worldmesh};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::symlink;
use tempfile::TempDir;

const FAILURE: i32 = 1;
const BAD_INPUT: i32 = 2;

/// Runs each line beside some unsuitable files, and checks its status and that its error has the phrases.
///
/// In a line, `$URL` is an orchestrator that is not there, `$TCP` and `$UDP` are addresses in use, and
/// `$ORCHESTRATOR`, `$ZONE`, `$GATEWAY` and `$BOTS` are those commands with the flags that a case leaves alone.
#[track_caller]
fn assert_refused(code: i32, cases: &[(&str, &[&str])]) -> TempDir {
    let folder = folder();
    let path = |name| folder.path().join(name);
    std::fs::create_dir(path("folder")).unwrap();
    std::fs::write(path("notes.txt"), "Neither a database nor a recording.\n").unwrap();
    std::fs::write(path("empty.csv"), "").unwrap();
    std::fs::write(path("garbage.csv"), b"\x7fELF\x02\x01\x01\0\0\0\0\0\xff\xfe".repeat(300)).unwrap();
    std::fs::write(path("nan.csv"), "t,id,x,y,z\n0,1,0,0,0\n1,1,NaN,0,0\n").unwrap();
    // Unlike a file without permissions, this is unreadable for root too.
    symlink("loop.csv", path("loop.csv")).unwrap();
    let absent = ReservedPort::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let names = [
        ("$ORCHESTRATOR", "orchestrator --insecure-dev".to_owned()),
        ("$ZONE", "zone --orchestrator $URL --insecure-dev".to_owned()),
        ("$GATEWAY", "gateway --orchestrator $URL --insecure-dev".to_owned()),
        ("$BOTS", "bots --gateway $UDP --insecure-dev".to_owned()),
        ("$URL", format!("http://{}", absent.address)),
        ("$TCP", tcp.local_addr().unwrap().to_string()),
        ("$UDP", udp.local_addr().unwrap().to_string()),
    ];
    for (line, phrases) in cases {
        let line = names.iter().fold(line.to_string(), |line, (name, value)| line.replace(name, value));
        run(&folder, &line).refused(code, phrases);
    }
    folder
}

#[test]
fn unknown_and_missing_words_get_a_suggestion() {
    assert_refused(
        BAD_INPUT,
        &[
            ("stauts", &["'stauts'", "'status'", "`worldmesh --help`"]),
            ("dev --zoens 3", &["'--zoens'", "'--zones'", "`worldmesh dev --help`"]),
            ("--zoens 3", &["'--zoens'", "'--zones'"]),
            ("dev extra", &["'extra'", "dev --help"]),
            ("dev --seconds", &["value is required", "--seconds"]),
            ("zone", &["--orchestrator", "--store", "zone --help"]),
            ("replay", &["<FILE>", "replay --help"]),
            ("bench", &["replication", "bench --help"]),
            ("bench replication", &["--workload", "`worldmesh bench replication --help`"]),
            ("bench replication --workload feild", &["'feild'", "field, crowd, sparse"]),
            ("bench replication --workload crowd --clients 501", &["--clients is 501", "only 500 movers"]),
            ("bench gateway --workload crowd --clients 501", &["--clients is 501", "only 500 movers"]),
            ("bench zone --entities 100 --movers 101", &["--movers is 101", "only 100 entities"]),
        ],
    );
}

#[test]
fn a_bad_value_is_told_what_is_expected() {
    assert_refused(
        BAD_INPUT,
        &[
            ("dev --zones 0", &["--zones", "1..=64"]),
            ("dev --zones four", &["'four'", "--zones", "dev --help"]),
            ("dev --bots -1", &["--bots", "0..=10000"]),
            ("dev --seconds nan", &["--seconds", "expected a number from"]),
            ("$BOTS --count 1 --seconds 1 --loss 20", &["--loss", "from 0 to 1"]),
            ("$BOTS --count 1 --seconds 1 --delay-ms -5", &["--delay-ms", "from 0 to"]),
            ("replay nan.csv --cell-size 0", &["--cell-size", "from 1 to"]),
            ("$GATEWAY --listen 7000", &["--listen", "expected host:port"]),
            ("$GATEWAY --listen 127.0.0.1:70000", &["--listen", "expected host:port"]),
            ("$GATEWAY --listen 127.0.0.1:0 --http $URL", &["--http", "expected host:port"]),
            ("status --orchestrator $TCP --insecure-dev", &["--orchestrator", "expected http://host:port"]),
            ("status --orchestrator https://$TCP --insecure-dev", &["no TLS", "use http://"]),
            ("$ZONE --store world.db", &["--store", "sqlite:PATH"]),
            ("$ZONE --store sqlite::memory:", &["must be a file", "sqlite:PATH"]),
            ("$ZONE --store sqlite:world.db --game chess", &["\"chess\"", "--game takes: frontier"]),
            ("dev --game chess", &["\"chess\"", "--game takes: frontier"]),
        ],
    );
}

#[test]
fn nothing_listens_or_connects_without_certificates_or_insecure_dev() {
    let remedy: &[&str] = &["--ca", "pass --insecure-dev"];
    assert_refused(
        BAD_INPUT,
        &[
            ("orchestrator --listen 127.0.0.1:0 --store sqlite:world.db", remedy),
            ("zone --orchestrator $URL --store sqlite:world.db", remedy),
            ("gateway --orchestrator $URL --listen 127.0.0.1:0", remedy),
            ("bots --gateway $UDP --count 1 --seconds 1", remedy),
            ("status --orchestrator $URL", remedy),
        ],
    );
}

#[test]
fn a_port_in_use_names_its_flag_and_creates_no_store() {
    let (listen, http): (&[&str], &[&str]) = (&["in use", "with --listen"], &["in use", "with --http"]);
    let folder = assert_refused(
        FAILURE,
        &[
            ("$ORCHESTRATOR --store sqlite:world.db --listen $TCP", listen),
            ("$ORCHESTRATOR --store sqlite:world.db --listen 127.0.0.1:0 --http $TCP", http),
            ("$ZONE --store sqlite:world.db --listen $TCP", listen),
            ("$ZONE --store sqlite:world.db --http $TCP", http),
            ("$GATEWAY --listen $TCP", listen),
            ("$GATEWAY --listen $UDP", listen),
            ("$GATEWAY --listen 127.0.0.1:0 --http $TCP", http),
        ],
    );
    assert!(!folder.path().join("world.db").exists());
}

#[test]
fn an_unusable_file_is_named_and_left_as_it_was() {
    let folder = assert_refused(
        BAD_INPUT,
        &[
            ("replay missing.csv", &["missing.csv", "No such file", "check its path"]),
            ("replay loop.csv", &["loop.csv", "cannot read", "check its path"]),
            ("replay folder", &["directory", "name a CSV file"]),
            ("replay empty.csv", &["empty.csv", "is empty", "t,id,x,y,z"]),
            ("replay garbage.csv", &["garbage.csv", "binary data", "save the table as CSV"]),
            ("replay nan.csv", &["nan.csv", "line 3", "write a number"]),
            ("$ORCHESTRATOR --listen 127.0.0.1:0 --store sqlite:folder", &["is a folder", "name a file"]),
            (
                "$ORCHESTRATOR --listen 127.0.0.1:0 --store sqlite:notes.txt",
                &["not an SQLite", "another path"],
            ),
            ("$ZONE --store sqlite:folder", &["is a folder", "name a file"]),
            ("$ZONE --store sqlite:notes.txt", &["not an SQLite", "another path"]),
            ("dev --data notes.txt", &["notes.txt is a file", "name a folder with --data"]),
            ("dev --data notes.txt/world", &["notes.txt is a file", "name a folder with --data"]),
        ],
    );
    assert!(std::fs::read_to_string(folder.path().join("notes.txt")).unwrap().starts_with("Neither"));
}

#[test]
fn an_absent_server_is_a_failure() {
    // Bots that are held up for long enough print their progress too.
    let _turn = one_at_a_time();
    assert_refused(
        FAILURE,
        &[
            ("status --orchestrator $URL --insecure-dev", &["refused", "check --orchestrator"]),
            ("$BOTS --count 2 --seconds 0.1", &["2 of 2 bots", "does not answer", "check --gateway"]),
        ],
    );
}

#[test]
fn a_line_break_in_a_value_stays_on_the_line() {
    let folder = folder();
    for line in ["replay", "dev --zones", "schema --game"] {
        Process::start(worldmesh(&folder, line).arg("two\nlines"))
            .wait()
            .refused(BAD_INPUT, &["two", "lines"]);
    }
}

#[test]
fn a_stores_password_is_never_repeated() {
    for store in ["postgres://ada:hunter2@127.0.0.1:x/world", "mysql://ada:hunter2@127.0.0.1/world"] {
        let ended = run(&folder(), &format!("orchestrator --listen 127.0.0.1:0 --store {store}"));
        assert!(!ended.stderr.contains("hunter2"), "{ended:?}");
        ended.refused(BAD_INPUT, &["--store", "postgres://"]);
    }
}
