//! Carts. A cart keeps no list of its riders: it looks who is attached to it, so no crash can leave the two at odds.

use crate::reach::within_reach;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

const SEATS: [Vec3; 4] = [
    Vec3::new(0.8, 0.0, 0.0),
    Vec3::new(-0.2, 0.0, 0.5),
    Vec3::new(-0.2, 0.0, -0.5),
    Vec3::new(-1.0, 0.0, 0.0),
];

pub(crate) fn build(game: &mut Game) {
    game.predict::<Cart, _, _>(drive);
    game.on_rpc::<Board, (&Motion, &Controller)>(|cx, _, (motion, _)| {
        let riders = riders(cx);
        let free = SEATS.into_iter().find(|seat| riders.iter().all(|(_, taken)| taken != seat));
        if let Some(player) = within_reach(cx, motion, cx.sender())
            && let Some(seat) = free
        {
            cx.send(player.id(), Seat(seat));
        }
    });
    game.on::<Seat, (&mut Attachment, &mut Motion)>(|cx, Seat(offset), (mut seat, mut motion)| {
        *seat = Attachment { parent: cx.sender(), offset };
        motion.jumps.flag();
    });
    game.on_rpc::<Alight, &mut Attachment>(|_, _, mut seat| seat.parent = None);
    game.on_leave::<&mut Attachment>(|_, mut seat| seat.parent = None);

    // The reins pass to another rider when the driver gets off.
    game.system::<&mut Controller>(Phase::Settle, |cx, mut driver| {
        let riders = riders(cx);
        if !riders.iter().any(|(rider, _)| Some(*rider) == driver.0) {
            driver.0 = riders.first().map(|(rider, _)| *rider);
        }
    });
    game.on_rpc::<Ring, &Controller>(|cx, _, _| cx.announce(f64::INFINITY, Bell(Some(cx.id()))));
}

/// The cart's riders, each with the offset of their seat.
fn riders(cx: &Context) -> Vec<(EntityId, Vec3)> {
    let seated = cx.near(2.0).into_iter().filter_map(|other| Some((other.id(), *other.get::<Attachment>()?)));
    seated.filter(|(_, seat)| seat.parent == Some(cx.id())).map(|(id, seat)| (id, seat.offset)).collect()
}
