//! While some clients flood, stall or send garbage, the others play on. With `--nocapture` it prints their rates.

use crate::bad_clients::{BadClient, Mischief};
use crate::cluster::TestWorld;
use crate::network::block_on;
use crate::wire::{Transport, Wire};
use futures_util::future::join_all;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use worldmesh::client::Client;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Ask, Purse, declare};

const TRANSPORTS: [Transport; 2] = [Transport::Quic, Transport::WebSocket];
const CALM_SNAPSHOTS: u16 = 60;
/// Long enough for the gateway to give up on those who stall.
const SIEGE_SNAPSHOTS: u16 = 330;

struct Player {
    transport: Transport,
    wire: Wire,
    client: Client,
    calls: u16,
}

impl Player {
    async fn join(gateway: &str, transport: Transport) -> Self {
        let mut client = Client::new(Schema::of(declare), &format!("{transport:?}")).unwrap();
        let mut wire = Wire::open(gateway, transport).await.unwrap();
        while client.avatar().is_none() {
            wire.exchange(&mut client).await.unwrap();
        }
        Self { transport, wire, client, calls: 0 }
    }

    /// Makes a call for each snapshot, until it has had `least` of them and `is_done`. Every call must then be applied,
    /// on this one connection.
    async fn play(&mut self, when: &str, least: u16, is_done: impl Fn() -> bool) {
        let Self { transport, wire, client, calls } = self;
        let began = Instant::now();
        let first_tick = client.tick();
        let mut snapshots = 0;
        let mut last = began;
        let mut longest_gap = Duration::ZERO;
        let mut most_unapplied = 0;
        while snapshots < least || !is_done() {
            let before = client.tick();
            wire.exchange(client).await.unwrap();
            if client.tick() > before {
                longest_gap = longest_gap.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                snapshots += 1;
                most_unapplied = most_unapplied.max(client.unapplied_inputs());
                // A client refuses calls while hundreds are unapplied, which a starved zone could cause.
                *calls += u16::from(client.call(&Ask(*calls + 1)).is_ok());
            }
        }
        let ticks = client.tick().since(first_tick);
        eprintln!(
            "{transport:?} {when}: {:.2} snapshots/s, {snapshots} for {ticks} ticks, longest gap {longest_gap:.1?}, \
             at most {most_unapplied} calls unapplied",
            f64::from(snapshots) / (last - began).as_secs_f64(),
        );
        assert!(2 * u64::from(snapshots) >= ticks, "{snapshots} snapshots for {ticks} ticks");
        while client.unapplied_inputs() > 0 {
            wire.exchange(client).await.unwrap();
        }
        let asking = client.avatar().unwrap().get::<Purse>().unwrap().asking;
        assert_eq!((client.applied_inputs(), asking), (u32::from(*calls), *calls));
    }
}

/// Runs a bad client of each sort until `over` is sent or dropped. Sets `all_struck` once each has done its mischief.
async fn besiege(gateway: &str, all_struck: &AtomicBool, over: oneshot::Receiver<()>) {
    let of = |mischief| TRANSPORTS.map(|transport| BadClient { mischief, transport, deeds: 0.into() });
    let bad_clients = Vec::from_iter(Mischief::ALL.into_iter().flat_map(of));
    let watch = async {
        while bad_clients.iter().any(|bad_client| bad_client.deeds.get() == 0) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        all_struck.store(true, Ordering::Relaxed);
    };
    let mischief =
        async { tokio::join!(watch, join_all(bad_clients.iter().map(|bad_client| bad_client.run(gateway)))) };
    tokio::select! { _ = over => {}, _ = mischief => {} }
    for bad_client in &bad_clients {
        eprintln!("{:?} by {:?}: {}", bad_client.mischief, bad_client.transport, bad_client.deeds.get())
    }
}

#[test]
fn players_keep_their_snapshots_and_lose_no_call_while_others_flood_stall_and_send_garbage() {
    let site = TestWorld::new();
    let cluster = site.cluster(1);
    let gateway = &cluster.gateway_address();
    let all_struck = &AtomicBool::new(false);
    let began = Instant::now();
    std::thread::scope(|scope| {
        block_on(async {
            let mut players = join_all(TRANSPORTS.map(|transport| Player::join(gateway, transport))).await;
            join_all(players.iter_mut().map(|player| player.play("in peace", CALM_SNAPSHOTS, || true))).await;
            let (_siege, over) = oneshot::channel();
            scope.spawn(move || block_on(besiege(gateway, all_struck, over)));
            let is_done = || all_struck.load(Ordering::Relaxed);
            join_all(players.iter_mut().map(|player| player.play("under siege", SIEGE_SNAPSHOTS, is_done)))
                .await;
        })
    });

    // Each of the four that flood with datagrams is read at 2,560 a second at most, however slow the machine is.
    let over_rate = cluster.gateway.counted("drops", "client_datagrams_over_rate");
    let most = 4.0 * 2560.0 * began.elapsed().as_secs_f64();
    assert!(0.0 < over_rate && over_rate < most, "{over_rate} of {most}");
    assert_eq!(cluster.gateway.counted("drops", "client_datagrams"), 0.0);
    cluster.terminate();
}
