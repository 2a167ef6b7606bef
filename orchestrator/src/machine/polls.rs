//! The orchestrator's own questions to the store, one at a time, and what it does about the answers.

use super::{Known, Orchestrator, Output, StoreTag};
use crate::members::Members;
use crate::office::Office;
use crate::timekeeper::Timekeeper;
use std::time::Duration;
use worldmesh_model::{Schema, Time};
use worldmesh_proto::control::v1::orchestrator_frame::Body;
use worldmesh_store::{ClusterState, Reply, Request, StoreError, WorldRecord};

const POLL_EVERY: Duration = Duration::from_millis(50);
/// The most time that counts as watched between two surveys. Any more was this process or the store being slow.
const MAX_WATCHED: Duration = Duration::from_millis(75);

impl Orchestrator {
    pub(super) fn poll(&mut self, request: Request) {
        self.poll_at = None;
        let stamp = self.control_lane.stamp(&request);
        self.outputs.push_back(Output::Store(StoreTag::Poll, stamp, request.into()));
    }

    pub(super) fn next_poll(&self, now: Time) -> Request {
        if self.known.is_none() || self.is_outdated {
            return Request::ReadWorld;
        }
        match self.office.survey(now) {
            Request::ReadClusterState if self.control_lane.vouch_at().is_some_and(|at| at <= now) => {
                Request::KeepAlive
            }
            survey => survey,
        }
    }

    /// The store has gone back in time, so all that it knows of the cluster is of a world that is gone.
    fn start_over(&mut self, now: Time) {
        self.dismiss_all();
        self.office = Office::new(self.office.holder());
        self.membership = None;
        self.term = 0;
        self.members = Members::default();
        self.mapping = Default::default();
        self.logins.waiting.clear();
        self.chronicle.forget_zones();
        self.is_outdated = true;
        self.poll_soon(now);
    }

    /// Brings the next survey forward, and with it the next look at the map.
    pub(super) fn poll_soon(&mut self, now: Time) {
        self.poll_at = self.poll_at.map(|_| now);
    }

    pub(super) fn polled(&mut self, now: Time, outcome: Result<Reply, StoreError>) {
        self.poll_at = Some(now + POLL_EVERY);
        self.control_lane.answered(now, &outcome);
        if outcome == Err(StoreError::RolledBack) {
            self.map_saved(now, false);
            return self.start_over(now);
        }
        self.note_store(now, outcome.as_ref().err());
        let was_failing = std::mem::replace(&mut self.store_failing, outcome.is_err());
        if self.store_failing {
            self.liveness.excuse_all();
            self.office.excuse();
            self.map_saved(now, false);
        } else if was_failing {
            tracing::info!("the store answers again");
        }
        match outcome {
            Err(StoreError::Unavailable(_)) if was_failing => {}
            Err(error @ StoreError::Unavailable(_)) => tracing::warn!("{error}; retrying"),
            Err(error) => self.outputs.push_back(Output::Exit(error.to_string())),
            Ok(Reply::World(None) | Reply::Done) => {}
            Ok(Reply::World(Some(world))) => self.found(now, world),
            Ok(Reply::ClusterState(survey)) => self.surveyed(now, survey),
            Ok(Reply::Map(stored)) => self.map_read(&stored),
            Ok(Reply::Unowned(unloaded)) if self.leads() => self.balance(now, &unloaded),
            Ok(Reply::Unowned(_)) => {}
            Ok(Reply::Saved(saved)) => self.map_saved(now, saved),
            Ok(reply) => unreachable!("the store answered another question: {reply:?}"),
        }
    }

    fn found(&mut self, now: Time, world: WorldRecord) {
        match self.known.as_ref().map(|known| (known.world.id, known.world.epoch)) {
            Some((id, _)) if id != world.id => {
                let cause = "the store now holds another world than this server's; start the server again";
                return self.outputs.push_back(Output::Exit(cause.to_owned()));
            }
            // It has lost even the last rollback. The next write makes it start another.
            Some((_, epoch)) if epoch > world.epoch => return self.poll(Request::KeepAlive),
            Some((_, epoch)) if epoch == world.epoch => {}
            before => {
                if before.is_some() {
                    self.start_over(now);
                    self.note_rollback(now, world.epoch);
                }
                self.control_lane.write_to(&world, self.office.holder());
                self.login_lane.write_to(&world, !self.office.holder());
            }
        }
        match Schema::from_json(&world.schema) {
            Ok(schema) => {
                let age =
                    (self.unix_at_start + now).saturating_sub(Duration::from_micros(world.created_unix_us));
                let (before, version) = (self.known.take(), schema.settings.version);
                if before.as_ref().is_some_and(|known| known.world.schema != world.schema) {
                    tracing::info!("the world is now at version {version} of its game");
                    // Gateways are sent the world when they join.
                    self.dismiss_all();
                }
                let start = || Timekeeper::new(schema.settings.tick_rate.max(1), now, age);
                let clock = before.map_or_else(start, |known| known.clock);
                self.is_outdated = false;
                self.known = Some(Known { world, schema: schema.into(), clock });
                self.poll(self.office.survey(now));
            }
            Err(error) => self.outputs.push_back(Output::Exit(format!("the stored world has an {error}"))),
        }
    }

    fn surveyed(&mut self, now: Time, survey: ClusterState) {
        match self.known.as_ref().map(|known| known.world.epoch) {
            Some(epoch) if epoch < survey.epoch => return self.start_over(now),
            Some(epoch) if epoch > survey.epoch => return self.poll(Request::KeepAlive),
            _ => {}
        }
        let watched = (now - std::mem::replace(&mut self.surveyed_at, now)).min(MAX_WATCHED);
        let (led, before) = (self.leads(), self.membership.replace(survey.membership.clone()));
        self.office.observe(now, survey.lease, watched);
        let keeps_time = self.term == survey.lease.term;
        self.known.iter_mut().for_each(|known| known.clock.surveyed(now, survey.tick, keeps_time));
        if !self.leads() {
            if led || before.is_none() {
                tracing::info!("another orchestrator has the lease, so this one stands by");
                self.note_standing_by(now, "another has the lease");
            }
            return self.dismiss_all();
        }
        if !led {
            self.take_office(now);
        }

        self.note_deaths(now, before.as_ref(), &survey, led);
        let dead = self.members.remove_dead(&survey.membership);
        for key in dead.iter().flat_map(|zone| self.members.links_of(*zone)).collect::<Vec<_>>() {
            self.send(key, Body::Dead(true));
        }
        // One that never joined this orchestrator counts too, since gateways may still be dialling it.
        let died = before.is_some_and(|before| before.deaths < survey.membership.deaths);
        if std::mem::take(&mut self.directory_changed) || died {
            self.announce_directory();
        }
        match self.liveness.observe(&survey, watched) {
            Some(accusation) => {
                self.note_accusation(accusation);
                self.poll(Request::MarkDead { zone: accusation.zone, commit: accusation.commit });
            }
            None => self.tend_map(now),
        }
    }
}
