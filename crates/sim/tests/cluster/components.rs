//! Optional and required components, timers, constants and static kinds.

use crate::fixtures::balls::{Game, Options, Phase, Rules, entity, generated, seeded};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

/// One wagon, whose fuse notes each tick in which it goes off.
fn fused(zones: usize, options: Options) -> (NetcodeSim, Log<u64>) {
    let bangs = Log::default();
    let log = bangs.clone();
    let sim = NetcodeSim::new(zones, options, |game: &mut Game| {
        game.generate(|world| _ = world.spawn(wagon(-5.0, 5.0)));
        game.on_timer::<Fuse, &mut Fuse>(move |cx, mut fuse| {
            log.push(cx.tick().0);
            if fuse.1 > 0 {
                *fuse = Fuse(cx.timer(0.5), fuse.1 - 1);
            }
        });
        game.system::<(&Lit, &mut Sheet)>(Phase::Think, |_, (_, mut sheet)| sheet.open += 1);
    });
    (sim, bangs)
}

fn has(sim: &NetcodeSim) -> [bool; 2] {
    let it = entity(sim, generated(1));
    [it.get::<Fuse>().is_some(), it.get::<Lit>().is_some()]
}

#[test]
fn a_system_runs_only_while_its_optional_component_is_there_through_a_handoff_and_a_crash() {
    let (mut sim, _) = fused(2, seeded(0));
    assert_eq!((has(&sim), sim.get::<Sheet>(generated(1)).open), ([false; 2], 0));
    sim.act(generated(1), |me| {
        me.cx.insert(Lit);
        me.cx.insert(Fuse(Timer::OFF, 4));
        me.body.0.x = 5.0;
    });
    sim.wait(1.0);
    assert_eq!((has(&sim), sim.owner(generated(1)), sim.get::<Sheet>(generated(1)).open), ([true; 2], 1, 30));
    sim.act(generated(1), |me| {
        me.cx.remove::<Lit>();
        me.cx.insert(Fuse(Timer::OFF, 5));
    });
    let counted = sim.get::<Sheet>(generated(1)).open;
    sim.wait(0.5);
    let node = sim.zone(sim.zones[1]).unwrap();
    sim.crash(node);
    sim.wait(2.0);
    let it = entity(&sim, generated(1));
    assert_eq!(
        (it.get::<Lit>(), it.get(), it.get::<Sheet>().unwrap().open),
        (None, Some(Fuse(Timer::OFF, 5)), counted)
    );
    sim.finish();
}

#[test]
fn a_call_that_breaks_a_requirement_or_inserts_what_is_not_optional_is_undone() {
    let (mut sim, _) = fused(1, seeded(0));
    let acts: [(fn(&mut ScriptCall<'_, '_, '_>), _); 5] = [
        (|me| me.cx.insert(Lit), false),
        (|me| me.cx.insert(Sheet::default()), false),
        (|me| _ = me.cx.spawn(Wagon { 6: Some(Lit), ..Wagon::default() }), false),
        (
            |me| {
                me.cx.insert(Fuse::default());
                me.cx.insert(Lit);
            },
            true,
        ),
        (|me| me.cx.remove::<Fuse>(), false),
    ];
    for (number, (act, is_kept)) in (1..).zip(acts) {
        sim.act(generated(1), move |me| {
            act(me);
            me.sheet.secret = number;
        });
        assert_eq!(sim.get::<Sheet>(generated(1)).secret == number, is_kept, "act {number}");
    }
    assert_eq!((has(&sim), sim.entities().len()), ([true; 2], 1));
}

#[test]
fn presence_is_part_of_the_state_that_a_client_converges_to() {
    for (seed, ends_with) in (0..6).zip([false, true].into_iter().cycle()) {
        let (mut sim, _) = fused(1, far_clients(seed, 0.4));
        let ada = sim.join("ada");
        let mut flips = 40 + u32::from(ends_with);
        sim.script(generated(1), move |me| {
            // The value is all zeros, as the lanes of an absent one are.
            if me.cx.has::<Fuse>() {
                me.cx.remove::<Fuse>()
            } else {
                me.cx.insert(Fuse::default())
            }
            flips -= 1;
            flips > 0
        });
        sim.wait(4.0);
        assert_eq!(sim.client(&ada).entity(generated(1)).unwrap().get::<Fuse>().is_some(), ends_with);
        sim.finish();
    }
}

#[test]
fn a_timer_goes_off_once_in_its_tick_wherever_its_entity_is_by_then() {
    let (mut sim, bangs) = fused(4, seeded(0));
    sim.script(generated(1), |me| {
        *me.body.0 = Angle(me.cx.tick().0 as f32 * 0.08).direction() * 9.0;
        true
    });
    sim.act(generated(1), |me| me.cx.insert(Fuse(Timer::at(Tick(100)), 9)));
    sim.wait(8.0);
    assert_eq!(
        (bangs.read(), sim.get(generated(1))),
        (Vec::from_iter((100..).step_by(15).take(10)), Fuse::default())
    );
    assert!(sim.handoffs().0 >= 8);
}

#[test]
fn a_timer_can_be_put_off_or_taken_away_and_one_that_is_missed_in_a_crash_goes_off_late() {
    let (mut sim, bangs) = fused(2, seeded(0));
    sim.act(generated(1), |me| me.cx.insert(Fuse(Timer::at(Tick(100)), 0)));
    sim.act(generated(1), |me| me.cx.remove::<Fuse>());
    sim.act(generated(1), |me| me.cx.insert(Fuse(Timer::at(Tick(110)), 0)));
    sim.act(generated(1), |me| me.cx.insert(Fuse(Timer::at(Tick(150)), 0)));
    sim.until(|cluster| cluster.status().tick >= 147);
    let node = sim.zone(sim.zones[0]).unwrap();
    sim.crash(node);
    sim.wait(3.0);
    assert!(matches!(bangs.read()[..], [151..200]), "{:?}", bangs.read());
}

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
struct Wake;

#[test]
fn a_timer_goes_off_once_if_a_handler_parks_its_entity_or_a_later_one_is_undone() {
    for parks in [true, false] {
        let bangs = Log::default();
        let log = bangs.clone();
        let mut sim = NetcodeSim::new(1, seeded(0), |game| {
            game.generate(|world| {
                for x in [-5.0, -6.0] {
                    world.spawn(wagon(x, 5.0));
                }
            });
            game.on::<Wake, ()>(|_, _, ()| {});
            game.on_timer::<Fuse, ()>(move |cx, ()| {
                log.push(());
                if parks {
                    cx.park();
                }
            });
            game.on_timer::<Fuse, ()>(|cx, ()| cx.insert(Sheet::default()));
        });
        sim.act(generated(1), |me| me.cx.insert(Fuse(me.cx.timer(0.1), 0)));
        sim.wait(1.0);
        assert_eq!(sim.entities().len(), 2 - usize::from(parks));
        sim.act(generated(2), |me| me.cx.send(generated(1), Wake));
        sim.wait(2.0);
        assert_eq!((bangs.read().len(), sim.get(generated(1))), (1, Fuse::default()));
    }
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 9)]
struct Limits(#[net(max = 1000)] u32, Text<8>);

#[derive(Kind, Default)]
#[net(id = 9, static)]
struct Post(Body, Sheet);

#[test]
fn a_constant_is_read_by_its_kind_by_others_and_by_clients_and_a_static_entity_cannot_move() {
    let limits = Limits(900, Text::truncated("steel"));
    let read = Log::default();
    let log = read.clone();
    let mut sim = NetcodeSim::new(1, seeded(0), |game| {
        game.constant::<Post, _>(limits);
        game.generate(|world| _ = world.spawn(Post(at(-5.0, 5.0), Sheet::default())));
        game.system::<(&mut Body, &mut Sheet)>(Phase::Think, |cx, (mut body, mut sheet)| {
            if let Some(limits) = cx.constant::<Limits>() {
                body.0.x += f64::from(sheet.open == limits.0);
                sheet.open = limits.0;
                sheet.secret += 1;
            }
        });
    });
    let ada = sim.join("ada");
    sim.act(ada.id, move |me| {
        log.push((me.cx.constant::<Limits>(), me.cx.get(generated(1)).unwrap().constant()))
    });
    assert_eq!(read.read(), [(None, Some(limits.into()))]);
    assert_eq!(sim.client(&ada).entity(generated(1)).unwrap().constant(), Some(limits.into()));
    let sheet = sim.get::<Sheet>(generated(1));
    assert_eq!((sim.get(generated(1)), sheet.open, sheet.secret), (at(-5.0, 5.0), 900, 1));
}

#[test]
fn mistakes_with_components_are_named_at_start_up() {
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct Unfused(Body, Lit);
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct AlwaysLit(Body, Lit, Option<Fuse>);
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct Nowhere(Option<Body>);
    #[derive(Kind, Default)]
    #[net(id = 9, static)]
    struct Nailed(Body, Attachment);
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 9)]
    struct Clocks(Position, Timer, Timer);
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct Shop(Clocks);
    #[derive(Component, Clone, Copy, Default)]
    #[net(id = 65504)]
    struct Impostor(Position);
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct Fake(Impostor);

    let mistakes: [(fn(&mut Game), _); 10] = [
        (
            |game| game.kind::<Unfused>(),
            "Lit requires a component that no kind has, which the kind Unfused lacks",
        ),
        (|game| game.kind::<AlwaysLit>(), "Lit requires Fuse, so in AlwaysLit it must be optional too"),
        (|game| game.kind::<Nowhere>(), "Body cannot be optional in Nowhere"),
        (|game| game.kind::<Nailed>(), "Nailed is static, so it cannot have an Attachment"),
        (|game| game.kind::<Shop>(), "Clocks has more than one Timer"),
        (|game| game.kind::<Fake>(), "the id of Impostor, 65504, belongs to a built-in component"),
        (
            |game| game.constant::<Runner, _>(Limits(1001, Text::default())),
            "constant of Runner, Limits.0 is 1001",
        ),
        (|game| game.on_timer::<Sheet, ()>(|_, ()| {}), "Sheet has a timer's handler, but no Timer"),
        (
            |game| game.predict::<Runner, Sheet, Walk>(|_, _| {}),
            "Sheet has a step, so it must be a predicted",
        ),
        (|game| game.avatar(|_| Wagon::default()), "its kind cannot have a Controller"),
    ];
    for (mistake, expected) in mistakes {
        let refusal = Rules::new(|game| {
            game.avatar(|_| Runner::default());
            mistake(game);
        })
        .err()
        .unwrap()
        .0;
        assert!(refusal.contains(expected), "{refusal}");
    }
}
