//! What a running zone measures. Nothing here is ever read back.

use super::load::LADDER;
use super::messages::{MAX_HELD_INPUTS, MAX_WAITING};
use super::peers::MAX_UNACKNOWLEDGED;
use super::running::Running;
use super::topics::MAX_BROADCASTS;
use crate::game::MAX_MESSAGES;
use crate::world::{Avatar, MAX_ENTITIES};
use worldmesh_replication::feed::MAX_LAG;
use worldmesh_store::{MAX_MAIL, MAX_ORPHANS};
use worldmesh_telemetry::{Counter, Gauge, Histogram, Metrics, QueueGauge, TickMetrics};

type Depth = fn(&Running) -> usize;

const QUEUES: [(&str, usize, Depth); 15] = [
    ("entities", MAX_ENTITIES, |zone| MAX_ENTITIES - zone.world.room()),
    ("awaiting_commit", MAX_ENTITIES, |zone| zone.world.backlog()[0]),
    ("loose_saves", MAX_ENTITIES, |zone| zone.world.ledger.overdue()),
    ("claims", MAX_ORPHANS, |zone| zone.claims.wanted.len()),
    ("handoffs", MAX_ENTITIES, |zone| zone.handoffs.strays()),
    ("transfers", MAX_UNACKNOWLEDGED, |zone| zone.peers.backlog()[0]),
    ("feed_unacknowledged", MAX_LAG, |zone| zone.world.publisher.backlog()),
    ("feed_unapplied", MAX_LAG, |zone| zone.view.backlog()),
    ("messages", MAX_WAITING, |zone| zone.post.backlog()[0]),
    ("messages_in_tick", MAX_MESSAGES, |zone| zone.world.effects.sent.len()),
    ("mail_to_commit", MAX_MESSAGES, |zone| zone.world.effects.posted.len()),
    ("emitted_to_commit", MAX_MESSAGES, |zone| zone.world.effects.emitted.len()),
    ("mail_fetched", MAX_MAIL, |zone| zone.mailbox.fetched),
    ("topic_events", MAX_BROADCASTS, |zone| zone.broadcasts.backlog()),
    ("held_inputs", MAX_HELD_INPUTS, |zone| zone.post.held_inputs.len()),
];

#[derive(Debug)]
pub(super) struct Phases {
    pub(super) feeds: Histogram,
    pub(super) inputs: Histogram,
    pub(super) systems: Histogram,
    pub(super) pack: Histogram,
    pub(super) handoffs: Histogram,
    pub(super) publish: Histogram,
    pub(super) commit: Histogram,
}

#[derive(Debug)]
pub(super) struct Figures {
    is_on: bool,
    pub(super) vitals: TickMetrics,
    pub(super) phases: Phases,
    pub(super) given: Counter,
    pub(super) adopted: Counter,
    pub(super) handoff_delay: Histogram,
    pub(super) undone: Counter,
    pub(super) quarantines: Counter,
    pub(super) dropped_messages: Counter,
    pub(super) dropped_events: Counter,
    entities: Gauge,
    cells: Gauge,
    stuck: Gauge,
    queues: [QueueGauge; QUEUES.len()],
    avatar_queues: [QueueGauge; Avatar::QUEUES.len()],
}

impl Figures {
    pub(super) fn new(metrics: &Metrics) -> Self {
        let phase = |name| TickMetrics::phase(metrics, name);
        let handoffs = metrics.named("worldmesh.handoffs", "{handoff}", "Entities that changed zones");
        let faults = metrics.named("worldmesh.game.faults", "{fault}", "Calls of game code that went wrong");
        Self {
            is_on: metrics.is_on(),
            vitals: TickMetrics::new(metrics, &LADDER),
            phases: Phases {
                feeds: phase("feeds"),
                inputs: phase("inputs"),
                systems: phase("systems"),
                pack: phase("pack"),
                handoffs: phase("handoffs"),
                publish: phase("publish"),
                commit: phase("commit"),
            },
            given: handoffs.with("direction", "out").counter(),
            adopted: handoffs.with("direction", "in").counter(),
            handoff_delay: metrics
                .named(
                    "worldmesh.handoff.delay",
                    "s",
                    "From when an entity's next tick was due until its new zone runs it",
                )
                .histogram(),
            undone: faults.with("outcome", "undone").counter(),
            quarantines: faults.with("outcome", "quarantined").counter(),
            dropped_messages: metrics.drops("messages"),
            dropped_events: metrics.drops("events"),
            entities: metrics.named("worldmesh.entities", "{entity}", "Entities that a zone owns").gauge(),
            cells: metrics.named("worldmesh.cells", "{cell}", "Cells in which a zone has entities").gauge(),
            stuck: metrics
                .named(
                    "worldmesh.entities.stuck",
                    "{entity}",
                    "Entities that have been too unclean to hand off for 2 s",
                )
                .gauge(),
            queues: QUEUES.map(|(name, bound, _)| metrics.queue(name, bound)),
            avatar_queues: Avatar::QUEUES.map(|(name, bound, _)| metrics.queue(name, bound)),
        }
    }

    /// It is called between the game's part of a tick and the sending, when the queues are at their fullest.
    pub(super) fn sample(&self, zone: &Running) {
        if !self.is_on {
            return;
        }
        self.vitals.sample(&zone.meter, zone.mirrors(), zone.shedding());
        self.entities.count(zone.world.len());
        self.cells.count(zone.world.publisher.occupied().count());
        self.stuck.count(zone.handoffs.stuck(zone.tick(), zone.rules.catalog().settings()).count());
        self.queues.iter().zip(QUEUES).for_each(|(gauge, (.., depth))| gauge.set(depth(zone)));
        for (gauge, (.., depth)) in self.avatar_queues.iter().zip(Avatar::QUEUES) {
            gauge.set(zone.world.all_avatars().map(depth).max().unwrap_or(0));
        }
    }
}
