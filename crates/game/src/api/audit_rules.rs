//! What a game has an audit count, and which totals must be equal.

use crate::panics;
use std::collections::BTreeMap;
use worldmesh_model::{Delivery, Layout, Schema};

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
pub(super) struct AuditRules {
    /// Each with the name of its type.
    components: Vec<(u16, &'static str, Box<Count>)>,
    messages: Vec<(u16, Box<Count>)>,
    balances: Vec<(&'static str, &'static str)>,
}

impl AuditRules {
    pub(super) fn count_component(&mut self, id: u16, name: &'static str, count: Box<Count>) {
        self.components.push((id, name, count));
    }

    pub(super) fn count_message(&mut self, id: u16, count: Box<Count>) {
        self.messages.push((id, count));
    }

    pub(super) fn require_equal(&mut self, total: &'static str, other: &'static str) {
        self.balances.push((total, other));
    }

    pub(super) fn add_entity(&self, layout: &Layout, words: &[u64], sums: &mut Sums) -> Result<(), String> {
        for (component, _, count) in &self.components {
            if let Some(words) = layout.part(*component).and_then(|part| layout.parts()[part].of(words)) {
                panics::catch(|| count(words, sums))?;
            }
        }
        Ok(())
    }

    pub(super) fn add_message(&self, message: u16, words: &[u64], sums: &mut Sums) -> Result<(), String> {
        for (_, count) in self.messages.iter().filter(|(id, _)| *id == message) {
            panics::catch(|| count(words, sums))?;
        }
        Ok(())
    }

    /// Describes each pair of totals that should be equal and are not.
    pub(super) fn imbalances(&self, sums: &Sums) -> Vec<String> {
        let unequal = self.balances.iter().filter(|(total, other)| sums.get(total) != sums.get(other));
        unequal
            .map(|(total, other)| {
                format!("{total} is {}, but {other} is {}", sums.get(total), sums.get(other))
            })
            .collect()
    }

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
