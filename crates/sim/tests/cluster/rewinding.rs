//! A shot hits what its shooter saw, on any zone.

use crate::fixtures::balls::{Cell, Game, Options, Phase, SpaceId, assert_sound, generated};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Shoot(#[net(bits = 20)] Angle);

const TARGET_RADIUS_M: f64 = 0.1;

/// For each shot: whether it hit, and whether it would have without a rewind.
type Shots = Log<[bool; 2]>;

/// A target runs to and fro along z at 9 m/s, 6 m east of the border.
fn range(game: &mut Game, shots: &Shots) {
    game.settings().rewind_s = 0.4;
    game.generate(|world| _ = world.spawn(wagon(6.0, 0.0)));
    game.system::<(&mut Body, &Controller)>(Phase::Act, |cx, (mut body, _)| {
        body.0.z = 0.3 * (cx.tick().0 % 120).abs_diff(60) as f64 - 9.0;
    });
    let shots = shots.clone();
    game.on_rpc::<Shoot, &Body>(move |cx, Shoot(aim), body| {
        shots.push([cx.seen(), cx.tick().into()].map(|moment| {
            let hit = cx.rewind(moment).raycast(*body.0, aim.direction(), |_| Some(TARGET_RADIUS_M));
            hit.is_some_and(|hit| hit.entity.id() == generated(1))
        }));
    });
}

/// A player walks round a circle that spans all four zones, and shoots in every tick at what its scene shows.
fn hit_rates(zones: usize, options: Options) -> ([f64; 2], u64) {
    let shots = Shots::default();
    let mut sim = NetcodeSim::new(zones, options, |game| range(game, &shots));
    let ada = sim.join("ada");
    ada.each_tick(|client, _| client.send_input(&circling(client, 4.5, 0.1)).map(drop));
    sim.wait(6.0);
    ada.each_tick(|client, scene| {
        client.send_input(&circling(client, 4.5, 0.1))?;
        let from = client.predicted::<Body>(client.avatar().unwrap().controlled().unwrap()).unwrap().0;
        let way = scene.get(generated(1)).unwrap().position() - *from;
        client.call(&Shoot(Angle::towards(way.x, way.z)))
    });
    sim.wait(40.0);
    assert_sound(&sim);
    let shots = shots.read();
    assert!(shots.len() > 1100);
    (
        [0, 1].map(|way| shots.iter().filter(|shot| shot[way]).count() as f64 / shots.len() as f64),
        sim.handoffs().0,
    )
}

#[test]
fn shots_at_a_moving_target_hit_as_often_across_borders_as_within_one_zone() {
    for (loss, least) in [(0.0, 1.0), (0.1, 0.97)] {
        let ([within, unaided], _) = hit_rates(1, far_clients(0, loss));
        let ([across, _], handoffs) = hit_rates(4, far_clients(0, loss));
        println!(
            "with {loss} loss: {within:.4} within, {across:.4} across {handoffs} handoffs, {unaided:.4} unaided"
        );
        assert!(within >= least && across >= least && (within - across).abs() <= 1.0 - least);
        assert!(unaided < 0.2 && handoffs > 20);
    }
}

#[test]
fn a_shooter_that_has_just_come_to_an_empty_zone_has_the_past_there() {
    let known = Log::default();
    let mut sim = NetcodeSim::new(2, Options::default(), |game| {
        game.settings().rewind_s = 0.4;
        game.generate(|world| _ = world.spawn(wagon(-3.0, 10.0)));
    });
    let ada = sim.join("ada");
    let log = known.clone();
    sim.wait(4.0);
    sim.script(ada.id, move |me| {
        me.body.0.x = 10.0;
        log.push(me.cx.rewind(Tick(0).into()).get(generated(1)).is_some());
        true
    });
    sim.wait(2.0);
    assert!(sim.owner(ada.id) == 1 && !known.read().contains(&false), "{:?}", known.read());
}

#[test]
fn a_rewind_is_clamped_leaves_out_what_was_not_there_and_does_not_blend_a_teleport() {
    let mut sim = NetcodeSim::new(2, Options::default(), |game| {
        game.settings().rewind_s = 0.2;
        game.generate(|world| {
            for x in [-3.0, 3.0] {
                world.spawn(wagon(x, 10.0));
            }
        });
    });
    sim.script(generated(2), |me| {
        me.body.0.y = (me.cx.tick().0 % 8) as f64;
        if me.cx.tick().0.is_multiple_of(8) {
            me.body.2.flag();
        }
        if me.cx.tick().0 % 8 == 5 {
            me.cx.spawn(Beacon { 0: at(3.0, 12.0), ..Beacon::default() });
        }
        true
    });
    sim.wait(1.0);
    let found = Log::default();
    let log = found.clone();
    sim.script(generated(1), move |me| {
        let tick = me.cx.tick().0 as f64;
        for back in [1000.0, 4.75, 2.5, -1000.0].into_iter().filter(|_| tick % 8.0 == 2.0) {
            let then = me.cx.rewind(Moment::from_ticks(tick - back));
            let newer = me.cx.near(20.0).len() - then.entities().len();
            log.push((
                tick as u64 - then.moment().tick().0,
                then.get(generated(2)).unwrap().position().y,
                newer,
            ));
        }
        log.read().is_empty()
    });
    sim.wait(1.0);
    assert_eq!(found.read(), [(7, 3.0, 1), (5, 5.25, 0), (3, 7.0, 0), (1, 1.0, 0)]);
}

#[test]
fn a_rewind_with_no_past_kept_undoes_its_call() {
    let mut sim = NetcodeSim::new(1, Options::default(), |game| {
        game.generate(|world| _ = world.spawn(wagon(0.0, 0.0)))
    });
    sim.act(generated(1), |me| me.sheet.open = 1 + me.cx.rewind(me.cx.seen()).entities().len() as u32);
    assert_eq!(sim.get::<Sheet>(generated(1)).open, 0);
}

#[test]
fn a_player_who_crosses_a_cell_in_less_than_the_rewind_is_still_handed_off() {
    let mut sim = NetcodeSim::new(2, Options::default(), |game| game.settings().rewind_s = 2.0);
    let ada = sim.join("ada");
    let east = sim.zones[1];
    for x in 3..20 {
        sim.pin(Cell { space: SpaceId::OPEN, x, z: 0 }, east).unwrap();
    }
    ada.each_tick(|client, _| client.send_input(&Walk(Angle(0.0), 1.0)).map(drop));
    sim.wait(4.0);
    assert_eq!(sim.owner(ada.id), 1);
}
