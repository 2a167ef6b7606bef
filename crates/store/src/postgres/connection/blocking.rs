//! Running the asynchronous client from blocking code.

use crate::postgres::failure::Failure;
use tokio::runtime::{Builder, Handle, Runtime};

/// A runtime of the store's own, which may be used and dropped inside another. It is `None` only while
/// dropping.
pub struct Blocking(Option<Runtime>);

impl Blocking {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_all().build()?)))
    }

    /// `work` must have a deadline of its own.
    pub fn run<V: Send>(&self, work: impl Future<Output = Result<V, Failure>> + Send) -> Result<V, Failure> {
        let runtime = self.0.as_ref().expect("the runtime lasts until it is dropped");
        if Handle::try_current().is_err() {
            return runtime.block_on(work);
        }
        // Tokio panics if a thread that drives one runtime blocks on another.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || runtime.block_on(work))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

impl Drop for Blocking {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup that is stuck, and panic inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
