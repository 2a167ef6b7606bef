//! An entity that the game cannot run is set aside with its cause, and the world goes on.

use crate::ground::*;
use crate::stage::*;
use worldmesh_client::{Close, Error};
use worldmesh_store::{Commit, Reply, Request, Row, Store, Write};

#[derive(Kind, Default)]
#[net(id = 10)]
struct Vault(Place, Purse);

/// A stage on which `bug` adds code that panics while the switch is on, as it is at first.
fn buggy(bug: impl FnOnce(&mut Game, Switch)) -> (Stage, Switch) {
    let broken = Switch::default();
    broken.set(true);
    (Stage::with(seeded(0), |game| bug(game, broken.clone())), broken)
}

/// Checks that this entity alone is in quarantine, for `cause`, and that it took no zone with it.
#[track_caller]
fn assert_quarantined(stage: &mut Stage, id: EntityId, cause: &str) {
    stage.run_for(seconds(0.5));
    let audit = stage.audit();
    assert!(matches!(&audit.quarantine[..], [line] if line.contains(cause)), "{:?}", audit.quarantine);
    assert!(stage.row(id).quarantine.is_some() && stage.find(id).is_none());
    assert_eq!((stage.ready_zones().len(), stage.exits()), (3, vec![]));
}

#[track_caller]
fn release(stage: &mut Stage, id: Option<EntityId>, expected: u64) {
    assert_eq!(stage.store().execute(&Request::Release(id)), Ok(Reply::Released(expected)));
}

fn keyed_row(stage: &mut Stage) -> EntityId {
    stage.until(|stage| stage.store().rows().any(|stored| stored.key.is_some()));
    stage.store().rows().find(|stored| stored.key.is_some()).unwrap().row.id
}

#[test]
fn a_panic_in_a_system_undoes_that_call_and_sets_only_its_entity_aside() {
    let mut stage = Stage::new(0);
    stage.act(traveller(), |me| me.place.0.y = 5.0);
    stage.cue(resident(0), |me| me.pay(resident(1), 1));
    stage.act(traveller(), |me| {
        me.place.0.y = 6.0;
        me.pay(resident(1), 30);
        panic!("tripped");
    });
    assert_quarantined(&mut stage, traveller(), "it panicked: tripped");
    // Mail wakes a parked entity, but not this one.
    stage.act(resident(2), |me| me.pay(traveller(), 2));
    assert_quarantined(&mut stage, traveller(), "tripped");
    assert_eq!((stage.notes.paid.read(), stage.audit().mail), (vec![1], 1));

    release(&mut stage, Some(resident(0)), 0);
    release(&mut stage, Some(traveller()), 1);
    assert_eq!(stage.finish().quarantined, 0);
    assert_eq!(entity(&stage, traveller()).get::<Place>().unwrap().0.y, 5.0);
    assert_eq!(stage.purse(traveller()), COINS + 2);
}

#[test]
fn mail_that_its_handler_panics_on_waits_for_the_release_with_all_that_follows_it() {
    let (mut stage, broken) = buggy(|game, broken| {
        game.on::<Pay, &mut Purse>(move |_, Pay(amount), mut purse| {
            purse.0 += amount;
            assert!(amount != 2 || !broken.is_on(), "two is too many");
        })
    });
    stage.act(traveller(), |me| [1, 2, 4].into_iter().for_each(|amount| me.pay(resident(2), amount)));
    assert_quarantined(&mut stage, resident(2), "two is too many");
    assert_eq!(stage.audit().mail, 2);

    // Without a fix it only goes back in.
    release(&mut stage, None, 1);
    assert_quarantined(&mut stage, resident(2), "two is too many");
    broken.set(false);
    release(&mut stage, None, 1);
    assert_eq!((stage.finish().mail, stage.purse(resident(2))), (0, COINS + 7));
}

#[test]
fn an_entity_that_panics_before_its_spawn_is_committed_is_kept_with_what_it_was_given() {
    let (mut stage, broken) = buggy(|game, broken| {
        game.kind::<Vault>();
        game.system::<&Purse>(Phase::Act, move |_, purse| {
            assert!(purse.0 != 30 || !broken.is_on(), "stillborn")
        });
    });
    // While the zone waits for one answer, the spawn and the panic pile up for its next commit.
    let zone = stage.nodes[0];
    stage.set_store_delay(zone, Some(seconds(0.2)..seconds(0.2)));
    let last = stage.next_commit(0);
    stage.act(traveller(), |me| {
        me.purse.0 -= 30;
        me.cx.spawn(Vault(middle(0), Purse(30)));
    });
    stage.run_for(seconds(0.1));
    let newborn = EntityId::new(stage.ids[0], 1);
    assert!(stage.commits(0) == last && stage.find(newborn).is_none());
    stage.until(|stage| stage.store().row(newborn).is_some());
    assert_eq!(stage.audit().sums.get("coins"), (4 * COINS).into());
    stage.heal();
    assert_quarantined(&mut stage, newborn, "stillborn");

    broken.set(false);
    release(&mut stage, Some(newborn), 1);
    stage.finish();
    assert_eq!(stage.purse(newborn), 30);
}

/// Checks that `bot` is closed for its avatar's quarantine, as is a new login, until the release.
#[track_caller]
fn assert_locked_out_until_release(stage: &mut Stage, bot: BotId, avatar: EntityId) {
    let refusal = Some(&Error::Closed(Close::Quarantined));
    let again = stage.knock("ada");
    stage.run_for(seconds(0.5));
    assert_eq!(stage.failure(again), refusal);
    assert!(stage.run_until(seconds(20.0), |cluster| cluster.failure(bot) == refusal));

    release(stage, Some(avatar), 1);
    stage.run_for(seconds(0.3));
    assert!(stage.row(avatar).parked, "it has no player yet");
    assert_eq!(stage.join("ada").1, avatar);
    stage.finish();
}

#[test]
fn the_player_of_an_avatar_that_panicked_is_told_and_refused_until_its_release() {
    let mut stage = Stage::new(0);
    let (ada, avatar) = stage.join("ada");
    stage.act(traveller(), move |me| me.pay(avatar, 30));
    stage.until(|stage| stage.purse(avatar) == 30);
    stage.act(avatar, |_| panic!("tripped"));
    assert_quarantined(&mut stage, avatar, "tripped");
    let told = |cluster: &Cluster| cluster.failure(ada) == Some(&Error::Closed(Close::Quarantined));
    assert!(stage.run_until(seconds(1.0), told));
    assert_locked_out_until_release(&mut stage, ada, avatar);
    assert_eq!(stage.purse(avatar), 30);
}

#[test]
fn a_panic_in_the_first_login_hook_costs_only_that_account() {
    let (mut stage, broken) = buggy(|game, broken| {
        game.avatar(move |login| {
            assert!(login.account != "ada" || !broken.is_on(), "no room at the inn");
            Walker(middle(0), Digest(0), Purse(0))
        })
    });
    let ada = stage.knock("ada");
    let avatar = keyed_row(&mut stage);
    stage.join("bob");
    assert_quarantined(&mut stage, avatar, "no room at the inn");
    broken.set(false);
    assert_locked_out_until_release(&mut stage, ada, avatar);
}

#[test]
fn mail_for_a_key_whose_hook_panics_waits_for_the_release() {
    let (mut stage, broken) = buggy(|game, broken| {
        game.keyed(move |_| {
            assert!(!broken.is_on(), "out of vaults");
            Vault(middle(1), Purse(0))
        })
    });
    stage.act(traveller(), |me| me.pay(Recipient::keyed::<Vault>("guild"), 30));
    let guild = keyed_row(&mut stage);
    assert_quarantined(&mut stage, guild, "out of vaults");
    broken.set(false);
    release(&mut stage, None, 1);
    stage.finish();
    assert_eq!(stage.purse(guild), 30);
}

/// Writes a row's state as a zone would that had adopted it and then exited.
fn overwrite(stage: &mut Stage, id: EntityId, state: Vec<u8>) {
    let (row, store) = (stage.row(id).row, stage.store());
    let Ok(Reply::Registered(zone, _, _)) = store.execute(&Request::Register) else { unreachable!() };
    let writes = vec![Write::Update(Row { generation: row.generation.handed_off(), state, ..row })];
    store
        .execute(&Request::Commit(Commit { zone, number: 1, writes, exit: true, ..Commit::default() }))
        .unwrap();
}

#[test]
fn a_row_that_cannot_be_read_is_set_aside_untouched_and_reported() {
    let mut stage = Stage::new(0);
    let first = stage.ids[0];
    stage.stop_zone(first);
    stage.until(|stage| !stage.is_alive(0));
    let mut state = stage.row(traveller()).row.state;
    state.pop();
    overwrite(&mut stage, traveller(), state.clone());
    stage.until(|stage| stage.row(traveller()).quarantine.is_some() && stage.find(resident(0)).is_some());
    assert_sound(&stage);

    let audit = stage.audit();
    assert!(audit.quarantine[0].contains("its row cannot be read"), "{:?}", audit.quarantine);
    assert!(audit.violations == 1 && audit.problems[0].contains(&traveller().to_string()));
    assert_eq!((stage.row(traveller()).row.state, stage.entities().len()), (state, 3));
}
