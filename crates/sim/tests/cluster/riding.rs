//! Attached entities move with their root, as one.

use crate::arena::*;
use crate::ground::{Cluster, Options, entity, generated, seconds, seeded};

const OFFSET: Vec3 = Vec3::new(3.0, 1.0, 0.0);

/// Wagons at these places on the line z = 10.
fn wagons(zones: usize, options: Options, xs: &'static [f64]) -> Arena {
    Arena::new(zones, options, |game| {
        game.generate(move |world| xs.iter().for_each(|x| _ = world.spawn(wagon(*x, 10.0))))
    })
}

fn attach(arena: &mut Arena, child: EntityId, parent: EntityId) {
    arena.act(child, move |me| *me.seat = Attachment { parent: Some(parent), offset: OFFSET });
}

/// Checks that each is in its place on the one before it, and in the same zone.
#[track_caller]
fn assert_as_one(cluster: &Cluster, chain: &[EntityId]) {
    for pair in chain.windows(2) {
        let [parent, child] = [pair[0], pair[1]].map(|id| entity(cluster, id));
        let (Body(from, facing, _), Body(to, ..)) = (parent.get().unwrap(), child.get().unwrap());
        assert!(
            to.abs_diff_eq(*from + facing.direction() * 3.0 + DVec3::Y, 1e-9),
            "{to:?} is not on {from:?}"
        );
        assert_eq!(parent.zone, child.zone);
    }
}

fn circle(arena: &Arena, id: EntityId) {
    arena.direct(id, |me| {
        let angle = Angle(me.cx.tick().0 as f32 * 0.04);
        (*me.body.0, me.body.1) = (angle.direction() * 14.0, Angle(angle.0 + 1.57));
        true
    });
}

#[test]
fn a_vehicle_with_riders_on_riders_crosses_as_one() {
    let mut arena = wagons(4, far_clients(0, 0.0), &[-12.0, -8.0]);
    let [ada, bob] = ["ada", "bob"].map(|name| arena.join(name));
    let chain = [generated(1), ada.id, generated(2), bob.id];
    chain.windows(2).for_each(|pair| attach(&mut arena, pair[1], pair[0]));
    circle(&arena, chain[0]);
    arena.wait(1.0);
    let shown = ada.film(EAST, move |scene| {
        let [root, rider] = [chain[0], chain[1]].map(|id| scene.get(id).unwrap().position());
        Some(root.distance(rider))
    });

    let before = arena.handoffs().0;
    for _ in 0..600 {
        arena.run_for(seconds(1.0 / 30.0));
        assert_as_one(&arena, &chain);
    }
    assert!(arena.handoffs().0 - before >= 4 * 14 && arena.handoffs().1 == 0);
    assert!(shown.read().iter().all(|apart| (apart - f64::from(OFFSET.length())).abs() < 1e-6));
    assert_eq!((ada.strings().leaves, bob.strings().leaves, arena.bot_report().corrections), (0, 0, 0));
    arena.finish();
}

#[test]
fn one_that_attaches_across_a_border_goes_to_its_parent_and_comes_back_when_it_gets_off() {
    let mut arena = wagons(2, seeded(0), &[-8.0, 8.0]);
    arena.act(generated(1), |me| me.body.0.x = -0.1);
    attach(&mut arena, generated(2), generated(1));
    arena.wait(3.0);
    assert_as_one(&arena, &[generated(1), generated(2)]);
    assert_eq!((arena.owner(generated(2)), arena.get::<Body>(generated(2)).0.x), (0, 2.9));
    arena.act(generated(2), |me| me.seat.parent = None);
    arena.wait(1.0);
    assert_eq!((arena.owner(generated(1)), arena.owner(generated(2))), (0, 1));
    arena.finish();
}

#[test]
fn riders_stay_on_through_a_drain_and_a_crash() {
    for seed in 0..4 {
        let mut arena = wagons(4, seeded(seed), &[-12.0, -8.0, -4.0]);
        let chain = [1, 2, 3].map(generated);
        chain.windows(2).for_each(|pair| attach(&mut arena, pair[1], pair[0]));
        circle(&arena, chain[0]);
        arena.wait(6.0 + seed as f64 / 3.0);
        arena.cut_all();
        let zone = entity(&arena, chain[0]).zone;
        arena.drain_zone(zone).unwrap();
        arena.until(|cluster| cluster.exits().len() == 1);
        assert_as_one(&arena, &chain);
        let node = arena.zone(entity(&arena, chain[0]).zone).unwrap();
        arena.crash(node);
        arena.wait(3.0);
        assert_as_one(&arena, &chain);
        arena.finish();
    }
}

#[test]
fn an_attachment_comes_off_if_its_parent_goes_is_far_or_hangs_from_it() {
    for zones in [1, 2] {
        let mut arena = wagons(zones, seeded(0), &[-12.0, -8.0, -70.0, -5.0, 5.0, 20.0]);
        let pairs =
            [(2, 1), (3, 6), (4, 5), (5, 4), (6, 6)].map(|(child, parent)| [child, parent].map(generated));
        for [child, parent] in pairs {
            arena.direct(child, move |me| (me.seat.parent = Some(parent), false).1);
        }
        arena.wait(0.5);
        arena.act(generated(1), |me| me.cx.despawn());
        assert_eq!(arena.get::<Attachment>(generated(2)).parent, None, "at once");
        arena.wait(2.0);
        let parents = [3, 4, 5, 6].map(|serial| arena.get::<Attachment>(generated(serial)).parent);
        assert!(parents[0].or(parents[3]).or(parents[1].and(parents[2])).is_none(), "{parents:?}");
        assert_eq!([2, 3].map(|serial| arena.get::<Body>(generated(serial)).0.x), [-12.0, -70.0]);
        arena.finish();
    }
}
