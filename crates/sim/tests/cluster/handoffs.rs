//! Handoffs that meet something else on the way: another handoff, a late packet, a logout.

use crate::ground::*;
use crate::stage::*;

#[test]
fn an_rpc_that_reaches_the_old_owner_is_forwarded_and_runs_once() {
    let mut stage = Stage::new(0);
    let (_, avatar) = stage.join("ada");
    // The gateway does not learn where the avatar went, so it goes on writing to the first zone.
    let (gateway, new_owner) = (stage.gateways()[0], stage.nodes[1]);
    stage.cut(new_owner, gateway);
    stage.cut(gateway, new_owner);
    stage.jump(avatar, 1);
    stage.until(|stage| stage.runs_in(avatar, 1));
    stage.talking.set(true);
    stage.run_for(seconds(0.4));
    stage.talking.set(false);
    assert_eq!(stage.notes.said.read().first(), Some(&1));

    stage.finish();
    let Notes { said, plain, .. } = &stage.notes;
    assert_eq!((said.read(), plain.read()), (vec![1, 2], vec![1, 2]));
}

#[test]
fn a_handoff_that_is_sent_again_after_the_next_one_has_no_effect() {
    for (seed, last) in [(0, 2), (1, 0), (2, 2), (3, 0)] {
        let mut stage = Stage::new(seed);
        let ([first, second, _], before) = (stage.nodes, stage.row(traveller()).row.generation);
        // The first zone never hears that its handoff arrived.
        stage.cut(second, first);
        stage.jump(traveller(), 1);
        stage.until(|stage| stage.runs_in(traveller(), 1));
        stage.act(traveller(), |me| me.pay(resident(1), 30));
        stage.jump(traveller(), last);
        stage.run_for(seconds(0.8));
        assert!(!stage.runs_in(traveller(), 1), "seed {seed}");
        stage.break_links(1.0);

        stage.finish();
        assert!(stage.runs_in(traveller(), last), "seed {seed}");
        assert_eq!(stage.row(traveller()).row.generation, before.handed_off().handed_off());
        assert_eq!((stage.purse(traveller()), stage.entities().len()), (70, 4));
    }
}

#[test]
fn an_entity_that_goes_where_nobody_has_been_arrives_whole() {
    let mut stage = Stage::new(0);
    let far = Cell { x: -700, z: 900, ..cell(0) };
    let (last, place) = (stage.ids[2], Place(Position::new(-700.0 * 16.0 + 8.125, 3.0, 900.0 * 16.0 + 7.5)));
    stage.pin(far, last).unwrap();
    stage.act(traveller(), move |me| *me.place = place);
    stage.finish();
    assert!(stage.runs_in(traveller(), 2) && stage.row(traveller()).row.cell == far);
    assert_eq!(entity(&stage, traveller()).get(), Some(place));
}

#[test]
fn a_viewer_who_stands_still_misses_nothing_when_its_cell_changes_owner() {
    for (seed, wait) in moments(3, 1.0 / 30.0) {
        let mut stage = Stage::new(seed);
        let (ada, avatar) = stage.join("ada");
        let second = stage.ids[1];
        stage.run_for(wait);
        stage.pin(cell(0), second).unwrap();
        for step in 1..=12 {
            stage.act(traveller(), move |me| me.place.0.y = step.into());
            let client = stage.client(ada);
            assert!(client.avatar().is_some() && client.entities().count() == 5, "seed {seed}");
        }
        stage.run_for(seconds(0.2));
        assert!(stage.runs_in(avatar, 1) && stage.runs_in(traveller(), 1));
        assert_eq!(stage.client(ada).entity(traveller()).unwrap().position().y, 12.0);
        assert!(stage.notes.jumps.read().is_empty() && stage.bot_report().longest_stall_ms < 150.0);
        stage.finish();
    }
}

#[test]
fn stacks_that_merge_over_borders_keep_their_total() {
    let mut stage = Stage::new(0);
    // The second goes to the first just as the third goes to the second, so the third must get its own back.
    stage.cue(resident(1), |me| {
        me.pay(resident(0), COINS);
        me.cx.despawn();
    });
    stage.act(resident(2), |me| me.pay(resident(1), COINS));
    stage.finish();
    assert_eq!([0, 2].map(|cell| stage.purse(resident(cell))), [2 * COINS, COINS]);
    assert_eq!(stage.notes.bounced.read(), [(COINS, Some(resident(1)))]);
}

#[test]
fn an_avatar_whose_client_leaves_while_it_is_in_transit_is_parked() {
    let mut handoffs = std::collections::BTreeSet::new();
    for (seed, wait) in moments(8, 0.12) {
        let mut stage = Stage::new(seed);
        let (ada, avatar) = stage.join("ada");
        let before = stage.row(avatar).row.generation;
        // It leaves in the third tick from now, so the logout finds it before, in or after its handoff.
        stage.act(avatar, |_| {});
        (0..2).for_each(|_| stage.cue(avatar, |_| {}));
        stage.cue(avatar, |me| *me.place = middle(1));
        stage.run_for(wait);
        stage.disconnect(ada);
        stage.finish();
        let stored = stage.row(avatar);
        assert!(stored.parked && stored.owner.is_none() && stage.find(avatar).is_none(), "seed {seed}");
        handoffs.insert(stored.row.generation.0 - before.0);
    }
    assert_eq!(handoffs, [0, 1].into());
}

#[test]
fn an_avatar_whose_client_vanishes_while_it_is_in_transit_is_parked_in_the_end() {
    let mut stage = Stage::new(0);
    let (ada, avatar) = stage.join("ada");
    stage.jump(avatar, 1);
    stage.abandon(ada);
    stage.run_for(seconds(1.0));
    assert!(stage.runs_in(avatar, 1));
    stage.run_for(seconds(22.0));
    let stored = stage.row(avatar);
    assert!(stored.parked && stored.row.cell == cell(1) && stage.find(avatar).is_none());
    stage.finish();
}
