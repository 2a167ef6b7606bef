//! `sim`: seeded fault storms, on every core.

use crate::arguments::Sim;
use crate::binary::LoadedGame;
use crate::console::Console;
use crate::failure::Failure;
use serde::Serialize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use worldmesh_model::Rng;
use worldmesh_sim::{Outcome, storm};

const DEFAULT_SEEDS: u64 = 100;
/// How many failed seeds are printed.
const PRINTED: u64 = 20;

#[derive(Serialize)]
struct Report {
    seeds: u64,
    simulated_s: f64,
    /// On one core.
    simulated_s_per_s: f64,
    faults: u64,
    failovers: u64,
    hangs: u64,
    handoffs: u64,
    maps: u64,
    mail: u64,
    dead_letters: u64,
    trades: u64,
    orders: u64,
    emitted: u64,
    failed_seeds: u64,
    violations: u64,
    trace_hash: String,
}

/// Only sums, so that it does not depend on the order in which storms end.
#[derive(Default)]
struct Totals {
    sum: Outcome,
    emitted: u64,
    done: u64,
    spent: Duration,
    failed: u64,
    /// The lowest seed that failed, and its first violation.
    first: Option<(u64, String)>,
}

impl Totals {
    fn add(&mut self, seed: u64, outcome: &Outcome, spent: Duration) {
        let sum = &mut self.sum;
        (self.done, self.spent, sum.simulated) =
            (self.done + 1, self.spent + spent, sum.simulated + outcome.simulated);
        (sum.faults, sum.handoffs) = (sum.faults + outcome.faults, sum.handoffs + outcome.handoffs);
        (sum.mail, sum.trades) = (sum.mail + outcome.mail, sum.trades + outcome.trades);
        sum.trace_hash = sum.trace_hash.wrapping_add(Rng::from_parts(&[seed, outcome.trace_hash]).bits());
        (sum.maps, sum.orders) = (sum.maps + outcome.maps, sum.orders + outcome.orders);
        sum.failovers += outcome.failovers;
        sum.hangs += outcome.hangs;
        self.emitted += outcome.emitted.len() as u64;
        sum.audit.dead_letters += outcome.audit.dead_letters;
        sum.violations.count += outcome.violations.count;
        if let Some(problem) = outcome.violations.examples.first() {
            self.failed += 1;
            self.first = self.first.take().into_iter().chain([(seed, problem.clone())]).min();
        }
    }
}

pub(crate) fn sim(
    title: &LoadedGame,
    Sim { seeds, seed, .. }: &Sim,
    runtime: &Runtime,
    console: &Console,
) -> Result<(), Failure> {
    let LoadedGame { rules, behaviour, .. } = title;
    let (first, seeds) = (seed.unwrap_or(0), seeds.unwrap_or(if seed.is_some() { 1 } else { DEFAULT_SEEDS }));
    let (next, totals) = (AtomicU64::new(0), Mutex::new(Totals::default()));
    let stop = runtime.block_on(async { worldmesh_net::stop_on_signal() })?;
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < seeds
        {
            let (seed, began) = (first.wrapping_add(index), Instant::now());
            let outcome = storm(rules, seed, &**behaviour);
            let mut totals = totals.lock().expect("adding does not panic");
            totals.add(seed, &outcome, began.elapsed());
            if seeds == 1 {
                outcome.story.iter().chain(&outcome.violations.examples).for_each(|line| console.note(line));
            } else if let Some(problem) =
                outcome.violations.examples.first().filter(|_| totals.failed <= PRINTED)
            {
                console.note(&format!("seed {seed}: {problem}"));
            }
            console.status(format!("{} of {seeds} storms, {} failed", totals.done, totals.failed));
            // Every seed that was taken is run, so the totals are those of a shorter run from the same seed.
            if stop.is_cancelled() {
                break;
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64).min(seeds);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let Totals { sum, emitted, done, spent, failed, first } =
        totals.into_inner().expect("adding does not panic");
    console.result(&Report {
        seeds: done,
        simulated_s: sum.simulated.as_secs_f64(),
        simulated_s_per_s: sum.simulated.div_duration_f64(spent),
        faults: sum.faults,
        failovers: sum.failovers,
        hangs: sum.hangs,
        handoffs: sum.handoffs,
        maps: sum.maps,
        mail: sum.mail,
        dead_letters: sum.audit.dead_letters,
        trades: sum.trades,
        orders: sum.orders,
        emitted,
        failed_seeds: failed,
        violations: sum.violations.count,
        trace_hash: format!("{:016x}", sum.trace_hash),
    })?;
    match first {
        Some((seed, problem)) => Err(Failure::run(format!(
            "{failed} of {done} storms broke a promise; replay the first with `sim --seed {seed}`: {problem}"
        ))),
        None if done < seeds => {
            Err(Failure::run(format!("stopped by a signal, after {done} of {seeds} storms")))
        }
        None => Ok(()),
    }
}
