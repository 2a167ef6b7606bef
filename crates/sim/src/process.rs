//! One simulated process: its state machine, its own clock, and its ends of links.

use crate::clients::Player;
use crate::network::{Happening, Name, Node};
use crate::storage::StoreCall;
use crate::watcher::Watcher;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use std::time::Duration;
use worldmesh_gateway::Gateway;
use worldmesh_model::{Time, ZoneId};
use worldmesh_orchestrator::Orchestrator;
use worldmesh_zone_server::{Watchdog, Zone};

const MILLION: u128 = 1_000_000;

pub(crate) enum Machine {
    Orchestrator(Box<Orchestrator>),
    Gateway(Box<Gateway>),
    Zone(Box<Zone>),
    Bot(Box<Player>),
    Watcher(Box<Watcher>),
    /// The store's node, or a process that has ended.
    None,
}

/// A monotonic clock, which started with its process and need not keep good time.
pub(crate) struct Clock {
    pub(crate) started: Time,
    /// Millionths of a second for each second.
    pub(crate) rate: u32,
    /// What it has gained in jumps.
    pub(crate) ahead: Duration,
}

impl Clock {
    pub(crate) fn read(&self, now: Time) -> Time {
        match u128::from(self.rate) {
            MILLION => now - self.started + self.ahead,
            rate => Duration::from_nanos_u128((now - self.started).as_nanos() * rate / MILLION) + self.ahead,
        }
    }

    /// The first moment at which it reads `time`.
    pub(crate) fn when(&self, time: Time) -> Time {
        let elapsed = time.saturating_sub(self.ahead);
        self.started
            + match u128::from(self.rate) {
                MILLION => elapsed,
                rate => Duration::from_nanos_u128((elapsed.as_nanos() * MILLION).div_ceil(rate)),
            }
    }
}

pub(crate) struct Process {
    pub(crate) machine: Machine,
    pub(crate) clock: Clock,
    pub(crate) alarm: Option<Time>,
    /// While it is paused, what has happened to it.
    pub(crate) paused: Option<Vec<Happening>>,
    /// The same while it is in a tick that takes time.
    pub(crate) busy: Option<Vec<Happening>>,
    /// What each tick takes, and each snapshot, besides what game code spends.
    pub(crate) tick_cost: Duration,
    pub(crate) snapshot_cost: Duration,
    /// The present stream of each link that is up.
    pub(crate) links: BTreeMap<Name, u64>,
    /// The links that it keeps dialling, with the zone at the other end if there is one.
    pub(crate) dials: BTreeMap<Name, Option<Node>>,
    /// The streams that it has dialled, and not yet heard are up.
    pub(crate) opening: Vec<(Name, u64)>,
    /// Which orchestrator or gateway it tries next.
    pub(crate) turn: usize,
    /// For each of its connections, in order. The first is with the store.
    pub(crate) requests: [VecDeque<StoreCall>; 2],
    /// One way, if it differs from the cluster's.
    pub(crate) store_delay: Option<Range<Duration>>,
    pub(crate) zone: Option<ZoneId>,
    /// The identity of the world that its links to zones are for, or 0 for any.
    pub(crate) world: u64,
    pub(crate) watchdog: Option<Watchdog>,
    pub(crate) exit: Option<Result<(), String>>,
}

impl Process {
    pub(crate) fn new(machine: Machine, clock: Clock) -> Self {
        let (alarm, paused, links, dials, opening, turn, requests, store_delay, zone, exit) =
            Default::default();
        let (busy, tick_cost, snapshot_cost) = Default::default();
        Self {
            machine,
            clock,
            alarm,
            paused,
            busy,
            tick_cost,
            snapshot_cost,
            links,
            dials,
            opening,
            turn,
            requests,
            store_delay,
            zone,
            world: 0,
            watchdog: None,
            exit,
        }
    }

    /// Whether it exists and is not paused.
    pub(crate) fn answers(&self) -> bool {
        !matches!(self.machine, Machine::None) && self.paused.is_none()
    }
}
