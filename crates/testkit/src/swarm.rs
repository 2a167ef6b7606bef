//! Runs bots against real gateways, each on its own QUIC connection.

use crate::impairment::Relays;
use crate::{Bot, Impairment};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use worldmesh_client::{Connection, Error, Trust};
use worldmesh_model::Rng;

/// Spreads the handshakes, and the moments within a tick at which the bots act.
const STAGGER: Duration = Duration::from_millis(2);
/// How long a resting bot waits for its last inputs to be applied.
const LAST_INPUTS_WITHIN: Duration = Duration::from_secs(3);

/// So that a gateway which turns everyone away is not hammered.
const RETRY: Duration = Duration::from_millis(200);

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
    /// The loss and delay between each bot and its gateway.
    pub impairment: Impairment,
    /// Where they are to gather.
    pub gather_point: GatherPoint,
}

impl Swarm {
    /// Straight to one gateway, whatever its certificate.
    pub fn local(gateway: SocketAddr) -> Self {
        Self {
            gateways: vec![gateway],
            trust: Trust::anyone(),
            impairment: Impairment::default(),
            gather_point: GatherPoint::default(),
        }
    }
}

/// Spreads `bots` over the gateways, and lets them play until `stop`. One that loses its gateway resumes on the
/// next. At the end each waits for its last inputs and logs out.
pub async fn play(bots: Vec<Bot>, swarm: Swarm, stop: CancellationToken) -> Vec<Bot> {
    let start = Instant::now();
    let mut tasks = Vec::new();
    for (index, mut bot) in (0_u32..).zip(bots) {
        let stop = stop.clone();
        let mut swarm = swarm.clone();
        let first = index as usize % swarm.gateways.len();
        swarm.gateways.rotate_left(first);
        tasks.push(tokio::spawn(async move {
            stop.run_until_cancelled(sleep(STAGGER * index)).await;
            if let Err(error) = session(&mut bot, swarm, Rng::new(index.into()), start, &stop).await {
                bot.update(start.elapsed());
                bot.fail(error);
            }
            bot
        }));
    }
    let mut finished = Vec::new();
    for task in tasks {
        finished.push(task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())));
    }
    finished
}

async fn session(
    bot: &mut Bot,
    Swarm { gateways, trust, impairment, gather_point }: Swarm,
    mut rng: Rng,
    start: Instant,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut relays = Relays::new(impairment, Rng::new(rng.bits()));
    let mut addresses = Vec::new();
    for gateway in gateways {
        addresses.push(relays.to(gateway).await.map_err(|error| Error::Transport(error.to_string()))?);
    }
    let mut connection = connect(&addresses, &trust, stop).await?;
    let mut leave_at = None;
    let mut spot = gather_point.0.subscribe();
    spot.mark_changed();
    while leave_at.is_none_or(|at| bot.client().unapplied_inputs() > 0 && Instant::now() < at) {
        let wake_at = bot.wake_at().map(|at| start + at).or(leave_at);
        let (client, report) = bot.io();
        let exchanged = tokio::select! {
            biased;
            exchanged = connection.exchange(client, report) => exchanged,
            () = sleep_until(wake_at.unwrap_or(start)), if wake_at.is_some() => Ok(()),
            () = stop.cancelled(), if leave_at.is_none() => Ok(()),
        };
        if let Err(error) = exchanged {
            if !error.is_passing() {
                return Err(error);
            }
            bot.update(start.elapsed());
            bot.fail(error.clone());
            let resume = async {
                match &error {
                    // The way to the next gateway is no better than the way to the last.
                    Error::Redirected(address) => {
                        if let Some(gateway) = worldmesh_client::resolve(address).await
                            && let Ok(relay) = relays.to(gateway).await
                        {
                            connection.prefer(relay);
                        }
                    }
                    _ => sleep(RETRY.mul_f64(rng.unit())).await,
                }
                while connection.resume(bot.io().0).await.is_err() {
                    sleep(RETRY).await;
                }
            };
            if stop.run_until_cancelled(resume).await.is_none() {
                return Err(error);
            }
        }
        if spot.has_changed().unwrap_or(false) {
            bot.gather(*spot.borrow_and_update());
        }
        if leave_at.is_none() && stop.is_cancelled() {
            bot.rest();
            leave_at = Some(Instant::now() + LAST_INPUTS_WITHIN + 4 * impairment.delay);
        }
        bot.update(start.elapsed());
    }
    connection.close().await;
    Ok(())
}

/// Tries until `stop`, since the gateway may start later than its bots.
async fn connect(
    addresses: &[SocketAddr],
    trust: &Trust,
    stop: &CancellationToken,
) -> Result<Connection, Error> {
    let mut last_failure = Error::Transport("the gateway does not answer".to_owned());
    loop {
        match stop.run_until_cancelled(Connection::open(addresses, trust)).await {
            Some(Ok(connection)) => return Ok(connection),
            Some(Err(error)) if error.is_passing() => last_failure = error,
            Some(Err(error)) => return Err(error),
            None => return Err(last_failure),
        }
        sleep(RETRY).await;
    }
}
