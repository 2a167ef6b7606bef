//! A storm: one seed picks a cluster and a run of faults, which is then healed and must settle with every
//! promise kept.

mod operations;
mod upkeep;
mod weather;

use crate::{BotId, ClientLink, Cluster, Emitted, Options};
use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use strum::VariantArray;
use weather::{Fault, Mending};
use worldmesh_client::{Behaviour, Close, Error};
use worldmesh_model::{Rng, Time};
use worldmesh_testkit::Violations;
use worldmesh_zone_server::game::{Audit, Rules};

const STORM: Duration = Duration::from_secs(20);
const STEP: Duration = Duration::from_millis(50);
const HEALED_WITHIN_S: u32 = 15;
const AUDIT_EVERY_STEPS: u32 = 10;
const ORDERS_PER_S: f64 = 0.6;

/// One version of a game, and what gives each of its bots a mind.
type Build<'a> = (&'a Arc<Rules>, &'a dyn Fn(u32) -> Box<dyn Behaviour>);

/// What came of one storm.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// What decided it.
    pub seed: u64,
    /// How long it ran, in virtual time.
    pub simulated: Duration,
    /// How many faults there were.
    pub faults: u64,
    /// How many handoffs the checkers saw.
    pub handoffs: u64,
    /// How often the store was replaced by a replica or a copy, which may undo what was confirmed.
    pub failovers: u64,
    /// How many zones were lost to game code that hung.
    pub hangs: u64,
    /// How many cell maps were stored.
    #[doc(hidden)]
    pub maps: u64,
    /// How many durable messages were committed.
    pub mail: u64,
    /// How many trades were confirmed to bots.
    pub trades: u64,
    /// How many different messages were sent from outside, and not rolled back. Each was the plainest value of an
    /// `outside` message.
    pub orders: u64,
    /// What the game emitted.
    pub emitted: Vec<Emitted>,
    /// The promises that were broken, and the game's own [mistakes](Cluster::mistakes).
    pub violations: Violations,
    /// The same for the same seed and game, in any process.
    pub trace_hash: u64,
    /// The cluster, and each fault with its time.
    pub story: Vec<String>,
    /// Of the settled world.
    pub audit: Audit,
}

impl Outcome {
    /// Fails the test if there was a violation, and tells the storm's story.
    #[track_caller]
    pub fn assert_sound(&self) {
        let heading = [format!("in the storm with seed {}:", self.seed)];
        crate::checks::assert_none(&self.violations, &[], &[&heading[..], &self.story].concat());
    }
}

struct Storm<'a> {
    cluster: Cluster,
    rng: Rng,
    behaviour: &'a dyn Fn(u32) -> Box<dyn Behaviour>,
    first_build: Build<'a>,
    next_build: Option<Build<'a>>,
    /// The numbers of the orders that the store has taken.
    orders: BTreeSet<u64>,
    /// How many orchestrators, gateways and zones a supervisor keeps running.
    wanted: [usize; 3],
    /// For each account, every bot that has played it.
    accounts: Vec<Vec<BotId>>,
    mendings: Vec<(Time, Mending)>,
    lagging: Option<operations::Lagging>,
    was_sabotaged: bool,
    calm: Options,
    outcome: Outcome,
}

/// Runs the storm with this seed on a game. `bot` makes the behaviour of the bot with a given number.
///
/// Every entity is checked in every tick, so a world of tens of entities suits it best.
pub fn storm<B: Behaviour + 'static>(rules: &Arc<Rules>, seed: u64, bot: impl Fn(u32) -> B) -> Outcome {
    brew((rules, &|number| Box::new(bot(number))), None, seed)
}

/// The same, but at some moment of the storm the `next` version of the game, with its bots, replaces the `first` and
/// patches its world.
pub fn storm_with_patch<A: Behaviour + 'static, B: Behaviour + 'static>(
    first: (&Arc<Rules>, impl Fn(u32) -> A),
    next: (&Arc<Rules>, impl Fn(u32) -> B),
    seed: u64,
) -> Outcome {
    brew(
        (first.0, &|number| Box::new(first.1(number))),
        Some((next.0, &|number| Box::new(next.1(number)))),
        seed,
    )
}

fn brew<'a>(
    first_build @ (rules, behaviour): Build<'a>,
    next_build: Option<Build<'a>>,
    seed: u64,
) -> Outcome {
    let mut rng = Rng::from_parts(&[seed]);
    let ms = |rng: &mut Rng, most: f64| Duration::from_secs_f64(rng.range(0.0..most) / 1e3);
    let (latency, skewed) = (ms(&mut rng, 60.0), rng.chance(0.5));
    let calm = Options {
        seed,
        store_delay: Duration::from_micros(200)..ms(&mut rng, 12.0),
        clients: ClientLink {
            delay: latency..latency + ms(&mut rng, 20.0),
            loss: 0.1 * rng.unit().powi(2),
            duplication: 0.01,
        },
        // So that the balancer has something to even out.
        entity_cost: ms(&mut rng, 0.5),
        clock_skew: if skewed { ms(&mut rng, 60_000.0) } else { Duration::ZERO },
        clock_drift: if skewed { 0.002 } else { 0.0 },
        ..Options::default()
    };
    let wanted = [2, 2, 5].map(|most| 1 + rng.below(most) as usize);
    let (cluster, accounts) =
        (Cluster::new(rules.clone(), calm.clone()), vec![Vec::new(); 2 + rng.below(5) as usize]);
    let mut storm = Storm {
        cluster,
        rng,
        behaviour,
        first_build,
        next_build,
        orders: BTreeSet::new(),
        wanted,
        accounts,
        mendings: Vec::new(),
        lagging: None,
        was_sabotaged: false,
        calm,
        outcome: Outcome::default(),
    };
    storm.cluster.allows_sabotage = true;
    let broken = panic::catch_unwind(AssertUnwindSafe(|| storm.run())).err();

    let Storm { mut cluster, mut outcome, orders, .. } = storm;
    outcome.violations.merge(&cluster.violations());
    cluster.mistakes().into_iter().for_each(|mistake| outcome.violations.add(mistake));
    if let Some(panic) = broken {
        let text =
            panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        outcome
            .violations
            .add(format!("a server stopped on a broken invariant: {}", text.unwrap_or_default()));
    }
    Outcome {
        seed,
        simulated: cluster.now(),
        orders: orders.len() as u64,
        handoffs: cluster.handoffs().0,
        failovers: cluster.judge.failovers,
        hangs: cluster.judge.hangs.len() as u64,
        maps: cluster.stored_map_version(),
        mail: cluster.judge.post.posted,
        trades: cluster.bot_report().trades,
        emitted: cluster.emitted(),
        trace_hash: cluster.trace_hash(),
        ..outcome
    }
}

impl Storm<'_> {
    fn run(&mut self) {
        let [orchestrators, gateways, zones] = self.wanted;
        self.tell(format!(
            "{orchestrators} orchestrators, {gateways} gateways, {zones} zones, {} bots",
            self.accounts.len()
        ));
        self.supervise(1.0);
        (0..self.accounts.len()).for_each(|account| self.log_in(account));
        // Each storm has only some kinds of fault, so that rare ones meet each other and none hides the rest.
        let share = self.rng.range(0.15..0.8);
        let mut kinds: Vec<_> = Fault::VARIANTS.iter().copied().filter(|_| self.rng.chance(share)).collect();
        kinds.push(Fault::VARIANTS[self.rng.below(Fault::VARIANTS.len() as u64) as usize]);
        let per_step = self.rng.range(0.4..2.5) * STEP.as_secs_f64();
        let calm_at_first = if self.rng.chance(0.1) { 0.0 } else { 3.0 };
        self.cluster.run_for(Duration::from_secs_f64(calm_at_first));

        let steps = STORM.div_duration_f64(STEP) as u32;
        let patch_at = self.rng.below(steps.into()) as u32;
        for step in 0..steps {
            if let Some(next) = self.next_build.filter(|_| step == patch_at) {
                self.patch(next);
            }
            if self.rng.chance(ORDERS_PER_S * STEP.as_secs_f64()) {
                self.place_order();
            }
            // Faults fall anywhere in a tick.
            let before = STEP.mul_f64(self.rng.unit());
            self.cluster.run_for(before);
            if self.rng.chance(per_step) {
                let fault = kinds[self.rng.below(kinds.len() as u64) as usize];
                self.strike(fault);
            }
            self.cluster.run_for(STEP - before);
            self.mend(self.cluster.now());
            self.supervise(STEP.as_secs_f64());
            if step % AUDIT_EVERY_STEPS == 0 && self.cluster.audit().violations > 0 {
                return;
            }
        }
        self.finish();
    }

    fn finish(&mut self) {
        self.tell("everything heals".to_owned());
        self.mend(Time::MAX);
        self.cluster.set_client_link(ClientLink { loss: 0.0, ..self.calm.clients.clone() });
        self.cluster.heal();
        self.outlast_doubt();
        for second in 0..HEALED_WITHIN_S {
            // A zone that the storm told to leave has yet to do so, and is replaced like any other.
            let drains = self.cluster.status().zones.iter().any(|zone| zone.draining);
            // Zones that were declared dead take a moment to learn of it, and a late login to land.
            if second >= 4 && !drains {
                break;
            }
            self.supervise(1.0);
            self.cluster.run_for(Duration::from_secs(1));
            // Strikes can be stored long after they were made.
            if self.was_sabotaged {
                self.cluster.release_all();
            }
        }
        self.supervise(1.0);
        (0..self.accounts.len()).for_each(|account| self.review_account(account));
        // What the storm did may still be timing out, and is no seam.
        self.cluster.lasting_fault();
        self.outcome.audit = self.cluster.settle();

        if self.cluster.zones().len() < self.wanted[2] {
            self.outcome.violations.add("a zone died after everything had healed".to_owned());
        }
        self.outcome.audit.quarantine.iter().for_each(|line| self.outcome.violations.add(line.clone()));
        for exit in self.cluster.exits().into_iter().filter_map(Result::err).filter(|exit| {
            !["declared dead", "gone back in time", "game code hung"].iter().any(|cause| exit.contains(cause))
        }) {
            self.outcome.violations.add(format!("a zone exited: {exit}"));
        }
    }

    /// Only another login may end a session for good, and each account ends up with one bot.
    fn review_account(&mut self, account: usize) {
        let bots = &self.accounts[account];
        for failure in bots.iter().filter_map(|bot| self.cluster.failure(*bot)) {
            let is_expected = match failure {
                Error::Closed(Close::Quarantined) => self.was_sabotaged,
                Error::Closed(Close::Replaced) => bots.len() > 1,
                // A client that comes before its version's patch is refused, as it should be.
                Error::Mismatch(_) => self.next_build.is_some(),
                _ => false,
            };
            if !failure.is_passing() && !is_expected {
                self.outcome.violations.add(format!("a bot was closed for good: {failure}"));
            }
        }
        if !bots.iter().any(|bot| self.cluster.wants_to_play(*bot)) {
            self.log_in(account);
        }
    }

    fn tell(&mut self, what: String) {
        self.outcome.story.push(format!("{:7.3} s: {what}", self.cluster.now().as_secs_f64()));
    }

    fn log_in(&mut self, account: usize) {
        let number = self.accounts.iter().map(Vec::len).sum::<usize>() as u32;
        let bot = self.cluster.add_bot(&format!("bot-{account}"), (self.behaviour)(number));
        self.accounts[account].push(bot);
    }

    /// Starts each server that is missing with this probability.
    fn supervise(&mut self, probability: f64) {
        let cluster = &mut self.cluster;
        let running = [cluster.orchestrators(), cluster.gateways(), cluster.zones()].map(|nodes| nodes.len());
        for (role, running) in running.into_iter().enumerate() {
            for _ in (running..self.wanted[role]).filter(|_| self.rng.chance(probability)) {
                match role {
                    0 => _ = cluster.add_orchestrator(),
                    1 => _ = cluster.add_gateway(),
                    _ => cluster.add_zones(1),
                }
            }
        }
    }
}
