//! Ids, ticks, the grid and the schema of a worldmesh world. No I/O and no clock.
//!
//! A game describes its state with plain `Copy` types and derives:
//!
//! ```
//! use worldmesh_model::prelude::*;
//!
//! #[derive(Component, Clone, Copy, Default)]
//! #[net(id = 1, predicted)]
//! struct Motion {
//!     #[net(id = 1)]
//!     position: Position,
//!     #[net(id = 2, bits = 10)]
//!     yaw: Angle,
//! }
//!
//! #[derive(Component, Clone, Copy, Default)]
//! #[net(id = 2, durable)]
//! struct Bag {
//!     #[net(id = 1, audience = Autonomous)]
//!     items: List<u16, 60>,
//! }
//!
//! #[derive(Kind, Default)]
//! #[net(id = 1, range = 20)]
//! struct Player {
//!     motion: Motion,
//!     bag: Bag,
//! }
//!
//! #[derive(Input, Clone, Copy)]
//! #[net(id = 1)]
//! struct Walk(#[net(min = -1, max = 1, step = 0.01)] Vec2);
//!
//! #[derive(Message, Clone, Copy)]
//! #[net(id = 1)]
//! struct Hit(u16);
//!
//! fn declare(schema: &mut impl Declare) {
//!     schema.kind::<Player>();
//!     schema.input::<Walk>();
//!     schema.message::<Hit>();
//! }
//!
//! let catalog = worldmesh_model::Catalog::new(Schema::of(declare)).unwrap();
//! assert_eq!(catalog[Player::ID].parts().len(), 2);
//! ```

// The derives name this crate, also when it is the one that uses them.
extern crate self as worldmesh_model;

mod blend;
mod built_in;
pub mod bytes;
mod catalog;
pub mod clock;
mod fields;
mod grid;
mod ids;
mod json;
mod layout;
mod map;
mod packing;
pub mod patch;
mod random;
mod read_only;
mod record;
mod schema;
mod tagged;
mod view;

pub use blend::{blend, step};
pub use built_in::{Attachment, Controller, Groups, Sight, Topic, Topics};
pub use catalog::{Catalog, Command};
pub use clock::Time;
pub use fields::{
    Angle, Blob, Codec, Field, Full, List, Position, Teleports, Text, Timer, to_words, with_words,
};
pub use grid::{Cell, Grid, Point, distance_squared};
pub use ids::{EntityId, Generation, KindId, Moment, SessionNumber, SpaceId, Tick, ZoneId};
pub use layout::{Layout, Part, Pose};
pub use map::{CellMap, MapChange};
pub use packing::Invalid;
pub use random::Rng;
pub use read_only::ReadOnly;
pub use record::{Record, Unreadable};
pub use schema::{
    Audience, Component, ComponentDef, ComponentVisitor, ConstantDef, Declare, Delivery, Event, EventDef,
    EventDelivery, FieldDef, Input, Kind, KindDef, Message, MessageDef, OpenRpc, Persistence, Precision,
    RecordDef, Rpc, RpcDef, Schema, SchemaError, Setting, Settings, Shape,
};
pub use tagged::{version_of_letter, version_of_state};
pub use view::{CLAIM_LANE, Progress, Role, View, point_of, trailer_of};
pub use worldmesh_derive::{Component, Event, Field, Input, Kind, Message, Rpc};

/// What a game's rules need.
pub mod prelude {
    pub use crate::{
        Angle, Attachment, Blob, Codec, Component, Controller, Declare, EntityId, Event, Field, Groups,
        Input, Kind, List, Message, Moment, Position, ReadOnly, Rng, Rpc, Schema, Settings, Sight, SpaceId,
        Teleports, Text, Tick, Timer, Topic, Topics,
    };
    pub use glam::{DVec2, DVec3, Quat, Vec2, Vec3, Vec4};
}
