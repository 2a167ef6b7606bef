//! The second halves of faults: what happens when one ends, or when a lagging replica takes over.

use super::orders::Orders;
use super::outcome::StormLog;
use super::players::Players;
use crate::bug::Bug;
use crate::cluster::{Cluster, Replica};
use crate::node::{BotId, Node};
use crate::options::Options;
use std::time::Duration;
use worldmesh_model::{Cell, EntityId, Time, ZoneId};

pub(super) enum FollowUp {
    Unpause(Node),
    /// Each is from the first node to the second.
    HealCuts(Vec<(Node, Node)>),
    ResetServerDelay,
    ResetClientLink,
    RemoveBottlenecks(BotId),
    EndClientOutages,
    EndStoreOutage,
    EndStoreLoss,
    ResetStoreDelay(Node),
    EndOverload(Node),
    ResumeBalancing,
    Pin(Cell, ZoneId),
    Unpin(Cell),
    LogIn {
        account: usize,
    },
    UnlockRow(EntityId),
    ReplaceStore(Box<LaggingStore>),
    RemoveBug,
}

/// A copy of the store that has fallen behind.
pub(super) struct LaggingStore {
    pub(super) replica: Replica,
    /// The orders that it has.
    pub(super) orders: Orders,
    /// How it takes the store's place.
    pub(super) promote: fn(&mut Cluster, Replica),
}

impl FollowUp {
    /// `baseline` has the network's conditions without faults.
    pub(super) fn run(
        self,
        baseline: &Options,
        cluster: &mut Cluster,
        players: &mut Players<'_>,
        orders: &mut Orders,
        log: &mut StormLog,
    ) {
        match self {
            Self::Unpause(node) => cluster.unpause(node),
            Self::HealCuts(cuts) => {
                for (from, to) in cuts {
                    cluster.mend(from, to);
                }
            }
            Self::ResetServerDelay => cluster.set_server_delay(baseline.server_delay.clone()),
            Self::ResetClientLink => cluster.set_client_link(baseline.clients.clone()),
            Self::RemoveBottlenecks(bot) => {
                cluster.set_downlink(bot, None);
                cluster.set_uplink(bot, None);
            }
            Self::EndClientOutages => cluster.set_client_links_down(false),
            Self::EndStoreOutage => cluster.set_store_down(false),
            Self::EndStoreLoss => cluster.set_store_loss(0.0),
            Self::ResetStoreDelay(node) => cluster.set_store_delay(node, None),
            Self::EndOverload(node) => cluster.set_tick_cost(node, Duration::ZERO),
            // There may be no leader to take these three.
            Self::ResumeBalancing => _ = cluster.pause_balancing(false),
            Self::Pin(cell, zone) => _ = cluster.pin(cell, zone),
            Self::Unpin(cell) => _ = cluster.unpin(cell),
            Self::LogIn { account } => players.log_in(account, cluster),
            Self::UnlockRow(id) => cluster.set_row_locked(id, false),
            Self::ReplaceStore(lagging) => {
                log.add(cluster.now(), "the store goes back");
                *orders = lagging.orders;
                (lagging.promote)(cluster, lagging.replica);
            }
            Self::RemoveBug => {
                if let Some((handler, entity)) = cluster.remove_bug().and_then(Bug::into_victim) {
                    log.add(cluster.now(), &format!("{handler} is fixed, which first failed for {entity:?}"));
                }
                cluster.release_all();
            }
        }
    }
}

/// The follow-ups that have yet to run.
#[derive(Default)]
pub(super) struct FollowUps(Vec<(Time, FollowUp)>);

impl FollowUps {
    pub(super) fn schedule(&mut self, at: Time, follow_up: FollowUp) {
        self.0.push((at, follow_up));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn will_replace_store(&self) -> bool {
        self.0.iter().any(|(_, follow_up)| matches!(follow_up, FollowUp::ReplaceStore(_)))
    }

    /// In the order in which they were scheduled.
    pub(super) fn take_due(&mut self, now: Time) -> Vec<FollowUp> {
        self.0.extract_if(.., |(at, _)| *at <= now).map(|(_, follow_up)| follow_up).collect()
    }
}
