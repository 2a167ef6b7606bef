//! What a client sends: frames, acknowledgements, inputs and RPCs. Another client must not be harmed.

use super::game::CATALOG;
use super::kinds::*;
use super::play::{Gateway, SCENE, START, ZONE, id};
use super::{Target, pieces};
use bytes::Bytes;
use worldmesh_model::prelude::*;
use worldmesh_model::{ActionId, to_words};
use worldmesh_replication::snapshot::Viewer;
use worldmesh_replication::wire::{Action, EventNumber, Frame, Hello, PROTOCOL, Token, Upstream};

pub const TARGET: Target = Target { run, seeds };

const DATAGRAM: u8 = 0;
const FRAME: u8 = 1;
/// The gateway builds the scene's next tick.
const TICK: u8 = 2;

fn run(input: &[u8]) -> bool {
    let (mut gateway, mut viewer) = (Gateway::default(), Viewer::new(id(1)));
    let (mut turns, mut tick, mut accepted) = (SCENE.iter(), START, true);
    for (sort, body) in pieces::split(input) {
        accepted &= match sort {
            DATAGRAM => Upstream::decode(&body).is_ok_and(|upstream| {
                assert_eq!(Upstream::decode(&upstream.encode()).as_ref(), Ok(&upstream));
                gateway.encoder.acknowledge(&mut viewer, &upstream.ack);
                upstream.inputs.iter().chain(&upstream.unreliable).all(|order| take_order(order))
            }),
            FRAME => {
                Frame::decode(&body).inspect(|frame| assert!(Frame::decode(&frame.encode()).is_ok())).is_ok()
            }
            _ => {
                tick = tick + 1;
                if let Some(turn) = turns.next() {
                    gateway.feeds.receive(ZONE, turn.batches[0].clone(), true).unwrap();
                }
                assert_eq!(gateway.feeds.advance(tick), []);
                gateway.build(tick, Some(&mut viewer));
                true
            }
        };
    }
    gateway.close(tick + 1, Some(viewer));
    accepted
}

/// What reaches game code must still be allowed once it is of the game's own type.
fn take_order(order: &[u8]) -> bool {
    let Ok(Ok((command, words))) = Action::decode(order).map(|order| CATALOG.read_action(order.command))
    else {
        return false;
    };
    let typed = match command {
        ActionId::Input(Controls::ID) => to_words(&Controls::read(&words)),
        ActionId::Input(_) => to_words(&Steer::read(&words)),
        ActionId::Rpc(Configure::ID) => to_words(&Configure::read(&words)),
        ActionId::Rpc(Give::ID) => to_words(&Give::read(&words)),
        ActionId::Rpc(_) => to_words(&Wave::read(&words)),
    };
    CATALOG.write_action(command, &typed).unwrap();
    true
}

fn order(command: ActionId, words: &[u64]) -> Bytes {
    Action { seen: 7, target: Some(id(3)), command: &CATALOG.write_action(command, words).unwrap() }.encode()
}

fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::new(1);
    let give = Give(Pouch::any(rng), Text::truncated("é世界"), Blob::default(), [true, false]);
    let orders = [
        order(ActionId::Input(Controls::ID), &to_words(&Controls { heading: Angle(1.0), pace: 0.5 })),
        order(ActionId::Input(Steer::ID), &to_words(&Steer(rotation(rng)))),
        order(ActionId::Rpc(Configure::ID), &to_words(&Configure(Integers::any(rng), Floats::any(rng)))),
        order(ActionId::Rpc(Give::ID), &to_words(&give)),
    ];
    let unreliable = vec![order(ActionId::Rpc(Wave::ID), &[])];
    let busy = Upstream { inputs: orders.into(), unreliable, ..Upstream::of(&SCENE[0].ack) };
    let hello = Hello {
        protocol: PROTOCOL,
        account: "ada".to_owned(),
        token: Some(Token("a.b.c".to_owned())),
        nonce: 7,
        attempt: 1,
        resume: true,
        epoch: 1,
        last_sent: 3,
        loading: true,
        zones: true,
    };
    let heard = Frame::Heard(EventNumber { generation: 2, ordinal: 300 });
    let frames = [Frame::Hello(hello), Frame::Loaded, Frame::Ready, heard];
    let acks =
        SCENE.iter().flat_map(|turn| [(TICK, Bytes::new()), (DATAGRAM, Upstream::of(&turn.ack).encode())]);
    vec![
        pieces::join([(DATAGRAM, busy.encode())]),
        pieces::join(frames.map(|frame| (FRAME, frame.encode()))),
        pieces::join(acks),
    ]
}
