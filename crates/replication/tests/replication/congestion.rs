//! The budget follows what a client's network carries. `--nocapture` prints each case's figures.

use crate::rig::{Measured, Network, NetworkModel};
use std::fmt::Debug;

const FAST_KBIT: f64 = 50_000.0;
const DEEP_BYTES: f64 = 1e6;

/// Collects the cases that fail, so that one run shows them all.
#[derive(Default)]
struct Cases(Vec<String>);

impl Cases {
    fn check(&mut self, case: impl Debug, measured: &Measured, is_good: bool) {
        let [median, p99, most] = [0.5, 0.99, 1.0].map(|quantile| measured.lag_s(quantile) * 1e3);
        let Measured { sent_kbit, delivered_kbit, dropped, .. } = measured;
        let line = format!(
            "{case:?}: sent {sent_kbit:.0}, delivered {delivered_kbit:.0} kbit/s, dropped {dropped:.2}, lag \
             {median:.0}, p99 {p99:.0}, most {most:.0} ms"
        );
        println!("{line}");
        if !is_good {
            self.0.push(line);
        }
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.0.is_empty(), "these failed:\n{}", self.0.join("\n"));
    }
}

/// The lag that a link in steady use may have. An idle one has up to two ticks in this model.
fn allowed_lag_s(network: &Network, tick_rate: u32) -> f64 {
    0.1 + 8.0 / f64::from(tick_rate) + network.round_trip_s / 2.0
}

/// The default settings: 30 ticks a second, and 512 kbit/s.
fn default_game(network: Network) -> NetworkModel {
    NetworkModel::new(network, 30, 512, 512.0)
}

#[test]
fn a_slow_link_with_a_deep_queue_lags_little_from_its_first_second() {
    let mut cases = Cases::default();
    for (kbit, allowed_s) in [(64.0, 0.9), (128.0, 0.5), (256.0, 0.3), (400.0, 0.3)] {
        let measured = default_game(Network::new(kbit, 0.04, 64_000.0)).run(30.0);
        cases.check(
            kbit,
            &measured,
            measured.lag_s(0.99) < allowed_s && measured.delivered_kbit > 0.8 * kbit,
        );
    }
    cases.finish();
}

#[test]
fn any_bottleneck_is_used_and_its_queue_stays_short() {
    let mut cases = Cases::default();
    for (tick_rate, setting) in [(10, 0), (30, 0), (30, 512), (60, 0)] {
        for kbit in [64.0, 256.0, 2000.0, 20_000.0] {
            // The fastest link takes most of the time, and differs little with the round trip.
            let round_trips_s = if kbit > 2000.0 { &[0.08][..] } else { &[0.01, 0.08, 0.3] };
            for &round_trip_s in round_trips_s {
                for queue_bytes in [4000.0, 64_000.0, DEEP_BYTES] {
                    let network = Network::new(kbit, round_trip_s, queue_bytes);
                    let most_kbit = if setting > 0 { f64::from(setting) } else { 1.4 * kbit };
                    let mut model = NetworkModel::new(network, tick_rate, setting, most_kbit);
                    model.run(6.0);
                    let measured = model.run(10.0);
                    // A tick's datagrams leave together, so the queue must hold them.
                    let usable = kbit.min(most_kbit).min(queue_bytes / 125.0 * f64::from(tick_rate));
                    let is_good = measured.lag_s(0.99) < allowed_lag_s(&network, tick_rate)
                        && measured.delivered_kbit > 0.7 * usable
                        && measured.dropped < 0.3;
                    cases.check((tick_rate, setting, kbit, round_trip_s, queue_bytes), &measured, is_good);
                }
            }
        }
    }
    cases.finish();
}

#[test]
fn a_policer_is_found_by_loss_alone() {
    let mut cases = Cases::default();
    // Each is offered eight times its rate. Loss is judged by bytes, so it takes longest to show on the slowest.
    for (kbit, most_dropped) in [(64.0, 0.5), (256.0, 0.3), (2000.0, 0.2)] {
        for round_trip_s in [0.01, 0.08, 0.3] {
            let network = Network { is_policer: true, ..Network::new(kbit, round_trip_s, 10_000.0) };
            let mut model = NetworkModel::new(network, 30, 0, 8.0 * kbit);
            model.run(5.0);
            let measured = model.run(30.0);
            let is_good = measured.dropped < most_dropped
                && measured.delivered_kbit > 0.8 * kbit
                && measured.lag_s(0.99) < 0.3;
            cases.check((kbit, round_trip_s), &measured, is_good);
        }
    }
    cases.finish();
}

#[test]
fn a_stream_that_stalls_and_loses_nothing_is_followed_too() {
    let mut cases = Cases::default();
    for kbit in [128.0, 256.0, FAST_KBIT] {
        for (round_trip_s, loss) in [(0.04, 0.0), (0.04, 0.01), (0.15, 0.01)] {
            let network = Network { is_stream: true, loss, ..Network::new(kbit, round_trip_s, DEEP_BYTES) };
            let mut model = default_game(network);
            model.run(3.0);
            let measured = model.run(60.0);
            let stall_s = if loss > 0.0 { round_trip_s + 0.1 } else { 0.0 };
            let is_good = measured.lag_s(0.99) < allowed_lag_s(&network, 30) + stall_s
                && measured.delivered_kbit > 0.75 * kbit.min(512.0);
            cases.check((kbit, round_trip_s, loss), &measured, is_good);
        }
    }
    cases.finish();
}

#[test]
fn loss_and_jitter_do_not_throttle_a_fast_link() {
    let mut cases = Cases::default();
    for tick_rate in [10, 30, 60] {
        for round_trip_s in [0.001, 0.1, 0.4] {
            for (loss, jitter_s) in [(0.0, 0.0), (0.05, 0.02), (0.2, 0.0), (0.0, 0.06), (0.1, 0.1)] {
                let network = Network { loss, jitter_s, ..Network::new(FAST_KBIT, round_trip_s, DEEP_BYTES) };
                let mut model = NetworkModel::new(network, tick_rate, 512, 512.0);
                model.run(3.0);
                let measured = model.run(30.0);
                let least = if loss + jitter_s > 0.1 { 0.9 } else { 0.98 };
                cases.check(
                    (tick_rate, round_trip_s, loss, jitter_s),
                    &measured,
                    measured.sent_kbit > least * 512.0,
                );
            }
        }
    }
    cases.finish();
}

#[test]
fn a_pause_of_either_side_does_not_throttle_a_fast_link() {
    let mut cases = Cases::default();
    for is_client in [true, false] {
        for pause_s in [0.1, 0.15, 0.5] {
            let mut model = default_game(Network::new(FAST_KBIT, 0.04, DEEP_BYTES));
            for _ in 0..10 {
                model.run(0.71);
                model.network.is_client_paused = is_client;
                model.network.is_gateway_paused = !is_client;
                model.run(pause_s);
                model.network.is_client_paused = false;
                model.network.is_gateway_paused = false;
            }
            model.run(0.1);
            let measured = model.run(1.0);
            cases.check((is_client, pause_s), &measured, measured.sent_kbit > 490.0);
        }
    }
    cases.finish();
}

#[test]
fn a_first_view_fills_at_the_full_rate_within_a_few_round_trips() {
    let mut cases = Cases::default();
    for (round_trip_s, setting, least_kbit) in
        [(0.001, 512, 500.0), (0.04, 512, 490.0), (0.15, 512, 400.0), (0.04, 0, 3000.0)]
    {
        let network = Network::new(FAST_KBIT, round_trip_s, DEEP_BYTES);
        let measured = NetworkModel::new(network, 30, setting, 20_000.0).run(1.0);
        cases.check((round_trip_s, setting), &measured, measured.sent_kbit > least_kbit);
    }
    cases.finish();
}

#[test]
fn a_route_that_gets_longer_for_good_is_not_taken_for_a_queue() {
    let mut cases = Cases::default();
    for kbit in [256.0, FAST_KBIT] {
        for round_trip_s in [0.08, 0.12, 0.2, 0.35, 0.6] {
            let mut model = default_game(Network::new(kbit, 0.02, DEEP_BYTES));
            model.run(5.0);
            model.network.round_trip_s = round_trip_s;
            model.run(3.0);
            let measured = model.run(20.0);
            let is_good = measured.delivered_kbit > (0.7 * kbit).min(520.0)
                && measured.lag_s(0.99) < allowed_lag_s(&model.network, 30);
            cases.check((kbit, round_trip_s), &measured, is_good);
        }
    }
    cases.finish();
}

#[test]
fn a_link_that_slows_and_recovers_is_followed_both_ways() {
    let mut cases = Cases::default();
    for (setting, fast, slow) in [(512, 10_000.0, 256.0), (512, 10_000.0, 64.0), (0, 2000.0, 500.0)] {
        for round_trip_s in [0.02, 0.15] {
            for queue_bytes in [4000.0, 64_000.0, DEEP_BYTES] {
                let network = Network::new(fast, round_trip_s, queue_bytes);
                let mut model =
                    NetworkModel::new(network, 30, setting, if setting > 0 { 512.0 } else { 3000.0 });
                let before = model.run(10.0).sent_kbit;
                model.network.kbit = slow;
                // What is sent before the change shows must still get through.
                let backlog_s = (round_trip_s + 0.35) * 1.2 * before / slow;
                let case = (setting, slow, round_trip_s, queue_bytes);
                let measured = model.run(2.0 + 2.0 * backlog_s);
                cases.check(("slowing", case), &measured, measured.lag_s(1.0) < backlog_s);
                let measured = model.run(10.0);
                let is_good = measured.lag_s(0.99) < allowed_lag_s(&network, 30)
                    && measured.delivered_kbit > 0.7 * slow;
                cases.check(("slow", case), &measured, is_good);
                model.network.kbit = fast;
                model.run(6.0);
                let measured = model.run(4.0);
                cases.check(("fast", case), &measured, measured.sent_kbit > 0.8 * before);
            }
        }
    }
    cases.finish();
}

#[test]
fn little_is_sent_into_an_outage_and_the_rate_is_back_a_round_trip_after_it() {
    let mut cases = Cases::default();
    for (kbit, is_stream) in [(FAST_KBIT, false), (FAST_KBIT, true), (256.0, false), (256.0, true)] {
        for round_trip_s in [0.04, 0.3] {
            for outage_s in [0.3, 1.4, 8.0] {
                let network = Network { is_stream, ..Network::new(kbit, round_trip_s, 64_000.0) };
                let mut model = default_game(network);
                model.run(10.0);
                model.network.is_down = true;
                let sent_kbit = model.run(outage_s).sent_kbit;
                assert!(
                    sent_kbit * outage_s < 512.0 * 0.3 + 15.0 * outage_s,
                    "{sent_kbit} kbit/s in {outage_s} s"
                );
                model.network.is_down = false;
                model.run(round_trip_s + 0.1);
                let measured = model.run(1.0);
                let is_good = measured.sent_kbit > (0.6 * kbit).min(490.0);
                cases.check((kbit, is_stream, round_trip_s, outage_s), &measured, is_good);
            }
        }
    }
    cases.finish();
}
