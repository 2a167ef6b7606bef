//! The relay game in random weather.
//!
//! `WORLDMESH_STORMS` sets how many seeds run, and `WORLDMESH_FIRST_STORM` the first.

use crate::relay::{customer, relay};
use std::sync::{Mutex, mpsc};
use std::thread;
use worldmesh_sim::{Outcome, storm};

fn weather(seed: u64) -> Outcome {
    storm(&relay(), seed, customer)
}

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let first = setting("WORLDMESH_FIRST_STORM", 0);
    first..first + setting("WORLDMESH_STORMS", usual)
}

#[test]
fn every_promise_outlasts_a_storm() {
    let count = seeds(12).count() as u64;
    let (seeds, (sender, outcomes)) = (Mutex::new(seeds(12)), mpsc::channel());
    let (mut failed, mut totals) = (Vec::new(), [0; 7]);
    thread::scope(|scope| {
        for sender in vec![sender; thread::available_parallelism().map_or(1, usize::from)] {
            let next = std::iter::from_fn(|| seeds.lock().unwrap().next());
            scope.spawn(move || next.for_each(|seed| sender.send((seed, weather(seed))).unwrap()));
        }
        for (seed, Outcome { violations, story, faults, handoffs, mail, trades, audit, .. }) in outcomes {
            if violations.count > 0 {
                println!("seed {seed}\n  {}\n  {}", story.join("\n  "), violations.examples.join("\n  "));
                failed.push(seed);
            }
            let [bounces, orders] = ["bounces", "orders"].map(|name| audit.sums.get(name) as u64);
            let seen = [faults, handoffs, mail, trades, audit.dead_letters, bounces, orders];
            totals.iter_mut().zip(seen).for_each(|(total, seen)| *total += seen);
        }
    });
    println!("faults, handoffs, mail, seals, dead letters, bounces and orders: {totals:?}");
    assert_eq!(failed, [0; 0], "these seeds broke a promise");
    // One storm alone may have a single zone, or spend its time without a store.
    assert!(count < 12 || totals.iter().all(|total| *total > 10 * count), "the storms were too tame");
}

#[test]
fn one_seed_gives_one_storm() {
    let [first, again, other] = [3, 3, 4].map(weather);
    assert_eq!(
        (first.trace_hash, &first.story, &first.audit),
        (again.trace_hash, &again.story, &again.audit)
    );
    assert_ne!(first.trace_hash, other.trace_hash);
}
