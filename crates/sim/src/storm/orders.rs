//! The orders that come from outside during a storm. Many are repeats, as after a lost answer, and each must be taken once.

use super::players::account_name;
use crate::cluster::Cluster;
use std::collections::BTreeSet;
use worldmesh_model::{Catalog, Rng};
use worldmesh_store::{Address, Receipt};
use worldmesh_testkit::Violations;

/// A game's inventories must have room for what these bring.
const DISTINCT_ORDERS: u64 = 8;

#[derive(Clone)]
pub(super) struct Orders {
    /// The ids of the `outside` messages of the first build, so that a repeat after a patch is the same message.
    messages: Vec<u16>,
    accounts: usize,
    /// The numbers of the orders that the store has taken.
    taken: BTreeSet<u64>,
}

impl Orders {
    pub(super) fn new(catalog: &Catalog, accounts: usize) -> Self {
        let messages =
            catalog.schema().messages.iter().filter(|def| def.outside).map(|def| def.record.id).collect();
        Self { messages, accounts, taken: BTreeSet::new() }
    }

    pub(super) fn taken(&self) -> u64 {
        self.taken.len() as u64
    }

    /// Sends an account the default value of an `outside` message.
    pub(super) fn post_one(&mut self, cluster: &mut Cluster, rng: &mut Rng, violations: &mut Violations) {
        let number = rng.below(DISTINCT_ORDERS);
        if self.messages.is_empty() {
            return;
        }
        let message = self.messages[number as usize % self.messages.len()];
        let Some((record, _)) = cluster.rules().catalog().message(message) else { return };
        let words = record.blank();
        let to = Address::account(&account_name(number as usize % self.accounts));
        if let Ok(Receipt::New(_)) = cluster.post_order(&number.to_string(), to, message, &words)
            && !self.taken.insert(number)
        {
            violations.add(format!("P3: order {number} was taken twice"));
        }
    }
}
