//! Loading, the hooks for coming and going, kicks, and the settings that an operator chooses.

use crate::fixtures::balls::{BotId, Game, Options, Rules, seconds, seeded};
use crate::fixtures::netcode::*;
use crate::fixtures::signals::Log;
use worldmesh_client::{Behaviour, Client, Close, Error, InputError};
use worldmesh_replication::wire::Frame;

fn logging_hooks(options: Options) -> (NetcodeSim, Log<&'static str>) {
    let log = Log::default();
    let [joins, leaves] = [(); 2].map(|()| log.clone());
    let sim = NetcodeSim::new(2, options, |game| {
        game.on_join::<()>(move |_, ()| joins.push("join"));
        game.on_leave::<&mut Sheet>(move |_, mut sheet| {
            leaves.push("leave");
            sheet.open += 1;
        });
    });
    (sim, log)
}

/// It never finishes loading by itself.
struct Slow;

impl Behaviour for Slow {
    fn is_loading(&self) -> bool {
        true
    }

    fn act(&mut self, _: &mut Client) -> Result<(), InputError> {
        Ok(())
    }
}

fn failure(sim: &NetcodeSim, bot: BotId) -> Option<Error> {
    sim.failure(bot).cloned()
}

#[test]
fn an_avatar_enters_the_world_only_once_its_client_has_loaded() {
    let (mut sim, log) = logging_hooks(seeded(0));
    let ada = sim.add_bot("ada", Slow);
    sim.wait(40.0);
    assert!(sim.cluster.client(ada).knows_world() && sim.entities().is_empty() && log.read().is_empty());
    sim.with_client(ada, Client::loaded);
    sim.wait(0.5);
    assert!(sim.cluster.client(ada).avatar().is_some() && log.read() == ["join"]);

    // Until it has loaded, a second client does not disturb the first. If it never does, it is closed.
    let second = sim.add_bot("ada", Slow);
    assert!(sim.run_until(seconds(121.0), |cluster| cluster.failure(second).is_some()));
    assert_eq!([ada, second].map(|bot| failure(&sim, bot)), [None, Some(Error::Closed(Close::TooSlow))]);
}

#[test]
fn the_hooks_are_called_for_each_login_and_parking_but_not_for_a_handoff_or_a_resume() {
    let (mut sim, log) = logging_hooks(seeded(0));
    let ada = sim.join("ada");
    sim.act(ada.id, |me| me.body.0.x = 10.0);
    sim.wait(1.0);
    sim.reconnect(ada.bot);
    sim.wait(1.0);
    assert_eq!((log.read(), sim.owner(ada.id), sim.bot_report().resumes), (vec!["join"], 1, 1));
    let second = sim.join("ada");
    sim.disconnect(second.bot);
    sim.wait(1.0);
    sim.join("ada");
    assert_eq!((log.read(), sim.get::<Sheet>(ada.id).open), (vec!["join", "join", "leave", "join"], 1));
}

#[test]
fn a_login_that_meets_a_stopping_zone_is_still_told_to_the_game() {
    for step in 0..8 {
        let (mut sim, log) = logging_hooks(seeded(0));
        sim.join("ada");
        sim.add_bot("ada", ScriptedBot::default());
        sim.wait(0.01 * f64::from(step));
        let zone = sim.zones[0];
        sim.stop_zone(zone);
        sim.wait(3.0);
        assert!(log.read().iter().filter(|hook| **hook == "join").count() >= 2, "step {step}");
    }
}

#[test]
fn a_kicked_client_gets_its_last_events_and_the_reason_and_can_do_nothing_more() {
    for breaks in [false, true] {
        let (mut sim, log) = logging_hooks(far_clients(0, 0.1));
        let ada = sim.join("ada");
        ada.each_tick(|client, _| client.send_input(&EAST).map(drop));
        sim.wait(0.5);
        let gateway = sim.gateways()[0];
        if breaks {
            for zone in sim.zones() {
                sim.cut(zone, gateway);
            }
        }
        sim.act(ada.id, |me| {
            me.cx.tell(Word(1));
            me.cx.kick(&"é".repeat(300));
        });
        sim.wait(0.01);
        if breaks {
            sim.wait(0.8);
            let stopped = sim.get::<Body>(ada.id);
            sim.wait(0.5);
            assert_eq!(sim.get::<Body>(ada.id), stopped);
            sim.break_links(1.0);
            sim.heal();
        }
        sim.wait(2.5);
        assert_eq!(failure(&sim, ada.bot), Some(Error::Kicked("é".repeat(256))));
        assert!(sim.entities().is_empty() && log.read() == ["join", "leave"] && ada.state().words == [1]);

        let again = sim.join("ada");
        again.once(|client| client.send_input(&HALT).map(drop));
        sim.wait(1.0);
        assert_eq!((again.id, sim.client(&again).applied_inputs()), (ada.id, 1));
    }
}

fn settings_with(choices: &[(&str, &str)]) -> Result<Settings, String> {
    let build = |game: &mut Game| {
        game.avatar(|_| Runner::default());
        game.settings().interest_radius_m = game.setting("level_size_m", 100.0, 10.0..=500.0) / 2.0;
        game.setting("wolves", 3, ..100u32);
        game.setting("motto", "go".to_owned(), ..);
    };
    Rules::with_settings(build, choices.iter().copied())
        .map(|rules| rules.catalog().settings().clone())
        .map_err(|error| error.0)
}

#[test]
fn settings_have_defaults_take_choices_and_refuse_bad_ones_with_the_cause() {
    let usual = settings_with(&[]).unwrap();
    assert_eq!(
        (usual.get("wolves"), usual.interest_radius_m, usual.get::<u32>("motto")),
        (Some(3u32), 50.0, None)
    );
    let chosen =
        settings_with(&[("level_size_m", "40"), ("motto", "12"), ("full_snapshots", "true")]).unwrap();
    assert_eq!(
        (chosen.interest_radius_m, chosen.get("motto"), chosen.full_snapshots),
        (20.0, Some("12".to_owned()), true)
    );
    for (choice, expected) in [
        (("wolves", "100"), "the setting wolves is 100; it must be below 100"),
        (("wolves", "2.5"), "the setting wolves is \"2.5\"; it must be a whole number from 0 to 4294967295"),
        (("level_size_m", "NaN"), "the setting level_size_m is \"NaN\"; it must be a number"),
        (
            ("level_size_m", "5"),
            "the setting level_size_m is 5.0; it must be at least 10.0 and at most 500.0",
        ),
        (("rewind_s", "9"), "the setting rewind_s is 9; it must be from 0 to 2"),
        (("Wolfs", "1"), "game has no setting called \"Wolfs\"; did you mean wolves?"),
    ] {
        assert_eq!(settings_with(&[choice]).unwrap_err(), expected);
    }
}

#[test]
fn a_client_takes_on_the_settings_of_its_server() {
    let schema = |radius_m| {
        netcode_rules(|game| game.settings().interest_radius_m = radius_m).catalog().schema().clone()
    };
    let mut client = Client::loading(schema(40.0), "ada").unwrap();
    client.handle_frame(&Frame::World(schema(70.0).into()).encode(), |_| {}).unwrap();
    assert_eq!((client.knows_world(), client.settings().interest_radius_m), (true, 70.0));
}
