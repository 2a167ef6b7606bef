//! What the console is told: the timeline, with the reason for each entry, and the warnings.

use crate::fixtures::balls::*;
use crate::fixtures::load::{field, unchecked};
use crate::fixtures::three_zones::*;
use worldmesh_orchestrator::{TimelineEntry, TimelineTopic, Warning, WarningKind};
use worldmesh_store::{Request, Store};

/// The console of one orchestrator.
struct Console {
    node: Node,
    seen: u64,
    warnings: Vec<Warning>,
}

impl Console {
    /// The leader's, with all that has happened so far marked as seen.
    fn of(cluster: &mut Cluster) -> Self {
        let mut console = Self::at(cluster.leader().unwrap());
        console.watch(cluster, 0.5);
        console
    }

    fn at(node: Node) -> Self {
        Self { node, seen: 0, warnings: Vec::new() }
    }

    /// Runs, observing as the real driver does. Returns the new entries.
    fn watch(&mut self, cluster: &mut Cluster, for_s: f64) -> Vec<TimelineEntry> {
        let mut entries = Vec::new();
        for _ in 0..(2.0 * for_s) as usize {
            cluster.run_for(seconds(0.5));
            let observation = cluster.observe(self.node).unwrap();
            entries.extend(observation.timeline().filter(|entry| entry.number > self.seen).cloned());
            self.seen = entries.last().map_or(self.seen, |last| last.number);
            self.warnings = observation.warnings();
        }
        entries
    }

    fn troubles(&self) -> Vec<WarningKind> {
        self.warnings.iter().map(|warning| warning.trouble).collect()
    }
}

/// Checks that there are just these entries, each of whose "text, because reason" has all the parts between stars.
#[track_caller]
fn assert_entries(entries: &[TimelineEntry], expected: &[(TimelineTopic, &str)]) {
    let matches = |(entry, (topic, pattern)): (&TimelineEntry, &(TimelineTopic, &str))| {
        let line = format!("{}, because {}", entry.text, entry.reason);
        entry.topic == *topic && pattern.split('*').all(|part| line.contains(part))
    };
    assert!(entries.len() == expected.len() && entries.iter().zip(expected).all(matches), "{entries:#?}");
}

#[test]
fn a_start_and_an_added_zone_are_logged_with_the_cells_that_each_zone_gets() {
    let mut cluster = start(field(4, 2, |_| 50.0), 1, unchecked());
    let mut console = Console::at(cluster.leader().unwrap());
    let mut entries = console.watch(&mut cluster, 4.0);
    entries[1..3].sort_by_key(|entry| entry.zone);
    assert_entries(
        &entries,
        &[
            (TimelineTopic::Lease, "leads, because it is the world's first"),
            (TimelineTopic::Join, "Gateway 1 joined, because it has started"),
            (TimelineTopic::Join, "Zone 1 joined, because it has started"),
            (TimelineTopic::Move, "16 cells with 32 entities went to zone 1, because they have no live zone"),
        ],
    );
    cluster.add_zones(1);
    let split = "8 cells with 16 entities went from zone 1 to zone 2, because a spare zone takes a share";
    assert_entries(
        &console.watch(&mut cluster, 8.0),
        &[(TimelineTopic::Join, "Zone 2 joined"), (TimelineTopic::Move, split)],
    );
    assert_eq!(console.warnings, []);
}

#[test]
fn a_plan_for_many_zones_takes_few_entries_that_add_up_to_it() {
    let mut cluster = start(field(12, 1, |_| 50.0), 12, unchecked());
    let entries = Console::at(cluster.leader().unwrap()).watch(&mut cluster, 0.5);
    let moves: Vec<_> = entries.iter().filter(|entry| entry.topic == TimelineTopic::Move).collect();
    let cells: u32 =
        moves.iter().map(|entry| entry.text.split(' ').next().unwrap().parse::<u32>().unwrap()).sum();
    assert!(moves.len() == 9 && cells == 144 && moves[0].text.contains("4 smaller moves"), "{moves:#?}");
}

#[test]
fn a_death_is_logged_with_its_cause_and_then_its_recovery() {
    type Fault = fn(&mut Cluster, Node);
    let faults: [(Fault, _); 2] = [
        (Cluster::crash, "declared dead, because its links ended"),
        (|cluster, zone| cluster.pause(zone), "declared dead, because its reports and its commits stopped"),
    ];
    for (seed, (fault, cause)) in (0..).zip(faults) {
        let mut sim = ThreeZones::new(seed);
        let mut console = Console::of(&mut sim);
        let victim = sim.ids[1];
        let node = sim.nodes[1];
        fault(&mut sim, node);
        let entries = console.watch(&mut sim, 4.0);
        let moved = format!("from zone {victim} to*because they have no live zone");
        assert_entries(
            &entries[..3],
            &[
                (TimelineTopic::Death, cause),
                (TimelineTopic::Move, &moved),
                (TimelineTopic::Recovery, "claimed"),
            ],
        );
        assert_eq!([entries[0].zone, entries[2].zone], [Some(victim); 2]);
        assert!(sim.find(resident(1)).is_some() && console.warnings.is_empty());
    }
}

#[test]
fn no_recovery_is_logged_until_the_entities_have_an_owner() {
    let mut cluster = start(rules(add_posts), 1, seeded(0));
    let mut console = Console::of(&mut cluster);
    cluster.crash(cluster.zones()[0]);
    assert_entries(&console.watch(&mut cluster, 5.0), &[(TimelineTopic::Death, "Zone 1 was declared dead")]);
    assert_eq!(console.troubles(), [WarningKind::NoZones, WarningKind::Unclaimed]);

    cluster.add_zones(1);
    let expected = [
        (TimelineTopic::Join, "Zone 2"),
        (TimelineTopic::Move, "64 cells"),
        (TimelineTopic::Recovery, "Zone 1*within 5."),
    ];
    assert_entries(&console.watch(&mut cluster, 3.0), &expected);
    assert_eq!(console.warnings, []);
}

#[test]
fn drains_are_logged_once_with_who_asked_and_end_in_no_death() {
    let mut cluster = start(rules(add_posts), 3, seeded(0));
    let mut console = Console::of(&mut cluster);
    let without_moves = |mut entries: Vec<TimelineEntry>| {
        assert!(entries.iter().any(|entry| entry.reason == "their zone is draining"), "{entries:#?}");
        entries.retain(|entry| entry.topic != TimelineTopic::Move);
        entries
    };
    for _ in 0..2 {
        cluster.drain_zone(ZoneId(1)).unwrap();
    }
    assert_entries(
        &without_moves(console.watch(&mut cluster, 3.0)),
        &[
            (TimelineTopic::Drain, "Zone 1*an operator asked"),
            (TimelineTopic::Leave, "Zone 1*saved everything"),
        ],
    );
    cluster.terminate(ZoneId(2));
    assert_entries(
        &without_moves(console.watch(&mut cluster, 3.0)),
        &[(TimelineTopic::Drain, "Zone 2*told to stop"), (TimelineTopic::Leave, "Zone 2*saved everything")],
    );
    assert!(cluster.drain_zone(ZoneId(3)).is_err());
    assert_entries(&console.watch(&mut cluster, 1.0), &[]);
}

#[test]
fn a_drain_that_cannot_finish_is_logged_as_given_up() {
    let mut cluster = start(rules(add_posts), 2, seeded(0));
    let mut console = Console::of(&mut cluster);
    cluster.drain_zone(ZoneId(1)).unwrap();
    cluster.crash(ZoneId(2));
    let mut entries = console.watch(&mut cluster, 5.0);
    entries.retain(|entry| entry.topic == TimelineTopic::Drain);
    assert_entries(
        &entries,
        &[(TimelineTopic::Drain, "Zone 1 is draining"), (TimelineTopic::Drain, "Zone 1 gave up its drain")],
    );
}

#[test]
fn a_gateway_that_drains_is_logged_differently_from_one_that_crashes() {
    let mut cluster = start(rules(add_posts), 1, seeded(0));
    let mut console = Console::of(&mut cluster);
    let first = cluster.gateways()[0];
    cluster.add_bot("ada", Circler::default());
    cluster.run_for(seconds(1.0));
    let second = cluster.add_gateway();
    assert_entries(&console.watch(&mut cluster, 1.0), &[(TimelineTopic::Join, "Gateway 2")]);
    cluster.terminate(first);
    let expected =
        [(TimelineTopic::Drain, "Gateway 1"), (TimelineTopic::Leave, "Gateway 1*its drain is over")];
    assert_entries(&console.watch(&mut cluster, 6.0), &expected);
    cluster.crash(second);
    assert_entries(&console.watch(&mut cluster, 1.0), &[(TimelineTopic::Leave, "Gateway 2*without a drain")]);
}

#[test]
fn edits_are_logged_and_the_timeline_keeps_only_its_newest_thousand() {
    let mut cluster = start(rules(add_posts), 1, seeded(0));
    let mut console = Console::of(&mut cluster);
    cluster.pin(cell(2), ZoneId(1)).unwrap();
    cluster.unpin(cell(2)).unwrap();
    let expected = [
        (TimelineTopic::Edit, "Cell 2,0 is pinned to zone 1"),
        (TimelineTopic::Edit, "Cell 2,0 is no longer pinned"),
    ];
    assert_entries(&console.watch(&mut cluster, 0.5), &expected);
    for _ in 0..20 {
        for step in 0..60 {
            cluster.pause_balancing(step % 2 == 0).unwrap();
        }
        cluster.run_for(seconds(0.1));
    }
    let numbers: Vec<_> = console.watch(&mut cluster, 0.5).iter().map(|entry| entry.number).collect();
    assert_eq!(numbers, Vec::from_iter(207..=1206));
}

#[test]
fn a_store_that_fails_or_hangs_is_warned_of_until_it_answers() {
    let mut sim = ThreeZones::new(0);
    let mut console = Console::of(&mut sim);
    sim.set_store_down(true);
    assert_entries(
        &console.watch(&mut sim, 2.5),
        &[(TimelineTopic::StoreDown, "the simulator lost the request")],
    );
    assert_eq!(console.troubles(), [WarningKind::StoreDown]);
    assert_entries(&console.watch(&mut sim, 2.0), &[(TimelineTopic::Lease, "stands by*could not renew")]);
    assert_eq!(console.troubles(), [WarningKind::StoreDown, WarningKind::Standby]);
    sim.heal();
    let expected = [
        (TimelineTopic::StoreBack, ""),
        (TimelineTopic::Lease, "leads*renew its lease again"),
        (TimelineTopic::Join, "Gateway"),
    ];
    assert_entries(&console.watch(&mut sim, 3.0), &expected);
    assert_eq!(console.warnings, []);

    sim.set_store_delay(console.node, Some(seconds(5.0)..seconds(5.0)));
    console.watch(&mut sim, 2.5);
    assert!(console.warnings[0].advice.contains("has not answered for 2 s"), "{:?}", console.warnings);
}

#[test]
fn a_standby_says_so_until_it_takes_over() {
    let mut sim = ThreeZones::new(0);
    let leader = sim.leader().unwrap();
    let mut console = Console::at(sim.add_orchestrator());
    assert_entries(
        &console.watch(&mut sim, 1.0),
        &[(TimelineTopic::Lease, "stands by, because another has the lease")],
    );
    assert_eq!(console.troubles(), [WarningKind::Standby]);

    sim.crash(leader);
    let mut entries = console.watch(&mut sim, 4.0);
    entries[1..].sort_by_key(|entry| entry.zone);
    let leads = (TimelineTopic::Lease, "leads*stopped renewing");
    let zone = (TimelineTopic::Join, "Zone*already running");
    assert_entries(&entries, &[leads, (TimelineTopic::Join, "Gateway 1*lost its link"), zone, zone, zone]);
    assert_eq!(console.warnings, []);
}

#[test]
fn a_hot_cell_and_the_zone_that_sheds_for_it_are_named() {
    let in_origin = |at: DVec3| (0.0..16.0).contains(&at.x) && (0.0..16.0).contains(&at.z);
    let mut cluster =
        start(field(4, 4, move |at| if in_origin(at) { 10_000.0 } else { 50.0 }), 2, unchecked());
    let mut console = Console::of(&mut cluster);
    console.watch(&mut cluster, 12.0);
    let ([hot, shedding], zone) = (&console.warnings[..], cluster.status().hot_cells[0].zone) else {
        panic!("{:#?}", console.warnings)
    };
    assert_eq!((hot.trouble, hot.cell), (WarningKind::HotCell, Some(Cell::default())));
    assert!(hot.advice.contains(&format!("in zone {zone}, for 4 entities")), "{hot:?}");
    assert_eq!(shedding.text, format!("Zone {zone} is shedding new logins"));
}

#[test]
fn a_quarantined_entity_is_named_until_it_is_released() {
    let mut sim = ThreeZones::new(0);
    let mut console = Console::of(&mut sim);
    sim.act(traveller(), |_| panic!("tripped"));
    console.watch(&mut sim, 1.5);
    assert_eq!(
        (console.troubles(), &console.warnings[0].entities),
        (vec![WarningKind::Quarantine], &vec![traveller()])
    );
    sim.store().execute(&Request::Release(None)).unwrap();
    console.watch(&mut sim, 1.0);
    assert_eq!(console.warnings, []);
}

#[test]
fn an_entity_that_is_never_clean_is_reported_as_stuck_only_while_it_should_leave() {
    let busy = Switch::default();
    let switch = busy.clone();
    let mut sim = ThreeZones::with(seeded(0), |game| {
        game.system::<&mut Purse>(Phase::Act, move |cx, mut purse| {
            if switch.is_on() && cx.id() == traveller() {
                purse.0 ^= 1;
            }
        })
    });
    let mut console = Console::of(&mut sim);
    busy.set(true);
    console.watch(&mut sim, 3.0);
    sim.move_to_cell(traveller(), 1);
    console.watch(&mut sim, 1.5);
    assert_eq!(console.warnings, []);

    console.watch(&mut sim, 1.5);
    let [Warning { trouble: WarningKind::Stuck, text, entities, .. }] = &console.warnings[..] else {
        panic!("{:#?}", console.warnings)
    };
    assert_eq!((text, entities), (&format!("1 entity is stuck in zone {}", sim.ids[0]), &vec![traveller()]));
    busy.set(false);
    console.watch(&mut sim, 1.5);
    assert!(console.warnings.is_empty() && sim.runs_in(traveller(), 1));
}
