//! Counters on the client's wire that wrap. The replication crate's tests have those of the snapshot's header.

use crate::fixtures::balls::{generated, seconds};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Look(u64, f32);

/// After this many ticks, the moment that an action carries starts again.
const SEEN_WRAPS: u64 = 4096;

#[test]
fn the_moment_that_a_player_saw_arrives_exactly_while_its_short_form_wraps() {
    let looks = Log::default();
    let log = looks.clone();
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.1), |game| {
        game.settings().rewind_s = 1.0;
        game.on_rpc::<Look, ()>(move |cx, Look(tick, fraction), ()| {
            log.push((cx.tick().0, (tick, fraction), (cx.seen().tick().0, cx.seen().fraction())));
        });
    });
    assert!(sim.run_until(seconds(200.0), |cluster| cluster.status().tick >= SEEN_WRAPS - 90));
    let ada = sim.join("ada");
    ada.each_tick(|client, scene| client.call(&Look(scene.moment().tick().0, scene.moment().fraction())));
    sim.wait(4.0);

    let looks = looks.read();
    assert!(looks.iter().all(|(_, saw, arrived)| saw == arrived), "{looks:?}");
    assert!(looks.iter().any(|(now, saw, _)| saw.0 < SEEN_WRAPS && *now > SEEN_WRAPS));
    assert!(looks.iter().any(|(_, saw, _)| saw.0 > SEEN_WRAPS));
}

#[test]
fn no_teleport_slides_while_their_count_wraps() {
    let mut sim = NetcodeSim::new(1, far_clients(0, 0.1), |game| {
        game.generate(|world| {
            let mut wagon = wagon(-12.0, 5.0);
            for _ in 0..250 {
                wagon.0.2.flag();
            }
            world.spawn(wagon);
        });
    });
    let frames = sim.join("ada").record(HALT, |scene| Some(scene.get(generated(1))?.position().z));
    for jump in 1..=12 {
        sim.wait(0.3);
        sim.act(generated(1), move |me| {
            me.body.0.z = f64::from(5 + jump);
            me.body.2.flag();
        });
    }
    sim.wait(1.0);
    let mut frames = frames.read();
    frames.dedup();
    assert_eq!(frames, Vec::from_iter((5..=17).map(f64::from)));
}
