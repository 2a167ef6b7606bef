//! Clients on WebSocket. A message that begins with a zero byte is a datagram, and any other is one frame.
//!
//! TCP loses nothing, so a slow link would queue stale snapshots. Instead, a client that has yet to be sent the last
//! tick's datagrams has no budget in this one.

use crate::clients::{Carrier, IDLE_TIMEOUT, KEEPALIVE, Place};
use crate::ration::Ration;
use crate::traffic::Transport;
use axum::extract::WebSocketUpgrade;
use axum::extract::ws::{CloseFrame, Message, WebSocket};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, timeout};
use worldmesh_replication::snapshot::Link;
use worldmesh_replication::wire::{Close, MAX_CLIENT_FRAME};

const DATAGRAM_TAG: u8 = 0;
/// Close codes from here on are an application's own.
const FIRST_CODE: u16 = 4000;
/// As on QUIC, so that a client needs no more room for one transport than for another.
const MAX_DATAGRAM: usize = 1200;
/// Datagrams waiting for one client. When it is full, new ones are dropped.
pub(crate) const DATAGRAM_QUEUE: usize = 256;
/// The budget of a client that keeps up.
const BYTES_PER_TICK: usize = 64 << 10;
/// How long a client has to take the reason for a close.
const GOODBYE: Duration = Duration::from_secs(1);

struct Socket {
    datagrams: mpsc::Sender<Bytes>,
    close: mpsc::Sender<Close>,
}

impl Carrier for Socket {
    fn send_datagram(&self, datagram: Bytes) {
        _ = self.datagrams.try_send(datagram);
    }

    fn close(&self, reason: Close) {
        _ = self.close.try_send(reason);
    }

    fn backlog(&self) -> usize {
        DATAGRAM_QUEUE - self.datagrams.capacity()
    }

    fn link(&self, tick: Option<Duration>) -> Link {
        let bytes = match (tick, self.datagrams.capacity()) {
            (None, room) => room * MAX_DATAGRAM,
            (Some(_), DATAGRAM_QUEUE) => BYTES_PER_TICK,
            (Some(_), _) => 0,
        };
        Link { max_datagram: MAX_DATAGRAM, bytes }
    }
}

pub(crate) fn accept(upgrade: WebSocketUpgrade, place: Place) -> Response {
    // The defaults allow messages of 64 MiB, and take 128 KiB for each connection.
    let upgrade = upgrade.max_message_size(MAX_CLIENT_FRAME).max_frame_size(MAX_CLIENT_FRAME);
    upgrade
        .read_buffer_size(MAX_CLIENT_FRAME)
        .write_buffer_size(8 << 10)
        .on_upgrade(|socket| serve(place, socket))
}

/// Who ended a connection, and why.
enum Ending {
    Client(Option<Close>),
    Gateway(Close),
}

async fn serve(place: Place, socket: WebSocket) {
    let ((datagrams, queued), (close, mut closed)) = (mpsc::channel(DATAGRAM_QUEUE), mpsc::channel(1));
    let frames = place.open(Socket { datagrams, close }, Transport::WebSocket).await;
    let (mut writer, mut reader) = socket.split();
    let writing = async {
        _ = write(&mut writer, frames, queued).await;
        // A close may be on its way in, so only reading says how the connection ended.
        std::future::pending().await
    };
    let ending = tokio::select! {
        biased;
        Some(reason) = closed.recv() => Ending::Gateway(reason),
        never = writing => never,
        ending = read(&place, &mut reader) => ending,
    };
    let reason = match ending {
        Ending::Client(reason) => reason,
        Ending::Gateway(reason) => Some(reason),
    };
    place.end(reason).await;
    let goodbye = async {
        if let Ending::Gateway(reason) = ending {
            let close = CloseFrame { code: FIRST_CODE + reason as u16, reason: reason.to_string().into() };
            _ = writer.send(Message::Close(Some(close))).await;
        }
        // Closing a socket with bytes unread resets it, and the client may then never read the reason.
        let mut has_answered = matches!(ending, Ending::Client(_));
        while let Some(Ok(message)) = reader.next().await {
            has_answered |= matches!(message, Message::Close(_));
        }
        if !has_answered {
            std::future::pending().await
        }
    };
    _ = timeout(GOODBYE, goodbye).await;
}

async fn read(place: &Place, reader: &mut SplitStream<WebSocket>) -> Ending {
    let (mut datagrams, mut others) = (Ration::default(), Ration::default());
    loop {
        match timeout(IDLE_TIMEOUT, reader.next()).await {
            Ok(Some(Ok(Message::Binary(message)))) => match message.first() {
                Some(&DATAGRAM_TAG) => place.datagram(&mut datagrams, message.slice(1..)).await,
                _ => place.frame(&mut others, message).await,
            },
            Ok(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => others.wait().await,
            Ok(Some(Ok(Message::Close(close)))) => {
                let code = close.and_then(|close| close.code.checked_sub(FIRST_CODE));
                return Ending::Client(code.and_then(|code| Close::from_code(code.into())));
            }
            // If the error is the network's, nobody hears this.
            Ok(Some(Ok(Message::Text(_)) | Err(_))) => return Ending::Gateway(Close::Protocol),
            Ok(None) => return Ending::Client(None),
            Err(_) => return Ending::Gateway(Close::Dropped),
        }
    }
}

async fn write(
    writer: &mut SplitSink<WebSocket, Message>,
    mut frames: mpsc::Receiver<Bytes>,
    mut datagrams: mpsc::Receiver<Bytes>,
) -> Result<(), axum::Error> {
    // A browser answers pings even for a page that it has put to sleep.
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + KEEPALIVE, KEEPALIVE);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let message = tokio::select! {
            biased;
            _ = pings.tick() => Message::Ping(Bytes::new()),
            Some(frame) = frames.recv() => Message::Binary(frame),
            Some(datagram) = datagrams.recv() => Message::binary([&[DATAGRAM_TAG], &datagram[..]].concat()),
        };
        writer.feed(message).await?;
        if frames.is_empty() && datagrams.is_empty() {
            writer.flush().await?;
        }
    }
}
