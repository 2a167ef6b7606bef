//! Runs bots against real gateways, each on a socket of its own.
//!
//! A few threads share the bots, and no bot has a task. `worker.rs` is a thread's loop, `player.rs` takes one bot from
//! its first dial to its logout, and `dialler.rs` says which gateway to try and when.

mod connection;
mod dialler;
mod meter;
mod player;
mod quic;
mod tcp;
mod websocket;
mod worker;

pub use meter::{Meter, Totals};

use crate::{Bot, Impairment};
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use worker::Worker;
use worldmesh_client::Trust;
use worldmesh_transport::Transport;

/// A further thread is started for each this many bots, while there is a core for it.
const BOTS_PER_THREAD: usize = 500;

/// Where a swarm's bots are to gather, as x and z in metres.
#[derive(Clone, Debug, Default)]
pub struct GatherPoint(watch::Sender<Option<[f64; 2]>>);

impl GatherPoint {
    /// Sends them to a spot, or lets them go.
    pub fn set(&self, spot: Option<[f64; 2]>) {
        self.0.send_replace(spot);
    }
}

/// How bots reach a cluster.
#[derive(Clone)]
pub struct Swarm {
    /// The gateways' addresses. There is at least one.
    pub gateways: Vec<SocketAddr>,
    /// Which of the gateways' certificates the bots accept.
    pub trust: Trust,
    /// WebSocket has TLS, unless the bots trust anyone.
    pub transport: Transport,
    /// The loss and delay between each bot and its gateway.
    pub impairment: Impairment,
    /// The time between one bot's first dial and the next one's.
    pub stagger: Duration,
    /// Where they are to gather.
    pub gather_point: GatherPoint,
    /// What they count while they play.
    pub meter: Arc<Meter>,
}

impl Swarm {
    /// By QUIC, straight to one gateway, whatever its certificate.
    pub fn local(gateway: SocketAddr) -> Self {
        Self {
            gateways: vec![gateway],
            trust: Trust::anyone(),
            transport: Transport::Quic,
            impairment: Impairment::default(),
            stagger: Duration::from_millis(2),
            gather_point: GatherPoint::default(),
            meter: Arc::default(),
        }
    }
}

/// Spreads `bots` over the gateways, and lets them play until `stop`. One that loses its gateway resumes on the
/// next. At the end each waits for its last inputs and logs out. Dropping the future stops them too.
pub async fn play(bots: Vec<Bot>, swarm: Swarm, stop: CancellationToken) -> Vec<Bot> {
    let stop = stop.child_token();
    let _stop_if_dropped = stop.drop_guard_ref();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = bots.len().div_ceil(BOTS_PER_THREAD).min(cores);
    let mut shares = Vec::from_iter((0..threads).map(|_| Vec::new()));
    for (number, bot) in (0_u32..).zip(bots) {
        shares[number as usize % threads].push((number, bot));
    }
    let start = Instant::now();
    let mut outcomes = Vec::new();
    for share in shares {
        let worker = Worker::new(share, &swarm, start, Handle::current());
        let stop = stop.clone();
        let (done, outcome) = oneshot::channel();
        let run = move || drop(done.send(catch_unwind(AssertUnwindSafe(|| worker.run(&stop)))));
        let thread = std::thread::Builder::new().name(format!("bots-{}", outcomes.len()));
        thread.spawn(run).expect("the system can start a thread");
        outcomes.push(outcome);
    }
    let mut finished = Vec::new();
    for outcome in outcomes {
        finished
            .extend(outcome.await.expect("it always answers").unwrap_or_else(|panic| resume_unwind(panic)));
    }
    finished.sort_by_key(|(number, _)| *number);
    finished.into_iter().map(|(_, bot)| bot).collect()
}
