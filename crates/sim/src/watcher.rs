//! A subscriber to cells in a gateway's role. It loads the zones as a gateway would, without needing clients.

use crate::network::Name;
use crate::process::{Clock, Machine};
use crate::{Cluster, Node};
use bytes::Bytes;
use std::collections::VecDeque;
use std::time::Duration;
use worldmesh_model::{Cell, Role, Tick, ZoneId};
use worldmesh_proto::LinkEvent;
use worldmesh_proto::zone::v1::{Batch, GatewayFrame};
use worldmesh_replication::Table;
use worldmesh_replication::feed::{self, Subscriber};
use worldmesh_testkit::Violations;

#[doc(hidden)]
pub struct Watcher {
    feeds: Subscriber,
    /// One that does not read only acknowledges, and so uses no more of the zones' memory and caches than a gateway on
    /// another machine would.
    reads: bool,
    /// The last tick that it has from every zone.
    pub tick: Tick,
    outputs: VecDeque<(ZoneId, GatewayFrame)>,
}

impl Watcher {
    pub fn table(&self) -> &Table {
        self.feeds.table()
    }

    pub fn handle(&mut self, zone: ZoneId, link: LinkEvent<Batch>, violations: &mut Violations) {
        match link {
            LinkEvent::Up => self.feeds.connect(zone, false),
            LinkEvent::Down => self.feeds.disconnect(zone),
            LinkEvent::Frame(Batch { tick, records, .. }) => {
                let (tick, records) = (Tick(tick), if self.reads { records } else { Bytes::new() });
                let mut errors =
                    Vec::from_iter(self.feeds.receive(zone, feed::Batch { tick, records }, true).err());
                if tick > self.tick && self.feeds.is_ready(tick) {
                    errors.extend(self.feeds.advance(tick).into_iter().map(|(_, error)| error));
                    self.tick = tick;
                }
                errors.iter().for_each(|error| violations.add(format!("a feed cannot be read: {error}")));
            }
        }
        self.feeds.poll_requests(|zone, request| {
            let frame = GatewayFrame { feed_request: request.encode(), ..GatewayFrame::default() };
            self.outputs.push_back((zone, frame));
        });
    }

    pub fn poll(&mut self) -> Option<(ZoneId, GatewayFrame)> {
        self.outputs.pop_front()
    }
}

impl Cluster {
    /// Starts a watcher of these cells, in the zones that there are now.
    #[doc(hidden)]
    pub fn add_watcher(&mut self, cells: &[Cell], reads: bool) -> Node {
        let mut feeds = Subscriber::new(self.rules.catalog().clone(), Role::Client);
        cells.iter().for_each(|cell| feeds.want_cell(*cell, true));
        let watcher = Watcher { feeds, reads, tick: Tick(0), outputs: VecDeque::new() };
        let clock = Clock { started: self.now(), rate: 1_000_000, ahead: Duration::ZERO };
        let node = self.start(Machine::Watcher(watcher.into()), clock);
        for zone in self.ready_zones() {
            self.keep_dialling(node, Name::Zone(zone), self.zone(zone));
        }
        node
    }

    #[doc(hidden)]
    pub fn watcher(&self, node: Node) -> &Watcher {
        let Machine::Watcher(watcher) = &self.processes[node.0].machine else {
            unreachable!("nothing ends a watcher")
        };
        watcher
    }
}
