use super::cursor::Cursor;
use super::order::OrderRequest;
use super::session::{Call, StoreSession};
use std::time::Instant;
use tonic::{Code, Status};
use worldmesh_model::patch::{History, PatchPlan};
use worldmesh_model::prelude::*;
use worldmesh_model::{ZoneId, version_of_letter};
use worldmesh_proto::outside::v1::target::By;
use worldmesh_proto::outside::v1::{Keyed, SendRequest, Target};
use worldmesh_store::{EmittedEvent, JournalEntry, JournalPage, Location, Request, ScanItem, WorldRecord};

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, durable)]
struct Bank(u32);

#[derive(Kind, Default)]
#[net(id = 1, placeless)]
struct Guild(Bank);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable, outside)]
struct Pay {
    #[net(id = 1)]
    gold: u32,
}

fn schema() -> Schema {
    let mut schema = Schema::of(|schema| schema.kind::<Guild>());
    schema.message::<Pay>();
    Schema { keyed: vec![Guild::ID], ..schema }
}

fn world(epoch: u64) -> WorldRecord {
    WorldRecord { id: 7, epoch, created_unix_us: 0, schema: schema().to_json(), history: String::new() }
}

fn smiths() -> By {
    By::Keyed(Keyed { kind: "Guild".into(), key: "smiths".into() })
}

fn request(key: &str, by: By, name: &str, fields: &str) -> OrderRequest {
    let idempotency_key = key.into();
    let target = Some(Target { by: Some(by) });
    OrderRequest::new(SendRequest {
        idempotency_key,
        target,
        name: name.into(),
        fields_json: fields.into(),
        ..SendRequest::default()
    })
    .unwrap()
}

fn fingerprint(by: By, name: &str, fields: &str) -> u64 {
    request("any", by, name, fields).to_probe(0).fingerprint
}

/// Stores hold these, so a build that computed others would take every retry for a conflict.
#[test]
fn fingerprints_never_change() {
    let fields = r#"{"b": 7, "a": [null, true, -2, 0.5, "é"]}"#;
    let found = [By::Id(1), By::Account("ada".into()), smiths()].map(|by| fingerprint(by, "Pay", fields));
    assert_eq!(found, [0x41eb_8c07_e5fb_6419, 0x2b73_cd1b_f3dc_da8b, 0xfa02_818c_9244_3380]);
}

#[test]
fn a_fingerprint_follows_the_meaning_of_a_request_and_not_its_spelling() {
    let first = fingerprint(By::Id(1), "Pay", r#"{"a":"x","b":[1]}"#);
    assert_eq!(first, fingerprint(By::Id(1), "Pay", r#" { "b": [ 1 ], "a": "\u0078" } "#));
    for (id, name, fields) in [
        (2, "Pay", r#"{"a":"x","b":[1]}"#),
        (1, "Tip", r#"{"a":"x","b":[1]}"#),
        (1, "Pay", r#"{"a":"x","b":[2]}"#),
        (1, "Pay", r#"{"b":"x","a":[1]}"#),
    ] {
        assert_ne!(first, fingerprint(By::Id(id), name, fields));
    }
}

fn run<T>(
    session: &mut StoreSession,
    work: impl FnOnce(&mut Call<'_>) -> Result<T, Status>,
) -> Result<T, Code> {
    session.begin_call(Instant::now()).and_then(|mut call| work(&mut call)).map_err(|status| status.code())
}

#[test]
fn a_patch_holds_from_the_next_call_and_a_retry_from_before_it_is_still_a_repeat() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Location::sqlite(folder.path().join("world.db")).open().unwrap();
    let mut store = open();
    let mut session = StoreSession::new(open(), 1);
    let mut send = |key, fields| {
        run(&mut session, |call| call.send(&request(key, smiths(), "Pay", fields), 0)).map(|sent| sent.repeat)
    };
    assert_eq!(send("first", r#"{"gold":5}"#), Err(Code::Unavailable));
    store.execute(&Request::CreateWorld(world(1), Vec::new())).unwrap();
    assert_eq!(send("first", r#"{"gold":5}"#), Ok(false));

    let mut next = Schema::from_json(&schema().to_json().replace("gold", "coins")).unwrap();
    next.settings.version = 2;
    let history = History::default().continued(schema(), &next, &PatchPlan::default()).unwrap().to_json();
    store.execute(&Request::Patch { from: schema().to_json(), schema: next.to_json(), history }).unwrap();
    assert_eq!(send("first", r#"{"gold":5}"#), Ok(true));
    assert_eq!(send("second", r#"{"gold":5}"#), Err(Code::InvalidArgument));
    assert_eq!(send("second", r#"{"coins":5}"#), Ok(false));

    let mut versions = Vec::new();
    let mut note = |record: ScanItem<'_>| {
        if let ScanItem::Mail(mail) = record {
            versions.push(version_of_letter(&mail.letter.body).unwrap());
        }
    };
    store.scan(&mut note).unwrap();
    assert_eq!(versions, [1, 2]);
    let unmade = run(&mut session, |call| call.read(&smiths())).unwrap();
    assert_eq!((&*unmade.kind, &*unmade.key, &*unmade.components_json), ("Guild", "smiths", "{}"));
    assert_eq!(unmade.game_version, None);
}

/// Entries from position `first`, each with its epoch and tick.
fn page(first: u64, entries: &[(u64, u64)], newest: u64) -> JournalPage {
    let entry = |(&(epoch, tick), position)| {
        let source = EntityId::new(ZoneId(1), 1);
        let tick = Tick(tick);
        JournalEntry {
            position,
            epoch,
            event: EmittedEvent { source, tick, name: "Won".into(), json: "{}".into() },
        }
    };
    JournalPage { entries: entries.iter().zip(first..).map(entry).collect(), newest }
}

/// The ticks of the events that `cursor` passes, once it has been text.
fn passed(cursor: &Cursor, world: &WorldRecord, page: JournalPage) -> Result<Vec<u64>, Code> {
    let response = cursor.to_string().parse::<Cursor>().unwrap().advance(world, page);
    Ok(response.map_err(|status| status.code())?.events.iter().map(|event| event.tick).collect())
}

#[test]
fn a_cursor_passes_only_what_is_known_to_follow_it() {
    let cursor = Cursor::after(&world(1), &page(5, &[(1, 50)], 5));
    let pruned = Err(Code::OutOfRange);
    let undone = Err(Code::DataLoss);
    for (what, epoch, page, outcome) in [
        ("nothing new", 1, page(5, &[(1, 50)], 5), Ok(vec![])),
        ("something new", 1, page(5, &[(1, 50), (1, 60)], 6), Ok(vec![60])),
        ("pruned up to it", 1, page(6, &[(1, 60)], 6), Ok(vec![60])),
        ("pruned past it", 1, page(7, &[(1, 70)], 7), pruned.clone()),
        ("pruned to nothing", 1, page(0, &[], 7), pruned),
        ("restored to after it, which undoes orders", 2, page(5, &[(1, 50)], 5), undone.clone()),
        ("the same, before the world is read again", 1, page(5, &[(1, 50), (2, 90)], 6), undone.clone()),
        ("restored to before it", 2, page(0, &[], 4), undone.clone()),
        ("the same, and it is given again", 2, page(5, &[(2, 50), (2, 90)], 6), undone.clone()),
        ("the same, in the same epoch", 1, page(5, &[(1, 80), (1, 90)], 6), undone.clone()),
        ("restored, and pruned up to it", 2, page(6, &[(2, 90)], 6), undone),
    ] {
        assert_eq!(passed(&cursor, &world(epoch), page), outcome, "{what}");
    }
    let other = WorldRecord { id: 8, ..world(1) };
    assert_eq!(passed(&cursor, &other, page(5, &[(1, 50)], 5)), Err(Code::FailedPrecondition));
}

#[test]
fn the_cursor_of_an_empty_journal_outlasts_neither_a_restore_nor_pruning() {
    let cursor = Cursor::after(&world(1), &JournalPage::default());
    assert_eq!(passed(&cursor, &world(2), JournalPage::default()), Err(Code::DataLoss));
    assert_eq!(passed(&cursor, &world(1), page(1, &[(1, 10)], 1)), Ok(vec![10]));
    assert_eq!(passed(&cursor, &world(1), page(2, &[(1, 20)], 2)), Err(Code::OutOfRange));
}

#[test]
fn large_events_make_a_short_response_whose_cursor_leads_to_the_rest() {
    let mut large = page(1, &[(1, 10); 9], 9);
    for entry in &mut large.entries {
        entry.event.json = "x".repeat(40 << 10);
    }
    let mut cursor = Cursor::before(&world(1), &large);
    assert_eq!((cursor.advance(&world(1), large).unwrap().events.len(), cursor.position()), (2, 2));
}

#[test]
fn a_cursor_that_was_cut_or_added_to_is_none() {
    let text = Cursor::after(&world(1), &page(5, &[(1, 50)], 5)).to_string();
    for wrong in (0..text.len()).map(|len| text[..len].to_owned()).chain([format!("{text}-0")]) {
        assert_eq!(wrong.parse::<Cursor>().unwrap_err().code(), Code::InvalidArgument, "{wrong}");
    }
}

#[test]
fn a_cursor_knows_where_it_left_a_history_that_a_second_restore_brings_back() {
    let mut cursor = Cursor::before(&world(1), &JournalPage::default());
    cursor.advance(&world(1), page(1, &[(1, 10), (1, 20), (1, 30), (1, 40)], 4)).unwrap();
    let mut cursor = cursor.rewound(&world(2), 2);
    cursor.advance(&world(2), page(2, &[(1, 20), (2, 31), (2, 41), (2, 51)], 5)).unwrap();

    let cursor: Cursor = cursor.to_string().parse().unwrap();
    let had = |journal: &[(u64, u64)]| {
        page(1, journal, 4).entries.iter().filter(|entry| cursor.has_had(&world(3), entry)).count()
    };
    assert_eq!(had(&[(1, 10), (1, 20), (1, 30), (1, 40)]), 2);
    assert_eq!(had(&[(1, 10), (1, 20), (2, 31), (3, 42)]), 3);
}

#[test]
fn a_cursor_of_the_first_release_is_still_one() {
    let text = format!("1-{:016x}-00000001-0000000000000005-0000000000000032", world(1).id);
    assert_eq!(passed(&text.parse().unwrap(), &world(1), page(5, &[(1, 50), (1, 60)], 6)), Ok(vec![60]));
}
