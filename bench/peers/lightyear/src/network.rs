//! A client's network. It counts and loses datagrams between the socket and netcode, so the server pays for neither.

use bevy::prelude::*;
use lightyear::prelude::{ConnectionSystems, Link, LinkSystems};
use peer_world::Rng;

#[derive(Resource)]
pub struct Network {
    rng: Rng,
    loss: f64,
    /// Of UDP payload, downstream and then upstream. A datagram counts even if it is lost.
    pub bytes: [usize; 2],
}

impl Network {
    pub fn install(app: &mut App, seed: u64, loss: f64) {
        app.insert_resource(Self { rng: Rng(seed), loss, bytes: [0; 2] })
            .add_systems(PreUpdate, receive.after(LinkSystems::Receive).before(ConnectionSystems::Receive))
            .add_systems(PostUpdate, send.after(ConnectionSystems::Send).before(LinkSystems::Send));
    }

    fn delivers(&mut self) -> bool {
        self.rng.unit() >= self.loss
    }
}

fn receive(mut network: ResMut<Network>, mut link: Single<&mut Link>) {
    for datagram in link.recv.drain().collect::<Vec<_>>() {
        network.bytes[0] += datagram.len();
        if network.delivers() {
            link.recv.push_raw(datagram);
        }
    }
}

fn send(mut network: ResMut<Network>, mut link: Single<&mut Link>) {
    for datagram in link.send.drain().collect::<Vec<_>>() {
        network.bytes[1] += datagram.len();
        if network.delivers() {
            link.send.push(datagram);
        }
    }
}
