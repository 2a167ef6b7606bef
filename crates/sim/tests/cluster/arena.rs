//! A world for what players see and do. Its zones meet at the origin: two have a half each, and four a quadrant.
//! Nothing happens until a test gives an entity its cue, or a puppet its mind.

use crate::ground::{
    BotId, Cell, ClientLink, Cluster, Context, Game, Options, Phase, Rules, SpaceId, ZoneId,
};
use crate::ground::{assert_sound, entity, seconds};
use crate::stage::Log;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard};
use worldmesh_client::{Behaviour, Change, Client, Heard, InputError, Scene};
use worldmesh_model::SchemaError;
pub use worldmesh_model::prelude::*;

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 1, predicted)]
pub struct Body(pub Position, #[net(bits = 16)] pub Angle, pub Teleports);

/// Numbers and references for a test's own use.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 2)]
pub struct Sheet {
    #[net(id = 1)]
    pub open: u32,
    #[net(id = 2, audience = Autonomous)]
    pub secret: u32,
    #[net(id = 3)]
    pub friend: Option<EntityId>,
    #[net(id = 4)]
    pub turn: Quat,
    #[net(id = 5)]
    pub level: f32,
}

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 3, durable)]
pub struct Fuse(pub Timer, pub u32);

#[derive(Component, Clone, Copy, Debug, Default, PartialEq)]
#[net(id = 4, requires(Fuse))]
pub struct Lit;

#[derive(Kind, Default)]
#[net(id = 1, range = 20)]
pub struct Runner(pub Body, pub Sheet, pub Attachment, pub Groups, pub Sight, pub Topics);

#[derive(Kind, Default)]
#[net(id = 2, range = 20)]
pub struct Wagon(
    pub Body,
    pub Sheet,
    pub Attachment,
    pub Groups,
    pub Controller,
    pub Option<Fuse>,
    pub Option<Lit>,
);

#[derive(Kind, Default)]
#[net(id = 3, always_relevant)]
pub struct Beacon(pub Body, pub Sheet, pub Attachment, pub Groups);

#[derive(Input, Clone, Copy, Debug)]
#[net(id = 1)]
pub struct Walk(#[net(bits = 16)] pub Angle, #[net(min = 0, max = 1, step = 0.05)] pub f32);

#[derive(Event, Clone, Copy)]
#[net(id = 1)]
pub struct Word(pub u32);

#[derive(Event, Clone, Copy)]
#[net(id = 2, unreliable)]
pub struct Whisper(pub u32);

pub const EAST: Walk = Walk(Angle(0.0), 0.5);
pub const HALT: Walk = Walk(Angle(0.0), 0.0);

pub fn step(body: &mut Body, Walk(heading, pace): Walk) {
    *body.0 += heading.direction() * f64::from(pace);
    body.1 = heading;
}

pub fn at(x: f64, z: f64) -> Body {
    Body(Position::new(x, 0.0, z), Angle(0.0), Teleports::default())
}

pub fn wagon(x: f64, z: f64) -> Wagon {
    Wagon { 0: at(x, z), ..Wagon::default() }
}

/// A round trip of 100 ms.
pub fn far_clients(seed: u64, loss: f64) -> Options {
    let clients = ClientLink { delay: seconds(0.048)..seconds(0.052), loss, duplication: 0.0 };
    Options { seed, clients, ..Options::default() }
}

/// The game with no entity in it, and then whatever `more` adds.
pub fn arena_rules(more: impl FnOnce(&mut Game)) -> Arc<Rules> {
    let build = |game: &mut Game| {
        (game.settings().cell_size_m, game.settings().interest_radius_m) = (32.0, 40.0);
        game.avatar(|_| Runner { 0: at(-10.0, 10.0), ..Runner::default() });
        game.kind::<Beacon>();
        game.predict::<Runner, _, _>(step);
        game.predict::<Wagon, _, _>(step);
        game.event::<Word>();
        game.event::<Whisper>();
        more(game);
    };
    Rules::new(build).unwrap()
}

/// The call in which an entity acts on its cue. What its kind lacks is thrown away.
pub struct Me<'a, 'call, 'tick> {
    pub cx: &'a mut Context<'call, 'tick>,
    pub body: &'a mut Body,
    pub sheet: &'a mut Sheet,
    pub seat: &'a mut Attachment,
    pub groups: &'a mut Groups,
    pub sight: &'a mut Sight,
    pub topics: &'a mut Topics,
    pub driver: &'a mut Controller,
}

/// It is called in every tick until it returns false.
type Cue = Box<dyn FnMut(&mut Me<'_, '_, '_>) -> bool + Send>;
type Cues = Arc<Mutex<Vec<(EntityId, Cue)>>>;

pub struct Arena {
    pub cluster: Cluster,
    /// West and east; or north-west, north-east, south-west and south-east, where north is +z.
    pub zones: Vec<ZoneId>,
    cues: Cues,
}

fn add_cues(game: &mut Game, cues: &Cues) {
    type Common<'a> = (&'a mut Body, &'a mut Sheet, &'a mut Attachment, &'a mut Groups);
    let perform = |cues: &Cues, me: &mut Me<'_, '_, '_>| {
        cues.lock().unwrap().retain_mut(|(id, cue)| *id != me.cx.id() || cue(me));
    };
    let [first, second, third] = [(); 3].map(|()| cues.clone());
    game.system::<(Common, &mut Sight, &mut Topics)>(
        Phase::Act,
        move |cx, (mut it, mut sight, mut topics)| {
            let (body, sheet, seat, groups, driver) =
                (&mut *it.0, &mut *it.1, &mut *it.2, &mut *it.3, &mut Controller(None));
            perform(
                &first,
                &mut Me { cx, body, sheet, seat, groups, sight: &mut sight, topics: &mut topics, driver },
            );
        },
    );
    game.system::<(Common, &mut Controller)>(Phase::Act, move |cx, (mut it, mut driver)| {
        let (body, sheet, seat, groups, (sight, topics)) =
            (&mut *it.0, &mut *it.1, &mut *it.2, &mut *it.3, &mut Default::default());
        perform(&second, &mut Me { cx, body, sheet, seat, groups, sight, topics, driver: &mut driver });
    });
    game.system::<Common>(Phase::Act, move |cx, mut it| {
        if !cx.has::<Sight>() && !cx.has::<Controller>() {
            let (body, sheet, seat, groups) = (&mut *it.0, &mut *it.1, &mut *it.2, &mut *it.3);
            let (sight, topics, driver) = &mut Default::default();
            perform(&third, &mut Me { cx, body, sheet, seat, groups, sight, topics, driver });
        }
    });
}

impl Arena {
    pub fn new(zones: usize, options: Options, more: impl FnOnce(&mut Game)) -> Self {
        let cues = Cues::default();
        let rules = arena_rules(|game| {
            more(game);
            add_cues(game, &cues);
        });
        let mut cluster = Cluster::new(rules, options);
        cluster.add_zones(zones);
        assert!(cluster.run_until(seconds(3.0), |cluster| cluster.ready_zones().len() == zones));
        let ids = cluster.ready_zones();
        for (x, z) in (-3..3).flat_map(|x| (-3..3).map(move |z| (x, z))) {
            let zone = ids[(usize::from(x >= 0) + 2 * usize::from(z < 0)) % zones];
            cluster.pin(Cell { space: SpaceId::OPEN, x, z }, zone).unwrap();
        }
        cluster.run_for(seconds(2.0));
        Self { cluster, zones: ids, cues }
    }

    /// Has an entity act in each tick that it runs, until the cue returns false.
    pub fn direct(&self, id: EntityId, cue: impl FnMut(&mut Me<'_, '_, '_>) -> bool + Send + 'static) {
        self.cues.lock().unwrap().push((id, Box::new(cue)));
    }

    /// Has an entity act once, and runs until it has.
    #[track_caller]
    pub fn act(&mut self, id: EntityId, act: impl FnOnce(&mut Me<'_, '_, '_>) + Send + 'static) {
        let (mut act, done) = (Some(act), Log::default());
        let note = done.clone();
        self.direct(id, move |me| act.take().map(|act| act(me)).map(|()| note.push(())).is_none());
        self.until(|_| !done.read().is_empty());
    }

    /// Ends every cue.
    pub fn cut_all(&self) {
        self.cues.lock().unwrap().clear();
    }

    #[track_caller]
    pub fn until(&mut self, done: impl FnMut(&Cluster) -> bool) {
        assert!(self.run_until(seconds(15.0), done), "it never happened; {:?}", self.violations().examples);
    }

    pub fn wait(&mut self, time_s: f64) {
        self.run_for(seconds(time_s));
    }

    #[track_caller]
    pub fn get<C: Component>(&self, id: EntityId) -> C {
        entity(self, id).get().expect("it has the component")
    }

    /// The index in `zones` of the entity's owner.
    #[track_caller]
    pub fn owner(&self, id: EntityId) -> usize {
        self.zones
            .iter()
            .position(|zone| *zone == entity(self, id).zone)
            .expect("it is one of the first zones")
    }

    /// Logs a player in, and waits until it has all of its view.
    #[track_caller]
    pub fn join(&mut self, account: &str) -> Player {
        let puppet = Puppet::default();
        let bot = self.add_bot(account, puppet.clone());
        self.until(|cluster| cluster.client(bot).avatar().is_some());
        self.wait(0.4);
        Player { bot, id: self.cluster.client(bot).avatar().unwrap().id(), puppet }
    }

    pub fn client(&self, player: &Player) -> &Client {
        self.cluster.client(player.bot)
    }

    pub fn sees(&self, player: &Player, id: EntityId) -> bool {
        self.client(player).entity(id).is_some()
    }

    #[track_caller]
    pub fn finish(&mut self) {
        self.heal();
        self.settle();
        assert_sound(self);
    }
}

impl Deref for Arena {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

type Mind = Box<dyn FnMut(&mut Client, &Scene<Vec<String>>) -> Result<(), InputError> + Send>;

#[derive(Default)]
pub struct Strings {
    pub scene: Scene<Vec<String>>,
    /// What the scene's callbacks wrote.
    pub notes: Vec<String>,
    pub words: Vec<u32>,
    pub whispers: Vec<u32>,
    /// How many entities have left its view.
    pub leaves: usize,
    mind: Option<Mind>,
}

/// A client that predicts, has a scene, and does what a test tells it.
#[derive(Clone, Default)]
pub struct Puppet(Arc<Mutex<Strings>>);

#[derive(Clone)]
pub struct Player {
    pub bot: BotId,
    pub id: EntityId,
    pub puppet: Puppet,
}

impl Puppet {
    pub fn strings(&self) -> MutexGuard<'_, Strings> {
        self.0.lock().unwrap()
    }

    /// Has it do this for each input that is due, after its scene has been updated.
    pub fn each_tick(
        &self,
        mind: impl FnMut(&mut Client, &Scene<Vec<String>>) -> Result<(), InputError> + Send + 'static,
    ) {
        self.strings().mind = Some(Box::new(mind));
    }

    /// Has it do this in its next tick only.
    pub fn once(&self, act: impl FnOnce(&mut Client) -> Result<(), InputError> + Send + 'static) {
        let mut act = Some(act);
        self.each_tick(move |client, _| act.take().map_or(Ok(()), |act| act(client)));
    }

    /// Has it send `walk` in each tick, and note what `look` finds in its scene.
    pub fn film<T: Send + 'static>(
        &self,
        walk: Walk,
        look: impl Fn(&Scene<Vec<String>>) -> Option<T> + Send + 'static,
    ) -> Log<T> {
        let frames = Log::default();
        let log = frames.clone();
        self.each_tick(move |client, scene| {
            look(scene).into_iter().for_each(|frame| log.push(frame));
            client.send_input(&walk).map(drop)
        });
        frames
    }
}

impl Deref for Player {
    type Target = Puppet;

    fn deref(&self) -> &Puppet {
        &self.puppet
    }
}

impl Behaviour for Puppet {
    fn prepare(&mut self, client: &mut Client) -> Result<(), SchemaError> {
        client.predict::<Runner, _, _>(step).and_then(|()| client.predict::<Wagon, _, _>(step))
    }

    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        let Strings { scene, notes, mind, .. } = &mut *self.strings();
        scene.update(client, notes);
        mind.as_mut().map_or(Ok(()), |mind| mind(client, scene))
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        let mut strings = self.strings();
        strings.leaves += usize::from(matches!(change, Change::Left(..)));
        strings.scene.observe(change);
        Ok(())
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        let mut strings = self.strings();
        strings.words.extend(event.get().map(|Word(number)| number));
        strings.whispers.extend(event.get().map(|Whisper(number)| number));
        Ok(())
    }
}

/// A walk that goes round the origin at this distance, from wherever the client predicts that its avatar is.
pub fn circling(client: &Client, radius_m: f64, pace: f32) -> Walk {
    let at = *client.predicted::<Body>(client.avatar().unwrap().controlled().unwrap()).unwrap().0;
    let turn = (1.57 + (at.x.hypot(at.z) - radius_m) / 3.0).clamp(0.5, 3.0) as f32;
    Walk(Angle(Angle::towards(at.x, at.z).0 + turn), pace)
}
