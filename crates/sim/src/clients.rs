//! Bots in the simulator. Like real ones, they resume on the next gateway when they lose theirs.

use crate::network::{Name, Payload};
use crate::process::{Clock, Machine};
use crate::{ClientLink, Cluster, Node, Who};
use bytes::Bytes;
use std::time::Duration;
use worldmesh_client::{Behaviour, Change, Client, Close, Error, SILENCE, Skipped};
use worldmesh_model::{Event, Time};
use worldmesh_testkit::checkers::Seams;
use worldmesh_testkit::{Bot, BotReport};

/// Names a bot in a [`Cluster`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BotId(pub(crate) Node);

pub(crate) struct Player {
    pub(crate) bot: Bot,
    seams: Seams,
    /// When it last received anything, while it has a connection.
    heard: Option<Time>,
    /// All that it has been sent, if that is being recorded.
    received: Option<Vec<Bytes>>,
}

impl Player {
    pub(crate) fn poll(&mut self) -> Option<Payload> {
        let (client, _) = self.heard.map(|_| self.bot.io())?;
        client.poll_frame().map(Payload::Frame).or_else(|| client.poll_datagram().map(Payload::Datagram))
    }

    pub(crate) fn wake_at(&self) -> Option<Time> {
        self.heard.and(self.bot.wake_at().into_iter().chain(self.gives_up_at()).min())
    }

    fn gives_up_at(&self) -> Option<Time> {
        self.heard.filter(|_| self.bot.client().is_welcomed()).map(|heard| heard + SILENCE)
    }
}

impl Cluster {
    /// Connects a bot that logs in as `account`. With `()` for a behaviour it does only what
    /// [`Self::with_client`] says. Bots take the gateways in turn.
    pub fn add_bot(&mut self, account: &str, behaviour: impl Behaviour + 'static) -> BotId {
        let bot = Bot::new(self.rules.catalog().schema().clone(), account, Box::new(behaviour));
        let bot = bot.expect("the schema was compiled before").keeping_events();
        let bot = if self.options.lockstep { bot.in_lockstep() } else { bot };
        let (player, turn) =
            (Player { bot, seams: Seams::default(), heard: None, received: None }, self.players().count());
        let rate = (1e6 * (1.0 + self.options.client_clock_drift)).round() as u32;
        let clock = Clock { started: Time::ZERO, rate, ahead: Duration::ZERO };
        let node = self.start(Machine::Bot(player.into()), clock);
        self.processes[node.0].turn = turn;
        self.keep_dialling(node, Name::Gateway, None);
        BotId(node)
    }

    pub(crate) fn players(&self) -> impl Iterator<Item = (Node, &Player)> {
        self.nodes().filter_map(|(node, process)| match &process.machine {
            Machine::Bot(player) => Some((node, &**player)),
            _ => None,
        })
    }

    /// Whether the bot has neither logged out nor been closed for good.
    pub(crate) fn wants_to_play(&self, bot: impl Who) -> bool {
        !self.processes[bot.node(self).0].dials.is_empty()
    }

    fn bot(&self, id: BotId) -> &Bot {
        let Machine::Bot(player) = &self.processes[id.0.0].machine else {
            panic!("the bot was made to crash")
        };
        &player.bot
    }

    /// A bot's client, with its view of the world, also after its session has ended.
    pub fn client(&self, bot: BotId) -> &Client {
        self.bot(bot).client()
    }

    /// Why a bot has no session, unless it logged out or has never had one.
    pub fn failure(&self, bot: BotId) -> Option<&Error> {
        self.bot(bot).failure()
    }

    /// The events of one type among the last 1,024 that a bot has heard, oldest first.
    pub fn heard<E: Event>(&self, bot: BotId) -> Vec<E> {
        self.bot(bot).events().filter_map(|event| event.get()).collect()
    }

    /// The last 1,024 of a bot's RPCs that zones did not run, oldest first.
    pub fn skipped(&self, bot: BotId) -> Vec<Skipped> {
        self.bot(bot).skipped().copied().collect()
    }

    /// Has a bot's client do something now, such as call an RPC.
    pub fn with_client<R>(&mut self, bot: BotId, act: impl FnOnce(&mut Client) -> R) -> R {
        let Machine::Bot(player) = &mut self.processes[bot.0.0].machine else {
            panic!("the bot was made to crash")
        };
        let outcome = act(player.bot.io().0);
        self.drain(bot.0);
        outcome
    }

    /// Gives every frame and datagram that a bot has received since the last call. The first call starts the record.
    #[doc(hidden)]
    pub fn take_received(&mut self, id: BotId) -> Vec<Vec<u8>> {
        let Machine::Bot(player) = &mut self.processes[id.0.0].machine else { return Vec::new() };
        player.received.replace(Vec::new()).into_iter().flatten().map(Vec::from).collect()
    }

    /// The gateway that a bot is connected to.
    pub fn gateway_of(&self, id: BotId) -> Option<Node> {
        Some(self.network.streams.get(self.processes[id.0.0].links.get(&Name::Gateway)?)?.ends[1].node)
    }

    /// What the bots have measured.
    #[doc(hidden)]
    pub fn bot_report(&self) -> BotReport {
        BotReport::of(self.players().map(|(_, player)| &player.bot))
    }

    /// Stops every bot from acting.
    pub fn rest_bots(&mut self) {
        for process in &mut self.processes {
            if let Machine::Bot(player) = &mut process.machine {
                player.bot.rest();
            }
        }
    }

    /// Logs a bot out.
    pub fn disconnect(&mut self, id: BotId) {
        self.send(id.0, Name::Gateway, Payload::Close(Close::Left));
        self.abandon(id);
    }

    /// Ends a bot without a word to its gateway, as a power cut would.
    pub fn abandon(&mut self, id: BotId) {
        let process = &mut self.processes[id.0.0];
        if let Machine::Bot(player) = &mut process.machine {
            (player.heard, process.dials, process.links) = Default::default();
            process.paused = Some(Vec::new());
        }
    }

    /// Has a bot give up its connection without a word, and resume. To the gateway the old one looks alive.
    pub fn reconnect(&mut self, id: BotId) {
        if self.processes[id.0.0].links.remove(&Name::Gateway).is_some() {
            self.fault();
            self.bot_receives(id.0, Payload::Down);
            self.dial(id.0, Name::Gateway);
        }
    }

    /// Sends the gateway any bytes as a datagram from this bot, as a faulty or dishonest client could.
    #[doc(hidden)]
    pub fn forge_datagram(&mut self, id: BotId, datagram: Vec<u8>) {
        self.send(id.0, Name::Gateway, Payload::Datagram(datagram.into()));
    }

    /// Changes the network between clients and gateways.
    pub fn set_client_link(&mut self, link: ClientLink) {
        self.options.clients = link;
    }

    pub(crate) fn wake_bot(&mut self, node: Node) {
        let now = self.processes[node.0].clock.read(self.now());
        let Machine::Bot(player) = &mut self.processes[node.0].machine else { return };
        player.bot.update(now);
        if player.gives_up_at().is_some_and(|at| at <= now) {
            self.reset(node, Name::Gateway, Payload::Close(Close::Dropped));
        }
    }

    fn follow_redirect(&mut self, bot: Node, address: &str) {
        if let Some(turn) = self.gateways().iter().position(|gateway| gateway.0.to_string() == address) {
            self.processes[bot.0].turn = turn;
        }
        self.reset(bot, Name::Gateway, Payload::Close(Close::Dropped));
    }

    pub(crate) fn bot_receives(&mut self, node: Node, payload: Payload) {
        let (now, process) = (self.network.now, &mut self.processes[node.0]);
        let Machine::Bot(player) = &mut process.machine else { return };
        let (Player { bot, seams, heard, received }, local) = (&mut **player, process.clock.read(now));
        *heard = Some(local);
        if let (Some(received), Payload::Frame(bytes) | Payload::Datagram(bytes)) = (received, &payload) {
            received.push(bytes.clone());
        }
        let outcome = {
            let (client, mut report) = bot.io();
            let world = (client.epoch(), client.settings().version);
            let report = |change: Change<'_>| {
                report(change);
                self.judge.client_saw(now, world, change, seams);
            };
            match payload {
                Payload::Frame(frame) => client.handle_frame(&frame, report),
                Payload::Datagram(datagram) => client.handle_datagram(&datagram, report),
                Payload::Close(reason) => Err(Error::Closed(reason)),
                Payload::Down => Err(Error::Transport("the gateway is gone".to_owned())),
                _ => Ok(()),
            }
        };
        bot.update(local);
        if let Err(error) = outcome {
            if !error.is_passing() {
                (process.dials, process.links) = Default::default();
            }
            *heard = None;
            self.judge.excuse_seams(now);
            bot.fail(error.clone());
            if let Error::Redirected(address) = error {
                self.follow_redirect(node, &address);
            }
        }
    }
}
