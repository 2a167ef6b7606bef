//! The network's thread. It keeps the connection alive whether or not the engine polls, and passes bytes both ways.
//!
//! It decides nothing: after a failure it waits to be told to reopen. The lock is never held over any I/O.

use bytes::Bytes;
use std::collections::VecDeque;
use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use worldmesh_client::untyped::{Arrival, Carrier};
use worldmesh_client::{Client, Connection, Error, Trust, resolve};

/// With this much waiting for a poll, reading stops. QUIC then holds frames back, and drops the oldest datagrams.
const MAX_ARRIVED_BYTES: usize = 4 << 20;
/// Newer datagrams repeat what older ones said, so few are worth queueing.
const MAX_DATAGRAMS: usize = 16;
/// The system's look-up of a name cannot be cancelled, so it is waited for only this long.
const LOOKUP_ENDS_WITHIN: Duration = Duration::from_millis(250);

/// What has come since the last poll.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) arrivals: Vec<Arrival>,
    bytes: usize,
    /// It came after the arrivals.
    pub(crate) failure: Option<Error>,
}

#[derive(Default)]
struct Mailbox {
    inbox: Inbox,
    /// Each answers an arrival, but for the hello and the end of loading, so the inbox bounds them.
    frames: Vec<Bytes>,
    datagrams: VecDeque<Bytes>,
    welcomed: bool,
    /// Where to, and whether the client had been welcomed. While it is set, all else is for the next connection.
    reopen: Option<(Option<String>, bool)>,
    has_connected: bool,
    round_trip: Duration,
}

#[derive(Default)]
struct Shared {
    mailbox: Mutex<Mailbox>,
    changed: Notify,
    closed: CancellationToken,
}

pub(crate) struct Relay {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub(crate) fn start(gateways: Vec<String>, trust: Trust) -> std::io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let own = shared.clone();
        // The runtime is built there too, so that it leaves nothing on the engine's thread.
        let run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                runtime.block_on(own.run(&gateways, &trust));
                runtime.shutdown_timeout(LOOKUP_ENDS_WITHIN);
            }
            Err(error) => own.lock().inbox.failure = Some(Error::Transport(error.to_string())),
        };
        let thread = std::thread::Builder::new().name("worldmesh".to_owned()).spawn(run)?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub(crate) fn receive(&self) -> Inbox {
        self.shared.change(|mailbox| take(&mut mailbox.inbox))
    }

    /// Takes what `client` has to send.
    pub(crate) fn send(&self, client: &mut Client) {
        let datagram = client.poll_datagram();
        self.shared.change(|mailbox| {
            mailbox.frames.extend(std::iter::from_fn(|| client.poll_frame()));
            mailbox.datagrams.extend(datagram);
            if mailbox.datagrams.len() > MAX_DATAGRAMS {
                mailbox.datagrams.pop_front();
            }
            mailbox.welcomed = client.is_welcomed();
        });
    }

    /// Drops the connection with all that it has yet to deliver either way, and opens another.
    pub(crate) fn reopen(&self, redirect: Option<String>, welcomed: bool) {
        let reopen = Some((redirect, welcomed));
        self.shared
            .change(|mailbox| *mailbox = Mailbox { reopen, has_connected: true, ..Mailbox::default() });
    }

    /// Logs out. The thread ends soon after.
    pub(crate) fn close(&self) {
        self.shared.closed.cancel();
    }

    pub(crate) fn has_connected(&self) -> bool {
        self.shared.lock().has_connected
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.shared.lock().round_trip
    }
}

impl Drop for Relay {
    /// Waits for the thread, since the engine may unload the library next.
    fn drop(&mut self) {
        self.close();
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn open(gateways: &[String], trust: &Trust) -> Result<Carrier, Error> {
    let mut addresses = Vec::new();
    for gateway in gateways {
        addresses.extend(resolve(gateway).await);
    }
    if addresses.is_empty() {
        return Err(Error::Transport(format!("no address was found for {}", gateways.join(" or "))));
    }
    Connection::open(&addresses, trust).await.map(Carrier)
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Mailbox> {
        self.mailbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Mailbox) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_one();
        result
    }

    /// Changes the mailbox, unless the connection has been given up meanwhile.
    fn report(&self, change: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = self.lock();
        if mailbox.reopen.is_none() {
            change(&mut mailbox);
        }
    }

    async fn run(&self, gateways: &[String], trust: &Trust) {
        let mut carrier = match self.closed.run_until_cancelled(open(gateways, trust)).await {
            Some(Ok(carrier)) => carrier,
            Some(Err(error)) => return self.report(|mailbox| mailbox.inbox.failure = Some(error)),
            None => return,
        };
        self.lock().has_connected = true;
        self.closed.run_until_cancelled(self.carry(&mut carrier)).await;
        carrier.0.close().await;
    }

    async fn carry(&self, carrier: &mut Carrier) {
        let mut outcome = self.exchange(carrier).await;
        loop {
            self.report(|mailbox| mailbox.inbox.failure = outcome.err());
            let (redirect, welcomed) = loop {
                let reopen = self.lock().reopen.take();
                match reopen {
                    Some(reopen) => break reopen,
                    None => self.changed.notified().await,
                }
            };
            outcome = async {
                carrier.reopen(redirect, welcomed).await?;
                self.exchange(carrier).await
            }
            .await;
        }
    }

    /// Runs until the connection fails, or is to be reopened.
    async fn exchange(&self, carrier: &mut Carrier) -> Result<(), Error> {
        loop {
            let (frames, datagrams, welcomed, has_room) = match &mut *self.lock() {
                Mailbox { reopen: Some(_), .. } => return Ok(()),
                Mailbox { frames, datagrams, welcomed, inbox, .. } => {
                    (take(frames), take(datagrams), *welcomed, inbox.bytes < MAX_ARRIVED_BYTES)
                }
            };
            frames.into_iter().for_each(|frame| carrier.send_frame(frame));
            datagrams.into_iter().for_each(|datagram| carrier.send_datagram(datagram));
            let arrival = tokio::select! {
                () = self.changed.notified() => continue,
                arrival = carrier.receive(welcomed), if has_room => arrival?,
            };
            let (Arrival::Frame(bytes) | Arrival::Datagram(bytes)) = &arrival;
            let (bytes, round_trip) = (size_of::<Arrival>() + bytes.len(), carrier.round_trip());
            self.report(|mailbox| {
                mailbox.inbox.arrivals.push(arrival);
                (mailbox.inbox.bytes, mailbox.round_trip) = (mailbox.inbox.bytes + bytes, round_trip);
            });
        }
    }
}
