//! The names of a game's systems, handlers and hooks. Logs and strikes show them, and breakers go by them.

use super::{Game, Name, Rules, Trigger};
use std::collections::BTreeMap;
use std::panic::Location;
use worldmesh_model::{EntityId, KindId, Tick, version_of_letter, version_of_state};
use worldmesh_store::{Row, Strike};

/// A name is cut to this many characters, since it is stored.
const MAX_NAME: usize = 200;

/// A place in a game's [`Handlers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HandlerId(pub(crate) u32);

/// Who a call that fails is counted against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blame {
    Nobody,
    /// The entity that it is for.
    Entity(EntityId),
    /// The avatar of the client whose order led to it.
    Client(EntityId),
}

impl Blame {
    pub(crate) fn entity(self) -> Option<EntityId> {
        match self {
            Self::Nobody => None,
            Self::Entity(id) | Self::Client(id) => Some(id),
        }
    }
}

struct Handler {
    name: String,
    /// Whether clients' orders call it.
    by_client: bool,
}

/// All the game code that a running zone calls.
#[derive(Default)]
pub(crate) struct Handlers {
    list: Vec<Handler>,
    /// The hook that makes each kind of avatar, keyed entity or instance.
    makers: BTreeMap<KindId, HandlerId>,
    migrations: Option<HandlerId>,
    /// From [`Game::named`].
    next_name: Option<String>,
}

impl Handlers {
    /// Names it after the place in the game's source that added it, unless it was given a name.
    #[track_caller]
    pub(super) fn add(&mut self, by_client: bool) -> HandlerId {
        let place = Location::caller();
        let wanted = self.next_name.take().unwrap_or_else(|| format!("{}:{}", place.file(), place.line()));
        // A loop adds many at one place.
        let (mut name, mut count) = (wanted.clone(), 1);
        while self.find(&name).is_some() {
            count += 1;
            name = format!("{wanted} #{count}");
        }
        self.list.push(Handler { name, by_client });
        HandlerId(self.list.len() as u32 - 1)
    }

    #[track_caller]
    pub(super) fn add_maker(&mut self, kind: KindId) {
        let id = self.add(false);
        self.makers.insert(kind, id);
    }

    /// A row can need several, so they count as one.
    pub(super) fn add_migration(&mut self) {
        if self.migrations.is_none() {
            self.next_name = Some("the migrations".to_owned());
            self.migrations = Some(self.add(false));
        }
        self.next_name = None;
    }

    pub(crate) fn migrations(&self) -> Option<HandlerId> {
        self.migrations
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    pub(crate) fn name(&self, id: HandlerId) -> &str {
        &self.list[id.0 as usize].name
    }

    pub(crate) fn is_for_orders(&self, id: HandlerId) -> bool {
        self.list[id.0 as usize].by_client
    }

    pub(crate) fn find(&self, name: &str) -> Option<HandlerId> {
        self.list.iter().position(|handler| handler.name == name).map(|index| HandlerId(index as u32))
    }
}

impl Game {
    /// Names the next system, handler, hook or resource that is added: `game.named("wolves").system(…)`. Logs and
    /// quarantine causes show the name. The default is the file and line that add it.
    pub fn named(&mut self, name: &str) -> &mut Self {
        self.handlers.next_name = Some(name.escape_debug().take(MAX_NAME).collect());
        self
    }
}

impl Rules {
    /// The names of the steps that clients predict.
    #[doc(hidden)]
    pub fn step_names(&self) -> impl Iterator<Item = &str> {
        let steps = self.callbacks.iter().filter(|callback| matches!(callback.trigger, Trigger::Step(..)));
        steps.map(|step| self.handlers.name(step.id))
    }

    /// The hook that loading this row would call, if any.
    pub(crate) fn loader(&self, name: Option<Name<'_>>, row: &Row) -> Option<HandlerId> {
        let kind = match name.filter(|_| row.state.is_empty()) {
            Some(Name::Account(_)) => self.avatar_kind,
            Some(Name::Keyed(kind, _)) => kind,
            _ => {
                let is_old = |written| written < self.catalog().settings().version;
                return self.handlers.migrations.filter(|_| version_of_state(&row.state).is_ok_and(is_old));
            }
        };
        self.handlers.makers.get(&kind).copied()
    }

    /// Whether an earlier version of the game wrote this letter.
    pub(crate) fn is_old(&self, body: &[u8]) -> bool {
        version_of_letter(body).is_ok_and(|written| written < self.catalog().settings().version)
    }

    /// Says where a `problem` arose.
    pub(crate) fn locate(&self, handler: HandlerId, tick: Tick, problem: &str) -> String {
        format!("{problem} (in {}, at tick {tick})", self.handlers.name(handler))
    }

    pub(crate) fn second_of(&self, tick: Tick) -> u64 {
        tick.0 / u64::from(self.catalog().settings().tick_rate)
    }

    /// A strike for a panic, against no build yet.
    pub(crate) fn strike(&self, handler: HandlerId, blame: Blame, tick: Tick, problem: &str) -> Strike {
        Strike {
            build: 0,
            handler: self.handlers.name(handler).to_owned(),
            entity: blame.entity(),
            hung: false,
            by_client: matches!(blame, Blame::Client(_)),
            second: self.second_of(tick),
            cause: self.locate(handler, tick, problem),
        }
    }
}
