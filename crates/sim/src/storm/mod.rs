//! A storm: one seed picks a cluster and a run of faults. Then everything heals, and the cluster must settle with every
//! promise kept.

mod fault;
mod follow_up;
mod inject;
mod orders;
mod outcome;
mod players;
mod supervisor;

pub use outcome::Outcome;

use crate::cluster::Cluster;
use crate::options::{ClientLink, Options};
use fault::Fault;
use follow_up::FollowUps;
use inject::Injector;
use orders::Orders;
use outcome::StormLog;
use players::{BehaviourFactory, Players};
use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;
use strum::VariantArray;
use supervisor::Supervisor;
use worldmesh_client::{Behaviour, Close, Error};
use worldmesh_game::api::{Audit, Rules};
use worldmesh_model::{Rng, Time};
use worldmesh_store::{Store, WITNESS_WAIT};
use worldmesh_testkit::Violations;

const DURATION: Duration = Duration::from_secs(20);
/// At most one fault begins in each round.
const ROUND: Duration = Duration::from_millis(50);
const AUDIT_EVERY_ROUNDS: u32 = 10;
const ORDERS_PER_S: f64 = 0.6;
const RECOVER_WITHIN_S: u32 = 15;
/// A zone that exits with an error must give one of these causes.
const EXPECTED_EXITS: [&str; 3] = ["declared dead", "gone back in time", "game code hung"];

/// Runs the storm with this seed on a game. `bot` makes the behaviour of the bot with a given number.
///
/// Every entity is checked in every tick, so a world of tens of entities suits it best.
pub fn storm<B: Behaviour + 'static>(rules: &Arc<Rules>, seed: u64, bot: impl Fn(u32) -> B) -> Outcome {
    Storm::new(Build { rules, behaviour: &|number| Box::new(bot(number)) }, None, seed).run()
}

/// The same, with a real store that must agree with the simulator's own on every reply and in every audit. No row is
/// locked in such a storm. **The store is erased**, before the storm and after it.
#[doc(hidden)]
pub fn storm_on<B: Behaviour + 'static>(
    store: Box<dyn Store>,
    rules: &Arc<Rules>,
    seed: u64,
    bot: impl Fn(u32) -> B,
) -> Outcome {
    let behaviour: BehaviourFactory = &|number| Box::new(bot(number));
    let mut storm = Storm::new(Build { rules, behaviour }, None, seed);
    storm.cluster.run_beside(store);
    storm.run()
}

/// Like [`storm`], but at some moment of the storm the `next` version of the game, with its bots, replaces the `first`
/// and patches its world.
pub fn storm_with_patch<A: Behaviour + 'static, B: Behaviour + 'static>(
    first: (&Arc<Rules>, impl Fn(u32) -> A),
    next: (&Arc<Rules>, impl Fn(u32) -> B),
    seed: u64,
) -> Outcome {
    let (first_rules, first_bot) = first;
    let (next_rules, next_bot) = next;
    let first = Build { rules: first_rules, behaviour: &|number| Box::new(first_bot(number)) };
    let next = Build { rules: next_rules, behaviour: &|number| Box::new(next_bot(number)) };
    Storm::new(first, Some(next), seed).run()
}

/// One version of a game, and its bots.
#[derive(Clone, Copy)]
struct Build<'a> {
    rules: &'a Arc<Rules>,
    behaviour: BehaviourFactory<'a>,
}

struct Storm<'a> {
    cluster: Cluster,
    rng: Rng,
    /// The cluster's conditions without faults.
    baseline: Options,
    patch: Option<Build<'a>>,
    /// The names of the predicted steps of both builds.
    predicted_steps: Vec<String>,
    supervisor: Supervisor,
    players: Players<'a>,
    orders: Orders,
    follow_ups: FollowUps,
    log: StormLog,
    /// Those that the storm finds itself. The cluster has its own.
    violations: Violations,
    faults: u64,
    has_had_bug: bool,
}

impl<'a> Storm<'a> {
    fn new(first: Build<'a>, patch: Option<Build<'a>>, seed: u64) -> Self {
        let mut rng = Rng::from_parts(&[seed]);
        let baseline = random_options(seed, &mut rng);
        let supervisor = Supervisor::random(&mut rng);
        let accounts = 2 + rng.below(5) as usize;
        let mut cluster = Cluster::new(first.rules.clone(), baseline.clone());
        cluster.allow_bugs();
        let builds = [Some(first), patch].into_iter().flatten();
        Self {
            cluster,
            rng,
            baseline,
            patch,
            predicted_steps: builds.flat_map(|build| build.rules.step_names()).map(str::to_owned).collect(),
            supervisor,
            players: Players::new(accounts, first.behaviour),
            orders: Orders::new(first.rules.catalog(), accounts),
            follow_ups: FollowUps::default(),
            log: StormLog::default(),
            violations: Violations::default(),
            faults: 0,
            has_had_bug: false,
        }
    }

    fn run(mut self) -> Outcome {
        let mut audit = Audit::default();
        let ended = panic::catch_unwind(AssertUnwindSafe(|| {
            self.start();
            if self.run_faults() {
                self.recover();
                audit = self.check_end();
            }
        }));
        self.violations.merge(&self.cluster.violations());
        for mistake in self.cluster.mistakes() {
            self.violations.add(mistake);
        }
        if let Err(panic) = ended {
            self.violations
                .add(format!("a server stopped on a broken invariant: {}", panic_message(&*panic)));
        }
        let counts = self.cluster.counts();
        Outcome {
            seed: self.baseline.seed,
            simulated: self.cluster.now(),
            faults: self.faults,
            handoffs: counts.handoffs,
            failovers: counts.failovers,
            hangs: counts.hangs,
            maps: self.cluster.stored_map_version(),
            mail: counts.letters,
            trades: self.cluster.bot_report().trades,
            orders: self.orders.taken(),
            emitted: self.cluster.emitted(),
            violations: self.violations,
            trace_hash: self.cluster.trace_hash(),
            story: self.log.into_lines(),
            audit,
        }
    }

    fn start(&mut self) {
        self.log(&format!("{}, {} bots", self.supervisor.describe(), self.players.accounts()));
        self.start_missing_servers(1.0);
        self.players.log_in_absent(&mut self.cluster);
    }

    /// Returns false if an audit failed on the way, which ends the storm there.
    fn run_faults(&mut self) -> bool {
        let kinds = random_faults(&mut self.rng);
        let faults_per_round = self.rng.range(0.4..2.5) * ROUND.as_secs_f64();
        let quiet_start = if self.rng.chance(0.1) { Duration::ZERO } else { Duration::from_secs(3) };
        self.cluster.run_for(quiet_start);

        let rounds = DURATION.div_duration_f64(ROUND) as u32;
        let patch_round = self.rng.below(rounds.into()) as u32;
        for round in 0..rounds {
            if round == patch_round
                && let Some(patch) = self.patch
            {
                self.deploy(patch);
            }
            if self.rng.chance(ORDERS_PER_S * ROUND.as_secs_f64()) {
                self.orders.post_one(&mut self.cluster, &mut self.rng, &mut self.violations);
            }
            // Faults fall anywhere in a tick.
            let before = ROUND.mul_f64(self.rng.unit());
            self.cluster.run_for(before);
            if self.rng.chance(faults_per_round) {
                let fault = kinds[self.rng.below(kinds.len() as u64) as usize];
                self.inject(fault);
            }
            self.cluster.run_for(ROUND - before);
            self.run_follow_ups(self.cluster.now());
            self.start_missing_servers(ROUND.as_secs_f64());
            if round % AUDIT_EVERY_ROUNDS == 0 && self.cluster.audit().violations > 0 {
                return false;
            }
        }
        true
    }

    fn inject(&mut self, fault: Fault) {
        let injector = Injector {
            cluster: &mut self.cluster,
            rng: &mut self.rng,
            supervisor: &mut self.supervisor,
            players: &mut self.players,
            follow_ups: &mut self.follow_ups,
            orders: &self.orders,
            client_link: &self.baseline.clients,
            predicted_steps: &self.predicted_steps,
        };
        if let Some(line) = injector.inject(fault) {
            self.faults += 1;
            self.has_had_bug |= self.cluster.has_bug();
            self.log(&line);
        }
    }

    /// Ends every zone, well or badly, so that the supervisor starts the next version in their place. Players leave,
    /// and come back with its client. The orchestrators and gateways are left to find out.
    fn deploy(&mut self, patch: Build<'a>) {
        self.log(&format!("version {} is deployed", patch.rules.catalog().settings().version));
        for zone in self.cluster.zones() {
            if self.rng.chance(0.5) && self.cluster.responds(zone) {
                self.cluster.terminate(zone);
            } else {
                self.cluster.crash(zone);
            }
        }
        self.cluster.lasting_fault();
        self.cluster.deploy(patch.rules.clone());
        self.players.set_behaviour(patch.behaviour);
        for account in 0..self.players.accounts() {
            self.players.abandon(account, &mut self.cluster);
            // Some stay away for now, so that their rows and their mail stay as the old version wrote them.
            if self.rng.chance(0.5) {
                self.players.log_in(account, &mut self.cluster);
            }
        }
    }

    /// Ends every fault, and runs until the servers have had time to notice.
    fn recover(&mut self) {
        self.log("everything heals");
        self.run_follow_ups(Time::MAX);
        self.cluster.set_client_link(ClientLink { loss: 0.0, ..self.baseline.clients.clone() });
        self.cluster.heal();
        // A store that lacks a witness waits for it.
        let until = self.cluster.now() + WITNESS_WAIT + Duration::from_secs(20);
        while self.cluster.store().is_in_doubt() && self.cluster.now() < until {
            self.cluster.brief_fault();
            self.start_missing_servers(1.0);
            self.cluster.run_for(Duration::from_secs(1));
        }
        for second in 0..RECOVER_WITHIN_S {
            // A zone that the storm told to leave has yet to do so, and is replaced like any other.
            let is_draining = self.cluster.status().zones.iter().any(|zone| zone.draining);
            // Zones that were declared dead take a moment to learn of it, and a late login to land.
            if second >= 4 && !is_draining {
                break;
            }
            self.start_missing_servers(1.0);
            self.cluster.run_for(Duration::from_secs(1));
            // Strikes can be stored long after they were made.
            if self.has_had_bug {
                self.cluster.release_all();
            }
        }
        self.start_missing_servers(1.0);
    }

    /// Checks how sessions and zones have ended, and that the cluster settles with every account playing.
    fn check_end(&mut self) -> Audit {
        for error in self.players.final_errors(&self.cluster) {
            let is_expected = match error {
                Error::Closed(Close::Quarantined) => self.has_had_bug,
                // A client that comes before its version's patch is refused, as it should be.
                Error::Mismatch(_) => self.patch.is_some(),
                _ => false,
            };
            if !is_expected {
                self.violations.add(format!("a bot was closed for good: {error}"));
            }
        }
        self.players.log_in_absent(&mut self.cluster);
        // What the storm did may still be timing out, which does not break P5.
        self.cluster.lasting_fault();
        let audit = self.cluster.settle();

        if self.cluster.zones().len() < self.supervisor.wanted_zones() {
            self.violations.add("a zone died after everything had healed".to_owned());
        }
        for line in &audit.quarantine {
            self.violations.add(line.clone());
        }
        for exit in self.cluster.exits().into_iter().filter_map(Result::err) {
            if !EXPECTED_EXITS.iter().any(|cause| exit.contains(cause)) {
                self.violations.add(format!("a zone exited: {exit}"));
            }
        }
        audit
    }

    fn run_follow_ups(&mut self, due_by: Time) {
        for follow_up in self.follow_ups.take_due(due_by) {
            follow_up.run(
                &self.baseline,
                &mut self.cluster,
                &mut self.players,
                &mut self.orders,
                &mut self.log,
            );
        }
    }

    fn start_missing_servers(&mut self, probability: f64) {
        self.supervisor.start_missing(probability, &mut self.cluster, &mut self.rng);
    }

    fn log(&mut self, what: &str) {
        self.log.add(self.cluster.now(), what);
    }
}

fn random_options(seed: u64, rng: &mut Rng) -> Options {
    let up_to_ms = |rng: &mut Rng, most: f64| Duration::from_secs_f64(rng.range(0.0..most) / 1e3);
    let latency = up_to_ms(rng, 60.0);
    let has_bad_clocks = rng.chance(0.5);
    Options {
        seed,
        store_delay: Duration::from_micros(200)..up_to_ms(rng, 12.0),
        clients: ClientLink {
            delay: latency..latency + up_to_ms(rng, 20.0),
            loss: 0.1 * rng.unit().powi(2),
            duplication: 0.01,
        },
        // So that the balancer has something to even out.
        entity_cost: up_to_ms(rng, 0.5),
        clock_skew: if has_bad_clocks { up_to_ms(rng, 60_000.0) } else { Duration::ZERO },
        clock_drift: if has_bad_clocks { 0.002 } else { 0.0 },
        ..Options::default()
    }
}

/// Each storm has only some kinds of fault, so that rare ones meet each other and none hides the rest.
fn random_faults(rng: &mut Rng) -> Vec<Fault> {
    let share = rng.range(0.15..0.8);
    let mut kinds: Vec<_> = Fault::VARIANTS.iter().copied().filter(|_| rng.chance(share)).collect();
    kinds.push(Fault::VARIANTS[rng.below(Fault::VARIANTS.len() as u64) as usize]);
    kinds
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<&str>()
        .copied()
        .or(panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or_default()
}
