//! Patches: what a game says of its earlier versions' data, and the reading of that data.

use super::{Game, Rules, panics};
use worldmesh_model::patch::{History, Migration, StoredState, read_old_letter, write_old_letter};
use worldmesh_model::{
    Component, Delivery, KindId, Message, Schema, Unreadable, version_of_letter, version_of_state,
};
use worldmesh_store::WorldRecord;

type MigrateState = dyn Fn(&StoredState, &mut StoredState) -> Result<(), Unreadable> + Send + Sync;
type MigrateLetter = dyn Fn(u32, &[u8]) -> Result<Vec<u8>, Unreadable> + Send + Sync;

/// The code of a [`Migration`].
pub(super) enum Hook {
    /// It gets the state as it was before the hooks of its version, and as it is now.
    State(Box<MigrateState>),
    Letter(Box<MigrateLetter>),
}

impl Game {
    /// Gives up, from `version` of the game on, what earlier versions stored as `name`: a field such as
    /// `"Purse.asking"`, a kind's component such as `"Player.Voice"`, a kind, or a durable message. Without this or a
    /// migration, a version that lacks it is refused.
    pub fn retire(&mut self, version: u32, name: &str) {
        self.provisions.retired.push((version, name.to_owned()));
    }

    /// Adds a hook for each entity that was stored with an `Old` before `version` of the game. It is called whenever such
    /// a row is read, with the `New` that the entity has or else a default one, so it must be a pure function.
    ///
    /// `Old` needs only the id of the old component, and the fields that the hook reads. Hooks run in order of version.
    pub fn migrate<Old: Component, New: Component>(
        &mut self,
        version: u32,
        hook: impl Fn(&Old, &mut New) + Send + Sync + 'static,
    ) {
        let hook = move |before: &StoredState, state: &mut StoredState| {
            before.get::<Old>()?.map_or(Ok(()), |old| state.edit(|new| hook(&old, new)))
        };
        let migration = Migration { version, is_mail: false, from: Old::def().record, to: New::ID };
        self.add_migration(migration, Hook::State(Box::new(hook)));
    }

    /// Adds a hook that replaces each durable `Old` which was sent before `version` of the game, and is still waiting.
    pub fn migrate_mail<Old: Message, New: Message>(
        &mut self,
        version: u32,
        hook: impl Fn(Old) -> New + Send + Sync + 'static,
    ) {
        let hook = move |written, body: &[u8]| Ok(write_old_letter(written, &hook(read_old_letter(body)?)));
        let migration = Migration { version, is_mail: true, from: Old::def().record, to: New::ID };
        self.add_migration(migration, Hook::Letter(Box::new(hook)));
    }

    fn add_migration(&mut self, migration: Migration, hook: Hook) {
        let at = self.provisions.migrations.partition_point(|earlier| earlier.version <= migration.version);
        self.provisions.migrations.insert(at, migration);
        self.hooks.insert(at, hook);
        self.handlers.add_migration();
    }

    /// A hook for a version to come would run again on what it had written.
    pub(super) fn check_provisions(&self) -> Result<(), String> {
        let (migrations, retired) = (&self.provisions.migrations, &self.provisions.retired);
        let versions = migrations.iter().map(|hook| hook.version).chain(retired.iter().map(|(at, _)| *at));
        match (versions.max(), self.schema.settings.version) {
            (Some(highest), version) if highest > version => Err(format!(
                "something is migrated or retired at version {highest}, but settings().version is {version}"
            )),
            _ => Ok(()),
        }
    }
}

impl Rules {
    /// Every reason why this game could not take over a world that has the schema `stored`, and has had those in
    /// `history`, which is the store's JSON or else empty.
    #[doc(hidden)]
    pub fn check_patch(&self, mut stored: Schema, history: &str) -> Result<History, Vec<String>> {
        let schema = self.catalog().schema();
        self.widen_spaces(&mut stored);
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

    /// Whether this game can read a stored world. Gives its schema, and its history from then on.
    pub(crate) fn open(&self, world: &WorldRecord) -> Result<(Schema, History), String> {
        let mut stored =
            Schema::from_json(&world.schema).map_err(|error| format!("the stored world has an {error}"))?;
        self.widen_spaces(&mut stored);
        let history = self.check_patch(stored.clone(), &world.history).map_err(|problems| {
            format!("this game does not match the world in the store: {}", problems.join(". Also, "))
        })?;
        Ok((stored, history))
    }

    /// At another version the two schemas are compared as for any patch, in which a `u32` may become a space.
    fn widen_spaces(&self, stored: &mut Schema) -> bool {
        let schema = self.catalog().schema();
        stored.settings.version == schema.settings.version && stored.widen_spaces(schema)
    }

    /// Whether `world` is of this very game, but its schema has spaces of 32 bits. Gateways take their layouts from
    /// that schema, so it has to be replaced before a zone runs.
    pub(crate) fn has_to_upgrade(&self, world: &WorldRecord) -> bool {
        let Ok(mut stored) = Schema::from_json(&world.schema) else { return false };
        self.widen_spaces(&mut stored) && self.catalog().schema().difference(&stored).is_none()
    }

    fn hooks_after(&self, version: u32) -> impl Iterator<Item = (&Migration, &Hook)> {
        self.provisions.migrations.iter().zip(&self.hooks).filter(move |(hook, _)| hook.version > version)
    }

    /// The checked words of an entity from its row, or `None` if its kind is retired.
    pub(crate) fn read_row(&self, kind: KindId, state: &[u8]) -> Result<Option<Vec<u64>>, String> {
        let written = version_of_state(state).map_err(|error| error.to_string())?;
        if written >= self.catalog().settings().version {
            return self.read_state(kind, state).map(Some);
        }
        if self.catalog().kind(kind).is_none_or(|layout| !layout.is_stored()) {
            return Ok(None);
        }
        let mut state = StoredState::new(state).map_err(|error| error.to_string())?;
        let mut before = (written, state.clone());
        for (migration, hook) in self.hooks_after(written) {
            let Hook::State(hook) = hook else { continue };
            if before.0 < migration.version {
                before = (migration.version, state.clone());
            }
            migrated(migration, || hook(&before.1, &mut state))?;
        }
        self.read_state(kind, &state.to_bytes()).map(Some)
    }

    /// The id and the checked words of a durable message from its stored form, or `None` if it is retired.
    pub(crate) fn read_letter(&self, mut id: u16, body: &[u8]) -> Result<Option<(u16, Vec<u64>)>, String> {
        let (written, mut replaced) = (version_of_letter(body).map_err(|error| error.to_string())?, None);
        let mut reached = written;
        for (migration, hook) in self.hooks_after(written) {
            if let Hook::Letter(hook) = hook
                && migration.from.id == id
                && migration.version > reached
            {
                let next = migrated(migration, || hook(written, replaced.as_deref().unwrap_or(body)))?;
                (id, replaced, reached) = (migration.to, Some(next), migration.version);
            }
        }
        let is_durable =
            self.catalog().message(id).is_some_and(|(_, delivery)| delivery == Delivery::Durable);
        if written < self.catalog().settings().version && !is_durable {
            return Ok(None);
        }
        let words = self.catalog().read_letter(id, replaced.as_deref().unwrap_or(body));
        words.map(|words| Some((id, words))).map_err(|error| error.to_string())
    }
}

fn migrated<T>(migration: &Migration, hook: impl FnOnce() -> Result<T, Unreadable>) -> Result<T, String> {
    let outcome = panics::catch(hook).and_then(|outcome| outcome.map_err(|error| error.to_string()));
    outcome.map_err(|cause| {
        format!("in the migration of {} to version {}, {cause}", migration.from.name, migration.version)
    })
}
