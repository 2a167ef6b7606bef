//! Asks the processor for memory that will be needed soon. Most of a large world's tick would otherwise be spent
//! waiting for one cache line after another.

const LINE: usize = 64;

/// Starts to bring the line at `address` into the cache, and does not wait for it. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    branches::prefetch_read_data::<T, 0>(address);
}

/// The same for every line of the `T` at `item`.
#[inline(always)]
pub fn prefetch_lines<T>(item: *const T) {
    let first = item.cast::<u8>();
    for line in 0..size_of::<T>().div_ceil(LINE) {
        prefetch(first.wrapping_add(line * LINE));
    }
    if align_of::<T>() < LINE {
        prefetch(first.wrapping_add(size_of::<T>().saturating_sub(1)));
    }
}
