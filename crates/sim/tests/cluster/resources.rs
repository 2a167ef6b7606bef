//! A zone's resources are shown what it runs and mirrors, each thing once, and survive their own panics.

use crate::fixtures::balls::*;
use crate::fixtures::signals::Log;
use std::collections::{BTreeMap, BTreeSet};
use worldmesh_game::api::{Area, Other, Resident, Resource};
use worldmesh_sim::storm;

/// Notes whatever it is shown that does not follow from what it was shown before.
#[derive(Default)]
struct Tracker {
    cells: BTreeSet<(SpaceId, [i32; 2])>,
    own: BTreeSet<EntityId>,
    mirrors: BTreeMap<EntityId, DVec3>,
    surprises: Log<String>,
    /// While it is on, the next step panics.
    trap: Switch,
}

impl Tracker {
    fn expect(&self, holds: bool, what: &str) {
        if !holds {
            self.surprises.push(what.to_owned());
        }
    }
}

impl Resource for Tracker {
    fn cell_added(&mut self, area: Area) {
        let is_new = self.cells.insert((area.space, area.cell));
        self.expect(is_new && area.corner.x == f64::from(area.cell[0]) * area.size_m, "a cell came twice");
    }

    fn cell_removed(&mut self, area: Area) {
        let was_there = self.cells.remove(&(area.space, area.cell));
        self.expect(was_there, "a cell left twice");
    }

    fn entity_added(&mut self, entity: Resident) {
        assert_ne!(entity.get(), Some(Purse(13)), "thirteen");
        let cell = [entity.position().x, entity.position().z].map(|metres| (metres / 16.0).floor() as i32);
        self.expect(self.cells.contains(&(entity.space(), cell)), "an entity came before its cell");
        let is_new = self.own.insert(entity.id()) && !self.mirrors.contains_key(&entity.id());
        self.expect(is_new && entity.is::<Ball>(), "an entity came twice");
    }

    fn entity_removed(&mut self, id: EntityId) {
        self.own.remove(&id);
    }

    fn mirror_added(&mut self, mirror: Other) {
        let is_new =
            self.mirrors.insert(mirror.id(), mirror.position()).is_none() && !self.own.contains(&mirror.id());
        self.expect(is_new && mirror.is::<Ball>(), "a mirror came twice");
    }

    fn mirror_changed(&mut self, mirror: Other) {
        let was_there = self.mirrors.insert(mirror.id(), mirror.position()).is_some();
        self.expect(was_there, "a mirror changed before it came");
    }

    fn mirror_removed(&mut self, id: EntityId) {
        let was_there = self.mirrors.remove(&id).is_some();
        self.expect(was_there, "a mirror left twice");
    }

    fn step(&mut self, _: f64) {
        if self.trap.is_on() {
            self.trap.set(false);
            panic!("the trap");
        }
    }
}

/// Each ball compares the tracker with what it can see, and counts the mirrors that it finds there.
fn add_tracker(game: &mut Game, surprises: &Log<String>, trap: &Switch) {
    let surprises = surprises.clone();
    let trap = trap.clone();
    add_balls(game, 40, &Switch::default());
    game.resource(move || Tracker { surprises: surprises.clone(), trap: trap.clone(), ..Tracker::default() });
    game.track::<Tracker, Ball>();
    game.system::<&mut Tally>(Phase::Think, |cx, mut tally| {
        let id = cx.id();
        let near = cx.near(12.0);
        let tracker = cx.resource::<Tracker>();
        tracker.expect(tracker.own.contains(&id), "a call came before its entity");
        for other in near.iter().filter(|other| other.is::<Ball>() && !tracker.own.contains(&other.id())) {
            tracker.expect(
                tracker.mirrors.get(&other.id()) == Some(&other.position()),
                "a mirror is missing or stale",
            );
            tally.received += 1;
        }
    });
}

#[test]
fn a_resource_follows_its_zone_through_any_storm() {
    let surprises = Log::default();
    let rules = rules(|game| add_tracker(game, &surprises, &Switch::default()));
    let mut handoffs = 0;
    for seed in 0..4 {
        let outcome = storm(&rules, seed, |_| Circler::default());
        assert_eq!((outcome.violations.examples, surprises.read()), (Vec::new(), Vec::new()), "seed {seed}");
        handoffs += outcome.handoffs;
    }
    assert!(handoffs > 200);
}

#[test]
fn a_resource_whose_step_panics_is_rebuilt() {
    let surprises = Log::default();
    let trap = Switch::default();
    let mut cluster = start(rules(|game| add_tracker(game, &surprises, &trap)), 3, seeded(0));
    trap.set(true);
    cluster.run_for(seconds(2.0));
    assert!(!trap.is_on() && all::<Tally>(&cluster).iter().any(|(_, tally)| tally.received > 0));
    assert_eq!((surprises.read(), cluster.entities().len(), cluster.exits()), (Vec::new(), 40, Vec::new()));
}

#[test]
fn an_entity_that_a_resource_panics_on_is_quarantined() {
    let surprises = Log::default();
    let rules = rules(|game| {
        add_tracker(game, &surprises, &Switch::default());
        game.generate(|world| {
            _ = world.spawn(Ball(Place::default(), Velocity::default(), Purse(13), Tally::default()))
        });
    });
    let mut cluster = start(rules, 1, seeded(0));
    let audit = cluster.audit();
    assert!(
        matches!(&audit.quarantine[..], [cause] if cause.contains("Tracker") && cause.contains("thirteen")),
        "{audit:?}"
    );
    assert_eq!(cluster.entities().len(), 40);
}

#[test]
fn a_resource_that_panics_on_many_entities_is_switched_off_in_their_place() {
    let rules = rules(|game| {
        game.kind::<Ball>();
        game.resource(Tracker::default);
        game.track::<Tracker, Ball>();
        game.generate(|world| {
            for _ in 0..20 {
                world.spawn(Ball(Place::default(), Velocity::default(), Purse(13), Tally::default()));
            }
        });
    });
    let mut cluster = start(rules, 1, seeded(0));
    cluster.run_for(seconds(2.0));
    assert_eq!((cluster.entities().len(), cluster.audit().quarantined), (20, 0));
}
