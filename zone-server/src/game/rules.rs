//! A finished game: checked, compiled, and shared by every zone in the process.

use super::{
    Books, Call, Choices, FirstLogin, Game, Generate, Generator, MakeAvatar, MakeKeyed, Name, NewKey,
    Trigger, panics,
};
use crate::ecs::{ComponentType, MAX_ALIGN, MAX_TERMS};
use std::sync::Arc;
use worldmesh_model::{
    Catalog, Component, Controller, Delivery, EntityId, Generation, KindId, Layout, Rng, Role, Schema,
    SchemaError, Shape, SpaceId, ZoneId, point_of,
};
use worldmesh_store::{Row, World};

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
    pub(crate) avatar_kind: KindId,
    avatar: Box<MakeAvatar>,
    /// The kinds that have keys, and the hook of each.
    pub(crate) keyed: Vec<KindId>,
    make_keyed: Vec<Box<MakeKeyed>>,
    pub(super) books: Books,
}

impl Rules {
    /// Runs `build` and checks what it made.
    pub fn new(build: impl FnOnce(&mut Game)) -> Result<Arc<Self>, SchemaError> {
        Self::with_settings(build, Choices::new())
    }

    /// The same, with these values for the game's own settings and the world's.
    pub fn with_settings(build: impl FnOnce(&mut Game), choices: Choices) -> Result<Arc<Self>, SchemaError> {
        panics::install_hook();
        let mut game = Game { choices, ..Game::default() };
        build(&mut game);
        game.settle_settings().map_err(SchemaError)?;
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
            check_trigger(&catalog, trigger, &components).map_err(SchemaError)?;
            callbacks.push(Callback { trigger, components, call });
        }
        callbacks.sort_by_key(|callback| match callback.trigger {
            Trigger::System(phase) => Some(phase),
            _ => None,
        });
        let no_avatar =
            || SchemaError("the game must say what a new player is, with Game::avatar".to_owned());
        let (avatar_kind, avatar) = game.avatar.ok_or_else(no_avatar)?;
        if catalog[avatar_kind].part(Controller::ID).is_some() {
            return Err(SchemaError(
                "an avatar is its account's alone, so its kind cannot have a Controller".to_owned(),
            ));
        }
        game.books.check(catalog.schema()).map_err(SchemaError)?;
        let ((keyed, make_keyed), generate, books) =
            (game.keyed.into_iter().unzip(), game.generate, game.books);
        Ok(Arc::new(Self {
            catalog,
            types,
            defaults,
            callbacks,
            generate,
            avatar_kind,
            avatar,
            keyed,
            make_keyed,
            books,
        }))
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
        let mut words = vec![0; layout.words()];
        for (part, component) in layout.parts().iter().zip(self.components(layout)) {
            words[part.words.start..][..part.record.words()].copy_from_slice(&self.defaults[component]);
        }
        layout.read_tagged(state, &mut words).map_err(|error| error.to_string())?;
        Ok(words)
    }

    /// The checked words of a message from its tagged form.
    pub(crate) fn read_message(&self, id: u16, body: &[u8]) -> Result<Vec<u64>, String> {
        let (record, _) =
            self.catalog.message(id).ok_or_else(|| format!("the schema has no message {id}"))?;
        let mut words = vec![0; record.words()];
        record.read_tagged(body, &mut words).map_err(|error| error.to_string())?;
        Ok(words)
    }

    /// The checked words of a durable message from its stored form.
    pub(crate) fn read_letter(&self, id: u16, body: &[u8]) -> Result<Vec<u64>, String> {
        self.catalog.read_letter(id, body).map_err(|error| error.to_string())
    }

    /// Why this game cannot run or read a stored world, if `compare` finds that it cannot.
    pub(crate) fn difference(
        &self,
        world: &World,
        compare: fn(&Schema, &Schema) -> Option<String>,
    ) -> Option<String> {
        let difference = match Schema::from_json(&world.schema) {
            Ok(stored) => compare(self.catalog.schema(), &stored)?,
            Err(error) => return Some(format!("the stored world has an {error}")),
        };
        Some(format!(
            "this game does not match the world in the store: {difference}; \
             run the game and settings that made that world, or use another store"
        ))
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
        let mut generator = Generator { rng: Rng::new(seed), spawned: Vec::new(), words: Vec::new() };
        panics::catch(|| self.generate.iter().for_each(|generate| generate(&mut generator)))?;
        let rows = generator.spawned.iter().zip(1..).map(|((kind, words), serial)| {
            let words = &generator.words[words.clone()];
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

    /// Runs the hook that fills the empty row with this name.
    pub(crate) fn fill(&self, name: Name<'_>, id: EntityId, seed: u64) -> Result<(KindId, Vec<u64>), String> {
        let rng = Rng::new(seed);
        let (kind, words) = match name {
            Name::Account(account) => {
                (self.avatar_kind, panics::catch(|| (self.avatar)(&mut FirstLogin { account, id, rng }))?)
            }
            Name::Keyed(kind, name)
                if let Some(index) = self.keyed.iter().position(|keyed| *keyed == kind) =>
            {
                (kind, panics::catch(|| self.make_keyed[index](&mut NewKey { name, id, rng }))?)
            }
            _ => return Err("its key is for a kind that has none".to_owned()),
        };
        self.stored(kind, &words)?;
        Ok((kind, words))
    }
}

/// Refuses a callback that could never be called.
fn check_trigger(catalog: &Catalog, trigger: Trigger, components: &[usize]) -> Result<(), String> {
    let all = &catalog.schema().components;
    match trigger {
        Trigger::Bounce(id)
            if let Some((record, Delivery::Reliable | Delivery::Unreliable)) = catalog.message(id) =>
        {
            Err(format!("{} is not durable, so it never bounces", record.def().name))
        }
        Trigger::Step(kind, _) => match &all[components[0]] {
            def if def.predicted && catalog[kind].part(def.record.id).is_some() => Ok(()),
            def => Err(format!(
                "{} has a step, so it must be a predicted component of {}",
                def.record.name,
                catalog[kind].def().name
            )),
        },
        Trigger::Timer(id) => match all.iter().find(|def| def.record.id == id).map(|def| &def.record) {
            Some(record) if record.fields.iter().any(|field| field.shape == Shape::Timer) => Ok(()),
            Some(record) => Err(format!("{} has a timer's handler, but no Timer", record.name)),
            None => Err(format!("a timer's handler is for component {id}, which no declared kind has")),
        },
        _ => Ok(()),
    }
}
