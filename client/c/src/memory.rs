//! The caller's memory. All that can be checked is checked before anything is done, and nothing need be aligned.

use crate::status::{CallResult, Status};
use std::ffi::{CStr, c_char, c_void};
use std::marker::PhantomData;

/// No struct will grow past this, so a larger size is a mistake.
const MAX_STRUCT_BYTES: usize = 4096;

/// What crosses the boundary by pointer, and may have grown since the caller was compiled, or not yet have.
pub(crate) trait Extensible: Copy {
    /// Its size in the first version. This never changes.
    const FIRST_VERSION_BYTES: usize;
}

impl Extensible for u32 {
    const FIRST_VERSION_BYTES: usize = 4;
}

impl Extensible for u64 {
    const FIRST_VERSION_BYTES: usize = 8;
}

impl Extensible for f64 {
    const FIRST_VERSION_BYTES: usize = 8;
}

fn not_null<T>(pointer: *const T, name: &str) -> CallResult<()> {
    if pointer.is_null() { Status::Argument.error(format!("`{name}` is null")) } else { Ok(()) }
}

fn struct_size<T: Extensible>(size: u32, name: &str) -> CallResult<usize> {
    match size as usize {
        size if (T::FIRST_VERSION_BYTES..=MAX_STRUCT_BYTES).contains(&size) => Ok(size),
        size => Status::Argument.error(format!("the size of `{name}` is {size}, not {}", size_of::<T>())),
    }
}

/// The caller's memory for one result, or for an array of them.
pub(crate) struct Out<T> {
    start: *mut u8,
    size: usize,
    count: usize,
    item: PhantomData<T>,
}

impl<T: Extensible> Out<T> {
    /// # Safety
    /// Unless it is null, `start` must have room for `count` times `size` bytes for as long as this lasts.
    pub(crate) unsafe fn array(start: *mut T, size: u32, count: u32, name: &str) -> CallResult<Self> {
        if count > 0 {
            not_null(start, name)?;
        }
        let size = struct_size::<T>(size, name)?;
        Ok(Self { start: start.cast(), size, count: count as usize, item: PhantomData })
    }

    /// # Safety
    /// As for an array of one.
    pub(crate) unsafe fn sized(start: *mut T, size: u32, name: &str) -> CallResult<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::array(start, size, 1, name) }
    }

    /// # Safety
    /// As for an array of one whole `T`.
    pub(crate) unsafe fn number(start: *mut T, name: &str) -> CallResult<Self> {
        // SAFETY: the caller's promise is the same.
        unsafe { Self::sized(start, size_of::<T>() as u32, name) }
    }

    /// Writes as much of `value` as the caller knows of, and zeroes what this library does not. An index past the end
    /// writes nothing.
    pub(crate) fn set_at(&self, index: usize, value: T) {
        if index < self.count {
            let known = self.size.min(size_of::<T>());
            // SAFETY: these are the `size` bytes of one item, within the room that the constructor was promised.
            unsafe {
                let item = self.start.add(index * self.size);
                item.copy_from_nonoverlapping((&raw const value).cast(), known);
                item.add(known).write_bytes(0, self.size - known);
            }
        }
    }

    pub(crate) fn set(&self, value: T) -> Status {
        self.set_at(0, value);
        Status::Ok
    }

    pub(crate) fn set_or_absent(&self, value: Option<T>) -> Status {
        value.map_or(Status::Absent, |value| self.set(value))
    }
}

/// Fields that the caller lacks are zero, and those that this library lacks must be.
///
/// # Safety
/// Unless it is null, `start` must have `size` bytes. Any bytes must make a `T`.
pub(crate) unsafe fn read_struct<T: Extensible>(start: *const T, size: u32, name: &str) -> CallResult<T> {
    not_null(start, name)?;
    // SAFETY: it is not null, and the caller has promised its size.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), struct_size::<T>(size, name)?) };
    let (known, later) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if later.iter().any(|byte| *byte != 0) {
        return Status::Argument.error(format!("`{name}` sets a field that this library is too old to have"));
    }
    let mut value = std::mem::MaybeUninit::<T>::zeroed();
    // SAFETY: `known` is no longer than a `T`, and any bytes make one.
    unsafe {
        value.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(value.assume_init())
    }
}

/// # Safety
/// Unless it is null, `text` must end in a NUL, and last for `'a`.
pub(crate) unsafe fn read_text<'a>(text: *const c_char, name: &str) -> CallResult<&'a str> {
    not_null(text, name)?;
    // SAFETY: it is not null, and the caller has promised the rest.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_str().or_else(|_| Status::Argument.error(format!("`{name}` is not UTF-8")))
}

/// # Safety
/// Unless it is null, `value` must have `size` bytes.
pub(crate) unsafe fn read_words(value: *const c_void, size: u32) -> CallResult<Vec<u64>> {
    let mut words = vec![0u64; size as usize / 8];
    if !words.is_empty() {
        not_null(value, "value")?;
        // SAFETY: it is not null, and no more than `size` bytes go to a vector of that many.
        unsafe { words.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(value.cast(), words.len() * 8) };
    }
    Ok(words)
}

/// Writes `words`, if there are any to write.
///
/// # Safety
/// Unless it is null, `value` must have room for `size` bytes.
pub(crate) unsafe fn write_words(value: *mut c_void, size: u32, words: Option<&[u64]>) -> CallResult {
    if size > 0 {
        not_null(value, "value")?;
    }
    let Some(words) = words else { return Ok(Status::Absent) };
    assert_eq!(size_of_val(words), size as usize, "the size was checked against the schema");
    if size > 0 {
        // SAFETY: it is not null, and has room for exactly these bytes.
        unsafe { value.cast::<u8>().copy_from_nonoverlapping(words.as_ptr().cast(), size as usize) };
    }
    Ok(Status::Ok)
}
