//! An action that a crash undoes is not run again if another entity may already have acted on it.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;

#[derive(Rpc, Clone, Copy)]
#[net(id = 2)]
struct Tip;

#[derive(Input, Clone, Copy)]
#[net(id = 2)]
struct Wave;

#[derive(Message, Clone, Copy)]
#[net(id = 2)]
struct Applause;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 10, durable)]
struct Fame(u32);

#[derive(Kind, Default)]
#[net(id = 10)]
struct Singer(Place, Fame);

fn with_singer(seed: u64) -> (ThreeZones, EntityId) {
    let singers = Log::default();
    let for_tips = singers.clone();
    let for_waves = singers.clone();
    let mut sim = ThreeZones::with(seeded(seed), |game| {
        game.kind::<Singer>();
        game.on_rpc::<Tip, ()>(move |cx, _, ()| cx.send(for_tips.read()[0], Applause));
        game.on_input::<Wave, ()>(move |cx, _, ()| cx.send(for_waves.read()[0], Applause));
        game.on::<Applause, &mut Fame>(|_, _, mut fame| fame.0 += 1);
    });
    let log = singers.clone();
    sim.act(resident(2), move |me| log.push(me.cx.spawn(Singer(middle(2), Fame(0)))));
    (sim, singers.read()[0])
}

#[test]
fn an_action_whose_message_was_committed_elsewhere_has_that_effect_once() {
    for is_rpc in [true, false] {
        let (mut sim, singer) = with_singer(0);
        let (ada, _) = sim.join("ada");
        let home = sim.nodes[0];
        let fame = |sim: &ThreeZones| sim.find(singer).unwrap().get::<Fame>().unwrap().0;
        // The zone can neither store the action, nor tell the client that it ran.
        let gateway = sim.gateways()[0];
        sim.cut(home, Node::STORE);
        sim.cut(home, gateway);
        sim.with_client(
            ada,
            |client| if is_rpc { client.call(&Tip) } else { client.send_input(&Wave).map(drop) },
        )
        .unwrap();
        sim.until(|sim| fame(sim) == 1);
        sim.next_commit(2);
        sim.power_off(home);
        sim.until(|sim| !sim.is_alive(0));
        sim.finish();
        assert_eq!(fame(&sim), 1);
        assert_eq!(
            sim.skipped(ada).iter().filter(|skipped| skipped.is::<Tip>()).count(),
            usize::from(is_rpc)
        );
    }
}

#[test]
fn an_rpc_that_is_called_after_the_recovery_runs() {
    let (mut sim, singer) = with_singer(1);
    let (ada, avatar) = sim.join("ada");
    let home = sim.nodes[0];
    sim.crash(home);
    sim.until(|sim| sim.runs_in(avatar, 1) || sim.runs_in(avatar, 2));
    sim.run_for(seconds(0.3));
    sim.with_client(ada, |client| client.call(&Tip)).unwrap();
    sim.finish();
    assert_eq!((sim.find(singer).unwrap().get::<Fame>().unwrap().0, sim.skipped(ada).len()), (1, 0));
}
