//! A finished game: checked, compiled, and shared by every zone in the process.

use super::instances::{MakeInstance, NewInstance};
use super::patches::Hook;
use super::{
    Books, Call, Choices, FirstLogin, Game, Generate, Generator, HandlerId, Handlers, Instancing, MakeAvatar,
    MakeKeyed, Name, NewKey, Recipe, Spawn, Trigger, panics,
};
use crate::ecs::{ComponentType, MAX_ALIGN, MAX_TERMS};
use std::collections::BTreeMap;
use std::sync::Arc;
use worldmesh_model::patch::Provisions;
use worldmesh_model::{
    Catalog, Cell, Component, Controller, Delivery, EntityId, Generation, KindId, Layout, Rng, Role, Schema,
    SchemaError, Shape, SpaceId, ZoneId, point_of,
};
use worldmesh_replication::wire::MAX_GATEWAY_FRAME;
use worldmesh_store::Row;

/// A client gets the schema as JSON in one frame, with the rest of its welcome.
const MAX_SCHEMA_BYTES: usize = 4_000_000;
const _: () = assert!(MAX_SCHEMA_BYTES + 4096 < MAX_GATEWAY_FRAME);

pub(crate) struct Callback {
    pub(crate) id: HandlerId,
    pub(crate) trigger: Trigger,
    /// Indices into [`Rules::types`].
    pub(crate) components: Vec<usize>,
    pub(crate) call: Box<Call>,
}

/// What a hook has made of an empty row.
pub(crate) struct Filled {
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
    pub(crate) types: Vec<ComponentType>,
    defaults: Vec<Vec<u64>>,
    /// Systems in the order in which they run, and handlers in the order in which they were added.
    pub(crate) callbacks: Vec<Callback>,
    pub(crate) handlers: Handlers,
    generate: Vec<Box<Generate>>,
    pub(crate) avatar_kind: KindId,
    avatar: Box<MakeAvatar>,
    keyed: BTreeMap<KindId, Box<MakeKeyed>>,
    instances: BTreeMap<KindId, (Instancing, Box<MakeInstance>)>,
    pub(crate) idle_s: BTreeMap<KindId, f64>,
    pub(crate) resources: Vec<Recipe>,
    pub(super) provisions: Provisions,
    pub(super) hooks: Vec<Hook>,
    pub(super) books: Books,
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
        let mut game = Game { choices, ..Game::default() };
        build(&mut game);
        game.settle_settings().map_err(SchemaError)?;
        game.check_provisions().map_err(SchemaError)?;
        game.schema.keyed = game.keyed.keys().chain(game.instances.keys()).copied().collect();
        game.schema.keyed.sort_unstable();
        game.schema.keepers = game.instances.keys().copied().collect();
        let catalog = Arc::new(Catalog::new(std::mem::take(&mut game.schema))?);
        check_length(catalog.schema()).map_err(SchemaError)?;
        game.check_roles(&catalog).map_err(SchemaError)?;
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
        for (id, trigger, terms, call) in game.callbacks {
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
            callbacks.push(Callback { id, trigger, components, call });
        }
        callbacks.sort_by_key(|callback| match callback.trigger {
            Trigger::System(phase) => Some(phase),
            _ => None,
        });
        let no_avatar =
            || SchemaError("the game must say what a new player is, with Game::avatar".to_owned());
        let (avatar_kind, avatar) = game.avatar.ok_or_else(no_avatar)?;
        game.books.check(catalog.schema()).map_err(SchemaError)?;
        let Game {
            handlers, generate, keyed, instances, idle_s, resources, provisions, hooks, books, ..
        } = game;
        Ok(Arc::new(Self {
            catalog,
            types,
            defaults,
            callbacks,
            handlers,
            generate,
            avatar_kind,
            avatar,
            keyed,
            instances,
            idle_s,
            resources,
            provisions,
            hooks,
            books,
        }))
    }

    /// The game's compiled schema.
    #[doc(hidden)]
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

    /// How the instances that this kind keeps are run, if it keeps any.
    pub(crate) fn instancing(&self, kind: KindId) -> Option<Instancing> {
        self.instances.get(&kind).map(|(instancing, _)| *instancing)
    }

    /// The space of a new entity of this kind, which something in `maker` has made.
    pub(super) fn space_for(&self, kind: KindId, maker: SpaceId) -> SpaceId {
        match maker {
            _ if self.catalog[kind].def().placeless => SpaceId::PLACELESS,
            SpaceId::PLACELESS => SpaceId::OPEN,
            _ => maker,
        }
    }

    /// The layout of an entity that game code has made.
    fn checked(&self, kind: KindId, words: &[u64]) -> Result<&Layout, String> {
        let declared = self.catalog.kind(kind).filter(|layout| layout.words() == words.len());
        let layout = declared.ok_or_else(|| format!("the kind with id {kind} is not declared"))?;
        layout.check(words).map(|()| layout).map_err(|invalid| invalid.to_string())
    }

    /// The same, if it can do without a key.
    pub(super) fn spawnable(&self, kind: KindId, words: &[u64]) -> Result<&Layout, String> {
        match (self.checked(kind, words)?, self.instancing(kind)) {
            (layout, None) => Ok(layout),
            (layout, _) => {
                Err(format!("a {} keeps an instance, so only mail to its name makes one", layout.def().name))
            }
        }
    }

    /// The rows of a new world.
    pub(crate) fn generate(&self, seed: u64) -> Result<Vec<Row>, String> {
        let mut generator = Generator { rng: Rng::new(seed), spawned: Vec::new(), words: Vec::new() };
        panics::catch(|| self.generate.iter().for_each(|generate| generate(&mut generator)))?;
        let rows = generator.spawned.iter().zip(1..).map(|((kind, words), serial)| {
            let (id, words) = (EntityId::new(ZoneId::WORLD, serial), &generator.words[words.clone()]);
            let layout = self.spawnable(*kind, words).and_then(stored)?;
            Ok(Row {
                id,
                kind: *kind,
                generation: Generation(0),
                cell: match layout.def().placeless {
                    true => Cell::bucket_of(id),
                    false => {
                        self.catalog.grid().cell(SpaceId::OPEN, point_of(&layout.pack(Role::Client, words)))
                    }
                },
                seed: Rng::from_parts(&[seed, serial]).bits(),
                session: Default::default(),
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
        (zone, serial): (ZoneId, &mut u64),
    ) -> Result<Filled, String> {
        let (id, rng, mut space, mut spawns) = (row.id, Rng::new(row.seed), SpaceId::OPEN, Vec::new());
        let (kind, words) = match name {
            Name::Account(account) => {
                (self.avatar_kind, panics::catch(|| (self.avatar)(&mut FirstLogin { account, id, rng }))?)
            }
            Name::Keyed(kind, name) if let Some(make) = self.keyed.get(&kind) => {
                (kind, panics::catch(|| make(&mut NewKey { name, id, rng }))?)
            }
            Name::Keyed(kind, name) if let Some((instancing, make)) = self.instances.get(&kind) => {
                space =
                    SpaceId::kept_by(id, instancing.pinned).ok_or("the numbers for instances are used up")?;
                let mut new =
                    NewInstance { name, id, space, rng, issuer: (zone, *serial), spawned: Vec::new() };
                let words = panics::catch(|| make(&mut new))?;
                *serial = new.issuer.1;
                for ((id, kind, words), place) in new.spawned.into_iter().zip(1..) {
                    self.spawnable(kind, &words)?;
                    let seed = Rng::from_parts(&[row.seed, place]).bits();
                    spawns.push(Spawn { id, kind, space: self.space_for(kind, space), seed, words });
                }
                (kind, words)
            }
            _ => return Err("its key is for a kind that has none".to_owned()),
        };
        self.checked(kind, &words).and_then(stored)?;
        Ok(Filled { kind, space: self.space_for(kind, space), words, spawns })
    }
}

fn check_length(schema: &Schema) -> Result<(), String> {
    match schema.to_json().len() {
        ..=MAX_SCHEMA_BYTES => Ok(()),
        bytes => Err(format!(
            "it is {bytes} bytes of JSON, and the most is {MAX_SCHEMA_BYTES}; shorten its constants or settings"
        )),
    }
}

fn stored(layout: &Layout) -> Result<&Layout, String> {
    let transient = || format!("{} has only transient components, so it cannot be stored", layout.def().name);
    layout.is_stored().then_some(layout).ok_or_else(transient)
}

impl Game {
    /// Refuses a kind that cannot play the part that it was given.
    fn check_roles(&self, catalog: &Catalog) -> Result<(), String> {
        let (avatar, name) =
            (self.avatar.as_ref().map(|(kind, _)| *kind), |kind: KindId| &catalog[kind].def().name);
        if avatar.is_some_and(|kind| catalog[kind].part(Controller::ID).is_some()) {
            return Err("an avatar is its account's alone, so its kind cannot have a Controller".to_owned());
        }
        let mut placed = avatar.into_iter().chain(self.instances.keys().copied());
        if let Some(kind) = placed.find(|kind| catalog[*kind].def().placeless) {
            return Err(format!("{} is an avatar or keeps instances, so it cannot be placeless", name(kind)));
        }
        let is_keeper = |kind: &KindId| self.instances.contains_key(kind);
        let mut others = avatar.iter().chain(self.keyed.keys()).chain(self.idle_s.keys());
        if let Some(kind) = others.find(|kind| is_keeper(kind)) {
            return Err(format!(
                "{} keeps instances, so it cannot also be an avatar, be keyed or park",
                name(*kind)
            ));
        }
        if let Some(kind) = avatar.filter(|kind| self.idle_s.contains_key(kind)) {
            return Err(format!("{} is an avatar, so it is parked only when its player goes", name(kind)));
        }
        let empty_s = self.instances.iter().map(|(kind, (instancing, _))| (kind, &instancing.empty_s));
        for (kind, seconds) in empty_s.chain(&self.idle_s) {
            stored(&catalog[*kind])?;
            if !(0.0..).contains(seconds) {
                return Err(format!("{} is to wait {seconds} s; it must be 0 or more", name(*kind)));
            }
        }
        Ok(())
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
