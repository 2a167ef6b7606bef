//! Who may steer an entity and call its RPCs, and how control passes.

use crate::fixtures::balls::{ClientLink, Game, Options, generated, seconds};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;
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

fn with_one_wagon(options: Options) -> (NetcodeSim, Calls) {
    let calls = Calls::default();
    let [honks, knocks, taps] = [(); 3].map(|()| calls.clone());
    let sim = NetcodeSim::new(4, options, |game: &mut Game| {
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
    (sim, calls)
}

fn driven(client: &Client) -> Option<Controlled> {
    client.controlled().find_map(|it| it.controlled())
}

#[track_caller]
fn give(sim: &mut NetcodeSim, to: &Player) -> Controlled {
    let id = to.id;
    let bot = to.bot;
    sim.act(generated(1), move |me| me.controller.0 = Some(id));
    sim.until(|cluster| driven(cluster.client(bot)).is_some());
    driven(sim.client(to)).unwrap()
}

#[test]
fn control_passes_with_the_private_fields_and_no_despawn() {
    for loss in [0.0, 0.3] {
        let (mut sim, _) = with_one_wagon(far_clients(1, loss));
        let players = ["ada", "bob"].map(|name| sim.join(name));
        sim.wait(1.0);
        for turn in [0, 1, 0] {
            give(&mut sim, &players[turn]);
            sim.wait(1.5);
            let secrets = players
                .each_ref()
                .map(|it| sim.client(it).entity(generated(1)).unwrap().get::<Sheet>().unwrap().secret);
            assert_eq!(secrets, [[7, 0], [0, 7]][turn]);
        }
        assert!(loss > 0.0 || players.iter().all(|player| player.state().leaves == 0));
        sim.finish();
    }
}

#[test]
fn a_driver_predicts_its_vehicle_over_borders_and_far_from_its_avatar() {
    let (mut sim, _) = with_one_wagon(far_clients(0, 0.1));
    let ada = sim.join("ada");
    let wagon = give(&mut sim, &ada);
    let mut turns = 0.0;
    ada.each_tick(move |client, _| {
        turns += 1.0;
        client.send_input_to(wagon, &Walk(Angle(1.57 + turns * 0.02), 0.9)).map(drop)
    });
    sim.wait(25.0);
    ada.once(move |client| client.send_input_to(wagon, &HALT).map(drop));
    sim.wait(1.0);
    let client = sim.client(&ada);
    assert_eq!((*client.predicted::<Body>(wagon).unwrap(), client.corrections()), (sim.get(wagon.id()), 0));
    assert!(sim.handoffs().0 >= 8 && ada.state().leaves == 0 && sim.get::<Body>(ada.id) == at(-10.0, 10.0));
    sim.finish();
}

#[test]
fn only_the_controller_steers_and_calls_unless_the_rpc_is_open() {
    let (mut sim, calls) = with_one_wagon(Options::default());
    let [ada, bob] = ["ada", "bob"].map(|name| sim.join(name));
    let stale = give(&mut sim, &ada);
    let wagon = give(&mut sim, &bob);
    // A dishonest client can keep its proof, or take another's.
    let stolen = sim.client(&bob).avatar().unwrap().controlled().unwrap();
    ada.once(move |client| {
        for it in [stale, stolen] {
            client.send_input_to(it, &EAST)?;
            client.call_on(it, &Honk(1))?;
        }
        client.call_open(wagon.id(), &Knock(2))
    });
    sim.wait(0.5);
    bob.once(move |client| client.call_on(wagon, &Honk(3)).and_then(|()| client.call(&Honk(4))));
    sim.wait(0.5);

    let mut calls = calls.read();
    calls.sort_by_key(|call| call.2);
    assert_eq!(
        calls,
        [(wagon.id(), Some(ada.id), 2), (wagon.id(), Some(bob.id), 3), (bob.id, Some(bob.id), 4)]
    );
    assert_eq!([wagon.id(), bob.id].map(|id| sim.get::<Body>(id).0.x), [9.0, -10.0]);
    assert_eq!((ada.state().words.clone(), bob.state().words.clone()), (vec![], vec![4, 3]));
    sim.finish();
}

#[test]
fn reliable_rpcs_reach_a_moving_entity_once_and_unreliable_ones_at_most_once() {
    let clients = ClientLink { delay: seconds(0.02)..seconds(0.03), loss: 0.25, duplication: 0.3 };
    let (mut sim, calls) = with_one_wagon(Options { clients, ..Options::default() });
    let ada = sim.join("ada");
    let mut number = 0;
    sim.script(generated(1), |me| {
        *me.body.0 = Angle(me.cx.tick().0 as f32 * 0.08).direction() * 9.0;
        true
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
    sim.wait(13.0);
    let (knocks, mut taps): (Vec<_>, Vec<_>) =
        calls.read().into_iter().map(|call| call.2).partition(|number| *number < 1000);
    assert_eq!(knocks, Vec::from_iter(0..300));
    taps.sort_unstable();
    assert!(taps.windows(2).all(|pair| pair[0] < pair[1]) && (190..260).contains(&taps.len()), "{taps:?}");
    assert!(sim.handoffs().0 > 20);
}

#[test]
fn control_can_be_given_of_what_no_gateway_has_in_view_and_outlasts_a_resume() {
    let (mut sim, _) = with_one_wagon(Options::default());
    let ada = sim.join("ada");
    sim.act(generated(1), |me| me.body.0.x = 900.0);
    sim.wait(3.0);
    assert!(!sim.sees(&ada, generated(1)));
    give(&mut sim, &ada);

    let old = sim.gateways()[0];
    sim.add_gateway();
    sim.crash(old);
    sim.wait(5.0);
    assert!(sim.bot_report().resumes == 1 && driven(sim.client(&ada)).is_some());
    sim.act(generated(1), |me| me.controller.0 = None);
    sim.wait(3.0);
    assert!(!sim.sees(&ada, generated(1)));
    sim.finish();
}

#[test]
fn drivers_who_take_turns_cannot_add_up_their_allowances() {
    let (mut sim, _) = with_one_wagon(Options::default());
    let players = ["ada", "bob"].map(|name| sim.join(name));
    let ids = players.each_ref().map(|player| player.id);
    for player in &players {
        player.each_tick(|client, _| {
            let Some(wagon) = driven(client) else { return Ok(()) };
            let room = 8_usize.saturating_sub(client.unapplied_inputs());
            for _ in 0..room {
                client.send_input_to(wagon, &EAST)?;
            }
            Ok(())
        });
    }
    sim.script(generated(1), move |me| {
        me.controller.0 = Some(ids[me.cx.tick().0 as usize / 12 % 2]);
        true
    });
    sim.wait(20.0);
    let steps = (sim.get::<Body>(generated(1)).0.x - 9.0) / 0.5;
    assert!((400.0..=640.0).contains(&steps), "{steps} steps in 600 ticks");
}

#[test]
fn a_stream_of_rpcs_does_not_keep_an_avatar_from_its_handoff() {
    let (mut sim, calls) = with_one_wagon(Options::default());
    let ada = sim.join("ada");
    let mut number = 0;
    let zone = sim.zone(sim.zones[0]).unwrap();
    sim.set_store_delay(zone, Some(seconds(0.04)..seconds(0.05)));
    ada.each_tick(move |client, _| {
        number += 1;
        client.call_open(generated(1), &Knock(number))
    });
    sim.wait(1.0);
    sim.act(ada.id, |me| me.body.0.x = 10.0);
    sim.wait(2.0);
    let knocks: Vec<_> = calls.read().into_iter().map(|call| call.2).collect();
    assert_eq!(sim.owner(ada.id), 1);
    assert!(knocks.len() > 80 && knocks.iter().copied().eq(1..=knocks.len() as u32), "{knocks:?}");
}

#[test]
fn a_controller_hears_its_entity_whatever_the_groups() {
    let (mut sim, _) = with_one_wagon(Options::default());
    let players = ["ada", "bob"].map(|name| sim.join(name));
    give(&mut sim, &players[0]);
    sim.act(generated(1), |me| {
        *me.groups = Groups::none();
        me.body.0.x = -5.0;
    });
    sim.wait(1.0);
    sim.act(generated(1), |me| me.cx.announce(20.0, Word(1)));
    sim.wait(0.5);
    assert_eq!(players.map(|it| it.state().words.clone()), [vec![1], vec![]]);
}
