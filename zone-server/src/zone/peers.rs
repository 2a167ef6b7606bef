//! The links to other zones, and the numbering that makes transfers arrive exactly once across broken ones.

use super::interface::Output;
use prost::Message;
use std::collections::{BTreeMap, VecDeque};
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Tick, ZoneId};
use worldmesh_proto::zone::v1::{PeerFrame, Transfer, transfer};

/// With this many transfers unacknowledged, a peer gets no more handoffs, and messages to it are dropped.
pub(super) const MAX_UNACKNOWLEDGED: usize = 1 << 16;
/// A frame takes no further transfer once it holds this many bytes of them.
const TRANSFER_BYTES_PER_FRAME: usize = 1 << 20;
/// A peer whose feed is this many ticks behind is given no entities, since they would wait there unplayed.
const MAX_SILENT_TICKS: u64 = 8;
/// A peer counts as giving entities for this long after its last.
const GIVING_TICKS: u64 = 8;
/// What any other may begin with, since many could begin in one tick.
const FIRST_INTAKE: usize = 32;

#[derive(Debug, Default)]
struct Peer {
    dialled: bool,
    up: bool,
    /// The tick of its last batch.
    heard: Tick,
    /// How many transfers have come from it, and how many it has acknowledged.
    received: u64,
    acknowledged: u64,
    unacknowledged: VecDeque<Transfer>,
    /// How many of those went out on the present link.
    sent: usize,
    frame: Option<Box<PeerFrame>>,
    /// The handoffs that it takes in a tick, and those that it was sent in this one.
    intake: u32,
    taken: u32,
    /// Whether it is drained and about to exit.
    vacated: bool,
    /// Until this tick it counts as giving entities to this zone.
    gives_until: Tick,
}

/// The other zones that are not known to be dead, whether or not they have ever been reached.
#[derive(Debug, Default)]
pub(super) struct Peers(BTreeMap<ZoneId, Peer>);

impl Peers {
    /// Makes `zone` a peer, so that what is meant for it waits for its link. Returns whether it is new.
    pub(super) fn add(&mut self, zone: ZoneId) -> bool {
        let is_new = !self.0.contains_key(&zone);
        self.0.entry(zone).or_default();
        is_new
    }

    pub(super) fn remove(&mut self, zone: ZoneId) {
        self.0.remove(&zone);
    }

    /// Returns true the first time that it is called for a peer.
    pub(super) fn start_dialling(&mut self, zone: ZoneId) -> bool {
        self.0.get_mut(&zone).is_some_and(|peer| !std::mem::replace(&mut peer.dialled, true))
    }

    pub(super) fn link_up(&mut self, zone: ZoneId) {
        if let Some(peer) = self.0.get_mut(&zone) {
            peer.up = true;
            peer.sent = 0;
        }
    }

    /// Returns whether `zone` is a peer.
    pub(super) fn link_down(&mut self, zone: ZoneId) -> bool {
        let Some(peer) = self.0.get_mut(&zone) else { return false };
        peer.up = false;
        peer.frame = None;
        true
    }

    /// Takes in a frame's acknowledgement, and gives the frame without the transfers that had come before. It gives
    /// `None` if the link is not up.
    pub(super) fn receive(
        &mut self,
        zone: ZoneId,
        mut frame: PeerFrame,
        tick: Tick,
    ) -> Result<Option<PeerFrame>, Malformed> {
        let Some(peer) = self.0.get_mut(&zone).filter(|peer| peer.up) else { return Ok(None) };
        let newly = frame.received.saturating_sub(peer.acknowledged) as usize;
        let repeated = peer.received.checked_sub(frame.offset).filter(|_| newly <= peer.unacknowledged.len());
        let repeated = repeated.ok_or(Malformed("transfers are misnumbered"))? as usize;
        peer.unacknowledged.drain(..newly);
        peer.acknowledged += newly as u64;
        peer.sent = peer.sent.saturating_sub(newly);
        if let Some(batch) = &frame.batch {
            peer.heard = Tick(batch.tick);
            peer.intake = frame.intake;
            peer.vacated = frame.vacated;
        }
        if frame.transfers.iter().any(|transfer| matches!(transfer.body, Some(transfer::Body::Handoff(_)))) {
            peer.gives_until = tick + GIVING_TICKS;
        }
        frame.transfers.drain(..repeated.min(frame.transfers.len()));
        peer.received += frame.transfers.len() as u64;
        Ok(Some(frame))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn zones(&self) -> Vec<ZoneId> {
        self.0.keys().copied().collect()
    }

    /// The next frame to `zone`, if its link is up.
    pub(super) fn frame(&mut self, zone: ZoneId) -> Option<&mut PeerFrame> {
        self.0.get_mut(&zone).filter(|peer| peer.up).map(|peer| &mut **peer.frame.get_or_insert_default())
    }

    pub(super) fn all_acknowledged(&self) -> bool {
        self.0.values().all(|peer| peer.unacknowledged.is_empty())
    }

    /// The most transfers that any one peer has yet to acknowledge.
    pub(super) fn backlog(&self) -> usize {
        self.0.values().map(|peer| peer.unacknowledged.len()).max().unwrap_or(0)
    }

    fn has_room(&self, zone: ZoneId) -> bool {
        self.0.get(&zone).is_some_and(|peer| peer.unacknowledged.len() < MAX_UNACKNOWLEDGED)
    }

    /// Whether an entity that is handed to `zone` would run there at once.
    pub(super) fn is_responsive(&self, zone: ZoneId, tick: Tick) -> bool {
        self.has_room(zone)
            && self.0.get(&zone).is_some_and(|peer| peer.up && tick.since(peer.heard) <= MAX_SILENT_TICKS)
    }

    /// The peers whose feeds are arriving.
    pub(super) fn heard_by(&self, tick: Tick) -> impl Iterator<Item = ZoneId> {
        let is_heard = move |peer: &Peer| peer.up && tick.since(peer.heard) <= MAX_SILENT_TICKS;
        self.0.iter().filter(move |(_, peer)| is_heard(peer)).map(|(zone, _)| *zone)
    }

    /// Whether `zone` is responsive, and not draining.
    pub(super) fn takes_entities(&self, zone: ZoneId, tick: Tick) -> bool {
        self.is_responsive(zone, tick) && self.0[&zone].intake > 0
    }

    /// Whether a message can go by way of `zone`.
    pub(super) fn can_forward(&self, zone: ZoneId) -> bool {
        self.0.get(&zone).is_some_and(|peer| !peer.vacated)
    }

    /// Counts a handoff to `zone` in this tick, if it takes one more.
    pub(super) fn take_intake(&mut self, zone: ZoneId) -> bool {
        self.0.get_mut(&zone).filter(|peer| peer.taken < peer.intake).map(|peer| peer.taken += 1).is_some()
    }

    /// Ends a tick by sharing out among the peers the handoffs that this zone can take in the next.
    pub(super) fn offer_intake(&mut self, tick: Tick, allowance: usize, vacated: bool) {
        let givers = self.0.values().filter(|peer| peer.gives_until > tick).count();
        for peer in self.0.values_mut() {
            peer.taken = 0;
            if let Some(frame) = &mut peer.frame {
                let intake = if peer.gives_until > tick {
                    allowance.div_ceil(givers)
                } else {
                    allowance.div_ceil(givers + 1).min(FIRST_INTAKE)
                };
                frame.intake = intake as u32;
                frame.vacated = vacated;
            }
        }
    }

    /// Sends something that must arrive exactly once.
    pub(super) fn transfer(&mut self, zone: ZoneId, body: transfer::Body) {
        if let Some(peer) = self.0.get_mut(&zone) {
            peer.unacknowledged.push_back(Transfer { body: Some(body) });
        }
    }

    /// The same, if the peer has room for it. Returns whether it had.
    pub(super) fn try_transfer(&mut self, zone: ZoneId, body: transfer::Body) -> bool {
        let has_room = self.has_room(zone);
        if has_room {
            self.transfer(zone, body);
        }
        has_room
    }

    pub(super) fn flush(&mut self, outputs: &mut VecDeque<Output>) {
        for (zone, peer) in self.0.iter_mut().filter(|(_, peer)| peer.up) {
            while peer.sent < peer.unacknowledged.len() || peer.frame.is_some() {
                let offset = peer.acknowledged + peer.sent as u64;
                let mut bytes = 0;
                let fits = |transfer: &&Transfer| {
                    let before = bytes;
                    bytes += transfer.encoded_len();
                    before < TRANSFER_BYTES_PER_FRAME
                };
                let transfers: Vec<_> =
                    peer.unacknowledged.range(peer.sent..).take_while(fits).cloned().collect();
                peer.sent += transfers.len();
                // The batch goes last: a peer that has a tick's batch must have its transfers.
                let mut frame =
                    peer.frame.take_if(|_| peer.sent == peer.unacknowledged.len()).unwrap_or_default();
                frame.received = peer.received;
                frame.offset = offset;
                frame.transfers = transfers;
                outputs.push_back(Output::Peer(*zone, frame));
            }
        }
    }
}
