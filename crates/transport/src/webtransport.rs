//! The part of HTTP/3 that a WebTransport session needs.
//!
//! Each end sends its settings on a one-way stream. The client then sends a CONNECT request on its first stream, which
//! stays open for as long as the session does, and carries the reason for a close. A connection has only this one
//! session, so its id is always that of the first stream, which is 0.

use crate::PLAY_PATH;
use crate::frame_stream::{Broken, StreamReader};
use bytes::{Buf, Bytes, BytesMut};
use quinn_proto::{Connection, Dir, StreamId};
use web_transport_proto::http::StatusCode;
use web_transport_proto::{
    Capsule, CapsuleError, ConnectError, ConnectRequest, ConnectResponse, Frame, Settings, SettingsError,
    VarInt,
};
use worldmesh_replication::wire::Close;

const SESSION_ID: VarInt = VarInt::from_u32(0);
/// What each datagram begins with: a quarter of the session's id.
pub(crate) const DATAGRAM_PREFIX: &[u8] = &[0];
/// The most that is held of the settings, the request or a capsule while the rest is awaited.
const MAX_HTTP3_MESSAGE: usize = 20 << 10;

/// How far the handshake has come.
pub(crate) enum Progress {
    Waiting,
    Open,
    /// The request was for another path, and has been answered so.
    Refused,
}

pub(crate) struct WebTransport {
    /// What a client has yet to send.
    request: Option<Box<ConnectRequest>>,
    /// The peer's one-way streams, until its settings have come on one of them.
    settings_candidates: Option<Vec<StreamReader>>,
    connect: Option<StreamReader>,
    /// What the DATA frames of that stream have held.
    capsules: BytesMut,
}

/// A new stream has room for these few bytes, unless its peer is of no use.
fn write_whole(connection: &mut Connection, stream: StreamId, bytes: &[u8]) -> Result<(), Broken> {
    if connection.send_stream(stream).write(bytes) == Ok(bytes.len()) { Ok(()) } else { Err(Broken) }
}

/// Takes one message from `stream`, if it is all there. `decode` gives `None` while it is not.
fn read_message<T>(
    stream: &mut StreamReader,
    connection: &mut Connection,
    decode: impl Fn(&mut &[u8]) -> Result<Option<T>, Broken>,
) -> Result<Option<T>, Broken> {
    loop {
        let mut rest = &stream.unread[..];
        if let Some(message) = decode(&mut rest)? {
            stream.unread.advance(stream.unread.len() - rest.len());
            return Ok(Some(message));
        }
        if stream.unread.len() > MAX_HTTP3_MESSAGE {
            return Err(Broken);
        }
        if !stream.read_more(connection)? {
            return Ok(None);
        }
    }
}

fn if_whole<T>(decoded: Result<T, ConnectError>) -> Result<Option<T>, Broken> {
    match decoded {
        Ok(message) => Ok(Some(message)),
        Err(ConnectError::UnexpectedEnd) => Ok(None),
        Err(_) => Err(Broken),
    }
}

impl WebTransport {
    /// A client gives its `request`.
    pub(crate) fn new(request: Option<ConnectRequest>) -> Self {
        Self {
            request: request.map(Box::new),
            settings_candidates: Some(Vec::new()),
            connect: None,
            capsules: BytesMut::new(),
        }
    }

    pub(crate) fn send_settings(connection: &mut Connection) -> Result<(), Broken> {
        let mut settings = Settings::default();
        settings.enable_webtransport(1);
        let mut bytes = Vec::new();
        settings.encode(&mut bytes);
        let control = connection.streams().open(Dir::Uni).ok_or(Broken)?;
        write_whole(connection, control, &bytes)
    }

    /// Takes the handshake as far as what has arrived allows.
    pub(crate) fn advance(&mut self, connection: &mut Connection) -> Result<Progress, Broken> {
        if !self.read_settings(connection)? {
            Ok(Progress::Waiting)
        } else if connection.side().is_server() {
            self.answer_request(connection)
        } else {
            self.await_response(connection)
        }
    }

    /// Returns whether they have come.
    fn read_settings(&mut self, connection: &mut Connection) -> Result<bool, Broken> {
        let Some(candidates) = &mut self.settings_candidates else { return Ok(true) };
        while let Some(id) = connection.streams().accept(Dir::Uni) {
            candidates.push(StreamReader::new(id));
        }
        let decode = |bytes: &mut &[u8]| match Settings::decode(bytes) {
            Ok(settings) => Ok(Some(settings)),
            Err(SettingsError::UnexpectedEnd) => Ok(None),
            Err(_) => Err(Broken),
        };
        let mut settings = None;
        // The other streams are for header compression, which is off, or are dummies.
        candidates.retain_mut(|stream| match read_message(stream, connection, decode) {
            Ok(None) => true,
            Ok(found) => {
                settings = found;
                false
            }
            Err(Broken) => false,
        });
        let Some(settings) = settings else { return Ok(false) };
        self.settings_candidates = None;
        if settings.supports_webtransport() > 0 { Ok(true) } else { Err(Broken) }
    }

    fn answer_request(&mut self, connection: &mut Connection) -> Result<Progress, Broken> {
        if self.connect.is_none() {
            self.connect = connection.streams().accept(Dir::Bi).map(StreamReader::new);
        }
        let Some(stream) = &mut self.connect else { return Ok(Progress::Waiting) };
        let Some(request) =
            read_message(stream, connection, |bytes| if_whole(ConnectRequest::decode(bytes)))?
        else {
            return Ok(Progress::Waiting);
        };
        // A reverse proxy takes its prefix off what comes by TCP, but UDP goes past it.
        let is_found = request.url.path().ends_with(PLAY_PATH);
        let mut bytes = Vec::new();
        let status = if is_found { StatusCode::OK } else { StatusCode::NOT_FOUND };
        ConnectResponse::new(status).encode(&mut bytes).map_err(|_| Broken)?;
        write_whole(connection, stream.id, &bytes)?;
        Ok(if is_found { Progress::Open } else { Progress::Refused })
    }

    fn await_response(&mut self, connection: &mut Connection) -> Result<Progress, Broken> {
        if let Some(request) = self.request.take() {
            let mut bytes = Vec::new();
            request.encode(&mut bytes).map_err(|_| Broken)?;
            let id = connection.streams().open(Dir::Bi).ok_or(Broken)?;
            write_whole(connection, id, &bytes)?;
            self.connect = Some(StreamReader::new(id));
        }
        let stream = self.connect.as_mut().ok_or(Broken)?;
        match read_message(stream, connection, |bytes| if_whole(ConnectResponse::decode(bytes)))? {
            None => Ok(Progress::Waiting),
            Some(response) if response.status == StatusCode::OK => Ok(Progress::Open),
            Some(_) => Err(Broken),
        }
    }

    /// The code with which the peer has closed the session, if it has.
    pub(crate) fn read_close(&mut self, connection: &mut Connection) -> Result<Option<u32>, Broken> {
        let stream = self.connect.as_mut().ok_or(Broken)?;
        let decode = |bytes: &mut &[u8]| {
            let frame = Frame::read(bytes).ok();
            Ok(frame.map(|(kind, mut payload)| (kind, payload.copy_to_bytes(payload.remaining()))))
        };
        loop {
            let mut rest = &self.capsules[..];
            match Capsule::decode(&mut rest) {
                Ok(Capsule::CloseWebTransportSession { code, .. }) => return Ok(Some(code)),
                Ok(_) => self.capsules.advance(self.capsules.len() - rest.len()),
                Err(CapsuleError::UnexpectedEnd | CapsuleError::VarInt(_))
                    if self.capsules.len() <= MAX_HTTP3_MESSAGE =>
                {
                    match read_message(stream, connection, decode)? {
                        Some((Frame::DATA, payload)) => self.capsules.extend_from_slice(&payload),
                        Some(_) => {}
                        None => return Ok(None),
                    }
                }
                Err(_) => return Err(Broken),
            }
        }
    }

    /// A browser shows its page only a reason that comes this way.
    pub(crate) fn send_close(&self, connection: &mut Connection, reason: Close) -> Result<(), Broken> {
        let stream = self.connect.as_ref().ok_or(Broken)?.id;
        let mut capsule = Vec::new();
        Capsule::CloseWebTransportSession { code: reason as u32, reason: reason.to_string() }
            .encode(&mut capsule);
        let mut bytes = Vec::new();
        Frame::DATA.encode(&mut bytes);
        VarInt::from_u32(capsule.len() as u32).encode(&mut bytes);
        bytes.extend(capsule);
        // Frames may have filled the window.
        connection.set_send_window(u64::MAX);
        write_whole(connection, stream, &bytes)?;
        connection.send_stream(stream).finish().map_err(|_| Broken)
    }
}

/// Writes what makes a new stream the session's.
pub(crate) fn write_stream_header(connection: &mut Connection, stream: StreamId) -> Result<(), Broken> {
    let mut bytes = Vec::new();
    Frame::WEBTRANSPORT.encode(&mut bytes);
    SESSION_ID.encode(&mut bytes);
    write_whole(connection, stream, &bytes)
}

/// Returns whether the header has come.
pub(crate) fn read_stream_header(
    stream: &mut StreamReader,
    connection: &mut Connection,
) -> Result<bool, Broken> {
    let header =
        read_message(stream, connection, |bytes| match (Frame::decode(bytes), VarInt::decode(bytes)) {
            (Ok(Frame::WEBTRANSPORT), Ok(SESSION_ID)) => Ok(Some(())),
            (Ok(_), Ok(_)) => Err(Broken),
            _ => Ok(None),
        })?;
    Ok(header.is_some())
}

/// `None` if the datagram is not the session's.
pub(crate) fn datagram_payload(mut datagram: Bytes) -> Option<Bytes> {
    (VarInt::decode(&mut datagram).ok()? == SESSION_ID).then_some(datagram)
}
