//! Attached entities move with their root, as one.

use crate::fixtures::balls::{Cluster, Options, entity, generated, seconds, seeded};
use crate::fixtures::netcode::*;

const OFFSET: Vec3 = Vec3::new(3.0, 1.0, 0.0);

/// Wagons at these places on the line z = 10.
fn wagons(zones: usize, options: Options, xs: &'static [f64]) -> NetcodeSim {
    NetcodeSim::new(zones, options, |game| {
        game.generate(move |world| {
            for x in xs {
                world.spawn(wagon(*x, 10.0));
            }
        })
    })
}

fn attach(sim: &mut NetcodeSim, child: EntityId, parent: EntityId) {
    sim.act(child, move |me| *me.attachment = Attachment { parent: Some(parent), offset: OFFSET });
}

/// Checks that each is in its place on the one before it, and in the same zone.
#[track_caller]
fn assert_as_one(cluster: &Cluster, chain: &[EntityId]) {
    for pair in chain.windows(2) {
        let [parent, child] = [pair[0], pair[1]].map(|id| entity(cluster, id));
        let Body(from, facing, _) = parent.get().unwrap();
        let Body(to, ..) = child.get().unwrap();
        assert!(
            to.abs_diff_eq(*from + facing.direction() * 3.0 + DVec3::Y, 1e-9),
            "{to:?} is not on {from:?}"
        );
        assert_eq!(parent.zone, child.zone);
    }
}

fn circle(sim: &NetcodeSim, id: EntityId) {
    sim.script(id, |me| {
        let angle = Angle(me.cx.tick().0 as f32 * 0.04);
        *me.body.0 = angle.direction() * 14.0;
        me.body.1 = Angle(angle.0 + 1.57);
        true
    });
}

#[test]
fn a_vehicle_with_riders_on_riders_crosses_as_one() {
    let mut sim = wagons(4, far_clients(0, 0.0), &[-12.0, -8.0]);
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    let chain = [generated(1), ada.id, generated(2), bob.id];
    for pair in chain.windows(2) {
        attach(&mut sim, pair[1], pair[0]);
    }
    circle(&sim, chain[0]);
    sim.wait(1.0);
    let shown = ada.record(EAST, move |scene| {
        let [root, rider] = [chain[0], chain[1]].map(|id| scene.get(id).unwrap().position());
        Some(root.distance(rider))
    });

    let before = sim.handoffs().0;
    for _ in 0..600 {
        sim.run_for(seconds(1.0 / 30.0));
        // It is in no zone from the start of a tick in its last until the start of that tick in its next.
        assert!(sim.run_until(seconds(0.01), |cluster| cluster.entity(chain[0]).is_some()));
        assert_as_one(&sim, &chain);
    }
    assert!(sim.handoffs().0 - before >= 4 * 14 && sim.handoffs().1 == 0);
    assert!(shown.read().iter().all(|apart| (apart - f64::from(OFFSET.length())).abs() < 1e-6));
    assert_eq!((ada.state().leaves, bob.state().leaves, sim.bot_report().corrections), (0, 0, 0));
    sim.finish();
}

#[test]
fn an_entity_that_attaches_across_a_border_goes_to_its_parent_and_returns_when_detached() {
    let mut sim = wagons(2, seeded(0), &[-8.0, 8.0]);
    sim.act(generated(1), |me| me.body.0.x = -0.1);
    attach(&mut sim, generated(2), generated(1));
    sim.wait(3.0);
    assert_as_one(&sim, &[generated(1), generated(2)]);
    assert_eq!((sim.owner(generated(2)), sim.get::<Body>(generated(2)).0.x), (0, 2.9));
    sim.act(generated(2), |me| me.attachment.parent = None);
    sim.wait(1.0);
    assert_eq!((sim.owner(generated(1)), sim.owner(generated(2))), (0, 1));
    sim.finish();
}

#[test]
fn riders_stay_on_through_a_drain_and_a_crash() {
    for seed in 0..4 {
        let mut sim = wagons(4, seeded(seed), &[-12.0, -8.0, -4.0]);
        let chain = [1, 2, 3].map(generated);
        for pair in chain.windows(2) {
            attach(&mut sim, pair[1], pair[0]);
        }
        circle(&sim, chain[0]);
        sim.wait(6.0 + seed as f64 / 3.0);
        sim.clear_scripts();
        let zone = entity(&sim, chain[0]).zone;
        sim.drain_zone(zone).unwrap();
        sim.until(|cluster| cluster.exits().len() == 1);
        assert_as_one(&sim, &chain);
        let node = sim.zone(entity(&sim, chain[0]).zone).unwrap();
        sim.crash(node);
        sim.wait(3.0);
        assert_as_one(&sim, &chain);
        sim.finish();
    }
}

#[test]
fn an_attachment_comes_off_if_its_parent_goes_is_far_or_hangs_from_it() {
    for zones in [1, 2] {
        let mut sim = wagons(zones, seeded(0), &[-12.0, -8.0, -70.0, -5.0, 5.0, 20.0]);
        let pairs =
            [(2, 1), (3, 6), (4, 5), (5, 4), (6, 6)].map(|(child, parent)| [child, parent].map(generated));
        for [child, parent] in pairs {
            sim.script(child, move |me| {
                me.attachment.parent = Some(parent);
                false
            });
        }
        sim.wait(0.5);
        sim.act(generated(1), |me| me.cx.despawn());
        assert_eq!(sim.get::<Attachment>(generated(2)).parent, None, "at once");
        sim.wait(2.0);
        let parents = [3, 4, 5, 6].map(|serial| sim.get::<Attachment>(generated(serial)).parent);
        assert!(parents[0].or(parents[3]).or(parents[1].and(parents[2])).is_none(), "{parents:?}");
        assert_eq!([2, 3].map(|serial| sim.get::<Body>(generated(serial)).0.x), [-12.0, -70.0]);
        sim.finish();
    }
}
