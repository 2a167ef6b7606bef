//! Descriptions as lines of text.

use crate::escape::escape_controls;
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde_json::Value;

pub(super) const SUMS_DIFFER: &str =
    "The totals of `audit` will differ by what it held, and a balance that counted it will no longer hold.";

pub(super) fn print(terminal: &Terminal, json: &Value, lines: Vec<String>) -> Result<(), Failure> {
    let lines = if terminal.json { vec![json.to_string()] } else { lines };
    terminal.print(&Vec::from_iter(lines.iter().map(|line| escape_controls(line))).join("\n"))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `None` for null.
fn given(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| plain(value))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn entity(entity: &Value) -> Vec<String> {
    let of = |name: &str| given(&entity[name]);
    let cell = &entity["cell"];
    let place = of("cell").map(|_| format!("cell {},{} of space {}", cell["x"], cell["z"], cell["space"]));
    let facts = [
        ("id", of("id")),
        ("kind", of("kind").or(Some("none yet".to_owned()))),
        ("account", of("account")),
        ("key", of("key")),
        ("owner", Some(of("owner").map_or("none".to_owned(), |zone| format!("zone {zone}")))),
        ("place", place.or(Some("none".to_owned()))),
        ("position", of("position")),
        ("generation", of("generation")),
        ("parked", of("parked")),
        ("wakes", of("wakes").map(|tick| format!("at tick {tick}"))),
        ("quarantined", of("quarantine")),
        ("game version", of("game_version")),
        ("unreadable", of("unreadable")),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<24} {}", value?)));
    let components = items(&entity["components"]).iter().map(|component| {
        format!(
            "  {:<22} {:<8} {}",
            plain(&component["name"]),
            plain(&component["persistence"]),
            component["fields"]
        )
    });
    let mail = items(&entity["mail"]).iter().map(|mail| format!("  {}", letter(mail)));
    let more = (entity["more_mail"] == true).then(|| "  and more".to_owned());
    let section = |title: &str, lines: Vec<String>| {
        if lines.is_empty() {
            vec![format!("{title:<24} none")]
        } else {
            [vec![title.to_owned()], lines].concat()
        }
    };
    [
        facts.collect(),
        section("components", components.collect()),
        section("mail", mail.chain(more).collect()),
    ]
    .concat()
}

pub(super) fn quarantined(entity: &Value) -> String {
    let of = |name: &str| given(&entity[name]);
    let name = [&entity["account"], &entity["key"]].into_iter().find(|name| !name.is_null());
    let kind = of("kind").unwrap_or("Entity".to_owned());
    let name = name.map(|name| format!(" {name}"));
    format!("{}  {kind}{}: {}", plain(&entity["id"]), name.unwrap_or_default(), plain(&entity["quarantine"]))
}

pub(super) fn handler(handler: &Value) -> String {
    let whom = if handler["restricted"] == true { " for accounts that are new to it" } else { "" };
    format!("{} is switched off{whom}: {}", plain(&handler["name"]), plain(&handler["cause"]))
}

pub(super) fn letter(letter: &Value) -> String {
    let of = |name: &str| given(&letter[name]);
    let name = of("name").unwrap_or("A message".to_owned());
    let body = of("fields").unwrap_or_else(|| format!("(unreadable: {})", plain(&letter["unreadable"])));
    let from = plain(&letter["sender"]);
    let to = of("receiver").unwrap_or("nobody".to_owned());
    let is = |flag: &str, words: &str| (letter[flag] == true).then(|| words.to_owned());
    let fate = of("cause").or(is("waiting", "it is deferred")).or(is("returned", "it has bounced"));
    let fate = fate.map(|fate| format!(": {fate}")).unwrap_or_default();
    format!("{}  {name} {body} from {from} to {to} in tick {}{fate}", letter["id"], letter["tick"])
}

pub(super) fn list(lines: impl Iterator<Item = String>, next: &Value, if_empty: &str) -> Vec<String> {
    let more = given(next).map(|last| format!("There are more; see them with --after {last}"));
    let lines = Vec::from_iter(lines.chain(more));
    if lines.is_empty() { vec![if_empty.to_owned()] } else { lines }
}
