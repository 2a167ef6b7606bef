//! The cluster clock and the pacing of ticks.

use std::time::Duration;
use worldmesh_model::clock::{Pacing, Ticker, start_of, tick_at};
use worldmesh_model::{Rng, Settings, Tick};

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Ticks last 100 ms, and the cluster's clock is 5 s ahead.
fn ticker() -> Ticker {
    let mut ticker = Ticker::new(10, Pacing::default());
    ticker.synchronise(ms(0), ms(20), ms(5010));
    ticker
}

#[test]
fn a_tick_begins_at_its_start_and_no_earlier() {
    let century = 128 * 3600 * 24 * 365 * 100;
    for rate in 1..=128 {
        for tick in (1..130).chain(century..century + 130).map(Tick) {
            let start = start_of(tick, rate);
            assert_eq!(
                [tick_at(start - Duration::from_micros(1), rate), tick_at(start, rate)],
                [tick - 1, tick]
            );
        }
    }
}

#[test]
fn seconds_become_the_fewest_ticks_that_last_as_long() {
    for tick_rate in [1, 30, 100, 120, 128] {
        let mut settings = Settings::default();
        settings.tick_rate = tick_rate;
        for hundredths in 0..2000u32 {
            let expected = (hundredths * tick_rate).div_ceil(100);
            assert_eq!(settings.ticks(f64::from(hundredths) / 100.0), u64::from(expected));
        }
    }
}

#[test]
fn nothing_runs_before_the_first_exchange() {
    assert_eq!(Ticker::new(10, Pacing::default()).next(ms(1000)), None);
}

#[test]
fn starts_and_deadlines_are_on_the_local_clock() {
    assert_eq!(ticker().next(ms(250)), Some(Tick(52)));
    assert_eq!([ticker().start(Tick(53)), ticker().deadline(Tick(53))], [ms(300), ms(375)]);
    assert_eq!(ticker().start(Tick(3)), ms(0));
}

#[test]
fn the_offset_comes_from_the_quickest_of_the_last_eight_exchanges() {
    let mut ticker = ticker();
    for second in 1..=8 {
        assert_eq!(ticker.start(Tick(100)), ms(5000));
        ticker.synchronise(ms(second * 1000), ms(second * 1000 + 100), ms(second * 1000 + 5090));
    }
    assert_eq!(ticker.start(Tick(100)), ms(4960));
    ticker.synchronise(ms(9000), ms(9002), ms(14_003));
    assert_eq!(ticker.start(Tick(100)), ms(4998));
}

#[test]
fn a_short_stall_is_caught_up_and_a_long_one_skipped() {
    let mut ticker = ticker();
    ticker.ran(Tick(50));
    assert_eq!([0, 999, 1000].map(|now| ticker.next(ms(now)).unwrap().0), [51, 51, 60]);
}

#[test]
fn ticks_rise_however_the_clock_jumps() {
    let mut ticker = ticker();
    let mut rng = Rng::new(1);
    for now in (0..1000).map(|step| ms(step * 100)) {
        ticker.synchronise(now, now + ms(rng.below(50)), ms(rng.below(200_000)));
        let tick = ticker.next(now).unwrap();
        assert!(Some(tick) > ticker.last());
        ticker.ran(tick);
    }
}

#[test]
#[should_panic(expected = "ticks never go back")]
fn running_a_tick_twice_is_a_bug() {
    let mut ticker = ticker();
    ticker.ran(Tick(50));
    ticker.ran(Tick(50));
}

#[test]
fn a_tick_waits_for_its_feeds_unless_ticks_were_skipped() {
    let mut ticker = Ticker::new(10, Pacing { wait_ticks: 20.0, catch_up_ticks: 3, sheds: false });
    ticker.synchronise(ms(0), ms(0), ms(0));
    ticker.ran(Tick(1));
    assert_eq!(ticker.schedule(ms(150), |_| true), Some((Tick(2), ms(200))));
    assert_eq!(ticker.schedule(ms(150), |_| false), Some((Tick(2), ms(2200))));
    assert_eq!(ticker.schedule(ms(950), |_| false), Some((Tick(9), ms(900))));
}
