//! What a client sends: frames, acknowledgements, inputs and RPCs. Another client must not be harmed.

use super::game::CATALOG;
use super::kinds::*;
use super::scene::{Gateway, SCENE, START, ZONE, id};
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
    let mut gateway = Gateway::default();
    let mut viewer = Viewer::new(id(1));
    let mut scene_ticks = SCENE.iter();
    let mut tick = START;
    let mut accepted = true;
    for (tag, body) in pieces::split(input) {
        accepted &= match tag {
            DATAGRAM => Upstream::decode(&body).is_ok_and(|upstream| {
                assert_eq!(Upstream::decode(&upstream.encode()).as_ref(), Ok(&upstream));
                gateway.encoder.acknowledge(gateway.now, &mut viewer, &upstream.ack);
                upstream.inputs.iter().chain(&upstream.unreliable).all(|action| accept_action(action))
            }),
            FRAME => {
                Frame::decode(&body).inspect(|frame| assert!(Frame::decode(&frame.encode()).is_ok())).is_ok()
            }
            _ => {
                tick = tick + 1;
                if let Some(scene_tick) = scene_ticks.next() {
                    gateway.feeds.receive(ZONE, scene_tick.gateway_batch.clone(), true).unwrap();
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
fn accept_action(action: &[u8]) -> bool {
    let Ok(Ok((command, words))) = Action::decode(action).map(|action| CATALOG.read_action(action.command))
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

fn action(command: ActionId, words: &[u64]) -> Bytes {
    Action { seen: 7, target: Some(id(3)), command: &CATALOG.write_action(command, words).unwrap() }.encode()
}

fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::new(1);
    let give = Give(Pouch::any(rng), Text::truncated("é世界"), Blob::default(), [true, false]);
    let actions = [
        action(ActionId::Input(Controls::ID), &to_words(&Controls { heading: Angle(1.0), pace: 0.5 })),
        action(ActionId::Input(Steer::ID), &to_words(&Steer(rotation(rng)))),
        action(ActionId::Rpc(Configure::ID), &to_words(&Configure(Integers::any(rng), Floats::any(rng)))),
        action(ActionId::Rpc(Give::ID), &to_words(&give)),
    ];
    let unreliable = vec![action(ActionId::Rpc(Wave::ID), &[])];
    let busy = Upstream { inputs: actions.into(), unreliable, ..Upstream::of(&SCENE[0].ack) };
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
        spellings: Vec::new(),
    };
    let heard = Frame::Heard(EventNumber { generation: 2, ordinal: 300 });
    let frames = [Frame::Hello(hello), Frame::Loaded, Frame::Ready, heard];
    let acks = SCENE
        .iter()
        .flat_map(|scene_tick| [(TICK, Bytes::new()), (DATAGRAM, Upstream::of(&scene_tick.ack).encode())]);
    vec![
        pieces::join([(DATAGRAM, busy.encode())]),
        pieces::join(frames.map(|frame| (FRAME, frame.encode()))),
        pieces::join(acks),
    ]
}
