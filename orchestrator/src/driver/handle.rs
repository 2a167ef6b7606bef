//! The way from other threads to a running orchestrator, for operators' calls. Every queue is bounded, and a call
//! that finds one full fails at once.

use crate::machine::{Edit, Edited, Orchestrator, Refusal};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;
use worldmesh_model::{Time, ZoneId};
use worldmesh_proto::types::v1::TraceContext;
use worldmesh_store::{Reply, Request, StoreError};

/// Admin calls that may wait at once.
pub(super) const ADMIN_QUEUE: usize = 64;
/// Reads that may wait for the store.
const READ_QUEUE: usize = 16;

/// An admin call, to be run on the state machine's thread.
type AdminCall = Box<dyn FnOnce(&mut Orchestrator, Time, &mut PendingEdits) + Send>;

/// A request that only reads the store, and where its outcome goes.
pub(super) struct StoreRead {
    pub(super) request: Request,
    pub(super) answer: oneshot::Sender<Result<Reply, StoreError>>,
}

/// The callers who wait for their edits to be stored. The state machine bounds them.
#[derive(Default)]
pub(super) struct PendingEdits {
    next_ticket: u64,
    callers: BTreeMap<u64, oneshot::Sender<Result<Edited, Refusal>>>,
}

impl PendingEdits {
    pub(super) fn answer(&mut self, ticket: u64, outcome: Result<Edited, Refusal>) {
        if let Some(caller) = self.callers.remove(&ticket) {
            _ = caller.send(outcome);
        }
    }
}

/// The driver's end of the handles' queues.
pub(super) struct Inbox {
    pub(super) calls: mpsc::Receiver<AdminCall>,
    pub(super) reads: mpsc::Receiver<StoreRead>,
}

/// Calls a running orchestrator from any thread.
#[derive(Clone)]
pub struct OrchestratorHandle {
    calls: mpsc::Sender<AdminCall>,
    reads: mpsc::Sender<StoreRead>,
}

pub(super) fn channel() -> (OrchestratorHandle, Inbox) {
    let (call_sender, calls) = mpsc::channel(ADMIN_QUEUE);
    let (read_sender, reads) = mpsc::channel(READ_QUEUE);
    (OrchestratorHandle { calls: call_sender, reads: read_sender }, Inbox { calls, reads })
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Impossible(cause) => Self::failed_precondition(cause),
            Refusal::Unsaved => Self::unavailable(refusal.to_string()),
        }
    }
}

impl OrchestratorHandle {
    /// Tells a zone to give up its cells, and to exit `within` this long. An error is a cause to show an operator.
    pub async fn drain(&self, zone: ZoneId, within: Duration) -> Result<(), String> {
        let outcome = self.call(move |orchestrator, now, _| orchestrator.drain(now, zone, within)).await;
        outcome.map_err(|status| status.message().to_owned())
    }

    /// Runs a request that only reads the store, in turn with logins. A standby does that too. An error is a cause to
    /// show an operator.
    pub async fn read_store(&self, request: Request) -> Result<Reply, String> {
        let (answer, answered) = oneshot::channel();
        let read = StoreRead { request, answer };
        self.reads.try_send(read).map_err(|_| "too many look-ups are waiting for the store")?;
        let outcome = answered.await.map_err(|_| "the orchestrator is stopping")?;
        outcome.map_err(|error| error.to_string())
    }

    /// Ends once the edit is stored. `caller` is the trace that the change of the map joins.
    pub(super) async fn edit(&self, edit: Edit, caller: Option<TraceContext>) -> Result<Edited, Status> {
        let (answer, answered) = oneshot::channel();
        self.call(move |orchestrator, now, edits| {
            orchestrator.edit(now, edits.next_ticket, edit)?;
            orchestrator.continue_trace(caller);
            edits.callers.insert(edits.next_ticket, answer);
            edits.next_ticket += 1;
            Ok(())
        })
        .await?;
        let outcome = answered.await.map_err(|_| Status::unavailable("it is stopping"))?;
        outcome.map_err(Status::from)
    }

    /// Runs `call` on the state machine's thread, unless the orchestrator is a standby.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Orchestrator, Time, &mut PendingEdits) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        let call = move |orchestrator: &mut Orchestrator, now, edits: &mut PendingEdits| {
            let outcome = if orchestrator.is_standby() {
                Err(Status::unavailable("it is a standby, or cannot reach the store"))
            } else {
                call(orchestrator, now, edits).map_err(Status::from)
            };
            _ = answer.send(outcome);
        };
        self.calls.try_send(Box::new(call)).map_err(|_| Status::unavailable("it is busy or stopping"))?;
        answered.await.map_err(|_| Status::unavailable("it is stopping"))?
    }
}
