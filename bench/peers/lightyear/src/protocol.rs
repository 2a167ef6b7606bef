//! What the server and the clients agree on: the replicated components, the input, and the app that registers them.

use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy::time::TimeUpdateStrategy;
use bevy_replicon::prelude::Diffable;
use lightyear::prelude::{
    AppChannelExt, AppComponentExt, AppMessageExt, ChannelMode, ChannelSettings, CompressionConfig,
    Connected, NetworkDirection, Transport,
};
use peer_world::{Health, Position, Slots, TICK_RATE, Yaw};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

pub const TICK: Duration = Duration::from_nanos((1e9 / TICK_RATE) as u64);
pub const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Long enough that an overloaded machine disconnects nobody.
pub const TIMEOUT_S: i32 = 120;

/// The choices by which a game on lightyear trades CPU for bytes.
#[derive(clap::Args, Resource, Clone, Copy)]
pub struct Encoding {
    /// Put yaw, health and slots in one component, in place of one each
    #[arg(long)]
    pub grouped: bool,
    /// Send a position as the steps since the last one that was acknowledged
    #[arg(long)]
    pub diffs: bool,
    /// Compress packets with LZ4
    #[arg(long)]
    pub lz4: bool,
}

/// Makes a component of one of an entity's values. Lightyear sends a changed component whole.
#[derive(Component, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Field<T>(pub T);

/// The values that seldom change.
pub type Details = (Yaw, Health, Slots);

impl Diffable for Field<Position> {
    /// Centimetres along x and z.
    type Diff = (i32, i32);

    fn apply_diff(&mut self, &(x, z): &Self::Diff) -> Result {
        self.0.x = self.0.x.wrapping_add_signed(x);
        self.0.z = self.0.z.wrapping_add_signed(z);
        Ok(())
    }
}

/// The input: an angle to aim at. It is a plain message that is sent once, which costs less than lightyear's input
/// plugins, since they repeat each input in several packets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Turn(pub [u8; 2]);

pub struct InputChannel;

/// An app with `lightyear`, which is one side's plugins, and little else. Each update is one tick.
pub fn app(lightyear: impl PluginGroup, encoding: Encoding) -> App {
    let mut app = App::new();
    app.add_plugins((StatesPlugin, lightyear))
        // On the wall clock, a server that is behind would run several ticks for each that it sends.
        .insert_resource(TimeUpdateStrategy::ManualDuration(TICK))
        .insert_resource(encoding);
    app.add_channel::<InputChannel>(ChannelSettings { mode: ChannelMode::UnorderedUnreliable, ..default() })
        .add_direction(NetworkDirection::ClientToServer);
    app.register_message::<Turn>().add_direction(NetworkDirection::ClientToServer);
    if encoding.diffs {
        app.component::<Field<Position>>().replicate_diff();
    } else {
        app.component::<Field<Position>>().replicate();
    }
    app.component::<Field<Yaw>>().replicate();
    app.component::<Field<Health>>().replicate();
    app.component::<Field<Slots>>().replicate();
    app.component::<Field<Details>>().replicate();
    if encoding.lz4 {
        app.add_observer(compress);
    }
    app.finish();
    app.cleanup();
    app
}

fn compress(connected: On<Add, Connected>, mut transports: Query<&mut Transport>) -> Result {
    transports.get_mut(connected.entity)?.set_compression(CompressionConfig::LZ4);
    Ok(())
}
