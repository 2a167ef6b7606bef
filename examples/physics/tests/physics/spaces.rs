//! Each space has its own engine, and a pinned one has no borders.

use crate::yard::*;
use worldmesh::prelude::*;
use worldmesh::sim::Options;
use worldmesh_physics_example::*;

#[derive(Kind, Default)]
#[net(id = 10)]
struct Keeper(Spot);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 10)]
struct Spot(Position);

#[derive(Message, Clone, Copy)]
#[net(id = 10, durable)]
struct Open;

/// Opens a pinned instance with these props in it, well before the kick.
fn open_instance(game: &mut Game, shots: Vec<Shot>) {
    game.instance(Instancing::pinned(), move |new| {
        shots.iter().for_each(|&(form, [x, z], _)| _ = new.spawn(Prop(Body::at(x, z), Shape(form))));
        Keeper::default()
    });
    game.on::<Open, ()>(|_, _, ()| {});
    game.system::<&Body>(Phase::Act, |cx, _| {
        if cx.tick().0 == 90 {
            cx.send(Recipient::keyed::<Keeper>("court"), Open);
        }
    });
}

#[test]
fn bodies_in_different_spaces_do_not_meet() {
    let shots = [(Form::Ball, [-6.0, 3.0], [10.0, 0.0])];
    let in_the_way = vec![(Form::Crate, [-3.0, 3.0], [0.0; 2])];
    let paths =
        Yard::with(1, &shots, Options::instant(), false, |game| open_instance(game, in_the_way)).paths(60);
    assert_eq!(paths[0], Yard::new(1, &shots).paths(60)[0]);
    assert_eq!(paths[1][59], Body::at(-3.0, 3.0));
}

#[test]
fn a_hard_crash_of_crates_ends_alike_in_a_pinned_instance_and_not_in_the_open() {
    let shots = pile(2.5);
    let [one, four] = [1, 4].map(|zones| {
        Yard::with(zones, &shots, Options::instant(), false, |game| open_instance(game, pile(2.5))).paths(300)
    });
    let (open_m, pinned_m) = (gap_m(&one[..16], &four[..16]), gap_m(&one[16..], &four[16..]));
    println!("a hard pile: {open_m:.4} m in the open, {pinned_m} m in a pinned instance");
    assert!(four.len() == 32 && four[16..].iter().all(|path| path[0].position != path[299].position));
    assert!(pinned_m == 0.0 && open_m > 0.01);
}
