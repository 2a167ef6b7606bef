//! Placeless entities: spread over the zones, seen only by name, parked when idle, and woken by mail or a timer.

use crate::fixtures::balls::*;
use crate::fixtures::signals::Log;
use std::collections::BTreeSet;
use std::sync::Arc;
use worldmesh_client::{Behaviour, Client, Heard, InputError};

const IDLE_S: f64 = 2.0;

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 6, durable)]
struct Alarm(#[net(audience = Authority)] Timer);

#[derive(Kind, Default)]
#[net(id = 3, placeless)]
struct Club(Purse, Alarm);

#[derive(Kind, Default)]
#[net(id = 4, placeless, always_relevant)]
struct Board(Purse);

#[derive(Kind, Default)]
#[net(id = 5)]
struct Member(Place, Sight, Topics);

/// With the seconds after which the club's alarm rings, or 0.
#[derive(Message, Clone, Copy)]
#[net(id = 1, durable, outside)]
struct Dues(u32, u16);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Watch(Option<EntityId>, bool);

#[derive(Event, Clone, Copy)]
#[net(id = 1)]
struct Paid(u32);

#[derive(Event, Clone, Copy)]
#[net(id = 2, outside)]
struct Rang {
    #[net(id = 1)]
    late_ticks: u64,
}

fn clubs(more: impl FnOnce(&mut Game)) -> Arc<Rules> {
    rules(|game| {
        add_posts(game);
        game.event::<Paid>();
        game.event::<Rang>();
        game.avatar(|login| {
            let mut topics = Topics::default();
            let x = if login.account == "far" { 60.0 } else { 0.0 };
            topics.set(Topic(1), true).unwrap();
            Member(Place(Position::new(x, 0.0, -x)), Sight::default(), topics)
        });
        game.keyed(|_| Club::default());
        game.park_when_idle::<Club>(IDLE_S);
        game.on::<Dues, (&mut Purse, &mut Alarm)>(|cx, Dues(coins, alarm_s), (mut purse, mut alarm)| {
            assert_eq!(cx.sender(), None);
            purse.0 += coins;
            alarm.0 = if alarm_s > 0 { cx.timer(alarm_s.into()) } else { alarm.0 };
            cx.publish(Topic(1), Paid(coins));
        });
        game.on_timer::<Alarm, &Alarm>(|cx, alarm| {
            cx.emit(Rang { late_ticks: cx.tick().since(alarm.0.due().unwrap()) })
        });
        game.on_rpc::<Watch, &mut Sight>(|_, Watch(id, on), mut sight| {
            sight.set_relevant(id.unwrap(), on).unwrap()
        });
        more(game);
    })
}

fn pay(cluster: &mut Cluster, club: &str, dues: Dues) -> EntityId {
    let key = format!("{club} at {:?}", cluster.now());
    cluster.send_from_outside(&key, Recipient::keyed::<Club>(club), dues).unwrap()
}

fn awake(cluster: &Cluster) -> Vec<Entity> {
    cluster.entities().into_iter().filter(Entity::is::<Club>).collect()
}

#[test]
fn placeless_entities_are_spread_over_the_zones_park_when_idle_and_wake_for_mail() {
    let mut cluster = start(clubs(|_| {}), 4, seeded(0));
    for total in [3, 6] {
        for club in 0..60 {
            pay(&mut cluster, &club.to_string(), Dues(3, 0));
        }
        cluster.run_for(seconds(IDLE_S));
        let clubs = awake(&cluster);
        assert_eq!(clubs.iter().map(|club| club.get()).collect::<Vec<_>>(), [Some(Purse(total)); 60]);
        assert!(clubs.iter().all(|club| club.space == SpaceId::PLACELESS));
        assert_eq!(clubs.iter().map(|club| club.zone).collect::<BTreeSet<_>>().len(), 4);
        cluster.run_for(seconds(3.0));
        assert_eq!((awake(&cluster).len(), cluster.audit().parked), (0, 60));
    }
    assert_sound(&cluster);
}

#[test]
fn mail_keeps_a_placeless_entity_awake_and_a_drain_moves_it() {
    let mut cluster = start(clubs(|_| {}), 3, seeded(1));
    let id = pay(&mut cluster, "smiths", Dues(1, 0));
    for second in 1..8 {
        cluster.run_for(seconds(1.0));
        let club = entity(&cluster, id);
        assert_eq!(club.get(), Some(Purse(second)));
        if second == 3 {
            cluster.drain_zone(club.zone).unwrap();
        }
        pay(&mut cluster, "smiths", Dues(1, 0));
    }
    assert_eq!(cluster.exits(), [Ok(())]);
    assert_sound(&cluster);
}

#[test]
fn a_parked_entity_wakes_for_its_timer_once_also_after_a_crash_of_everything() {
    for crashes in [false, true] {
        let rules = clubs(|_| {});
        let mut cluster = start(rules.clone(), 3, seeded(2));
        let id = pay(&mut cluster, "smiths", Dues(0, 20));
        cluster.run_for(seconds(6.0));
        if crashes {
            cluster = cluster.restart(rules);
            cluster.add_zones(2);
        }
        cluster.run_for(seconds(13.0));
        assert!(cluster.store().row(id).unwrap().parked && cluster.emitted().is_empty());
        cluster.run_for(seconds(20.0));
        let [rang] = &cluster.emitted()[..] else { panic!("{:?}", cluster.emitted()) };
        assert!(
            rang.source == id && rang.name == "Rang" && rang.fields["late_ticks"].as_u64().unwrap() <= 10,
            "{rang:?}"
        );
        assert!(cluster.store().row(id).is_some_and(|row| row.parked && row.wakes.is_none()));
        cluster.audit();
        assert_sound(&cluster);
    }
}

#[test]
fn a_client_sees_a_placeless_entity_only_if_it_is_relevant() {
    let board = |game: &mut Game| {
        game.kind::<Board>();
        game.generate(|world| _ = world.spawn(Board(Purse(7))));
        game.park_when_idle::<Club>(f64::INFINITY);
    };
    let mut cluster = start(clubs(board), 4, seeded(3));
    let club = pay(&mut cluster, "smiths", Dues(5, 0));
    let bots = ["near", "far"].map(|name| cluster.add_bot(name, ()));
    let seen = |cluster: &mut Cluster| {
        cluster.run_for(seconds(1.5));
        cluster.check_views();
        bots.map(|bot| {
            let placeless = cluster.client(bot).entities().filter(|seen| seen.space() == SpaceId::PLACELESS);
            placeless.map(|seen| seen.get::<Purse>().unwrap().0).sum::<u32>()
        })
    };
    assert_eq!(seen(&mut cluster), [7, 7]);
    for (watches, expected) in [(true, [12, 12]), (false, [7, 7])] {
        for bot in bots {
            cluster.with_client(bot, |client| client.call(&Watch(Some(club), watches)).unwrap());
        }
        assert_eq!(seen(&mut cluster), expected);
    }
    assert_sound(&cluster);
}

struct Listener(Log<u32>);

impl Behaviour for Listener {
    fn act(&mut self, _: &mut Client) -> Result<(), InputError> {
        Ok(())
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        if let Some(Paid(coins)) = event.get() {
            self.0.push(coins);
        }
        Ok(())
    }
}

#[test]
fn what_a_placeless_entity_publishes_reaches_every_zone_and_gateway_once() {
    let mut cluster = start(clubs(|_| {}), 4, seeded(4));
    cluster.add_gateway();
    let heard = [Log::default(), Log::default()];
    let bots = [("near", 0), ("far", 1)].map(|(name, at)| cluster.add_bot(name, Listener(heard[at].clone())));
    cluster.run_for(seconds(2.0));
    let zones = bots.map(|bot| entity(&cluster, cluster.client(bot).avatar().unwrap().id()).zone);
    assert!(zones[0] != zones[1] && cluster.gateway_of(bots[0]) != cluster.gateway_of(bots[1]));
    for coins in 0..20 {
        pay(&mut cluster, "smiths", Dues(coins, 0));
        cluster.run_for(seconds(0.05));
    }
    cluster.run_for(seconds(1.0));
    assert_eq!(heard.map(|log| log.read()), [Vec::from_iter(0..20), Vec::from_iter(0..20)]);
}

#[test]
fn an_order_that_is_repeated_through_a_crash_takes_effect_once() {
    for (seed, wait) in crate::fixtures::seeds::moments(12, 0.4) {
        let mut cluster = start(clubs(|_| {}), 2, Options { check: false, ..seeded(seed) });
        let order = |cluster: &mut Cluster, coins| {
            cluster.send_from_outside("1", Recipient::keyed::<Club>("smiths"), Dues(coins, 1))
        };
        let id = order(&mut cluster, 5).unwrap();
        cluster.run_for(wait);
        for zone in cluster.zones() {
            cluster.crash(zone);
        }
        assert_eq!(order(&mut cluster, 5), Ok(id));
        assert!(order(&mut cluster, 6).unwrap_err().contains("another message"));
        cluster.add_zones(2);
        cluster.heal();
        assert!(cluster.run_until(seconds(5.0), |cluster| awake(cluster).len() == 1));
        cluster.run_for(seconds(1.5));
        assert_eq!((entity(&cluster, id).get(), cluster.emitted().len()), (Some(Purse(5)), 1), "seed {seed}");
        cluster.audit();
        assert_sound(&cluster);
    }
}

#[test]
fn a_kind_that_is_declared_wrongly_is_refused_at_start_up() {
    #[derive(Kind, Default)]
    #[net(id = 9, placeless)]
    struct Placed(Place);
    #[derive(Kind, Default)]
    #[net(id = 9)]
    struct Lost(Purse);
    type Mistake = fn(&mut Game);
    let mistakes: [(Mistake, &str); 6] = [
        (|game| game.kind::<Placed>(), "Placed is placeless, so it cannot"),
        (|game| game.kind::<Lost>(), "needs exactly one, unless it is `placeless`"),
        (|game| game.avatar(|_| Club::default()), "Club is an avatar or keeps instances"),
        (|game| game.park_when_idle::<Member>(1.0), "Member is an avatar"),
        (|game| game.park_when_idle::<Club>(f64::NAN), "Club is to wait NaN s"),
        (|game| game.retire(2, "Club"), "at version 2, but settings().version is 1"),
    ];
    for (mistake, cause) in mistakes {
        let build = |game: &mut Game| {
            game.avatar(|_| Member::default());
            mistake(game);
        };
        let error = Rules::new(build).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
