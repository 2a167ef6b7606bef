//! The Rust client and a gateway of four threads, on networks that fail or change in mid-play.

use crate::cluster::{Cluster, Server, TestWorld};
use crate::network::block_on;
use crate::secure::Secure;
use crate::udp_relay::UdpRelay;
use rustix::process::Signal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};
use worldmesh::client::{Client, Connection, Error, InputError, Trust, resolve_all};
use worldmesh::prelude::*;
use worldmesh_frontier_rules::{Controls, declare};

/// As short as a fast game's, so that `exchange` is cancelled often.
const FRAME: Duration = Duration::from_millis(4);

fn gateway(site: &TestWorld) -> Server {
    site.server(&format!("gateway --orchestrator {} --listen 127.0.0.1:0 --threads 4", site.url()))
}

fn address_of(gateway: &Server) -> SocketAddr {
    gateway.wait_until_ready();
    gateway.process.announced("the gateway is at ").parse().unwrap()
}

fn cluster(site: &TestWorld) -> (Cluster, SocketAddr) {
    cluster_with(site, "")
}

fn cluster_with(site: &TestWorld, settings: &str) -> (Cluster, SocketAddr) {
    let store = site.store.location();
    let zone = site.server(&format!("zone --orchestrator {} --store {store} {settings}", site.url()));
    let cluster = Cluster { gateway: gateway(site), zones: vec![zone], orchestrator: site.orchestrator() };
    site.wait_for_world(1);
    let address = address_of(&cluster.gateway);
    (cluster, address)
}

/// A game's loop, which sends an input in each tick.
struct Player {
    client: Client,
    connection: Connection,
    started: Instant,
    inputs_sent: u32,
    /// The errors that it has resumed after.
    errors: Vec<Error>,
}

impl Player {
    async fn join(account: &str, gateways: &[SocketAddr]) -> Self {
        let mut player = Self {
            client: Client::new(Schema::of(declare), account).unwrap(),
            connection: Connection::insecure(gateways).await.unwrap(),
            started: Instant::now(),
            inputs_sent: 0,
            errors: Vec::new(),
        };
        player.play_inputs(30).await;
        player
    }

    async fn play_until(&mut self, mut is_done: impl FnMut(&Client) -> bool) {
        while !is_done(&self.client) {
            let exchange = self.connection.exchange(&mut self.client, |_| {});
            if let Ok(Err(error)) = tokio::time::timeout(FRAME, exchange).await {
                assert!(error.is_passing(), "{error}");
                self.errors.push(error);
                self.connection.resume(&mut self.client).await.unwrap();
            }
            self.client.update(self.started.elapsed());
            while self.client.input_is_due() {
                match self.client.send_input(&Controls { heading: Angle(0.0), pace: 1.0 }) {
                    Ok(_) => self.inputs_sent += 1,
                    Err(error) => assert_eq!(error, InputError::Behind),
                }
            }
        }
    }

    async fn play_for(&mut self, time: Duration) {
        let end = Instant::now() + time;
        self.play_until(|_| Instant::now() >= end).await;
    }

    /// Plays until `count` inputs that it has yet to make have been applied.
    async fn play_inputs(&mut self, count: u32) {
        let goal = self.inputs_sent + count;
        self.play_until(|client| client.applied_inputs() >= goal).await;
    }

    /// Checks that every input is applied, and gives the errors that it met.
    async fn quit(mut self) -> Vec<Error> {
        assert!(self.connection.quit(&mut self.client).await);
        assert_eq!(self.client.applied_inputs(), self.inputs_sent);
        self.errors
    }
}

fn fell_silent() -> Error {
    Error::Transport("the gateway fell silent".to_owned())
}

#[test]
fn outages_of_some_seconds_cost_no_disconnect_and_no_input() {
    let site = TestWorld::new();
    let (_cluster, gateway) = cluster(&site);
    block_on(async {
        let relay = UdpRelay::start(Ipv4Addr::LOCALHOST, gateway).await;
        let mut ada = Player::join("ada", &[relay.address]).await;
        for outage_ms in [1400, 3000, 7000] {
            relay.path().is_down = true;
            ada.play_for(Duration::from_millis(outage_ms)).await;
            relay.path().is_down = false;
            let back = Instant::now();
            ada.play_inputs(1).await;
            let delay = ada.client.delay();
            println!(
                "after {outage_ms} ms: a new input was applied in {:?}; delay {delay:?}",
                back.elapsed()
            );
            ada.play_inputs(30).await;
        }
        assert_eq!(ada.quit().await, []);
    });
}

#[test]
fn a_dead_gateway_is_left_for_the_connection_that_was_dialled_during_its_silence() {
    let site = TestWorld::new();
    let (cluster, first) = cluster(&site);
    let other = gateway(&site);
    let second = address_of(&other);
    block_on(async {
        let relay = UdpRelay::start(Ipv4Addr::LOCALHOST, second).await;
        // However slow the first is to answer, the client starts there.
        relay.path().is_down = true;
        let mut ada = Player::join("ada", &[first, relay.address]).await;
        relay.path().is_down = false;
        cluster.gateway.process.signal(Signal::KILL);
        let killed = Instant::now();
        ada.play_until(|client| !client.is_welcomed()).await;
        ada.play_inputs(1).await;
        println!("a new input was applied {:?} after the crash", killed.elapsed());
        assert_eq!(ada.quit().await, [fell_silent()]);
        assert_eq!(relay.path().far_sockets_opened, 1);
    });
}

#[test]
fn a_gateway_that_is_replaced_at_its_address_is_rejoined_there() {
    let site = TestWorld::new();
    let (_cluster, _) = cluster(&site);
    let address = crate::network::gateway_address();
    let first = site.gateway_at(&address);
    let gateway = address_of(&first);
    block_on(async {
        let mut ada = Player::join("ada", &[gateway]).await;
        drop(first);
        ada.play_for(Duration::from_secs(2)).await;
        assert_eq!(ada.errors, [], "nothing has answered yet");
        let _second = site.gateway_at(&address);
        ada.play_inputs(30).await;
        assert!(!ada.quit().await.is_empty());
    });
}

#[test]
fn a_gateway_is_found_behind_many_silent_addresses_of_either_family() {
    let site = TestWorld::new();
    let (_cluster, gateway) = cluster(&site);
    let has_ipv6 = UdpSocket::bind("[::1]:0").is_ok();
    block_on(async {
        let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
        let silent = silent.local_addr().unwrap();
        let mut lists = vec![vec![silent, silent, silent, gateway]];
        let mut sockets_and_relays = Vec::new();
        if has_ipv6 {
            let silent_ipv6 = UdpSocket::bind("[::1]:0").unwrap();
            let relay = UdpRelay::start(Ipv6Addr::LOCALHOST, gateway).await;
            lists.push(vec![silent_ipv6.local_addr().unwrap(), gateway]);
            lists.push(vec![silent, relay.address]);
            sockets_and_relays.push((silent_ipv6, relay));
        }
        lists.push(resolve_all(&format!("localhost:{}", gateway.port())).await);
        for (number, addresses) in lists.iter().enumerate() {
            let player = Player::join(&format!("p{number}"), addresses).await;
            assert_eq!(player.quit().await, [], "{addresses:?}");
        }
    });
}

#[test]
fn an_untrusted_gateway_is_reported_though_its_address_of_the_other_family_is_silent() {
    let secure = Secure::new(1);
    let (_gateway, address) = secure.gateway("--allow-guests");
    let trust = Trust::authority(secure.read("other/ca.pem").as_bytes()).unwrap();
    let silent = UdpSocket::bind("[::1]:0");
    let mut addresses = vec![address.parse().unwrap()];
    addresses.extend(silent.iter().map(|socket| socket.local_addr().unwrap()));
    let error = block_on(Connection::open(&addresses, &trust)).err();
    assert!(matches!(error, Some(Error::Credentials(_))), "{error:?}");
}

#[test]
fn a_client_whose_address_changes_many_times_keeps_its_session_and_its_inputs() {
    let site = TestWorld::new();
    let (_cluster, gateway) = cluster(&site);
    block_on(async {
        let relay = UdpRelay::start(Ipv4Addr::LOCALHOST, gateway).await;
        let mut ada = Player::join("ada", &[relay.address]).await;
        let mut slowest = Duration::ZERO;
        // Each new address is as likely to reach any of the gateway's threads.
        for _ in 0..40 {
            relay.path().change_addresses();
            let changed = Instant::now();
            ada.play_inputs(2).await;
            slowest = slowest.max(changed.elapsed());
        }
        println!("two new inputs were applied at most {slowest:?} after a change");
        assert_eq!(ada.quit().await, []);
        assert!(relay.path().far_sockets_opened > 40);
    });
}

#[test]
fn a_client_whose_address_changes_during_an_outage_keeps_its_session() {
    let site = TestWorld::new();
    let (_cluster, gateway) = cluster(&site);
    block_on(async {
        let relay = UdpRelay::start(Ipv4Addr::LOCALHOST, gateway).await;
        let mut ada = Player::join("ada", &[relay.address]).await;
        relay.path().is_down = true;
        ada.play_for(Duration::from_secs(3)).await;
        relay.path().change_addresses();
        relay.path().is_down = false;
        let back = Instant::now();
        ada.play_inputs(1).await;
        println!("a new input was applied in {:?}", back.elapsed());
        assert_eq!(ada.quit().await, []);
    });
}

#[test]
fn a_path_that_starts_to_drop_large_packets_still_plays() {
    const MAX_PACKET: usize = 1250;
    let site = TestWorld::new();
    // A wide view makes snapshots that fill their packets.
    let settings = "--set interest_radius_m=250 --set full_snapshots=true --set client_kbit_per_s=2000";
    let (_cluster, gateway) = cluster_with(&site, settings);
    block_on(async {
        let relay = UdpRelay::start(Ipv4Addr::LOCALHOST, gateway).await;
        let mut ada = Player::join("ada", &[relay.address]).await;
        ada.play_until(|_| relay.path().largest_to_client > MAX_PACKET).await;
        relay.path().max_packet = Some(MAX_PACKET);
        let narrowed = Instant::now();
        // It plays until a second's inputs have gone by with no packet dropped.
        loop {
            let drops = relay.path().oversize_drops;
            let bytes = ada.client.traffic().bytes;
            ada.play_inputs(30).await;
            let dropped = relay.path().oversize_drops - drops;
            let received = ada.client.traffic().bytes - bytes;
            println!("by {:?}: {dropped} packets dropped, {received} bytes received", narrowed.elapsed());
            if dropped == 0 {
                break;
            }
        }
        assert!(relay.path().oversize_drops > 0, "no packet was large enough to be dropped");
        assert_eq!(ada.quit().await, []);
    });
}
