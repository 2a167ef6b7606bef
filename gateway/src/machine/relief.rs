//! How a gateway gets rid of load: by shedding work while it cannot keep its tick, and by sending clients to other
//! gateways when it drains. A client that is sent on is served here until it goes.

use super::{ClientKey, Gateway, Output};
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_proto::control::v1::Shedding;
use worldmesh_replication::wire::Frame;
use worldmesh_telemetry::TickCost;

pub(super) const LADDER: [Shedding; 3] =
    [Shedding::DistantUpdates, Shedding::ByteBudgets, Shedding::NewLogins];

/// Each resume is a login, so they are spread out: this many at each chore, or as many as it takes to have sent
/// everyone on in this much of the time for draining.
const FEWEST_REDIRECTS: usize = 10;
const SENDING: f64 = 0.6;
/// How long a drain waits for an orchestrator, without which nobody can resume. A standby takes over within this.
const LEADERLESS: Duration = Duration::from_millis(2500);
/// How long it then waits for another gateway. One that has just started, or just found a new leader, is heard of
/// within two reports.
const ALONE: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub(super) struct Drain {
    deadline: Time,
    /// How many players are sent on at each chore.
    pace: usize,
    /// When it last had an orchestrator.
    led: Time,
    /// When it last knew of another gateway, or had nobody to ask.
    hoped: Time,
}

impl Gateway {
    pub(super) fn spent(&mut self, now: Time, spent: TickCost) {
        self.meter.record(now, spent);
        self.figures.vitals.spent(spent);
        if let (Some(overload), Some(cluster)) = (&mut self.overload, &mut self.cluster) {
            overload.record(now, spent, cluster.catalog.settings().tick_rate);
            cluster.encoder.thin_distant_updates(overload.shedding() >= Shedding::DistantUpdates);
        }
    }

    pub(super) fn shedding(&self) -> Shedding {
        self.overload.as_ref().map_or(Shedding::Unspecified, |overload| overload.shedding())
    }

    pub(super) fn begin_drain(&mut self, now: Time, within: Duration) {
        let chores = (SENDING * within.div_duration_f64(super::CHORES_EVERY)).max(1.0);
        let pace = FEWEST_REDIRECTS.max((self.players.len() as f64 / chores).ceil() as usize);
        tracing::info!(clients = self.players.len(), "draining, for at most {within:?}");
        self.drain.get_or_insert(Drain { deadline: now.saturating_add(within), pace, led: now, hoped: now });
        self.pulse.hurry(now);
        self.chores_at = now;
    }

    pub(super) fn tend_drain(&mut self, now: Time) {
        let Some(drain) = &mut self.drain else { return };
        drain.led = if self.admitted { now } else { drain.led };
        drain.hoped = if self.admitted && self.others.is_empty() { drain.hoped } else { now };
        let left = self.players.len() + self.lobby.len();
        let cause = match () {
            () if left == 0 => "",
            () if now >= drain.hoped + ALONE => "no other gateway takes clients",
            () if now >= drain.deadline => "the time for draining is up",
            () if now >= drain.led + LEADERLESS => "there is no orchestrator to log clients in elsewhere",
            () if !self.admitted || self.others.is_empty() => return,
            () => {
                let waiting = self.players.iter_mut().filter(|(_, player)| !player.redirected);
                let sent = waiting.take(drain.pace).map(|(key, player)| {
                    player.redirected = true;
                    *key
                });
                return sent.collect::<Vec<_>>().into_iter().for_each(|key| _ = self.redirect(key));
            }
        };
        if left > 0 {
            tracing::warn!(clients = left, "{cause}, so those that are left are closed");
        }
        self.outputs.push_back(Output::Exit(Ok(())));
    }

    /// Sends a client to the emptiest other gateway. Returns false if there is none.
    pub(super) fn redirect(&mut self, key: ClientKey) -> bool {
        // A client that is sent to no address may come straight back, which only a drain is worth.
        let others = self.others.iter_mut().filter(|other| !other.address.is_empty() || self.drain.is_some());
        let Some(other) = others.min_by_key(|other| other.clients) else { return false };
        other.clients = other.clients.saturating_add(1);
        self.outputs.push_back(Output::Frame(key, Frame::Redirect(other.address.clone()).encode()));
        true
    }
}
