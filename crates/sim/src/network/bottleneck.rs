//! The routers in front of clients' slow links.

use crate::node::Node;
use crate::options::Bottleneck;
use crate::payload::Payload;
use std::collections::BTreeMap;
use std::time::Duration;
use worldmesh_model::Time;

/// About what QUIC, UDP and IP add to a packet.
const OVERHEAD_BYTES: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Direction {
    ToClient,
    FromClient,
}

#[derive(Default)]
struct Router {
    bottleneck: Option<Bottleneck>,
    /// When it will have sent all that it holds.
    free_at: Option<Time>,
}

/// By bot and direction.
#[derive(Default)]
pub(super) struct Routers(BTreeMap<(Node, Direction), Router>);

impl Routers {
    /// What is already queued leaves when it would have.
    pub(super) fn set(&mut self, bot: Node, direction: Direction, bottleneck: Option<Bottleneck>) {
        self.0.entry((bot, direction)).or_default().bottleneck = bottleneck;
    }

    /// How long a payload takes to get through, or `None` if it is dropped. Only datagrams are: the rest would be sent
    /// again.
    pub(super) fn pass(
        &mut self,
        now: Time,
        bot: Node,
        direction: Direction,
        payload: &Payload,
    ) -> Option<Duration> {
        let Some(router) = self.0.get_mut(&(bot, direction)) else { return Some(Duration::ZERO) };
        let queued = router.free_at.map_or(Duration::ZERO, |free_at| free_at.max(now) - now);
        let Some(Bottleneck { kbit_per_s, queue_bytes }) = router.bottleneck else { return Some(queued) };
        let time_for = |bytes: usize| Duration::from_secs_f64(bytes as f64 / 125.0 / f64::from(kbit_per_s));
        let len = match payload {
            Payload::Datagram(_) if queued > time_for(queue_bytes) => return None,
            Payload::Datagram(bytes) | Payload::Frame(bytes) => bytes.len(),
            _ => 0,
        };
        let wait = queued + time_for(len + OVERHEAD_BYTES);
        router.free_at = Some(now + wait);
        Some(wait)
    }
}
