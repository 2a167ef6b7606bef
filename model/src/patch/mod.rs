//! Patches: how a stored world passes from one version of its game to a later one.
//!
//! No row is rewritten when a world is patched. Each row and letter carries the version that wrote it, and is brought
//! up to date when it is read. So any version that a world has had may still be in it, its [`History`] keeps all their
//! schemas, and a new version must be able to read every one of them without loss.

mod compare;
mod stored;

pub use stored::{StoredState, read_old_letter, write_old_letter};

use crate::{RecordDef, Schema, SchemaError};
use compare::Comparison;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What a game does with the data of its earlier versions: what it retires, and what it migrates.
#[derive(Clone, Debug, Default)]
pub struct PatchPlan {
    /// What is given up, by its old name, each with the first version that does without it.
    pub retired: Vec<(u32, String)>,
    /// In order of version.
    pub migrations: Vec<Migration>,
}

/// A hook that reads what was stored before `version`.
#[derive(Clone, Debug)]
pub struct Migration {
    /// The first version whose data does not need it.
    pub version: u32,
    /// Whether it is for a message, and not a component.
    pub is_mail: bool,
    /// The fields that it reads.
    pub from: RecordDef,
    /// The id of what it writes.
    pub to: u16,
}

impl Migration {
    /// It does not change when the hook's types are renamed.
    fn name(&self) -> String {
        let category = if self.is_mail { "message" } else { "component" };
        format!("{category} {} to {category} {} at version {}", self.from.id, self.to, self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct PastVersion {
    schema: Schema,
    /// The hooks that led from it to the next.
    migrations: Vec<String>,
}

/// The schemas that a world had before its present one, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(Vec<PastVersion>);

impl History {
    /// Reads what [`Self::to_json`] wrote. A world that was never patched has the empty text.
    pub fn from_json(json: &str) -> Result<Self, SchemaError> {
        let past = if json.is_empty() { Ok(Vec::new()) } else { serde_json::from_str(json) };
        past.map(Self).map_err(|error| SchemaError(format!("its history cannot be read: {error}")))
    }

    /// The form in which it is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string(&self.0).expect("a schema has only string keys")
    }

    /// The schema that the world had at an earlier version.
    pub fn schema_at(&self, version: u32) -> Option<&Schema> {
        self.0.iter().map(|past| &past.schema).find(|schema| schema.settings.version == version)
    }

    /// The history of a world with the schema `stored`, once a game with the schema `next` runs it. If the two have one
    /// version, they are taken to be the same. The error has each reason why that game may not run it.
    pub fn continued(mut self, stored: Schema, next: &Schema, plan: &PatchPlan) -> Result<Self, Vec<String>> {
        let before = stored.settings.version;
        let after = next.settings.version;
        if after < before {
            return Err(vec![format!(
                "it is version {after}, and the world has been patched to version {before}"
            )]);
        }
        if after > before {
            let between = plan.migrations.iter().filter(|hook| hook.version > before);
            self.0.push(PastVersion { schema: stored, migrations: between.map(Migration::name).collect() });
        }
        let problems = self.problems(next, plan);
        if problems.is_empty() { Ok(self) } else { Err(problems) }
    }

    fn problems(&self, next: &Schema, plan: &PatchPlan) -> Vec<String> {
        let mut problems = Vec::new();
        let mut retired = BTreeSet::new();
        let mut later = None;
        // Newest first, so that what was renamed and then retired needs only its last name.
        for PastVersion { schema, migrations } in self.0.iter().rev() {
            let found = Comparison::of(schema, next, plan);
            let is_retired = |name: &String| {
                plan.retired.iter().any(|(at, retired)| *at > schema.settings.version && retired == name)
            };
            for removed in found.removed.iter().filter(|removed| !removed.is_migrated) {
                if removed.names.iter().any(is_retired) {
                    retired.insert(removed.ids.clone());
                }
                if !retired.contains(&removed.ids) {
                    problems.push(removed.describe(next.settings.version));
                }
            }
            let dropped =
                later.replace(schema).map(|later| Comparison::of(schema, later, &PatchPlan::default()));
            for removed in dropped.iter().flat_map(|dropped| &dropped.removed) {
                if found.kept.contains(&removed.ids) {
                    problems.push(format!(
                        "the id of {} is used again, but version {} stored something else under it; choose a new id",
                        removed.names[0], schema.settings.version
                    ));
                }
            }
            problems.extend(found.problems);
            let is_missing = |name: &&String| plan.migrations.iter().all(|hook| hook.name() != **name);
            problems.extend(migrations.iter().filter(is_missing).map(|name| {
                format!("the migration from {name} is gone, but the store may still hold data that needs it; keep it")
            }));
        }
        let mut seen = BTreeSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        problems
    }
}
