//! The relay game in storms.
//!
//! `WORLDMESH_STORMS` sets how many seeds run, and `WORLDMESH_FIRST_STORM` the first.

use crate::fixtures::relay::{customer, relay};
use crate::fixtures::seeds::seeds;
use std::sync::{Mutex, mpsc};
use std::thread;
use worldmesh_client::Client;
use worldmesh_model::Schema;
use worldmesh_sim::{Outcome, storm};

fn relay_storm(seed: u64) -> Outcome {
    storm(&relay(), seed, customer)
}

#[test]
fn every_promise_outlasts_a_storm() {
    let count = seeds(12).count() as u64;
    let seeds = Mutex::new(seeds(12));
    let (sender, outcomes) = mpsc::channel();
    let mut failed = Vec::new();
    let mut totals = [0; 7];
    thread::scope(|scope| {
        for sender in vec![sender; thread::available_parallelism().map_or(1, usize::from)] {
            let next = std::iter::from_fn(|| seeds.lock().unwrap().next());
            scope.spawn(move || {
                for seed in next {
                    sender.send((seed, relay_storm(seed))).unwrap();
                }
            });
        }
        for (seed, Outcome { violations, story, faults, handoffs, mail, trades, audit, .. }) in outcomes {
            if violations.count > 0 {
                println!("seed {seed}\n  {}\n  {}", story.join("\n  "), violations.examples.join("\n  "));
                failed.push(seed);
            }
            let [bounces, purchases] = ["bounces", "purchases"].map(|name| audit.sums.get(name) as u64);
            let seen = [faults, handoffs, mail, trades, audit.dead_letters, bounces, purchases];
            for (total, seen) in totals.iter_mut().zip(seen) {
                *total += seen;
            }
        }
    });
    println!("faults, handoffs, mail, seals, dead letters, bounces and purchases: {totals:?}");
    assert_eq!(failed, [0; 0], "these seeds broke a promise");
    // One storm alone may have a single zone, or spend its time without a store.
    assert!(count < 12 || totals.iter().all(|total| *total > 10 * count), "the storms were too tame");
}

/// A hello has the only random bytes in a storm, and a slow link's timing depends on their number.
#[test]
fn every_hello_of_an_account_is_as_long() {
    let length = || Client::new(Schema::default(), "ada").unwrap().poll_frame().unwrap().len();
    let first = length();
    assert!((0..1000).all(|_| length() == first));
}

#[test]
fn one_seed_gives_one_storm() {
    let [first, again, other] = [3, 3, 4].map(relay_storm);
    assert_eq!(
        (first.trace_hash, &first.story, &first.audit),
        (again.trace_hash, &again.story, &again.audit)
    );
    assert_ne!(first.trace_hash, other.trace_hash);
}
