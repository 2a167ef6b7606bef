//! What a game's own tests get from the simulator.

use crate::fixtures::balls::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use worldmesh_sim::storm;

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Ask(Option<EntityId>);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
struct Question;

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable)]
struct Answer(u32);

#[derive(Event, Clone, Copy, Debug, PartialEq)]
#[net(id = 1)]
struct Answered(u32);

fn panic_message(check: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(check)).unwrap_err().downcast().unwrap()
}

#[test]
fn a_reply_reaches_its_sender_through_a_crash_and_is_heard_once() {
    let rules = rules(|game| {
        game.event::<Answered>();
        game.on_rpc::<Ask, ()>(|cx, Ask(whom), ()| cx.send(whom.unwrap(), Question));
        game.on::<Question, ()>(|cx, _, ()| cx.reply(Answer(42)));
        game.on::<Answer, ()>(|cx, answer, ()| cx.tell(Answered(answer.0)));
    });
    let mut cluster = start(rules, 2, seeded(0));
    let [ada, bob] = ["ada", "bob"].map(|account| cluster.add_bot(account, ()));
    cluster.run_for(seconds(2.0));
    let whom = cluster.avatar(bob).unwrap();
    assert_eq!(whom.position(), *whom.get::<Place>().unwrap().0);

    cluster.crash(whom.zone);
    cluster.with_client(ada, |client| client.call(&Ask(Some(whom.id)))).unwrap();
    cluster.run_for(seconds(5.0));
    assert_ne!(cluster.entity(whom.id).unwrap().zone, whom.zone);
    assert_eq!([ada, bob].map(|bot| cluster.heard::<Answered>(bot)), [vec![Answered(42)], vec![]]);
    cluster.assert_sound();
}

#[test]
fn a_mistake_in_game_code_fails_a_test_with_its_cause_and_a_refusal_does_not() {
    type System = fn(&mut Context<'_, '_>, &mut Place);
    let systems: [(System, Option<&str>); 3] = [
        (|cx, _| cx.refuse(), None),
        (|_, place| place.0.x = f64::NAN, Some("was undone: Place")),
        (|_, _| panic!("out of cheese"), Some("out of cheese")),
    ];
    for (system, cause) in systems {
        let rules =
            rules(|game| game.system::<&mut Place>(Phase::Act, move |cx, mut it| system(cx, &mut it)));
        let mut cluster = start(rules.clone(), 1, seeded(0));
        cluster.add_bot("ada", ());
        cluster.run_for(seconds(3.0));
        let Some(cause) = cause else {
            cluster.assert_sound();
            continue;
        };
        // The mistake is remembered after its zone has gone.
        cluster.crash(cluster.zones()[0]);
        let said = panic_message(|| cluster.assert_sound());
        assert!(said.contains(cause), "{said}");
        let said = panic_message(|| storm(&rules, 3, |_| ()).assert_sound());
        assert!(said.contains(cause) && said.contains("seed 3"), "{said}");
    }
}
