//! The vectors that a client must refuse. No encoder writes these, so they are put together bit by bit.

use super::values::{ReportingDecoder, to_hex};
use serde_json::{Value, json};

#[derive(Clone, Default)]
struct Bits(Vec<bool>);

impl Bits {
    fn put(mut self, value: u64, count: u32) -> Self {
        self.0.extend((0..count).map(|bit| value >> bit & 1 == 1));
        self
    }

    fn code(self, value: u64, order: u32) -> Self {
        let high = (value >> order) + 1;
        self.put(0, high.ilog2()).put(1, 1).put(high, high.ilog2()).put(value, order)
    }

    /// Starts a record of this type.
    fn record(self, sort: u64, skipped: u64) -> Self {
        self.code(1, 0).put(sort, 2).code(skipped, 0)
    }

    /// An entry as far as its lag.
    fn entry(self, issuer: u64, serial: u64, kind: u64) -> Self {
        self.record(1, 20).code(issuer, 1).code(serial, 8).code(kind, 2).put(0, 1).code(0, 0).code(0, 0)
    }

    fn bytes(&self) -> Vec<u8> {
        self.0
            .chunks(8)
            .map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | u8::from(*bit)))
            .collect()
    }
}

/// Datagrams that would come next for this decoder.
pub fn packets(reporter: &mut ReportingDecoder) -> Vec<Value> {
    let header = || Bits::default().put(9999, 16).put(reporter.decoder.tick().0 + 1, 24);
    let placed = || header().entry(1, 99, 1).code(0, 12).code(0, 3).code(0, 12);
    let cases = [
        ("nothing at all", Bits::default()),
        ("half a header", Bits::default().put(9999, 24)),
        ("a whole byte of padding", header().put(0, 8)),
        ("an event that is cut short", header().code(1, 0).put(3, 2).code(9, 2).put(2, 8)),
        ("an event after a record, which must not take effect", header().record(2, 0).record(3, 0)),
        ("an alias of 65536", header().record(2, 1 << 16)),
        ("a delta for an alias that is free", header().record(0, 20).code(0, 2).put(7, 3)),
        ("a delta from a tick that was never sent", header().record(0, 0).code(999, 2).put(7, 3)),
        ("a serial of 0", header().entry(1, 0, 1)),
        ("a serial of 2^40", header().entry(1, 1 << 40, 1)),
        ("an issuer of 2^24", header().entry(1 << 24, 1, 1)),
        ("a kind that the schema lacks", header().entry(1, 99, 4)),
        ("a coordinate of 33 bits", header().entry(1, 99, 1).code(1 << 32, 12)),
        ("a code with 49 zeros", header().put(0, 49).put(u64::MAX, 56)),
        ("a lane past the last", placed().put(1, 1).code(500, 0).put(0, 40)),
        ("a lane that is cut short", placed().put(1, 1).code(0, 0).put(0, 1)),
    ];
    let describe = |(what, bits): (&str, Bits)| json!({ "what": what, "bytes": to_hex(&bits.bytes()), "problem": reporter.refuse(&bits.bytes()) });
    cases.map(describe).into()
}

fn describe(cases: &[(&str, &[u8])]) -> Vec<Value> {
    cases.iter().map(|(what, bytes)| json!({ "what": what, "bytes": to_hex(bytes) })).collect()
}

/// All but the first two are one change away from a sound `Said`.
pub fn events() -> Vec<Value> {
    let changed = |at: usize, with: &[u8]| {
        let mut said = vec![1, 2, b'h', b'i', 0, 0, 0, 0, 5, 0, 0, 100, 0, 0, 0, 0];
        said.splice(at..(at + with.len().max(1)).min(said.len()), with.iter().copied());
        said
    };
    describe(&[
        ("nothing at all", &[]),
        ("an id that the schema lacks", &[99]),
        ("a byte too few", &changed(15, &[])),
        ("a byte too many", &changed(16, &[0])),
        ("text above its capacity", &changed(1, &[7])),
        ("text that is not UTF-8", &changed(2, &[0xFF])),
        ("an unknown variant", &changed(8, &[4])),
        ("an integer above its range", &changed(11, &[101])),
        ("a number wider than its lane", &changed(11, &[128])),
        ("a float that is NaN", &changed(14, &[0xC0, 0x7F])),
    ])
}

pub fn frames() -> Vec<Value> {
    describe(&[
        ("nothing at all", &[]),
        ("an unknown tag", &[200]),
        ("a welcome that is not JSON", b"\x02{"),
        ("a welcome that is empty", b"\x02{}"),
        ("a redirect with a space", b"\x07a b:1"),
        ("a kick that is not UTF-8", b"\x0a\xff"),
        ("zones with no cells", b"\x0b{\"owner\":1,\"x\":0,\"z\":0,\"side\":1}"),
        ("a queue position of 0", b"\x0c{\"position\":0}"),
        ("a queue position above 32 bits", b"\x0c{\"position\":4294967296}"),
    ])
}
