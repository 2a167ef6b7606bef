//! Before a zone has an id: find or generate the world, check that it is this game's, and register.

use super::figures::Figures;
use super::running::Running;
use super::{Config, Event, Output, StoreCall};
use crate::game::Rules;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use worldmesh_model::{Rng, Schema, Time};
use worldmesh_store::{Reply, Request, World};

pub(super) struct Startup {
    rules: Arc<Rules>,
    config: Config,
    /// They are made at once, so that they are exported while the zone waits for the store.
    figures: Rc<Figures>,
    pub(super) store: StoreCall,
    world: Option<u64>,
    stop: bool,
}

impl Startup {
    pub(super) fn new(rules: Arc<Rules>, config: Config, outputs: &mut VecDeque<Output>) -> Self {
        let mut store = StoreCall::default();
        store.start(Request::ReadWorld, outputs);
        Self { rules, figures: Figures::new(&config.metrics).into(), config, store, world: None, stop: false }
    }

    /// Gives the running zone once it is registered, or as an error the outcome with which to exit.
    pub(super) fn handle(
        &mut self,
        now: Time,
        event: Event,
        outputs: &mut VecDeque<Output>,
    ) -> Result<Option<Box<Running>>, Result<(), String>> {
        let reply = match event {
            Event::Store(outcome) => self.store.answer(now, outcome).map_err(Err)?,
            Event::Stop(_) if self.world.is_none() => return Err(Ok(())),
            // An incarnation that is being registered must also be marked dead.
            Event::Stop(_) => {
                self.stop = true;
                None
            }
            _ => None,
        };
        match (reply, self.world) {
            (None, _) => {}
            (Some(Reply::World(None)), _) => self.store.start(self.generate(now).map_err(Err)?, outputs),
            (Some(Reply::World(Some(world))), _) => {
                self.rules.difference(&world, Schema::difference).map_or(Ok(()), |cause| Err(Err(cause)))?;
                self.world = Some(world.id);
                self.store.start(Request::Register, outputs);
            }
            (Some(Reply::Registered(zone, roster)), Some(world)) => {
                outputs.push_back(Output::Registered { world, zone });
                let mut running = Running::new(
                    self.rules.clone(),
                    self.config.clone(),
                    self.figures.clone(),
                    world,
                    zone,
                    roster,
                );
                running.stopping = self.stop.then_some(0);
                return Ok(Some(Box::new(running)));
            }
            (Some(reply), _) => unreachable!("the store answered another question: {reply:?}"),
        }
        Ok(None)
    }

    fn generate(&self, now: Time) -> Result<Request, String> {
        let mut rng = Rng::new(self.config.entropy);
        let world = World {
            id: rng.bits().max(1),
            epoch: 1,
            created_unix_us: (self.config.unix_at_start + now).as_micros() as u64,
            schema: self.rules.catalog().schema().to_json(),
            history: String::new(),
        };
        let rows =
            self.rules.generate(rng.bits()).map_err(|cause| format!("world generation failed: {cause}"))?;
        Ok(Request::CreateWorld(world, rows))
    }
}
