//! The game of the recorded exchange, and what its player does. **Never change either**: the recording is of them.

use std::sync::Arc;
use worldmesh_client::{Change, Client, Error};
use worldmesh_game::api::{Phase, Rules};
use worldmesh_model::ZoneId;
use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Default)]
#[net(id = 1, predicted)]
pub struct Place {
    #[net(id = 1)]
    pub position: Position,
    #[net(id = 2, bits = 8)]
    pub yaw: Angle,
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2, durable)]
pub struct Diary {
    #[net(id = 1)]
    pub name: Text<12>,
    #[net(id = 2, audience = Autonomous)]
    pub steps: List<u8, 32>,
    #[net(id = 3)]
    pub waves: u8,
}

/// Too large for the datagrams of the recording.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 3)]
pub struct Inscription(pub Text<400>);

#[derive(Component, Clone, Copy, Default)]
#[net(id = 4)]
pub struct Weight(pub f32);

/// For how many more ticks it rolls.
#[derive(Component, Clone, Copy, Default)]
#[net(id = 5)]
pub struct Momentum(#[net(audience = Authority)] pub u8);

#[derive(Kind, Default)]
#[net(id = 1)]
pub struct Visitor(Place, Diary);

#[derive(Kind, Default)]
#[net(id = 2)]
pub struct Statue(Place, Inscription);

#[derive(Kind, Default)]
#[net(id = 3)]
pub struct Cart(Place, Momentum);

#[derive(Input, Clone, Copy)]
#[net(id = 1)]
struct Walk(#[net(min = -1, max = 1, step = 0.25)] Vec2, Angle, u8);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Sign(Text<12>);

#[derive(Rpc, Clone, Copy)]
#[net(id = 2, unreliable)]
struct Wave;

#[derive(Rpc, Clone, Copy)]
#[net(id = 3, open)]
struct Push(u8);

#[derive(Rpc, Clone, Copy)]
#[net(id = 4)]
struct Swear;

#[derive(Event, Clone, Copy)]
#[net(id = 1)]
struct Greeted(Text<12>);

#[derive(Event, Clone, Copy)]
#[net(id = 2, unreliable)]
struct WavedBack(i16);

pub const STEPS: u8 = 24;

pub fn inscription() -> String {
    (0..100).map(|number| format!("{number:03} ")).collect()
}

fn at(x: f64, y: f64, z: f64) -> Place {
    Place { position: Position::new(x, y, z), ..Place::default() }
}

fn walk(place: &mut Place, Walk(way, yaw, _): Walk) {
    *place.position += DVec3::new(way.x.into(), 0.0, way.y.into());
    place.yaw = yaw;
}

/// The cart rolls when it is pushed, and is gone once it stops.
pub fn rules() -> Arc<Rules> {
    let rules = Rules::new(|game| {
        let settings = game.settings();
        settings.name = "museum".to_owned();
        settings.version = 1;
        settings.tick_rate = 30;
        settings.resolution_m = 0.01;
        settings.cell_size_m = 64.0;
        settings.interest_radius_m = 100.0;
        game.avatar(|_| Visitor(at(1.0, 0.0, 2.0), Diary::default()));
        game.constant::<Statue, _>(Weight(812.5));
        game.kind::<Cart>();
        game.event::<Greeted>();
        game.event::<WavedBack>();
        game.generate(|world| {
            world.spawn(Statue(at(-7.25, 1.5, 30.0), Inscription(Text::truncated(&inscription()))));
            world.spawn(Cart(at(10.0, 0.0, -4.0), Momentum(0)));
        });
        game.predict::<Visitor, Place, Walk>(walk);
        game.on_input::<Walk, &mut Diary>(|_, walk, mut diary| _ = diary.steps.push(walk.2));
        game.on_rpc::<Sign, &mut Diary>(|cx, Sign(name), mut diary| {
            diary.name = name;
            cx.tell(Greeted(name));
        });
        game.on_rpc::<Wave, &mut Diary>(|cx, _, mut diary| {
            diary.waves = diary.waves.saturating_add(1);
            cx.tell(WavedBack(-300));
        });
        game.on_rpc::<Push, &mut Momentum>(|_, Push(ticks), mut momentum| momentum.0 = ticks);
        game.on_rpc::<Swear, &Diary>(|cx, _, _| cx.kick("Not in the museum."));
        game.system::<(&mut Place, &mut Momentum)>(
            Phase::Act,
            |cx, (mut place, mut momentum)| match momentum.0 {
                0 => {}
                1 => cx.despawn(),
                _ => {
                    place.position.x += 0.5;
                    momentum.0 -= 1;
                }
            },
        );
    });
    rules.unwrap()
}

pub fn cart() -> EntityId {
    EntityId::new(ZoneId::WORLD, 2)
}

/// A client that does the same for the same bytes, and notes what it sees.
pub struct Player {
    pub client: Client,
    pub steps: u8,
    has_sworn: bool,
    /// Each x of the cart, and `None` when it leaves.
    pub cart: Vec<Option<f64>>,
    pub events: Vec<String>,
    pub ending: Option<Error>,
}

impl Player {
    pub fn new() -> Self {
        let mut client = Client::loading(rules().catalog().schema().clone(), "ada").unwrap();
        client.predict::<Visitor, Place, Walk>(walk).unwrap();
        Self { client, steps: 0, has_sworn: false, cart: Vec::new(), events: Vec::new(), ending: None }
    }

    pub fn receive(&mut self, is_frame: bool, bytes: &bytes::Bytes) {
        let note = |change: Change<'_>| match change {
            Change::Entered(seen) | Change::Changed(seen) if seen.id() == cart() => {
                self.cart.push(Some(seen.position().x))
            }
            Change::Left(id, _) if id == cart() => self.cart.push(None),
            _ => {}
        };
        let outcome = if is_frame {
            self.client.handle_frame(bytes, note)
        } else {
            self.client.handle_datagram(bytes, note)
        };
        self.ending = self.ending.take().or(outcome.err());
        self.client.loaded();
        while let Some(event) = self.client.poll_event() {
            if let Some(Greeted(name)) = event.get() {
                self.events.push(format!("greeted as {name}"));
            }
            if let Some(WavedBack(number)) = event.get() {
                self.events.push(format!("waved back {number}"));
            }
        }
        if !is_frame && self.client.avatar().is_some() {
            self.act();
        }
    }

    fn act(&mut self) {
        let client = &mut self.client;
        if self.steps == STEPS {
            if client.unapplied_inputs() == 0 && !std::mem::replace(&mut self.has_sworn, true) {
                client.call(&Swear).unwrap();
            }
            return;
        }
        match self.steps {
            2 => client.call_open(cart(), &Push(7)).unwrap(),
            5 => client.call(&Sign(Text::truncated("Ada Løve"))).unwrap(),
            9 => client.call(&Wave).unwrap(),
            _ => {}
        }
        let way = match self.steps {
            ..16 => Vec2::new(0.75, -0.25),
            16..23 => Vec2::new(-0.5, 1.0),
            _ => Vec2::ZERO,
        };
        client.send_input(&Walk(way, Angle(std::f32::consts::FRAC_PI_2), self.steps)).unwrap();
        self.steps += 1;
    }
}
