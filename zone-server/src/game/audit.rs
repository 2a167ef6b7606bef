//! A game's own sums over a stored world.
//!
//! Every commit covers whole ticks, and value moves only by durable message or spawn. So the sums hold in any
//! consistent read of the store, however many zones are running or have crashed.

use super::{Game, Rules, panics};
use std::collections::BTreeMap;
use worldmesh_model::{Component, Declare, Delivery, Message, Schema};
use worldmesh_store::{Letter, ScanItem, Store, StoreError, StoredRow};

/// How many violations are put in words.
const EXAMPLES: usize = 10;

type Count = dyn Fn(&[u64], &mut Sums) + Send + Sync;

/// Named totals.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums(BTreeMap<&'static str, i128>);

impl Sums {
    /// Adds to the total with this name.
    pub fn add(&mut self, name: &'static str, amount: impl Into<i128>) {
        *self.0.entry(name).or_default() += amount.into();
    }

    /// A total, which is 0 if nothing was added to it.
    pub fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Every total, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, i128)> {
        self.0.iter().map(|(name, total)| (*name, *total))
    }
}

/// What a game counts, by component or message id, and the totals that must be equal.
#[derive(Default)]
pub(super) struct Books {
    /// Each with the name of its type.
    components: Vec<(u16, &'static str, Box<Count>)>,
    messages: Vec<(u16, Box<Count>)>,
    balances: Vec<[&'static str; 2]>,
}

impl Books {
    /// Only what is durable is saved together with its causes, so nothing else adds up after a crash.
    pub(super) fn check(&self, schema: &Schema) -> Result<(), String> {
        let durable = |id| {
            let def = schema.components.iter().find(|def| def.record.id == id);
            def.is_some_and(|def| def.persistence == worldmesh_model::Persistence::Durable)
        };
        if let Some((_, name, _)) = self.components.iter().find(|(id, ..)| !durable(*id)) {
            return Err(format!("{name} is counted, so it must be durable and in a declared kind"));
        }
        let mut messages = schema.messages.iter().filter(|def| def.delivery != Delivery::Durable);
        match messages.find(|def| self.messages.iter().any(|(id, _)| *id == def.record.id)) {
            Some(def) => Err(format!("the message {} is counted, so it must be durable", def.record.name)),
            None => Ok(()),
        }
    }
}

impl Game {
    /// Has an [`Audit`] count every stored `C`, which must be durable.
    pub fn count<C: Component>(&mut self, count: impl Fn(&C, &mut Sums) + Send + Sync + 'static) {
        let name = std::any::type_name::<C>();
        self.books.components.push((C::ID, name, Box::new(move |words, sums| count(&C::read(words), sums))));
    }

    /// Has an [`Audit`] count every `M` that is on its way, on its way back, or a dead letter.
    pub fn count_mail<M: Message>(&mut self, count: impl Fn(&M, &mut Sums) + Send + Sync + 'static) {
        self.message::<M>();
        self.books.messages.push((M::ID, Box::new(move |words, sums| count(&M::read(words), sums))));
    }

    /// Has an [`Audit`] require that two totals are equal, such as all gold and all that was ever minted.
    pub fn balance(&mut self, total: &'static str, other: &'static str) {
        self.books.balances.push([total, other]);
    }
}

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

impl Audit {
    /// Audits the world in `store`, which may be running. `progress` is told of each record.
    #[doc(hidden)]
    pub fn of(
        rules: &Rules,
        store: &mut dyn Store,
        mut progress: impl FnMut(&Self),
    ) -> Result<Self, StoreError> {
        let mut audit = Self::default();
        store.scan(&mut |record| {
            audit.read(rules, record);
            progress(&audit);
        })?;
        for [total, other] in &rules.books.balances {
            let (left, right) = (audit.sums.get(total), audit.sums.get(other));
            if left != right {
                audit.violate(format!("{total} is {left}, but {other} is {right}"));
            }
        }
        Ok(audit)
    }

    fn violate(&mut self, problem: String) {
        self.violations += 1;
        self.problems.extend((self.problems.len() < EXAMPLES).then_some(problem));
    }

    fn read(&mut self, rules: &Rules, record: ScanItem<'_>) {
        let outcome = match record {
            ScanItem::World(world) => {
                (self.has_world, self.mismatch) = (true, rules.open(world).err());
                Ok(())
            }
            _ if self.mismatch.is_some() => Ok(()),
            ScanItem::Row(stored) => {
                self.row(rules, stored).map_err(|cause| format!("entity {}: {cause}", stored.row.id))
            }
            ScanItem::Mail(mail) | ScanItem::DeadLetter(mail) => {
                *if let ScanItem::Mail(_) = record { &mut self.mail } else { &mut self.dead_letters } += 1;
                self.letter(rules, &mail.letter).map_err(|cause| format!("mail {}: {cause}", mail.id.0))
            }
        };
        outcome.unwrap_or_else(|problem| self.violate(problem));
    }

    fn row(
        &mut self,
        rules: &Rules,
        StoredRow { row, parked, quarantine, key, .. }: &StoredRow,
    ) -> Result<(), String> {
        self.entities += 1;
        match quarantine {
            Some(cause) => {
                self.quarantined += 1;
                let line = || format!("entity {} is quarantined, because {cause}", row.id);
                self.quarantine.extend((self.quarantine.len() < EXAMPLES).then(line));
            }
            None => self.parked += u64::from(*parked),
        }
        if key.is_some() && row.state.is_empty() {
            return Ok(());
        }
        let Some(words) = rules.read_row(row.kind, &row.state)? else { return Ok(()) };
        let layout = &rules.catalog()[row.kind];
        for (component, _, count) in &rules.books.components {
            if let Some(words) = layout.part(*component).and_then(|part| layout.parts()[part].of(&words)) {
                panics::catch(|| count(words, &mut self.sums))?;
            }
        }
        Ok(())
    }

    fn letter(&mut self, rules: &Rules, letter: &Letter) -> Result<(), String> {
        let Some((message, words)) = rules.read_letter(letter.message, &letter.body)? else { return Ok(()) };
        let mut counts = rules.books.messages.iter().filter(|count| count.0 == message);
        counts.try_for_each(|(_, count)| panics::catch(|| count(&words, &mut self.sums)))
    }
}
