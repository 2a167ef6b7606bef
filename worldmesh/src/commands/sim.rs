//! `sim`: seeded fault storms, on every core, or one at a time against a real store.

use crate::arguments::Sim;
use crate::binary::LoadedGame;
use crate::failure::Failure;
use crate::terminal::Terminal;
use serde::Serialize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use worldmesh_model::Rng;
use worldmesh_sim::{Outcome, storm, storm_on};
use worldmesh_store::{Location, Reply, Request, Store};

const DEFAULT_SEEDS: u64 = 100;
/// How many failed seeds are printed.
const PRINTED: u64 = 20;

#[derive(Default, Serialize)]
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
    counts: Report,
    simulated: Duration,
    spent: Duration,
    trace_hash: u64,
    /// The lowest seed that failed, and its first violation.
    first_failure: Option<(u64, String)>,
}

impl Totals {
    fn add(&mut self, seed: u64, outcome: &Outcome, spent: Duration) {
        self.simulated += outcome.simulated;
        self.spent += spent;
        self.trace_hash = self.trace_hash.wrapping_add(Rng::from_parts(&[seed, outcome.trace_hash]).bits());
        let counts = &mut self.counts;
        counts.seeds += 1;
        counts.faults += outcome.faults;
        counts.failovers += outcome.failovers;
        counts.hangs += outcome.hangs;
        counts.handoffs += outcome.handoffs;
        counts.maps += outcome.maps;
        counts.mail += outcome.mail;
        counts.dead_letters += outcome.audit.dead_letters;
        counts.trades += outcome.trades;
        counts.orders += outcome.orders;
        counts.emitted += outcome.emitted.len() as u64;
        counts.violations += outcome.violations.count;
        if let Some(problem) = outcome.violations.examples.first() {
            counts.failed_seeds += 1;
            if self.first_failure.as_ref().is_none_or(|(lowest, _)| seed < *lowest) {
                self.first_failure = Some((seed, problem.clone()));
            }
        }
    }

    /// Prints the result of a run that was asked for `seeds` storms.
    fn finish(self, seeds: u64, terminal: &Terminal) -> Result<(), Failure> {
        let report = Report {
            simulated_s: self.simulated.as_secs_f64(),
            simulated_s_per_s: self.simulated.div_duration_f64(self.spent),
            trace_hash: format!("{:016x}", self.trace_hash),
            ..self.counts
        };
        terminal.result(&report)?;
        let Report { seeds: done, failed_seeds: failed, .. } = report;
        match self.first_failure {
            Some((seed, problem)) => Err(Failure::run(format!(
                "{failed} of {done} storms broke a promise; replay the first with `sim --seed {seed}`: {problem}"
            ))),
            None if done < seeds => {
                Err(Failure::run(format!("stopped by a signal, after {done} of {seeds} storms")))
            }
            None => Ok(()),
        }
    }
}

/// A storm erases its store, so that must hold nothing.
fn open_empty(location: &Location) -> Result<Box<dyn Store>, Failure> {
    let mut store = location.open()?;
    if store.execute(&Request::ReadWorld)? != Reply::World(None) {
        return Err(Failure::input(format!(
            "{location} holds a world, which a storm would erase; name a new file or an empty database"
        )));
    }
    Ok(store)
}

pub(crate) fn sim(
    LoadedGame { rules, behaviour, .. }: &LoadedGame,
    Sim { seeds, seed, store, .. }: &Sim,
    runtime: &Runtime,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let first = seed.unwrap_or(0);
    let seeds = seeds.unwrap_or(if seed.is_some() { 1 } else { DEFAULT_SEEDS });
    let next = AtomicU64::new(0);
    let totals = Mutex::new(Totals::default());
    let stop = runtime.block_on(async { worldmesh_net::stop_on_signal() })?;
    let work = || -> Result<(), Failure> {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < seeds
        {
            let seed = first.wrapping_add(index);
            let began = Instant::now();
            let outcome = match store {
                Some(location) => storm_on(open_empty(location)?, rules, seed, &**behaviour),
                None => storm(rules, seed, &**behaviour),
            };
            let mut totals = totals.lock().expect("adding does not panic");
            totals.add(seed, &outcome, began.elapsed());
            let Report { seeds: done, failed_seeds: failed, .. } = totals.counts;
            if seeds == 1 {
                for line in outcome.story.iter().chain(&outcome.violations.examples) {
                    terminal.note(line);
                }
            } else if let Some(problem) = outcome.violations.examples.first()
                && failed <= PRINTED
            {
                terminal.note(&format!("seed {seed}: {problem}"));
            }
            terminal.status(format!("{done} of {seeds} storms, {failed} failed"));
            // Every seed that was taken is run, so the totals are those of a shorter run from the same seed.
            if stop.is_cancelled() {
                break;
            }
        }
        Ok(())
    };
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    std::thread::scope(|scope| -> Result<(), Failure> {
        let threads = if store.is_some() { 1 } else { cores.min(seeds) };
        for thread in Vec::from_iter((0..threads).map(|_| scope.spawn(work))) {
            thread.join().expect("a storm catches its panics")?;
        }
        Ok(())
    })?;
    totals.into_inner().expect("adding does not panic").finish(seeds, terminal)
}
