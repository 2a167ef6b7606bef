//! A stored world passes to later versions of its game whole, or the later version is refused.

mod versions;

use crate::fixtures::balls::{BotId, Cluster, Game, Recipient, assert_sound, entity, seconds, seeded, start};
use std::sync::Arc;
use versions::*;
use worldmesh_client::Error;
use worldmesh_game::api::Rules;
use worldmesh_model::prelude::*;
use worldmesh_sim::storm_with_patch;

fn join(cluster: &mut Cluster, account: &str) -> (BotId, EntityId) {
    let bot = cluster.add_bot(account, ());
    assert!(cluster.run_until(seconds(5.0), |cluster| cluster.client(bot).avatar().is_some()));
    cluster.run_for(seconds(0.5));
    (bot, cluster.client(bot).avatar().unwrap().id())
}

/// A world of version 1, in which bot-1 is parked with a coin, some silver and an advert waiting, and bot-0 plays.
fn lived_in() -> (Cluster, BotId) {
    let mut cluster = start(rules(v1::build), 3, seeded(0));
    let [(sender, _), (away, _)] = ["bot-0", "bot-1"].map(|account| join(&mut cluster, account));
    cluster.disconnect(away);
    cluster.run_for(seconds(1.0));
    cluster.with_client(sender, |client| client.call(&Tip(1)).unwrap());
    cluster.send_from_outside("silver", Recipient::account("bot-1"), v1::Silver(2)).unwrap();
    cluster.send_from_outside("advert", Recipient::account("bot-1"), v1::Advert).unwrap();
    cluster.run_for(seconds(1.0));
    assert_eq!(cluster.audit().mail, 3);
    (cluster, sender)
}

/// Stops the zones, and starts two of another build. The orchestrator and the gateway run on.
fn replace(cluster: &mut Cluster, rules: Arc<Rules>) {
    for zone in cluster.ready_zones() {
        cluster.stop_zone(zone);
    }
    cluster.heal();
    cluster.deploy(rules);
    cluster.add_zones(2);
    cluster.run_for(seconds(3.0));
}

fn refusals(cluster: &Cluster) -> Vec<String> {
    cluster.exits().into_iter().filter_map(Result::err).collect()
}

#[test]
fn rows_and_waiting_mail_come_through_with_fields_added_removed_widened_and_migrated() {
    let (mut cluster, old_client) = lived_in();
    replace(&mut cluster, rules(v2::build));
    assert!(
        matches!(cluster.failure(old_client), Some(Error::Mismatch(cause)) if cause.contains("version is 1 here and 2"))
    );

    let [sender, receiver] = ["bot-0", "bot-1"].map(|account| join(&mut cluster, account).1);
    let state = |id| (entity(&cluster, id).get(), entity(&cluster, id).get());
    assert_eq!(state(sender), (Some(v2::Wallet { title: 3, money: 499 }), Some(v2::Gems(70))));
    assert_eq!(state(receiver), (Some(v2::Wallet { title: 3, money: 501 }), Some(v2::Gems(90))));
    let audit = cluster.settle();
    assert_eq!((audit.entities, audit.mail, audit.dead_letters, audit.quarantined), (2, 0, 0, 0));
    assert_sound(&cluster);
}

#[test]
fn an_avatar_that_was_parked_for_two_patches_goes_through_both() {
    for skips_version_2 in [false, true] {
        let (mut cluster, _) = lived_in();
        if !skips_version_2 {
            replace(&mut cluster, rules(v2::build));
        }
        replace(&mut cluster, rules(v3::build));
        assert_eq!(refusals(&cluster), [""; 0]);
        let id = join(&mut cluster, "bot-1").1;
        let avatar = entity(&cluster, id);
        assert_eq!(
            (avatar.get(), avatar.get()),
            (Some(v2::Wallet { title: 3, money: 501 }), Some(v3::Shards(9000)))
        );
    }
}

#[test]
fn the_next_version_can_audit_a_world_before_it_patches_it() {
    let (mut cluster, _) = lived_in();
    cluster.deploy(rules(v2::build));
    let audit = cluster.audit();
    assert_eq!((audit.mismatch, audit.sums.get("gems"), audit.sums.get("coins")), (None, 160, 1000));
}

#[test]
fn a_version_that_would_lose_data_is_refused_by_name_and_changes_nothing() {
    let (mut cluster, _) = lived_in();
    replace(&mut cluster, rules(v2::bare));
    let causes = refusals(&cluster);
    for name in ["Purse.silver", "Purse.motto", "Post.stamp", "Silver", "Advert", "Weed"] {
        assert!(
            causes.len() == 2 && causes[0].contains(&format!("game.retire(2, {name:?})")),
            "{name}: {causes:?}"
        );
    }
    replace(&mut cluster, rules(v1::build));
    let id = join(&mut cluster, "bot-1").1;
    let purse: v1::Purse = entity(&cluster, id).get().unwrap();
    assert_eq!((purse.coins, purse.silver, &*purse.motto), (COINS + 1, SILVER + 2, "hi"));
}

#[test]
fn a_patched_world_refuses_the_version_before_and_one_that_has_forgotten_it() {
    type Build = fn(&mut Game);
    let builds: [(Build, &str); 3] = [
        (v1::build, "it is version 1, and the world has been patched to version 2"),
        (v2::bare, "Purse.silver is no longer stored"),
        (v3::forgetful, "the migration from component 2 to component 3 at version 2 is gone"),
    ];
    for (build, cause) in builds {
        let (mut cluster, _) = lived_in();
        replace(&mut cluster, rules(v2::build));
        replace(&mut cluster, rules(build));
        assert!(
            matches!(&refusals(&cluster)[..], [first, _] if first.contains(cause)),
            "{:?}",
            refusals(&cluster)
        );
    }
}

#[test]
fn a_later_version_is_refused_while_the_earlier_one_runs_and_nobody_notices() {
    let (mut cluster, bot) = lived_in();
    cluster.deploy(rules(v2::build));
    cluster.add_zones(1);
    cluster.run_for(seconds(11.0));
    assert!(matches!(&refusals(&cluster)[..], [cause] if cause.contains("zones of version 1 are running")));
    assert_eq!((cluster.failure(bot), cluster.ready_zones().len()), (None, 3));
    assert_sound(&cluster);
}

#[test]
fn a_zone_that_registers_just_after_a_patch_never_runs() {
    let mut raced = 0;
    for seed in 0..8 {
        let mut cluster = start(rules(v1::build), 1, seeded(seed));
        cluster.stop_zone(cluster.ready_zones()[0]);
        cluster.run_for(seconds(1.0));
        cluster.add_zones(1);
        cluster.set_store_delay(cluster.zones()[0], Some(seconds(0.05)..seconds(0.1)));
        cluster.run_for(seconds(0.02));
        cluster.deploy(rules(v2::build));
        cluster.add_zones(1);
        cluster.run_for(seconds(3.0));
        raced += refusals(&cluster).iter().filter(|cause| cause.contains("as this zone started")).count();
        assert_eq!(cluster.ready_zones().len(), 1);
        assert_sound(&cluster);
    }
    assert_eq!(raced, 8);
}

#[test]
fn a_hook_that_panics_quarantines_the_row_as_it_was() {
    let (mut cluster, _) = lived_in();
    let faulty = |game: &mut Game| {
        v2::build(game);
        game.migrate::<v2::OldPurse, v2::Wallet>(2, |_, _| panic!("not yet"));
    };
    replace(&mut cluster, rules(faulty));
    cluster.deploy(rules(|game| {
        v2::build(game);
        game.migrate::<v2::OldPurse, v2::Wallet>(2, |_, _| {});
    }));
    let audit = cluster.audit();
    assert!(
        matches!(&audit.quarantine[..], [cause] if cause.contains("OldPurse to version 2") && cause.contains("not yet")),
        "{audit:?}"
    );
    assert_eq!((audit.violations, audit.sums.get("gems")), (0, 160));
}

#[test]
fn a_build_with_the_same_schema_rolls_out_with_nobody_disconnected() {
    let mut cluster = start(rules(v1::build), 3, seeded(1));
    for number in 0..6 {
        cluster.add_bot(&format!("bot-{number}"), Tipper(Rng::new(number)));
    }
    cluster.run_for(seconds(2.0));
    cluster.deploy(rules(|game| {
        v1::build(game);
        game.on_rpc::<Tip, &mut v1::Purse>(|_, _, mut purse| purse.motto = Text::truncated("new"));
    }));
    for old in cluster.zones() {
        cluster.add_zones(1);
        cluster.run_for(seconds(1.0));
        cluster.terminate(old);
        cluster.run_for(seconds(4.0));
    }
    cluster.settle();
    let report = cluster.bot_report();
    let purses = crate::fixtures::balls::all::<v1::Purse>(&cluster);
    assert_eq!(
        (report.disconnects, report.blackouts, report.inputs_lost, cluster.exits()),
        (0, 0, 0, vec![Ok(()); 3])
    );
    assert_eq!(purses.iter().map(|(_, purse)| &*purse.motto).collect::<Vec<_>>(), ["new"; 6]);
    assert_sound(&cluster);
}

#[test]
fn a_patch_in_a_storm_breaks_no_promise() {
    let old = rules(v1::build);
    let new = rules(v2::build);
    let bot = |number: u32| Tipper(Rng::new(number.into()));
    for seed in crate::fixtures::seeds::seeds(10) {
        let outcome = storm_with_patch((&old, bot), (&new, bot), seed);
        outcome.assert_sound();
        let sums = &outcome.audit.sums;
        let players = outcome.audit.entities;
        assert_eq!(
            [sums.get("coins"), sums.get("gems")],
            [500, 70].map(|each| each * i128::from(players)),
            "seed {seed}"
        );
    }
}
