use super::*;
use worldmesh_model::patch::{History, PatchPlan};
use worldmesh_model::prelude::*;
use worldmesh_model::{Blob, Cell, Generation, KindId, SessionNumber, ZoneId, to_words};
use worldmesh_store::{Letter, MailId, Row};

#[derive(Field, Clone, Copy, Default)]
enum Mood {
    #[default]
    Calm = 0,
    Cross = 7,
}

#[derive(Field, Clone, Copy, Default)]
struct Stack {
    #[net(id = 1)]
    count: i16,
    #[net(id = 2)]
    from: Option<EntityId>,
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1)]
struct Place {
    #[net(id = 1)]
    at: Position,
}

/// Zero is not allowed, and no row holds a value for it.
#[derive(Component, Clone, Copy)]
#[net(id = 2, transient)]
struct Pace(#[net(min = 1, max = 9)] u8);

impl Default for Pace {
    fn default() -> Self {
        Self(1)
    }
}

#[derive(Component, Clone, Copy, Default)]
#[net(id = 3, durable)]
struct Bag {
    #[net(id = 1)]
    stacks: List<Stack, 4>,
    #[net(id = 2)]
    label: Text<16>,
    #[net(id = 3)]
    mood: Mood,
    #[net(id = 4)]
    large: u64,
    #[net(id = 5)]
    flags: [bool; 2],
    #[net(id = 6)]
    seal: Blob<4>,
}

#[derive(Kind, Default)]
#[net(id = 1)]
struct Pedlar(Place, Pace, Bag);

#[derive(Message, Clone, Copy)]
#[net(id = 4, durable)]
struct Pay(#[net(id = 1)] u32);

fn first_schema() -> Schema {
    let mut schema = Schema::of(|schema| schema.kind::<Pedlar>());
    schema.message::<Pay>();
    Schema { keyed: vec![Pedlar::ID], ..schema }
}

/// Of a world that was patched from [`first_schema`] to one that has other names.
fn patched() -> RowDecoder {
    let renamed = first_schema().to_json().replace("Bag", "Sack").replace("Pay", "Tip");
    let mut next = Schema::from_json(&renamed).unwrap();
    next.settings.version = 2;
    let history = History::default().continued(first_schema(), &next, &PatchPlan::default()).unwrap();
    let schema = next.to_json();
    let history = history.to_json();
    RowDecoder::of(&WorldRecord { id: 1, epoch: 1, created_unix_us: 0, schema, history }).unwrap()
}

fn described(kind: KindId, state: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Value {
    let catalog = Catalog::new(first_schema()).unwrap();
    let id = EntityId::new(ZoneId(1), 2);
    let mut bag = Bag::default();
    bag.stacks.push(Stack { count: -3, from: Some(id) }).unwrap();
    bag.label = Text::truncated("<b>é");
    bag.mood = Mood::Cross;
    bag.large = u64::MAX;
    bag.flags = [false, true];
    bag.seal = Blob::try_from(&[0, 0xab][..]).unwrap();
    let words = [to_words(&Place { at: Position::new(1.5, 0.0, -70.0) }), to_words(&Pace(5)), to_words(&bag)]
        .concat();
    let state = state(catalog[Pedlar::ID].write_tagged(&words, false));
    let generation = Generation(4);
    let cell = Cell::default();
    let no_session = SessionNumber(0);
    let row = Row {
        id,
        kind,
        generation,
        cell,
        seed: 0,
        session: no_session,
        last_input: 0,
        state,
        client: Vec::new(),
    };

    let stored = StoredRow {
        row,
        owner: None,
        parked: true,
        key: None,
        login: no_session,
        since: no_session,
        quarantine: None,
        wakes: None,
    };
    patched().entity(&stored)
}

#[test]
fn stored_fields_are_decoded_and_transient_ones_left_out() {
    let entity = described(Pedlar::ID, |state| state);
    let bag = json!({
        "stacks": [{ "count": -3, "from": "1099511627778" }],
        "label": "<b>é",
        "mood": "Cross",
        "large": "18446744073709551615",
        "flags": [false, true],
        "seal": "00ab",
    });
    assert_eq!(
        entity["components"],
        json!([
            { "name": "Place", "persistence": "loose", "fields": { "at": [1.5, 0.0, -70.0] } },
            { "name": "Bag", "persistence": "durable", "fields": bag },
        ])
    );
    assert_eq!(json!([entity["kind"], entity["position"]]), json!(["Pedlar", [1.5, 0.0, -70.0]]));
}

#[test]
fn a_row_that_is_empty_or_unreadable_is_still_described() {
    let cut = described(Pedlar::ID, |state| state[..state.len() - 1].to_vec());
    let unknown = described(KindId(9), |state| state);
    let empty = described(KindId(0), |_| Vec::new());
    assert!(cut["unreadable"].is_string() && empty["unreadable"].is_null());
    assert_eq!(unknown["unreadable"], "the schema has no kind 9");
    for entity in [cut, unknown, empty] {
        assert_eq!(
            json!([entity["components"], entity["position"], entity["generation"]]),
            json!([[], null, 4])
        );
    }
}

#[test]
fn a_row_is_described_in_the_terms_of_the_version_that_wrote_it() {
    let written_by = |version| {
        let entity = described(Pedlar::ID, |state| [&[state[0], version], &state[2..]].concat());
        json!([entity["game_version"], entity["components"][1]["name"], entity["unreadable"]])
    };
    assert_eq!(written_by(1), json!([1, "Bag", null]));
    assert_eq!(written_by(2), json!([2, "Sack", null]));
    assert_eq!(written_by(3), json!([3, null, "the world has never had version 3 of the game"]));
}

#[test]
fn a_letter_is_described_by_its_version_and_a_bounce_keeps_its_receiver() {
    let mut decoder = patched();
    let receiver = EntityId::new(ZoneId(0), 5);
    let sender = EntityId::OUTSIDE;
    let [old, new] = [&Catalog::new(first_schema()).unwrap(), decoder.catalog()]
        .map(|catalog| catalog.write_letter(Pay::ID, &to_words(&Pay(9))).unwrap());
    let mut described = |message, body| {
        let letter = Letter {
            sender,
            seed: 0,
            tick: Tick(3),
            ordinal: 0,
            message,
            body,
            order_key: None,
            caller: None,
        };
        let mail = Mail {
            id: MailId(1),
            to: sender,
            returned: true,
            returned_by: Some(receiver),
            posted: Tick(4),
            letter,
            reason: None,
            waiting: false,
        };
        let letter = decoder.letter(&mail);
        assert_eq!(json!([letter["sender"], letter["receiver"]]), json!(["outside", "5"]));
        json!([letter["name"], letter["fields"], letter["unreadable"]])
    };
    assert_eq!(described(Pay::ID, old.clone()), json!(["Pay", { "0": 9 }, null]));
    assert_eq!(described(Pay::ID, new), json!(["Tip", { "0": 9 }, null]));
    assert_eq!(described(8, old), json!([null, null, "the schema has no message 8"]));
}

#[test]
fn a_query_is_tried_as_an_id_or_a_key_if_it_can_be_one_and_then_as_an_account() {
    let decoder = patched();
    let id = EntityId::new(ZoneId(3), 17);
    let account = |name: &str| Request::ReadKeyed(format!("account:{name}"));
    for query in [id.to_string(), format!("{id:?}")] {
        assert_eq!(decoder.reads(&query), [Request::ReadRow(id), account(&query)]);
    }
    for query in ["ada", "0", "e3.0", "e16777216.1", "e1.1099511627776", "", "Tinker:jo"] {
        assert_eq!(decoder.reads(query), [account(query)]);
    }
    assert_eq!(decoder.reads("Pedlar:a:b"), [Request::ReadKeyed("1:a:b".to_owned()), account("Pedlar:a:b")]);
    assert_eq!(decoder.reads("account:17"), [account("17")]);
}
