//! The driver's side of the threads that serve clients.

use super::admission::{Gate, Seat};
use super::clients::MAX_BACKLOG_BYTES;
use super::mailbox::{EVENT_QUEUE, Mailbox};
use super::metrics::{ConnectionSample, WorkerStatus};
use super::quic::QuicEndpoint;
use super::worker::{ClientOutput, Command, Worker};
use crate::machine::{ClientKey, Event, SharedShard, TickJob};
use anyhow::{anyhow, ensure};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use worldmesh_model::Time;
use worldmesh_net::{Clock, UpgradedConnection};
use worldmesh_proto::control::v1::{Queue, Report};
use worldmesh_telemetry::TickCost;

/// The most threads that serve one gateway's clients.
pub const MAX_THREADS: usize = 64;
/// This many serve all the clients that a gateway takes. Further ones would only share fewer encodings.
const MAX_DEFAULT_THREADS: usize = 16;

/// What was `chosen`, or else one for each core.
pub(crate) fn thread_count(chosen: Option<NonZeroUsize>) -> NonZeroUsize {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    chosen.or(NonZeroUsize::new(cores.min(MAX_DEFAULT_THREADS))).expect("there is a core")
}

fn stopped() -> anyhow::Error {
    anyhow!("a thread that serves clients stopped on a broken invariant; see the panic above")
}

struct WorkerHandle {
    /// Little waits here: the driver waits for the worker in each tick, and each WebSocket has a seat.
    commands: Sender<Command>,
    queued: Vec<(ClientKey, ClientOutput)>,
    shard: SharedShard,
    status: Arc<WorkerStatus>,
    thread: JoinHandle<()>,
}

/// Dropping it stops the workers, without waiting for them.
pub(crate) struct Workers {
    workers: Vec<WorkerHandle>,
    gate: Arc<Gate>,
    mailbox: Arc<Mailbox>,
    /// How many of the bytes that were sent the metrics have.
    sampled_bytes: u64,
}

/// Hands WebSockets to the workers in turn.
#[derive(Clone)]
pub(super) struct WebSocketInlet {
    workers: Arc<[Sender<Command>]>,
    next: Arc<AtomicUsize>,
}

impl WebSocketInlet {
    pub(super) fn hand_over(&self, connection: UpgradedConnection, seat: Seat) {
        let worker = self.next.fetch_add(1, Ordering::Relaxed) % self.workers.len();
        _ = self.workers[worker].send(Command::Adopt(Box::new(connection), seat));
    }
}

impl Workers {
    /// Starts a thread for each shard and its endpoint.
    pub(super) fn start(
        shards: &[SharedShard],
        endpoints: Vec<QuicEndpoint>,
        gate: &Arc<Gate>,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let mailbox = Arc::new(Mailbox::default());
        let mut workers = Vec::new();
        for (shard, quic) in shards.iter().zip(endpoints) {
            let status = Arc::new(WorkerStatus::default());
            let worker =
                Worker::new(quic, shard.clone(), gate.clone(), mailbox.clone(), status.clone(), clock)?;
            let (commands, receiver) = mpsc::channel();
            let thread =
                std::thread::Builder::new().name(format!("gateway-{}", workers.len())).spawn(move || {
                    let _span = tracing::error_span!("gateway").entered();
                    worker.run(&receiver);
                })?;
            workers.push(WorkerHandle { commands, queued: Vec::new(), shard: shard.clone(), status, thread });
        }
        Ok(Self { workers, gate: gate.clone(), mailbox, sampled_bytes: 0 })
    }

    pub(super) fn websocket_inlet(&self) -> WebSocketInlet {
        let workers = self.workers.iter().map(|worker| worker.commands.clone()).collect();
        WebSocketInlet { workers, next: Arc::default() }
    }

    /// The next thing that they have for the state machine. It is cancel-safe.
    pub(crate) async fn next_event(&self) -> Event {
        self.mailbox.next().await
    }

    /// Keeps an output for [`Self::send_queued`], which wakes each worker once for all of its own.
    pub(crate) fn queue(&mut self, key: ClientKey, output: ClientOutput) {
        let count = self.workers.len();
        self.workers[key.shard(count)].queued.push((key, output));
    }

    pub(crate) fn send_queued(&mut self) -> anyhow::Result<()> {
        for worker in &mut self.workers {
            ensure!(!worker.thread.is_finished(), stopped());
            if !worker.queued.is_empty() {
                _ = worker.commands.send(Command::Send(std::mem::take(&mut worker.queued)));
            }
        }
        Ok(())
    }

    /// Has each worker with players build a tick that began at `began`, and waits until they have. They send it
    /// afterwards, so this gives the most that the tick before cost any of them.
    ///
    /// It blocks the driver's thread, whose monitor therefore ends the process if a worker hangs.
    pub(crate) fn build(&mut self, began: Time, job: TickJob) -> anyhow::Result<TickCost> {
        let (answer, answers) = mpsc::channel();
        let mut asked = 0;
        for worker in self.workers.iter().filter(|worker| worker.shard.lock().has_players()) {
            _ = worker.commands.send(Command::Tick(began, job.clone(), answer.clone()));
            asked += 1;
        }
        drop(answer);
        let mut most = TickCost::default();
        for _ in 0..asked {
            let cost = answers.recv().map_err(|_| stopped())?;
            most = TickCost { took: most.took.max(cost.took), cpu: most.cpu.max(cost.cpu) };
        }
        Ok(most)
    }

    /// Closes every connection, and waits for the workers to end.
    pub(crate) fn stop(mut self) -> anyhow::Result<()> {
        self.send_queued()?;
        self.tell_to_stop();
        for worker in std::mem::take(&mut self.workers) {
            worker.thread.join().map_err(|_| stopped())?;
        }
        Ok(())
    }

    fn tell_to_stop(&self) {
        for worker in &self.workers {
            _ = worker.commands.send(Command::Stop);
        }
    }

    fn connections(&self) -> ConnectionSample {
        self.workers
            .iter()
            .map(|worker| worker.status.sample())
            .fold(ConnectionSample::default(), ConnectionSample::merged)
    }

    fn sent_bytes(&self) -> u64 {
        self.workers.iter().map(|worker| worker.status.sent_bytes()).sum()
    }

    /// Brings the metrics up to date.
    pub(crate) fn sample(&mut self) {
        self.gate.metrics.set_gauges(&self.connections(), self.mailbox.len());
        let sent = self.sent_bytes();
        self.gate.metrics.sent_bytes.add(sent - self.sampled_bytes);
        self.sampled_bytes = sent;
    }

    /// Adds what only the workers know to the state machine's report.
    pub(crate) fn add_to_report(&self, report: &mut Report) {
        let queue = |name: &str, depth: usize, bound: usize| Queue {
            name: name.to_owned(),
            depth: depth as u32,
            bound: bound as u32,
        };
        report.sent_bytes = self.sent_bytes();
        report.queues.push(queue("from clients", self.mailbox.len(), EVENT_QUEUE));
        report.queues.push(queue("to a client", self.connections().most_unsent_bytes(), MAX_BACKLOG_BYTES));
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.tell_to_stop();
    }
}
