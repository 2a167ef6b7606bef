//! Runs a property on fixed seeds.

use worldmesh_model::Rng;

/// Names the seed while a failure unwinds.
struct SeedReporter(u64);

impl Drop for SeedReporter {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the property failed with seed {}", self.0);
        }
    }
}

pub fn for_seeds(count: u64, mut property: impl FnMut(&mut Rng)) {
    for seed in 0..count {
        let _reporter = SeedReporter(seed);
        property(&mut Rng::from_parts(&[seed]));
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.below(choices.len() as u64) as usize]
}

/// A position up to `reach_m` from the origin along x and z.
pub fn somewhere(rng: &mut Rng, reach_m: f64) -> [f64; 3] {
    [rng.range(-reach_m..reach_m), 0.0, rng.range(-reach_m..reach_m)]
}
