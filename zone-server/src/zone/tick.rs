//! One tick, from start to end.

use super::Output;
use super::running::Running;
use super::traces::MOVE_OVER_S;
use crate::world::Mishaps;
use crate::world::Subscriber;
use std::collections::BTreeMap;
use worldmesh_model::{Tick, Time};
use worldmesh_proto::zone::v1::{Batch, Events};
use worldmesh_telemetry::PhaseTimer;

impl Running {
    pub(super) fn run_tick(&mut self, now: Time, tick: Tick) {
        let elapsed = self.ticker.last().map_or(1, |last| tick.since(last));
        self.ticker.ran(tick);
        self.world.calls.begin_tick(tick);
        self.figures.vitals.advanced(elapsed);
        let mut laps = PhaseTimer::start(&self.figures.phases.feeds);

        // Take in what happened elsewhere up to the previous tick.
        for (zone, error) in self.view.advance(tick - 1) {
            self.reset_peer(zone, error);
        }
        self.load_claimed(tick);
        self.adopt(now, tick);
        self.queue_held_inputs();
        self.world.release_events();
        self.feed_resources(tick);
        laps.lap(&self.figures.phases.feeds);

        // Run the game. A stopping zone only delivers the messages that are already on their way.
        self.stopping = self.stopping.map(|ticks| ticks + 1);
        let playing = self.stopping.is_none();
        if playing {
            self.world.apply_inputs(tick, elapsed, self.view.table());
        }
        self.deliver_messages(tick);
        self.deliver_broadcasts(tick);
        if playing {
            self.deliver_mail(tick);
            laps.lap(&self.figures.phases.inputs);
            self.world.ring_timers(tick, self.view.table());
            self.world.step_resources(tick, &self.coverage, self.view.table());
            self.world.run_systems(tick, self.view.table());
            self.world.carry_attached(self.view.table());
        }
        laps.lap(&self.figures.phases.systems);
        let idle = self.world.see_off_idle(tick, self.view.table());
        if playing && !self.instances.verdicts.is_empty() {
            self.world
                .tend_instances(&std::mem::take(&mut self.instances.verdicts), (tick, self.view.table()));
        }
        if playing && tick >= self.chores_at {
            self.world.park_idle(tick);
        }
        self.world.settle(tick);
        self.world.sample_costs();
        self.world.park(idle);
        if tick >= self.chores_at {
            self.figures.sample(self);
        }
        let events = self.due_events(tick);
        laps.lap(&self.figures.phases.pack);

        // Send on what belongs elsewhere. Messages follow handoffs, so that they find their targets.
        self.handoffs.released.clear();
        if playing {
            self.hand_off(tick);
        }
        self.route_messages(tick);
        self.send_broadcasts();
        if tick >= self.chores_at {
            self.chores(tick);
        }
        laps.lap(&self.figures.phases.handoffs);
        self.publish(tick, events);
        laps.lap(&self.figures.phases.publish);
        let allowance = if self.drain.is_some() || !playing { 0 } else { self.handoff_allowance() };
        self.peers.offer_intake(tick, allowance, self.drain.as_ref().is_some_and(|drain| drain.vacated));
    }

    fn feed_resources(&mut self, tick: Tick) {
        if self.world.has_resources() {
            // An entity that has just come must not be added before the ground that it stands on.
            for entity in self.world.moved.iter().filter_map(|id| self.world.get(*id)) {
                self.coverage.touch(self.world.publisher.place_of(entity.handle).0, tick, &mut self.view);
            }
            self.world.feed_resources(tick, &self.coverage, self.view.table());
        }
    }

    fn chores(&mut self, tick: Tick) {
        self.remember_mistake();
        let settings = self.rules.catalog().settings();
        self.chores_at = tick + settings.ticks(1.0);
        self.world.publisher.occupied().for_each(|(cell, _)| self.coverage.touch(cell, tick, &mut self.view));
        self.coverage.sweep(tick, &mut self.view);
        self.instances.ask_about(self.world.publisher.occupied().map(|(cell, _)| cell.space));
        self.handoffs.forget_old(tick, settings);
        self.traces.end_move_idle_since(tick - settings.ticks(MOVE_OVER_S));
        if let (calls, Some((entity, cause))) = std::mem::take(&mut self.world.effects.faults) {
            self.figures.undone.add(calls);
            tracing::error!(calls, %entity, "game code was undone, because {cause}");
        }
        let Mishaps { quarantined, dropped_events, resources, excused } =
            std::mem::take(&mut self.world.mishaps);
        if let (calls, Some((entity, cause))) = excused {
            self.figures.undone.add(calls);
            tracing::error!(calls, %entity, "game code was undone, because {cause}");
        }
        if let (hooks, Some(cause)) = resources {
            self.figures.undone.add(hooks);
            tracing::error!(hooks, "a hook failed: {cause}");
        }
        if let (entities, Some((first, cause))) = quarantined {
            self.figures.quarantines.add(entities);
            tracing::error!(entities, %first, "an entity is quarantined, because {cause}");
        }
        let dropped_messages = self.post.take_newly_dropped();
        self.figures.dropped_messages.add(dropped_messages);
        self.figures.dropped_events.add(dropped_events);
        if let dropped @ 1.. = dropped_messages + dropped_events {
            tracing::error!(
                dropped,
                "messages or events were dropped, because a queue was full or a link was down for too long"
            );
        }
    }

    /// By gateway. Avatars that are about to be handed off have their say too.
    fn due_events(&mut self, tick: Tick) -> BTreeMap<Subscriber, Vec<Events>> {
        let mut events = BTreeMap::<Subscriber, Vec<_>>::new();
        for (avatar, due) in self.world.due_events(tick) {
            self.world
                .publisher
                .followers(avatar)
                .for_each(|to| events.entry(to).or_default().push(due.clone()));
        }
        events
    }

    fn publish(&mut self, tick: Tick, mut events: BTreeMap<Subscriber, Vec<Events>>) {
        self.world.publisher.publish(tick, |subscriber, batch| match subscriber {
            Subscriber::Gateway(key) => {
                let events = events.remove(&subscriber).unwrap_or_default();
                self.outputs
                    .push_back(Output::Gateway(key, Batch { tick: tick.0, records: batch.records, events }));
            }
            Subscriber::Zone(zone) if zone == self.id => {
                self.view.receive(zone, batch, true).expect("a zone applies its own batches in turn");
            }
            Subscriber::Zone(zone) => {
                if let Some(frame) = self.peers.frame(zone) {
                    frame.batch = Some(Batch { tick: tick.0, records: batch.records, events: Vec::new() });
                }
            }
        });
    }
}
