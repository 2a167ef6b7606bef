//! What players get where much happens in one place.

use crate::arena::*;
use crate::ground::{Options, generated, seconds};

#[test]
fn an_entity_that_wobbles_over_a_corner_is_never_sent_afresh() {
    for (reach_m, handoffs) in [(1.9, 0..=0), (10.0, 5..=10)] {
        let mut arena = Arena::new(4, far_clients(0, 0.0), |game| {
            game.generate(|world| _ = world.spawn(wagon(1.0, 1.0)));
        });
        let ada = arena.join("ada");
        let frames = ada.film(HALT, |scene| Some(scene.get(generated(1)).is_some()));
        arena.direct(generated(1), move |me| {
            let side = if me.cx.tick().0.is_multiple_of(2) { reach_m } else { -reach_m };
            (me.body.0.x, me.body.0.z) = (side, side);
            true
        });
        let before = arena.handoffs().0;
        arena.wait(5.0);
        assert!(handoffs.contains(&(arena.handoffs().0 - before)), "{:?}", arena.handoffs());
        assert!(ada.strings().leaves == 0 && frames.read().len() > 140 && !frames.read().contains(&false));
        // The checker of P5 has watched for a sample that is sent whole again.
        arena.cut_all();
        arena.finish();
    }
}

#[test]
fn hundreds_who_log_in_at_once_in_one_place_each_get_their_avatar_first_and_then_everyone() {
    const PLAYERS: usize = 200;
    let options = Options { check: false, ..Options::default() };
    let mut arena = Arena::new(2, options, |game| game.settings().client_kbit_per_s = 64);
    let puppets = [(); PLAYERS].map(|()| Puppet::default());
    let firsts = puppets.each_ref().map(|puppet| puppet.film(HALT, |scene| Some(scene.entities().count())));
    for (number, puppet) in puppets.iter().enumerate() {
        arena.add_bot(&number.to_string(), puppet.clone());
    }
    let sees_all = |puppet: &Puppet| puppet.strings().scene.entities().count() == PLAYERS;
    assert!(arena.run_until(seconds(10.0), |_| puppets.iter().all(sees_all)));

    // A puppet acts from the moment that it has its avatar.
    assert!(firsts.iter().all(|counts| counts.read()[0] < PLAYERS / 2));
    let report = arena.bot_report();
    assert_eq!((report.connected, report.disconnects, report.violations), (PLAYERS, 0, 0));
    assert!(report.kbit_per_client < 70.0, "{report:?}");
}
