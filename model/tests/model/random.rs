//! Randomness that every platform and release must repeat.

use std::collections::BTreeSet;
use worldmesh_model::Rng;

#[test]
fn the_stream_is_splitmix64() {
    let first = |mut rng: Rng| [rng.bits(), rng.bits(), rng.bits()];
    assert_eq!(first(Rng::new(0)), [0xE220_A839_7B1D_CDAF, 0x6E78_9E6A_A1B9_65F4, 0x06C4_5D18_8009_454F]);
    assert_eq!(first(Rng::new(1_234_567)), [6457827717110365317, 3203168211198807973, 9817491932198370423]);
    assert_eq!(first(Rng::from_parts(&[0])), first(Rng::new(0xE220_A839_7B1D_CDAF)));
}

#[test]
fn the_order_and_number_of_parts_matter() {
    let lists: [&[u64]; 7] = [&[], &[0], &[0, 0], &[1], &[1, 0], &[0, 1], &[1, 1]];
    assert_eq!(BTreeSet::from(lists.map(|parts| Rng::from_parts(parts).bits())).len(), lists.len());
}

#[test]
fn draws_are_even_and_within_their_bounds() {
    let mut rng = Rng::new(1);
    let mut counts = [[0; 4]; 3];
    for _ in 0..8000 {
        counts[0][rng.below(4) as usize] += 1;
        counts[1][(rng.unit() * 4.0) as usize] += 1;
        counts[2][(rng.range(-3.0..1.0).floor() as i64 + 3) as usize] += 1;
        assert!(rng.chance(1.0) && !rng.chance(0.0) && rng.below(0) == 0);
    }
    assert!(counts.as_flattened().iter().all(|count| (1850..2150).contains(count)), "{counts:?}");
}
