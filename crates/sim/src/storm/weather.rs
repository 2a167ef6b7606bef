//! The faults that a storm is made of, and how each one ends.

use super::Storm;
use crate::Node;
use crate::options::ClientLink;
use std::time::Duration;
use worldmesh_model::{Cell, EntityId, Time, ZoneId};

/// How long a fault waits for a handoff to strike.
const AMBUSH_FOR: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, Debug, strum::VariantArray)]
pub(super) enum Fault {
    CrashZone,
    CrashAny,
    PowerOff,
    CrashEverything,
    Restore,
    StopZone,
    Terminate,
    DrainZone,
    Overload,
    PauseBalancing,
    Resize,
    Pause,
    CutOneWay,
    CutBothWays,
    CutFromStore,
    Isolate,
    Split,
    BreakLinks,
    Delay,
    StoreOutage,
    StoreLoss,
    SlowStore,
    SlowStoreForAll,
    UnevenReturn,
    LockRow,
    FailOver,
    RestoreDump,
    RestoreDisk,
    SlowJoin,
    HandlerPanics,
    HandlerHangs,
    JumpClock,
    MoveCell,
    BounceCell,
    ClientLoss,
    Reconnect,
    LogOut,
    DoubleLogin,
    /// The next four wait for a handoff, and strike while it is on its way.
    CrashSender,
    CrashReceiver,
    BreakUnderHandoff,
    StallReceiver,
}

#[derive(Clone, Debug)]
pub(super) enum Mending {
    Unpause(Node),
    Cuts(Vec<(Node, Node)>),
    Delay,
    StoreOutage,
    StoreLoss,
    SlowStore(Node),
    Overload(Node),
    PauseBalancing,
    MoveCell(Cell, ZoneId),
    Unpin(Cell),
    ClientLoss,
    LogIn(usize),
    Unlock(EntityId),
    /// The lagging replica takes over, as this fault says.
    GoBack(Fault),
    Sabotage,
}

impl Storm<'_> {
    pub(super) fn pick<T: Copy>(&mut self, from: &[T]) -> Option<T> {
        from.get(self.rng.below(from.len() as u64) as usize).copied()
    }

    pub(super) fn seconds(&mut self, most: f64) -> Duration {
        Duration::from_secs_f64(self.rng.range(0.0..most))
    }

    pub(super) fn strike(&mut self, fault: Fault) {
        // Most end near the time in which a death is declared, and a few outlast every timeout.
        let most = if self.rng.chance(0.1) { 18.0 } else { 4.0 };
        let lasts = self.seconds(most);
        if let Some((what, mending)) = self.begin(fault) {
            self.outcome.faults += 1;
            let until = mending.as_ref().map(|_| format!(", for {lasts:.3?}")).unwrap_or_default();
            self.tell(format!("{}{until}", format!("{fault:?} {what}").trim_end()));
            self.mendings.extend(mending.map(|mending| (self.cluster.now() + lasts, mending)));
        }
    }

    fn name(&self, node: Node) -> String {
        match self.cluster.processes[node.0].zone {
            Some(zone) => format!("zone {zone}"),
            None if node == Node::STORE => "the store".to_owned(),
            None if self.cluster.orchestrators().contains(&node) => format!("orchestrator {}", node.0),
            None if self.cluster.gateways().contains(&node) => format!("gateway {}", node.0),
            None => format!("process {}", node.0),
        }
    }

    /// Says who it struck and what ends it, unless there was nobody to strike.
    fn begin(&mut self, fault: Fault) -> Option<(String, Option<Mending>)> {
        let zones = self.cluster.zones();
        let servers = [self.cluster.orchestrators(), self.cluster.gateways(), zones.clone()].concat();
        let node = self.pick(
            if let Fault::CrashZone | Fault::StopZone | Fault::DrainZone | Fault::SlowStore = fault {
                &zones
            } else {
                &servers
            },
        )?;
        let (other, mut what) = (self.pick(&servers)?, self.name(node));
        let everyone = || servers.iter().copied().chain([Node::STORE]);
        let both_ways = |(a, b)| [(a, b), (b, a)];
        let mending = match fault {
            Fault::CrashZone | Fault::CrashAny => {
                self.cluster.crash(node);
                None
            }
            Fault::PowerOff => {
                self.cluster.power_off(node);
                None
            }
            Fault::StopZone => {
                self.cluster.stop_zone(self.cluster.processes[node.0].zone?);
                self.cluster.fault();
                None
            }
            Fault::Terminate | Fault::Overload if self.cluster.orchestrators().contains(&node) => {
                return None;
            }
            Fault::Terminate => {
                self.cluster.terminate(node);
                // Another fault may leave it with nobody to give to.
                self.cluster.fault();
                None
            }
            Fault::DrainZone => {
                self.cluster.drain_zone(self.cluster.processes[node.0].zone?).ok()?;
                None
            }
            Fault::Overload => {
                self.cluster.processes[node.0].tick_cost = self.seconds(0.1);
                self.cluster.lasting_fault();
                Some(Mending::Overload(node))
            }
            Fault::Pause => {
                self.cluster.pause(node);
                Some(Mending::Unpause(node))
            }
            Fault::CutOneWay | Fault::CutBothWays => {
                what = format!("from {what} to {}", self.name(other));
                let ways = if let Fault::CutOneWay = fault { 1 } else { 2 };
                Some(self.cut(both_ways((node, other)).into_iter().take(ways)))
            }
            Fault::CutFromStore => {
                let cuts = both_ways((node, Node::STORE));
                let ways = self.pick(&[&cuts[..1], &cuts[1..], &cuts[..]])?;
                Some(self.cut(ways.iter().copied()))
            }
            Fault::Isolate => Some(self.cut(everyone().flat_map(|other| both_ways((node, other))))),
            Fault::Split => {
                let (near, far): (Vec<_>, Vec<_>) = everyone().partition(|_| self.rng.chance(0.5));
                what = near.iter().map(|node| self.name(*node)).collect::<Vec<_>>().join(", ");
                Some(self.cut(near.iter().flat_map(|a| far.iter().flat_map(|b| both_ways((*a, *b))))))
            }
            Fault::SlowStore => {
                let most = self.seconds(1.6);
                self.cluster.set_store_delay(node, Some(Duration::ZERO..most));
                Some(Mending::SlowStore(node))
            }
            Fault::JumpClock => {
                let by = self.seconds(2.0);
                self.cluster.jump_clock(node, by);
                None
            }
            Fault::CrashEverything => {
                servers.iter().for_each(|server| self.cluster.crash(*server));
                return Some((String::new(), None));
            }
            Fault::Restore => {
                self.cluster.restore();
                return Some((String::new(), None));
            }
            Fault::CrashSender | Fault::CrashReceiver | Fault::BreakUnderHandoff | Fault::StallReceiver => {
                return self.ambush(fault);
            }
            _ => return self.begin_anywhere(fault),
        };
        Some((what, mending))
    }

    /// A handoff is unsettled for a few milliseconds, which a fault at a random moment would nearly always miss.
    fn ambush(&mut self, fault: Fault) -> Option<(String, Option<Mending>)> {
        self.cluster.last_handoff = None;
        let until = self.cluster.now() + AMBUSH_FOR;
        while self.cluster.last_handoff.is_none() && self.cluster.now() < until {
            self.cluster.run_for(Duration::from_micros(500));
        }
        let (sender, receiver) = self.cluster.last_handoff?;
        let receiver = self.cluster.zone(receiver)?;
        let what = format!("from {} to {}", self.name(sender), self.name(receiver));
        let (slow, head_start) = (self.seconds(0.8), self.seconds(0.1).mul_f64(self.rng.unit().powi(3)));
        if let Fault::CrashSender | Fault::StallReceiver = fault {
            self.cluster.set_store_delay(receiver, Some(slow / 2..slow));
        }
        self.cluster.run_for(head_start);
        match fault {
            Fault::CrashSender => self.cluster.crash(sender),
            Fault::CrashReceiver => self.cluster.crash(receiver),
            Fault::BreakUnderHandoff => self.cluster.break_links(1.0),
            _ => self.cluster.set_store_delay(sender, Some(slow / 2..slow)),
        }
        self.mendings.push((self.cluster.now() + 2 * slow, Mending::SlowStore(sender)));
        Some((what, Some(Mending::SlowStore(receiver))))
    }

    /// The faults that strike no one server.
    fn begin_anywhere(&mut self, fault: Fault) -> Option<(String, Option<Mending>)> {
        let (share, account) = (self.rng.unit(), self.rng.below(self.accounts.len() as u64) as usize);
        let bot = *self.accounts[account].last()?;
        let (mut what, mut mending) = (format!("{share:.2}"), None);
        match fault {
            Fault::Resize => {
                self.wanted[2] = 1 + self.rng.below(6) as usize;
                let spare = self.cluster.ready_zones().into_iter().skip(self.wanted[2]);
                spare.for_each(|zone| self.cluster.terminate(zone));
                self.cluster.fault();
                what = format!("to {} zones", self.wanted[2]);
            }
            Fault::PauseBalancing => {
                self.cluster.pause_balancing(true).ok()?;
                (what, mending) = (String::new(), Some(Mending::PauseBalancing));
            }
            Fault::BreakLinks => self.cluster.break_links(share),
            Fault::Delay => {
                self.cluster.set_server_delay(Duration::ZERO..Duration::from_secs_f64(0.5 * share));
                mending = Some(Mending::Delay);
            }
            Fault::StoreOutage => {
                self.cluster.set_store_down(true);
                (what, mending) = (String::new(), Some(Mending::StoreOutage));
            }
            Fault::StoreLoss => {
                self.cluster.set_store_loss(0.4 * share);
                mending = Some(Mending::StoreLoss);
            }
            Fault::ClientLoss => {
                self.cluster.set_client_link(ClientLink { loss: share, ..self.calm.clients.clone() });
                self.cluster.lasting_fault();
                mending = Some(Mending::ClientLoss);
            }
            Fault::MoveCell | Fault::BounceCell => {
                let rows = self.cluster.store.rows().filter(|stored| !stored.parked);
                // Avatars are where the mail is.
                let wanted = rows.filter(|stored| stored.login.0 > 0 || share < 0.5);
                let rows: Vec<_> =
                    wanted.filter_map(|stored| Some((stored.row.cell, stored.owner?))).collect();
                let ((cell, from), to) = (self.pick(&rows)?, self.pick(&self.cluster.ready_zones())?);
                self.cluster.pin(cell, to).ok()?;
                (what, mending) = (format!("{},{} to zone {to}", cell.x, cell.z), Some(Mending::Unpin(cell)));
                if let Fault::BounceCell = fault {
                    self.mendings.push((
                        self.cluster.now() + Duration::from_secs_f64(share),
                        Mending::MoveCell(cell, from),
                    ));
                }
            }
            Fault::Reconnect => {
                self.cluster.reconnect(bot);
                what = format!("bot-{account}");
            }
            Fault::LogOut if self.cluster.wants_to_play(bot) => {
                if share < 0.5 {
                    self.cluster.disconnect(bot)
                } else {
                    self.cluster.abandon(bot)
                }
                (what, mending) = (format!("bot-{account}"), Some(Mending::LogIn(account)));
            }
            Fault::DoubleLogin => {
                self.log_in(account);
                what = format!("bot-{account}");
            }
            _ => return self.begin_in_operations(fault),
        }
        Some((what, mending))
    }

    pub(super) fn cut(&mut self, cuts: impl Iterator<Item = (Node, Node)>) -> Mending {
        Mending::Cuts(cuts.inspect(|(from, to)| self.cluster.cut(*from, *to)).collect())
    }

    /// Ends the faults whose time is up by `now`.
    pub(super) fn mend(&mut self, now: Time) {
        for (_, mending) in self.mendings.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>() {
            match mending {
                Mending::Unpause(node) => self.cluster.unpause(node),
                Mending::Cuts(cuts) => cuts.into_iter().for_each(|(from, to)| self.cluster.mend(from, to)),
                Mending::Delay => self.cluster.set_server_delay(self.calm.server_delay.clone()),
                Mending::StoreOutage => self.cluster.set_store_down(false),
                Mending::StoreLoss => self.cluster.set_store_loss(0.0),
                Mending::SlowStore(node) => self.cluster.set_store_delay(node, None),
                Mending::MoveCell(cell, zone) => _ = self.cluster.pin(cell, zone),
                Mending::Unpin(cell) => _ = self.cluster.unpin(cell),
                Mending::PauseBalancing => _ = self.cluster.pause_balancing(false),
                Mending::Overload(node) => self.cluster.processes[node.0].tick_cost = Duration::ZERO,
                Mending::ClientLoss => self.cluster.set_client_link(self.calm.clients.clone()),
                Mending::LogIn(account) => self.log_in(account),
                Mending::Unlock(id) => self.cluster.set_row_locked(id, false),
                Mending::GoBack(fault) => self.go_back(fault),
                Mending::Sabotage => self.end_sabotage(),
            }
        }
    }
}
