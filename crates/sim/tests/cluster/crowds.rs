//! What players get where much happens in one place.

use crate::fixtures::balls::{Options, generated, seconds};
use crate::fixtures::netcode::*;

#[test]
fn an_entity_that_wobbles_over_a_corner_is_never_sent_afresh() {
    for (reach_m, handoffs) in [(1.9, 0..=0), (10.0, 5..=10)] {
        let mut sim = NetcodeSim::new(4, far_clients(0, 0.0), |game| {
            game.generate(|world| _ = world.spawn(wagon(1.0, 1.0)));
        });
        let ada = sim.join("ada");
        let frames = ada.record(HALT, |scene| Some(scene.get(generated(1)).is_some()));
        sim.script(generated(1), move |me| {
            let side = if me.cx.tick().0.is_multiple_of(2) { reach_m } else { -reach_m };
            me.body.0.x = side;
            me.body.0.z = side;
            true
        });
        let before = sim.handoffs().0;
        sim.wait(5.0);
        assert!(handoffs.contains(&(sim.handoffs().0 - before)), "{:?}", sim.handoffs());
        assert!(ada.state().leaves == 0 && frames.read().len() > 140 && !frames.read().contains(&false));
        // The checker of P5 has watched for a sample that is sent whole again.
        sim.clear_scripts();
        sim.finish();
    }
}

#[test]
fn hundreds_who_log_in_at_once_in_one_place_each_get_their_avatar_first_and_then_everyone() {
    const PLAYERS: usize = 200;
    let options = Options { check: false, ..Options::default() };
    let mut sim = NetcodeSim::new(2, options, |game| game.settings().client_kbit_per_s = 64);
    let bots = [(); PLAYERS].map(|()| ScriptedBot::default());
    let firsts =
        bots.each_ref().map(|scripted| scripted.record(HALT, |scene| Some(scene.entities().count())));
    for (number, scripted) in bots.iter().enumerate() {
        sim.add_bot(&number.to_string(), scripted.clone());
    }
    let sees_all = |scripted: &ScriptedBot| scripted.state().scene.entities().count() == PLAYERS;
    assert!(sim.run_until(seconds(10.0), |_| bots.iter().all(sees_all)));

    // A bot acts from the moment that it has its avatar.
    assert!(firsts.iter().all(|counts| counts.read()[0] < PLAYERS / 2));
    let report = sim.bot_report();
    assert_eq!((report.connected, report.disconnects, report.violations), (PLAYERS, 0, 0));
    assert!(report.kbit_per_client < 70.0, "{report:?}");
}
