//! One thread's loop over its bots.
//!
//! No packet wakes it, since the sender would pay for that, and the sender may be a gateway that is being measured. It
//! sleeps briefly, asks which sockets have something, and runs those bots and the ones whose time has come.

use super::Swarm;
use super::connection::Network;
use super::dialler::Dialler;
use super::player::Player;
use crate::Bot;
use mio::{Events, Token};
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use worldmesh_model::Rng;

/// The least time from the start of one pass to the start of the next.
const PASS: Duration = Duration::from_micros(1500);

pub(super) struct Worker {
    network: Network,
    players: Vec<Player>,
    /// Each player's number in the swarm.
    numbers: Vec<u32>,
    /// When each player is next run, or `None` once it has finished. A pass reads only this for most of them.
    wake_at: Vec<Option<Instant>>,
    spot: watch::Receiver<Option<[f64; 2]>>,
}

impl Worker {
    /// Each bot comes with its number in the swarm.
    pub(super) fn new(bots: Vec<(u32, Bot)>, swarm: &Swarm, start: Instant, runtime: Handle) -> Self {
        let mut players = Vec::with_capacity(bots.len());
        let mut numbers = Vec::new();
        for (number, bot) in bots {
            let mut gateways = swarm.gateways.clone();
            gateways.rotate_left(number as usize % swarm.gateways.len());
            let dial_at = start + swarm.stagger * number;
            let dialler = Dialler::new(gateways, dial_at, Token(players.len()), Rng::new(number.into()));
            players.push(Player::new(bot, dialler, start));
            numbers.push(number);
        }
        let mut spot = swarm.gather_point.0.subscribe();
        spot.mark_changed();
        let wake_at = vec![Some(start); players.len()];
        Self { network: Network::new(swarm, runtime), players, numbers, wake_at, spot }
    }

    /// Returns the bots with their numbers, once all have finished.
    pub(super) fn run(mut self, stop: &CancellationToken) -> Vec<(u32, Bot)> {
        // With room for every socket, no bot is taken for silent while its packets wait.
        let mut events = Events::with_capacity(4 * self.players.len());
        let mut is_stopping = false;
        while self.wake_at.iter().any(Option::is_some) {
            let began = Instant::now();
            if !is_stopping && stop.is_cancelled() {
                is_stopping = true;
                for index in 0..self.players.len() {
                    self.players[index].stop(began, &self.network);
                    self.wake(index, began);
                }
            }
            self.follow_gather_point();
            // Only a signal makes it fail, and the next pass asks again.
            _ = self.network.poll.poll(&mut events, Some(Duration::ZERO));
            for event in &events {
                self.players[event.token().0].note(event);
                self.wake(event.token().0, began);
            }
            for (player, wake_at) in self.players.iter_mut().zip(&mut self.wake_at) {
                if wake_at.is_some_and(|at| at <= began) {
                    *wake_at = player.run(Instant::now(), &mut self.network);
                }
            }
            std::thread::sleep(PASS.saturating_sub(began.elapsed()));
        }
        self.numbers.into_iter().zip(self.players.into_iter().map(|player| player.bot)).collect()
    }

    fn wake(&mut self, index: usize, now: Instant) {
        if let Some(at) = &mut self.wake_at[index] {
            *at = now;
        }
    }

    fn follow_gather_point(&mut self) {
        if self.spot.has_changed().unwrap_or(false) {
            let spot = *self.spot.borrow_and_update();
            for player in &mut self.players {
                player.bot.gather(spot);
            }
        }
    }
}
