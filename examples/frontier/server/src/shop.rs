//! Items that are bought outside the game.

use crate::talk::notify;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

pub(crate) fn build(game: &mut Game) {
    game.named("the shop").on::<Grant, (&Name, &mut Bag, &mut Minted)>(
        |cx, Grant { item, order }, (name, mut bag, mut minted)| {
            if bag.0.push(item).is_err() {
                return cx.defer();
            }
            minted.items += u64::from(item);
            cx.emit(Granted { order, item, player: name.0 });
            notify(cx, "Your order is in your bag.");
        },
    );
}
