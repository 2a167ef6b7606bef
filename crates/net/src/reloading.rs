//! What is made from files of keys, and made again when they change.
//!
//! Files are looked at when the value is wanted, at most once a second. A change that cannot be used, such as a new
//! certificate whose key has yet to be written, leaves the last good value in place. No error quotes a file.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use worldmesh_text::read_secret;

const WARN_EVERY: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The text of one file, with how errors name it.
#[derive(Clone, PartialEq)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

pub(crate) type Flagged = (&'static str, PathBuf);

struct State<T> {
    value: Arc<T>,
    /// What it was made from.
    sources: Vec<Source>,
    /// When it last said that the files could not be used, if they still cannot.
    warned: Option<Instant>,
    looked: Instant,
}

pub(crate) struct Reloading<T> {
    files: Vec<Flagged>,
    make: fn(&[Source]) -> anyhow::Result<T>,
    state: Mutex<State<T>>,
}

fn read_all(files: &[Flagged]) -> anyhow::Result<Vec<Source>> {
    let read = |(flag, path): &Flagged| {
        Ok(Source { name: format!("{flag} {}", path.display()), text: read_secret(flag, path)? })
    };
    files.iter().map(read).collect()
}

impl<T> Reloading<T> {
    pub(crate) fn new(files: Vec<Flagged>, make: fn(&[Source]) -> anyhow::Result<T>) -> anyhow::Result<Self> {
        let sources = read_all(&files)?;
        let state = State { value: make(&sources)?.into(), sources, warned: None, looked: Instant::now() };
        Ok(Self { files, make, state: state.into() })
    }

    fn renew(&self, state: &mut State<T>) -> anyhow::Result<()> {
        let sources = read_all(&self.files)?;
        if sources != state.sources {
            (state.value, state.sources) = ((self.make)(&sources)?.into(), sources);
            tracing::info!("{} and what goes with it were read again", self.files[0].0);
        }
        Ok(())
    }

    pub(crate) fn get(&self) -> Arc<T> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.looked.elapsed() >= LOOK_EVERY {
            state.looked = Instant::now();
            // Files that are refused are tried at each look, since a certificate may only be not valid yet.
            match self.renew(&mut state) {
                Ok(()) => state.warned = None,
                Err(_) if state.warned.is_some_and(|at| at.elapsed() < WARN_EVERY) => {}
                Err(error) => {
                    tracing::warn!("{error:#}; the earlier keys stay in use");
                    state.warned = Some(Instant::now());
                }
            }
        }
        state.value.clone()
    }
}

impl<T> std::fmt::Debug for Reloading<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Watched").field(&self.files).finish()
    }
}
