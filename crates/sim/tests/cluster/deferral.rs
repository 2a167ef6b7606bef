//! Mail that its receiver cannot take yet waits, and holds up only what its own sender sent after it.

use crate::ground::*;
use crate::stage::*;

/// The most that a purse may hold.
const FULL: u32 = COINS + 10;

/// A stage whose purses defer a payment, or a refund, that does not fit. The log has each amount that was tried.
fn small_purses() -> (Stage, Log<u32>) {
    let tried = Log::default();
    let log = tried.clone();
    let take = move |cx: &mut Context<'_, '_>, amount, purse: &mut Purse| {
        log.push(amount);
        purse.0 += amount;
        if purse.0 > FULL {
            cx.defer();
        }
    };
    let stage = Stage::with(seeded(0), |game| {
        let take_back = take.clone();
        game.on::<Pay, &mut Purse>(move |cx, Pay(amount), mut purse| take(cx, amount, &mut purse));
        game.on_bounce::<Pay, &mut Purse>(move |cx, Pay(amount), mut purse| {
            take_back(cx, amount, &mut purse)
        });
    });
    (stage, tried)
}

#[test]
fn deferred_mail_is_tried_again_only_when_its_receiver_changes_and_keeps_its_senders_order() {
    let (mut stage, tried) = small_purses();
    stage.act(traveller(), |me| {
        me.pay(resident(2), 30);
        me.pay(resident(2), 1);
    });
    stage.run_for(seconds(10.0));
    assert_eq!((tried.read(), stage.purse(resident(2))), (vec![30], COINS));

    stage.act(resident(1), |me| me.pay(resident(2), 2));
    stage.run_for(seconds(5.0));
    assert_eq!((tried.read(), stage.purse(resident(2))), (vec![30, 2, 30], COINS + 2));

    stage.act(resident(2), |me| me.pay(traveller(), 40));
    let audit = stage.finish();
    assert_eq!((audit.mail, audit.dead_letters, stage.purse(resident(2))), (0, 0, COINS - 7));
    assert_eq!(Vec::from_iter(tried.read().into_iter().filter(|amount| *amount != 40)), [30, 2, 30, 30, 1]);
}

#[test]
fn waiting_mail_blocks_no_handoff_and_outlasts_a_crash() {
    let (mut stage, _) = small_purses();
    stage.act(resident(2), |me| me.pay(traveller(), 30));
    stage.run_for(seconds(1.0));
    stage.jump(traveller(), 1);
    stage.until(|stage| stage.runs_in(traveller(), 1));
    stage.run_for(seconds(0.5));
    let victim = stage.nodes[1];
    stage.crash(victim);
    assert_eq!((stage.finish().mail, stage.purse(traveller())), (1, COINS));

    stage.act(traveller(), |me| me.pay(resident(2), 25));
    assert_eq!((stage.finish().mail, stage.purse(traveller())), (0, COINS + 5));
}

#[test]
fn waiting_mail_does_not_wake_its_parked_receiver() {
    let (mut stage, tried) = small_purses();
    stage.act(traveller(), |me| me.pay(resident(2), 30));
    stage.run_for(seconds(1.0));
    stage.act(resident(2), |me| me.cx.park());
    stage.run_for(seconds(5.0));
    assert!(stage.row(resident(2)).parked && stage.finish().mail == 1);
    assert_eq!(tried.read(), [30]);
}

#[test]
fn a_bounce_that_does_not_fit_waits_too() {
    let (mut stage, _) = small_purses();
    stage.act(resident(1), |me| me.pay(traveller(), 10));
    stage.until(|stage| stage.purse(traveller()) == FULL);
    // Nobody has this id. Other mail fills the purse again before the refund comes.
    stage.cue(resident(0), |me| me.pay(traveller(), 30));
    stage.act(traveller(), |me| me.pay(generated(99), 30));
    stage.run_for(seconds(3.0));
    let audit = stage.finish();
    assert_eq!((audit.mail, audit.dead_letters, stage.purse(traveller())), (1, 0, FULL));

    stage.act(traveller(), |me| me.pay(resident(0), 30));
    assert_eq!((stage.finish().mail, stage.purse(traveller())), (0, FULL));
}

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable, outside)]
struct Parcel;

#[test]
fn a_dead_letter_keeps_its_reason_raises_a_warning_and_is_told_to_its_outside_sender() {
    let mut stage = Stage::with(seeded(0), |game| {
        game.named("the porter").on::<Parcel, ()>(|cx, _, ()| cx.refuse_because("nobody is in"));
    });
    stage.send_from_outside("order-7", resident(1), Parcel).unwrap();
    assert_eq!(stage.finish().dead_letters, 1);

    let [notice] = stage.emitted().try_into().unwrap();
    let fields =
        serde_json::json!({"idempotency_key": "order-7", "reason": "the porter refused it: nobody is in"});
    assert_eq!((&*notice.name, notice.fields), ("worldmesh.DeadLetter", fields));
    assert_eq!(warnings(&mut stage), ["1 letter is dead"]);
}
