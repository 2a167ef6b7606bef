//! Instances open from a template, take parties in and out, and close without a trace.

use crate::fixtures::balls::*;
use crate::fixtures::seeds::moments;
use crate::fixtures::signals::Log;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_client::{Behaviour, Change, Client, InputError, Scene};
use worldmesh_game::api::Instancing;
use worldmesh_store::{Reply, Request, Store};

const BALLS: usize = 6;
const EMPTY_S: f64 = 2.0;
const DOOR: DVec3 = DVec3::new(30.0, 0.0, -30.0);

#[derive(Kind, Default)]
#[net(id = 3)]
struct Keeper(Place, Purse);

#[derive(Kind, Default)]
#[net(id = 4)]
struct Pet(Place, Attachment);

/// Each names an instance.
#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Enter(u16);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
struct Knock(u16);

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable)]
struct Come(SpaceId);

#[derive(Rpc, Clone, Copy)]
#[net(id = 2)]
struct Go(SpaceId, DVec3);

#[derive(Rpc, Clone, Copy)]
#[net(id = 3)]
struct Adopt;

fn instanced_game(instancing: Instancing, more: impl FnOnce(&mut Game)) -> Arc<Rules> {
    rules(|game| {
        add_posts(game);
        game.kind::<Pet>();
        game.instance(instancing.closes_after(EMPTY_S), |new| {
            for at in 0..BALLS {
                new.spawn(ball(at as f64 * 12.0 - 20.0, 0.0, DVec3::ZERO));
            }
            Keeper::default()
        });
        let knock =
            |cx: &mut Context, name: u16| cx.send(Recipient::keyed::<Keeper>(&name.to_string()), Knock(name));
        game.on_rpc::<Enter, ()>(move |cx, Enter(name), ()| knock(cx, name));
        game.on_bounce::<Knock, ()>(move |cx, Knock(name), ()| knock(cx, name));
        game.on::<Knock, &mut Purse>(|cx, _, mut knocks| {
            knocks.0 += 1;
            cx.send(cx.sender().unwrap(), Come(cx.space()));
        });
        game.on::<Come, ()>(|cx, Come(space), ()| cx.travel(space, DVec3::new(10.0, 0.0, 1.0)));
        game.on_rpc::<Go, ()>(|cx, Go(space, position), ()| cx.travel(space, position));
        game.on_rpc::<Adopt, &Place>(|cx, _, place| {
            cx.spawn(Pet(*place, Attachment { parent: Some(cx.id()), offset: Vec3::X }));
        });
        more(game);
    })
}

fn join(cluster: &mut Cluster, account: &str) -> (BotId, EntityId) {
    let bot = cluster.add_bot(account, ());
    assert!(cluster.run_until(seconds(5.0), |cluster| cluster.client(bot).avatar().is_some()));
    (bot, cluster.client(bot).avatar().unwrap().id())
}

fn call<R: Rpc>(cluster: &mut Cluster, bot: BotId, rpc: R) {
    cluster.with_client(bot, |client| client.call(&rpc).unwrap());
}

fn space_of(cluster: &Cluster, bot: BotId) -> Option<SpaceId> {
    Some(cluster.client(bot).avatar()?.space())
}

/// Gives the instance's space.
fn enter(cluster: &mut Cluster, bot: BotId, name: u16) -> SpaceId {
    call(cluster, bot, Enter(name));
    cluster.run_for(seconds(1.5));
    space_of(cluster, bot).filter(|space| *space != SpaceId::OPEN).expect("it has gone in")
}

fn inside(cluster: &Cluster, space: SpaceId) -> Vec<Entity> {
    cluster.entities().into_iter().filter(|entity| entity.space == space).collect()
}

fn rows_in_instances(cluster: &mut Cluster) -> usize {
    cluster.store().rows().filter(|stored| stored.row.cell.space != SpaceId::OPEN).count()
}

#[test]
fn a_party_on_different_zones_gets_one_instance_and_sees_nothing_else() {
    let mut cluster = start(instanced_game(Instancing::pinned(), |_| {}), 4, seeded(0));
    let players = ["ada", "bob", "cy", "di", "eve"].map(|name| join(&mut cluster, name));
    assert!(players[..4].iter().map(|(_, id)| entity(&cluster, *id).zone).collect::<BTreeSet<_>>().len() > 1);
    for (bot, _) in &players[..4] {
        call(&mut cluster, *bot, Enter(1));
    }
    let other = enter(&mut cluster, players[4].0, 2);

    let space = space_of(&cluster, players[0].0).unwrap();
    assert_eq!([space, other].map(|space| inside(&cluster, space).len()), [4 + BALLS + 1, 1 + BALLS + 1]);
    assert_eq!(entity(&cluster, space.keeper().unwrap()).get(), Some(Purse(4)));
    for (bot, _) in &players[..4] {
        let seen: Vec<_> = cluster.client(*bot).entities().map(|seen| seen.space()).collect();
        assert_eq!(seen, [space; 4 + BALLS + 1]);
    }
    cluster.settle();
    assert_sound(&cluster);
    assert_eq!(cluster.bot_report().blackouts, 0);
}

/// A cluster with no zones, whose gateway has the schema that `edit` leaves. Its next keyed entity has an id above
/// 2^32.
fn stored_world(edit: impl FnOnce(&str) -> String) -> Cluster {
    let rules = instanced_game(Instancing::pinned(), |_| {});
    let mut first = start(rules.clone(), 1, seeded(0));
    let Ok(Reply::World(Some(mut world))) = first.store().execute(&Request::ReadWorld) else {
        unreachable!()
    };
    world.schema = edit(&world.schema);
    let mut row = first.store().rows().next().unwrap().row.clone();
    row.id = generated(5 << 32);
    let mut cluster = Cluster::new(rules, seeded(0));
    cluster.store().execute(&Request::CreateWorld(world, vec![row])).unwrap();
    cluster.run_for(seconds(3.0));
    cluster
}

/// The schema as worldmesh 0.1.0 stored it.
fn with_narrow_spaces(schema: &str) -> String {
    assert!(schema.contains(r#""type":"space""#));
    schema.replace(r#""type":"space""#, r#""type":"int","width":32,"signed":false"#)
}

#[test]
fn a_space_above_32_bits_reaches_mail_rpcs_and_clients_also_in_a_world_that_was_stored_with_narrow_ones() {
    for edit in [str::to_owned, with_narrow_spaces] {
        let mut cluster = stored_world(edit);
        cluster.add_zones(2);
        let [(ada, _), (bob, _)] = ["ada", "bob"].map(|name| join(&mut cluster, name));
        let space = enter(&mut cluster, ada, 1);
        assert!(space.keeper().unwrap().to_bits() > 1 << 32);
        call(&mut cluster, bob, Go(space, DOOR));
        cluster.run_for(seconds(1.5));
        assert_eq!((space_of(&cluster, bob), inside(&cluster, space).len()), (Some(space), 2 + BALLS + 1));
        assert_eq!(cluster.client(bob).settings().version, 1);
        cluster.settle();
        assert_sound(&cluster);
    }
}

#[test]
fn widening_spaces_lets_no_other_change_in_at_the_same_version() {
    for (old, new) in [(r#""cell_size_m":16.0"#, r#""cell_size_m":32.0"#), (r#""width":16"#, r#""width":8"#)]
    {
        let mut cluster = stored_world(|schema| with_narrow_spaces(schema).replace(old, new));
        let before = cluster.store().execute(&Request::ReadWorld);
        cluster.add_zones(1);
        cluster.run_for(seconds(2.0));
        assert!(matches!(&cluster.exits()[..], [Err(cause)] if cause.contains("does not match")), "{new}");
        assert_eq!(cluster.store().execute(&Request::ReadWorld), before);
    }
}

#[test]
fn an_instance_stays_open_for_a_player_and_closes_after_the_last() {
    let mut cluster = start(instanced_game(Instancing::pinned(), |_| {}), 3, seeded(1));
    let (bot, _) = join(&mut cluster, "ada");
    let first = enter(&mut cluster, bot, 1);
    cluster.run_for(seconds(4.0 * EMPTY_S));
    call(&mut cluster, bot, Go(SpaceId::OPEN, DOOR));
    cluster.run_for(seconds(EMPTY_S - 0.1));
    assert_eq!(inside(&cluster, first).len(), BALLS + 1);
    assert_eq!(cluster.client(bot).avatar().unwrap().position(), DOOR);

    cluster.run_for(seconds(4.0));
    assert_eq!((inside(&cluster, first).len(), rows_in_instances(&mut cluster)), (0, 0));
    assert_ne!(enter(&mut cluster, bot, 1), first, "the name now opens another");
    cluster.settle();
    assert_sound(&cluster);
}

#[test]
fn a_player_who_comes_to_a_closed_instance_is_moved_out() {
    for has_handler in [false, true] {
        let way_out = |game: &mut Game| game.on_close::<&Digest>(|cx, _| cx.travel(SpaceId::OPEN, DOOR));
        let rules = instanced_game(Instancing::pinned(), |game| {
            if has_handler {
                way_out(game);
            }
        });
        let mut cluster = start(rules, 3, seeded(2));
        let (bot, _) = join(&mut cluster, "ada");
        let space = enter(&mut cluster, bot, 1);
        cluster.disconnect(bot);
        cluster.run_for(seconds(EMPTY_S + 4.0));
        assert_eq!(rows_in_instances(&mut cluster), 1, "only the parked avatar is left");

        let (bot, id) = join(&mut cluster, "ada");
        for position in [DVec3::new(10.0, 0.0, 1.0), DVec3::new(-5.0, 0.0, 7.0)] {
            cluster.run_for(seconds(2.0));
            let avatar = entity(&cluster, id);
            assert_eq!(avatar.space, SpaceId::OPEN);
            assert_eq!(*avatar.get::<Place>().unwrap().0, if has_handler { DOOR } else { position });
            call(&mut cluster, bot, Go(space, DVec3::new(-5.0, 0.0, 7.0)));
        }
        cluster.settle();
        assert_sound(&cluster);
    }
}

#[test]
fn a_handler_that_refuses_keeps_its_entity_until_it_agrees() {
    let agrees = Switch::default();
    let closed = Log::default();
    let switch = agrees.clone();
    let log = closed.clone();
    let rules = instanced_game(Instancing::pinned(), |game| {
        game.on_close::<&Velocity>(move |cx, _| if switch.is_on() { log.push(cx.id()) } else { cx.refuse() });
    });
    let mut cluster = start(rules, 2, seeded(3));
    let (bot, _) = join(&mut cluster, "ada");
    enter(&mut cluster, bot, 1);
    call(&mut cluster, bot, Go(SpaceId::OPEN, DOOR));
    cluster.run_for(seconds(EMPTY_S + 6.0));
    assert_eq!(rows_in_instances(&mut cluster), BALLS);
    agrees.set(true);
    cluster.run_for(seconds(2.0));
    assert_eq!((rows_in_instances(&mut cluster), closed.read().len()), (0, BALLS));
}

#[test]
fn an_attached_entity_enters_and_leaves_an_instance_with_its_parent() {
    let panics_on_close =
        |game: &mut Game| game.on_close::<&Attachment>(|_, _| panic!("it lives on, and keeps what it has"));
    let mut cluster = start(instanced_game(Instancing::spread(), panics_on_close), 3, seeded(4));
    let (bot, id) = join(&mut cluster, "ada");
    call(&mut cluster, bot, Adopt);
    cluster.run_for(seconds(1.0));
    let pet = |cluster: &Cluster| {
        let pet = cluster.entities().into_iter().find(Entity::is::<Pet>).unwrap();
        let offset = *pet.get::<Place>().unwrap().0 - *entity(cluster, id).get::<Place>().unwrap().0;
        (pet.space, pet.get::<Attachment>().unwrap().parent, offset.round())
    };
    let space = enter(&mut cluster, bot, 1);
    assert_eq!(pet(&cluster), (space, Some(id), DVec3::X));

    // No entity has this number, so the space is closed.
    call(&mut cluster, bot, Go(SpaceId(space.0 + 1000), DOOR));
    cluster.run_for(seconds(2.5));
    assert_eq!(pet(&cluster), (SpaceId::OPEN, Some(id), DVec3::X));
    cluster.settle();
    assert_sound(&cluster);
}

#[test]
fn a_newly_attached_entity_stays_behind_and_one_that_travels_by_itself_is_detached() {
    let going = Switch::default();
    let switch = going.clone();
    let rules = instanced_game(Instancing::pinned(), |game| {
        game.system::<&Place>(Phase::Act, move |cx, _| {
            if switch.is_on() && !cx.has::<Velocity>() {
                cx.travel(SpaceId::OPEN, if cx.has::<Attachment>() { -DOOR } else { DOOR });
            }
        });
    });
    let mut cluster = start(rules, 1, seeded(0));
    let (bot, id) = join(&mut cluster, "ada");
    let pets = |cluster: &Cluster| {
        let pets = cluster.entities().into_iter().filter(Entity::is::<Pet>);
        pets.map(|pet| (pet.get::<Attachment>().unwrap().parent, *pet.get::<Place>().unwrap().0))
            .collect::<Vec<_>>()
    };
    let home = *entity(&cluster, id).get::<Place>().unwrap().0;
    call(&mut cluster, bot, Adopt);
    cluster.run_for(seconds(0.1));
    call(&mut cluster, bot, Go(SpaceId::OPEN, DVec3::splat(500.0)));
    cluster.run_for(seconds(2.0));
    assert!(matches!(pets(&cluster)[..], [(None, at)] if at.distance(home) < 2.0));

    call(&mut cluster, bot, Adopt);
    cluster.run_for(seconds(1.0));
    going.set(true);
    cluster.run_for(seconds(0.1));
    assert_eq!(pets(&cluster), [(None, -DOOR); 2]);
}

#[test]
fn a_travel_is_shown_as_a_jump() {
    let mut cluster = start(instanced_game(Instancing::pinned(), |_| {}), 2, seeded(5));
    let shown = Log::default();
    let bot = cluster.add_bot("ada", PositionLogger(Scene::default(), shown.clone()));
    cluster.run_for(seconds(2.0));
    enter(&mut cluster, bot, 1);
    call(&mut cluster, bot, Go(SpaceId::OPEN, DOOR));
    cluster.run_for(seconds(1.5));
    let mut places = shown.read();
    places.dedup();
    assert_eq!(places[1..], [DVec3::new(10.0, 0.0, 1.0), DOOR]);
}

#[test]
fn two_travels_are_still_a_jump_for_one_who_missed_what_lay_between() {
    let slow = |loss| ClientLink { delay: seconds(0.2)..seconds(0.201), loss, ..Options::default().clients };
    let options = Options { clients: slow(0.0), ..seeded(5) };
    let mut cluster = start(instanced_game(Instancing::pinned(), |_| {}), 1, options);
    let shown = Log::default();
    let bot = cluster.add_bot("ada", PositionLogger(Scene::default(), shown.clone()));
    cluster.run_for(seconds(4.0));
    for position in [DVec3::new(-5.0, 0.0, 7.0), DOOR] {
        call(&mut cluster, bot, Go(SpaceId::OPEN, position));
        cluster.run_for(seconds(0.07));
    }
    cluster.set_client_link(slow(1.0));
    cluster.run_for(seconds(0.25));
    cluster.set_client_link(slow(0.0));
    cluster.run_for(seconds(1.5));
    let mut places = shown.read();
    places.dedup();
    assert_eq!(places[1..], [DOOR]);
}

/// Notes where its avatar is drawn.
struct PositionLogger(Scene, Log<DVec3>);

impl Behaviour for PositionLogger {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        self.0.update(client, &mut ());
        if let Some(avatar) = self.0.get(client.avatar().map(|avatar| avatar.id())) {
            self.1.push(avatar.position());
        }
        Ok(())
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        self.0.observe(change);
        Ok(())
    }
}

#[test]
fn a_pinned_instance_moves_whole_and_a_spread_one_is_shared() {
    for (instancing, zones_after) in [(Instancing::pinned(), 1), (Instancing::spread(), 2)] {
        let mut cluster = start(instanced_game(instancing, |_| {}), 3, seeded(6));
        let (bot, _) = join(&mut cluster, "ada");
        let space = enter(&mut cluster, bot, 1);
        let zones =
            |cluster: &Cluster| inside(cluster, space).iter().map(|it| it.zone).collect::<BTreeSet<_>>();
        cluster.pause_balancing(true).unwrap();
        let before = zones(&cluster);
        let to = cluster.ready_zones().into_iter().find(|zone| !before.contains(zone)).unwrap();
        cluster.pin(Cell { space, x: 2, z: 0 }, to).unwrap();
        cluster.pin(Cell { space, x: 1, z: 0 }, to).unwrap();
        cluster.pin(Cell { space, x: 2, z: -1 }, to).unwrap();
        cluster.pin(Cell { space, x: 1, z: -1 }, to).unwrap();
        cluster.run_for(seconds(2.0));
        assert!(zones(&cluster).contains(&to) && zones(&cluster).len() == zones_after, "{instancing:?}");
        cluster.settle();
        assert_sound(&cluster);
    }
}

#[test]
fn the_balancer_shares_costly_instances_out_and_splits_none() {
    let costly = |game: &mut Game| {
        game.system::<&Velocity>(Phase::Act, |cx, _| {
            spend(Duration::from_micros(if cx.space() == SpaceId::OPEN { 0 } else { 300 }))
        })
    };
    let mut cluster =
        start(instanced_game(Instancing::pinned(), costly), 1, Options { check: false, ..seeded(7) });
    let bots: Vec<_> = (0..9).map(|number| join(&mut cluster, &format!("bot{number}")).0).collect();
    let spaces: Vec<_> = bots.iter().zip(0..).map(|(bot, name)| enter(&mut cluster, *bot, name)).collect();
    cluster.add_zones(2);
    cluster.run_for(seconds(15.0));
    let mut homes = Vec::new();
    for space in spaces {
        let zones: BTreeSet<_> = inside(&cluster, space).iter().map(|entity| entity.zone).collect();
        assert_eq!(zones.len(), 1, "space {space}");
        homes.extend(zones);
    }
    let count = |zone| homes.iter().filter(|home| **home == zone).count();
    assert_eq!(cluster.ready_zones().into_iter().map(count).collect::<Vec<_>>(), [3; 3]);
}

#[test]
fn no_crash_leaves_an_instance_half_open_or_half_closed() {
    for (seed, wait) in moments(16, 0.5) {
        let mut cluster =
            start(instanced_game(Instancing::pinned(), |_| {}), 3, Options { check: false, ..seeded(seed) });
        let (bot, _) = join(&mut cluster, "ada");
        let crash_after = |cluster: &mut Cluster, wait| {
            cluster.run_for(wait);
            for zone in cluster.zones().into_iter().take(2 + seed as usize % 2) {
                cluster.crash(zone);
            }
            cluster.add_zones(3 - cluster.zones().len());
            cluster.heal();
            cluster.run_for(seconds(8.0));
        };
        call(&mut cluster, bot, Enter(1));
        crash_after(&mut cluster, wait);
        // The crash may have undone the knock, which the client had seen applied.
        let space = enter(&mut cluster, bot, 1);
        assert_eq!((inside(&cluster, space).len(), rows_in_instances(&mut cluster)), (BALLS + 2, BALLS + 2));

        call(&mut cluster, bot, Go(SpaceId::OPEN, DOOR));
        assert!(cluster.run_until(seconds(8.0), |cluster| inside(cluster, space).len() <= BALLS));
        crash_after(&mut cluster, 2 * wait);
        assert_eq!(rows_in_instances(&mut cluster), 0, "seed {seed}");
        assert_sound(&cluster);
    }
}

/// `WORLDMESH_INSTANCE_BATCHES` sets how often it is done, and the heap's growth in each batch is printed.
#[test]
fn two_hundred_instances_leave_no_row_behind() {
    let moving = |game: &mut Game| add_balls(game, 100, &Switch::default());
    let mut cluster =
        start(instanced_game(Instancing::pinned(), moving), 3, Options { check: false, ..seeded(8) });
    let bots: Vec<_> = (0..20).map(|number| join(&mut cluster, &format!("bot{number}")).0).collect();
    let rows = cluster.store().rows().count();
    let mut names = 0..;
    for _ in 0..crate::fixtures::seeds::setting("WORLDMESH_INSTANCE_BATCHES", 1) {
        let heap = allocation_counter::measure(|| {
            let mut spaces = BTreeSet::new();
            for _ in 0..10 {
                for bot in &bots {
                    call(&mut cluster, *bot, Enter(names.next().unwrap()));
                }
                cluster.run_for(seconds(1.5));
                spaces.extend(bots.iter().map(|bot| space_of(&cluster, *bot).unwrap()));
            }
            for bot in &bots {
                call(&mut cluster, *bot, Go(SpaceId::OPEN, DOOR));
            }
            // Longer than anything remembers an entity or a cell.
            cluster.run_for(seconds(30.0));
            assert_eq!((spaces.len(), cluster.store().rows().count(), cluster.audit().mail), (200, rows, 0));
        });
        println!("{:+} bytes, {:+} allocations", heap.bytes_current, heap.count_current);
    }
    assert_sound(&cluster);
}

#[test]
fn a_call_that_misuses_an_instance_is_undone() {
    let tried = Log::default();
    let log = tried.clone();
    let rules = instanced_game(Instancing::pinned(), |game| {
        game.system::<(&mut Purse, &Place)>(Phase::Act, move |cx, (mut purse, place)| {
            let is_keeper = cx.space().keeper() == Some(cx.id());
            if cx.space() == SpaceId::OPEN || !is_keeper && place.0.z != 0.0 {
                return;
            }
            purse.0 = 99;
            log.push(cx.tick().0 % 5);
            match cx.tick().0 % 5 {
                0 if is_keeper => cx.travel(SpaceId::OPEN, DOOR),
                1 => cx.travel(SpaceId::PLACELESS, DOOR),
                2 => cx.travel(SpaceId::OPEN, DVec3::NAN),
                3 => _ = cx.spawn(Keeper::default()),
                _ => cx.park(),
            }
        });
    });
    let mut cluster = start(rules, 1, seeded(9));
    let (bot, _) = join(&mut cluster, "ada");
    let space = enter(&mut cluster, bot, 1);
    assert_eq!(tried.read().into_iter().collect::<BTreeSet<_>>().len(), 5);
    let purses: Vec<_> =
        inside(&cluster, space).iter().map(|entity| entity.get::<Purse>().unwrap().0).collect();
    assert!(purses.len() == BALLS + 2 && !purses.contains(&99), "{purses:?}");
}
