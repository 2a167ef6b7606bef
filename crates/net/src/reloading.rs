//! A value that is built from key files, and rebuilt when they change.
//!
//! Files are checked when the value is wanted, at most once a second. A change that cannot be used, such as a new
//! certificate whose key has yet to be written, leaves the last good value in place. No error quotes a file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use worldmesh_text::read_secret;

const WARN_EVERY: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The text of one file, with how errors name it.
#[derive(Clone, PartialEq)]
pub(crate) struct KeyFile {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// A file, with the flag that named it.
pub(crate) type FlagPath = (&'static str, PathBuf);

struct State<T> {
    value: Arc<T>,
    /// What it was made from.
    sources: Vec<KeyFile>,
    /// When it last said that the files could not be used, if they still cannot.
    warned_at: Option<Instant>,
    checked_at: Instant,
}

pub(crate) struct Reloading<T> {
    files: Vec<FlagPath>,
    make: fn(&[KeyFile]) -> anyhow::Result<T>,
    state: Mutex<State<T>>,
}

fn read_all(files: &[FlagPath]) -> anyhow::Result<Vec<KeyFile>> {
    let read = |(flag, path): &FlagPath| {
        Ok(KeyFile { name: format!("{flag} {}", path.display()), text: read_secret(flag, path)? })
    };
    files.iter().map(read).collect()
}

impl<T> Reloading<T> {
    pub(crate) fn new(
        files: Vec<FlagPath>,
        make: fn(&[KeyFile]) -> anyhow::Result<T>,
    ) -> anyhow::Result<Self> {
        let sources = read_all(&files)?;
        let state =
            State { value: make(&sources)?.into(), sources, warned_at: None, checked_at: Instant::now() };
        Ok(Self { files, make, state: state.into() })
    }

    fn reload(&self, state: &mut State<T>) -> anyhow::Result<()> {
        let sources = read_all(&self.files)?;
        if sources != state.sources {
            state.value = (self.make)(&sources)?.into();
            state.sources = sources;
            tracing::info!("{} and what goes with it were read again", self.files[0].0);
        }
        Ok(())
    }

    pub(crate) fn get(&self) -> Arc<T> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.checked_at.elapsed() >= CHECK_EVERY {
            state.checked_at = Instant::now();
            // Files that are refused are tried at each check, since a certificate may only be not valid yet.
            match self.reload(&mut state) {
                Ok(()) => state.warned_at = None,
                Err(_) if state.warned_at.is_some_and(|at| at.elapsed() < WARN_EVERY) => {}
                Err(error) => {
                    tracing::warn!("{error:#}; the earlier keys stay in use");
                    state.warned_at = Some(Instant::now());
                }
            }
        }
        state.value.clone()
    }
}

impl<T> std::fmt::Debug for Reloading<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reloading").field(&self.files).finish()
    }
}
