//! A storm's accounts, and the bots that play them.

use crate::cluster::Cluster;
use crate::node::BotId;
use worldmesh_client::{Behaviour, Close, Error};

/// Makes the behaviour of the bot with a given number.
pub(super) type BehaviourFactory<'a> = &'a dyn Fn(u32) -> Box<dyn Behaviour>;

pub(super) fn account_name(account: usize) -> String {
    format!("bot-{account}")
}

pub(super) struct Players<'a> {
    behaviour: BehaviourFactory<'a>,
    /// For each account, every bot that has played it.
    bots: Vec<Vec<BotId>>,
}

impl<'a> Players<'a> {
    pub(super) fn new(accounts: usize, behaviour: BehaviourFactory<'a>) -> Self {
        Self { behaviour, bots: vec![Vec::new(); accounts] }
    }

    pub(super) fn accounts(&self) -> usize {
        self.bots.len()
    }

    /// Sets the behaviour of the bots that log in from now on.
    pub(super) fn set_behaviour(&mut self, behaviour: BehaviourFactory<'a>) {
        self.behaviour = behaviour;
    }

    pub(super) fn newest_bot(&self, account: usize) -> Option<BotId> {
        self.bots[account].last().copied()
    }

    pub(super) fn log_in(&mut self, account: usize, cluster: &mut Cluster) {
        let number = self.bots.iter().map(Vec::len).sum::<usize>() as u32;
        let bot = cluster.add_bot(&account_name(account), (self.behaviour)(number));
        self.bots[account].push(bot);
    }

    pub(super) fn abandon(&self, account: usize, cluster: &mut Cluster) {
        for bot in &self.bots[account] {
            cluster.abandon(*bot);
        }
    }

    /// Logs in each account that no bot is playing.
    pub(super) fn log_in_absent(&mut self, cluster: &mut Cluster) {
        for account in 0..self.accounts() {
            if !self.bots[account].iter().any(|bot| cluster.wants_to_play(*bot)) {
                self.log_in(account, cluster);
            }
        }
    }

    /// The errors that ended sessions for good, apart from those that another login explains.
    pub(super) fn final_errors(&self, cluster: &Cluster) -> Vec<Error> {
        let mut errors = Vec::new();
        for bots in &self.bots {
            for error in bots.iter().filter_map(|bot| cluster.failure(*bot)) {
                let was_replaced = *error == Error::Closed(Close::Replaced) && bots.len() > 1;
                if !error.is_passing() && !was_replaced {
                    errors.push(error.clone());
                }
            }
        }
        errors
    }
}
