//! An entity that the game cannot run is set aside with its cause, and the world goes on.

use crate::fixtures::balls::*;
use crate::fixtures::three_zones::*;
use worldmesh_client::{Close, Error};
use worldmesh_store::{Commit, Reply, Request, Row, Store, Write};

#[derive(Kind, Default)]
#[net(id = 10)]
struct Vault(Place, Purse);

/// Three zones in which `bug` adds code that panics while the switch is on, as it is at first.
fn buggy(bug: impl FnOnce(&mut Game, Switch)) -> (ThreeZones, Switch) {
    let broken = Switch::default();
    broken.set(true);
    (ThreeZones::with(seeded(0), |game| bug(game, broken.clone())), broken)
}

/// Checks that this entity alone is in quarantine, for `cause`, and that it took no zone with it.
#[track_caller]
fn assert_quarantined(sim: &mut ThreeZones, id: EntityId, cause: &str) {
    sim.run_for(seconds(0.5));
    let audit = sim.audit();
    assert!(matches!(&audit.quarantine[..], [line] if line.contains(cause)), "{:?}", audit.quarantine);
    assert!(sim.row(id).quarantine.is_some() && sim.find(id).is_none());
    assert_eq!((sim.ready_zones().len(), sim.exits()), (3, vec![]));
}

#[track_caller]
fn release(sim: &mut ThreeZones, id: Option<EntityId>, expected: u64) {
    assert_eq!(sim.store().execute(&Request::Release(id)), Ok(Reply::Released(expected)));
}

fn keyed_row(sim: &mut ThreeZones) -> EntityId {
    sim.until(|sim| sim.store().rows().any(|stored| stored.key.is_some()));
    sim.store().rows().find(|stored| stored.key.is_some()).unwrap().row.id
}

#[test]
fn a_panic_in_a_system_undoes_that_call_and_quarantines_only_its_entity() {
    let mut sim = ThreeZones::new(0);
    sim.act(traveller(), |me| me.place.0.y = 5.0);
    sim.schedule(resident(0), |me| me.pay(resident(1), 1));
    sim.act(traveller(), |me| {
        me.place.0.y = 6.0;
        me.pay(resident(1), 30);
        panic!("tripped");
    });
    assert_quarantined(&mut sim, traveller(), "it panicked: tripped");
    // Mail wakes a parked entity, but not this one.
    sim.act(resident(2), |me| me.pay(traveller(), 2));
    assert_quarantined(&mut sim, traveller(), "tripped");
    assert_eq!((sim.logs.paid.read(), sim.audit().mail), (vec![1], 1));

    release(&mut sim, Some(resident(0)), 0);
    release(&mut sim, Some(traveller()), 1);
    assert_eq!(sim.finish().quarantined, 0);
    assert_eq!(entity(&sim, traveller()).get::<Place>().unwrap().0.y, 5.0);
    assert_eq!(sim.purse(traveller()), COINS + 2);
}

#[test]
fn mail_that_its_handler_panics_on_waits_for_the_release_with_all_that_follows_it() {
    let (mut sim, broken) = buggy(|game, broken| {
        game.on::<Pay, &mut Purse>(move |_, Pay(amount), mut purse| {
            purse.0 += amount;
            assert!(amount != 2 || !broken.is_on(), "two is too many");
        })
    });
    sim.act(traveller(), |me| {
        for amount in [1, 2, 4] {
            me.pay(resident(2), amount);
        }
    });
    assert_quarantined(&mut sim, resident(2), "two is too many");
    assert_eq!(sim.audit().mail, 2);

    // Without a fix it only goes back in.
    release(&mut sim, None, 1);
    assert_quarantined(&mut sim, resident(2), "two is too many");
    broken.set(false);
    release(&mut sim, None, 1);
    assert_eq!((sim.finish().mail, sim.purse(resident(2))), (0, COINS + 7));
}

#[test]
fn an_entity_that_panics_before_its_spawn_is_committed_is_kept_with_what_it_was_given() {
    let (mut sim, broken) = buggy(|game, broken| {
        game.kind::<Vault>();
        game.system::<&Purse>(Phase::Act, move |_, purse| {
            assert!(purse.0 != 30 || !broken.is_on(), "stillborn")
        });
    });
    // While the zone waits for one answer, the spawn and the panic pile up for its next commit.
    let zone = sim.nodes[0];
    sim.set_store_delay(zone, Some(seconds(0.2)..seconds(0.2)));
    let last = sim.next_commit(0);
    sim.act(traveller(), |me| {
        me.purse.0 -= 30;
        me.cx.spawn(Vault(middle(0), Purse(30)));
    });
    sim.run_for(seconds(0.1));
    let newborn = EntityId::new(sim.ids[0], 1);
    assert!(sim.commits(0) == last && sim.find(newborn).is_none());
    sim.until(|sim| sim.store().row(newborn).is_some());
    assert_eq!(sim.audit().sums.get("coins"), (4 * COINS).into());
    sim.heal();
    assert_quarantined(&mut sim, newborn, "stillborn");

    broken.set(false);
    release(&mut sim, Some(newborn), 1);
    sim.finish();
    assert_eq!(sim.purse(newborn), 30);
}

/// Checks that `bot` is closed for its avatar's quarantine, as is a new login, until the release.
#[track_caller]
fn assert_locked_out_until_release(sim: &mut ThreeZones, bot: BotId, avatar: EntityId) {
    let refusal = Some(&Error::Closed(Close::Quarantined));
    let again = sim.start_login("ada");
    sim.run_for(seconds(0.5));
    assert_eq!(sim.failure(again), refusal);
    assert!(sim.run_until(seconds(20.0), |cluster| cluster.failure(bot) == refusal));

    release(sim, Some(avatar), 1);
    sim.run_for(seconds(0.3));
    assert!(sim.row(avatar).parked, "it has no player yet");
    assert_eq!(sim.join("ada").1, avatar);
    sim.finish();
}

#[test]
fn the_player_of_an_avatar_that_panicked_is_told_and_refused_until_its_release() {
    let mut sim = ThreeZones::new(0);
    let (ada, avatar) = sim.join("ada");
    sim.act(traveller(), move |me| me.pay(avatar, 30));
    sim.until(|sim| sim.purse(avatar) == 30);
    sim.act(avatar, |_| panic!("tripped"));
    assert_quarantined(&mut sim, avatar, "tripped");
    let told = |cluster: &Cluster| cluster.failure(ada) == Some(&Error::Closed(Close::Quarantined));
    assert!(sim.run_until(seconds(1.0), told));
    assert_locked_out_until_release(&mut sim, ada, avatar);
    assert_eq!(sim.purse(avatar), 30);
}

#[test]
fn a_panic_in_the_first_login_hook_costs_only_that_account() {
    let (mut sim, broken) = buggy(|game, broken| {
        game.avatar(move |login| {
            assert!(login.account != "ada" || !broken.is_on(), "no room at the inn");
            Walker(middle(0), Digest(0), Purse(0))
        })
    });
    let ada = sim.start_login("ada");
    let avatar = keyed_row(&mut sim);
    sim.join("bob");
    assert_quarantined(&mut sim, avatar, "no room at the inn");
    broken.set(false);
    assert_locked_out_until_release(&mut sim, ada, avatar);
}

#[test]
fn mail_for_a_key_whose_hook_panics_waits_for_the_release() {
    let (mut sim, broken) = buggy(|game, broken| {
        game.keyed(move |_| {
            assert!(!broken.is_on(), "out of vaults");
            Vault(middle(1), Purse(0))
        })
    });
    sim.act(traveller(), |me| me.pay(Recipient::keyed::<Vault>("guild"), 30));
    let guild = keyed_row(&mut sim);
    assert_quarantined(&mut sim, guild, "out of vaults");
    broken.set(false);
    release(&mut sim, None, 1);
    sim.finish();
    assert_eq!(sim.purse(guild), 30);
}

/// Writes a row's state as a zone would that had adopted it and then exited.
fn overwrite(sim: &mut ThreeZones, id: EntityId, state: Vec<u8>) {
    let row = sim.row(id).row;
    let store = sim.store();
    let Ok(Reply::Registered(zone, _, _)) = store.execute(&Request::Register) else { unreachable!() };
    let writes = vec![Write::Update(Row { generation: row.generation.handed_off(), state, ..row })];
    store
        .execute(&Request::Commit(Commit { zone, number: 1, writes, exit: true, ..Commit::default() }))
        .unwrap();
}

#[test]
fn a_row_that_cannot_be_read_is_quarantined_untouched_and_reported() {
    let mut sim = ThreeZones::new(0);
    let first = sim.ids[0];
    sim.stop_zone(first);
    sim.until(|sim| !sim.is_alive(0));
    let mut state = sim.row(traveller()).row.state;
    state.pop();
    overwrite(&mut sim, traveller(), state.clone());
    sim.until(|sim| sim.row(traveller()).quarantine.is_some() && sim.find(resident(0)).is_some());
    assert_sound(&sim);

    let audit = sim.audit();
    assert!(audit.quarantine[0].contains("its row cannot be read"), "{:?}", audit.quarantine);
    assert!(audit.violations == 1 && audit.problems[0].contains(&traveller().to_string()));
    assert_eq!((sim.row(traveller()).row.state, sim.entities().len()), (state, 3));
}
