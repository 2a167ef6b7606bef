//! The names of a game's systems, handlers and hooks. Logs and strikes show them, and breakers go by them.

use crate::calls::HandlerId;
use std::collections::BTreeMap;
use std::panic::Location;
use worldmesh_model::{KindId, Tick};

/// A name is cut to this many characters, since it is stored.
const MAX_NAME: usize = 200;

struct Handler {
    name: String,
    /// Whether clients' actions call it.
    by_client: bool,
}

/// All the game code that a running zone calls.
#[derive(Default)]
pub struct Handlers {
    list: Vec<Handler>,
    /// The hook that makes each kind of avatar, keyed entity or instance.
    makers: BTreeMap<KindId, HandlerId>,
    migrations: Option<HandlerId>,
    /// From [`Game::named`](super::Game::named).
    next_name: Option<String>,
}

impl Handlers {
    pub(super) fn name_next(&mut self, name: &str) {
        self.next_name = Some(name.escape_debug().take(MAX_NAME).collect());
    }

    #[track_caller]
    pub(super) fn add_for_actions(&mut self) -> HandlerId {
        let id = self.add();
        self.list[id.0 as usize].by_client = true;
        id
    }

    /// Names it after the place in the game's source that added it, unless it was given a name.
    #[track_caller]
    pub(super) fn add(&mut self) -> HandlerId {
        let place = Location::caller();
        let wanted = self.next_name.take().unwrap_or_else(|| format!("{}:{}", place.file(), place.line()));
        // A loop adds many at one place.
        let mut name = wanted.clone();
        let mut count = 1;
        while self.find(&name).is_some() {
            count += 1;
            name = format!("{wanted} #{count}");
        }
        self.list.push(Handler { name, by_client: false });
        HandlerId(self.list.len() as u32 - 1)
    }

    #[track_caller]
    pub(super) fn add_maker(&mut self, kind: KindId) {
        let id = self.add();
        self.makers.insert(kind, id);
    }

    /// A row can need several, so they count as one.
    pub(super) fn add_migration(&mut self) {
        if self.migrations.is_none() {
            self.next_name = Some("the migrations".to_owned());
            self.migrations = Some(self.add());
        }
        self.next_name = None;
    }

    pub(crate) fn migrations(&self) -> Option<HandlerId> {
        self.migrations
    }

    pub(crate) fn len(&self) -> usize {
        self.list.len()
    }

    /// The name that logs and strikes show.
    pub fn name(&self, id: HandlerId) -> &str {
        &self.list[id.0 as usize].name
    }

    pub(crate) fn is_for_actions(&self, id: HandlerId) -> bool {
        self.list[id.0 as usize].by_client
    }

    pub(super) fn maker(&self, kind: KindId) -> Option<HandlerId> {
        self.makers.get(&kind).copied()
    }

    /// Adds to a `problem` where and when it arose.
    pub fn locate(&self, handler: HandlerId, tick: Tick, problem: &str) -> String {
        format!("{problem} (in {}, at tick {tick})", self.name(handler))
    }

    /// The handler with this name.
    pub fn find(&self, name: &str) -> Option<HandlerId> {
        self.list.iter().position(|handler| handler.name == name).map(|index| HandlerId(index as u32))
    }
}
