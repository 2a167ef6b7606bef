//! A world small enough to script: three zones with a cell each, in a row. Each cell has a resident, and the
//! first also has a traveller and the avatars. Nothing happens until a test gives an entity its cue.

use crate::ground::*;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use worldmesh_client::{Behaviour, Change, Client, Heard, InputError};
use worldmesh_store::{Reply, Request, Store, StoredRow};

/// What each resident and the traveller start with.
pub const COINS: u32 = 100;

#[derive(Message, Clone, Copy)]
#[net(id = 1, durable)]
pub struct Pay(pub u32);

#[derive(Rpc, Clone, Copy)]
#[net(id = 1)]
struct Say(u32);

#[derive(Event, Clone, Copy)]
#[net(id = 1)]
struct Plain(u32);

#[derive(Event, Clone, Copy)]
#[net(id = 2, committed)]
struct Firm(u32);

/// A list that game code or a bot adds to and a test reads. No crash takes anything out of it.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Log<T> {
    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn read(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.0.lock().unwrap().clone()
    }
}

/// The call in which an entity acts on its cue.
pub struct Actor<'a, 'call, 'tick> {
    pub cx: &'a mut Context<'call, 'tick>,
    pub place: &'a mut Place,
    pub purse: &'a mut Purse,
}

impl Actor<'_, '_, '_> {
    pub fn pay<'a>(&mut self, to: impl Into<Recipient<'a>>, amount: u32) {
        self.purse.0 -= amount;
        self.cx.send(to, Pay(amount));
    }
}

type Cue = Box<dyn FnOnce(&mut Actor<'_, '_, '_>) + Send>;

/// What the game and its players note down.
#[derive(Clone, Default)]
pub struct Notes {
    /// The amount of each payment that was handled.
    pub paid: Log<u32>,
    /// The amount of each payment that came back, and from whom.
    pub bounced: Log<(u32, Option<EntityId>)>,
    /// The number of each RPC that was handled, and of each plain and committed event that was heard.
    pub said: Log<u32>,
    pub plain: Log<u32>,
    pub firm: Log<u32>,
    /// The entity of each sample that was flagged as a discontinuity.
    pub jumps: Log<EntityId>,
}

pub struct Stage {
    pub cluster: Cluster,
    /// By cell.
    pub ids: [ZoneId; 3],
    pub nodes: [Node; 3],
    pub notes: Notes,
    /// Whether players call RPCs, besides sending an input in every tick.
    pub talking: Switch,
    cues: Log<(EntityId, Cue)>,
}

pub fn resident(cell: usize) -> EntityId {
    generated(1 + cell as u64)
}

pub fn traveller() -> EntityId {
    generated(4)
}

pub fn cell(index: usize) -> Cell {
    Cell { space: SpaceId::OPEN, x: index as i32, z: 0 }
}

pub fn middle(cell: usize) -> Place {
    Place(Position::new(8.0 + 16.0 * cell as f64, 0.0, 8.0))
}

/// Moments spread evenly over `span_s`, each with a seed of its own.
pub fn moments(count: u32, span_s: f64) -> impl Iterator<Item = (u64, std::time::Duration)> {
    (0..count).map(move |step| (step.into(), seconds(span_s) * step / count))
}

impl Stage {
    pub fn new(seed: u64) -> Self {
        Self::with(seeded(seed), |_| {})
    }

    /// The handlers that `more` adds come before the stage's own.
    pub fn with(options: Options, more: impl FnOnce(&mut Game)) -> Self {
        let (notes, cues) = (Notes::default(), Log::default());
        let rules = rules(|game| {
            game.avatar(|_| Walker(middle(0), Digest(0), Purse(0)));
            game.generate(|world| {
                for cell in [0, 1, 2, 0] {
                    world.spawn(Ball(middle(cell), Velocity::default(), Purse(COINS), Tally::default()));
                }
            });
            more(game);
            add_script(game, notes.clone(), cues.clone());
        });
        let mut cluster = Cluster::new(rules, options);
        cluster.add_zones(3);
        assert!(cluster.run_until(seconds(3.0), |cluster| cluster.entities().len() >= 4));
        let ids: [ZoneId; 3] = cluster.ready_zones().try_into().unwrap();
        (0..3).for_each(|index| cluster.pin(cell(index), ids[index]).unwrap());
        // An entity that was adopted stays for half a second.
        cluster.run_for(seconds(0.75));
        let nodes = ids.map(|id| cluster.zone(id).unwrap());
        let stage = Self { cluster, ids, nodes, notes, talking: Switch::default(), cues };
        assert!((0..3).all(|index| stage.runs_in(resident(index), index)));
        stage
    }

    /// Has an entity act once, in the next tick that it runs.
    pub fn cue(&self, id: EntityId, act: impl FnOnce(&mut Actor<'_, '_, '_>) + Send + 'static) {
        self.cues.push((id, Box::new(act)));
    }

    /// Gives a cue, and runs until just after the tick that takes it.
    #[track_caller]
    pub fn act(&mut self, id: EntityId, act: impl FnOnce(&mut Actor<'_, '_, '_>) + Send + 'static) {
        self.cue(id, act);
        self.until(|stage| stage.cues.0.lock().unwrap().is_empty());
    }

    /// Puts an entity in the middle of a cell.
    #[track_caller]
    pub fn jump(&mut self, id: EntityId, cell: usize) {
        self.act(id, move |me| *me.place = middle(cell));
    }

    /// Runs until `done`, which must come within 15 s, and overshoots by less than a store's round trip.
    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let limit = self.now() + seconds(15.0);
        while !done(self) {
            assert!(self.now() < limit, "it never happened; {:?}", self.violations().examples);
            self.run_for(seconds(0.001));
        }
    }

    pub fn find(&self, id: EntityId) -> Option<Entity> {
        self.entities().into_iter().find(|entity| entity.id == id)
    }

    /// Whether the zone that began with this cell runs the entity.
    pub fn runs_in(&self, id: EntityId, cell: usize) -> bool {
        self.find(id).is_some_and(|entity| entity.zone == self.ids[cell])
    }

    #[track_caller]
    pub fn purse(&self, id: EntityId) -> u32 {
        self.find(id).expect("it is in the world").get::<Purse>().unwrap().0
    }

    #[track_caller]
    pub fn row(&mut self, id: EntityId) -> StoredRow {
        self.store().row(id).expect("it has a row").clone()
    }

    pub fn is_alive(&mut self, cell: usize) -> bool {
        self.cluster.store().is_alive(self.ids[cell])
    }

    /// How many commits the store has had from the zone that began with this cell.
    pub fn commits(&mut self, cell: usize) -> u64 {
        let Ok(Reply::ClusterState(survey)) = self.store().execute(&Request::ReadClusterState) else {
            unreachable!()
        };
        survey.commits[survey.membership.live.binary_search(&self.ids[cell]).expect("it is alive")]
    }

    /// Runs until the store has had one more of those, and returns their number.
    #[track_caller]
    pub fn next_commit(&mut self, cell: usize) -> u64 {
        let before = self.commits(cell);
        self.until(|stage| stage.commits(cell) > before);
        before + 1
    }

    /// Starts a player's login.
    pub fn knock(&mut self, account: &str) -> BotId {
        let player = Player { notes: self.notes.clone(), talking: self.talking.clone(), acts: 0, calls: 0 };
        self.add_bot(account, player)
    }

    /// Logs a player in, and returns it with its avatar.
    #[track_caller]
    pub fn join(&mut self, account: &str) -> (BotId, EntityId) {
        let bot = self.knock(account);
        self.until(|stage| stage.client(bot).applied_inputs() > 0);
        (bot, self.client(bot).avatar().unwrap().id())
    }

    /// Heals and settles the cluster, and checks that no promise was broken and that no coin was made or lost.
    #[track_caller]
    pub fn finish(&mut self) -> Audit {
        self.heal();
        self.run_for(seconds(0.4));
        let audit = self.settle();
        assert_sound(self);
        assert_eq!(audit.sums.get("coins"), (4 * COINS).into());
        audit
    }
}

impl Deref for Stage {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}

fn add_script(game: &mut Game, Notes { paid, bounced, said, .. }: Notes, cues: Log<(EntityId, Cue)>) {
    game.system::<(&mut Place, &mut Purse)>(Phase::Act, move |cx, (mut place, mut purse)| {
        // The lock is let go first, since a cue may panic.
        let cue = cues.0.lock().unwrap().extract_if(.., |(id, _)| *id == cx.id()).next();
        if let Some((_, act)) = cue {
            act(&mut Actor { cx, place: &mut place, purse: &mut purse });
        }
    });
    game.on::<Pay, &mut Purse>(move |_, Pay(amount), mut purse| {
        purse.0 += amount;
        paid.push(amount);
    });
    game.on_bounce::<Pay, &mut Purse>(move |cx, Pay(amount), mut purse| {
        purse.0 += amount;
        bounced.push((amount, cx.sender()));
    });
    game.count::<Purse>(|purse, sums| sums.add("coins", purse.0));
    game.count_mail::<Pay>(|pay, sums| sums.add("coins", pay.0));
    game.event::<Plain>();
    game.event::<Firm>();
    game.on_rpc::<Say, ()>(move |cx, Say(number), ()| {
        said.push(number);
        cx.tell(Plain(number));
        cx.tell(Firm(number));
    });
}

/// Marks time, and while it is talking makes five numbered calls a second.
struct Player {
    notes: Notes,
    talking: Switch,
    acts: u16,
    calls: u32,
}

impl Behaviour for Player {
    fn act(&mut self, client: &mut Client) -> Result<(), InputError> {
        self.acts += 1;
        if self.talking.is_on() && self.acts.is_multiple_of(6) {
            client.call(&Say(self.calls + 1))?;
            self.calls += 1;
        }
        client.send_input(&Step(Angle(0.0), 0.0, self.acts - 1)).map(drop)
    }

    fn observe(&mut self, change: Change<'_>) -> Result<(), String> {
        if let Change::Changed(seen) = change
            && seen.is_discontinuous()
        {
            self.notes.jumps.push(seen.id());
        }
        Ok(())
    }

    fn hear(&mut self, event: &Heard) -> Result<(), String> {
        event.get().into_iter().for_each(|Plain(number)| self.notes.plain.push(number));
        event.get().into_iter().for_each(|Firm(number)| self.notes.firm.push(number));
        Ok(())
    }
}
