//! An order that a crash undoes is not run again if another entity may already have acted on it.

use crate::ground::*;
use crate::stage::*;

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

fn concert(seed: u64) -> (Stage, EntityId) {
    let singers = Log::default();
    let (for_tips, for_waves) = (singers.clone(), singers.clone());
    let mut stage = Stage::with(seeded(seed), |game| {
        game.kind::<Singer>();
        game.on_rpc::<Tip, ()>(move |cx, _, ()| cx.send(for_tips.read()[0], Applause));
        game.on_input::<Wave, ()>(move |cx, _, ()| cx.send(for_waves.read()[0], Applause));
        game.on::<Applause, &mut Fame>(|_, _, mut fame| fame.0 += 1);
    });
    let log = singers.clone();
    stage.act(resident(2), move |me| log.push(me.cx.spawn(Singer(middle(2), Fame(0)))));
    (stage, singers.read()[0])
}

#[test]
fn an_order_whose_message_was_committed_elsewhere_has_that_effect_once() {
    for is_rpc in [true, false] {
        let (mut stage, singer) = concert(0);
        let ((ada, _), home) = (stage.join("ada"), stage.nodes[0]);
        let fame = |stage: &Stage| stage.find(singer).unwrap().get::<Fame>().unwrap().0;
        // The zone can neither store the order, nor tell the client that it ran.
        let gateway = stage.gateways()[0];
        stage.cut(home, Node::STORE);
        stage.cut(home, gateway);
        stage
            .with_client(
                ada,
                |client| if is_rpc { client.call(&Tip) } else { client.send_input(&Wave).map(drop) },
            )
            .unwrap();
        stage.until(|stage| fame(stage) == 1);
        stage.next_commit(2);
        stage.power_off(home);
        stage.until(|stage| !stage.is_alive(0));
        stage.finish();
        assert_eq!(fame(&stage), 1);
        assert_eq!(
            stage.skipped(ada).iter().filter(|skipped| skipped.is::<Tip>()).count(),
            usize::from(is_rpc)
        );
    }
}

#[test]
fn an_rpc_that_is_called_after_the_recovery_runs() {
    let (mut stage, singer) = concert(1);
    let ((ada, avatar), home) = (stage.join("ada"), stage.nodes[0]);
    stage.crash(home);
    stage.until(|stage| stage.runs_in(avatar, 1) || stage.runs_in(avatar, 2));
    stage.run_for(seconds(0.3));
    stage.with_client(ada, |client| client.call(&Tip)).unwrap();
    stage.finish();
    assert_eq!((stage.find(singer).unwrap().get::<Fame>().unwrap().0, stage.skipped(ada).len()), (1, 0));
}
