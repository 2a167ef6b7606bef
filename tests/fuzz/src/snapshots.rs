//! What a gateway sends. An input that starts with a packet goes to a bare decoder, which is quick, and any other to a
//! whole client, which predicts and shows a scene.

use super::game::{CATALOG, read_components};
use super::kinds::*;
use super::scene::{SCENE, START, id};
use super::{Target, pieces};
use bytes::Bytes;
use std::sync::LazyLock;
use std::time::Duration;
use worldmesh_client::{Change, Client, Scene};
use worldmesh_model::prelude::*;
use worldmesh_model::{SessionNumber, to_words};
use worldmesh_replication::snapshot::{Decoder, Route};
use worldmesh_replication::wire::{EventNumber, Events, Frame, Welcome};

pub const TARGET: Target = Target { run, seeds };

pub const DATAGRAM: u8 = 0;
const OVERSIZE: u8 = 1;
pub const FRAME: u8 = 2;
/// The client connects afresh, and gets a valid welcome.
pub const WELCOME: u8 = 3;

pub fn welcome(tick: Tick) -> Bytes {
    let schema = CATALOG.schema().clone();
    Frame::Welcome(Welcome { schema, avatar: id(1), session: SessionNumber(1), tick, epoch: 1 }.into())
        .encode()
}

fn run(input: &[u8]) -> bool {
    if matches!(input.first(), Some(&(DATAGRAM | OVERSIZE))) { decode(input) } else { play(input) }
}

fn decode(input: &[u8]) -> bool {
    let mut view = Decoder::new(CATALOG.clone(), START);
    let mut accepted = true;
    for (tag, packet) in pieces::split(input) {
        let route = if tag == OVERSIZE { Route::Stream } else { Route::Datagram };
        let mut reports = 0;
        let before = (view.tick(), view.ack().clone());
        let outcome = view.receive(route, &packet, |change| {
            reports += 1;
            if let Change::Entered(seen) | Change::Changed(seen) = change {
                read_components!(seen);
            }
        });
        if outcome != Ok(true) {
            assert_eq!(((view.tick(), view.ack().clone()), reports), (before, 0));
            accepted = false;
        }
        accepted &= view.unreliable_events().iter().all(|event| CATALOG.read_event(event).is_ok());
    }
    accepted
}

fn play(input: &[u8]) -> bool {
    static VALID: LazyLock<Bytes> = LazyLock::new(|| welcome(START));
    let mut client = Client::new(CATALOG.schema().clone(), "ada").unwrap();
    let mut scene = Scene::default();
    client.predict::<Walker, Motion, Controls>(|motion, controls| motion.yaw = controls.heading).unwrap();
    client.predict::<Drone, Flight, Steer>(|flight, steer| flight.rotation = steer.0).unwrap();
    scene.on_change::<Motion>(|_: &mut (), _, _, _| {});
    let mut accepted = true;
    for ((tag, body), frames) in pieces::split(input).zip(0..) {
        let observe = |change: Change<'_>| scene.observe(change);
        let outcome = match tag {
            DATAGRAM => client.handle_datagram(&body, observe),
            OVERSIZE => client.handle_frame(&Frame::Oversize(body).encode(), observe),
            FRAME => client.handle_frame(&body, observe),
            _ => {
                client.resume();
                client.handle_frame(&VALID, observe)
            }
        };
        accepted &= outcome.is_ok();
        client.update(Duration::from_millis(33) * frames);
        _ = client.send_input(&Controls { heading: Angle(frames as f32), pace: 1.0 });
        for entity in client.controlled().filter_map(|seen| seen.controlled()).collect::<Vec<_>>() {
            _ = client.send_input_to(entity, &Steer(Quat::IDENTITY));
            std::hint::black_box((client.predicted::<Flight>(entity), client.predicted::<Motion>(entity)));
        }
        scene.update(&mut client, &mut ());
        for shown in scene.entities() {
            std::hint::black_box(shown.position());
            read_components!(shown);
        }
        while let Some(event) = client.poll_event() {
            std::hint::black_box((event.get::<Said>(), event.get::<Sparked>(), event.get::<Dumped>()));
        }
        while client.poll_frame().or_else(|| client.poll_datagram()).is_some() {}
    }
    accepted
}

fn seeds() -> Vec<Vec<u8>> {
    let packets = || {
        let tag = |route: Route| if route == Route::Stream { OVERSIZE } else { DATAGRAM };
        SCENE
            .iter()
            .flat_map(|scene_tick| &scene_tick.packets)
            .map(move |(route, packet)| (tag(*route), packet.clone()))
    };
    let rng = &mut Rng::new(1);
    let events = [
        (Said::ID, to_words(&Said(Text::truncated("é"), Mood::Angry, 100, 0.5))),
        (Dumped::ID, to_words(&Dumped(Integers::any(rng), Floats::any(rng), Containers::any(rng, 7)))),
    ];
    let events = events.iter().zip(1..).map(|((event, words), ordinal)| {
        (EventNumber { generation: 2, ordinal }, CATALOG.write_event(*event, words).unwrap().into())
    });
    let events = Frame::Events(Events { events: events.collect(), ..Events::default() }.encode()).encode();
    let session = || [(WELCOME, Bytes::new())].into_iter().chain(packets());
    vec![
        pieces::join(packets().take(3)),
        pieces::join(packets()),
        pieces::join(session().chain([(FRAME, events)])),
        pieces::join(session().take(6).chain(session().take(6))),
        pieces::join([(FRAME, welcome(START))].into_iter().chain(packets().take(4))),
    ]
}
