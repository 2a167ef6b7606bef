//! A client's view is the sphere around its avatar.

use crate::rig::*;
use std::collections::{BTreeSet, VecDeque};
use worldmesh_model::{Rng, SpaceId, distance_squared};

fn without_hysteresis(cell_m: f64, radius_m: f64) -> Rig {
    Rig::with(|settings| {
        settings.cell_size_m = cell_m;
        settings.interest_radius_m = radius_m;
        settings.interest_margin_m = 0.0;
        settings.interest_linger_ticks = 0;
        settings.client_kbit_per_s = 0;
    })
}

#[test]
fn without_hysteresis_the_view_equals_brute_force() {
    let mut on_the_radius = 0;
    let mut on_a_border = 0;
    let mut left = 0;
    let grids = [(1.0, 5.0), (1.0, 30.0), (64.0, 100.0), (50.0, 50.0), (100_000.0, 20.0), (64.0, 0.0)];
    for (origin, (cell_m, radius_m)) in
        [0.0, 9e6, -9e6].into_iter().flat_map(|at| grids.map(|grid| (at, grid)))
    {
        for_seeds(5, |rng| {
            let mut rig = without_hysteresis(cell_m, radius_m);
            // On a lattice of fifths of the radius, many pairs are exactly one radius apart.
            let pitch = if radius_m > 0.0 { radius_m / 5.0 } else { 64_000.0 };
            let spot = |rng: &mut Rng| {
                [origin, 0.0, -origin].map(|middle| {
                    middle
                        + (rng.below(9) as f64 - 4.0) * pitch
                        + pick(rng, &[0.0, 0.0, 0.0, 0.0, 0.01, -0.01])
                })
            };
            for index in 0..60 {
                let id = rig.spawn_in(index % 3, SpaceId(index as u64 % 2), &Unit::at(spot(rng)), index < 4);
                if index < 4 {
                    rig.control(id);
                }
            }
            for _ in 0..25 {
                for id in rig.alive() {
                    if rng.chance(0.3) {
                        rig.move_to(id, spot(rng));
                    }
                }
                rig.step();
                let grid = rig.catalog.grid();
                let radius = rig.catalog.grid().steps(radius_m);
                for (index, client) in rig.clients.iter().enumerate() {
                    rig.assert_converged(index);
                    let (space, centre) = rig.place_of(client.avatar);
                    let mut near = BTreeSet::new();
                    rig.feeds.table().near(space, centre, radius, |row, _| assert!(near.insert(row.id)));
                    assert_eq!(near, rig.within(client.avatar, radius_m));
                    for (_, point) in client.view.iter().map(|id| rig.place_of(*id)) {
                        on_the_radius += usize::from(
                            radius > 0 && distance_squared(point, centre) == (radius as u64).pow(2),
                        );
                        on_a_border += usize::from(point[0] % grid.cell_steps() == 0);
                    }
                }
            }
            left += rig.client().tally.left;
        });
    }
    assert!(on_the_radius > 100 && on_a_border > 100 && left > 100, "{on_the_radius} {on_a_border} {left}");
}

#[test]
fn the_radius_is_inclusive_and_height_counts() {
    let mut rig = without_hysteresis(64.0, 100.0);
    let avatar = rig.join([0.0; 3]);
    let inside = [[-100.0, 0.0, 0.0], [0.0, 100.0, 0.0], [0.0, -60.0, -80.0]].map(|at| rig.spawn(at));
    for outside in [[-100.01, 0.0, 0.0], [0.0, 100.01, 0.0], [0.0, -60.01, -80.0]] {
        rig.spawn(outside);
    }
    rig.step();
    assert_eq!(rig.client().view, inside.into_iter().chain([avatar]).collect());
}

#[test]
fn with_hysteresis_the_view_lies_between_the_inner_and_the_recent_outer_sphere() {
    let mut in_the_margin = 0;
    let mut lingering = 0;
    let mut left = 0;
    for_seeds(10, |rng| {
        let mut rig = Rig::new();
        let mut recent = VecDeque::new();
        let avatar = rig.join([0.0; 3]);
        let others: Vec<_> = (0..30).map(|_| rig.spawn(FAR_AWAY)).collect();
        for _ in 0..100 {
            rig.move_to(avatar, somewhere(rng, 2.0));
            for id in &others {
                if rng.chance(0.1) {
                    rig.move_to(*id, [rng.range(92.0..115.0), 0.0, 0.0]);
                }
            }
            rig.step();
            let inner = rig.within(avatar, 100.0);
            let outer = rig.within(avatar, 105.0);
            let view = &rig.clients[0].view;
            in_the_margin += view.intersection(&outer).count() - inner.len();
            lingering += view.difference(&outer).count();
            recent.push_front(outer);
            recent.truncate(usize::from(rig.catalog.settings().interest_linger_ticks) + 1);
            assert!(inner.is_subset(view));
            assert!(view.iter().all(|id| recent.iter().any(|outer| outer.contains(id))));
        }
        left += rig.client().tally.left;
    });
    assert!(in_the_margin > 100 && lingering > 100 && left > 100);
}

#[test]
fn wobbling_at_the_radius_resends_nothing() {
    let mut rig = Rig::new();
    rig.join([0.0; 3]);
    let [slow, fast] = [(); 2].map(|()| rig.spawn([99.0, 0.0, 0.0]));
    rig.run(2);
    rig.client().take_tally();
    for tick in 0..120 {
        // One stays long within the margin, and the other goes briefly beyond it.
        rig.move_to(slow, [if tick % 40 < 30 { 105.0 } else { 99.0 }, 0.0, 0.0]);
        rig.move_to(fast, [if tick % 11 < 10 { 120.0 } else { 99.0 }, 0.0, 0.0]);
        rig.step();
    }
    let tally = rig.client().tally;
    assert_eq!((tally.entered, tally.left, tally.whole), (0, 0, 0));
}

#[test]
fn an_entity_that_nobody_was_told_of_is_never_mentioned() {
    let mut rig = Rig::new();
    rig.join(HERE);
    rig.run(2);
    rig.client().take_tally();
    let brief = rig.spawn(HERE);
    let distant = rig.spawn(FAR_AWAY);
    rig.despawn(brief);
    rig.step();
    rig.despawn(distant);
    rig.run(2);
    assert_eq!(rig.client().tally.loaded, 0);
}
