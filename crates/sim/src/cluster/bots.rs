//! The API for playing: adding bots, having them act, and reading what they got.

use super::Cluster;
use crate::bot::BotDriver;
use crate::node::{BotId, Node};
use crate::options::ClientLink;
use crate::payload::{Link, Payload};
use worldmesh_client::{Behaviour, Client, Close, Error, Skipped};
use worldmesh_model::Event;
use worldmesh_testkit::{Bot, BotReport};

const CRASHED: &str = "the bot was made to crash";

impl Cluster {
    /// Connects a bot that logs in as `account`. With `()` for a behaviour it does only what
    /// [`Self::with_client`] says. Bots take the gateways in turn.
    pub fn add_bot(&mut self, account: &str, behaviour: impl Behaviour + 'static) -> BotId {
        let earlier_bots = self.processes.bots().count();
        let process = self.launcher.bot(self.processes.next_node(), account, Box::new(behaviour));
        let node = self.start_process(process);
        self.network.set_next_gateway(node, earlier_bots);
        self.network.keep_dialling(node, Link::Gateway, None, &mut self.scheduler);
        BotId(node)
    }

    fn bot(&self, id: BotId) -> &Bot {
        self.processes[id.0].bot().expect(CRASHED).bot()
    }

    /// Whether the bot has neither logged out nor been closed for good.
    pub(crate) fn wants_to_play(&self, bot: BotId) -> bool {
        self.network.is_dialling(bot.0)
    }

    /// The clients of the bots that want to play.
    pub(crate) fn playing_clients(&self) -> impl Iterator<Item = (Node, &Client)> {
        let playing = self.processes.bots().filter(|(node, _)| self.network.is_dialling(*node));
        playing.map(|(node, driver)| (node, driver.bot().client()))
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
        let outcome = act(self.processes[bot.0].bot_mut().expect(CRASHED).client_mut());
        self.flush(bot.0);
        outcome
    }

    /// Returns every frame and datagram that a bot has received since the last call. The first call starts the record.
    #[doc(hidden)]
    pub fn take_received(&mut self, id: BotId) -> Vec<Vec<u8>> {
        self.processes[id.0].bot_mut().map(BotDriver::take_recording).unwrap_or_default()
    }

    /// The gateway that a bot is connected to.
    pub fn gateway_of(&self, id: BotId) -> Option<Node> {
        self.network.far_end(id.0, Link::Gateway)
    }

    /// What the bots have measured.
    #[doc(hidden)]
    pub fn bot_report(&self) -> BotReport {
        BotReport::of(self.processes.bots().map(|(_, driver)| driver.bot()))
    }

    /// Stops every bot from acting.
    pub fn rest_bots(&mut self) {
        self.processes.rest_bots();
    }

    /// Logs a bot out.
    pub fn disconnect(&mut self, id: BotId) {
        self.send(id.0, Link::Gateway, Payload::Close(Close::Left));
        self.abandon(id);
    }

    /// Ends a bot without a word to its gateway, as a power cut would.
    pub fn abandon(&mut self, id: BotId) {
        self.network.detach(id.0);
        self.processes[id.0].abandon_bot();
    }

    /// Has a bot give up its connection without a word, and resume. To the gateway the old one looks alive.
    pub fn reconnect(&mut self, id: BotId) {
        if self.network.drop_link(id.0, Link::Gateway) {
            self.brief_fault();
            self.deliver(id.0, Link::Gateway, Payload::Down);
            self.network.dial(id.0, Link::Gateway, &self.processes, &mut self.scheduler);
        }
    }

    /// Sends the gateway any bytes as a datagram from this bot, as a faulty or dishonest client could.
    #[doc(hidden)]
    pub fn forge_datagram(&mut self, id: BotId, datagram: Vec<u8>) {
        self.send(id.0, Link::Gateway, Payload::Datagram(datagram.into()));
    }

    /// Changes the network between clients and gateways.
    pub fn set_client_link(&mut self, link: ClientLink) {
        self.network.set_client_link(link);
    }
}
