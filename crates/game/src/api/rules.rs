//! A finished game: checked, compiled, and shared by every zone in the process.

use super::audit_rules::AuditRules;
use super::checks;
use super::definition::{Call, Definition, Trigger};
use super::game::Game;
use super::handlers::Handlers;
use super::kinds::{KindRules, require_stored};
use super::makers::{
    FirstLogin, Generate, Generator, Instancing, MakeAvatar, MakeInstance, MakeKeyed, NewInstance, NewKey,
};
use super::patches::{Patches, widen_spaces};
use super::resource::ResourceType;
use super::settings::Choices;
use crate::calls::HandlerId;
use crate::ecs::ComponentType;
use crate::effects::Spawn;
use crate::panics;
use crate::stored::{Name, Row};
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::patch::History;
use worldmesh_model::{
    Catalog, Cell, EntityId, Generation, KindId, Layout, Rng, Role, Schema, SchemaError, SessionNumber,
    SpaceId, Tick, ZoneId, point_of, version_of_letter, version_of_state,
};

/// A system or a handler.
pub(crate) struct Callback {
    pub(crate) id: HandlerId,
    pub(crate) trigger: Trigger,
    /// Indices into [`Rules::types`].
    pub(crate) components: Vec<usize>,
    pub(crate) call: Box<Call>,
}

/// An entity as it was read from its row, or as a hook made it for an empty one.
pub(crate) struct LoadedEntity {
    pub(crate) kind: KindId,
    pub(crate) space: SpaceId,
    pub(crate) words: Vec<u64>,
    /// What else its instance starts with.
    pub(crate) spawns: Vec<Spawn>,
}

/// A [`Game`] that has passed every start-up check.
pub struct Rules {
    catalog: Arc<Catalog>,
    /// In the order of the schema's components.
    types: Vec<ComponentType>,
    defaults: Vec<Vec<u64>>,
    callbacks: Vec<Callback>,
    handlers: Handlers,
    kinds: KindRules,
    generate: Vec<Box<Generate>>,
    avatar: Box<MakeAvatar>,
    keyed: BTreeMap<KindId, Box<MakeKeyed>>,
    instances: BTreeMap<KindId, (Instancing, Box<MakeInstance>)>,
    idle_s: BTreeMap<KindId, f64>,
    resources: Vec<ResourceType>,
    patches: Patches,
    audit: AuditRules,
}

impl Rules {
    /// Runs `build` and checks what it made.
    pub fn new(build: impl FnOnce(&mut Game)) -> Result<Arc<Self>, SchemaError> {
        Self::with_choices(build, Choices::new())
    }

    /// The same, with settings as `--set` would choose them: `[("wolves", 12), ("cell_size_m", 16)]`.
    pub fn with_settings<'a>(
        build: impl FnOnce(&mut Game),
        settings: impl IntoIterator<Item = (&'a str, impl ToString)>,
    ) -> Result<Arc<Self>, SchemaError> {
        let as_text = settings.into_iter().map(|(name, value)| (name.to_owned(), value.to_string().into()));
        Self::with_choices(build, as_text.collect())
    }

    /// The same, with settings that may have types, as those of a file do.
    #[doc(hidden)]
    pub fn with_choices(build: impl FnOnce(&mut Game), choices: Choices) -> Result<Arc<Self>, SchemaError> {
        panics::install_hook();
        let mut game = Game::define(build, choices).map_err(SchemaError)?;
        game.patches.check_versions(game.schema.settings.version).map_err(SchemaError)?;
        game.schema.keyed = game.keyed.keys().chain(game.instances.keys()).copied().collect();
        game.schema.keyed.sort_unstable();
        game.schema.keepers = game.instances.keys().copied().collect();
        let catalog = Arc::new(Catalog::new(std::mem::take(&mut game.schema))?);
        Self::compile(game, catalog).map(Arc::new).map_err(SchemaError)
    }

    fn compile(game: Definition, catalog: Arc<Catalog>) -> Result<Self, String> {
        checks::check_length(catalog.schema())?;
        checks::check_roles(&game, &catalog)?;
        let (types, defaults): (Vec<ComponentType>, Vec<Vec<u64>>) = game.types.into_values().unzip();
        checks::check_components(&catalog, &types, &defaults)?;
        let mut callbacks = Vec::new();
        for (id, trigger, terms, call) in game.callbacks {
            let components = checks::resolve_terms(&terms, &types)?;
            checks::check_trigger(&catalog, trigger, &components)?;
            callbacks.push(Callback { id, trigger, components, call });
        }
        callbacks.sort_by_key(|callback| match callback.trigger {
            Trigger::System(phase) => Some(phase),
            _ => None,
        });
        let (avatar_kind, avatar) =
            game.avatar.ok_or("the game must say what a new player is, with Game::avatar")?;
        game.audit.check(catalog.schema())?;
        let keepers = game.instances.iter().map(|(kind, (instancing, _))| (*kind, *instancing)).collect();
        Ok(Self {
            kinds: KindRules::new(catalog.clone(), avatar_kind, keepers),
            catalog,
            types,
            defaults,
            callbacks,
            handlers: game.handlers,
            generate: game.generate,
            avatar,
            keyed: game.keyed,
            instances: game.instances,
            idle_s: game.idle_s,
            resources: game.resources,
            patches: game.patches,
            audit: game.audit,
        })
    }

    /// The game's compiled schema.
    #[doc(hidden)]
    #[inline]
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// The names of its systems, handlers and hooks.
    #[doc(hidden)]
    #[inline]
    pub fn handlers(&self) -> &Handlers {
        &self.handlers
    }

    /// The names of the steps that clients predict.
    #[doc(hidden)]
    pub fn step_names(&self) -> impl Iterator<Item = &str> {
        let steps = self.callbacks.iter().filter(|callback| matches!(callback.trigger, Trigger::Step(..)));
        steps.map(|step| self.handlers.name(step.id))
    }

    /// The second of the world's time that `tick` is in.
    #[doc(hidden)]
    pub fn second_of(&self, tick: Tick) -> u64 {
        tick.0 / u64::from(self.catalog.settings().tick_rate)
    }

    pub(crate) fn types(&self) -> &[ComponentType] {
        &self.types
    }

    /// Systems in the order in which they run, and handlers in the order in which they were added.
    pub(crate) fn callbacks(&self) -> &[Callback] {
        &self.callbacks
    }

    pub(crate) fn kinds(&self) -> &KindRules {
        &self.kinds
    }

    pub(crate) fn resources(&self) -> &[ResourceType] {
        &self.resources
    }

    /// After how many idle seconds each of these kinds is parked.
    pub(crate) fn idle_s(&self) -> &BTreeMap<KindId, f64> {
        &self.idle_s
    }

    pub(super) fn audit(&self) -> &AuditRules {
        &self.audit
    }

    /// The index in [`Self::types`] of each of a kind's components.
    pub(crate) fn components(&self, layout: &Layout) -> Vec<usize> {
        let all = &self.catalog.schema().components;
        layout
            .def()
            .components
            .iter()
            .filter_map(|id| all.iter().position(|def| def.record.id == *id))
            .collect()
    }

    /// Every reason why this game could not take over a world that has the schema `stored`, and has had those in
    /// `history`, which is the store's JSON or else empty.
    #[doc(hidden)]
    pub fn check_patch(&self, stored: Schema, history: &str) -> Result<History, Vec<String>> {
        self.patches.check(self.catalog.schema(), stored, history)
    }

    /// Checks that this game can read a world with this stored schema and history. Gives that schema, and the history
    /// from then on.
    #[doc(hidden)]
    pub fn open(&self, schema: &str, history: &str) -> Result<(Schema, History), String> {
        let mut stored =
            Schema::from_json(schema).map_err(|error| format!("the stored world has an {error}"))?;
        widen_spaces(self.catalog.schema(), &mut stored);
        let history = self.check_patch(stored.clone(), history).map_err(|problems| {
            format!("this game does not match the world in the store: {}", problems.join(". Also, "))
        })?;
        Ok((stored, history))
    }

    /// Whether a stored schema is this very game's, but has spaces of 32 bits. Gateways take their layouts from it, so
    /// it has to be replaced before a zone runs.
    #[doc(hidden)]
    pub fn has_to_upgrade(&self, schema: &str) -> bool {
        let Ok(mut stored) = Schema::from_json(schema) else { return false };
        widen_spaces(self.catalog.schema(), &mut stored)
            && self.catalog.schema().difference(&stored).is_none()
    }

    /// The checked words of an entity from its tagged form.
    #[doc(hidden)]
    pub fn read_state(&self, kind: KindId, state: &[u8]) -> Result<Vec<u64>, String> {
        let layout = self.catalog.kind(kind).ok_or_else(|| format!("the schema has no kind {kind}"))?;
        let mut words = vec![0; layout.words()];
        for (part, component) in layout.parts().iter().zip(self.components(layout)) {
            words[part.words.start..][..part.record.words()].copy_from_slice(&self.defaults[component]);
        }
        layout.read_tagged(state, &mut words).map_err(|error| error.to_string())?;
        Ok(words)
    }

    /// The checked words of an entity from its row, or `None` if its kind is retired.
    pub(crate) fn read_row(&self, kind: KindId, state: &[u8]) -> Result<Option<Vec<u64>>, String> {
        let Some(state) = self.patches.migrate_state(&self.catalog, kind, state)? else { return Ok(None) };
        self.read_state(kind, &state).map(Some)
    }

    /// The checked words of a message from its tagged form.
    pub(crate) fn read_message(&self, id: u16, body: &[u8]) -> Result<Vec<u64>, String> {
        let (record, _) =
            self.catalog.message(id).ok_or_else(|| format!("the schema has no message {id}"))?;
        let mut words = vec![0; record.words()];
        record.read_tagged(body, &mut words).map_err(|error| error.to_string())?;
        Ok(words)
    }

    /// The id and the checked words of a durable message from its stored form, or `None` if it is retired.
    pub(crate) fn read_letter(&self, id: u16, body: &[u8]) -> Result<Option<(u16, Vec<u64>)>, String> {
        self.patches.read_letter(&self.catalog, id, body)
    }

    /// Whether an earlier version of the game wrote this letter.
    pub(crate) fn is_old_letter(&self, body: &[u8]) -> bool {
        version_of_letter(body).is_ok_and(|written| written < self.catalog.settings().version)
    }

    /// The hook that loading a row with this name and state would call, if any.
    pub(crate) fn load_hook(&self, name: Option<Name<'_>>, state: &[u8]) -> Option<HandlerId> {
        match name.filter(|_| state.is_empty()) {
            Some(Name::Account(_)) => self.handlers.maker(self.kinds.avatar()),
            Some(Name::Keyed(kind, _)) => self.handlers.maker(kind),
            None => {
                let is_old = |written| written < self.catalog.settings().version;
                self.handlers.migrations().filter(|_| version_of_state(state).is_ok_and(is_old))
            }
        }
    }

    /// The rows of a new world.
    #[doc(hidden)]
    pub fn generate(&self, seed: u64) -> Result<Vec<Row>, String> {
        let mut generator = Generator::new(seed);
        for generate in &self.generate {
            panics::catch(|| generate(&mut generator))?;
        }
        let rows = generator.spawned().zip(1..).map(|((kind, words), serial)| {
            let id = EntityId::new(ZoneId::WORLD, serial);
            let layout = self.kinds.spawnable(kind, words).and_then(require_stored)?;
            let cell = if layout.def().placeless {
                Cell::bucket_of(id)
            } else {
                self.catalog.grid().cell(SpaceId::OPEN, point_of(&layout.pack(Role::Client, words)))
            };
            Ok(Row {
                id,
                kind,
                generation: Generation(0),
                cell,
                seed: Rng::from_parts(&[seed, serial]).bits(),
                session: SessionNumber::default(),
                last_input: 0,
                state: layout.write_tagged(words, false),
                client: Vec::new(),
            })
        });
        rows.collect()
    }

    /// Runs the hook that fills the empty row with this name. What it spawns gets ids from `zone`, after `serial`.
    pub(crate) fn fill(
        &self,
        name: Name<'_>,
        row: &Row,
        zone: ZoneId,
        serial: &mut u64,
    ) -> Result<LoadedEntity, String> {
        let id = row.id;
        let rng = Rng::new(row.seed);
        let mut space = SpaceId::OPEN;
        let mut spawns = Vec::new();
        let (kind, words) = match name {
            Name::Account(account) => {
                (self.kinds.avatar(), panics::catch(|| (self.avatar)(&mut FirstLogin { account, id, rng }))?)
            }
            Name::Keyed(kind, name) if let Some(make) = self.keyed.get(&kind) => {
                (kind, panics::catch(|| make(&mut NewKey { name, id, rng }))?)
            }
            Name::Keyed(kind, name) if let Some((instancing, make)) = self.instances.get(&kind) => {
                space =
                    SpaceId::kept_by(id, instancing.pinned).ok_or("the numbers for instances are used up")?;
                let mut new =
                    NewInstance { name, id, space, rng, zone, serial: *serial, spawned: Vec::new() };
                let words = panics::catch(|| make(&mut new))?;
                *serial = new.serial;
                for ((id, kind, words), place) in new.spawned.into_iter().zip(1..) {
                    self.kinds.spawnable(kind, &words)?;
                    let seed = Rng::from_parts(&[row.seed, place]).bits();
                    spawns.push(Spawn { id, kind, space: self.kinds.space_for(kind, space), seed, words });
                }
                (kind, words)
            }
            _ => return Err("its key is for a kind that has none".to_owned()),
        };
        self.kinds.checked(kind, &words).and_then(require_stored)?;
        Ok(LoadedEntity { kind, space: self.kinds.space_for(kind, space), words, spawns })
    }
}
