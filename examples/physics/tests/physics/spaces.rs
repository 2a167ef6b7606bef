//! Each space has its own engine.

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
        for &(form, [x, z], _) in shots.iter() {
            new.spawn(Prop(Body::at(x, z), Shape(form)));
        }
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
