//! A second connection, dialled while the first is silent.
//!
//! A client cannot tell an outage from a dead gateway. After an outage the first connection speaks again, and the
//! spare is dropped. If the spare's handshake ends while the first stays silent, the fault is not the network's.

use super::dial::dial;
use super::link::Link;
use super::tls::Trust;
use crate::client::LAST_LOOK;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

/// The pause after no gateway could be reached, or none was trusted.
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Time for a process that was itself held up to read what has come meanwhile.
const CATCH_UP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) enum Spare {
    #[default]
    None,
    /// It is a task, so it goes on while the game does something else.
    Dialling(AbortOnDropHandle<Link>),
    Ready(Box<Link>),
}

impl Spare {
    /// Starts to dial at `dial_at`, and returns once the spare is ready. The first of `gateways` is the silent one,
    /// which is tried last. It is cancel-safe.
    pub(super) async fn wait_until_ready(
        &mut self,
        dial_at: Instant,
        gateways: &[SocketAddr],
        trust: &Trust,
    ) {
        if let Self::None = self {
            sleep_until(dial_at).await;
            let mut gateways = gateways.to_vec();
            gateways.rotate_left(1);
            *self = Self::Dialling(AbortOnDropHandle::new(tokio::spawn(open(gateways, trust.clone()))));
        }
        if let Self::Dialling(task) = self {
            *self = task.await.map_or(Self::None, |link| Self::Ready(link.into()));
        }
    }

    /// Gives the spare if it can be used, and leaves none.
    pub(super) fn take(&mut self) -> Option<Link> {
        match std::mem::take(self) {
            Self::Ready(link) if link.is_open() => Some(*link),
            _ => None,
        }
    }
}

async fn open(gateways: Vec<SocketAddr>, trust: Trust) -> Link {
    let link = loop {
        match dial(&gateways, &trust).await {
            Ok(link) => break link,
            Err(_) => sleep(RETRY_AFTER).await,
        }
    };
    sleep(LAST_LOOK).await;
    // This starts only once the process runs again, if it was held up in the last.
    sleep(CATCH_UP).await;
    link
}
