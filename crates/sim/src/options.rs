//! The conditions that a simulated cluster runs in.

use std::ops::Range;
use std::time::Duration;
use worldmesh_model::clock::Pacing;

/// The network between each client and the gateway, the same in both directions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClientLink {
    /// One way. Each datagram draws its own, so a wide range reorders them.
    pub delay: Range<Duration>,
    /// The share of datagrams that are lost.
    pub loss: f64,
    /// The share of datagrams that arrive twice.
    pub duplication: f64,
}

/// The slowest hop in one direction of a bot's link: a router that sends at a fixed rate, and queues what comes faster.
/// See [`Cluster::set_downlink`](crate::Cluster::set_downlink).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    /// Above 0. Each packet counts for 60 bytes more than it holds.
    pub kbit_per_s: u32,
    /// A datagram that finds more than this waiting is lost. A frame is never lost.
    pub queue_bytes: usize,
}

/// How a [`Cluster`](crate::Cluster) is set up. Later versions may add fields, so end with `..Options::default()`.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// Decides the world, every delay and every loss.
    pub seed: u64,
    /// One way, between servers.
    pub server_delay: Range<Duration>,
    /// One way, to the store.
    pub store_delay: Range<Duration>,
    /// The network between clients and gateways.
    pub clients: ClientLink,
    /// How servers wait for feeds.
    #[doc(hidden)]
    pub pacing: Pacing,
    /// What each entity takes its zone in each tick, besides what game code [`spend`](crate::spend)s.
    pub entity_cost: Duration,
    /// The most by which a server's wall clock is wrong.
    pub clock_skew: Duration,
    /// The most by which a server's clock runs fast or slow, as a share.
    pub clock_drift: f64,
    /// How fast the bots' clocks run, as a share above or below the true rate.
    pub client_clock_drift: f64,
    /// Whether bots act once for each snapshot, and not by their own clocks.
    pub lockstep: bool,
    /// Whether to run the checkers that need the truth, which reads every entity in every tick.
    #[doc(hidden)]
    pub check: bool,
}

impl Default for Options {
    /// A data centre, and clients on a good connection.
    fn default() -> Self {
        let us = Duration::from_micros;
        let ms = Duration::from_millis;
        Self {
            seed: 0,
            server_delay: us(100)..ms(2),
            store_delay: us(500)..ms(5),
            clients: ClientLink { delay: ms(20)..ms(22), ..ClientLink::default() },
            pacing: Pacing::default(),
            entity_cost: Duration::ZERO,
            clock_skew: Duration::ZERO,
            clock_drift: 0.0,
            client_clock_drift: 0.0,
            lockstep: false,
            check: true,
        }
    }
}

impl Options {
    /// No delay anywhere, and bots in lockstep. A game then plays the same on any number of zones.
    pub fn instant() -> Self {
        Self {
            server_delay: Duration::ZERO..Duration::ZERO,
            store_delay: Duration::ZERO..Duration::ZERO,
            clients: ClientLink::default(),
            lockstep: true,
            ..Self::default()
        }
    }
}
