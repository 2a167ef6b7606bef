//! What the console can ask of a cluster that runs in one process.

use serde::Deserialize;
use tokio::sync::oneshot;
use worldmesh_model::ZoneId;

/// Something that only `dev` can do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DevOperation {
    /// Start another zone.
    AddZone,
    /// End this zone at once, as a crash would.
    KillZone(ZoneId),
    /// Send the bots to this x and z of the open world, or let them go. It is in metres, and within the world's edge.
    Gather(Option<[f64; 2]>),
}

/// An operation that the page is waiting on.
#[derive(Debug)]
pub struct DevRequest {
    /// What to do.
    pub operation: DevOperation,
    /// Where the outcome goes. The page shows the cause of a refusal.
    pub answer: oneshot::Sender<Result<(), String>>,
}
