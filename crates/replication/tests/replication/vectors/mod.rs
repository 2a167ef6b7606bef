//! The protocol's test vectors, in `tests/vectors`, which every client's decoder must pass. docs/reference/protocol.md describes
//! them. Run these tests with `WRITE_VECTORS=1` to write them afresh.

use worldmesh_test_support::kinds;
mod malformed;
mod messages;
mod pipeline;
mod scenes;
mod travel;
mod values;

use bytes::Bytes;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;
use values::{ReportingDecoder, from_hex};
use worldmesh_model::{Catalog, Schema, Tick};
use worldmesh_replication::wire::{Frame, Upstream};

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "vectors", name].iter().collect()
}

/// One line for each item of each list, so that a change is easy to review.
fn to_text(vectors: &Value) -> String {
    let sections = vectors.as_object().unwrap().iter().map(|(name, section)| match section.as_array() {
        Some(items) => {
            let lines: Vec<_> = items.iter().map(|item| format!("    {item}")).collect();
            format!("  \"{name}\": [\n{}\n  ]", lines.join(",\n"))
        }
        None => format!("  \"{name}\": {section}"),
    });
    format!("{{\n{}\n}}\n", sections.collect::<Vec<_>>().join(",\n"))
}

/// The file, which must be what the server's code makes today.
fn current(name: &str, made: &Value) -> (Value, Arc<Catalog>) {
    if std::env::var_os("WRITE_VECTORS").is_some() {
        std::fs::write(path(name), to_text(made)).unwrap();
    }
    let text = std::fs::read_to_string(path(name)).unwrap();
    assert!(text == to_text(made), "{name} is stale; run this test with WRITE_VECTORS=1");
    let vectors: Value = serde_json::from_str(&text).unwrap();
    let catalog = Catalog::new(Schema::from_json(&vectors["schema"].to_string()).unwrap()).unwrap();
    (vectors, Arc::new(catalog))
}

fn items<'a>(vectors: &'a Value, section: &str) -> &'a [Value] {
    vectors[section].as_array().filter(|items| !items.is_empty()).unwrap()
}

fn reporter(vectors: &Value, catalog: &Arc<Catalog>) -> ReportingDecoder {
    ReportingDecoder::new(catalog.clone(), Tick(vectors["tick"].as_u64().unwrap()))
}

#[test]
fn the_decoder_passes_the_vectors() {
    let (vectors, catalog) = current("protocol.json", &scenes::protocol());
    let mut reporter = reporter(&vectors, &catalog);
    for packet in items(&vectors, "packets") {
        assert_eq!(&reporter.receive(values::route_of(packet), &from_hex(&packet["bytes"])), packet);
    }
    for packet in items(&vectors, "malformed_packets") {
        assert_eq!(json!(reporter.refuse(&from_hex(&packet["bytes"]))), packet["problem"]);
    }
    for event in items(&vectors, "events") {
        assert_eq!(values::event(&catalog, &from_hex(&event["bytes"])), event["event"]);
    }
    for event in items(&vectors, "malformed_events") {
        assert!(catalog.read_event(&from_hex(&event["bytes"])).is_err(), "{event}");
    }
    for command in items(&vectors, "commands") {
        assert_eq!(values::command(&catalog, &from_hex(&command["bytes"])), command["rounded"]);
    }
    for datagram in items(&vectors, "upstream") {
        let upstream = Upstream::decode(&Bytes::from(from_hex(&datagram["bytes"]))).unwrap();
        assert_eq!(&messages::describe_upstream(&upstream), datagram);
    }
    for frame in items(&vectors, "frames") {
        let decoded = Frame::decode(&Bytes::from(from_hex(&frame["bytes"]))).unwrap();
        assert_eq!(&messages::describe_frame(&catalog, &decoded), frame);
    }
    for frame in items(&vectors, "malformed_frames") {
        assert!(Frame::decode(&Bytes::from(from_hex(&frame["bytes"]))).is_err(), "{frame}");
    }
}

#[test]
fn the_decoder_follows_the_crowd() {
    let (vectors, catalog) = current("crowd.json", &scenes::crowd());
    let mut reporter = reporter(&vectors, &catalog);
    for packet in items(&vectors, "ticks").iter().flat_map(|tick| tick.as_array().unwrap()) {
        reporter.receive(worldmesh_replication::snapshot::Route::Datagram, &from_hex(packet));
    }
    let lanes = reporter.decoder.entities().flat_map(|seen| seen.lanes());
    assert_eq!(json!(lanes.fold(0u32, |sum, lane| sum.wrapping_add(*lane))), vectors["sum_of_lanes"]);
}
