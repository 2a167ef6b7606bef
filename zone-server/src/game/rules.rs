//! A finished game: checked, compiled, and shared by every zone in the process.

use super::{Call, FirstLogin, Game, Generate, Generator, MakeAvatar, Trigger, panics};
use crate::ecs::{ComponentType, MAX_ALIGN, MAX_TERMS};
use std::sync::Arc;
use worldmesh_model::{
    Catalog, EntityId, Generation, KindId, Layout, Rng, Role, SchemaError, SpaceId, ZoneId, point_of,
};
use worldmesh_store::Row;

pub(crate) struct Callback {
    pub(crate) trigger: Trigger,
    /// Indices into [`Rules::types`].
    pub(crate) components: Vec<usize>,
    pub(crate) call: Box<Call>,
}

/// A [`Game`] that has passed every start-up check.
pub struct Rules {
    catalog: Arc<Catalog>,
    /// In the order of the schema's components.
    pub(crate) types: Vec<ComponentType>,
    defaults: Vec<Vec<u64>>,
    /// Systems in the order in which they run, and handlers in the order in which they were added.
    pub(crate) callbacks: Vec<Callback>,
    generate: Vec<Box<Generate>>,
    avatar: Box<MakeAvatar>,
}

impl Rules {
    /// Runs `build` and checks what it made.
    pub fn new(build: impl FnOnce(&mut Game)) -> Result<Arc<Self>, SchemaError> {
        panics::install_hook();
        let mut game = Game::default();
        build(&mut game);
        let catalog = Arc::new(Catalog::new(game.schema)?);
        let (types, defaults): (Vec<ComponentType>, Vec<Vec<u64>>) = game.types.into_values().unzip();
        if let Some(index) = types.iter().position(|of| of.align() > MAX_ALIGN) {
            let name = &catalog.schema().components[index].record.name;
            return Err(SchemaError(format!("{name} is aligned to more than {MAX_ALIGN} bytes")));
        }
        // Defaults fill in what a row lacks, so a bad one would make every row of its kinds unreadable.
        for part in catalog.schema().kinds.iter().flat_map(|kind| catalog[kind.id].parts()) {
            let index =
                catalog.schema().components.iter().position(|def| def.record.id == part.record.def().id);
            if let Some(Err(invalid)) = index.map(|index| part.record.check(&defaults[index])) {
                return Err(SchemaError(format!("by default, {invalid}; give it a Default that it allows")));
            }
        }
        let mut callbacks = Vec::new();
        for (trigger, terms, call) in game.callbacks {
            let mut components = Vec::new();
            for term in terms {
                let problem =
                    |problem| SchemaError(format!("a system or handler asks for {}{problem}", term.name));
                match types.iter().position(|of| of.type_id() == term.type_id) {
                    None => return Err(problem(", which no declared kind has")),
                    Some(index) if components.contains(&index) => return Err(problem(" twice")),
                    Some(_) if components.len() == MAX_TERMS => {
                        return Err(problem(" after eight others, the most"));
                    }
                    Some(index) => components.push(index),
                }
            }
            callbacks.push(Callback { trigger, components, call });
        }
        callbacks.sort_by_key(|callback| match callback.trigger {
            Trigger::System(phase) => Some(phase),
            _ => None,
        });
        let no_avatar =
            || SchemaError("the game must say what a new player is, with Game::avatar".to_owned());
        let avatar = game.avatar.ok_or_else(no_avatar)?;
        Ok(Arc::new(Self { catalog, types, defaults, callbacks, generate: game.generate, avatar }))
    }

    /// The game's compiled schema.
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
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

    /// The checked words of an entity from its tagged form.
    pub(crate) fn read_state(&self, kind: KindId, state: &[u8]) -> Result<Vec<u64>, String> {
        let layout = self.catalog.kind(kind).ok_or_else(|| format!("the schema has no kind {kind}"))?;
        let mut words: Vec<u64> =
            self.components(layout).iter().flat_map(|at| &self.defaults[*at]).copied().collect();
        layout.read_tagged(state, &mut words).map_err(|error| error.to_string())?;
        Ok(words)
    }

    /// The layout of an entity that a hook made and that must have a row.
    fn stored(&self, kind: KindId, words: &[u64]) -> Result<&Layout, String> {
        let declared = self.catalog.kind(kind).filter(|layout| layout.words() == words.len());
        let layout = declared.ok_or_else(|| format!("the kind with id {kind} is not declared"))?;
        layout.check(words).map_err(|invalid| invalid.to_string())?;
        match layout.is_stored() {
            true => Ok(layout),
            false => {
                Err(format!("{} has only transient components, so it cannot be stored", layout.def().name))
            }
        }
    }

    /// The rows of a new world.
    pub(crate) fn generate(&self, seed: u64) -> Result<Vec<Row>, String> {
        let mut generator = Generator { rng: Rng::new(seed), spawned: Vec::new() };
        panics::catch(|| self.generate.iter().for_each(|generate| generate(&mut generator)))?;
        let rows = generator.spawned.iter().zip(1..).map(|((kind, words), serial)| {
            let layout = self.stored(*kind, words)?;
            Ok(Row {
                id: EntityId::new(ZoneId::WORLD, serial),
                kind: *kind,
                generation: Generation(0),
                cell: self.catalog.grid().cell(SpaceId::OPEN, point_of(&layout.pack(Role::Client, words))),
                seed: Rng::from_parts(&[seed, serial]).bits(),
                session: Default::default(),
                last_input: 0,
                state: layout.write_tagged(words, false),
            })
        });
        rows.collect()
    }

    /// Runs the first-login hook.
    pub(crate) fn first_login(
        &self,
        account: &str,
        id: EntityId,
        seed: u64,
    ) -> Result<(KindId, Vec<u64>), String> {
        let mut login = FirstLogin { account, id, rng: Rng::new(seed) };
        let (kind, words) = panics::catch(|| (self.avatar)(&mut login))?;
        self.stored(kind, &words)?;
        Ok((kind, words))
    }
}
