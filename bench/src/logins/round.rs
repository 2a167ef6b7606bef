//! One login of every account: what each came to, and how long it waited. Accounts are numbered from 0.

use serde::Serialize;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;
use worldmesh_proto::control::v1::{Login, LoginResult};
use worldmesh_testkit::Violations;

/// `docs/reference/commands.md` defines each key.
#[derive(Serialize)]
pub(super) struct RoundReport {
    logins_per_s: f64,
    wait_ms_p50: Option<f64>,
    wait_ms_p99: Option<f64>,
    retries: usize,
}

pub(super) struct Round {
    name: &'static str,
    /// It differs between rounds, so that the store sees other clients.
    token: u64,
    /// When each account that has begun was first asked for.
    asked_at: Vec<Instant>,
    /// For each account, its session or its lasting denial.
    results: Vec<Option<LoginResult>>,
    /// One for each of those.
    waits: Vec<Duration>,
    last_settled_at: Option<Instant>,
    retries: usize,
    violations: Violations,
}

impl Round {
    pub(super) fn new(name: &'static str, accounts: u32, token: u64) -> Self {
        Self {
            name,
            token,
            asked_at: Vec::new(),
            results: vec![None; accounts as usize],
            waits: Vec::new(),
            last_settled_at: None,
            retries: 0,
            violations: Violations::default(),
        }
    }

    /// An account that has yet to be asked for. Its wait begins now.
    pub(super) fn next_account(&mut self) -> Option<u64> {
        let account = self.asked_at.len();
        if account == self.results.len() {
            return None;
        }
        self.asked_at.push(Instant::now());
        Some(account as u64)
    }

    pub(super) fn login(&self, account: u64) -> Login {
        Login { client: account, account: format!("bench-{account}"), token: self.token, ..Login::default() }
    }

    pub(super) fn settle(&mut self, result: LoginResult) {
        let now = Instant::now();
        self.results[result.client as usize] = Some(result);
        self.waits.push(now - self.asked_at[result.client as usize]);
        self.last_settled_at = Some(now);
    }

    pub(super) fn count_retries(&mut self, logins: usize) {
        self.retries += logins;
    }

    pub(super) fn count_unexpected(&mut self, account: u64) {
        self.violations.add(format!("account {account} got an answer that it was not waiting for"));
    }

    pub(super) fn last_settled_at(&self) -> Option<Instant> {
        self.last_settled_at
    }

    pub(super) fn is_finished(&self) -> bool {
        self.waits.len() == self.results.len()
    }

    pub(super) fn progress(&self) -> String {
        format!("{} of {} {} accounts", self.waits.len(), self.results.len(), self.name)
    }

    fn avatar(&self, account: usize) -> Option<u64> {
        self.results[account].map(|result| result.avatar).filter(|avatar| *avatar != 0)
    }

    pub(super) fn report(mut self) -> RoundReport {
        self.waits.sort_unstable();
        let percentile_ms = |percent: usize| {
            self.waits.get(self.waits.len() * percent / 100).map(|wait| wait.as_micros() as f64 / 1e3)
        };
        let sessions = (0..self.results.len()).filter_map(|account| self.avatar(account)).count();
        RoundReport {
            logins_per_s: match self.last_settled_at {
                Some(last) => (sessions as f64 / (last - self.asked_at[0]).as_secs_f64()).round(),
                None => 0.0,
            },
            wait_ms_p50: percentile_ms(50),
            wait_ms_p99: percentile_ms(99),
            retries: self.retries,
        }
    }
}

/// Every account must get a session in both rounds, for one avatar that is its own.
pub(super) fn check(new: &Round, returning: &Round) -> Violations {
    let mut violations = Violations::default();
    for round in [new, returning] {
        violations.merge(&round.violations);
        let mut owners = BTreeMap::new();
        for (account, result) in round.results.iter().enumerate() {
            match result {
                None => violations.add(format!("{} account {account} got no answer", round.name)),
                Some(result) if result.avatar == 0 => {
                    violations.add(format!(
                        "{} account {account} was denied: {:?}",
                        round.name,
                        result.denial()
                    ));
                }
                Some(result) => {
                    if let Some(other) = owners.insert(result.avatar, account) {
                        violations.add(format!("accounts {other} and {account} have one avatar"));
                    }
                }
            }
        }
    }
    for account in 0..new.results.len() {
        if let (Some(first), Some(second)) = (new.avatar(account), returning.avatar(account))
            && first != second
        {
            violations.add(format!("the avatar of account {account} changed"));
        }
    }
    violations
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of three accounts, the first few get these avatars.
    fn round(name: &'static str, avatars: &[u64]) -> Round {
        let mut round = Round::new(name, 3, 1);
        for avatar in avatars {
            let client = round.next_account().unwrap();
            round.settle(LoginResult { client, avatar: *avatar, ..LoginResult::default() });
        }
        round
    }

    #[test]
    fn a_missing_answer_a_shared_avatar_and_a_changed_one_are_violations() {
        let problems = |new, returning| check(&round("new", new), &round("returning", returning)).examples;
        assert_eq!(problems(&[1, 2, 3], &[1, 2, 3]), [""; 0]);
        assert_eq!(problems(&[1, 2, 3], &[1, 2]), ["returning account 2 got no answer"]);
        assert_eq!(problems(&[1, 2, 1], &[1, 2, 1])[0], "accounts 0 and 2 have one avatar");
        assert_eq!(problems(&[1, 2, 3], &[1, 4, 3]), ["the avatar of account 1 changed"]);
    }
}
