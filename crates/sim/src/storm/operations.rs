//! The faults of a real store and of game code, and what an operator does about them.

use super::Storm;
use super::weather::{Fault, Mending};
use crate::sabotage::Sabotage;
use crate::{Node, Replica};
use std::collections::BTreeSet;
use std::time::Duration;
use worldmesh_store::WITNESS_WAIT;

/// A replica that has fallen behind, and the orders that it has.
pub(super) struct Lagging {
    replica: Replica,
    orders: BTreeSet<u64>,
}

impl Storm<'_> {
    fn servers(&self) -> Vec<Node> {
        [self.cluster.orchestrators(), self.cluster.gateways(), self.cluster.zones()].concat()
    }

    pub(super) fn begin_in_operations(&mut self, fault: Fault) -> Option<(String, Option<Mending>)> {
        let now = self.cluster.now();
        match fault {
            Fault::FailOver | Fault::RestoreDump if self.lagging.is_none() && self.cluster.epoch() > 0 => {
                // Most are a few commits behind, or none.
                let lag = self.seconds(5.0).mul_f64(self.rng.unit().powi(4));
                self.lagging = Some(Lagging { replica: self.cluster.replica(), orders: self.orders.clone() });
                self.mendings.push((now + lag, Mending::GoBack(fault)));
                Some((format!("with a lag of {lag:.3?}"), None))
            }
            Fault::RestoreDisk if self.mendings.is_empty() && !self.cluster.store.is_in_doubt() => {
                self.restore_disk()
            }
            Fault::UnevenReturn => {
                for server in self.servers() {
                    let (mending, back) = (
                        self.cut([(server, Node::STORE), (Node::STORE, server)].into_iter()),
                        self.seconds(8.0),
                    );
                    self.mendings.push((now + back, mending));
                }
                Some((String::new(), None))
            }
            Fault::SlowStoreForAll => {
                let (most, until) = (self.seconds(3.0), now + self.seconds(12.0));
                for zone in self.cluster.zones() {
                    self.cluster.set_store_delay(zone, Some(most / 2..most));
                    self.mendings.push((until, Mending::SlowStore(zone)));
                }
                Some((format!("up to {most:.3?}, until {until:.3?}"), None))
            }
            Fault::LockRow => {
                let id = self.pick(&Vec::from_iter(self.cluster.store.rows().map(|stored| stored.row.id)))?;
                self.cluster.set_row_locked(id, true);
                Some((format!("of {id:?}"), Some(Mending::Unlock(id))))
            }
            Fault::SlowJoin => {
                let peers = self.cluster.zones();
                self.wanted[2] = (self.wanted[2] + 1).min(6);
                self.cluster.add_zones(1);
                let newcomer = self.cluster.zones().pop()?;
                for peer in peers {
                    let (mending, up) =
                        (self.cut([(peer, newcomer), (newcomer, peer)].into_iter()), self.seconds(6.0));
                    self.mendings.push((now + up, mending));
                }
                Some((format!("of process {}", newcomer.0), None))
            }
            Fault::HandlerPanics | Fault::HandlerHangs if self.cluster.sabotage.is_none() => {
                // Bots rightly complain of a step that their zone does not take.
                let builds = [Some(self.first_build), self.next_build].into_iter().flatten();
                let steps =
                    Vec::from_iter(builds.flat_map(|(rules, _)| rules.step_names()).map(str::to_owned));
                let sabotage = Sabotage {
                    pass_over: steps.len() + self.rng.below(14) as usize,
                    passed: steps,
                    hangs: matches!(fault, Fault::HandlerHangs),
                    for_everybody: self.rng.chance(0.5),
                    ..Sabotage::default()
                };
                let (what, until) = (
                    if sabotage.for_everybody { "everybody" } else { "one entity" },
                    now + self.seconds(10.0),
                );
                self.was_sabotaged = true;
                self.cluster.lasting_fault();
                self.cluster.sabotage = Some(sabotage);
                self.mendings.push((until, Mending::Sabotage));
                Some((format!("for {what}, until {until:.3?}"), None))
            }
            _ => None,
        }
    }

    pub(super) fn go_back(&mut self, fault: Fault) {
        let Some(Lagging { replica, orders }) = self.lagging.take() else { return };
        self.tell("the store goes back".to_owned());
        self.orders = orders;
        match fault {
            Fault::RestoreDump => self.cluster.restore_dump(replica),
            _ => self.cluster.fail_over(replica),
        }
    }

    /// The store loses what one zone alone has written, and the others reach it first. Only what that zone has handed
    /// them can then show the loss. No other fault strikes meanwhile, since a copied disk cannot be told without a
    /// witness.
    fn restore_disk(&mut self) -> Option<(String, Option<Mending>)> {
        let writer = self.pick(&self.cluster.ready_zones())?;
        let node = self.cluster.zone(writer).filter(|node| self.cluster.live_id(*node).is_some())?;
        if self.cluster.status().zones.iter().any(|zone| zone.draining) {
            return None;
        }
        let others = Vec::from_iter(self.servers().into_iter().filter(|other| *other != node));
        others.iter().for_each(|other| self.cluster.cut(*other, Node::STORE));
        self.cluster.run_for(Duration::from_millis(50));
        let (replica, lag) = (self.cluster.replica(), self.seconds(1.5));
        self.cluster.run_for(lag);
        self.cluster.cut(node, Node::STORE);
        self.cluster.run_for(Duration::from_millis(50));
        if self.cluster.live_id(node).is_some() {
            self.cluster.restore_disk(replica);
        }
        others.iter().for_each(|other| self.cluster.mend(*other, Node::STORE));
        self.cluster.run_for(Duration::from_millis(1500));
        self.cluster.audit();
        self.cluster.mend(node, Node::STORE);
        self.cluster.run_for(Duration::from_millis(1500));
        Some((format!("without the last {lag:.3?} of zone {writer}"), None))
    }

    pub(super) fn end_sabotage(&mut self) {
        if let Some(Sabotage { victim: Some((handler, entity)), .. }) = self.cluster.sabotage.take() {
            self.tell(format!("{handler} is mended, which first failed for {entity:?}"));
        }
        self.cluster.release_all();
    }

    /// A store that lacks a witness waits for it.
    pub(super) fn outlast_doubt(&mut self) {
        let until = self.cluster.now() + WITNESS_WAIT + Duration::from_secs(20);
        while self.cluster.store.is_in_doubt() && self.cluster.now() < until {
            self.cluster.fault();
            self.supervise(1.0);
            self.cluster.run_for(Duration::from_secs(1));
        }
    }
}
