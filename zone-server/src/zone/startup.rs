//! Before a zone runs: find, generate or patch the world, check that it is this game's, and register.
//!
//! The store takes a patch only while no zone is alive, and a zone reads the world again once it is alive itself. So no
//! two versions of a game ever run one world at once.

use super::interface::{Config, End, Event, Output};
use super::running::{Instruments, Registration, Running};
use super::store_call::StoreCall;
use crate::convert::store::store_row;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_game::api::Rules;
use worldmesh_model::{Rng, Time, ZoneId};
use worldmesh_store::{ClusterState, Reply, Request, WorldRecord};

/// How long zones of an earlier version may go on committing before a patch gives up. A drain is over sooner.
const PATCH_TIMEOUT: Duration = Duration::from_secs(10);
const PATCH_EVERY: Duration = Duration::from_millis(200);

/// A patch that the store has not taken.
struct PendingPatch {
    since: Time,
    /// The version that the world has.
    version: u32,
    /// The live zones at the last look.
    progress: Option<LiveZones>,
}

#[derive(Clone)]
struct LiveZones {
    zones: Vec<ZoneId>,
    /// The commit number of each.
    commits: Vec<u64>,
}

pub(super) struct Startup {
    rules: Arc<Rules>,
    config: Config,
    instruments: Rc<Instruments>,
    store: StoreCall,
    patch: Option<PendingPatch>,
    /// The world that it is registering with.
    world: Option<WorldRecord>,
    registered: Option<Registration>,
    stop: bool,
}

impl Startup {
    pub(super) fn new(
        rules: Arc<Rules>,
        config: Config,
        instruments: Rc<Instruments>,
        outputs: &mut VecDeque<Output>,
    ) -> Self {
        let mut store = StoreCall::default();
        store.start(Request::ReadWorld, outputs);
        Self { rules, instruments, config, store, patch: None, world: None, registered: None, stop: false }
    }

    /// Gives the running zone once it is registered, or as an error how it ends.
    pub(super) fn handle(
        &mut self,
        now: Time,
        event: Event,
        outputs: &mut VecDeque<Output>,
    ) -> Result<Option<Box<Running>>, End> {
        let was_patch = matches!(self.store.request(), Some(Request::Patch { .. }));
        let reply = match event {
            Event::Store(outcome) => self.store.answer(now, outcome)?,
            Event::Stop(_) if self.world.is_none() => return Err(End::Clean),
            // An incarnation that is being registered must also be marked dead.
            Event::Stop(_) => {
                self.stop = true;
                None
            }
            _ => None,
        };
        match reply {
            None => {}
            Some(Reply::World(None)) => {
                self.store = StoreCall::default();
                self.store.start(self.generate(now).map_err(End::Failed)?, outputs);
            }
            Some(Reply::World(Some(world))) => match self.registered.take() {
                Some(_) if self.world.as_ref().is_some_and(|first| first.epoch != world.epoch) => {
                    return Err(End::RolledBack);
                }
                Some(registered) => return Ok(Some(self.run(&world, registered, outputs))),
                None => {
                    self.store.write_to(&world, self.writer_entropy(now));
                    let request = self.next_request(now, world, was_patch).map_err(End::Failed)?;
                    self.store.start(request, outputs);
                }
            },
            Some(Reply::ClusterState(cluster)) => {
                self.wait_for_old_zones(now, cluster).map_err(End::Failed)?
            }
            Some(Reply::Released(released)) => {
                if released > 0 {
                    tracing::info!(released, "this is a new build of the game, so entities leave quarantine");
                }
                self.store.start(Request::Register, outputs);
            }
            Some(Reply::Registered(id, membership, first_serial)) => {
                self.registered = Some(Registration { id, membership, first_serial });
                self.store.start(Request::ReadWorld, outputs);
            }
            Some(reply) => unreachable!("the store answered another question: {reply:?}"),
        }
        Ok(None)
    }

    pub(super) fn handle_timeout(&mut self, now: Time, outputs: &mut VecDeque<Output>) {
        self.store.retry_if_due(now, outputs);
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.store.retry_at()
    }

    /// Zones may share their `entropy`, as those of the simulator do.
    fn writer_entropy(&self, now: Time) -> u64 {
        let Config { entropy, unix_at_start, address, .. } = &self.config;
        let parts =
            address.bytes().map(u64::from).chain([*entropy, (*unix_at_start + now).as_nanos() as u64]);
        Rng::from_parts(&Vec::from_iter(parts)).bits()
    }

    fn generate(&self, now: Time) -> Result<Request, String> {
        let mut rng = Rng::new(self.config.entropy);
        let world = WorldRecord {
            id: rng.bits().max(1),
            epoch: 1,
            created_unix_us: (self.config.unix_at_start + now).as_micros() as u64,
            schema: self.rules.catalog().schema().to_json(),
            history: String::new(),
        };
        let rows =
            self.rules.generate(rng.bits()).map_err(|cause| format!("world generation failed: {cause}"))?;
        Ok(Request::CreateWorld(world, rows.into_iter().map(store_row).collect()))
    }

    /// The next request towards running `world`, which may be the answer to a patch.
    fn next_request(&mut self, now: Time, world: WorldRecord, was_patch: bool) -> Result<Request, String> {
        let (stored, history) = self.rules.open(&world.schema, &world.history)?;
        let schema = self.rules.catalog().schema();
        let version = stored.settings.version;
        let own = schema.settings.version;
        if version < own || self.rules.has_to_upgrade(&world.schema) {
            self.patch.get_or_insert(PendingPatch { since: now, version, progress: None });
            let patch = || Request::Patch {
                from: world.schema,
                schema: schema.to_json(),
                history: history.to_json(),
            };
            return Ok(if was_patch { Request::ReadClusterState } else { patch() });
        }
        if let Some(difference) = schema.difference(&stored) {
            return Err(format!(
                "this game does not match the world in the store: {difference}; run it with the settings that the \
                 world has, or raise settings().version to change them"
            ));
        }
        if let Some(PendingPatch { version, .. }) = self.patch.take()
            && version < own
        {
            tracing::info!("the world is patched from version {version} to version {own}");
        }
        self.world = Some(world);
        Ok(Request::AnnounceBuild(self.config.build))
    }

    /// Zones that have crashed count as alive until an orchestrator marks them dead, and that is worth any wait.
    fn wait_for_old_zones(
        &mut self,
        now: Time,
        ClusterState { membership, commits, .. }: ClusterState,
    ) -> Result<(), String> {
        let PendingPatch { since, version, progress } =
            self.patch.as_mut().expect("only a patch asks who is alive");
        let zones = membership.live.len();
        let present = LiveZones { zones: membership.live, commits };
        match progress.replace(present.clone()) {
            None => tracing::info!(
                zones,
                "waiting for the zones of version {version} to stop, to patch the world"
            ),
            Some(before)
                if before.zones == present.zones
                    && before.commits != present.commits
                    && now >= *since + PATCH_TIMEOUT =>
            {
                return Err(format!(
                    "this is version {} of the game, and zones of version {version} are running the world; \
                     stop them all, and then start this version to patch it",
                    self.rules.catalog().settings().version
                ));
            }
            Some(_) => {}
        }
        self.store.start_at(Request::ReadWorld, now + PATCH_EVERY);
        Ok(())
    }

    fn run(
        &mut self,
        world: &WorldRecord,
        registration: Registration,
        outputs: &mut VecDeque<Output>,
    ) -> Box<Running> {
        let zone = registration.id;
        let store = std::mem::take(&mut self.store);
        let mut running = Running::new(
            self.rules.clone(),
            &self.config,
            self.instruments.clone(),
            world,
            registration,
            store,
        );
        if self.world.as_ref() == Some(world) {
            outputs.push_back(Output::Registered { world: world.identity(), zone });
        } else {
            running
                .refuse("the world was patched to a later version of the game as this zone started".into());
        }
        if self.stop {
            running.stop();
        }
        Box::new(running)
    }
}
