//! The one request that a zone has with the store. It is repeated, unchanged, until it is answered.

use super::Output;
use super::running::End;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use worldmesh_model::Time;
use worldmesh_store::{Reply, Request, Stamper, StoreError, WorldRecord};

const RETRY_AFTER: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct StoreCall {
    pub(super) request: Option<Arc<Request>>,
    pub(super) retry_at: Option<Time>,
    pub(super) failing: bool,
    /// `None` until there is a world.
    writer: Option<Stamper>,
}

impl StoreCall {
    /// Stamps its writes for this world from now on.
    pub(super) fn write_to(&mut self, world: &WorldRecord, entropy: u64) {
        if !self.writer.as_ref().is_some_and(|writer| writer.is_for(world)) {
            self.writer = Some(Stamper::new(world, entropy));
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
            let stamp = self.writer.as_mut().and_then(|writer| writer.stamp(request));
            outputs.push_back(Output::Store(stamp, request.clone()));
        }
    }

    /// The reply, or `None` if the request will be repeated.
    pub(super) fn answer(
        &mut self,
        now: Time,
        outcome: Result<Reply, StoreError>,
    ) -> Result<Option<Reply>, End> {
        if let Some(writer) = &mut self.writer {
            writer.answered(&outcome);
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
