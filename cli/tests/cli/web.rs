//! What a gateway offers to browsers, tried without one: files, WebSocket and WebTransport.

use crate::cluster::{Cluster, TestWorld};
use crate::network::{block_on, http_get, http_status};
use crate::process::eventually;
use futures_util::{SinkExt, StreamExt};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::{Bytes, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use web_transport_quinn::{ClientBuilder, ClientError, Session, SessionError, WebTransportError};
use worldmesh::client::{Client, Close};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Ask, Purse, declare};
use worldmesh_replication::wire::{Frame, MAX_CLIENT_FRAME, PROTOCOL, Zones};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

fn body(response: &str) -> &str {
    response.split_once("\r\n\r\n").unwrap().1
}

fn hello(protocol: u32, account: &str) -> Message {
    Message::binary(format!(
        "\x01{}",
        serde_json::json!({ "protocol": protocol, "account": account, "zones": true })
    ))
}

async fn open(gateway: &str) -> Socket {
    tokio_tungstenite::connect_async(format!("ws://{gateway}/play")).await.unwrap().0
}

async fn reason_for_close(mut socket: Socket) -> Option<Close> {
    loop {
        if let Message::Close(close) = socket.next().await.unwrap().unwrap() {
            return Close::from_code(u64::from(u16::from(close.unwrap().code)) - 4000);
        }
    }
}

fn asking(client: &Client) -> Option<u16> {
    client.avatar().and_then(|avatar| avatar.get::<Purse>()).map(|purse| purse.asking)
}

/// Joins, and has an RPC applied, which takes frames and datagrams in both directions.
async fn play_by_websocket(gateway: &str, account: &str) -> Socket {
    let mut client = Client::new(Schema::of(declare), account).unwrap();
    let mut socket = open(gateway).await;
    while asking(&client) != Some(7) {
        if client.avatar().is_some() && client.unapplied_inputs() == 0 {
            client.call(&Ask(7)).unwrap();
        }
        while let Some(frame) = client.poll_frame() {
            socket.send(Message::Binary(frame)).await.unwrap();
        }
        if let Some(datagram) = client.poll_datagram() {
            socket.send(Message::binary([&[0], &datagram[..]].concat())).await.unwrap();
        }
        match socket.next().await.unwrap().unwrap() {
            Message::Binary(message) if message[0] == 0 => {
                client.handle_datagram(&message[1..], |_| {}).unwrap()
            }
            Message::Binary(frame) => client.handle_frame(&frame, |_| {}).unwrap(),
            other => assert!(other.is_ping(), "{other:?}"),
        }
    }
    socket
}

async fn open_session(gateway: &str, path: &str, hashes: Vec<Vec<u8>>) -> Result<Session, ClientError> {
    let url = url::Url::parse(&format!("https://{gateway}{path}")).unwrap();
    ClientBuilder::new().with_server_certificate_hashes(hashes)?.connect(url).await
}

fn published_hashes(gateway: &str) -> Vec<Vec<u8>> {
    let response = http_get(gateway, "/certificate");
    assert!(response.contains("access-control-allow-origin: *"), "{response}");
    let listed: Value = serde_json::from_str(body(&response)).unwrap();
    let bytes = |hex: &str| (0..32).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap()).collect();
    listed["sha256"].as_array().unwrap().iter().map(|hex| bytes(hex.as_str().unwrap())).collect()
}

/// Says hello, and waits for the welcome.
async fn log_in(session: &Session, account: &str) -> impl Sized + use<> {
    let (mut writer, mut reader) = session.open_bi().await.unwrap();
    let hello = hello(PROTOCOL, account).into_data();
    writer.write_u32(hello.len() as u32).await.unwrap();
    writer.write_all(&hello).await.unwrap();
    loop {
        let mut frame = vec![0; reader.read_u32().await.unwrap() as usize];
        reader.read_exact(&mut frame).await.unwrap();
        match Frame::decode(&frame.into()).unwrap() {
            Frame::Queued(_) => {}
            Frame::Welcome(_) => break,
            other => panic!("{other:?} came before the welcome"),
        }
    }
    writer.write_all(&[0, 0, 0, 1, 3]).await.unwrap();
    session.read_datagram().await.unwrap();
    (writer, reader)
}

#[test]
fn the_page_comes_from_the_zones_and_outlasts_them() {
    let site = TestWorld::new();
    let _orchestrator = site.orchestrator();
    let gateway = site.gateway();
    let address = gateway.process.announced("the gateway is at ");
    assert_eq!(http_status(&address, "/"), 503);
    let zone = site.zone();
    eventually("the page", || (http_status(&address, "/") == 200).then_some(()).ok_or(String::new()));
    zone.terminate();

    let page = http_get(&address, "/?name=ada");
    let library = http_get(&address, "/worldmesh/index.js");
    assert_eq!(body(&page), include_str!("../../../examples/frontier/server/page/index.html"));
    assert!(page.contains("content-type: text/html; charset=utf-8"), "{page}");
    assert_eq!(body(&library), include_str!("../../../client/web/src/index.js"));
    assert!(library.contains("content-type: text/javascript"), "{library}");
    for path in
        ["/nothing.js", "/worldmesh/", "/worldmesh/../lib.rs", "/worldmesh/%2e%2e%2flib.rs", "/../Cargo.toml"]
    {
        assert_eq!(http_status(&address, path), 404, "{path}");
    }
    assert_eq!(http_status(&address, "/play"), 400);
}

#[test]
fn websocket_carries_the_protocol_and_every_close_has_its_reason() {
    let site = TestWorld::new();
    let Cluster { gateway, zones: _zones, orchestrator: _orchestrator } = site.cluster(1);
    let address = gateway.process.announced("the gateway is at ");
    block_on(async {
        for (message, reason) in [
            (hello(PROTOCOL + 1, "ada"), Close::Version),
            (hello(PROTOCOL, ""), Close::Account),
            (Message::text("hello"), Close::Protocol),
            (Message::binary(Bytes::new()), Close::Protocol),
            (Message::binary(vec![0; MAX_CLIENT_FRAME + 1]), Close::Protocol),
        ] {
            let mut socket = open(&address).await;
            socket.send(message).await.unwrap();
            assert_eq!(reason_for_close(socket).await, Some(reason));
        }
        let older = play_by_websocket(&address, "ada").await;
        let (reason, newer) = tokio::join!(reason_for_close(older), play_by_websocket(&address, "ada"));
        assert_eq!(reason, Some(Close::Replaced));
        gateway.process.signal(rustix::process::Signal::TERM);
        assert_eq!(reason_for_close(newer).await, Some(Close::ShuttingDown));
    });
}

#[test]
fn webtransport_takes_the_published_certificate_and_gives_reasons() {
    let site = TestWorld::new();
    let Cluster { gateway, zones: _zones, orchestrator: _orchestrator } = site.cluster(1);
    let address = gateway.process.announced("the gateway is at ");
    let hashes = published_hashes(&address);
    let reason = |error| match error {
        SessionError::WebTransportError(WebTransportError::Closed(code, _)) => Close::from_code(code.into()),
        other => panic!("{other:?}"),
    };
    block_on(async {
        assert!(open_session(&address, "/play", hashes[1..].to_vec()).await.is_err());
        assert!(open_session(&address, "/other", hashes.clone()).await.is_err());
        let older = open_session(&address, "/play", hashes.clone()).await.unwrap();
        let _older_stream = log_in(&older, "ada").await;
        let newer = open_session(&address, "/play", hashes).await.unwrap();
        let _newer_stream = log_in(&newer, "ada").await;
        assert_eq!(reason(older.closed().await), Some(Close::Replaced));
        gateway.process.signal(rustix::process::Signal::TERM);
        assert_eq!(reason(newer.closed().await), Some(Close::ShuttingDown));
    });
}

#[test]
fn only_a_client_that_says_it_left_is_parked_at_once() {
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let address = cluster.gateway_address();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (dropped, mut socket, session, _stream) = runtime.block_on(async {
        let session = open_session(&address, "/play", published_hashes(&address)).await.unwrap();
        let stream = log_in(&session, "cy").await;
        (play_by_websocket(&address, "ada").await, play_by_websocket(&address, "bo").await, session, stream)
    });
    site.wait_for_avatars(3);
    // Had the others only been dropped, later, then this one's avatar would be parked first.
    drop(dropped);
    site.status_when("the drop", |status| status["clients"] == 2);
    runtime.block_on(async {
        session.close(Close::Left as u32, b"");
        socket
            .close(Some(CloseFrame { code: (4000 + Close::Left as u16).into(), reason: "".into() }))
            .await
            .unwrap();
    });
    let playing = eventually("two logouts", || {
        let playing =
            site.store.sql("SELECT key LIKE '%ada' FROM entity WHERE key IS NOT NULL AND NOT parked");
        if playing.len() < 2 { Ok(playing) } else { Err(format!("{playing:?}")) }
    });
    assert_eq!(playing, [1]);
}

/// The first Zones frame, unless a second of snapshots comes without one.
async fn zones_shown(gateway: &str) -> Option<Zones> {
    let mut socket = open(gateway).await;
    let mut client = Client::new(Schema::of(declare), "ada").unwrap();
    socket.send(hello(PROTOCOL, "ada")).await.unwrap();
    let mut with_avatar = 0;
    while with_avatar < 30 {
        let Message::Binary(message) = socket.next().await.unwrap().unwrap() else { continue };
        match Frame::decode(&message) {
            Ok(Frame::Zones(zones)) => return Some(zones),
            Ok(Frame::Welcome(_)) => {
                client.handle_frame(&message, |_| {}).unwrap();
                socket.send(Message::Binary(Frame::Ready.encode())).await.unwrap();
            }
            Ok(_) => {}
            Err(_) => client.handle_datagram(&message[1..], |_| {}).unwrap(),
        }
        with_avatar += u32::from(client.avatar().is_some());
    }
    None
}

#[test]
fn zones_are_shown_only_by_a_gateway_that_is_told_to() {
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let showing = site.gateway_at("127.0.0.1:0 --show-zones");
    assert_eq!(block_on(zones_shown(&cluster.gateway_address())), None);
    let zones = block_on(zones_shown(&showing.process.announced("the gateway is at "))).unwrap();
    assert_eq!(zones.owner.0, 1);
    assert_eq!(zones.cells, vec![zones.owner; (zones.side * zones.side) as usize]);
}
