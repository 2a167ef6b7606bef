//! A game's own sums over a stored world.
//!
//! Every commit covers whole ticks, and value moves only by durable message or spawn. So the sums hold in any
//! consistent read of the store, however many zones are running or have crashed.

use super::audit_rules::Sums;
use super::rules::Rules;
use worldmesh_model::{EntityId, KindId};

/// How many violations are described.
const EXAMPLES: usize = 10;

/// What one consistent read of a stored world holds, and what is wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audit {
    /// Whether the store has a world at all.
    pub has_world: bool,
    /// Why the game cannot read that world. Nothing is then summed.
    pub mismatch: Option<String>,
    /// All rows.
    pub entities: u64,
    /// Those that are parked, and not quarantined.
    pub parked: u64,
    /// Those that are quarantined.
    pub quarantined: u64,
    /// Durable messages that are waiting.
    pub mail: u64,
    /// Durable messages that could be neither delivered nor returned.
    pub dead_letters: u64,
    /// The game's totals.
    pub sums: Sums,
    /// Totals that do not balance, and rows and messages that cannot be read.
    pub violations: u64,
    /// The first few of those.
    pub problems: Vec<String>,
    /// The first few quarantined entities, each with its cause.
    pub quarantine: Vec<String>,
}

/// Builds an [`Audit`] from the records of a stored world, which its caller reads. The world's schema comes first.
pub struct Auditor<'a> {
    rules: &'a Rules,
    audit: Audit,
}

impl<'a> Auditor<'a> {
    /// One that has seen no record.
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, audit: Audit::default() }
    }

    /// What it has found so far.
    pub fn so_far(&self) -> &Audit {
        &self.audit
    }

    /// Takes the stored schema and its history, as JSON. If the game cannot read them, give it nothing more.
    pub fn add_world(&mut self, schema: &str, history: &str) {
        self.audit.has_world = true;
        self.audit.mismatch = self.rules.open(schema, history).err();
    }

    /// Counts a row. It has no `state` if it is a named row that no hook has filled yet.
    pub fn add_row(
        &mut self,
        id: EntityId,
        kind: KindId,
        state: Option<&[u8]>,
        parked: bool,
        quarantine: Option<&str>,
    ) {
        self.audit.entities += 1;
        match quarantine {
            Some(cause) => {
                self.audit.quarantined += 1;
                if self.audit.quarantine.len() < EXAMPLES {
                    self.audit.quarantine.push(format!("entity {id} is quarantined, because {cause}"));
                }
            }
            None => self.audit.parked += u64::from(parked),
        }
        if let Some(state) = state
            && let Err(cause) = self.sum_state(kind, state)
        {
            self.add_violation(format!("entity {id}: {cause}"));
        }
    }

    /// Counts a durable message that is waiting.
    pub fn add_mail(&mut self, id: u64, message: u16, body: &[u8]) {
        self.audit.mail += 1;
        self.add_letter(id, message, body);
    }

    /// Counts a dead letter.
    pub fn add_dead_letter(&mut self, id: u64, message: u16, body: &[u8]) {
        self.audit.dead_letters += 1;
        self.add_letter(id, message, body);
    }

    /// Compares the totals.
    pub fn finish(mut self) -> Audit {
        for problem in self.rules.audit().imbalances(&self.audit.sums) {
            self.add_violation(problem);
        }
        self.audit
    }

    fn add_letter(&mut self, id: u64, message: u16, body: &[u8]) {
        if let Err(cause) = self.sum_letter(message, body) {
            self.add_violation(format!("mail {id}: {cause}"));
        }
    }

    fn add_violation(&mut self, problem: String) {
        self.audit.violations += 1;
        if self.audit.problems.len() < EXAMPLES {
            self.audit.problems.push(problem);
        }
    }

    fn sum_state(&mut self, kind: KindId, state: &[u8]) -> Result<(), String> {
        let Some(words) = self.rules.read_row(kind, state)? else { return Ok(()) };
        self.rules.audit().add_entity(&self.rules.catalog()[kind], &words, &mut self.audit.sums)
    }

    fn sum_letter(&mut self, message: u16, body: &[u8]) -> Result<(), String> {
        let Some((message, words)) = self.rules.read_letter(message, body)? else { return Ok(()) };
        self.rules.audit().add_message(message, &words, &mut self.audit.sums)
    }
}
