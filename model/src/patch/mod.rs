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

/// What a game has said of the data of its earlier versions.
#[derive(Clone, Debug, Default)]
pub struct Provisions {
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
        let sort = if self.is_mail { "message" } else { "component" };
        format!("{sort} {} to {sort} {} at version {}", self.from.id, self.to, self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Past {
    schema: Schema,
    /// The hooks that led from it to the next.
    migrations: Vec<String>,
}

/// The schemas that a world had before its present one, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(Vec<Past>);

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
    pub fn continued(
        mut self,
        stored: Schema,
        next: &Schema,
        provisions: &Provisions,
    ) -> Result<Self, Vec<String>> {
        let [before, after] = [&stored, next].map(|schema| schema.settings.version);
        if after < before {
            return Err(vec![format!(
                "it is version {after}, and the world has been patched to version {before}"
            )]);
        }
        if after > before {
            let between = provisions.migrations.iter().filter(|hook| hook.version > before);
            self.0.push(Past { schema: stored, migrations: between.map(Migration::name).collect() });
        }
        let problems = self.problems(next, provisions);
        if problems.is_empty() { Ok(self) } else { Err(problems) }
    }

    fn problems(&self, next: &Schema, provisions: &Provisions) -> Vec<String> {
        let (mut problems, mut retired, mut later) = (Vec::new(), BTreeSet::new(), None);
        // Newest first, so that what was renamed and then retired needs only its last name.
        for Past { schema, migrations } in self.0.iter().rev() {
            let found = Comparison::of(schema, next, provisions);
            let is_retired = |name: &String| {
                provisions
                    .retired
                    .iter()
                    .any(|(at, retired)| *at > schema.settings.version && retired == name)
            };
            for gone in found.gone.iter().filter(|gone| !gone.is_migrated) {
                retired.extend(gone.names.iter().any(is_retired).then(|| gone.ids.clone()));
                if !retired.contains(&gone.ids) {
                    problems.push(gone.describe(next.settings.version));
                }
            }
            let dropped =
                later.replace(schema).map(|later| Comparison::of(schema, later, &Provisions::default()));
            for gone in dropped.iter().flat_map(|dropped| &dropped.gone) {
                if !found.gone.iter().any(|still| gone.ids.starts_with(&still.ids)) {
                    problems.push(format!(
                        "the id of {} is used again, but version {} stored something else under it; choose a new id",
                        gone.names[0], schema.settings.version
                    ));
                }
            }
            problems.extend(found.problems);
            let is_missing = |name: &&String| provisions.migrations.iter().all(|hook| hook.name() != **name);
            problems.extend(migrations.iter().filter(is_missing).map(|name| {
                format!("the migration from {name} is gone, but the store may still hold data that needs it; keep it")
            }));
        }
        let mut seen = BTreeSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        problems
    }
}
