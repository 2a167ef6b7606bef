//! The one request that a zone has with the store. It is repeated, unchanged, until it is answered.

use super::interface::{End, Output};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{Reply, Request, Stamper, StoreError, WorldRecord};

const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct StoreCall {
    request: Option<Arc<Request>>,
    retry_at: Option<Time>,
    failing: bool,
    /// `None` until there is a world.
    stamper: Option<Stamper>,
}

impl StoreCall {
    /// The request that is unanswered.
    pub(super) fn request(&self) -> Option<&Request> {
        self.request.as_deref()
    }

    /// How many rows the commit in flight writes, posts or claims.
    pub(super) fn committing_rows(&self) -> usize {
        match self.request() {
            Some(Request::Commit(commit)) => commit.writes.len() + commit.sent.len() + commit.claims.len(),
            _ => 0,
        }
    }

    pub(super) fn retry_at(&self) -> Option<Time> {
        self.retry_at
    }

    /// Whether the last try found the store unavailable.
    pub(super) fn is_failing(&self) -> bool {
        self.failing
    }

    /// Stamps its writes for this world from now on.
    pub(super) fn write_to(&mut self, world: &WorldRecord, entropy: u64) {
        if !self.stamper.as_ref().is_some_and(|stamper| stamper.is_for(world)) {
            self.stamper = Some(Stamper::new(world, entropy));
        }
    }

    pub(super) fn start(&mut self, request: Request, outputs: &mut VecDeque<Output>) {
        self.request = Some(Arc::new(request));
        self.send(outputs);
    }

    pub(super) fn start_at(&mut self, request: Request, at: Time) {
        self.request = Some(Arc::new(request));
        self.retry_at = Some(at);
    }

    pub(super) fn retry_if_due(&mut self, now: Time, outputs: &mut VecDeque<Output>) {
        if self.retry_at.take_if(|at| *at <= now).is_some() {
            self.send(outputs);
        }
    }

    fn send(&mut self, outputs: &mut VecDeque<Output>) {
        if let Some(request) = &self.request {
            let stamp = self.stamper.as_mut().and_then(|stamper| stamper.stamp(request));
            outputs.push_back(Output::Store(stamp, request.clone()));
        }
    }

    /// The reply, or `None` if the request will be repeated.
    pub(super) fn answer(
        &mut self,
        now: Time,
        outcome: Result<Reply, StoreError>,
    ) -> Result<Option<Reply>, End> {
        if let Some(stamper) = &mut self.stamper {
            stamper.answered(&outcome);
        }
        match outcome {
            Ok(reply) => {
                if std::mem::take(&mut self.failing) {
                    tracing::info!("the store answers again");
                }
                self.request = None;
                Ok(Some(reply))
            }
            Err(error @ StoreError::Unavailable(_)) => {
                if !std::mem::replace(&mut self.failing, true) {
                    tracing::warn!("{error}; retrying");
                }
                self.retry_at = Some(now + RETRY_AFTER);
                Ok(None)
            }
            Err(StoreError::RolledBack) => Err(End::RolledBack),
            Err(error) => Err(End::Failed(error.to_string())),
        }
    }
}
