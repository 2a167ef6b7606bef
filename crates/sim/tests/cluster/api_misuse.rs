//! Misuses of mail, keys, RPCs, events and sums: named at start-up where they can be, and otherwise undone.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

#[derive(Message, Clone, Copy)]
#[net(id = 2)]
struct Wave;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 10, transient)]
struct Glow(Position, u8);

#[derive(Kind, Default)]
#[net(id = 10)]
struct Spark(Glow);

#[derive(Event, Clone, Copy)]
#[net(id = 9)]
struct Chime;

#[test]
fn mistakes_with_mail_sums_rpcs_and_events_are_named_at_start_up() {
    #[derive(Event, Clone, Copy)]
    #[net(id = 9, committed)]
    struct Bell;
    #[derive(Rpc, Clone, Copy)]
    #[net(id = 1)]
    struct Essay([u64; 65]);
    #[derive(Rpc, Clone, Copy)]
    #[net(id = 1)]
    struct Nod;

    type Mistake = fn(&mut Game);
    let mistakes: [(Mistake, &str); 7] = [
        (|game| game.on_bounce::<Wave, ()>(|_, _, ()| {}), "Wave is not durable, so it never bounces"),
        (|game| game.count_mail::<Wave>(|_, _| {}), "the message Wave is counted, so it must be durable"),
        (|game| game.count::<Place>(|_, _| {}), "Place is counted, so it must be durable"),
        (|game| game.count::<Glow>(|_, _| {}), "in a declared kind"),
        (|game| game.on_rpc::<Nod, &Glow>(|_, _, _| {}), "Glow, which no declared kind has"),
        (|game| game.rpc::<Essay>(), "Essay holds 65 numbers; the most is 64"),
        (
            |game| {
                game.event::<Chime>();
                game.event::<Bell>();
            },
            "Chime and Bell both have id 9",
        ),
    ];
    for (mistake, cause) in mistakes {
        let rules = Rules::new(|game| {
            game.avatar(|_| Walker::default());
            mistake(game);
        });
        let error = rules.err().map(|error| error.to_string());
        assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{error:?} lacks {cause:?}");
    }
}

#[test]
fn a_call_that_misuses_a_name_an_event_or_parking_is_undone() {
    let mut sim = ThreeZones::with(seeded(0), |game| game.message::<Wave>());
    let (_, avatar) = sim.join("ada");
    type Mistake = fn(&mut Context<'_, '_>);
    let mistakes: [Mistake; 8] = [
        |cx| cx.reply(Wave),
        |cx| cx.send(Recipient::account("ada"), Wave),
        |cx| cx.send(Recipient::account(""), Pay(1)),
        |cx| cx.send(Recipient::account("a\nb"), Pay(1)),
        |cx| cx.send(Recipient::account(&"x".repeat(129)), Pay(1)),
        |cx| cx.send(Recipient::keyed::<Ball>("has no hook"), Pay(1)),
        |cx| cx.tell(Chime),
        |cx| cx.park(),
    ];
    let mut height_after = |act: Mistake| {
        sim.act(avatar, move |me| {
            me.place.0.y += 1.0;
            act(me.cx);
        });
        entity(&sim, avatar).get::<Place>().unwrap().0.y
    };
    assert_eq!(mistakes.map(&mut height_after), [0.0; 8]);
    assert_eq!(height_after(|cx| cx.send(traveller(), Wave)), 1.0);
    let audit = sim.finish();
    assert_eq!((audit.entities, audit.quarantined), (5, 0));
}

#[test]
fn a_transient_entity_can_neither_send_mail_nor_park() {
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.kind::<Spark>();
        let acts: [fn(&mut Context<'_, '_>); 3] = [|cx| cx.send(traveller(), Pay(1)), |cx| cx.park(), |_| {}];
        for (bit, act) in acts.into_iter().enumerate() {
            game.system::<&mut Glow>(Phase::Act, move |cx, mut glow| {
                glow.1 |= 1 << bit;
                act(cx);
            });
        }
    });
    sim.act(traveller(), |me| _ = me.cx.spawn(Spark(Glow(middle(0).0, 0))));
    sim.finish();
    assert_eq!(all::<Glow>(&sim).iter().map(|(_, glow)| glow.1).collect::<Vec<_>>(), [0b100]);
}
