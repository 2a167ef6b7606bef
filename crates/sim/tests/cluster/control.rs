//! Who may steer an entity and call its RPCs, and how control passes.

use crate::arena::*;
use crate::ground::{ClientLink, Game, Options, generated, seconds};
use crate::stage::Log;
use worldmesh_client::{Client, Controlled};

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Honk(u32);

#[derive(Rpc, Clone, Copy)]
#[net(id = 2, open)]
struct Knock(u32);

#[derive(Rpc, Clone, Copy)]
#[net(id = 3, open, unreliable)]
struct Tap(u32);

/// Each RPC that was handled: the entity, the caller and the number.
type Calls = Log<(EntityId, Option<EntityId>, u32)>;

fn garage(options: Options) -> (Arena, Calls) {
    let calls = Calls::default();
    let [honks, knocks, taps] = [(); 3].map(|()| calls.clone());
    let arena = Arena::new(4, options, |game: &mut Game| {
        game.generate(|world| {
            _ = world.spawn(Wagon { 1: Sheet { secret: 7, ..Sheet::default() }, ..wagon(9.0, 0.5) })
        });
        game.on_rpc::<Honk, ()>(move |cx, Honk(number), ()| {
            honks.push((cx.id(), cx.sender(), number));
            cx.tell(Word(number));
        });
        game.on_rpc::<Knock, ()>(move |cx, Knock(number), ()| knocks.push((cx.id(), cx.sender(), number)));
        game.on_rpc::<Tap, ()>(move |cx, Tap(number), ()| taps.push((cx.id(), cx.sender(), number)));
    });
    (arena, calls)
}

fn driven(client: &Client) -> Option<Controlled> {
    client.controlled().find_map(|it| it.controlled())
}

#[track_caller]
fn give(arena: &mut Arena, to: &Player) -> Controlled {
    let (id, bot) = (to.id, to.bot);
    arena.act(generated(1), move |me| me.driver.0 = Some(id));
    arena.until(|cluster| driven(cluster.client(bot)).is_some());
    driven(arena.client(to)).unwrap()
}

#[test]
fn control_passes_with_the_private_fields_and_no_despawn() {
    for loss in [0.0, 0.3] {
        let (mut arena, _) = garage(far_clients(1, loss));
        let players = ["ada", "bob"].map(|name| arena.join(name));
        arena.wait(1.0);
        for turn in [0, 1, 0] {
            give(&mut arena, &players[turn]);
            arena.wait(1.5);
            let secrets = players
                .each_ref()
                .map(|it| arena.client(it).entity(generated(1)).unwrap().get::<Sheet>().unwrap().secret);
            assert_eq!(secrets, [[7, 0], [0, 7]][turn]);
        }
        assert!(loss > 0.0 || players.iter().all(|player| player.strings().leaves == 0));
        arena.finish();
    }
}

#[test]
fn a_driver_predicts_its_vehicle_over_borders_and_far_from_its_avatar() {
    let (mut arena, _) = garage(far_clients(0, 0.1));
    let ada = arena.join("ada");
    let (wagon, mut turns) = (give(&mut arena, &ada), 0.0);
    ada.each_tick(move |client, _| {
        turns += 1.0;
        client.send_input_to(wagon, &Walk(Angle(1.57 + turns * 0.02), 0.9)).map(drop)
    });
    arena.wait(25.0);
    ada.once(move |client| client.send_input_to(wagon, &HALT).map(drop));
    arena.wait(1.0);
    let client = arena.client(&ada);
    assert_eq!((*client.predicted::<Body>(wagon).unwrap(), client.corrections()), (arena.get(wagon.id()), 0));
    assert!(
        arena.handoffs().0 >= 8 && ada.strings().leaves == 0 && arena.get::<Body>(ada.id) == at(-10.0, 10.0)
    );
    arena.finish();
}

#[test]
fn only_the_controller_steers_and_calls_unless_the_rpc_is_open() {
    let (mut arena, calls) = garage(Options::default());
    let [ada, bob] = ["ada", "bob"].map(|name| arena.join(name));
    let (stale, wagon) = (give(&mut arena, &ada), give(&mut arena, &bob));
    // A dishonest client can keep its proof, or take another's.
    let stolen = arena.client(&bob).avatar().unwrap().controlled().unwrap();
    ada.once(move |client| {
        [stale, stolen]
            .into_iter()
            .try_for_each(|it| client.send_input_to(it, &EAST).and_then(|_| client.call_on(it, &Honk(1))))?;
        client.call_open(wagon.id(), &Knock(2))
    });
    arena.wait(0.5);
    bob.once(move |client| client.call_on(wagon, &Honk(3)).and_then(|()| client.call(&Honk(4))));
    arena.wait(0.5);

    let mut calls = calls.read();
    calls.sort_by_key(|call| call.2);
    assert_eq!(
        calls,
        [(wagon.id(), Some(ada.id), 2), (wagon.id(), Some(bob.id), 3), (bob.id, Some(bob.id), 4)]
    );
    assert_eq!([wagon.id(), bob.id].map(|id| arena.get::<Body>(id).0.x), [9.0, -10.0]);
    assert_eq!((ada.strings().words.clone(), bob.strings().words.clone()), (vec![], vec![4, 3]));
    arena.finish();
}

#[test]
fn reliable_rpcs_reach_a_moving_entity_once_and_unreliable_ones_at_most_once() {
    let clients = ClientLink { delay: seconds(0.02)..seconds(0.03), loss: 0.25, duplication: 0.3 };
    let (mut arena, calls) = garage(Options { clients, ..Options::default() });
    let (ada, mut number) = (arena.join("ada"), 0);
    arena.direct(generated(1), |me| {
        (*me.body.0 = Angle(me.cx.tick().0 as f32 * 0.08).direction() * 9.0, true).1
    });
    ada.each_tick(move |client, _| {
        client.send_input(&circling(client, 9.0, 0.6))?;
        if number < 300 {
            client.call_open(generated(1), &Knock(number))?;
            client.call_open(generated(1), &Tap(1000 + number))?;
            number += 1;
        }
        Ok(())
    });
    arena.wait(13.0);
    let (knocks, mut taps): (Vec<_>, Vec<_>) =
        calls.read().into_iter().map(|call| call.2).partition(|number| *number < 1000);
    assert_eq!(knocks, Vec::from_iter(0..300));
    taps.sort_unstable();
    assert!(taps.windows(2).all(|pair| pair[0] < pair[1]) && (190..260).contains(&taps.len()), "{taps:?}");
    assert!(arena.handoffs().0 > 20);
}

#[test]
fn control_can_be_given_of_what_no_gateway_has_in_view_and_outlasts_a_resume() {
    let (mut arena, _) = garage(Options::default());
    let ada = arena.join("ada");
    arena.act(generated(1), |me| me.body.0.x = 900.0);
    arena.wait(3.0);
    assert!(!arena.sees(&ada, generated(1)));
    give(&mut arena, &ada);

    let old = arena.gateways()[0];
    arena.add_gateway();
    arena.crash(old);
    arena.wait(5.0);
    assert!(arena.bot_report().resumes == 1 && driven(arena.client(&ada)).is_some());
    arena.act(generated(1), |me| me.driver.0 = None);
    arena.wait(3.0);
    assert!(!arena.sees(&ada, generated(1)));
    arena.finish();
}

#[test]
fn drivers_who_take_turns_cannot_add_up_their_allowances() {
    let (mut arena, _) = garage(Options::default());
    let players = ["ada", "bob"].map(|name| arena.join(name));
    let ids = players.each_ref().map(|player| player.id);
    for player in &players {
        player.each_tick(|client, _| {
            let Some(wagon) = driven(client) else { return Ok(()) };
            let room = 8_usize.saturating_sub(client.unapplied_inputs());
            (0..room).try_for_each(|_| client.send_input_to(wagon, &EAST).map(drop))
        });
    }
    arena.direct(generated(1), move |me| (me.driver.0 = Some(ids[me.cx.tick().0 as usize / 12 % 2]), true).1);
    arena.wait(20.0);
    let steps = (arena.get::<Body>(generated(1)).0.x - 9.0) / 0.5;
    assert!((400.0..=640.0).contains(&steps), "{steps} steps in 600 ticks");
}

#[test]
fn a_stream_of_rpcs_does_not_keep_an_avatar_from_its_handoff() {
    let (mut arena, calls) = garage(Options::default());
    let (ada, mut number) = (arena.join("ada"), 0);
    let zone = arena.zone(arena.zones[0]).unwrap();
    arena.set_store_delay(zone, Some(seconds(0.04)..seconds(0.05)));
    ada.each_tick(move |client, _| {
        number += 1;
        client.call_open(generated(1), &Knock(number))
    });
    arena.wait(1.0);
    arena.act(ada.id, |me| me.body.0.x = 10.0);
    arena.wait(2.0);
    let knocks: Vec<_> = calls.read().into_iter().map(|call| call.2).collect();
    assert_eq!(arena.owner(ada.id), 1);
    assert!(knocks.len() > 80 && knocks.iter().copied().eq(1..=knocks.len() as u32), "{knocks:?}");
}

#[test]
fn a_controller_hears_its_entity_whatever_the_groups() {
    let (mut arena, _) = garage(Options::default());
    let players = ["ada", "bob"].map(|name| arena.join(name));
    give(&mut arena, &players[0]);
    arena.act(generated(1), |me| (*me.groups, me.body.0.x) = (Groups::none(), -5.0));
    arena.wait(1.0);
    arena.act(generated(1), |me| me.cx.announce(20.0, Word(1)));
    arena.wait(0.5);
    assert_eq!(players.map(|it| it.strings().words.clone()), [vec![1], vec![]]);
}
