//! Loot, bags and trades, and the sums by which an audit checks them.

use crate::reach::within_reach;
use worldmesh::prelude::*;
use worldmesh_frontier_rules::*;

pub(crate) fn build(game: &mut Game) {
    loot(game);
    bags(game);
    trades(game);
    audit(game);
}

pub(crate) fn vault() -> Recipient<'static> {
    Recipient::keyed::<Vault>("vault")
}

fn loot(game: &mut Game) {
    game.on_rpc::<Grab, &Motion>(|cx, grab, motion| {
        if let Some(loot) = within_reach(cx, motion, grab.0) {
            cx.send(loot.id(), Take);
        }
    });
    game.on::<Take, &Pile>(|cx, _, pile| {
        if let Some(taker) = cx.sender() {
            cx.send(taker, Gift(pile.gold));
            cx.despawn();
        }
    });
    game.on::<Gift, &mut Purse>(|cx, gift, mut purse| credit(cx, &mut purse, gift.0));

    game.on_bounce::<Gift, &mut Purse>(|cx, gift, mut purse| credit(cx, &mut purse, gift.0));
    game.system::<&Pile>(Phase::Settle, |cx, pile| {
        if cx.tick().0 >= pile.expires {
            cx.send(vault(), Gift(pile.gold));
            cx.despawn();
        }
    });
    game.keyed(|_| Vault::default());
    game.park_when_idle::<Vault>(1.0);
    game.on::<Gift, &mut Hoard>(|_, gift, mut hoard| hoard.gold += u64::from(gift.0));
}

fn credit(cx: &mut Context, purse: &mut Purse, gold: u32) {
    match purse.gold.checked_add(gold) {
        Some(sum) => purse.gold = sum,
        None => cx.defer(),
    }
}

fn bags(game: &mut Game) {
    game.on_rpc::<Stow, (&mut Slots, &mut Bag)>(|cx, stow, (mut slots, mut bag)| {
        let item = std::mem::take(&mut slots.0[usize::from(stow.0)]);
        if item == 0 || bag.0.push(item).is_err() {
            cx.refuse();
        }
    });
    game.on_rpc::<Wear, (&mut Slots, &mut Bag, &Purse)>(|cx, wear, (mut slots, mut bag, purse)| {
        // Each open offer keeps a slot free.
        let free = slots.0.iter_mut().filter(|item| **item == 0).nth(purse.offers.into());
        let item = bag.0.swap_remove(wear.0.into());
        if let Some(slot) = free
            && let Some(item) = item
        {
            *slot = item;
        } else {
            cx.refuse();
        }
    });
}

/// The buyer's gold leaves their purse in the commit that posts the offer, and the seller's item leaves its slot
/// in the commit that takes the gold. So at every moment each is in exactly one place.
fn trades(game: &mut Game) {
    game.on_rpc::<Ask, &mut Purse>(|_, ask, mut purse| purse.asking = ask.0);
    game.on_rpc::<Buy, (&Slots, &mut Purse)>(|cx, buy, (slots, mut purse)| {
        let free = slots.0.iter().filter(|item| **item == 0).count();
        if let Some(seller) = buy.from
            && free > purse.offers.into()
            && purse.gold >= buy.gold.into()
        {
            purse.gold -= u32::from(buy.gold);
            purse.offers += 1;
            cx.send(seller, Offer(buy.gold));
        } else {
            cx.tell(Declined);
        }
    });
    game.on::<Offer, (&mut Slots, &mut Purse)>(|cx, offer, (mut slots, mut purse)| {
        if let Some(item) = slots.0.iter_mut().find(|item| **item != 0)
            && let Some(buyer) = cx.sender()
            && (1..=offer.0).contains(&purse.asking)
        {
            cx.send(buyer, Goods(std::mem::take(item)));
            credit(cx, &mut purse, offer.0.into());
        } else {
            cx.refuse();
        }
    });
    game.on_bounce::<Offer, &mut Purse>(|cx, offer, mut purse| {
        purse.offers -= 1;
        credit(cx, &mut purse, offer.0.into());
        cx.tell(Declined);
    });
    game.on::<Goods, (&mut Slots, &mut Purse)>(|cx, goods, (mut slots, mut purse)| {
        let Some(slot) = slots.0.iter_mut().rfind(|item| **item == 0) else { return cx.defer() };
        *slot = goods.0;
        purse.offers -= 1;
        purse.bought += 1;
        cx.tell(Bought { number: purse.bought, item: goods.0 });
        cx.emit(Traded { seller: cx.sender(), item: goods.0 });
    });
}

fn audit(game: &mut Game) {
    game.count::<Minted>(|minted, sums| {
        sums.add("gold_minted", minted.gold);
        sums.add("items_minted", minted.items);
    });
    game.count::<Purse>(|purse, sums| {
        sums.add("gold", purse.gold);
        sums.add("trades", purse.bought);
        sums.add("offers_open", purse.offers);
    });
    game.count::<Slots>(|slots, sums| {
        for item in slots.0 {
            sums.add("items", item);
        }
    });
    game.count::<Bag>(|bag, sums| {
        for item in bag.0.iter() {
            sums.add("items", *item);
        }
    });
    game.count::<Pile>(|pile, sums| sums.add("gold", pile.gold));
    game.count::<Hoard>(|hoard, sums| sums.add("gold", hoard.gold));
    game.count_mail::<Gift>(|gift, sums| sums.add("gold", gift.0));
    game.count_mail::<Offer>(|offer, sums| {
        sums.add("gold", offer.0);
        sums.add("offers_in_mail", 1);
    });
    game.count_mail::<Goods>(|goods, sums| {
        sums.add("items", goods.0);
        sums.add("offers_in_mail", 1);
    });
    game.balance("gold", "gold_minted");
    game.balance("items", "items_minted");
    game.balance("offers_open", "offers_in_mail");
}
