//! Bit streams, lowest bit first, and the exponential Golomb code.

use worldmesh_model::bytes::Malformed;

/// The most bits in one write or read.
pub(super) const MAX_BITS: u32 = 56;

/// The length of `value` in the code of this order.
#[inline]
pub(super) fn code_len(value: u64, order: u32) -> u32 {
    2 * ((value >> order) + 1).ilog2() + 1 + order
}

/// The bits and length of `value`, which is below 2^27, in the code of order 0.
#[inline(always)]
pub(super) const fn short_code(value: u32) -> (u64, u32) {
    let k = (value + 1).ilog2();
    ((((value + 1 - (1 << k)) << 1 | 1) as u64) << k, 2 * k + 1)
}

#[derive(Debug, Default)]
pub(super) struct BitWriter {
    /// Has room for 8 bytes past the last whole one, so that every write is one store.
    bytes: Vec<u8>,
    len: usize,
    /// The bits of the last, partial byte.
    partial: u64,
}

impl BitWriter {
    pub(super) fn clear(&mut self) {
        self.len = 0;
        self.partial = 0;
    }

    /// In bits.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// What was written, padded with zeros.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.div_ceil(8)]
    }

    #[inline(always)]
    pub(super) fn put(&mut self, value: u64, count: u32) {
        self.run(self.len).put(value, count);
    }

    /// Makes room for writes that start at up to `last` bits.
    #[inline(always)]
    pub(super) fn run(&mut self, last: usize) -> BitRun<'_> {
        if last / 8 + 8 > self.bytes.len() {
            self.grow(last / 8);
        }
        BitRun {
            bytes: &mut self.bytes,
            len: self.len,
            partial: self.partial,
            writer_len: &mut self.len,
            writer_partial: &mut self.partial,
        }
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.bytes.resize(2 * len + 64, 0);
    }

    #[inline]
    pub(super) fn flag(&mut self, set: bool) {
        self.put(set.into(), 1);
    }

    /// With n = (value >> order) + 1 of k + 1 bits: k zeros, a one, n's low k bits, then `order` low bits
    /// of `value`, which is below 2^48.
    #[inline(always)]
    pub(super) fn code(&mut self, value: u64, order: u32) {
        let high = (value >> order) + 1;
        let k = high.ilog2();
        let tail = (high ^ 1 << k) | (value & ((1 << order) - 1)) << k;
        if 2 * k + 1 + order <= MAX_BITS {
            self.put((tail << 1 | 1) << k, 2 * k + 1 + order);
        } else {
            self.put(1 << k, k + 1);
            self.put(tail, k + order);
        }
    }

    /// Appends the first `len` bits of `bytes`, whose other bits are zero.
    pub(super) fn append(&mut self, bytes: &[u8], len: usize) {
        for (index, chunk) in bytes[..len.div_ceil(8)].chunks(7).enumerate() {
            self.put(low_bytes(chunk), (len - index * 56).min(56) as u32);
        }
    }
}

/// A [`BitWriter`]'s state, copied out for some writes so that the compiler can keep it in registers.
pub(super) struct BitRun<'a> {
    bytes: &'a mut [u8],
    len: usize,
    partial: u64,
    /// Where those two are written back.
    writer_len: &'a mut usize,
    writer_partial: &'a mut u64,
}

impl BitRun<'_> {
    /// In bits.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(super) fn put(&mut self, value: u64, count: u32) {
        debug_assert!(count <= MAX_BITS && value >> count == 0);
        let at = self.len / 8;
        let used = self.len as u32 % 8;
        let bits = self.partial | value << used;
        self.bytes[at..at + 8].copy_from_slice(&bits.to_le_bytes());
        self.partial = bits >> ((used + count) & !7);
        self.len += count as usize;
    }
}

impl Drop for BitRun<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.writer_len = self.len;
        *self.writer_partial = self.partial;
    }
}

/// Up to the first 8 of `bytes` as a number.
#[inline]
pub(super) fn low_bytes(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
    }
}

#[derive(Clone)]
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// At least the next [`MAX_BITS`] bits, with zeros past the end.
    #[inline]
    fn peek(&self) -> u64 {
        low_bytes(&self.bytes[self.at / 8..]) >> (self.at % 8)
    }

    /// Whether only padding is left.
    #[inline]
    pub(super) fn is_done(&self) -> bool {
        self.bytes.len() * 8 - self.at < 8 && self.peek() == 0
    }

    #[inline]
    pub(super) fn get(&mut self, count: u32) -> Result<u64, Malformed> {
        if self.at + count as usize > self.bytes.len() * 8 {
            return Err(Malformed("a snapshot ends early"));
        }
        let value = self.peek() & ((1 << count) - 1);
        self.at += count as usize;
        Ok(value)
    }

    #[inline]
    pub(super) fn flag(&mut self) -> Result<bool, Malformed> {
        Ok(self.get(1)? == 1)
    }

    /// Reads what [`BitWriter::code`] wrote, which must fit in a `T`.
    #[inline(always)]
    pub(super) fn code<T: TryFrom<u64>>(&mut self, order: u32) -> Result<T, Malformed> {
        let ahead = self.peek();
        let k = ahead.trailing_zeros();
        let too_large = Malformed("a number in a snapshot is too large");
        if k + order > 48 {
            return Err(too_large);
        }
        let len = 2 * k + 1 + order;
        let tail = if len <= MAX_BITS {
            self.get(len)? >> (k + 1)
        } else {
            self.get(k + 1)?;
            self.get(k + order)?
        };
        let high = (1 << k | tail & ((1 << k) - 1)) - 1;
        T::try_from(high << order | tail >> k).map_err(|_| too_large)
    }
}
