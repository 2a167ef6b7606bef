//! Mail that its receiver cannot take yet waits, and holds up only what its own sender sent after it.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

/// The most that a purse may hold.
const FULL: u32 = COINS + 10;

/// Three zones whose purses defer a payment, or a refund, that does not fit. The log has each amount that was tried.
fn small_purses() -> (ThreeZones, Log<u32>) {
    let tried = Log::default();
    let log = tried.clone();
    let take = move |cx: &mut Context<'_, '_>, amount, purse: &mut Purse| {
        log.push(amount);
        purse.0 += amount;
        if purse.0 > FULL {
            cx.defer();
        }
    };
    let sim = ThreeZones::with(seeded(0), |game| {
        let take_back = take.clone();
        game.on::<Pay, &mut Purse>(move |cx, Pay(amount), mut purse| take(cx, amount, &mut purse));
        game.on_bounce::<Pay, &mut Purse>(move |cx, Pay(amount), mut purse| {
            take_back(cx, amount, &mut purse)
        });
    });
    (sim, tried)
}

#[test]
fn deferred_mail_is_tried_again_only_when_its_receiver_changes_and_keeps_its_senders_order() {
    let (mut sim, tried) = small_purses();
    sim.act(traveller(), |me| {
        me.pay(resident(2), 30);
        me.pay(resident(2), 1);
    });
    sim.run_for(seconds(10.0));
    assert_eq!((tried.read(), sim.purse(resident(2))), (vec![30], COINS));

    sim.act(resident(1), |me| me.pay(resident(2), 2));
    sim.run_for(seconds(5.0));
    assert_eq!((tried.read(), sim.purse(resident(2))), (vec![30, 2, 30], COINS + 2));

    sim.act(resident(2), |me| me.pay(traveller(), 40));
    let audit = sim.finish();
    assert_eq!((audit.mail, audit.dead_letters, sim.purse(resident(2))), (0, 0, COINS - 7));
    assert_eq!(Vec::from_iter(tried.read().into_iter().filter(|amount| *amount != 40)), [30, 2, 30, 30, 1]);
}

#[test]
fn waiting_mail_blocks_no_handoff_and_outlasts_a_crash() {
    let (mut sim, _) = small_purses();
    sim.act(resident(2), |me| me.pay(traveller(), 30));
    sim.run_for(seconds(1.0));
    sim.move_to_cell(traveller(), 1);
    sim.until(|sim| sim.runs_in(traveller(), 1));
    sim.run_for(seconds(0.5));
    let victim = sim.nodes[1];
    sim.crash(victim);
    assert_eq!((sim.finish().mail, sim.purse(traveller())), (1, COINS));

    sim.act(traveller(), |me| me.pay(resident(2), 25));
    assert_eq!((sim.finish().mail, sim.purse(traveller())), (0, COINS + 5));
}

#[test]
fn waiting_mail_does_not_wake_its_parked_receiver() {
    let (mut sim, tried) = small_purses();
    sim.act(traveller(), |me| me.pay(resident(2), 30));
    sim.run_for(seconds(1.0));
    sim.act(resident(2), |me| me.cx.park());
    sim.run_for(seconds(5.0));
    assert!(sim.row(resident(2)).parked && sim.finish().mail == 1);
    assert_eq!(tried.read(), [30]);
}

#[test]
fn a_bounce_that_does_not_fit_waits_too() {
    let (mut sim, _) = small_purses();
    sim.act(resident(1), |me| me.pay(traveller(), 10));
    sim.until(|sim| sim.purse(traveller()) == FULL);
    // Nobody has this id. Other mail fills the purse again before the refund comes.
    sim.schedule(resident(0), |me| me.pay(traveller(), 30));
    sim.act(traveller(), |me| me.pay(generated(99), 30));
    sim.run_for(seconds(3.0));
    let audit = sim.finish();
    assert_eq!((audit.mail, audit.dead_letters, sim.purse(traveller())), (1, 0, FULL));

    sim.act(traveller(), |me| me.pay(resident(0), 30));
    assert_eq!((sim.finish().mail, sim.purse(traveller())), (0, FULL));
}

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable, outside)]
struct Parcel;

#[test]
fn a_dead_letter_keeps_its_reason_raises_a_warning_and_is_told_to_its_outside_sender() {
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.named("the porter").on::<Parcel, ()>(|cx, _, ()| cx.refuse_because("nobody is in"));
    });
    sim.send_from_outside("order-7", resident(1), Parcel).unwrap();
    assert_eq!(sim.finish().dead_letters, 1);

    let [notice] = sim.emitted().try_into().unwrap();
    let fields =
        serde_json::json!({"idempotency_key": "order-7", "reason": "the porter refused it: nobody is in"});
    assert_eq!((&*notice.name, notice.fields), ("worldmesh.DeadLetter", fields));
    assert_eq!(warnings(&mut sim), ["1 letter is dead"]);
}
