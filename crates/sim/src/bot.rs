//! A bot's driver in the simulator. Like a real one, it gives up on a gateway that has gone silent.

use crate::checkers::Checkers;
use crate::payload::Payload;
use bytes::Bytes;
use worldmesh_client::{Change, Client, Error, SILENCE};
use worldmesh_model::Time;
use worldmesh_testkit::Bot;
use worldmesh_testkit::checkers::VisibilityChecker;

pub(crate) struct BotDriver {
    bot: Bot,
    visibility: VisibilityChecker,
    /// When it last received anything, by its own clock. `None` while it has no connection.
    last_received: Option<Time>,
    /// All that it has been sent, if that is being recorded.
    recording: Option<Vec<Bytes>>,
}

impl BotDriver {
    pub(crate) fn new(bot: Bot) -> Self {
        Self { bot, visibility: VisibilityChecker::default(), last_received: None, recording: None }
    }

    pub(crate) fn bot(&self) -> &Bot {
        &self.bot
    }

    pub(crate) fn client_mut(&mut self) -> &mut Client {
        self.bot.io().0
    }

    pub(crate) fn rest(&mut self) {
        self.bot.rest();
    }

    pub(crate) fn drop_connection(&mut self) {
        self.last_received = None;
    }

    /// Returns what was recorded, and starts a new recording.
    pub(crate) fn take_recording(&mut self) -> Vec<Vec<u8>> {
        self.recording.replace(Vec::new()).unwrap_or_default().into_iter().map(Vec::from).collect()
    }

    pub(crate) fn poll_output(&mut self) -> Option<Payload> {
        self.last_received?;
        let client = self.client_mut();
        client.poll_frame().map(Payload::Frame).or_else(|| client.poll_datagram().map(Payload::Datagram))
    }

    pub(crate) fn poll_timeout(&self) -> Option<Time> {
        self.last_received?;
        [self.bot.wake_at(), self.gives_up_at()].into_iter().flatten().min()
    }

    fn gives_up_at(&self) -> Option<Time> {
        self.last_received.filter(|_| self.bot.client().is_welcomed()).map(|at| at + SILENCE)
    }

    /// Lets it act. Returns whether its gateway has been silent for too long.
    pub(crate) fn handle_timeout(&mut self, local: Time) -> bool {
        self.bot.update(local);
        self.gives_up_at().is_some_and(|at| at <= local)
    }

    /// Takes a payload from its gateway, at `local` by its own clock. Returns the error that ends its connection, if any.
    pub(crate) fn receive(
        &mut self,
        now: Time,
        local: Time,
        payload: Payload,
        checkers: &mut Checkers,
    ) -> Option<Error> {
        self.last_received = Some(local);
        if let Some(recording) = &mut self.recording
            && let Payload::Frame(bytes) | Payload::Datagram(bytes) = &payload
        {
            recording.push(bytes.clone());
        }
        let outcome = self.decode(now, payload, checkers);
        self.bot.update(local);
        let error = outcome.err()?;
        self.drop_connection();
        checkers.brief_fault(now);
        self.bot.fail(error.clone());
        Some(error)
    }

    fn decode(&mut self, now: Time, payload: Payload, checkers: &mut Checkers) -> Result<(), Error> {
        let (client, mut show_bot) = self.bot.io();
        let epoch = client.epoch();
        let version = client.settings().version;
        let report = |change: Change<'_>| {
            show_bot(change);
            checkers.client_saw(now, epoch, version, change, &mut self.visibility);
        };
        match payload {
            Payload::Frame(frame) => client.handle_frame(&frame, report),
            Payload::Datagram(datagram) => client.handle_datagram(&datagram, report),
            Payload::Close(reason) => Err(Error::Closed(reason)),
            Payload::Down => Err(Error::Transport("the gateway is gone".to_owned())),
            _ => Ok(()),
        }
    }
}
