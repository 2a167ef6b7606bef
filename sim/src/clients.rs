//! Bots in the simulator, and the unreliable network between them and the gateway.

use crate::network::{Happening, Node, Payload};
use crate::{ClientLink, Cluster};
use worldmesh_client::{Behaviour, Change, Close, Error};
use worldmesh_harness::checkers::Seams;
use worldmesh_harness::{Bot, BotReport};
use worldmesh_model::Time;

/// Names a bot in a [`Cluster`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BotId(usize);

pub(crate) struct Player {
    pub(crate) bot: Bot,
    seams: Seams,
    pub(crate) connected: bool,
}

impl Cluster {
    /// Connects a bot that logs in as `account`.
    pub fn add_bot(&mut self, account: &str, behaviour: impl Behaviour + 'static) -> BotId {
        let bot = Bot::new(self.rules.catalog().schema().clone(), account, Box::new(behaviour));
        let (bot, index) = (bot.expect("the schema was compiled before"), self.players.len());
        self.players.push(Player { bot, seams: Seams::default(), connected: true });
        self.network.open(Node::Bot(index), Node::Gateway, &self.options.clients.delay);
        BotId(index)
    }

    /// A bot, also after its session has ended.
    pub fn bot(&self, id: BotId) -> &Bot {
        &self.players[id.0].bot
    }

    /// What the bots have measured.
    pub fn bot_report(&self) -> BotReport {
        BotReport::of(self.players.iter().map(|player| &player.bot))
    }

    /// Stops every bot from acting.
    pub fn rest_bots(&mut self) {
        self.players.iter_mut().for_each(|player| player.bot.rest());
    }

    /// Closes a bot's connection.
    pub fn disconnect(&mut self, id: BotId) {
        self.players[id.0].connected = false;
        self.carry(Node::Bot(id.0), Node::Gateway, Payload::Close(Close::Left));
    }

    /// Sends the gateway any bytes as a datagram from this bot, as a faulty or dishonest client could.
    pub fn forge_datagram(&mut self, id: BotId, datagram: Vec<u8>) {
        self.carry(Node::Bot(id.0), Node::Gateway, Payload::Datagram(datagram.into()));
    }

    /// Changes the network between clients and the gateway.
    pub fn set_client_link(&mut self, link: ClientLink) {
        self.options.clients = link;
    }

    /// Sends something between a client and the gateway.
    pub(crate) fn carry(&mut self, from: Node, to: Node, payload: Payload) {
        let ClientLink { delay, loss, duplication } = &self.options.clients;
        let Payload::Datagram(datagram) = payload else { return self.network.send(from, to, delay, payload) };
        let copies = usize::from(!self.network.rng.chance(*loss))
            * (1 + usize::from(self.network.rng.chance(*duplication)));
        for payload in std::iter::repeat_n(datagram, copies).map(Payload::Datagram) {
            self.network.schedule_within(delay, Happening::Arrive { from, to, stream: None, payload });
        }
    }

    pub(crate) fn bot_receives(&mut self, index: usize, payload: Payload) {
        let Player { bot, seams, connected: connected @ true } = &mut self.players[index] else { return };
        let outcome = {
            let (client, mut report) = bot.io();
            let report = |change: Change<'_>| {
                report(change);
                if self.options.check {
                    self.judge.client_saw(self.network.now, change, seams);
                }
            };
            match payload {
                Payload::Frame(frame) => client.handle_frame(&frame, report),
                Payload::Datagram(datagram) => client.handle_datagram(&datagram, report),
                Payload::Close(reason) => Err(Error::Closed(reason)),
                _ => Ok(()),
            }
        };
        bot.update(self.network.now);
        if let Err(error) = outcome {
            bot.fail(error);
            *connected = false;
        }
    }

    pub(crate) fn drain_bot(&mut self, index: usize) -> Option<Time> {
        let Player { bot, connected: true, .. } = &mut self.players[index] else { return None };
        let (wake_at, (client, _)) = (bot.wake_at(), bot.io());
        let mut payloads: Vec<_> = std::iter::from_fn(|| client.poll_frame()).map(Payload::Frame).collect();
        payloads.extend(client.poll_datagram().map(Payload::Datagram));
        payloads.into_iter().for_each(|payload| self.carry(Node::Bot(index), Node::Gateway, payload));
        wake_at
    }
}
