//! Plays out the two recordings. Each ends by checking the client's view against the zone's own state.

use super::kinds::*;
use super::pipeline::Pipeline;
use super::values::{ReportingDecoder, fields, to_hex};
use super::{malformed, messages};
use serde_json::{Map, Value, json};
use std::collections::VecDeque;
use worldmesh_model::prelude::*;
use worldmesh_model::{Progress, Role, SessionNumber, SpaceId, ZoneId, to_words};
use worldmesh_replication::snapshot::Route;

/// The 24 bits of a packet's tick wrap soon after.
const START: Tick = Tick((3 << 24) - 20);
const SPACE: SpaceId = SpaceId((1 << 40) + 7);
/// The ticks that an acknowledgement takes to arrive.
const ROUND_TRIP: usize = 3;

fn motion(x: f64, y: f64, z: f64) -> Motion {
    Motion { position: Position::new(x, y, z), yaw: Angle::towards(x, z), ..Motion::default() }
}

fn assert_converged(pipeline: &Pipeline, reporter: &ReportingDecoder, count: usize) {
    assert_eq!(reporter.decoder.entities().count(), count);
    for seen in reporter.decoder.entities() {
        assert_eq!(seen.lanes(), pipeline.truth(seen.id(), seen.role()), "{:?}", seen.id());
    }
}

struct Script {
    ids: [EntityId; 8],
    avatar: Walker,
    other: Walker,
    everything: Everything,
    rng: Rng,
}

impl Script {
    /// What the entities do in the scene's tick `t`.
    fn play_tick(&mut self, pipeline: &mut Pipeline, t: u32) {
        let Self { ids, avatar, other, everything, rng } = self;
        let [me, walker, drone, rider, thing, newcomer, dodger, sleeper] = ids;
        let time = f64::from(t);
        pipeline.progress = Progress { session: SessionNumber(2), applied: t.min(12) }.to_trailer();
        if t <= 12 {
            avatar.motion =
                Motion { velocity: Vec2::new(0.123, -1.0 / 3.0), ..motion(time / 7.0, 0.0, -1.0) };
        }
        avatar.sheet = Sheet { gold: (t / 16).wrapping_sub(2), health: 100, threat: t, plan: t };
        avatar.quest = (30..50).contains(&t).then_some(Quest(Timer::at(START + 99)));
        other.motion = match t {
            // It walks, climbs, stops dead, is out of view, comes back by a teleport and runs away.
            ..12 => motion(5.0 + time * 0.37, 0.0, 1.0 - time * 0.11),
            12..18 => motion(9.0, time * time * 0.03, -time),
            18..24 => motion(9.0, 8.67, -17.0),
            24..42 => motion(9000.0, 0.0, 0.0),
            _ => Motion { jumps: other.motion.jumps, ..motion(-50.0, -1.0, time.min(52.0) * 1.3) },
        };
        if t == 42 {
            other.motion.jumps.flag();
        }
        other.stunned = (18..22).contains(&t).then_some(Stunned);
        let flight = Flight {
            position: Position::new(0.1, 2.0 + f64::from(t / 4), 3.0),
            rotation: rotation(&mut Rng::new((t / 8).into())),
        };
        let sheet = (t >= 22).then_some(Sheet { gold: 7, health: 9, ..Sheet::default() });
        let flying = Drone(Controller((14..36).contains(&t).then_some(*me)), flight, sheet);
        if t.is_multiple_of(4) && t < 56 {
            everything.1 = Integers::any(rng);
            everything.2 = Floats::any(rng);
        }
        if t.is_multiple_of(10) && t < 56 {
            everything.4 = Fuse(if t == 10 { Timer::OFF } else { Timer::at(Tick(rng.bits())) });
            everything.3 = Containers::any(rng, if t.is_multiple_of(30) { 150 } else { 5 });
        }
        // One runs unevenly and then doubles back, which no velocity foretells. One rests too long to keep its velocity.
        let dodge =
            if t < 40 { time * 0.93 + f64::from(t % 3) * 0.01 } else { 37.0 + f64::from(t.min(60) / 3 % 2) };
        let doze = time.min(5.0) * 0.5 + (time.clamp(50.0, 56.0) - 50.0) * 0.7;
        for (id, x) in [(*dodger, dodge), (*sleeper, doze)] {
            let runner = Rider(motion(x, 0.0, -x), Attachment::default());
            if t == 0 { pipeline.spawn(id, SPACE, &runner, 0) } else { pipeline.write(id, &runner) }
        }
        if t == 0 {
            pipeline.spawn(*me, SPACE, avatar, 0);
            pipeline.spawn(*walker, SPACE, other, 2);
            pipeline.spawn(*drone, SPACE, &flying, u16::MAX);
            pipeline.spawn(*thing, SPACE, everything, 0);
            let attachment = Attachment { parent: Some(*drone), offset: Vec3::new(1.0, 0.5, 0.0) };
            return pipeline.spawn(*rider, SPACE, &Rider(motion(1.0, 2.0, 3.0), attachment), 0);
        }
        pipeline.extrapolate(*me, if t == 13 { [14, 0, 0] } else { [0; 3] });
        pipeline.extrapolate(
            *walker,
            if (18..21).contains(&t) { [0, 99, -100].map(|it| it * (t as i32 - 17)) } else { [0; 3] },
        );
        pipeline.write(*me, avatar);
        pipeline.write(*walker, other);
        pipeline.write(*drone, &flying);
        pipeline.write(*thing, everything);
        match t {
            8 => pipeline.despawn(*rider),
            46 => pipeline.spawn(*newcomer, SPACE, &Rider::default(), 0),
            _ => {}
        }
    }
}

/// The packets that arrive, each with what it does, and the decoder after them.
fn packets() -> (Vec<Value>, Pipeline, ReportingDecoder) {
    let last = EntityId::new(ZoneId::MAX, EntityId::MAX_SERIAL);
    let id = |issuer, serial| EntityId::new(ZoneId(issuer), serial);
    let ids = [id(0, 1), id(1, 1), id(1, 70_000), id(2, 3), last, id(9000, 1), id(3, 1), id(3, 2)];
    let mut script = Script {
        ids,
        avatar: Walker::default(),
        other: Walker::default(),
        everything: Everything::default(),
        rng: Rng::new(1),
    };
    let mut pipeline = Pipeline::new(schema(), START, ids[0]);
    pipeline.link.max_datagram = 200;
    let mut reporter = ReportingDecoder::new(pipeline.catalog.clone(), START);
    let mut vectors = Vec::new();
    let mut acks = VecDeque::new();
    let mut in_flight = Vec::new();
    for t in 0..72 {
        script.play_tick(&mut pipeline, t);
        pipeline.lag = if (46..50).contains(&t) { 2 } else { 0 };
        for _ in 0..[2, 1, 0][t.min(2) as usize] + u32::from(t == 44) {
            let event = Sparked(Some(ids[t as usize % 6]), Angle(t as f32));
            pipeline.viewer.queue_unreliable_event(
                pipeline.catalog.write_event(Sparked::ID, &to_words(&event)).unwrap().into(),
            );
        }
        for (route, packet) in pipeline.step() {
            // The ticks after which its copies arrive.
            let delays: &[u32] = match (route, t) {
                (Route::Stream, _) => &[2],
                (_, 5 | 9 | 10 | 16 | 19 | 27 | 29 | 32 | 35..=37 | 45 | 51) => &[],
                (_, 7 | 22 | 43) => &[2],
                (_, 3 | 44) => &[0, 0, 1],
                _ => &[0],
            };
            in_flight.extend(delays.iter().map(|delay| (t + delay, route, packet.clone())));
        }
        let arrivals = in_flight.extract_if(.., |(due, ..)| *due <= t);
        vectors.extend(arrivals.map(|(_, route, packet)| reporter.receive(route, &packet)));
        acks.push_back(reporter.decoder.ack().clone());
        if acks.len() == ROUND_TRIP {
            pipeline.acknowledge(&acks.pop_front().unwrap());
        }
    }
    assert_converged(&pipeline, &reporter, 7);
    let some = |test: &dyn Fn(&Value) -> bool| vectors.iter().any(test);
    let patch = |packet: &Value, entity: usize| packet["view"].get(ids[entity].to_string()).cloned();
    assert!(some(&|packet| packet["route"] == "stream") && some(&|packet| packet["taken"] == false));
    assert!(
        some(&|packet| patch(packet, 1) == Some(Value::Null)),
        "an entity leaves, and is there at the end"
    );
    assert!(some(&|packet| patch(packet, 2).is_some_and(|patch| patch["own"] == true)), "control passes");
    (vectors, pipeline, reporter)
}

pub fn protocol() -> Value {
    let (packets, pipeline, mut reporter) = packets();
    let catalog = &pipeline.catalog;
    let kinds = catalog.schema().kinds.iter().map(|def| {
        let layout = &catalog[def.id];
        let constants = def.constants.iter().map(|def| &def.record);
        let constants: Map<_, _> = constants
            .map(|def| (def.name.clone(), fields(&def.fields, layout.constant_words(def.id).unwrap())))
            .collect();
        let [client, autonomous] = [Role::Client, Role::Autonomous].map(|role| layout.view(role).widths());
        json!({ "id": def.id, "client": client, "autonomous": autonomous, "constants": constants })
    });
    json!({
        "schema": catalog.schema(),
        "kinds": kinds.collect::<Vec<_>>(),
        "tick": START,
        "packets": packets,
        "malformed_packets": malformed::packets(&mut reporter),
        "events": messages::events(catalog),
        "malformed_events": malformed::events(),
        "commands": messages::commands(catalog),
        "upstream": messages::upstream(catalog, reporter.decoder.ack()),
        "frames": messages::frames(catalog),
        "malformed_frames": malformed::frames(),
    })
}

/// A thousand walkers in one view, who all move and turn in every tick. The first two ticks are entries.
pub fn crowd() -> Value {
    let schema = Schema::of(|schema| {
        schema.kind::<Walker>();
        schema.settings().client_kbit_per_s = 0;
    });
    let ids: Vec<_> = (1..=1000).map(|serial| EntityId::new(ZoneId(1), serial)).collect();
    let mut pipeline = Pipeline::new(schema, START, ids[0]);
    let rng = &mut Rng::new(1);
    let mut reporter = ReportingDecoder::new(pipeline.catalog.clone(), START);
    let mut walkers = Vec::new();
    for id in &ids {
        let motion = motion(rng.range(-30.0..30.0), 0.0, rng.range(-30.0..30.0));
        let walker = Walker { motion, ..Walker::default() };
        pipeline.spawn(*id, SpaceId::OPEN, &walker, 0);
        walkers.push((walker, rng.range(0.02..0.1) as f32));
    }
    let mut ticks = Vec::new();
    let mut acks = VecDeque::new();
    for _ in 0..16 {
        let packets = pipeline.step();
        for (route, packet) in &packets {
            reporter.receive(*route, packet);
        }
        assert_converged(&pipeline, &reporter, ids.len());
        assert!(reporter.decoder.entities().all(|seen| seen.tick() + 1 == pipeline.tick), "they all move");
        ticks.push(packets.iter().map(|(_, packet)| to_hex(packet)).collect::<Vec<_>>());
        acks.push_back(reporter.decoder.ack().clone());
        if acks.len() == 2 {
            pipeline.acknowledge(&acks.pop_front().unwrap());
        }
        for (id, (walker, turn)) in ids.iter().zip(&mut walkers) {
            walker.motion.yaw.0 += *turn;
            *walker.motion.position += walker.motion.yaw.direction() * 0.2;
            pipeline.write(*id, walker);
        }
    }
    let lanes = reporter.decoder.entities().flat_map(|seen| seen.lanes());
    let sum = lanes.fold(0u32, |sum, lane| sum.wrapping_add(*lane));
    json!({ "schema": pipeline.catalog.schema(), "tick": START, "ticks": ticks, "sum_of_lanes": sum })
}
