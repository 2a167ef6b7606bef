//! The orchestrator's own questions to the store, one at a time, and what it does about the answers.

use super::{Known, Orchestrator, Output, StoreTag};
use crate::timekeeper::Timekeeper;
use std::time::Duration;
use worldmesh_model::{Schema, Time};
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_store::{Reply, Request, StoreError, Survey, World};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// The most time that counts as watched between two surveys. Any more was this process or the store being slow.
const MAX_WATCHED: Duration = Duration::from_millis(75);

impl Orchestrator {
    pub(super) fn poll(&mut self, request: Request) {
        self.poll_at = None;
        self.outputs.push_back(Output::Store(StoreTag::Poll, request));
    }

    pub(super) fn polled(&mut self, now: Time, outcome: Result<Reply, StoreError>) {
        self.poll_at = Some(now + POLL_EVERY);
        let was_failing = std::mem::replace(&mut self.store_failing, outcome.is_err());
        if self.store_failing {
            self.watchdog.excuse_all();
            self.office.excuse();
        } else if was_failing {
            tracing::info!("the store answers again");
        }
        match outcome {
            Err(StoreError::Unavailable(_)) if was_failing => {}
            Err(error @ StoreError::Unavailable(_)) => tracing::warn!("{error}; retrying"),
            Err(error) => self.outputs.push_back(Output::Exit(error.to_string())),
            Ok(Reply::World(None)) => {}
            Ok(Reply::World(Some(world))) => self.found(now, world),
            Ok(Reply::Survey(survey)) => self.surveyed(now, survey),
            Ok(Reply::Census(orphans)) => {
                let mut occupancy = self.members.occupancy();
                orphans
                    .into_iter()
                    .for_each(|(cell, rows)| *occupancy.entry(cell).or_default() += u64::from(rows));
                self.planner.redraw(now, &occupancy, &self.members.zone_ids());
                self.announce();
            }
            Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    fn found(&mut self, now: Time, world: World) {
        match Schema::from_json(&world.schema) {
            Ok(schema) => {
                let age =
                    (self.unix_at_start + now).saturating_sub(Duration::from_micros(world.created_unix_us));
                let clock = Timekeeper::new(schema.settings.tick_rate.max(1), now, age);
                self.known = Some(Known { world, clock });
                self.poll(self.office.survey(now));
            }
            Err(error) => self.outputs.push_back(Output::Exit(format!("the stored world has an {error}"))),
        }
    }

    fn surveyed(&mut self, now: Time, survey: Survey) {
        let watched = (now - std::mem::replace(&mut self.surveyed_at, now)).min(MAX_WATCHED);
        let (led, before) = (self.leads(), self.roster.replace(survey.roster.clone()));
        self.office.observe(now, survey.lease, watched);
        let keeps_time = self.term == survey.lease.term;
        self.known.iter_mut().for_each(|known| known.clock.surveyed(now, survey.tick, keeps_time));
        if !self.leads() {
            if led || before.is_none() {
                tracing::info!("another orchestrator has the lease, so this one stands by");
            }
            return self.dismiss_all();
        }
        if !led {
            self.take_office(now);
        }

        let dead = self.members.remove_dead(&survey.roster);
        for key in dead.iter().flat_map(|zone| self.members.links_of(*zone)).collect::<Vec<_>>() {
            self.send(key, Body::Dead(true));
        }
        if !dead.is_empty() {
            self.planner.zone_died(now);
        } else if before.is_some_and(|before| before.deaths < survey.roster.deaths)
            && self.planner.is_settled()
        {
            // It never joined this orchestrator, but gateways may still be dialling it.
            self.announce();
        }
        if let Some(burial) = self.watchdog.observe(&survey, watched) {
            self.poll(burial);
        } else if self.planner.is_due(now, self.members.absent(&survey.roster).is_empty()) {
            self.poll(Request::Census);
        } else if self.planner.rebalance(now, || self.members.occupancy(), &self.members.zone_ids()) {
            self.announce();
        }
    }
}
