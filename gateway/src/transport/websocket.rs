//! Clients on WebSocket. A message that begins with a zero byte is a datagram, and any other is one frame.
//!
//! TCP loses nothing, so a slow link would queue stale snapshots. Instead, a client that has yet to be sent the last
//! tick's datagrams has no budget in this one.

use super::connections::{ConnectionSlot, TransportHandle};
use super::limits::{DATAGRAM_QUEUE, IDLE_TIMEOUT, KEEPALIVE};
use super::metrics::Transport;
use super::rate_limit::{DatagramLimiter, FrameLimiter};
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
const FIRST_CLOSE_CODE: u16 = 4000;
/// As on QUIC, so that a client needs no more room for one transport than for another.
const MAX_DATAGRAM: usize = 1200;
/// The budget of a client that keeps up.
const BYTES_PER_TICK: usize = 64 << 10;
/// How long a client has to take the reason for a close.
const CLOSE_WITHIN: Duration = Duration::from_secs(1);

struct WebSocketHandle {
    datagrams: mpsc::Sender<Bytes>,
    close: mpsc::Sender<Close>,
}

impl TransportHandle for WebSocketHandle {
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

pub(super) fn accept(upgrade: WebSocketUpgrade, slot: ConnectionSlot) -> Response {
    // The defaults allow messages of 64 MiB, and take 128 KiB for each connection.
    let upgrade = upgrade.max_message_size(MAX_CLIENT_FRAME).max_frame_size(MAX_CLIENT_FRAME);
    upgrade
        .read_buffer_size(MAX_CLIENT_FRAME)
        .write_buffer_size(8 << 10)
        .on_upgrade(|socket| serve(slot, socket))
}

/// Who ended a connection, and why.
enum ClosedBy {
    Client(Option<Close>),
    Gateway(Close),
}

async fn serve(slot: ConnectionSlot, socket: WebSocket) {
    let (datagrams, queued) = mpsc::channel(DATAGRAM_QUEUE);
    let (close, mut closed) = mpsc::channel(1);
    let frames = slot.open(WebSocketHandle { datagrams, close }, Transport::WebSocket).await;
    let (mut writer, mut reader) = socket.split();
    let writing = async {
        _ = write(&mut writer, frames, queued).await;
        // A close may be on its way in, so only reading says how the connection ended.
        std::future::pending().await
    };
    let closed_by = tokio::select! {
        biased;
        Some(reason) = closed.recv() => ClosedBy::Gateway(reason),
        never = writing => never,
        closed_by = read(&slot, &mut reader) => closed_by,
    };
    let reason = match closed_by {
        ClosedBy::Client(reason) => reason,
        ClosedBy::Gateway(reason) => Some(reason),
    };
    slot.on_closed(reason).await;
    let closing_handshake = async {
        if let ClosedBy::Gateway(reason) = closed_by {
            let close =
                CloseFrame { code: FIRST_CLOSE_CODE + reason as u16, reason: reason.to_string().into() };
            _ = writer.send(Message::Close(Some(close))).await;
        }
        // Closing a socket with bytes unread resets it, and the client may then never read the reason.
        let mut has_answered = matches!(closed_by, ClosedBy::Client(_));
        while let Some(Ok(message)) = reader.next().await {
            has_answered |= matches!(message, Message::Close(_));
        }
        if !has_answered {
            std::future::pending().await
        }
    };
    _ = timeout(CLOSE_WITHIN, closing_handshake).await;
}

async fn read(slot: &ConnectionSlot, reader: &mut SplitStream<WebSocket>) -> ClosedBy {
    let datagram_limiter = DatagramLimiter::new();
    let frame_limiter = FrameLimiter::new();
    loop {
        match timeout(IDLE_TIMEOUT, reader.next()).await {
            Ok(Some(Ok(Message::Binary(message)))) => match message.first() {
                Some(&DATAGRAM_TAG) => slot.on_datagram(&datagram_limiter, message.slice(1..)).await,
                _ => slot.on_frame(&frame_limiter, message).await,
            },
            Ok(Some(Ok(Message::Ping(_) | Message::Pong(_)))) => frame_limiter.wait().await,
            Ok(Some(Ok(Message::Close(close)))) => {
                let code = close.and_then(|close| close.code.checked_sub(FIRST_CLOSE_CODE));
                return ClosedBy::Client(code.and_then(|code| Close::from_code(code.into())));
            }
            // If the error is the network's, nobody hears this.
            Ok(Some(Ok(Message::Text(_)) | Err(_))) => return ClosedBy::Gateway(Close::Protocol),
            Ok(None) => return ClosedBy::Client(None),
            Err(_) => return ClosedBy::Gateway(Close::Dropped),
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
