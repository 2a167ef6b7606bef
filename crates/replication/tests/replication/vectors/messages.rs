//! The vectors of all but snapshots: events, commands, the client's datagrams and frames.

use super::kinds::*;
use super::values::{self, fields, to_hex};
use bytes::Bytes;
use serde_json::{Value, json};
use worldmesh_model::prelude::*;
use worldmesh_model::{ActionId, Catalog, RecordDef, ZoneId, to_words};
use worldmesh_replication::snapshot::Ack;
use worldmesh_replication::wire::{Action, EventNumber, Events, Frame, Queued, Upstream, Zones};

fn write_event<E: Event>(catalog: &Catalog, event: E) -> Vec<u8> {
    catalog.write_event(E::ID, &to_words(&event)).unwrap()
}

fn said(catalog: &Catalog, text: &str) -> Vec<u8> {
    write_event(catalog, Said(Text::truncated(text), Mood::Angry, 100, 0.5))
}

pub fn events(catalog: &Catalog) -> Vec<Value> {
    let rng = &mut Rng::new(2);
    let mut dump =
        || write_event(catalog, Dumped(Integers::any(rng), Floats::any(rng), Containers::any(rng, 7)));
    let events = [said(catalog, "<é>"), write_event(catalog, Sparked(None, Angle(-1.0))), dump(), dump()];
    events
        .iter()
        .map(|bytes| json!({ "bytes": to_hex(bytes), "event": values::event(catalog, bytes) }))
        .collect()
}

fn command(catalog: &Catalog, command: ActionId, def: &RecordDef, words: &[u64]) -> Value {
    let bytes = catalog.write_action(command, words).unwrap();
    json!({
        "sort": if matches!(command, ActionId::Input(_)) { "input" } else { "RPC" },
        "name": def.name,
        "fields": fields(&def.fields, words),
        "bytes": to_hex(&bytes),
        "rounded": values::command(catalog, &bytes),
    })
}

fn input<I: Input>(catalog: &Catalog, input: I) -> Value {
    command(catalog, ActionId::Input(I::ID), &I::def(), &to_words(&input))
}

fn rpc<R: Rpc>(catalog: &Catalog, rpc: R) -> Value {
    command(catalog, ActionId::Rpc(R::ID), &R::def().record, &to_words(&rpc))
}

pub fn commands(catalog: &Catalog) -> Vec<Value> {
    let rng = &mut Rng::new(3);
    // Halves of a step go away from zero, and angles wrap.
    let controls = [(0.0, 0.0625), (-0.5, -0.0625), (100.0, -1.06), (std::f32::consts::TAU - 1e-4, 1.0)];
    let mut all =
        Vec::from(controls.map(|(heading, pace)| input(catalog, Controls { heading: Angle(heading), pace })));
    // Of equal parts, the last is left out.
    let ties = [Quat::from_xyzw(0.5, -0.5, 0.5, -0.5), Quat::from_xyzw(-1.005, 0.0, 0.0, 0.0)];
    all.extend(ties.into_iter().chain([rotation(rng), rotation(rng)]).map(|it| input(catalog, Steer(it))));
    all.extend((0..6).map(|_| rpc(catalog, Configure(Integers::any(rng), Floats::any(rng)))));
    let give =
        Give(Pouch::any(rng), Text::truncated("世界🌍"), [255, 0][..].try_into().unwrap(), [true, false]);
    all.extend([rpc(catalog, give), rpc(catalog, Wave)]);
    all
}

pub fn describe_upstream(upstream: &Upstream) -> Value {
    let describe = |action: &Bytes| {
        let Action { seen, target, command } = Action::decode(action).unwrap();
        json!({ "seen": seen, "target": target, "command": to_hex(command) })
    };
    json!({
        "ack": values::ack(&upstream.ack),
        "first_input": upstream.first_input,
        "inputs": upstream.inputs.iter().map(describe).collect::<Vec<_>>(),
        "unreliable_before": upstream.unreliable_before,
        "unreliable": upstream.unreliable.iter().map(describe).collect::<Vec<_>>(),
        "bytes": to_hex(&upstream.encode()),
    })
}

pub fn upstream(catalog: &Catalog, ack: &Ack) -> Vec<Value> {
    let controls = to_words(&Controls { heading: Angle(1.0), pace: 1.0 });
    let walk = catalog.write_action(ActionId::Input(Controls::ID), &controls).unwrap();
    let wave = catalog.write_action(ActionId::Rpc(Wave::ID), &[]).unwrap();
    let action =
        |seen, target, command| Action { seen, target: EntityId::from_bits(target), command }.encode();
    let inputs = vec![action(0x1234, 0, &walk), action(u16::MAX, u64::MAX, &walk)];
    let busy = Upstream { first_input: 200, inputs, ..Upstream::of(ack) };
    let unreliable = vec![action(0, 0, &wave), action(1, 1 << 40 | 5, &wave)];
    let waving = Upstream { unreliable_before: 130, unreliable, ..busy.clone() };
    [Upstream::of(&Ack::default()), busy, waving].iter().map(describe_upstream).collect()
}

pub fn describe_frame(catalog: &Catalog, frame: &Frame) -> Value {
    let number = |number: EventNumber| json!([number.generation.to_string(), number.ordinal.to_string()]);
    let (name, body) = match frame {
        Frame::Ready => ("ready", Value::Null),
        Frame::Loaded => ("loaded", Value::Null),
        Frame::Heard(heard) => ("heard", number(*heard)),
        Frame::Redirect(address) => ("redirect", json!(address)),
        Frame::Kicked(reason) => ("kicked", json!(reason)),
        Frame::Zones(zones) => ("zones", json!(zones)),
        Frame::Queued(queued) => ("queued", json!(queued)),
        Frame::Events(body) => {
            let Events { after, events } = Events::decode(body).unwrap();
            let events = events.iter().map(|(at, event)| json!([number(*at), values::event(catalog, event)]));
            ("events", json!({ "after": number(after), "events": events.collect::<Vec<_>>() }))
        }
        _ => panic!("{frame:?} has no vector"),
    };
    json!({ "type": name, "body": body, "bytes": to_hex(&frame.encode()) })
}

pub fn frames(catalog: &Catalog) -> Vec<Value> {
    let numbers =
        [(0, 1), (0, 300), (u64::MAX, 1)].map(|(generation, ordinal)| EventNumber { generation, ordinal });
    let events = numbers.into_iter().zip(["a", "b", "c"]).map(|(at, text)| (at, said(catalog, text).into()));
    let frames = [
        Frame::Ready,
        Frame::Loaded,
        Frame::Events(Events { after: EventNumber::default(), events: events.collect() }.encode()),
        Frame::Heard(numbers[2]),
        Frame::Redirect("gateway.example:7777".to_owned()),
        Frame::Redirect(String::new()),
        Frame::Kicked("<b>é</b>".to_owned()),
        Frame::Zones(Zones {
            owner: ZoneId(3),
            x: -1,
            z: 0,
            side: 2,
            cells: [3, 3, 0, 4].map(ZoneId).into(),
        }),
        Frame::Queued(Queued { position: 300.try_into().unwrap() }),
    ];
    frames.iter().map(|frame| describe_frame(catalog, frame)).collect()
}
