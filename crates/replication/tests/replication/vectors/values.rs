//! What the Rust decoder makes of bytes, as the vectors' JSON.

use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::{
    ActionId, Audience, CLAIM_LANE, Catalog, EntityId, FieldDef, Progress, Role, Shape, Tick,
};
use worldmesh_replication::snapshot::{Ack, Change, Decoder, Route, Seen};
use worldmesh_replication::wire::Upstream;

pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn from_hex(hex: &Value) -> Vec<u8> {
    let hex = hex.as_str().unwrap();
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

pub fn route_of(packet: &Value) -> Route {
    if packet["route"] == "stream" { Route::Stream } else { Route::Datagram }
}

/// The fields that `wanted` picks, by name.
fn some_fields(defs: &[FieldDef], mut words: &[u64], wanted: impl Fn(Audience) -> bool) -> Value {
    let mut fields = Map::new();
    for def in defs {
        let own = words.split_off(..def.shape.words()).unwrap();
        if wanted(def.audience) {
            fields.insert(def.name.clone(), value(&def.shape, own));
        }
    }
    fields.into()
}

pub fn fields(defs: &[FieldDef], words: &[u64]) -> Value {
    some_fields(defs, words, |_| true)
}

fn value(shape: &Shape, words: &[u64]) -> Value {
    let items = |item: &Shape, words: &[u64]| words.chunks(item.words()).map(|it| value(item, it)).collect();
    let bytes = || words[1..].iter().flat_map(|word| word.to_le_bytes()).take(words[0] as usize).collect();
    match shape {
        Shape::Bool => json!(words[0] != 0),
        Shape::Int { width: 64, signed: true } => json!((words[0] as i64).to_string()),
        Shape::Int { width: 64, .. } | Shape::Timer => json!(words[0].to_string()),
        Shape::Int { .. } | Shape::Space | Shape::Teleports => json!(words[0] as i64),
        Shape::Entity => json!(EntityId::from_bits(words[0])),
        Shape::Float { width: 64 } => json!(f64::from_bits(words[0])),
        Shape::Float { .. } | Shape::Angle => json!(f64::from(f64::from_bits(words[0]) as f32)),
        Shape::Vector { width, .. } => items(&Shape::Float { width: *width }, words),
        Shape::Position => items(&Shape::Float { width: 64 }, words),
        Shape::Quat => items(&Shape::Float { width: 32 }, words),
        Shape::Enum { variants } => json!(variants.iter().find(|it| u64::from(it.1) == words[0]).unwrap().0),
        Shape::Text { .. } => json!(String::from_utf8(bytes()).unwrap()),
        Shape::Bytes { .. } => json!(to_hex(&Vec::from_iter::<Vec<u8>>(bytes()))),
        Shape::Array { item, .. } => items(item, words),
        Shape::List { item, .. } => items(item, &words[1..][..words[0] as usize * item.words()]),
        Shape::Struct { fields: defs } => fields(defs, words),
    }
}

pub fn event(catalog: &Catalog, bytes: &[u8]) -> Value {
    let (id, words) = catalog.read_event(bytes).unwrap();
    let def = &catalog.schema().events.iter().find(|def| def.record.id == id).unwrap().record;
    json!({ "name": def.name, "fields": fields(&def.fields, &words) })
}

/// The fields of an input or an RPC, as a zone reads them.
pub fn command(catalog: &Catalog, bytes: &[u8]) -> Value {
    let (command, words) = catalog.read_action(bytes).unwrap();
    let def = match command {
        ActionId::Input(id) => catalog.schema().inputs.iter().find(|def| def.id == id).unwrap(),
        ActionId::Rpc(id) => &catalog.rpc(id).unwrap().record,
    };
    fields(&def.fields, &words)
}

pub fn ack(ack: &Ack) -> String {
    let datagram = Upstream::of(ack).encode();
    // Less the number of the first input and the count of unreliable RPCs.
    to_hex(&datagram[..datagram.len() - 2])
}

/// All that a client can tell of an entity. A component is under its own name.
fn entity(catalog: &Catalog, seen: Seen<'_>) -> Map<String, Value> {
    let layout = &catalog[seen.kind()];
    let lanes = seen.lanes();
    let own = seen.role() == Role::Autonomous;
    let Progress { session, applied } = Progress::of(lanes);
    let mut facts = Map::from_iter([
        ("kind".to_owned(), json!(layout.def().name)),
        ("own".to_owned(), json!(own)),
        ("space".to_owned(), json!(seen.space())),
        ("tick".to_owned(), json!(seen.tick())),
        ("claim".to_owned(), json!(lanes[CLAIM_LANE])),
        ("extrapolation".to_owned(), json!(layout.view(seen.role()).extrapolation(lanes))),
    ]);
    if own {
        facts.insert("progress".to_owned(), json!([session, applied]));
    }
    let view = layout.view(seen.role());
    for (index, part) in layout.parts().iter().enumerate().filter(|(index, _)| view.shows(*index, lanes)) {
        let def = part.record.def();
        let mut words = vec![0; part.record.words()];
        view.unpack(index, lanes, &mut words);
        let wanted = |audience| audience == Audience::Client || own && audience == Audience::Autonomous;
        facts.insert(def.name.clone(), some_fields(&def.fields, &words, wanted));
    }
    facts
}

/// A decoder that says what each packet did.
pub struct ReportingDecoder {
    pub decoder: Decoder,
    catalog: Arc<Catalog>,
    view: BTreeMap<EntityId, Map<String, Value>>,
}

impl ReportingDecoder {
    pub fn new(catalog: Arc<Catalog>, tick: Tick) -> Self {
        Self { decoder: Decoder::new(catalog.clone(), tick), catalog, view: BTreeMap::new() }
    }

    /// The packet's vector. Its `view` is a JSON merge patch to the view before it, one level deep in each entity.
    pub fn receive(&mut self, route: Route, packet: &[u8]) -> Value {
        let Self { decoder, catalog, view } = &mut *self;
        let mut patch = Map::new();
        let taken = decoder.receive(route, packet, |change| match change {
            Change::Left(id, _) => {
                view.remove(&id);
                patch.insert(id.to_string(), Value::Null);
            }
            Change::Entered(seen) | Change::Changed(seen) => {
                let new = entity(catalog, seen);
                let old = view.insert(seen.id(), new.clone()).unwrap_or_default();
                let gone =
                    old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
                let changed = new.clone().into_iter().filter(|(key, value)| old.get(key) != Some(value));
                patch.insert(seen.id().to_string(), changed.chain(gone).collect());
            }
        });
        let events: Vec<_> = decoder.unreliable_events().iter().map(|bytes| event(catalog, bytes)).collect();
        json!({
            "route": if route == Route::Stream { "stream" } else { "datagram" },
            "bytes": to_hex(packet),
            "taken": taken.unwrap(),
            "ack": ack(decoder.ack()),
            "events": events,
            "view": patch,
        })
    }

    /// Why the decoder refuses a datagram, which must change nothing.
    pub fn refuse(&mut self, packet: &[u8]) -> &'static str {
        let before = self.decoder.ack().clone();
        let problem =
            self.decoder.receive(Route::Datagram, packet, |change| panic!("{change:?}")).unwrap_err();
        assert_eq!(self.decoder.ack(), &before);
        problem.0
    }
}
