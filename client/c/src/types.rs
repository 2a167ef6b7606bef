//! The handles and enums of the header that the library also uses inside. The documentation here is written for C.

/// One player's session. 0 is none, and no number is used twice.
pub type Client = u64;

/// An entity's id, which is the same on the server and in every client. 0 is none.
pub type Entity = u64;

/// Something in one client's schema: a kind, a component, a field and so on. 0 is none.
pub type Item = u32;

/// How far a client has come.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The schema is not known yet.
    Connecting = 0,
    /// The schema is known, as it is from now on. The client waits for worldmesh_loaded().
    Loading = 1,
    /// The avatar is on its way.
    Joining = 2,
    /// The avatar is in the world.
    Playing = 3,
    /// The gateway was lost, and the client is finding another. The view holds still, and RPCs are queued.
    Resuming = 4,
    /// After worldmesh_leave(). Keep polling.
    Leaving = 5,
    /// For good. What had arrived can still be read.
    Closed = 6,
}

/// Why a client is closed.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// It is not.
    None = 0,
    /// By worldmesh_leave().
    Left = 1,
    /// By the game, whose words are the reason.
    Kicked = 2,
    /// The account logged in somewhere else.
    Replaced = 3,
    /// No gateway let it in. A new client may do better.
    Unreachable = 4,
    /// The gateway will not let this account in, as when its token is bad or its avatar is quarantined. Or the
    /// client does not trust the gateway.
    Refused = 5,
    /// The gateway speaks another version of the protocol, or a resume led to another world.
    Mismatch = 6,
    /// One end broke the protocol.
    Protocol = 7,
    /// A bug in the library.
    Panic = 8,
    /// Its token had expired. A new client with a fresh one can work.
    Expired = 9,
}

/// What has happened to an entity in WORLDMESH_VIEW_SHOWN.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeType {
    /// It has appeared. After a long frame it may be hidden again already, and then cannot be read.
    Spawn = 1,
    /// It was despawned, or has left the view. Stop drawing it, and keep what it took to build.
    Hide = 2,
    /// It is back within a second.
    Show = 3,
    /// It has been hidden for a second, and is forgotten.
    Despawn = 4,
    /// A watched component has changed, come or gone.
    Change = 5,
    /// 16 MiB of notices went untaken, and were dropped. Forget every entity: each is about to be spawned again.
    Reset = 6,
}

/// The items at the top of every schema.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Group {
    Kinds = 1,
    Components = 2,
    Inputs = 3,
    Rpcs = 4,
    Events = 5,
    /// The world's settings, such as `name` and `tick_rate`. The game's own are under `game`.
    Settings = 6,
}

/// What an item is. For a field, it is also how that lies in a value.
#[repr(u32)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    /// It only holds others.
    #[default]
    Group = 1,
    /// Its children are its components, and then its constants.
    Kind = 2,
    /// This and the next four are values, whose children are their fields.
    Component = 3,
    Constant = 4,
    Input = 5,
    Rpc = 6,
    Event = 7,
    /// It has a `text`, and a `number` too if it is one. True is 1.
    Setting = 8,
    /// It has a `number`.
    Variant = 9,
    /// uint64_t: 0 or 1.
    Bool = 32,
    /// int64_t.
    Int = 33,
    /// uint64_t.
    Uint = 34,
    /// double.
    Float = 35,
    /// double[length].
    Vector = 36,
    /// double[3]: x, y and z in metres. y is up.
    Position = 37,
    /// double: radians from the x axis towards the z axis.
    Angle = 38,
    /// double[4]: x, y, z and w.
    Quat = 39,
    /// uint64_t. Its children are its variants.
    Enum = 40,
    /// WorldmeshEntity.
    Entity = 41,
    /// uint64_t: the tick at which it is due, or 0.
    Timer = 42,
    /// uint64_t: a count of jumps, from 0 to 255.
    Teleports = 43,
    /// WORLDMESH_BYTES(length), in UTF-8.
    Text = 44,
    /// WORLDMESH_BYTES(length).
    Bytes = 45,
    /// `length` of its one child, which is named `item`.
    Array = 46,
    /// A uint64_t that counts those in use, and then an array.
    List = 47,
    /// Its children, in order.
    Struct = 48,
}

/// The bits of WorldmeshItemInfo.flags.
#[repr(u32)]
pub enum ItemFlag {
    /// A kind that never moves.
    Static = 1,
    /// A kind that is seen at any distance.
    AlwaysRelevant = 2,
    /// A component that can have a step.
    Predicted = 4,
    /// An RPC or an event that may be lost.
    Unreliable = 8,
    /// An RPC that can be sent to any entity.
    Open = 16,
    /// An event whose cause no crash can take back.
    Committed = 32,
    /// A field that is all zeros unless this client controls the entity.
    Autonomous = 64,
    /// A field that is always all zeros, since no client is sent it.
    Hidden = 128,
    /// A kind that has no position.
    Placeless = 256,
}
