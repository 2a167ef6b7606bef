//! Patches: what a game says of its earlier versions' data, and the reading of that data.

use crate::panics;
use std::borrow::Cow;
use worldmesh_model::patch::{History, Migration, PatchPlan, StoredState};
use worldmesh_model::{Catalog, Delivery, KindId, Schema, Unreadable, version_of_letter, version_of_state};

type MigrateState = dyn Fn(&StoredState, &mut StoredState) -> Result<(), Unreadable> + Send + Sync;
type MigrateLetter = dyn Fn(u32, &[u8]) -> Result<Vec<u8>, Unreadable> + Send + Sync;

/// The code of a [`Migration`].
pub(super) enum Hook {
    /// It gets the state as it was before the hooks of its version, and as it is now.
    State(Box<MigrateState>),
    Letter(Box<MigrateLetter>),
}

/// What a game has retired, and its migrations in order of version.
#[derive(Default)]
pub(super) struct Patches {
    provisions: PatchPlan,
    /// The code of each migration.
    hooks: Vec<Hook>,
}

impl Patches {
    pub(super) fn retire(&mut self, version: u32, name: &str) {
        self.provisions.retired.push((version, name.to_owned()));
    }

    pub(super) fn add(&mut self, migration: Migration, hook: Hook) {
        let at = self.provisions.migrations.partition_point(|earlier| earlier.version <= migration.version);
        self.provisions.migrations.insert(at, migration);
        self.hooks.insert(at, hook);
    }

    /// Refuses a hook for a version after the game's, which would run again on what it had written.
    pub(super) fn check_versions(&self, version: u32) -> Result<(), String> {
        let PatchPlan { migrations, retired, .. } = &self.provisions;
        let versions = migrations.iter().map(|hook| hook.version).chain(retired.iter().map(|(at, _)| *at));
        match versions.max() {
            Some(highest) if highest > version => Err(format!(
                "something is migrated or retired at version {highest}, but settings().version is {version}"
            )),
            _ => Ok(()),
        }
    }

    /// The history after a world has gone from the schema `stored` to `schema`, or every reason why it cannot.
    pub(super) fn check(
        &self,
        schema: &Schema,
        mut stored: Schema,
        history: &str,
    ) -> Result<History, Vec<String>> {
        widen_spaces(schema, &mut stored);
        let is_other = stored.settings.name != schema.settings.name;
        if let Some(difference) = schema.difference_in_types(&stored)
            && (is_other || stored.settings.version == schema.settings.version)
        {
            let remedy =
                if is_other { "" } else { ", at the same version; raise settings().version to patch it" };
            return Err(vec![format!("{difference}{remedy}")]);
        }
        let history = History::from_json(history).map_err(|error| vec![error.to_string()])?;
        history.continued(stored, schema, &self.provisions)
    }

    fn hooks_after(&self, version: u32) -> impl Iterator<Item = (&Migration, &Hook)> {
        self.provisions.migrations.iter().zip(&self.hooks).filter(move |(hook, _)| hook.version > version)
    }

    /// A stored state after the migrations that it needs, or `None` if its kind is retired.
    pub(super) fn migrate_state<'a>(
        &self,
        catalog: &Catalog,
        kind: KindId,
        state: &'a [u8],
    ) -> Result<Option<Cow<'a, [u8]>>, String> {
        let written = version_of_state(state).map_err(|error| error.to_string())?;
        if written >= catalog.settings().version {
            return Ok(Some(Cow::Borrowed(state)));
        }
        if catalog.kind(kind).is_none_or(|layout| !layout.is_stored()) {
            return Ok(None);
        }
        let mut state = StoredState::new(state).map_err(|error| error.to_string())?;
        let mut reached = written;
        let mut before = state.clone();
        for (migration, hook) in self.hooks_after(written) {
            let Hook::State(hook) = hook else { continue };
            if reached < migration.version {
                reached = migration.version;
                before = state.clone();
            }
            run_hook(migration, || hook(&before, &mut state))?;
        }
        Ok(Some(Cow::Owned(state.to_bytes())))
    }

    /// The id and the checked words of a durable message from its stored form, or `None` if it is retired.
    pub(super) fn read_letter(
        &self,
        catalog: &Catalog,
        mut id: u16,
        body: &[u8],
    ) -> Result<Option<(u16, Vec<u64>)>, String> {
        let written = version_of_letter(body).map_err(|error| error.to_string())?;
        let mut replaced = None;
        let mut reached = written;
        for (migration, hook) in self.hooks_after(written) {
            if let Hook::Letter(hook) = hook
                && migration.from.id == id
                && migration.version > reached
            {
                let next = run_hook(migration, || hook(written, replaced.as_deref().unwrap_or(body)))?;
                id = migration.to;
                replaced = Some(next);
                reached = migration.version;
            }
        }
        let is_durable = catalog.message(id).is_some_and(|(_, delivery)| delivery == Delivery::Durable);
        if written < catalog.settings().version && !is_durable {
            return Ok(None);
        }
        let words = catalog.read_letter(id, replaced.as_deref().unwrap_or(body));
        words.map(|words| Some((id, words))).map_err(|error| error.to_string())
    }
}

/// Widens the spaces of a stored schema of the same version to those of `schema`, and returns whether any changed. At
/// another version the two schemas are compared as for any patch, in which a `u32` may become a space.
pub(super) fn widen_spaces(schema: &Schema, stored: &mut Schema) -> bool {
    stored.settings.version == schema.settings.version && stored.widen_spaces(schema)
}

fn run_hook<T>(migration: &Migration, hook: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, String> {
    let outcome = panics::catch(hook).and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|cause| {
        format!("in the migration of {} to version {}, {cause}", migration.from.name, migration.version)
    })
}
