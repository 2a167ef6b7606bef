//! The client protocol around snapshots: the handshake on one reliable stream, the client's datagrams, and
//! the reasons for a close.
//!
//! ```text
//! client                      gateway
//!   Hello ──────────────────────▶
//!         ◀────────────────────── World      these two only if the hello
//!   Loaded ─────────────────────▶            says that it is loading
//!         ◀────────────────────── Queued     any number, while the login waits
//!         ◀────────────────────── Welcome
//!   Ready ──────────────────────▶
//!         ◀────────────────────── a snapshot datagram or more each tick; Oversize
//!   Upstream datagrams ─────────▶
//!         ◀────────────────────── Events, whenever the avatar has some
//!   Heard ──────────────────────▶
//!         ◀────────────────────── Zones, whenever they change, if the hello asks and the gateway shows them
//!         ◀────────────────────── Kicked, and then a close
//!         ◀────────────────────── Redirect, at any time after the hello
//! ```
//!
//! A frame on the stream is its length in 4 bytes, highest first, then a tag byte and a body.

mod close;
mod events;
mod skipped;
mod upstream;

pub use close::Close;
pub use events::{EventNumber, Events};
pub use skipped::{SkipCause, Skipped};
pub use upstream::{Action, MAX_INPUT_BYTES, MAX_INPUTS, MAX_UNRELIABLE, Upstream};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use unicode_normalization::UnicodeNormalization;
use worldmesh_model::bytes::{Malformed, Reader};
use worldmesh_model::{EntityId, Schema, SessionNumber, Tick, ZoneId};

/// The version of this protocol.
pub const PROTOCOL: u32 = 2;
/// Its name in the TLS handshake.
pub const ALPN: &[u8] = b"worldmesh";
/// The longest frame that a client may send.
pub const MAX_CLIENT_FRAME: usize = 4 << 10;
/// The longest frame that a gateway may send.
pub const MAX_GATEWAY_FRAME: usize = 4 << 20;
/// The longest account name, in bytes.
pub const MAX_ACCOUNT: usize = 128;
/// The longest token, in bytes. With it, any hello fits in a frame.
pub const MAX_TOKEN: usize = 3 << 10;
/// The longest host:port, in bytes.
pub const MAX_ADDRESS: usize = 260;
/// The longest reason for a kick, in bytes.
pub const MAX_REASON: usize = 512;
/// The latest tick in a welcome. JSON carries it exactly, and a client can count on from it.
const MAX_TICK: Tick = Tick(1 << 53);
/// The highest epoch, for the same reason.
const MAX_EPOCH: u64 = (1 << 53) - 1;

/// Whether an account may have this name: 1 to [`MAX_ACCOUNT`] bytes, with no control characters.
pub fn is_name(name: &str) -> bool {
    (1..=MAX_ACCOUNT).contains(&name.len()) && !name.contains(char::is_control)
}

/// The accounts that a typed name may mean, in the order in which to look for them: the name itself, and its Unicode
/// forms NFC and NFD. There are at most three, and none is repeated.
pub fn spellings(name: &str) -> Vec<String> {
    let mut spellings = vec![name.to_owned()];
    for form in [name.nfc().collect::<String>(), name.nfd().collect()] {
        if is_name(&form) && !spellings.contains(&form) {
            spellings.push(form);
        }
    }
    spellings
}

/// A login token. Whoever has it can play as its account, so it is never shown.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(pub String);

impl std::fmt::Debug for Token {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Token(..)")
    }
}

/// A client's first frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// The [`PROTOCOL`] that it speaks.
    pub protocol: u32,
    /// The guest account to play as. It is not used if there is a token.
    #[serde(default)]
    pub account: String,
    /// From the game's login service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// Random, and the same on all of this client's connections.
    #[serde(default)]
    pub nonce: u64,
    /// Counts those connections, so that a late login from an earlier one has no effect.
    #[serde(default)]
    pub attempt: u32,
    /// Whether it has had a welcome. Its inputs and events then carry on where they were, unless another
    /// client has logged in to the account since, or the world is at another epoch.
    #[serde(default)]
    pub resume: bool,
    /// The epoch of its last welcome, or 0 if it has had none.
    #[serde(default)]
    pub epoch: u64,
    /// The number of the last reliable action that it has put in a datagram in that epoch.
    #[serde(default)]
    pub last_sent: u32,
    /// Whether it must load the world first. The account is not logged in until it has.
    #[serde(default)]
    pub loading: bool,
    /// Whether it wants to be told of [`Zones`].
    #[serde(default)]
    pub zones: bool,
    /// The [`spellings`] under which a guest may be stored already. A gateway sets it, whatever the client sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spellings: Vec<String>,
}

/// Which zones run the world around an avatar. It is for showing to people: play never depends on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zones {
    /// The zone that runs the avatar.
    pub owner: ZoneId,
    /// The lowest x of a square of cells in the avatar's space.
    pub x: i32,
    /// Its lowest z.
    pub z: i32,
    /// Its side, in cells.
    pub side: u32,
    /// The zone that the cell map gives each, in rows along x, or 0 if that is not known.
    pub cells: Vec<ZoneId>,
}

/// Where a client is in its gateway's login queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queued {
    /// 1 is next.
    pub position: NonZeroU32,
}

/// The gateway's answer, once the account is logged in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// The world's schema.
    pub schema: Schema,
    /// The entity that the client controls.
    pub avatar: EntityId,
    /// This login. The avatar's progress counts only while it names this session.
    pub session: SessionNumber,
    /// The present, from which the short ticks in snapshots are expanded.
    pub tick: Tick,
    /// The world's epoch, which changes when its store goes back in time.
    pub epoch: u64,
}

/// A frame on the reliable stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// Tag 1, with JSON.
    Hello(Hello),
    /// Tag 2, with JSON.
    Welcome(Box<Welcome>),
    /// Tag 3: the client is ready for snapshots.
    Ready,
    /// Tag 4, with a snapshot packet that is too large for a datagram.
    Oversize(Bytes),
    /// Tag 5, with encoded [`Events`].
    Events(Bytes),
    /// Tag 6, with the number of the last event that the client has.
    Heard(EventNumber),
    /// Tag 7, with a host:port, or with nothing for any other gateway: the client should resume there. This
    /// gateway serves it until it goes.
    Redirect(String),
    /// Tag 8, with the schema as JSON, for a client that is loading.
    World(Box<Schema>),
    /// Tag 9: the client has loaded.
    Loaded,
    /// Tag 10, with the game's reason: the session is over.
    Kicked(String),
    /// Tag 11, with JSON.
    Zones(Zones),
    /// Tag 12, with JSON.
    Queued(Queued),
}

impl Frame {
    /// Its tag and body.
    pub fn encode(&self) -> Bytes {
        let (tag, body) = match self {
            Self::Hello(hello) => (1, serde_json::to_vec(hello)),
            Self::Welcome(welcome) => (2, serde_json::to_vec(welcome)),
            Self::Ready => (3, Ok(Vec::new())),
            Self::Oversize(packet) => (4, Ok(packet.to_vec())),
            Self::Events(events) => (5, Ok(events.to_vec())),
            Self::Heard(number) => (6, Ok(number.encode())),
            Self::Redirect(address) => (7, Ok(address.clone().into_bytes())),
            Self::World(schema) => (8, serde_json::to_vec(schema)),
            Self::Loaded => (9, Ok(Vec::new())),
            Self::Kicked(reason) => (10, Ok(reason.clone().into_bytes())),
            Self::Zones(zones) => (11, serde_json::to_vec(zones)),
            Self::Queued(queued) => (12, serde_json::to_vec(queued)),
        };
        [vec![tag], body.expect("these have only string keys")].concat().into()
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &Bytes) -> Result<Self, Malformed> {
        let not_json = |_| Malformed("a frame is not the JSON that was expected");
        match bytes.split_first() {
            Some((1, body)) => serde_json::from_slice(body).map(Self::Hello).map_err(not_json),
            Some((2, body)) => match serde_json::from_slice::<Box<Welcome>>(body).map_err(not_json)? {
                welcome if welcome.tick > MAX_TICK => Err(Malformed("a welcome's tick is out of range")),
                welcome if welcome.epoch > MAX_EPOCH => Err(Malformed("a welcome's epoch is out of range")),
                welcome => Ok(Self::Welcome(welcome)),
            },
            Some((3, [])) => Ok(Self::Ready),
            Some((4, _)) => Ok(Self::Oversize(bytes.slice(1..))),
            Some((5, _)) => Ok(Self::Events(bytes.slice(1..))),
            Some((6, body)) => EventNumber::read(&mut Reader::new(body)).map(Self::Heard),
            Some((7, body)) => match str::from_utf8(body) {
                Ok(address) if address.len() <= MAX_ADDRESS && body.iter().all(u8::is_ascii_graphic) => {
                    Ok(Self::Redirect(address.to_owned()))
                }
                _ => Err(Malformed("a redirect names no address")),
            },
            Some((8, body)) => serde_json::from_slice(body).map(Self::World).map_err(not_json),
            Some((9, [])) => Ok(Self::Loaded),
            Some((10, body)) => match str::from_utf8(body) {
                Ok(reason) if reason.len() <= MAX_REASON => Ok(Self::Kicked(reason.to_owned())),
                _ => Err(Malformed("the reason for a kick is too long, or is not text")),
            },
            Some((11, body)) => serde_json::from_slice(body).map(Self::Zones).map_err(not_json),
            Some((12, body)) => serde_json::from_slice(body).map(Self::Queued).map_err(not_json),
            _ => Err(Malformed("a frame has an unknown tag")),
        }
    }
}
