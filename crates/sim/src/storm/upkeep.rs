//! What goes on around a live world while a storm strikes it: orders from outside, and a patch.

use super::{Build, Storm};
use worldmesh_store::{Address, Receipt};

/// A game's inventories must have room for what these bring.
const MOST_ORDERS: u64 = 8;

impl<'a> Storm<'a> {
    /// Sends an account the plainest value of an `outside` message. Half are repeats, as after a lost answer.
    pub(super) fn place_order(&mut self) {
        let number = self.rng.below(MOST_ORDERS);
        // A repeat is the same in every way, also after a patch.
        let catalog = self.first_build.0.catalog();
        let outside: Vec<_> = catalog.schema().messages.iter().filter(|def| def.outside).collect();
        let Some(id) = (number as usize).checked_rem(outside.len()).map(|at| outside[at].record.id) else {
            return;
        };
        let Some(words) = self.cluster.rules.catalog().message(id).map(|(record, _)| record.blank()) else {
            return;
        };
        let to = Address::account(&format!("bot-{}", number as usize % self.accounts.len()));
        if let Ok(Receipt::New(_)) = self.cluster.order(&number.to_string(), to, id, &words)
            && !self.orders.insert(number)
        {
            self.outcome.violations.add(format!("P3: order {number} was taken twice"));
        }
    }

    /// Ends every zone, well or badly, and has the supervisor start the next version in their place. Players leave, and
    /// come back with its client. The orchestrators and gateways are left to find out.
    pub(super) fn patch(&mut self, (rules, behaviour): Build<'a>) {
        self.tell(format!("version {} is deployed", rules.catalog().settings().version));
        for zone in self.cluster.zones() {
            match self.rng.chance(0.5) && self.cluster.processes[zone.0].answers() {
                true => self.cluster.terminate(zone),
                false => self.cluster.crash(zone),
            }
        }
        self.cluster.lasting_fault();
        self.cluster.deploy(rules.clone());
        self.behaviour = behaviour;
        for account in 0..self.accounts.len() {
            // Some stay away for now, so that their rows and their mail stay as the old version wrote them.
            self.accounts[account].iter().for_each(|bot| self.cluster.abandon(*bot));
            if self.rng.chance(0.5) {
                self.log_in(account);
            }
        }
    }
}
