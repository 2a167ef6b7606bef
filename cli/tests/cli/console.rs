//! The console's routes and guards, over HTTP. Its page is tested in a browser, elsewhere.

use crate::cluster::{Server, TestWorld, WORLD_ENTITIES};
use crate::process::{PATIENCE, Process, eventually, folder, number, one_at_a_time, worldmesh};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpStream;
use tempfile::TempDir;

const TOKEN: &str = "0123456789abcdef-token";
const CALLS: [(&str, &str); 5] = [
    ("overview", "{}"),
    ("cells", r#"{"space":0}"#),
    ("entity", r#"{"query":"1"}"#),
    ("drain", r#"{"zone":1}"#),
    ("dev", r#""add_zone""#),
];

struct Answer {
    status: u16,
    /// In lower case.
    head: String,
    body: Vec<u8>,
}

impl Answer {
    fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

/// A console's host:port.
struct Console(String);

impl Console {
    /// `headers` take the place of the usual ones with the same names.
    fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let length = body.len().to_string();
        let usual = [("Host", &*self.0), ("Content-Type", "application/json"), ("Content-Length", &length)];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let head: String = usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.0).unwrap();
        let mut bytes = Vec::new();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
            .write_all(format!("{line} HTTP/1.1\r\nConnection: close\r\n{head}\r\n{body}").as_bytes())
            .unwrap();
        stream.read_to_end(&mut bytes).unwrap();
        let body = bytes.split_off(bytes.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap().to_lowercase();
        Answer { status: head[9..12].parse().unwrap(), head, body }
    }

    fn post(&self, name: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        self.send(&format!("POST /api/{name}"), headers, body)
    }

    #[track_caller]
    fn call(&self, name: &str, body: Value) -> Value {
        let answer = self.post(name, &[], &body.to_string());
        assert_eq!(answer.status, 200, "{}", answer.text());
        serde_json::from_slice(&answer.body).unwrap()
    }

    #[track_caller]
    fn refuses(&self, name: &str, body: Value, cause: &str) {
        let answer = self.call(name, body);
        assert!(answer["refusal"].as_str().is_some_and(|refusal| refusal.contains(cause)), "{answer}");
    }

    #[track_caller]
    fn overview_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let overview = self.call("overview", json!({}));
            if holds(&overview) { Ok(overview) } else { Err(overview.to_string()) }
        })
    }

    #[track_caller]
    fn wait_for_entry(&self, topic: &str, zone: u32) {
        let is_it = |entry: &Value| entry["topic"] == topic && entry["zone"] == zone;
        self.overview_when(topic, |overview| list(overview, "timeline").iter().any(is_it));
    }
}

fn list<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().unwrap()
}

/// An orchestrator with no world, and its console on each of its two ports.
fn lone_orchestrator(folder: &TempDir, flags: &str) -> (Process, [Console; 2]) {
    let line = "orchestrator --listen 127.0.0.1:0 --http 127.0.0.1:0 --store sqlite:world.db --insecure-dev";
    let process = Process::start(&mut worldmesh(folder, &format!("{line} {flags}")));
    let consoles =
        ["/readyz are at http://", "orchestrator is at http://"].map(|at| Console(process.announced(at)));
    (process, consoles)
}

#[test]
fn the_page_is_on_both_ports_beside_the_probes_and_cannot_be_framed() {
    let folder = folder();
    let (_process, consoles) = lone_orchestrator(&folder, "");
    for console in consoles {
        for (path, kind) in [("/", "text/html"), ("/main.js", "text/javascript"), ("/layout.css", "text/css")]
        {
            let Answer { status, head, body } = console.send(&format!("GET {path}"), &[], "");
            assert!(status == 200 && !body.is_empty(), "{path}: {head}");
            for part in
                [kind, "default-src 'none'", "frame-ancestors 'none'", "nosniff", "policy: same-origin"]
            {
                assert!(head.contains(part) && !head.contains("unsafe-"), "{path} lacks {part}: {head}");
            }
        }
        let paths = ["/healthz", "/readyz", "/nothing.js", "/..%2FCargo.toml", "/api/drain"];
        assert_eq!(
            paths.map(|path| console.send(&format!("GET {path}"), &[], "").status),
            [200, 503, 404, 404, 405]
        );
        let overview = console.overview_when("a warning", |overview| !list(overview, "warnings").is_empty());
        assert_eq!(
            json!([overview["role"], overview["warnings"][0]["trouble"]]),
            json!(["starting", "no_zones"])
        );
        console.refuses("entity", json!({ "query": "ada" }), "no world yet");
        console.refuses("dev", json!("add_zone"), "only a cluster that `dev` runs");
    }
}

#[test]
fn another_site_can_neither_call_it_nor_rebind_a_name_to_it() {
    let folder = folder();
    let (_process, consoles) = lone_orchestrator(&folder, "");
    for console in &consoles {
        let own = format!("http://{}", console.0);
        for (name, body) in CALLS {
            for (headers, status) in [
                (&[("Origin", &*own)][..], 200),
                (&[("Origin", &own), ("Sec-Fetch-Site", "same-origin")], 200),
                (&[("Host", "localhost:1"), ("Origin", "http://localhost:1")], 200),
                (&[("Host", "[::1]:1")], 200),
                (&[("Origin", "http://site.example")], 403),
                (&[("Origin", "http://127.0.0.1:1")], 403),
                (&[("Origin", "null")], 403),
                (&[("Sec-Fetch-Site", "same-site")], 403),
                (
                    &[
                        ("Host", "site.example"),
                        ("Origin", "http://site.example"),
                        ("Sec-Fetch-Site", "same-origin"),
                    ],
                    403,
                ),
                (&[("Host", "127.0.0.1.site.example")], 403),
                (&[("Content-Type", "text/plain")], 415),
            ] {
                let answer = console.post(name, headers, body);
                assert_eq!(answer.status, status, "{name} with {headers:?}: {}", answer.text());
                assert!(!answer.head.contains("access-control-"), "{}", answer.head);
            }
        }
        let preflight = [("Origin", "http://site.example"), ("Access-Control-Request-Method", "POST")];
        assert!(!console.send("OPTIONS /api/drain", &preflight, "").head.contains("access-control-"));
        let page = console.send("GET /", &[("Host", "site.example")], "");
        assert!(page.status == 403 && page.text().contains("--admin-token"), "{}", page.text());
        // A supervisor may know it by any name, and a link on another site may lead to the page.
        assert_eq!(console.send("GET /healthz", &[("Host", "site.example")], "").status, 200);
        assert_eq!(console.send("GET /", &[("Sec-Fetch-Site", "cross-site")], "").status, 200);
    }
    // An empty gRPC message, as a page can send it with no preflight.
    let call = "POST /worldmesh.control.v1.AdminService/Status";
    let message = "\0\0\0\0\0";
    let plain = ("Content-Type", "text/plain");
    assert_eq!(consoles[1].send(call, &[plain], message).status, 200);
    assert_eq!(consoles[1].send(call, &[plain, ("Origin", "http://site.example")], message).status, 403);
}

#[test]
fn a_call_that_is_malformed_or_too_large_is_told_why() {
    let folder = folder();
    let (_process, [console, _]) = lone_orchestrator(&folder, "");
    let large = json!({ "query": "a".repeat(4096) }).to_string();
    for (name, body, status, cause) in [
        ("drain", "{", 400, "JSON"),
        ("drain", r#"{"zone":-1}"#, 422, "zone"),
        ("dev", r#""explode""#, 422, "add_zone"),
        ("entity", &large, 413, "limit"),
    ] {
        let answer = console.post(name, &[], body);
        assert!(answer.status == status && answer.text().contains(cause), "{}{}", answer.head, answer.text());
    }
}

#[test]
fn a_token_that_is_given_is_needed_on_both_ports_and_is_never_logged() {
    let folder = folder();
    let (process, consoles) = lone_orchestrator(&folder, &format!("--admin-token {TOKEN}"));
    let [right, longer, shorter] =
        [TOKEN, &format!("{TOKEN}0"), &TOKEN[1..]].map(|token| format!("Bearer {token}"));
    for console in consoles {
        assert_eq!(console.send("GET /", &[], "").status, 200);
        assert_eq!(console.call("access", json!({})), false);
        assert_eq!(console.post("access", &[("Authorization", &right)], "{}").text(), "true");
        for (name, body) in CALLS {
            for wrong in [&longer, &shorter, "Bearer ", TOKEN, &right.replace('a', "b")] {
                assert_eq!(
                    console.post(name, &[("Authorization", wrong)], body).status,
                    401,
                    "{name}: {wrong}"
                );
            }
            assert_eq!(console.post(&format!("{name}?token={TOKEN}"), &[], body).status, 401);
            // With a token it can be reached by name, and still not from another site.
            let named =
                [("Authorization", &*right), ("Host", "console.example"), ("Origin", "http://site.example")];
            assert_eq!([2, 3].map(|headers| console.post(name, &named[..headers], body).status), [200, 403]);
        }
    }
    let ended = process.stop(Signal::TERM).exited(0);
    assert!(!(ended.stdout + &ended.stderr).contains(TOKEN));
}

#[test]
fn it_shows_a_cluster_finds_an_avatar_and_drains_a_zone() {
    let site = TestWorld::new();
    let cluster = site.cluster(2);
    let console = Console(cluster.orchestrator.http.clone());
    let _bots = site.bots(&cluster, "--count 1 --accounts bot-");
    site.wait_for_play(1);
    site.admin("pin 0 0 2").exited(0);

    let overview = console.overview_when("every server's figures", |overview| {
        let busy =
            |server: &&Value| number(server, "bytes_per_s") > 0.0 && !list(server, "queues").is_empty();
        let sampled = list(overview, "history").iter().filter(|frame| list(frame, "samples").len() == 3);
        list(overview, "servers").iter().filter(busy).count() == 3 && sampled.count() > 1
    });
    let last = |key| list(&overview, key).last().unwrap();
    let mut seen = json!({ "run": overview["run"], "entry": last("timeline")["number"], "unix_ms": last("history")["unix_ms"] });
    let news = console.call("overview", seen.clone());
    for key in ["timeline", "history"] {
        assert!(list(&news, key).iter().all(|item| !list(&overview, key).contains(item)), "{news}");
    }
    seen["run"] = json!(0);
    assert_eq!(console.call("overview", seen)["timeline"][0], overview["timeline"][0]);

    eventually("a map with every entity and the pin", || {
        let bytes = console.post("cells", &[], r#"{"space":0}"#).body;
        let words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let cells = words.as_chunks::<5>().0;
        assert!(cells.is_sorted_by(|a, b| (a[0] as i32, a[1] as i32) < (b[0] as i32, b[1] as i32)));
        let entities: u32 = cells.iter().map(|cell| cell[3]).sum();
        let pins: Vec<_> = cells.iter().filter(|cell| cell[2] > 2).map(|cell| &cell[..3]).collect();
        let is_whole = (entities as usize).abs_diff(WORLD_ENTITIES) < 50 && pins == [[0, 0, 2 | 1 << 31]];
        is_whole.then_some(()).ok_or(format!("{entities} entities, and {pins:?}"))
    });
    assert_eq!(console.post("cells", &[], r#"{"space":7}"#).body, [0; 0]);

    let avatar = console.call("entity", json!({ "query": "bot-0" }));
    assert_eq!(json!([avatar["kind"], avatar["parked"]]), json!(["Player", false]), "{avatar}");
    let cell_x = avatar["position"][0].as_f64().unwrap() / number(&overview["world"], "cell_size_m");
    assert!((cell_x - 0.5 - number(&avatar["cell"], "x")).abs() < 0.51, "{avatar}");
    assert!(list(&avatar, "components").iter().any(|component| component["persistence"] == "durable"));
    assert_eq!(console.call("entity", json!({ "query": avatar["id"] }))["account"], "bot-0");
    assert_eq!(console.call("entity", json!({ "query": "nobody\0" })), Value::Null);

    console.refuses("drain", json!({ "zone": 9 }), "no live zone 9");
    assert_eq!(console.call("drain", json!({ "zone": 1 })), Value::Null);
    console.wait_for_entry("leave", 1);
    console.refuses("drain", json!({ "zone": 2 }), "the last that can take cells");
}

#[test]
fn a_standby_says_so_and_finds_entities_but_drains_nothing() {
    let site = TestWorld::new().with_standby();
    let _cluster = site.cluster(1);
    let Server { http, process: _standby } = site.standby();
    let console = Console(http);
    let overview = console.overview_when("a standby", |overview| overview["role"] == "standby");
    assert_eq!(json!([overview["warnings"][0]["trouble"], overview["servers"]]), json!(["standby", []]));
    assert_eq!(console.call("entity", json!({ "query": "e0.1" }))["owner"], 1);
    console.refuses("drain", json!({ "zone": 1 }), "standby");
}

#[test]
fn under_dev_it_adds_and_kills_zones_and_sends_the_bots() {
    let _turn = one_at_a_time();
    let folder = folder();
    let dev = Process::start(&mut worldmesh(&folder, "dev --zones 1 --bots 1 --listen 127.0.0.1:0"));
    let console =
        Console(dev.announced("  console ").trim_start_matches("http://").trim_end_matches('/').to_owned());
    console.overview_when("the world", |overview| overview["dev"] == true && overview["role"] == "leading");
    console.refuses("dev", json!({ "gather": [1e9, 0] }), "beyond the world's edge");
    console.refuses("dev", json!({ "kill_zone": 9 }), "9");
    for order in [json!({ "gather": [10, -10] }), json!({ "gather": null }), json!("add_zone")] {
        assert_eq!(console.call("dev", order), Value::Null);
    }
    console.wait_for_entry("move", 2);
    assert_eq!(console.call("dev", json!({ "kill_zone": 1 })), Value::Null);
    console.wait_for_entry("recovery", 1);
}
