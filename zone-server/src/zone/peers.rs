//! The links to other zones, and the numbering that makes transfers arrive exactly once across broken ones.

use super::Output;
use super::running::Running;
use crate::world::Subscriber;
use prost::Message;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use worldmesh_model::bytes::Malformed;
use worldmesh_model::{Role, Tick, Time, ZoneId};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::zone::v1::{PeerFrame, Transfer, transfer};
use worldmesh_replication::feed::Batch;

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
    received: u64,
    acknowledged: u64,
    unacknowledged: VecDeque<Transfer>,
    /// How many of those went out on the present link.
    sent: usize,
    frame: Option<Box<PeerFrame>>,
    /// The handoffs that it takes in a tick, and those that it was sent in this one.
    intake: u32,
    taken: u32,
    vacated: bool,
    /// Until this tick it counts as giving entities to this zone.
    gives_until: Tick,
}

/// The other zones that are not known to be dead, whether or not they have ever been reached.
#[derive(Debug, Default)]
pub(super) struct Peers(BTreeMap<ZoneId, Peer>);

impl Peers {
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

    /// The most transfers that any one peer has yet to acknowledge, and the bound on that.
    pub(super) fn backlog(&self) -> [usize; 2] {
        [self.0.values().map(|peer| peer.unacknowledged.len()).max().unwrap_or(0), MAX_UNACKNOWLEDGED]
    }

    pub(super) fn has_room(&self, zone: ZoneId) -> bool {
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
    pub(super) fn is_a_way(&self, zone: ZoneId) -> bool {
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
                let intake = match peer.gives_until > tick {
                    true => allowance.div_ceil(givers),
                    false => allowance.div_ceil(givers + 1).min(FIRST_INTAKE),
                };
                (frame.intake, frame.vacated) = (intake as u32, vacated);
            }
        }
    }

    pub(super) fn transfer(&mut self, zone: ZoneId, body: transfer::Body) {
        if let Some(peer) = self.0.get_mut(&zone) {
            peer.unacknowledged.push_back(Transfer { body: Some(body) });
        }
    }

    pub(super) fn flush(&mut self, outputs: &mut VecDeque<Output>) {
        for (zone, peer) in self.0.iter_mut().filter(|(_, peer)| peer.up) {
            while peer.sent < peer.unacknowledged.len() || peer.frame.is_some() {
                let (offset, mut bytes) = (peer.acknowledged + peer.sent as u64, 0);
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
                (frame.received, frame.offset, frame.transfers) = (peer.received, offset, transfers);
                outputs.push_back(Output::Peer(*zone, frame));
            }
        }
    }
}

impl Running {
    /// Makes sure that `zone` is among the peers, so that what is meant for it waits for its link. `None` if it is no
    /// peer.
    fn add_peer(&mut self, zone: ZoneId) -> Option<&mut Peer> {
        if zone == self.id || self.membership.is_dead(zone) {
            return None;
        }
        if let Entry::Vacant(vacant) = self.peers.0.entry(zone) {
            vacant.insert(Peer::default());
            self.repeat_broadcasts_to(zone);
        }
        self.peers.0.get_mut(&zone)
    }

    pub(super) fn expect_peers(&mut self) {
        for zone in self.membership.live.clone() {
            self.add_peer(zone);
        }
    }

    /// Learns of a zone from the orchestrator. Of each pair, the higher id dials.
    pub(super) fn meet(&mut self, zone: ZoneId, address: String) {
        let dials = zone < self.id;
        if let Some(peer) = self.add_peer(zone)
            && dials
            && !std::mem::replace(&mut peer.dialled, true)
        {
            self.outputs.push_back(Output::Dial(zone, address));
        }
    }
    pub(super) fn peer(&mut self, now: Time, zone: ZoneId, link: LinkEvent<PeerFrame>) {
        match link {
            LinkEvent::Up => {
                let Some(peer) = self.add_peer(zone) else {
                    return self.outputs.push_back(Output::ForgetPeer(zone));
                };
                peer.up = true;
                peer.sent = 0;
                self.view.connect(zone, false);
            }
            LinkEvent::Down => {
                self.link_down(zone);
                // The orchestrator fences a crashed zone once nobody says that they hear it.
                self.pulse.hurry(now);
            }
            LinkEvent::Frame(frame) => {
                if let Err(error) = self.peer_frame(now, zone, frame) {
                    self.reset_peer(zone, error);
                }
            }
        }
    }

    fn link_down(&mut self, zone: ZoneId) {
        if let Some(peer) = self.peers.0.get_mut(&zone) {
            (peer.up, peer.frame) = (false, None);
            self.view.disconnect(zone);
            self.world.publisher.close(Subscriber::Zone(zone));
        }
    }

    pub(super) fn reset_peer(&mut self, zone: ZoneId, error: Malformed) {
        assert!(zone != self.id, "a zone cannot read its own feed: {error}");
        tracing::error!(%zone, %error, "the link to another zone is reset");
        self.link_down(zone);
        self.outputs.push_back(Output::ResetPeer(zone));
    }

    /// Takes nothing more from a dead zone.
    pub(super) fn forget_peer(&mut self, zone: ZoneId) {
        self.link_down(zone);
        self.peers.0.remove(&zone);
        self.outputs.push_back(Output::ForgetPeer(zone));
    }

    fn peer_frame(&mut self, now: Time, zone: ZoneId, frame: PeerFrame) -> Result<(), Malformed> {
        let tick = self.tick();
        let Some(peer) = self.peers.0.get_mut(&zone).filter(|peer| peer.up) else { return Ok(()) };
        let newly = frame.received.saturating_sub(peer.acknowledged) as usize;
        let repeated = peer.received.checked_sub(frame.offset).filter(|_| newly <= peer.unacknowledged.len());
        let repeated = repeated.ok_or(Malformed("transfers are misnumbered"))? as usize;
        peer.unacknowledged.drain(..newly);
        peer.acknowledged += newly as u64;
        peer.sent = peer.sent.saturating_sub(newly);
        peer.received += frame.transfers.len().saturating_sub(repeated) as u64;
        if let Some(batch) = &frame.batch {
            (peer.heard, peer.intake, peer.vacated) = (Tick(batch.tick), frame.intake, frame.vacated);
        }
        if frame.transfers.iter().any(|transfer| matches!(transfer.body, Some(transfer::Body::Handoff(_)))) {
            peer.gives_until = tick + GIVING_TICKS;
        }

        for transfer in frame.transfers.into_iter().skip(repeated) {
            match transfer.body {
                Some(transfer::Body::Handoff(handoff)) => self.handoffs.arrive(zone, *handoff),
                Some(transfer::Body::Message(envelope)) => self.route(envelope),
                Some(transfer::Body::Settled(settled)) => self.handoffs.settle(&settled),
                Some(transfer::Body::Broadcast(broadcast)) => self.take_broadcast(zone, broadcast),
                None => {}
            }
        }
        frame.unreliable.into_iter().for_each(|envelope| self.route(envelope));
        frame.inputs.into_iter().for_each(|inputs| self.take_inputs(inputs));
        self.mailbox.announced |= frame.mail;
        self.answer_search(zone, &frame.sought, &frame.found);
        frame.expect.into_iter().for_each(|cell| self.coverage.touch(cell.into(), tick, &mut self.view));
        self.feed_request(Subscriber::Zone(zone), Role::Server, &frame.feed_request)?;
        match frame.batch.map(|batch| Batch { tick: Tick(batch.tick), records: batch.records }) {
            Some(batch) => {
                if self.ticker.last().is_some() {
                    self.figures.vitals.fed(now.saturating_sub(self.ticker.start(batch.tick)));
                }
                let on_time = now <= self.ticker.deadline(batch.tick + 1);
                self.view.receive(zone, batch, on_time)
            }
            None => Ok(()),
        }
    }
}
