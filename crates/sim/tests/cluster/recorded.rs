//! A client's whole exchange with a gateway, in protocol 2. Every build that speaks it must understand both sides.
//!
//! It has loading, a welcome, entries, deltas, a leave, an oversize record, a lost datagram, inputs, RPCs and events of
//! each sort, a resume and a kick. **Never record it again.** For a new protocol, replace it:
//! `RECORD_EXCHANGE=/full/path cargo test --test cluster the_same_exchange`.

mod game;
mod servers;

use bytes::Bytes;
use game::*;
use servers::Servers;
use std::time::Duration;
use worldmesh_client::{Close, Error};
use worldmesh_gateway::{ClientEvent, Output};
use worldmesh_model::prelude::*;
use worldmesh_replication::wire::{EventNumber, Frame};

const RECORDING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/recorded/protocol_2.txt");
const TICK: Duration = Duration::from_millis(34);

#[derive(Clone)]
enum Line {
    /// The client drops any connection that it has, and opens another.
    Connect,
    Sent {
        by_client: bool,
        is_frame: bool,
        bytes: Bytes,
    },
}

impl Line {
    fn read(text: &str) -> Self {
        let [sender, sort, hex] = text.split(' ').collect::<Vec<_>>()[..] else { return Self::Connect };
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        Self::Sent { by_client: sender == "client", is_frame: sort == "frame", bytes: bytes.collect() }
    }

    fn write(&self) -> String {
        let Self::Sent { by_client, is_frame, bytes } = self else { return "connect\n".to_owned() };
        let sender = if *by_client { "client" } else { "gateway" };
        format!("{sender} {} {bytes:x}\n", if *is_frame { "frame" } else { "datagram" })
    }
}

fn recorded() -> Vec<Line> {
    std::fs::read_to_string(RECORDING).unwrap().lines().map(Line::read).collect()
}

fn event(is_frame: bool, bytes: Bytes) -> ClientEvent {
    if is_frame { ClientEvent::Frame(bytes) } else { ClientEvent::Datagram(bytes) }
}

#[track_caller]
fn assert_visited((place, diary): (Place, Diary)) {
    assert_eq!(place.position.0, DVec3::new(9.5, 0.0, 5.0));
    assert_eq!(place.yaw.0, std::f32::consts::FRAC_PI_2);
    assert_eq!((&*diary.name, &diary.steps[..], diary.waves), ("Ada Løve", &Vec::from_iter(0..24)[..], 1));
}

#[track_caller]
fn assert_saw_it_all(Player { client, cart, events, ending, .. }: &Player) {
    assert_eq!(ending, &Some(Error::Kicked("Not in the museum.".to_owned())));
    let avatar = client.avatar().unwrap();
    assert_visited((*avatar.get().unwrap(), *avatar.get().unwrap()));
    assert_eq!(events, &["greeted as Ada Løve", "waved back -300"]);
    let statue = client.entities().find(|seen| seen.is::<Statue>()).unwrap();
    assert_eq!(statue.position(), DVec3::new(-7.25, 1.5, 30.0));
    assert_eq!(*statue.get::<Inscription>().unwrap().0, inscription());
    assert_eq!(statue.constant::<Weight>().unwrap().0, 812.5);
    assert_eq!((cart.first(), cart.last()), (Some(&Some(10.0)), Some(&None)));
}

/// Plays the client's side. Each frame is given time to take effect, so the servers' own pace is free to change.
/// Returns the frames and closes that they answer with.
fn replay_to(servers: &mut Servers, first_connection: u64, lines: Vec<Line>) -> (Vec<Frame>, Vec<Close>) {
    let mut connection = first_connection;
    let mut outputs = Vec::new();
    for line in lines {
        match line {
            Line::Connect => {
                servers.client(connection, ClientEvent::Gone);
                connection += 1;
                servers.client(connection, ClientEvent::Connected);
            }
            Line::Sent { by_client: true, is_frame, bytes } => {
                servers.client(connection, event(is_frame, bytes));
                outputs.extend(servers.run_for(if is_frame { 20 * TICK } else { TICK }));
            }
            Line::Sent { .. } => {}
        }
    }
    let mut frames = Vec::new();
    let mut closes = Vec::new();
    for output in outputs.into_iter().chain(servers.run_for(Duration::from_secs(4))) {
        match output {
            Output::Frame(_, frame) => frames.push(Frame::decode(&frame).unwrap()),
            Output::Close(_, reason) => closes.push(reason),
            _ => {}
        }
    }
    (frames, closes)
}

#[test]
fn the_servers_obey_the_recorded_client() {
    let mut servers = Servers::ready();
    let (frames, closes) = replay_to(&mut servers, 0, recorded());
    assert_visited(servers.visitor.unwrap());
    assert_eq!(closes, [Close::Kicked]);
    assert_eq!(frames.last(), Some(&Frame::Kicked("Not in the museum.".to_owned())));

    let heard = recorded().into_iter().filter_map(|line| match line {
        Line::Sent { by_client: true, is_frame: true, bytes } => match Frame::decode(&bytes).unwrap() {
            Frame::Heard(number) => Some(number),
            _ => None,
        },
        _ => None,
    });
    assert_eq!(heard.max(), Some(EventNumber { generation: 2, ordinal: 1 }));
}

#[test]
fn the_client_understands_the_recorded_gateway() {
    let mut player = Player::new();
    for line in recorded() {
        match line {
            Line::Connect => player.client.resume(),
            Line::Sent { by_client: false, is_frame, bytes } => player.receive(is_frame, &bytes),
            Line::Sent { .. } => {}
        }
    }
    assert_saw_it_all(&player);
    // One sample was lost.
    assert_eq!(
        player.cart.iter().flatten().copied().collect::<Vec<_>>(),
        [10.0, 10.5, 11.0, 12.0, 12.5, 13.0]
    );
}

#[test]
fn a_damaged_client_harms_no_server() {
    let mut servers = Servers::ready();
    let mut rng = Rng::new(1);
    let mut closes = Vec::new();
    for visit in 0..20 {
        let mut lines = recorded();
        for line in &mut lines {
            if let Line::Sent { by_client: true, is_frame: false, bytes } = line
                && rng.chance(0.2)
            {
                let mut damaged = bytes.to_vec();
                damaged[rng.below(bytes.len() as u64) as usize] ^= 1 << rng.below(8);
                *bytes = damaged.into();
            }
        }
        // Another client logs in before each, or its hello would count as a late one.
        let bytes = Bytes::from_static(b"\x01{\"protocol\":2,\"account\":\"ada\"}");
        let hello = Line::Sent { by_client: true, is_frame: true, bytes };
        let (frames, closed) =
            replay_to(&mut servers, 10 * visit, [vec![Line::Connect, hello], lines].concat());
        assert!(matches!(frames[0], Frame::Welcome(_)));
        closes.extend(closed);
    }
    assert!(closes.contains(&Close::Protocol) && closes.contains(&Close::Kicked), "{closes:?}");
}

/// Today's client against today's servers. It loses a datagram while the cart rolls, and a connection.
#[test]
fn the_same_exchange_works_between_the_current_client_and_servers() {
    let mut servers = Servers::ready();
    let mut player = Player::new();
    let mut lines = vec![Line::Connect];
    let mut connection = 1;
    let mut has_lost_one = false;
    servers.client(connection, ClientEvent::Connected);
    for _ in 0..300 {
        if player.steps == 18 && connection == 1 {
            servers.client(connection, ClientEvent::Gone);
            connection += 1;
            servers.client(connection, ClientEvent::Connected);
            player.client.resume();
            lines.push(Line::Connect);
        }
        let frames =
            Vec::from_iter(std::iter::from_fn(|| player.client.poll_frame()).map(|frame| (true, frame)));
        for (is_frame, bytes) in frames.into_iter().chain(player.client.poll_datagram().map(|it| (false, it)))
        {
            lines.push(Line::Sent { by_client: true, is_frame, bytes: bytes.clone() });
            servers.client(connection, event(is_frame, bytes));
        }
        for output in servers.run_for(TICK) {
            let (is_frame, bytes) = match output {
                Output::Frame(_, frame) => (true, frame),
                Output::Datagram(..) if !has_lost_one && player.cart.last() == Some(&Some(11.0)) => {
                    has_lost_one = true;
                    continue;
                }
                Output::Datagram(_, datagram) => (false, datagram),
                _ => continue,
            };
            player.receive(is_frame, &bytes);
            lines.push(Line::Sent { by_client: false, is_frame, bytes });
        }
        if player.ending.is_some() {
            break;
        }
    }
    assert_saw_it_all(&player);
    assert_visited(servers.visitor.unwrap());
    if let Some(path) = std::env::var_os("RECORD_EXCHANGE") {
        std::fs::write(path, lines.iter().map(Line::write).collect::<String>()).unwrap();
    }
}
