//! Game code that fails: the watchdog in virtual time, and a way to make any game's handlers panic or hang.

use crate::network::{Happening, Name, Payload};
use crate::process::Machine;
use crate::{Cluster, Node, work};
use std::cell::RefCell;
use std::time::Duration;
use worldmesh_model::{EntityId, Time};
use worldmesh_proto::control::v1::{MemberFrame, member_frame};
use worldmesh_store::{Request, Strike};
use worldmesh_zone_server::{MAX_CALL, RECORD_WITHIN, SLOW_TICK, Watchdog};

/// In the message of each panic that is the simulator's own doing.
pub(crate) const MARK: &str = "sabotaged by the simulator";
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// A bug in one handler.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sabotage {
    /// How many different handlers are passed over. The next one that is called has the bug.
    pub(crate) pass_over: usize,
    pub(crate) hangs: bool,
    /// Otherwise it fails only for the entity of that first call.
    pub(crate) for_everybody: bool,
    pub(crate) passed: Vec<String>,
    pub(crate) victim: Option<(String, EntityId)>,
}

/// What the zone whose turn it is runs under.
#[derive(Default)]
struct Turn {
    watchdog: Option<Watchdog>,
    sabotage: Option<Sabotage>,
    hang: Option<Strike>,
}

thread_local! {
    static TURN: RefCell<Turn> = RefCell::default();
}

impl Sabotage {
    fn strikes(&mut self, handler: &str, entity: EntityId) -> bool {
        if self.victim.is_none() && !self.passed.iter().any(|passed| passed == handler) {
            if self.passed.len() < self.pass_over {
                self.passed.push(handler.to_owned());
            } else {
                self.victim = Some((handler.to_owned(), entity));
            }
        }
        self.victim
            .as_ref()
            .is_some_and(|(name, id)| name == handler && (self.for_everybody || *id == entity))
    }
}

pub(crate) fn before_call(handler: &str, entity: EntityId) {
    let hangs = TURN.with_borrow_mut(|turn| {
        let sabotage = turn.sabotage.as_mut()?;
        sabotage.strikes(handler, entity).then_some(sabotage.hangs)
    });
    match hangs {
        Some(true) => work::spend(MAX_CALL),
        // This does not run the panic hook, which would print it.
        Some(false) => std::panic::resume_unwind(Box::new(MARK)),
        None => {}
    }
}

/// Game code has taken this much more time.
pub(crate) fn watch(time: Duration) {
    TURN.with_borrow_mut(|turn| {
        if let (None, Some(watchdog)) = (&turn.hang, &mut turn.watchdog) {
            turn.hang = watchdog.look(time);
        }
    });
}

/// Runs a zone's turn. Gives the strike too, if game code hung in it.
pub(crate) fn watched<R>(
    watchdog: &mut Option<Watchdog>,
    sabotage: &mut Option<Sabotage>,
    run: impl FnOnce() -> R,
) -> (R, Option<Strike>) {
    TURN.set(Turn { watchdog: watchdog.take(), sabotage: sabotage.take(), hang: None });
    let outcome = run();
    let turn = TURN.take();
    *watchdog = turn.watchdog;
    *sabotage = turn.sabotage;
    (outcome, turn.hang)
}

impl Cluster {
    /// Whether a zone's complaint is of sabotage, or follows from a hang, which [`Self::hang`] has judged.
    pub(crate) fn is_own_doing(&self, mistake: &str) -> bool {
        mistake.contains(MARK) || self.judge.hangs.iter().any(|cause| mistake.contains(cause))
    }

    /// The zone never finishes the tick that it is in.
    pub(crate) fn hang(&mut self, node: Node, strike: Strike) {
        self.lasting_fault();
        self.judge.operations.hung(node, &strike, &mut self.judge.violations);
        if self.sabotage.is_none()
            && let Some(zone) = self.processes[node.0].zone
        {
            self.judge.mistakes.entry(zone).or_insert_with(|| format!("game code hung: {}", strike.cause));
        }
        self.judge.hangs.push(strike.cause.clone());
        self.processes[node.0].busy = Some(Vec::new());
        let noticed = self.now() + MAX_CALL;
        self.network.schedule(noticed, node, Happening::Hung(strike.into(), noticed + RECORD_WITHIN));
    }

    pub(crate) fn record_hang(&mut self, node: Node, strike: Box<Strike>, give_up_at: Time) {
        if !matches!(self.processes[node.0].machine, Machine::Zone(_)) {
            return;
        }
        if self.reaches_store(node) {
            if self.live_id(node).is_some() {
                self.judge.operations.hang_recorded_in_time(&strike);
            }
            self.execute(None, &Request::Strike((*strike).clone()), true).expect("a strike is never refused");
        } else if self.now() < give_up_at {
            self.ask_to_wait(node);
            return self.network.schedule(
                self.now() + RETRY_AFTER,
                node,
                Happening::Hung(strike, give_up_at),
            );
        }
        self.processes[node.0].exit = Some(Err(format!("game code hung: {}", strike.cause)));
        self.end_process(node);
    }

    /// A tick that takes this long has begun.
    pub(crate) fn watch_tick(&mut self, node: Node, took: Duration) {
        if took > SLOW_TICK && self.processes[node.0].watchdog.as_ref().is_some_and(Watchdog::is_slow) {
            self.network.schedule(self.now() + SLOW_TICK, node, Happening::Slow(self.now() + took));
        }
    }

    pub(crate) fn wait_for_slow_tick(&mut self, node: Node, until: Time) {
        if self.now() < until && matches!(self.processes[node.0].machine, Machine::Zone(_)) {
            self.ask_to_wait(node);
            self.network.schedule(self.now() + RETRY_AFTER, node, Happening::Slow(until));
        }
    }

    fn ask_to_wait(&mut self, node: Node) {
        let Some(zone) = self.processes[node.0].zone else { return };
        let frame = MemberFrame { body: Some(member_frame::Body::HungZone(zone.0)) };
        self.send(node, Name::Orchestrator, Payload::Member(frame.into()));
    }

    /// Does what `quarantine release` does: lets every entity back, and switches every handler on.
    pub fn release_all(&mut self) {
        self.execute(None, &Request::Release(None), true).expect("a release is never refused");
    }
}
