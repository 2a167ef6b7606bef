//! Game code that hangs, defers or refuses, in a real zone.

use crate::api_client::id;
use crate::cluster::TestWorld;
use crate::own_game::{Servers, order};
use crate::process::eventually;
use std::sync::mpsc;
use std::sync::{Arc, Mutex};
use worldmesh::prelude::*;
use worldmesh_proto::outside::v1::SendRequest;

const HANGS: u32 = 13;
const REFUSED: u32 = 14;
/// More than this does not fit.
const FULL: u32 = 5;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, durable)]
struct Load(u32);

#[derive(Kind, Default)]
#[net(id = 1, placeless)]
struct Mule(Load);

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable, outside)]
struct Pack(u32);

#[derive(Message, Clone, Copy)]
#[net(id = 2, durable, outside)]
struct Unpack(u32);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 2)]
struct Place(Position);

#[derive(Kind, Default)]
#[net(id = 2)]
struct Driver(Place);

/// A call that hangs does so until the other end of `hang` is dropped.
fn build(game: &mut Game, hang: &Arc<Mutex<mpsc::Receiver<()>>>) {
    let hang = hang.clone();
    game.kind::<Mule>();
    game.avatar(|_| Driver::default());
    game.generate(|world| {
        for _ in 0..2 {
            world.spawn(Mule::default());
        }
    });
    game.on::<Unpack, &mut Load>(|_, Unpack(weight), mut load| load.0 -= weight);
    game.named("packing").on::<Pack, &mut Load>(move |cx, Pack(weight), mut load| match weight {
        HANGS => _ = hang.lock().unwrap().recv(),
        REFUSED => cx.refuse_because("it bites"),
        _ if load.0 + weight > FULL => cx.defer(),
        _ => load.0 += weight,
    });
}

fn wait_for_load(servers: &Servers<'_>, mule: u64, load: u32) {
    servers.api_client.read_when(id(mule), |_, components| components["Load"]["0"] == load);
}

fn a_handler_that_hangs_ends_one_zone_and_the_next_sets_its_entity_aside(site: TestWorld) {
    let (_release, hang) = mpsc::channel();
    let servers = Servers::start(&site);
    let hang = Arc::new(Mutex::new(hang));
    let first = servers.zone(|game| build(game, &hang));
    servers.send("first", id(1), "Pack", HANGS);
    let cause = first.end().unwrap_err();
    assert!(
        cause.contains("game code hung for entity 1") && cause.contains("in packing, at tick"),
        "{cause}"
    );

    let second = servers.zone(|game| build(game, &hang));
    servers.send("second", id(2), "Pack", 1);
    wait_for_load(&servers, 2, 1);
    servers.api_client.read_when(id(1), |mule, _| mule.quarantined);
    assert!(servers.json("quarantine list").to_string().contains("in packing, at tick"));
    second.stop();
}

#[test]
fn a_hang_on_sqlite() {
    a_handler_that_hangs_ends_one_zone_and_the_next_sets_its_entity_aside(TestWorld::new());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/test, or set WORLDMESH_TEST_POSTGRES_BIN and pass --include-ignored"]
fn a_hang_on_postgres() {
    let site = TestWorld::on_postgres();
    a_handler_that_hangs_ends_one_zone_and_the_next_sets_its_entity_aside(site);
}

#[test]
fn an_order_that_waits_holds_up_only_its_ordering_key_and_a_dead_one_is_told_to_its_repeat() {
    let site = TestWorld::new();
    let servers = Servers::start(&site);
    let hang = Arc::new(Mutex::new(mpsc::channel().1));
    let zone = servers.zone(|game| build(game, &hang));
    servers.send("first", id(1), "Pack", 3);
    for (key, weight) in [("heavy", 4), ("light", 1)] {
        let in_line = SendRequest { ordering_key: "line".into(), ..order(key, id(1), "Pack", weight) };
        servers.api_client.send(in_line).unwrap();
    }
    servers.send("apart", id(1), "Pack", 2);
    wait_for_load(&servers, 1, FULL);
    assert_eq!(servers.json("inspect 1")["mail"].as_array().unwrap().len(), 2);
    servers.send("room", id(1), "Unpack", FULL);
    eventually("the line", || match servers.json("inspect 1")["mail"].as_array().unwrap().len() {
        0 => Ok(()),
        waiting => Err(waiting.to_string()),
    });
    wait_for_load(&servers, 1, FULL);

    let reason = eventually("a dead letter", || {
        servers.send("bad", id(2), "Pack", REFUSED).dead_letter.ok_or_else(String::new)
    });
    assert_eq!(reason, "packing refused it: it bites");
    zone.stop();
}
